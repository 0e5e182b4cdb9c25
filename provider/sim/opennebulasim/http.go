package opennebulasim

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/xmlrpc"
)

const (
	maxConnections = 15
	maxMessage     = 1 << 30
	silenceTimeout = 15 * time.Second
	keptRequests   = 1 << 20
)

// TransportURL is a URL to use with [Cloud.Transport], which looks only at its path.
const TransportURL = "http://opennebula.invalid:2633/RPC2"

// Endpoint says how to reach a listening cloud.
type Endpoint struct {
	// URL is like http://127.0.0.1:41234/RPC2.
	URL string
	// Env holds OPENNEBULA_ENDPOINT, OPENNEBULA_USERNAME and OPENNEBULA_PASSWORD.
	Env map[string]string
}

// Listen serves the API over HTTP until the cloud is closed. An empty address means a free port on loopback.
func (c *Cloud) Listen(address string) (Endpoint, error) {
	defer c.enter()()
	select {
	case <-c.closed:
		return Endpoint{}, net.ErrClosed
	default:
	}
	listener, err := net.Listen("tcp", cmp.Or(address, "127.0.0.1:0"))
	if err != nil {
		return Endpoint{}, err
	}
	bound := *listener.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		bound.IP = net.IPv4(127, 0, 0, 1)
	}
	server := &http.Server{Handler: c, ReadHeaderTimeout: silenceTimeout}
	c.servers = append(c.servers, server)
	c.serving.Go(func() { _ = server.Serve(netutil.LimitListener(listener, maxConnections)) })
	url := "http://" + bound.String() + "/RPC2"
	return Endpoint{URL: url, Env: map[string]string{
		"OPENNEBULA_ENDPOINT": url, "OPENNEBULA_USERNAME": adminName, "OPENNEBULA_PASSWORD": c.password,
	}}, nil
}

// ServeHTTP answers XML-RPC calls posted to /RPC2.
func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, body, err := c.front.exchange(r, r.ContentLength >= 0)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	setHeaders(w.Header(), status, body)
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
}

// Transport reaches the API in memory, under any URL with the path /RPC2. It works under testing/synctest.
func (c *Cloud) Transport() http.RoundTripper { return transport{c} }

type transport struct{ cloud *Cloud }

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		defer r.Body.Close()
	}
	// The standard transport would send a body of unknown length in chunks.
	sized := r.Body == nil || r.Body == http.NoBody || r.ContentLength > 0
	status, body, err := t.cloud.front.exchange(r, sized && !slices.Contains(r.TransferEncoding, "chunked"))
	if err != nil {
		return nil, err
	}
	response := &http.Response{
		Status: fmt.Sprintf("%d %s", status, http.StatusText(status)), StatusCode: status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{}, Close: true, Request: r,
		Body: io.NopCloser(bytes.NewBufferString(body)), ContentLength: int64(len(body)),
	}
	setHeaders(response.Header, status, body)
	return response, nil
}

func setHeaders(h http.Header, status int, body string) {
	h.Set("Content-Type", pick(status == http.StatusOK, "text/xml; charset=utf-8", "text/html"))
	h.Set("Content-Length", strconv.Itoa(len(body)))
	h.Set("Connection", "close")
}

func refusedConnection() error {
	return &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
}

func resetConnection() error {
	return &net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("read", syscall.ECONNRESET)}
}

func errorPage(status int) (int, string, error) {
	return status, fmt.Sprintf("<HTML><BODY><H1>Error %d</H1><P>%s</P></BODY></HTML>", status, http.StatusText(status)), nil
}

// httpFront takes requests over HTTP, records them and injects faults.
type httpFront struct {
	cloud     *Cloud
	intercept func(Request) Fault
	requests  []Request
	// peak is the most requests that were served at once.
	peak int
}

// exchange serves one HTTP request. An error means that no reply is sent.
func (f *httpFront) exchange(r *http.Request, sized bool) (int, string, error) {
	if err := f.connect(r.Context()); err != nil {
		return 0, "", err
	}
	defer func() { <-f.cloud.slots }()
	switch {
	case r.URL.Path != "/RPC2":
		return errorPage(http.StatusNotFound)
	case r.Method != http.MethodPost:
		return errorPage(http.StatusMethodNotAllowed)
	case !sized:
		return errorPage(http.StatusLengthRequired)
	case r.ContentLength > maxMessage || r.Body == nil:
		return errorPage(http.StatusBadRequest)
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return 0, "", err
	}
	method, params, malformed := xmlrpc.DecodeCall(body)
	if malformed != nil {
		return http.StatusOK, encodeReply(nil, notACall(malformed.Error())), nil
	}
	return f.answer(r.Context(), method, params)
}

// connect waits for one of the server's few connections.
func (f *httpFront) connect(ctx context.Context) error {
	select {
	case <-f.cloud.closed:
		return refusedConnection()
	default:
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	select {
	case f.cloud.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-f.cloud.closed:
		return refusedConnection()
	}
}

func (f *httpFront) answer(ctx context.Context, method string, params []any) (int, string, error) {
	fault, latency := f.receive(method, params)
	var reply string
	if fault.applies() {
		// The call is scheduled as an event, so that it runs even if the client gives up during the delay.
		unlock := f.cloud.enter()
		f.cloud.at(f.cloud.now.Add(fault.Delay), func() { reply = encodeReply(f.cloud.dispatch(method, params, fault.FailStep, referee.Of(ctx))) })
		unlock()
	}
	if err := f.await(ctx, time.After(fault.Delay+latency)); err != nil {
		return 0, "", err
	}
	f.cloud.enter()()
	switch {
	case fault.Refuse:
		return 0, "", refusedConnection()
	case fault.LoseReply:
		return 0, "", resetConnection()
	case fault.Hang:
		return 0, "", f.await(ctx, nil)
	case fault.Status != 0:
		return errorPage(fault.Status)
	case fault.NoLeader:
		reply = encodeReply(nil, fail(codeInternal, "[%s] Cannot process request, no leader found", method))
	}
	return http.StatusOK, reply, nil
}

// receive logs a request and asks the interceptor about it.
func (f *httpFront) receive(method string, params []any) (Fault, time.Duration) {
	unlock := f.cloud.enter()
	request := Request{Time: f.cloud.now, Method: method, Params: slices.Clone(params[min(1, len(params)):])}
	if len(f.requests) == keptRequests {
		f.requests = slices.Delete(f.requests, 0, keptRequests/2)
	}
	f.requests = append(f.requests, request)
	f.peak = max(f.peak, len(f.cloud.slots))
	decide, latency := f.intercept, f.cloud.duration(StepReply)
	unlock()
	if decide == nil {
		return Fault{}, latency
	}
	return decide(request), latency
}

func (f *httpFront) await(ctx context.Context, done <-chan time.Time) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-f.cloud.closed:
		return resetConnection()
	}
}

func encodeReply(result any, err *Error) string {
	switch {
	case err == nil:
		return xmlrpc.EncodeArray(true, result, 0)
	case err.Code < 0:
		return xmlrpc.EncodeFault(err.Code, err.Message)
	}
	return xmlrpc.EncodeArray(false, err.Message, err.Code, err.object, int64(-1))
}
