package opennebula

import (
	"io"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
)

func FuzzEndpoints(f *testing.F) {
	for _, endpoint := range []string{"one.test", "http://ONE.test:2633/RPC2/", "2001:db8::1", "https://proxy.test/one", "admin:pw@one.test"} {
		f.Add(endpoint)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if endpoint, err := parseEndpoint(text); err == nil {
			u, err := url.Parse(endpoint)
			require.NoError(t, err)
			require.True(t, (u.Scheme == "http" || u.Scheme == "https") && u.User == nil && u.Host != "", endpoint)
		}
	})
}

// endlessServer sends replies that never end.
type endlessServer struct{ asked int }

func (*endlessServer) Read(p []byte) (int, error) { return len(p), nil }

func (s *endlessServer) RoundTrip(*http.Request) (*http.Response, error) {
	s.asked++
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(s)}, nil
}

func TestAReplyPastTheCapIsRefusedOnce(t *testing.T) {
	server := &endlessServer{}
	c, err := newClient(Connection{Endpoint: "one.test", Username: "ci", Password: "secret"}, httpclient.Host{Transport: server})
	require.NoError(t, err)
	_, err = c.get(t.Context(), "vm.info", 0)
	require.ErrorContains(t, err, "past the limit of 64 MiB")
	require.Equal(t, 1, server.asked)
}
