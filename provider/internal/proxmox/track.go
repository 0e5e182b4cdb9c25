package proxmox

import (
	"context"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// trackVolumes accounts for every volume that has left its slot since the record last saw the
// VM. It works from what is observed, so it also accounts for the work of a run that was killed.
func (s *situation) trackVolumes() {
	vm, record, now := s.vm, s.record, s.vm.Volumes()
	for slot, before := range record.Volumes {
		if !vm.owns(before) || sameVolume(before, now[slot]) {
			continue
		}
		key := vm.Live.slotOf(before)
		switch replaced := now[slot] != ""; {
		case key != "" && !isUnused(key):
		case isCloudInitVolume(before), replaced && s.moved[slot], vm.Live["name"] == placeholderName:
			record.Garbage = with(record.Garbage, before)
		case key == "" || hasVolume(record.Garbage, before):
		case s.deletesData(slot):
			record.Garbage = with(record.Garbage, before)
		case !replaced || s.spec.Devices[slot].DiskID != "":
			record.Kept[slot] = Kept{before, key}
		}
	}
	record.Volumes = now

	for slot, kept := range record.Kept {
		switch key := vm.Live.slotOf(kept.Volume); {
		case !isUnused(key):
			delete(record.Kept, slot)
		case s.deletesData(slot):
			// A refresh saw the disk leave before any update had finished with it, and could only keep it.
			record.Garbage = with(record.Garbage, kept.Volume)
			delete(record.Kept, slot)
		default:
			record.Kept[slot] = Kept{kept.Volume, key}
		}
	}
	// A volume that is in use again, or whose name is, must never be freed.
	inUse := vm.effective()
	record.Garbage = slices.DeleteFunc(record.Garbage, func(volume string) bool {
		key := inUse.slotOf(volume)
		return key != "" && !isUnused(key)
	})
	for slot, device := range s.spec.Devices {
		if device.DiskID != "" && ownerOf(now[slot]) == holderVMID(device.DiskID) && record.Disks[slot] == "" {
			record.Disks[slot] = device.DiskID
		}
	}
}

// readKeptSizes asks the storage, because an unused disk's entry has no size.
func (j *job) readKeptSizes(ctx context.Context) error {
	j.keptSizes = map[string]lifecycle.Size{}
	for slot, kept := range j.record.Kept {
		if _, declared := j.spec.Devices[slot]; !declared {
			continue
		}
		volumes, err := j.volumes(ctx, j.vm.Node, storageOf(kept.Volume), params{"vmid": j.vm.VMID})
		if err != nil {
			return err
		}
		for _, volume := range volumes {
			if sameVolume(volume.ID, kept.Volume) {
				j.keptSizes[slot] = volume.Size
			}
		}
	}
	return nil
}

// declaredPlace returns the inputs that put a slot's disk where it is.
func (s *situation) declaredPlace(slot string) (paths []string) {
	for _, option := range []string{OptionStorage, OptionFormat} {
		if setting, declared := s.spec.setting(slot, option); declared && !s.spec.HandsOff.Touches(setting.Path) && setting.Matches(s.vm.Live) {
			paths = append(paths, setting.Path)
		}
	}
	return paths
}

// askedToMove reports whether this operation is to put a slot's disk where it already is.
// Either an earlier run moved it, or the program follows somebody's change by hand.
func (s *situation) askedToMove(slot string) bool {
	return slices.ContainsFunc(s.declaredPlace(slot), func(path string) bool {
		return s.record.Creating || slices.Contains(s.spec.Fresh, path)
	})
}

// deletesData reports whether the program has dropped a slot's disk and asked for its data to go.
func (s *situation) deletesData(slot string) bool {
	return s.spec.Policy.DeleteRemovedDisks && s.dropsDisk(slot)
}

// dropsDisk reports whether we added the disk in a slot and the program no longer has a disk of the VM's own there.
func (s *situation) dropsDisk(slot string) bool {
	device, declared := s.spec.Devices[slot]
	for path, location := range s.record.Applied {
		if location == slot && !s.spec.HandsOff.Touches(path) {
			return !declared || device.CD || device.DiskID != ""
		}
	}
	return false
}
