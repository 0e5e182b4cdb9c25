package opennebula

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// keptName names the image that holds the data of a dropped disk. It is how that image is found again.
func keptName(v vm, target string) string {
	return fmt.Sprintf("one-%d-%s-kept-%s", v.id(), lifecycle.Hash(v.text("STIME"))[:8], target)
}

// keptImages returns, by target, the images that hold the data of a VM's dropped disks.
func (c catalog) keptImages(v vm) map[string]*element {
	kept, prefix := map[string]*element{}, keptName(v, "")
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
func (p *planner) asksToDelete(target string) bool {
	return p.spec.Policy.DeleteRemovedDisks && p.borrowed[target] == "" && !slices.Contains(p.record.Kept, target)
}

// planKeptDeletion deletes the image of a dropped disk whose data was in one, after any detach.
func (p *planner) planKeptDeletion(target string) {
	kept := p.catalog.keptImage(p.vm, target)
	if kept == nil || !p.asksToDelete(target) {
		return
	}
	p.need(diskPath(target), kept, whyDelete)
	s := deleteKept{lifecycle.Loss{What: fmt.Sprintf("delete image %d, the data of %s", kept.id(), target), AskedBy: "removedDisks"}, kept}
	if p.removed[target] {
		p.whileOff(target, s)
	} else {
		p.devices = append(p.devices, s)
	}
}

// planSaving copies a disk to an image. The VM must be off, or the writes after the copy would be lost.
func (p *planner) planSaving(target string, disk *element) {
	kept := p.catalog.keptImage(p.vm, target)
	if stay, saved := p.saved[target]; saved && kept != nil && stay == p.vm.historySequence() {
		return
	}
	if kept != nil {
		// Only a copy that was never attached, of the disk that is still there, holds nothing of its own.
		if kept.text("TEMPLATE/SAVED_DISK_ID") != disk.text("DISK_ID") || kept.number("PERSISTENT") == 1 {
			p.Problems.Addf(diskPath(target), "its data is to be kept as %q, but image %d has that name and may hold other data. "+
				"To keep both, run `oneimage rename %[2]d NAME`", kept.text("NAME"), kept.id())
		}
		p.need(diskPath(target), kept, whyDelete)
		// The guest may have written since an earlier run made that copy.
		p.whileOff(target, deleteKept{lifecycle.Loss{
			What: fmt.Sprintf("delete image %d, an outdated copy of %s", kept.id(), target), AskedBy: diskPath(target), Superseded: true,
		}, kept})
	}
	p.whileOff(target, saveDisk{target, keptName(p.vm, target)})
}

// planReturn attaches kept data at its target again.
func (p *planner) planReturn(target string, want DiskSpec, kept *element) []step {
	p.checkUsable(diskPath(target), kept)
	p.need(diskPath(target), kept, "Only one VM can use the kept data of a disk")
	disk := newElement("DISK", "TARGET", target, "IMAGE_ID", kept.text("ID"), markDevice, ownDisk)
	return append([]step{attachDisk{disk, "its kept data"}}, p.planGrowth(target, want.Size, kept.id(), kept.size("SIZE"))...)
}
