package sweep

import (
	"bytes"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// These tests show that the sweep can fail. Each takes one safeguard from the provider, by tampering with its network.

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func bodyOf(r *http.Request) []byte {
	if r.Body == nil {
		return nil
	}
	body, _ := io.ReadAll(r.Body) // It is in memory.
	return body
}

func withBody(r *http.Request, body []byte) *http.Request {
	r = r.Clone(r.Context())
	if len(body) > 0 {
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	return r
}

func withReply(resp *http.Response, change func([]byte) []byte) *http.Response {
	body, _ := io.ReadAll(resp.Body) // It is in memory.
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(change(body))), -1
	return resp
}

// requireBreach sweeps one fault over a scenario's writes. It must pass as it is, and break the given promise with tamper.
func requireBreach(t *testing.T, s scenario, f fault, tamper func(http.RoundTripper) http.RoundTripper, promise string) {
	choose := func(c trial) bool { return c.fault == f && c.at.write && c.recovery == upAgain }
	require.Empty(t, sweep(t, s, choose).breaches)

	s.tamper = tamper
	var said []string
	for _, breach := range sweep(t, s, choose).breaches {
		said = append(said, breach.Error())
	}
	require.Regexp(t, promise, strings.Join(said, "\n"))
}

func TestTheSweepNoticesAMissingMarker(t *testing.T) {
	t.Parallel()
	marker := regexp.MustCompile(`pulumi-virt: unfinished create [0-9a-f-]+`)
	s := scenario{name: "create", world: newCluster, after: web(blank), starts: "web", allowed: ofACreate}
	requireBreach(t, s, death, func(server http.RoundTripper) http.RoundTripper {
		// The run that creates the VM still sees its marker. Only a later one finds none.
		var stripped []byte
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			body := bodyOf(r)
			if found := marker.Find(body); found != nil {
				stripped, body = found, marker.ReplaceAll(body, []byte("no marker"))
			} else if strings.HasSuffix(r.URL.Path, "/certificates/info") {
				stripped = []byte("no marker") // Every run begins with this.
			}
			resp, err := server.RoundTrip(withBody(r, body))
			if err != nil {
				return nil, err
			}
			return withReply(resp, func(reply []byte) []byte { return bytes.ReplaceAll(reply, []byte("no marker"), stripped) }), nil
		})
	}, `\+1 web is (running|stopped) on pve1`)
}

func TestTheSweepNoticesAMissingVolumeCheck(t *testing.T) {
	t.Parallel()
	// A destroy task swallows a failure to free a volume, so only a listing shows it.
	requireBreach(t, deleteWithSnapshot, storageLock, func(server http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			resp, err := server.RoundTrip(r)
			if err != nil || !strings.HasSuffix(r.URL.Path, "/content") {
				return resp, err
			}
			return withReply(resp, func([]byte) []byte { return []byte(`{"data":[]}`) }), nil
		})
	}, `\+1 volume cephpool:vm-101-disk-0`)
}

func TestTheSweepNoticesABlindRetry(t *testing.T) {
	t.Parallel()
	s := scenario{name: "create", world: newCloud, after: app(), starts: "app"}
	requireBreach(t, s, lostReply, func(server http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			body := bodyOf(r)
			resp, err := server.RoundTrip(withBody(r, body))
			if err != nil {
				return server.RoundTrip(withBody(r, body))
			}
			return resp, nil
		})
	}, `\+1 app is HOLD`)
}
