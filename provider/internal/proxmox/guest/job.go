package guest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Job is the part of an operation on one guest that is the same for every kind.
type Job struct {
	*State
	cluster *cluster.Cluster
	guests  *cluster.Guests
	manager *Manager
	tracker Tracker
	// turn is the guest's place in its restart group.
	turn *lifecycle.Turn

	// Missing lists the files, templates and pools that the plan needs and the cluster lacks.
	Missing input.Problems
	// tasksMayRun is set while a task of ours, or of a killed run, may be at work on the guest.
	tasksMayRun bool
	// stale is set when the guest was read before our last write.
	stale bool
	// orderedAfter is set once a new safety backup is called for. Only one that is later than this can be it.
	orderedAfter *time.Time
	// backupCopies has the backup that is restored, once for each node that can read it.
	backupCopies []cluster.Backup
	// Memberships reads the guest's HA resource, pool and firewall.
	Memberships *Memberships
}

// An Operation is the job of one kind of guest, on which the steps of that kind run.
type Operation interface{ Common() *Job }

// Lift lets the plan of one kind of guest have a step that is the same for every kind.
func Lift[E Operation](step lifecycle.Step[*Job]) lifecycle.Step[E] {
	return lifecycle.Wrap(step, func(ctx context.Context, env E) error { return step.Apply(ctx, env.Common()) })
}

// Include adds a part that is the same for every kind of guest to a plan.
func Include[E Operation](plan *lifecycle.Plan[E], part lifecycle.Plan[*Job]) {
	for _, step := range part.Steps {
		plan.Add(Lift[E](step))
	}
	plan.Problems = append(plan.Problems, part.Problems...)
}

// A Tracker keeps the part of a record that only one kind of guest has.
type Tracker interface {
	// BeforeNewUUID is called when the guest is found with another UUID than the record still has.
	BeforeNewUUID()
	// FindMoveSources is called with each new reading of the guest, while the record still has the volumes of the last.
	FindMoveSources(ctx context.Context) error
	// Track is called once the rest of the record is up to date with that reading.
	Track()
	// FileNames describes the guest's files outside its config, for a user who is to delete them.
	FileNames() []string
}

// NoTracker serves an operation that needs no more than the common record.
type NoTracker struct{}

// BeforeNewUUID has nothing to do.
func (NoTracker) BeforeNewUUID() {}

// FindMoveSources has nothing to do.
func (NoTracker) FindMoveSources(context.Context) error { return nil }

// Track has nothing to do.
func (NoTracker) Track() {}

// FileNames has nothing to do.
func (NoTracker) FileNames() []string { return nil }

// NewJob begins an operation.
func (m *Manager) NewJob(s *State, t Tracker) *Job {
	s.RootLogin = m.cluster.API.IsRoot()
	turn := m.groups.Turn(s.Spec.GroupKey(), s.Spec.Policy.RestartGroup)
	j := &Job{State: s, cluster: m.cluster, guests: m.guests, manager: m, tracker: t, turn: turn}
	j.Memberships = &Memberships{job: j}
	return j
}

// plainJob begins an operation for which nothing is declared. It writes to a copy of the record.
func (m *Manager) plainJob(record Record) *Job {
	return m.NewJob(NewState(&Spec{}, new(record.Clone())), NoTracker{})
}

// Inspect reads the guest, and brings the record up to date with it.
func (j *Job) Inspect(ctx context.Context) error {
	formerNode, formerVolumes := j.record.Node, j.record.OwnVolumes()
	guest, err := j.findAtRest(ctx)
	if err != nil {
		return err
	}
	if j.isStillAssembling() {
		guest.Status = j.Guest.Status
	} else if err := j.guests.ReadStatus(ctx, guest); err != nil {
		return api.BusyIfMigrated(err)
	}
	j.Guest = guest
	if err := j.tracker.FindMoveSources(ctx); err != nil {
		return err
	}
	j.stale = false
	j.warnOfUnlistedVolumes(ctx)
	movedByUs := j.record.Creating || j.LeftNode != ""
	if formerNode != guest.Node && !guest.IsBusy() && !movedByUs {
		j.warnOfVolumesLeftOn(ctx, formerNode, slices.Concat(formerVolumes, guest.OwnVolumes()))
	}
	j.TrackVolumes()
	j.tracker.Track()
	return nil
}

// InspectAfterTasks is [Job.Inspect] once the tasks that are at work on the guest have ended.
func (j *Job) InspectAfterTasks(ctx context.Context) error {
	j.tasksMayRun = true
	return j.Inspect(ctx)
}

// InspectAtOnce is [Job.Inspect] without a wait for tasks, for when there is little time.
func (j *Job) InspectAtOnce(ctx context.Context) error {
	j.tasksMayRun = false
	return j.Inspect(ctx)
}

// MarkStale says that the guest may have changed since it was read.
func (j *Job) MarkStale() { j.stale = true }

// findAtRest finds the guest, after waiting for its tasks if there may be any.
func (j *Job) findAtRest(ctx context.Context) (*cluster.Guest, error) {
	guest, err := j.Find(ctx)
	if err != nil || !j.tasksMayRun {
		return guest, err
	}
	waited, err := j.guests.AwaitTasks(ctx, guest)
	if waited && err == nil {
		guest, err = j.Find(ctx)
	}
	j.tasksMayRun = err != nil
	return guest, err
}

// InspectCluster reads what the plan of any guest needs to know of the cluster, and the guest's snapshots.
func (j *Job) InspectCluster(ctx context.Context) (err error) {
	j.Inventory, err = j.cluster.Inventory(ctx)
	if err != nil {
		return err
	}
	j.Version9, err = j.cluster.AtLeast(ctx, 9, 0)
	if err != nil {
		return err
	}
	if _, declared := j.Spec.Setting("tags", ""); declared {
		j.record.TagCase, err = j.cluster.KeepsTagCase(ctx)
		if err != nil {
			return err
		}
	}
	// Only a new guest is sure to have no snapshots. Any other can have some without a parent, after a rollback.
	isNew := j.Guest.Predicted || j.Guest.Marker != ""
	if j.Snapshots == nil && (!isNew || j.Guest.Live.Has("parent")) {
		j.Snapshots, err = j.guests.SnapshotVolumes(ctx, j.Guest)
	}
	return api.BusyIfMigrated(err)
}

// Converge is [lifecycle.Converge] for a guest. It reads the guest again after each step,
// and first waits for the step's task if the step could not.
func Converge[E any](ctx context.Context, j *Job, env E, next func(context.Context) (lifecycle.Plan[E], error)) error {
	return lifecycle.Converge(ctx, env, func(ctx context.Context) (lifecycle.Plan[E], error) {
		if j.stale {
			if err := j.Inspect(ctx); err != nil {
				return lifecycle.Plan[E]{}, err
			}
		}
		plan, err := next(ctx)
		if err != nil || len(plan.Steps) == 0 {
			return plan, err
		}
		step := plan.Steps[0]
		plan.Steps[0] = lifecycle.Wrap(step, func(ctx context.Context, env E) error {
			j.stale = true
			err := step.Apply(ctx, env)
			j.tasksMayRun = lifecycle.ClassOf(err) == lifecycle.Uncertain
			return api.BusyIfMigrated(err)
		})
		return plan, nil
	})
}

// Conclude ends a create or update whose work has ended with err. Pulumi is about to store
// the guest, so the marker of its create is replaced with the given description.
func (j *Job) Conclude(ctx context.Context, err error, description func() string) error {
	if j.Guest != nil && j.Guest.Marker != "" && !j.stale && !j.Guest.IsRestoreStub() {
		unmarkErr := j.unmarkToTheEnd(ctx, description())
		if err == nil || errors.As(unmarkErr, new(TakenOverError)) {
			err = unmarkErr
		}
	}
	if j.Guest != nil {
		j.record.NoteDeclared(j.Spec, j.Guest)
	}
	j.record.Unfinished = err != nil
	return err
}

// GoneRemedy adds a remedy to an error that says that the guest no longer exists.
func (m *Manager) GoneRemedy(vmid int, err error) error {
	if errors.Is(err, cluster.ErrGone) {
		return fmt.Errorf("%s: %w. Run `pulumi up --refresh` to create it anew", m.name(vmid), err)
	}
	return err
}
