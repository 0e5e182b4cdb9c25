package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// nextInTurn is next, once no other operation of this run is changing the guest that has the Disk.
// Each step passes the turn on. So the Disks of one VM are all copied before the first of them restarts it.
func (j *diskJob) nextInTurn(ctx context.Context) (plan chores, err error) {
	j.endTurn()
	if j.turnOf != 0 {
		j.endTurn, err = j.cluster.InFlight.TakeGuest(ctx, j.turnOf)
		if err != nil {
			j.endTurn = func() {}
			return plan, err
		}
	}
	// Whose turn it takes shows only in a look, and what is seen out of turn is not worth planning on.
	if err := j.inspect(ctx, true); errors.Is(err, cluster.ErrGone) || j.user == nil || j.user.VMID == j.turnOf {
		if err != nil {
			return plan, goneRemedy(j.record.VMID, err)
		}
		return j.plan(ctx)
	}
	j.turnOf = j.user.VMID
	return j.nextInTurn(ctx)
}

// next inspects a Disk and plans its update.
func (j *diskJob) next(ctx context.Context) (plan chores, err error) {
	if err := j.inspect(ctx, true); err != nil {
		return plan, goneRemedy(j.record.VMID, err)
	}
	return j.plan(ctx)
}

// plan moves and grows the Disk. While it is attached, that goes only through the VM that
// uses it: through the holder it would succeed too, under the feet of the running guest.
func (j *diskJob) plan(ctx context.Context) (plan chores, err error) {
	h := j.holder
	if h.note.Loan != nil {
		step := chore{what: finishLoan{h.id()}.String(), do: func(ctx context.Context) error { return j.driver.finishMoves(ctx, h, j.user) }}
		if j.user != nil && (j.user.IsRunning() || h.owesStart(j.user)) {
			// The update may go on to move it once more.
			step.what, step.disruptive = step.what+", which restarts "+j.user.String(), true
		}
		plan.Add(step)
		return plan, nil
	}
	j.planTidying(&plan)
	through := cluster.Destruction{Guest: h.Guest, Held: h.held(), Volumes: []string{h.volume()}}
	slot := h.note.Slot
	if j.slot != "" {
		through.Guest, slot = j.user, j.slot
	}
	node := through.Guest.Node
	move := moveDisk{slot: slot, from: cluster.StorageOf(h.volume()), to: cmp.Or(j.disk.Storage, cluster.StorageOf(h.volume())),
		oldFormat: cluster.FormatOf(h.volume()), format: j.disk.Format, size: j.size, live: through.Guest.IsRunning(), askedBy: "storage"}
	size := cmp.Or(j.disk.Size, j.size)
	if size < j.size && !SameSize(size, j.size) {
		plan.Problems.Addf("size", "is %s, but the Disk already has %s, and disks never shrink. Set it to %[2]s or more", size, j.size)
	}
	j.inventory, err = j.cluster.Inventory(ctx)
	if err != nil {
		return plan, err
	}
	j.version9, err = j.cluster.AtLeast(ctx, 9, 0)
	if err != nil {
		return plan, err
	}
	j.target = node
	check := &checker{job: j.job, needed: map[string]input.Size{}}
	moves := move.to != move.from || cmp.Or(move.format, move.oldFormat) != move.oldFormat
	if moves {
		check.volume(ctx, "storage", node, move.to, j.size, j.cluster.UsedSpace(ctx, through.Guest, slot))
		check.format(ctx, "scsi0", move.to, move.format)
		err = j.planMove(ctx, &plan, move, through)
	}
	if size > j.size {
		check.volume(ctx, "size", node, move.to, size-j.size, 0)
		through.Loss = lifecycle.Loss{What: fmt.Sprintf("grow from %s to %s", j.size, size), AskedBy: "size", Superseded: true}
		plan.Add(chore{what: through.What, do: func(ctx context.Context) error { return j.driver.resize(ctx, through, slot, size) }})
	}
	plan.Problems = append(plan.Problems, check.problems...)
	if (moves || size > j.size) && err == nil && len(plan.Problems) == 0 {
		through.Loose = j.slot == ""
		err = j.cluster.Gate.CheckUnused(ctx, through)
	}
	return plan, err
}

// planTidying finishes what an earlier create, move or delete has left on the holder.
func (j *diskJob) planTidying(plan *chores) {
	h := j.holder
	if user := j.claimedBy; user != nil && j.use == "" {
		for slot, volume := range user.Volumes() {
			if h.Owns(volume) {
				plan.Problems.Addf("storage", "the Disk was moved by hand through its holder, while %s on %s (as %s) is still on %s. "+
					"That volume has the current data: put it back as the holder's %s", user, user.Node, slot, volume, h.note.Slot)
			}
		}
	}
	for _, volume := range slices.Concat(j.record.ToFree, input.SortedKeys(j.record.Left)) {
		step := freeVolume{Loss: lifecycle.Loss{What: "free " + volume, AskedBy: "storage", Superseded: true}, volume: volume}
		plan.Add(chore{what: step.What, do: func(ctx context.Context) error {
			if h.Live.SlotOf(volume) == "" {
				return step.Apply(ctx, j.job)
			}
			// Our moves delete their source, so whoever kept this one wants it.
			j.record.ToFree = collections.Without(j.record.ToFree, volume)
			delete(j.record.Left, volume)
			return nil
		}})
	}
	if h.Marker != "" {
		plan.Add(chore{what: "finish creating the Disk", do: func(ctx context.Context) error {
			finished := *h.Guest
			finished.Marker, j.record.Unmarking = "", true
			return j.driver.holders.writeNote(ctx, &holder{Guest: &finished}, h.note, nil)
		}})
	}
	if !h.Live.IsOn("protection") {
		plan.Add(chore{what: "protect the holder", do: func(ctx context.Context) error {
			return j.driver.holders.writeHolder(ctx, h, cluster.Config{"protection": "1"})
		}})
	}
}

func (j *diskJob) planMove(ctx context.Context, plan *chores, move moveDisk, through cluster.Destruction) error {
	h, user := j.holder, j.user
	named := move
	named.slot = "the Disk"
	through.Loss = named.loss()
	if j.use == "" {
		plan.Add(chore{what: through.What, do: func(ctx context.Context) error {
			j.record.ToFree = collections.With(j.record.ToFree, h.volume()) // The server does not report a failure to free the source.
			return j.driver.copyDisk(ctx, through, move, true)
		}})
		return nil
	}
	if j.slot == "" {
		plan.Problems.Addf("storage", "the Disk cannot move while %s names it. Delete that snapshot, or revert that change, first", j.use)
		return nil
	}
	snapshots, err := j.cluster.VMs.SnapshotVolumes(ctx, user)
	if name := cluster.SnapshotOf(snapshots, h.volume()); name != "" {
		plan.Problems.Addf("storage", "the Disk cannot move, because snapshot %q of %s uses it. Delete that snapshot first", name, user)
	}
	for _, key := range user.StalePending() {
		plan.Problems.Addf("storage", "%s", user.StaleRemedy(key))
	}
	if user.IsPending(j.slot) && user.Pending[j.slot] == "" {
		plan.Problems.Addf("storage", "%s lets go of the Disk at its next restart. Restart it first", user)
	}
	// One that is down for the move of another Disk is about to run again.
	runs := user.IsRunning() || user.RestartTag != ""
	for _, slot := range user.Live.Keys(user.Live.IsDisk) {
		if slot != j.slot && runs && user.IsPending(slot) && user.Pending[slot] == "" {
			plan.Problems.Addf("storage", "%s lets go of %s at its next restart, which the move would bring about. Restart it first", user, slot)
		}
	}
	if runs && !j.disk.MayRestart {
		plan.Problems.Addf("restart", "moving the Disk while %s runs takes one restart of that VM, after the copy. "+
			"Allow it with restart: auto on the Disk, or stop the VM first", user)
	}
	plan.Add(chore{what: through.What, do: func(ctx context.Context) error { return j.lend(ctx, move, through) }})
	if runs {
		plan.Add(chore{what: "restart " + user.String() + ", to hand the Disk back to its holder", disruptive: true})
	}
	return err
}

// lend notes the loan and moves the Disk through its user. The next plan hands it back.
func (j *diskJob) lend(ctx context.Context, move moveDisk, through cluster.Destruction) error {
	user := j.user
	h, err := j.driver.holders.bringHolder(ctx, j.holder, user.Node)
	if err != nil {
		return err
	}
	n := h.note
	n.User, n.Loan = claimOf(user), newLoan(user, move.slot)
	if err := j.driver.holders.writeNote(ctx, h, n, nil); err != nil {
		return err
	}
	lent := j.driver.holders.lent.Get(user.VMID)
	j.driver.holders.lent.Set(user.VMID, collections.With(slices.Clone(lent), h.id()))
	if user.IsPending(move.slot) {
		// It names the original, and would bring that back at the shutdown. The loan has its options.
		err = j.cluster.VMs.Write(ctx, user, nil, api.Params{"revert": move.slot})
		if err == nil {
			through.Guest, err = j.cluster.VMs.Locate(ctx, user.Node, user.VMID)
		}
	}
	if err == nil {
		// The original stays until the copy is safe with the holder, unless protection would trap its entry in the user.
		err = j.driver.copyDisk(ctx, through, move, user.Live.IsOn("protection"))
	}
	if err == nil {
		j.driver.holders.movedFrom.Add(h.volume())
	} else if lifecycle.ClassOf(err) == lifecycle.Permanent && ctx.Err() == nil {
		// The VM is still on the original, so this only closes the loan.
		return cmp.Or(j.driver.holders.closeLoan(ctx, h.id()), err)
	}
	return err
}
