package guest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// TrackVolumes notes where every volume is that has left its slot since the record last saw the guest. It works from
// what is observed, so it also sees the work of a run that was killed. It never marks a volume for deletion.
func (s *State) TrackVolumes() {
	guest, record := s.Guest, s.record
	now := guest.Volumes()
	if guest.Live["name"] == placeholderName {
		return // It stands in for a guest that is gone, whose volumes the record must go on listing.
	}
	for slot, before := range record.Volumes {
		if !guest.Owns(before) || guest.Attaches(before) {
			continue
		}
		if !guest.Owns(now[slot]) && cluster.IsUnused(guest.Live.SlotOf(before)) {
			record.ToFree = collections.Without(record.ToFree, before) // It was detached, and no move has superseded it.
		}
		_, isLeft := record.Left[before]
		switch key := guest.Live.SlotOf(before); {
		case cluster.IsCloudInitVolume(before):
			record.Left[before] = slot
		case key == "" || isLeft || cluster.HasVolume(record.ToFree, before):
		case !guest.Owns(now[slot]):
			// A copy in the slot of a Disk or an existing volume was never declared, so removedDisks does not apply to it.
			isCopy := record.Borrows(slot) || (s.IsRestoring() && s.Spec.Devices[slot].DiskID != "")
			record.Kept[slot] = Kept{Volume: before, Key: key, Leaving: !isCopy && !s.wasRescued(slot)}
		}
	}
	record.Volumes = now
	for slot, kept := range record.Kept {
		kept.Key = guest.Live.SlotOf(kept.Volume)
		record.Kept[slot] = kept
		if !cluster.IsUnused(kept.Key) {
			delete(record.Kept, slot)
		}
	}
	// A volume that is in use again, or whose name is, must never be freed.
	inUse := guest.Effective()
	record.ToFree = slices.DeleteFunc(record.ToFree, func(volume string) bool { return inUse.DriveOf(volume) != "" })
	maps.DeleteFunc(record.Left, func(volume, _ string) bool { return inUse.DriveOf(volume) != "" })
}

// CloseVolumeRecords is called at the end of an update. No later update frees the volumes that this one has left.
func (s *State) CloseVolumeRecords() {
	for slot, kept := range s.record.Kept {
		kept.Leaving = false
		s.record.Kept[slot] = kept
	}
	// The config has what is left as unused disks, which go with the guest.
	listed := func(volume string) bool { return s.Guest.Live.SlotOf(volume) != "" && !s.Guest.Attaches(volume) }
	s.record.ToFree = slices.DeleteFunc(s.record.ToFree, listed)
	maps.DeleteFunc(s.record.Left, func(volume, _ string) bool { return !s.Guest.Attaches(volume) })
}

// DeclaredPlace returns the inputs that put a slot's disk where it is.
func (s *State) DeclaredPlace(slot string) (paths []string) {
	for _, option := range []string{cluster.OptionStorage, cluster.OptionFormat} {
		if setting, declared := s.Spec.Setting(slot, option); declared && !s.Spec.Unmanaged.Touches(setting.Path) && setting.Matches(s.Guest.Live) {
			paths = append(paths, setting.Path)
		}
	}
	return paths
}

// AskedToMove reports whether this operation is to put a slot's disk where it already is.
// Either an earlier run moved it, or the program follows somebody's change by hand.
func (s *State) AskedToMove(slot string) bool {
	return s.Purpose == toChange && slices.ContainsFunc(s.DeclaredPlace(slot), func(path string) bool {
		return s.record.Creating || slices.Contains(s.Spec.Changed, path)
	})
}

// DeletesData reports whether the program has dropped a slot's disk and asked for its data to go.
func (s *State) DeletesData(slot string) bool {
	return s.Spec.Policy.DeleteRemovedDisks && s.DropsDisk(slot)
}

// DropsDisk reports whether we added the disk in a slot and the program no longer has a disk of the guest's own there.
// A forbidden slot counts, whoever filled it.
func (s *State) DropsDisk(slot string) bool {
	if s.Spec.IsAbsent(slot) {
		return true
	}
	device, declared := s.Spec.Devices[slot]
	for path, location := range s.record.Applied {
		if location == slot && !s.Spec.Unmanaged.Touches(path) {
			return !declared || !device.IsOwnDisk()
		}
	}
	return false
}

// warnOfUnlistedVolumes tells of the volumes that the config has lost without freeing them, as a rollback does with a pending disk.
// The record is about to forget them.
func (j *Job) warnOfUnlistedVolumes(ctx context.Context) {
	var lost []string
	for _, volume := range j.record.Volumes {
		_, isLeft := j.record.Left[volume]
		accounted := isLeft || cluster.HasVolume(j.record.ToFree, volume) || cluster.IsCloudInitVolume(volume) || j.Purpose == toDestroy
		if j.Guest.Owns(volume) && !accounted && !cluster.HasVolume(j.Guest.OwnVolumes(), volume) {
			lost = append(lost, volume)
		}
	}
	orphans, _ := j.cluster.ExistingVolumes(ctx, j.Guest.Node, j.Guest.VMID, lost) // getOrphanedVolumes finds what cannot be asked now.
	tool := "qm disk"
	if j.Guest.Kind.IsContainer {
		tool = j.Guest.Kind.Command
	}
	for _, volume := range orphans {
		lifecycle.Warnf(ctx, "%s has left the config of %s, and still exists. Unless a snapshot uses it, "+
			"`%s rescan --vmid %d` lists it as an unused disk again, which goes with the %s", volume, j.Guest, tool, j.Guest.VMID, j.manager.noun())
	}
}

// warnOfVolumesLeftOn tells of the local volumes that have not followed the guest from a node, as when HA recovers it elsewhere.
func (j *Job) warnOfVolumesLeftOn(ctx context.Context, node string, volumes []string) {
	inv, err := j.cluster.Inventory(ctx)
	if err != nil || inv.Nodes[node].Name == "" {
		return
	}
	local := slices.DeleteFunc(volumes, func(volume string) bool { return inv.SharesFiles(cluster.StorageOf(volume)) })
	left, err := j.cluster.ExistingVolumes(ctx, node, j.Guest.VMID, local)
	if err != nil {
		left = local
	}
	if len(left) > 0 {
		lifecycle.Warnf(ctx, "%s is on %s now, and these volumes of it may still be on %s: %v. They do not go with the %s. "+
			"Take the %[5]s back there, or free them with `pvesm free VOLUME` on that node", j.Guest, j.Guest.Node, node, left, j.manager.noun())
	}
}

// WarnOfOrphanedVolumes tells of the volumes of a guest that is gone, which leaves state now. gone says what has its VMID.
// While another guest has that, nothing named for it can be freed safely.
func (j *Job) WarnOfOrphanedVolumes(ctx context.Context, gone error) {
	left, err := j.manager.orphanedVolumes(ctx, j.record)
	if err != nil {
		lifecycle.Warnf(ctx, "%s is gone, but we could not see whether these volumes of it are: %v (%v)", j.manager.name(j.record.VMID), j.record.OwnVolumes(), err)
	}
	remedy := "`pvesm free VOLUME` removes each"
	if taken, isTaken := errors.AsType[cluster.StrangerError](gone); isTaken && taken.Guest == nil {
		remedy = fmt.Sprintf("They may be the %s's by now, since its volumes get the same names. Look at its config", strings.TrimPrefix(taken.Name, "a "))
	} else if isTaken {
		remedy = fmt.Sprintf("Unless %s uses one, %s", taken.Name, remedy)
		left = slices.DeleteFunc(left, func(volume string) bool { return cluster.HasVolume(taken.Guest.OwnVolumes(), volume) })
	}
	if len(left) > 0 {
		lifecycle.Warnf(ctx, "%s is gone, but these volumes of it are not: %v. %s", j.manager.name(j.record.VMID), left, remedy)
	}
}

// orphanedVolumes lists the volumes of a guest that is gone which still exist.
func (m *Manager) orphanedVolumes(ctx context.Context, record *Record) ([]string, error) {
	inv, err := m.cluster.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	if _, member := inv.Nodes[record.Node]; !member && len(inv.OnlineNodes()) > 0 {
		record.Node = inv.OnlineNodes()[0]
	}
	return m.cluster.ExistingVolumes(ctx, record.Node, record.VMID, record.OwnVolumes())
}
