package qemu

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

const (
	pathRebuild = "rebuild"
	// pathClone is also the key in [Record.Origins] that stands for the VM as a whole.
	pathClone = "clone"
)

// Origins is what a program says that a VM's disks are made from.
type Origins struct {
	Clone *guest.Clone
	// Images has the images, by slot.
	Images map[string]string
}

// originID stands for a template or an image, whose name may be a secret. It is empty for a blank disk.
type originID string

func cloneID(clone *guest.Clone) originID {
	if clone == nil {
		return ""
	}
	return originID("clone-" + lifecycle.Hash(strings.ToLower(clone.Name), fmt.Sprint(clone.VMID, clone.Linked))[:8])
}

func imageID(volume string) originID {
	if volume == "" {
		return ""
	}
	return originID("image-" + lifecycle.Hash(volume)[:8])
}

func (id originID) isClone() bool { return strings.HasPrefix(string(id), "clone-") }

func imagePath(slot string) string { return input.JoinPath("disks", slot, "image") }

// declaredOrigins returns the origins that the program has now.
func (s *planInput) declaredOrigins() Origins {
	origins := Origins{Clone: s.spec.Clone, Images: map[string]string{}}
	for slot, device := range s.spec.Devices {
		origins.Images[slot] = device.Image
	}
	return origins
}

// originBy returns what a key of [Record.Origins] is made from, if the VM was made as some inputs say.
func (s *planInput) originBy(origins Origins, key string) originID {
	addedByUs := slices.Contains(slices.Collect(maps.Values(s.record.Applied)), key)
	// Nothing tells which disks of an imported or restored VM are its template's.
	inherited := key == pathClone || ((s.record.Baseline.IsDisk(key) || s.hasUnknownPast()) && !addedByUs)
	if origins.Images[key] != "" || !inherited {
		return imageID(origins.Images[key])
	}
	return cloneID(origins.Clone)
}

// realOrigin returns what a disk, or the VM, has really come from. After an import or a restore that is unknown until
// an update has declared it, and a VM that is being created has nothing to be compared with.
func (s *planInput) realOrigin(key string) (id originID, known bool) {
	if id, ok := s.record.Origins[key]; ok {
		return id, true
	}
	id = s.originBy(s.spec.Former, key)
	return id, id != "" || (!s.hasUnknownPast() && !s.record.Creating)
}

// hasUnknownPast reports a VM whose disks were filled before we knew it.
func (s *planInput) hasUnknownPast() bool { return s.record.Imported || s.record.Restored != "" }

// tellOfFirstOrigins says that the first template or image declared for a VM with an unknown past is taken on trust.
func (s *planInput) tellOfFirstOrigins(ctx context.Context) {
	tell := func(key, what, origin string) {
		if _, known := s.realOrigin(key); !known && !s.record.Creating && origin != "" {
			lifecycle.Infof(ctx, "rebuild nothing: after an import or a restore, nothing tells what %s was made from. "+
				"So %s counts as its origin, and only a later change of that can rebuild", what, origin)
		}
	}
	if clone := s.spec.Clone; clone != nil && s.spec.Changed.Touches(pathClone) {
		tell(pathClone, s.Guest.String(), "template "+cmp.Or(clone.Name, strconv.Itoa(clone.VMID)))
	}
	for _, slot := range s.ownDisks() {
		if s.spec.Changed.Touches(imagePath(slot)) {
			tell(slot, slot+" of "+s.Guest.String(), s.spec.Devices[slot].Image)
		}
	}
}

// keepOrigins notes the origins that state is about to forget, because it will have the program's inputs whatever the update does.
func (s *planInput) keepOrigins(stored Record) {
	// A disk that state does not have is that of a killed run, which has made it as it is declared.
	known := slices.DeleteFunc(s.ownDisks(), func(slot string) bool { return stored.Volumes[slot] == "" })
	for _, key := range append(known, pathClone) {
		if id, isKnown := s.realOrigin(key); isKnown && id != s.originBy(s.declaredOrigins(), key) {
			s.record.Origins[key] = id
		}
	}
	for slot := range s.record.Kept {
		if _, noted := s.record.Origins[slot]; !noted && s.spec.Devices[slot].Image != "" {
			s.record.Origins[slot] = "" // It comes back with its data, and the image is not read.
		}
	}
}

// keepOriginsOfUnseen notes what a VM is being made from whose first task has outlasted the run. State then has none of its inputs.
func (s *planInput) keepOriginsOfUnseen() {
	keys := s.spec.Disks() // The create call of a blank VM fills these. A clone gets them later.
	if s.spec.Clone != nil {
		keys = append(s.record.Baseline.Keys(s.record.Baseline.IsDisk), pathClone)
	}
	for _, key := range keys {
		if id := s.originBy(s.declaredOrigins(), key); id != "" {
			s.record.Origins[key] = id
		}
	}
}

// hasOtherOrigins reports whether the record has an origin that the program no longer names.
func (s *planInput) hasOtherOrigins() bool {
	return slices.ContainsFunc(input.SortedKeys(s.record.Origins), func(key string) bool {
		return s.record.Origins[key] != s.originBy(s.declaredOrigins(), key)
	})
}

// ownDisks lists the slots whose disks go with the VM.
func (s *planInput) ownDisks() []string {
	live := s.Guest.Live
	return live.Keys(func(key string) bool {
		return live.IsDisk(key) && s.Guest.Owns(live.Volume(key)) && !s.record.Borrows(key)
	})
}

// replaceableDisks lists the disks that have come from a template or an image, and that stay in the VM.
func (s *planInput) replaceableDisks() []string {
	effective := s.Guest.Effective()
	return slices.DeleteFunc(s.ownDisks(), func(slot string) bool {
		device := s.spec.Devices[slot]
		id, _ := s.realOrigin(slot)
		return id == "" || !effective.Has(slot) || !device.IsOwnDisk() || s.DropsDisk(slot)
	})
}

// cloneHasChanged reports whether the program names another template than the VM has come from.
func (s *planInput) cloneHasChanged() bool {
	id, known := s.realOrigin(pathClone)
	return known && s.spec.Clone != nil && !s.spec.Unmanaged.Touches(pathClone) && id != cloneID(s.spec.Clone)
}

// outdatedDisks returns, by slot, the origin that each disk is to be made afresh from.
func (s *planInput) outdatedDisks() map[string]originID {
	outdated := map[string]originID{}
	if !s.spec.Rebuild {
		return outdated
	}
	template := s.rebuild.template
	for _, slot := range s.replaceableDisks() {
		wanted := imageID(s.spec.Devices[slot].Image)
		// A template that cannot be read yet may have any slot.
		if wanted == "" && s.cloneHasChanged() && (template == nil || template.Live.IsDisk(slot)) {
			wanted = cloneID(s.spec.Clone)
		}
		if id, _ := s.realOrigin(slot); wanted != "" && wanted != id && !s.spec.Unmanaged.Covers(imagePath(slot)) {
			outdated[slot] = wanted
		}
	}
	return outdated
}

// disksThatMayBeRebuilt returns, by slot, the input that decides on a disk's rebuild and that preview does not know.
func (s *planInput) disksThatMayBeRebuilt() map[string]string {
	unsure := map[string]string{}
	if !s.spec.Rebuild && !s.spec.Unknown.Covers(pathRebuild) {
		return unsure
	}
	for _, slot := range s.replaceableDisks() {
		id, _ := s.realOrigin(slot)
		switch image := s.spec.Devices[slot].Image; {
		case s.spec.Unknown.Covers(imagePath(slot)):
			unsure[slot] = imagePath(slot)
		case image == "" && s.spec.Unknown.Touches(pathClone):
			unsure[slot] = pathClone
		case !s.spec.Rebuild && cmp.Or(imageID(image), cloneID(s.spec.Clone), id) != id:
			unsure[slot] = pathRebuild
		}
	}
	return unsure
}

// checkTemplateFits refuses a template with a disk that could not take the place of one from the old origin.
func (s *planInput) checkTemplateFits(outdated map[string]originID) (problems input.Problems) {
	template := s.rebuild.template
	if template == nil || !s.cloneHasChanged() {
		return nil
	}
	if template.VMID == s.Guest.VMID {
		problems.Addf(pathClone, "names %s itself. Clone another", s.Guest)
	}
	for _, slot := range template.Live.Keys(template.Live.IsDisk) {
		id, _ := s.realOrigin(slot)
		switch {
		case outdated[slot].isClone() || id == cloneID(s.spec.Clone) || s.DropsDisk(slot):
		case cluster.IsFirmware(slot) && s.Guest.Live.Has(slot):
		case !s.Guest.Effective().Has(slot):
			problems.Addf(pathClone, "%s has %s, which %s lacks, and a rebuild only swaps disks slot for slot. "+
				"List %[2]s in absent if the system does without it, or replace the VM", template, slot, s.Guest)
		default:
			problems.Addf(pathClone, "%s has %s, but what %s has there did not come from its template. "+
				"Move that to another slot, or replace the VM", template, slot, s.Guest)
		}
	}
	return problems
}
