package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Extras is what a guest has besides its own volumes. That depends on its kind.
type Extras interface {
	// CheckData adds a problem for data that is not the guest's own, and that the destroy would lose.
	CheckData(ctx context.Context, problems *input.Problems) error
	// OpenLoans lists the Disks whose current data the guest has. CloseLoan hands one back.
	OpenLoans(ctx context.Context) (ids []string, err error)
	CloseLoan(ctx context.Context, id string) error
	// FilesToDelete says what DeleteFiles would do, or returns "" if no file is left.
	FilesToDelete() string
	DeleteFiles(ctx context.Context) error
}

// NoExtras serves a container, and a VM that was never made whole.
type NoExtras struct{}

// CheckData has nothing to do.
func (NoExtras) CheckData(context.Context, *input.Problems) error { return nil }

// OpenLoans has nothing to do.
func (NoExtras) OpenLoans(context.Context) ([]string, error) { return nil, nil }

// CloseLoan has nothing to do.
func (NoExtras) CloseLoan(context.Context, string) error { return nil }

// FilesToDelete has nothing to do.
func (NoExtras) FilesToDelete() string { return "" }

// DeleteFiles has nothing to do.
func (NoExtras) DeleteFiles(context.Context) error { return nil }

// teardown is the destroy of one guest.
type teardown struct {
	cluster *cluster.Cluster
	job     *Job
	extras  Extras
	destroyInput
	// checked is set once nothing is known to forbid the destroy.
	checked bool
	// mayPurge is set if a purge would do to the backup jobs just what we may not do ourselves.
	mayPurge bool
	// refilled is set once a container's missing volumes have been made again.
	refilled bool
}

func (j *Job) newTeardown(extras Extras) *teardown {
	j.Purpose = toDestroy
	j.record.Creating = false
	return &teardown{cluster: j.cluster, job: j, extras: extras, destroyInput: destroyInput{State: j.State, toFree: j.record.OwnVolumes()}}
}

// Destroy removes the guest from any state, and succeeds only after confirming that it and its volumes are gone.
func (j *Job) Destroy(ctx context.Context, extras Extras) error {
	if j.manager.WentToReplacement(ctx, j.record) {
		return nil
	}
	wasCreating := j.record.Creating
	t := j.newTeardown(extras)
	t.departure = j.newDeparture()
	vmid := j.record.VMID
	defer j.cluster.InFlight.BeginDestroy(vmid)()
	release, err := j.cluster.InFlight.TakeGuest(ctx, vmid)
	if err != nil {
		return err
	}
	defer release()
	err = t.run(ctx)
	if err == nil && t.Guest == nil && wasCreating && j.Spec.Leaving != nil && !j.Spec.Holder {
		j.warnOfLaterCreates(ctx)
	}
	if err == nil || t.Guest == nil || errors.As(err, new(input.Problems)) {
		return err
	}
	if !t.volumesGone && len(t.toFree) > 0 {
		err = fmt.Errorf("%w\nStill to be seen gone: %s and %s. Run the command again to carry on", err, j.guests.Kind.Name(vmid), strings.Join(t.toFree, ", "))
	}
	if t.checked {
		// Pulumi's state is as it was, so a plain up of the old program would find nothing to do.
		err = fmt.Errorf("%w\nThe destroy may have begun. If you do not finish it, run `pulumi refresh`", err)
	}
	return err
}

func (t *teardown) run(ctx context.Context) error {
	return lifecycle.Converge(ctx, t, func(ctx context.Context) (destroyPlan, error) {
		if err := t.inspect(ctx); err != nil {
			return destroyPlan{}, err
		}
		t.files = t.extras.FilesToDelete()
		return t.plan(), nil
	})
}

// CheckDestroy fails if the guest must not be destroyed. It writes nothing, and returns the guest if it has found it.
func (j *Job) CheckDestroy(ctx context.Context, extras Extras) (*cluster.Guest, error) {
	t := j.newTeardown(extras)
	if err := j.Inspect(ctx); err != nil {
		return nil, err
	}
	t.announceSafetyBackup(ctx)
	return j.Guest, t.check(ctx)
}

// inspect reads what the next plan needs.
func (t *teardown) inspect(ctx context.Context) error {
	// Tasks come first: a destroy that is under way can free the VMID for another guest at any moment.
	if err := t.readTasks(ctx); err != nil {
		return err
	}
	node := t.record.Node
	err := t.job.Inspect(ctx)
	switch {
	case cluster.IsOtherKind(err) && t.hasPlaceholder(ctx):
		t.gone, t.volumesGone, t.orphans = true, false, t.toFree
		return nil
	case errors.As(err, new(cluster.StrangerError)):
		t.giveUpToStranger(ctx, err)
		return nil
	case errors.Is(err, cluster.ErrGone):
		t.gone = true
		return t.readOrphans(ctx)
	case err != nil:
		return err
	}
	t.gone = false
	if node != t.Guest.Node {
		t.toFree = t.record.OwnVolumes()
		return t.inspect(ctx)
	}
	return t.inspectLiving(ctx)
}

// readTasks passes over a node that cannot be asked, since the guest may have left it.
func (t *teardown) readTasks(ctx context.Context) (err error) {
	t.tasks = nil
	if t.gone || t.record.Node == "" {
		return nil
	}
	t.tasks, err = t.job.guests.TasksOn(ctx, t.record.Node, t.record.VMID)
	if lifecycle.ClassOf(err) == lifecycle.Unavailable || api.StatusOf(err) == http.StatusInternalServerError {
		return nil
	}
	return err
}

// giveUpToStranger stops the freeing of volumes, because another guest has the VMID now and their names may be its own.
func (t *teardown) giveUpToStranger(ctx context.Context, stranger error) {
	if t.Guest == nil {
		lifecycle.Warnf(ctx, "%s: %v", t.job.guests.Kind.Name(t.record.VMID), stranger)
	}
	if !t.volumesGone {
		t.record.ToFree = t.toFree
		t.job.WarnOfOrphanedVolumes(ctx, stranger)
	}
	t.gone, t.volumesGone, t.leftHA, t.leftJobs = true, true, true, true
}

func (t *teardown) readOrphans(ctx context.Context) (err error) {
	if t.volumesGone {
		return nil
	}
	t.record.ToFree = t.toFree
	t.orphans, err = t.job.manager.orphanedVolumes(ctx, t.record)
	if err != nil {
		return fmt.Errorf("%s is gone, but we could not see whether its volumes are: %w", t.job.guests.Kind.Name(t.record.VMID), err)
	}
	t.volumesGone = len(t.orphans) == 0
	return nil
}

// inspectLiving reads more of a guest that exists. Each part is read only once the steps that could change it are done.
func (t *teardown) inspectLiving(ctx context.Context) (err error) {
	changing := t.Guest.IsBusy() || slices.ContainsFunc(t.tasks, func(task api.UPID) bool { return !t.Guest.Kind.Does(task, "shutdown", "reboot") })
	if t.Guest.Effective().IsOn("protection") || (!t.checked && !changing) {
		if err := t.check(ctx); err != nil {
			return t.unlessChanging(ctx, err)
		}
		t.checked = true
	}
	if len(t.planClearing().Steps) > 0 {
		return nil
	}
	t.loans, err = t.extras.OpenLoans(ctx)
	if err != nil || len(t.planStop().Steps) > 0 {
		return err
	}
	return t.inspectVolumes(ctx)
}

// unlessChanging holds a refusal back if the guest was read in the middle of a change, whose task began after we had looked for tasks.
func (t *teardown) unlessChanging(ctx context.Context, refusal error) error {
	if len(t.Guest.Pending) == 0 {
		return refusal
	}
	_, _ = t.job.guests.AwaitTasks(ctx, t.Guest) // The refusal stands if we cannot ask.
	if changed, err := t.job.guests.ChangedSince(ctx, t.Guest); changed && err == nil {
		return lifecycle.Classify(lifecycle.Busy, fmt.Errorf("%s has changed since it was read", t.Guest))
	}
	return refusal
}

// inspectVolumes adds the volumes that the config and the snapshots name to those that must go.
func (t *teardown) inspectVolumes(ctx context.Context) (err error) {
	if t.Snapshots == nil {
		t.Snapshots, err = t.job.guests.SnapshotVolumes(ctx, t.Guest)
		if err != nil {
			return api.BusyIfMigrated(err)
		}
	}
	// The config lets go of no volume that a snapshot has, and of none at all while the guest is hibernated.
	if len(t.Snapshots) > 0 || t.Guest.Lock() == "suspended" {
		t.taskFrees = true
	}
	for _, volume := range slices.Sorted(slices.Values(slices.Concat(t.allOwnVolumes(), t.volumesOfStub()))) {
		if !cluster.HasVolume(t.toFree, volume) {
			t.toFree = append(t.toFree, volume)
			t.volumesGone, t.unlistedFreed = false, false
		}
	}
	return t.readReplications(ctx)
}

// check fails if the guest must not be destroyed. It is asked before the first write.
func (t *teardown) check(ctx context.Context) error {
	var problems input.Problems
	if t.Guest.Effective().IsOn("protection") {
		problems.Addf("protection", "%s is protected, so it was left as it is. Set protection: false and run `pulumi up` first. "+
			"If the program has already replaced it, turn Protection off under its Options in the web interface", t.Guest)
	}
	err := t.extras.CheckData(ctx, &problems)
	if err == nil {
		err = t.checkVolumesUnused(ctx, &problems)
	}
	if err == nil {
		err = t.checkSafetyBackup(ctx, &problems)
	}
	return cmp.Or(problems.Err(), err)
}

// checkVolumesUnused finds the volumes that another guest uses. The server frees all in the config with the guest, and can spare none.
func (t *teardown) checkVolumesUnused(ctx context.Context, problems *input.Problems) error {
	for _, volume := range t.Guest.OwnVolumes() {
		d := t.deletion("free "+volume, volume)
		d.Loose = !t.Guest.Attaches(volume) && !cluster.HasVolume(t.record.ToFree, volume)
		err := t.cluster.Gate.CheckUnused(ctx, d)
		if kept, isKept := errors.AsType[*cluster.KeptError](err); isKept && lifecycle.ClassOf(err) != lifecycle.Busy {
			problems.Addf("", "%s would take its volume with it. %v", t.Guest, kept)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// WentToReplacement reports, and says, that a create of this run has taken over the record's guest.
func (m *Manager) WentToReplacement(ctx context.Context, record *Record) bool {
	if m.isRestoredOver(record) {
		lifecycle.Infof(ctx, "%s stays: the one that had this VMID is gone, and this one was restored in its place", m.name(record.VMID))
		return true
	}
	isUnfinished := record.Creating || record.Unfinished
	if !isUnfinished || record.UUID == "" || m.cluster.Program.MadeGuests.Get(record.VMID) != record.UUID {
		return false
	}
	lifecycle.Infof(ctx, "%s stays: it was unfinished, and its replacement has finished it", m.name(record.VMID))
	return true
}
