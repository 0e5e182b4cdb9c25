package proxmox_test

import (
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

func disks(slots props) props { return props{"disks": slots} }

func data(more ...props) props {
	return vm(append([]props{{"storage": "cephpool", "size": "2G"}}, more...)...).Inputs
}

// tokens returns what each disk of a VM holds.
func (w *world) tokens(name string) map[string]string {
	tokens := map[string]string{}
	for slot, volume := range w.vm(name).Volumes {
		if !strings.Contains(volume.ID, "cloudinit") && volume.Owner != 0 {
			tokens[slot] = volume.Token
		}
	}
	return tokens
}

func TestAMoveIsLiveAndOptionsCostOneRestart(t *testing.T) {
	simulate(t, sim.Options{Faults: []string{sim.SlowRestart}}, func(w *world) {
		tags := props{"tags": []string{"ha", "terraform"}}
		w.up(one(debian, tags, disks(props{"scsi1": data(props{"discard": true, "ssd": true})})))
		before, tokens := w.vm("vm"), w.tokens("vm")

		moved := data(props{"storage": "local-lvm", "discard": true, "ssd": true})
		assert.Contains(t, w.up(one(debian, tags, disks(props{"scsi1": moved}))).Said(), "move scsi1 from cephpool to local-lvm (live, 2G)")
		assert.Equal(t, before.PID, w.vm("vm").PID, "a move alone causes no restart")

		p := one(debian, tags, disks(props{"scsi1": data(props{"storage": "nas1", "format": "qcow2", "discard": false, "ssd": false, "size": "3G"})}))
		result := w.up(p)
		assert.Equal(t, []string{"disks.scsi1.discard", "disks.scsi1.format", "disks.scsi1.size", "disks.scsi1.ssd", "disks.scsi1.storage"}, result.Paths("vm"))
		assert.Equal(t, []string{"vm: move scsi1 from local-lvm to nas1 (live, 2G), as qcow2", "vm: grow scsi1 from 2G to 3G", "vm: set scsi1", "vm: restart, for: scsi1"}, result.Messages)
		got := w.vm("vm")
		assert.Equal(t, "nas1:100/vm-100-disk-0.qcow2,size=3G", got.Config["scsi1"])
		assert.Equal(t, before.Config["scsi0"], got.Config["scsi0"])
		assert.Equal(t, "ha;terraform", got.Config["tags"])
		assert.Equal(t, 2, got.Boots)
		assert.Equal(t, tokens, w.tokens("vm"))
		assert.Len(t, w.cluster.Volumes(), len(w.found.Volumes)+3, "the old volumes are gone")
		w.end(p)
	})
}

func TestAPendingOptionNeverBringsTheOldVolumeBack(t *testing.T) {
	for name, leavePending := range map[string]func(*world) props{
		"ours": func(w *world) props {
			w.up(one(debian, props{"restart": "never"}, disks(props{"scsi1": data(props{"discard": true})})))
			return props{"discard": true}
		},
		"somebody else's": func(w *world) props {
			w.setByHand(100, "scsi1", w.vm("vm").Config["scsi1"]+",discard=on")
			return props{}
		},
	} {
		for _, restart := range []string{"auto", "never"} {
			t.Run(name+" with restart "+restart, func(t *testing.T) {
				simulate(t, sim.Options{}, func(w *world) {
					w.up(one(debian, disks(props{"scsi1": data()})))
					tokens := w.tokens("vm")
					p := one(debian, props{"restart": restart}, disks(props{"scsi1": data(leavePending(w), props{"storage": "nas1", "size": "3G"})}))
					require.NotEmpty(t, w.vm("vm").Pending["scsi1"])
					w.up(p)
					assert.Equal(t, name == "ours" && restart == "auto", w.vm("vm").Boots == 2)
					w.byHand(http.MethodPost, w.path(100, "/status/reboot"))
					time.Sleep(booted)
					assert.Equal(t, "nas1:100/vm-100-disk-0.raw,discard=on,size=3G", w.vm("vm").Config["scsi1"])
					assert.Equal(t, tokens, w.tokens("vm"))
					w.end(p)
				})
			})
		}
	}
}

func TestAStalePendingVolumeLeftByHandBlocksOurRestart(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian))
		w.setByHand(100, "scsi0", w.vm("vm").Config["scsi0"]+",discard=on")
		w.byHand(http.MethodPost, w.path(100, "/move_disk"), "disk", "scsi0", "storage", "nas1")
		p := one(debian, props{"cores": 4})
		w.refused(p, "would swap nas1:100/vm-100-disk-0.raw", "qm set 100 --revert scsi0")
		w.setByHand(100, "revert", "scsi0")
		w.up(p)
		assert.Contains(t, w.vm("vm").Volumes, "unused0", "the copy that they kept is theirs")
		w.end(p)
	})
}

func TestAShrinkIsRefusedBeforeTheFirstWrite(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, disks(props{"scsi0": props{"size": "20G"}})))
		w.byHand(http.MethodPut, w.path(100, "/resize"), "disk", "scsi0", "size", "30G")
		w.refused(one(debian, props{"cores": 4}, disks(props{"scsi0": props{"size": "20G"}})), "is 20G, but scsi0 already has 30G")
		p := one(debian, disks(props{"scsi0": props{"size": "30G"}}))
		assert.Empty(t, w.writes(func() { w.up(p) }))
		w.end(p)
	})
}

func TestASizeThatTheStorageRoundsUpIsNoDiff(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		for _, size := range []string{"1021M", "2.3G"} {
			w.up(one(debian, disks(props{"scsi1": props{"storage": "local-lvm", "size": size}})))
			w.up(one(debian, props{"description": size}, disks(props{"scsi1": props{"storage": "local-lvm", "size": size}})))
		}
		w.destroy()
	})
}

func TestEFITPMAndCloudInitDrivesMoveWithTheirContents(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		on := func(efi, tpm string) program {
			return one(debian, props{"bios": "ovmf", "efiDisk": props{"storage": efi}, "tpm": props{"storage": tpm}, "cloudInit": props{"storage": efi}})
		}
		w.up(on("local-lvm", "local-lvm"))
		assert.Contains(t, w.vm("vm").Config["efidisk0"], "efitype=4m")
		assert.Contains(t, w.vm("vm").Config["tpmstate0"], "version=v2.0")
		tokens := w.tokens("vm")

		w.up(on("cephpool", "local-lvm"))
		assert.Equal(t, 1, w.vm("vm").Boots)
		assert.Empty(t, w.vm("vm").Pending)
		never := one(on("cephpool", "cephpool")["vm"].Inputs, props{"restart": "never"})
		w.refused(never, "cannot move tpmstate0", "restart: auto")
		assert.Contains(t, w.up(on("cephpool", "cephpool")).Said(), "restart, for: tpmstate0")
		assert.Equal(t, 2, w.vm("vm").Boots)
		assert.Equal(t, tokens, w.tokens("vm"))
		for _, volume := range w.cluster.Volumes() {
			if volume.ID != debianTemplate {
				assert.Equal(t, "cephpool", volume.Storage)
			}
		}
		w.end(on("cephpool", "cephpool"))
	})
}

func TestAddingAnEFIDiskHappensInPlace(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, props{"bios": "ovmf"}))
		tokens := w.tokens("vm")
		p := one(debian, props{"bios": "ovmf", "efiDisk": props{"storage": "local-lvm"}})
		result := w.up(p)
		assert.Equal(t, "update", result.Ops["vm"])
		assert.Contains(t, result.Said(), "restart, for: efidisk0")
		assert.Subset(t, w.tokens("vm"), tokens)
		assert.Contains(t, w.tokens("vm"), "efidisk0")
		w.refused(one(p["vm"].Inputs, props{"efiDisk": props{"type": "2m"}}), "efiDisk.type: is fixed")
		w.end(p)
	})
}

func TestARemovedDiskIsKeptAndComesBack(t *testing.T) {
	for _, slot := range []string{"scsi7", "sata1"} {
		t.Run(slot, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				all := one(debian, disks(props{slot: data(), "scsi8": data(props{"size": "3G"})}))
				w.up(all)
				tokens, volume := w.tokens("vm"), w.vm("vm").Volumes[slot].ID
				result := w.up(one(debian, disks(props{"scsi8": data(props{"size": "3G"})})))
				assert.Equal(t, []string{"disks." + slot}, result.Paths("vm"))
				assert.Contains(t, result.Said(), "detach "+slot+", and keep its data in "+volume)
				assert.Equal(t, slot == "sata1", strings.Contains(result.Said(), "restart"))
				assert.NotContains(t, w.vm("vm").Config, slot)
				assert.Equal(t, props{slot: volume}, w.Output("vm", "keptVolumes"))

				p := one(debian, disks(props{slot: data(props{"size": "5G", "serial": "a b,c"}), "scsi8": data(props{"size": "3G"})}))
				w.up(p)
				assert.Equal(t, tokens, w.tokens("vm"))
				assert.Equal(t, 5*sim.GiB, w.vm("vm").Volumes[slot].Size)
				assert.Empty(t, w.Output("vm", "keptVolumes"))
				w.up(one(debian))
				assert.Len(t, w.Output("vm", "keptVolumes"), 2)
				w.end(one(debian))
			})
		})
	}
}

func TestAKeptVolumeThatIsLargerThanDeclaredIsRefusedBeforeItComesBack(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, disks(props{"scsi1": data()})))
		w.up(one(debian))
		w.refused(one(debian, disks(props{"scsi1": data(props{"size": "1G"})})), "is 1G, but scsi1 already has 2G")
		p := one(debian, disks(props{"scsi1": data(props{"storage": "nas1"})}))
		assert.Contains(t, w.up(p).Said(), "move scsi1 from cephpool to nas1")
		w.end(p)
	})
}

func TestARemovedDisksDataIsDeletedOnlyWhenAsked(t *testing.T) {
	simulate(t, sim.Options{Faults: []string{sim.FlakyFree}}, func(w *world) {
		deleting := props{"removedDisks": "delete"}
		w.up(one(debian, disks(props{"scsi2": data()})))
		token := w.tokens("vm")["scsi2"]
		assert.Contains(t, w.up(one(debian, deleting)).Said(), "delete the data of scsi2")
		assert.Len(t, w.cluster.Volumes(), len(w.found.Volumes)+2)
		p := one(debian, deleting, disks(props{"scsi2": data()}))
		w.up(p)
		assert.NotEqual(t, token, w.tokens("vm")["scsi2"])
		w.end(p)
	})
}

func TestGrowingADiskIsOneResizeAndNoOtherWrite(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		require.NoError(t, w.cluster.AddVolume(sim.VolumeSpec{ID: "nas1:iso/installer.iso"}))
		w.keep()
		sized := func(size string) program {
			return one(debian, disks(props{"scsi1": data(props{"size": size})}),
				props{"cdroms": props{"ide2": props{"iso": "nas1:iso/installer.iso"}}, "bootOrder": []string{"scsi0", "ide2"}})
		}
		w.up(sized("2000G"))
		assert.Equal(t, []string{"PUT resize"}, routes(w.writes(func() { w.up(sized("2400G")) })))
		w.end(sized("2400G"))
	})
}

func TestAMoveThatDoesNotFinishLeavesTheVMRunningOnItsOldDisk(t *testing.T) {
	for name, c := range map[string]struct {
		stage func(*world)
		want  string
	}{
		"fails":     {func(w *world) { w.once("POST move_disk", sim.Fault{FailTask: "No space left on device"}) }, "No space left"},
		"cancelled": {func(w *world) { w.once("POST move_disk", sim.Fault{}, after(3*time.Second, w.Interrupt)) }, "interrupted"},
		"no room":   {func(w *world) { require.NoError(w.t, w.cluster.SetStorage("", "nas1", sim.StorageState{Full: true})) }, "has 0.0M free"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.up(one(debian, disks(props{"scsi0": props{"size": "100G"}})))
				before, volumes := w.vm("vm"), w.cluster.Volumes()
				c.stage(w)
				time.Sleep(booted)
				p := one(debian, disks(props{"scsi0": props{"size": "100G", "storage": "nas1"}}))
				limit := time.Hour
				if name == "cancelled" {
					limit = 8 * time.Second
				}
				assert.Less(t, timed(func() { w.fails(w.Up(p), c.want) }), limit)
				assert.Equal(t, before.PID, w.vm("vm").PID)
				assert.Equal(t, before.Config, w.vm("vm").Config)
				assert.Equal(t, volumes, w.cluster.Volumes())
				assert.Equal(t, "cephpool", w.Output("vm", "disks.scsi0.storage"))
				assert.Equal(t, before.Volumes["scsi0"].ID, w.Output("vm", "volumes.scsi0"))

				require.NoError(t, w.cluster.SetStorage("", "nas1", sim.StorageState{}))
				assert.Contains(t, strings.Join(w.up(p).Statuses, "\n"), "transferred")
				w.end(p)
			})
		})
	}
}

func TestSnapshotsAreAccountedForBeforeAnyWrite(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, disks(props{"scsi1": data()})))
		w.byHand(http.MethodPost, w.path(100, "/snapshot"), "snapname", "nightly")
		w.refused(one(debian, props{"cores": 4}, disks(props{"scsi1": data(props{"storage": "nas1"})})), `snapshot "nightly" uses it`)
		w.refused(one(debian, props{"removedDisks": "delete"}), `snapshot "nightly" uses it`, "removedDisks: keep")
		w.up(one(debian))
		w.end(one(debian))
	})
}

// branchOff takes a snapshot after a change, and goes back to before both. The VM's config then has no trace of any snapshot.
func (w *world) branchOff(vmid int, name string, change func()) {
	w.byHand(http.MethodPost, w.path(vmid, "/snapshot"), "snapname", "fork")
	change()
	w.byHand(http.MethodPost, w.path(vmid, "/snapshot"), "snapname", name)
	w.byHand(http.MethodPost, w.path(vmid, "/snapshot/fork/rollback"))
	w.byHand(http.MethodDelete, w.path(vmid, "/snapshot/fork"))
	require.NotContains(w.t, w.guest(vmid).Config, "parent")
}

func TestASnapshotOnAnotherBranchCountsToo(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian))
		w.branchOff(100, "trial", func() { w.setByHand(100, "scsi4", "cephpool:1") })
		w.refused(one(debian, disks(props{"scsi0": props{"storage": "nas1"}})), `snapshot "trial" uses it`)
		w.destroy()
	})
}

func TestAProtectedVMsDiskMovesButIsNotRemoved(t *testing.T) {
	simulate(t, sim.Options{Faults: []string{sim.FlakyFree}}, func(w *world) {
		protected := props{"protection": true}
		w.up(one(debian, protected, disks(props{"scsi1": data()})))
		w.up(one(debian, protected, disks(props{"scsi1": data(props{"storage": "nas1"})})))
		assert.Len(t, w.cluster.Volumes(), len(w.found.Volumes)+3)
		w.refused(one(debian, protected), "while the VM is protected")
		w.up(one(debian, props{"removedDisks": "delete"}))
		w.end(one(debian, props{"removedDisks": "delete"}))
	})
}

func TestAMoveThatProxmoxRefusesLiveIsMadeOffline(t *testing.T) {
	spec := sim.DefaultSpec()
	spec.Storages = append(spec.Storages, sim.StorageSpec{Name: "san", Type: "lvm", Shared: true})
	simulate(t, sim.Options{Version: "8.4", Spec: spec}, func(w *world) {
		w.up(one(blank))
		p := one(blank, disks(props{"scsi0": props{"storage": "san", "size": "4G"}}))
		assert.Contains(t, w.up(p).Said(), "move scsi0 from cephpool to san (offline, 4G)")
		assert.Equal(t, 2, w.vm("vm").Boots)
		w.end(p)
	})
}

func TestADiskFromAnImageBootsAndIgnoresALaterImage(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		from := func(url, size string) program {
			return program{
				"image": {Type: "virt:proxmox:Image", Inputs: props{"storage": "nas1", "url": url}},
				"vm": vm(props{"nics": props{"net0": props{"bridge": "vmbr0", "ipv4": "dhcp"}}}, disks(props{
					"scsi0": data(), "virtio0": props{"storage": "local-lvm", "size": size, "image": pt.Ref{Resource: "image", Output: "volume"}},
				})),
			}
		}
		w.fails(w.Up(from("https://images.test/debian-12.qcow2", "1G")), "is 1G, but the image has 3G")
		w.up(from("https://images.test/debian-12.qcow2", "20G"))
		got := w.vm("vm")
		assert.Subset(t, got.Config, pairs("boot", "order=virtio0;net0", "serial0", "socket"))
		assert.Contains(t, got.Config["ide2"], "cloudinit")
		assert.Equal(t, 20*sim.GiB, got.Volumes["virtio0"].Size)

		p := from("https://images.test/debian-13.qcow2", "20G")
		assert.Contains(t, w.up(p).Said(), "leave virtio0 as it is")
		assert.Equal(t, got.Volumes, w.vm("vm").Volumes)
		w.end(p)
	})
}

func TestATemplateIsClonedInItsOwnStackAndDestroyedLast(t *testing.T) {
	for name, origin := range map[string]props{
		"by VMID": {"vmId": pt.Ref{Resource: "golden", Output: "vmId"}, "linked": true},
		"by name": {"name": pt.Ref{Resource: "golden", Output: "name"}, "linked": true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				golden := vm(blank, props{"isTemplate": true, "cloudInit": props{"user": "admin"}})
				p := fleet(3, props{"clone": origin})
				p["golden"] = golden
				w.up(p)
				assert.Equal(t, "1", w.vm("golden").Config["template"])
				assert.Zero(t, w.vm("golden").Boots)
				assert.Equal(t, "admin", w.vm("vm02").Config["ciuser"])

				change := func(inputs props) program {
					changed := maps.Clone(p)
					changed["golden"] = vm(golden.Inputs, inputs)
					return changed
				}
				w.refused(change(props{"isTemplate": false}), "cannot become a VM again")
				w.refused(change(disks(props{"scsi0": props{"size": "9G"}})), "can neither move nor grow")
				w.up(change(props{"cores": 4}))
				w.end(change(props{"cores": 4}))
			})
		})
	}
}

func TestATemplateWithAStrangersLinkedCloneIsLeftWhole(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(blank, props{"isTemplate": true, "cloudInit": props{}}))
		w.byHand(http.MethodPost, w.path(100, "/clone"), "newid", "200")
		assert.Empty(t, w.writes(func() { w.fails(w.Destroy(), "linked clones", "VM 200") }))
		w.destroyByHand(200)
		w.destroy()
	})
}

func TestADeclaredDiskWhoseVolumeIsGoneIsNoMatchForItsProgram(t *testing.T) {
	for _, storage := range []string{"nas1", "cephpool", "local-lvm"} {
		t.Run(storage, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				p := one(debian, props{"powerState": "stopped"}, disks(props{"scsi1": data(props{"storage": storage})}))
				w.up(p)
				volume := w.vm("vm").Volumes["scsi1"].ID
				w.byHand(http.MethodDelete, "/nodes/pve1/storage/"+storage+"/content/"+volume)

				assert.Contains(t, w.Refresh().Said(), volume+" of VM 100 (vm) is not on its storage")
				w.refused(p, "disks.scsi1", "is not on its storage", "detach scsi1")

				w.setByHand(100, "delete", "scsi1")
				require.NoError(t, w.Refresh().Err())
				assert.Contains(t, w.up(p).Said(), "gets a new disk")
				assert.Contains(t, w.vm("vm").Volumes, "scsi1")
				w.end(p)
			})
		})
	}
}

func TestAnUndeclaredDiskWhoseVolumeIsGoneOnlyDrawsAWarning(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(debian, props{"powerState": "stopped"})
		w.up(p)
		w.byHand(http.MethodDelete, "/nodes/pve1/storage/cephpool/content/"+w.vm("vm").Volumes["scsi0"].ID)
		assert.Contains(t, w.Refresh().Said(), "is not on its storage")
		assert.Empty(t, w.MustUp(p).Ops)
		w.destroy()
	})
}
