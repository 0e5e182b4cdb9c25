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

// refusal is an error that the server sent, in a reply or as a task's exit status.
type refusal struct {
	// status is the HTTP status, or zero for a task.
	status int
	// text is the server's own words.
	text   string
	remedy string
}

func (r *refusal) Error() string {
	if r.remedy == "" {
		return r.text
	}
	return strings.TrimSuffix(r.text, ".") + ". " + r.remedy
}

// statusOf returns the HTTP status of a refusal, or zero.
func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return 0
}

// says reports whether the server refused with any of the phrases.
func says(err error, phrases ...string) bool {
	r, ok := errors.AsType[*refusal](err)
	for _, phrase := range phrases {
		if ok && strings.Contains(r.text, phrase) {
			return true
		}
	}
	return false
}

// forbidden reports whether we lack a privilege.
func forbidden(err error) bool {
	return statusOf(err) == http.StatusForbidden || says(err, "Permission check failed")
}

var (
	missingConfig    = regexp.MustCompile(`Configuration file '[^']*' does not exist|unable to find configuration file for VM`)
	missingPrivilege = regexp.MustCompile(`Permission check failed \((/[^,]*), ([^)]+)\)`)
	busyText         = regexp.MustCompile(`can't lock file '[^']*' - got timeout|got lock request timeout|` +
		`VM is locked \(|file change[d]? by other user`)
)

// notOnNode reports that a node has no such VM. It may be on another: only the cluster can say that it is gone.
func notOnNode(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && missingConfig.MatchString(r.text)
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

	r := &refusal{status: apiErr.StatusCode, text: strings.Join(strings.Fields(apiErr.Message), " ")}
	for _, key := range input.SortedKeys(apiErr.Errors) {
		r.text += fmt.Sprintf(" %s: %s", key, strings.Join(strings.Fields(apiErr.Errors[key]), " "))
	}
	node, _, _ := strings.Cut(strings.TrimPrefix(path, "/nodes/"), "/")
	switch r.status {
	case api.StatusNodeConnectFailed, api.StatusNodeRequestFailed, 599:
		r.text = fmt.Sprintf("%s could not reach node %s (%d %s)", c.endpoint, node, r.status, r.text)
		if strings.Contains(r.text, "SSL") || strings.Contains(r.text, "certificate") {
			r.remedy = "That is between the nodes, so proxmox.insecure cannot help. " +
				"Check the node's name against the cluster's nodes, then run `pvecm updatecerts` on it"
			return r
		}
		r.remedy = "Check that the node is up and in the cluster"
		return httpclient.Unanswered(r, write && r.status != api.StatusNodeConnectFailed)
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout, http.StatusTooManyRequests:
		r.text = fmt.Sprintf("%s answered %s", c.endpoint, apiErr.Status)
		return httpclient.Unanswered(r, write)
	case http.StatusNotFound, http.StatusMovedPermanently, http.StatusFound, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		r.text = fmt.Sprintf("%s answered %s to %s %s", c.endpoint, apiErr.Status, method, path)
		r.remedy = "Proxmox never does: check the endpoint's host, port and path"
		return r
	}
	return c.classify(r)
}

// classify reads the server's words, which are the same in a reply and in a task's exit status.
func (c *client) classify(r *refusal) error {
	privilege := missingPrivilege.FindStringSubmatch(r.text)
	switch {
	case privilege != nil:
		r.remedy = c.grantRemedy(strings.ReplaceAll(privilege[2], "|", " or "), privilege[1])
	case r.status == http.StatusForbidden:
		r.remedy = c.grantRemedy("the privileges for this", "its VM, pool and storages")
	case strings.Contains(strings.ToLower(r.text), "only root"):
		r.remedy = rootRemedy
	case missingConfig.MatchString(r.text):
		r.remedy = "The VM has just been migrated or deleted. Run `pulumi refresh`, and then the command again"
	case busyText.MatchString(r.text):
		return lifecycle.Classify(lifecycle.Busy, r)
	case strings.Contains(r.text, "no quorum"):
		r.remedy = "Bring enough nodes back for the cluster to have a quorum"
		return lifecycle.Classify(lifecycle.Unavailable, r)
	// A daemon forgets who sent a request if it serves another one while the body is still arriving.
	case strings.Contains(r.text, "got no worker upid"), strings.Contains(r.text, "user name not set"):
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
