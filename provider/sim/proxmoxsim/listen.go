package proxmoxsim

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/identity"
)

var (
	errClosed  = errors.New("the simulated cluster is closed")
	errRefused = &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	errReset   = &net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("read", syscall.ECONNRESET)}
)

// Endpoint is a listening API.
type Endpoint struct {
	// URL is like https://127.0.0.1:41234, without a path.
	URL string
	// Env holds PROXMOX_VE_ENDPOINT, PROXMOX_VE_API_TOKEN and PROXMOX_VE_FINGERPRINT.
	Env map[string]string
}

// Listen serves the API over HTTPS until the cluster is closed. An empty address means a free
// port on loopback. The certificate is signed by [Cluster.CACertificate].
func (c *Cluster) Listen(address string) (Endpoint, error) {
	listener, err := net.Listen("tcp", cmp.Or(address, "127.0.0.1:0"))
	if err != nil {
		return Endpoint{}, err
	}
	bound := *listener.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		bound.IP = net.IPv4(127, 0, 0, 1)
	}
	c.enter()
	defer c.leave()
	certificate, err := c.identity.CertificateFor(bound.IP)
	if err != nil || c.closed {
		_ = listener.Close()
		return Endpoint{}, cmp.Or(err, errClosed)
	}
	server := &http.Server{
		Handler: c, ReadHeaderTimeout: time.Minute, IdleTimeout: 5 * time.Second, ErrorLog: log.New(io.Discard, "", 0),
	}
	c.servers = append(c.servers, server)
	c.procs.Go(func() {
		_ = server.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}}))
	})
	address = "https://" + bound.String()
	return Endpoint{URL: address, Env: map[string]string{
		"PROXMOX_VE_ENDPOINT":    address,
		"PROXMOX_VE_API_TOKEN":   c.Token(),
		"PROXMOX_VE_FINGERPRINT": identity.Fingerprint(certificate.Certificate[0]),
	}}, nil
}

// ServeHTTP answers one API request. Proxmox puts its errors in the status line, which net/http
// cannot write, so for those the connection is taken over and then closed, as Proxmox does.
func (c *Cluster) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	response, err := c.exchange(req)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		// Unread input would turn the close into a reset, and the client would lose the answer.
		_, _ = io.CopyN(io.Discard, req.Body, keptFileLimit)
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			var wire bytes.Buffer
			_ = response.Write(&wire)
			_, _ = wire.WriteTo(conn)
			_ = conn.Close()
			return
		}
	}
	w.Header().Set("Content-Type", response.Header.Get("Content-Type"))
	w.Header().Set("Content-Length", fmt.Sprint(response.ContentLength))
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(w, response.Body)
}

// Transport reaches the API in memory, under any URL. A host named like a node enters the
// cluster there, and is refused while that node is down; any other enters at the first node
// that is up.
func (c *Cluster) Transport() http.RoundTripper { return transport{c} }

type transport struct{ cluster *Cluster }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	served := *req
	served.Host = req.URL.Host
	if req.Body == nil {
		served.Body = http.NoBody
	}
	defer served.Body.Close()
	if served.Body != http.NoBody && req.ContentLength == 0 {
		served.ContentLength = -1
	}
	response, err := t.cluster.exchange(&served)
	if err != nil {
		return nil, err
	}
	response.Request = req
	return response, nil
}
