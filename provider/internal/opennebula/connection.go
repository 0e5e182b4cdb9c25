// Package opennebula is the driver for OpenNebula: it inspects, plans and applies on the lifecycle engine.
package opennebula

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

const (
	apiPath     = "/RPC2"
	defaultPort = "2633"
)

// Connection says how to reach a cloud.
type Connection struct {
	Endpoint      string
	Username      string
	Password      string
	CACertificate string
	Insecure      *bool
}

// WithEnvironment fills what the configuration leaves open. If the two name different
// endpoints, the environment's credentials belong elsewhere: none is taken, and warning says so.
func (c Connection) WithEnvironment(host httpclient.Host) (_ Connection, warning string, err error) {
	env := func(names ...string) string { return input.Trim(host.Env(names...)) }
	endpoint := env("OPENNEBULA_ENDPOINT", "ONE_XMLRPC")
	if c.Endpoint != "" && endpoint != "" {
		ours, err := parseEndpoint(c.Endpoint)
		if err != nil {
			return c, "", err
		}
		if theirs, _ := parseEndpoint(endpoint); ours != theirs {
			return c, fmt.Sprintf("the configuration names the OpenNebula endpoint %s and the environment names another, %s. "+
				"The configuration wins, and no credential is taken from the environment",
				ours, cmp.Or(theirs, "which is malformed")), nil
		}
	}
	c.Endpoint = cmp.Or(c.Endpoint, endpoint)
	c.Username = cmp.Or(c.Username, env("OPENNEBULA_USERNAME"))
	c.Password = cmp.Or(c.Password, host.Env("OPENNEBULA_PASSWORD"))
	if file := env("ONE_AUTH"); file != "" && c.Password == "" {
		user, password, err := readAuthFile(file)
		if err != nil {
			return c, "", err
		}
		if c.Username == "" || c.Username == user {
			c.Username, c.Password = user, password
		}
	}
	if text := env("OPENNEBULA_INSECURE"); text != "" && c.CACertificate == "" && c.Insecure == nil {
		insecure, err := input.ParseBool(text)
		if err != nil {
			return c, "", fmt.Errorf("OPENNEBULA_INSECURE %w", err)
		}
		c.Insecure = &insecure
	}
	return c, "", nil
}

// readAuthFile never quotes the path, since people put the credentials themselves into ONE_AUTH.
func readAuthFile(path string) (user, password string, err error) {
	const remedy = "ONE_AUTH must be the path of a file that holds user:password. Mend it, or export OPENNEBULA_USERNAME and OPENNEBULA_PASSWORD"
	content, err := os.ReadFile(path)
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		return "", "", fmt.Errorf("cannot read ONE_AUTH (%w). %s", failure.Err, remedy)
	}
	line, _, _ := strings.Cut(input.Trim(string(content)), "\n")
	user, password, ok := strings.Cut(input.Trim(line), ":")
	if !ok {
		return "", "", errors.New(remedy)
	}
	return user, password, nil
}

// parseEndpoint returns the API's URL. The daemon itself speaks plain HTTP on
// port 2633, so that is what a bare host means; https:// is a proxy, by default on 443.
func parseEndpoint(text string) (string, error) {
	text = input.Trim(text)
	full := text
	if ip, err := netip.ParseAddr(text); err == nil && ip.Is6() {
		full = "[" + ip.String() + "]"
	}
	if !strings.Contains(text, "://") {
		full = "http://" + full
	}
	u, err := url.Parse(full)
	switch {
	case text == "":
		return "", errors.New("no OpenNebula endpoint is set. Export OPENNEBULA_ENDPOINT, " +
			"or run `pulumi config set --path virt:opennebula.endpoint https://one.example.com/RPC2`")
	case strings.Contains(text, "@"):
		return "", errors.New("the OpenNebula endpoint must not hold a user or password. Set username and password")
	case err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https"):
		return "", fmt.Errorf("the OpenNebula endpoint %q is not a host or URL. Write it as https://one.example.com/RPC2 or one.example.com:2633", text)
	}
	port := u.Port()
	if port == "" && u.Scheme == "https" {
		port = "443"
	} else if port == "" && strings.Contains(text, "://") && strings.Trim(u.Path, "/") != "" {
		port = "80"
	}
	path := strings.TrimRight(u.EscapedPath(), "/")
	if path == "" || strings.EqualFold(path, apiPath) {
		path = apiPath
	}
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(port, defaultPort)) + path, nil
}
