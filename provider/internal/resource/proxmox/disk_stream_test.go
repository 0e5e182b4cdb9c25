package proxmox_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestADiskThatCannotLeaveItsNodeIsRefusedBeforeItsVMIsMade(t *testing.T) {
	spec := sim.DefaultSpec()
	spec.Storages = append(spec.Storages, sim.StorageSpec{Name: "chain", Type: "lvm", SnapshotAsVolumeChain: true})
	simulate(t, sim.Options{Spec: spec}, func(w *world) {
		p := program{"data": standalone(props{"storage": "chain", "node": "pve1"})}
		w.up(p)
		content := w.content()
		p["vm"] = user("scsi1", props{"node": "pve2"})
		w.refused(p, "disks.scsi1.diskId: the Disk is on node pve1", "Move the Disk to a shared storage first")

		w.up(program{"data": standalone(props{"storage": "cephpool", "node": "pve1"})})
		p["data"] = standalone(props{"storage": "cephpool", "node": "pve1"})
		w.up(p)
		assert.Equal(t, content, w.vm("vm").Volumes["scsi1"].Token)
		w.end(p)
	})
}
