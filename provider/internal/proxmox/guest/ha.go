package guest

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

const (
	pathHA = "ha"
	// defaultHALimit is the server's value for max_restart and max_relocate.
	defaultHALimit = 1
	// HAPatience is how long the HA manager may take to act on a request.
	HAPatience = 2 * time.Minute
)

// HA is a guest's place under the HA manager. What is empty or nil is not managed.
type HA struct {
	State                   string
	MaxRestart, MaxRelocate *int
	// Nodes lists the preferred nodes, each as name or name:priority.
	Nodes  []string
	Strict bool
	// Group names an existing group, on Proxmox VE 8.
	Group string
}

func (h *HA) power() lifecycle.Power {
	if h == nil {
		return ""
	}
	switch h.State {
	case cluster.HAStarted:
		return lifecycle.Running
	case cluster.HAStopped, cluster.HADisabled:
		return lifecycle.Stopped
	}
	return ""
}

// haInputs maps the settings of an HA resource to their inputs.
var haInputs = map[string]string{
	"max_restart": "ha.maxRestart", "max_relocate": "ha.maxRelocate", "group": "ha.group", "nodes": "ha.nodes", "strict": "ha.strict",
}

// inputs lists the HA inputs that the program has.
func (h *HA) inputs() (paths []string) {
	if h == nil {
		return nil
	}
	for setting, set := range map[string]bool{
		"max_restart": h.MaxRestart != nil, "max_relocate": h.MaxRelocate != nil, "group": h.Group != "", "nodes": len(h.Nodes) > 0, "strict": h.Strict,
	} {
		if set {
			paths = append(paths, haInputs[setting])
		}
	}
	return append(paths, pathHA)
}

// nodeNames returns the preferred nodes without their priorities.
func (h *HA) nodeNames() (names []string) {
	if h == nil {
		return nil
	}
	for _, entry := range h.Nodes {
		name, _, _ := strings.Cut(entry, ":")
		names = append(names, name)
	}
	return names
}

// HAEntry is a guest's HA resource, with our group or rule for it.
type HAEntry struct {
	State, Group, Comment api.Text
	MaxRestart            *api.Number `json:"max_restart"`
	MaxRelocate           *api.Number `json:"max_relocate"`
	rule                  *haRule
}

// Declared returns the entry as a program would declare it.
func (e *HAEntry) Declared() *HA {
	if e == nil {
		return nil
	}
	limit := func(n *api.Number) *int {
		if n == nil {
			return new(defaultHALimit)
		}
		return new(int(*n))
	}
	h := &HA{State: cmp.Or(string(e.State), cluster.HAStarted), MaxRestart: limit(e.MaxRestart), MaxRelocate: limit(e.MaxRelocate)}
	if h.State == "enabled" {
		h.State = cluster.HAStarted
	}
	if e.rule != nil {
		h.Nodes, h.Strict = api.SplitList(string(e.rule.Nodes)), e.rule.Restricted+e.rule.Strict != 0
	}
	if !strings.HasPrefix(string(e.Group), "pulumi-vm-") {
		h.Group = string(e.Group)
	}
	return h
}

// haRule is a group on Proxmox VE 8, and a node affinity rule on 9.
type haRule struct {
	Group, Rule, Nodes api.Text
	Restricted, Strict api.Number
}

func (r *haRule) is(h *HA) bool {
	return r != nil && cluster.CanonicalTags(string(r.Nodes), true) == cluster.CanonicalTags(strings.Join(h.Nodes, ","), true) &&
		(r.Restricted+r.Strict != 0) == h.Strict
}
func haRuleName(vmid int) string { return fmt.Sprintf("pulumi-vm-%d", vmid) }

// HAManager talks to the cluster's HA manager about guests of one kind.
type HAManager struct {
	cluster *cluster.Cluster
	guests  *cluster.Guests
}

// id names a guest's HA resource.
func (m *HAManager) id(vmid int) string { return fmt.Sprintf("%s:%d", m.guests.Kind.HAType, vmid) }

// read returns nil if the guest is not an HA resource.
func (m *HAManager) read(ctx context.Context, vmid int) (*HAEntry, error) {
	var entry HAEntry
	err := m.cluster.API.Get(ctx, api.Pathf("/cluster/ha/resources/%s", m.id(vmid)), nil, &entry)
	if api.Is(err, api.HAResourceMissing) {
		return nil, nil
	}
	if err == nil {
		entry.rule, err = m.readRule(ctx, vmid)
	}
	return &entry, err
}

func (m *HAManager) rulesPath(ctx context.Context) (string, error) {
	rules, err := m.cluster.AtLeast(ctx, 9, 0)
	if rules {
		return "/cluster/ha/rules", err
	}
	return "/cluster/ha/groups", err
}

func (m *HAManager) readRule(ctx context.Context, vmid int) (*haRule, error) {
	path, err := m.rulesPath(ctx)
	var rules []haRule
	if err == nil {
		err = m.cluster.API.Get(ctx, path, nil, &rules)
	}
	for _, rule := range rules {
		// The upgrade to 9 turns a group into a rule, and keeps its name at the end.
		if name := string(rule.Rule + rule.Group); strings.HasSuffix(name, haRuleName(vmid)) {
			return &rule, nil
		}
	}
	return nil, err
}

func (m *HAManager) put(ctx context.Context, vmid int, values api.Params, join bool) error {
	if !join {
		return m.cluster.API.Send(ctx, http.MethodPut, api.Pathf("/cluster/ha/resources/%s", m.id(vmid)), values, nil)
	}
	values = collections.CopyMap(values)
	values["sid"] = m.id(vmid)
	if err := m.cluster.API.Send(ctx, http.MethodPost, "/cluster/ha/resources", values, nil); !api.Is(err, api.HAResourceExists) {
		return err
	}
	return nil
}

func (m *HAManager) setState(ctx context.Context, vmid int, state string) error {
	return lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		return m.put(ctx, vmid, api.Params{"state": state}, false)
	}})
}
