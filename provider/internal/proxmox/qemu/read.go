package qemu

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// Refresh refreshes a VM. The outcome's VM is nil if it is proven to be gone.
func (driver *Driver) Refresh(ctx context.Context, spec *Spec, record Record) (Outcome, error) {
	return api.AgainIfMoved(func() (Outcome, error) { return driver.refresh(ctx, spec, record) })
}

func (driver *Driver) refresh(ctx context.Context, spec *Spec, record Record) (Outcome, error) {
	j := driver.newJob(spec, record)
	j.Purpose = guest.ToRead
	err := j.common.Inspect(ctx)
	if errors.As(err, new(cluster.StrangerError)) {
		lifecycle.Warnf(ctx, "VM %d: %v", record.VMID, err)
	}
	if errors.Is(err, cluster.ErrGone) {
		j.common.WarnOfOrphanedVolumes(ctx, err)
		j.warnOfOrphanedSeeds(ctx)
		j.warnOfStrayStagingVM(ctx)
		return Outcome{}, nil
	}
	if err != nil {
		return Outcome{}, err
	}
	untidy, err := j.hasWorkLeft(ctx, record)
	if err != nil {
		return Outcome{}, err
	}
	j.record.Unfinished = j.record.Unfinished || untidy
	if err := j.warnOfLosses(ctx, record); err != nil {
		return Outcome{}, err
	}
	j.warnOfMissingDisks(ctx)
	j.warnOfStrayStagingVM(ctx)
	return j.observe(ctx)
}

// warnOfOrphanedSeeds tells of the seeds of a VM that is gone. A refresh deletes nothing.
func (j *job) warnOfOrphanedSeeds(ctx context.Context) {
	var left []string
	for _, place := range j.record.SeedPlaces {
		node, storage, _ := strings.Cut(place, "/")
		files, err := j.cluster.Files(ctx, node, storage, cluster.ContentISO)
		if err != nil {
			left = collections.With(left, cluster.FileVolume(storage, cluster.ContentISO, j.record.seedName()+"*"))
		}
		for _, file := range files {
			if strings.Contains(file.ID, ":iso/"+j.record.seedName()) {
				left = collections.With(left, file.ID)
			}
		}
	}
	if len(left) > 0 {
		lifecycle.Warnf(ctx, "VM %d is gone, but its seed, which holds its user data, is not: %v. `pvesm free VOLUME` removes it", j.record.VMID, left)
	}
}

// warnOfLosses tells of disks that are no longer what state had, whether or not the program names them.
func (j *job) warnOfLosses(ctx context.Context, before Record) error {
	if err := j.readHoldersOfCopies(ctx); err != nil {
		return err
	}
	for _, slot := range input.SortedKeys(j.record.Disks) {
		if j.isCopy(slot) {
			lifecycle.Warnf(ctx, "%s", j.describeCopy(slot))
		}
	}
	for _, slot := range j.copiesOfVolumes() {
		lifecycle.Warnf(ctx, "%s", j.describeCopyOfVolume(slot))
	}
	if lost := j.Guest.LostToDestroy(); len(lost) > 0 {
		lifecycle.Warnf(ctx, "%s", guest.HalfDestroyed(j.Guest, lost))
		return nil
	}
	for _, slot := range input.SortedKeys(before.Volumes) {
		volume := before.Volumes[slot]
		gone := j.Guest.Volumes()[slot] == "" && j.Guest.Live.SlotOf(volume) == ""
		wasOwnDisk := j.Guest.Owns(volume) && !cluster.IsCloudInitVolume(volume) && before.Disks[slot] == ""
		if gone && wasOwnDisk && before.Node == j.Guest.Node && !j.spec.Holder {
			lifecycle.Warnf(ctx, "%s no longer has %s (%s)", j.Guest, slot, volume)
		}
	}
	return nil
}

// observe is the outcome of an operation that only reads.
func (j *job) observe(ctx context.Context) (Outcome, error) {
	if err := j.common.Memberships.Read(ctx); err != nil {
		return Outcome{}, err
	}
	j.ForgetEndedPending()
	j.record.Unfinished = j.record.Unfinished || j.Guest.HasWorkMarks() || (j.Guest.Unfinished() && j.record.Run != "")
	return j.outcome(j.reportedAddresses(ctx)), nil
}

// Import reads a VM that has no record yet. The outcome's VM is nil if there is none.
func (driver *Driver) Import(ctx context.Context, vmid int) (Outcome, error) {
	j := driver.newJob(&Spec{}, Record{Record: guest.Record{VMID: vmid, Imported: true}})
	j.Purpose = guest.ToRead
	identity, err := driver.cluster.Identity(ctx, "")
	if err != nil {
		return Outcome{}, err
	}
	inv, err := driver.cluster.Inventory(ctx)
	if err != nil {
		return Outcome{}, err
	}
	if inv.Guests[vmid].Container {
		return Outcome{}, fmt.Errorf("VMID %d is a container. Only QEMU VMs can be imported", vmid)
	}
	j.Guest, err = driver.cluster.VMs.Locate(ctx, inv.Guests[vmid].Node, vmid)
	if errors.Is(err, cluster.ErrGone) {
		return Outcome{}, nil
	} else if err != nil {
		return Outcome{}, err
	}
	switch {
	case j.Guest.IsBeingMade():
		return Outcome{}, fmt.Errorf("%s is still being made (lock: %s). Import it when that has finished", j.Guest, j.Guest.Lock())
	case j.Guest.IsHolder():
		return Outcome{}, fmt.Errorf("%s only holds a standalone disk. Import it as a virt:proxmox:Disk", j.Guest)
	case !guest.HasIdentity(j.Guest):
		return Outcome{}, fmt.Errorf("%s has no SMBIOS UUID, MAC address or vmgenid, so nothing would tell it from a later VM with its VMID. "+
			"Give it a UUID (Options > SMBIOS settings), and import it again", j.Guest)
	}
	if err := driver.cluster.VMs.ReadStatus(ctx, j.Guest); err != nil {
		return Outcome{}, err
	}
	j.record.Identify(identity, j.Guest)
	j.TrackVolumes()
	j.record.TagCase, err = driver.cluster.KeepsTagCase(ctx)
	if err != nil {
		return Outcome{}, err
	}
	for slot, volume := range j.Guest.Volumes() {
		if h, err := driver.holders.holderOf(ctx, j.Guest, volume); err != nil {
			return Outcome{}, err
		} else if h != nil {
			j.record.Disks[slot] = h.id()
		}
	}
	j.importExistingVolumes()
	if err := j.common.Memberships.Import(ctx, inv); err != nil {
		return Outcome{}, err
	}
	return j.observe(ctx)
}

// Inspect reads any VM as it is now. Its outcome has no record.
func (driver *Driver) Inspect(ctx context.Context, vmid int) (Outcome, error) {
	inv, err := driver.cluster.InventorySince(ctx, time.Now())
	if err != nil {
		return Outcome{}, err
	}
	j := driver.jobOn(&Spec{}, Record{})
	j.Pool = inv.Guests[vmid].Pool
	j.Guest, err = driver.cluster.VMs.Locate(ctx, inv.Guests[vmid].Node, vmid)
	if errors.Is(err, cluster.ErrGone) {
		return Outcome{}, guest.ErrNoGuest(vmid)
	} else if err != nil {
		return Outcome{}, err
	}
	if err := driver.cluster.VMs.ReadStatus(ctx, j.Guest); err != nil {
		return Outcome{}, err
	}
	return j.observe(ctx)
}
