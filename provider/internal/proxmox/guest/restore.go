package guest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// The restore of a VM writes our marker only at its end. Until then, and for good if it fails, its VMID holds a
// bare stub (restore_vma_archive in QemuServer.pm). Only the node's task list says whose that is.

// Restore names the backup that a guest is made from.
type Restore struct {
	Backup string
	// Storage takes all its disks. If it is empty, each goes where it was.
	Storage string
	// KeepIdentity keeps the UUID and the MAC addresses of the original.
	KeepIdentity bool
}

// IsRestoring reports whether the guest is made from a backup, and has yet to become what is declared.
func (s *State) IsRestoring() bool { return s.record.Creating && s.record.Restored != "" }

// restoreTask is the last restore to a VMID.
type restoreTask struct {
	UPID    api.UPID
	EndTime api.Number
	Status  api.Text
}

func (t restoreTask) failed() bool {
	return t.EndTime != 0 && t.Status != "OK" && !strings.HasPrefix(string(t.Status), "WARNINGS")
}

// ourRestoreOf returns the last restore to a guest's VMID if our user began it, or else nil. A rotated token is still that user's.
func (m *Manager) ourRestoreOf(ctx context.Context, guest *cluster.Guest) (*restoreTask, error) {
	var tasks []restoreTask
	query := api.Params{"vmid": guest.VMID, "typefilter": guest.Kind.TaskPrefix + "restore", "source": "all", "limit": 1}
	if err := m.cluster.API.Get(ctx, api.Pathf("/nodes/%s/tasks", guest.Node), query, &tasks); err != nil || len(tasks) == 0 {
		return nil, err
	}
	user, _, _ := strings.Cut(m.cluster.API.Login, "!")
	if owner, _, _ := strings.Cut(tasks[0].UPID.User(), "!"); owner != user {
		return nil, nil
	}
	return &tasks[0], nil
}

// findRestored is the part of [Job.Find] for a restore that we have not yet seen end well. It waits for that,
// and returns the guest as it is then. The stub of one that has failed counts as ours, so that it can be destroyed.
func (j *Job) findRestored(ctx context.Context, guest *cluster.Guest) (_ *cluster.Guest, isOurStub bool, err error) {
	if j.record.Restored == "" || j.record.Marker == "" || !guest.IsRestoreStub() {
		return guest, false, nil
	}
	task, err := j.manager.ourRestoreOf(ctx, guest)
	if task == nil {
		return guest, false, err
	}
	if task.EndTime == 0 {
		if _, err := j.cluster.API.Await(ctx, task.UPID, api.Watch{Progress: true}); err != nil {
			return nil, false, err
		}
	}
	// The restore may have ended since the guest was read.
	guest, err = j.guests.Locate(ctx, guest.Node, guest.VMID)
	if err != nil || !guest.IsRestoreStub() {
		return guest, false, err
	}
	log, err := j.cluster.API.TaskLog(ctx, task.UPID, 0)
	for _, volume := range log.Allocated() {
		j.record.ToFree = collections.With(j.record.ToFree, volume)
	}
	// The destroy's own mark then says whose it is, and its write fails while any restore has the VMID.
	guest.Marker = j.record.Marker
	return guest, err == nil, err
}

// DiscardStub destroys what the record's failed restore has left: the stub, and any volume that the task made and did not free.
func (j *Job) DiscardStub(ctx context.Context) error {
	return j.manager.discardStub(ctx, *j.record)
}

func (m *Manager) discardStub(ctx context.Context, of Record) error {
	cleanup := m.plainJob(Record{Cluster: of.Cluster, VMID: of.VMID, Node: of.Node, Marker: of.Marker, Run: of.Run, Restored: of.Restored})
	if err := cleanup.Destroy(ctx, NoExtras{}); err != nil {
		return fmt.Errorf("could not delete the empty %s that a failed restore has left on %s: %w", m.guests.Kind.Name(of.VMID), of.Node, err)
	}
	return nil
}

// isLeftByRestore reports whether a stub is that of a restore of this resource, which an earlier run began.
func (j *Job) isLeftByRestore(ctx context.Context, stub *cluster.Guest) (bool, error) {
	if j.Spec.Restore == nil || !stub.IsRestoreStub() {
		return false, nil
	}
	task, err := j.manager.ourRestoreOf(ctx, stub)
	if task == nil {
		return false, err
	}
	if stub.Marker == cluster.MarkerFor(j.Spec.Owner, stub.VMID) {
		return true, nil
	}
	// With a password, a restore in the web interface has our login too. A log that ends early does not name the backup.
	sameLogin, isDeclared := task.UPID.User() == j.cluster.API.Login, stub.VMID == j.Spec.VMID
	if !sameLogin || (isDeclared && j.cluster.API.UsesToken()) {
		return sameLogin, nil
	}
	log, err := j.cluster.API.TaskLog(ctx, task.UPID, 0)
	_, name, _ := strings.Cut(j.Spec.Restore.Backup, ":"+cluster.ContentBackup+"/")
	return (isDeclared || task.failed()) && log.Mentions(name), err
}

// DiscardEarlierStubs destroys the stubs of this resource's restores that failed after their run was killed.
func (j *Job) DiscardEarlierStubs(ctx context.Context) error {
	if j.Spec.Restore == nil || j.guests.Kind.IsContainer {
		return nil
	}
	guests, err := j.manager.firstGuests(ctx)
	if err != nil {
		return err
	}
	isNamed := func(entry cluster.ListedGuest) bool {
		return entry.Name != "" && entry.Name != j.guests.Kind.Name(entry.VMID)
	}
	for _, entry := range slices.DeleteFunc(slices.Clone(guests), isNamed) {
		if j.cluster.Program.InState.Has(entry.VMID) {
			continue
		}
		if err := j.discardIfOurStub(ctx, entry); err != nil {
			return err
		}
	}
	return nil
}

func (j *Job) discardIfOurStub(ctx context.Context, entry cluster.ListedGuest) error {
	stub, err := j.guests.ReadListed(ctx, entry)
	if stub == nil || !stub.IsRestoreStub() || stub.Lock() != "" {
		return err
	}
	ours, err := j.isLeftByRestore(ctx, stub)
	if err != nil {
		return err
	}
	if !ours {
		lifecycle.Infof(ctx, "%s on %s is empty, as during a restore or after one that failed. If a killed run began that, delete it by hand", stub, stub.Node)
		return nil
	}
	lifecycle.Infof(ctx, "deleting the empty %s on %s, which a failed restore has left", stub, stub.Node)
	return j.manager.discardStub(ctx, Record{
		Cluster: j.record.Cluster, VMID: stub.VMID, Node: stub.Node, Marker: cluster.MarkerFor(j.Spec.Owner, stub.VMID), Restored: j.record.Restored,
	})
}

// leftStub reports a restore whose task has failed, unless its worker was killed with the stub locked.
func (a *allocator) leftStub(ctx context.Context, failure error) bool {
	j := a.job
	if j.Spec.Restore == nil || j.guests.Kind.IsContainer || api.StatusOf(failure) != 0 {
		return false
	}
	stub, err := j.guests.Locate(ctx, a.Node, j.record.VMID)
	return err != nil || stub.Lock() == "" || !api.Is(failure, api.WorkerKilled)
}

// afterFailedRestore leaves the VMID free again. If it cannot, the record keeps the VMID, so that the next run does that.
func (a *allocator) afterFailedRestore(ctx context.Context, failure error) error {
	if err := a.job.DiscardStub(ctx); err != nil {
		return lifecycle.Classify(lifecycle.Permanent, errors.Join(failure, err))
	}
	a.sent, a.uncertain = false, false
	return failure
}

// isRestoredOver reports that the program's guest under the record's VMID is a later one, made from a backup.
// With the identity of the original, it would pass for that.
func (m *Manager) isRestoredOver(record *Record) bool {
	restore := m.cluster.Program.Restored.Get(record.VMID)
	return restore.Run != "" && restore.Run != record.Restored && (restore.UUID == record.UUID || m.guests.Kind.IsContainer)
}

// NoteRestored says that the program's guest is the record's, if that was made from a backup.
func (m *Manager) NoteRestored(record *Record) {
	if record.Restored != "" {
		m.cluster.Program.Restored.Set(record.VMID, cluster.RestoredGuest{Run: record.Restored, UUID: record.UUID})
	}
}

// holdsOurStub reports whether a declared VMID has only the stub of a restore that an earlier run began. The create sees to that.
func (t takenVMID) holdsOurStub(ctx context.Context, vmid int) bool {
	if t.job.Spec.Restore == nil {
		return false
	}
	stub, err := t.job.guests.Locate(ctx, "", vmid)
	if err != nil {
		return false
	}
	ours, _ := t.job.isLeftByRestore(ctx, stub) // In doubt the VMID is taken.
	return ours
}

// volumesOfStub lists what a failed restore has allocated. No config names those.
func (in *destroyInput) volumesOfStub() []string {
	if !in.Guest.IsRestoreStub() {
		return nil
	}
	return in.record.ToFree
}

// awaitRestores waits for the running restores that an earlier create of this resource can have begun, and names the others.
func (s *unfinishedSearch) awaitRestores(ctx context.Context, running []api.UPID) error {
	mayBeOurs := func(task api.UPID) bool {
		return s.manager.guests.Kind.Does(task, "restore") && (task.About(s.spec.VMID) || (s.spec.VMID == 0 && s.spec.Restore != nil))
	}
	for _, task := range running {
		if s.manager.guests.Kind.Does(task, "restore") && s.spec.Restore == nil && !mayBeOurs(task) {
			lifecycle.Infof(ctx, "%s is not waited for. If a killed run of this resource began it, delete that %s by hand", task, s.manager.noun())
		}
	}
	return s.manager.awaitAllocations(ctx, mayBeOurs)
}

// OriginMissing reports whether what a new guest is made from cannot be read yet.
func (s *State) OriginMissing() bool { return s.originMissing }
