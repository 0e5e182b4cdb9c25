package qemu

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// diskInput is all that the plan for a Disk is made from.
type diskInput struct {
	spec DiskSpec
	// record is the holder's.
	record *Record
	holder *holder
	size   input.Size
	// user is the VM that has the Disk, and slot where. use says how, and is also set for a snapshot.
	user      *cluster.Guest
	slot, use string
	// claimedBy is the VM that has claimed the Disk, whether or not it has it.
	claimedBy *cluster.Guest
	// userSnapshots maps the volumes that the user's snapshots name to one of them. It is read only for a move.
	userSnapshots map[string]string
	// storages has those of the node, and version9 says what the server is. They too are read only for a move.
	storages map[string]cluster.Storage
	version9 bool
}

type (
	diskPlan = lifecycle.Plan[*diskJob]
	diskStep = lifecycle.Action[*diskJob]
)

// plan moves and grows the Disk. A move that is under way is finished first.
func (in *diskInput) plan() (plan diskPlan) {
	if in.holder.note.Loan != nil {
		plan.Add(in.endOfLoan())
		return plan
	}
	in.planHolder(&plan)
	size := in.wantedSize()
	if size < in.size && !cluster.SameSize(size, in.size) {
		plan.Problems.Addf("size", "is %s, but the Disk already has %s, and disks never shrink. Set it to %[2]s or more", size, in.size)
	}
	if in.moves() {
		in.planMove(&plan)
	}
	if in.grows() {
		plan.Add(in.growth(size, "size"))
	}
	if vm, _ := in.through(); vm.IsBusy() && (in.moves() || in.grows()) {
		plan.AddFirst(lifecycle.Wrap(guest.AwaitLock{Lock: vm.Lock()}, func(ctx context.Context, j *diskJob) error {
			_, err := j.cluster.VMs.AwaitUnlocked(ctx, vm)
			return err
		}))
	}
	return plan
}

func (in *diskInput) growth(size input.Size, askedBy string) diskStep {
	d := in.Destruction(lifecycle.Loss{What: fmt.Sprintf("grow from %s to %s", in.size, size), AskedBy: askedBy, Superseded: true})
	_, slot := in.through()
	return diskStep{What: d.What, Do: func(ctx context.Context, j *diskJob) error { return j.driver.resize(ctx, d, slot, size) }}
}

// through returns the VM and the slot that a move or resize goes through. While the Disk is attached,
// that is its user. Through the holder it would succeed too, and corrupt the disk of a running guest.
func (in *diskInput) through() (*cluster.Guest, string) {
	if in.slot != "" {
		return in.user, in.slot
	}
	return in.holder.Guest, in.holder.note.Slot
}

// Destruction describes a move or resize to the gate.
func (in *diskInput) Destruction(loss lifecycle.Loss) cluster.Destruction {
	vm, _ := in.through()
	return cluster.Destruction{Loss: loss, Guest: vm, Held: in.holder.held(), Volumes: []string{in.holder.volume()}, Loose: in.slot == ""}
}

// move leads from where the Disk is to where it is declared.
func (in *diskInput) move() moveDisk {
	vm, slot := in.through()
	from := cluster.StorageOf(in.holder.volume())
	return moveDisk{
		slot: slot, from: from, to: cmp.Or(in.spec.Storage, from), oldFormat: cluster.FormatOf(in.holder.volume()), format: in.spec.Format,
		size: in.size, live: vm.IsRunning(), askedBy: "storage",
	}
}

func (in *diskInput) wantedSize() input.Size { return cmp.Or(in.spec.Size, in.size) }
func (in *diskInput) moves() bool            { return in.holder.note.Loan == nil && in.move().changesAnything() }
func (in *diskInput) grows() bool            { return in.holder.note.Loan == nil && in.wantedSize() > in.size }

func (in *diskInput) endOfLoan() diskStep {
	h, user := in.holder, in.user
	step := diskStep{What: finishLoan{h.id()}.String()}
	step.Do = func(ctx context.Context, j *diskJob) error { return j.driver.finishMoves(ctx, h, user) }
	if user != nil && (user.IsRunning() || h.owesStart(user)) {
		step.What += ", which restarts " + user.String()
		step.Disrupts = true
	}
	return step
}

// planHolder finishes what an earlier create, move or delete has left on the holder.
func (in *diskInput) planHolder(plan *diskPlan) {
	h := in.holder
	if user := in.claimedBy; user != nil && in.use == "" {
		for slot, volume := range user.Volumes() {
			if h.Owns(volume) {
				plan.Problems.Addf("storage", "the Disk was moved by hand through its holder, while %s on %s (as %s) is still on %s. "+
					"That volume has the current data: put it back as the holder's %s", user, user.Node, slot, volume, h.note.Slot)
			}
		}
	}
	for _, volume := range slices.Concat(in.record.ToFree, input.SortedKeys(in.record.Left)) {
		plan.Add(diskStep{What: "free " + volume, Do: func(ctx context.Context, j *diskJob) error { return j.freeSource(ctx, volume) }})
	}
	if h.Marker != "" {
		plan.Add(diskStep{What: "finish creating the Disk", Do: func(ctx context.Context, j *diskJob) error { return j.unmark(ctx) }})
	}
	if values := h.outOfBackups(h.note.Slot); len(values) > 0 {
		plan.Add(diskStep{What: "keep the Disk out of its holder's backups", Do: func(ctx context.Context, j *diskJob) error {
			return j.driver.holders.writeHolder(ctx, h, values)
		}})
	}
	if !h.Live.IsOn("protection") {
		plan.Add(diskStep{What: "protect the holder", Do: func(ctx context.Context, j *diskJob) error {
			return j.driver.holders.writeHolder(ctx, h, cluster.Config{"protection": "1"})
		}})
	}
}

func (in *diskInput) planMove(plan *diskPlan) {
	move, shown := in.move(), in.move()
	shown.slot = "the Disk"
	d := in.Destruction(shown.loss())
	rules := newMoveRules(move, d.Guest, in.storages, in.version9)
	plan.Problems.Check("size", rules.checkDeclaredSize(in.spec.Size))
	switch {
	case in.use == "":
		plan.Add(diskStep{What: d.What, Do: func(ctx context.Context, j *diskJob) error { return j.moveDetached(ctx, move, d) }})
	case in.slot == "":
		plan.Problems.Addf("storage", "the Disk cannot move while %s names it. Delete that snapshot, or revert that change, first", in.use)
	default:
		in.checkUser(&plan.Problems)
		if why := rules.whyNotLive(); move.live && why != "" {
			plan.Problems.Addf("storage", "the Disk cannot move while %s runs, because %s. Stop the VM first", in.user, why)
		} else if move.live && rules.sizeOfCopy() > in.size {
			plan.Add(in.growth(rules.sizeOfCopy(), "storage"))
		}
		plan.Add(diskStep{What: d.What, Do: func(ctx context.Context, j *diskJob) error { return j.lend(ctx, move, d) }})
		if in.userRuns() {
			// This is only shown. The plan after the move has the end of the loan, which does it.
			plan.Add(diskStep{What: "restart " + in.user.String() + ", to hand the Disk back to its holder", Disrupts: true})
		}
	}
}

// userRuns also counts a user that is down for the move of another Disk, and so is about to run again.
func (in *diskInput) userRuns() bool { return in.user.IsRunning() || in.user.RestartTag != "" }

// checkUser finds what keeps the Disk from moving through the VM that has it.
func (in *diskInput) checkUser(problems *input.Problems) {
	user := in.user
	if name := cluster.SnapshotOf(in.userSnapshots, in.holder.volume()); name != "" {
		problems.Addf("storage", "the Disk cannot move, because snapshot %q of %s uses it. Delete that snapshot first", name, user)
	}
	for _, key := range user.StalePending() {
		problems.Addf("storage", "%s", user.StaleRemedy(key))
	}
	leaves := func(slot string) bool { return user.IsPending(slot) && user.Pending[slot] == "" }
	if leaves(in.slot) {
		problems.Addf("storage", "%s lets go of the Disk at its next restart. Restart it first", user)
	}
	if !in.userRuns() {
		return
	}
	for _, slot := range user.Live.Keys(user.Live.IsDisk) {
		if slot != in.slot && leaves(slot) {
			problems.Addf("storage", "%s lets go of %s at its next restart, which the move would bring about. Restart it first", user, slot)
		}
	}
	if !in.spec.MayRestart {
		problems.Addf("restart", "moving the Disk while %s runs takes one restart of that VM, after the copy. "+
			"Allow it with restart: auto on the Disk, or stop the VM first", user)
	}
}

// planUnprotectHolder readies a holder for its destroy.
func planUnprotectHolder(vm *cluster.Guest) (plan diskPlan) {
	if vm.Live.IsOn("protection") {
		plan.Add(diskStep{What: "unprotect the holder", Do: func(ctx context.Context, j *diskJob) error {
			return j.cluster.VMs.Write(ctx, vm, cluster.Config{"protection": ""}, nil)
		}})
	}
	return plan
}
