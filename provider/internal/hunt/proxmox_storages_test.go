package hunt

import (
	"fmt"
	"net/http"
	"regexp"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const lun = "san:0.0.1.scsi-36001405f"

// addStorages adds the types that the default cluster lacks.
func addStorages(spec *sim.Spec) {
	spec.Storages = append(spec.Storages,
		sim.StorageSpec{Name: "smb", Type: "cifs"},
		sim.StorageSpec{Name: "linstor", Type: "drbd"},
		sim.StorageSpec{Name: "shared-lvm", Type: "lvm", Shared: true},
		sim.StorageSpec{Name: "shared-chain", Type: "lvm", Shared: true, SnapshotAsVolumeChain: true},
		sim.StorageSpec{Name: "thick", Type: "lvm"},
		sim.StorageSpec{Name: "chain", Type: "lvm", SnapshotAsVolumeChain: true},
		sim.StorageSpec{Name: "btrfs", Type: "btrfs"},
		sim.StorageSpec{Name: "zfs", Type: "zfspool"},
		sim.StorageSpec{Name: "zfs-sparse", Type: "zfspool", Sparse: true},
		sim.StorageSpec{Name: "san", Type: "iscsi"},
	)
	spec.Volumes = append(spec.Volumes, sim.VolumeSpec{ID: lun, Size: sim.GiB})
}

// drawStorages returns a shared block storage, one of files, and a local one.
func drawStorages(d *dice) []string {
	return []string{
		pick(d, "cephpool", "cephpool", "linstor", "shared-lvm", "shared-chain"),
		pick(d, "nas1", "nas1", "smb", "local", "btrfs"),
		pick(d, "local-lvm", "local-lvm", "zfs", "zfs-sparse", "thick", "chain"),
	}
}

func anyStorage(u *user, d *dice) string { return pick(d, u.game.world.(*cluster).storages...) }

// changeStorageByHand may attach the LUN to a guest, or have the guest replicated. It rolls the
// world's dice, so that those of the operator's other moves keep their meaning.
func (c *cluster) changeStorageByHand(vm sim.VM) {
	if isHolder(vm) {
		return
	}
	switch d := &c.game.setup; d.roll(6) {
	case 3:
		c.noteByHand(vm, "attach the LUN", c.do(vm, http.MethodPost, "/config", "scsi8", lun))
	case 4, 5:
		target := pick(d, "pve2", "pve1", "pve3")
		// The server refuses unless the guest's own local disks are all on ZFS.
		if c.call(http.MethodPost, "/cluster/replication", "id", fmt.Sprint(vm.ID, "-0"), "type", "local", "target", target) == nil {
			c.replicated[vm.ID] = true
			c.noteByHand(vm, "replicate to "+target, nil)
		}
	}
}

// replicationTarget returns the node to which a guest's job copies, or "" if it has no job.
func (c *cluster) replicationTarget(vmid int) string {
	if !c.replicated[vmid] {
		return ""
	}
	reply, _ := c.DoAs("root@pam", http.MethodGet, fmt.Sprintf("/cluster/replication/%d-0", vmid), nil) // The job may be gone.
	job, _ := reply.(map[string]any)
	target, _ := job["target"].(string)
	return target
}

func (c *cluster) noteByHand(vm sim.VM, move string, err error) {
	c.game.logf("by hand: VM %d: %s (%v)", vm.ID, move, err)
	c.game.drift()
}

// moveToShared moves a disk or a Disk in an update of its own, which leaves the VM where it is.
func (c *cluster) moveToShared(u *user, name string, m []string) {
	disk := below(u.inputs(name), "disks", m[1])
	if ref, isDisk := disk["diskId"].(pt.Ref); isDisk {
		u.inputs(ref.Resource)["storage"] = "cephpool"
		u.run(command{target: ref.Resource})
		return
	}
	disk["storage"] = "cephpool"
	if vm, exists := c.guestOf(u, name); exists {
		node := u.inputs(name)["node"]
		set(u.inputs(name), "node", vm.Node)
		u.run(command{target: name, withNeeds: true})
		set(u.inputs(name), "node", node)
	}
}

// isNamedFor reports whether a text has the name of a volume of that VMID.
func isNamedFor(text, vmid string) bool {
	return regexp.MustCompile(`vm-` + vmid + `-|pm-[0-9a-f]{8}_` + vmid + `\b`).MatchString(text)
}
