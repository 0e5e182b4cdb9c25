package proxmox_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestTwoBackendsThatCreateAtOnceGetAVMEach(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		other, p := w.namesake(), one(debian)
		theirs := make(chan pt.Result)
		w.once("POST start", sim.Fault{Delay: 20 * time.Second}, func() { go func() { theirs <- other.Up(p) }() })
		require.NoError(t, w.Up(p).Err())
		require.NoError(t, (<-theirs).Err())

		assert.NotEqual(t, w.id("vm"), other.Output("vm", "vmId"))
		require.NoError(t, other.Destroy().Err())
		assert.Equal(t, "running", w.vm("vm").Status)
		w.end(p)
	})
}

func TestWhatBothProgramsDeclareDoesNotMakeAnotherStacksVMOurs(t *testing.T) {
	for name, declared := range map[string]props{
		"MAC":  {"nics": props{"net0": props{"mac": "BC:24:11:00:00:01"}}},
		"UUID": {"smbios": props{"uuid": "0e5a8f6c-3a53-4bb8-9c0e-6f1d1f6f7a11"}},
		"both": {"nics": props{"net0": props{"mac": "BC:24:11:00:00:01"}}, "smbios": props{"uuid": "0e5a8f6c-3a53-4bb8-9c0e-6f1d1f6f7a11"}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				p := one(debian, props{"vmId": 200}, declared)
				w.up(p)
				w.destroyByHand(200)
				w.stack("prod", w.cluster.Token()).MustUp(p)
				assert.Empty(t, w.writes(func() { w.fails(w.Destroy(), "cannot tell whether VM 200", "pulumi state delete") }))
			})
		})
	}
}

// withDisks declares Disks on a storage, and a VM that has them all.
func withDisks(p program, name string, count int, storage string, inputs ...props) program {
	slots := props{}
	for i := range count {
		disk := fmt.Sprint(name, "-disk", i)
		p[disk] = standalone(props{"storage": storage, "node": "pve1", "restart": "auto"})
		slots[fmt.Sprint("scsi", i+1)] = props{"diskId": outputOf(disk, "id")}
	}
	p[name] = vm(append([]props{debian, disks(slots)}, inputs...)...)
	return p
}

func TestTheDisksOfOneVMShareOneRestart(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(withDisks(program{}, "vm", 4, "cephpool"))
		tokens := w.tokens("vm")
		for i, storage := range []string{"nas1", "cephpool", "nas1"} {
			w.MustUp(withDisks(program{}, "vm", 4, storage))
			time.Sleep(booted)
			assert.Equal(t, tokens, w.tokens("vm"))
			assert.Equal(t, "running", w.vm("vm").Status)
			assert.Equal(t, 2+i, w.vm("vm").Boots)
			for slot := range 4 {
				volume := w.vm("vm").Volumes[fmt.Sprint("scsi", slot+1)]
				assert.Equal(t, storage, volume.Storage)
				assert.NotEqual(t, w.id("vm"), volume.Owner)
			}
		}
		w.destroy()
	})
}

// Pulumi finishes the Disks before it shows the provider the VM's new memory, so that takes a restart of its own.
func TestDisksAndMemoryChangeWithOneVMOfAGroupUnreadyAtATime(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		members := func(storage, memory string) program {
			p := withDisks(program{}, "a", 4, storage, etcd, props{"memory": memory})
			return withDisks(p, "b", 4, storage, etcd, props{"memory": memory})
		}
		w.up(members("cephpool", "2G"))
		tokens := w.tokens("a")

		mostUnready := w.unready(w.id("a"), w.id("b"))
		w.MustUp(members("nas1", "3G"))
		assert.Equal(t, 1, mostUnready())
		assert.Equal(t, tokens, w.tokens("a"))
		for _, name := range []string{"a", "b"} {
			assert.Equal(t, 3, w.vm(name).Boots)
			assert.Equal(t, "3072", w.vm(name).Config["memory"])
		}
		for _, task := range w.cluster.Tasks() {
			assert.False(t, task.Failed(), "%s: %s", task.Type, task.ExitStatus)
		}
		w.destroy()
	})
}

func TestARestartThatFollowsADisksDoesNotFailOnTheBootingGuest(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.guests(sim.Guest{Boot: 50 * time.Second})
		w.up(withDisks(program{}, "vm", 1, "cephpool", props{"memory": "2G"}))
		time.Sleep(time.Minute)
		w.MustUp(withDisks(program{}, "vm", 1, "nas1", props{"memory": "3G"}))
		assert.Equal(t, "3072", w.vm("vm").Config["memory"])
		assert.Equal(t, "running", w.vm("vm").Status)
	})
}

func TestTwoVMsThatSwapDisksAreRefusedAtOnce(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		having := func(first, second string) program {
			return program{
				"x": standalone(), "y": standalone(),
				"a": vm(debian, disks(props{"scsi1": props{"diskId": outputOf(first, "id")}})),
				"b": vm(debian, disks(props{"scsi1": props{"diskId": outputOf(second, "id")}})),
			}
		}
		w.up(having("x", "y"))
		assert.Less(t, timed(func() { w.refused(having("y", "x"), "cannot swap Disks in one update") }), 10*time.Second)
		w.destroy()
	})
}

func TestACreateDoesNotWaitForAStrangersClone(t *testing.T) {
	for name, inputs := range map[string]props{"fixed vmId": {"vmId": 200}, "any vmId": {}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 300, Node: "pve3", Config: pairs("scsi0", "local-lvm:2000")}))
				request, err := http.NewRequestWithContext(context.Background(), http.MethodPost,
					"https://cluster.test/api2/json/nodes/pve3/qemu/300/clone", strings.NewReader("newid=301&full=1"))
				require.NoError(t, err)
				request.Header.Set("Authorization", "PVEAPIToken="+w.cluster.Token())
				request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
				reply, err := w.RoundTrip(request)
				require.NoError(t, err)
				require.NoError(t, reply.Body.Close())

				w.MustUp(one(debian, inputs))
				assert.Contains(t, w.cluster.Inventory().RunningTasks, "qmclone 300")
			})
		})
	}
}

func TestPreviewRefusesTwoNewVMsWithOneVMID(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := program{"a": vm(debian, props{"vmId": 200}), "b": vm(debian, props{"vmId": 200})}
		w.fails(w.Preview(p), "vmId: 200 is also that of urn:", "Choose another")
		w.fails(w.Up(p), "vmId: ", "Choose another")
		w.destroy()
	})
}

func TestCtrlCInTheLastStepOfACreateLeavesNoMarkerForAnotherRunToTake(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		started := false
		w.cluster.Intercept(func(r sim.Request) sim.Fault {
			started = started || route(r) == "POST start"
			if started && route(r) == "PUT config" {
				started = false
				w.Interrupt()
				return sim.Fault{Refuse: true}
			}
			return sim.Fault{}
		})
		w.Up(one(debian))
		assert.Empty(t, w.vm("vm").Config["description"])
	})
}

func TestPreviewWarnsOfTheRestartThatADisksNewStorageBringsToAMigration(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(withDisks(program{}, "vm", 1, "cephpool"))
		result := w.MustUp(withDisks(program{}, "vm", 1, "local-lvm", props{"node": "pve2"}))
		assert.Contains(t, result.Said(), "vm: restart, for: node (scsi1 cannot migrate live)")
	})
}

func TestAnAddressOnAnotherVLANIsNoCollision(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		on := func(vlan any) program {
			return one(debian, props{"nics": props{"net0": props{"ipv4": "10.0.0.5/24", "vlan": vlan}}})
		}
		w.stack("prod", w.cluster.Token()).MustUp(on(20))
		assert.NotContains(t, w.MustUp(on(nil)).Said(), "10.0.0.5")
	})
}

func TestADiskThatWaitsByOutdatedRulesNamesAWayOn(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(withDisks(program{}, "vm", 1, "cephpool", props{"waitFor": "agent", "restartGroup": pt.Secret{Value: "zqgroup"}}))
		for _, vm := range w.cluster.VMs() {
			assert.NotContains(t, vm.Config["description"], "zqgroup")
		}
		require.NoError(t, w.cluster.SetGuest(w.id("vm"), sim.Guest{NoAgent: true}))
		p := withDisks(program{}, "vm", 1, "nas1")
		w.fails(w.Up(p), "remove the VM's tag pulumi-restarting.")
		w.setByHand(w.id("vm"), "delete", "tags")
		w.MustUp(p)
		w.destroy()
	})
}
