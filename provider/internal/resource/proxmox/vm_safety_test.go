package proxmox_test

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// withBackupServer is the default cluster with a backup server, and a storage that keeps one backup and protects two.
func withBackupServer() sim.Options {
	spec := sim.DefaultSpec()
	spec.Storages = append(spec.Storages, sim.StorageSpec{Name: "pbs", Type: "pbs", PruneBackups: "keep-last=3"},
		sim.StorageSpec{Name: "tight", Type: "nfs", Content: []string{"backup"}, PruneBackups: "keep-last=1", MaxProtectedBackups: new(2)})
	return sim.Options{Spec: spec}
}

func safeIn(storage string) props { return props{"safetyBackup": props{"storage": storage}} }

// withSecondDisk is blank with a scsi1, whose data goes when it is dropped.
func withSecondDisk(options ...props) props {
	second := vm(append([]props{{"storage": "cephpool", "size": "1G"}}, options...)...).Inputs
	return props{"removedDisks": "delete", "disks": props{"scsi0": props{"storage": "cephpool", "size": "4G"}, "scsi1": second}}
}

var deletesDropped = props{"removedDisks": "delete"}

func (w *world) writeTo(slot, token string) {
	require.NoError(w.t, w.cluster.Write(w.id("vm"), slot, token))
}

// tokensBackedUp lists what each backup has in a slot, the oldest first.
func (w *world) tokensBackedUp(slot string) (tokens []string) {
	for _, backup := range w.cluster.Backups() {
		tokens = append(tokens, backup.Disks[slot].Token)
	}
	return tokens
}

// destroyButBackups is destroy for a stack whose backups outlive it.
func (w *world) destroyButBackups() pt.Result {
	result := w.Destroy()
	require.NoError(w.t, result.Err())
	want := w.found.Volumes
	for _, backup := range w.cluster.Backups() {
		if listed := strings.TrimSuffix(backup.ID+" on "+backup.Node, " on "); !slices.Contains(want, listed) {
			want = append(want, listed)
		}
	}
	require.ElementsMatch(w.t, want, w.cluster.Inventory().Volumes)
	require.Equal(w.t, w.found.Guests, w.cluster.Inventory().Guests)
	return result
}

func TestADestroyLeavesAProtectedBackupWithTheLastWrite(t *testing.T) {
	for _, storage := range []string{"nas1", "local", "pbs"} {
		t.Run(storage, func(t *testing.T) {
			simulate(t, withBackupServer(), func(w *world) {
				assert.Empty(t, w.up(one(debian, safeIn(storage))).Warnings)
				assert.Empty(t, w.cluster.Backups())
				vmid := w.id("vm")
				w.once("POST shutdown", sim.Fault{}, func() { assert.NoError(t, w.cluster.Write(vmid, "scsi0", "last")) })
				said := w.destroyButBackups().Said()
				require.Equal(t, []string{"last"}, w.tokensBackedUp("scsi0"))
				assert.True(t, w.cluster.Backups()[0].Protected)
				assert.Contains(t, said, w.cluster.Backups()[0].ID)
				assert.NotContains(t, w.cluster.Backups()[0].Config["description"], "scsi0", "a restored VM must not look half destroyed")
			})
		})
	}
}

func TestNothingIsDeletedIfTheSafetyBackupFails(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(blank, withSecondDisk(), safeIn("nas1")))
		before := w.vm("vm").Volumes
		for _, run := range []func() pt.Result{func() pt.Result { return w.Up(one(blank, deletesDropped, safeIn("nas1"))) }, w.Destroy} {
			w.once("POST vzdump", sim.Fault{FailTask: "vma_queue_write: write error - Broken pipe"})
			w.fails(run(), "Broken pipe", "No data was deleted")
			assert.Equal(t, before, w.vm("vm").Volumes)
		}
		w.destroyButBackups()
		assert.Len(t, w.cluster.Backups(), 1)
	})
}

func TestADroppedDiskIsBackedUpBeforeItIsDetached(t *testing.T) {
	simulate(t, sim.Options{Faults: []string{sim.LostBackupNotes}}, func(w *world) {
		dropped := one(blank, deletesDropped, safeIn("nas1"))
		// The second disk gets the same name each time, and the first backup must not stand for it.
		for _, token := range []string{"first", "second"} {
			w.up(one(blank, withSecondDisk(), safeIn("nas1")))
			w.writeTo("scsi1", token)
			assert.Contains(t, w.Preview(dropped).Said(), "take a safety backup to nas1, for the data of scsi1")
			w.up(dropped)
			assert.NotContains(t, w.vm("vm").Config, "unused0")
		}
		assert.Equal(t, []string{"first", "second"}, w.tokensBackedUp("scsi1"))
		assert.Equal(t, 1, w.vm("vm").Boots)
	})
}

func TestWhatNoBackupHoldsIsKeptOrAnnounced(t *testing.T) {
	dropped := one(blank, deletesDropped, safeIn("nas1"))
	t.Run("detached by hand", func(t *testing.T) {
		simulate(t, sim.Options{}, func(w *world) {
			w.up(one(blank, withSecondDisk(), safeIn("nas1")))
			volume := w.vm("vm").Volumes["scsi1"].ID
			w.setByHand(w.id("vm"), "delete", "scsi1")
			assert.Contains(t, w.up(dropped).Said(), "is kept")
			assert.Equal(t, volume, w.Output("vm", "keptVolumes.scsi1"))

			assert.Empty(t, w.writes(func() { w.fails(w.Destroy(), volume, "no backup can hold it") }))
			w.up(one(blank, withSecondDisk(), safeIn("nas1")))
			w.destroyButBackups()
			assert.Equal(t, volume, w.cluster.Backups()[0].Disks["scsi1"].ID)
		})
	})
	t.Run("opted out", func(t *testing.T) {
		simulate(t, sim.Options{}, func(w *world) {
			const warning = "the data of scsi1 goes without a safety backup"
			p := one(blank, withSecondDisk(props{"backup": false}), safeIn("nas1"))
			w.up(p)
			assert.Contains(t, w.Preview(dropped).Said(), warning)
			w.up(dropped)
			assert.Empty(t, w.cluster.Backups())
			assert.NotContains(t, w.vm("vm").Config, "unused0")
			w.up(p)
			assert.Contains(t, w.destroyButBackups().Said(), warning)
		})
	})
}

func TestADiskWhoseRemovalWaitedIsBackedUpAgainBeforeTheRestart(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		sata := props{"disks": props{"scsi0": props{"storage": "cephpool", "size": "4G"}, "sata1": props{"storage": "cephpool", "size": "1G"}}}
		w.up(one(blank, sata, safeIn("nas1")))
		w.up(one(blank, deletesDropped, safeIn("nas1"), props{"restart": "never"}))
		w.writeTo("sata1", "meanwhile")
		w.up(one(blank, deletesDropped, safeIn("nas1")))
		assert.Len(t, w.vm("vm").Volumes, 1)
		assert.Equal(t, "meanwhile", w.tokensBackedUp("sata1")[1])
	})
}

func TestAReplacementChecksAndTakesTheSafetyBackupOfTheOldVM(t *testing.T) {
	simulate(t, withBackupServer(), func(w *world) {
		fixedMAC := props{"nics": props{"net0": props{"bridge": "vmbr0", "mac": "02:00:00:00:00:01"}}}
		w.up(one(blank, fixedMAC, props{"vmId": 300}))
		w.writeTo("scsi0", "old")
		for range 2 {
			w.byHand(http.MethodPost, "/nodes/pve1/vzdump", "vmid", "300", "storage", "tight", "protected", "1")
		}
		w.refused(one(blank, fixedMAC, props{"vmId": 301}, safeIn("tight")), "nothing was deleted", "allows 2 protected backups")

		// The old VM's state has no safetyBackup: the program gains it in the same update.
		p := one(blank, fixedMAC, props{"vmId": 301}, safeIn("pbs"))
		assert.Contains(t, w.Preview(p).Said(), "take a safety backup of VM 300")
		w.up(p)
		assert.Contains(t, w.cluster.Backups()[0].ID, "pbs:backup/vm/300/")
		assert.Equal(t, "old", w.tokensBackedUp("scsi0")[0])
	})
}

func TestAReplacedVMStaysIfItsSafetyBackupFails(t *testing.T) {
	for name, inputs := range map[string]props{
		"deleted last":  {},
		"deleted first": {"nics": props{"net0": props{"bridge": "vmbr0", "mac": "02:00:00:00:00:01"}}},
	} {
		t.Run(name, func(t *testing.T) {
			onEachBackupStorage(t, func(t *testing.T, w *world, storage string) {
				w.up(one(blank, inputs, props{"vmId": 300}, safeIn(storage)))
				w.writeTo("scsi0", "old")
				p := one(blank, inputs, props{"vmId": 301}, safeIn(storage))
				w.once("POST vzdump", sim.Fault{FailTask: "No space left on device"})
				w.fails(w.Up(p), "No space left on device", "No data was deleted", "already replaced VM 300 (vm), save what you need")
				assert.Equal(t, "old", w.guest(300).Volumes["scsi0"].Token)

				require.NoError(t, w.Up(p).Err())
				_, exists := w.cluster.VM(300)
				assert.False(t, exists)
				assert.Equal(t, []string{"old"}, w.tokensBackedUp("scsi0"))
			})
		})
	}
}

func TestASafetyBackupThatIsKnownToFailStopsNoGuest(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.refused(one(blank, safeIn("cephpool")), "safetyBackup.storage: storage cephpool does not take", "local, nas1")
		w.refused(one(blank, safeIn("")), "safetyBackup.storage")
		require.NoError(t, w.cluster.AddVolume(sim.VolumeSpec{ID: "nas1:iso/tools.iso"}))
		w.up(one(blank, safeIn("local"), props{"cdroms": props{"ide3": props{"iso": "nas1:iso/tools.iso"}}}))
		w.byHand(http.MethodDelete, "/nodes/pve1/storage/nas1/content/nas1:iso/tools.iso")
		require.NoError(t, w.cluster.SetStorage("", "local", sim.StorageState{Full: true}))
		assert.Empty(t, w.writes(func() {
			w.fails(w.Destroy(), "nas1:iso/tools.iso is not on node", "storage local on pve1 has 0.0M free")
		}))
	})
}

func TestAVMThatLacksAVolumeIsNotReplacedSinceItCannotBeBackedUp(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		inputs := vm(blank, withSecondDisk(), safeIn("nas1"), props{"powerState": "stopped"}).Inputs
		w.up(one(inputs, props{"vmId": 300}))
		w.writeTo("scsi0", "old")
		lost := w.vm("vm").Volumes["scsi1"]
		w.byHand(http.MethodDelete, "/nodes/pve1/storage/"+lost.Storage+"/content/"+lost.ID)

		phrases := []string{lost.ID + " of VM 300 (vm) is not on its storage", "drop safetyBackup", "already replaced VM 300 (vm), save what you need"}
		w.refused(one(inputs, props{"vmId": 301}), phrases...)
		assert.Empty(t, w.writes(func() { w.fails(w.Destroy(), phrases...) }))
		assert.Equal(t, "old", w.guest(300).Volumes["scsi0"].Token)

		w.MustUp(one(inputs, props{"vmId": 300, "safetyBackup": nil}))
		w.destroy()
	})
}

func TestARerunCountsTheBackupOfAKilledDestroyUnlessTheVMHasRun(t *testing.T) {
	for name, meanwhile := range map[string]struct {
		power  []string
		tokens []string
	}{
		"left alone":          {nil, []string{"before"}},
		"started":             {[]string{"start"}, []string{"before", "after"}},
		"started and stopped": {[]string{"start", "stop"}, []string{"before", "after"}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.up(one(blank, safeIn("nas1")))
				w.writeTo("scsi0", "before")
				w.once("POST vzdump", sim.Fault{}, after(time.Second, w.Kill))
				require.Error(t, w.Destroy().Err())
				time.Sleep(48 * time.Hour)
				for _, action := range meanwhile.power {
					w.byHand(http.MethodPost, w.path(w.id("vm"), "/status/"+action))
					w.writeTo("scsi0", "after")
				}
				said := w.destroyButBackups().Said()
				assert.Equal(t, meanwhile.tokens, w.tokensBackedUp("scsi0"))
				for _, backup := range w.cluster.Backups() {
					assert.Contains(t, said, backup.ID)
				}
			})
		})
	}
}

func TestARerunCountsTheBackupOfAKilledUpdateOnlyWhileItIsRecent(t *testing.T) {
	for pause, want := range map[time.Duration][]string{0: {"before"}, 2 * time.Hour: {"before", "after"}} {
		options := withBackupServer()
		options.Spec.Timings.CopyRate = 2 * sim.MiB // The backup outlasts the default deadline.
		simulate(t, options, func(w *world) {
			w.up(one(blank, withSecondDisk(), safeIn("tight")))
			if pause == 0 { // The killed run's backup then takes the last of the room.
				w.byHand(http.MethodPost, "/nodes/pve1/vzdump", "vmid", strconv.Itoa(w.id("vm")), "storage", "tight", "protected", "1")
				want = append(w.tokensBackedUp("scsi1"), want...)
			}
			w.writeTo("scsi1", "before")
			dropped := one(blank, deletesDropped, safeIn("tight"))
			w.once("POST vzdump", sim.Fault{}, after(time.Second, w.Kill))
			require.Error(t, w.Up(dropped).Err())
			time.Sleep(pause)
			w.writeTo("scsi1", "after")
			w.up(dropped)
			assert.Equal(t, want, w.tokensBackedUp("scsi1"))
		})
	}
}

func TestAHalfDestroyedVMIsNotBackedUpAgain(t *testing.T) {
	for name, snapshot := range map[string]bool{"freed in its config": false, "freed by the task": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{Faults: []string{sim.StalledDestroy}}, func(w *world) {
				w.up(one(blank, withSecondDisk(), safeIn("nas1")))
				w.writeTo("scsi1", "data")
				if snapshot {
					w.byHand(http.MethodPost, w.path(w.id("vm"), "/snapshot"), "snapname", "base")
				}
				w.once("DELETE {vmid}", sim.Fault{}, after(5*time.Second, w.Kill))
				require.Error(t, w.Destroy().Err())
				time.Sleep(48 * time.Hour)
				said := w.destroyButBackups().Said()
				require.Equal(t, []string{"data"}, w.tokensBackedUp("scsi1"))
				assert.Contains(t, said, w.cluster.Backups()[0].ID)
			})
		})
	}
}
