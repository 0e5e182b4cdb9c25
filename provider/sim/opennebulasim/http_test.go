package opennebulasim

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/xmlrpc"
)

func callBody(method string, params ...any) string {
	body := "<?xml version=\"1.0\"?><methodCall><methodName>" + method + "</methodName><params>"
	for _, param := range params {
		body += "<param>" + xmlrpc.EncodeValue(param) + "</param>"
	}
	return body + "</params></methodCall>"
}

func send(ctx context.Context, via http.RoundTripper, url string, body io.Reader) (int, string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, body)
	if err != nil {
		return 0, "", err
	}
	response, err := via.RoundTrip(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	return response.StatusCode, string(reply), err
}

func (w world) post(method string, params ...any) string {
	_, reply, err := send(w.t.Context(), w.Transport(), TransportURL, strings.NewReader(callBody(method, params...)))
	require.NoError(w.t, err)
	return reply
}

func (c *Cloud) session() string { return adminName + ":" + c.password }

func (c *Cloud) allocation() io.Reader {
	return strings.NewReader(callBody("one.vm.allocate", c.session(), "CPU=1\nMEMORY=64"))
}

func TestInterceptedFaults(t *testing.T) {
	for name, tc := range map[string]struct {
		fault  Fault
		status int
		err    error
		reply  string
		state  string
	}{
		"none":            {fault: Fault{}, status: 200, state: "RUNNING"},
		"refused":         {fault: Fault{Refuse: true}, err: syscall.ECONNREFUSED},
		"lost reply":      {fault: Fault{LoseReply: true}, err: syscall.ECONNRESET, state: "RUNNING"},
		"server error":    {fault: Fault{Status: 503}, status: 503},
		"gateway timeout": {fault: Fault{Status: 504, Apply: true}, status: 504, state: "RUNNING"},
		"no leader":       {fault: Fault{NoLeader: true}, status: 200, reply: "no leader found"},
		"never replies":   {fault: Fault{Hang: true, Apply: true}, err: context.DeadlineExceeded, state: "RUNNING"},
		"never arrives":   {fault: Fault{Hang: true}, err: context.DeadlineExceeded},
		"outlives client": {fault: Fault{Delay: time.Hour + 55*time.Second}, err: context.DeadlineExceeded, state: "PENDING"},
		"failed step":     {fault: Fault{FailStep: true}, status: 200, state: "PROLOG_FAILURE"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, Options{}, func(w world) {
				w.Intercept(func(Request) Fault { return tc.fault })
				ctx, cancel := context.WithTimeout(w.t.Context(), time.Hour)
				defer cancel()
				status, reply, err := send(ctx, w.Transport(), TransportURL, w.allocation())
				require.ErrorIs(w.t, err, tc.err)
				require.Equal(w.t, tc.status, status)
				require.Contains(w.t, reply, tc.reply)
				require.Equal(w.t, []Request{{w.started, "one.vm.allocate", []any{"CPU=1\nMEMORY=64"}}}, w.Requests())
				time.Sleep(time.Minute)
				v, _ := w.VM(0)
				require.Equal(w.t, tc.state, v.State)
			})
		})
	}
}

func TestSixteenthConnectionWaitsAndCloseEndsThemAll(t *testing.T) {
	inWorld(t, Options{}, func(w world) {
		w.Intercept(func(Request) Fault { return Fault{Hang: true} })
		var clients sync.WaitGroup
		for range 16 {
			clients.Go(func() {
				_, _, err := send(context.Background(), w.Transport(), TransportURL, w.allocation())
				var network *net.OpError
				assert.ErrorAs(w.t, err, &network)
			})
		}
		synctest.Wait()
		require.Len(w.t, w.Requests(), 15)
		require.Equal(w.t, 15, w.PeakConnections())
		w.Close()
		clients.Wait()
	})
}

func TestBothWaysInRefuseChunkedRequests(t *testing.T) {
	c, err := New(Options{})
	require.NoError(t, err)
	defer c.Close()
	endpoint, err := c.Listen("")
	require.NoError(t, err)
	url, env := endpoint.URL, endpoint.Env
	require.Equal(t, map[string]string{"OPENNEBULA_ENDPOINT": url, "OPENNEBULA_USERNAME": "oneadmin", "OPENNEBULA_PASSWORD": c.password}, env)
	for _, via := range []http.RoundTripper{c.Transport(), &http.Transport{}} {
		status, _, err := send(t.Context(), via, url, io.MultiReader(c.allocation()))
		require.NoError(t, err)
		require.Equal(t, http.StatusLengthRequired, status)
		status, _, err = send(t.Context(), via, url, c.allocation())
		require.NoError(t, err)
		require.Equal(t, http.StatusOK, status)
	}
	require.Len(t, c.Inventory().VMs, 2)
}

func TestWireTypesAreStrict(t *testing.T) {
	inWorld(t, Options{}, func(w world) {
		require.Contains(w.t, w.post("one.vm.info", w.session(), int64(0)), "supposed to be integer is not")
		_, reply, err := send(w.t.Context(), w.Transport(), TransportURL, strings.NewReader("<methodCall>"))
		require.NoError(w.t, err)
		require.Contains(w.t, reply, "<i4>-503</i4>")
	})
}

func TestEachCloudHasItsOwnIdentity(t *testing.T) {
	seen := map[string]bool{}
	for range 2 {
		inWorld(t, Options{}, func(w world) {
			seen[w.password], seen[w.read("template.info", 0)] = true, true
			seen[w.vm(w.running("")).Sections["OS"]["UUID"]] = true
		})
	}
	require.Len(t, seen, 6)
}

func TestBadOptionsAreRefused(t *testing.T) {
	for words, opts := range map[string]Options{
		"from 5.12 to 7.x":      {Version: "5.10"},
		"not a positive number": {Speed: -1},
		"slow-terminate":        {Faults: []string{"slow"}},
		"hosts[1]":              {Spec: &Spec{Hosts: []HostSpec{{Name: "a"}, {Name: "a"}}}},
	} {
		_, err := New(opts)
		require.ErrorContains(t, err, words)
	}
}
