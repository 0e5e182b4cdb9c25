package guest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// SnapshotSpec is what a program declares for a snapshot.
type SnapshotSpec struct {
	cluster.Label
	VMID   int
	Memory bool
}

// SnapshotRecord is what state remembers about a snapshot. It is stored as JSON.
type SnapshotRecord struct {
	// Guest identifies the snapshot's guest, as a Vm's record does.
	Guest Record `json:"vm"`
	// Container is set if the guest is one.
	Container bool `json:"container,omitempty"`
	// Taken tells the snapshot from a later one of the same name. It is in seconds since 1970.
	Taken int64 `json:"taken,omitempty"`
	// Skipped is set, and nothing else, if none was taken because the guest did not exist yet.
	Skipped bool `json:"skipped,omitempty"`
	cluster.LabelRecord
}

// Snapshot is a snapshot as it was read at one moment.
type Snapshot struct {
	Description string
	Taken       time.Time
	Memory      bool
	marker      string
	// broken is set if taking or deleting it failed half way.
	broken bool
}

// snapshotJob is one operation on a snapshot.
type snapshotJob struct {
	cluster *cluster.Cluster
	manager *Manager
	snapshotInput
	// exists is set once a snapshot of ours may exist.
	exists bool
}

func (m *Manager) newSnapshotJob(name string, record *SnapshotRecord) *snapshotJob {
	return &snapshotJob{cluster: m.cluster, manager: m, snapshotInput: snapshotInput{name: name, record: record}}
}

// newSnapshotRecord is the record of a snapshot that is yet to be taken.
func newSnapshotRecord(spec SnapshotSpec) SnapshotRecord {
	return SnapshotRecord{Guest: Record{VMID: spec.VMID}, LabelRecord: cluster.LabelRecord{Marker: spec.Marker(), TextApplied: spec.Text != nil}}
}

// inspect reads the guest and the snapshot. With afterTasks it first waits for the tasks that are at work on the guest.
func (j *snapshotJob) inspect(ctx context.Context, afterTasks bool) error {
	j.guest, j.found, j.namesake = nil, nil, nil
	guest, err := j.findGuest(ctx)
	if err == nil && afterTasks {
		var waited bool
		waited, err = j.manager.guests.AwaitTasks(ctx, guest)
		if err == nil && waited {
			guest, err = j.findGuest(ctx)
		}
	}
	if err != nil {
		return api.BusyIfMigrated(err)
	}
	s, err := j.read(ctx, guest)
	if err != nil {
		return api.BusyIfMigrated(err)
	}
	j.guest = guest
	switch {
	case s == nil:
	case !j.record.isOf(s):
		j.namesake = s
	case s.broken:
		j.found = s
	default:
		j.found = s
		j.record.Marker, j.record.Taken = "", s.Taken.Unix()
	}
	return nil
}

// read returns the guest's snapshot with our name, or nil.
func (j *snapshotJob) read(ctx context.Context, guest *cluster.Guest) (*Snapshot, error) {
	var rows []struct {
		Name, Description, SnapState api.Text
		SnapTime, VMState            api.Number
	}
	if err := j.cluster.API.Get(ctx, guest.Path("/snapshot"), nil, &rows); err != nil {
		return nil, err
	}
	for _, row := range rows {
		if string(row.Name) == j.name {
			s := &Snapshot{Taken: time.Unix(int64(row.SnapTime), 0).UTC(), Memory: row.VMState != 0, broken: row.SnapState != ""}
			s.Description, s.marker = cluster.SplitMarker(string(row.Description))
			return s, nil
		}
	}
	return nil, nil
}

// isOf reports whether a snapshot with the right name is the record's: by its marker until it has been seen whole, and then by its time.
func (r *SnapshotRecord) isOf(s *Snapshot) bool {
	if r.Marker != "" {
		return r.Marker == s.marker
	}
	return r.Taken == 0 || r.Taken == s.Taken.Unix()
}

// findGuest finds the record's guest. A record that has only a VMID becomes one of the guest that has it now.
func (j *snapshotJob) findGuest(ctx context.Context) (*cluster.Guest, error) {
	j.manager = j.manager.vms
	if j.record.Container {
		j.manager = j.manager.containers
	}
	guest, record, err := j.manager.findByRecord(ctx, j.record.Guest)
	if cluster.IsOtherKind(err) && j.record.Guest.Cluster == "" && !j.record.Container {
		j.record.Container = true
		return j.findGuest(ctx)
	}
	if err == nil {
		j.record.Guest = Record{Cluster: record.Cluster, VMID: record.VMID, Node: record.Node, UUID: record.UUID, MACs: record.MACs}
	}
	return guest, err
}

// ReadSnapshot returns a record's snapshot, or nil if it is proven to be gone. With only a VMID in the record it imports.
func (m *Manager) ReadSnapshot(ctx context.Context, name string, record *SnapshotRecord) (*Snapshot, error) {
	j := m.newSnapshotJob(name, record)
	err := lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		if err := j.inspect(ctx, record.Marker != ""); err != nil || j.guest.Lock() != "snapshot-delete" {
			return err
		}
		return j.inspect(ctx, true) // A killed run may be deleting this very snapshot.
	}})
	if j.found != nil {
		record.Unfinished = record.Unfinished || j.found.marker != ""
	}
	return j.found, j.unlessGone(ctx, err)
}

// unlessGone returns err unless it says that the guest is gone. It warns if another guest or snapshot has taken the place of ours.
func (j *snapshotJob) unlessGone(ctx context.Context, err error) error {
	if errors.As(err, new(cluster.StrangerError)) {
		lifecycle.Warnf(ctx, "%s: %v", j.manager.name(j.record.Guest.VMID), err)
	} else if j.namesake != nil {
		lifecycle.Warnf(ctx, "the snapshot %s of %s is another of that name, from %s, and is left alone", j.name, j.guest, j.namesake.Taken.Format(time.RFC3339))
	}
	if errors.Is(err, cluster.ErrGone) {
		return nil
	}
	return err
}

// inspectForNew asks whether the disks allow a snapshot, and warns if it will lack the memory.
func (j *snapshotJob) inspectForNew(ctx context.Context, spec SnapshotSpec) error {
	if len(j.checkGuest(spec)) > 0 {
		return nil
	}
	var feature struct{ HasFeature api.Number }
	err := j.cluster.API.Get(ctx, j.guest.Path("/feature"), api.Params{"feature": "snapshot"}, &feature)
	if err := errors.Join(err, j.manager.guests.ReadStatus(ctx, j.guest)); err != nil {
		return api.BusyIfMigrated(err)
	}
	j.disksAllow = feature.HasFeature != 0
	if j.disksAllow && spec.Memory && !j.guest.IsRunning() {
		lifecycle.Warnf(ctx, "%s is not running, so its snapshot has no memory", j.guest)
	}
	return nil
}

// PreviewCreateSnapshot only warns of what stands in the way, since this run may yet change the guest.
// If the snapshot replaces another, that is an error.
func (m *Manager) PreviewCreateSnapshot(ctx context.Context, spec SnapshotSpec, replaced *SnapshotRecord) error {
	if m.cluster.Program.Previewed.VMIDs.Has(spec.VMID) || m.cluster.Program.Previewed.DiskChanges.Has(spec.VMID) {
		return nil // What the guest has now says nothing of what it will have.
	}
	j := m.newSnapshotJob(spec.Name, new(newSnapshotRecord(spec)))
	err := j.inspect(ctx, false)
	if err == nil && j.guest.Marks[cluster.MarkDestroy] != "" {
		err = j.inspect(ctx, true) // A destroy that was cut short may still be freeing its disks.
	}
	if replaced != nil && j.namesake != nil && replaced.Guest.VMID == spec.VMID && replaced.Taken == j.namesake.Taken.Unix() {
		j.namesake = nil
	}
	if errors.Is(err, cluster.ErrGone) {
		err = ErrNoGuest(spec.VMID)
	} else if err == nil && j.found == nil {
		err = j.inspectForNew(ctx, spec)
		if err == nil {
			err = j.checkNew(spec).Err()
		}
	}
	if errors.As(err, new(input.Problems)) && replaced == nil {
		lifecycle.Warnf(ctx, "%v. Unless this run changes that first, the update will stop here", err)
		return nil
	}
	return err
}

// forgetIfRebuilt starts the record afresh if the program has made its guest anew, so that the snapshot went with the old one.
func (j *snapshotJob) forgetIfRebuilt(ctx context.Context, spec SnapshotSpec) error {
	if !j.cluster.Program.IsRebuilt(j.record.Guest.VMID, j.record.Guest.UUID) {
		return nil
	}
	err := j.inspect(ctx, true)
	if j.found != nil || (err != nil && !errors.Is(err, cluster.ErrGone)) {
		return err
	}
	*j.record = newSnapshotRecord(spec)
	return nil
}

// ApplySnapshot takes a snapshot, or updates the record's. exists is set if one of ours may exist, whatever the error.
func (m *Manager) ApplySnapshot(ctx context.Context, spec SnapshotSpec, record *SnapshotRecord) (_ *Snapshot, exists bool, err error) {
	j := m.newSnapshotJob(spec.Name, record)
	j.exists = record.Guest.VMID != 0
	if !j.exists {
		*record = newSnapshotRecord(spec)
		defer func() { m.cluster.Program.MadeObjects.Set(snapshotKey(spec.VMID, spec.Name), j.exists) }()
	}
	release, err := m.cluster.InFlight.TakeGuest(ctx, spec.VMID)
	if err != nil {
		return nil, j.exists, err
	}
	defer release()
	if j.exists {
		if err := j.forgetIfRebuilt(ctx, spec); err != nil {
			return nil, true, err
		}
	}
	err = lifecycle.Converge(ctx, j, func(ctx context.Context) (snapshotPlan, error) {
		if err := j.inspectToApply(ctx, spec); err != nil {
			return snapshotPlan{}, err
		}
		if j.found != nil && j.found.marker != "" {
			spec.Unmanaged = false // An ignored description still gets its first value.
		}
		return j.plan(spec), nil
	})
	record.NoteEnd(spec.Label, err)
	return j.found, j.exists, err
}

// snapshotKey names a snapshot in [cluster.Program].
func snapshotKey(vmid int, name string) string { return fmt.Sprintf("%d/%s", vmid, name) }

// inspectToApply fails if the guest, or a snapshot that was taken before, is gone.
func (j *snapshotJob) inspectToApply(ctx context.Context, spec SnapshotSpec) error {
	err := j.inspect(ctx, true)
	switch {
	case errors.Is(err, cluster.ErrGone) && j.record.Guest.Cluster == "":
		return ErrNoGuest(spec.VMID)
	case err != nil:
		return j.manager.GoneRemedy(j.record.Guest.VMID, err)
	case j.found != nil:
		j.exists = true
		return nil
	case j.record.Marker == "":
		return fmt.Errorf("the snapshot %s of %s no longer exists. Run `pulumi up --refresh` to take a new one", j.name, j.guest)
	}
	return j.inspectForNew(ctx, spec)
}

func (j *snapshotJob) take(ctx context.Context, memory bool) error {
	p := api.Params{"snapname": j.name, "description": cluster.MarkedDescription("", j.record.Marker, nil)}
	if !j.guest.Kind.IsContainer {
		p["vmstate"] = api.Flag(memory)
	}
	err := j.cluster.API.Run(ctx, http.MethodPost, j.guest.Path("/snapshot"), p, api.Watch{Progress: true})
	j.exists = j.exists || api.MayHaveHappened(ctx, err)
	if api.Is(err, api.SnapshotNameUsed) {
		return nil // The next inspection tells whose it is.
	}
	return err
}

func (j *snapshotJob) path() string { return j.guest.Path(api.Pathf("/snapshot/%s", j.name)) }

// missingDisks lists the snapshot's disks that the guest's node is known to lack.
func (j *snapshotJob) missingDisks(ctx context.Context) []string {
	volumes, _ := j.manager.guests.VolumesInSnapshot(ctx, j.guest, j.name) // What cannot be asked is not known to be missing.
	return j.manager.guests.MissingVolumes(ctx, j.guest, slices.DeleteFunc(volumes, cluster.IsCloudInitVolume)...)
}

// delete forces only a snapshot that is half taken or lacks a disk, since force would hide a volume that stays behind.
// Without force, the server fails at the missing disk and leaves the guest locked.
func (j *snapshotJob) delete(ctx context.Context, d cluster.Destruction) error {
	p := api.Params{}
	missing := j.missingDisks(ctx)
	if len(missing) > 0 {
		lifecycle.Warnf(ctx, "node %s does not have %s, so the snapshot %s of %s is deleted by force. If another node has such a volume, "+
			"the snapshot's data stays in it", j.guest.Node, strings.Join(missing, " or "), j.name, j.guest)
	}
	if len(missing) > 0 || (j.found.broken && j.found.marker != "") {
		p["force"] = 1
	}
	err := j.cluster.Gate.Send(ctx, d, func(ctx context.Context) error {
		return j.cluster.API.Run(ctx, http.MethodDelete, j.path(), p, api.Watch{Progress: true})
	})
	if !api.Is(err, api.SnapshotDeleteTask) || lifecycle.ClassOf(err) != lifecycle.Permanent {
		return err
	}
	if now, readErr := j.manager.guests.Read(ctx, j.guest.Node, j.guest.VMID); readErr == nil && now.Lock() == "snapshot-delete" {
		return fmt.Errorf("%w. Proxmox has left the %s locked, which only root can undo: run `%s` on %s, then run the command again",
			err, now.Kind.Noun, now.Kind.UnlockCommand(now.VMID), now.Node)
	}
	return err
}

// awaitLock always fails as busy, so that the plan is made again however often others take the lock in turn.
func (j *snapshotJob) awaitLock(ctx context.Context) error {
	if _, err := j.manager.guests.AwaitUnlocked(ctx, j.guest); err != nil && !errors.Is(err, cluster.ErrGone) {
		return err
	}
	return lifecycle.Classify(lifecycle.Busy, errors.New("the guest was locked"))
}

// DeleteSnapshot succeeds once it has confirmed that the snapshot, or its guest, is gone.
func (m *Manager) DeleteSnapshot(ctx context.Context, name string, record SnapshotRecord) error {
	if m.cluster.Program.MadeObjects.Get(snapshotKey(record.Guest.VMID, name)) {
		return nil
	}
	j := m.newSnapshotJob(name, &record)
	release, err := m.cluster.InFlight.TakeGuest(ctx, record.Guest.VMID)
	if err != nil {
		return err
	}
	defer release()
	return lifecycle.Converge(ctx, j, func(ctx context.Context) (snapshotPlan, error) {
		if err := j.unlessGone(ctx, j.inspect(ctx, true)); err != nil {
			return snapshotPlan{}, err
		}
		return j.planDelete(), nil
	})
}

// IsYetToBeMade reports whether a VMID is known to have no guest, or only one whose create has not finished.
func (m *Manager) IsYetToBeMade(ctx context.Context, vmid int) (bool, error) {
	guest, err := api.AgainIfMoved(func() (*cluster.Guest, error) {
		return m.newSnapshotJob("", &SnapshotRecord{Guest: Record{VMID: vmid}}).findGuest(ctx)
	})
	if errors.Is(err, cluster.ErrGone) {
		return !errors.As(err, new(cluster.StrangerError)), nil
	}
	return err == nil && (guest.Marker != "" || guest.IsBeingMade()), err
}
