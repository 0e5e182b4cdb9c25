package proxmox_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func withIgnored(r pt.Resource, paths ...string) program {
	r.IgnoreChanges = paths
	return program{"vm": r}
}

func TestEverySpellingOfAnIgnoredPathLeavesTheServerAlone(t *testing.T) {
	declared := props{
		"tags": list{"b", "c"}, "extraConfig": props{"migrate_speed": "10"}, "nics": props{"net0": props{"vlan": 5}},
		"cloudInit": props{"dnsServers": list{"10.0.0.1", "10.0.0.2"}},
	}
	for _, c := range []struct {
		key, byHand string
		paths       []string
	}{
		{"tags", "a;b;c;d", []string{"tags", "tags[*]", "tags.*", `tags["*"]`, `["tags"][*]`}},
		{"tags", "c;z", []string{"tags[0]"}},
		{"nameserver", "10.0.0.1 10.0.0.9", []string{"cloudInit.dnsServers[1]", "cloudInit.dnsServers[*]", "cloudInit.*", "cloudInit[*][*]"}},
		{"migrate_speed", "20", []string{"extraConfig[*]", "extraConfig.*", `extraConfig["migrate_speed"]`}},
		{"net0", "virtio=BC:24:11:00:00:01,bridge=vmbr0,tag=6", []string{"nics[*].vlan", `nics["net0"]["vlan"]`, "nics[*]"}},
	} {
		for _, path := range c.paths {
			t.Run(path, func(t *testing.T) {
				simulate(t, sim.Options{}, func(w *world) {
					p := withIgnored(vm(debian, declared), path)
					w.MustUp(p)
					w.setByHand(w.id("vm"), c.key, c.byHand)
					require.NoError(t, w.Refresh().Err())
					assert.Empty(t, w.Preview(p).Ops)

					w.MustUp(withIgnored(vm(debian, declared, props{"description": "edited"}), path))
					assert.Equal(t, c.byHand, w.vm("vm").Config[c.key])
				})
			})
		}
	}
}

func TestTheRestOfAListIsManagedBesideAnIgnoredElement(t *testing.T) {
	declare := func(server, port string) program {
		return withIgnored(vm(debian, props{
			"cloudInit": props{"dnsServers": list{server, "10.0.0.2"}},
			"firewall":  props{"rules": list{props{"direction": "in", "action": "ACCEPT", "protocol": "tcp", "destinationPort": port, "comment": "ours"}}},
		}), "cloudInit.dnsServers[1]", "firewall.rules[*].comment")
	}
	simulate(t, sim.Options{}, func(w *world) {
		w.MustUp(declare("10.0.0.1", "22"))
		w.setByHand(w.id("vm"), "nameserver", "10.0.0.1 10.0.0.9")
		w.byHand(http.MethodPut, w.path(w.id("vm"), "/firewall/rules/0"), "comment", "theirs")
		require.NoError(t, w.Refresh().Err())
		assert.Empty(t, w.Preview(declare("10.0.0.1", "22")).Ops)

		w.MustUp(declare("10.0.0.3", "80"))
		assert.Equal(t, "10.0.0.3 10.0.0.9", w.vm("vm").Config["nameserver"])
		rule := w.list(w.path(w.id("vm"), "/firewall/rules"))[0]
		assert.Equal(t, []any{"80", "theirs"}, []any{rule["dport"], rule["comment"]})
	})
}

func TestAWildcardKeepsADiskWhereItIs(t *testing.T) {
	for _, path := range []string{"*", `["storage"]`} {
		simulate(t, sim.Options{}, func(w *world) {
			disk := func(storage string, restart any) program {
				return withIgnored(pt.Resource{Type: diskToken, Inputs: props{"storage": storage, "size": "1G", "restart": restart}}, path)
			}
			w.MustUp(disk("nas1", nil))
			w.byHand(http.MethodPut, "/nodes/"+w.Output("vm", "currentNode").(string)+"/qemu/100/config", "protection", "0")
			w.byHand(http.MethodPost, w.path(100, "/move_disk"), "disk", "scsi0", "storage", "cephpool", "delete", "1")
			time.Sleep(time.Minute)
			require.NoError(t, w.Refresh().Err())
			w.Get("vm").Failed = true // The engine then updates, whatever the diff says.
			w.MustUp(disk("nas1", "auto"))
			assert.Contains(t, w.Output("vm", "volume"), "cephpool:")
		})
	}
}
