package proxmox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// loan is the move of an attached Disk. It has to go through the VM that uses it, and the server names the
// copy for that VM, which would take it along when destroyed. Until the copy is handed back, the holder notes this.
type loan struct {
	// Slot and Drive are the Disk's slot in its user and the options that it had there.
	Slot  string `json:"slot"`
	Drive string `json:"drive"`
	Boot  string `json:"boot,omitempty"`
	// Start is set if the user was running.
	Start bool `json:"start,omitempty"`
}

// spareSlot is where the holder takes the copy back, while its other slot still lists the original.
func (h *holder) spareSlot() string {
	return map[string]string{"scsi0": "scsi1", "scsi1": "scsi0"}[h.note.Slot]
}

// openLoans lists the Disks that are on loan to a VM. During one, the VM lists the original as unused.
func (c *Cluster) openLoans(ctx context.Context, vm *VM, disks map[string]string) (ids []string, err error) {
	for _, slot := range lifecycle.Slots(disks) {
		if ownerOf(vm.Live.volume(slot)) == holderVMID(disks[slot]) {
			continue
		}
		h, err := c.readHolder(ctx, disks[slot])
		if err != nil && !errors.Is(err, errNoDisk) {
			return nil, err
		}
		if err == nil && h.note.Loan != nil && h.claimedBy(vm) {
			ids = with(ids, h.id())
		}
	}
	for _, key := range vm.Live.keys(isUnused) {
		h, err := c.holderOf(ctx, vm, vm.Live.volume(key))
		if err != nil {
			return nil, err
		}
		if h != nil && h.note.Loan != nil && h.claimedBy(vm) {
			ids = with(ids, h.id())
		}
	}
	return ids, nil
}

// finishLoan completes the move of a Disk that an earlier run left open.
type finishLoan struct{ id string }

func (s finishLoan) String() string {
	return "finish the move of Disk " + s.id + ", which restarts the VM if it runs"
}

func (finishLoan) Disruptive() bool { return true }

func (s finishLoan) Apply(ctx context.Context, j *job) error { return j.settleLoan(ctx, s.id, true) }

// chore is a step that needs nothing but what it closes over.
type chore struct {
	what       string
	disruptive bool
	do         func(context.Context) error
}

func (s chore) String() string                              { return s.what }
func (s chore) Disruptive() bool                            { return s.disruptive }
func (s chore) Apply(ctx context.Context, _ struct{}) error { return s.do(ctx) }

type chores = lifecycle.Plan[struct{}]

// settleLoan closes a Disk's loan from wherever it got to. restart is false if the user is about to be destroyed.
func (c *Cluster) settleLoan(ctx context.Context, id string, restart bool) error {
	return lifecycle.Converge(ctx, struct{}{}, func(ctx context.Context) (plan chores, err error) {
		h, user, err := c.readLoan(ctx, id)
		if err != nil || h.note.Loan == nil {
			return plan, err
		}
		plan.Add(c.nextOfLoan(h, user, restart))
		return plan, nil
	})
}

// readLoan reads a holder and its user once no task is at work on either.
func (c *Cluster) readLoan(ctx context.Context, id string) (h *holder, user *VM, err error) {
	for waited := true; waited && err == nil; {
		if h, err = c.readHolder(ctx, id); err != nil || h.note.Loan == nil {
			return h, nil, err
		}
		if user, err = c.claimant(ctx, h); err != nil {
			return nil, nil, err
		}
		if waited, err = c.quiesce(ctx, h.VM); user != nil && !waited && err == nil {
			waited, err = c.quiesce(ctx, user)
		}
		if !waited && err == nil {
			// A task that ended between our reads and our look at the tasks shows in a digest.
			waited, err = c.changedSince(ctx, h.VM, user)
		}
	}
	return h, user, err
}

func (c *Cluster) changedSince(ctx context.Context, vms ...*VM) (bool, error) {
	for _, vm := range slices.DeleteFunc(vms, func(vm *VM) bool { return vm == nil }) {
		if now, err := c.locate(ctx, vm.Node, vm.VMID); err != nil || now.Digest != vm.Digest {
			return true, err
		}
	}
	return false, nil
}

// nextOfLoan is the one step that follows from where the volume is.
func (c *Cluster) nextOfLoan(h *holder, user *VM, restart bool) chore {
	l, original, returned := *h.note.Loan, h.volume(), h.Live.volume(h.spareSlot())
	lent := user != nil && user.owns(user.Live.volume(l.Slot))
	switch {
	case lent && user.running():
		// Unplugging it would pull a mounted disk from under the guest.
		return chore{what: "shut " + user.String() + " down, to hand the moved Disk back", do: func(ctx context.Context) error {
			err := lifecycle.PowerOff(ctx, c.machine(user, false), lifecycle.Ladder{Grace: loanShutdownTimeout})
			if errors.Is(err, lifecycle.ErrGuestRefused) {
				return fmt.Errorf("%s did not shut down within %s. It runs on the moved Disk, which is not safe from a destroy by hand "+
					"until it is handed back. Shut it down from inside, and run `pulumi up` again", user, loanShutdownTimeout)
			}
			return err
		}}
	case lent:
		return chore{what: "hand the moved Disk back to its holder", do: func(ctx context.Context) error { return c.handBack(ctx, h, user) }}
	case user != nil && returned != "" && !user.Live.has(l.Slot):
		return chore{what: "attach the moved Disk again as " + l.Slot, do: func(ctx context.Context) error {
			values := Config{l.Slot: withVolumeOf(h.Live, h.spareSlot(), l.Drive)}
			if l.Boot != "" && l.Boot != user.effective()["boot"] {
				values["boot"] = l.Boot
			}
			return c.write(ctx, user, values, nil)
		}}
	case user != nil && returned != "" && isUnused(user.Live.slotOf(original)) && !user.Live.flag("protection"):
		return chore{what: "take the original off " + user.String(), do: func(ctx context.Context) error {
			return c.write(ctx, user, Config{user.Live.slotOf(original): ""}, nil) // It is not the VM's own, so it is not freed.
		}}
	case user != nil && returned != "" && l.Start && restart && !user.running():
		return chore{what: "start " + user.String(), do: func(ctx context.Context) error { return lifecycle.PowerOn(ctx, c.machine(user, false)) }}
	case returned != "" && original != "" && h.Live.flag("protection"):
		return chore{what: "unprotect the holder", do: func(ctx context.Context) error { return c.write(ctx, h.VM, Config{"protection": ""}, nil) }}
	case returned != "" && original != "":
		return chore{what: "free " + original, do: func(ctx context.Context) error { return c.freeOriginal(ctx, h) }}
	}
	return chore{what: "close the move of Disk " + h.id(), do: func(ctx context.Context) error {
		n := h.note
		if n.Loan = nil; returned != "" {
			n.Slot = h.spareSlot()
		} else if user == nil {
			lifecycle.Warnf(ctx, "the VM that used Disk %s was destroyed in the middle of a move. "+
				"The Disk has its data as it was when that move ended", h.id())
		}
		return c.writeNote(ctx, h, n, Config{"protection": "1"})
	}}
}

// loanShutdownTimeout is generous, because a Disk has no way to pull its user's plug.
const loanShutdownTimeout = 3 * lifecycle.DefaultShutdownTimeout

// handBack renames the copy for the holder, which has to be on the same node.
func (c *Cluster) handBack(ctx context.Context, h *holder, user *VM) error {
	h, err := c.bringHolder(ctx, h, user.Node)
	if err != nil {
		return err
	}
	return c.run(ctx, http.MethodPost, user.path("/move_disk"), params{
		"disk": h.note.Loan.Slot, "digest": user.Digest,
		"target-vmid": h.VMID, "target-disk": h.spareSlot(), "target-digest": h.Digest,
	}, watch{})
}

// freeOriginal frees the volume that a Disk was moved from, and sees it gone.
func (c *Cluster) freeOriginal(ctx context.Context, h *holder) error {
	left, err := c.existing(ctx, h.Node, h.VMID, []string{h.volume()})
	if err != nil {
		return err
	}
	err = c.write(ctx, h.VM, Config{h.note.Slot: ""}, params{"force": 1})
	if err != nil && len(left) == 0 && lifecycle.ClassOf(err) == lifecycle.Permanent {
		// Some storages fail to free a volume that is already gone.
		_, err = c.rewrite(ctx, h.VM, func(*VM) Config { return Config{h.note.Slot: ""} })
	}
	if err != nil {
		return err
	}
	return c.freeStrays(ctx, h.VM, left)
}
