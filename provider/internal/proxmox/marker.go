package proxmox

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// We leave two kinds of mark on a VM, so that a run that was killed can be finished.
// Later releases must go on reading both.
const (
	// markerFormat is the last line of the description of a VM that is being created.
	markerFormat = "pulumi-virt: unfinished create %s"
	// restartTag is on a VM that we have taken down and that is not yet ready again.
	// In a restart group it is followed by a dot and the group's hash.
	restartTag = "pulumi-restarting"

	// MaxDescription is the server's limit.
	MaxDescription = 8192
)

var markerLine = regexp.MustCompile(`(?:^|\n+)pulumi-virt: unfinished create ([0-9a-f]{16}-\d+)\s*$`)

// markerFor includes the VMID, so that a copy of an unfinished VM does not match.
func markerFor(owner string, vmid int) string {
	return fmt.Sprintf("%s-%d", lifecycle.Hash(owner), vmid)
}

// markedDescription appends the marker. A description with no room for it is written when the marker goes.
func markedDescription(description, marker string) string {
	if marker == "" {
		return description
	}
	line := fmt.Sprintf(markerFormat, marker)
	if description == "" || len(description)+len(line)+2 > MaxDescription {
		return line
	}
	return description + "\n\n" + line
}

func (v *VM) takeMarks() {
	if m := markerLine.FindStringSubmatch(v.Live["description"]); m != nil {
		v.Marker = m[1]
		v.Live.set(Location{Key: "description"}, strings.TrimSuffix(v.Live["description"], m[0]))
	}
	tags := SplitList(v.Live["tags"])
	if i := slices.IndexFunc(tags, isRestartTag); i >= 0 {
		v.RestartTag = tags[i]
		v.Live.set(Location{Key: "tags"}, strings.Join(slices.DeleteFunc(tags, isRestartTag), ";"))
	}
}

func isRestartTag(tag string) bool {
	return tag == restartTag || strings.HasPrefix(tag, restartTag+".")
}

// Unfinished reports whether the VM is the work of a create that did not finish.
func (v *VM) Unfinished() bool { return strings.HasSuffix(v.Marker, fmt.Sprintf("-%d", v.VMID)) }

// twinHint explains something that lost its marker before Pulumi could store it.
const twinHint = "If a run was killed just as it finished creating this resource, that is its twin"
