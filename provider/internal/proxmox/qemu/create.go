package qemu

import (
	"cmp"
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// Create allocates a VM, or finds the one that a killed run left unfinished, and converges it.
// If the outcome's record has a VMID, something may exist and belongs in state, whatever the error.
func (driver *Driver) Create(ctx context.Context, spec *Spec) (outcome Outcome, err error) {
	err = driver.manager.Create(ctx, &spec.Spec, func(record guest.Record, mayResume bool) (_ *guest.Record, err error) {
		outcome, err = driver.create(ctx, spec, record, mayResume)
		return &outcome.Record.Record, err
	})
	return outcome, err
}

func (driver *Driver) create(ctx context.Context, spec *Spec, record guest.Record, mayResume bool) (Outcome, error) {
	j := driver.newJob(spec, Record{Record: record})
	var (
		unfinished *cluster.Guest
		err        error
	)
	j.record.Cluster, err = driver.cluster.Identity(ctx, "")
	if err == nil && mayResume {
		unfinished, err = j.common.FindUnfinished(ctx, false, spec)
	}
	if err == nil {
		err = j.common.DiscardEarlierStubs(ctx)
	}
	if err != nil {
		return Outcome{}, err
	}
	if unfinished != nil {
		err = j.resume(ctx, unfinished)
	} else {
		err = j.allocate(ctx)
	}
	if j.record.VMID == 0 {
		return Outcome{}, err
	}
	if err == nil {
		err = j.converge(ctx)
	} else if j.Guest == nil {
		j.keepOriginsOfUnseen()
	}
	return j.finish(ctx, err)
}

// PreviewCreate checks a new VM against the cluster. It writes nothing. replaced is nil unless the VM takes the place of another.
func (driver *Driver) PreviewCreate(ctx context.Context, spec *Spec, replaced *Replacement) error {
	_, err := api.AgainIfMoved(func() (struct{}, error) { return struct{}{}, driver.checkCreate(ctx, spec, replaced) })
	return err
}

func (driver *Driver) checkCreate(ctx context.Context, spec *Spec, replaced *Replacement) error {
	j := driver.newJob(spec, Record{Record: spec.NewRecord("preview")})
	if err := j.checkReplaced(ctx, replaced); err != nil {
		return err
	}
	resume := func(unfinished *cluster.Guest) error { return j.previewResume(ctx, unfinished) }
	return j.common.PreviewCreate(ctx, spec, resume, func() error { return j.prepareCreate(ctx, true) })
}

// prepareCreate chooses a node, and checks the plan for the VM as it will be once allocated.
func (j *job) prepareCreate(ctx context.Context, preview bool) error {
	how := j.placement(preview)
	how.Check = func(ctx context.Context) (input.Problems, error) {
		if err := j.predictVM(ctx); err != nil {
			return nil, err
		}
		return j.checkOnTarget(ctx)
	}
	err := j.common.Place(ctx, how)
	if err == nil && j.spec.VMID != 0 {
		err = j.common.CheckFixedVMID(ctx, preview, j.volumePlaces())
	}
	if err == nil {
		err = j.announceRestore(ctx)
	}
	switch {
	case err != nil:
		return err
	case preview && !j.spec.DeleteIsNext():
		return j.previewVolumes(ctx)
	}
	if err := j.awaitVolumes(ctx); err != nil {
		return err
	}
	return j.awaitDisks(ctx)
}

// predictVM makes the job's VM the one that an allocation for its target would give.
func (j *job) predictVM(ctx context.Context) (err error) {
	j.common.Predict()
	j.cloning, j.restoring, j.record.Baseline = nil, nil, blankDefaults(j.spec)
	if j.spec.Clone != nil {
		err = j.prepareClone(ctx)
	} else if j.spec.Restore != nil {
		err = j.prepareRestore(ctx)
	}
	if j.Guest.Live == nil {
		j.Guest.Live = collections.CopyMap(j.record.Baseline)
	}
	return err
}

// allocate checks a new VM, and makes it.
func (j *job) allocate(ctx context.Context) error {
	if err := j.prepareCreate(ctx, false); err != nil {
		return err
	}
	how := guest.Allocation{Places: j.volumePlaces()}
	if clone := j.cloning; clone != nil {
		how.What, how.Node = clone.String(), clone.source.Node
		how.Begin = func(ctx context.Context) (guest.AllocationRequest, func(), error) { return clone.begin(ctx, j) }
	} else if restore := j.restoring; restore != nil {
		how.What, how.Node = restore.String(), restore.archive.Node
		how.Begin = func(ctx context.Context) (guest.AllocationRequest, func(), error) { return restore.begin(ctx, j) }
	} else {
		blank := j.planBlank().identifiable()
		how.What, how.Node = "create the VM", j.Guest.Node
		how.Begin = func(ctx context.Context) (guest.AllocationRequest, func(), error) { return blank.begin(ctx, j) }
	}
	err := j.common.Allocate(ctx, how)
	if err == nil && j.restoring != nil {
		j.warnOfStrays(ctx)
	}
	return err
}

// createBlank makes a VM that is no clone, with all of its config that the create call can take.
type createBlank struct{ values cluster.Config }

func (j *job) planBlank() createBlank {
	p := j.plan()
	values := cluster.Config{}
	for key, value := range p.want {
		if p.want.Volume(key) != unallocated {
			values[key] = value
		}
	}
	for _, step := range p.Steps {
		if add, ok := step.(addDisk); ok && add.diskID == "" {
			values[add.slot] = add.value()
		}
	}
	// The server checks the right to tag before the VM has joined its pool, so a grant on the pool does not count yet (API2/Qemu.pm, create_vm).
	if j.spec.Pool != "" {
		delete(values, "tags")
	}
	// A Disk is attached once the VM exists to claim it, and the order is set again then.
	order := slices.DeleteFunc(bootOrderOf(values), func(key string) bool { return !values.Has(key) })
	setBootOrder(values, order)
	return createBlank{values}
}

// begin leaves the password to a later write, because the create call would store it in the clear.
func (s createBlank) begin(ctx context.Context, j *job) (_ guest.AllocationRequest, end func(), err error) {
	p := j.common.AllocationParams("vmid", "")
	for key, value := range s.values {
		if _, taken := p[key]; !taken {
			p[key] = value
		}
	}
	end, err = j.cluster.TakeStorage(ctx, j.Target, cluster.StorageOf(firstDisk(s.values)))
	return guest.AllocationRequest{Path: cluster.QEMU.Path(j.Target), Params: p, Watch: api.Watch{Progress: true}}, end, err
}

// firstDisk returns the volume in a config's first disk slot, or "".
func firstDisk(c cluster.Config) string {
	if slots := c.Keys(c.IsDisk); len(slots) > 0 {
		return c.Volume(slots[0])
	}
	return ""
}

// identifiable adds the UUID by which we know the VM. The server makes one only for a create that has no smbios1 at all.
func (s createBlank) identifiable() createBlank {
	if id := (cluster.Location{Key: "smbios1", Option: "uuid"}); s.values.Has(id.Key) && s.values.Options(id.Key)[id.Option] == "" {
		s.values.Set(id, uuid.NewString())
	}
	return s
}

// volumePlaces lists, as node/storage, where the new VM will have volumes.
func (j *job) volumePlaces() (places []string) {
	add := func(node, storage string) {
		s, exists := j.Inventory.Storages[node][storage]
		if s.Shared {
			node = j.Target
		}
		if exists {
			places = collections.With(places, node+"/"+storage)
		}
	}
	places = j.rescannedPlaces()
	for _, volume := range j.Guest.Volumes() {
		add(j.Guest.Node, cluster.StorageOf(volume))
		add(j.Target, cluster.StorageOf(volume))
	}
	for _, step := range j.plan().Steps {
		switch s := step.(type) {
		case addDisk:
			// The VMID that an existing volume belongs to must not be chosen.
			add(j.Target, cmp.Or(s.storage, cluster.StorageOf(s.volume)))
		case moveDisk:
			add(j.Target, s.to)
		case addCloudInitDrive:
			add(j.Target, s.storage)
		}
	}
	return places
}

// checkReplaced fails if the VM that is being replaced could not be destroyed.
func (j *job) checkReplaced(ctx context.Context, old *Replacement) error {
	if old == nil {
		return nil
	}
	j.spec.Replaces = &guest.Replacing{Rehearsal: old.Rehearsal, DeleteIsNext: old.DeleteIsNext, Volumes: old.Record.OwnVolumes()}
	if j.spec.Holder {
		j.cluster.Program.InState.Add(old.Record.VMID)
		return nil // The VM that uses a Disk lets go of it only later in the run.
	}
	replaced := j.driver.newJob(old.Spec, old.Record)
	return j.common.CheckReplaced(ctx, replaced.common, replaced.extras())
}
