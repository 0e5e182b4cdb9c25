package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

const (
	// maxVMIDTries bounds the VMIDs that one create loses to others or finds orphaned volumes for.
	maxVMIDTries = 50
	// raceJump bounds the random step after a lost race, so that two runs do not meet again at the next VMID.
	raceJump = 32
)

// errTaken is a VMID that another guest, or a volume of one that is gone, has.
var errTaken = errors.New("the VMID is not free")

// An Allocation is the create or clone that makes a guest.
type Allocation struct {
	// What says it in plain words.
	What string
	// Begin waits for whatever the request has to queue for, and returns it. end is called when its task has ended.
	Begin func(ctx context.Context) (request AllocationRequest, end func(), err error)
	// Places lists, as node/storage, where the guest will have volumes.
	Places []string
	// Node is where its task runs, and where a failed one leaves its volumes.
	Node string
}

// An AllocationRequest is the POST of an [Allocation].
type AllocationRequest struct {
	Path   string
	Params api.Params
	Watch  api.Watch
}

// allocator tries one VMID after another for an allocation.
type allocator struct {
	Allocation
	job *Job
	// sent is set while a request of ours may have made a guest, and uncertain once one has gone unanswered.
	sent, uncertain bool
}

// nextVMID returns the declared VMID, or else chooses one from some point on.
func (a *allocator) nextVMID(ctx context.Context, from int) (int, error) {
	j := a.job
	if j.Spec.VMID != 0 {
		return j.Spec.VMID, nil
	}
	vmid, err := j.cluster.VMIDs.Choose(ctx, from, j.Inventory.Guests)
	if err != nil {
		return vmid, err
	}
	return vmid, j.manager.checkNoOrphans(ctx, vmid, a.Places)
}

// try repeats the allocation until a VMID is ours or is known to be another's. The record keeps the VMID unless nothing of ours has it.
func (a *allocator) try(ctx context.Context, vmid int, node string) error {
	record := a.job.record
	record.VMID, record.Node = vmid, node
	record.Marker = cluster.MarkerFor(a.job.Spec.Owner, vmid)
	a.uncertain = false
	err := lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: a.attempt})
	if err != nil && !a.sent {
		record.VMID = 0
	}
	return err
}

func (a *allocator) attempt(ctx context.Context) error {
	j := a.job
	if a.uncertain {
		found, err := j.Find(ctx)
		if err == nil && found.IsRestoreStub() {
			return a.afterFailedRestore(ctx, fmt.Errorf("could not %s: its task has failed. The task list of %s has the reason", a.What, found.Node))
		}
		if errors.As(err, new(cluster.StrangerError)) {
			a.sent = false
			return fmt.Errorf("%w: %v", errTaken, err) //nolint:errorlint // This must not match ErrGone, since our guest never existed.
		}
		if !errors.Is(err, cluster.ErrGone) {
			return err
		}
	}
	lifecycle.Statusf(ctx, "%s as %s", a.What, j.guests.Kind.Name(j.record.VMID))
	err := a.send(ctx)
	if err == nil {
		return nil
	}
	err = fmt.Errorf("could not %s: %w", a.What, err)
	switch class := lifecycle.ClassOf(err); {
	case class == lifecycle.Uncertain:
		a.uncertain = true
	case api.IsFromServer(err):
		return a.afterRefusal(ctx, err)
	case class == lifecycle.Unavailable && !a.uncertain:
		a.sent = false
	}
	return err
}

// send leaves the task to run on if we are interrupted. The next run finds its guest by the marker.
func (a *allocator) send(ctx context.Context) error {
	request, end, err := a.Begin(ctx)
	if err != nil {
		return err
	}
	defer end()
	a.sent = true
	return a.job.cluster.API.Run(ctx, http.MethodPost, request.Path, request.Params, request.Watch)
}

// afterRefusal finds out what a create or clone that failed has left, and what that means for the next attempt.
func (a *allocator) afterRefusal(ctx context.Context, err error) error {
	j := a.job
	kind, vmid := j.guests.Kind, j.record.VMID
	free, askErr := j.cluster.VMIDs.IsFree(ctx, vmid)
	switch {
	case askErr != nil:
		return lifecycle.Classify(lifecycle.Permanent, err)
	case !free && a.leftStub(ctx, err):
		return a.afterFailedRestore(ctx, err)
	case !free && a.uncertain:
		return lifecycle.Classify(lifecycle.Uncertain, err) // An earlier request of ours may have won.
	case !free && api.Is(err, api.WorkerKilled):
		a.sent = false
		return fmt.Errorf("%w. Its worker was killed, and left %s locked, which only root can undo: run `%s` on %s",
			err, kind.Name(vmid), kind.DiscardCommand(vmid), j.record.Node)
	case !free:
		a.sent = false
		return fmt.Errorf("%w: another guest has taken %d (%v)", errTaken, vmid, err) //nolint:errorlint // Its class must not make us repeat it.
	case api.Is(err, api.AlreadyExists):
		a.sent = false
		return fmt.Errorf("%w: a volume of an earlier %s is in the way (%v). `pvesm free VOLUME` removes it",
			errTaken, kind.Name(vmid), err) //nolint:errorlint // As above.
	}
	// A failed task frees what it had allocated, unless that failed too. None of these volumes existed before we began.
	if left, _ := j.manager.volumesOf(ctx, vmid, a.Places); len(left) > 0 && api.StatusOf(err) == 0 {
		cleanup := j.manager.plainJob(Record{Cluster: j.record.Cluster, VMID: vmid, Node: a.Node, Marker: j.record.Marker, ToFree: left})
		if cleanErr := cleanup.Destroy(ctx, NoExtras{}); cleanErr != nil {
			j.record.ToFree = left
			return lifecycle.Classify(lifecycle.Permanent, errors.Join(err, cleanErr))
		}
	}
	a.sent = a.uncertain
	return err
}

// Predict sets the job's guest to a stand-in for the one that an allocation on the target would make. It has no config yet.
func (j *Job) Predict() {
	j.Guest = &cluster.Guest{
		Kind: j.guests.Kind, VMID: cmp.Or(j.Spec.VMID, cluster.MaxVMID), Node: j.Target, Predicted: true,
		Pending: cluster.Config{}, Status: cluster.Status{Power: lifecycle.Stopped},
	}
	j.originMissing = false
	j.Pool, j.Memberships.poolKnown = j.Spec.Pool, true
}

// AllocationParams returns the parameters that both a create and a clone take: all that can mark the guest as ours.
func (j *Job) AllocationParams(idParameter, inheritedDescription string) api.Params {
	description := inheritedDescription
	if declared, ok := j.Spec.Setting("description", ""); ok {
		description = declared.Value
	}
	marks := map[string]string{cluster.MarkRun: j.record.Run, cluster.MarkOrigin: j.Spec.originHash()}
	if j.guests.Kind.IsContainer {
		marks[cluster.MarkID] = containerID(j.record.VMID, j.record.Marker, j.record.Run)
	}
	p := api.Params{
		idParameter: j.record.VMID, j.guests.Kind.NameKey: j.Spec.name(), "description": cluster.MarkedDescription(description, j.record.Marker, marks),
	}
	if j.Spec.Pool != "" {
		p["pool"] = j.Spec.Pool
	}
	return p
}

// Allocate makes the predicted guest under a VMID of its own. It leaves the record's VMID zero if nothing was made.
func (j *Job) Allocate(ctx context.Context, how Allocation) error {
	a := &allocator{Allocation: how, job: j}
	node := j.Guest.Node
	j.Guest, j.stale = nil, true
	from := 0
	for range maxVMIDTries {
		vmid, err := a.nextVMID(ctx, from)
		from = vmid + 1
		if err == nil {
			err = a.try(ctx, vmid, node)
			from += rand.IntN(raceJump)
		}
		switch {
		case err == nil:
			j.cluster.Program.InState.Add(vmid)
			j.Allocated = true
			return j.Inspect(ctx)
		case !errors.Is(err, errTaken):
			return err
		case j.Spec.VMID != 0:
			return fmt.Errorf("vmId: %w. Choose another, or drop vmId", err)
		}
	}
	return fmt.Errorf("found no usable VMID in %d tries. Give this stack a proxmox.vmIdRange of its own", maxVMIDTries)
}

// volumesOf lists the disks that belong to a VMID in some places.
func (m *Manager) volumesOf(ctx context.Context, vmid int, places []string) (found []string, err error) {
	for _, place := range places {
		node, storage, _ := strings.Cut(place, "/")
		volumes, err := m.cluster.VolumesOf(ctx, node, storage, vmid)
		if err != nil {
			return nil, err
		}
		for _, volume := range volumes {
			found = collections.With(found, volume.ID)
		}
	}
	return found, nil
}

// checkNoOrphans refuses a VMID for which some other tool left volumes. An orphaned cloud-init
// volume fails every create, and any other would be taken for the guest's and die with it.
func (m *Manager) checkNoOrphans(ctx context.Context, vmid int, places []string, going ...string) error {
	left, err := m.volumesOf(ctx, vmid, places)
	left = slices.DeleteFunc(left, func(volume string) bool { return cluster.HasVolume(going, volume) })
	if len(left) > 0 {
		return fmt.Errorf("%w: an earlier VM %d left %s behind. If nothing needs that, run `pvesm free %s`; or choose another vmId",
			errTaken, vmid, strings.Join(left, " and "), strings.Join(left, "; pvesm free "))
	}
	return err
}

// CheckFixedVMID refuses a declared VMID that is not free, and will not be once the guest that is replaced has gone.
func (j *Job) CheckFixedVMID(ctx context.Context, preview bool, places []string) error {
	vmid := j.Spec.VMID
	free, err := j.cluster.VMIDs.IsFree(ctx, vmid)
	if err == nil && !free {
		j.manager.awaitDestroyOf(ctx, j.Inventory.Guests[vmid])
		// A task that has just ended is no longer listed, so this is asked again in any case.
		free, err = j.cluster.VMIDs.IsFree(ctx, vmid)
	}
	if err != nil {
		return err
	}
	if !free && (j.Replaced == nil || j.Replaced.VMID != vmid) {
		return takenVMID{j, places}.refuse(ctx, preview)
	}
	if name, chosen := j.cluster.Program.Previewed.ChosenVMIDs.Lookup(vmid); chosen {
		lifecycle.Warnf(ctx, "vmId: this run will give %d to %s first, and the update will stop here. "+
			"Choose another, or set proxmox.vmIdRange to VMIDs that the program does not name", vmid, name)
	}
	going, err := j.replacedVolumes(ctx)
	if err == nil {
		err = j.manager.checkNoOrphans(ctx, vmid, places, going...)
	}
	if errors.Is(err, errTaken) {
		return input.Problems{{Path: "vmId", Reason: err.Error()}}
	}
	return err
}

// takenVMID decides what to do about a declared VMID that some guest has.
type takenVMID struct {
	job *Job
	// places lists, as node/storage, where the declared guest would have volumes.
	places []string
}

// refuse fails, unless this is a preview and the VMID may yet become free or turn out to be ours.
func (t takenVMID) refuse(ctx context.Context, preview bool) error {
	j := t.job
	vmid := j.Spec.VMID
	entry := j.Inventory.Guests[vmid]
	reason := fmt.Sprintf("%d is taken by %s. Choose another, drop vmId, or import that %s", vmid,
		strings.TrimSuffix(cmp.Or(entry.Name, "another guest")+" on "+entry.Node, " on "), cluster.KindOf(entry.Container).Noun)
	if j.Spec.Replaces == nil {
		reason += ". " + cluster.RenameHint + ". If it is the " + j.manager.noun() + " that `pulumi up --replace` is to replace, set the deleteBeforeReplace option"
	}
	if entry.Lock == "create" || entry.Lock == "clone" {
		reason += ". " + t.halfMade(ctx, entry)
	}
	switch {
	case !preview || j.Spec.DeleteIsNext():
	case j.cluster.Program.InState.Has(vmid):
		return nil // It is this program's, and may be about to go.
	case t.holdsOurStub(ctx, vmid):
		return nil
	case j.Spec.Replaces == nil && t.mayBeOursUnfinished(ctx, vmid):
		lifecycle.Infof(ctx, "%s is still being made. The update waits for it, and finishes it if a killed run of this resource began it", j.manager.name(vmid))
		return nil
	case j.Spec.Replaces == nil:
		lifecycle.Warnf(ctx, "vmId: %s", reason)
		return nil
	}
	return input.Problems{{Path: "vmId", Reason: reason}}
}

// halfMade says how to be rid of a guest whose create was cut off, as by the death of its node.
// Its config may not name its volumes yet, so a plain delete would leave them.
func (t takenVMID) halfMade(ctx context.Context, entry cluster.ListedGuest) string {
	j := t.job
	text := fmt.Sprintf("It is locked by a %s. If an earlier run of this resource began that and its task has ended, run `%s` as root on %s",
		entry.Lock, cluster.KindOf(entry.Container).DiscardCommand(entry.VMID), entry.Node)
	// The refusal stands whether or not the storages answer.
	volumes, _ := j.manager.volumesOf(ctx, entry.VMID, t.places)
	if len(volumes) > 0 {
		text += ", which also frees " + strings.Join(volumes, " and ")
	}
	return text
}

// replacedVolumes lists the volumes that go with the guest that is being replaced.
func (j *Job) replacedVolumes(ctx context.Context) ([]string, error) {
	if j.Spec.Replaces == nil {
		return nil, nil
	}
	going := j.Spec.Replaces.Volumes
	if j.Replaced == nil {
		return going, nil
	}
	snapshots, err := j.guests.SnapshotVolumes(ctx, j.Replaced)
	return slices.Concat(going, j.Replaced.OwnVolumes(), input.SortedKeys(snapshots)), err
}

// NotePreviewed tells the previews that follow of a guest that this one would make.
func (j *Job) NotePreviewed(ctx context.Context, isNew bool) error {
	j.cluster.Program.Previewed.Names.Add(strings.ToLower(j.Spec.name()))
	if j.Spec.VMID != 0 {
		if first := j.cluster.Program.Previewed.DeclaredVMIDs.SetIfNew(j.Spec.VMID, j.Spec.Owner); first != j.Spec.Owner {
			return input.Problems{{Path: "vmId", Reason: fmt.Sprintf("%d is also that of %s. Choose another", j.Spec.VMID, first)}}
		}
		j.cluster.Program.Previewed.VMIDs.Add(j.Spec.VMID)
		j.cluster.Program.UUIDs.Set(j.Spec.VMID, "")
		return nil
	}
	if !isNew || j.Spec.Unknown.Covers("vmId") {
		return nil
	}
	vmid, err := j.cluster.VMIDs.Predict(ctx, j.Inventory.Guests)
	if err == nil {
		j.cluster.Program.Previewed.ChosenVMIDs.Set(vmid, j.Spec.name())
	}
	return err
}
