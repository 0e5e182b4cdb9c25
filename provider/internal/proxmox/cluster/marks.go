package cluster

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// We leave marks on a VM, so that a run that was killed can be finished.
// Later releases must go on reading them all.
const (
	// markerFormat is the last line of the description of a VM that is being created.
	markerFormat = "pulumi-virt: unfinished create %s"
	// RestartTag is on a VM that we have taken down and that is not yet ready again.
	// In a restart group it is followed by a dot and the group's hash.
	RestartTag = "pulumi-restarting"
	// MaxDescription is the server's limit.
	MaxDescription = 8192
)

// Each of these begins a line at the end of a VM's description, after "pulumi-virt: ". A value follows it.
const (
	// MarkRun names the run that is creating the VM, and MarkOrigin what it is made from. They go with the marker.
	MarkRun    = "create run"
	MarkOrigin = "create origin"
	// MarkDestroy has the VM's status and its disks' slots from before the destroy began.
	MarkDestroy = "unfinished destroy"
	// MarkSeed has the node/storage places to which a seed is being uploaded.
	MarkSeed = "unfinished seed"
	// MarkHA is set while we have taken the VM from the HA manager. It has the settings to give it back with.
	MarkHA = "unfinished HA change"
)

var (
	markerLine = regexp.MustCompile(`(?:^|\n+)pulumi-virt: unfinished create ([0-9a-f]{16}-\d+)\s*$`)
	markLine   = regexp.MustCompile(`(?:^|\n+)pulumi-virt: (` +
		strings.Join([]string{MarkRun, MarkOrigin, MarkDestroy, MarkSeed, MarkHA}, "|") + `) (.+?)\s*$`)
)

// MarkerFor includes the VMID, so that a copy of an unfinished VM does not match.
func MarkerFor(owner string, vmid int) string {
	return fmt.Sprintf("%s-%d", lifecycle.Hash(owner), vmid)
}

// MarkedDescription appends the marker and the other marks. A description with no room
// for the marker is written when the marker goes. Any other mark gives way to the description.
func MarkedDescription(description, marker string, marks map[string]string) string {
	var lines []string
	for _, kind := range slices.Sorted(maps.Keys(marks)) {
		if marker != "" || (kind != MarkRun && kind != MarkOrigin) {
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

// TakeMarks takes our marks out of the VM's description and tags.
func (v *Guest) TakeMarks() {
	v.notes = v.Live["description"]
	v.ReadNotes("")
	tags := api.SplitList(v.Live["tags"])
	if i := slices.IndexFunc(tags, IsRestartTag); i >= 0 {
		v.RestartTag = tags[i]
		v.Live.Set(Location{Key: "tags"}, strings.Join(slices.DeleteFunc(tags, IsRestartTag), ";"))
	}
}

// ReadNotes splits the description into the user's text and our marks.
// The declared text is the user's, even where it looks like a mark.
func (v *Guest) ReadNotes(declared string) {
	rest, isDeclared := strings.CutPrefix(v.notes, declared)
	if !isDeclared || (rest != "" && !strings.HasPrefix(rest, "\n")) {
		declared, rest = "", v.notes
	}
	v.DeclaredNotes, v.Marker, v.Marks = declared, "", map[string]string{}
	if m := markerLine.FindStringSubmatch(rest); m != nil {
		v.Marker, rest = m[1], strings.TrimSuffix(rest, m[0])
	}
	for m := markLine.FindStringSubmatch(rest); m != nil; m = markLine.FindStringSubmatch(rest) {
		v.Marks[m[1]], rest = m[2], strings.TrimSuffix(rest, m[0])
	}
	v.Live.Set(Location{Key: "description"}, declared+rest)
}

// HasWorkMarks reports whether a run has left work on the VM, other than its creation.
func (v *Guest) HasWorkMarks() bool {
	return v.RestartTag+v.Marks[MarkDestroy]+v.Marks[MarkSeed]+v.Marks[MarkHA] != ""
}

// LostToDestroy lists the disks that an unfinished destroy has taken from the VM.
func (v *Guest) LostToDestroy() []string {
	_, slots, _ := strings.Cut(v.Marks[MarkDestroy], " ")
	return slices.DeleteFunc(strings.Fields(slots), v.Effective().Has)
}

func IsRestartTag(tag string) bool {
	return tag == RestartTag || strings.HasPrefix(tag, RestartTag+".")
}

// Unfinished reports whether the VM is the work of a create that did not finish.
func (v *Guest) Unfinished() bool { return strings.HasSuffix(v.Marker, fmt.Sprintf("-%d", v.VMID)) }

// TwinHint explains something that lost its marker before Pulumi could store it.
const TwinHint = "If a run was killed just as it finished creating this resource, that is its twin"

// HolderNotePrefix begins the line of a holder's description that has its note, as JSON.
const HolderNotePrefix = "pulumi-virt: disk "

var holderNoteLine = regexp.MustCompile(`(?m)^` + HolderNotePrefix + `(\{.*\})\s*$`)

// HolderNote returns the JSON of the guest's note, or "" if it has none.
func (v *Guest) HolderNote() string {
	if m := holderNoteLine.FindStringSubmatch(v.Live["description"]); m != nil {
		return m[1]
	}
	return ""
}

// IsHolder reports whether the guest exists only to own the volume of a standalone Disk.
func (v *Guest) IsHolder() bool { return v.HolderNote() != "" }
