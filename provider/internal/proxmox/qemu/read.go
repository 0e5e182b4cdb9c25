package qemu

import (
	"context"
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// Refresh refreshes a VM. The outcome's guest is nil if it is proven to be gone.
func (driver *Driver) Refresh(ctx context.Context, spec *Spec, record Record) (Outcome, error) {
	return api.AgainIfMoved(func() (Outcome, error) { return driver.refresh(ctx, spec, record) })
}

func (driver *Driver) refresh(ctx context.Context, spec *Spec, record Record) (Outcome, error) {
	j := driver.newJob(spec, record)
	leftByCreate := j.extras().leftByCreate
	exists, err := j.common.Refresh(ctx)
	if err != nil {
		return Outcome{}, err
	}
	if !exists {
		j.warnOfOrphanedSeeds(ctx)
		j.warnOfStrayStagingVM(ctx)
		return Outcome{}, nil
	}
	untidy, err := j.hasWorkLeft(ctx, record)
	if err != nil {
		return Outcome{}, err
	}
	j.record.Unfinished = j.record.Unfinished || untidy
	if err := j.warnOfLosses(ctx, record); err != nil {
		return Outcome{}, err
	}
	j.common.WarnOfMissingDisks(ctx)
	j.warnOfStrayStagingVM(ctx)
	outcome, err := j.observe(ctx)
	for slot, seen := range leftByCreate {
		if err == nil && j.isUnrecordedCopy(slot, seen) {
			outcome.Record.Volumes[slot] = seen // A destroy knows the copy only by this.
		}
	}
	return outcome, err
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
	j.common.WarnOfLostDisks(ctx, &before.Record)
	return nil
}

// observe is the outcome of an operation that only reads.
func (j *job) observe(ctx context.Context) (Outcome, error) {
	if err := j.common.EndReading(ctx); err != nil {
		return Outcome{}, err
	}
	return j.outcome(j.reportedAddresses(ctx)), nil
}

// Import reads a VM that has no record yet. The outcome's guest is nil if there is none.
func (driver *Driver) Import(ctx context.Context, vmid int) (Outcome, error) {
	j := driver.newJob(&Spec{}, Record{Record: guest.Record{VMID: vmid}})
	if exists, err := j.common.Import(ctx, checkImportable); !exists || err != nil {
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
	return j.observe(ctx)
}

func checkImportable(vm *cluster.Guest) error {
	switch {
	case vm.IsHolder():
		return fmt.Errorf("%s only holds a standalone disk. Import it as a virt:proxmox:Disk", vm)
	case !guest.HasIdentity(vm):
		return fmt.Errorf("%s has no SMBIOS UUID, MAC address or vmgenid, so nothing would tell it from a later VM with its VMID. "+
			"Give it a UUID (Options > SMBIOS settings), and import it again", vm)
	}
	return nil
}

// Inspect reads any VM as it is now. Its outcome has no record.
func (driver *Driver) Inspect(ctx context.Context, vmid int) (Outcome, error) {
	j := driver.jobOn(&Spec{}, Record{})
	if err := j.common.LookAt(ctx, vmid); err != nil {
		return Outcome{}, err
	}
	return j.observe(ctx)
}
