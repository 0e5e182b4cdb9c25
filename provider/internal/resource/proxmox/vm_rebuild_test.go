package proxmox_test

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

var rebuilds = props{"rebuild": "auto", "waitFor": "agent", "waitTimeout": "1m"}

// addTemplate adds a template whose scsi0 holds its name.
func (w *world) addTemplate(vmid int, name string, guest sim.Guest, more ...string) {
	config := pairs("name", name, "agent", "1", "scsihw", "virtio-scsi-single", "scsi0", "cephpool:4", "ide0", "cephpool:cloudinit",
		"net0", "virtio,bridge=vmbr0", "boot", "order=scsi0")
	maps.Copy(config, pairs(more...))
	maps.DeleteFunc(config, func(_, value string) bool { return value == "" })
	require.NoError(w.t, w.cluster.AddVM(sim.VMSpec{ID: vmid, Template: true, Config: config, Guest: &guest}))
	for slot, volume := range w.guest(vmid).Volumes {
		if !strings.Contains(volume.ID, "cloudinit") {
			require.NoError(w.t, w.cluster.Write(vmid, slot, name))
		}
	}
	w.keep()
}

// withOrigins runs a test with the templates and images debian-13, debian-14 and broken, and the image debian-12.
func withOrigins(t *testing.T, test func(*world)) {
	simulate(t, sim.Options{}, func(w *world) {
		w.addTemplate(9013, "debian-13", sim.Guest{})
		w.addTemplate(9014, "debian-14", sim.Guest{})
		w.addTemplate(9099, "broken", deaf)
		for name, guest := range map[string]sim.Guest{"debian-12": {}, "debian-13": {}, "debian-14": {}, "broken": deaf} {
			require.NoError(t, w.cluster.AddVolume(sim.VolumeSpec{ID: imageNamed(name), Size: 2 * sim.GiB, Guest: &guest}))
			require.NoError(t, w.cluster.WriteVolume("", imageNamed(name), name))
		}
		w.keep()
		test(w)
	})
}

func imageNamed(name string) string { return "nas1:import/" + name + ".qcow2" }

func clonedFrom(name string) props { return props{"node": "pve1", "clone": props{"name": name}} }

func filledFrom(name string) props {
	return vm(blank, props{"agent": true}, disks(props{"scsi0": props{"storage": "local-lvm", "size": "8G", "image": imageNamed(name)}})).Inputs
}

// origins has the ways to declare what a VM is made from.
var origins = map[string]func(name string) props{
	"clone": clonedFrom, "image": filledFrom,
	"linked clone": func(name string) props { return props{"node": "pve1", "clone": props{"name": name, "linked": true}} },
	"under HA":     func(name string) props { return mergedInputs(clonedFrom(name), props{"ha": props{}}) },
	"clone on another node": func(name string) props {
		return vm(clonedFrom(name), props{"node": "pve2"}, disks(props{"scsi0": props{"storage": "local-lvm", "size": "6G", "discard": true}})).Inputs
	},
}

// upUsed applies a program, and writes to the system disk of its VM.
func (w *world) upUsed(p program) {
	w.up(p)
	require.NoError(w.t, w.cluster.Write(w.id("vm"), "scsi0", "used"))
}

// requireRunsOn requires that the VM runs with a system, and that nothing of a rebuild is left.
func (w *world) requireRunsOn(system string) {
	vm := w.vm("vm")
	require.Equal(w.t, system, w.tokens("vm")["scsi0"])
	require.Equal(w.t, "running", vm.Status)
	require.NotContains(w.t, fmt.Sprint(vm.Config), "pulumi")
	require.NotContains(w.t, fmt.Sprint(vm.Config), "unused")
	for _, other := range w.cluster.VMs() {
		require.NotContains(w.t, other.Config["name"], "pulumi-rebuild")
	}
}

func withoutKey(config map[string]string, key string) map[string]string {
	config = maps.Clone(config)
	delete(config, key)
	return config
}

func TestARebuildSwapsTheSystemDiskAndNothingElse(t *testing.T) {
	for name, from := range origins {
		t.Run(name, func(t *testing.T) {
			withOrigins(t, func(w *world) {
				declare := func(system string) program {
					inputs := mergedInputs(from(system), rebuilds)
					slots, _ := inputs["disks"].(props)
					slots = mergedInputs(props{"scsi1": props{"diskId": outputOf("data", "id")}, "scsi2": data()}, slots)
					return program{"data": standalone(), "vm": vm(inputs, disks(slots), props{"tags": []string{"web"}, "description": "mine"})}
				}
				w.upUsed(declare("debian-12"))
				id := w.id("vm")
				require.NoError(t, w.cluster.Write(id, "scsi1", "on the Disk"))
				require.NoError(t, w.cluster.Write(id, "scsi2", "on its own disk"))
				before := w.vm("vm")

				p := declare("debian-13")
				preview := w.Preview(p)
				require.NoError(t, preview.Err())
				assert.Equal(t, map[string]string{"vm": "update"}, preview.Ops)
				assert.Equal(t, []string{
					"restart, for: scsi0",
					"first-boot setup runs again, SSH host keys included. If the new system is not ready within waitTimeout, the old disks go back",
					"delete the data of scsi0 (" + before.Volumes["scsi0"].ID + "), which is rebuilt",
				}, preview.Warnings["vm"])

				assert.Empty(t, w.MustUp(p).Warnings["data"])
				w.requireRunsOn("debian-13")
				after := w.vm("vm")
				assert.Equal(t, map[string]string{"scsi0": "debian-13", "scsi1": "on the Disk", "scsi2": "on its own disk"}, w.tokens("vm"))
				assert.Equal(t, withoutKey(before.Config, "scsi0"), withoutKey(after.Config, "scsi0"))
				_, options, _ := strings.Cut(before.Config["scsi0"], ",")
				assert.Regexp(t, "^"+strings.Split(before.Config["scsi0"], ":")[0]+":[^,]+,"+options+"$", after.Config["scsi0"])
				assert.Equal(t, before.HAState, after.HAState)
				assert.Equal(t, 2, after.Boots)
				assert.Equal(t, after.Volumes["scsi0"].ID, w.Output("vm", "volumes.scsi0"))
				w.end(p)
			})
		})
	}
}

func TestTheOldDisksGoBackIfTheNewSystemIsNotReady(t *testing.T) {
	for name, from := range origins {
		t.Run(name, func(t *testing.T) {
			withOrigins(t, func(w *world) {
				good := one(from("debian-12"), rebuilds)
				w.upUsed(good)
				before := w.vm("vm").Config
				bad := one(from("broken"), rebuilds, props{"memory": "8G"})
				for range 2 {
					w.fails(w.Up(bad), "The old disks are back", takenBack, "memory")
					w.requireRunsOn("used")
					assert.Equal(t, before, w.vm("vm").Config)
					require.NoError(t, w.Refresh().Err())
					assert.Contains(t, w.Preview(bad).Said(), "delete the data of scsi0")
				}
				boots := w.vm("vm").Boots
				assert.Empty(t, w.up(good).Warnings, "the disks are still those of the old program")
				assert.Equal(t, boots, w.vm("vm").Boots)
				w.requireRunsOn("used")
				w.end(good)
			})
		})
	}
}

func TestTheOldDisksGoBackIfTheVMDoesNotStart(t *testing.T) {
	withOrigins(t, func(w *world) {
		w.upUsed(one(clonedFrom("debian-12"), rebuilds))
		w.fails(w.Up(one(clonedFrom("debian-13"), rebuilds, futureMachine)), machineRefused, "runs again without our changes to clone, machine")
		w.requireRunsOn("used")
		w.destroy()
	})
}

func TestARollTakesOneMemberDownAtATimeAndStopsAtABadImage(t *testing.T) {
	withOrigins(t, func(w *world) {
		members := func(system string) program { return fleet(3, filledFrom(system), rebuilds, etcd) }
		systems := func() (tokens []string) {
			for _, name := range w.Names() {
				assert.Equal(t, "running", w.vm(name).Status)
				assert.NotContains(t, fmt.Sprint(w.vm(name).Config), "unused")
				tokens = append(tokens, w.tokens(name)["scsi0"])
			}
			return tokens
		}
		w.up(members("debian-12"))
		guests := w.cluster.Inventory().Guests
		stop := w.unready(100, 101, 102)
		w.fails(w.Up(members("broken")), "The old disks are back", "goes no further")
		assert.Equal(t, []string{"debian-12", "debian-12", "debian-12"}, systems())
		assert.Equal(t, 3+2, w.guest(100).Boots+w.guest(101).Boots+w.guest(102).Boots)
		assert.Equal(t, guests, w.cluster.Inventory().Guests)
		w.up(members("debian-13"))
		assert.Equal(t, 1, stop())
		assert.Equal(t, []string{"debian-13", "debian-13", "debian-13"}, systems())
		w.end(members("debian-13"))
	})
}

func TestTheDowntimeOfARebuildDoesNotGrowWithTheImage(t *testing.T) {
	withOrigins(t, func(w *world) {
		w.addTemplate(9500, "large", sim.Guest{}, "scsi0", "cephpool:200")
		w.up(one(clonedFrom("debian-12"), rebuilds))
		quick := timed(func() { w.up(one(clonedFrom("debian-13"), rebuilds)) })
		first := w.vm("vm").Downtime
		slow := timed(func() { w.up(one(clonedFrom("large"), rebuilds)) })
		assert.Greater(t, slow, quick+time.Minute)
		assert.InDelta(t, first, w.vm("vm").Downtime-first, float64(time.Second))
		w.destroy()
	})
}

func TestRebuildCanBeAddedLater(t *testing.T) {
	for _, from := range []func(string) props{clonedFrom, filledFrom} {
		withOrigins(t, func(w *world) {
			w.upUsed(one(from("debian-12")))
			assert.Contains(t, w.Preview(one(from("debian-13"))).Said(), "set rebuild: auto")
			w.up(one(from("debian-13")))
			w.requireRunsOn("used")

			assert.Empty(t, w.Preview(one(from("debian-12"), rebuilds)).Warnings, "that is where the disk came from")
			w.up(one(from("debian-13"), rebuilds))
			w.requireRunsOn("debian-13")

			require.NoError(t, w.cluster.Write(100, "scsi0", "used"))
			w.up(one(from("debian-13"), rebuilds, props{"tags": []string{"web"}}))
			w.requireRunsOn("used")
			w.destroy()
		})
	}
}

func TestARebuildKeepsTheSizeAndStorageThatTheProgramDoesNotName(t *testing.T) {
	withOrigins(t, func(w *world) {
		w.up(one(clonedFrom("debian-12"), rebuilds, disks(props{"scsi0": props{"storage": "nas1", "size": "20G"}})))
		p := one(clonedFrom("debian-13"), rebuilds)
		w.up(p)
		assert.Regexp(t, "^nas1:.*size=20G", w.vm("vm").Config["scsi0"])
		w.requireRunsOn("debian-13")
		w.end(p)
	})
}

func TestAVMGoesFromAnImageToATemplateAndBack(t *testing.T) {
	withOrigins(t, func(w *world) {
		w.up(one(filledFrom("debian-12"), rebuilds))
		cloned := one(filledFrom(""), clonedFrom("debian-13"), rebuilds, disks(props{"scsi0": props{"storage": "local-lvm", "size": "8G"}}))
		w.up(cloned)
		w.requireRunsOn("debian-13")
		w.up(one(filledFrom("debian-14"), rebuilds))
		w.requireRunsOn("debian-14")
		w.destroy()
	})
}

func TestARebuildSharesItsRestartAndWaitsWithProtection(t *testing.T) {
	withOrigins(t, func(w *world) {
		w.addTemplate(9500, "guarded", sim.Guest{}, "protection", "1", "onboot", "1")
		local := disks(props{"scsi0": props{"storage": "local-lvm"}})
		w.up(one(clonedFrom("debian-12"), rebuilds, local))
		p := one(clonedFrom("guarded"), rebuilds, local, props{"memory": "8G", "protection": true, "node": "pve2"})
		w.up(p)
		w.requireRunsOn("guarded")
		vm := w.vm("vm")
		assert.Equal(t, []any{2, "pve2", "8192", "1"}, []any{vm.Boots, vm.Node, vm.Config["memory"], vm.Config["protection"]})
		w.up(one(clonedFrom("guarded"), rebuilds, local, props{"protection": false, "node": "pve2"}))
		w.destroy()
	})
}

func TestAStoppedVMIsRebuiltAndStaysStopped(t *testing.T) {
	withOrigins(t, func(w *world) {
		w.up(one(clonedFrom("debian-12"), rebuilds, props{"powerState": "stopped"}))
		p := one(clonedFrom("debian-13"), rebuilds, props{"powerState": "stopped", "restart": "never"})
		w.up(p)
		assert.Equal(t, map[string]string{"scsi0": "debian-13"}, w.tokens("vm"))
		assert.Zero(t, w.vm("vm").Boots)
		w.end(p)
	})
}

func TestARebuildThatCannotWorkIsRefusedBeforeAnyWrite(t *testing.T) {
	type refusal struct {
		stage  func(*world)
		inputs props
		says   string
	}
	for name, c := range map[string]refusal{
		"a snapshot": {
			stage: func(w *world) { w.byHand(http.MethodPost, w.path(100, "/snapshot"), "snapname", "before") },
			says:  `clone: scsi0 cannot be rebuilt, because snapshot "before" uses it`,
		},
		"protection":     {stage: func(w *world) { w.setByHand(100, "protection", "1") }, says: "protection: VM 100 (vm) cannot be rebuilt while it is protected"},
		"no restart":     {inputs: props{"restart": "never"}, says: "restart: cannot swap scsi0"},
		"long notes":     {inputs: props{"description": strings.Repeat("x", 5000)}, says: "description: a rebuild keeps its progress"},
		"too small":      {inputs: disks(props{"scsi0": props{"size": "2G"}}), says: "disks.scsi0.size: is 2G"},
		"no such place":  {inputs: disks(props{"scsi0": props{"storage": "nas9"}}), says: "disks.scsi0.storage"},
		"its own origin": {inputs: props{"clone": props{"vmId": 100}}, says: "clone: names VM 100 (vm) itself"},
		"another user": {
			stage: func(w *world) {
				require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 200, Config: pairs("scsi0", w.vm("vm").Volumes["scsi0"].ID)}))
			},
			says: "in use by",
		},
		"another slot": {
			stage: func(w *world) {
				w.addTemplate(9500, "other", sim.Guest{}, "scsi0", "", "virtio0", "cephpool:4", "boot", "order=virtio0")
			},
			inputs: clonedFrom("other"), says: "has virtio0, which VM 100 (vm) lacks",
		},
		"the slot of a data disk": {
			stage: func(w *world) {
				w.addTemplate(9500, "other", sim.Guest{}, "scsi1", "cephpool:4")
				w.setByHand(100, "scsi1", "cephpool:1")
			},
			inputs: clonedFrom("other"), says: "did not come from its template",
		},
	} {
		t.Run(name, func(t *testing.T) {
			withOrigins(t, func(w *world) {
				w.up(one(clonedFrom("debian-12"), rebuilds))
				if c.stage != nil {
					c.stage(w)
				}
				w.refused(one(clonedFrom("debian-13"), rebuilds, props{"tags": []string{"web"}}, c.inputs), c.says)
			})
		})
	}
}

func TestAMistypedOriginRebuildsNothing(t *testing.T) {
	for _, from := range []func(string) props{clonedFrom, filledFrom} {
		withOrigins(t, func(w *world) {
			w.upUsed(one(from("debian-12"), rebuilds))
			typo := one(from("debian-31"), rebuilds)
			assert.Empty(t, routes(w.writes(func() {
				preview := w.Preview(typo)
				require.NoError(t, preview.Err())
				assert.Contains(t, preview.Said(), "the update will stop before any change")
				w.fails(w.Up(typo), "debian-31")
			})))
			w.requireRunsOn("used")
			w.destroy()
		})
	}
}

func TestADiskThatCameFromNoOriginIsNeverRebuilt(t *testing.T) {
	withOrigins(t, func(w *world) {
		w.upUsed(one(blank, rebuilds, props{"agent": true}))
		for _, name := range []string{"debian-13", "debian-14"} {
			p := one(filledFrom(name), rebuilds, disks(props{"scsi0": props{"storage": "cephpool", "size": "4G", "image": imageNamed(name)}}))
			assert.Contains(t, w.Preview(p).Said(), "only a disk that came from one is rebuilt")
			w.up(p)
			w.requireRunsOn("used")
		}
		w.refused(one(blank, rebuilds, props{"agent": true}, clonedFrom("debian-13")), "did not come from its template")
		w.destroy()
	})
}

func TestAnImportedVMIsRebuiltOnlyOnceItsOriginIsKnownAndChanges(t *testing.T) {
	withOrigins(t, func(w *world) {
		require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 100, Running: true, Config: pairs("name", "vm", "agent", "1", "scsi0", "cephpool:8", "scsi1", "cephpool:1")}))
		require.NoError(t, w.cluster.Write(100, "scsi0", "used"))
		require.NoError(t, w.cluster.Write(100, "scsi1", "data"))
		_, err := w.Import("vm", vmToken, "100")
		require.NoError(t, err)
		w.up(one(clonedFrom("debian-12"), rebuilds))
		w.requireRunsOn("used")
		w.up(one(clonedFrom("debian-13"), rebuilds))
		assert.Equal(t, map[string]string{"scsi0": "debian-13", "scsi1": "data"}, w.tokens("vm"))
		w.destroy()
	})
}

func TestPreviewWarnsOfARebuildThatHangsOnAnUnknownValue(t *testing.T) {
	withOrigins(t, func(w *world) {
		w.up(one(clonedFrom("debian-12"), rebuilds))
		p := one(clonedFrom(""), rebuilds, props{"clone": props{"vmId": pt.Unknown{Value: 9013}}})
		assert.Contains(t, w.Preview(p).Said(), "clone is not known until the update runs. If it calls for a rebuild, the VM restarts, and the data of scsi0")
		w.MustUp(p)
		w.requireRunsOn("debian-13")
		w.destroy()
	})
}

func TestAnIgnoredOriginRebuildsNothing(t *testing.T) {
	withOrigins(t, func(w *world) {
		w.upUsed(one(clonedFrom("debian-12"), rebuilds))
		ignoring := vm(clonedFrom("debian-13"), rebuilds, props{"tags": []string{"web"}})
		ignoring.IgnoreChanges = []string{"clone"}
		w.up(program{"vm": ignoring})
		w.requireRunsOn("used")
		w.destroy()
	})
}

func TestASafetyBackupHoldsTheSystemThatARebuildDeletes(t *testing.T) {
	withOrigins(t, func(w *world) {
		safely := props{"safetyBackup": props{"storage": "nas1"}}
		w.upUsed(one(clonedFrom("debian-12"), rebuilds, safely))
		p := one(clonedFrom("debian-13"), rebuilds, safely)
		w.once("POST vzdump", sim.Fault{FailTask: "No space left on device"})
		w.fails(w.Up(p), "No space left on device")
		w.requireRunsOn("used")
		w.up(p)
		w.requireRunsOn("debian-13")
		backups := w.cluster.Backups()
		require.Len(t, backups, 1)
		assert.Equal(t, "used", backups[0].Disks["scsi0"].Token)
	})
}

func TestARebuildLeavesOutATemplatesDiskThatIsAbsent(t *testing.T) {
	withOrigins(t, func(w *world) {
		w.addTemplate(9020, "with-swap", sim.Guest{}, "scsi3", "cephpool:1")
		w.upUsed(one(clonedFrom("debian-13"), rebuilds))
		w.refused(one(clonedFrom("with-swap"), rebuilds), "List scsi3 in absent")

		p := one(clonedFrom("with-swap"), rebuilds, absent("scsi3"))
		w.up(p)
		w.requireRunsOn("with-swap")
		assert.NotContains(t, w.vm("vm").Config, "scsi3")
		w.end(p)
	})
}

func TestAReplicatedVMIsRebuiltOnlyOnStorageThatReplicates(t *testing.T) {
	simulate(t, withStorages(zfsTank), func(w *world) {
		w.addTemplate(9013, "debian-13", sim.Guest{})
		on := func(storage string) props {
			return disks(props{"scsi0": props{"storage": storage}, "scsi1": props{"storage": "tank", "size": "1G"}})
		}
		w.upUsed(one(clonedFrom("debian-12"), rebuilds, on("cephpool")))
		w.replicate("pve2")
		w.refused(one(clonedFrom("debian-13"), rebuilds, on("cephpool")), "clone: ", "replication job 100-0", "ZFS")
		w.up(one(clonedFrom("debian-13"), rebuilds, on("tank")))
		w.requireRunsOn("debian-13")
		w.destroy()
	})
}

func TestTheRebuildOfAVMThatIsToStartWarnsThatItMayBeRestarted(t *testing.T) {
	withOrigins(t, func(w *world) {
		w.upUsed(one(clonedFrom("debian-12"), rebuilds, props{"powerState": "stopped"}))
		p := one(clonedFrom("broken"), rebuilds, props{"powerState": "running"})
		assert.Contains(t, fmt.Sprint(w.Preview(p).Warnings), "restart with the old disks")
		w.fails(w.Up(p), "The old disks are back")
		w.requireRunsOn("used")
		w.destroy()
	})
}

func TestTheRebuildOfAVMThatAKilledDestroyHasStoppedWarnsThatItMayBeRestarted(t *testing.T) {
	withOrigins(t, func(w *world) {
		w.upUsed(one(clonedFrom("debian-12"), rebuilds))
		w.killAt("POST stop", nil)
		p := one(clonedFrom("broken"), rebuilds)
		assert.Contains(t, fmt.Sprint(w.Preview(p).Warnings), "restart with the old disks")
		w.fails(w.Up(p), "The old disks are back")
		w.requireRunsOn("used")
		w.destroy()
	})
}
