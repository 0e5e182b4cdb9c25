package proxmox

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// ReadVM refreshes a VM. The outcome's VM is nil if it is proven to be gone.
func (q *Driver) ReadVM(ctx context.Context, spec *Spec, record Record) (Outcome, error) {
	return api.AgainIfMoved(func() (Outcome, error) { return q.refreshVM(ctx, spec, record) })
}

func (q *Driver) refreshVM(ctx context.Context, spec *Spec, record Record) (Outcome, error) {
	j := q.newJob(spec, record)
	j.purpose = toRead
	err := j.common.inspect(ctx)
	if errors.As(err, new(cluster.StrangerError)) {
		lifecycle.Warnf(ctx, "VM %d: %v", record.VMID, err)
	}
	if errors.Is(err, cluster.ErrGone) {
		j.common.warnOfOrphanedVolumes(ctx, err)
		j.warnOfOrphanedSeeds(ctx)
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
	return j.observe(ctx)
}

// warnOfOrphanedVolumes tells of the volumes of a VM that is gone, which leaves state now. gone says what has its VMID.
// While a stranger has that, nothing named for it can be freed safely.
func (j *guestJob) warnOfOrphanedVolumes(ctx context.Context, gone error) {
	left, err := j.manager.orphanedVolumes(ctx, j.record)
	if err != nil {
		lifecycle.Warnf(ctx, "VM %d is gone, but we could not see whether these volumes of it are: %v (%v)", j.record.VMID, j.record.ownVolumes(), err)
	}
	remedy := "`pvesm free VOLUME` removes each"
	if taken, isTaken := errors.AsType[cluster.StrangerError](gone); isTaken && taken.Guest == nil {
		remedy = "They may be the container's by now, since its volumes get the same names. Look at its Resources"
	} else if isTaken {
		remedy = fmt.Sprintf("Unless %s uses one, %s", taken.Name, remedy)
		left = slices.DeleteFunc(left, func(volume string) bool { return cluster.HasVolume(taken.Guest.OwnVolumes(), volume) })
	}
	if len(left) > 0 {
		lifecycle.Warnf(ctx, "VM %d is gone, but these volumes of it are not: %v. %s", j.record.VMID, left, remedy)
	}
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
	if lost := j.vm.LostToDestroy(); len(lost) > 0 {
		lifecycle.Warnf(ctx, "%s", halfDestroyed(j.vm, lost))
		return nil
	}
	for _, slot := range input.SortedKeys(before.Volumes) {
		volume := before.Volumes[slot]
		gone := j.vm.Volumes()[slot] == "" && j.vm.Live.SlotOf(volume) == ""
		if gone && j.vm.Owns(volume) && !cluster.IsCloudInitVolume(volume) && before.Disks[slot] == "" && before.Node == j.vm.Node && !j.spec.Holder {
			lifecycle.Warnf(ctx, "%s no longer has %s (%s)", j.vm, slot, volume)
		}
	}
	return nil
}

// observe is the outcome of an operation that only reads.
func (j *job) observe(ctx context.Context) (Outcome, error) {
	if err := j.common.readMemberships(ctx); err != nil {
		return Outcome{}, err
	}
	j.forgetEndedPending()
	j.record.Unfinished = j.record.Unfinished || j.vm.HasWorkMarks() || (j.vm.Unfinished() && j.record.Run != "")
	return j.outcome(j.reportedAddresses(ctx)), nil
}

// importMemberships reads all that the guest belongs to, whatever the program will declare.
func (j *guestJob) importMemberships(ctx context.Context, inv *cluster.Inventory) (err error) {
	j.pool = inv.Guests[j.vm.VMID].Pool
	if err := j.importFirewall(ctx); err != nil || !j.vm.HAManaged {
		return err
	}
	j.ha, err = j.manager.ha.readHA(ctx, j.vm.VMID)
	if api.IsForbidden(err) {
		return nil
	}
	return err
}

// The last two are bpg's and Telmate's spellings.
var importID = regexp.MustCompile(`(?i)^(?:[a-z0-9.-]+/)?(?:qemu/)?(\d{3,9})$`)

// ParseImportID reads "120", "pve1/120" or "pve1/qemu/120". The node is no part of a VM's identity, so it is not used.
func ParseImportID(id string) (vmid int, err error) {
	m := importID.FindStringSubmatch(input.Trim(id))
	if m != nil {
		vmid, _ = strconv.Atoi(m[1])
	}
	if vmid < cluster.MinVMID {
		return 0, fmt.Errorf("%q does not name a VM. Write its VMID, such as 120, pve1/120 or pve1/qemu/120", id)
	}
	return vmid, nil
}

// ImportVM reads a VM that has no record yet. The outcome's VM is nil if there is none.
func (q *Driver) ImportVM(ctx context.Context, vmid int) (Outcome, error) {
	j := q.newJob(&Spec{}, Record{GuestRecord: GuestRecord{VMID: vmid, Imported: true}})
	j.purpose = toRead
	identity, err := q.cluster.Identity(ctx, "")
	if err != nil {
		return Outcome{}, err
	}
	inv, err := q.cluster.Inventory(ctx)
	if err != nil {
		return Outcome{}, err
	}
	if inv.Guests[vmid].Container {
		return Outcome{}, fmt.Errorf("VMID %d is a container. Only QEMU VMs can be imported", vmid)
	}
	j.vm, err = q.cluster.VMs.Locate(ctx, inv.Guests[vmid].Node, vmid)
	if errors.Is(err, cluster.ErrGone) {
		return Outcome{}, nil
	} else if err != nil {
		return Outcome{}, err
	}
	switch {
	case j.vm.IsBeingMade():
		return Outcome{}, fmt.Errorf("%s is still being made (lock: %s). Import it when that has finished", j.vm, j.vm.Lock())
	case j.vm.IsHolder():
		return Outcome{}, fmt.Errorf("%s only holds a standalone disk. Import it as a virt:proxmox:Disk", j.vm)
	}
	if err := q.cluster.VMs.ReadStatus(ctx, j.vm); err != nil {
		return Outcome{}, err
	}
	j.record.identify(identity, j.vm)
	j.trackVolumes()
	j.record.TagCase, err = q.cluster.KeepsTagCase(ctx)
	if err != nil {
		return Outcome{}, err
	}
	for slot, volume := range j.vm.Volumes() {
		if h, err := q.holders.holderOf(ctx, j.vm, volume); err != nil {
			return Outcome{}, err
		} else if h != nil {
			j.record.Disks[slot] = h.id()
		}
	}
	if err := j.common.importMemberships(ctx, inv); err != nil {
		return Outcome{}, err
	}
	return j.observe(ctx)
}
