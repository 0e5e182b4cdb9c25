package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// next inspects a Disk and plans its update. While it is attached, it moves and grows only through the
// VM that uses it: through the holder that would succeed too, under the feet of the running guest.
func (j *diskJob) next(ctx context.Context) (plan chores, err error) {
	if err := j.look(ctx, true); err != nil {
		return plan, goneRemedy(j.record.VMID, err)
	}
	h := j.holder
	if h.note.Loan != nil {
		plan.Add(chore{finishLoan{h.id()}.String(), true, func(ctx context.Context) error { return j.settleLoan(ctx, h.id(), true) }})
		return plan, nil
	}
	for _, volume := range j.record.Garbage {
		plan.Add(chore{what: "free " + volume, do: func(ctx context.Context) error { return j.freeSource(ctx, volume) }})
	}
	if h.Marker != "" {
		plan.Add(chore{what: "finish creating the Disk", do: func(ctx context.Context) error {
			finished := *h.VM
			finished.Marker = ""
			return j.writeNote(ctx, &holder{VM: &finished}, h.note, nil)
		}})
	}
	if !h.Live.flag("protection") {
		plan.Add(chore{what: "protect the holder", do: func(ctx context.Context) error { return j.write(ctx, h.VM, Config{"protection": "1"}, nil) }})
	}
	through, slot := h.VM, h.note.Slot
	if j.slot != "" {
		through, slot = j.user, j.slot
	}
	move := moveDisk{slot: slot, from: storageOf(h.volume()), to: cmp.Or(j.disk.Storage, storageOf(h.volume())),
		oldFormat: formatOf(h.volume()), format: j.disk.Format, size: j.size, live: through.running()}
	size := cmp.Or(j.disk.Size, j.size)
	if size < j.size && !SameSize(size, j.size) {
		plan.Problems.Addf("size", "is %s, but the Disk already has %s, and disks never shrink. Set it to %[2]s or more", size, j.size)
	}
	if j.layout, err = j.site(ctx); err != nil {
		return plan, err
	}
	if j.version9, err = j.atLeast(ctx, 9, 0); err != nil {
		return plan, err
	}
	j.target = through.Node
	check := &checker{job: j.job, needed: map[string]lifecycle.Size{}}
	if move.to != move.from || cmp.Or(move.format, move.oldFormat) != move.oldFormat {
		check.volume(ctx, "storage", through.Node, move.to, j.size, j.used(ctx, through, slot))
		check.format(ctx, "scsi0", move.to, move.format)
		err = j.planMove(ctx, &plan, move)
	}
	if size > j.size {
		check.volume(ctx, "size", through.Node, move.to, size-j.size, 0)
		plan.Add(chore{what: fmt.Sprintf("grow from %s to %s", j.size, size), do: func(ctx context.Context) error {
			return j.resize(ctx, through, slot, size)
		}})
	}
	plan.Problems = append(plan.Problems, check.problems...)
	return plan, err
}

func (j *diskJob) planMove(ctx context.Context, plan *chores, move moveDisk) error {
	h, user := j.holder, j.user
	named := move
	named.slot = "the Disk"
	if j.use == "" {
		plan.Add(chore{what: named.String(), do: func(ctx context.Context) error { return j.copyDisk(ctx, h.VM, move, true) }})
		return nil
	}
	if j.slot == "" {
		plan.Problems.Addf("storage", "the Disk cannot move while %s names it. Delete that snapshot, or revert that change, first", j.use)
		return nil
	}
	snapshots, err := j.snapshotVolumes(ctx, user)
	if name := snapshotOf(snapshots, h.volume()); name != "" {
		plan.Problems.Addf("storage", "the Disk cannot move, because snapshot %q of %s uses it. Delete that snapshot first", name, user)
	}
	for _, key := range user.stalePending() {
		plan.Problems.Addf("storage", "%s", user.staleRemedy(key))
	}
	if user.isPending(j.slot) && user.Pending[j.slot] == "" {
		plan.Problems.Addf("storage", "%s lets go of the Disk at its next restart. Restart it first", user)
	}
	if user.running() && !j.disk.MayRestart {
		plan.Problems.Addf("restart", "moving the Disk while %s runs takes one restart of that VM, after the copy. "+
			"Allow it with restart: auto on the Disk, or stop the VM first", user)
	}
	plan.Add(chore{what: named.String(), do: func(ctx context.Context) error { return j.lend(ctx, move) }})
	if user.running() {
		plan.Add(chore{what: "restart " + user.String() + ", to hand the Disk back to its holder", disruptive: true})
	}
	return err
}

// lend notes the loan, moves the Disk through its user, and hands it back.
func (j *diskJob) lend(ctx context.Context, move moveDisk) error {
	user := j.user
	h, err := j.bringHolder(ctx, j.holder, user.Node)
	if err != nil {
		return err
	}
	n, effective := h.note, user.effective()
	n.User, n.Loan = claimOf(user), &loan{Slot: move.slot, Drive: effective[move.slot], Start: user.running()}
	if effective.has("boot") {
		n.Loan.Boot = effective["boot"]
	}
	if err := j.writeNote(ctx, h, n, nil); err != nil {
		return err
	}
	if user.isPending(move.slot) {
		// It names the original, and would bring that back at the shutdown. The loan has its options.
		if err = j.write(ctx, user, nil, params{"revert": move.slot}); err == nil {
			user, err = j.locate(ctx, user.Node, user.VMID)
		}
	}
	if err == nil {
		// The original stays until the copy is safe with the holder, unless protection would trap its entry in the user.
		err = j.copyDisk(ctx, user, move, user.Live.flag("protection"))
	}
	if err != nil && lifecycle.ClassOf(err) == lifecycle.Permanent && ctx.Err() == nil {
		// The VM is still on the original, so this only closes the loan.
		return cmp.Or(j.settleLoan(ctx, h.id(), true), err)
	}
	if err != nil {
		return err
	}
	return j.settleLoan(ctx, h.id(), true)
}

// freeSource sees the volume that the Disk was moved from gone, but spares one that a VM still has.
func (j *diskJob) freeSource(ctx context.Context, volume string) error {
	left, err := j.existing(ctx, j.vm.Node, j.vm.VMID, []string{volume})
	if err == nil && len(left) > 0 {
		var use string
		if use, err = j.userOf(ctx, volume, j.vm.Node, 0, time.Now()); use != "" {
			return fmt.Errorf("the Disk was moved by hand through its holder, while %s is still on %s. "+
				"That volume has the current data: put it back as the holder's %s", use, volume, j.holder.note.Slot)
		}
		if err == nil && j.vm.Live.slotOf(volume) == "" {
			err = j.freeStrays(ctx, j.vm, left)
		}
	}
	if err == nil {
		j.record.Garbage = without(j.record.Garbage, volume)
	}
	return err
}
