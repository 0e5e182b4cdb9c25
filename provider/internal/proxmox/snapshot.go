package proxmox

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
	// VM identifies the snapshot's VM, as a Vm's record does.
	VM Record `json:"vm"`
	// Taken tells the snapshot from a later one of the same name. It is in seconds since 1970.
	Taken int64 `json:"taken,omitempty"`
	cluster.LabelRecord
}

// Snapshot is one look at a snapshot.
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
	name    string
	record  *SnapshotRecord
	vm      *cluster.Guest
	// found is ours, and namesake is somebody else's with our name.
	found, namesake *Snapshot
}

// inspect reads the VM and the snapshot. With settle it first waits for the tasks that are at work on the VM.
func (j *snapshotJob) inspect(ctx context.Context, settle bool) error {
	j.vm, j.found, j.namesake = nil, nil, nil
	vm, err := j.findVM(ctx)
	if err == nil && settle {
		var waited bool
		waited, err = j.cluster.VMs.AwaitTasks(ctx, vm)
		if err == nil && waited {
			vm, err = j.findVM(ctx)
		}
	}
	var rows []struct {
		Name, Description, SnapState api.Text
		SnapTime, VMState            api.Number
	}
	if err == nil {
		err = j.cluster.API.Get(ctx, vm.Path("/snapshot"), nil, &rows)
	}
	if err != nil {
		return api.BusyIfMigrated(err)
	}
	j.vm = vm
	for _, row := range rows {
		if string(row.Name) != j.name {
			continue
		}
		s := &Snapshot{Taken: time.Unix(int64(row.SnapTime), 0).UTC(), Memory: row.VMState != 0, broken: row.SnapState != ""}
		s.Description, s.marker = cluster.SplitMarker(string(row.Description))
		if r := j.record; (r.Marker != "" && r.Marker != s.marker) || (r.Marker == "" && r.Taken != 0 && r.Taken != s.Taken.Unix()) {
			j.namesake = s
		} else if j.found = s; !s.broken {
			r.Marker, r.Taken = "", s.Taken.Unix()
		}
	}
	return nil
}

// findVM finds the record's VM. A record that has only a VMID becomes one of the VM that has it now.
func (j *snapshotJob) findVM(ctx context.Context) (*cluster.Guest, error) {
	record := j.record.VM.editable()
	if record.Cluster == "" {
		identity, err := j.cluster.Identity(ctx, "")
		if err != nil {
			return nil, err
		}
		vm, err := j.cluster.VMs.Locate(ctx, "", record.VMID)
		if err == nil && vm.IsBeingMade() {
			vm, err = j.cluster.VMs.AwaitUnlocked(ctx, vm) // One in the making has no identity yet.
		}
		if err != nil {
			return nil, err
		}
		record.identify(identity, vm)
	}
	finder := (&Driver{cluster: j.cluster, manager: j.manager}).jobOn(&Spec{}, *record)
	vm, err := finder.find(ctx)
	if err == nil {
		record = finder.record
		j.record.VM = Record{Cluster: record.Cluster, VMID: record.VMID, Node: record.Node, UUID: record.UUID, MACs: record.MACs}
	}
	return vm, err
}

// ReadSnapshot returns a record's snapshot, or nil if it is proven to be gone. With only a VMID in the record it imports.
func (m *Manager) ReadSnapshot(ctx context.Context, name string, record *SnapshotRecord) (*Snapshot, error) {
	j := &snapshotJob{cluster: m.cluster, manager: m, name: name, record: record}
	err := lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		if err := j.inspect(ctx, record.Marker != ""); err != nil || j.vm.Lock() != "snapshot-delete" {
			return err
		}
		return j.inspect(ctx, true) // A killed run may be deleting this very snapshot.
	}})
	if j.found != nil {
		record.Unfinished = record.Unfinished || j.found.marker != ""
	}
	return j.found, j.unlessGone(ctx, err)
}

// unlessGone says what took the snapshot's place, and passes on any failure but that its VM is gone.
func (j *snapshotJob) unlessGone(ctx context.Context, err error) error {
	if errors.As(err, new(cluster.StrangerError)) {
		lifecycle.Warnf(ctx, "VM %d: %v", j.record.VM.VMID, err)
	} else if j.namesake != nil {
		lifecycle.Warnf(ctx, "the snapshot %s of %s is another of that name, from %s, and is left alone", j.name, j.vm, j.namesake.Taken.Format(time.RFC3339))
	}
	if errors.Is(err, cluster.ErrGone) {
		return nil
	}
	return err
}

// checkNew fails unless the snapshot can be taken, and warns of what it will not do.
func (j *snapshotJob) checkNew(ctx context.Context, spec SnapshotSpec) error {
	var problems input.Problems
	var feature struct{ HasFeature api.Number }
	switch {
	case j.namesake != nil:
		problems.Addf("name", "%s already has a snapshot %s, which is left alone. Use another name, or adopt it: "+
			"`pulumi import virt:proxmox:Snapshot NAME %d/%s`. %s", j.vm, j.name, j.vm.VMID, j.name, cluster.TwinHint)
	case j.vm.IsTemplate():
		problems.Addf("vmId", "%s is a template, which can have no snapshots. Take one of a clone", j.vm)
	case isHolder(j.vm):
		problems.Addf("vmId", "%s only holds a standalone Disk. Take a snapshot of the VM that uses it", j.vm)
	case j.vm.Lock() == "suspended":
		problems.Addf("vmId", "%s is hibernated, and Proxmox lets nothing change it. Resume it first", j.vm)
	default:
		if err := errors.Join(j.cluster.API.Get(ctx, j.vm.Path("/feature"), api.Params{"feature": "snapshot"}, &feature), j.cluster.VMs.ReadStatus(ctx, j.vm)); err != nil {
			return api.BusyIfMigrated(err)
		}
		if feature.HasFeature == 0 {
			var disks []string
			for _, slot := range j.vm.Live.Keys(j.vm.Live.IsDisk) {
				disks = append(disks, slot+" is "+j.vm.Live.Volume(slot))
			}
			problems.Addf("vmId", "not every disk of %s can have snapshots (%s). Use qcow2 on a file storage, or lvmthin, ZFS or Ceph",
				j.vm, strings.Join(disks, ", "))
		} else if spec.Memory && !j.vm.IsRunning() {
			lifecycle.Warnf(ctx, "%s is not running, so its snapshot has no memory", j.vm)
		}
	}
	return problems.Err()
}

func errNoGuest(vmid int) error {
	return input.Problems{{Path: "vmId", Reason: fmt.Sprintf("there is no VM %d. Use the vmId output of a Vm; if that VM was deleted, run `pulumi up --refresh`", vmid)}}
}

// PreviewCreateSnapshot only warns of what stands in the way, since this run may yet change the VM.
// If the snapshot replaces another, that is an error.
func (m *Manager) PreviewCreateSnapshot(ctx context.Context, spec SnapshotSpec, replaced *SnapshotRecord) error {
	if m.cluster.Program.Previewed.VMIDs.Has(spec.VMID) || m.cluster.Program.Previewed.DiskChanges.Has(spec.VMID) {
		return nil // What the VM has now says nothing of what it will have.
	}
	j := &snapshotJob{cluster: m.cluster, manager: m, name: spec.Name, record: &SnapshotRecord{VM: Record{VMID: spec.VMID}, LabelRecord: cluster.LabelRecord{Marker: spec.Marker()}}}
	err := j.inspect(ctx, false)
	if replaced != nil && j.namesake != nil && replaced.VM.VMID == spec.VMID && replaced.Taken == j.namesake.Taken.Unix() {
		j.namesake = nil
	}
	if errors.Is(err, cluster.ErrGone) {
		err = errNoGuest(spec.VMID)
	} else if err == nil && j.found == nil {
		err = j.checkNew(ctx, spec)
	}
	if errors.As(err, new(input.Problems)) && replaced == nil {
		lifecycle.Warnf(ctx, "%v. Unless this run changes that first, the update will stop here", err)
		return nil
	}
	return err
}

// forgetIfRebuilt starts the record afresh if the program has made its VM anew, so that the snapshot went with the old one.
func (j *snapshotJob) forgetIfRebuilt(ctx context.Context, spec SnapshotSpec) error {
	if !j.cluster.Program.IsRebuilt(j.record.VM.VMID, j.record.VM.UUID) {
		return nil
	}
	err := j.inspect(ctx, true)
	if j.found != nil || (err != nil && !errors.Is(err, cluster.ErrGone)) {
		return err
	}
	*j.record = SnapshotRecord{VM: Record{VMID: spec.VMID}, LabelRecord: cluster.LabelRecord{Marker: spec.Marker(), TextApplied: spec.Text != nil}}
	return nil
}

// ApplySnapshot takes a snapshot, or updates the record's. exists is set if one of ours may exist, whatever the error.
func (m *Manager) ApplySnapshot(ctx context.Context, spec SnapshotSpec, record *SnapshotRecord) (_ *Snapshot, exists bool, err error) {
	exists = record.VM.VMID != 0
	if !exists {
		record.VM.VMID, record.Marker, record.TextApplied = spec.VMID, spec.Marker(), spec.Text != nil
		defer func() { m.cluster.Program.MadeObjects.Set(fmt.Sprint(spec.VMID, "/", spec.Name), exists) }()
	}
	j := &snapshotJob{cluster: m.cluster, manager: m, name: spec.Name, record: record}
	release, err := m.cluster.InFlight.TakeGuest(ctx, spec.VMID)
	if err != nil {
		return nil, exists, err
	}
	defer release()
	if exists {
		if err := j.forgetIfRebuilt(ctx, spec); err != nil {
			return nil, exists, err
		}
	}
	err = lifecycle.Converge(ctx, struct{}{}, func(ctx context.Context) (plan chores, err error) {
		err = j.inspect(ctx, true)
		if errors.Is(err, cluster.ErrGone) && record.VM.Cluster == "" {
			return plan, errNoGuest(spec.VMID)
		} else if err != nil {
			return plan, goneRemedy(record.VM.VMID, err)
		}
		exists = exists || j.found != nil
		spec.Unmanaged = spec.Unmanaged && (j.found == nil || j.found.marker == "") // An ignored description still gets its first value.
		switch s := j.found; {
		case s == nil && record.Marker == "":
			return plan, fmt.Errorf("the snapshot %s of %s no longer exists. Run `pulumi up --refresh` to take a new one", j.name, j.vm)
		case s == nil:
			err = j.checkNew(ctx, spec)
			plan.Add(j.chore("take the snapshot "+j.name, func(ctx context.Context) error {
				p := api.Params{"snapname": j.name, "description": cluster.MarkedDescription("", record.Marker, nil), "vmstate": map[bool]int{true: 1}[spec.Memory]}
				err := j.cluster.API.Run(ctx, http.MethodPost, j.vm.Path("/snapshot"), p, api.Watch{Progress: true})
				exists = exists || api.MayHaveHappened(ctx, err)
				if api.Is(err, api.SnapshotNameUsed) {
					return nil // The next look tells whose it is.
				}
				return err
			}))
		case s.broken && record.Marker != "":
			plan.Add(j.deletion("name"))
		case s.marker != "" || s.Description != spec.Wanted(s.Description, record.LabelRecord):
			plan.Add(j.chore("set the description of snapshot "+j.name, func(ctx context.Context) error {
				record.TextApplied = record.TextApplied || spec.Text != nil
				return j.cluster.API.Send(ctx, http.MethodPut, j.path()+"/config", api.Params{"description": spec.Wanted(s.Description, record.LabelRecord)}, nil)
			}))
		}
		return j.unlocked(plan), err
	})
	record.NoteEnd(spec.Label, err)
	return j.found, exists, err
}

func (j *snapshotJob) path() string { return j.vm.Path(api.Pathf("/snapshot/%s", j.name)) }

func (j *snapshotJob) chore(what string, do func(context.Context) error) chore {
	return chore{what: what, do: func(ctx context.Context) error { return api.BusyIfMigrated(do(ctx)) }}
}

// deletion forces only a snapshot that is already in pieces, since force would hide a volume that stays behind.
func (j *snapshotJob) deletion(askedBy string) chore {
	// The digest covers the snapshots, so it also shows that this is still the one that we saw.
	d := cluster.Destruction{Loss: lifecycle.Loss{What: "delete the snapshot " + j.name, AskedBy: askedBy}, Guest: j.vm, NoDigest: true}
	return j.chore(d.What, func(ctx context.Context) error {
		p := api.Params{}
		if j.found.broken && j.found.marker != "" {
			p["force"] = 1
		}
		err := j.cluster.Gate.Send(ctx, d, func(ctx context.Context) error {
			return j.cluster.API.Run(ctx, http.MethodDelete, j.path(), p, api.Watch{Progress: true})
		})
		if !api.Is(err, api.SnapshotDeleteTask) || lifecycle.ClassOf(err) != lifecycle.Permanent {
			return err
		}
		if now, lookErr := j.cluster.VMs.Read(ctx, j.vm.Node, j.vm.VMID); lookErr == nil && now.Lock() == "snapshot-delete" {
			return fmt.Errorf("%w. Proxmox has left the VM locked, which only root can undo: run `%s` on %s, then run the command again",
				err, now.Kind.UnlockCommand(now.VMID), now.Node)
		}
		return err
	})
}

// unlocked makes a plan wait for a backup, a migration or another snapshot.
func (j *snapshotJob) unlocked(plan chores) chores {
	if len(plan.Steps) > 0 && j.vm.IsBusy() {
		plan.Steps = slices.Insert(plan.Steps, 0, lifecycle.OnlyWaits(chore{what: awaitLock{j.vm.Lock()}.String(), do: func(ctx context.Context) error {
			if _, err := j.cluster.VMs.AwaitUnlocked(ctx, j.vm); err != nil && !errors.Is(err, cluster.ErrGone) {
				return err
			}
			// Others may take the lock in turn, so this is no step that must have had an effect.
			return lifecycle.Classify(lifecycle.Busy, errors.New("the VM was locked"))
		}}))
	}
	return plan
}

// DeleteSnapshot succeeds once the snapshot, or its VM, is seen to be gone.
func (m *Manager) DeleteSnapshot(ctx context.Context, name string, record SnapshotRecord) error {
	if m.cluster.Program.MadeObjects.Get(fmt.Sprint(record.VM.VMID, "/", name)) {
		return nil
	}
	j := &snapshotJob{cluster: m.cluster, manager: m, name: name, record: &record}
	release, err := m.cluster.InFlight.TakeGuest(ctx, record.VM.VMID)
	if err != nil {
		return err
	}
	defer release()
	return lifecycle.Converge(ctx, struct{}{}, func(ctx context.Context) (plan chores, err error) {
		if err := j.unlessGone(ctx, j.inspect(ctx, true)); err != nil || j.found == nil {
			return plan, err
		}
		if j.vm.Lock() == "suspended" {
			return plan, fmt.Errorf("%s is hibernated, and Proxmox lets nothing change it. Resume it, then run the command again", j.vm)
		}
		plan.Add(j.deletion(lifecycle.AskedByDelete))
		return j.unlocked(plan), nil
	})
}
