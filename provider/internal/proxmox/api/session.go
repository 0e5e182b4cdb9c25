package api

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// ticketAge is when a ticket is renewed: half way through its two hours.
const ticketAge = time.Hour

// session keeps a password login. go-proxmox's own fails all but one of the
// requests that race to log in, and never renews a ticket that was rejected early.
type session struct {
	password string
	tickets  lifecycle.Shared[ticket]
}

type ticket struct {
	Ticket  string `json:"ticket"`
	CSRF    string `json:"CSRFPreventionToken"`
	NeedTFA Number `json:"NeedTFA"`
	// issued is no earlier than the login that got the ticket.
	issued time.Time
}

type ticketKey struct{}

// authorize puts our credentials on a request that [Client.authenticated] lets through.
func (c *Client) authorize(r *http.Request) error {
	r.Header.Del("Authorization")
	if t, ok := r.Context().Value(ticketKey{}).(ticket); ok {
		r.Header.Set("Cookie", "PVEAuthCookie="+t.Ticket)
		r.Header.Set("CSRFPreventionToken", t.CSRF)
	} else if c.token != "" {
		r.Header.Set("Authorization", "PVEAPIToken="+c.token)
	}
	return nil
}

// authenticated calls request with a valid login, and once more with a new one if that is rejected.
// A request that was rejected had no effect, so this is safe for writes.
func (c *Client) authenticated(ctx context.Context, request func(context.Context) error) error {
	since := time.Now().Add(-ticketAge)
	for renewed := false; ; renewed = true {
		if refused := c.rejection.Load(); refused != nil {
			return *refused
		}
		authorized := ctx
		if c.session != nil {
			t, err := c.session.tickets.Since(ctx, "", since, c.logIn)
			if err != nil {
				return err
			}
			authorized, since = context.WithValue(ctx, ticketKey{}, t), t.issued
		}
		err := request(authorized)
		if StatusOf(err) != http.StatusUnauthorized {
			return err
		}
		if c.session == nil {
			return c.reject(fmt.Errorf("%s rejected the API token %s (%w). Check its secret, and that "+
				"neither the token nor its user has expired or been disabled. After a new token was put in Pulumi's configuration, "+
				"refresh and destroy still use the stored one: run `pulumi refresh --run-program` once", c.Endpoint, c.Login, err))
		}
		if renewed {
			return err
		}
	}
}

// ownPassword is without the last line end, which a password read from a file often brings along.
func (s *session) ownPassword() string { return strings.TrimRight(s.password, "\r\n") }

// ChangePassword sets a user's password. Proxmox allows that to no token, and wants our own password with it.
func (c *Client) ChangePassword(ctx context.Context, user, password string) error {
	p := Params{"userid": user, "password": password}
	if !c.IsRoot() {
		p["confirmation-password"] = c.session.ownPassword()
	}
	return c.Send(ctx, http.MethodPut, "/access/password", p, nil)
}

func (c *Client) logIn(ctx context.Context) (t ticket, err error) {
	err = c.exchange(ctx, http.MethodPost, "/access/ticket", Params{"username": c.Login, "password": c.session.ownPassword()}, &t)
	switch {
	case StatusOf(err) == http.StatusUnauthorized:
		return t, c.reject(fmt.Errorf("%s rejected the login of %s (%w). Check the password and the realm", c.Endpoint, c.Login, err))
	case lifecycle.ClassOf(err) == lifecycle.Uncertain:
		return t, lifecycle.Classify(lifecycle.Unavailable, err)
	case t.NeedTFA != 0:
		return t, c.reject(fmt.Errorf("%s needs a second factor to log in. Use an API token instead", c.Login))
	}
	t.issued = time.Now()
	return t, err
}

func (c *Client) reject(err error) error {
	c.rejection.Store(&err)
	return err
}
