package proxmox_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// onStorageOfType runs a test on a cluster that has one more storage, named other.
func onStorageOfType(t *testing.T, kind, version string, test func(*world)) {
	t.Run(kind+" on "+version, func(t *testing.T) {
		spec := sim.DefaultSpec()
		spec.Storages = append(spec.Storages, sim.StorageSpec{Name: "other", Type: kind})
		simulate(t, sim.Options{Spec: spec, Version: version}, test)
	})
}

func dataDisk(storage, size string) props {
	return disks(props{"scsi1": props{"storage": storage, "size": size}})
}

func TestADiskGrowsByAnyAmountWhateverItsStorageRoundsTo(t *testing.T) {
	for _, kind := range []string{"lvm", "lvmthin", "zfspool", "rbd", "drbd", "dir"} {
		onStorageOfType(t, kind, "9.2", func(w *world) {
			for _, mib := range []sim.Size{5, 6, 8, 9, 12} {
				w.up(one(debian, dataDisk("other", (mib*sim.MiB).String())))
				assert.GreaterOrEqual(t, w.vm("vm").Volumes["scsi1"].Size, mib*sim.MiB)
			}
			assert.Equal(t, 1, w.vm("vm").Boots)
			w.destroy()
		})
	}
}

func TestADiskMovesLiveToAStorageThatRoundsItUp(t *testing.T) {
	for _, kind := range []string{"lvm", "lvmthin"} {
		onStorageOfType(t, kind, "9.2", func(w *world) {
			for _, storage := range []string{"nas1", "other", "cephpool"} {
				w.up(one(debian, dataDisk(storage, "9M")))
				assert.Regexp(t, "^"+storage+":", w.vm("vm").Config["scsi1"])
			}
			assert.Equal(t, 1, w.vm("vm").Boots)
			w.destroy()
		})
	}
}

func usedDisk(storage string, vmInputs props) program {
	return program{
		"data": pt.Resource{Type: diskToken, Inputs: props{"storage": storage, "size": "9M", "node": "pve1", "restart": "auto"}},
		"vm":   vm(debian, vmInputs, disks(props{"scsi1": props{"diskId": outputOf("data", "id")}})),
	}
}

func TestAnAttachedDiskResourceMovesToAStorageThatRoundsItUp(t *testing.T) {
	onStorageOfType(t, "lvm", "9.2", func(w *world) {
		w.up(usedDisk("nas1", nil))
		w.up(usedDisk("other", nil))
		assert.Regexp(t, "^other:.*size=12M", w.vm("vm").Config["scsi1"])
		w.end(usedDisk("other", nil))
	})
}

func TestAnOldMachineVersionMovesOfflineToAStorageWithoutIOUring(t *testing.T) {
	old := props{"machine": "pc-i440fx-9.2"}
	for _, kind := range []string{"lvm", "cifs"} {
		onStorageOfType(t, kind, "9.2", func(w *world) {
			w.up(one(debian, old, dataDisk("nas1", "1G")))
			w.refused(one(debian, old, dataDisk("other", "1G"), props{"restart": "never"}), "may not be restarted")
			w.up(one(debian, old, dataDisk("other", "1G")))
			assert.Equal(t, 2, w.vm("vm").Boots)
			w.destroy()

			w.up(usedDisk("nas1", old))
			w.refused(usedDisk("other", old), "uses io_uring", "Stop the VM")
		})
	}
}

func TestAnEFIDiskMovesToAStorageThatRoundsItUp(t *testing.T) {
	for version, boots := range map[string]int{"8.4": 2, "9.2": 1} {
		onStorageOfType(t, "lvmthin", version, func(w *world) {
			on := func(storage string) program {
				return one(debian, props{"bios": "ovmf", "efiDisk": props{"storage": storage}})
			}
			w.up(on("nas1"))
			w.up(on("other"))
			assert.Equal(t, boots, w.vm("vm").Boots)
			w.end(on("other"))
		})
	}
}
