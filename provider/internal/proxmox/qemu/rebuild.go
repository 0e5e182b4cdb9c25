package qemu

import (
	"context"
	"errors"
	"fmt"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// A rebuild gives a VM fresh copies of the disks that came from its template or an image. The copies are made in
// a staging VM, become unused disks of the VM, and are swapped in during its restart: rebuild_plan.go has those steps.
// This file has what follows the wait for the guest: the old disks are freed, or go back.

// rebuildProgress is what this operation knows of a rebuild, as far as the VM does not show it.
type rebuildProgress struct {
	// template is the one to clone. It is nil if it cannot be read yet.
	template *cluster.Guest
	// begun is set if this operation has written the VM's note.
	begun bool
	// staging is the job that makes the new disks, and hasCopies is set once it has.
	staging                *job
	hasCopies, stagingGone bool
	// proven is set once the new system was ready, and givenUp once the rebuild has failed.
	proven, givenUp bool
	// settled lists the spare volumes that have been freed, or named to the user.
	settled []string
}

// isOnTrial reports whether the VM has new disks that are yet to show that they work.
func (s *planInput) isOnTrial() bool {
	_, stage := s.rebuildStage()
	return stage == swapped
}

// startNewSystemAgain repeats a start that has failed, since one failure does not show that the new disks are the cause.
// The HA manager has already tried several times.
func (j *job) startNewSystemAgain(ctx context.Context, err error) error {
	if !errors.As(err, new(guest.StartError)) || j.Guest.HAManaged {
		return err
	}
	lifecycle.Warnf(ctx, "%v. Trying once more", err)
	return guest.Converge(ctx, j.common, j, j.nextPlan)
}

// finishRebuild frees the old disks of a VM that is ready on its new ones, and does all that had to wait for that.
func (j *job) finishRebuild(ctx context.Context) error {
	if j.Guest.Power == lifecycle.Paused {
		return fmt.Errorf("%s is paused, so its rebuild cannot go on. Resume it, and run `pulumi up` again", j.Guest)
	}
	if err := j.common.SetRestartTag(ctx, ""); err != nil {
		return err
	}
	j.common.MarkStale()
	started := j.Started
	j.rebuild.proven, j.record.Unfinished = j.isOnTrial(), false
	j.Started, j.Restarted = false, false
	err := j.converge(ctx)
	j.Started = j.Started || started
	return err
}

// failRebuild tidies up after a failure. The old disks go back if the new system is to blame, or if only some were swapped.
// After any other failure, the next run goes on from where the VM is.
func (j *job) failRebuild(ctx context.Context, cause error, notReady bool) error {
	isRebuilding := j.rebuild.begun || j.Guest.Marks[cluster.MarkRebuild] != ""
	if !isRebuilding || ctx.Err() != nil || j.common.InspectAfterTasks(ctx) != nil {
		return cause
	}
	note, stage := j.rebuildStage()
	old, _ := note.slotsByAge(j.Guest)
	newSystemFailed := notReady || errors.As(cause, new(guest.StartError))
	if stage == swapped && (newSystemFailed || len(old) > 0) && (!j.spec.Policy.NeverRestart || !j.Guest.IsRunning()) {
		cause = j.putOldDisksBack(ctx, note, cause)
		if j.common.InspectAfterTasks(ctx) != nil {
			return cause
		}
		_, stage = j.rebuildStage()
	}
	// To start a VM that we have taken down comes before any tidying.
	if stage == copying || (j.rebuild.begun && !j.rebuild.stagingGone) || (stage == copied && (!j.Down || j.rebuild.givenUp)) {
		if err := j.dropNewDisks(ctx); err != nil {
			lifecycle.Warnf(ctx, "the new disks of %s stay until the next `pulumi up` or `destroy`: %v", j.Guest, err)
		}
	}
	return cause
}

// putOldDisksBack starts the VM as it was. A system that has not come up may not hear the power button, so its plug may be pulled.
func (j *job) putOldDisksBack(ctx context.Context, note rebuildNote, cause error) error {
	j.common.StopRoll()
	lifecycle.Warnf(ctx, "%s has not come up on its new disks, so the old ones go back", j.Guest)
	if timeout, timedOut := errors.AsType[*lifecycle.TimeoutError](cause); timedOut {
		timeout.Remedy = "Check that the new system boots, sets up its network and runs its guest agent, or raise waitTimeout"
	}
	j.rebuild.givenUp, j.spec.Policy.ForceStop, j.Started = true, true, false
	if j.Fallback == nil {
		j.Fallback = j.trusted(j.MarkedFallback())
	}
	err := guest.Converge(ctx, j.common, j, func(context.Context) (plan lifecycle.Plan[*job], _ error) {
		if _, fresh := note.slotsByAge(j.Guest); len(fresh) > 0 {
			plan.Add(swapDisks{note: note, slots: fresh, back: true})
			if j.Guest.IsRunning() {
				plan.AddFirst(lifecycle.Action[*job]{What: "shut the new system down", Do: func(ctx context.Context, j *job) error {
					return j.common.TakeDown(ctx, true)
				}})
			}
		}
		return plan, nil
	})
	if err != nil {
		return fmt.Errorf("%w. The old disks of %s are not back yet, and the next `pulumi up` tries again: %w", cause, j.Guest, err)
	}
	if j.WantedPower() != lifecycle.Running {
		return fmt.Errorf("%w. %s has its old disks again", cause, j.Guest)
	}
	var inputs []string
	for _, slot := range input.SortedKeys(note.Disks) {
		inputs = collections.With(inputs, askedBy(slot, note.Disks[slot].Origin))
	}
	j.findReturnable(j.Fallback)
	return j.takeBack(ctx, j.Fallback, fmt.Errorf("%w. The old disks are back", cause), inputs...)
}

// dropNewDisks ends a rebuild whose old disks are in their slots.
func (j *job) dropNewDisks(ctx context.Context) error {
	j.rebuild.givenUp = true
	return guest.Converge(ctx, j.common, j, func(context.Context) (lifecycle.Plan[*job], error) {
		p := j.newPlanner()
		if j.rebuild.begun && !j.rebuild.stagingGone {
			p.Add(dropStagingVM{}) // The VM's notes may no longer tell of it.
		}
		p.rebuilder().planLeftovers()
		return p.Plan, nil
	})
}

// announceRebuild adds to a preview why nothing is rebuilt, what waits for the new system, and what hangs on a value that is not known yet.
func (p *planner) announceRebuild(ctx context.Context) {
	p.tellOfFirstOrigins(ctx)
	if _, known := p.realOrigin(pathClone); known && p.spec.Changed.Touches(pathClone) && !p.spec.Rebuild {
		lifecycle.Infof(ctx, "leave the VM as it is for the new clone, which is read at creation only. To get fresh disks from it, set rebuild: auto")
	}
	later := lifecycle.Plan[*job]{Steps: p.onceReady}
	later.Announce(ctx)
	unsure := p.disksThatMayBeRebuilt()
	for _, slot := range input.SortedKeys(unsure) {
		lifecycle.Warnf(ctx, "%s is not known until the update runs. If it calls for a rebuild, the VM restarts, and the data of %s (%s) is deleted",
			unsure[slot], slot, p.Guest.Live.Volume(slot))
	}
}
