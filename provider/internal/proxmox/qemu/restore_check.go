package qemu

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// restore checks what the server would find only in its task, or not at all.
func (c *checker) restore(ctx context.Context, s *restoreVM) {
	if s == nil {
		return
	}
	archived := s.archive.Guest
	if archived.IsHolder() && len(s.archive.Disks) == 0 {
		c.problems.Addf(guest.PathBackup, "%s is the backup of a Disk's holder, which has none of its data. That is in the backups of the VM that used the Disk", s.archive.ID)
	}
	for _, key := range input.SortedKeys(archived.Live) {
		if storage := s.storageOf(key); storage != "" {
			c.restoredVolume(ctx, s, key, storage)
		}
		if bus := cluster.BusOf(key); (bus == "usb" || bus == "hostpci") && namesHostDevice(archived.Live, key) && !c.RootLogin {
			c.problems.Addf(guest.PathBackup, "the VM in it has a device of the host at %s, and only root@pam with a password may restore that. Log in as root@pam", key)
		}
	}
	for _, slot := range c.spec.Disks() {
		c.restoredDisk(s, slot)
	}
}

func (c *checker) restoredVolume(ctx context.Context, s *restoreVM, slot, name string) {
	node := s.archive.Node
	storage, err := c.Inventory.StorageFor(node, name, "images")
	if err == nil && storage.Traits().OnlyLUNs {
		err = fmt.Errorf("storage %s has only LUNs, and Proxmox cannot make another", name)
	}
	switch {
	case err != nil && s.storage == "":
		c.problems.Addf(guest.PathRestoreStorage, "is needed, because %s cannot go back to where it was: %v", slot, err)
	case err != nil:
		c.problems.Check(guest.PathRestoreStorage, err)
	default:
		c.storages.Volume(ctx, guest.PathRestoreStorage, node, name, s.archive.Guest.Live.Size(slot), 0)
	}
}

// restoredDisk sees that the copy of a Disk is never left beside it, or in its place, without the program's word.
func (c *checker) restoredDisk(s *restoreVM, slot string) {
	device := c.spec.Devices[slot]
	_, held := s.archive.Disks[slot]
	chosen := device.OnCopy == guest.CopyAdopt || device.OnCopy == guest.CopyDetach || c.spec.Unknown.Covers(device.Path+".onDiskCopy")
	if held && !chosen && c.spec.Unknown.Covers(device.Path+".diskId") && !c.spec.Unknown.Covers(device.Path) {
		c.problems.Addf(device.Path, "%s", describeRestoredCopy(slot))
	}
	for former := range s.archive.Disks {
		_, declared := c.spec.Devices[former]
		wasThere := device.DiskID != "" && cluster.OwnerOf(s.archive.Guest.Live.Volume(former)) == holderVMID(device.DiskID)
		if wasThere && !declared && !c.spec.IsAbsent(former) {
			c.problems.Addf(device.Path, "the backup has a copy of this Disk at %s, and the guest could take either for the other. "+
				"Declare the Disk at %[1]s, or list %[1]s in absent", former)
		}
	}
}

// announceRestore tells of what will not be as it was in the backup. It fails if the VM would be the double of another.
func (j *job) announceRestore(ctx context.Context) error {
	s := j.restoring
	if s == nil {
		return nil
	}
	if err := j.common.CheckIdentityIsFree(ctx, s.archive.Guest); err != nil {
		return err
	}
	archived := s.archive.Guest
	lifecycle.Infof(ctx, "restore %s, the backup of %s from %s", s.archive.Backup, archived, s.archive.Taken.Format(time.RFC3339))
	for _, slot := range slices.DeleteFunc(leftOutOf(archived), j.spec.IsAbsent) {
		switch device, declared := j.spec.Devices[slot]; {
		case !archived.Live.IsDisk(slot), declared && (!device.IsOwnDisk() || j.spec.Unknown.Touches(device.Path)):
		case declared && j.spec.Value(slot, "backup") != "0":
			lifecycle.Warnf(ctx, "%s: the backup left it out (backup=0), so the VM gets a new disk there", device.Path)
		default:
			lifecycle.Infof(ctx, "the data of %s is not in the backup (backup=0)", slot)
		}
	}
	for _, slot := range input.SortedKeys(s.archive.Disks) {
		switch device := j.spec.Devices[slot]; {
		case device.OnCopy == guest.CopyAdopt:
			lifecycle.Warnf(ctx, "%s: the Disk gets the backup's data. What it has now stays on its holder as an unused disk", device.Path)
		case device.OnCopy == guest.CopyDetach:
			lifecycle.Infof(ctx, "%s: the Disk keeps its data, and the backup's stays on the VM as an unused disk", device.Path)
		case cluster.OwnerOf(archived.Live.Volume(slot)) != archived.VMID:
			lifecycle.Infof(ctx, "%s comes back as a copy of %s, and goes with this VM", slot, archived.Live.Volume(slot))
		}
	}
	j.warnOfSharedAddresses(ctx)
	return j.common.WarnOfOriginalsBackupJobs(ctx, archived.VMID)
}

// warnOfSharedAddresses tells of a static address from the backup that its original still runs with.
func (j *job) warnOfSharedAddresses(ctx context.Context) {
	p, listed := j.plan(), j.Inventory.Guests[j.restoring.archive.VMID]
	isReplaced := j.Replaced != nil && j.Replaced.VMID == listed.VMID
	if !p.runs || listed.VMID == 0 || listed.Container || isReplaced || len(staticAddresses(p.want)) == 0 {
		return
	}
	original, err := j.cluster.VMs.Locate(ctx, listed.Node, listed.VMID)
	if err != nil || j.cluster.VMs.ReadStatus(ctx, original) != nil || !original.IsRunning() {
		return // It is only advice.
	}
	ours, theirs := staticAddresses(p.want), staticAddresses(original.Live)
	for _, nic := range input.SortedKeys(ours) {
		a, b := p.want.Options(nic), original.Live.Options(nic)
		sameNetwork := a["bridge"] == b["bridge"] && a["tag"] == b["tag"] && a["link_down"] != "1"
		for _, address := range ours[nic] {
			if sameNetwork && slices.Contains(theirs[nic], address) {
				lifecycle.Warnf(ctx, "nics.%s: %s runs with %s, which this VM would get too. Declare another address, or powerState: stopped", nic, original, address)
			}
		}
	}
}
