package proxmox_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// ask reads an endpoint as an operator would.
func (w *world) ask(path string, parameters ...string) any {
	reply, err := w.cluster.Do(http.MethodGet, path, pairs(parameters...))
	require.NoError(w.t, err)
	return reply
}

func textsOf(object any, except ...string) map[string]string {
	texts := map[string]string{}
	for key, value := range object.(map[string]any) {
		if !slices.Contains(except, key) {
			texts[key] = fmt.Sprint(value)
		}
	}
	return texts
}

func (w *world) firewallOptions(vmid int) map[string]string {
	return textsOf(w.ask(w.path(vmid, "/firewall/options")), "digest")
}

func (w *world) firewallRules(vmid int) (rules []map[string]string) {
	for _, row := range w.ask(w.path(vmid, "/firewall/rules")).([]any) {
		rules = append(rules, textsOf(row, "digest", "pos"))
	}
	return rules
}

// openPorts lists the ports of the rules that are on, in order.
func (w *world) openPorts(vmid int) []string {
	ports := []string{}
	for _, rule := range w.firewallRules(vmid) {
		if rule["enable"] == "1" {
			ports = append(ports, rule["dport"])
		}
	}
	return ports
}

func allowing(ports ...string) props {
	rules := []any{}
	for _, port := range ports {
		rules = append(rules, props{"action": "ACCEPT", "protocol": "tcp", "destinationPort": port})
	}
	return props{"nics": props{"net0": props{"bridge": "vmbr0", "firewall": true}}, "firewall": props{"enabled": true, "rules": rules}}
}

func TestAFirewallIsInPlaceBeforeTheFirstStart(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(debian, allowing("22", "80", "443"))
		sent := routes(w.writes(func() { assert.Empty(t, w.up(p).Said()) }))
		start := slices.Index(sent, "POST start")
		assert.Subset(t, sent[:start], []string{"POST rules", "PUT options"})
		assert.NotContains(t, strings.Join(sent[start:], " "), "rules")
		assert.Equal(t, []string{"22", "80", "443"}, w.openPorts(w.id("vm")))
		assert.Equal(t, pairs("enable", "1"), w.firewallOptions(w.id("vm")))
		w.end(p)
	})
}

func TestOnlyTheRulesThatChangedAreWritten(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, allowing("1", "2", "3", "4")))
		for _, c := range []struct {
			ports, said string
			writes      int
		}{
			{"1 2 9 4", "in firewall rule 3 (in ACCEPT tcp to port 9), set dport", 1},
			{"2 9 4 1", "move firewall rule 4 (in ACCEPT tcp to port 1) to its place", 1},
			{"5 2 9 4 1", "add firewall rule 1 (in ACCEPT tcp to port 5)", 1},
			{"5 2 9 6 4 1", "add firewall rule 4 (in ACCEPT tcp to port 6)", 3},
			{"5 9 6 4 1", "remove the firewall rule at position 1 (in ACCEPT tcp to port 2)", 1},
		} {
			p := one(debian, allowing(strings.Fields(c.ports)...))
			assert.Equal(t, []string{"vm: " + c.said}, w.Preview(p).Messages)
			assert.Len(t, w.writes(func() { w.up(p) }), c.writes, c.ports)
			assert.Equal(t, strings.Fields(c.ports), w.openPorts(w.id("vm")))
		}
		assert.Equal(t, 1, w.vm("vm").Boots)
		w.destroy()
	})
}

func TestAnyListOfRulesBecomesAnyOther(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		random := rand.New(rand.NewPCG(7, 7))
		for range 60 {
			ports := []string{}
			for range random.IntN(9) {
				ports = append(ports, fmt.Sprint(1+random.IntN(7)))
			}
			require.NoError(t, w.Up(one(blank, allowing(ports...))).Err(), ports)
			require.Equal(t, ports, w.openPorts(w.id("vm")))
			require.Len(t, w.firewallRules(w.id("vm")), len(ports))
		}
		w.destroy()
	})
}

func TestANewRuleNeverAppliesOutOfItsPlaceHoweverTheUpdateEnds(t *testing.T) {
	for _, kill := range []bool{false, true} {
		for n := range int32(3) {
			simulate(t, sim.Options{}, func(w *world) {
				w.up(one(debian, allowing("1", "2")))
				vmid, p := w.id("vm"), one(debian, allowing("1", "2", "3"))
				var writes atomic.Int32
				w.cluster.Intercept(func(r sim.Request) sim.Fault {
					assert.Equal(t, "1", w.openPorts(vmid)[0])
					hit := r.Method != http.MethodGet && writes.Add(1) == n+1
					if hit && kill {
						w.Kill()
					}
					return sim.Fault{LoseReply: hit}
				})
				assert.Equal(t, kill, w.Up(p).Err() != nil)
				w.up(p)
				w.cluster.Intercept(nil)
				assert.Equal(t, []string{"1", "2", "3"}, w.openPorts(vmid))
				assert.EqualValues(t, 3, writes.Load())
				w.end(p)
			})
		}
	}
}

func TestARuleAddedMeanwhileDoesNotShiftOurEditOntoAnother(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, allowing("1", "2")))
		vmid := w.id("vm")
		w.once("PUT {pos}", sim.Fault{}, func() {
			w.byHand(http.MethodPost, w.path(vmid, "/firewall/rules"), "type", "in", "action", "DROP", "enable", "1")
		})
		p := one(debian, allowing("1", "3"))
		assert.Equal(t, http.StatusInternalServerError, w.writes(func() { w.up(p) })[0].Status)
		assert.Equal(t, []string{"1", "3"}, w.openPorts(vmid))
		w.end(p)
	})
}

func TestADroppedFirewallInputGoesBackToTheTemplatesAndNoOtherDoes(t *testing.T) {
	for _, atCreation := range []bool{true, false} {
		simulate(t, sim.Options{}, func(w *world) {
			w.byHand(http.MethodPut, w.path(9000, "/firewall/options"), "policy_in", "REJECT", "radv", "1")
			w.byHand(http.MethodPost, w.path(9000, "/firewall/rules"), "type", "in", "action", "ACCEPT", "macro", "SSH", "enable", "1")
			if !atCreation {
				w.up(one(debian))
				assert.NotContains(t, strings.Join(routes(w.cluster.Requests()), " "), "rules", "an undeclared firewall is not read")
			}
			w.up(one(debian, props{"firewall": props{"inputPolicy": "drop", "routerAdvertisements": false, "ipFilter": true, "rules": []any{}}}))
			vmid := w.id("vm")
			assert.Equal(t, pairs("policy_in", "DROP", "radv", "0", "ipfilter", "1"), w.firewallOptions(vmid))
			assert.Empty(t, w.firewallRules(vmid))

			w.byHand(http.MethodPut, w.path(vmid, "/firewall/options"), "ndp", "0")
			w.up(one(debian))
			assert.Equal(t, pairs("policy_in", "REJECT", "radv", "1", "ndp", "0"), w.firewallOptions(vmid))
			assert.Equal(t, w.firewallRules(9000), w.firewallRules(vmid))
			w.end(one(debian))
		})
	}
}

func TestARefreshSeesFirewallDriftAndAnUpMendsIt(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(debian, allowing("22"))
		w.up(p)
		w.byHand(http.MethodPut, w.path(w.id("vm"), "/firewall/options"), "enable", "0")
		w.byHand(http.MethodPut, w.path(w.id("vm"), "/firewall/rules/0"), "enable", "0")
		require.NoError(t, w.Refresh().Err())
		assert.Equal(t, []string{"firewall.enabled", "firewall.rules"}, w.Preview(p).Paths("vm"))
		w.up(p)
		assert.Equal(t, []string{"22"}, w.openPorts(w.id("vm")))
		w.end(p)
	})
}

func TestRulesAreComparedByMeaningAndLeftAloneWhileUnknown(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		rules := func(rule ...any) program { return one(debian, props{"firewall": props{"rules": rule}}) }
		said := w.up(rules(props{"action": "accept", "protocol": "TCP", "destinationPort": "80, 8000-8099", "source": "10.0.0.1, 10.1.0.0/16", "logLevel": "nolog"})).Said()
		assert.Contains(t, said, "firewall.rules have no effect while the firewall is off")
		same := props{"direction": "in", "action": "ACCEPT", "protocol": "tcp", "destinationPort": "80,8000:8099", "source": "10.0.0.1,10.1.0.0/16", "enabled": true}
		assert.Empty(t, w.Preview(rules(same)).Ops)

		same["source"] = pt.Unknown{Value: pt.Secret{Value: "10.9.9.9"}}
		assert.Empty(t, w.Preview(rules(same)).Messages)
		result := w.Up(rules(same))
		require.NoError(t, result.Err())
		assert.NotContains(t, strings.Join(result.Statuses, "\n"), "10.9.9.9")
		assert.Equal(t, "10.9.9.9", w.firewallRules(w.id("vm"))[0]["source"])
		w.destroy()
	})
}

func TestBadRulesFailInPreview(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		for want, rule := range map[string]props{
			"[0]: needs either action or securityGroup":         {"macro": "SSH"},
			"[0].source: cannot be combined with securityGroup": {"securityGroup": "web", "source": "10.0.0.1"},
			"[0].destinationPort: needs a protocol":             {"action": "DROP", "destinationPort": 22},
			`[0].destinationPort: "0" is not a port`:            {"action": "DROP", "protocol": "tcp", "destinationPort": 0},
			`[0].sourcePort: "90-80" is not a port`:             {"action": "DROP", "protocol": "tcp", "sourcePort": "90-80"},
			`[0].source: "10.0.0.300" is not an address`:        {"action": "DROP", "source": "10.0.0.300"},
			"[0].destination: +web cannot be part of a list":    {"action": "DROP", "destination": "+web,10.0.0.1"},
			"[0].icmpType: needs protocol":                      {"action": "DROP", "icmpType": "echo-request"},
			`[0].comment: "a\nIN ACCEPT" is not allowed`:        {"action": "DROP", "comment": "a\nIN ACCEPT"},
		} {
			w.refused(one(debian, props{"firewall": props{"rules": []any{rule}}}), "firewall.rules"+want)
		}
	})
}
