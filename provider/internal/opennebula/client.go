package opennebula

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kolo/xmlrpc"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/redact"
)

const (
	// requestTimeout allows for image.allocate, which probes the size of a download before it answers.
	requestTimeout = time.Minute
	// connections stays well below the 15 that the daemon has for everybody.
	connections = 6
)

// client sends requests. Their bodies hold the password, so none is ever logged or quoted.
type client struct {
	http               *http.Client
	endpoint           string
	username, password string
	slots              lifecycle.Limiter
}

func newClient(conn Connection, host httpclient.Host) (c *client, err error) {
	c = &client{username: conn.Username, password: strings.TrimRight(conn.Password, "\r\n")}
	c.endpoint, err = parseEndpoint(conn.Endpoint)
	if err != nil {
		return nil, err
	}
	if c.username == "" || c.password == "" {
		return nil, errors.New("no OpenNebula credentials are set. Export OPENNEBULA_USERNAME and OPENNEBULA_PASSWORD " +
			"(a password or a login token), or ONE_AUTH, or set virt:opennebula.username and password")
	}
	c.http, err = httpclient.New(host, httpclient.Trust{CACertificate: conn.CACertificate, Insecure: conn.Insecure != nil && *conn.Insecure})
	if err != nil {
		return nil, fmt.Errorf("opennebula.%w", err)
	}
	return c, nil
}

// get reads a document, and tries again while the server is unavailable.
func (c *client) get(ctx context.Context, method string, args ...any) (*element, error) {
	text, err := c.getText(ctx, method, args...)
	if err != nil {
		return nil, err
	}
	doc, err := parseElement(text)
	if err != nil {
		return nil, fmt.Errorf("the reply to one.%s is not what OpenNebula 5.12 to 7 sends: %w", method, err)
	}
	return doc, nil
}

func (c *client) getText(ctx context.Context, method string, args ...any) (text string, err error) {
	err = lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		text, err = c.call(ctx, false, method, args)
		return err
	}})
	return text, err
}

// send makes one write. An argument that is an *element goes as a template.
func (c *client) send(ctx context.Context, method string, args ...any) error {
	_, err := c.call(ctx, true, method, args)
	return err
}

// allocate is send for a write that answers with the id of a new object.
func (c *client) allocate(ctx context.Context, method string, args ...any) (int, error) {
	text, err := c.call(ctx, true, method, args)
	if err != nil {
		return none, err
	}
	id, err := strconv.Atoi(text)
	if err != nil {
		return none, httpclient.Unanswered(fmt.Errorf("the reply to one.%s holds no id", method), true)
	}
	return id, nil
}

func (c *client) call(ctx context.Context, write bool, method string, args []any) (string, error) {
	if destructive(method, args) && !lifecycle.Permitted(ctx) {
		return "", fmt.Errorf("one.%s %w", method, errUngated)
	}
	wire := []any{c.username + ":" + c.password}
	secrets := []string{c.password}
	for _, arg := range args {
		if template, ok := arg.(*element); ok {
			arg = template.String()
			secrets = append(secrets, secretsIn(template)...)
		}
		wire = append(wire, arg)
	}
	request, err := xmlrpc.EncodeMethodCall("one."+method, wire...)
	if err != nil {
		return "", fmt.Errorf("encoding one.%s: %w", method, err)
	}
	body, err := c.post(ctx, write, method, request)
	if err != nil {
		return "", err
	}
	value, refused, err := parseReply(body)
	switch {
	case err != nil:
		return "", httpclient.Unanswered(fmt.Errorf("%s did not answer in XML-RPC. Check that it is OpenNebula's API, "+
			"which is on port %s at %s, and not its web interface", c.endpoint, defaultPort, apiPath), write)
	case refused != nil:
		refused.text = withoutSecrets(refused.text, secrets)
		return "", c.classify(refused)
	}
	return value, nil
}

func (c *client) post(ctx context.Context, write bool, method string, request []byte) ([]byte, error) {
	release, err := c.slots.Acquire(ctx, "", connections)
	if err != nil {
		return nil, err
	}
	defer release()
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(limited, http.MethodPost, c.endpoint, bytes.NewReader(request))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "text/xml")
	req.Header.Set("User-Agent", "pulumi-virt")
	var body []byte
	resp, err := c.http.Do(req)
	if err == nil {
		defer resp.Body.Close()
		body, err = io.ReadAll(resp.Body)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("%w during one.%s", lifecycle.Ended(ctx), method)
	case err != nil && limited.Err() != nil:
		return nil, httpclient.Unanswered(fmt.Errorf("%s took more than %s to answer one.%s", c.endpoint, requestTimeout, method), write)
	case err != nil:
		return nil, httpclient.Explain(err, c.endpoint, write, "If you trust it, set opennebula.caCertificate to its CA")
	case resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode == http.StatusTooManyRequests:
		return nil, httpclient.Unanswered(fmt.Errorf("%s answered %s", c.endpoint, resp.Status), write)
	case resp.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("%s answered %s. OpenNebula's API is on port %s at %s: check the endpoint",
			c.endpoint, resp.Status, defaultPort, apiPath)
	}
	return body, nil
}

// parseReply reads [success, value or message, code, ...], or an XML-RPC fault.
func parseReply(body []byte) (value string, refused *apiError, err error) {
	reply, err := parseElement(string(body))
	if err != nil {
		return "", nil, err
	}
	scalar := func(v *element) string {
		if len(v.children()) > 0 {
			return v.Children[0].Text
		}
		return v.Text
	}
	if members := reply.all("fault/value/struct/member"); members != nil {
		refused = &apiError{code: codeFault}
		for _, member := range members {
			if v := member.find("value"); v != nil && member.text("name") == "faultString" {
				refused.text = scalar(v)
			}
		}
		return "", refused, nil
	}
	values := reply.all("params/param/value/array/data/value")
	if len(values) < 3 || values[0].find("boolean") == nil {
		return "", nil, errors.New("not a reply of OpenNebula")
	}
	if values[0].text("boolean") == "1" {
		return scalar(values[1]), nil, nil
	}
	code, err := strconv.Atoi(scalar(values[2]))
	return "", &apiError{code: code, text: scalar(values[1])}, err
}

// The server's error codes.
const (
	codeFault          = -1
	codeAuthentication = 256
	codeAuthorization  = 512
	codeMissing        = 1024
)

// apiError is an error that the server sent.
type apiError struct {
	code int
	// text is the server's own words.
	text   string
	remedy string
}

func (r *apiError) Error() string {
	if r.remedy == "" {
		return r.text
	}
	return strings.TrimSuffix(r.text, ".") + ". " + r.remedy
}

func hasCode(err error, code int) bool {
	r, ok := errors.AsType[*apiError](err)
	return ok && r.code == code
}

// messageContains reports whether the server refused with any of the phrases.
func messageContains(err error, phrases ...string) bool {
	r, ok := errors.AsType[*apiError](err)
	return ok && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(r.text, phrase) })
}

var (
	leaderless = regexp.MustCompile(`Cannot process request, (no leader found|oned cluster)`)
	// We choose a request by the state that we saw, so the VM has moved on since.
	wrongState = regexp.MustCompile(`(?i)wrong state|not available for state|(cannot be updated|a VM) in state`)
)

// classify is the one place that gives an API error its class and its remedy.
func (c *client) classify(r *apiError) error {
	r.text = strings.Join(strings.Fields(r.text), " ")
	switch {
	case leaderless.MatchString(r.text):
		return lifecycle.Classify(lifecycle.Busy, r)
	case wrongState.MatchString(r.text):
		return lifecycle.Classify(lifecycle.Unavailable, r)
	case r.code == codeAuthentication:
		r.remedy = fmt.Sprintf("Check the password or login token of %s at %s", c.username, c.endpoint)
	case r.code == codeAuthorization && strings.Contains(strings.ToLower(r.text), "quota"):
		r.remedy = "Ask for less, or have the quota raised"
	case r.code == codeAuthorization:
		r.remedy = fmt.Sprintf("Check that the object is not locked, and that %s has that right", c.username)
	case strings.Contains(r.text, "Cannot determine Image SIZE"):
		r.remedy = "Check the url, which OpenNebula's front-end must be able to read"
	case strings.Contains(r.text, "Cannot get IP/MAC lease"):
		r.remedy = "Choose another address, or free one on that network"
	case strings.Contains(r.text, "NAME is already taken"):
		r.remedy = "Another run may have made it just now. Run the command again"
	case r.code == codeFault && strings.Contains(r.text, "UTF-8"):
		r.remedy = "The server cannot send a character above U+FFFF, such as an emoji. Overwrite the attribute that holds one"
	}
	return r
}

// secretsIn lists the values of a template that the server must not quote back.
func secretsIn(template *element) []string {
	secrets := []string{template.text("GRAPHICS/PASSWD")}
	for _, value := range template.find("CONTEXT").children() {
		secrets = append(secrets, value.Text)
	}
	return secrets
}

// withoutSecrets removes secrets from a message of the server. When the server cannot expand a context, it quotes
// all of it, with the values joined by contextSeparator. That may include values that we never sent.
func withoutSecrets(text string, secrets []string) string {
	if before, _, quoted := strings.Cut(text, contextSeparator); quoted {
		text = before[:strings.LastIndex(before, " ")+1] + "[the VM's context]"
	}
	return redact.Verbatim(text, secrets)
}
