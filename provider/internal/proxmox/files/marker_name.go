package files

import (
	"path"
	"regexp"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

const (
	markerPrefix = "virt-pending-"
	// longestMarkerStem keeps a marker's name within 255 bytes.
	longestMarkerStem = 190
)

// fileMarker is a marker as its name describes it: virt-pending-<owner>-<source>-<claimant>-<stem>.
// The first three parts are hashes of the URN, of the content and of [StoredFile.Claimant]. The stem is that of the marked file.
type fileMarker struct{ volid, owner, source, stem string }

var (
	markerName       = regexp.MustCompile(`/` + markerPrefix + `([0-9a-f]{16})-([0-9a-f]{8})-[0-9a-f]{6}-(.+)\.(?:iso|raw)$`)
	unsafeInFileName = regexp.MustCompile(`[^A-Za-z0-9_.-]`)
)

// parseMarker reads a volume id as that of a marker, and reports whether it is one.
func parseMarker(volid string) (fileMarker, bool) {
	match := markerName.FindStringSubmatch(volid)
	if match == nil {
		return fileMarker{}, false
	}
	return fileMarker{volid: volid, owner: match[1], source: match[2], stem: match[3]}, true
}

// stemOf returns a file's name without its extension, spelled as in the name of its marker.
func stemOf(volid string) string {
	name := NameOf(volid)
	stem := unsafeInFileName.ReplaceAllString(strings.TrimSuffix(name, path.Ext(name)), "_")
	return stem[:min(len(stem), longestMarkerStem)]
}

// markerBeside returns the volume id of a marker for a file. It has the file's content type, so that one listing shows both.
func markerBeside(volid, name string) string {
	storage, content, _ := cluster.SplitFileVolume(volid)
	if content == cluster.ContentISO {
		return cluster.FileVolume(storage, content, name+".iso")
	}
	return cluster.FileVolume(storage, content, name+".raw")
}
