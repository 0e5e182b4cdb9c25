package proxmox_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const (
	firstLUN  = "san:0.0.1.scsi-36001405aaaa"
	secondLUN = "san:0.0.2.scsi-36001405bbbb"
	// The volumes of VMIDs that no guest has.
	sharedOrphan = "cephpool:vm-100-disk-7"
	localOrphan  = "local-lvm:vm-555-disk-0"
)

// withVolumes runs a test on a cluster that has these volumes. A destroy must leave them all.
func withVolumes(t *testing.T, test func(*world)) {
	spec := sim.DefaultSpec()
	spec.Storages = append(spec.Storages, sim.StorageSpec{Name: "san", Type: "iscsi"})
	spec.Volumes = append(spec.Volumes, sim.VolumeSpec{ID: firstLUN, Size: sim.GiB}, sim.VolumeSpec{ID: secondLUN, Size: 2 * sim.GiB},
		sim.VolumeSpec{ID: sharedOrphan, Size: sim.GiB}, sim.VolumeSpec{ID: localOrphan, Node: "pve2", Size: sim.GiB})
	simulate(t, sim.Options{Spec: spec}, test)
}

func attaching(slot string, volume any) props { return disks(props{slot: props{"volume": volume}}) }

func TestAnExistingVolumeIsAttachedChangedAndDroppedButNeverFreed(t *testing.T) {
	for _, removed := range []string{"keep", "delete"} {
		for slot, boots := range map[string]int{"scsi1": 1, "sata1": 3} {
			t.Run(removed+" "+slot, func(t *testing.T) {
				withVolumes(t, func(w *world) {
					policy := props{"removedDisks": removed}
					first := one(debian, policy, disks(props{slot: props{"volume": firstLUN, "serial": "lun"}}))
					assert.NotContains(t, w.Preview(first).Said(), "will stop")
					w.up(first)
					assert.Equal(t, firstLUN+",serial=lun,size=1G", w.vm("vm").Config[slot])
					assert.Equal(t, firstLUN, w.Output("vm", "volumes."+slot))

					w.up(one(debian, policy, attaching(slot, secondLUN)))
					assert.Equal(t, secondLUN+",size=2G", w.vm("vm").Config[slot])

					w.up(one(debian, policy))
					assert.NotContains(t, w.vm("vm").Config, slot)
					assert.NotContains(t, w.vm("vm").Config, "unused0")
					assert.Equal(t, boots, w.vm("vm").Boots)
					w.end(one(debian, policy))
				})
			})
		}
	}
}

func TestANewVMAvoidsTheVMIDThatItsVolumeBelongsTo(t *testing.T) {
	withVolumes(t, func(w *world) {
		inputs := props{"node": "pve1", "disks": props{"scsi0": props{"volume": sharedOrphan}}}
		w.refused(one(inputs, props{"vmId": 100}), "disks.scsi0.volume", "would free it with that VM")
		w.up(one(inputs))
		assert.Equal(t, 101, w.id("vm"))
		assert.Equal(t, "order=scsi0", w.vm("vm").Config["boot"])
		w.end(one(inputs))
	})
}

func TestCompanionVolumesAreNotPutBesideALUN(t *testing.T) {
	withVolumes(t, func(w *world) {
		p := one(props{"node": "pve1", "bios": "ovmf", "efiDisk": props{}}, cloudInit(props{"user": "admin"}),
			disks(props{"scsi0": props{"volume": firstLUN}, "scsi1": props{"storage": "nas1", "size": "1G"}}))
		w.up(p)
		assert.Regexp(t, "^nas1:", w.vm("vm").Config["efidisk0"])
		w.end(p)
	})
}

func TestMistakesAboutAVolumeAreRefusedBeforeAnyChange(t *testing.T) {
	withVolumes(t, func(w *world) {
		for _, other := range []props{{"storage": "san"}, {"size": "2G"}, {"format": "raw"}, {"image": "nas1:import/a.qcow2"}, {"hostPath": "/dev/sdb"}, {"diskId": "105-1a2b3c4d"}} {
			w.refused(one(debian, disks(props{"scsi1": mergedInputs(other, props{"volume": firstLUN})})), "cannot be combined with")
		}
		for volume, want := range map[string]string{
			"/dev/sdb": "Name a volume with its storage", "local-lvm:8": "is no disk's volume", "local:iso/a.iso": "is no disk's volume",
			"cephpool:vm-9000-cloudinit": "is no disk's volume", "nosuch:vm-5-disk-0": "nosuch",
		} {
			w.refused(one(debian, attaching("scsi1", volume)), "disks.scsi1.volume", want)
		}
		w.refused(one(debian, disks(props{"scsi1": props{"volume": firstLUN}, "scsi2": props{"volume": firstLUN}})), "is also in slot scsi1")
		w.refused(one(debian, attaching("scsi0", firstLUN)), "the clone gets scsi0 from its template")
		w.refused(one(debian, props{"isTemplate": true}, attaching("scsi1", firstLUN)), "a template cannot have an existing volume")
	})
}

func TestAMissingVolumeWarnsInPreviewAndStopsTheUpdate(t *testing.T) {
	withVolumes(t, func(w *world) {
		w.up(one(debian))
		for _, volume := range []string{"san:0.0.9.scsi-none", localOrphan} {
			p := one(debian, props{"cores": 4}, attaching("scsi1", volume))
			assert.Contains(t, w.Preview(p).Said(), "node pve1 does not list "+volume)
			assert.Empty(t, w.writes(func() { w.fails(w.Up(p), "disks.scsi1.volume", "does not list") }))
		}
	})
}

func TestAnExistingVolumeIsNeitherGrownNorMoved(t *testing.T) {
	withVolumes(t, func(w *world) {
		w.up(one(debian, attaching("scsi1", firstLUN)))
		for _, disk := range []props{{"storage": "cephpool", "size": "1G"}, {"storage": "san", "size": "2G"}} {
			w.refused(one(debian, disks(props{"scsi1": disk})), "is neither moved nor grown")
		}
	})
}

func TestTheVolumeOfADiskOrOfAReplacedVMIsRefused(t *testing.T) {
	withVolumes(t, func(w *world) {
		w.up(program{"data": standalone(), "vm": vm(debian, props{"vmId": 200})})
		naming := func(vmid int, volume any) program {
			return program{"data": standalone(), "vm": vm(debian, props{"vmId": vmid}, attaching("scsi1", volume))}
		}
		w.refused(naming(200, w.Output("data", "volume")), "Attach it with diskId")
		w.refused(naming(201, w.Output("vm", "volumes.scsi0")), "belongs to VMID 200")
	})
}

func TestAVolumeTakesTheSlotOfAnOwnDiskAsRemovedDisksSays(t *testing.T) {
	for removed, stays := range map[string]bool{"keep": true, "delete": false} {
		t.Run(removed, func(t *testing.T) {
			withVolumes(t, func(w *world) {
				w.up(one(debian, disks(props{"scsi1": props{"storage": "nas1", "size": "1G"}})))
				own := w.Output("vm", "volumes.scsi1").(string)
				p := one(debian, props{"removedDisks": removed}, attaching("scsi1", firstLUN))
				w.up(p)
				assert.Contains(t, w.vm("vm").Config["scsi1"], firstLUN)
				assert.Equal(t, stays, w.exists("pve1", own))
				w.end(p)
			})
		})
	}
}

func TestAVolumeThatAnotherVMHasIsNotAttached(t *testing.T) {
	withVolumes(t, func(w *world) {
		require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 300, Node: "pve2", Running: true, Config: pairs("scsi0", firstLUN)}))
		w.up(program{"old": vm(debian)})
		wants := vm(debian, props{"cores": 4}, attaching("scsi1", firstLUN))
		for _, p := range []program{{"old": wants}, {"old": vm(debian), "new": wants}} {
			assert.Contains(t, w.Preview(p).Said(), "is in use by VM 300 on pve2 (as scsi0)")
			assert.Empty(t, w.writes(func() { w.fails(w.Up(p), "in use by VM 300", "Nothing was changed") }))
		}
		require.NoError(t, w.cluster.SetNodeDown("pve2", true))
		w.refused(program{"old": wants}, "node pve2 does not answer")
	})
}

func TestTwoNewVMsDoNotBothGetAVolume(t *testing.T) {
	withVolumes(t, func(w *world) {
		p := fleet(2, debian, attaching("scsi1", firstLUN))
		w.fails(w.Preview(p), "is also declared by")
		w.fails(w.Up(p), "is also declared by")
		assert.LessOrEqual(t, len(w.Names()), 1)
	})
}

func TestAVolumePassesToAnotherVMInOneUpdate(t *testing.T) {
	withVolumes(t, func(w *world) {
		has := vm(debian, attaching("scsi1", firstLUN))
		w.up(program{"a": vm(debian), "b": has})
		p := program{"a": has, "b": vm(debian)}
		w.up(p)
		assert.Contains(t, w.vm("a").Config["scsi1"], firstLUN)
		w.end(p)
	})
}

func TestAReplacementNeverSharesAVolumeWithTheVMThatItReplaces(t *testing.T) {
	withVolumes(t, func(w *world) {
		numbered := func(vmid int) program { return one(debian, props{"vmId": vmid}, attaching("scsi1", firstLUN)) }
		w.up(numbered(200))
		sent := routes(w.writes(func() { w.up(numbered(201)) }))
		assert.Regexp(t, `POST shutdown.*DELETE \{vmid\}.*POST clone`, fmt.Sprint(sent))
		assert.Contains(t, w.vm("vm").Config["scsi1"], firstLUN)

		forced := vm(debian, attaching("scsi1", firstLUN))
		forced.Replace = true
		assert.Empty(t, w.writes(func() { w.fails(w.Up(program{"vm": forced}), "deleteBeforeReplace") }))
		w.end(numbered(201))
	})
}

func TestAVMMigratesWithASharedVolumeAndNotWithALocalOne(t *testing.T) {
	withVolumes(t, func(w *world) {
		w.up(one(debian, attaching("scsi1", firstLUN)))
		both := disks(props{"scsi1": props{"volume": firstLUN}, "scsi2": props{"volume": localOrphan}})
		p := one(debian, both, props{"node": "pve2"})
		w.up(p)
		assert.Equal(t, 1, w.vm("vm").Boots)
		w.refused(one(debian, both), "is not the VM's own and is only on pve2")
		w.end(p)
	})
}

func TestSnapshotsOfAVMWithAnExistingVolume(t *testing.T) {
	snapshot := pt.Resource{Type: "virt:proxmox:Snapshot", Inputs: props{"vmId": outputOf("vm", "vmId")}}
	withVolumes(t, func(w *world) {
		w.up(one(debian, attaching("scsi1", firstLUN)))
		w.fails(w.Up(program{"vm": vm(debian, attaching("scsi1", firstLUN)), "noon": snapshot}), "not every disk", firstLUN)

		has := vm(debian, attaching("scsi1", sharedOrphan))
		w.up(program{"vm": has, "noon": snapshot})
		w.fails(w.Up(program{"vm": vm(debian), "noon": snapshot, "next": has}), "in its snapshot")
		w.destroy()
	})
}

func TestACopyInTheSlotOfAVolumeIsNotLostBySurprise(t *testing.T) {
	p := one(debian, props{"removedDisks": "delete"}, attaching("scsi1", firstLUN))
	copied := func(w *world) string {
		w.up(p)
		w.byHand(http.MethodPost, w.path(w.id("vm"), "/move_disk"), "disk", "scsi1", "storage", "nas1")
		time.Sleep(time.Minute)
		assert.Empty(w.t, w.writes(func() { w.fails(w.Destroy(), "no longer holds "+firstLUN) }))
		assert.Contains(w.t, w.Refresh().Said(), "no longer holds "+firstLUN)
		w.refused(p, "no longer holds "+firstLUN)
		return w.Output("vm", "volumes.scsi1").(string)
	}
	t.Run("kept as an own disk", func(t *testing.T) {
		withVolumes(t, func(w *world) {
			copied(w)
			own := one(debian, disks(props{"scsi1": props{"storage": "nas1"}}), props{"removedDisks": "delete"})
			assert.Empty(t, w.writes(func() { w.up(own) }))
			w.end(own)
		})
	})
	t.Run("detached by hand", func(t *testing.T) {
		withVolumes(t, func(w *world) {
			volume := copied(w)
			w.setByHand(w.id("vm"), "delete", "scsi1")
			w.up(p)
			assert.Contains(t, w.vm("vm").Config["scsi1"], firstLUN)
			assert.True(t, w.exists("pve1", volume))
			w.end(p)
		})
	})
}

func TestRefreshShowsAVolumeThatWasDetachedByHand(t *testing.T) {
	withVolumes(t, func(w *world) {
		p := one(debian, attaching("scsi1", firstLUN))
		w.up(p)
		w.setByHand(w.id("vm"), "delete", "scsi1")
		require.NoError(t, w.Refresh().Err())
		assert.Equal(t, "update", w.up(p).Ops["vm"])
		assert.Contains(t, w.vm("vm").Config["scsi1"], firstLUN)
		w.end(p)
	})
}

func TestAnImportNamesALUNAsAVolume(t *testing.T) {
	withVolumes(t, func(w *world) {
		require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 213, Running: true, Config: pairs("scsi0", "local-lvm:8", "scsi2", firstLUN+",backup=0")}))
		generated, err := w.Import("vm", vmToken, "213")
		require.NoError(t, err)
		assert.Equal(t, props{"scsi0": props{"storage": "local-lvm", "size": "8G"}, "scsi2": props{"volume": firstLUN, "backup": false}}, generated.Inputs["disks"])
		assert.Empty(t, w.writes(func() {
			w.RequireSettled(program{"vm": generated})
			// This is what an import by 0.1.0 generated.
			w.RequireSettled(one(withInput(generated.Inputs, "disks.scsi2", props{"storage": "san", "size": "1G", "backup": false})))
		}))
		changed := one(withInput(generated.Inputs, "disks.scsi2.volume", secondLUN))
		w.up(changed)
		assert.Contains(t, w.vm("vm").Config["scsi2"], secondLUN)
		w.end(changed)
	})
}

func TestACopyInTheSlotOfAVolumeOutlastsRefreshes(t *testing.T) {
	withVolumes(t, func(w *world) {
		w.up(one(debian, attaching("scsi1", firstLUN)))
		w.byHand(http.MethodPost, w.path(w.id("vm"), "/move_disk"), "disk", "scsi1", "storage", "nas1")
		time.Sleep(time.Minute)
		for range 2 {
			assert.Contains(t, w.Refresh().Said(), "no longer holds "+firstLUN)
			assert.Empty(t, w.writes(func() { w.fails(w.Destroy(), "no longer holds "+firstLUN) }))
		}
	})
}

func TestAVolumeChangesItsSlot(t *testing.T) {
	withVolumes(t, func(w *world) {
		for _, slot := range []string{"scsi1", "scsi2", "sata1", "scsi1"} {
			w.up(one(debian, attaching(slot, firstLUN)))
			assert.Contains(t, w.vm("vm").Config[slot], firstLUN)
		}
		w.end(one(debian, attaching("scsi1", firstLUN)))
	})
}

func TestAVolumeKeepsItsSlotIfItCouldNotBeAttachedInAnother(t *testing.T) {
	withVolumes(t, func(w *world) {
		w.up(one(debian, attaching("scsi1", firstLUN)))
		require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 300, Node: "pve2", Config: pairs("scsi0", firstLUN)}))
		p := one(debian, attaching("scsi2", firstLUN))
		assert.Contains(t, w.Preview(p).Said(), "is in use by VM 300")
		assert.Empty(t, routes(w.writes(func() { w.fails(w.Up(p), "Nothing was changed") })))
	})
}

func TestASlotKeepsItsPlaceInTheBootOrderWhenItsVolumeIsSwapped(t *testing.T) {
	for _, power := range []string{"running", "stopped"} {
		withVolumes(t, func(w *world) {
			booting := func(disk props) program {
				return one(blank, props{"powerState": power}, disks(props{"scsi0": disk}))
			}
			for _, disk := range []props{{"storage": "nas1", "size": "1G"}, {"volume": firstLUN}, {"volume": secondLUN}} {
				w.up(booting(disk))
				assert.Equal(t, "order=scsi0;net0", w.vm("vm").Config["boot"], "%s %v", power, disk)
			}
			w.destroy()
		})
	}
}

func TestAVMIsNotTakenDownOnceItsVolumeHasGone(t *testing.T) {
	withVolumes(t, func(w *world) {
		w.up(one(debian, attaching("scsi1", sharedOrphan)))
		w.byHand(http.MethodDelete, "/nodes/pve1/storage/cephpool/content/"+sharedOrphan)
		w.refused(one(debian, attaching("scsi1", sharedOrphan), props{"cores": 4}), sharedOrphan+" is not on node pve1")
		w.up(one(debian, props{"cores": 4}))
	})
}

func TestAVMLetsGoOfItsVolumeBeforeItBecomesATemplate(t *testing.T) {
	withVolumes(t, func(w *world) {
		w.up(one(debian, attaching("sata1", sharedOrphan)))
		template := props{"isTemplate": true}
		w.refused(one(debian, template, disks(props{"sata1": props{"storage": "cephpool"}})), "would be renamed")
		w.up(one(debian, template))
		assert.True(t, w.exists("pve1", sharedOrphan))
		w.end(one(debian, template))
	})
}

func TestAVMWithALUNIsClonedOnlyToAStorageThatIsNamed(t *testing.T) {
	withVolumes(t, func(w *world) {
		source := vm(debian, attaching("scsi1", firstLUN))
		w.up(program{"source": source})
		clone := props{"clone": props{"vmId": w.id("source")}}
		w.refused(program{"source": source, "vm": vm(clone)}, "clone: scsi1 of", "is a LUN")

		p := program{"source": source, "vm": vm(clone, disks(props{"scsi0": props{"storage": "nas1"}, "scsi1": props{"storage": "nas1"}}))}
		w.up(p)
		w.end(p)
	})
}
