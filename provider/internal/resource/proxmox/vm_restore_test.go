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

func from(backup string, more ...props) props {
	return props{"restore": vm(append(more, props{"backup": backup})...).Inputs}
}

var sameIdentity = props{"keepIdentity": true}

// The stocked cluster has these two empty backups.
const (
	stockedBackup      = "nas1:backup/vzdump-qemu-555-2020_01_01-02_00_00.vma.zst"
	otherStockedBackup = "nas1:backup/vzdump-qemu-555-2020_01_02-02_00_00.vma.zst"
)

func restoreCases() []inputCase {
	return append([]inputCase{
		inputWith("restore", "", props{"backup": stockedBackup}, "", props{"backup": otherStockedBackup}, ""),
		inputWith("restore.backup", "", stockedBackup, "", otherStockedBackup, "").needed(),
	}, beside(list{"restore.backup", stockedBackup},
		inputWith("restore.storage", "", "nas1", "", "local", "").created(),
		inputWith("restore.keepIdentity", "", true, "", false, "").created())...)
}

// backedUpBystander returns the backup of a VM that a destroy must leave, with "precious" on its disk.
func (w *world) backedUpBystander(storage string, config ...string) string {
	w.addBystander(append([]string{"net0", "virtio,bridge=vmbr0"}, config...)...)
	require.NoError(w.t, w.cluster.Write(bystander, "scsi0", "precious"))
	backup := w.backUpByHand(bystander, storage)
	w.keep()
	return backup
}

// loseByHand destroys a VM as an operator would.
func (w *world) loseByHand(vmid int) {
	require.NoError(w.t, w.cluster.PowerOff(vmid))
	w.byHand(http.MethodDelete, w.path(vmid, ""))
}

func TestARestoredVMHasTheDataAndAnIdentityOfItsOwn(t *testing.T) {
	onEachBackupStorage(t, func(t *testing.T, w *world, storage string) {
		backup := w.backedUpBystander(storage, "cores", "3", "description", "100% ours: é")
		original := w.guest(bystander)
		require.NoError(t, w.cluster.Write(bystander, "scsi0", "later"))
		p := one(from(backup), props{"memory": "1G"})
		assert.Empty(t, w.Preview(p).Warnings)
		result := w.up(p)
		assert.Empty(t, result.Warnings)
		assert.Contains(t, strings.Join(result.Statuses, "\n"), "progress ")
		restored := w.vm("vm")
		assert.Equal(t, "precious", restored.Volumes["scsi0"].Token)
		assert.Equal(t, "running", restored.Status)
		assert.Subset(t, restored.Config, pairs("name", "vm", "cores", "3", "memory", "1024", "description", "100% ours: é"))
		assert.NotEqual(t, original.Config["smbios1"], restored.Config["smbios1"])
		assert.NotEqual(t, original.Config["net0"], restored.Config["net0"])
		assert.Equal(t, "later", w.guest(bystander).Volumes["scsi0"].Token)

		w.up(one(from(backup), props{"cores": 1}))
		w.up(one(from(backup)))
		assert.Equal(t, "3", w.vm("vm").Config["cores"], "a dropped input goes back to the backup's value")
		assert.Empty(t, w.writes(func() { w.up(one(props{"clone": props{"name": "debian-12"}})) }))
		w.destroy()
	})
}

func TestARestoreGoesToTheDeclaredNodeAndStorage(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		backup := w.backedUpBystander("local")
		p := program{
			"far":   vm(from(backup, props{"storage": "nas1"}), props{"node": "pve3"}),
			"grown": vm(from(backup), disks(props{"scsi0": props{"storage": "local-lvm", "size": "8G"}})),
		}
		assert.Empty(t, w.Preview(p).Warnings)
		assert.NotContains(t, routes(w.writes(func() { w.up(p) })), "POST move_disk")
		far, grown := w.vm("far"), w.vm("grown")
		assert.Equal(t, []any{"pve3", "nas1", "precious"}, []any{far.Node, far.Volumes["scsi0"].Storage, far.Volumes["scsi0"].Token})
		assert.Equal(t, []any{w.guest(bystander).Node, 8 * sim.GiB, "precious"}, []any{grown.Node, grown.Volumes["scsi0"].Size, grown.Volumes["scsi0"].Token})
		w.end(p)
	})
}

func TestARestoreThatCouldNotWorkIsRefusedBeforeAnyWrite(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		backup := w.backedUpBystander("nas1")
		w.refused(one(from("vzdump-qemu-200.vma")), "restore.backup: ", "getBackups")
		w.refused(one(from(backup), debian), "clone", "restore")
		w.refused(one(from(backup, props{"storage": "nas2"})), "restore.storage: ", `Did you mean "nas1"`)
		w.refused(one(from(backup), disks(props{"scsi0": props{"size": "1G"}})), "disks never shrink")
		w.refused(one(from(backup), disks(props{"scsi0": props{"image": "nas1:import/a.qcow2"}})), "gets scsi0 from its backup")
		w.refused(one(from(backup, sameIdentity)), "restore.keepIdentity: VM 200 (bystander) on pve1 still has the UUID")
		w.setByHand(bystander, "smbios1", "uuid=11111111-2222-3333-4444-555555555555")
		require.NoError(t, w.cluster.PowerOff(bystander))
		w.setByHand(bystander, "cores", "2")
		w.refused(one(from(backup, sameIdentity)), "still has the MAC address")

		require.NoError(t, w.cluster.AddVolume(sim.VolumeSpec{ID: "nas1:300/vm-300-disk-0.raw", Size: sim.GiB}))
		w.refused(one(from(backup), props{"vmId": 300}), "left nas1:300/vm-300-disk-0.raw behind")
		for phrase, p := range map[string]program{
			"no node that is online lists": one(from(stockedBackup)), "200 is taken": one(from(backup), props{"vmId": bystander}),
		} {
			assert.Contains(t, w.Preview(p).Said(), phrase)
			assert.Empty(t, w.writes(func() { w.fails(w.Up(p), phrase) }))
		}
		require.NoError(t, w.cluster.SetNodeDown("pve1", true))
		w.refused(one(from(backup, sameIdentity), props{"node": "pve2"}), "cannot tell whether the original still exists as VM 200")
	})
}

func TestAFailedRestoreLeavesNoStub(t *testing.T) {
	for name, fault := range map[string]sim.Fault{
		"it fails": {FailTask: "short vma extent"}, "its reply is lost too": {FailTask: "short vma extent", LoseReply: true}, "its worker is killed": {KillTask: true},
	} {
		t.Run(name, func(t *testing.T) {
			onEachBackupStorage(t, func(t *testing.T, w *world, storage string) {
				p := one(from(w.backedUpBystander(storage)))
				w.once("POST qemu", fault)
				result := w.Up(p)
				if fault.KillTask && storage == "pbs" {
					w.fails(result, "qm unlock 100; qm destroy 100")
					return
				}
				w.fails(result, "could not restore")
				assert.Empty(t, w.Names())
				assert.Equal(t, w.found, w.cluster.Inventory())
			})
		})
	}
}

func TestARestoreThatFailsAfterItsRunHasEndedIsClearedByTheNext(t *testing.T) {
	for name, stop := range map[string]func(*world){"kill": (*world).Kill, "Ctrl-C": (*world).Interrupt} {
		for _, inputs := range []props{nil, {"vmId": 120}} {
			for storage, pause := range map[string]time.Duration{"nas1": 0, "local": time.Hour, "pbs": 0} {
				t.Run(fmt.Sprint(name, inputs, storage), func(t *testing.T) {
					simulate(t, withBackupServer(), func(w *world) {
						p := one(from(w.backedUpBystander(storage)), inputs)
						w.once("POST qemu", sim.Fault{FailTask: "short vma extent"}, after(100*time.Millisecond, func() { stop(w) }))
						require.Error(t, w.Up(p).Err())
						time.Sleep(pause)
						require.Len(t, w.cluster.VMs(), 3)
						assert.NotContains(t, w.Preview(p).Said(), "by hand")
						w.up(p)
						assert.Len(t, w.cluster.VMs(), 3)
						assert.Equal(t, "precious", w.vm("vm").Volumes["scsi0"].Token)
						w.end(p)
					})
				})
			}
		}
	}
}

func TestADestroyWaitsForAnInterruptedRestore(t *testing.T) {
	for _, fault := range []sim.Fault{{}, {FailTask: "short vma extent"}} {
		onEachBackupStorage(t, func(t *testing.T, w *world, storage string) {
			p := one(from(w.backedUpBystander(storage)))
			w.once("POST qemu", fault, after(100*time.Millisecond, w.Interrupt))
			require.Error(t, w.Up(p).Err())
			require.NotEmpty(t, w.Names())
			w.destroy()
		})
	}
}

func TestSomebodyElsesFailedRestoreIsLeftAlone(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		backup := w.backedUpBystander("nas1")
		_, err := w.cluster.DoAs(sim.AdminUser, http.MethodPost, "/nodes/pve1/qemu", pairs("vmid", "120", "archive", backup, "storage", "nope"))
		require.Error(t, err)
		w.keep()
		w.fails(w.Up(one(from(backup), props{"vmId": 120})), "120 is taken")
		assert.Contains(t, w.up(one(from(backup))).Said(), "VM 120 on pve1 is empty")
		w.destroy()
	})
}

func TestOurMarksInABackupMeanNothingToItsCopy(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		backup := w.backedUpBystander("nas1", "tags", "pulumi-restarting.0a1b2c3d;web", "scsi1", "cephpool:1,backup=0", "protection", "1", "description",
			"theirs\n\npulumi-virt: unfinished destroy running scsi0 scsi1\npulumi-virt: restart fallback memory=64\npulumi-virt: unfinished create 0123456789abcdef-200")
		p := one(from(backup), resting, props{"protection": false})
		result := w.up(p)
		assert.Empty(t, result.Warnings)
		assert.Contains(t, result.Said(), "the data of scsi1 is not in the backup")
		assert.Subset(t, w.vm("vm").Config, pairs("tags", "web", "description", "theirs"))
		assert.Zero(t, w.vm("vm").Boots)
		w.end(p)
	})
}

func TestTheBackupOfADisksHolderIsRefused(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(program{"data": standalone()})
		w.refused(program{"data": standalone(), "vm": vm(from(w.backUpByHand(w.holder().ID, "nas1")))}, "the backup of a Disk's holder")
	})
}

func TestARestoredVMGetsASeedOfItsOwnAndLeavesTheOriginals(t *testing.T) {
	custom := cloudInit(props{"user": "admin", "userData": "#cloud-config\npackages: [vim]\n"})
	for name, c := range map[string]struct {
		inputs props
		drive  string
	}{
		"user data": {custom, "iso/virt-seed-101-"}, "plain fields": {cloudInit(props{"user": "ops"}), "vm-101-cloudinit"}, "no inputs": {nil, "vm-101-cloudinit"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				const installer = "nas1:iso/installer.iso"
				require.NoError(t, w.cluster.AddVolume(sim.VolumeSpec{ID: installer}))
				p := program{"original": vm(debian, custom, props{"cdroms": props{"ide3": props{"iso": installer}}})}
				w.up(p)
				seed, backup := w.seeds()[0], w.backUpByHand(100, "nas1")
				w.byHand(http.MethodDelete, "/nodes/pve1/storage/nas1/content/"+installer)

				p["copy"] = vm(from(backup), c.inputs)
				assert.Empty(t, w.Preview(p).Warnings)
				w.up(p)
				restored := w.vm("copy")
				assert.Equal(t, "running", restored.Status)
				assert.Contains(t, restored.Config["ide0"], c.drive)
				assert.Equal(t, "none,media=cdrom", restored.Config["ide3"])
				assert.Equal(t, w.vm("original").Config["boot"], restored.Config["boot"])
				delete(p, "copy")
				require.NoError(t, w.Up(p).Err())
				assert.Equal(t, []sim.Volume{seed}, w.seeds())
			})
		})
	}
}

func TestTheCopyOfADiskIsNeverTakenForTheDisk(t *testing.T) {
	for choice, want := range map[string]string{"detach": "today", "adopt": "backed up"} {
		t.Run(choice, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.up(program{"data": standalone(), "vm": user("scsi1")})
				require.NoError(t, w.cluster.Write(w.id("vm"), "scsi1", "backed up"))
				backup := w.backUpByHand(w.id("vm"), "nas1")
				require.NoError(t, w.cluster.Write(w.id("vm"), "scsi1", "today"))
				w.up(program{"data": standalone()})
				restored := func(slot string, onCopy any) program {
					disk := props{"diskId": pt.Ref{Resource: "data", Output: "id"}, "onDiskCopy": onCopy}
					return program{"data": standalone(), "vm": vm(from(backup), disks(props{slot: disk}), props{"removedDisks": "delete"})}
				}
				w.refused(restored("scsi1", nil), "disks.scsi1: the backup has data for scsi1", "onDiskCopy: detach")
				w.refused(restored("scsi2", nil), "the backup has a copy of this Disk at scsi1")

				p := restored("scsi1", choice)
				w.MustUp(p)
				require.NoError(t, w.Refresh().Err())
				w.RequireSettled(p)
				assert.Equal(t, want, w.content())
				assert.Equal(t, w.Output("data", "volume"), w.vm("vm").Volumes["scsi1"].ID)
				assert.Equal(t, 1, w.vm("vm").Boots)
				var all []string
				for _, volume := range w.cluster.Volumes() {
					all = append(all, volume.Token)
				}
				assert.Subset(t, all, []string{"today", "backed up"})
				w.up(program{"data": standalone()})
				assert.Equal(t, want, w.content())
			})
		})
	}
}

func TestAVMThatIsRestoredWithItsIdentityIsNotDeletedForTheOriginal(t *testing.T) {
	for _, inTwoRuns := range []bool{false, true} {
		simulate(t, sim.Options{}, func(w *world) {
			w.up(program{"old": vm(blank)})
			require.NoError(t, w.cluster.Write(100, "scsi0", "precious"))
			original, backup := w.vm("old"), w.backUpByHand(100, "nas1")
			w.loseByHand(100)
			p := program{"new": vm(from(backup, sameIdentity))}
			if inTwoRuns {
				require.NoError(t, w.Up(p, "new").Err())
			}
			w.up(p)
			restored := w.vm("new")
			assert.Equal(t, []any{100, original.Config["smbios1"], original.Config["net0"], "precious"},
				[]any{restored.ID, restored.Config["smbios1"], restored.Config["net0"], restored.Volumes["scsi0"].Token})
			require.NoError(t, w.Destroy().Err())
			assert.Len(t, w.cluster.VMs(), 1)
		})
	}
}

func TestAVMIsRolledBackByReplacingItFromItsBackup(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(blank))
		require.NoError(t, w.cluster.Write(100, "scsi0", "good"))
		mac, backup := w.vm("vm").Config["net0"], w.backUpByHand(100, "nas1")
		require.NoError(t, w.cluster.Write(100, "scsi0", "bad"))
		replacing := func(backup string) program {
			r := vm(blank, from(backup, sameIdentity))
			r.ReplaceOnChanges = []string{"restore"}
			return program{"vm": r}
		}
		w.refused(replacing(stockedBackup), "nothing was deleted", "no node that is online lists")
		w.up(replacing(backup))
		assert.Equal(t, []string{"good", mac}, []string{w.vm("vm").Volumes["scsi0"].Token, w.vm("vm").Config["net0"]})
		assert.Len(t, w.cluster.VMs(), 2)
	})
}

func TestARestoreWarnsOfAnAddressThatItsOriginalRunsWith(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		backup := w.backedUpBystander("nas1", "ide2", "cephpool:cloudinit", "ipconfig0", "ip=10.0.0.5/24")
		assert.Contains(t, w.Preview(one(from(backup))).Said(), "VM 200 (bystander) runs with 10.0.0.5")
		assert.Empty(t, w.Preview(one(from(backup), resting)).Warnings)
		assert.Empty(t, w.Preview(one(from(backup), props{"nics": props{"net0": props{"ipv4": "10.0.0.6/24"}}})).Warnings)
	})
}

func TestARestoreWarnsOfAJobThatKnowsItsOriginalByAnotherVMID(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		backup := w.backedUpBystander("nas1")
		w.theirJobsWith(bystander)
		assert.Empty(t, w.Preview(one(from(backup))).Warnings, "the original is still backed up")
		w.loseByHand(bystander)
		warnings := w.Preview(one(from(backup))).Warnings["vm"]
		require.Len(t, warnings, 2)
		assert.Contains(t, warnings[0], "backup job alone knows the backup's guest as 200")
		assert.Empty(t, w.up(one(from(backup), props{"vmId": bystander})).Warnings)
		w.requireTheirJobsWith(bystander)
	})
}

func TestARestoredVMsFirstCloneIsNotSaidToBringFreshDisks(t *testing.T) {
	withOrigins(t, func(w *world) {
		w.up(one(from(w.backedUpBystander("nas1", "agent", "1")), props{"node": "pve1"}))
		said := w.Preview(one(clonedFrom("debian-12"))).Said()
		assert.Contains(t, said, "counts as its origin")
		assert.NotContains(t, said, "set rebuild: auto")
	})
}

func TestARestoredVMStartsThoughItsISOIsDeletedAtTheLastMoment(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		const installer = "nas1:iso/installer.iso"
		require.NoError(t, w.cluster.AddVolume(sim.VolumeSpec{ID: installer}))
		p := one(from(w.backedUpBystander("nas1", "ide3", installer+",media=cdrom")))
		w.once("POST start", sim.Fault{}, func() { w.byHand(http.MethodDelete, "/nodes/pve1/storage/nas1/content/"+installer) })
		assert.Contains(t, w.up(p).Said(), "empty ide3")
		assert.Equal(t, "running", w.vm("vm").Status)
	})
}

func TestARestoredVMIsRebuiltOnlyOnceItsOriginIsKnownAndChanges(t *testing.T) {
	for name, origin := range map[string]func(string) props{"clone": clonedFrom, "image": filledFrom} {
		t.Run(name, func(t *testing.T) {
			withOrigins(t, func(w *world) {
				backup := w.backedUpBystander("nas1", "agent", "1", "scsi1", "cephpool:1")
				w.up(one(from(backup), rebuilds, props{"node": "pve1"}))
				require.NoError(t, w.cluster.Write(w.id("vm"), "scsi1", "data"))
				w.up(one(from(backup), rebuilds, props{"node": "pve1", "cores": 2}))
				first := one(origin("debian-12"), rebuilds)
				for _, result := range []pt.Result{w.Preview(first), w.up(first)} {
					assert.Regexp(t, "nothing tells what .* was made from. .*debian-12.* counts as its origin", result.Said())
					assert.NotContains(t, fmt.Sprint(result.Warnings), "origin")
				}
				assert.Equal(t, map[string]string{"scsi0": "precious", "scsi1": "data"}, w.tokens("vm"))
				assert.NotContains(t, w.up(one(origin("debian-13"), rebuilds)).Said(), "counts as its origin")
				assert.Equal(t, map[string]string{"scsi0": "debian-13", "scsi1": "data"}, w.tokens("vm"))
				w.destroy()
			})
		})
	}
}
