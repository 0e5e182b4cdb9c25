package guest

import (
	"strings"
	"testing"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/rules"
)

// portRules returns a rule for each of some ports.
func portRules(ports string) (list []rules.Rule) {
	for port := range strings.FieldsSeq(ports) {
		list = append(list, rules.Rule{"dport": port, "enable": "1"})
	}
	return list
}

func TestFirewallPlan(t *testing.T) {
	const addSecond = "add firewall rule 2 (to port 80)"
	const moveSecond = "move firewall rule 2 (to port 80) to its place"
	change := func(now, want, enabledNow, enable string) func(*State) {
		return func(s *State) {
			s.record.Firewall = &Firewall{}
			s.Firewall = &Firewall{Rules: portRules(now), Options: cluster.Config{"enable": enabledNow}}
			s.Spec.Firewall = &FirewallSpec{Rules: portRules(want), HasRules: true, Options: []cluster.Setting{
				{Path: "firewall.enabled", Location: cluster.Location{Key: "enable"}, Value: enable},
			}}
		}
	}
	plan := func(s *State) lifecycle.Plan[*Job] { return s.PlanFirewall(true) }
	checkPlans(t, stoppedVM, plan, []planCase[*State]{
		{name: "never declared"},
		{name: "as declared", given: change("22 80", "22 80", "1", "1")},
		{name: "a new first rule", given: change("80", "22 80", "1", "1"), steps: []string{"add firewall rule 1 (to port 22)"}},
		{name: "a new last rule", given: change("22", "22 80", "0", "0"), steps: []string{addSecond, moveSecond}},
		{name: "a new rule is off until it is in place", given: change("22", "22 80", "1", "1"),
			steps: []string{addSecond, moveSecond, "in firewall rule 2 (to port 80), set enable"}},
		{name: "an edit", given: change("22 81", "22 80", "1", "1"), steps: []string{"in firewall rule 2 (to port 80), set dport"}},
		{name: "a move", given: change("80 22 443", "22 443 80", "1", "1"), steps: []string{"move firewall rule 3 (to port 80) to its place"}},
		{name: "a removal", given: change("22 80", "80", "1", "1"), steps: []string{"remove the firewall rule at position 0 (to port 22)"}},
		{name: "switched on last", given: change("", "22", "0", "1"),
			steps: []string{"add firewall rule 1 (to port 22)", "in the firewall's options, set enable"}},
		{name: "switched off first", given: change("22", "", "1", "0"),
			steps: []string{"in the firewall's options, set enable", "remove the firewall rule at position 0 (to port 22)"}},
	})
}
