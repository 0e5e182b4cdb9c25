package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// We leave marks on a guest, so that a run that was killed can be finished.
// Later releases must go on reading them all.
const (
	// markerFormat is the last line of the description of a guest that is being created.
	markerFormat = "pulumi-virt: unfinished create %s"
	// RestartTag is on a guest that we have taken down and that is not yet ready again.
	// In a restart group it is followed by a dot and the group's hash.
	RestartTag = "pulumi-restarting"
	// maxDescription is the server's limit.
	maxDescription = 8192
)

// Each of these begins a line at the end of a guest's description, after "pulumi-virt: ". A value follows it.
const (
	// MarkRun names the run that is creating the guest, and MarkOrigin what it is made from. They go with the marker.
	MarkRun    = "create run"
	MarkOrigin = "create origin"
	// MarkDestroy has the guest's status and its disks' slots from before the destroy began.
	MarkDestroy = "unfinished destroy"
	// MarkSeed has the node/storage places to which a seed is being uploaded.
	MarkSeed = "unfinished seed"
	// MarkHA is set while we have taken the guest from the HA manager. It has the settings to give it back with.
	MarkHA = "unfinished HA change"
	// MarkFallback has the values that a restart replaces, in case the guest does not start with the new ones.
	MarkFallback = "restart fallback"
	// MarkRebuild has the old and the new volumes of a rebuild, as JSON.
	MarkRebuild = "unfinished rebuild"
	// MarkRestart has the [RestartTag] of a guest that we may not tag.
	MarkRestart = "unfinished restart"
	// MarkID is the one mark that stays. It tells a container from any other with its VMID.
	MarkID = "container id"
)

var (
	markerLine = regexp.MustCompile(`(?:^|\n+)pulumi-virt: unfinished create ([0-9a-f]{16}-\d+)\s*$`)
	markLine   = regexp.MustCompile(`(?:^|\n+)pulumi-virt: (` +
		strings.Join([]string{MarkRun, MarkOrigin, MarkDestroy, MarkSeed, MarkHA, MarkRestart, MarkFallback, MarkRebuild, MarkID}, "|") + `) (.+?)\s*$`)
)

// MarkerFor includes the VMID, so that a copy of an unfinished guest does not match.
func MarkerFor(owner string, vmid int) string {
	return fmt.Sprintf("%s-%d", lifecycle.Hash(owner), vmid)
}

// MarkedDescription appends the marker and the other marks. A description with no room
// for the marker is written when the marker goes. Any other mark gives way to the description, the [MarkID] last.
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
	fits := len(description)+len(tail)+2 <= maxDescription
	switch {
	case !fits && marker == "" && marks[MarkID] != "" && len(marks) > 1:
		return MarkedDescription(description, "", map[string]string{MarkID: marks[MarkID]})
	case tail == "", !fits && marker == "":
		return description
	case description == "", !fits:
		return tail
	}
	return description + "\n\n" + tail
}

// TakeMarks takes our marks out of the guest's description and tags.
func (g *Guest) TakeMarks() {
	g.notes = g.Live["description"]
	if g.Kind.IsContainer {
		g.notes = strings.TrimSuffix(g.notes, "\n") // The server adds that.
	}
	g.ReadNotes("")
	tags := api.SplitList(g.Live["tags"])
	if i := slices.IndexFunc(tags, IsRestartTag); i >= 0 {
		g.RestartTag = tags[i]
		g.Live.Set(Location{Key: "tags"}, strings.Join(slices.DeleteFunc(tags, IsRestartTag), ";"))
	}
}

// ReadNotes splits the description into the user's text and our marks.
// The declared text is the user's, even where it looks like a mark.
func (g *Guest) ReadNotes(declared string) {
	rest, isDeclared := strings.CutPrefix(g.notes, declared)
	if !isDeclared || (rest != "" && !strings.HasPrefix(rest, "\n")) {
		declared, rest = "", g.notes
	}
	if g.Marks[MarkRestart] == g.RestartTag {
		g.RestartTag = ""
	}
	g.DeclaredNotes, g.Marker, g.Marks = declared, "", map[string]string{}
	if m := markerLine.FindStringSubmatch(rest); m != nil {
		g.Marker, rest = m[1], strings.TrimSuffix(rest, m[0])
	}
	for m := markLine.FindStringSubmatch(rest); m != nil; m = markLine.FindStringSubmatch(rest) {
		g.Marks[m[1]], rest = m[2], strings.TrimSuffix(rest, m[0])
	}
	g.Live.Set(Location{Key: "description"}, declared+rest)
	g.RestartTag = cmp.Or(g.RestartTag, g.Marks[MarkRestart])
}

// DescribeRestartTag says where the guest has its restart tag, for a user who is to remove it.
func (g *Guest) DescribeRestartTag(tag string) string {
	if g.Marks[MarkRestart] != "" {
		return fmt.Sprintf("line %q from its notes", "pulumi-virt: "+MarkRestart)
	}
	return "tag " + tag
}

// HasWorkMarks reports whether a run has left work on the guest, other than its creation.
func (g *Guest) HasWorkMarks() bool {
	return g.RestartTag+g.Marks[MarkDestroy]+g.Marks[MarkSeed]+g.Marks[MarkHA]+g.Marks[MarkFallback]+g.Marks[MarkRebuild] != ""
}

// LostToDestroy lists the disks that an unfinished destroy has taken from the guest.
func (g *Guest) LostToDestroy() []string {
	_, slots, _ := strings.Cut(g.Marks[MarkDestroy], " ")
	return slices.DeleteFunc(strings.Fields(slots), g.Effective().Has)
}

// IsRestartTag reports whether a tag is [RestartTag], with or without a group.
func IsRestartTag(tag string) bool {
	return tag == RestartTag || strings.HasPrefix(tag, RestartTag+".")
}

// Unfinished reports whether the guest is the work of a create that did not finish.
func (g *Guest) Unfinished() bool { return strings.HasSuffix(g.Marker, fmt.Sprintf("-%d", g.VMID)) }

// TwinHint explains a duplicate: a create removed its marker, and was killed before Pulumi stored the resource.
const TwinHint = "If a run was killed just as it finished creating this resource, that is its twin"

// RenameHint goes with the advice to import what has taken a name or a VMID.
const RenameHint = "If you have only renamed the resource, give its former name in the aliases option"

// HolderNotePrefix begins the line of a holder's description that has its note, as JSON.
const HolderNotePrefix = "pulumi-virt: disk "

var holderNoteLine = regexp.MustCompile(`(?m)^` + HolderNotePrefix + `(\{.*\})\s*$`)

// HolderNote returns the JSON of the guest's note, or "" if it has none.
func (g *Guest) HolderNote() string {
	if m := holderNoteLine.FindStringSubmatch(g.Live["description"]); m != nil {
		return m[1]
	}
	return ""
}

// IsHolder reports whether the guest exists only to own the volume of a standalone Disk.
func (g *Guest) IsHolder() bool { return g.HolderNote() != "" }
