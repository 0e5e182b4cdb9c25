package qemu

import (
	"cmp"
	"context"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// cloudInitDrive returns the slot and volume of the source's cloud-init drive, which even a linked clone copies.
func (s cloneVM) cloudInitDrive() (slot, volume string) {
	for _, key := range s.source.Live.Keys(cluster.IsDrive) {
		if cluster.IsCloudInitVolume(s.source.Live.Volume(key)) {
			return key, s.source.Live.Volume(key)
		}
	}
	return "", ""
}

// copiesCloudInitToChain reports whether a clone would make a qcow2 cloud-init drive on LVM with volume chains.
// The server names that copy as a raw volume (clone_disk in QemuServer.pm), and LVMPlugin.pm refuses the name.
func (j *job) copiesCloudInitToChain(ctx context.Context, clone cloneVM, inv *cluster.Inventory) (bool, error) {
	_, volume := clone.cloudInitDrive()
	if volume == "" {
		return false, nil
	}
	target := inv.Storages[clone.source.Node][cmp.Or(clone.storage, cluster.StorageOf(volume))]
	if cmp.Or(clone.format, cluster.FormatOf(volume)) != target.Traits().ChainFormat {
		return false, nil
	}
	options, err := j.cluster.StorageOptions(ctx)
	return options[target.Name].VolumeChains, err
}

// avoidQCOW2CloudInit changes a clone for which copiesCloudInitToChain holds into one that the server can make.
func (s *planInput) avoidQCOW2CloudInit(clone *cloneVM, inv *cluster.Inventory) (problems input.Problems) {
	source := clone.source
	slot, volume := clone.cloudInitDrive()
	home := inv.Storages[source.Node][cluster.StorageOf(volume)]
	needsOtherFormat := func(disk string) bool {
		return cmp.Or(s.spec.Value(disk, cluster.OptionFormat), cluster.FormatOf(source.Live.Volume(disk))) != "raw"
	}
	switch {
	case !clone.linked && !slices.ContainsFunc(source.Live.Keys(source.Live.IsDisk), needsOtherFormat):
		clone.format = "raw"
	case home.Traits().ChainFormat == "":
		// The copies are made beside their sources, and the disks move afterwards.
		clone.storage = ""
	default:
		problems.Addf("clone", "Proxmox cannot clone the qcow2 cloud-init drive of %s within storage %s (%s). Make that drive raw: "+
			"`qm set %[4]d --delete %[5]s && qm set %[4]d --%[5]s %[2]s:cloudinit,format=raw`", source, home.Name, home.Type, source.VMID, slot)
	}
	return problems
}
