package proxmox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// stalledAfter is how long a destroy task whose volumes are gone may stay silent.
const stalledAfter = 30 * time.Second

// teardown is the destroy of one VM. A freed VMID is reused at once, with the same volume
// names, so the volumes are freed, and seen to be gone, while the VM still holds it.
type teardown struct {
	*job
	gone  bool
	tasks []api.UPID
	// toFree lists every volume of the VM's own that we have heard of.
	toFree []string
	// volumesGone is set while all of those are known to be gone. taskFrees leaves freeing them to the destroy task.
	volumesGone, taskFrees bool
	// leftHA and clonesGone are set once those are dealt with.
	leftHA, clonesGone bool
	// checked is set once nothing is known to forbid the destroy, and marked once the VM says that it has begun.
	checked, marked bool
}

type teardownPlan = lifecycle.Plan[*teardown]

// act is a step of a teardown.
type act struct {
	what string
	do   func(context.Context) error
}

func (a act) String() string { return a.what }

func (a act) Apply(ctx context.Context, _ *teardown) error {
	err := a.do(ctx)
	if api.IsNotOnNode(err) || errors.Is(err, cluster.ErrGone) {
		return nil // It has migrated, or gone: the next look tells.
	}
	return err
}

func (q *Driver) newTeardown(spec *Spec, record Record) *teardown {
	t := &teardown{job: q.newJob(spec, record)}
	t.purpose = toDestroy
	t.toFree, t.record.Creating = t.record.ownVolumes(), false
	return t
}

// DestroyVM removes a VM from any state, and succeeds only after seeing that it and its volumes are gone.
func (q *Driver) DestroyVM(ctx context.Context, spec *Spec, record Record) error {
	if q.manager.wentToReplacement(ctx, record) {
		return nil
	}
	t := q.newTeardown(spec, record)
	defer q.cluster.InFlight.BeginDestroy(record.VMID)()
	release, err := q.cluster.InFlight.TakeGuest(ctx, record.VMID)
	if err != nil {
		return err
	}
	defer release()
	err = lifecycle.Converge(ctx, t, t.next)
	if err == nil || t.vm == nil || errors.As(err, new(input.Problems)) {
		return err
	}
	if !t.volumesGone && len(t.toFree) > 0 {
		err = fmt.Errorf("%w\nStill to be seen gone: VM %d and %s. Run the command again to carry on", err, record.VMID, strings.Join(t.toFree, ", "))
	}
	if t.checked {
		// Pulumi's state is as it was, so a plain up of the old program would find nothing to do.
		err = fmt.Errorf("%w\nThe destroy may have begun. If you do not finish it, run `pulumi refresh`", err)
	}
	return err
}

// OwnVolumes lists the volumes that a record knows to be its VM's own.
func (r *Record) ownVolumes() (volumes []string) {
	all := slices.Concat(r.ToFree, input.SortedKeys(r.Left))
	for _, slot := range input.SortedKeys(r.Volumes) {
		all = append(all, r.Volumes[slot])
	}
	for _, slot := range input.SortedKeys(r.Kept) {
		all = append(all, r.Kept[slot].Volume)
	}
	for _, volume := range all {
		if cluster.OwnerOf(volume) == r.VMID {
			volumes = collections.With(volumes, volume)
		}
	}
	return volumes
}

func (t *teardown) next(ctx context.Context) (plan teardownPlan, err error) {
	// Tasks come first: a destroy that is under way can hand the VMID to a stranger at any moment.
	t.tasks = nil
	if !t.gone && t.record.Node != "" {
		t.tasks, err = t.cluster.VMs.TasksOn(ctx, t.record.Node, t.record.VMID)
		if err != nil && lifecycle.ClassOf(err) != lifecycle.Unavailable && api.StatusOf(err) != http.StatusInternalServerError {
			return plan, err
		}
	}
	node := t.record.Node
	err = t.inspect(ctx)
	switch {
	case errors.As(err, new(cluster.StrangerError)):
		if t.vm == nil {
			lifecycle.Warnf(ctx, "VM %d: %v", t.record.VMID, err)
		}
		if !t.volumesGone {
			t.record.ToFree = t.toFree
			t.warnOfOrphanedVolumes(ctx, err)
		}
		t.volumesGone, t.leftHA, t.gone = true, true, true
		return t.planAftermath(ctx)
	case errors.Is(err, cluster.ErrGone):
		t.gone = true
		return t.planAftermath(ctx)
	case err != nil:
		return plan, err
	}
	t.gone = false
	if node != t.vm.Node {
		t.toFree = t.record.ownVolumes()
		return t.next(ctx)
	}
	return t.plan(ctx)
}

func (t *teardown) plan(ctx context.Context) (plan teardownPlan, err error) {
	vm := t.vm
	// What a task is still changing is not worth judging, but protection is.
	changing := slices.ContainsFunc(t.tasks, func(task api.UPID) bool { return task.Kind() != "qmshutdown" && task.Kind() != "qmreboot" })
	if vm.Effective().IsOn("protection") || (!t.checked && !changing && !vm.IsBusy()) {
		if err := t.checkDestroy(ctx); err != nil {
			return plan, err
		}
		t.checked = true
	}
	for _, task := range t.tasks {
		plan.Add(t.clear(task))
	}
	if vm.IsBusy() {
		plan.Add(lifecycle.OnlyWaits(act{awaitLock{vm.Lock()}.String(), func(ctx context.Context) error { return awaitLock{}.Apply(ctx, t.job) }}))
	}
	if _, applied := t.record.Applied[pathHA]; (vm.HAManaged || applied) && !t.leftHA {
		plan.Add(act{leaveHA{}.String(), t.leaveHA})
	}
	if len(plan.Steps) > 0 {
		return plan, nil
	}
	loans, err := t.driver.holders.openLoans(ctx, vm, t.record.Disks)
	if err != nil {
		return plan, err
	}
	if vm.IsRunning() {
		plan.Add(act{"stop " + vm.String(), func(ctx context.Context) error { return t.stop(ctx, len(loans) > 0) }})
	} else if t.needsMark() && (t.clonesGone || !vm.IsTemplate()) {
		plan.Add(act{"mark " + vm.String() + " as being destroyed", t.mark})
	}
	for _, id := range loans {
		plan.Add(act{"hand Disk " + id + " back to its holder", func(ctx context.Context) error { return t.driver.holders.closeLoan(ctx, id) }})
	}
	if len(plan.Steps) == 0 {
		err = t.planVolumes(ctx, &plan)
	}
	plan.Add(act{"delete " + vm.String(), t.deleteVM})
	return plan, err
}

// clear gets a task out of the way. A shutdown or reboot can hold the VM's lock for ten minutes.
func (t *teardown) clear(task api.UPID) lifecycle.Step[*teardown] {
	switch task.Kind() {
	case "qmshutdown", "qmreboot":
		return act{"abort " + task.String(), func(ctx context.Context) error {
			if err := t.cluster.API.Abort(ctx, task); !api.IsForbidden(err) {
				return err
			}
			_, err := t.cluster.API.Await(ctx, task, api.Watch{})
			return err
		}}
	case "qmdestroy":
		return act{"finish " + task.String(), func(ctx context.Context) error { return t.followDestroy(ctx, task) }}
	}
	return lifecycle.OnlyWaits(act{fmt.Sprintf("wait for %s (%s)", task, task.Pid()), func(ctx context.Context) error {
		_, err := t.cluster.API.Await(ctx, task, api.Watch{Progress: true})
		return err
	}})
}

func (t *teardown) leaveHA(ctx context.Context) error {
	err := leaveHA{}.Apply(ctx, t.job)
	// Without the privilege, the HA manager does the stop and the delete purges the entry.
	t.leftHA = err == nil || api.IsForbidden(err)
	if t.leftHA {
		return nil
	}
	return err
}

func (t *teardown) stop(ctx context.Context, onLoan bool) error {
	if t.needsMark() {
		if err := t.mark(ctx); err != nil {
			return err
		}
	}
	outlives := onLoan || slices.ContainsFunc(t.vm.Live.Keys(t.vm.Live.IsDisk), func(key string) bool {
		return !t.vm.Owns(t.vm.Live.Volume(key))
	})
	m := t.manager.machine(t.vm, true)
	m.abortsShutdowns = true
	powerOff := func(ctx context.Context) error {
		return lifecycle.PowerOff(ctx, m, t.spec.Policy.DestroyLadder(outlives))
	}
	// The free of a killed destroy stays pending if somebody has started the VM, and the stop carries it out.
	if len(t.vm.LostToDestroy()) > 0 {
		return t.cluster.Gate.Send(ctx, t.destruction("free its volumes", t.vm.OwnVolumes()...), powerOff)
	}
	return powerOff(ctx)
}

// planAftermath deals with what can outlast the VM, when somebody else destroyed it or its task was left to free the volumes.
func (t *teardown) planAftermath(ctx context.Context) (plan teardownPlan, err error) {
	if !t.volumesGone {
		t.record.ToFree = t.toFree
		left, err := t.manager.orphanedVolumes(ctx, t.record)
		if err != nil {
			return plan, fmt.Errorf("VM %d is gone, but we could not see whether its volumes are: %w", t.record.VMID, err)
		}
		t.volumesGone = len(left) == 0
		if !t.volumesGone {
			plan.Add(act{fmt.Sprintf("claim VMID %d again, to free %s", t.record.VMID, strings.Join(left, ", ")),
				func(ctx context.Context) error { return t.reclaim(ctx, left) }})
		}
	}
	if _, applied := t.record.Applied[pathHA]; applied && !t.leftHA {
		plan.Add(act{leaveHA{}.String(), t.leaveHA})
	}
	t.planSeeds(&plan)
	return plan, nil
}

// seedCopyPatience is ample for a seed that a killed run has uploaded, and keeps a large image's copy from holding up a destroy.
const seedCopyPatience = 30 * time.Second

func (t *teardown) planSeeds(plan *teardownPlan) {
	if len(t.record.SeedPlaces) > 0 && !t.seedsSwept {
		plan.Add(act{"delete the cloud-init seed", func(ctx context.Context) error {
			bounded, cancel := context.WithTimeout(ctx, seedCopyPatience)
			defer cancel()
			t.store.AwaitUploads(bounded)
			// A killed migration may have put a copy on the VM's new node, and not yet attached it.
			for _, place := range slices.Clone(t.record.SeedPlaces) {
				_, storage, _ := strings.Cut(place, "/")
				t.record.SeedPlaces = collections.With(t.record.SeedPlaces, t.record.Node+"/"+storage)
			}
			err := t.deleteSeeds(ctx, lifecycle.AskedByDelete, func(string, string) bool { return false })
			t.seedsSwept = err == nil
			return err
		}})
	}
}

// deleteVM never asks for unreferenced disks to be destroyed too. That scans every
// storage, hangs on one that is stalled, and frees volumes that other VMs may use.
func (t *teardown) deleteVM(ctx context.Context) error {
	if t.vm.IsTemplate() {
		defer t.manager.noteTemplateChange()
	}
	var task api.UPID
	d := t.destruction("delete "+t.vm.String(), slices.Concat(t.vm.OwnVolumes(), t.snapshotsOwnVolumes())...)
	d.NoDigest = true
	err := t.cluster.Gate.Send(ctx, d, func(ctx context.Context) (err error) {
		task, err = t.cluster.API.Submit(ctx, http.MethodDelete, t.vm.Path(""), api.Params{"purge": 1})
		return err
	})
	if err == nil {
		err = t.followDestroy(ctx, task)
	}
	if api.Is(err, api.RunningAtDestroy) {
		return lifecycle.Classify(lifecycle.Busy, err) // It was in the gap of a reboot, or HA started it.
	}
	return err
}

func (t *teardown) followDestroy(ctx context.Context, task api.UPID) error {
	for {
		err := t.cluster.API.Follow(ctx, task, api.Watch{Silence: stalledAfter})
		if !errors.Is(err, api.ErrTaskSilent) {
			return err
		}
		left, listErr := t.cluster.ExistingVolumes(ctx, t.vm.Node, t.vm.VMID, t.toFree)
		if listErr != nil || len(left) > 0 {
			continue // Wiping a large volume takes long and says nothing.
		}
		lifecycle.Warnf(ctx, "%s stalled, though the VM's volumes are gone (%v). Stopping it and deleting the VM again. "+
			"A storage of %s that does not answer is the usual cause", task, err, task.Node())
		t.volumesGone = true
		return t.cluster.API.Abort(ctx, task)
	}
}
