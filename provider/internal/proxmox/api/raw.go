package api

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
)

// go-proxmox shows neither a request's connection nor what a reply has beside its data. These two reads need that.

type (
	closingKey struct{}
	bodyKey    struct{}
)

// observed closes the connection or copies the reply of the requests whose context asks for that.
type observed struct{ http.RoundTripper }

func (o observed) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Context().Value(closingKey{}) != nil {
		r = r.Clone(r.Context())
		r.Close = true
	}
	response, err := o.RoundTripper.RoundTrip(r)
	if body, wanted := r.Context().Value(bodyKey{}).(*bytes.Buffer); wanted && err == nil {
		body.Reset()
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(response.Body, body), response.Body}
	}
	return response, err
}

// Probe asks for the version on a new connection. A firewall that refuses us still lets the open ones through.
func (c *Client) Probe(ctx context.Context) error {
	fresh, err := NewClient(c.conn, c.host)
	if err != nil {
		return err
	}
	fresh.session = c.session
	return fresh.Get(context.WithValue(ctx, closingKey{}, true), "/version", nil, nil)
}

// HasStagedNetwork reports whether somebody has edited a node's interfaces, and not yet applied that.
func (c *Client) HasStagedNetwork(ctx context.Context, node string) (bool, error) {
	var body bytes.Buffer
	if err := c.Get(context.WithValue(ctx, bodyKey{}, &body), Pathf("/nodes/%s/network", node), nil, nil); err != nil {
		return false, err
	}
	var reply struct{ Changes Text }
	err := json.Unmarshal(body.Bytes(), &reply)
	return reply.Changes != "", err
}
