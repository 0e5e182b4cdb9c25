package qemu

import (
	"cmp"
	"context"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A forbidden slot is left out of the declared config, and its disk counts as dropped, so the other planners take it off.
// This file has what they need besides.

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
	err := j.cluster.Gate.FreeInConfig(ctx, s.then.Destruction(j.State), cluster.Config{s.slot: ""}, api.Params{"force": 1})
	if api.MayHaveHappened(ctx, err) {
		j.record.ToFree = collections.With(j.record.ToFree, s.volume) // The next plan confirms that it is gone.
	}
	return err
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
