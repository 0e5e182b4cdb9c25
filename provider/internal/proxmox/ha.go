package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

const pathHA = "ha"

// HA is a VM's place under the HA manager. What is empty or nil is not managed.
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
	return map[string]lifecycle.Power{cluster.HAStarted: lifecycle.Running, cluster.HAStopped: lifecycle.Stopped, cluster.HADisabled: lifecycle.Stopped}[h.State]
}

// haEntry is a VM's HA resource, with our group or rule for it.
type haEntry struct {
	State, Group, Comment api.Text
	MaxRestart            *api.Number `json:"max_restart"`
	MaxRelocate           *api.Number `json:"max_relocate"`
	rule                  *haRule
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

// id names a guest's HA resource.
func (hm *HAManager) id(vmid int) string { return fmt.Sprintf("%s:%d", hm.guests.Kind.HAType, vmid) }
func haRuleName(vmid int) string         { return fmt.Sprintf("pulumi-vm-%d", vmid) }

// declared returns the entry as a program would declare it.
func (e *haEntry) declared() *HA {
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

// readHA returns nil if the VM is not an HA resource.
func (hm *HAManager) readHA(ctx context.Context, vmid int) (*haEntry, error) {
	var entry haEntry
	err := hm.cluster.API.Get(ctx, api.Pathf("/cluster/ha/resources/%s", hm.id(vmid)), nil, &entry)
	if api.Is(err, api.HAResourceMissing) {
		return nil, nil
	}
	if err == nil {
		entry.rule, err = hm.readHARule(ctx, vmid)
	}
	return &entry, err
}

func (hm *HAManager) haRulesPath(ctx context.Context) (string, error) {
	rules, err := hm.cluster.AtLeast(ctx, 9, 0)
	if rules {
		return "/cluster/ha/rules", err
	}
	return "/cluster/ha/groups", err
}

func (hm *HAManager) readHARule(ctx context.Context, vmid int) (*haRule, error) {
	path, err := hm.haRulesPath(ctx)
	var rules []haRule
	if err == nil {
		err = hm.cluster.API.Get(ctx, path, nil, &rules)
	}
	for _, rule := range rules {
		// The upgrade to 9 turns a group into a rule, and keeps its name at the end.
		if name := string(rule.Rule + rule.Group); strings.HasSuffix(name, haRuleName(vmid)) {
			return &rule, nil
		}
	}
	return nil, err
}

// wantedHA is the declared HA, or nil, without the settings that are unknown or ignored.
func (s *state) wantedHA() *HA {
	unmanaged := s.spec.Unmanaged.Covers
	if s.spec.HA == nil || unmanaged(pathHA) {
		return nil
	}
	want, have := *s.spec.HA, s.ha.declared()
	if have == nil {
		return &want // Joining gives each its first value.
	}
	for path, leave := range map[string]func(){
		"ha.state":       func() { want.State = "" },
		"ha.maxRestart":  func() { want.MaxRestart = have.MaxRestart },
		"ha.maxRelocate": func() { want.MaxRelocate = have.MaxRelocate },
		"ha.nodes":       func() { want.Nodes = have.Nodes },
		"ha.strict":      func() { want.Strict = have.Strict },
		"ha.group":       func() { want.Group = have.Group },
	} {
		if unmanaged(path) {
			leave()
		}
	}
	return &want
}

// planHARules leaves HA, or changes the nodes that it allows, before a migration that they could forbid.
func (s *state) planHARules() (plan lifecycle.Plan[*guestJob]) {
	want := s.wantedHA()
	_, applied := s.record.Applied[pathHA]
	switch {
	case want == nil && applied && !s.spec.Unmanaged.Touches(pathHA):
		plan.Add(leaveHA{})
	case want == nil:
	case want.Group != "" && s.version9:
		plan.Problems.Addf("ha.group", "Proxmox VE 9 has rules in place of groups. List the nodes in ha.nodes, which works on 8 and 9")
	case s.ha != nil && len(want.Nodes) > 0 && !s.ha.rule.is(want):
		plan.Add(setHARule{want})
	}
	return plan
}

// planHA comes after the guest has its power state, since joining HA would start it at a time of the manager's choosing.
// runs says what that state is.
func (s *state) planHA(runs bool) (plan lifecycle.Plan[*guestJob]) {
	want := s.wantedHA()
	if want == nil {
		return plan
	}
	joins, have := s.ha == nil, cmp.Or(s.ha, &haEntry{})
	values := api.Params{}
	if wanted := cmp.Or(want.State, s.impliedHAState(runs)); wanted != "" && (joins || wanted != have.declared().State) {
		values["state"] = wanted
	}
	s.changeHALimit(values, "max_restart", want.MaxRestart, *have.declared().MaxRestart)
	s.changeHALimit(values, "max_relocate", want.MaxRelocate, *have.declared().MaxRelocate)
	dropsRule := len(want.Nodes) == 0 && have.rule != nil && s.droppedHA("nodes")
	s.changeHAGroup(values, want, have, dropsRule)
	if len(values) > 0 {
		plan.Add(setHA{values: values, join: joins})
	}
	if joins && len(want.Nodes) > 0 {
		plan.Add(setHARule{s.spec.HA})
	}
	if dropsRule {
		plan.Add(dropHARule{})
	}
	return plan
}

// impliedHAState is the state for a program that declares none, or "" to leave it.
func (s *state) impliedHAState(runs bool) string {
	// A shutdown of ours has the manager ignore the guest, and a killed run leaves it so.
	shutDownByUs := s.vm.RestartTag != "" || (s.spec.Policy.Power == lifecycle.Stopped && s.spec.Changed.Covers("powerState"))
	switch {
	case s.ha != nil && (s.ha.State != cluster.HAIgnored || !shutDownByUs):
		return ""
	case runs:
		return cluster.HAStarted
	}
	return cluster.HAStopped
}

// defaultHALimit is the server's value for max_restart and max_relocate.
const defaultHALimit = 1

func (s *state) changeHALimit(values api.Params, name string, want *int, have int) {
	if want == nil && s.droppedHA(name) {
		want = new(defaultHALimit)
	}
	if want != nil && *want != have {
		values[name] = *want
	}
}

// changeHAGroup names the declared group or, on Proxmox VE 8, the one that holds the preferred nodes once that exists.
func (s *state) changeHAGroup(values api.Params, want *HA, have *haEntry, dropsRule bool) {
	group := want.Group
	if len(want.Nodes) > 0 && !s.version9 {
		group = haRuleName(s.vm.VMID)
	}
	switch {
	case group != "" && group != string(have.Group) && (len(want.Nodes) == 0 || have.rule != nil):
		values["group"] = group
	case group == "" && have.Group != "" && (dropsRule || s.droppedHA("group")):
		values["delete"] = "group"
	}
}

// haInputs maps the settings of an HA resource to their inputs.
var haInputs = map[string]string{
	"max_restart": "ha.maxRestart", "max_relocate": "ha.maxRelocate", "group": "ha.group", "nodes": "ha.nodes", "strict": "ha.strict",
}

func (s *state) droppedHA(setting string) bool {
	_, applied := s.record.Applied[haInputs[setting]]
	return applied && !s.spec.Unmanaged.Covers(haInputs[setting])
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

// setHA puts the VM under HA, or changes its HA resource.
type setHA struct {
	values api.Params
	join   bool
}

func (s setHA) String() string {
	if s.join {
		return "put the VM under HA"
	}
	return "set HA " + strings.Join(input.SortedKeys(s.values), ", ")
}

func (s setHA) Apply(ctx context.Context, j *guestJob) error {
	if _, ok := s.values["state"]; ok {
		if err := j.manager.ha.clearHAError(ctx, j.vm); err != nil {
			return err
		}
	}
	j.written[pathHA] = j.written[pathHA] || s.join
	return j.manager.ha.putHA(ctx, j.vm.VMID, s.values, s.join)
}

func (hm *HAManager) putHA(ctx context.Context, vmid int, values api.Params, join bool) error {
	if !join {
		return hm.cluster.API.Send(ctx, http.MethodPut, api.Pathf("/cluster/ha/resources/%s", hm.id(vmid)), values, nil)
	}
	values = collections.CopyMap(values)
	values["sid"] = hm.id(vmid)
	if err := hm.cluster.API.Send(ctx, http.MethodPost, "/cluster/ha/resources", values, nil); !api.Is(err, api.HAResourceExists) {
		return err
	}
	return nil
}

func (hm *HAManager) setHAState(ctx context.Context, vmid int, state string) error {
	return lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		return hm.putHA(ctx, vmid, api.Params{"state": state}, false)
	}})
}

// setHARule makes or changes the group or rule that holds the VM's preferred nodes.
type setHARule struct{ ha *HA }

func (s setHARule) String() string {
	return "prefer the nodes " + strings.Join(s.ha.Nodes, ", ") + " for HA"
}

func (s setHARule) Apply(ctx context.Context, j *guestJob) error {
	path, err := j.manager.ha.haRulesPath(ctx)
	if err != nil {
		return err
	}
	existing, err := j.manager.ha.readHARule(ctx, j.vm.VMID)
	if err != nil {
		return err
	}
	strict := api.Flag(s.ha.Strict)
	id, p := "group", api.Params{"nodes": strings.Join(s.ha.Nodes, ","), "restricted": strict}
	if j.version9 {
		id, p = "rule", api.Params{"nodes": p["nodes"], "strict": strict, "type": "node-affinity", "resources": j.manager.ha.id(j.vm.VMID)}
	}
	if existing != nil {
		return j.cluster.API.Send(ctx, http.MethodPut, path+api.Pathf("/%s", string(existing.Rule+existing.Group)), p, nil)
	}
	p[id] = haRuleName(j.vm.VMID)
	return j.cluster.API.Send(ctx, http.MethodPost, path, p, nil)
}

type dropHARule struct{}

func (dropHARule) String() string { return "drop the preferred HA nodes" }

func (dropHARule) Apply(ctx context.Context, j *guestJob) error {
	path, err := j.manager.ha.haRulesPath(ctx)
	if err != nil {
		return err
	}
	rule, err := j.manager.ha.readHARule(ctx, j.record.VMID)
	if rule == nil {
		return err
	}
	return j.cluster.API.Send(ctx, http.MethodDelete, path+api.Pathf("/%s", string(rule.Rule+rule.Group)), nil, nil)
}

// leaveHA takes the VM out of HA, which leaves its power alone.
type leaveHA struct{}

func (leaveHA) String() string { return "take the VM out of HA" }

func (leaveHA) Apply(ctx context.Context, j *guestJob) error {
	err := j.cluster.API.Send(ctx, http.MethodDelete, api.Pathf("/cluster/ha/resources/%s", j.manager.ha.id(j.record.VMID)), nil, nil)
	if err != nil && !api.Is(err, api.NotUnderHA) {
		return err
	}
	if err := (dropHARule{}).Apply(ctx, j); err != nil {
		return err
	}
	for _, path := range input.SortedKeys(j.record.Applied) {
		if (input.Paths{pathHA}).Covers(path) {
			delete(j.record.Applied, path)
		}
	}
	j.ha = nil
	return nil
}
