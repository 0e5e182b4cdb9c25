package opennebulasim

import (
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

// reporter tells the referee of a test what each request does. Outside tests no request has an actor.
type reporter struct {
	cloud *Cloud
}

// reportRequest reports the VM or image that a request is about to read or change.
func (r *reporter) reportRequest(method string, a args) {
	if r.cloud.cause.actor == nil {
		return
	}
	switch object, verb, _ := strings.Cut(method, "."); {
	case verb == "allocate":
	case method == "vm.action":
		r.reportVM(r.cloud.vms[a.int(1)], a.text(0), a)
	case object == "vm":
		r.reportVM(r.cloud.vms[a.int(0)], verb, a)
	case object == "image" && verb != "info" && verb != "clone" && r.cloud.images[a.int(0)] != nil:
		r.cloud.cause.actor.ChangeImage(r.cloud.images[a.int(0)].judged, method)
	}
}

var stoppingActions = strings.Fields("poweroff undeploy reboot suspend stop")

func (r *reporter) reportVM(v *vm, verb string, a args) {
	actor := r.cloud.cause.actor
	switch {
	case v == nil || v.state == "DONE":
		return
	case verb == "info":
		actor.SeeMachine(v.judged, r.describeDisks(v))
		return
	case verb == "diskresize":
		if disk := v.template.Find("DISK", "DISK_ID", a.int(1)); disk != nil {
			actor.Grow(v.judged, r.describeDisk(v, disk))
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

// noteDisk tells the referee of a disk that has just been given its target.
func (r *reporter) noteDisk(v *vm, disk tmpl.Vector) {
	v.drives[disk["DISK_ID"]] = r.cloud.cause.actor.MakeDrive(v.judged, disk["TARGET"])
}

func (r *reporter) describeDisks(v *vm) (disks []referee.Attached) {
	for _, disk := range v.template.Vectors("DISK") {
		disks = append(disks, r.describeDisk(v, disk))
	}
	return disks
}

func (r *reporter) describeDisk(v *vm, disk tmpl.Vector) referee.Attached {
	described := referee.Attached{Drive: v.drives[disk["DISK_ID"]]}
	content, exists := v.copies[disk["DISK_ID"]]
	if img := r.cloud.imageOf(disk); img != nil && disk["SAVE"] == "YES" {
		described.Persistent, described.Unsaved = img.judged, exists && content != img.content
		return described
	}
	saved := slices.ContainsFunc(inOrder(r.cloud.images), func(img *image) bool {
		return img.savedFrom == described.Drive && img.phase == imageReady && img.content == content
	})
	described.Unsaved = exists && !saved && !tmpl.IsYes(disk["READONLY"])
	return described
}

func (r *reporter) describeImage(img *image) referee.Stored {
	described := referee.Stored{Image: img.judged, Written: img.content != img.firstContent}
	for _, other := range inOrder(r.cloud.images) {
		if other != img && other.source != "" && other.phase != imageDeleting && other.content == img.content {
			described.Equals = append(described.Equals, other.judged)
		}
	}
	for _, v := range inOrder(r.cloud.vms) {
		for _, disk := range pick(v.state == "DONE", nil, v.template.Vectors("DISK")) {
			described.Drives = append(described.Drives, v.drives[disk["DISK_ID"]])
		}
	}
	return described
}
