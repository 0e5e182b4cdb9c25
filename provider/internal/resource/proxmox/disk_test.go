package proxmox_test

import (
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

func standalone(inputs ...props) pt.Resource {
	return pt.Resource{Type: diskToken, Inputs: data(inputs...)}
}

// user is a VM that has the Disk named data in a slot.
func user(slot string, inputs ...props) pt.Resource {
	return vm(append([]props{debian, disks(props{slot: props{"diskId": pt.Ref{Resource: "data", Output: "id"}, "serial": "data", "discard": true}})}, inputs...)...)
}

// content returns what the Disk named data holds.
func (w *world) content() string {
	volume, ok := w.cluster.Volume(w.Output("data", "currentNode").(string), w.Output("data", "volume").(string))
	require.True(w.t, ok, "the Disk's volume is gone")
	return volume.Token
}

func (w *world) holder() sim.VM {
	var vmid int
	_, err := fmt.Sscanf(w.Get("data").ID, "%d-", &vmid)
	require.NoError(w.t, err)
	return w.guest(vmid)
}

func TestADiskIsCreatedGrownAndMovedWhileUnattached(t *testing.T) {
	simulate(t, sim.Options{Faults: []string{sim.FlakyFree}}, func(w *world) {
		w.up(program{"data": standalone()})
		id, content := w.Get("data").ID, w.content()
		assert.Subset(t, w.holder().Config, pairs("name", "disk-data", "protection", "1"))
		assert.Zero(t, w.holder().Boots)

		w.refused(program{"data": standalone(props{"size": "1G"})}, "size: is 1G, but the Disk already has 2G")
		w.refused(program{"data": standalone(props{"format": "qcow2"})}, "format: storage cephpool (rbd) cannot hold")
		p := program{"data": standalone(props{"storage": "nas1", "format": "qcow2", "size": "5G", "node": "pve3"})}
		result := w.up(p)
		assert.Equal(t, "update", result.Ops["data"])
		assert.Contains(t, result.Said(), "move the Disk from cephpool to nas1 (offline, 2G), as qcow2")
		assert.Equal(t, id, w.Get("data").ID)
		assert.Equal(t, content, w.content())
		assert.Equal(t, 5*sim.GiB, w.holder().Volumes["scsi0"].Size)
		assert.Len(t, w.cluster.Volumes(), len(w.found.Volumes)+1)
		w.end(p)
	})
}

func TestAnAttachedDiskGrowsAndMovesOnlyThroughItsVM(t *testing.T) {
	for name, extra := range map[string]props{"plain": {}, "protected": {"protection": true}, "under HA": {"ha": props{}}, "stopped": {"powerState": "stopped"}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				with := func(inputs ...props) program {
					return program{"data": standalone(inputs...), "vm": user("scsi1", extra, props{"bootOrder": []string{"scsi0", "scsi1"}})}
				}
				w.up(with())
				require.NoError(t, w.cluster.Write(w.id("vm"), "scsi1", "orders"))
				boots := w.vm("vm").Boots
				grown := w.writes(func() { w.up(with(props{"size": "4G"})) })
				require.Equal(t, []string{"PUT resize"}, routes(grown))
				assert.Equal(t, w.path(w.id("vm"), "/resize"), grown[0].Path)

				for _, storage := range []string{"nas1", "local-lvm"} {
					moved := props{"size": "4G", "storage": storage}
					if name != "stopped" {
						w.refused(with(moved), "restart: auto on the Disk")
						boots++
					}
					result := w.up(with(moved, props{"restart": "auto"}))
					assert.Equal(t, name != "stopped", strings.Contains(result.Said(), "restart VM"))
					got := w.vm("vm")
					assert.Equal(t, boots, got.Boots)
					assert.Equal(t, "orders", got.Volumes["scsi1"].Token)
					assert.Equal(t, w.holder().ID, got.Volumes["scsi1"].Owner)
					assert.Equal(t, w.Output("data", "volume").(string)+",discard=on,serial=data,size=4G", got.Config["scsi1"])
					assert.Equal(t, "order=scsi0;scsi1", got.Config["boot"])
					assert.NotContains(t, got.Config, "unused0")
					assert.Equal(t, "1", w.holder().Config["protection"])
					assert.Len(t, w.cluster.Volumes(), len(w.found.Volumes)+3)
				}
				p := program{"data": standalone(props{"size": "4G", "storage": "local-lvm"}), "vm": user("scsi1")}
				w.up(p)
				w.end(p)
			})
		})
	}
}

func TestADiskOutlivesItsVM(t *testing.T) {
	for name, lose := range map[string]func(*world){
		"dropped":  func(w *world) { w.up(program{"data": standalone()}) },
		"replaced": func(w *world) { w.up(program{"data": standalone(), "vm": user("scsi1", props{"vmId": 300})}) },
		"destroyed by hand": func(w *world) {
			w.byHand(http.MethodPost, w.path(w.id("vm"), "/status/stop"))
			w.byHand(http.MethodDelete, w.path(w.id("vm"), ""), "purge", "1", "destroy-unreferenced-disks", "1")
			require.NoError(w.t, w.Refresh().Err())
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				p := program{"data": standalone(), "vm": user("scsi1")}
				w.up(p)
				require.NoError(t, w.cluster.Write(w.id("vm"), "scsi1", "orders"))
				writes := routes(w.writes(func() { lose(w) }))
				assert.NotContains(t, writes, "POST stop", "a guest with data that outlives it is asked to shut down")
				w.up(p)
				assert.Equal(t, "orders", w.tokens("vm")["scsi1"])
				w.end(p)
			})
		})
	}
}

func TestADiskPassesFromOneVMToAnotherInOneUpdate(t *testing.T) {
	for _, storage := range []string{"cephpool", "local-lvm"} {
		t.Run(storage, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				disk, far := standalone(props{"storage": storage}), props{"node": "pve2"}
				w.up(program{"data": disk, "a": user("scsi1"), "b": vm(debian, far)})
				require.NoError(t, w.cluster.Write(w.id("a"), "scsi1", "orders"))
				p := program{"data": disk, "a": vm(debian), "b": user("virtio1", far)}
				w.up(p)
				assert.NotContains(t, w.vm("a").Config, "scsi1")
				assert.Equal(t, "orders", w.tokens("b")["virtio1"])
				assert.Equal(t, "pve2", w.Output("data", "currentNode"))
				w.end(p)
			})
		})
	}
}

func TestASlotSwapsOneDiskForAnother(t *testing.T) {
	for _, slot := range []string{"scsi1", "sata1"} {
		t.Run(slot, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				holding := func(disk any) program {
					return program{"data": standalone(), "spare": standalone(), "vm": vm(debian, disks(props{slot: disk}))}
				}
				w.up(holding(data()))
				own := w.tokens("vm")[slot]
				for _, name := range []string{"data", "spare"} {
					w.up(holding(props{"diskId": pt.Ref{Resource: name, Output: "id"}}))
					assert.Equal(t, w.Output(name, "volume"), w.vm("vm").Volumes[slot].ID)
				}
				w.up(holding(data()))
				assert.Equal(t, own, w.tokens("vm")[slot])
				w.end(holding(data()))
			})
		})
	}
}

func TestTwoVMsNeverGetOneDisk(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(program{"data": standalone(), "a": vm(debian), "b": vm(debian)})
		result := w.Up(program{"data": standalone(), "a": user("scsi1"), "b": user("scsi1")})
		w.fails(result, "to be free", "in use by VM", "Drop the Disk from that VM")
		require.Len(t, result.Errors, 1)
		winner, loser := "a", "b"
		if result.Errors["a"] != nil {
			winner, loser = "b", "a"
		}
		assert.NotContains(t, w.vm(loser).Config, "scsi1")

		p := program{"data": standalone(), winner: user("scsi1"), loser: vm(debian)}
		w.up(p)
		forced := user("scsi1")
		forced.Replace = true
		assert.Empty(t, w.writes(func() {
			w.fails(w.Up(program{"data": standalone(), winner: forced, loser: vm(debian)}), "deleteBeforeReplace")
		}))
		w.end(p)
	})
}

func TestADiskFollowsItsVMToAnotherNode(t *testing.T) {
	for storage, boots := range map[string]int{"cephpool": 1, "local-lvm": 2} {
		t.Run(storage, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				on := func(node string, more props) program {
					return program{"data": standalone(props{"storage": storage}), "vm": user("scsi1", props{"node": node}, more)}
				}
				w.up(on("pve1", nil))
				require.NoError(t, w.cluster.Write(w.id("vm"), "scsi1", "orders"))
				if boots == 2 {
					w.refused(on("pve3", props{"restart": "never"}), "cannot migrate live, because of scsi1")
				}
				w.up(on("pve3", nil))
				got := w.vm("vm")
				assert.Equal(t, []any{"pve3", "pve3", "running", boots}, []any{got.Node, w.holder().Node, got.Status, got.Boots})
				assert.Equal(t, "orders", w.content())
				assert.Equal(t, "orders", got.Volumes["scsi1"].Token)
				w.end(on("pve3", nil))
			})
		})
	}
}

func TestADiskThatIsInUseIsNotDeleted(t *testing.T) {
	for name, c := range map[string]struct {
		stage func(w *world, volume string)
		want  string
	}{
		"attached by hand": {func(w *world, volume string) { w.setByHand(200, "scsi3", volume) }, "(as scsi3)"},
		"pending":          {func(w *world, volume string) { w.setByHand(200, "sata3", volume) }, "(pending, as sata3)"},
		"in a snapshot": {func(w *world, volume string) {
			w.setByHand(200, "scsi3", volume)
			w.byHand(http.MethodPost, w.path(200, "/snapshot"), "snapname", "nightly")
			w.setByHand(200, "delete", "scsi3")
		}, `(in its snapshot "nightly")`},
		"in a snapshot on another branch": {func(w *world, volume string) {
			w.branchOff(200, "nightly", func() { w.setByHand(200, "scsi3", volume) })
		}, `(in its snapshot "nightly")`},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 200, Running: true, Config: pairs("name", "other", "scsihw", "virtio-scsi-pci")}))
				w.up(program{"data": standalone()})
				c.stage(w, w.Output("data", "volume").(string))
				assert.Empty(t, w.writes(func() {
					w.fails(w.Destroy(), "in use by VM 200 (other) on pve1 "+c.want)
					w.fails(w.Up(program{"data": standalone(), "vm": user("scsi1")}), c.want)
				}))
				w.destroyByHand(200)
				w.destroy()
			})
		})
	}
}

func TestAFormerUsersSnapshotKeepsTheDiskFromOthers(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(program{"data": standalone(), "a": user("scsi1")})
		w.byHand(http.MethodPost, w.path(w.id("a"), "/snapshot"), "snapname", "nightly")
		w.refused(program{"data": standalone(props{"storage": "nas1", "restart": "auto"}), "a": user("scsi1")}, `snapshot "nightly"`)
		assert.Contains(t, w.up(program{"data": standalone(), "a": vm(debian)}).Said(), "no other VM can have it yet")
		p := program{"data": standalone(), "a": vm(debian), "b": user("scsi1")}
		w.fails(w.Up(p), `in its snapshot "nightly"`)
		w.byHand(http.MethodDelete, w.path(w.id("a"), "/snapshot/nightly"))
		w.up(p)
		w.end(p)
	})
}

func TestAVMWithADiskCannotBecomeATemplate(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := program{"data": standalone(), "vm": user("scsi1")}
		w.up(p)
		w.refused(program{"data": standalone(), "vm": user("scsi1", props{"isTemplate": true})}, "a template cannot have a Disk")
		w.end(p)
	})
}

func TestAVMsDeleteFirstCompletesAnOpenLoan(t *testing.T) {
	for _, at := range []string{"POST move_disk", "POST shutdown", "POST start"} {
		t.Run(at, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.up(program{"data": standalone(), "vm": user("scsi1")})
				require.NoError(t, w.cluster.Write(w.id("vm"), "scsi1", "orders"))
				moved := standalone(props{"storage": "nas1", "restart": "auto"})
				w.once(at, sim.Fault{}, after(10*time.Millisecond, w.Kill))
				w.fails(w.Up(program{"data": moved, "vm": user("scsi1")}))

				require.NoError(t, w.Up(program{"data": standalone()}).Err())
				p := program{"data": moved}
				w.up(p)
				assert.Equal(t, "orders", w.content())
				assert.Len(t, w.cluster.Volumes(), len(w.found.Volumes)+1)
				w.end(p)
			})
		})
	}
}

func TestADiskThatIsDroppedInTheMiddleOfAMoveSaysHowToFinishIt(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(program{"data": standalone(), "vm": vm(debian)})
		w.setByHand(w.id("vm"), "scsi5", w.Output("data", "volume").(string))
		w.once("POST move_disk", sim.Fault{FailTask: "no space"}, w.Kill)
		w.fails(w.Up(program{"data": standalone(props{"storage": "nas1", "restart": "auto"}), "vm": vm(debian)}))
		time.Sleep(booted)
		w.setByHand(w.id("vm"), "delete", "scsi5")

		w.fails(w.Up(one(debian)), "in the middle of a move", "Finish that with `pulumi up --refresh`")
		require.NoError(t, w.Refresh().Err())
		w.up(program{"data": standalone(), "vm": vm(debian)})
		w.up(one(debian))
		w.end(one(debian))
	})
}

func TestAMigrationPreviewsBehindTheUnfinishedMoveOfALocalDisk(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		with := func(storage, node string) program {
			return program{"data": standalone(props{"storage": storage, "node": "pve1", "restart": "auto"}), "vm": user("scsi1", props{"node": node})}
		}
		w.up(with("local-lvm", "pve1"))
		w.once("POST shutdown", sim.Fault{}, w.Interrupt)
		w.fails(w.Up(with("nas1", "pve1")))
		time.Sleep(booted)

		require.NoError(t, w.Preview(with("nas1", "pve2")).Err())
		require.NoError(t, w.Up(with("nas1", "pve2")).Err())
		w.end(with("nas1", "pve2"))
	})
}

func TestADiskIsNeverUnpluggedFromAGuestThatWillNotShutDown(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(program{"data": standalone(), "vm": user("scsi1")})
		require.NoError(t, w.cluster.SetGuest(w.id("vm"), deaf))
		p := program{"data": standalone(props{"storage": "nas1", "restart": "auto"}), "vm": user("scsi1")}
		w.fails(w.Up(p), "did not shut down", "Shut it down from inside")
		assert.Equal(t, 1, w.vm("vm").Boots)
		require.NoError(t, w.cluster.Write(w.id("vm"), "scsi1", "written during the loan"))
		require.NoError(t, w.Refresh().Err())

		require.NoError(t, w.cluster.PowerOff(w.id("vm")))
		w.up(p)
		assert.Equal(t, "written during the loan", w.content())
		assert.Equal(t, "running", w.vm("vm").Status)
		w.end(p)
	})
}

func TestADiskIsImportedByItsIDItsVolumeOrItsHolder(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := program{"data": standalone(), "vm": user("scsi1")}
		w.up(p)
		assert.Empty(t, w.writes(func() {
			for _, id := range []string{w.Get("data").ID, w.Output("data", "volume").(string), fmt.Sprint(w.holder().ID)} {
				other := w.stack("other", w.cluster.Token())
				disk, err := other.Import("data", diskToken, id)
				require.NoError(t, err)
				assert.Equal(t, props{"storage": "cephpool", "size": "2G"}, disk.Inputs)
				assert.Equal(t, w.Get("data").ID, other.Get("data").ID)
				machine, err := other.Import("vm", vmToken, fmt.Sprint(w.id("vm")))
				require.NoError(t, err)
				assert.Equal(t, w.Get("data").ID, other.Output("vm", "disks.scsi1.diskId"))
				other.RequireSettled(program{"data": disk, "vm": machine})
				other.RequireSettled(p)
			}
			_, err := w.Import("own", diskToken, w.Output("vm", "volumes.scsi0").(string))
			assert.ErrorContains(t, err, "is not a standalone Disk")
			_, err = w.Import("holder", vmToken, fmt.Sprint(w.holder().ID))
			assert.ErrorContains(t, err, "Import it as a virt:proxmox:Disk")
		}))
		w.end(p)
	})
}

func TestTheMoveOfADiskDoesNotWaitAsItsFormerVMWould(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.addBystander()
		w.up(program{"data": standalone(), "vm": user("scsi1", props{"waitFor": "agent"})})
		w.up(program{"data": standalone()})
		w.setByHand(bystander, "scsi5", w.Output("data", "volume").(string))
		w.MustUp(program{"data": standalone(props{"storage": "nas1", "restart": "auto"})})
		assert.Equal(t, "nas1", w.guest(bystander).Volumes["scsi5"].Storage)
	})
}

func TestADisksUnusedEntryThatHoldsAVMOnItsNodeHasARemedy(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		on := func(node string) program {
			return program{"data": standalone(props{"storage": "local-lvm"}), "vm": user("scsi1", props{"node": node})}
		}
		w.up(on("pve1"))
		require.NoError(t, w.cluster.Write(w.id("vm"), "scsi1", "orders"))
		w.byHand(http.MethodPost, w.path(w.id("vm"), "/move_disk"), "disk", "scsi1", "storage", "cephpool")
		w.setByHand(w.id("vm"), "delete", "scsi1")
		require.NoError(t, w.Refresh().Err())
		w.fails(w.Preview(on("pve2")), "`qm set 101 --delete unused0`, which leaves the volume alone")

		w.setByHand(w.id("vm"), "delete", "unused0")
		w.MustUp(on("pve2"))
		assert.Equal(t, []string{"pve2", "orders"}, []string{w.vm("vm").Node, w.vm("vm").Volumes["scsi1"].Token})
	})
}
