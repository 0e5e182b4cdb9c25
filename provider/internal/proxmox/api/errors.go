package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	goproxmox "github.com/luthermonson/go-proxmox"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// Error is an error that the server sent, in a reply or as a task's exit status.
type Error struct {
	// status is the HTTP status, or zero for a task.
	status int
	// message is the server's own words.
	message string
	remedy  string
}

func (r *Error) Error() string {
	if r.remedy == "" {
		return r.message
	}
	return strings.TrimSuffix(r.message, ".") + ". " + r.remedy
}

// StatusOf returns the HTTP status that the server answered with, or zero.
func StatusOf(err error) int {
	if r, ok := errors.AsType[*Error](err); ok {
		return r.status
	}
	return 0
}

// IsFromServer reports whether the server has answered with err, as opposed to a failure to ask it.
func IsFromServer(err error) bool { return errors.As(err, new(*Error)) }

// WithRemedy gives an error of the server's a better remedy than the general one.
func WithRemedy(err error, remedy string) error {
	if apiErr, ok := errors.AsType[*Error](err); ok {
		apiErr.remedy = remedy
	}
	return err
}

// IsNodeUnreachable reports that the node which took a request could not pass it on to the one that it was for.
func IsNodeUnreachable(err error) bool { return StatusOf(err) >= goproxmox.StatusNodeConnectFailed }

// ErrHidden is the failure to see something that is known to exist, for lack of a privilege on a path.
func (c *Client) ErrHidden(message, privilege, path string) error {
	return &Error{status: http.StatusForbidden, message: message, remedy: c.GrantRemedy(privilege, path)}
}

// IsForbidden reports whether we lack a privilege.
func IsForbidden(err error) bool {
	return StatusOf(err) == http.StatusForbidden || Is(err, permissionDenied)
}

// IsNotOnNode reports that a node has no such VM. It may be on another: only the cluster can say that it is gone.
func IsNotOnNode(err error) bool { return Is(err, configMissing) }

const trustRemedy = "If that is the one under the node's System > Certificates, set it as proxmox.fingerprint " +
	"(PROXMOX_VE_FINGERPRINT), or set proxmox.caCertificate to the cluster's pve-root-ca.pem"

// explain is the one place that gives a failed request its class and its remedy.
func (c *Client) explain(ctx context.Context, err error, method, path string) error {
	write := method != http.MethodGet
	apiErr, refused := goproxmox.AsAPIError(err)
	switch {
	case !refused && ctx.Err() != nil:
		return fmt.Errorf("%w during %s %s", lifecycle.Ended(ctx), method, path)
	case errors.As(err, new(*json.SyntaxError)):
		return httpclient.Unanswered(fmt.Errorf("%s did not answer in JSON. Check that it is the Proxmox API", c.Endpoint), write)
	case !refused:
		return httpclient.Explain(err, c.Endpoint, write, trustRemedy)
	}

	r := &Error{status: apiErr.StatusCode, message: strings.Join(strings.Fields(apiErr.Message), " ")}
	for _, key := range input.SortedKeys(apiErr.Errors) {
		r.message += fmt.Sprintf(" %s: %s", key, strings.Join(strings.Fields(apiErr.Errors[key]), " "))
	}
	node, _, _ := strings.Cut(strings.TrimPrefix(path, "/nodes/"), "/")
	switch r.status {
	case goproxmox.StatusNodeConnectFailed, goproxmox.StatusNodeRequestFailed, 599:
		r.message = fmt.Sprintf("%s could not reach node %s (%d %s)", c.Endpoint, node, r.status, r.message)
		if Is(r, nodesDistrust) {
			r.remedy = "That is between the nodes, so proxmox.insecure cannot help. " +
				"Check the node's name against the cluster's nodes, then run `pvecm updatecerts` on it"
			return r
		}
		r.remedy = "Check that the node is up and in the cluster"
		return httpclient.Unanswered(r, write && r.status != goproxmox.StatusNodeConnectFailed)
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout, http.StatusTooManyRequests:
		r.message = fmt.Sprintf("%s answered %s", c.Endpoint, apiErr.Status)
		return httpclient.Unanswered(r, write)
	case http.StatusNotFound, http.StatusMovedPermanently, http.StatusFound, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		r.message = fmt.Sprintf("%s answered %s to %s %s", c.Endpoint, apiErr.Status, method, path)
		r.remedy = "Proxmox never does: check the endpoint's host, port and path"
		return r
	}
	return c.classify(r)
}

// classify reads the server's words, which are the same in a reply and in a task's exit status.
func (c *Client) classify(r *Error) error {
	privilege := missingPrivilege.FindStringSubmatch(r.message)
	switch {
	case privilege != nil:
		r.remedy = c.GrantRemedy(strings.ReplaceAll(privilege[2], "|", " or "), privilege[1])
	case r.status == http.StatusForbidden:
		r.remedy = c.GrantRemedy("the privileges for this", "its VM, pool and storages")
	case Is(r, onlyRoot):
		r.remedy = RootRemedy
	case Is(r, configMissing):
		r.remedy = "The VM has just been migrated or deleted. Run `pulumi refresh`, and then the command again"
	case Is(r, locked):
		return lifecycle.Classify(lifecycle.Busy, r)
	case Is(r, noQuorum):
		r.remedy = "Bring enough nodes back for the cluster to have a quorum"
		return lifecycle.Classify(lifecycle.Unavailable, r)
	case Is(r, outcomeLost):
		return lifecycle.Classify(lifecycle.Uncertain, r)
	}
	return r
}

const RootRemedy = "Proxmox allows that only to root@pam with a password, never to a token. Drop the option, " +
	"use a resource mapping for a device, or log in as root@pam"

func (c *Client) GrantRemedy(privilege, path string) string {
	remedy := fmt.Sprintf("Give %s a role with %s on %s", c.Login, privilege, path)
	if c.token != "" {
		remedy += ". A token with privilege separation, the default, needs its own permissions as well as its user's"
	}
	return remedy
}

// IsRoot reports whether we may do what only root@pam may. Root's tokens may not.
func (c *Client) IsRoot() bool { return c.Login == "root@pam" }

// ErrNodeDown is why a copy cannot be looked at for now.
var ErrNodeDown = errors.New("the node is offline")

// IsOutOfReach reports a node that is down, as opposed to a whole cluster that cannot be asked.
func IsOutOfReach(err error) bool {
	return errors.Is(err, ErrNodeDown) || (lifecycle.ClassOf(err) == lifecycle.Unavailable && IsNodeUnreachable(err))
}

// BusyIfMigrated makes the next look find a VM that has just left its node.
func BusyIfMigrated(err error) error {
	if IsNotOnNode(err) {
		return lifecycle.Classify(lifecycle.Busy, err)
	}
	return err
}

// MayHaveHappened reports whether a write that ended so may have taken effect.
func MayHaveHappened(ctx context.Context, err error) bool {
	return err == nil || ctx.Err() != nil || lifecycle.ClassOf(err) == lifecycle.Uncertain || !IsFromServer(err)
}

// AgainIfMoved repeats a look that has met the VM in the middle of a migration or a destroy, and so did not find it on its node.
func AgainIfMoved[T any](look func() (T, error)) (T, error) {
	result, err := look()
	if IsNotOnNode(err) {
		return look()
	}
	return result, err
}
