package qemu

import (
	"cmp"
	"context"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// A forbidden slot is left out of the declared config, and its disk counts as dropped, so the other planners take it off.
// This file has what they need besides.

// pathOfDisk names the input that decides on a slot's disk.
func (s *planInput) pathOfDisk(slot string) string {
	if s.spec.IsAbsent(slot) {
		return guest.PathAbsent
	}
	return cmp.Or(s.spec.Devices[slot].Path, input.JoinPath("disks", slot))
}

// driveIsForbidden reports whether the cloud-init drive is in a forbidden slot, or we have just taken it out of one.
func (s *planInput) driveIsForbidden() bool {
	if len(s.spec.Absent) == 0 {
		return false
	}
	return s.spec.IsAbsent(cmp.Or(cloudInitSlot(s.Guest.Effective(), s.spec, s.record), s.record.CloudInitSlot))
}

// isInheritedAndAbsent reports a template's disk in a forbidden slot of a new VM that is not running.
func (p *planner) isInheritedAndAbsent(slot string) bool {
	return p.record.Creating && !p.Guest.IsRunning() && p.spec.IsAbsent(slot) && p.record.Baseline.IsDisk(slot)
}

// detachAndFree does both in one request. A killed create stores nothing, so the next run could not tell what an unused disk was.
func (s removeDisk) detachAndFree(ctx context.Context, j *job) error {
	err := j.cluster.Gate.FreeInConfig(ctx, s.then.destruction(j.State), cluster.Config{s.slot: ""}, api.Params{"force": 1})
	if api.MayHaveHappened(ctx, err) {
		j.record.ToFree = collections.With(j.record.ToFree, s.volume) // The next plan confirms that it is gone.
	}
	return err
}

// hasAbsentDataToFree reports a disk that has left a forbidden slot since our update, as at a restart that it had to wait for.
func (s *planInput) hasAbsentDataToFree() bool {
	return slices.ContainsFunc(s.spec.Absent, func(slot string) bool { return s.record.Kept[slot].Leaving && s.DeletesData(slot) })
}

// slotsAfter returns the slots that the plan leaves the VM with, and the one that has its cloud-init drive now.
func (p *planner) slotsAfter() (slots []string, driveSlot string) {
	after := collections.CopyMap(p.want)
	driveSlot = cloudInitSlot(p.Guest.Effective(), p.spec, p.record)
	if !p.now.Has(driveSlot) {
		delete(after, driveSlot)
	}
	return p.SlotsAfter(after), driveSlot
}
