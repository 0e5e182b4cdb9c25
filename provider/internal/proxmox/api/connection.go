package api

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

const (
	apiPath     = "/api2/json"
	defaultPort = "8006"
)

// Connection says how to reach a cluster.
type Connection struct {
	Endpoint          string
	FallbackEndpoints []string
	APIToken          string
	Username          string
	Password          string
	CACertificate     string
	Fingerprint       string
	Insecure          *bool
}

// WithEnvironment fills what the configuration leaves open. If the two name different
// endpoints, the environment's credentials belong elsewhere: none is taken, and warning says so.
func (c Connection) WithEnvironment(host httpclient.Host) (_ Connection, warning string, err error) {
	env := func(names ...string) string { return input.Trim(host.Env(names...)) }
	endpoint := env("PROXMOX_VE_ENDPOINT", "PM_API_URL")
	if c.Endpoint != "" && endpoint != "" && !c.reaches(endpoint) {
		return c, fmt.Sprintf("the configuration names the Proxmox endpoint %s and the environment names another, %s. "+
			"The configuration wins, and no credential is taken from the environment",
			withoutUserinfo(c.Endpoint), withoutUserinfo(endpoint)), nil
	}
	c.Endpoint = cmp.Or(c.Endpoint, endpoint)
	if c.APIToken == "" && c.Username == "" && c.Password == "" {
		c.APIToken = env("PROXMOX_VE_API_TOKEN")
		if id, secret := env("PM_API_TOKEN_ID"), env("PM_API_TOKEN_SECRET"); c.APIToken == "" && id+secret != "" {
			c.APIToken = id + "=" + secret
		}
	}
	c.Username = cmp.Or(c.Username, env("PROXMOX_VE_USERNAME", "PM_USER"))
	c.Password = cmp.Or(c.Password, host.Env("PROXMOX_VE_PASSWORD", "PM_PASS"))
	if c.CACertificate != "" || c.Fingerprint != "" || c.Insecure != nil {
		return c, "", nil
	}
	c.Fingerprint = env("PROXMOX_VE_FINGERPRINT")
	if text := env("PROXMOX_VE_INSECURE", "PM_TLS_INSECURE"); text != "" {
		insecure, err := input.ParseBool(text)
		if err != nil {
			return c, "", fmt.Errorf("PROXMOX_VE_INSECURE (or PM_TLS_INSECURE) %w", err)
		}
		c.Insecure = &insecure
	}
	return c, "", nil
}

func (c Connection) reaches(endpoint string) bool {
	ours, _ := c.baseURLs()
	theirs, _ := parseEndpoint(endpoint)
	return slices.ContainsFunc(theirs, func(u string) bool { return slices.Contains(ours, u) })
}

func withoutUserinfo(endpoint string) string { return endpoint[strings.LastIndex(endpoint, "@")+1:] }

func (c Connection) baseURLs() (all []string, err error) {
	if c.Endpoint == "" {
		return nil, errors.New("no Proxmox endpoint is set. Export PROXMOX_VE_ENDPOINT, " +
			"or run `pulumi config set --path virt:proxmox.endpoint pve.example.com`")
	}
	for _, endpoint := range append([]string{c.Endpoint}, c.FallbackEndpoints...) {
		urls, err := parseEndpoint(endpoint)
		if err != nil {
			return nil, err
		}
		all = append(all, urls...)
	}
	return all, nil
}

// parseEndpoint returns the API's base URL. A bare host means port 8006. A URL
// without a port may be a reverse proxy or an oversight, so it gives 443 and then 8006.
func parseEndpoint(text string) ([]string, error) {
	text = input.Trim(text)
	full, bare := text, !strings.Contains(text, "://")
	if ip, err := netip.ParseAddr(strings.TrimSuffix(text, "/")); err == nil && ip.Is6() {
		full = "[" + ip.String() + "]"
	}
	if bare {
		full = "https://" + full
	}
	u, err := url.Parse(full)
	switch {
	case strings.Contains(text, "@"):
		return nil, errors.New("the Proxmox endpoint must not hold a user or password. Set apiToken, or username and password")
	case err != nil || u.Hostname() == "":
		return nil, fmt.Errorf("the Proxmox endpoint %q is not a host or URL. Write it as pve.example.com or https://pve.example.com:8006", text)
	case u.Scheme != "https":
		return nil, fmt.Errorf("the Proxmox endpoint %q must use https://, the only scheme that Proxmox serves", text)
	}
	prefix := regexp.MustCompile(`(?i)(/api2(/json|/extjs)?)?/*$`).ReplaceAllString(u.EscapedPath(), "")
	ports := []string{cmp.Or(u.Port(), defaultPort)}
	if u.Port() == "" && !bare {
		ports = []string{"443", defaultPort}
	}
	var urls []string
	for _, port := range ports {
		urls = append(urls, "https://"+net.JoinHostPort(strings.ToLower(u.Hostname()), port)+prefix+apiPath)
	}
	return urls, nil
}

var tokenPattern = regexp.MustCompile(`^(?i:PVEAPIToken=)?([^\s!=]+@[^\s!=@]+![^\s!=]+)\s*=\s*([!-~]+)$`)

// credentials returns who we are, and the token if we use one.
func (c Connection) credentials() (user, token string, err error) {
	switch {
	case c.APIToken != "":
		m := tokenPattern.FindStringSubmatch(input.Trim(c.APIToken))
		if m == nil {
			return "", "", errors.New("the Proxmox API token must have the form user@realm!name=secret: " +
				"the token's id, an equals sign, and its secret. In a shell, put it in single quotes")
		}
		return m[1], m[1] + "=" + m[2], nil
	case c.Username == "" || c.Password == "":
		return "", "", errors.New("no Proxmox credentials are set. Export PROXMOX_VE_API_TOKEN='user@realm!name=secret', " +
			"or set virt:proxmox.apiToken, or both username and password")
	case !strings.Contains(c.Username, "@"):
		return "", "", fmt.Errorf("the Proxmox username %q lacks its realm. Write %[2]s@pam or %[2]s@pve", c.Username, c.Username)
	}
	return c.Username, "", nil
}
