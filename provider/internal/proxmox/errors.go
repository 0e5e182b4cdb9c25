package proxmox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	api "github.com/luthermonson/go-proxmox"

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

// statusOf returns the HTTP status of a refusal, or zero.
func statusOf(err error) int {
	if r, ok := errors.AsType[*Error](err); ok {
		return r.status
	}
	return 0
}

// says reports whether the server refused with any of the phrases.
func says(err error, phrases ...string) bool {
	r, ok := errors.AsType[*Error](err)
	for _, phrase := range phrases {
		if ok && strings.Contains(r.message, phrase) {
			return true
		}
	}
	return false
}

// isForbidden reports whether we lack a privilege.
func isForbidden(err error) bool {
	return statusOf(err) == http.StatusForbidden || says(err, "Permission check failed")
}

var (
	missingConfig    = regexp.MustCompile(`Configuration file '[^']*' does not exist|unable to find configuration file for VM`)
	missingPrivilege = regexp.MustCompile(`Permission check failed \((/[^,]*), ([^)]+)\)`)
	busyText         = regexp.MustCompile(`can't lock file '[^']*' - got timeout|got lock request timeout|` +
		`VM is locked \(|file change[d]? by other user`)
)

// isNotOnNode reports that a node has no such VM. It may be on another: only the cluster can say that it is gone.
func isNotOnNode(err error) bool {
	r, ok := errors.AsType[*Error](err)
	return ok && missingConfig.MatchString(r.message)
}

const trustRemedy = "If that is the one under the node's System > Certificates, set it as proxmox.fingerprint " +
	"(PROXMOX_VE_FINGERPRINT), or set proxmox.caCertificate to the cluster's pve-root-ca.pem"

// explain is the one place that gives a failed request its class and its remedy.
func (c *client) explain(ctx context.Context, err error, method, path string) error {
	write := method != http.MethodGet
	apiErr, refused := api.AsAPIError(err)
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
	case api.StatusNodeConnectFailed, api.StatusNodeRequestFailed, 599:
		r.message = fmt.Sprintf("%s could not reach node %s (%d %s)", c.endpoint, node, r.status, r.message)
		if strings.Contains(r.message, "SSL") || strings.Contains(r.message, "certificate") {
			r.remedy = "That is between the nodes, so proxmox.insecure cannot help. " +
				"Check the node's name against the cluster's nodes, then run `pvecm updatecerts` on it"
			return r
		}
		r.remedy = "Check that the node is up and in the cluster"
		return httpclient.Unanswered(r, write && r.status != api.StatusNodeConnectFailed)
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
	case strings.Contains(strings.ToLower(r.message), "only root"):
		r.remedy = rootRemedy
	case missingConfig.MatchString(r.message):
		r.remedy = "The VM has just been migrated or deleted. Run `pulumi refresh`, and then the command again"
	case busyText.MatchString(r.message):
		return lifecycle.Classify(lifecycle.Busy, r)
	case strings.Contains(r.message, "no quorum"):
		r.remedy = "Bring enough nodes back for the cluster to have a quorum"
		return lifecycle.Classify(lifecycle.Unavailable, r)
	// A daemon forgets who sent a request if it serves another one while the body is still arriving.
	case strings.Contains(r.message, "got no worker upid"), strings.Contains(r.message, "user name not set"):
		return lifecycle.Classify(lifecycle.Uncertain, r)
	}
	return r
}

const rootRemedy = "Proxmox allows that only to root@pam with a password, never to a token. Drop the option, " +
	"use a resource mapping for a device, or log in as root@pam"

func (c *client) grantRemedy(privilege, path string) string {
	remedy := fmt.Sprintf("Give %s a role with %s on %s", c.user, privilege, path)
	if c.token != "" {
		remedy += ". A token with privilege separation, the default, needs its own permissions as well as its user's"
	}
	return remedy
}

// isRoot reports whether we may do what only root@pam may. Root's tokens may not.
func (c *client) isRoot() bool { return c.user == "root@pam" }
