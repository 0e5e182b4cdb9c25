package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// movesSearched bounds the task logs that are read for a move.
const movesSearched = 8

// FilesOf names the seeds of a VM that the user is to delete by hand, which would leave those files behind.
func (s *Spec) FilesOf(vm *cluster.Guest) string {
	for _, slot := range vm.Live.Keys(vm.Live.IsCD) {
		if volume := vm.Live.Volume(slot); strings.Contains(volume, fmt.Sprintf(":iso/%s%d-", cluster.SeedPrefix, vm.VMID)) {
			return "with its seed " + volume
		}
	}
	if vm.Marks[cluster.MarkSeed] != "" || s.CloudInit.isCustom() {
		return "with any ISO named " + (&Record{Record: guest.Record{VMID: vm.VMID, UUID: vm.UUID()}}).seedName() + "*"
	}
	return ""
}

// SharedWith implements [guest.Comparer].
func (s *Spec) SharedWith(vm *cluster.Guest, inherited cluster.Config) (path, value string) {
	return s.SharedAddress(vm, inherited, staticAddresses(vm.Live))
}

// resume continues with a VM that a killed run left unfinished. It first names this run in the marker,
// so that a run which is still at work on the VM lets go of it.
func (j *job) resume(ctx context.Context, vm *cluster.Guest) error {
	lifecycle.Infof(ctx, "taking up %s on %s, which an earlier run left unfinished", vm, vm.Node)
	if err := j.common.TakeOver(ctx, vm); err != nil {
		return err
	}
	j.cluster.Program.InState.Add(vm.VMID)
	j.record.Baseline = j.baselineOfUnfinished(ctx, vm)
	if err := j.common.Inspect(ctx); err != nil {
		return err
	}
	if err := j.inspectEarlierCreate(ctx); err != nil {
		return err
	}
	return j.place(ctx, false)
}

// baselineOfUnfinished returns the baseline that the killed run had, and could not store.
func (j *job) baselineOfUnfinished(ctx context.Context, vm *cluster.Guest) cluster.Config {
	if j.spec.Restore != nil {
		return j.baselineOfRestored(ctx, vm)
	}
	if j.spec.Clone == nil {
		return blankDefaults(j.spec)
	}
	source, err := j.driver.manager.Origin(ctx, *j.spec.Clone, vm.Node)
	if err != nil {
		source = vm // What it has is then all that we know it inherited.
	}
	return baselineOf(source)
}

// previewResume is the preview of [job.resume].
func (j *job) previewResume(ctx context.Context, vm *cluster.Guest) error {
	j.record.Baseline = j.baselineOfUnfinished(ctx, vm)
	return j.previewUnfinished(ctx)
}

// previewUnfinished announces the plan for an unfinished VM that already runs, since finishing it can take a restart, or that may lose a disk.
// It does not wait for one that is still being made.
func (j *job) previewUnfinished(ctx context.Context) error {
	vm, err := j.cluster.VMs.Locate(ctx, j.record.Node, j.record.VMID)
	if err == nil && j.record.Restored != "" && vm.IsRestoreStub() {
		lifecycle.Warnf(ctx, "unless its restore is still running and ends well, delete the empty %s and begin again", vm)
		return nil
	}
	if err == nil && vm.Marker == j.record.Marker && !vm.IsBeingMade() {
		err = j.common.Inspect(ctx)
	}
	if errors.Is(err, cluster.ErrGone) || api.IsForbidden(err) {
		return nil // The update makes another, or says why it cannot.
	}
	mayDelete := j.spec.MayDeleteAbsent() || (j.spec.Rebuild && j.hasOtherOrigins())
	if err == nil && j.Guest == nil && mayDelete {
		lifecycle.Warnf(ctx, "once VM %d is made, delete the data of its disks that absent lists or that are rebuilt", j.record.VMID)
	}
	if err != nil || j.Guest == nil || (!j.Guest.IsRunning() && !mayDelete) {
		return err
	}
	_, err = j.announce(ctx)
	return err
}

// inspectEarlierCreate finds what the killed run had yet to tidy, and what it added that the program no longer declares.
func (j *job) inspectEarlierCreate(ctx context.Context) error {
	// Only the task log tells the source of our move from a disk that somebody has detached since.
	for _, key := range j.Guest.Live.Keys(cluster.IsUnused) {
		for _, slot := range j.spec.Disks() {
			if volume := j.Guest.Live.Volume(key); j.Guest.Owns(volume) && j.Guest.Live.IsDisk(slot) {
				if err := j.findMoveSource(ctx, slot, volume); err != nil {
					return err
				}
			}
		}
	}
	// The killed run may have freed the cloud-init drive to no effect that we can see.
	for slot, value := range j.record.Baseline {
		if volume := (cluster.Config{slot: value}).Volume(slot); cluster.IsCloudInitVolume(volume) {
			for _, name := range j.cloudInitVolumesOn(cluster.StorageOf(volume)) {
				j.record.Left[name] = slot
			}
		}
	}
	j.TrackVolumes()
	j.KeepDetachedCopies()
	j.trackDisks()
	for _, slot := range j.Guest.Live.Keys(j.Guest.Live.IsDisk) {
		if _, declared := j.spec.Devices[slot]; declared || j.record.Baseline.Has(slot) || j.spec.IsAbsent(slot) {
			continue
		}
		lifecycle.Warnf(ctx, "%s has %s (%s), which the program does not declare. It is left attached", j.Guest, slot, j.Guest.Live.Volume(slot))
	}
	return nil
}

// cloudInitVolumesOn lists the names that the VM's cloud-init drive can have on a storage.
func (j *job) cloudInitVolumesOn(storage string) []string {
	id := j.record.VMID
	return []string{
		fmt.Sprintf("%s:vm-%d-cloudinit", storage, id),
		fmt.Sprintf("%s:%d/vm-%[2]d-cloudinit.qcow2", storage, id), fmt.Sprintf("%s:%d/vm-%[2]d-cloudinit.raw", storage, id),
	}
}

// findMoveSources notes the volumes that have left their slots in a move under our login which no run has accounted for.
// With a password, a move in the web interface has our login too. It then counts only if this operation asks for that move.
func (j *job) findMoveSources(ctx context.Context) error {
	note, _ := j.rebuildStage()
	for slot, before := range j.record.Volumes {
		if _, isRebuilt := note.Disks[slot]; isRebuilt {
			continue
		}
		if cluster.HasVolume(j.record.ToFree, before) || !j.Guest.Owns(before) || !j.Guest.Live.IsDisk(slot) || j.Guest.Live.DriveOf(before) != "" {
			continue
		}
		if (!j.cluster.API.UsesToken() || j.Guest.Live.SlotOf(before) == "") && !j.AskedToMove(slot) && !j.spec.Holder {
			continue
		}
		if err := j.findMoveSource(ctx, slot, before); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) findMoveSource(ctx context.Context, slot, volume string) error {
	moved, err := j.driver.isSourceOfOurMove(ctx, j.Guest.Node, j.Guest.VMID, slot, volume)
	if moved {
		j.record.Left[volume] = slot
	}
	return err
}

// isSourceOfOurMove asks a node's task log whether the last move of a VM's slot was from this volume, and under our login.
func (driver *Driver) isSourceOfOurMove(ctx context.Context, node string, vmid int, slot, volume string) (bool, error) {
	var moves []struct {
		UPID    api.UPID
		EndTime api.Number
	}
	query := api.Params{"vmid": vmid, "typefilter": "qmmove", "statusfilter": "ok,warning", "limit": movesSearched}
	if err := driver.cluster.API.Get(ctx, api.Pathf("/nodes/%s/tasks", node), query, &moves); err != nil {
		return false, err
	}
	for _, move := range moves { // The newest comes first.
		log, err := driver.cluster.API.TaskLog(ctx, move.UPID, 0)
		if err != nil {
			return false, err
		}
		source := log.MovedFrom(slot)
		if source == "" {
			continue
		}
		if move.UPID.User() != driver.cluster.API.Login || source != volume {
			return false, nil
		}
		// The source may have been freed since, and its name given to a new disk.
		listed, err := driver.cluster.VolumesOf(ctx, node, cluster.StorageOf(volume), cmp.Or(cluster.OwnerOf(volume), vmid))
		return !slices.ContainsFunc(listed, func(v cluster.Volume) bool {
			return cluster.SameVolume(v.ID, volume) && v.ChangedAt > int64(move.EndTime)
		}), err
	}
	return false, nil
}

// bootWithoutSeed returns the boot setting without the cloud-init seed, or "" if it needs no mending.
// The server appends every CD drive that is written to the order, and taking it out is a write of its own.
func (s *planInput) bootWithoutSeed() string {
	c := s.Guest.Effective()
	slot, order := cloudInitSlot(c, s.spec, s.record), bootOrderOf(c)
	lists := func(c cluster.Config) bool { return slices.Contains(bootOrderOf(c), slot) }
	endsInSeed := len(order) >= 2 && order[len(order)-1] == slot && !cluster.IsCloudInitVolume(c.Volume(slot))
	isWanted := lists(s.record.Baseline) || slices.Contains(api.SplitList(s.spec.Value("boot", "order")), slot)
	if !endsInSeed || isWanted {
		return ""
	}
	// Once it is in effect, it is ours only in a VM that we are still putting together.
	if lists(s.Guest.Live) && (!s.record.Creating || s.Guest.IsRunning()) {
		return ""
	}
	setBootOrder(c, order[:len(order)-1])
	return c["boot"]
}

// hasWorkLeft reports whether a refresh has found work that a killed update left. before is the record as it was stored.
// A killed update stores nothing, and after a refresh no input differs, so only these traces on the server show that work.
func (j *job) hasWorkLeft(ctx context.Context, before Record) (bool, error) {
	inv, err := j.cluster.Inventory(ctx)
	if err != nil {
		return false, err
	}
	// Nobody else takes a seed to another node's local storage, and the copy on the old node is still there.
	seedMoved := len(before.SeedPlaces) > 0 && slices.ContainsFunc(j.record.SeedPlaces, func(place string) bool {
		node, storage, _ := strings.Cut(place, "/")
		return !slices.Contains(before.SeedPlaces, place) && !inv.Storages[node][storage].Shared
	})
	left := slices.Concat(j.record.ToFree, input.SortedKeys(j.record.Left))
	toFree := slices.ContainsFunc(left, func(volume string) bool { return !cluster.IsCloudInitVolume(volume) })
	return seedMoved || toFree || j.HasAbsentDataToFree() || j.bootWithoutSeed() != "", nil
}
