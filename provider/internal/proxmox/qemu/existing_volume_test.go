package qemu

import (
	"testing"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

func TestPlansForAnExistingVolume(t *testing.T) {
	const lun, other = "san:0.0.1.scsi-a", "san:0.0.2.scsi-b"
	declares := func(slot, volume string) func(*planInput) {
		return func(in *planInput) {
			in.Guest.Power = "stopped"
			in.spec.Devices[slot] = guest.Device{Path: "disks." + slot, Volume: volume}
		}
	}
	had := func(in *planInput) { in.record.Existing["scsi1"] = lun }
	has := all(had, func(in *planInput) { in.Guest.Live["scsi1"] = lun + ",size=1T" })
	deletes := func(in *planInput) { in.spec.Policy.DeleteRemovedDisks = true }
	drops := func(in *planInput) {
		in.Guest.Power = "stopped"
		delete(in.spec.Devices, "scsi1")
	}
	attach := func(volume, slot string) string {
		return "attach " + volume + " as " + slot + ", with the data that it has"
	}
	const detach = "detach scsi1 (" + lun + "), whose data is not this VM's and stays"
	checkVMPlans(t, []planCase[*planInput]{
		{name: "new", given: declares("scsi2", lun), steps: []string{"see that no other VM uses " + lun, attach(lun, "scsi2")}},
		{name: "in place", given: all(has, declares("scsi1", lun))},
		{name: "changed", given: all(has, deletes, declares("scsi1", other)), steps: []string{"see that no other VM uses " + other, detach, attach(other, "scsi1")}},
		{name: "in another slot", given: all(has, drops, declares("scsi2", lun)), steps: []string{"see that no other VM uses " + lun, detach, attach(lun, "scsi2")}},
		{name: "dropped", given: all(has, deletes, drops), steps: []string{detach}},
		{name: "a copy is dropped", given: all(had, deletes, drops), steps: []string{"detach scsi1, and keep its data in ceph:vm-100-disk-1"}},
		{name: "a copy in its place", given: all(had, deletes, declares("scsi1", lun)), refused: "no longer holds " + lun},
		{name: "on a disk that we did not add", given: declares("scsi0", lun), refused: "which this program did not add"},
		{name: "twice", given: all(has, declares("scsi2", lun)), refused: "is also attached"},
		{name: "the VM's own", given: all(deletes, declares("scsi1", "ceph:vm-100-disk-1")), refused: "would free it with that VM"},
	})
}
