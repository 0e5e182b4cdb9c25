package guest

import (
	"context"
	"fmt"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// ReadKeptSizes asks the storage, because an unused disk's entry has no size.
func (j *Job) ReadKeptSizes(ctx context.Context) error {
	j.KeptSizes = map[string]input.Size{}
	for slot, kept := range j.record.Kept {
		if _, declared := j.Spec.Devices[slot]; !declared {
			continue
		}
		volume, listed, err := j.cluster.FindVolume(ctx, j.Guest.Node, j.Guest.VMID, kept.Volume)
		if listed {
			volume.Size, err = j.cluster.SizeOf(ctx, j.Guest.Node, volume, cluster.ParseDriveSize(j.Spec.Value(slot, cluster.OptionSize)))
		}
		if err != nil {
			return err
		}
		if !listed {
			j.forgetKeptIfMissing(ctx, slot)
		}
		if volume.Size > 0 {
			j.KeptSizes[slot] = volume.Size
		}
	}
	return nil
}

// forgetKeptIfMissing lets a slot get a new disk if the volume that was kept for it is gone.
func (j *Job) forgetKeptIfMissing(ctx context.Context, slot string) {
	volume := j.record.Kept[slot].Volume
	if j.Spec.Devices[slot].IsOwnDisk() && !j.Guest.Live.Has(slot) && len(j.guests.MissingVolumes(ctx, j.Guest, volume)) > 0 {
		lifecycle.Warnf(ctx, "%s gets a new disk, since the kept volume %s", slot, j.DescribeMissing(volume))
		delete(j.record.Kept, slot)
	}
}

// DescribeMissing says that the guest lacks a volume.
func (s *State) DescribeMissing(volume string) string {
	return fmt.Sprintf("%s of %s is not on its storage on %s", volume, s.Guest, s.Guest.Node)
}

// MissingDisks lists the slots whose own volumes are known to be gone. A guest that runs has opened its volumes, and costs no listing.
func (j *Job) MissingDisks(ctx context.Context) []string {
	guest := j.Guest
	// The destroy of a VM takes each volume out of its config, and that of a container does not.
	if guest.IsRunning() || guest.Predicted || j.Spec.Holder || (guest.Marks[cluster.MarkDestroy] != "" && !guest.Kind.IsContainer) {
		return nil
	}
	slots := guest.Live.Keys(func(slot string) bool {
		return guest.Live.IsDisk(slot) && guest.Owns(guest.Live.Volume(slot)) && !guest.IsPending(slot)
	})
	var volumes []string
	for _, slot := range slots {
		volumes = append(volumes, guest.Live.Volume(slot))
	}
	missing := j.guests.MissingVolumes(ctx, guest, volumes...)
	return slices.DeleteFunc(slots, func(slot string) bool { return !slices.Contains(missing, guest.Live.Volume(slot)) })
}

// WarnOfMissingDisks is for a refresh. If the program declares such a disk, the next up has work to do.
func (j *Job) WarnOfMissingDisks(ctx context.Context) {
	for _, slot := range j.MissingDisks(ctx) {
		lifecycle.Warnf(ctx, "%s: %s, so the %s cannot start", slot, j.DescribeMissing(j.Guest.Live.Volume(slot)), j.manager.noun())
		if _, declared := j.Spec.Devices[slot]; declared {
			j.record.Unfinished = true
		}
	}
}

// RefuseMissingDisks fails a plan that would keep a declared disk whose volume a refresh has missed.
func (j *Job) RefuseMissingDisks(ctx context.Context, problems *input.Problems) {
	if !j.record.Unfinished {
		return
	}
	for _, slot := range j.MissingDisks(ctx) {
		if device, declared := j.Spec.Devices[slot]; declared && device.IsOwnDisk() {
			problems.Addf(device.Path, "%s, so the %[3]s cannot start. Bring that volume back, restore the %[3]s from a backup, "+
				"or detach %[2]s to get a disk of this %[3]s's own again, without that data", j.DescribeMissing(j.Guest.Live.Volume(slot)), slot, j.manager.noun())
		}
	}
}
