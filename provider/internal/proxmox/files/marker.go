package files

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A file's name does not prove whose it is, even if it is made from the URN: a replacement, a resource
// that an alias has renamed and a stack in another backend all have the same one. So a tiny marker
// file goes up before the file and is removed last. A file beside a marker of our URN and source is
// unfinished, and the next run takes it over by exchanging that marker for its own. A run that finds
// its marker exchanged lets go of the file. A finished file that state does not list is never ours.

const (
	markerPrefix = "virt-pending-"
	// markerSize is one sector of an ISO.
	markerSize = 2048
	// longestMarkerStem keeps a marker's name within 255 bytes.
	longestMarkerStem = 190
	// removalsSearched bounds the task logs that are read for a marker.
	removalsSearched = 32
)

// errNameTaken says that a file's name belongs to somebody else.
var errNameTaken = errors.New("the name is taken")

var (
	unsafeInFileName = regexp.MustCompile(`[^A-Za-z0-9_.-]`)
)

// fileMarkers handles the markers of one operation on one file.
type fileMarkers struct {
	cluster   *cluster.Cluster
	store     *Store
	inventory *cluster.Inventory
	file      *StoredFile
	// owner and source are the hashes of the URN and of the content.
	owner, source string
	// nodes are those that the program names.
	nodes []string
	// legacyName is the marker that release 0.1.0 gave the file, if any.
	legacyName string
	// knownOurs lists the places at which a file without a marker is known to be unfinished work of this resource.
	knownOurs []string
	// taken and released hold the places at which this operation has put up, and taken down, its marker.
	taken, released map[string]bool
	// reported holds the files of others that the user has been told of.
	reported map[string]bool
}

func (st *Store) newFileMarkers(inv *cluster.Inventory, file *StoredFile) *fileMarkers {
	m := &fileMarkers{cluster: st.cluster, store: st, inventory: inv, file: file, taken: map[string]bool{}, released: map[string]bool{}, reported: map[string]bool{}}
	for place, size := range file.Copies {
		if size == 0 && file.Marker == "" {
			m.knownOurs = append(m.knownOurs, place)
		}
	}
	return m
}

// declare says which resource and content the markers stand for.
func (m *fileMarkers) declare(urn string, nodes []string, content ...string) {
	m.owner, m.source, m.nodes = lifecycle.Hash(urn), lifecycle.Hash(content...)[:8], nodes
}

// prefix starts the name of every marker for this URN and content.
func (m *fileMarkers) prefix() string { return markerPrefix + m.owner + "-" + m.source + "-" }

func (m *fileMarkers) own() string {
	if m.file.Marker != "" {
		return m.file.Marker
	}
	return markerBeside(m.file.Volume, m.prefix()+m.file.claimantMark()+"-"+stemOf(m.file.Volume))
}

func (m *fileMarkers) list(ctx context.Context, place string) (listing, error) {
	return m.store.listingAt(ctx, m.inventory, fileCopy{m.file.Volume, place}, m.nodes...)
}

// ofOtherRuns returns the markers that other runs have put up for this URN.
func (m *fileMarkers) ofOtherRuns(listed listing) (markers []fileMarker) {
	for _, volid := range input.SortedKeys(listed.sizes) {
		if volid == m.own() {
			continue
		}
		if match := markerName.FindStringSubmatch(volid); match != nil && match[1] == m.owner {
			markers = append(markers, fileMarker{volid, match[2], match[3]})
		} else if m.legacyName != "" && volid == markerBeside(m.file.Volume, m.legacyName) {
			markers = append(markers, fileMarker{volid, m.source, stemOf(m.file.Volume)})
		}
	}
	return markers
}

func (m *fileMarkers) isForOurFile(marker fileMarker) bool {
	return marker.source == m.source && marker.stem == stemOf(m.file.Volume)
}

// rivals returns the markers of other runs for the very file that we want.
func (m *fileMarkers) rivals(listed listing) []fileMarker {
	return slices.DeleteFunc(m.ofOtherRuns(listed), func(marker fileMarker) bool { return !m.isForOurFile(marker) })
}

// contested reports whether another run's marker stands beside ours, as when we were stopped in the middle of taking the file over.
func (m *fileMarkers) contested(listed listing) bool {
	for volid := range listed.sizes {
		if match := markerName.FindStringSubmatch(volid); match != nil && match[3] == stemOf(m.file.Volume) && volid != m.own() {
			return true
		}
	}
	return false
}

// chooseStem names a new file: as an unfinished one of the same content is named, or else as preferred, if no
// place has a file of that name. It returns "" if the caller must make up a name of its own.
func (m *fileMarkers) chooseStem(ctx context.Context, places []string, preferred string) (string, error) {
	listings := map[string]listing{}
	var unfinished []fileMarker
	for _, place := range places {
		listed, err := m.list(ctx, place)
		if err != nil {
			return "", err
		}
		listings[place] = listed
		unfinished = append(unfinished, slices.DeleteFunc(m.ofOtherRuns(listed), func(other fileMarker) bool { return other.source != m.source })...)
	}
	stem := preferred
	if len(unfinished) > 0 {
		stem = unfinished[0].stem
	}
	m.knownOurs = nil
	for _, place := range places {
		listed := listings[place]
		volid := listed.fileNamed(stem)
		switch {
		case volid == "" || slices.ContainsFunc(m.ofOtherRuns(listed), func(other fileMarker) bool { return other.stem == stem && other.source == m.source }):
		case len(unfinished) > 0 && m.removedAfterWrite(ctx, listed.node, volid, unfinished[0].volid):
			m.knownOurs = append(m.knownOurs, place) // That run was killed between the removals of its markers.
		default:
			return "", nil
		}
	}
	return stem, nil
}

// knownOursLast puts the trusted places last. What vouches for them is a marker elsewhere, which must be taken over first.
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

// mayUse reports whether we may keep, overwrite or delete found, which is the file of our name on a shelf, or "".
func (m *fileMarkers) mayUse(ctx context.Context, place string, listed listing, found string) bool {
	if m.taken[place] || listed.has(m.own()) {
		return listed.has(m.own())
	}
	return m.mayTakeOver(ctx, place, listed, found)
}

func (m *fileMarkers) mayTakeOver(ctx context.Context, place string, listed listing, found string) bool {
	return found == "" || len(m.rivals(listed)) > 0 || slices.Contains(m.knownOurs, place) || m.removedAfterWrite(ctx, listed.node, found, m.own())
}

// take makes our marker the only one for the file in a place, or fails with [errNameTaken].
// find returns the file of our name on a shelf. take returns the shelf as it is afterwards.
func (m *fileMarkers) take(ctx context.Context, place string, find func(listing) string) (listing, error) {
	listed, err := m.list(ctx, place)
	if err != nil {
		return listed, err
	}
	if !m.mayUse(ctx, place, listed, find(listed)) {
		return listed, m.loseName(place)
	}
	m.file.Marker, m.file.Copies[place] = m.own(), 0
	if !listed.has(m.own()) {
		if err := m.store.putMarker(ctx, listed.node, m.own()); err != nil {
			return listed, err
		}
		listed, err = m.list(ctx, place)
		if err != nil {
			return listed, err
		}
		if !m.mayTakeOver(ctx, place, listed, find(listed)) { // Another run has finished the file meanwhile.
			if err := m.store.Delete(ctx, listed.deletionOf(m.own(), askedByMarker)); err != nil {
				return listed, err
			}
			return listed, m.loseName(place)
		}
	}
	m.taken[place] = true
	rivals := m.rivals(listed)
	if len(rivals) == 0 {
		return listed, nil
	}
	for _, rival := range rivals {
		if err := m.store.Delete(ctx, listed.deletionOf(rival.volid, askedByMarker)); err != nil {
			return listed, err
		}
	}
	listed, err = m.list(ctx, place)
	if err == nil && !listed.has(m.own()) {
		err = m.loseName(place)
	}
	return listed, err
}

func (m *fileMarkers) loseName(place string) error {
	delete(m.file.Copies, place)
	delete(m.taken, place)
	delete(m.released, place)
	return errNameTaken
}

// release removes our markers, which makes the file ours for good, or fails with [errNameTaken].
func (m *fileMarkers) release(ctx context.Context) error {
	// The server's times are whole seconds, and the removal must be seen to follow the file.
	if !lifecycle.Sleep(ctx, time.Second) {
		return lifecycle.Ended(ctx)
	}
	for _, place := range input.SortedKeys(m.file.Copies) {
		err := m.releaseAt(ctx, place)
		if api.IsForbidden(err) {
			lifecycle.Warnf(ctx, "the marker %s is left, to be deleted by hand: %v", fileCopy{m.own(), place}, err)
		} else if err != nil && (m.taken[place] || !errors.Is(err, api.ErrNodeDown)) {
			return err
		}
	}
	m.file.Marker = ""
	return nil
}

func (m *fileMarkers) releaseAt(ctx context.Context, place string) error {
	listed, err := m.list(ctx, place)
	if err != nil {
		return err
	}
	if listed.has(m.own()) {
		m.released[place] = true
		if err := m.store.Delete(ctx, listed.deletionOf(m.own(), askedByMarker)); err != nil {
			return err
		}
		// Of two runs that overlap here, at least one sees what the other did.
		listed, err = m.list(ctx, place)
		if err != nil {
			return err
		}
	}
	if m.taken[place] && (!m.released[place] || len(m.rivals(listed)) > 0 || !listed.has(m.file.Volume)) {
		return m.loseName(place)
	}
	return nil
}

// dependsOnMarker reports a copy whose file, if there is one, is ours only for as long as our marker is beside it.
func (m *fileMarkers) dependsOnMarker(place string) bool {
	return m.file.Marker != "" && !slices.Contains(m.knownOurs, place) && (m.file.Copies[place] == 0 || m.taken[place])
}

// abandon deletes our markers and the unfinished files beside them. A file that a guest has stays in the record.
func (m *fileMarkers) abandon(ctx context.Context) error {
	if m.file.Marker == "" {
		return nil
	}
	for _, place := range input.SortedKeys(m.file.Copies) {
		listed, err := m.list(ctx, place)
		if err != nil {
			return err
		}
		drop := m.dependsOnMarker(place)
		switch {
		case listed.has(m.own()) && m.contested(listed):
			m.reportForeign(ctx, fileCopy{m.file.Volume, place})
			if err := m.store.Delete(ctx, listed.deletionOf(m.own(), askedByMarker)); err != nil {
				return err
			}
			drop = true
		case listed.has(m.own()):
			drop, err = m.deleteUnfinished(ctx, listed, fileMarker{volid: m.own(), stem: stemOf(m.file.Volume)})
			if err != nil {
				return err
			}
		}
		if drop {
			delete(m.file.Copies, place)
		}
	}
	m.file.Marker, m.knownOurs = "", nil
	clear(m.taken)
	clear(m.released)
	return nil
}

// deleteUnfinished deletes a marker's file, unless a guest has it, and then the marker. It reports whether the file is gone.
func (m *fileMarkers) deleteUnfinished(ctx context.Context, listed listing, marker fileMarker) (gone bool, err error) {
	if volid := listed.fileNamed(marker.stem); volid != "" {
		err = m.store.Delete(ctx, listed.deletionOf(volid, askedByMarker))
	}
	if err != nil && !cluster.IsInUse(err) {
		return false, err
	}
	return err == nil, m.store.Delete(ctx, listed.deletionOf(marker.volid, askedByMarker))
}
