package opennebula

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// The values of markDevice on a disk.
const (
	// ownDisk lives and dies with the VM.
	ownDisk = "own"
	// borrowedDisk is a Disk resource.
	borrowedDisk = "borrowed"
)

// keptName names the image that holds the data of a dropped disk. It is how that image is found again.
func keptName(v vm, target string) string {
	return fmt.Sprintf("one-%d-%s-kept-%s", v.id(), lifecycle.Hash(v.text("STIME"))[:8], target)
}

func (c catalog) keptImage(v vm, target string) *element {
	return first(c.pools[images], func(image *element) bool {
		return image.text("NAME") == keptName(v, target) && image.number("TEMPLATE/SAVED_VM_ID") == v.id()
	})
}

func (p *planner) planDisks() {
	have := p.vm.disks()
	for _, target := range droppedSlots(p.record, p.spec, "disks", p.spec.Disks) {
		p.planDroppedDisk(target, have[target])
	}
	// All detaches come first, so that a Disk can change its target.
	var later []step
	for _, target := range lifecycle.Slots(p.spec.Disks) {
		want, disk := p.spec.Disks[target], have[target]
		if p.spec.handsOff(diskPath(target)) {
			continue
		}
		if disk != nil && !p.mustSwap(target, want, disk) {
			later = append(later, p.planGrowth(target, want.Size, disk.number("IMAGE_ID"), disk.size("SIZE"))...)
		} else if (disk != nil && p.vacate(target, disk)) || onIDE(target) {
			p.whileOff(target, p.planNewDisk(target, want)...)
		} else {
			later = append(later, p.planNewDisk(target, want)...)
		}
	}
	p.devices = append(p.devices, later...)
}

// mustSwap reports whether the program wants another disk at target than the one that is there.
func (p *planner) mustSwap(target string, want DiskSpec, disk *element) bool {
	switch {
	case p.spec.handsOff(diskPath(target, "diskId")):
		return false
	case want.DiskID == "":
		return disk.text(markDevice) == borrowedDisk && slices.Contains(p.record.Devices, diskPath(target)) && want != DiskSpec{}
	}
	image, err := p.diskImage(want.DiskID, disk.number("IMAGE_ID"))
	p.Problems.Check(diskPath(target, "diskId"), err)
	return err == nil && image.id() != disk.number("IMAGE_ID")
}

// vacate frees a target for another disk, and reports whether that needs the VM off.
func (p *planner) vacate(target string, disk *element) (offline bool) {
	if !persistent(disk) && (disk.text(markDevice) == "" || (disk.text("IMAGE_ID") == "" && !p.spec.Policy.DeleteRemovedDisks)) {
		p.Problems.Addf(diskPath(target), "%s already has a disk there, whose data would be lost. Give the Disk another target", p.vm)
		return false
	}
	return p.planRemoval(target, disk)
}

func (p *planner) planDroppedDisk(target string, disk *element) {
	switch kept := p.keptImage(p.vm, target); {
	case disk == nil && kept != nil && p.spec.Policy.DeleteRemovedDisks:
		p.devices = append(p.devices, deleteKept{target, kept})
	case disk == nil:
	case disk.text(markDevice) == "":
		p.Notef("%s stays attached, since it came with the VM", target)
	case disk.text("IMAGE_ID") == "" && !p.spec.Policy.DeleteRemovedDisks:
		p.Notef("%s stays attached, since OpenNebula can keep a blank disk's data nowhere else. To delete it, "+
			"declare it again, then drop it with removedDisks: delete", target)
	default:
		p.planRemoval(target, disk)
	}
}

// planRemoval takes a disk off the VM. Detaching destroys any but a persistent one, so its data
// is first saved as an image: with the VM off, or the writes after the copy would be lost.
func (p *planner) planRemoval(target string, disk *element) (offline bool) {
	kept := p.keptImage(p.vm, target)
	readOnly := strings.EqualFold(disk.text("READONLY"), "YES")
	detach := detachDisk{target: target}
	switch {
	case readOnly:
	case p.spec.Policy.DeleteRemovedDisks && (!persistent(disk) || kept.id() == disk.number("IMAGE_ID")):
		detach.deletes = true
	case persistent(disk):
	case kept == nil:
		p.whileOff(target, saveDisk{target, keptName(p.vm, target)}, detach)
		return true
	case p.saved[target]:
		p.whileOff(target, detach)
		return true
	default:
		// The guest may have written since an earlier run made that copy.
		p.whileOff(target, deleteKept{target, kept}, saveDisk{target, keptName(p.vm, target)}, detach)
		return true
	}
	if onIDE(target) {
		p.whileOff(target, detach)
		return true
	}
	p.devices = append(p.devices, detach)
	return false
}

// onIDE reports a target on the one bus that has no hot-plug.
func onIDE(target string) bool { return strings.HasPrefix(target, "hd") }

func (p *planner) whileOff(target string, steps ...step) {
	if p.offline = append(p.offline, steps...); !slices.Contains(p.restartFor, diskPath(target)) {
		p.restartFor = append(p.restartFor, diskPath(target))
	}
}

// trueSize corrects the size that the server claims for the data of an image at target.
func (f facts) trueSize(target string, image int, claimed lifecycle.Size) lifecycle.Size {
	if seen := f.record.KeptSizes[target]; seen.Image == image {
		return max(claimed, seen.Size)
	}
	return claimed
}

func (p *planner) planGrowth(target string, size lifecycle.Size, image int, claimed lifecycle.Size) []step {
	switch have := p.trueSize(target, image, claimed); {
	case size == 0 || p.spec.handsOff(diskPath(target, "size")):
		return nil
	case size < have:
		p.refuseShrink(target, size, have)
		return nil
	case size == claimed:
		return nil
	}
	return []step{growDisk{target, size}}
}

func (p *planner) refuseShrink(target string, size, have lifecycle.Size) {
	p.Problems.Addf(diskPath(target, "size"), "%s is less than the disk's %s, and disks never shrink. Set it to %[2]s or more", size, have)
}

func (p *planner) planNewDisk(target string, want DiskSpec) []step {
	kept := p.keptImage(p.vm, target)
	if kept == nil || want.DiskID != "" || p.spec.Unknown.Covers(diskPath(target, "diskId")) {
		disk, source := p.newDisk(target, want, nil)
		return []step{attachDisk{disk, source}}
	}
	disk := newElement("DISK", "TARGET", target, "IMAGE_ID", kept.text("ID"), markDevice, ownDisk)
	return append([]step{attachDisk{disk, "its kept data"}}, p.planGrowth(target, want.Size, kept.id(), kept.size("SIZE"))...)
}

// newDisk describes a disk that the VM lacks, over what its template has at that target, and says where its data comes from.
func (p *planner) newDisk(target string, want DiskSpec, inherited *element) (disk *element, source string) {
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
		if image = p.lookUp(diskPath(target, "image"), images, want.Image); image.number("PERSISTENT") == 1 {
			p.Problems.Addf(diskPath(target, "image"), "image %q is persistent, so the VM would write to it and not to a copy. "+
				"If that is meant, give it as diskId", want.Image)
		}
	case inherited != nil:
		image = p.imageOf(inherited)
	case want.Size == 0 && !p.spec.Unknown.Covers(diskPath(target, "size")):
		p.Problems.Addf(diskPath(target), "the VM has no such disk to inherit. Give it an image, a size or a diskId")
	default:
		disk.set("TYPE", "fs")
		disk.set("FORMAT", "raw")
	}
	if source = "empty, " + want.Size.String(); want.DiskID+want.Image != "" {
		source = "image " + strconv.Quote(want.DiskID+want.Image)
		disk.remove("IMAGE", "IMAGE_UID", "IMAGE_UNAME", "TYPE", "FORMAT", "SIZE")
		disk.set("IMAGE_ID", image.text("ID"))
		if state := image.number("STATE"); state == imageError || state == imageDisabled {
			p.Problems.Addf(diskPath(target), "%s is in state %s. Check its data, then run `oneimage enable %d`", source, imageState(image), image.id())
		}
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
func (p *planner) borrow(target, diskID string) *element {
	image, err := p.diskImage(diskID, none)
	p.Problems.Check(diskPath(target, "diskId"), err)
	if image != nil && image.number("PERSISTENT") != 1 {
		p.Problems.Addf(diskPath(target, "diskId"), "image %q is not persistent, so it is no Disk. For a copy of it, give it as image", image.text("NAME"))
	}
	if user := image.number("VMS/ID"); user != none && user != p.vm.id() {
		p.first = append(p.first, awaitRelease{image.id(), user})
	}
	return image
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
