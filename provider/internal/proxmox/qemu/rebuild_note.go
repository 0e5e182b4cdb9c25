package qemu

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// rebuildNote is the [cluster.MarkRebuild] of a VM. It only names volumes: the VM's config shows how far the rebuild has come.
type rebuildNote struct {
	// VMID keeps a copy of the VM from acting on the note.
	VMID int `json:"vmid"`
	// Node is where the volumes have these names.
	Node  string                 `json:"node"`
	Disks map[string]rebuiltDisk `json:"disks"`
}

type rebuiltDisk struct {
	Origin originID `json:"origin"`
	// Key is the unusedN under which the VM gets the new volume.
	Key string `json:"key"`
	// Old and New are empty until the VM has all its new volumes.
	Old string `json:"old,omitempty"`
	New string `json:"new,omitempty"`
}

// rebuildStage says how far a rebuild has come.
type rebuildStage int

const (
	notRebuilding rebuildStage = iota
	// copying lasts until the VM has every new volume as an unused disk.
	copying
	// copied is a VM that has its old disks in their slots.
	copied
	// swapped is a VM that has a new disk in a slot, and can still go back.
	swapped
	// rebuilt is a VM that has its new disks for good.
	rebuilt
	// derailed is a VM whose disks somebody else has changed, or a copy of a VM that had a note.
	derailed
)

// rebuildStage returns the VM's note, and what its config shows.
func (s *planInput) rebuildStage() (note rebuildNote, stage rebuildStage) {
	mark := s.Guest.Marks[cluster.MarkRebuild]
	switch {
	case mark == "":
		return note, notRebuilding
	case json.Unmarshal([]byte(mark), &note) != nil || note.VMID != s.Guest.VMID || len(note.Disks) == 0:
		return rebuildNote{}, derailed
	case slices.ContainsFunc(slices.Collect(maps.Values(note.Disks)), func(disk rebuiltDisk) bool { return disk.New == "" }):
		return note, copying
	}
	old, fresh := note.slotsByAge(s.Guest)
	canGoBack := !slices.ContainsFunc(fresh, func(slot string) bool { return !s.isSpare(note.Disks[slot].Old) })
	switch {
	case len(old)+len(fresh) < len(note.Disks) || s.mayBeRenamed(note):
		return note, derailed
	case len(fresh) == 0:
		return note, copied
	case len(old) == 0 && (s.rebuild.proven || !canGoBack):
		return note, rebuilt
	case canGoBack:
		return note, swapped
	}
	return note, derailed
}

// slotsByAge lists the slots that have their old volume, and those that have their new one.
func (n rebuildNote) slotsByAge(vm *cluster.Guest) (old, fresh []string) {
	for _, slot := range input.SortedKeys(n.Disks) {
		switch volume := vm.Live.Volume(slot); {
		case cluster.SameVolume(volume, n.Disks[slot].Old):
			old = append(old, slot)
		case cluster.SameVolume(volume, n.Disks[slot].New):
			fresh = append(fresh, slot)
		}
	}
	return old, fresh
}

// mayBeRenamed reports whether a migration may have given the note's names to other volumes.
func (s *planInput) mayBeRenamed(note rebuildNote) bool {
	isLocal := func(volume string) bool {
		return s.Inventory == nil || !s.Inventory.SharesFiles(cluster.StorageOf(volume))
	}
	return note.Node != s.Guest.Node && slices.ContainsFunc(slices.Collect(maps.Values(note.Disks)), func(disk rebuiltDisk) bool {
		return isLocal(disk.Old) || isLocal(disk.New)
	})
}

// isSpare reports an unused disk of the VM's own that is no kept one. Whoever may edit the notes can name any volume there.
func (s *planInput) isSpare(volume string) bool {
	isKept := false
	for _, kept := range s.record.Kept {
		isKept = isKept || cluster.SameVolume(kept.Volume, volume)
	}
	return cluster.IsUnused(s.Guest.Live.SlotOf(volume)) && s.Guest.Owns(volume) && !s.Guest.Attaches(volume) && !isKept
}

// spareVolumes returns, by slot, the volumes of a rebuild that are in no slot.
func (s *planInput) spareVolumes(note rebuildNote) map[string]string {
	spare := map[string]string{}
	for slot, disk := range note.Disks {
		candidates := []string{disk.Old, disk.New}
		if disk.New == "" {
			candidates = []string{s.Guest.Live.Volume(disk.Key)}
		}
		if i := slices.IndexFunc(candidates, s.isSpare); i >= 0 {
			spare[slot] = candidates[i]
		}
	}
	return spare
}

// trackRebuild brings the record's origins up to date, also with the work of a killed run.
func (s *planInput) trackRebuild() {
	maps.DeleteFunc(s.record.Origins, func(key string, _ originID) bool {
		_, isKept := s.record.Kept[key]
		return key != pathClone && !isKept && s.Guest.Volumes()[key] == ""
	})
	note, stage := s.rebuildStage()
	if stage == rebuilt {
		for slot, disk := range note.Disks {
			s.record.Origins[slot] = disk.Origin
			if disk.Origin.isClone() {
				s.record.Origins[pathClone] = disk.Origin
			}
		}
	}
	// A safety backup does not have to hold what the rebuild would have freed.
	if s.IsBeingDestroyed() && stage != derailed {
		for _, volume := range s.spareVolumes(note) {
			s.record.ToFree = collections.With(s.record.ToFree, volume)
		}
	}
}

// lastUnusedKey is the server's limit. It fills these keys from the first on, so we take them from the last.
const lastUnusedKey = 255

// newRebuildNote is the note with which a rebuild begins.
func (s *planInput) newRebuildNote(outdated map[string]originID) rebuildNote {
	note, number := rebuildNote{VMID: s.Guest.VMID, Node: s.Guest.Node, Disks: map[string]rebuiltDisk{}}, lastUnusedKey
	for _, slot := range input.SortedKeys(outdated) {
		for s.Guest.Live.Has(fmt.Sprint("unused", number)) {
			number--
		}
		note.Disks[slot] = rebuiltDisk{Origin: outdated[slot], Key: fmt.Sprint("unused", number)}
		number--
	}
	return note
}

// withVolumes completes the note of a VM that has all its new volumes.
func (n rebuildNote) withVolumes(vm *cluster.Guest) rebuildNote {
	n.Node, n.Disks = vm.Node, maps.Clone(n.Disks)
	for slot, disk := range n.Disks {
		disk.Old, disk.New = vm.Live.Volume(slot), vm.Live.Volume(disk.Key)
		n.Disks[slot] = disk
	}
	return n
}

// writeRebuildNote is the step that writes the note. A rebuild cannot go without it, so a refusal is an error.
type writeRebuildNote struct {
	note rebuildNote
	// begins is set for the first note of a rebuild.
	begins bool
}

func (s writeRebuildNote) String() string {
	if s.begins {
		return "note that a rebuild begins"
	}
	return "note the old and the new volumes"
}

func (writeRebuildNote) Routine() bool { return true }

func (s writeRebuildNote) Apply(ctx context.Context, j *job) error {
	text, err := json.Marshal(s.note)
	if err != nil {
		return err
	}
	if s.begins {
		j.rebuild = rebuildProgress{template: j.rebuild.template, begun: true}
	}
	vm := *j.Guest
	vm.Marks = collections.CopyMap(vm.Marks)
	vm.Marks[cluster.MarkRebuild] = string(text)
	return j.cluster.VMs.Write(ctx, &vm, cluster.Config{"description": vm.Live["description"]}, nil)
}
