package guest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A freed VMID is reused at once, with the same volume names. So a destroy frees
// the volumes, and confirms that they are gone, while the guest still holds its VMID.

// destroyInput is all that the plan of a destroy is made from.
type destroyInput struct {
	*State
	// gone is set if the guest no longer exists. orphans then lists those of its volumes that still do.
	gone    bool
	orphans []string
	// tasks lists those that are at work on the guest.
	tasks []api.UPID
	// loans has the ids of the Disks whose current data the guest has.
	loans []string
	// files is the text of the step that deletes the guest's files outside its config. It is empty if none is left.
	files string
	// toFree lists every volume of the guest's own that the record, the config or a snapshot has named. volumesGone is set while all are known to be gone.
	toFree      []string
	volumesGone bool
	// taskFrees is set if the config cannot let go of the volumes, so that the destroy task must free them.
	taskFrees bool
	// unlistedFreed is set once a container is known to have only the volumes that its config names.
	unlistedFreed bool
	// replications lists the jobs that keep replicas of the volumes.
	replications []cluster.Replication
	// departure is nil if the backup jobs stay as they are.
	departure *departure
	// These are set once the steps for them have succeeded.
	leftHA, leftJobs, clonesGone, marked, safetySettled, replicasSettled bool
}

type destroyPlan = lifecycle.Plan[*teardown]

// plan leads from any state of the guest to none.
func (in *destroyInput) plan() (plan destroyPlan) {
	if in.gone {
		return in.planAfterGuest()
	}
	if plan := in.planClearing(); len(plan.Steps) > 0 {
		return plan
	}
	plan = in.planStop()
	if len(plan.Steps) == 0 {
		plan = in.planVolumes()
	}
	plan.Add(destroyStep("delete "+in.Guest.String(), (*teardown).deleteGuest))
	return plan
}

// planClearing gets rid of what could undo or hold up the destroy: tasks, a lock and the HA manager.
func (in *destroyInput) planClearing() (plan destroyPlan) {
	for _, task := range in.tasks {
		plan.Add(in.planTask(task))
	}
	if in.Guest.IsBusy() {
		step := destroyStep(AwaitLock{in.Guest.Lock()}.String(), (*teardown).awaitLock)
		step.OnlyWaits = true
		plan.Add(step)
	}
	if _, applied := in.record.Applied[pathHA]; (in.Guest.HAManaged || applied) && !in.leftHA {
		plan.Add(destroyStep(leaveHA{}.String(), (*teardown).leaveHA))
	}
	return plan
}

// planTask aborts a shutdown or reboot, which can hold the guest's lock for ten minutes. Any other task runs to its end.
func (in *destroyInput) planTask(task api.UPID) lifecycle.Step[*teardown] {
	switch {
	case in.Guest.Kind.Does(task, "shutdown", "reboot"):
		return destroyStep("abort "+task.String(), func(t *teardown, ctx context.Context) error { return t.abort(ctx, task) })
	case in.Guest.Kind.Does(task, "destroy"):
		return destroyStep("finish "+task.String(), func(t *teardown, ctx context.Context) error { return t.followDestroy(ctx, task) })
	}
	step := destroyStep(fmt.Sprintf("wait for %s (%s)", task, task.PID()), func(t *teardown, ctx context.Context) error {
		_, err := t.cluster.API.Await(ctx, task, api.Watch{Progress: true})
		return err
	})
	step.OnlyWaits = true
	return step
}

// planStop leaves the guest stopped and marked, and without data that is not its own.
func (in *destroyInput) planStop() (plan destroyPlan) {
	if in.Guest.IsRunning() {
		plan.Add(destroyStep("stop "+in.Guest.String(), (*teardown).stop))
	} else if in.needsMark() && (in.clonesGone || !in.Guest.IsTemplate()) {
		plan.Add(destroyStep("mark "+in.Guest.String()+" as being destroyed", (*teardown).mark))
	}
	for _, id := range in.loans {
		plan.Add(destroyStep("hand Disk "+id+" back to its holder", func(t *teardown, ctx context.Context) error {
			return t.extras.CloseLoan(ctx, id)
		}))
	}
	return plan
}

// needsMark reports whether the guest has yet to say that its destroy has begun. One that is
// cut short after the volumes are freed would otherwise look whole, and have no disks.
func (in *destroyInput) needsMark() bool {
	guest := in.Guest
	mark := guest.Marks[cluster.MarkDestroy]
	awaitsSlots := in.safetySettled && !strings.Contains(mark, " ")
	isMarked := in.marked || (mark != "" && !awaitsSlots)
	isHelper := in.Spec.Holder || guest.Live["name"] == placeholderName
	return !isMarked && !isHelper && guest.Lock() == ""
}

// planVolumes frees the volumes of a stopped guest through its config, which reports a failure. The destroy task would not.
func (in *destroyInput) planVolumes() (plan destroyPlan) {
	if in.Guest.IsTemplate() && !in.clonesGone {
		plan.Add(destroyStep("see that the template has no linked clones", (*teardown).awaitLinkedClones))
	}
	if in.owesSafetyBackup() {
		plan.Add(destroyStep("take a safety backup to "+in.Spec.SafetyBackup, (*teardown).takeSafetyBackup))
	}
	if len(in.replications) > 0 {
		plan.Add(destroyStep("remove the replicas on other nodes", (*teardown).removeReplicas))
	}
	switch keys := keysOfOwnVolumes(in.Guest); {
	case in.Guest.Kind.IsContainer:
		in.planContainerVolumes(&plan)
	case in.taskFrees:
	case len(keys) > 0:
		plan.Add(destroyStep("free "+strings.Join(keys, ", "), (*teardown).freeInConfig))
	case !in.volumesGone:
		plan.Add(destroyStep("see that the volumes are gone", (*teardown).freeUnlisted))
	}
	in.planFiles(&plan)
	return plan
}

// keysOfOwnVolumes lists the keys that name a volume of the guest's own, now or after a restart.
func keysOfOwnVolumes(guest *cluster.Guest) (keys []string) {
	for _, config := range []cluster.Config{guest.Live, guest.Pending} {
		for key := range config {
			if guest.Owns(config.Volume(key)) {
				keys = collections.With(keys, key)
			}
		}
	}
	return input.SortSlots(keys)
}

// planAfterGuest deals with what can outlast the guest, when somebody else destroyed it or its task was left to free the volumes.
func (in *destroyInput) planAfterGuest() (plan destroyPlan) {
	if !in.volumesGone {
		what := fmt.Sprintf("claim VMID %d again, to free %s", in.record.VMID, strings.Join(in.orphans, ", "))
		plan.Add(destroyStep(what, (*teardown).reclaim))
	}
	if _, applied := in.record.Applied[pathHA]; applied && !in.leftHA {
		plan.Add(destroyStep(leaveHA{}.String(), (*teardown).leaveHA))
	}
	if in.departure != nil && in.departure.handsOver() && !in.leftJobs {
		plan.Add(destroyStep("hand its backup jobs to its replacement", (*teardown).leaveBackupJobs))
	}
	in.planFiles(&plan)
	return plan
}

func (in *destroyInput) planFiles(plan *destroyPlan) {
	if in.files != "" {
		plan.Add(destroyStep(in.files, func(t *teardown, ctx context.Context) error { return t.extras.DeleteFiles(ctx) }))
	}
}

// allOwnVolumes lists the guest's own volumes in its config and in its snapshots.
func (in *destroyInput) allOwnVolumes() []string {
	inSnapshots := slices.DeleteFunc(input.SortedKeys(in.Snapshots), func(volume string) bool { return !in.Guest.Owns(volume) })
	return slices.Concat(in.Guest.OwnVolumes(), inSnapshots)
}

// deletion describes a write of the destroy to the gate.
func (in *destroyInput) deletion(what string, volumes ...string) cluster.Destruction {
	return in.Destruction(lifecycle.Loss{What: what, AskedBy: lifecycle.AskedByDelete}, volumes...)
}

// destroyStep makes a step of a teardown's method. A guest that has migrated or gone meanwhile is no failure: the next inspection tells.
func destroyStep(what string, do func(*teardown, context.Context) error) lifecycle.Action[*teardown] {
	return lifecycle.Action[*teardown]{What: what, Do: func(ctx context.Context, t *teardown) error {
		err := do(t, ctx)
		if api.IsNotOnNode(err) || errors.Is(err, cluster.ErrGone) {
			return nil
		}
		return err
	}}
}
