package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// GroupTag is the tag that the guest has while it is down.
func (s *State) GroupTag() string {
	return strings.TrimSuffix(cluster.RestartTag+"."+s.Spec.GroupKey(), ".")
}

// TakeDown is the first half of a restart, in the guest's turn. Without offline work it may be a reboot, which is both halves.
func (j *Job) TakeDown(ctx context.Context, offlineWork bool) error {
	// A guest that is still marked from an earlier run is the one that its group waits for.
	wasMarked, pending := j.Guest.RestartTag != "", j.Guest.Pending
	if !wasMarked {
		if err := j.turn.Take(ctx, j.Guest.String(), j.stragglers); err != nil {
			return err
		}
	}
	if err := j.SetRestartTag(ctx, cmp.Or(j.Guest.RestartTag, j.GroupTag())); err != nil {
		return err
	}
	if !maps.Equal(pending, j.Guest.Pending) {
		return nil // An unplug that a killed run had begun has ended, say. The next plan tells whether a restart is still needed.
	}
	if !wasMarked {
		if err := j.guests.ReadStatus(ctx, j.Guest); err != nil || !j.Guest.IsRunning() {
			return err
		}
	}
	return j.shutDownOrReboot(ctx, offlineWork)
}

func (j *Job) shutDownOrReboot(ctx context.Context, offlineWork bool) error {
	m := j.manager.machine(j.Guest, j.Spec.Policy.ForceStop)
	ladder := j.Spec.Policy.UpdateLadder()
	prefersReboot, err := j.prefersReboot(ctx)
	switch {
	case err != nil:
		return err
	case offlineWork || ladder.Grace == 0:
	case j.Guest.Kind.IsContainer: // Its reboot always pulls the plug when the time is up.
	case !j.Guest.HAManaged && prefersReboot:
		return j.reboot(ctx, m, ladder)
	case j.Guest.HAManaged:
		obeyed, err := m.rebootUnderHA(ctx, ladder.Grace)
		j.Restarted, j.Started = obeyed, obeyed
		if obeyed || err != nil {
			return err
		}
		if !ladder.Force {
			return lifecycle.ErrStillRunning(m, ladder.Grace)
		}
		ladder.Grace = 0
	}
	j.Down = true
	if err := lifecycle.PowerOff(ctx, m, ladder); err != nil {
		return err
	}
	j.Restarted = true
	return nil
}

// stragglers describes the wait for the members of the restart group that an earlier run has left down, if there are any.
func (j *Job) stragglers(context.Context) (*lifecycle.Straggler, error) {
	othersAreBack := func(ctx context.Context) (lifecycle.Seen, error) {
		inv, err := j.cluster.InventorySince(ctx, time.Now())
		if err != nil {
			return lifecycle.Seen{}, err
		}
		for _, other := range inv.Guests {
			if other.VMID != j.Guest.VMID && slices.Contains(other.Tags, j.GroupTag()) {
				return lifecycle.NotYet("%s (%s) has not come back from an earlier restart", cluster.KindOf(other.Container).Name(other.VMID), other.Name)
			}
		}
		return lifecycle.Done()
	}
	awaited := lifecycle.Awaited{
		What:    fmt.Sprintf("the other members of restart group %q to be ready", j.turn.GroupName()),
		Timeout: j.Spec.Policy.ShutdownTimeout + j.Spec.Policy.WaitTimeout + time.Minute,
		Every:   500 * time.Millisecond,
		Remedy:  fmt.Sprintf("Finish that guest first with `pulumi up --target`, or remove its tag %s if it is ready", j.GroupTag()),
	}
	return &lifecycle.Straggler{Awaited: awaited, IsBack: othersAreBack, NeedsNoTurn: true}, nil
}

// maxFallbackMark keeps the mark of a restart from crowding the others out of the notes.
const maxFallbackMark = 2048

// fallbackMark spells the fallback for the guest's notes.
func (s *State) fallbackMark() string {
	values := url.Values{}
	for key, value := range s.Fallback {
		if key != cluster.Environment { // That is secret.
			values.Set(key, value)
		}
	}
	if mark := values.Encode(); len(mark) <= maxFallbackMark {
		return mark
	}
	return ""
}

// MarkedFallback returns the fallback that a restart has left in the guest's notes. Anybody who may edit those can have written it.
func (s *State) MarkedFallback() cluster.Config {
	fallback := cluster.Config{}
	if s.Guest.RestartTag != "" {
		values, _ := url.ParseQuery(s.Guest.Marks[cluster.MarkFallback]) // What cannot be read is not taken back.
		for key := range values {
			fallback[key] = values.Get(key)
		}
	}
	return fallback
}

// SetRestartTag marks the guest as taken down by us, or with "" as back. The marks let a run that follows a killed
// one start the guest again, if need be with the fallback, and hold back the rest of its group until then.
func (j *Job) SetRestartTag(ctx context.Context, tag string) error {
	mark := ""
	if tag != "" {
		mark = j.fallbackMark()
	}
	guest, err := j.guests.SetRestartTag(ctx, j.Guest, tag, mark)
	if err == nil && guest.Marks[cluster.MarkRestart] != "" && j.Spec.GroupKey() != "" {
		lifecycle.Warnf(ctx, "cannot tag %s while it restarts, so after a killed run its restart group would not wait for it. "+
			"Allow the tag %s under Datacenter > Options > User Tag Access", guest, tag)
	}
	if api.IsForbidden(err) {
		lifecycle.Warnf(ctx, "cannot tag %s while it restarts, so a run that is killed now leaves it stopped: %v", guest, err)
		guest.RestartTag, err = "", nil
	}
	if err != nil {
		j.stale = true
		return err
	}
	j.Guest = guest
	return nil
}

// OweStart marks a stopped guest as taken down by us, so that a plan starts it, also after a kill.
func (j *Job) OweStart(ctx context.Context) error {
	j.Down = true
	if j.Fallback == nil {
		j.Fallback = j.MarkedFallback()
	}
	return j.SetRestartTag(ctx, j.GroupTag())
}

// Ending returns the end of an operation that may have taken the guest down. keepsValue is that of [State.RememberApplied], or nil to record nothing.
func (j *Job) Ending(keepsValue func(cluster.Location) bool) lifecycle.Ending {
	return lifecycle.Ending{Inspect: j.inspectAfterFailure, Turn: j.turn, Recover: func(ctx context.Context, cause error) {
		j.RecoverRestart(ctx, cause)
		if keepsValue != nil {
			j.RememberApplied(false, keepsValue)
		}
	}}
}

// inspectAfterFailure reads the guest again if we have written to it, and reports whether it is known as it is now.
func (j *Job) inspectAfterFailure(ctx context.Context) bool {
	if j.Guest == nil {
		return false // A create or clone that is still running has nothing to show yet.
	}
	j.tasksMayRun = false
	known := !j.stale || j.Inspect(ctx) == nil
	if !known {
		j.noteIfStillDown()
	}
	return known
}

// noteIfStillDown makes a failure stop the restart group if the guest keeps its restart tag, even one from an earlier run.
func (j *Job) noteIfStillDown() {
	if j.Guest.RestartTag != "" {
		j.StopRoll()
	}
}

// startAfterFailure starts the guest and reads it again. After Ctrl-C there is no time to let the node's cleanup pass.
func (j *Job) startAfterFailure(ctx context.Context, cause error) error {
	start := j.Start
	if errors.Is(cause, context.Canceled) {
		start = j.startAtOnce
	}
	if err := start(ctx); err != nil {
		return err
	}
	return j.Inspect(ctx)
}

// StopRoll makes the failure of this operation end the roll of its restart group, even once the guest is back.
func (j *Job) StopRoll() { j.turn.NoteDown(j.Guest.String()) }

// RecoverRestart does what it can, after a failure, not to leave the guest down or marked because of us.
func (j *Job) RecoverRestart(ctx context.Context, cause error) {
	// A guest that lacks a Disk which we took off for a migration is better left down.
	whole := !slices.ContainsFunc(input.SortedKeys(j.SetAside), func(key string) bool { return !j.Guest.Live.Has(key) })
	var err error
	switch {
	case j.Down && !j.Guest.IsRunning() && !j.Started && whole:
		err = j.startAfterFailure(ctx, cause)
	case j.Guest.RestartTag != "" && j.Guest.IsRunning() && errors.Is(cause, lifecycle.ErrGuestRefused):
		err = j.SetRestartTag(ctx, "")
	case j.Down && !j.Started && !errors.Is(cause, lifecycle.ErrGuestRefused):
		err = cause // A shutdown that the guest has heard goes on without us.
	}
	if err != nil {
		lifecycle.Warnf(ctx, "%s may be left stopped, until the next `pulumi up` starts it: %v", j.Guest, err)
	}
	j.noteIfStillDown()
}
