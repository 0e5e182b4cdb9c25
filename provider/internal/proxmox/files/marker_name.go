package files

import (
	"path"
	"regexp"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// fileMarker is a marker as its name describes it: virt-pending-<owner>-<source>-<holder>-<stem>.
type fileMarker struct{ volid, source, stem string }

var markerName = regexp.MustCompile(`/` + markerPrefix + `([0-9a-f]{16})-([0-9a-f]{8})-[0-9a-f]{6}-(.+)\.(?:iso|raw)$`)

// stemOf returns a file's name without its extension, as a marker has it.
func stemOf(volid string) string {
	name := NameOf(volid)
	stem := unsafeInFileName.ReplaceAllString(strings.TrimSuffix(name, path.Ext(name)), "_")
	return stem[:min(len(stem), longestMarkerStem)]
}

// markerBeside returns the id of a marker that is listed together with a file.
func markerBeside(volid, name string) string {
	storage, content, _ := cluster.SplitFileVolume(volid)
	if content == cluster.ContentISO {
		return cluster.FileVolume(storage, content, name+".iso")
	}
	return cluster.FileVolume(storage, content, name+".raw")
}
