// Package httpclient makes the HTTP clients of all drivers, and says what their failures mean.
package httpclient

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

const (
	// MaxReply caps the body of a reply.
	MaxReply = 64 << 20
	// Proxmox closes an idle connection after 5 s, and a write must not race that.
	idleTimeout    = 3 * time.Second
	connectTimeout = 5 * time.Second
)

// Host is a provider's environment variables and network. Tests replace them.
type Host struct {
	// Getenv reads the environment. Nil means the process's.
	Getenv func(string) string
	// Transport, if set, stands in for the network.
	Transport http.RoundTripper
}

// Env returns the first of the variables that is not blank, untrimmed.
func (h Host) Env(names ...string) string {
	getenv := h.Getenv
	if getenv == nil {
		getenv = os.Getenv
	}
	for _, name := range names {
		if value := getenv(name); input.Trim(value) != "" {
			return value
		}
	}
	return ""
}

// Trust says which servers to believe. By default those are the ones that the system does.
type Trust struct {
	// CACertificate is PEM text, or the path of a file that holds it.
	CACertificate string
	// Fingerprint lists SHA-256 fingerprints of server certificates.
	Fingerprint string
	Insecure    bool
}

// New returns a client that honours the proxy variables, follows no redirect and caps replies.
// It has no timeout: every request brings its own.
func New(host Host, trust Trust) (*http.Client, error) {
	tlsConfig, err := trust.config()
	if err != nil {
		return nil, err
	}
	return &http.Client{
		Transport:     capped{host.transport(tlsConfig)},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}

// Web returns a client for downloads from anywhere. It trusts the system's CAs, follows redirects and caps nothing.
func Web(host Host) *http.Client {
	return &http.Client{Transport: host.transport(&tls.Config{MinVersion: tls.VersionTLS12})}
}

func (h Host) transport(tlsConfig *tls.Config) http.RoundTripper {
	if h.Transport != nil {
		return h.Transport
	}
	proxy := (&httpproxy.Config{
		HTTPProxy:  input.Trim(h.Env("HTTP_PROXY", "http_proxy")),
		HTTPSProxy: input.Trim(h.Env("HTTPS_PROXY", "https_proxy")),
		NoProxy:    h.Env("NO_PROXY", "no_proxy"),
	}).ProxyFunc()
	// Our own TLS configuration keeps HTTP/2 off, which would drop the status line's error text.
	return &http.Transport{
		Proxy:               func(r *http.Request) (*url.URL, error) { return proxy(r.URL) },
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: 2 * connectTimeout,
		IdleConnTimeout:     idleTimeout,
		MaxIdleConnsPerHost: 16,
	}
}

type capped struct{ http.RoundTripper }

func (c capped) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := c.RoundTripper.RoundTrip(r)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, MaxReply)
	}
	return resp, err
}

var fingerprintPattern = regexp.MustCompile(`(?i)\b[0-9a-f]{2}(?:[: ]?[0-9a-f]{2}){31}\b`)

func (t Trust) config() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: t.Insecure}
	if t.CACertificate != "" {
		pem := []byte(input.Trim(t.CACertificate))
		if !bytes.Contains(pem, []byte("-----BEGIN")) {
			var err error
			pem, err = os.ReadFile(string(pem))
			if err != nil {
				return nil, fmt.Errorf("caCertificate is neither PEM text nor a file that can be read: %w", err)
			}
		}
		// PEM does not survive the indentation that pasting into YAML or code adds.
		pem = regexp.MustCompile(`(?m)^[ \t\x{feff}]+`).ReplaceAll(pem, nil)
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, errors.New("caCertificate holds no certificate. Give the CA's PEM text, from -----BEGIN CERTIFICATE----- on")
		}
	}
	if t.Fingerprint != "" {
		var pins []string
		for _, pin := range fingerprintPattern.FindAllString(t.Fingerprint, -1) {
			pins = append(pins, strings.ToLower(strings.NewReplacer(":", "", " ", "").Replace(pin)))
		}
		if pins == nil {
			return nil, errors.New("fingerprint is not a SHA-256 fingerprint, which is 32 pairs of hex digits (AB:CD:...)")
		}
		// The pin takes the place of the chain and the host name, also when insecure is set.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			sum := sha256.Sum256(state.PeerCertificates[0].Raw)
			if slices.Contains(pins, hex.EncodeToString(sum[:])) {
				return nil
			}
			return &tls.CertificateVerificationError{
				UnverifiedCertificates: state.PeerCertificates,
				Err:                    errors.New("it does not have the configured fingerprint"),
			}
		}
	}
	return config, nil
}

// Fingerprint writes a certificate's SHA-256 as Proxmox and browsers show it.
func Fingerprint(certificate *x509.Certificate) string {
	return strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(certificate.Raw)), " ", ":")
}

// Explain classifies a failure to get any reply from endpoint, and adds the remedy.
// trustRemedy names the settings that make a certificate trusted.
func Explain(err error, endpoint string, write bool, trustRemedy string) error {
	var (
		failed    *url.Error
		untrusted *tls.CertificateVerificationError
		network   *net.OpError
		dns       *net.DNSError
	)
	if errors.As(err, &failed) {
		err = failed.Err
	}
	switch {
	case errors.As(err, &untrusted):
		return fmt.Errorf("the certificate of %s is not trusted: %w. Its SHA-256 fingerprint is %s. %s",
			endpoint, untrusted.Err, Fingerprint(untrusted.UnverifiedCertificates[0]), trustRemedy)
	case errors.Is(err, http.ErrSchemeMismatch), errors.As(err, new(tls.RecordHeaderError)):
		return fmt.Errorf("%s does not speak HTTPS. Check the endpoint's scheme and port", endpoint)
	case errors.As(err, new(*http.MaxBytesError)):
		return fmt.Errorf("a reply from %s is past the limit of %d MiB. Check the endpoint", endpoint, MaxReply>>20)
	case errors.As(err, &dns) && dns.IsNotFound:
		return fmt.Errorf("cannot reach %s: %w. Check the endpoint's host name", endpoint, dns)
	case errors.As(err, &network) && (network.Op == "dial" || network.Op == "proxyconnect"):
		return lifecycle.Classify(lifecycle.Unavailable, fmt.Errorf(
			"cannot reach %s: %w. Check the endpoint, its port and any proxy in the environment", endpoint, err))
	}
	return Unanswered(fmt.Errorf("no answer from %s: %w", endpoint, err), write)
}

// Unanswered classifies a request that may have arrived, but whose answer did not.
func Unanswered(err error, write bool) error {
	if write {
		return lifecycle.Classify(lifecycle.Uncertain, err)
	}
	return lifecycle.Classify(lifecycle.Unavailable, err)
}
