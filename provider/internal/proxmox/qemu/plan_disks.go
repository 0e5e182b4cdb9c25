package qemu

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// sizeStep is the coarsest step that a storage rounds a size up to: an LVM extent.
const sizeStep = 4 * input.MiB

// SameSize reports whether a disk has its declared size, as far as a storage can give it.
func SameSize(declared, actual input.Size) bool {
	return actual >= declared && actual < declared+sizeStep
}

// planFrees is the one place that decides which detached volumes an update frees.
func (p *planner) planFrees() {
	free := func(volume string, loss lifecycle.Loss, loose bool) {
		if !p.Guest.Attaches(volume) {
			p.Add(freeVolume{Loss: loss, volume: volume, loose: loose})
		}
	}
	for _, volume := range p.record.ToFree {
		// In a preview this is what an earlier update left, and 0.1.0 listed dropped disks here too.
		loss := lifecycle.Loss{What: "free " + volume, AskedBy: "the update that left it", Superseded: cluster.IsCloudInitVolume(volume)}
		if snapshot := cluster.SnapshotOf(p.Snapshots, volume); snapshot != "" && !cluster.IsCloudInitVolume(volume) {
			p.Notef("leave %s as it is, since snapshot %q uses it", volume, snapshot)
		} else {
			free(volume, loss, false)
		}
	}
	for _, volume := range input.SortedKeys(p.record.Left) {
		slot, loss := p.record.Left[volume], lifecycle.Loss{What: "free " + volume, AskedBy: "cloudInit", Superseded: true}
		// A script may share our token, so the program must also want the disk where it is.
		if !cluster.IsCloudInitVolume(volume) {
			loss.AskedBy = strings.Join(p.DeclaredPlace(slot), " and ")
		}
		if loss.AskedBy == "" || (cluster.SnapshotOf(p.Snapshots, volume) != "" && !cluster.IsCloudInitVolume(volume)) {
			p.Notef("leave %s as it is, which a move of %s has left behind", volume, slot)
		} else {
			free(volume, loss, false)
		}
	}
	for _, slot := range input.SortedKeys(p.record.Kept) {
		if kept := p.record.Kept[slot]; kept.Leaving && p.DeletesData(slot) {
			p.refuseIfInSnapshot(slot, kept.Volume)
			free(kept.Volume, droppedData(slot, kept.Volume), !p.Written[slot])
		}
	}
}

// droppedData is the loss of a disk that the program has dropped.
func droppedData(slot, volume string) lifecycle.Loss {
	return lifecycle.Loss{What: fmt.Sprintf("delete the data of %s (%s)", slot, volume), AskedBy: pathRemovedDisks}
}

// slotsAtRisk lists the slots whose data goes or stays by an input which preview does not know.
func (s *planInput) slotsAtRisk() (slots []string) {
	choiceUnknown := s.spec.Unknown.Covers(pathRemovedDisks)
	if !s.spec.Policy.DeleteRemovedDisks && !choiceUnknown {
		return nil
	}
	for _, path := range input.SortedKeys(s.record.Applied) {
		slot := s.record.Applied[path]
		if !cluster.IsDrive(slot) || !s.Guest.Live.IsDisk(slot) || !s.Guest.Owns(s.Guest.Live.Volume(slot)) || s.record.Disks[slot] != "" {
			continue
		}
		if s.spec.Unknown.Covers(path+".diskId") || (choiceUnknown && s.DropsDisk(slot)) {
			slots = append(slots, slot)
		}
	}
	return slots
}

func (p *planner) refuseIfInSnapshot(slot, volume string) {
	if snapshot := cluster.SnapshotOf(p.Snapshots, volume); snapshot != "" {
		p.Problems.Addf(cmp.Or(p.spec.Devices[slot].Path, input.JoinPath("disks", slot)), "the data of %s cannot be deleted, "+
			"because snapshot %q uses it. Delete that snapshot first, or set removedDisks: keep", slot, snapshot)
	}
}

// planRemovals takes off the disks that the program has dropped.
func (p *planner) planRemovals() {
	for _, slot := range p.Guest.Live.Keys(p.Guest.Live.IsDisk) {
		// Its removal is pending, and the restart that ends it is followed by the deletion.
		volume := p.Guest.Live.Volume(slot)
		if !p.now.Has(slot) && p.Guest.Owns(volume) && p.record.Disks[slot] == "" && p.DeletesData(slot) {
			p.refuseIfInSnapshot(slot, volume)
			p.laterLosses = append(p.laterLosses, freeVolume{Loss: droppedData(slot, volume), volume: volume})
		}
	}
	for _, slot := range p.now.Keys(p.now.IsDisk) {
		device, volume, diskID := p.spec.Devices[slot], p.now.Volume(slot), p.record.Disks[slot]
		switch {
		case p.spec.Unmanaged.Covers(device.Path+".diskId") && device.Path != "":
			continue
		case p.isCopy(slot) && device.OnCopy != guest.CopyDetach, p.Guest.Owns(volume) && device.Path != "" && device.DiskID == "" && !device.CD:
			continue
		case p.isCopy(slot):
		case diskID != "" && device.Path != "" && p.record.Imported && p.record.Applied[device.Path] == "" && device.DiskID+p.spec.Value(slot, cluster.OptionStorage) == "":
			continue // It came with the import, and the program names nothing in its place.
		case diskID != "" && device.Path != "" && device.DiskID != diskID:
		case diskID != "" && device.DiskID == diskID, !p.DropsDisk(slot):
			continue
		}
		step := removeDisk{slot: slot, volume: volume, own: p.Guest.Owns(volume), running: p.runs && !p.spec.Policy.NeverRestart}
		if step.own && diskID == "" && p.DeletesData(slot) {
			step.then = &freeVolume{Loss: droppedData(slot, volume), volume: volume}
			p.refuseIfInSnapshot(slot, volume)
		}
		p.Add(step)
		p.noteChanged(slot)
		p.takeOff(slot)
		if p.want.IsDisk(slot) || device.Path == "" {
			p.want.Set(cluster.Location{Key: slot}, "")
		}
		if device.Path != "" {
			p.want[slot] = p.newDevice(slot)
		}
	}
	for _, slot := range input.SortedKeys(p.record.Disks) {
		id := p.record.Disks[slot]
		stillThere := cluster.OwnerOf(p.Guest.Volumes()[slot]) == holderVMID(id) || p.isCopy(slot)
		if !stillThere && p.spec.Devices[slot].DiskID != id {
			p.Add(releaseDisk{slot, id})
		}
	}
}

// takeOff notes that a step removes a device, which also takes it out of the boot order.
func (p *planner) takeOff(slot string) {
	delete(p.now, slot)
	for _, c := range []cluster.Config{p.now, p.want} {
		if order := api.SplitList(c.Options("boot")["order"]); slices.Contains(order, slot) && (!c.Has(slot) || p.spec.Value("boot", "order") == "") {
			c.Set(cluster.Location{Key: "boot", Option: "order"}, strings.Join(collections.Without(order, slot), ";"))
		}
	}
}

func (p *planner) noteChanged(slot string) { p.changedSlots = collections.With(p.changedSlots, slot) }

// newDevice is a declared device as it is first written.
func (p *planner) newDevice(slot string) string {
	base := cluster.Config{}
	if carried := p.SetAside[slot]; carried != "" {
		base[slot] = withVolumeOf(cluster.Config{slot: unallocated}, slot, carried)
	}
	return declaredConfig(base, p.spec, &Record{}, nil)[slot]
}

func (p *planner) planDisks() {
	for _, slot := range input.SortedKeys(p.spec.Devices) {
		device := p.spec.Devices[slot]
		switch {
		case !cluster.IsDrive(slot):
		case slot == cloudInitSlot(p.now, p.spec, p.record) && cmp.Or(p.spec.CloudInit.Slot, slot) == slot:
			p.Problems.Addf(device.Path, "%s holds the cloud-init drive. Use another slot, or move that drive with cloudInit.slot", slot)
		case slot == cloudInitSlot(p.now, p.spec, p.record):
			p.plannedApart = append(p.plannedApart, slot) // The cloud-init drive leaves first.
		case device.CD && p.now.IsDisk(slot):
			p.Problems.Addf(device.Path, "%s holds a disk that this program did not add. Use another slot", slot)
		case device.CD:
		case p.now.IsCD(slot) && p.record.Applied[input.JoinPath("cdroms", slot)] != "":
			p.Add(configure{values: cluster.Config{slot: ""}})
			p.takeOff(slot)
			p.want[slot] = p.newDevice(slot)
			p.planNewDisk(slot, device)
		case p.now.IsCD(slot):
			p.Problems.Addf(device.Path, "%s holds a CD drive that this program did not add. Use another slot", slot)
		case p.now.Has(slot) && p.isCopy(slot) && !slices.Contains(p.changedSlots, slot):
		case p.now.Has(slot):
			p.planExistingDisk(slot, device)
		case p.Guest.Live.IsDisk(slot) && p.Guest.IsPending(slot) && device.DiskID == p.record.Disks[slot] && p.staysAsItIs(slot):
			// Its removal is still pending, so the disk never left.
			p.refuseIfAttached(device, p.Guest.Live.Volume(slot))
			p.Add(holdPending{slots: []string{slot}, discard: true})
			p.now[slot] = p.Guest.Live[slot]
			p.want[slot] = declaredConfig(p.now, p.spec, p.record, nil)[slot]
			p.planExistingDisk(slot, device)
		default:
			p.planNewDisk(slot, device)
		}
	}
}

// staysAsItIs reports whether the disk that a slot has for now is the one that the program declares there.
func (p *planner) staysAsItIs(slot string) bool {
	volume, diskID := p.Guest.Live.Volume(slot), p.spec.Devices[slot].DiskID
	return !slices.Contains(p.changedSlots, slot) && (diskID == "" || cluster.OwnerOf(volume) == holderVMID(diskID))
}

// refuseIfAttached keeps a volume from being attached twice, which lets the guest ruin it.
func (p *planner) refuseIfAttached(device guest.Device, volume string) {
	if other := p.now.DriveOf(volume); other != "" {
		p.Problems.Addf(device.Path, "its volume %s is also attached to %s (as %s). Detach it there, or declare it in that slot", volume, p.Guest, other)
	}
}

func (p *planner) planNewDisk(slot string, device guest.Device) {
	o := p.want.Options(slot)
	step := addDisk{slot: slot, options: o, diskID: device.DiskID, image: device.Image, format: p.spec.Value(slot, cluster.OptionFormat),
		storage: p.spec.Value(slot, cluster.OptionStorage), size: cluster.ParseDriveSize(p.spec.Value(slot, cluster.OptionSize))}
	kept, comesBack := p.record.Kept[slot]
	leaves := slot // It is the slot that the disk must leave first, if it is in another.
	switch {
	case p.holders[device.DiskID] != nil:
		volume := p.holders[device.DiskID].volume()
		p.refuseIfAttached(device, volume)
		if p.holders[device.DiskID].volumeGone {
			p.Problems.Addf(device.Path+".diskId", "the Disk's volume %s is not on its storage. %s", volume, noVolumeRemedy)
		}
		leaves = cmp.Or(p.Guest.Live.DriveOf(volume), slot)
	case device.DiskID != "":
	case o["file"] != unallocated:
		step.volume = o["file"]
	case comesBack:
		step.volume = kept.Volume
	case p.CannotCheck(device.Path):
	case cluster.IsFirmware(slot):
		step.storage = cmp.Or(step.storage, p.defaultStorage())
		if step.storage == "" {
			p.Problems.Addf(device.Path, "needs a storage")
		}
	case step.storage == "":
		p.Problems.Addf(device.Path, "a new disk needs a storage. %s", input.Choices("", p.Inventory.StoragesFor(p.Target, "images")))
	case step.size == 0 && step.image == "":
		p.Problems.Addf(device.Path, "a new disk needs a size, such as 20G, or an image")
	}
	p.noteChanged(slot)
	held := func(slot string) bool {
		return p.Guest.Live.Has(slot) && (p.Guest.IsPending(slot) || needsRestart(slot, p.Guest.Live, cluster.Config{}))
	}
	if p.runs && (held(slot) || held(leaves)) {
		// The slot is free only once the guest has let go of what it holds.
		p.offline, p.restartFor = append(p.offline, step), collections.With(p.restartFor, slot)
		return
	}
	p.Add(step)
	if size, ok := p.keptSizes[slot]; ok && step.volume == kept.Volume {
		// What comes back may have to move or grow, or be too large.
		p.want[slot] = withVolumeOf(cluster.Config{slot: kept.Volume + ",size=" + size.String()}, slot, p.want[slot])
		p.now[slot] = p.want[slot]
		p.planExistingDisk(slot, device)
	}
	p.now[slot] = p.want[slot]
}

// defaultStorage is where a small companion volume goes: beside the first disk.
func (p *planner) defaultStorage() string {
	for _, slot := range p.want.Keys(func(key string) bool { return p.want.IsDisk(key) && !cluster.IsFirmware(key) }) {
		if storage := cmp.Or(p.spec.Value(slot, cluster.OptionStorage), cluster.StorageOf(p.now.Volume(slot))); storage != "" {
			return storage
		}
	}
	for _, name := range p.Inventory.StoragesFor(p.Target, "images") {
		if p.Inventory.Storages[p.Target][name].Active {
			return name
		}
	}
	return ""
}

func (p *planner) planExistingDisk(slot string, device guest.Device) {
	volume, actual := p.now.Volume(slot), p.now.Size(slot)
	if device.DiskID != "" {
		switch {
		case cluster.OwnerOf(volume) == holderVMID(device.DiskID):
		case p.Guest.Predicted:
			p.Problems.Addf(device.Path, "the clone gets %s from its template. Use another slot, or detach that disk there", slot)
		default:
			p.Problems.Addf(device.Path, "%s holds %s, which this program did not add. Use another slot, or detach that disk", slot, volume)
		}
		return
	}
	if device.Image != "" && p.Guest.Predicted && p.record.Baseline.IsDisk(slot) {
		p.Problems.Addf(device.Path+".image", "the clone gets %s from its template, so the image would never be read. Use another slot, or drop clone", slot)
	}
	if p.spec.Changed.Covers(device.Path+".image") && !p.spec.Changed.Covers(device.Path) && !p.record.Creating {
		p.Notef("leave %s as it is: an image is read only when its disk is created", slot)
	}
	for _, option := range []string{"efitype", "pre-enrolled-keys", "version", "file"} {
		if s, declared := p.spec.Setting(slot, option); declared && !s.Matches(p.now) {
			p.Problems.Addf(s.Path, "is fixed when %s is made, and a new one would lose its contents. "+
				"If that is what you want, drop it in an update with removedDisks: delete (or remove it by hand), then declare it again", slot)
		}
	}
	move := moveDisk{slot: slot, from: cluster.StorageOf(volume), size: actual, live: p.runs, oldFormat: cluster.FormatOf(volume),
		to: cmp.Or(p.spec.Value(slot, cluster.OptionStorage), cluster.StorageOf(volume)), format: p.spec.Value(slot, cluster.OptionFormat)}
	size := cmp.Or(cluster.ParseDriveSize(p.spec.Value(slot, cluster.OptionSize)), actual)
	moves, grows := move.to != move.from || cmp.Or(move.format, move.oldFormat) != move.oldFormat, size > actual
	if !grows && !SameSize(size, actual) {
		p.Problems.Addf(p.spec.PathOf(slot, cluster.OptionSize), "is %s, but %s already has %s, and disks never shrink. Set it to %s or more",
			size, slot, actual, actual)
	}
	if (!moves && !grows) || !p.mayChangeVolume(slot, volume, moves) {
		return
	}
	if grows && cmp.Or(move.format, move.oldFormat) == "vmdk" && (!moves || move.format != "") {
		p.Problems.Addf(p.spec.PathOf(slot, cluster.OptionSize), "a vmdk disk cannot grow. Set format: qcow2 or raw as well")
	}
	var steps []lifecycle.Step[*job]
	unplugged := !p.Guest.Live.Has(slot) && (p.Guest.IsPending(slot) || needsRestart(slot, p.Guest.Live, p.want))
	offline := p.runs && (unplugged || (moves && p.movesOnlyOffline(move)))
	if p.Guest.IsPending(slot) && p.Guest.Live.Has(slot) && !offline {
		steps = append(steps, holdPending{slots: []string{slot}})
	}
	move.live, move.askedBy = p.runs && !offline, p.spec.PathOf(slot, cluster.OptionStorage)
	if moves {
		steps = append(steps, move)
		p.noteChanged(slot)
	}
	if grows {
		steps = append(steps, growDisk{slot: slot, from: actual, to: size, storage: move.to})
	}
	if offline {
		p.offline, p.restartFor = append(p.offline, steps...), collections.With(p.restartFor, slot)
	} else {
		p.Add(steps...)
	}
}

// mayChangeVolume reports whether a slot's volume can be moved or grown, and records why not.
func (p *planner) mayChangeVolume(slot, volume string, moves bool) bool {
	path, snapshot := p.spec.PathOf(slot, ""), cluster.SnapshotOf(p.Snapshots, volume)
	switch {
	case p.Guest.IsTemplate():
		p.Problems.Addf(path, "the disks of a template can neither move nor grow. Make a new template, with the replaceOnChanges option or `--replace`")
	case cluster.StorageOf(volume) == "":
		p.Problems.Addf(path, "%s is a device of the host (%s), which has no storage or size to change", slot, volume)
	case !p.Guest.Owns(volume):
		p.Problems.Addf(path, "%s belongs to VMID %d, and is neither moved nor grown through another VM. Move it through its owner, "+
			"or detach %s to get a disk of this VM's own there", volume, cluster.OwnerOf(volume), slot)
	case moves && snapshot != "":
		p.Problems.Addf(path, "%s cannot move, because snapshot %q uses it and would stay behind. Delete that snapshot first", slot, snapshot)
	default:
		return true
	}
	return false
}

// movesOnlyOffline reports the moves that Proxmox refuses on a running VM.
func (p *planner) movesOnlyOffline(move moveDisk) bool {
	// These storages do not work with io_uring, which a running drive cannot give up.
	lacksIOUring := func(name string) bool {
		return slices.Contains([]string{"lvm", "cifs"}, p.Inventory.Storages[p.Target][name].Type)
	}
	aio := p.Guest.Live.Options(move.slot)["aio"]
	return move.slot == "tpmstate0" || (lacksIOUring(move.to) && (aio == "io_uring" || (aio == "" && !lacksIOUring(move.from) && !p.Version9)))
}
