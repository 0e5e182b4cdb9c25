package proxmoxsim

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"mime"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/form"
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

// CACertificate returns the cluster's root certificate as PEM.
func (c *Cluster) CACertificate() string { return identity.AsPEM(c.identity.CA) }

const (
	apiRoot    = "/api2/json"
	apiWorkers = 3
	hopTimeout = 30 * time.Second
	authDelay  = 3 * time.Second
)

// object is a JSON object in a reply.
type object = map[string]any

// paged is a reply that carries a total beside its data.
type paged struct {
	data  any
	total int
}

// withChanges is a reply that carries a node's staged network changes beside its data.
type withChanges struct {
	data    any
	changes string
}

// reply is the outcome of a request. A bare error is raised outside the API proper, and has
// the body given here in place of JSON.
type reply struct {
	data any
	err  *Error
	bare bool
	body string
}

func bareError(status int, text, body string) reply {
	return reply{err: &Error{Status: status, Message: text}, bare: true, body: body}
}

// exchange serves a request up to its response, or up to the failure of its connection.
func (c *Cluster) exchange(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	r := &call{proc: &proc{cluster: c, actor: referee.Of(ctx)}, method: req.Method, path: strings.TrimPrefix(req.URL.Path, apiRoot)}
	r.resolve()
	refusal, err := r.read(req)
	err = cmp.Or(ctx.Err(), err)
	if err != nil {
		return nil, err
	}

	c.enter()
	r.node = c.nodes.entry(req.Host)
	if denied := r.authenticate(req); denied != "" {
		refusal = bareError(http.StatusUnauthorized, denied, "")
	}
	seen := Request{Time: time.Now(), Version: r.cluster.version.String(), Method: r.method, Path: r.path, Params: maps.Clone(r.params), User: r.user}
	if r.route != nil {
		seen.Route = r.route.path
	}
	index, intercept, reachable := len(c.requests), c.interceptor, r.node != nil && !c.closed
	dropped := reachable && !c.connects(req, r.node)
	c.requests = append(c.requests, seen)
	c.leave()

	var fault Fault
	if intercept != nil {
		fault = intercept(seen)
	}
	if fault.Refuse || !reachable {
		return nil, errRefused
	}
	if dropped {
		return nil, c.timeOutConnecting(ctx)
	}
	answer, err := r.answer(ctx, refusal, fault)
	if err != nil {
		return nil, err
	}
	response := c.render(answer)
	c.enter()
	defer c.leave()
	c.requests[index].Status, c.requests[index].Duration = response.StatusCode, time.Since(seen.Time)
	if !req.Close {
		c.firewall.lastReply = time.Now()
	}
	return response, nil
}

// timeOutConnecting is what a client sees whose packets are dropped.
func (c *Cluster) timeOutConnecting(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-c.done:
	case <-time.After(c.onClock(10 * time.Second)):
	}
	return &net.OpError{Op: "dial", Net: "tcp", Err: os.ErrDeadlineExceeded}
}

// answer runs the handler in a process of its own, which outlives a client that gives up.
func (r *call) answer(ctx context.Context, refusal reply, fault Fault) (reply, error) {
	r.fault = fault
	replies := make(chan reply, 2)
	r.cluster.enter()
	r.cluster.background(func() {
		r.sleep(fault.Delay + r.cluster.timings.Request)
		switch {
		case (fault.Hang || fault.Status != 0) && !fault.Apply:
			replies <- reply{}
		case refusal.err != nil:
			if refusal.err.Status == http.StatusUnauthorized {
				r.sleep(authDelay)
			}
			replies <- refusal
		default:
			r.proxy(replies)
		}
	})
	r.cluster.leave()
	incoming := replies
	if fault.Hang {
		incoming = nil
	}
	select {
	case <-ctx.Done():
		return reply{}, ctx.Err()
	case <-r.cluster.done:
		return reply{}, errReset
	case answer := <-incoming:
		if fault.LoseReply {
			return reply{}, errReset
		} else if fault.Status != 0 {
			text := cmp.Or(fault.Text, http.StatusText(fault.Status), "Connection timed out")
			return reply{err: &Error{Status: fault.Status, Message: text}, bare: fault.Status > 501}, nil
		}
		return answer, nil
	}
}

// proxy passes a request on to the node's daemon. When that takes too long the client gets a
// 596, and the request runs on.
func (r *call) proxy(replies chan<- reply) {
	// The floor keeps a busy machine from timing out by accident at a high speed.
	timer := time.AfterFunc(max(r.cluster.onClock(hopTimeout), 2*time.Second), func() {
		replies <- bareError(596, "Connection timed out", "")
	})
	defer timer.Stop()
	var data any
	err := try(func() { data = r.dispatch(true) })
	replies <- reply{data: data, err: err, bare: err != nil && err.Status == 595}
}

func envelope(data any) object {
	switch data := data.(type) {
	case *task:
		return object{"data": data.UPID}
	case paged:
		return object{"data": data.data, "total": data.total}
	case withChanges:
		return object{"data": data.data, "changes": data.changes}
	}
	return object{"data": data}
}

func (c *Cluster) render(answer reply) *http.Response {
	response := &http.Response{
		StatusCode: http.StatusOK, Status: "200 OK", Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{"Content-Type": {"application/json;charset=UTF-8"}},
	}
	fields := envelope(answer.data)
	if err := answer.err; err != nil {
		phrase, _, _ := strings.Cut(strings.ReplaceAll(err.Message, "\r", "\n"), "\n")
		response.StatusCode, response.Status, response.Close = err.Status, fmt.Sprintf("%d %s", err.Status, phrase), true
		if c.version >= 804 {
			fields["message"] = err.Message + "\n"
		}
		if err.Params != nil {
			fields["errors"] = err.Params
		}
	}
	body, _ := json.Marshal(fields)
	if answer.bare {
		body = []byte(answer.body)
		response.Header.Set("Content-Type", "text/plain")
	}
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return response
}

// read collects the parameters. It returns a refusal for a request that the server would not route.
func (r *call) read(req *http.Request) (reply, error) {
	r.params = url.Values{}
	defer func() { maps.Copy(r.params, form.Parse(req.URL.RawQuery)) }()
	refuse := func(status int, text string) (reply, error) { return bareError(status, text, text), nil }
	kind, attributes, _ := mime.ParseMediaType(req.Header.Get("Content-Type"))
	limit := 512 * KiB
	if r.cluster.version < 804 {
		limit = 64 * KiB
	}
	switch {
	case !strings.HasPrefix(req.URL.Path, apiRoot+"/"):
		return refuse(http.StatusInternalServerError, fmt.Sprintf("no such file '%s'", req.URL.Path))
	case req.ContentLength < 0:
		return refuse(http.StatusNotImplemented, "chunked transfer encoding not supported")
	case req.ContentLength == 0:
		return reply{}, nil
	case r.method != http.MethodPost && r.method != http.MethodPut:
		return refuse(http.StatusNotImplemented, fmt.Sprintf("Unexpected content for method '%s'", r.method))
	case kind == "multipart/form-data":
		return r.readUpload(io.LimitReader(req.Body, req.ContentLength), attributes["boundary"])
	case req.ContentLength > int64(limit):
		return refuse(http.StatusNotImplemented, "for data too large")
	case kind != "" && kind != "application/json" && kind != "application/x-www-form-urlencoded":
		return refuse(506, fmt.Sprintf("upload 'Content-Type '%s' not implemented", kind))
	}
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return reply{}, err
	}
	if kind != "application/json" {
		r.params = form.Parse(string(body))
	} else if complaint := form.ParseJSON(body, r.params); complaint != "" {
		return refuse(http.StatusInternalServerError, complaint)
	}
	return reply{}, nil
}

func flag(on bool) int {
	if on {
		return 1
	}
	return 0
}
