package httpclient

import (
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

func serveTLS(t *testing.T) *httptest.Server {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func reach(t *testing.T, env map[string]string, trust Trust, url string) error {
	client, err := New(Host{Getenv: func(name string) string { return env[name] }}, trust)
	if err != nil {
		return err
	}
	t.Cleanup(client.CloseIdleConnections)
	resp, err := client.Get(url)
	if err != nil {
		return Explain(err, url, true, "Trust it")
	}
	return resp.Body.Close()
}

func TestAServerIsTrustedOnlyAsConfigured(t *testing.T) {
	server := serveTLS(t)
	pin, other := Fingerprint(server.Certificate()), strings.Repeat("AB:", 31)+"AB"
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	for name, c := range map[string]struct {
		trust Trust
		want  string
	}{
		"by default":              {Trust{}, "Its SHA-256 fingerprint is " + pin},
		"insecure":                {Trust{Insecure: true}, ""},
		"fingerprint":             {Trust{Fingerprint: pin}, ""},
		"bare hex":                {Trust{Fingerprint: strings.ToLower(strings.ReplaceAll(pin, ":", "")) + "\r\n"}, ""},
		"openssl's line":          {Trust{Fingerprint: "sha256 Fingerprint=" + pin}, ""},
		"one of two":              {Trust{Fingerprint: other + ", " + pin}, ""},
		"wrong, though insecure":  {Trust{Fingerprint: other, Insecure: true}, "does not have the configured fingerprint"},
		"SHA-1":                   {Trust{Fingerprint: pin[:59]}, "not a SHA-256 fingerprint"},
		"CA":                      {Trust{CACertificate: ca}, ""},
		"CA, indented, with CRLF": {Trust{CACertificate: "\ufeff  " + strings.ReplaceAll(ca, "\n", "\r\n  ")}, ""},
		"CA that is no PEM":       {Trust{CACertificate: "-----BEGIN nonsense"}, "holds no certificate"},
		"CA file that is missing": {Trust{CACertificate: "missing.pem"}, "neither PEM text nor a file"},
	} {
		err := reach(t, nil, c.trust, server.URL)
		if c.want == "" {
			assert.NoError(t, err, name)
		} else if assert.ErrorContains(t, err, c.want, name) {
			assert.Equal(t, lifecycle.Permanent, lifecycle.ClassOf(err), name)
		}
	}
}

func TestTheProxyOfTheEnvironmentIsUsed(t *testing.T) {
	server, asked := serveTLS(t), make(chan string, 1)
	// Whatever it is asked for, this proxy leads to our own server.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.Method + " " + r.Host
		upstream, err := net.Dial("tcp", server.Listener.Addr().String())
		if !assert.NoError(t, err) {
			return
		}
		client, _, err := http.NewResponseController(w).Hijack()
		if assert.NoError(t, err) {
			_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(client, upstream) }()
			go func() { _, _ = io.Copy(upstream, client) }()
		}
	}))
	defer proxy.Close()
	require.NoError(t, reach(t, map[string]string{"https_proxy": proxy.URL}, Trust{Fingerprint: Fingerprint(server.Certificate())}, "https://pve.invalid:8006"))
	assert.Equal(t, "CONNECT pve.invalid:8006", <-asked)
}

func TestAWriteThatNeverLeftIsToldFromOneWhoseReplyWasLost(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	assert.Equal(t, lifecycle.Uncertain, lifecycle.ClassOf(reach(t, nil, Trust{}, server.URL)))
	assert.ErrorContains(t, reach(t, nil, Trust{}, strings.Replace(server.URL, "http", "https", 1)), "does not speak HTTPS")
	server.Close()
	assert.Equal(t, lifecycle.Unavailable, lifecycle.ClassOf(reach(t, nil, Trust{}, server.URL)))
}
