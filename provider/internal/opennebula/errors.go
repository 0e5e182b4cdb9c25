package opennebula

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/redact"
)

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

// classify is the one place that gives a refusal its class and its remedy.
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
