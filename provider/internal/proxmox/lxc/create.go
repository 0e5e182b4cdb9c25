package lxc

import (
	"context"
	"errors"
	"fmt"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// An origin is a way to make a container. Whatever its call cannot do, the plans that follow it do.
type origin interface {
	fmt.Stringer
	// node is where its task runs.
	node() string
	// check finds what the server would find only in that task.
	check(ctx context.Context, c *checker)
	// begin waits for whatever the request has to queue for, and returns it.
	begin(ctx context.Context, j *job) (request guest.AllocationRequest, end func(), err error)
}

// errHalfMade is a container whose create ended between writing its config and setting its password and keys.
var errHalfMade = errors.New("its create did not finish")

// Create allocates a container, or finds the one that a killed run left unfinished, and converges it.
// If the outcome's record has a VMID, something may exist and belongs in state, whatever the error.
func (d *Driver) Create(ctx context.Context, spec *Spec) (outcome Outcome, err error) {
	err = d.manager.Create(ctx, &spec.Spec, func(record guest.Record, mayResume bool) (_ *guest.Record, err error) {
		outcome, err = d.create(ctx, spec, record, mayResume)
		if errors.Is(err, errHalfMade) {
			outcome, err = d.create(ctx, spec, record, false)
		}
		return &outcome.Record.Record, err
	})
	return outcome, err
}

func (d *Driver) create(ctx context.Context, spec *Spec, record guest.Record, mayResume bool) (_ Outcome, err error) {
	j := d.newJob(spec, Record{Record: record, Unpacking: spec.unpacks()})
	var unfinished *cluster.Guest
	j.record.Cluster, err = d.cluster.Identity(ctx, "")
	if err == nil && mayResume {
		unfinished, err = j.common.FindUnfinished(ctx, false, spec)
	}
	switch {
	case err != nil:
	case unfinished != nil:
		err = j.resume(ctx, unfinished)
	default:
		err = j.allocate(ctx)
	}
	if j.record.VMID == 0 {
		return Outcome{}, err
	}
	if err == nil {
		err = j.converge(ctx)
	}
	return j.finish(ctx, err)
}

func (s *Spec) unpacks() bool { return s.Clone == nil && s.Restore == nil }

// A Replacement describes the container that a new one takes the place of.
type Replacement struct {
	// Spec is what was last declared for it.
	Spec   *Spec
	Record Record
	// Rehearsal and DeleteIsNext are those of [guest.Replacing].
	Rehearsal, DeleteIsNext bool
}

// PreviewCreate checks a new container against the cluster. It writes nothing. replaced is nil unless it takes the place of another.
func (d *Driver) PreviewCreate(ctx context.Context, spec *Spec, replaced *Replacement) error {
	_, err := api.AgainIfMoved(func() (struct{}, error) {
		j := d.newJob(spec, Record{Record: spec.NewRecord("preview"), Unpacking: spec.unpacks()})
		if replaced != nil {
			spec.Replaces = &guest.Replacing{Rehearsal: replaced.Rehearsal, DeleteIsNext: replaced.DeleteIsNext, Volumes: replaced.Record.OwnVolumes()}
			if err := j.common.CheckReplaced(ctx, d.newJob(replaced.Spec, replaced.Record).common, guest.NoExtras{}); err != nil {
				return struct{}{}, err
			}
		}
		resume := func(unfinished *cluster.Guest) error { return j.previewResume(ctx, unfinished) }
		return struct{}{}, j.common.PreviewCreate(ctx, spec, resume, func() error { return j.prepareCreate(ctx, true) })
	})
	return err
}

// prepareCreate chooses a node, and checks the plan for the container as it will be once allocated.
func (j *job) prepareCreate(ctx context.Context, preview bool) error {
	how := j.placement(preview)
	how.Check = func(ctx context.Context) (input.Problems, error) {
		if err := j.predict(ctx); err != nil {
			return nil, err
		}
		return j.checkOnTarget(ctx)
	}
	err := j.common.Place(ctx, how)
	if err == nil && j.spec.VMID != 0 {
		err = j.common.CheckFixedVMID(ctx, preview, j.volumePlaces())
	}
	if restore, restores := j.origin.(restoreBackup); restores && err == nil {
		return restore.announce(ctx, j)
	}
	return err
}

// predict makes the job's container the one that an allocation for its target would give.
func (j *job) predict(ctx context.Context) (err error) {
	j.common.Predict()
	j.origin, j.record.Baseline, j.Guest.Live = nil, cluster.Config{}, cluster.Config{}
	j.Inventory, err = j.cluster.Inventory(ctx)
	switch {
	case err != nil:
		return err
	case j.spec.Clone != nil:
		return j.prepareClone(ctx)
	case j.spec.Restore != nil:
		return j.prepareRestore(ctx)
	}
	j.origin, j.record.Baseline = unpackImage{target: j.Target}, imageDefaults(j.spec)
	j.Guest.Live = collections.CopyMap(j.record.Baseline)
	return nil
}

// predictedVolume stands for the volume that a new container will have in a slot.
func predictedVolume(storage string, vmid int, slot string) string {
	return fmt.Sprintf("%s:vm-%d-disk-%s", storage, vmid, slot)
}

// allocate checks a new container, and makes it.
func (j *job) allocate(ctx context.Context) error {
	if err := j.prepareCreate(ctx, false); err != nil {
		return err
	}
	origin := j.origin
	if unpack, unpacks := origin.(unpackImage); unpacks {
		origin = unpack.with(j.plan())
	}
	begin := func(ctx context.Context) (guest.AllocationRequest, func(), error) { return origin.begin(ctx, j) }
	if err := j.common.Allocate(ctx, guest.Allocation{What: origin.String(), Node: origin.node(), Places: j.volumePlaces(), Begin: begin}); err != nil {
		return err
	}
	return j.confirmWhole(ctx)
}

// volumePlaces lists, as node/storage, where the new container will have volumes.
func (j *job) volumePlaces() (places []string) {
	add := func(node, storage string) {
		if j.Inventory.SharesFiles(storage) {
			node = j.Target
		}
		if _, exists := j.Inventory.Storages[node][storage]; exists {
			places = collections.With(places, node+"/"+storage)
		}
	}
	for _, volume := range j.Guest.Volumes() {
		add(j.Guest.Node, cluster.StorageOf(volume))
		add(j.Target, cluster.StorageOf(volume))
	}
	for _, step := range j.plan().Steps {
		switch s := step.(type) {
		case addMount:
			add(j.Target, s.storage)
		case moveMount:
			add(j.Target, s.to)
		}
	}
	return places
}

// resume continues with a container that a killed run left unfinished.
func (j *job) resume(ctx context.Context, container *cluster.Guest) error {
	lifecycle.Infof(ctx, "taking up %s on %s, which an earlier run left unfinished", container, container.Node)
	if err := j.common.TakeOver(ctx, container); err != nil {
		return err
	}
	j.cluster.Program.InState.Add(container.VMID)
	j.record.Baseline = j.baselineOfUnfinished(ctx, container)
	if err := j.common.Inspect(ctx); err != nil {
		return err
	}
	if err := j.confirmWhole(ctx); err != nil {
		return err
	}
	j.KeepDetachedCopies()
	return j.place(ctx, false)
}

// baselineOfUnfinished returns the baseline that the killed run had, and could not store.
// If the origin cannot be read, what the container has is all that we know it inherited.
func (j *job) baselineOfUnfinished(ctx context.Context, container *cluster.Guest) cluster.Config {
	switch {
	case j.spec.Clone != nil:
		if source, err := j.driver.manager.Origin(ctx, *j.spec.Clone, container.Node); err == nil {
			container = source
		}
	case j.spec.Restore != nil:
		if archive, err := j.common.ReadArchive(ctx, container.Node); err == nil {
			return restoredBaseline(archive, j.RootLogin)
		}
	default:
		return imageDefaults(j.spec)
	}
	return guest.Inheritance(container)
}

func (j *job) previewResume(ctx context.Context, container *cluster.Guest) error {
	j.record.Baseline = j.baselineOfUnfinished(ctx, container)
	return j.previewUnfinished(ctx)
}

// previewUnfinished announces the plan for an unfinished container that already runs, since finishing it can take a restart, or that may lose data.
func (j *job) previewUnfinished(ctx context.Context) error {
	container, err := j.cluster.Containers.Locate(ctx, j.record.Node, j.record.VMID)
	if err == nil && container.Marker == j.record.Marker && !container.IsBeingMade() {
		err = j.common.Inspect(ctx)
	}
	switch {
	case errors.Is(err, cluster.ErrGone) || api.IsForbidden(err):
		return nil // The update makes another, or says why it cannot.
	case err != nil:
		return err
	case j.Guest == nil && j.spec.MayDeleteAbsent():
		lifecycle.Warnf(ctx, "once %s is made, delete the data of its mount points that absent lists", container)
	case j.Guest != nil && (j.isHalfMade() || j.Guest.IsRunning() || j.spec.MayDeleteAbsent()):
		_, err = j.announce(ctx)
	}
	return err
}
