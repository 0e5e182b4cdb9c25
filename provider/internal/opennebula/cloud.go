// Package opennebula is the driver for OpenNebula: it inspects, plans and applies on the lifecycle engine.
//
// [Cloud] is the way in. An operation (create.go, update.go, destroy.go, image*.go) inspects the server and
// gathers facts. The planners (plan*.go, image_plan.go) are pure functions from facts to steps, and the
// steps (steps*.go, power.go) send the requests. A request that can destroy data passes gate.go.
package opennebula

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// Cloud is one provider instance's view of a cloud. It lives for one run, and is safe for concurrent use.
type Cloud struct {
	client    *client
	vms       vmClient
	inventory *inventory
	// trustIdentity is set if the user says that state describes this cloud's objects, whatever their marks say.
	trustIdentity bool

	restartGroups lifecycle.RestartGroups
	// vmQueue lets one operation at a time change a VM.
	vmQueue   lifecycle.Limiter
	announced announcements
}

// Connect checks the settings and returns a cloud. It sends nothing yet.
func Connect(conn Connection, host httpclient.Host) (*Cloud, error) {
	api, err := newClient(conn, host)
	c := &Cloud{client: api, vms: vmClient{api}, inventory: &inventory{client: api}}
	c.trustIdentity, _ = input.ParseBool(host.Env(lifecycle.TrustIdentityVariable))
	return c, err
}

// CloudIdentity tells one cloud from another. OpenNebula has no id of its own, but
// it gives each account a random key, which not even a new password changes.
type CloudIdentity struct {
	Endpoint string `json:"endpoint"`
	User     int    `json:"user"`
	Key      string `json:"key,omitempty"`
}

// Identity ties a resource's state to one object of one cloud.
type Identity struct {
	Cloud CloudIdentity `json:"cloud"`
	// Born is the object's time of creation. A cloud never gives out an id twice,
	// so an object with our id and another time is on another cloud.
	Born string `json:"born,omitempty"`
}

// checkIdentity fails if this is another cloud than the one that the stored object is on.
// born is empty if there is no object of that id.
func (c *Cloud) checkIdentity(s session, stored Identity, born string) error {
	was, is := stored.Cloud, s.identity
	switch {
	case c.trustIdentity || stored == Identity{}:
	case was.User == is.User && was.Key != "" && is.Key != "" && was.Key != is.Key:
		return lifecycle.ErrOtherCluster(c.client.endpoint, was.Key, is.Key)
	case born != "" && stored.Born != "" && born != stored.Born:
		return lifecycle.ErrOtherCluster(c.client.endpoint, "an object made at "+stored.Born, "one made at "+born)
	case born == "" && (was.Key == "" || was.Key != is.Key) && was.Endpoint != is.Endpoint:
		return lifecycle.ErrOtherCluster(c.client.endpoint, was.Endpoint, is.Endpoint)
	}
	return nil
}

// lockVM waits until no other operation of this run works on the VM. The server takes one change of a VM at a time.
func (c *Cloud) lockVM(ctx context.Context, id int) (release func(), err error) {
	return c.vmQueue.Queue(ctx, strconv.Itoa(id), 1, fmt.Sprintf("other work on VM %d", id))
}

// inspectOwnVM reads the VM that state knows. It fails if this is another cloud, or the VM another run's.
func (c *Cloud) inspectOwnVM(ctx context.Context, prior Outcome) (vm, error) {
	s, err := c.inventory.login(ctx)
	if err != nil {
		return vm{}, err
	}
	v, err := c.vms.inspect(ctx, prior.ID)
	if err != nil {
		return v, err
	}
	if err := c.checkIdentity(s, prior.Record.Identity, v.text("STIME")); err != nil {
		return v, err
	}
	if !v.gone() && c.storedClaim(prior.Record.Run).lost(v.mark(markCreating), v.mark(markRun)) {
		return vm{}, takenOver(v, remedyRefresh)
	}
	return v, nil
}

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
