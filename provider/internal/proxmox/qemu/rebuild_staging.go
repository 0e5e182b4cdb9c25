package qemu

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// The new disks of a rebuild are made in a VM of their own, the staging VM, as a create would make them.
// It never runs, and never loses the marker of its create, by which a later run finds it.

func (s *planInput) stagingName() string { return fmt.Sprint("pulumi-rebuild-", s.record.VMID) }

// stagingOwner does not depend on the URN, since a resource can be renamed after a kill.
func (s *planInput) stagingOwner() string { return fmt.Sprint("the rebuild of ", s.record.VMID) }

// stagingSpec declares a VM that has the new disks where, and as large as, the rebuilt VM needs them.
func (s *planInput) stagingSpec(outdated map[string]originID) *Spec {
	spec := &Spec{Staging: true, Spec: guest.Spec{
		Owner: s.stagingOwner(), DefaultName: s.stagingName(), Node: s.Target, Pool: s.spec.Pool,
		Policy: lifecycle.Policy{Power: lifecycle.Stopped}, Devices: map[string]guest.Device{},
		Unknown: s.spec.Unknown, Unmanaged: s.spec.Unknown,
		Settings: []cluster.Setting{
			{Location: cluster.Location{Key: "description"}, Value: fmt.Sprintf("Holds new disks for VM %d during its rebuild.", s.record.VMID)},
			{Location: cluster.Location{Key: "onboot"}, Value: "0", Default: "0"},
			{Location: cluster.Location{Key: "protection"}, Value: "0", Default: "0"},
		},
	}}
	for slot, origin := range outdated {
		path := cmp.Or(s.spec.Devices[slot].Path, input.JoinPath("disks", slot))
		spec.Devices[slot] = guest.Device{Path: path, Image: s.spec.Devices[slot].Image}
		if origin.isClone() {
			spec.Clone = s.spec.Clone
		}
		for _, setting := range s.spec.Settings {
			if setting.Key == slot && keepsValueWhenDropped(setting.Location) {
				spec.Settings = append(spec.Settings, setting)
			}
		}
		isLinked := origin.isClone() && s.spec.Clone.Linked
		if spec.Value(slot, cluster.OptionStorage) == "" && !isLinked {
			storage := cluster.Location{Key: slot, Option: cluster.OptionStorage}
			spec.Settings = append(spec.Settings, cluster.Setting{Path: path, Location: storage, Value: cluster.StorageOf(s.Guest.Live.Volume(slot))})
		}
	}
	return spec
}

func (j *job) newStagingJob(outdated map[string]originID) *job {
	record := guest.Record{Cluster: j.record.Cluster, Creating: true, Run: lifecycle.Hash(rand.Text())[:8]}
	return j.driver.jobOn(j.stagingSpec(outdated), Record{Record: record})
}

// readNewTemplate reads the template that a rebuild is to clone. The check of the staging VM reports one that is missing.
func (j *job) readNewTemplate(ctx context.Context) (err error) {
	if !j.spec.Rebuild || j.Guest.Predicted || !j.cloneHasChanged() {
		return nil
	}
	search := j.driver.jobOn(&Spec{Spec: guest.Spec{Clone: j.spec.Clone}}, Record{})
	search.Target = j.Target
	j.rebuild.template, err = search.common.OriginOrMissing(ctx)
	return err
}

// checkNewDisks checks the copies that the plan makes as a create would check them.
func (j *job) checkNewDisks(ctx context.Context, preview bool) (input.Problems, error) {
	for _, step := range j.plan().Steps {
		if s, ok := step.(copyNewDisks); ok {
			staging := j.newStagingJob(s.outdated)
			err := staging.prepareCreate(ctx, preview)
			if problems, refused := errors.AsType[input.Problems](err); refused {
				return problems, nil
			} else if err != nil {
				return nil, err
			}
			return j.checkHandOver(ctx, staging, s.outdated)
		}
	}
	return nil, nil
}

// checkHandOver refuses a new disk that the server would not hand to a replicated VM, even on shared storage (move_vm_disk in API2/Qemu.pm).
func (j *job) checkHandOver(ctx context.Context, staging *job, outdated map[string]originID) (problems input.Problems, _ error) {
	if len(j.Inventory.ReplicableVolumes(j.Guest.Node, j.Guest.OwnVolumes())) == 0 {
		return nil, nil
	}
	jobs, err := j.cluster.Replications(ctx, j.Guest.VMID)
	if len(jobs) == 0 {
		return nil, err
	}
	for _, slot := range input.SortedKeys(outdated) {
		name := cmp.Or(staging.spec.Value(slot, cluster.OptionStorage), cluster.StorageOf(staging.Guest.Live.Volume(slot)))
		if traits := j.Inventory.Storages[j.Target][name].Traits(); traits.Known && !traits.Replicates {
			problems.Addf(askedBy(slot, outdated[slot]), "%s cannot be rebuilt on storage %s, because replication job %s could not copy it. "+
				"Put that disk on a ZFS storage, remove the job first, or replace the VM", slot, name, jobs[0].ID)
		}
	}
	return problems, nil
}

// copyNewDisks makes the staging VM, while the old system runs.
type copyNewDisks struct {
	outdated map[string]originID
	what     string
}

func (s copyNewDisks) String() string { return "make a new " + s.what }

func (s copyNewDisks) Apply(ctx context.Context, j *job) error {
	staging := j.newStagingJob(s.outdated)
	j.rebuild.staging = staging
	err := staging.allocate(ctx)
	if err == nil {
		staging.keepSizesOf(j.Guest)
		err = guest.Converge(ctx, staging.common, staging, staging.nextPlan)
	}
	j.rebuild.hasCopies = err == nil
	return lifecycle.Classify(lifecycle.Permanent, err) // Each of its steps has been tried often enough.
}

// keepSizesOf declares the size of each old disk that is larger than its new one, unless the program names a size.
func (s *planInput) keepSizesOf(old *cluster.Guest) {
	for _, slot := range s.spec.Disks() {
		size := old.Live.Size(slot)
		isSmaller := s.Guest.Live.IsDisk(slot) && s.Guest.Live.Size(slot)+sizeStep <= size
		if isSmaller && s.spec.Value(slot, cluster.OptionSize) == "" && !cluster.IsFirmware(slot) {
			location := cluster.Location{Key: slot, Option: cluster.OptionSize}
			s.spec.Settings = append(s.spec.Settings, cluster.Setting{Path: s.spec.Devices[slot].Path, Location: location, Value: size.String()})
		}
	}
}

// handOverNewDisk makes a volume of the staging VM an unused disk of the rebuilt VM, which renames it and copies nothing.
type handOverNewDisk struct{ slot, key string }

func (s handOverNewDisk) String() string { return "take over the new " + s.slot }
func (handOverNewDisk) Routine() bool    { return true }

func (s handOverNewDisk) Apply(ctx context.Context, j *job) error {
	staging := j.rebuild.staging
	if err := staging.common.InspectAfterTasks(ctx); err != nil {
		return fmt.Errorf("%s: %v", j.stagingName(), err) //nolint:errorlint // That it is gone says nothing of the rebuilt VM.
	}
	from := staging.Guest
	loss := lifecycle.Loss{What: s.String(), AskedBy: pathRebuild, Superseded: true}
	return j.cluster.Gate.Send(ctx, staging.Destruction(loss, from.Live.Volume(s.slot)), func(ctx context.Context) error {
		return j.cluster.API.Run(ctx, http.MethodPost, from.Path("/move_disk"), api.Params{
			"disk": s.slot, "digest": from.Digest, "target-vmid": j.Guest.VMID, "target-disk": s.key, "target-digest": j.Guest.Digest,
		}, api.Watch{})
	})
}

// dropStagingVM destroys the staging VM, with the volumes that it still has.
type dropStagingVM struct{}

func (dropStagingVM) String() string { return "delete the VM in which new disks were made" }
func (dropStagingVM) Routine() bool  { return true }

func (dropStagingVM) Apply(ctx context.Context, j *job) error {
	records, err := j.stagingRecords(ctx)
	for _, record := range records {
		if err == nil {
			err = j.destroyStagingVM(ctx, record)
		}
	}
	j.rebuild.stagingGone = err == nil
	return err
}

// stagingRecords returns the record of this operation's staging VM, or else looks for those of earlier runs.
func (j *job) stagingRecords(ctx context.Context) ([]Record, error) {
	if staging := j.rebuild.staging; j.rebuild.begun {
		if staging == nil || staging.record.VMID == 0 {
			return nil, nil
		}
		return []Record{*staging.record}, nil
	}
	return j.findStagingVMs(ctx)
}

func (j *job) findStagingVMs(ctx context.Context) (records []Record, err error) {
	matches, err := j.driver.manager.Find(ctx, guest.Query{Name: j.stagingName(), Unfinished: new(true)})
	if err != nil {
		return nil, err
	}
	for _, match := range matches {
		vm, err := j.cluster.VMs.ReadListed(ctx, match.ListedGuest)
		if err != nil {
			return nil, err
		}
		if vm != nil && vm.Marker == cluster.MarkerFor(j.stagingOwner(), vm.VMID) {
			records = append(records, Record{Record: guest.Record{
				Cluster: j.record.Cluster, VMID: vm.VMID, Node: vm.Node, Marker: vm.Marker, Run: vm.Marks[cluster.MarkRun],
			}})
		}
	}
	return records, nil
}

func (j *job) destroyStagingVM(ctx context.Context, record Record) error {
	// The volumes that it has handed over have other names now, and a later guest may have these.
	record.Volumes = nil
	staging := j.driver.jobOn(&Spec{Staging: true, Spec: guest.Spec{Owner: j.stagingOwner()}}, record)
	if !j.rebuild.hasCopies {
		// A clone has its template's protection until its first write.
		err := staging.common.InspectAfterTasks(ctx)
		if err == nil && staging.Guest.Live.IsOn("protection") {
			err = j.cluster.VMs.Write(ctx, staging.Guest, cluster.Config{"protection": ""}, nil)
		}
		if err != nil && !errors.Is(err, cluster.ErrGone) {
			return err
		}
	}
	return staging.common.Destroy(ctx, vmExtras{job: staging})
}

// hasStagingVM reports whether a rebuild that was cut short may have left one.
func (s *planInput) hasStagingVM() bool {
	if s.Guest == nil || s.rebuild.stagingGone {
		return false
	}
	_, stage := s.rebuildStage()
	return stage == copying
}

// warnOfStrayStagingVM names a staging VM of which no note tells, because the rebuilt VM or its notes are gone.
// It is not deleted, since a later guest with the VMID may be in a rebuild of its own.
func (j *job) warnOfStrayStagingVM(ctx context.Context) {
	inv, err := j.cluster.Inventory(ctx)
	hasItsName := func(entry cluster.ListedGuest) bool { return entry.Name == j.stagingName() }
	if err != nil || j.hasStagingVM() || !slices.ContainsFunc(slices.Collect(maps.Values(inv.Guests)), hasItsName) {
		return
	}
	records, _ := j.findStagingVMs(ctx) // getVms finds what cannot be asked now.
	for _, record := range records {
		lifecycle.Warnf(ctx, "VM %d (%s) on %s has the new disks of a rebuild that was cut short. Unless another stack is rebuilding a VM %d, delete it by hand",
			record.VMID, j.stagingName(), record.Node, j.record.VMID)
	}
}
