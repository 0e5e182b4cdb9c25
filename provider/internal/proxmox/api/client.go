package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	goproxmox "github.com/luthermonson/go-proxmox"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

const (
	// requestTimeout outlasts the 30 s after which Proxmox itself gives up on a node.
	requestTimeout = 35 * time.Second
	// RequestsPerNode keeps a node's three API workers busy without queueing behind them.
	RequestsPerNode = 4
)

// Params are the parameters of a request.
type Params map[string]any

// Client sends requests. go-proxmox is its transport; logins, retries and the meaning of errors are ours.
type Client struct {
	transport *goproxmox.Client
	http      *http.Client
	// conn and host are what the client was made from.
	conn     Connection
	host     httpclient.Host
	Endpoint string
	// Login is who we are: user@realm, or user@realm!token.
	Login   string
	token   string
	session *session
	limiter lifecycle.OldestFirst
	// active has each node's running tasks, and watchers the waits for them.
	active   lifecycle.Shared[[]UPID]
	watchers watchers
	// rejection is set once our credentials have been rejected. They are not sent again, since each try costs the server 3 s.
	rejection atomic.Pointer[error]
}

// NewClient checks the settings and returns a client. It sends nothing yet.
func NewClient(conn Connection, host httpclient.Host) (*Client, error) {
	urls, err := conn.baseURLs()
	if err != nil {
		return nil, err
	}
	c := &Client{Endpoint: strings.TrimSuffix(urls[0], apiPath), conn: conn, host: host}
	c.Login, c.token, err = conn.credentials()
	if err != nil {
		return nil, err
	}
	c.http, err = httpclient.New(host, httpclient.Trust{
		CACertificate: conn.CACertificate, Fingerprint: conn.Fingerprint, Insecure: conn.Insecure != nil && *conn.Insecure,
	})
	if err != nil {
		return nil, fmt.Errorf("proxmox.%w", err)
	}
	c.http.Transport = observed{c.http.Transport}
	if c.token == "" {
		c.session = &session{password: conn.Password}
	}
	c.transport = goproxmox.NewClient(urls[0], goproxmox.WithHTTPClient(c.http), goproxmox.WithUserAgent("pulumi-virt"),
		goproxmox.WithAPIToken(splitToken(c.token)), goproxmox.WithAdditionalEndpoints(urls[1:]...),
		goproxmox.WithRequestInterceptor(c.authorize),
		goproxmox.WithRequestInterceptor(attachForm))
	return c, nil
}

func splitToken(token string) (id, secret string) {
	id, secret, _ = strings.Cut(token, "=")
	return id, secret
}

// Pathf builds a request path, with every string argument escaped.
func Pathf(format string, args ...any) string {
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = url.PathEscape(text)
		}
	}
	return fmt.Sprintf(format, args...)
}

// Get reads, and tries again while the server is unavailable.
func (c *Client) Get(ctx context.Context, path string, query Params, out any) error {
	return lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		return c.Send(ctx, http.MethodGet, path, query, out)
	}})
}

// Send makes one request, and returns a classified error.
func (c *Client) Send(ctx context.Context, method, path string, p Params, out any) error {
	if err := refuseUngated(ctx, method, path, p); err != nil {
		return err
	}
	node, onNode := strings.CutPrefix(path, "/nodes/")
	node, _, _ = strings.Cut(node, "/")
	if !onNode {
		node = ""
	}
	release, err := c.limiter.Acquire(ctx, node, RequestsPerNode)
	if err != nil {
		return err
	}
	defer release()
	return c.authenticated(ctx, func(ctx context.Context) error { return c.exchange(ctx, method, path, p, out) })
}

func (c *Client) exchange(ctx context.Context, method, path string, p Params, out any) error {
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var (
		data json.RawMessage
		err  error
	)
	switch {
	case len(p) == 0:
		err = c.transport.Req(limited, method, path, nil, &data)
	case method == http.MethodGet:
		err = c.transport.GetWithParams(limited, path, p, &data)
	case method == http.MethodDelete:
		err = c.transport.DeleteWithParams(limited, path, p, &data)
	case method == http.MethodPut:
		err = c.transport.Put(limited, path, p, &data)
	default:
		err = c.transport.Post(limited, path, p, &data)
	}
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		err = fmt.Errorf("%s %s took more than %s", method, path, requestTimeout)
	}
	if err != nil {
		return c.explain(ctx, err, method, path)
	}
	if out != nil && len(data) > 0 {
		if err := json.Unmarshal(data, out); err != nil {
			return fmt.Errorf("the reply to %s %s is not what Proxmox VE 8.2 to 9 sends: %w", method, path, err)
		}
	}
	return nil
}

// UsesToken reports whether we log in with an API token, and not with a password.
func (c *Client) UsesToken() bool { return c.token != "" }
