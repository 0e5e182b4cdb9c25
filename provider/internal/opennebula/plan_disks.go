package opennebula

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// The values of markDevice on a disk.
const (
	// ownDisk lives and dies with the VM.
	ownDisk = "own"
	// borrowedDisk is a Disk resource.
	borrowedDisk = "borrowed"
)

// A diskPlanner plans a VM's disks, and what becomes of the data of those that are dropped.
type diskPlanner struct {
	facts
	draft *draft
}

// planDisks puts all detaches first, so that a Disk can change its target.
func (p diskPlanner) planDisks() {
	have := p.vm.disks()
	for _, target := range input.SortedKeys(have) {
		if p.isMisplaced(target, have[target]) {
			p.planRemoval(target, have[target])
		}
	}
	for _, target := range droppedSlots(p.record, p.spec, "disks", p.spec.Disks) {
		p.planDroppedDisk(target, have[target])
		p.planKeptDeletion(target)
	}
	targets := slices.DeleteFunc(input.SortedKeys(p.spec.Disks), func(target string) bool { return p.spec.leavesAlone(diskPath(target)) })
	for _, target := range targets {
		if p.stays(target) && p.mustSwap(target, have[target]) {
			p.vacate(target, have[target])
		}
		if p.wantsDisk(target) && !p.stays(target) {
			p.planKeptDeletion(target)
		}
	}
	for _, target := range targets {
		if p.stays(target) {
			p.planResize(target, have[target])
			continue
		}
		steps := p.planNewDisk(target, p.spec.Disks[target])
		if p.attachesWhileOff(target) {
			p.draft.whileOff(target, steps...)
		} else {
			p.draft.devices = append(p.draft.devices, steps...)
		}
	}
	p.draft.Notes = append(p.draft.Notes, p.orphanedDevices()...)
}

// stays reports whether target has a disk that the plan leaves there.
func (p diskPlanner) stays(target string) bool {
	return p.draft.removed[target] == notRemoved && p.vm.disks()[target] != nil
}

func (f facts) wantsDisk(target string) bool {
	return f.spec.Disks[target].DiskID != "" || f.spec.Unknown.Covers(diskPath(target, "diskId"))
}

// isDisk reports whether an attached disk is the image of a diskId.
func (f facts) isDisk(diskID string, disk *element) bool {
	if diskID == "" || !persistent(disk) {
		return false
	}
	image, _ := f.catalog.diskImage(diskID, disk.number("IMAGE_ID"))
	return image != nil && image.id() == disk.number("IMAGE_ID")
}

// isBorrowed reports whether an attached disk is a Disk that the program gave to this VM. One that was attached by hand has no mark.
func (f facts) isBorrowed(disk *element) bool {
	for _, diskID := range f.borrowed {
		if f.isDisk(diskID, disk) {
			return true
		}
	}
	return persistent(disk) && disk.text(markDevice) == borrowedDisk
}

// isMisplaced reports whether the disk at target is a Disk that the program declares at another.
func (p diskPlanner) isMisplaced(target string, disk *element) bool {
	for other, want := range p.spec.Disks {
		if other != target && p.isDisk(want.DiskID, disk) && !p.spec.leavesAlone(diskPath(other, "diskId")) && !p.spec.leavesAlone(diskPath(target)) {
			return true
		}
	}
	return false
}

// mustSwap reports whether the program wants another disk at target than the one that is there.
func (p diskPlanner) mustSwap(target string, disk *element) bool {
	want := p.spec.Disks[target]
	path := diskPath(target, "diskId")
	switch {
	case p.spec.Unknown.Covers(path):
		// An id that is not known yet is usually that of a new Disk.
		return !persistent(disk) || disk.text(markDevice) != "" || p.isBorrowed(disk)
	case p.spec.leavesAlone(path):
		return false
	case want.DiskID == "":
		return p.isBorrowed(disk) && slices.Contains(p.record.Devices, diskPath(target)) && want != DiskSpec{}
	}
	if _, err := p.catalog.diskImage(want.DiskID, disk.number("IMAGE_ID")); err != nil && !p.previewed(want.DiskID) {
		p.draft.Problems.Check(path, err)
		return false
	}
	return !p.isDisk(want.DiskID, disk)
}

// vacate frees a target for another disk.
func (p diskPlanner) vacate(target string, disk *element) {
	own := disk.text(markDevice) == ownDisk
	switch {
	case p.isBorrowed(disk), own && (disk.text("IMAGE_ID") != "" || p.asksToDelete(target)):
		p.planRemoval(target, disk)
	case !own && (persistent(disk) || p.borrowed[target] != ""):
		p.draft.Problems.Check(diskPath(target), p.vm.errStandIn(disk))
	default:
		p.draft.Problems.Addf(diskPath(target), "%s already has a disk there, whose data would be lost. Give the Disk another target", p.vm)
	}
}

// errStandIn is for a disk that somebody has put in the place of a Disk, as a restore does. It may hold the latest data.
func (v vm) errStandIn(disk *element) error {
	keep := fmt.Sprintf("give its image, %s, as diskId", disk.text("IMAGE_ID"))
	if disk.text("IMAGE_ID") == "" {
		keep = "declare the target without diskId, and run `pulumi up`"
	} else if !persistent(disk) {
		keep = fmt.Sprintf("save it with `onevm disk-saveas %d %s NAME`, make that image persistent, detach the disk and give NAME as diskId", v.id(), disk.text("DISK_ID"))
	}
	return fmt.Errorf("%s has another disk there than the Disk, and it may hold later data, so nothing was changed. "+
		"To keep that data, %s. To go back to the Disk's, %s", v, keep, v.detachByHand(disk))
}

func (p diskPlanner) planDroppedDisk(target string, disk *element) {
	switch {
	case !p.stays(target):
	case p.isBorrowed(disk):
		p.planRemoval(target, disk)
	case disk.text(markDevice) != ownDisk:
		p.draft.Notef("%s stays attached, since it came with the VM or was attached by hand", target)
	case disk.text("IMAGE_ID") == "" && !p.asksToDelete(target):
		p.draft.Notef("%s stays attached, since OpenNebula can keep a blank disk's data nowhere else. To delete it, "+
			"declare it again, then drop it with removedDisks: delete", target)
	default:
		p.planRemoval(target, disk)
	}
}

// planRemoval takes a disk off the VM. Detaching destroys any but a persistent one, so its data is first saved as an image.
func (p diskPlanner) planRemoval(target string, disk *element) {
	detach := detachDisk{target: target, Loss: lifecycle.Loss{
		What: fmt.Sprintf("detach %s, keeping its data", target), AskedBy: diskPath(target), Superseded: true,
	}}
	switch {
	case strings.EqualFold(disk.text("READONLY"), "YES"):
	case persistent(disk):
		if disk.text("IMAGE") == keptName(p.vm, target) && p.asksToDelete(target) {
			detach.What = "detach " + target
		}
	case p.spec.Policy.DeleteRemovedDisks:
		detach.Loss = lifecycle.Loss{What: fmt.Sprintf("detach %s and delete its data", target), AskedBy: "removedDisks"}
	default:
		p.planSaving(target, disk)
		detach.saved = true
	}
	if detach.saved || onIDE(target) {
		p.draft.removed[target] = removedWhileOff
		p.draft.whileOff(target, detach)
	} else {
		p.draft.removed[target] = removedLive
		p.draft.devices = append(p.draft.devices, detach)
	}
}

// attachesWhileOff reports whether the new disk at target must wait until the VM is off, or for a detach that does.
func (p diskPlanner) attachesWhileOff(target string) bool {
	diskID := p.spec.Disks[target].DiskID
	image, _ := p.catalog.diskImage(diskID, none)
	for other, when := range p.draft.removed {
		if when == removedWhileOff && (other == target || p.isDisk(diskID, p.vm.disks()[other]) || p.exchanged[image.id()]) {
			return true
		}
	}
	return onIDE(target)
}

// orphanedDevices names the disks and NICs that we added and that state knows nothing of.
func (f facts) orphanedDevices() (notes []string) {
	if f.record.Imported {
		return nil
	}
	known := slices.Concat(f.record.Devices, f.spec.devicePaths())
	note := func(slot, path string, device *element) {
		if device.text(markDevice) != "" && !slices.Contains(known, path) && !slices.Contains(f.record.Kept, slot) && !f.spec.leavesAlone(path) {
			notes = append(notes, slot+" stays attached: a run that was killed added it, and the program does not have it. To remove it, declare it, then drop it")
		}
	}
	for _, target := range input.SortedKeys(f.vm.disks()) {
		note(target, diskPath(target), f.vm.disks()[target])
	}
	for _, slot := range input.SortedKeys(f.vm.nics()) {
		note(slot, nicPath(slot), f.vm.nics()[slot])
	}
	return notes
}

// onIDE reports a target on the one bus that has no hot-plug.
func onIDE(target string) bool { return strings.HasPrefix(target, "hd") }

func (d *draft) whileOff(target string, steps ...step) {
	d.offline = append(d.offline, steps...)
	if !slices.Contains(d.restartFor, diskPath(target)) {
		d.restartFor = append(d.restartFor, diskPath(target))
	}
}

// trueSize corrects the size that the server claims for the data of an image at target.
func (f facts) trueSize(target string, image int, claimed input.Size) input.Size {
	if seen := f.record.KeptSizes[target]; seen.Image == image {
		return max(claimed, seen.Size)
	}
	return claimed
}

// planResize grows an attached disk, unless that would grow an image which somebody else has put there.
func (p diskPlanner) planResize(target string, disk *element) {
	steps := p.planGrowth(target, p.spec.Disks[target].Size, disk.number("IMAGE_ID"), disk.size("SIZE"))
	inherited := slices.ContainsFunc(p.template.all("DISK"), func(d *element) bool { return p.catalog.imageOf(d).id() == disk.number("IMAGE_ID") })
	if steps != nil && persistent(disk) && disk.text(markDevice) != ownDisk && !inherited && !p.record.Imported {
		p.draft.Problems.Addf(diskPath(target, "size"), "%s has the persistent image %s there, which is not the VM's own. Set it to %s, or %s",
			p.vm, disk.text("IMAGE_ID"), disk.size("SIZE"), p.vm.detachByHand(disk))
	}
	p.draft.devices = append(p.draft.devices, steps...)
}

func (p diskPlanner) planGrowth(target string, size input.Size, image int, claimed input.Size) []step {
	switch have := p.trueSize(target, image, claimed); {
	case size == 0 || p.spec.leavesAlone(diskPath(target, "size")):
		return nil
	case size < have:
		p.refuseShrink(target, size, have)
		return nil
	case size == claimed:
		return nil
	}
	loss := lifecycle.Loss{What: fmt.Sprintf("grow %s to %s", target, size), AskedBy: diskPath(target, "size"), Superseded: true}
	return []step{growDisk{loss, target, size}}
}

func (p diskPlanner) refuseShrink(target string, size, have input.Size) {
	p.draft.Problems.Addf(diskPath(target, "size"), "%s is less than the disk's %s, and disks never shrink. Set it to %[2]s or more", size, have)
}

func (p diskPlanner) planNewDisk(target string, want DiskSpec) []step {
	kept := p.catalog.keptImage(p.vm, target)
	if kept == nil || p.wantsDisk(target) {
		disk, source := p.newDisk(target, want, nil)
		return []step{attachDisk{disk, source}}
	}
	return p.planReturn(target, want, kept)
}

// newDisk describes a disk that the VM lacks, over what its template has at that target, and says where its data comes from.
func (p diskPlanner) newDisk(target string, want DiskSpec, inherited *element) (disk *element, source string) {
	disk = newElement("DISK", markDevice, ownDisk)
	if inherited != nil {
		disk = inherited.clone()
	}
	disk.set("TARGET", target)
	var image *element
	switch {
	case p.spec.Unknown.Covers(diskPath(target, "diskId")) || p.spec.Unknown.Covers(diskPath(target, "image")):
		return disk, "an image that is not known yet"
	case want.DiskID != "":
		image = p.borrow(target, want.DiskID)
		disk.set(markDevice, borrowedDisk)
	case want.Image != "":
		image = p.lookUp(p.draft, diskPath(target, "image"), images, want.Image)
		if image.number("PERSISTENT") == 1 {
			p.draft.Problems.Addf(diskPath(target, "image"), "image %q is persistent, so the VM would write to it and not to a copy. "+
				"If that is meant, give it as diskId", want.Image)
		}
	case inherited != nil:
		image = p.catalog.imageOf(inherited)
	case want.Size == 0 && !p.spec.Unknown.Covers(diskPath(target, "size")):
		p.draft.Problems.Addf(diskPath(target), "the VM has no such disk to inherit. Give it an image, a size or a diskId")
	default:
		disk.set("TYPE", "fs")
		disk.set("FORMAT", "raw")
	}
	source = "empty, " + want.Size.String()
	if want.DiskID+want.Image != "" {
		source = "image " + strconv.Quote(want.DiskID+want.Image)
		disk.remove("IMAGE", "IMAGE_UID", "IMAGE_UNAME", "TYPE", "FORMAT", "SIZE")
		disk.set("IMAGE_ID", image.text("ID"))
		p.draft.checkUsable(diskPath(target), image)
	}
	if want.Size > 0 {
		if least := image.size("SIZE"); want.Size < least {
			p.refuseShrink(target, want.Size, least)
		}
		disk.set("SIZE", mebibytes(want.Size))
	}
	return disk, source
}

// borrow finds the image of a Disk, and plans to wait for any other VM to give it up.
func (p diskPlanner) borrow(target, diskID string) *element {
	image, err := p.catalog.diskImage(diskID, none)
	if !p.previewed(diskID) {
		p.draft.Problems.Check(diskPath(target, "diskId"), err)
	}
	if image != nil && image.number("PERSISTENT") != 1 {
		p.draft.Problems.Addf(diskPath(target, "diskId"), "image %q is not persistent, so it is no Disk. For a copy of it, give it as image", image.text("NAME"))
	}
	p.draft.need(diskPath(target, "diskId"), image, p.vm, whyBorrow)
	return image
}

// need notes that no VM but ours may have the image.
func (d *draft) need(path string, image *element, ours vm, why string) {
	if user := otherUser(image, ours.id()); user != none {
		d.held = append(d.held, awaitRelease{path: path, image: image.id(), user: user, why: why})
	}
}

// checkUsable refuses an image that no VM can take.
func (d *draft) checkUsable(path string, image *element) {
	switch image.number("STATE") {
	case imageError, imageDisabled:
		d.Problems.Addf(path, "image %q is in state %s. Check its data, then run `oneimage enable %d`", image.text("NAME"), imageState(image), image.id())
	case imageDelete:
		d.Problems.Addf(path, "image %q is being deleted. If it is a Disk or an Image of this stack, run `pulumi up --refresh`", image.text("NAME"))
	}
}

// imageOf finds the image that a template's disk names, or returns nil.
func (c catalog) imageOf(disk *element) *element {
	if id := disk.number("IMAGE_ID"); id != none {
		return c.byID(images, id)
	}
	return c.namedBy(disk, images, "IMAGE")
}

// namedBy finds the object that a template's device gives by name and, perhaps, owner.
func (c catalog) namedBy(device *element, k kind, key string) *element {
	owner := device.text(key+"_UID") + device.text(key+"_UNAME")
	if owner == "" {
		found, _ := c.resolve(k, device.text(key))
		return found
	}
	return first(c.pools[k], func(e *element) bool {
		return e.text("NAME") == device.text(key) && refersTo(owner, e.text("UID"), e.text("UNAME"))
	})
}

// keptName names the image that holds the data of a dropped disk. It is how that image is found again.
func keptName(v vm, target string) string {
	return fmt.Sprintf("one-%d-%s-kept-%s", v.id(), lifecycle.Hash(v.text("STIME"))[:8], target)
}

// keptImages returns, by target, the images that hold the data of a VM's dropped disks.
func (c catalog) keptImages(v vm) map[string]*element {
	kept := map[string]*element{}
	prefix := keptName(v, "")
	for _, image := range c.pools[images] {
		target, named := strings.CutPrefix(image.text("NAME"), prefix)
		if !named {
			continue
		}
		// The server notes where the data came from, but editing the image's attributes can remove that.
		source := image.number("TEMPLATE/SAVED_VM_ID")
		if source == v.id() || (source == none && image.number("UID") == c.session.user) {
			kept[target] = image
		}
	}
	return kept
}

func (c catalog) keptImage(v vm, target string) *element { return c.keptImages(v)[target] }

// asksToDelete reports whether this update drops the VM's own data at target with removedDisks: delete. What was kept stays kept.
func (p diskPlanner) asksToDelete(target string) bool {
	return p.spec.Policy.DeleteRemovedDisks && p.borrowed[target] == "" && !slices.Contains(p.record.Kept, target)
}

// planKeptDeletion deletes the image of a dropped disk whose data was in one, after any detach.
func (p diskPlanner) planKeptDeletion(target string) {
	kept := p.catalog.keptImage(p.vm, target)
	if kept == nil || !p.asksToDelete(target) {
		return
	}
	p.draft.need(diskPath(target), kept, p.vm, whyDelete)
	s := deleteKept{lifecycle.Loss{What: fmt.Sprintf("delete image %d, the data of %s", kept.id(), target), AskedBy: "removedDisks"}, kept}
	if p.draft.removed[target] == removedWhileOff {
		p.draft.whileOff(target, s)
	} else {
		p.draft.devices = append(p.draft.devices, s)
	}
}

// planSaving copies a disk to an image. The VM must be off, or the writes after the copy would be lost.
func (p diskPlanner) planSaving(target string, disk *element) {
	kept := p.catalog.keptImage(p.vm, target)
	if stay, saved := p.saved[target]; saved && kept != nil && stay == p.vm.historySequence() {
		return
	}
	if kept != nil {
		// Only a copy that was never attached, of the disk that is still there, holds nothing of its own.
		if kept.text("TEMPLATE/SAVED_DISK_ID") != disk.text("DISK_ID") || kept.number("PERSISTENT") == 1 {
			p.draft.Problems.Addf(diskPath(target), "its data is to be kept as %q, but image %d has that name and may hold other data. "+
				"To keep both, run `oneimage rename %[2]d NAME`", kept.text("NAME"), kept.id())
		}
		p.draft.need(diskPath(target), kept, p.vm, whyDelete)
		// The guest may have written since an earlier run made that copy.
		p.draft.whileOff(target, deleteKept{lifecycle.Loss{
			What: fmt.Sprintf("delete image %d, an outdated copy of %s", kept.id(), target), AskedBy: diskPath(target), Superseded: true,
		}, kept})
	}
	p.draft.whileOff(target, saveDisk(target, keptName(p.vm, target)))
}

// planReturn attaches kept data at its target again.
func (p diskPlanner) planReturn(target string, want DiskSpec, kept *element) []step {
	p.draft.checkUsable(diskPath(target), kept)
	p.draft.need(diskPath(target), kept, p.vm, "Only one VM can use the kept data of a disk")
	disk := newElement("DISK", "TARGET", target, "IMAGE_ID", kept.text("ID"), markDevice, ownDisk)
	return append([]step{attachDisk{disk, "its kept data"}}, p.planGrowth(target, want.Size, kept.id(), kept.size("SIZE"))...)
}
