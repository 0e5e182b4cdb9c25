package qemu

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// sizeStep is the coarsest step that a storage rounds a size up to: an LVM extent.
const sizeStep = cluster.CoarsestSizeStep

type freeVolume = guest.FreeVolume[*job]

func (p *planner) losses() guest.LossPlanner[*job] {
	return guest.LossPlanner[*job]{State: p.State, Plan: &p.Plan}
}

// drivePlanner adds the steps for a VM's disks to its plan.
type drivePlanner struct{ *planner }

// planFrees decides which detached volumes an update frees, apart from those of a rebuild.
func (p drivePlanner) planFrees() {
	p.losses().FreeUseless()
	for _, volume := range input.SortedKeys(p.record.Left) {
		slot := p.record.Left[volume]
		loss := lifecycle.Loss{What: "free " + volume, AskedBy: "cloudInit", Superseded: true}
		// A script may share our token, so the program must also want the disk where it is.
		if !cluster.IsCloudInitVolume(volume) {
			loss.AskedBy = strings.Join(p.DeclaredPlace(slot), " and ")
		}
		if loss.AskedBy == "" || (cluster.SnapshotOf(p.Snapshots, volume) != "" && !cluster.IsCloudInitVolume(volume)) {
			p.Notef("leave %s as it is, which a move of %s has left behind", volume, slot)
		} else {
			p.losses().Free(volume, loss, false)
		}
	}
	p.losses().FreeDropped()
}

// planRemovals takes off the disks that the program has dropped.
func (p drivePlanner) planRemovals() {
	p.planPendingRemovals()
	for _, slot := range p.now.Keys(p.now.IsDisk) {
		if p.mustLeave(slot) {
			p.planRemoval(slot)
		}
	}
	for _, slot := range input.SortedKeys(p.record.Disks) {
		id := p.record.Disks[slot]
		stillThere := p.Guest.OwnerOf(p.Guest.Volumes()[slot]) == holderVMID(id) || p.isCopy(slot)
		if !stillThere && p.spec.Devices[slot].DiskID != id {
			p.Add(releaseDisk{slot, id})
		}
	}
}

// planPendingRemovals deletes the data of the disks that leave at the next restart, once that has happened.
func (p drivePlanner) planPendingRemovals() {
	for _, slot := range p.Guest.Live.Keys(p.Guest.Live.IsDisk) {
		volume := p.Guest.Live.Volume(slot)
		if !p.now.Has(slot) && p.Guest.Owns(volume) && !p.record.Borrows(slot) && p.DeletesData(slot) {
			p.losses().RefuseIfInSnapshot(slot, volume)
			if !p.runs || !p.spec.Policy.NeverRestart {
				p.losses().BackUpFirst(slot)
			}
			p.laterLosses = append(p.laterLosses, freeVolume{Loss: guest.DroppedData(slot, volume), Volume: volume})
		}
	}
}

// mustLeave reports whether the program has dropped the disk that a slot has, or wants another there.
func (p drivePlanner) mustLeave(slot string) bool {
	device, declared := p.spec.Devices[slot]
	heldDisk := p.record.Disks[slot]
	switch {
	case declared && p.spec.Unmanaged.Covers(device.Path+".diskId"), declared && p.spec.Unmanaged.Covers(device.Path+".volume"):
		return false
	case declared && p.Guest.Owns(p.now.Volume(slot)) && device.IsOwnDisk():
		return false
	case p.isCopy(slot):
		return device.OnCopy == guest.CopyDetach
	case device.Volume != "":
		return p.yieldsToVolume(slot)
	case !declared || heldDisk == "":
		return p.DropsDisk(slot)
	case p.record.Imported && p.record.Applied[device.Path] == "" && device.DiskID == "" && p.spec.Value(slot, cluster.OptionStorage) == "":
		return false // The Disk came with the import, and the program names nothing in its place.
	}
	return device.DiskID != heldDisk
}

func (p drivePlanner) planRemoval(slot string) {
	volume := p.now.Volume(slot)
	step := removeDisk{slot: slot, volume: volume, own: p.Guest.Owns(volume), running: p.runs && !p.spec.Policy.NeverRestart}
	device, declared := p.spec.Devices[slot]
	step.refilled = declared && !device.CD
	if step.own && !p.record.Borrows(slot) && p.DeletesData(slot) {
		step.then = &freeVolume{Loss: guest.DroppedData(slot, volume), Volume: volume}
		p.losses().RefuseIfInSnapshot(slot, volume)
		step.atOnce = p.isInheritedAndAbsent(slot)
		// A copy that this operation has just made holds nothing but the template's data.
		if !step.atOnce || !p.Allocated {
			p.losses().BackUpFirst(slot)
		}
	} else if step.own {
		p.losses().NoteKeptWithoutBackup(slot)
	}
	p.Add(step)
	p.noteChanged(slot)
	p.takeOff(slot)
	delete(p.want, slot)
	if declared {
		p.want[slot] = p.newDevice(slot)
	}
}

// takeOff notes that a step removes a device, which also takes it out of the boot order.
func (p *planner) takeOff(slot string) {
	delete(p.now, slot)
	for _, c := range []cluster.Config{p.now, p.want} {
		if order := bootOrderOf(c); slices.Contains(order, slot) && (!c.Has(slot) || p.spec.Value("boot", "order") == "") {
			setBootOrder(c, collections.Without(order, slot))
		}
	}
}

func (p *planner) noteChanged(slot string) { p.changedSlots = collections.With(p.changedSlots, slot) }

// newDevice is a declared device as it is first written.
func (p drivePlanner) newDevice(slot string) string {
	base := cluster.Config{}
	if carried := p.SetAside[slot]; carried != "" {
		base[slot] = guest.WithVolumeOf(cluster.Config{slot: unallocated}, slot, carried)
	}
	return declaredConfig(base, p.spec, &Record{}, nil)[slot]
}

func (p drivePlanner) planDisks() {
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
		case slices.Contains(p.rebuilding, slot): // The new disk is made as it is declared.
		case p.now.Has(slot):
			p.planExistingDisk(slot, device)
		case p.Guest.Live.IsDisk(slot) && p.Guest.IsPending(slot) && p.staysAsItIs(slot):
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
func (p drivePlanner) staysAsItIs(slot string) bool {
	volume, diskID := p.Guest.Live.Volume(slot), p.spec.Devices[slot].DiskID
	if existing := p.spec.Devices[slot].Volume; diskID != p.record.Disks[slot] || (existing != "" && !cluster.SameVolume(volume, existing)) {
		return false
	}
	return !slices.Contains(p.changedSlots, slot) && (diskID == "" || p.Guest.OwnerOf(volume) == holderVMID(diskID))
}

// refuseIfAttached keeps a volume from being attached twice, which lets the guest ruin it.
func (p drivePlanner) refuseIfAttached(device guest.Device, volume string) {
	if other := p.now.DriveOf(volume); other != "" {
		p.Problems.Addf(device.Path, "its volume %s is also attached to %s (as %s). Detach it there, or declare it in that slot", volume, p.Guest, other)
	}
}

func (p drivePlanner) planNewDisk(slot string, device guest.Device) {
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
	case device.Volume != "":
		step.volume = device.Volume
		p.refuseIfAttached(device, step.volume)
		leaves = cmp.Or(p.Guest.Live.DriveOf(step.volume), slot)
	case o["file"] != unallocated:
		step.volume = o["file"]
	case comesBack && !p.spec.Unknown.Covers(device.Path+".volume"):
		step.volume = kept.Volume
	default:
		p.completeNewDisk(&step, device)
	}
	p.noteChanged(slot)
	held := func(slot string) bool {
		return p.Guest.Live.Has(slot) && (p.Guest.IsPending(slot) || needsRestart(slot, p.Guest.Live, cluster.Config{}))
	}
	if p.runs && (held(slot) || held(leaves)) {
		// The slot is free only once the guest has let go of what it holds.
		p.addOffline(slot, step)
		return
	}
	p.Add(step)
	if size, ok := p.KeptSizes[slot]; ok && step.volume == kept.Volume {
		// What comes back may have to move or grow, or be too large.
		p.want[slot] = guest.WithVolumeOf(cluster.Config{slot: kept.Volume + ",size=" + size.String()}, slot, p.want[slot])
		p.now[slot] = p.want[slot]
		p.planExistingDisk(slot, device)
	}
	p.now[slot] = p.want[slot]
}

// completeNewDisk sees that a disk which is to be allocated has a storage and a size.
func (p drivePlanner) completeNewDisk(step *addDisk, device guest.Device) {
	switch {
	case p.CannotCheck(device.Path):
	case cluster.IsFirmware(step.slot):
		step.storage = cmp.Or(step.storage, p.defaultStorage())
		if step.storage == "" {
			p.Problems.Addf(device.Path, "needs a storage")
		}
	case step.storage == "":
		p.Problems.Addf(device.Path, "a new disk needs a storage. %s", input.Choices("", p.Inventory.StoragesFor(p.Target, "images")))
	case step.size == 0 && step.image == "":
		p.Problems.Addf(device.Path, "a new disk needs a size, such as 20G, or an image")
	}
}

// defaultStorage is where a small companion volume goes: beside the first disk, unless that is an existing volume or a LUN.
func (p *planner) defaultStorage() string {
	storages := p.Inventory.Storages[p.Target]
	for _, slot := range p.want.Keys(func(key string) bool { return p.want.IsDisk(key) && !cluster.IsFirmware(key) }) {
		if storage := cmp.Or(p.spec.Value(slot, cluster.OptionStorage), cluster.StorageOf(p.now.Volume(slot))); storage != "" &&
			p.spec.Devices[slot].Volume == "" && !storages[storage].Traits().OnlyLUNs {
			return storage
		}
	}
	for _, name := range p.Inventory.StoragesFor(p.Target, "images") {
		if storages[name].Active && !storages[name].Traits().OnlyLUNs {
			return name
		}
	}
	return ""
}

// planExistingDisk moves and grows the disk that a slot has.
func (p drivePlanner) planExistingDisk(slot string, device guest.Device) {
	if device.DiskID != "" {
		p.checkHoldsDisk(slot, device)
		return
	}
	if device.Volume != "" {
		p.checkHoldsVolume(slot)
		return
	}
	p.checkFixedAtCreation(slot, device)
	volume, actual := p.now.Volume(slot), p.now.Size(slot)
	from := cluster.StorageOf(volume)
	move := moveDisk{
		slot: slot, from: from, to: cmp.Or(p.spec.Value(slot, cluster.OptionStorage), from),
		oldFormat: cluster.FormatOf(volume), format: p.spec.Value(slot, cluster.OptionFormat),
		size: actual, askedBy: p.spec.PathOf(slot, cluster.OptionStorage),
	}
	size := cmp.Or(cluster.ParseDriveSize(p.spec.Value(slot, cluster.OptionSize)), actual)
	moves, grows := move.changesAnything(), size > actual
	if !grows && !cluster.SameSize(size, actual) {
		p.Problems.Addf(p.spec.PathOf(slot, cluster.OptionSize), "is %s, but %s already has %s, and disks never shrink. Set it to %s or more",
			size, slot, actual, actual)
	}
	if (!moves && !grows) || !p.mayChangeVolume(slot, volume, moves) {
		return
	}
	if grows && cmp.Or(move.format, move.oldFormat) == "vmdk" && (!moves || move.format != "") {
		p.Problems.Addf(p.spec.PathOf(slot, cluster.OptionSize), "a vmdk disk cannot grow. Set format: qcow2 or raw as well")
	}
	p.planMoveAndGrowth(move, size)
}

// planMoveAndGrowth does both while the VM runs if it can, and otherwise during its restart.
func (p drivePlanner) planMoveAndGrowth(move moveDisk, size input.Size) {
	slot, vm := move.slot, p.Guest
	notPluggedIn := !vm.Live.Has(slot) && (vm.IsPending(slot) || needsRestart(slot, vm.Live, p.want))
	rules := newMoveRules(move, vm, p.Inventory.Storages[p.Target], p.Version9)
	offline := p.runs && (notPluggedIn || (move.changesAnything() && rules.whyNotLive() != ""))
	move.live = p.runs && !offline

	var steps []lifecycle.Step[*job]
	if vm.IsPending(slot) && vm.Live.Has(slot) && !offline {
		steps = append(steps, holdPending{slots: []string{slot}})
	}
	if move.changesAnything() {
		p.Problems.Check(p.spec.PathOf(slot, cluster.OptionSize), rules.checkDeclaredSize(cluster.ParseDriveSize(p.spec.Value(slot, cluster.OptionSize))))
		if move.live && rules.sizeOfCopy() > move.size {
			steps = append(steps, growDisk{slot: slot, from: move.size, to: rules.sizeOfCopy(), storage: move.from})
			move.size = rules.sizeOfCopy()
		}
		steps = append(steps, move)
		p.noteChanged(slot)
	}
	if size > move.size {
		steps = append(steps, growDisk{slot: slot, from: move.size, to: size, storage: move.to})
	}
	if offline {
		p.addOffline(slot, steps...)
	} else {
		p.Add(steps...)
	}
}

// checkHoldsDisk refuses a slot that is declared for a Disk and has another volume.
func (p drivePlanner) checkHoldsDisk(slot string, device guest.Device) {
	if volume := p.now.Volume(slot); p.Guest.OwnerOf(volume) != holderVMID(device.DiskID) {
		p.refuseTakenSlot(slot, device)
	}
}

func (p drivePlanner) refuseTakenSlot(slot string, device guest.Device) {
	if p.IsRestoring() {
		p.Problems.Addf(device.Path, "the VM gets %s from its backup, as a disk of its own. Use another slot, and list this one in absent", slot)
		return
	}
	if p.Guest.Predicted {
		p.Problems.Addf(device.Path, "the clone gets %s from its template. Use another slot, or detach that disk there", slot)
		return
	}
	p.Problems.Addf(device.Path, "%s holds %s, which this program did not add. Use another slot, or detach that disk", slot, p.now.Volume(slot))
}

// checkFixedAtCreation deals with the inputs that count only when a disk is made.
func (p drivePlanner) checkFixedAtCreation(slot string, device guest.Device) {
	if inherited := device.Image != "" && p.Guest.Predicted && p.record.Baseline.IsDisk(slot); inherited && p.IsRestoring() {
		p.Problems.Addf(device.Path+".image", "the VM gets %s from its backup, so the image would never be read. Drop it", slot)
	} else if inherited {
		p.Problems.Addf(device.Path+".image", "the clone gets %s from its template, so the image would never be read. Use another slot, or drop clone", slot)
	}
	if p.spec.Changed.Covers(device.Path+".image") && !p.spec.Changed.Covers(device.Path) && !p.record.Creating {
		p.noteImageNotRead(slot)
	}
	for _, option := range []string{"efitype", "pre-enrolled-keys", "version", "file"} {
		if s, declared := p.spec.Setting(slot, option); declared && !s.Matches(p.now) {
			p.Problems.Addf(s.Path, "is fixed when %s is made, and a new one would lose its contents. "+
				"If that is what you want, drop it in an update with removedDisks: delete (or remove it by hand), then declare it again", slot)
		}
	}
}

// mayChangeVolume reports whether a slot's volume can be moved or grown, and records why not.
func (p drivePlanner) mayChangeVolume(slot, volume string, moves bool) bool {
	path, snapshot := p.spec.PathOf(slot, ""), cluster.SnapshotOf(p.Snapshots, volume)
	switch {
	case p.Guest.IsTemplate():
		p.Problems.Addf(path, "the disks of a template can neither move nor grow. Make a new template, with the replaceOnChanges option or `--replace`")
	case cluster.StorageOf(volume) == "":
		p.Problems.Addf(path, "%s is a device of the host (%s), which has no storage or size to change", slot, volume)
	case !p.Guest.Owns(volume) && (p.record.Existing[slot] != "" || p.Inventory.Storages[p.Guest.Node][cluster.StorageOf(volume)].Traits().OnlyLUNs):
		p.Problems.Addf(path, "%s is an existing volume, and is neither moved nor grown. Declare it with volume, "+
			"or detach %s first to get a disk of this VM's own there", volume, slot)
	case !p.Guest.Owns(volume):
		p.Problems.Addf(path, "%s of %s belongs to VMID %d, and is neither moved nor grown through another VM. Move it through its owner, "+
			"or detach %s to get a disk of this VM's own there", volume, p.Guest, p.Guest.OwnerOf(volume), slot)
	case moves && snapshot != "":
		p.Problems.Addf(path, "%s cannot move, because snapshot %q uses it and would stay behind. Delete that snapshot first", slot, snapshot)
	default:
		return true
	}
	return false
}
