package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

const askedByDiskMove = "the Disk's storage"

// loan is the state of an attached Disk while it moves. The move has to go through the VM that uses it, and the server names
// the copy for that VM, so destroying the VM would free it. The holder notes the loan until the copy is handed back.
type loan struct {
	// Slot and Drive are the Disk's slot in its user and the options that it had there.
	Slot  string `json:"slot"`
	Drive string `json:"drive"`
	Boot  string `json:"boot,omitempty"`
	// Start is set if the user was running.
	Start bool `json:"start,omitempty"`
	// KeepOriginal is set if the user's volume is no copy that we made, so that the original is not superseded.
	KeepOriginal bool `json:"keepOriginal,omitempty"`
}

func newLoan(user *cluster.Guest, slot string) *loan {
	effective := user.Effective()
	l := &loan{Slot: slot, Drive: cmp.Or(effective[slot], user.Live[slot]), Start: user.IsRunning()}
	if effective.Has("boot") {
		l.Boot = effective["boot"]
	}
	return l
}

// isLent reports whether the Disk's current data is on a volume of its user.
func (h *holder) isLent(user *cluster.Guest) bool {
	return user != nil && h.note.Loan != nil && user.Owns(user.Live.Volume(h.note.Loan.Slot)) && h.Live.Volume(h.spareSlot()) == ""
}

// owesStart reports whether the user ran when the loan began, and may have been stopped for it.
func (h *holder) owesStart(user *cluster.Guest) bool {
	return h.note.Loan.Start && (h.isLent(user) || h.Live.Volume(h.spareSlot()) != "")
}

// spareSlot is where the holder takes the copy back, while its other slot still lists the original.
func (h *holder) spareSlot() string {
	return map[string]string{"scsi0": "scsi1", "scsi1": "scsi0"}[h.note.Slot]
}

// openLoans lists the Disks that are on loan to a VM. During one, the VM lists the original as unused.
func (c *holderClient) openLoans(ctx context.Context, vm *cluster.Guest, disks map[string]string) (ids []string, err error) {
	for _, slot := range input.SortedKeys(disks) {
		if vm.OwnerOf(vm.Live.Volume(slot)) == holderVMID(disks[slot]) {
			continue
		}
		h, err := c.readHolder(ctx, disks[slot])
		if err != nil && !errors.Is(err, errNoDisk) {
			return nil, err
		}
		if err == nil && h.note.Loan != nil && h.claimedBy(vm) {
			ids = collections.With(ids, h.id())
		}
	}
	for _, key := range vm.Live.Keys(cluster.IsUnused) {
		h, err := c.holderOf(ctx, vm, vm.Live.Volume(key))
		if err != nil {
			return nil, err
		}
		if h != nil && h.note.Loan != nil && h.claimedBy(vm) {
			ids = collections.With(ids, h.id())
		}
	}
	return ids, nil
}

// planLoans finishes the moves of Disks that an earlier run left open, within the update's one restart.
// The rest of the plan is made as if the Disks were back in their slots.
func (p *planner) planLoans() {
	var (
		steps []lifecycle.Step[*job]
		lent  []string
	)
	back := *p.Guest
	back.Live, back.Pending = collections.CopyMap(back.Live), collections.CopyMap(back.Pending)
	finish := func(h *holder, l *loan, isLent bool) {
		steps = append(steps, finishLoan{h.id()})
		if isLent {
			lent = append(lent, l.Slot)
		}
		if key := back.Live.SlotOf(h.volume()); cluster.IsUnused(key) {
			delete(back.Live, key)
		}
		volume := cmp.Or(h.Live.Volume(h.spareSlot()), h.volume())
		back.Live[l.Slot] = guest.WithVolumeOf(cluster.Config{l.Slot: volume}, l.Slot, l.Drive)
		delete(back.Pending, l.Slot)
		p.noteChanged(l.Slot)
	}
	for _, slot := range p.slotsOfDisks() {
		if h := p.holders[p.spec.Devices[slot].DiskID]; p.isCopy(slot) && p.planCopy(slot) && h != nil {
			finish(h, newLoan(p.Guest, slot), true)
		}
	}
	for _, id := range input.SortedKeys(p.holders) {
		if h := p.holders[id]; h.note.Loan != nil && h.claimedBy(p.Guest) {
			finish(h, h.note.Loan, h.isLent(p.Guest))
			if h.isLent(p.Guest) {
				p.Problems.Check(input.JoinPath("disks", h.note.Loan.Slot), checkLentNotInSnapshot(p.Guest, h.note.Loan.Slot, p.Snapshots))
			}
		}
	}
	if len(steps) == 0 {
		return
	}
	if p.runs && len(lent) > 0 {
		p.takeDown(lent, true)
	}
	p.Add(steps...)
	asIf := *p.planInput
	asIf.State = new(*p.State)
	asIf.Guest = &back
	p.planInput, p.now = &asIf, back.Effective()
}

// finishLoan completes the move of a Disk, once its user is stopped if it has to be.
type finishLoan struct{ id string }

func (s finishLoan) String() string { return "finish the move of Disk " + s.id }

func (s finishLoan) Apply(ctx context.Context, j *job) error {
	// The loan is all that says that the VM is to run, so the restart tag takes that over.
	if j.holders[s.id].owesStart(j.Guest) && !j.Guest.IsRunning() && j.Guest.RestartTag == "" {
		if err := j.common.OweStart(ctx); err != nil {
			return err
		}
	}
	return j.driver.holders.closeLoan(ctx, s.id)
}

// closeLoan ends a Disk's loan from wherever it got to. A user that has the copy must be stopped.
func (c *holderClient) closeLoan(ctx context.Context, id string) error {
	return c.advanceLoan(ctx, id, planLoanEnd)
}

// A loanPlan is the next step of a loan. What follows it depends on how that step ends.
type loanPlan = lifecycle.Plan[*holderClient]

func loanStep(what string, do func(context.Context, *holderClient) error) loanPlan {
	return loanPlan{Steps: []lifecycle.Step[*holderClient]{lifecycle.Action[*holderClient]{What: what, Do: do}}}
}

// advanceLoan follows a planner until that has no step left, or the loan is closed.
func (c *holderClient) advanceLoan(ctx context.Context, id string, plan func(h *holder, user *cluster.Guest) loanPlan) error {
	return lifecycle.Converge(ctx, c, func(ctx context.Context) (loanPlan, error) {
		h, user, err := c.readLoan(ctx, id)
		if err != nil || h.note.Loan == nil {
			return loanPlan{}, err
		}
		return plan(h, user), nil
	})
}

// readLoan reads a holder and its user once no task is at work on either.
func (c *holderClient) readLoan(ctx context.Context, id string) (h *holder, user *cluster.Guest, err error) {
	for waited := true; waited && err == nil; {
		h, err = c.readHolder(ctx, id)
		if err != nil || h.note.Loan == nil {
			return h, nil, err
		}
		user, err = c.claimant(ctx, h)
		if err != nil {
			return nil, nil, err
		}
		waited, err = c.cluster.VMs.AwaitTasks(ctx, h.Guest)
		if user != nil && !waited && err == nil {
			waited, err = c.cluster.VMs.AwaitTasks(ctx, user)
		}
		if !waited && err == nil {
			// A task that ended after we read the VMs, and before we listed the tasks, shows in a digest.
			waited, err = c.cluster.VMs.ChangedSince(ctx, h.Guest, user)
		}
	}
	return h, user, err
}

// planReturn gives the user its Disk back. The plan is empty if it has it. user is nil if that VM is gone.
func planReturn(h *holder, user *cluster.Guest) loanPlan {
	l, returned := *h.note.Loan, h.Live.Volume(h.spareSlot())
	switch {
	case h.isLent(user):
		return loanStep("hand the moved Disk back to its holder", func(ctx context.Context, c *holderClient) error {
			return c.handBack(ctx, h, user)
		})
	case user != nil && returned != "" && !user.Live.Has(l.Slot) && !user.Attaches(returned):
		values := cluster.Config{l.Slot: guest.WithVolumeOf(h.Live, h.spareSlot(), l.Drive)}
		if l.Boot != "" && l.Boot != user.Effective()["boot"] {
			values["boot"] = l.Boot
		}
		return loanStep("attach the moved Disk again as "+l.Slot, func(ctx context.Context, c *holderClient) error {
			return c.cluster.VMs.Write(ctx, user, values, nil)
		})
	}
	return loanPlan{}
}

// planLoanEnd gives the user its Disk back, lets go of the original, and closes the loan.
func planLoanEnd(h *holder, user *cluster.Guest) loanPlan {
	if plan := planReturn(h, user); len(plan.Steps) > 0 {
		return plan
	}
	original, isReturned := h.volume(), h.Live.Volume(h.spareSlot()) != ""
	switch {
	case isReturned && user != nil && cluster.IsUnused(user.Live.SlotOf(original)) && !user.Live.IsOn("protection"):
		return loanStep("take the original off "+user.String(), func(ctx context.Context, c *holderClient) error {
			return c.cluster.Gate.DropBorrowed(ctx, user, user.Live.SlotOf(original), askedByDiskMove)
		})
	case isReturned && original != "" && h.Live.IsOn("protection"):
		return loanStep("unprotect the holder", func(ctx context.Context, c *holderClient) error {
			return c.cluster.VMs.Write(ctx, h.Guest, cluster.Config{"protection": ""}, nil)
		})
	case isReturned && original != "":
		return loanStep("let go of "+original, func(ctx context.Context, c *holderClient) error { return c.dropOriginal(ctx, h) })
	}
	closed, values := h.note, h.outOfBackups(h.spareSlot())
	closed.Loan, values["protection"] = nil, "1"
	if isReturned {
		closed.Slot = h.spareSlot()
	}
	return loanStep("close the move of Disk "+h.id(), func(ctx context.Context, c *holderClient) error {
		if !isReturned && user == nil {
			lifecycle.Warnf(ctx, "the VM that used Disk %s was destroyed in the middle of a move. "+
				"The Disk has its data as it was when that move ended", h.id())
		}
		return c.writeNote(ctx, h, closed, values)
	})
}

// handBack renames the copy for the holder, which has to be on the same node.
func (c *holderClient) handBack(ctx context.Context, h *holder, user *cluster.Guest) error {
	slot := h.note.Loan.Slot
	if user.IsRunning() {
		// Unplugging it would pull a mounted disk from under the guest.
		return fmt.Errorf("somebody has started %s again. Run the command again to carry on from here", user)
	}
	h, err := c.bringHolder(ctx, h, user.Node)
	if err != nil {
		return err
	}
	loss := lifecycle.Loss{What: "hand " + slot + " to the holder", AskedBy: askedByDiskMove, Superseded: true}
	return c.cluster.Gate.Send(ctx, cluster.Destruction{Loss: loss, Guest: user, Volumes: []string{user.Live.Volume(slot)}}, func(ctx context.Context) error {
		return c.cluster.API.Run(ctx, http.MethodPost, user.Path("/move_disk"), api.Params{
			"disk": slot, "digest": user.Digest, "target-vmid": h.VMID, "target-disk": h.spareSlot(), "target-digest": h.Digest,
		}, api.Watch{})
	})
}

// dropOriginal takes the volume that a Disk had before off its slot. It is freed only if a move of ours has superseded it.
func (c *holderClient) dropOriginal(ctx context.Context, h *holder) error {
	original, key := h.volume(), cluster.Config{h.note.Slot: ""}
	left, err := c.cluster.ExistingVolumes(ctx, h.Node, h.VMID, []string{original})
	if err != nil {
		return err
	}
	moved := c.movedFrom.Has(original) || len(left) == 0
	if !moved && !h.note.Loan.KeepOriginal {
		moved, err = c.driver.isSourceOfOurMove(ctx, h.Node, h.note.User.VMID, h.note.Loan.Slot, original)
		if err != nil {
			return err
		}
	}
	reason := "what took its place is no copy that we made"
	if moved {
		loss := lifecycle.Loss{What: "free " + original, AskedBy: askedByDiskMove, Superseded: true}
		d := cluster.Destruction{Loss: loss, Guest: h.Guest, Held: h.held(), Volumes: []string{original}}
		err = c.cluster.Gate.FreeInConfig(ctx, d, key, api.Params{"force": 1})
		kept, isKept := errors.AsType[*cluster.KeptError](err)
		switch {
		case isKept:
			reason = kept.Reason()
		case err != nil && len(left) == 0 && lifecycle.ClassOf(err) == lifecycle.Permanent:
			// Some storages fail to free a volume that is already gone.
			_, err = c.cluster.VMs.Rewrite(ctx, h.Guest, func(*cluster.Guest) cluster.Config { return key })
			return err
		default:
			return err
		}
	}
	lifecycle.Warnf(ctx, "%s, which Disk %s had before, stays on %s as an unused disk, because %s. It goes when the Disk does", original, h.id(), h.Guest, reason)
	return c.cluster.VMs.Write(ctx, h.Guest, key, nil)
}
