package proxmox_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func fromOutside() sim.Options {
	spec := sim.DefaultSpec()
	spec.ClientAddress = "198.51.100.7"
	return sim.Options{Spec: spec}
}

var allowAPI = props{"action": "ACCEPT", "protocol": "tcp", "destinationPort": "8006", "source": "198.51.100.0/24"}

func firewallOn(rules ...any) program {
	return program{"firewall": declare("ClusterFirewall", props{"enabled": true, "rules": rules})}
}

func enableValues(requests []sim.Request) (values []string) {
	for _, r := range requests {
		if route(r) == "PUT options" {
			values = append(values, r.Params.Get("enable"))
		}
	}
	return values
}

func TestTheClustersFirewallStaysOnOnlyIfANewConnectionWorks(t *testing.T) {
	configure(t, fromOutside(), func(w *world) {
		tried := w.writes(func() { w.fails(w.Up(firewallOn(ssh)), "did not get through, so it stays off", "port 8006") })
		assert.Equal(t, []string{"2", ""}, enableValues(tried))
		assert.NotContains(t, w.configured("firewall"), "map[enable")

		p := firewallOn(ssh, allowAPI)
		assert.Equal(t, []string{"2", "1"}, enableValues(w.writes(func() { w.up(p) })))
		w.end(p)
	})
}

func TestARunThatIsKilledDuringTheTrialLocksNobodyOut(t *testing.T) {
	configure(t, fromOutside(), func(w *world) {
		w.killAt("PUT options", firewallOn(ssh))
		time.Sleep(time.Minute)
		assert.Empty(t, w.up(firewallOn(ssh, allowAPI)).Warnings)
		assert.Contains(t, w.configured("firewall"), "map[enable:1]")
		w.destroy()
	})
}

func TestAChangeThatLocksUsOutOfARunningFirewallIsTakenBack(t *testing.T) {
	with := func(address string, clusterRules, nodeRules list) program {
		firewall := declare("ClusterFirewall", props{"enabled": true, "rules": clusterRules})
		firewall.DependsOn = []string{"management"}
		return program{
			"office":     declare("FirewallAlias", props{"address": address}),
			"management": declare("IpSet", props{"entries": list{props{"address": output("office", "name")}}}),
			"node":       declare("NodeFirewall", props{"node": "pve1", "rules": nodeRules}),
			"firewall":   firewall,
		}
	}
	const ours = "198.51.100.0/24"
	dropAll := list{props{"action": "DROP"}}
	configure(t, fromOutside(), func(w *world) {
		good := with(ours, list{ssh}, nil)
		w.up(good)
		working := w.configured("firewall") + w.configured("alias")
		for _, p := range []program{with("10.0.0.0/8", list{ssh}, nil), with(ours, dropAll, nil), with(ours, list{ssh}, dropAll)} {
			w.fails(w.Up(p), "did not get through, so the change was taken back")
			assert.Equal(t, working, w.configured("firewall")+w.configured("alias"))
			w.up(good)
		}
		renamed := with(ours, list{ssh}, nil)
		renamed["management"].Inputs["name"] = "admins"
		w.refused(renamed, "which lets its addresses reach the API")
		w.end(good)
	})
}

func TestInsertingARuleRewritesNoOther(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		with := func(first ...any) program {
			p := firewallOn(append(first, props{"securityGroup": output("web", "name")}, props{"securityGroup": output("db", "name")})...)
			p["web"], p["db"] = declare("SecurityGroup"), declare("SecurityGroup")
			return p
		}
		assert.Empty(t, w.Preview(with()).Warnings)
		w.up(with(ssh))
		assert.Contains(t, w.Preview(with(ssh, https)).Said(), "add firewall rule 2")
		written := slices.DeleteFunc(w.writes(func() { w.up(with(ssh, https)) }), func(r sim.Request) bool { return !strings.Contains(r.Path, "/rules") })
		require.Equal(t, []string{"POST rules", "PUT {pos}", "PUT {pos}"}, routes(written))
		assert.Equal(t, []string{"0", "2", "1"}, []string{written[0].Params.Get("enable"), written[1].Params.Get("moveto"), written[2].Params.Get("enable")})

		w.byHand(http.MethodDelete, "/cluster/firewall/rules/2")
		assert.Equal(t, []string{"rules"}, w.Refresh().Paths("firewall"))
		w.up(with(ssh, https))
		w.destroy()
	})
}

func TestDeletingAFirewallPutsBackOnlyWhatWeChanged(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		w.byHand(http.MethodPut, "/cluster/firewall/options", "policy_in", "REJECT", "ebtables", "0")
		w.byHand(http.MethodPost, "/cluster/firewall/rules", "type", "in", "action", "ACCEPT", "enable", "1", "proto", "udp")
		w.keep()
		w.refused(firewallOn(ssh), "rules that would be removed: (in ACCEPT udp)")
		assert.Empty(t, w.Names())
		w.up(program{"firewall": declare("ClusterFirewall", props{"enabled": true, "inputPolicy": "DROP"})})
		w.destroy()

		imported, err := w.Import("firewall", "virt:proxmox:ClusterFirewall", "cluster")
		require.NoError(t, err)
		imported.Inputs["rules"] = list{ssh}
		w.up(program{"firewall": imported})
		w.destroy()
	})
}

func TestWhatARuleNamesIsNotDeleted(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		p := program{"web": declare("SecurityGroup"), "set": declare("IpSet"), "office": declare("FirewallAlias", props{"address": "10.0.0.0/8"})}
		w.up(p)
		for _, c := range []struct{ name, list, key, value, user string }{
			{"web", "/nodes/pve1/qemu/9000/firewall/rules", "action", "web", "a rule of VM 9000"},
			{"set", "/nodes/pve2/firewall/rules", "source", "+dc/set", "a rule of node pve2"},
			{"office", "/cluster/firewall/groups/web", "dest", "Office", "a rule of security group web"},
			{"set", "/cluster/firewall/rules", "dest", "+set", "a rule of the cluster"},
		} {
			rule := []string{"type", "in", "action", "ACCEPT", c.key, c.value}
			if c.name == "web" {
				rule[1] = "group"
			}
			w.byHand(http.MethodPost, c.list, rule...)
			assert.Empty(t, routes(w.writes(func() { w.fails(w.DestroyTargets(c.name), "is in use by "+c.user) })))
			w.byHand(http.MethodDelete, c.list+"/0")
		}
		w.byHand(http.MethodPost, "/cluster/firewall/ipset/set", "cidr", "dc/office")
		w.fails(w.DestroyTargets("office"), "is in use by IP set set")

		// Pulumi deletes all of these at once, since the program names no dependency.
		p["vm"] = vm(debian, props{"firewall": props{"rules": list{props{"securityGroup": "web"}}}})
		w.up(p)
		w.destroy()
	})
}

func TestARuleThatNamesWhatIsMissingIsRefused(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		p := firewallOn(props{"securityGroup": "web"})
		assert.Contains(t, w.Preview(p).Said(), "rules[0]: the cluster has no security group web")
		assert.Empty(t, routes(w.writes(func() { w.fails(w.Up(p), "has no security group web") })))
	})
}

func TestTwoResourcesForOneFirewallAreRefused(t *testing.T) {
	for kind, inputs := range map[string]props{"NodeFirewall": {"node": "pve1"}, "ClusterFirewall": {}} {
		t.Run(kind, func(t *testing.T) {
			configure(t, sim.Options{}, func(w *world) {
				p := program{"first": declare(kind, inputs, props{"rules": list{ssh}}), "elsewhere": declare("NodeFirewall", props{"node": "pve2"})}
				w.up(p)
				p["second"] = declare(kind, inputs, props{"rules": list{allowAPI}})
				w.fails(w.Preview(p), "is also declared by", "Keep one")
				w.destroy()
			})
		})
	}
}
