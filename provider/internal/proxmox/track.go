package proxmox

import (
	"context"
	"maps"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// trackVolumes notes where every volume is that has left its slot since the record last saw the VM. It works from
// what is observed, so it also sees the work of a run that was killed. It never marks a volume for deletion.
func (s *state) trackVolumes() {
	vm, record, now := s.vm, s.record, s.vm.Volumes()
	if vm.Live["name"] == placeholderName {
		return // It stands in for a VM that is gone, whose volumes the record must go on listing.
	}
	for slot, before := range record.Volumes {
		if !vm.Owns(before) || vm.Attaches(before) {
			continue
		}
		if !vm.Owns(now[slot]) && cluster.IsUnused(vm.Live.SlotOf(before)) {
			record.ToFree = collections.Without(record.ToFree, before) // It was detached, and no move has superseded it.
		}
		_, isLeft := record.Left[before]
		switch key := vm.Live.SlotOf(before); {
		case cluster.IsCloudInitVolume(before):
			record.Left[before] = slot
		case key == "" || isLeft || cluster.HasVolume(record.ToFree, before):
		case !vm.Owns(now[slot]):
			// What stood in for a Disk was never the program's to drop.
			record.Kept[slot] = Kept{Volume: before, Key: key, Leaving: record.Disks[slot] == ""}
		}
	}
	record.Volumes = now
	for slot, kept := range record.Kept {
		kept.Key = vm.Live.SlotOf(kept.Volume)
		record.Kept[slot] = kept
		if !cluster.IsUnused(kept.Key) {
			delete(record.Kept, slot)
		}
	}
	// A volume that is in use again, or whose name is, must never be freed.
	inUse := vm.Effective()
	record.ToFree = slices.DeleteFunc(record.ToFree, func(volume string) bool { return inUse.DriveOf(volume) != "" })
	maps.DeleteFunc(record.Left, func(volume, _ string) bool { return inUse.DriveOf(volume) != "" })
}

// warnOfUnlistedVolumes tells of the volumes that the config has lost without freeing them, as a rollback does with a pending disk.
// The record is about to forget them.
func (j *guestJob) warnOfUnlistedVolumes(ctx context.Context) {
	var lost []string
	for _, volume := range j.record.Volumes {
		_, isLeft := j.record.Left[volume]
		accounted := isLeft || cluster.HasVolume(j.record.ToFree, volume) || cluster.IsCloudInitVolume(volume) || j.purpose == toDestroy
		if j.vm.Owns(volume) && !accounted && !cluster.HasVolume(j.vm.OwnVolumes(), volume) {
			lost = append(lost, volume)
		}
	}
	orphans, _ := j.cluster.ExistingVolumes(ctx, j.vm.Node, j.vm.VMID, lost) // getOrphanedVolumes finds what cannot be asked now.
	for _, volume := range orphans {
		lifecycle.Warnf(ctx, "%s has left the config of %s, and still exists. Unless a snapshot uses it, "+
			"`qm disk rescan --vmid %d` lists it as an unused disk again, which goes with the VM", volume, j.vm, j.vm.VMID)
	}
}

// warnOfVolumesLeftOn tells of the local volumes that have not followed the VM from a node, as when HA recovers it elsewhere.
func (j *guestJob) warnOfVolumesLeftOn(ctx context.Context, node string, volumes []string) {
	inv, err := j.cluster.Inventory(ctx)
	if err != nil || inv.Nodes[node].Name == "" {
		return
	}
	local := slices.DeleteFunc(volumes, func(volume string) bool { return inv.SharesFiles(cluster.StorageOf(volume)) })
	left, err := j.cluster.ExistingVolumes(ctx, node, j.vm.VMID, local)
	if err != nil {
		left = local
	}
	if len(left) > 0 {
		lifecycle.Warnf(ctx, "%s is on %s now, and these volumes of it may still be on %s: %v. They do not go with the VM. "+
			"Take the VM back there, or free them with `pvesm free VOLUME` on that node", j.vm, j.vm.Node, node, left)
	}
}

// closeVolumeRecords ends an update's say over the volumes that it has not freed.
func (s *state) closeVolumeRecords() {
	for slot, kept := range s.record.Kept {
		kept.Leaving = false
		s.record.Kept[slot] = kept
	}
	// The config has what is left as unused disks, which go with the VM.
	listed := func(volume string) bool { return s.vm.Live.SlotOf(volume) != "" && !s.vm.Attaches(volume) }
	s.record.ToFree = slices.DeleteFunc(s.record.ToFree, listed)
	maps.DeleteFunc(s.record.Left, func(volume, _ string) bool { return !s.vm.Attaches(volume) })
}

// readKeptSizes asks the storage, because an unused disk's entry has no size.
func (j *job) readKeptSizes(ctx context.Context) error {
	j.keptSizes = map[string]input.Size{}
	for slot, kept := range j.record.Kept {
		if _, declared := j.spec.Devices[slot]; !declared {
			continue
		}
		volumes, err := j.cluster.Volumes(ctx, j.vm.Node, cluster.StorageOf(kept.Volume), api.Params{"vmid": j.vm.VMID})
		if err != nil {
			return err
		}
		for _, volume := range volumes {
			if cluster.SameVolume(volume.ID, kept.Volume) {
				j.keptSizes[slot] = volume.Size
			}
		}
	}
	return nil
}

// declaredPlace returns the inputs that put a slot's disk where it is.
func (s *state) declaredPlace(slot string) (paths []string) {
	for _, option := range []string{cluster.OptionStorage, cluster.OptionFormat} {
		if setting, declared := s.spec.setting(slot, option); declared && !s.spec.Unmanaged.Touches(setting.Path) && setting.Matches(s.vm.Live) {
			paths = append(paths, setting.Path)
		}
	}
	return paths
}

// askedToMove reports whether this operation is to put a slot's disk where it already is.
// Either an earlier run moved it, or the program follows somebody's change by hand.
func (s *state) askedToMove(slot string) bool {
	return s.purpose == toChange && slices.ContainsFunc(s.declaredPlace(slot), func(path string) bool {
		return s.record.Creating || slices.Contains(s.spec.Changed, path)
	})
}

// deletesData reports whether the program has dropped a slot's disk and asked for its data to go.
func (s *state) deletesData(slot string) bool {
	return s.spec.Policy.DeleteRemovedDisks && s.dropsDisk(slot)
}

// dropsDisk reports whether we added the disk in a slot and the program no longer has a disk of the VM's own there.
func (s *state) dropsDisk(slot string) bool {
	device, declared := s.spec.Devices[slot]
	for path, location := range s.record.Applied {
		if location == slot && !s.spec.Unmanaged.Touches(path) {
			return !declared || device.CD || device.DiskID != ""
		}
	}
	return false
}
