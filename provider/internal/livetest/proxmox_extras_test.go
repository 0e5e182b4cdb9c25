package livetest

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// pool returns the name of a pool of the test's own, which is deleted at the end if it is still there.
func (w *pve) pool(suffix string) string {
	name := fmt.Sprintf("%s-%d-%s", pveMark, w.fence.first, suffix)
	w.pools = append(w.pools, name)
	return name
}

func TestProxmoxAPoolIsRenamedWithItsVM(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		first, second := w.pool("a"), w.pool("b")
		p := w.parked(pt.Props{"pool": pt.Ref{Resource: "pool", Output: "name"}})
		for _, inputs := range []pt.Props{
			{"name": first, "comment": "Größe: 50% ☃\nsecond line"}, {"name": first}, {"name": first, "comment": "0"}, {"name": second, "comment": " a:b "},
		} {
			p["pool"] = pt.Resource{Type: "virt:proxmox:Pool", Inputs: inputs}
			w.up(p)
			assert.Len(t, w.list("/pools", "poolid", inputs["name"].(string))[0]["members"], 1)
		}
		w.up(w.parked())
		assert.NotRegexp(t, first+"|"+second, w.list("/pools"))
	})
}

func TestProxmoxSnapshotsAreTakenEditedAndSurviveARollback(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needsSnapshots()
		p := w.booting(w.snapshotFormat())
		snapshot := func(description any) pt.Resource {
			inputs := pt.Props{"vmId": pt.Ref{Resource: "vm", Output: "vmId"}, "description": description}
			return pt.Resource{Type: "virt:proxmox:Snapshot", Inputs: overlaid(inputs)}
		}
		p["first"], p["second"] = snapshot("Größe: 50% ☃\r\n# two\n"), snapshot(nil)
		w.up(p)
		assert.Len(t, w.list(w.path(w.id("vm"))+"/snapshot"), 3)

		p["first"], p["second"] = snapshot(nil), snapshot("Größe: 50% ☃\r\n# two\n")
		w.upWithRestarts(0, "vm", p)

		w.byHand(http.MethodPost, w.id("vm"), "/snapshot/first/rollback")
		require.NoError(t, w.Refresh().Err())
		assert.Equal(t, "stopped", w.Output("vm", "status"))
		delete(p, "first")
		w.up(p)
		assert.Len(t, w.list(w.path(w.id("vm"))+"/snapshot"), 2)
	})
}

func TestProxmoxFirewallRulesKeepTheirOrderThroughEditsAndClones(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		rules := []pt.Props{
			{"action": "ACCEPT", "macro": "ssh", "source": "192.0.2.0/24, 198.51.100.1", "comment": "Größe # 50% ☃", "nic": "net0"},
			{"action": "DROP", "direction": "out", "protocol": "tcp", "destinationPort": "80,8000:8099", "sourcePort": "ssh", "logLevel": "info"},
			{"action": "REJECT", "protocol": "icmp", "icmpType": "echo-request", "enabled": false, "logLevel": "nolog"},
			{"action": "ACCEPT", "protocol": "17", "destination": "2001:DB8::1-2001:DB8::9", "comment": "0"},
		}
		actions := func(name string) (list []string) {
			for _, row := range w.list(w.path(w.id(name)) + "/firewall/rules") {
				list = append(list, row.text("action"))
			}
			return list
		}
		firewall := func(rules ...pt.Props) pt.Props {
			return pt.Props{"nics": pt.Props{"net0": pt.Props{"bridge": w.bridge}}, "firewall": pt.Props{
				"enabled": true, "inputPolicy": "REJECT", "outputLogLevel": "err", "dhcp": true, "macFilter": false, "rules": append([]pt.Props{}, rules...),
			}}
		}
		w.up(w.parked(firewall(rules...)))
		assert.Equal(t, []string{"ACCEPT", "DROP", "REJECT", "ACCEPT"}, actions("vm"))

		for _, order := range [][]int{{2, 1, 0}, {}, {1}, {3, 1, 2}, {2, 3, 0, 1}} {
			var chosen []pt.Props
			var want []string
			for _, i := range order {
				chosen, want = append(chosen, rules[i]), append(want, rules[i]["action"].(string))
			}
			w.up(w.parked(firewall(chosen...)))
			assert.Equal(t, want, actions("vm"))
		}

		p := w.parked(firewall(rules[1]))
		p["copy"] = w.vm(pt.Props{"powerState": "stopped", "clone": pt.Props{"vmId": pt.Ref{Resource: "vm", Output: "vmId"}}, "firewall": pt.Props{"ndp": false}})
		w.up(p)
		assert.Equal(t, []string{"DROP"}, actions("copy"))

		w.up(w.parked())
		assert.Empty(t, actions("vm"))
		assert.Zero(t, w.object(w.path(w.id("vm"))+"/firewall/options").number("enable"))
	})
}

func TestProxmoxFunctionsFindWhatIsThere(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		tag := fmt.Sprint(pveMark, w.fence.first)
		w.up(w.parked(pt.Props{"tags": []string{tag}, "description": "Größe"}))
		invoke := func(name string, args pt.Props) pt.Props {
			result, err := w.Invoke("virt:proxmox:"+name, args)
			require.NoError(t, err, name)
			return result
		}
		assert.Subset(t, invoke("getVm", pt.Props{"vmId": w.id("vm")}), pt.Props{"memory": "64M", "description": "Größe", "currentNode": w.node})
		assert.Len(t, invoke("getVms", pt.Props{"tags": []string{tag}})["vms"], 1)
		assert.Contains(t, invoke("getNodes", pt.Props{})["names"], w.node)
		assert.Contains(t, fmt.Sprint(invoke("getStorages", pt.Props{"node": w.node, "content": "images"})), "name:"+w.storage+" ")
		assert.Equal(t, w.object("/version")["version"], invoke("getVersion", pt.Props{})["version"])
	})
}
