package proxmox_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func network(inputs ...props) program {
	return program{"zone": plainZone, "net": declare("SdnVnet", append([]props{{"zone": output("zone", "name")}}, inputs...)...)}
}

func TestNeighboursShareOneApply(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		p := network()
		for i := range 20 {
			p[fmt.Sprint("net", i)] = p["net"]
		}
		written := routes(w.writes(func() {
			w.up(p)
			w.destroy()
		}))
		applies := slices.DeleteFunc(written, func(route string) bool { return route != "PUT sdn" })
		assert.Len(t, applies, 4, "one for the zone and one for all VNets, each way")
	})
}

func TestAStrangersStagedChangesAreNamedAndNeverApplied(t *testing.T) {
	for want, stage := range map[string]func(*world){
		"SDN zone theirs": func(w *world) { w.byHand(http.MethodPost, "/cluster/sdn/zones", "zone", "theirs", "type", "simple") },
		"SDN zone lab":    func(w *world) { w.byHand(http.MethodPut, "/cluster/sdn/zones/lab", "mtu", "1300") },
		"VNet net that the program does not declare": func(w *world) {
			w.byHand(http.MethodPost, "/cluster/sdn/vnets/net/subnets", "subnet", "10.9.0.0/24", "type", "subnet")
		},
		"the interfaces of node pve2": func(w *world) { require.NoError(w.t, w.cluster.StageNetworkChange("pve2", "-address 192.0.2.12/24")) },
	} {
		t.Run(want, func(t *testing.T) {
			configure(t, sim.Options{}, func(w *world) {
				w.up(network())
				stage(w)
				assert.Empty(t, routes(w.writes(func() { w.fails(w.Up(network(props{"alias": "new"})), "staged changes to "+want) })))
			})
		})
	}
}

func TestWhatAStrangerStagesAfterOurWriteIsNotAppliedEither(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		w.once("POST zones", sim.Fault{}, after(100*time.Millisecond, func() {
			w.byHand(http.MethodPost, "/cluster/sdn/zones", "zone", "theirs", "type", "simple")
		}))
		w.fails(w.Up(network()), "staged changes to SDN zone theirs")
		assert.Empty(t, w.configured("running"))
		w.byHand(http.MethodDelete, "/cluster/sdn/zones/theirs")
		w.up(network())
		w.destroy()
	})
}

func TestTheNextRunAppliesWhatAKilledOneHasStaged(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		p := network(props{"subnets": props{"10.0.0.0/24": props{}}})
		p["other"] = declare("SdnVnet", props{"zone": output("zone", "name")})
		w.killAt("POST subnets", p)
		assert.Empty(t, w.configured("lock"))
		assert.Contains(t, w.up(p).Said(), "VNet net is staged as the program declares it")

		w.once("DELETE {vnet}", sim.Fault{}, after(100*time.Millisecond, w.Kill))
		require.Error(t, w.Destroy().Err())
		require.NoError(t, w.Refresh().Err())
		w.up(p)
		assert.Contains(t, w.configured("running"), "lab-10.0.0.0-24")
		w.end(p)
	})
}

func TestSomebodyElsesSDNLockIsWaitedForAndThenNamed(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		w.byHand(http.MethodPost, "/cluster/sdn/lock")
		w.fails(w.Up(network()), "pvesh delete /cluster/sdn/lock --force 1")
		time.AfterFunc(20*time.Second, func() { w.byHand(http.MethodDelete, "/cluster/sdn/lock", "force", "1") })
		w.up(network())
		w.destroy()
	})
}

func TestAVNetThatANodeCannotBringUpFailsWithItsWords(t *testing.T) {
	spec := sim.DefaultSpec()
	spec.Nodes[2].Bridges = []string{"vmbr0"}
	configure(t, sim.Options{Spec: spec}, func(w *world) {
		w.byHand(http.MethodPost, "/cluster/sdn/zones", "zone", "vlans", "type", "vlan", "bridge", "V10")
		w.byHand(http.MethodPut, "/cluster/sdn")
		time.Sleep(time.Minute)
		w.keep()
		w.refused(program{"net": declare("SdnVnet", props{"zone": "vlans"})}, "needs a tag")
		p := program{"net": declare("SdnVnet", props{"zone": "vlans", "tag": 5})}
		for range 2 {
			w.fails(w.Up(p), "node pve3 could not bring it up: missing V10", "ifreload")
		}
		w.destroy()
	})
}

func TestAStagedRemovalIsNoChangeUntilItIsApplied(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		p := program{"zone": declare("SdnZone", props{"simple": props{}, "mtu": 1400, "nodes": list{"pve1"}})}
		w.up(p)
		w.byHand(http.MethodPut, "/cluster/sdn/zones/zone", "delete", "mtu,nodes")
		refreshed := w.Refresh()
		assert.Empty(t, refreshed.Paths("zone"))
		assert.Contains(t, refreshed.Said(), "has staged changes, which are not in effect")
		w.byHand(http.MethodPut, "/cluster/sdn")
		assert.Equal(t, []string{"mtu", "nodes"}, w.Refresh().Paths("zone"))
		w.up(p)
		w.destroy()
	})
}

func TestAVNetThatAGuestIsOnStays(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		w.up(network())
		w.byHand(http.MethodPost, "/nodes/pve2/qemu", "vmid", "500", "net0", "virtio,bridge=net")
		w.fails(w.Destroy(), "VNet net is in use by VM 500")
		p := network()
		p["zone"] = declare("SdnZone", plainZone.Inputs, props{"nodes": list{"pve1"}})
		w.refused(p, "cut VM 500 off VNet net")
		p["zone"] = declare("SdnZone", props{"name": "lab", "vlan": props{"bridge": "vmbr0"}})
		w.refused(p, "replaces SDN zone lab, which is in use by VNet net")
		w.byHand(http.MethodDelete, "/nodes/pve2/qemu/500")
		w.destroy()
	})
}
