package guest

import (
	"testing"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

func TestHAPlan(t *testing.T) {
	const join, prefer = "put the guest under HA", "prefer the nodes pve1 for HA"
	nodes := []string{"pve1"}
	start := func() *State {
		s := stoppedVM()
		s.Spec.HA, s.HA = &HA{}, &HAEntry{State: cluster.HAStarted}
		s.record.Applied["ha"] = ""
		return s
	}
	plan := func(s *State) lifecycle.Plan[*Job] {
		plan := s.PlanHARules()
		plan.Add(s.PlanHA(true).Steps...)
		return plan
	}
	checkPlans(t, start, plan, []planCase[*State]{
		{name: "as declared"},
		{name: "join", given: func(s *State) { s.HA = nil }, steps: []string{join}},
		{name: "join with nodes", given: func(s *State) { s.HA, s.Spec.HA.Nodes = nil, nodes }, steps: []string{join, prefer}},
		{name: "dropped", given: func(s *State) { s.Spec.HA = nil }, steps: []string{"take the guest out of HA"}},
		{name: "never ours", given: func(s *State) { s.Spec.HA, s.record.Applied = nil, nil }},
		{name: "ignored", given: func(s *State) { s.Spec.HA, s.Spec.Unmanaged = nil, input.Paths{"ha"} }},
		{name: "state and limit", given: func(s *State) { s.Spec.HA = &HA{State: cluster.HAStopped, MaxRestart: new(3)} },
			steps: []string{"set HA max_restart, state"}},
		{name: "an ignored limit", given: func(s *State) { s.Spec.HA.MaxRestart, s.Spec.Unmanaged = new(3), input.Paths{"ha.maxRestart"} }},
		{name: "somebody else's limit", given: func(s *State) { s.HA.MaxRestart = new(api.Number(3)) }},
		{name: "a dropped limit", given: func(s *State) { s.HA.MaxRestart, s.record.Applied["ha.maxRestart"] = new(api.Number(3)), "" },
			steps: []string{"set HA max_restart"}},
		{name: "set to ignored by hand", given: func(s *State) { s.HA.State = cluster.HAIgnored }},
		{name: "left ignored by our restart", given: func(s *State) { s.HA.State, s.Guest.RestartTag = cluster.HAIgnored, cluster.RestartTag },
			steps: []string{"set HA state"}},
		{name: "new nodes", given: func(s *State) { s.Spec.HA.Nodes = nodes }, steps: []string{prefer}},
		{name: "8 names the group once it exists", given: func(s *State) { s.Spec.HA.Nodes, s.HA.rule = nodes, &haRule{Nodes: "pve1"} },
			steps: []string{"set HA group"}},
		{name: "9 needs only the rule", given: func(s *State) {
			s.Version9 = true
			s.Spec.HA.Nodes, s.HA.rule = nodes, &haRule{Nodes: "pve1"}
		}},
		{name: "dropped nodes", given: func(s *State) {
			s.HA.Group, s.HA.rule = "pulumi-vm-100", &haRule{Nodes: "pve1"}
			s.record.Applied["ha.nodes"] = ""
		}, steps: []string{"set HA delete", "drop the preferred HA nodes"}},
		{name: "a group on 9", given: func(s *State) { s.Spec.HA.Group, s.Version9 = "g", true }, refused: "ha.group: "},
	})
}
