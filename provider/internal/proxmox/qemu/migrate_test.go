package qemu

import (
	"testing"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// leaving takes the VM to pve2, with scsi1 on a local storage of one type. If that differs on pve2, the storage there is another.
func leaving(from, to, volume string) func(*planInput) {
	return func(in *planInput) {
		ceph := in.Inventory.Storages["pve1"]["ceph"]
		here := cluster.Storage{Name: "here", Type: from, Active: true, Content: []string{"images"}}
		there := here
		if to != from {
			there.Name, there.Type = "there", to
			declare("scsi1.@storage", "there")(in)
		}
		in.Inventory.Storages = map[string]map[string]cluster.Storage{"pve1": {"ceph": ceph, "here": here}, "pve2": {"ceph": ceph, there.Name: there}}
		in.Target = "pve2"
		in.Guest.Live["scsi1"] = "here:" + volume
	}
}

func TestPlanOfMigrationsBetweenStorageTypes(t *testing.T) {
	const raw, file, qcow2 = "vm-100-disk-1,size=4G", "100/vm-100-disk-1.raw,size=4G", "100/vm-100-disk-1.qcow2,size=4G"
	live := []string{"migrate from pve1 to pve2 (live, with its local disks)"}
	offline := []string{"migrate from pve1 to pve2 (offline, with its local disks)"}
	replicatedTo := func(job cluster.Replication) func(*planInput) {
		return func(in *planInput) { in.mobility.replications = []cluster.Replication{job} }
	}
	replicated := replicatedTo(cluster.Replication{ID: "100-0", Target: "pve2"})
	chains := func(in *planInput) {
		in.mobility.storages = map[string]cluster.StorageOptions{"here": {VolumeChains: true}}
	}
	memory := func(in *planInput) { in.Snapshots = map[string]string{"here:vm-100-state-s1": "s1"} }
	pending := func(key, value string) func(*planInput) { return func(in *planInput) { in.Guest.Pending[key] = value } }
	zfs, thin, thinToZFS := leaving("zfspool", "zfspool", raw), leaving("lvmthin", "lvmthin", raw), leaving("lvmthin", "zfspool", raw)
	checkVMPlans(t, []planCase[*planInput]{
		{name: "a running VM mirrors to any type", given: thinToZFS, steps: live},
		{name: "a stopped one needs a stream", given: all(thinToZFS, stopped), refused: "from lvmthin to there (zfspool)"},
		{name: "so does a cloud-init drive", given: all(thinToZFS, has("ide2", "here:vm-100-cloudinit,media=cdrom")), refused: "ide2 (here:vm-100-cloudinit)"},
		{name: "a TPM", given: all(thinToZFS, has("tpmstate0", "here:vm-100-disk-2,size=4M")), refused: "tpmstate0 (here:vm-100-disk-2)"},
		{name: "an unused disk", given: all(thinToZFS, has("unused0", "here:vm-100-disk-2")), refused: "Free it"},
		{name: "and a pending one", given: all(thinToZFS, pending("sata0", "here:vm-100-disk-2,size=1G")), refused: "sata0 (here:vm-100-disk-2)"},
		{name: "a file goes to LVM", given: all(leaving("dir", "lvmthin", file), stopped), steps: offline},
		{name: "unless it is qcow2", given: all(leaving("dir", "lvmthin", qcow2), stopped), refused: "a qcow2 volume from dir"},
		{name: "a volume chain has no stream", given: all(leaving("lvm", "lvm", "vm-100-disk-1.qcow2,size=4G"), stopped), refused: "a qcow2 volume from lvm"},
		{name: "an unknown target is tried", given: all(leaving("lvmthin", "acme", raw), stopped), steps: offline},
		{name: "a plugin's local volume never leaves", given: leaving("acme", "acme", raw), refused: "sends nothing to another node"},
		{name: "a size that would be rounded", given: all(leaving("dir", "lvm", "100/vm-100-disk-1.raw,size=9M"), neverRestart), refused: "rounds up"},
		{name: "a pending local ISO", given: all(thin, pending("ide3", "here:iso/a.iso,media=cdrom")), refused: "Restart the VM first"},

		{name: "snapshots on ZFS", given: all(zfs, inSnapshot, stopped), steps: offline},
		{name: "on btrfs", given: all(leaving("btrfs", "btrfs", file), inSnapshot, stopped), steps: offline},
		{name: "in a qcow2 file", given: all(leaving("dir", "dir", qcow2), inSnapshot, stopped), steps: offline},
		{name: "not in a chain of files", given: all(leaving("dir", "dir", qcow2), inSnapshot, chains), refused: "cannot send snapshots"},
		{name: "not on LVM-thin", given: all(thin, inSnapshot), refused: "cannot send snapshots"},
		{name: "not to another type", given: all(leaving("btrfs", "lvmthin", file), inSnapshot), refused: "cannot receive"},
		{name: "saved memory has none", given: all(thin, memory), steps: live},
		{name: "they need a restart", given: all(zfs, inSnapshot, neverRestart), refused: "its snapshots"},
		{name: "unless they are replicated", given: all(zfs, inSnapshot, replicated), steps: live},
		{name: "which a disk can opt out of", given: all(leaving("zfspool", "zfspool", raw+",replicate=0"), inSnapshot, replicated, neverRestart), refused: "its snapshots"},
		{name: "replicated elsewhere", given: all(zfs, replicatedTo(cluster.Replication{Target: "pve3"}), neverRestart), refused: "does not go to pve2"},
		{name: "a job on its way out", given: all(zfs, replicatedTo(cluster.Replication{ID: "100-0", Target: "pve2", Removing: true})), refused: "100-0 is being removed"},
	})
}
