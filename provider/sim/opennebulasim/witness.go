package opennebulasim

import (
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

// The simulator tells the referee of a test what each request does. Outside tests no request has an actor.

// witness reports the VM or image that a request is about to read or change.
func (c *Cloud) witness(method string, a args) {
	if c.cause.actor == nil {
		return
	}
	switch object, verb, _ := strings.Cut(method, "."); {
	case verb == "allocate":
	case method == "vm.action":
		c.witnessVM(c.vms[a.int(1)], a.text(0), a)
	case object == "vm":
		c.witnessVM(c.vms[a.int(0)], verb, a)
	case object == "image" && verb != "info" && verb != "clone" && c.images[a.int(0)] != nil:
		c.cause.actor.ChangeImage(c.images[a.int(0)].judged, method)
	}
}

var stoppingActions = strings.Fields("poweroff undeploy reboot suspend stop")

func (c *Cloud) witnessVM(v *vm, verb string, a args) {
	actor := c.cause.actor
	switch {
	case v == nil || v.state == "DONE":
		return
	case verb == "info":
		actor.SeeMachine(v.judged, c.testifyDisks(v))
		return
	case verb == "diskresize":
		if disk := v.template.Find("DISK", "DISK_ID", a.int(1)); disk != nil {
			actor.Grow(v.judged, c.testifyDisk(v, disk))
		}
		return
	}
	actor.ChangeMachine(v.judged, "vm."+verb)
	if verb == "migrate" {
		actor.MoveMachine(v.judged)
	}
	stops := slices.Contains(stoppingActions, strings.TrimSuffix(verb, "-hard")) || (verb == "migrate" && !a.flag(2))
	if stops && v.guest.running {
		actor.StopMachine(v.judged)
	}
}

// noteDisk introduces a disk that has just been given its target.
func (c *Cloud) noteDisk(v *vm, disk tmpl.Vector) {
	v.drives[disk["DISK_ID"]] = c.cause.actor.MakeDrive(v.judged, disk["TARGET"])
}

func (c *Cloud) testifyDisks(v *vm) (disks []referee.Attached) {
	for _, disk := range v.template.Vectors("DISK") {
		disks = append(disks, c.testifyDisk(v, disk))
	}
	return disks
}

func (c *Cloud) testifyDisk(v *vm, disk tmpl.Vector) referee.Attached {
	described := referee.Attached{Drive: v.drives[disk["DISK_ID"]]}
	content, exists := v.copies[disk["DISK_ID"]]
	if img := c.imageOf(disk); img != nil && disk["SAVE"] == "YES" {
		described.Persistent, described.Unsaved = img.judged, exists && content != img.content
		return described
	}
	saved := slices.ContainsFunc(inOrder(c.images), func(img *image) bool {
		return img.savedFrom == described.Drive && img.phase == imageReady && img.content == content
	})
	described.Unsaved = exists && !saved && !tmpl.IsYes(disk["READONLY"])
	return described
}

func (c *Cloud) testifyImage(img *image) referee.Stored {
	described := referee.Stored{Image: img.judged, Written: img.content != img.firstContent}
	for _, other := range inOrder(c.images) {
		if other != img && other.source != "" && other.phase != imageDeleting && other.content == img.content {
			described.Equals = append(described.Equals, other.judged)
		}
	}
	for _, v := range inOrder(c.vms) {
		for _, disk := range pick(v.state == "DONE", nil, v.template.Vectors("DISK")) {
			described.Drives = append(described.Drives, v.drives[disk["DISK_ID"]])
		}
	}
	return described
}
