package files

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A file's name does not prove whose it is, even if it is made from the URN. A replacement has the same URN, and
// so can a stack in another backend, or a new resource under a name that an alias has freed. So:
//
//   - A run uploads its marker before it writes the file, and removes the marker when the file is finished.
//   - A file beside a marker for our URN and source is unfinished. A run takes it over by adding
//     its own marker and then deleting the other.
//   - A run that finds its marker gone has lost the file to another, and leaves it alone.
//   - A finished file that state does not list is never ours.

// errNameTaken says that a file's name belongs to somebody else.
var errNameTaken = errors.New("the name is taken")

// fileMarkers handles the markers of one operation on one file.
type fileMarkers struct {
	cluster   *cluster.Cluster
	store     *Store
	inventory *cluster.Inventory
	file      *StoredFile
	// owner and source are the hashes of the URN and of the content.
	owner, source string
	// nodes lists the declared nodes, through which a shared storage is best reached.
	nodes []string
	// legacyName is the name that release 0.1.0 gave the file's marker, if any.
	legacyName string
	// knownOurs lists the places where the file has no marker, but is known to be unfinished work of this resource.
	knownOurs []string
	// taken holds the places where this operation has taken the file with its marker, and released those where it has removed that.
	taken, released map[string]bool
	// reported holds the files and markers of other runs that the user has been told of.
	reported map[string]bool
	// deletedRival is set once the marker of another run has been deleted.
	deletedRival bool
}

func (st *Store) newFileMarkers(inv *cluster.Inventory, file *StoredFile) *fileMarkers {
	m := &fileMarkers{
		cluster:   st.cluster,
		store:     st,
		inventory: inv,
		file:      file,
		taken:     map[string]bool{},
		released:  map[string]bool{},
		reported:  map[string]bool{},
	}
	for place, size := range file.Copies {
		if size == 0 && file.Marker == "" {
			m.knownOurs = append(m.knownOurs, place)
		}
	}
	return m
}

// declare says which resource and content the markers stand for.
func (m *fileMarkers) declare(urn string, nodes []string, content ...string) {
	m.owner = lifecycle.Hash(urn)
	m.source = lifecycle.Hash(content...)[:8]
	m.nodes = nodes
}

// prefix starts the name of every marker for this URN and content.
func (m *fileMarkers) prefix() string { return markerPrefix + m.owner + "-" + m.source + "-" }

// own returns the volume id of this resource's marker, whether or not that exists.
func (m *fileMarkers) own() string {
	if m.file.Marker != "" {
		return m.file.Marker
	}
	return markerBeside(m.file.Volume, m.prefix()+m.file.claimantMark()+"-"+stemOf(m.file.Volume))
}

func (m *fileMarkers) list(ctx context.Context, place string) (listing, error) {
	return m.store.listingAt(ctx, m.inventory, fileCopy{m.file.Volume, place}, m.nodes...)
}

// ofOtherRuns returns the markers that other runs have uploaded for this URN, whatever their source.
func (m *fileMarkers) ofOtherRuns(listed listing) (markers []fileMarker) {
	for _, volid := range listed.volumes() {
		marker, isMarker := parseMarker(volid)
		switch {
		case volid == m.own():
		case isMarker && marker.owner == m.owner:
			markers = append(markers, marker)
		case m.legacyName != "" && volid == markerBeside(m.file.Volume, m.legacyName):
			markers = append(markers, fileMarker{volid: volid, owner: m.owner, source: m.source, stem: stemOf(m.file.Volume)})
		}
	}
	return markers
}

// ofSameSource returns the markers that other runs have uploaded for this URN and content.
func (m *fileMarkers) ofSameSource(listed listing) []fileMarker {
	return slices.DeleteFunc(m.ofOtherRuns(listed), func(marker fileMarker) bool { return marker.source != m.source })
}

func (m *fileMarkers) isForOurFile(marker fileMarker) bool {
	return marker.source == m.source && marker.stem == stemOf(m.file.Volume)
}

// rivals returns the markers of other runs for the very file that we want.
func (m *fileMarkers) rivals(listed listing) []fileMarker {
	return slices.DeleteFunc(m.ofOtherRuns(listed), func(marker fileMarker) bool { return !m.isForOurFile(marker) })
}

// contested reports whether any marker but ours is for a file of our name.
// Both are there if we were stopped while taking the file over.
func (m *fileMarkers) contested(listed listing) bool {
	for volid := range listed.sizes {
		marker, isMarker := parseMarker(volid)
		if isMarker && marker.stem == stemOf(m.file.Volume) && volid != m.own() {
			return true
		}
	}
	return false
}

// chooseStem names a new file. It prefers the stem of an unfinished file with the same content, which is then resumed.
// It fails with [errNameTaken] if somebody else's file has the stem in any place.
func (m *fileMarkers) chooseStem(ctx context.Context, places []string, preferred string) (string, error) {
	listings := map[string]listing{}
	var unfinished []fileMarker
	for _, place := range places {
		listed, err := m.list(ctx, place)
		if err != nil {
			return "", err
		}
		listings[place] = listed
		unfinished = append(unfinished, m.ofSameSource(listed)...)
	}
	stem := preferred
	if len(unfinished) > 0 {
		stem = unfinished[0].stem
	}
	m.knownOurs = nil
	for _, place := range places {
		listed := listings[place]
		volid := listed.fileNamed(stem)
		marked := slices.ContainsFunc(m.ofSameSource(listed), func(marker fileMarker) bool { return marker.stem == stem })
		if volid == "" || marked {
			continue
		}
		if len(unfinished) == 0 || !m.removedAfterWrite(ctx, listed.node, volid, unfinished[0].volid) {
			return "", errNameTaken
		}
		// The run that we resume was killed after it had removed its marker here, and before it had removed them all.
		m.knownOurs = append(m.knownOurs, place)
	}
	return stem, nil
}

// knownOursLast sorts the places of knownOurs to the end. The proof that
// their files are ours is a marker in another place, which must be taken over first.
func (m *fileMarkers) knownOursLast(places []string) []string {
	var first, last []string
	for _, place := range places {
		if slices.Contains(m.knownOurs, place) {
			last = append(last, place)
		} else {
			first = append(first, place)
		}
	}
	return append(first, last...)
}

// mayUse reports whether we may keep, overwrite or delete existing, which is the listed file of our name, or "".
func (m *fileMarkers) mayUse(ctx context.Context, place string, listed listing, existing string) bool {
	if m.taken[place] || listed.has(m.own()) {
		return listed.has(m.own())
	}
	return m.mayTakeOver(ctx, place, listed, existing)
}

// mayTakeOver reports whether no other resource has finished existing: there is no such file,
// it is unfinished, or it was our own marker that was removed after it was written.
func (m *fileMarkers) mayTakeOver(ctx context.Context, place string, listed listing, existing string) bool {
	return existing == "" || len(m.rivals(listed)) > 0 || slices.Contains(m.knownOurs, place) || m.removedAfterWrite(ctx, listed.node, existing, m.own())
}

// dependsOnMarker reports whether the file in a place, if there is one, is ours only while our marker is beside it.
func (m *fileMarkers) dependsOnMarker(place string) bool {
	return m.file.Marker != "" && !slices.Contains(m.knownOurs, place) && (m.file.Copies[place] == 0 || m.taken[place])
}

const (
	markerPrefix = "virt-pending-"
	// longestMarkerStem keeps a marker's name within 255 bytes.
	longestMarkerStem = 190
)

// fileMarker is a marker as its name describes it: virt-pending-<owner>-<source>-<claimant>-<stem>.
// The first three parts are hashes of the URN, of the content and of [StoredFile.Claimant]. The stem is that of the marked file.
type fileMarker struct{ volid, owner, source, stem string }

var (
	markerName       = regexp.MustCompile(`/` + markerPrefix + `([0-9a-f]{16})-([0-9a-f]{8})-[0-9a-f]{6}-(.+)\.(?:iso|raw|tar\.gz)$`)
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
	stem := unsafeInFileName.ReplaceAllString(strings.TrimSuffix(name, extensionOf(volid)), "_")
	return stem[:min(len(stem), longestMarkerStem)]
}

// markerBeside returns the volume id of a marker for a file. It has the file's content type, so that one listing shows both.
func markerBeside(volid, name string) string {
	storage, content, _ := cluster.SplitFileVolume(volid)
	extensions := map[string]string{cluster.ContentISO: ".iso", cluster.ContentImport: ".raw", cluster.ContentTemplate: ".tar.gz"}
	return cluster.FileVolume(storage, content, name+extensions[content])
}
