package proxmox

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

// statusOf returns the HTTP status that the server answered with, or zero.
func statusOf(err error) int {
	if r, ok := errors.AsType[*Error](err); ok {
		return r.status
	}
	return 0
}

// isFromServer reports whether the server has answered with err, as opposed to a failure to ask it.
func isFromServer(err error) bool { return errors.As(err, new(*Error)) }

// withRemedy gives an error of the server's a better remedy than the general one.
func withRemedy(err error, remedy string) error {
	if apiErr, ok := errors.AsType[*Error](err); ok {
		apiErr.remedy = remedy
	}
	return err
}

// isNodeUnreachable reports that the node which took a request could not pass it on to the one that it was for.
func isNodeUnreachable(err error) bool { return statusOf(err) >= goproxmox.StatusNodeConnectFailed }

// errHidden is the failure to see something that is known to exist, for lack of a privilege on a path.
func (c *client) errHidden(message, privilege, path string) error {
	return &Error{status: http.StatusForbidden, message: message, remedy: c.grantRemedy(privilege, path)}
}

// isForbidden reports whether we lack a privilege.
func isForbidden(err error) bool {
	return statusOf(err) == http.StatusForbidden || Is(err, permissionDenied)
}

// isNotOnNode reports that a node has no such VM. It may be on another: only the cluster can say that it is gone.
func isNotOnNode(err error) bool { return Is(err, configMissing) }

const trustRemedy = "If that is the one under the node's System > Certificates, set it as proxmox.fingerprint " +
	"(PROXMOX_VE_FINGERPRINT), or set proxmox.caCertificate to the cluster's pve-root-ca.pem"

// explain is the one place that gives a failed request its class and its remedy.
func (c *client) explain(ctx context.Context, err error, method, path string) error {
	write := method != http.MethodGet
	apiErr, refused := goproxmox.AsAPIError(err)
	switch {
	case !refused && ctx.Err() != nil:
		return fmt.Errorf("%w during %s %s", lifecycle.Ended(ctx), method, path)
	case errors.As(err, new(*json.SyntaxError)):
		return httpclient.Unanswered(fmt.Errorf("%s did not answer in JSON. Check that it is the Proxmox API", c.endpoint), write)
	case !refused:
		return httpclient.Explain(err, c.endpoint, write, trustRemedy)
	}

	r := &Error{status: apiErr.StatusCode, message: strings.Join(strings.Fields(apiErr.Message), " ")}
	for _, key := range input.SortedKeys(apiErr.Errors) {
		r.message += fmt.Sprintf(" %s: %s", key, strings.Join(strings.Fields(apiErr.Errors[key]), " "))
	}
	node, _, _ := strings.Cut(strings.TrimPrefix(path, "/nodes/"), "/")
	switch r.status {
	case goproxmox.StatusNodeConnectFailed, goproxmox.StatusNodeRequestFailed, 599:
		r.message = fmt.Sprintf("%s could not reach node %s (%d %s)", c.endpoint, node, r.status, r.message)
		if Is(r, nodesDistrust) {
			r.remedy = "That is between the nodes, so proxmox.insecure cannot help. " +
				"Check the node's name against the cluster's nodes, then run `pvecm updatecerts` on it"
			return r
		}
		r.remedy = "Check that the node is up and in the cluster"
		return httpclient.Unanswered(r, write && r.status != goproxmox.StatusNodeConnectFailed)
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout, http.StatusTooManyRequests:
		r.message = fmt.Sprintf("%s answered %s", c.endpoint, apiErr.Status)
		return httpclient.Unanswered(r, write)
	case http.StatusNotFound, http.StatusMovedPermanently, http.StatusFound, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		r.message = fmt.Sprintf("%s answered %s to %s %s", c.endpoint, apiErr.Status, method, path)
		r.remedy = "Proxmox never does: check the endpoint's host, port and path"
		return r
	}
	return c.classify(r)
}

// classify reads the server's words, which are the same in a reply and in a task's exit status.
func (c *client) classify(r *Error) error {
	privilege := missingPrivilege.FindStringSubmatch(r.message)
	switch {
	case privilege != nil:
		r.remedy = c.grantRemedy(strings.ReplaceAll(privilege[2], "|", " or "), privilege[1])
	case r.status == http.StatusForbidden:
		r.remedy = c.grantRemedy("the privileges for this", "its VM, pool and storages")
	case Is(r, onlyRoot):
		r.remedy = rootRemedy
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

const rootRemedy = "Proxmox allows that only to root@pam with a password, never to a token. Drop the option, " +
	"use a resource mapping for a device, or log in as root@pam"

func (c *client) grantRemedy(privilege, path string) string {
	remedy := fmt.Sprintf("Give %s a role with %s on %s", c.login, privilege, path)
	if c.token != "" {
		remedy += ". A token with privilege separation, the default, needs its own permissions as well as its user's"
	}
	return remedy
}

// isRoot reports whether we may do what only root@pam may. Root's tokens may not.
func (c *client) isRoot() bool { return c.login == "root@pam" }
