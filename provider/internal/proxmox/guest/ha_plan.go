package guest

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// wantedHA is the declared HA, or nil, without the settings that are unknown or ignored.
func (s *State) wantedHA() *HA {
	unmanaged := s.Spec.Unmanaged.Covers
	if s.Spec.HA == nil || unmanaged(pathHA) {
		return nil
	}
	want, have := *s.Spec.HA, s.HA.Declared()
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

// PlanHARules leaves HA, or changes the nodes that it allows, before a migration that they could forbid.
func (s *State) PlanHARules() (plan lifecycle.Plan[*Job]) {
	want := s.wantedHA()
	_, applied := s.record.Applied[pathHA]
	switch {
	case want == nil && applied && !s.Spec.Unmanaged.Touches(pathHA), s.HA != nil && s.Spec.IsAbsent(SlotHA):
		plan.Add(leaveHA{})
	case want == nil:
	case want.Group != "" && s.Version9:
		plan.Problems.Addf("ha.group", "Proxmox VE 9 has rules in place of groups. List the nodes in ha.nodes, which works on 8 and 9")
	case s.HA != nil && len(want.Nodes) > 0 && !s.HA.rule.is(want):
		plan.Add(setHARule{want})
	}
	return plan
}

// PlanHA comes after the guest has its power state, since joining HA would start it at a time of the manager's choosing.
// runs says what that state is.
func (s *State) PlanHA(runs bool) (plan lifecycle.Plan[*Job]) {
	want := s.wantedHA()
	if want == nil {
		return plan
	}
	joins, have := s.HA == nil, cmp.Or(s.HA, &HAEntry{})
	values := api.Params{}
	if wanted := cmp.Or(want.State, s.impliedHAState(runs)); wanted != "" && (joins || wanted != have.Declared().State) {
		values["state"] = wanted
	}
	s.changeHALimit(values, "max_restart", want.MaxRestart, *have.Declared().MaxRestart)
	s.changeHALimit(values, "max_relocate", want.MaxRelocate, *have.Declared().MaxRelocate)
	dropsRule := len(want.Nodes) == 0 && have.rule != nil && s.droppedHA("nodes")
	s.changeHAGroup(values, want, have, dropsRule)
	if len(values) > 0 {
		plan.Add(setHA{values: values, join: joins})
	}
	if joins && len(want.Nodes) > 0 {
		plan.Add(setHARule{s.Spec.HA})
	}
	if dropsRule {
		plan.Add(dropHARule{})
	}
	return plan
}

// impliedHAState is the state for a program that declares none, or "" to leave it.
func (s *State) impliedHAState(runs bool) string {
	// A shutdown of ours has the manager ignore the guest, and a killed run leaves it so.
	shutDownByUs := s.Guest.RestartTag != "" || (s.Spec.Policy.Power == lifecycle.Stopped && s.Spec.Changed.Covers("powerState"))
	switch {
	case s.HA != nil && (s.HA.State != cluster.HAIgnored || !shutDownByUs):
		return ""
	case runs:
		return cluster.HAStarted
	}
	return cluster.HAStopped
}

func (s *State) changeHALimit(values api.Params, name string, want *int, have int) {
	if want == nil && s.droppedHA(name) {
		want = new(defaultHALimit)
	}
	if want != nil && *want != have {
		values[name] = *want
	}
}

// changeHAGroup names the declared group or, on Proxmox VE 8, the one that holds the preferred nodes once that exists.
func (s *State) changeHAGroup(values api.Params, want *HA, have *HAEntry, dropsRule bool) {
	group := want.Group
	if len(want.Nodes) > 0 && !s.Version9 {
		group = haRuleName(s.Guest.VMID)
	}
	switch {
	case group != "" && group != string(have.Group) && (len(want.Nodes) == 0 || have.rule != nil):
		values["group"] = group
	case group == "" && have.Group != "" && (dropsRule || s.droppedHA("group")):
		values["delete"] = "group"
	}
}

func (s *State) droppedHA(setting string) bool {
	_, applied := s.record.Applied[haInputs[setting]]
	return applied && !s.Spec.Unmanaged.Covers(haInputs[setting])
}

// setHA puts the guest under HA, or changes its HA resource.
type setHA struct {
	values api.Params
	join   bool
}

func (s setHA) String() string {
	if s.join {
		return "put the guest under HA"
	}
	return "set HA " + strings.Join(input.SortedKeys(s.values), ", ")
}

func (s setHA) Apply(ctx context.Context, j *Job) error {
	if _, ok := s.values["state"]; ok {
		if err := j.manager.HA.ClearError(ctx, j.Guest); err != nil {
			return err
		}
	}
	j.Written[pathHA] = j.Written[pathHA] || s.join
	return j.manager.HA.put(ctx, j.Guest.VMID, s.values, s.join)
}

// setHARule makes or changes the group or rule that holds the guest's preferred nodes.
type setHARule struct{ ha *HA }

func (s setHARule) String() string {
	return "prefer the nodes " + strings.Join(s.ha.Nodes, ", ") + " for HA"
}

func (s setHARule) Apply(ctx context.Context, j *Job) error {
	path, err := j.manager.HA.rulesPath(ctx)
	if err != nil {
		return err
	}
	existing, err := j.manager.HA.readRule(ctx, j.Guest.VMID)
	if err != nil {
		return err
	}
	strict := api.Flag(s.ha.Strict)
	id, p := "group", api.Params{"nodes": strings.Join(s.ha.Nodes, ","), "restricted": strict}
	if j.Version9 {
		id, p = "rule", api.Params{"nodes": p["nodes"], "strict": strict, "type": "node-affinity", "resources": j.manager.HA.id(j.Guest.VMID)}
	}
	if existing != nil {
		return j.cluster.API.Send(ctx, http.MethodPut, path+api.Pathf("/%s", string(existing.Rule+existing.Group)), p, nil)
	}
	p[id] = haRuleName(j.Guest.VMID)
	return j.cluster.API.Send(ctx, http.MethodPost, path, p, nil)
}

type dropHARule struct{}

func (dropHARule) String() string { return "drop the preferred HA nodes" }

func (dropHARule) Apply(ctx context.Context, j *Job) error {
	path, err := j.manager.HA.rulesPath(ctx)
	if err != nil {
		return err
	}
	rule, err := j.manager.HA.readRule(ctx, j.record.VMID)
	if rule == nil {
		return err
	}
	return j.cluster.API.Send(ctx, http.MethodDelete, path+api.Pathf("/%s", string(rule.Rule+rule.Group)), nil, nil)
}

// leaveHA takes the guest out of HA, which leaves its power alone.
type leaveHA struct{}

func (leaveHA) String() string { return "take the guest out of HA" }

func (leaveHA) Apply(ctx context.Context, j *Job) error {
	err := j.cluster.API.Send(ctx, http.MethodDelete, api.Pathf("/cluster/ha/resources/%s", j.manager.HA.id(j.record.VMID)), nil, nil)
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
	j.HA = nil
	return nil
}
