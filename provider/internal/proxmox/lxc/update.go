package lxc

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// Update converges a container on its spec. It also finishes a create that did not.
// The outcome is true of the container whether or not there is an error.
func (d *Driver) Update(ctx context.Context, spec *Spec, record Record) (Outcome, error) {
	j := d.newJob(spec, record)
	release, err := d.cluster.InFlight.TakeGuest(ctx, record.VMID)
	if err != nil {
		return Outcome{Record: record}, err
	}
	defer release()
	err = j.common.InspectAfterTasks(ctx)
	if err == nil && j.isHalfMade() {
		release() // The destroy that may follow takes the turn itself.
	}
	if err == nil {
		err = j.confirmWhole(ctx)
	}
	// The create was interrupted before the server had made anything of it that can be kept.
	if errors.Is(err, errHalfMade) || (errors.Is(err, cluster.ErrGone) && (record.Marker != "" || record.Unpacking)) {
		if errors.As(err, new(guest.TakenOverError)) {
			lifecycle.Warnf(ctx, "%v", err)
		}
		release()
		return d.Create(ctx, spec)
	}
	if err == nil {
		j.record.NoteDeclared(j.Spec, j.Guest)
		err = j.place(ctx, false)
	}
	if err != nil {
		return Outcome{Record: record}, d.manager.GoneRemedy(record.VMID, err)
	}
	return j.finish(ctx, j.converge(ctx))
}

// PreviewUpdate checks an update and announces its plan. It writes nothing.
func (d *Driver) PreviewUpdate(ctx context.Context, spec *Spec, record Record) (*guest.Forecast, error) {
	return api.AgainIfMoved(func() (forecast *guest.Forecast, err error) {
		j := d.newJob(spec, record)
		if record.Marker != "" {
			lifecycle.Infof(ctx, "finish creating %s", cluster.LXC.Name(record.VMID))
			d.cluster.Program.Previewed.VMIDs.Add(record.VMID)
			return nil, j.previewUnfinished(ctx)
		}
		err = j.common.Inspect(ctx)
		if errors.Is(err, cluster.ErrGone) && record.Unpacking {
			return nil, nil // The update makes another.
		}
		if err == nil {
			forecast, err = j.announce(ctx)
		}
		return forecast, d.manager.GoneRemedy(record.VMID, err)
	})
}

// announce checks the plan for a container that has been inspected, and tells the user of it.
func (j *job) announce(ctx context.Context) (*guest.Forecast, error) {
	if j.isHalfMade() {
		if err := j.checkMayDiscard(ctx); err != nil {
			return nil, err
		}
		lifecycle.Warnf(ctx, "unless its create is still running and ends well, delete %s and begin again", j.Guest)
		return nil, nil
	}
	if err := j.place(ctx, true); err != nil {
		return nil, err
	}
	p := j.plan()
	p.Announce(ctx)
	j.WarnOfDataAtRisk(ctx)
	if len(p.changedSlots) > 0 || j.spec.Unknown.Touches("disks") {
		j.cluster.Program.Previewed.DiskChanges.Add(j.record.VMID)
	}
	f := j.Forecast(p.want, p.changedSlots, p.runs, p.restarting)
	f.PendingChanges = len(p.Steps) > 0 && (len(j.Guest.Pending) > 0 || (len(p.ownPending) > 0 && !p.restarting))
	return f, nil
}

// place finds the node for a container that exists, and checks the whole plan of its update there.
func (j *job) place(ctx context.Context, preview bool) error {
	how := j.placement(preview)
	how.Current = j.Guest.Node
	return j.common.Place(ctx, how)
}

func (j *job) placement(preview bool) guest.Placement {
	return guest.Placement{Preview: preview, Memory: j.memory, Prefer: j.common.NodesWithBackup, Check: j.checkOnTarget}
}

// memory is what the container may need of a node, as far as is known.
func (j *job) memory() input.Size {
	current := defaultMiB
	if j.Guest != nil {
		current = cmp.Or(j.Guest.Effective()["memory"], current)
	}
	return cluster.ParseDriveSize(cmp.Or(j.spec.Value("memory", ""), current) + "M")
}

// converge applies plans until none is left, then waits for the container.
func (j *job) converge(ctx context.Context) error {
	waitAgain := j.record.Unfinished || j.Guest.RestartTag != "" || slices.ContainsFunc(j.spec.Changed, input.Paths{"waitFor", "waitPort", "nics"}.Touches)
	j.record.Unfinished = true
	if err := j.common.JoinBackupJobs(ctx); err != nil {
		return err
	}
	if err := guest.Converge(ctx, j.common, j, j.nextPlan); err != nil {
		return j.takeBack(ctx, err)
	}
	var notReady error
	if j.Guest.IsRunning() && (j.Started || waitAgain || j.record.Creating) {
		notReady = j.awaitReady(ctx)
	}
	j.EndUpdate(keepsValueWhenDropped)
	return j.common.EndRestart(ctx, notReady)
}

// nextPlan plans for the container as it has just been read.
func (j *job) nextPlan(ctx context.Context) (lifecycle.Plan[*job], error) {
	if err := j.inspectSurroundings(ctx); err != nil {
		return lifecycle.Plan[*job]{}, err
	}
	p := j.plan()
	for _, key := range p.ownPending {
		j.record.Pending = collections.With(j.record.Pending, key)
	}
	return p.Plan, nil
}

// finish ends a create or update, however it went. The outcome is true whatever the error.
func (j *job) finish(ctx context.Context, err error) (outcome Outcome, _ error) {
	ending := j.common.Ending(keepsValueWhenDropped)
	ending.Conclude = func(ctx context.Context, err error) error {
		reported := j.awaitedAddresses
		if j.Guest != nil && err == nil {
			reported = j.reportedAddresses(ctx)
		}
		if j.record.Unpacking {
			j.common.MarkStale() // It keeps its marker, and its task may still write the config.
		}
		err = j.common.Conclude(ctx, err, func() string { return j.FinalDescription(j.declare) })
		outcome = j.outcome(reported)
		return err
	}
	err = ending.Run(ctx, err)
	return outcome, err
}
