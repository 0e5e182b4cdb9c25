package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// siblingPatience is how far apart the deletes may begin that Pulumi starts together.
const siblingPatience = 2 * time.Second

// diskJob is one operation on a Disk that exists.
type diskJob struct {
	cluster *cluster.Cluster
	driver  *Driver
	// holderJob reads the holder as a VM, and keeps its record.
	holderJob *job
	id        string
	diskInput

	// turnOf is the VM whose turn the job has, and endTurn passes it on.
	turnOf  int
	endTurn func()
}

func (driver *Driver) newDiskJob(id string, d DiskSpec, record Record) *diskJob {
	holderJob := driver.newJob(d.holderSpec(""), record)
	return &diskJob{
		cluster: driver.cluster, driver: driver, holderJob: holderJob, id: id,
		diskInput: diskInput{spec: d, record: holderJob.record}, endTurn: func() {},
	}
}

var (
	errNoVolume    = errors.New("the Disk has no volume")
	errHalfDeleted = errors.New("half deleted")
)

// inspect reads the holder, the volume and its user. With forChange it first waits
// for the holder's tasks, and also finds a user that has attached the volume by hand.
func (j *diskJob) inspect(ctx context.Context, forChange bool) (err error) {
	if forChange {
		err = j.holderJob.common.InspectAfterTasks(ctx)
	} else {
		err = j.holderJob.common.InspectAtOnce(ctx)
	}
	if err != nil {
		return err
	}
	j.holder, err = asHolder(j.holderJob.Guest)
	if err != nil {
		return withNoteRemedy(err, j.holderJob.Guest, j.id)
	}
	h := j.holder
	if err := j.readUser(ctx, forChange); err != nil || h.note.Loan != nil {
		j.size = cmp.Or(j.size, h.Live.Size(h.note.Slot))
		return err
	}
	j.slot = ""
	if j.user != nil && !cluster.IsUnused(j.user.Live.SlotOf(h.volume())) {
		j.slot = j.user.Live.SlotOf(h.volume())
	}
	return j.readSize(ctx)
}

func (j *diskJob) readUser(ctx context.Context, searchAll bool) (err error) {
	h := j.holder
	j.claimedBy, err = j.driver.holders.claimant(ctx, h)
	j.user, j.use = j.claimedBy, ""
	if err == nil && j.user != nil {
		j.use, err = j.cluster.Gate.UseBy(ctx, j.user, h.volume())
	}
	if err != nil || h.note.Loan != nil || j.use != "" {
		return err
	}
	j.user = nil
	if !searchAll || h.volume() == "" {
		return nil
	}
	found, err := j.cluster.Gate.FindUser(ctx, cluster.UserSearch{Volume: h.volume(), Node: h.Node, Except: []int{h.VMID}, EverySnapshot: true})
	if err != nil || found.User == nil {
		return err
	}
	j.user, j.use = found.User, found.How
	return j.cluster.VMs.ReadStatus(ctx, j.user)
}

// readSize asks the storage, because a resize through the user does not change the holder's config.
func (j *diskJob) readSize(ctx context.Context) error {
	h := j.holder
	if h.volume() == "" && !h.Live.IsOn("protection") && len(h.OwnVolumes()) == 0 {
		// A delete lifts the protection first.
		return fmt.Errorf("the Disk %s is %w: its volume is gone, but %s is not. Delete the Disk again, "+
			"with `pulumi destroy --target URN`", h.id(), errHalfDeleted, h.Guest)
	}
	if h.volume() == "" {
		return fmt.Errorf("%w: %s lists none. If it was detached by hand, put it back as %s", errNoVolume, h.Guest, h.note.Slot)
	}
	volume, listed, err := j.cluster.FindVolume(ctx, h.Node, h.VMID, h.volume())
	if err != nil {
		return err
	}
	if listed {
		// Disks never shrink, so the larger of the sizes in the two configs is the later one.
		noted := h.Live.Size(h.note.Slot)
		if j.slot != "" {
			noted = max(noted, j.user.Live.Size(j.slot))
		}
		size, err := j.cluster.SizeOf(ctx, h.Node, volume, noted, j.spec.Size)
		j.size = cmp.Or(size, noted)
		return err
	}
	return fmt.Errorf("%w: %s of %s is not on its storage, or we may not see it. Restore it, "+
		"or grant Datastore.Audit on the storage and VM.Config.Disk on the holder. %s", errNoVolume, h.volume(), h.Guest, noVolumeRemedy)
}

// inspectInTurn inspects the Disk once no other operation of this run is changing the VM that has it.
// Each step passes the turn on. So the Disks of one VM are all copied before the first of them restarts it.
func (j *diskJob) inspectInTurn(ctx context.Context) error {
	for {
		j.endTurn()
		if j.turnOf != 0 {
			endTurn, err := j.cluster.InFlight.TakeGuest(ctx, j.turnOf)
			if err != nil {
				return err
			}
			j.endTurn = endTurn
		}
		// Only an inspection shows whose turn is needed, and then it has to be made again in that turn.
		err := j.inspect(ctx, true)
		if errors.Is(err, cluster.ErrGone) || j.user == nil || j.user.VMID == j.turnOf {
			return err
		}
		j.turnOf = j.user.VMID
	}
}

// next inspects the Disk in the given way, plans its update, and checks that plan against the cluster.
func (j *diskJob) next(ctx context.Context, inspect func(context.Context) error) (plan diskPlan, err error) {
	if err := inspect(ctx); err != nil {
		return plan, j.driver.manager.GoneRemedy(j.record.VMID, err)
	}
	if j.moves() {
		if err := j.inspectForMove(ctx); err != nil {
			return plan, err
		}
	}
	plan = j.plan()
	if !j.moves() && !j.grows() {
		return plan, nil
	}
	err = j.cluster.AskAgainBeforeRefusing(func() error { return cmp.Or(j.checkStorage(ctx), j.checkUserStarts(ctx)) })
	if problems, refused := errors.AsType[input.Problems](err); refused {
		plan.Problems = append(plan.Problems, problems...)
	} else if err != nil {
		return plan, err
	}
	if len(plan.Problems) > 0 {
		if j.user != nil {
			j.user.AddLockTo(&plan.Problems)
		}
		return plan, nil
	}
	return plan, j.cluster.Gate.CheckUnused(ctx, j.Destruction(lifecycle.Loss{}))
}

// inspectForMove reads what only the plan of a move needs.
func (j *diskJob) inspectForMove(ctx context.Context) error {
	inv, err := j.cluster.Inventory(ctx)
	if err != nil {
		return err
	}
	vm, _ := j.through()
	j.storages = inv.Storages[vm.Node]
	j.version9, err = j.cluster.AtLeast(ctx, 9, 0)
	if err == nil && j.use != "" && j.slot != "" {
		j.userSnapshots, err = j.cluster.VMs.SnapshotVolumes(ctx, j.user)
	}
	return err
}

// checkStorage fails unless the declared storage can take the Disk in its declared format and size.
func (j *diskJob) checkStorage(ctx context.Context) error {
	inv, err := j.cluster.Inventory(ctx)
	if err != nil {
		return err
	}
	version9, err := j.cluster.AtLeast(ctx, 9, 0)
	if err != nil {
		return err
	}
	var problems input.Problems
	check := cluster.NewStorageCheck(j.cluster, inv, version9, &problems)
	move := j.move()
	vm, slot := j.through()
	if j.moves() {
		check.Volume(ctx, "storage", vm.Node, move.to, j.size, j.cluster.UsedSpace(ctx, vm, slot))
		check.Format(ctx, "format", vm.Node, move.to, move.format)
	}
	// The VM that a Disk moves through has it attached anew afterwards.
	if j.moves() && j.slot != "" {
		refusal, err := j.cluster.ReplicationRefusal(ctx, vm, inv.Storages[vm.Node][move.to], vm.Effective().Options(slot))
		if err != nil {
			return err
		}
		if refusal != "" {
			problems.Addf("storage", "%s", refusal)
		}
	}
	if j.grows() {
		check.Volume(ctx, "size", vm.Node, move.to, j.wantedSize()-j.size, 0)
	}
	return problems.Err()
}

// freeSource frees the volume that an earlier move has left.
func (j *diskJob) freeSource(ctx context.Context, volume string) error {
	if j.holder.Live.SlotOf(volume) == "" {
		loss := lifecycle.Loss{What: "free " + volume, AskedBy: "storage", Superseded: true}
		return freeVolume{Loss: loss, Volume: volume}.Apply(ctx, j.holderJob)
	}
	// Our moves delete their source, so whoever kept this one wants it.
	j.record.ToFree = collections.Without(j.record.ToFree, volume)
	delete(j.record.Left, volume)
	return nil
}

// unmark takes the marker of its create off the holder.
func (j *diskJob) unmark(ctx context.Context) error {
	finished := *j.holder.Guest
	finished.Marker, j.record.Unmarking = "", true
	return j.driver.holders.writeNote(ctx, &holder{Guest: &finished}, j.holder.note, nil)
}

// moveDetached moves the Disk through its holder.
func (j *diskJob) moveDetached(ctx context.Context, move moveDisk, d cluster.Destruction) error {
	j.record.ToFree = collections.With(j.record.ToFree, j.holder.volume()) // The server does not report a failure to free the source.
	return j.driver.copyDisk(ctx, d, move, true)
}

// lend notes the loan and moves the Disk through its user. The next plan hands it back.
func (j *diskJob) lend(ctx context.Context, move moveDisk, d cluster.Destruction) error {
	user, holders := j.user, j.driver.holders
	h, err := holders.bringHolder(ctx, j.holder, user.Node)
	if err != nil {
		return err
	}
	n := h.note
	if !h.claimedBy(user) {
		n.Restart = nil // Those rules are of a VM that had the Disk before.
	}
	n.User, n.Loan = claimOf(user), newLoan(user, move.slot)
	if err := holders.writeNote(ctx, h, n, nil); err != nil {
		return err
	}
	holders.lent.Set(user.VMID, collections.With(slices.Clone(holders.lent.Get(user.VMID)), h.id()))
	if user.IsPending(move.slot) {
		// The pending value names the original, and would bring that back at the shutdown. The loan has its options.
		err = j.cluster.VMs.Write(ctx, user, nil, api.Params{"revert": move.slot})
		if err == nil {
			d.Guest, err = j.cluster.VMs.Locate(ctx, user.Node, user.VMID)
		}
	}
	if err == nil {
		// The original stays until the copy is safe with the holder, unless protection would trap its entry in the user.
		err = j.driver.copyDisk(ctx, d, move, user.Live.IsOn("protection"))
	}
	if err == nil {
		holders.movedFrom.Add(h.volume())
	} else if class := lifecycle.ClassOf(err); (class == lifecycle.Permanent || class == lifecycle.Busy) && ctx.Err() == nil {
		// The VM is still on the original, so this only closes the loan.
		return cmp.Or(holders.closeLoan(ctx, h.id()), err)
	}
	return err
}

// nextToDelete fails while a VM uses the Disk. begun is when the delete began.
func (j *diskJob) nextToDelete(ctx context.Context, begun time.Time) (diskPlan, error) {
	err := j.holderJob.common.InspectAfterTasks(ctx)
	if errors.Is(err, cluster.ErrGone) {
		return diskPlan{}, nil
	} else if err != nil {
		return diskPlan{}, err
	}
	vm := j.holderJob.Guest
	h, err := asHolder(vm)
	switch {
	case err == nil:
		err = j.refuseIfUsed(ctx, h, begun)
	case len(vm.Volumes()) > 0:
		err = withNoteRemedy(err, vm, j.id)
	default:
		err = nil // It is the empty VM that holds the VMID for a cleanup.
	}
	return planUnprotectHolder(vm), err
}

func (j *diskJob) outcome() DiskOutcome {
	disk := DiskOutcome{ID: j.holder.id(), Record: *j.record}
	node := j.holder.Node
	if j.user != nil {
		node = j.user.Node
	}
	disk.describe(cmp.Or(j.holder.volume(), j.holder.Live.Volume(j.holder.spareSlot())), node, j.size)
	disk.Record.Unfinished = disk.Record.Unfinished || j.holder.note.Loan != nil
	return disk
}

func (j *diskJob) refuseIfUsed(ctx context.Context, h *holder, begun time.Time) error {
	user, err := j.driver.holders.claimant(ctx, h)
	use := ""
	if user != nil && err == nil {
		use, err = j.cluster.Gate.UseBy(ctx, user, h.volume())
		if use == "" && err == nil && h.note.Loan != nil {
			return j.waitForSibling(user, begun, fmt.Errorf("the Disk is in the middle of a move under %s, so it was not deleted. "+
				"Finish that with `pulumi up --refresh` of a program that has the Disk, first", user))
		}
	}
	if use == "" && err == nil {
		err = j.cluster.Gate.CheckUnused(ctx, cluster.Destruction{Guest: h.Guest, Held: h.held(), Volumes: h.OwnVolumes(), Loose: true})
		if kept, isKept := errors.AsType[*cluster.KeptError](err); isKept && kept.User != nil {
			user, use = kept.User, kept.How
		}
	}
	if use == "" {
		return err
	}
	return j.waitForSibling(user, begun,
		fmt.Errorf("the Disk is in use by %s, so it was not deleted. Drop it from that VM, or delete that snapshot, first", use))
}

// waitForSibling makes a refusal one to wait out if the Disk's user may be about to go. After an update
// that did not finish, Pulumi may not know that the VM depends on the Disk, and deletes both at once.
func (j *diskJob) waitForSibling(user *cluster.Guest, begun time.Time, err error) error {
	if user != nil && (time.Since(begun) < siblingPatience || j.cluster.InFlight.IsDestroying(user.VMID)) {
		return lifecycle.Classify(lifecycle.Busy, err)
	}
	return err
}
