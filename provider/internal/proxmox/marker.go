package proxmox

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// We leave marks on a VM, so that a run that was killed can be finished.
// Later releases must go on reading them all.
const (
	// markerFormat is the last line of the description of a VM that is being created.
	markerFormat = "pulumi-virt: unfinished create %s"
	// restartTag is on a VM that we have taken down and that is not yet ready again.
	// In a restart group it is followed by a dot and the group's hash.
	restartTag = "pulumi-restarting"
	// MaxDescription is the server's limit.
	MaxDescription = 8192
)

// Each of these begins a line at the end of a VM's description, after "pulumi-virt: ". A value follows it.
const (
	// markRun names the run that is creating the VM, and markOrigin what it is made from. They go with the marker.
	markRun    = "create run"
	markOrigin = "create origin"
	// markDestroy has the VM's status and its disks' slots from before the destroy began.
	markDestroy = "unfinished destroy"
	// markSeed has the node/storage places to which a seed is being uploaded.
	markSeed = "unfinished seed"
	// markHA is set while we have taken the VM from the HA manager. It has the settings to give it back with.
	markHA = "unfinished HA change"
)

var (
	markerLine = regexp.MustCompile(`(?:^|\n+)pulumi-virt: unfinished create ([0-9a-f]{16}-\d+)\s*$`)
	markLine   = regexp.MustCompile(`(?:^|\n+)pulumi-virt: (` +
		strings.Join([]string{markRun, markOrigin, markDestroy, markSeed, markHA}, "|") + `) (.+?)\s*$`)
)

// markerFor includes the VMID, so that a copy of an unfinished VM does not match.
func markerFor(owner string, vmid int) string {
	return fmt.Sprintf("%s-%d", lifecycle.Hash(owner), vmid)
}

// markedDescription appends the marker and the other marks. A description with no room
// for the marker is written when the marker goes. Any other mark gives way to the description.
func markedDescription(description, marker string, marks map[string]string) string {
	var lines []string
	for _, kind := range slices.Sorted(maps.Keys(marks)) {
		if marker != "" || (kind != markRun && kind != markOrigin) {
			lines = append(lines, "pulumi-virt: "+kind+" "+marks[kind])
		}
	}
	if marker != "" {
		lines = append(lines, fmt.Sprintf(markerFormat, marker))
	}
	tail := strings.Join(lines, "\n")
	fits := len(description)+len(tail)+2 <= MaxDescription
	switch {
	case tail == "", !fits && marker == "":
		return description
	case description == "", !fits:
		return tail
	}
	return description + "\n\n" + tail
}

// takeMarks takes our marks out of the VM's description and tags.
func (v *Guest) takeMarks() {
	v.notes = v.Live["description"]
	v.readNotes("")
	tags := api.SplitList(v.Live["tags"])
	if i := slices.IndexFunc(tags, isRestartTag); i >= 0 {
		v.RestartTag = tags[i]
		v.Live.set(Location{Key: "tags"}, strings.Join(slices.DeleteFunc(tags, isRestartTag), ";"))
	}
}

// readNotes splits the description into the user's text and our marks.
// The declared text is the user's, even where it looks like a mark.
func (v *Guest) readNotes(declared string) {
	rest, isDeclared := strings.CutPrefix(v.notes, declared)
	if !isDeclared || (rest != "" && !strings.HasPrefix(rest, "\n")) {
		declared, rest = "", v.notes
	}
	v.declaredNotes, v.Marker, v.marks = declared, "", map[string]string{}
	if m := markerLine.FindStringSubmatch(rest); m != nil {
		v.Marker, rest = m[1], strings.TrimSuffix(rest, m[0])
	}
	for m := markLine.FindStringSubmatch(rest); m != nil; m = markLine.FindStringSubmatch(rest) {
		v.marks[m[1]], rest = m[2], strings.TrimSuffix(rest, m[0])
	}
	v.Live.set(Location{Key: "description"}, declared+rest)
}

// setMark writes a mark, or with "" removes it. A login that may not edit the notes goes without.
func (gs *Guests) setMark(ctx context.Context, vm *Guest, kind, value string) error {
	_, err := gs.rewrite(ctx, vm, func(vm *Guest) Config {
		if vm.marks[kind] == value {
			return nil
		}
		vm.marks = collections.CopyMap(vm.marks)
		Config(vm.marks).set(Location{Key: kind}, value)
		return Config{"description": vm.Live["description"]}
	})
	if api.IsForbidden(err) {
		return nil
	}
	return err
}

// clearMark removes a mark whose work is done.
type clearMark struct{ kind string }

func (s clearMark) String() string { return "remove the mark of an " + s.kind }
func (clearMark) Routine() bool    { return true }

func (s clearMark) Apply(ctx context.Context, j *job) error {
	return j.cluster.VMs.setMark(ctx, j.vm, s.kind, "")
}

// hasWorkMarks reports whether a run has left work on the VM, other than its creation.
func (v *Guest) hasWorkMarks() bool {
	return v.RestartTag+v.marks[markDestroy]+v.marks[markSeed]+v.marks[markHA] != ""
}

func isRestartTag(tag string) bool {
	return tag == restartTag || strings.HasPrefix(tag, restartTag+".")
}

// Unfinished reports whether the VM is the work of a create that did not finish.
func (v *Guest) Unfinished() bool { return strings.HasSuffix(v.Marker, fmt.Sprintf("-%d", v.VMID)) }

// twinHint explains something that lost its marker before Pulumi could store it.
const twinHint = "If a run was killed just as it finished creating this resource, that is its twin"
