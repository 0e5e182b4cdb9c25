package qemu

import (
	"testing"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// originalVolume is the volume of Disk 105-a.
const originalVolume = "ceph:vm-105-disk-0"

func diskHolder() *holder {
	vm := &cluster.Guest{Kind: cluster.QEMU, VMID: 105, Node: "pve1", Live: cluster.Config{"scsi0": originalVolume + ",backup=0", "protection": "1"}}
	return &holder{Guest: vm, note: note{Token: "a", Slot: "scsi0"}}
}

func TestDiskPlan(t *testing.T) {
	type in = *diskInput
	const offlineMove = "move the Disk from ceph to nas (offline, 4G)"
	start := func() in { return &diskInput{record: &Record{}, holder: diskHolder(), size: 4 * input.GiB} }
	toNAS := func(d in) { d.spec.Storage = "nas" }
	grow := func(d in) { d.spec.Size = 8 * input.GiB }
	attached := func(d in) {
		d.user = runningVM(cluster.Config{"scsi1": originalVolume})
		d.slot, d.use = "scsi1", "VM 100"
	}
	mayRestart := func(d in) { d.spec.MayRestart = true }
	checkPlans(t, start, in.plan, []planCase[in]{
		{name: "as declared", given: func(d in) { d.spec = DiskSpec{Storage: "ceph", Format: "raw", Size: 4 * input.GiB} }},
		{name: "move, then grow", given: all(toNAS, grow), steps: []string{offlineMove, "grow from 4G to 8G"}},
		{name: "growth needs no restart", given: all(attached, grow), steps: []string{"grow from 4G to 8G"}},
		{name: "moved by 0.1.0", given: func(d in) { d.holder.Live["scsi0"] = originalVolume }, steps: []string{"keep the Disk out of its holder's backups"}},
		{name: "shrink", given: func(d in) { d.spec.Size = input.GiB }, refused: "disks never shrink"},
		{name: "move under a stopped VM", given: all(attached, toNAS, func(d in) { d.user.Power = lifecycle.Stopped }), steps: []string{offlineMove}},
		{name: "move under a running VM", given: all(attached, toNAS, mayRestart),
			steps: []string{"move the Disk from ceph to nas (live, 4G)", "restart VM 100, to hand the Disk back to its holder"}},
		{name: "that without a restart", given: all(attached, toNAS), refused: "restart: moving the Disk"},
		{name: "about to be detached", given: all(attached, toNAS, mayRestart, func(d in) { d.user.Pending["scsi1"] = "" }), refused: "lets go of the Disk"},
		{name: "only in a snapshot", given: all(attached, toNAS, func(d in) { d.slot = "" }), refused: "cannot move while VM 100 names it"},
		{name: "also in a snapshot", given: all(attached, toNAS, mayRestart, func(d in) { d.userSnapshots = map[string]string{originalVolume: "s1"} }),
			refused: `snapshot "s1"`},
		{name: "an open loan comes first", given: all(attached, grow, func(d in) { d.holder.note.Loan = &loan{Slot: "scsi1"} }),
			steps: []string{"finish the move of Disk 105-a, which restarts VM 100"}},
		{name: "after a killed run", given: func(d in) {
			d.record.ToFree = []string{"nas:vm-105-disk-1"}
			d.holder.Marker = "m"
			delete(d.holder.Live, "protection")
		}, steps: []string{"free nas:vm-105-disk-1", "finish creating the Disk", "protect the holder"}},
	})
}
