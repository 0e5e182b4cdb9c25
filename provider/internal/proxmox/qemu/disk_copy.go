package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// readHoldersOfCopies is readHolders for a refresh or a destroy, which need only those whose slot has a volume of the VM's own.
func (j *job) readHoldersOfCopies(ctx context.Context) error {
	j.holders = map[string]*holder{}
	for slot, id := range j.record.Disks {
		if !j.Guest.Owns(j.Guest.Live.Volume(slot)) {
			continue
		}
		h, err := j.driver.holders.readHolder(ctx, id)
		if err == nil {
			j.driver.holders.checkVolume(ctx, h)
			j.holders[id] = h
		} else if !errors.Is(err, errNoDisk) {
			return err
		}
	}
	return nil
}

// isCopy reports whether a slot holds a volume of the VM's own where we attached a Disk.
func (s *planInput) isCopy(slot string) bool {
	id := cmp.Or(s.record.Disks[slot], s.restoredCopyOf(slot))
	if id == "" || !s.Guest.Live.IsDisk(slot) || !s.Guest.Owns(s.Guest.Live.Volume(slot)) || s.isOnLoan(slot) {
		return false
	}
	// A program may give the slot a disk of the VM's own, and a killed update may have got that far.
	if device, declared := s.spec.Devices[slot]; declared && device.IsOwnDisk() {
		return false
	}
	h := s.holders[id]
	mayBeClaimed := h == nil || h.note.User != nil || h.note.UserUnknown
	return mayBeClaimed || s.record.Imported || s.spec.Devices[slot].DiskID != ""
}

// isUnrecordedCopy reports a volume of the VM's own where an unfinished create saw another guest's, as a killed one may have attached.
func (s *planInput) isUnrecordedCopy(slot, seen string) bool {
	isUnrecorded := !s.record.Borrows(slot) && !s.record.Baseline.Has(slot)
	return isUnrecorded && s.holdsOwn(slot) && s.Guest.OwnerOf(seen) != 0 && !s.Guest.Owns(seen)
}

func (s *planInput) isOnLoan(slot string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.holders)), func(h *holder) bool {
		return h.note.Loan != nil && h.note.Loan.Slot == slot && h.claimedBy(s.Guest)
	})
}

// disksInPlace returns the ids of the Disks that are in their slots.
func (s *planInput) disksInPlace() map[string]string {
	disks := collections.CopyMap(s.record.Disks)
	maps.DeleteFunc(disks, func(slot, id string) bool {
		volume := s.Guest.Volumes()[slot]
		return volume != "" && s.Guest.OwnerOf(volume) != holderVMID(id) && !s.isOnLoan(slot)
	})
	return disks
}

func (s *planInput) describeCopy(slot string) string {
	id := s.record.Disks[slot]
	if id == "" {
		return describeRestoredCopy(slot)
	}
	found := fmt.Sprintf("%s of %s no longer holds Disk %s but %s, a volume of the VM's own, as after a restore or a move by hand",
		slot, s.Guest, id, s.Guest.Live.Volume(slot))
	const adopt = "To make the VM's data the Disk's, set onDiskCopy: adopt beside that diskId, and run `pulumi up` and then `pulumi refresh`"
	h := s.holders[id]
	if h != nil && h.note.UserUnknown && cluster.IsUnused(s.Guest.Live.SlotOf(h.volume())) {
		return fmt.Sprintf("%s. The Disk may have been moving when its holder's notes were lost, so that is its current data. %s", found, adopt)
	}
	if h == nil || h.volumeGone {
		return fmt.Sprintf("%s. That is the only copy, and was kept. %s. To let it go with the VM, detach %s in the web interface", found, adopt, slot)
	}
	return fmt.Sprintf("%s. Both were kept. %s. To go back to the Disk's data, set onDiskCopy: detach instead, or detach %s in the web interface",
		found, adopt, slot)
}

// planCopy refuses a copy, or begins to hand it to its Disk as if the Disk had been moved. It reports whether it does that.
func (p *planner) planCopy(slot string) (adopts bool) {
	device, volume := p.spec.Devices[slot], p.Guest.Live.Volume(slot)
	path := input.JoinPath("disks", slot)
	switch snapshot := cluster.SnapshotOf(p.Snapshots, volume); {
	case device.OnCopy == guest.CopyDetach, !p.now.Has(slot) && device.OnCopy != guest.CopyAdopt:
	case device.OnCopy != guest.CopyAdopt:
		p.Problems.Addf(path, "%s", p.describeCopy(slot))
	case snapshot != "":
		p.Problems.Addf(path, "%s cannot become the Disk's, because snapshot %q uses it. Delete that snapshot first", volume, snapshot)
	case p.runs && p.spec.Policy.NeverRestart:
		p.Problems.Addf("restart", "only a stopped VM can hand %s to its Disk. Allow that with restart: auto, or stop the VM first", volume)
	default:
		p.Add(adoptCopy{slot: slot, volume: volume, id: device.DiskID})
		return true
	}
	return false
}

// adoptCopy opens a loan for a copy, which the steps of a Disk's move then hand to the holder.
type adoptCopy struct{ slot, volume, id string }

func (s adoptCopy) String() string {
	return fmt.Sprintf("make %s the data of Disk %s, whose earlier data stays on its holder as an unused disk", s.volume, s.id)
}

func (adoptCopy) Disruptive() bool { return true }

func (s adoptCopy) Apply(ctx context.Context, j *job) error {
	h := j.holders[s.id]
	n := h.note
	n.User, n.Loan = claimOf(j.Guest), newLoan(j.Guest, s.slot)
	n.Loan.KeepOriginal = true
	j.record.Disks[s.slot] = s.id
	lifecycle.Warnf(ctx, "Disk %s gets another volume. Run `pulumi refresh` afterwards, so that its state has that", s.id)
	return j.driver.holders.writeNote(ctx, h, n, nil)
}
