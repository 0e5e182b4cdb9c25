package lxc

import (
	"cmp"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// defaultRootSize is the server's.
const defaultRootSize = 4 * input.GiB

// planFrees frees the volumes that a move has superseded, and those of dropped mounts if the program asks for that.
func (p *planner) planFrees() {
	first := len(p.Steps)
	p.losses().FreeUseless()
	p.losses().FreeDropped()
	for _, step := range p.Steps[first:] {
		if free, frees := step.(guest.FreeVolume[*job]); frees && p.Guest.Live.SlotOf(free.Volume) != "" {
			p.guarded = append(p.guarded, free.Volume)
		}
	}
}

// planRemovals takes off the mount points that the program has dropped. A running container keeps them until it stops.
func (p *planner) planRemovals() {
	live := p.Guest.Live
	for _, slot := range live.Keys(func(key string) bool { return cluster.IsDrive(key) && p.mustLeave(key) }) {
		step := removeMount{slot: slot, volume: live.Volume(slot), own: p.Guest.Owns(live.Volume(slot))}
		switch {
		case step.own && p.DeletesData(slot):
			step.deletes = true
			p.planLoss(slot, step.volume)
		case step.own:
			p.losses().NoteKeptWithoutBackup(slot)
		}
		if p.now.Has(slot) || !p.Guest.IsRunning() {
			p.Add(step)
			p.guarded = append(p.guarded, slot)
		}
		p.noteChanged(slot)
		delete(p.now, slot)
		p.want.Set(cluster.Location{Key: slot}, p.declare(cluster.Config{}, nil)[slot])
	}
}

// planStays calls off the pending removal of each mount point that the program has. It comes before a migration, whose shutdown would apply that.
func (p *planner) planStays() {
	for _, slot := range p.spec.Disks() {
		if !p.now.Has(slot) && p.Guest.Live.Has(slot) && !p.mustLeave(slot) {
			p.Add(revert{slot})
			p.now[slot] = p.Guest.Live[slot]
			p.want[slot] = p.declare(p.now, nil)[slot]
		}
	}
}

// mustLeave reports whether the program has dropped what a slot has for now, or wants the other kind of mount there.
func (p *planner) mustLeave(slot string) bool {
	device, declared := p.spec.Devices[slot]
	switch {
	case slot == cluster.RootFS:
		return false
	case !declared:
		return p.DropsDisk(slot)
	case p.spec.Unmanaged.Covers(device.Path + ".hostPath"):
		return false
	case isBind(p.Guest.Live, slot):
		return device.IsOwnDisk() && p.record.Applied[device.Path] != ""
	}
	return p.DropsDisk(slot)
}

// planLoss prepares for deleting the data of a mount once that has left.
func (p *planner) planLoss(slot, volume string) {
	p.losses().RefuseIfInSnapshot(slot, volume)
	// A copy that this operation has just made holds nothing but its origin's data.
	if !p.Allocated && (!p.runs || p.mayRestart()) {
		p.losses().BackUpFirst(slot)
	}
	p.guarded = append(p.guarded, slot)
	p.laterLosses = append(p.laterLosses, guest.FreeVolume[*job]{Loss: guest.DroppedData(slot, volume), Volume: volume})
}

func (p *planner) noteChanged(slot string) { p.changedSlots = collections.With(p.changedSlots, slot) }

func (p *planner) planMounts() {
	if _, declared := p.spec.Devices[cluster.RootFS]; !declared && !p.now.Has(cluster.RootFS) && p.Guest.Predicted && p.spec.unpacks() {
		p.want[cluster.RootFS] = unallocated
		p.planNewMount(cluster.RootFS)
	}
	for _, slot := range p.spec.Disks() {
		if p.now.Has(slot) {
			p.planExistingMount(slot)
		} else {
			p.planNewMount(slot)
		}
	}
}

func (p *planner) planNewMount(slot string) {
	path := input.JoinPath("disks", slot)
	step := addMount{slot: slot, options: p.want.Options(slot), volume: p.spec.Devices[slot].Volume}
	kept, comesBack := p.record.Kept[slot]
	switch {
	case step.volume != "":
	case comesBack && !p.spec.Unknown.Covers(path+".hostPath"):
		step.volume = kept.Volume
	default:
		p.completeNewMount(&step, path)
	}
	if slot != cluster.RootFS && step.options["mp"] == "" && !p.CannotCheck(path) {
		p.Problems.Addf(path, "a new mount point needs a path in the container, such as /data")
	}
	p.noteChanged(slot)
	p.guarded = append(p.guarded, slot)
	if p.runs && p.Guest.Live.Has(slot) {
		p.addOffline(slot, step) // The slot is free only once the container has let go of what it holds.
		return
	}
	p.Add(step)
	if size, known := p.KeptSizes[slot]; known && step.volume == kept.Volume {
		// What comes back may have to move or grow, or be too large.
		p.want[slot] = guest.WithVolumeOf(cluster.Config{slot: kept.Volume + ",size=" + size.String()}, slot, p.want[slot])
		p.now[slot] = p.want[slot]
		p.planExistingMount(slot)
	}
}

// completeNewMount sees that a volume which is to be allocated has a storage and a size.
func (p *planner) completeNewMount(step *addMount, path string) {
	size, hasSize := p.spec.Setting(step.slot, cluster.OptionSize)
	step.storage, step.size = p.spec.Value(step.slot, cluster.OptionStorage), cluster.ParseDriveSize(size.Value)
	if step.slot == cluster.RootFS && !hasSize {
		step.size, hasSize = defaultRootSize, true
	}
	switch {
	case p.CannotCheck(path):
		step.storage = ""
	case step.storage == "" && step.slot == cluster.RootFS && p.defaultStorage() != "":
		step.storage = p.defaultStorage()
	case step.storage == "":
		p.Problems.Addf(path, "a new volume needs a storage with the content type rootdir. %s",
			input.Choices("", p.Inventory.StoragesFor(p.Target, cluster.LXC.Content)))
	case !hasSize:
		p.Problems.Addf(path, "a new mount point needs a size, such as 20G, or a hostPath")
	}
}

// defaultStorage is the target's first for containers, and local if it has such a one.
func (p *planner) defaultStorage() string {
	storages := p.Inventory.Storages[p.Target]
	names := slices.DeleteFunc(p.Inventory.StoragesFor(p.Target, cluster.LXC.Content), func(name string) bool { return !storages[name].Active })
	if i := slices.IndexFunc(names, func(name string) bool { return !storages[name].Shared }); i >= 0 {
		return names[i]
	}
	return cmp.Or(names...)
}

// addOffline keeps steps for the time when the container is down, and asks for a restart on a slot's behalf.
func (p *planner) addOffline(slot string, steps ...lifecycle.Step[*job]) {
	p.offline = append(p.offline, steps...)
	p.restartFor = collections.With(p.restartFor, slot)
}

// planExistingMount moves and grows the volume that a slot has.
func (p *planner) planExistingMount(slot string) {
	device, volume, actual := p.spec.Devices[slot], p.now.Volume(slot), p.now.Size(slot)
	if isBind(p.now, slot) || device.Volume != "" {
		p.checkSameKind(slot)
		return
	}
	from := cluster.StorageOf(volume)
	move := moveMount{slot: slot, from: from, to: cmp.Or(p.spec.Value(slot, cluster.OptionStorage), from), size: actual}
	grow := growMount{slot: slot, storage: move.to, from: actual, to: p.declaredSize(slot, actual)}
	moves, grows := move.to != from, grow.to > actual
	if p.Guest.Pending.IsDisk(slot) && p.Guest.Live.Has(slot) && p.Guest.Pending.Size(slot) != actual && !p.now.IsOn(keyProtection) {
		// A resize leaves the old size in a pending change.
		p.Add(configure{values: cluster.Config{slot: p.now[slot]}, routine: true})
	}
	if (!moves && !grows) || !p.mayChangeVolume(slot, volume, moves) {
		return
	}
	var steps []lifecycle.Step[*job]
	if moves && p.Guest.IsPending(slot) && !p.Guest.IsRunning() {
		// A pending change names the volume, and would bring the old one back. Written again, it takes effect.
		steps = append(steps, configure{values: cluster.Config{slot: p.now[slot]}, routine: true})
	}
	if moves {
		steps = append(steps, move)
		p.noteChanged(slot)
	}
	if grows {
		steps = append(steps, grow)
	}
	if moves && p.runs {
		p.addOffline(slot, steps...)
	} else {
		p.Add(steps...)
	}
}

// checkSameKind refuses to put a path of the host in the place of a volume that this program did not add, or the reverse.
func (p *planner) checkSameKind(slot string) {
	device := p.spec.Devices[slot]
	wantsVolume := p.spec.Value(slot, cluster.OptionStorage)+p.spec.Value(slot, cluster.OptionSize) != ""
	if wantsVolume || !isBind(p.now, slot) {
		p.Problems.Addf(device.Path, "%s holds %s, which this program did not add. Use another slot, or list this one in absent first", slot, p.now.Volume(slot))
	}
}

// declaredSize returns the size that a volume is to have, which is its actual one unless it can grow to the declared.
func (p *planner) declaredSize(slot string, actual input.Size) input.Size {
	setting, declared := p.spec.Setting(slot, cluster.OptionSize)
	size := cluster.ParseDriveSize(setting.Value)
	switch {
	case !declared || (cluster.SameSize(size, actual) && (size == 0) == (actual == 0)):
	case actual == 0:
		p.Problems.Addf(setting.Path, "is %s, but %s has no limit, and one could be less than its data. Set it to 0", size, slot)
	case size < actual:
		p.Problems.Addf(setting.Path, "is %s, but %s already has %s, and a volume can neither shrink nor lose its limit. Set it to %[3]s or more", size, slot, actual)
	default:
		return size
	}
	return actual
}

// mayChangeVolume reports whether a slot's volume can be moved or grown, and records why not.
func (p *planner) mayChangeVolume(slot, volume string, moves bool) bool {
	path, snapshot := p.spec.PathOf(slot, ""), cluster.SnapshotOf(p.Snapshots, volume)
	switch {
	case p.Guest.IsTemplate():
		p.Problems.Addf(path, "the volumes of a template can neither move nor grow. Make a new template, with the replaceOnChanges option or `--replace`")
	case !p.Guest.Owns(volume):
		p.Problems.Addf(path, "%s belongs to VMID %d, and is neither moved nor grown through another guest. Change it through its owner", volume, p.Guest.OwnerOf(volume))
	case moves && snapshot != "":
		p.Problems.Addf(path, "%s cannot move, because snapshot %q uses it and would stay behind. Delete that snapshot first", slot, snapshot)
	default:
		return true
	}
	return false
}
