package guest

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// NewRecord begins the record of a create by some run.
func (s *Spec) NewRecord(run string) Record {
	record := Record{Creating: true, Run: run}
	if s.Restore != nil {
		record.Restored = run
	}
	return record
}

// Create runs an attempt to create a guest, and another if a second run takes that guest over.
// An attempt gets a new record, and returns the one that belongs in state. Create zeroes that if none does.
func (m *Manager) Create(ctx context.Context, spec *Spec, attempt func(record Record, mayResume bool) (*Record, error)) error {
	newRecord := func() Record { return spec.NewRecord(lifecycle.Hash(rand.Text())[:8]) }
	record, err := attempt(newRecord(), true)
	if errors.As(err, new(TakenOverError)) {
		lifecycle.Warnf(ctx, "%v", err)
		record, err = attempt(newRecord(), false)
	}
	if errors.As(err, new(TakenOverError)) {
		*record = Record{}
	}
	if record.VMID != 0 {
		m.NoteRestored(record)
		m.cluster.Program.Owners.Set(spec.Owner, record.VMID)
		m.cluster.Program.UUIDs.Set(record.VMID, "")
		m.cluster.Program.MadeGuests.Set(record.VMID, record.UUID)
	}
	return err
}

// PreviewCreate previews the guest that a killed run has left unfinished with resume, or else a new one with prepare.
func (j *Job) PreviewCreate(ctx context.Context, declared Comparer, resume func(*cluster.Guest) error, prepare func() error) error {
	if err := j.WarnOfLostBackupJobs(ctx); err != nil {
		return err
	}
	unfinished, err := j.FindUnfinished(ctx, true, declared)
	switch {
	case err != nil:
	case unfinished == nil:
		err = prepare()
	default:
		lifecycle.Infof(ctx, "finish creating %s on %s, which an earlier run left unfinished", unfinished, unfinished.Node)
		if !j.Spec.IsRehearsal() && !j.Spec.Holder {
			j.record.VMID, j.record.Node = unfinished.VMID, unfinished.Node
			j.record.Marker, j.record.Run = unfinished.Marker, unfinished.Marks[cluster.MarkRun]
			err = resume(unfinished)
		}
	}
	if err != nil || j.Spec.IsRehearsal() {
		return err
	}
	return j.NotePreviewed(ctx, unfinished == nil)
}

// NoteInProgram says that the program of this run still has a resource's guest.
func (m *Manager) NoteInProgram(owner string, record *Record) {
	m.cluster.Program.NoteGuest(record.VMID, record.UUID)
	m.NoteRestored(record)
	m.cluster.Program.Owners.Set(owner, record.VMID)
}

// CheckReplaced fails if the guest that a new one replaces could not be destroyed. Pulumi would
// otherwise make the new one, and then fail on the old one in every later run.
func (j *Job) CheckReplaced(ctx context.Context, old *Job, extras Extras) (err error) {
	j.Replaced, err = old.CheckDestroy(ctx, extras)
	// A guest on a node that is down can still be replaced by one elsewhere.
	if errors.Is(err, cluster.ErrGone) || (api.IsOutOfReach(err) && !j.Spec.DeleteIsNext()) {
		return nil
	}
	if err == nil && !j.Spec.IsRehearsal() {
		j.warnOfNewVMID(ctx)
	}
	return err
}

// warnOfNewVMID tells what a changed vmId costs, since it can look like a mere renumbering.
func (j *Job) warnOfNewVMID(ctx context.Context) {
	old := j.Replaced
	slots := old.Live.Keys(func(slot string) bool {
		return (old.Live.IsDisk(slot) || cluster.IsUnused(slot)) && old.Owns(old.Live.Volume(slot))
	})
	if len(slots) > 0 && j.Spec.VMID != 0 && j.Spec.VMID != old.VMID {
		lifecycle.Warnf(ctx, "vmId: delete the data of %s of %s, since Proxmox cannot change a VMID and a new %s takes its place",
			strings.Join(slots, ", "), old, j.manager.noun())
	}
}

// CheckOriginStays refuses to clone the guest that the replacement deletes first.
func (s *State) CheckOriginStays(source *cluster.Guest, problems *input.Problems) {
	if s.Replaced != nil && s.Replaced.VMID == source.VMID && (s.Spec.DeleteIsNext() || s.Spec.VMID == source.VMID) {
		problems.Addf("clone", "names %s, which the replacement deletes first. Clone another", source)
	}
}
