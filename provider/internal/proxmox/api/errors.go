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

// RootRemedy is the remedy for an option that only root@pam may set.
const RootRemedy = "Proxmox allows that only to root@pam with a password, never to a token. Drop the option, " +
	"use a resource mapping for a device, or log in as root@pam"

// ErrNodeDown says that something cannot be checked for now, because its node is offline.
var ErrNodeDown = errors.New("the node is offline")

// Error is an error that the server sent, in a reply or as a task's exit status.
type Error struct {
	// status is the HTTP status, or zero for a task.
	status int
	// message is the server's own words.
	message string
	remedy  string
}

func (e *Error) Error() string {
	if e.remedy == "" {
		return e.message
	}
	return strings.TrimSuffix(e.message, ".") + ". " + e.remedy
}

// StatusOf returns the HTTP status that the server answered with, or zero.
func StatusOf(err error) int {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.status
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

	failure := &Error{status: apiErr.StatusCode, message: strings.Join(strings.Fields(apiErr.Message), " ")}
	for _, key := range input.SortedKeys(apiErr.Errors) {
		failure.message += fmt.Sprintf(" %s: %s", key, strings.Join(strings.Fields(apiErr.Errors[key]), " "))
	}
	node, _, _ := strings.Cut(strings.TrimPrefix(path, "/nodes/"), "/")
	switch failure.status {
	case goproxmox.StatusNodeConnectFailed, goproxmox.StatusNodeRequestFailed, 599:
		failure.message = fmt.Sprintf("%s could not reach node %s (%d %s)", c.Endpoint, node, failure.status, failure.message)
		if Is(failure, nodesDistrust) {
			failure.remedy = "That is between the nodes, so proxmox.insecure cannot help. " +
				"Check the node's name against the cluster's nodes, then run `pvecm updatecerts` on it"
			return failure
		}
		failure.remedy = "Check that the node is up and in the cluster"
		return httpclient.Unanswered(failure, write && failure.status != goproxmox.StatusNodeConnectFailed)
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout, http.StatusTooManyRequests:
		failure.message = fmt.Sprintf("%s answered %s", c.Endpoint, apiErr.Status)
		return httpclient.Unanswered(failure, write)
	case http.StatusNotFound, http.StatusMovedPermanently, http.StatusFound, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		failure.message = fmt.Sprintf("%s answered %s to %s %s", c.Endpoint, apiErr.Status, method, path)
		failure.remedy = "Proxmox never does: check the endpoint's host, port and path"
		return failure
	}
	return c.classify(failure)
}

// classify reads the server's words, which are the same in a reply and in a task's exit status.
func (c *Client) classify(failure *Error) error {
	privilege := missingPrivilege.FindStringSubmatch(failure.message)
	switch {
	case privilege != nil:
		failure.remedy = c.GrantRemedy(strings.ReplaceAll(privilege[2], "|", " or "), privilege[1])
	case Is(failure, onlyRoot):
		failure.remedy = RootRemedy
	case failure.status == http.StatusForbidden:
		failure.remedy = c.GrantRemedy("the privileges for this", "its VM, pool and storages")
	case Is(failure, configMissing):
		failure.remedy = "The guest has just been migrated or deleted. Run `pulumi refresh`, and then the command again"
	case Is(failure, locked):
		return lifecycle.Classify(lifecycle.Busy, failure)
	case Is(failure, noQuorum):
		failure.remedy = "Bring enough nodes back for the cluster to have a quorum"
		return lifecycle.Classify(lifecycle.Unavailable, failure)
	case Is(failure, outcomeLost):
		return lifecycle.Classify(lifecycle.Uncertain, failure)
	}
	return failure
}

// GrantRemedy tells the user how to give our login a privilege on a path.
func (c *Client) GrantRemedy(privilege, path string) string {
	remedy := fmt.Sprintf("Give %s a role with %s on %s", c.Login, privilege, path)
	if c.token != "" {
		remedy += ". A token with privilege separation, the default, needs its own permissions as well as its user's"
	}
	return remedy
}

// IsRoot reports whether we may do what only root@pam may. Root's tokens may not.
func (c *Client) IsRoot() bool { return c.Login == "root@pam" }

// IsOutOfReach reports a node that is down, as opposed to a whole cluster that cannot be asked.
func IsOutOfReach(err error) bool {
	return errors.Is(err, ErrNodeDown) || (lifecycle.ClassOf(err) == lifecycle.Unavailable && IsNodeUnreachable(err))
}

// BusyIfMigrated makes the failure to find a guest on its node one that is tried again, since the guest may have just migrated.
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

// AgainIfMoved repeats a read once if the guest was not on its node, as in the middle of a migration or a destroy.
func AgainIfMoved[T any](read func() (T, error)) (T, error) {
	result, err := read()
	if IsNotOnNode(err) {
		return read()
	}
	return result, err
}
