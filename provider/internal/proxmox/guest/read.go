package guest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Refresh is [Job.Inspect] for a refresh. It reports whether the guest still exists, and warns of what one that is gone has left.
func (j *Job) Refresh(ctx context.Context) (exists bool, err error) {
	j.Purpose = ToRead
	err = j.Inspect(ctx)
	if errors.As(err, new(cluster.StrangerError)) {
		lifecycle.Warnf(ctx, "%s: %v", j.manager.name(j.record.VMID), err)
	}
	if errors.Is(err, cluster.ErrGone) {
		j.WarnOfOrphanedVolumes(ctx, err)
		return false, nil
	}
	return err == nil, err
}

// WarnOfLostDisks tells of the disks that the record had before, and that are no longer on the guest, whether or not the program names them.
func (j *Job) WarnOfLostDisks(ctx context.Context, before *Record) {
	if lost := j.Guest.LostToDestroy(); len(lost) > 0 {
		lifecycle.Warnf(ctx, "%s", HalfDestroyed(j.Guest, lost))
		return
	}
	for _, slot := range input.SortedKeys(before.Volumes) {
		volume := before.Volumes[slot]
		gone := j.Guest.Volumes()[slot] == "" && j.Guest.Live.SlotOf(volume) == ""
		wasOwnDisk := j.Guest.Owns(volume) && !cluster.IsCloudInitVolume(volume) && before.Disks[slot] == ""
		if gone && wasOwnDisk && before.Node == j.Guest.Node && !j.Spec.Holder {
			lifecycle.Warnf(ctx, "%s no longer has %s (%s)", j.Guest, slot, volume)
		}
	}
}

// EndReading is the last step of an operation that only reads.
func (j *Job) EndReading(ctx context.Context) error {
	if err := j.Memberships.Read(ctx); err != nil {
		return err
	}
	j.ForgetEndedPending()
	j.record.Unfinished = j.record.Unfinished || j.Guest.HasWorkMarks() || (j.Guest.Unfinished() && j.record.Run != "")
	return nil
}

// Import makes a record that has only a VMID one of the guest that has it, unless check refuses that guest. It reports whether there is one.
func (j *Job) Import(ctx context.Context, check func(*cluster.Guest) error) (exists bool, err error) {
	j.Purpose, j.record.Imported = ToRead, true
	identity, err := j.cluster.Identity(ctx, "")
	if err != nil {
		return false, err
	}
	inv, err := j.cluster.Inventory(ctx)
	if err != nil {
		return false, err
	}
	vmid := j.record.VMID
	if entry, listed := inv.Guests[vmid]; listed && entry.Container != j.guests.Kind.IsContainer {
		resource := "Vm"
		if entry.Container {
			resource = "Container"
		}
		return false, fmt.Errorf("VMID %d is a %s. Import it as a virt:proxmox:%s", vmid, cluster.KindOf(entry.Container).Noun, resource)
	}
	j.Guest, err = j.guests.Locate(ctx, inv.Guests[vmid].Node, vmid)
	switch {
	case errors.Is(err, cluster.ErrGone):
		return false, nil
	case err != nil:
		return false, err
	case j.Guest.IsBeingMade():
		return false, fmt.Errorf("%s is still being made (lock: %s). Import it when that has finished", j.Guest, j.Guest.Lock())
	}
	if err := check(j.Guest); err != nil {
		return false, err
	}
	if err := j.guests.ReadStatus(ctx, j.Guest); err != nil {
		return false, err
	}
	j.record.Identify(identity, j.Guest)
	j.TrackVolumes()
	j.record.TagCase, err = j.cluster.KeepsTagCase(ctx)
	if err != nil {
		return false, err
	}
	return true, j.Memberships.Import(ctx, inv)
}

// LookAt reads any guest as it is now, for a job that has no record.
func (j *Job) LookAt(ctx context.Context, vmid int) error {
	inv, err := j.cluster.InventorySince(ctx, time.Now())
	if err != nil {
		return err
	}
	j.Pool = inv.Guests[vmid].Pool
	j.Guest, err = j.guests.Locate(ctx, inv.Guests[vmid].Node, vmid)
	switch {
	case cluster.IsOtherKind(err):
		return input.Problems{{Path: "vmId", Reason: fmt.Sprintf("there is no %s, but a guest of the other kind. Use %s",
			j.manager.name(vmid), strings.TrimSuffix(cluster.KindOf(!j.guests.Kind.IsContainer).ListFunction, "s"))}}
	case errors.Is(err, cluster.ErrGone):
		return ErrNoGuest(vmid)
	case err != nil:
		return err
	}
	return j.guests.ReadStatus(ctx, j.Guest)
}
