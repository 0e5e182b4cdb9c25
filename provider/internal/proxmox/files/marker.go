package files

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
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

// take makes our marker the only one for the file in a place, or fails with [errNameTaken].
// It returns the last listing that it read. find picks the file of our name from a listing.
func (m *fileMarkers) take(ctx context.Context, place string, find func(listing) string) (listing, error) {
	listed, err := m.list(ctx, place)
	if err != nil {
		return listed, err
	}
	if !m.mayUse(ctx, place, listed, find(listed)) {
		return listed, m.loseName(place)
	}
	m.file.Marker = m.own()
	m.file.Copies[place] = 0
	if !listed.has(m.own()) {
		listed, err = m.addOwn(ctx, place, listed, find)
		if err != nil {
			return listed, err
		}
	}
	m.taken[place] = true
	return m.deleteRivals(ctx, place, listed)
}

// addOwn uploads our marker and lists the place again. If another run has finished the file meanwhile, it takes the marker back.
func (m *fileMarkers) addOwn(ctx context.Context, place string, before listing, find func(listing) string) (listing, error) {
	if err := m.store.putMarker(ctx, before.node, m.own()); err != nil {
		return before, err
	}
	listed, err := m.list(ctx, place)
	if err != nil || m.mayTakeOver(ctx, place, listed, find(listed)) {
		return listed, err
	}
	if err := m.deleteMarker(ctx, listed, m.own()); err != nil {
		return listed, err
	}
	return listed, m.loseName(place)
}

// deleteRivals deletes the markers of other runs for our file, and then checks that none of those runs has deleted ours.
func (m *fileMarkers) deleteRivals(ctx context.Context, place string, before listing) (listing, error) {
	rivals := m.rivals(before)
	if len(rivals) == 0 {
		return before, nil
	}
	for _, rival := range rivals {
		if err := m.deleteMarker(ctx, before, rival.volid); err != nil {
			return before, err
		}
	}
	listed, err := m.list(ctx, place)
	if err == nil && !listed.has(m.own()) {
		err = m.loseName(place)
	}
	return listed, err
}

func (m *fileMarkers) deleteMarker(ctx context.Context, listed listing, volid string) error {
	return m.store.Delete(ctx, listed.deletionOf(volid, askedByMarker))
}

// loseName forgets the copy in a place, which is another run's now, and returns [errNameTaken].
func (m *fileMarkers) loseName(place string) error {
	delete(m.file.Copies, place)
	delete(m.taken, place)
	delete(m.released, place)
	return errNameTaken
}

// release removes our markers, which makes the file ours for good, or fails with [errNameTaken].
func (m *fileMarkers) release(ctx context.Context) error {
	// A later run may have to prove that the markers were removed after the file was written,
	// and the server's times are whole seconds. See [fileMarkers.removedAfterWrite].
	if !lifecycle.Sleep(ctx, time.Second) {
		return lifecycle.Ended(ctx)
	}
	for _, place := range input.SortedKeys(m.file.Copies) {
		err := m.releaseAt(ctx, place)
		switch {
		case api.IsForbidden(err):
			lifecycle.Warnf(ctx, "the marker %s is left, to be deleted by hand: %v", fileCopy{m.own(), place}, err)
		case errors.Is(err, api.ErrNodeDown) && !m.taken[place]:
			// This operation has put no marker there.
		case err != nil:
			return err
		}
	}
	m.file.Marker = ""
	return nil
}

// releaseAt removes our marker in one place, and fails with [errNameTaken] if another run has taken the file over.
func (m *fileMarkers) releaseAt(ctx context.Context, place string) error {
	listed, err := m.list(ctx, place)
	if err != nil {
		return err
	}
	if listed.has(m.own()) {
		m.released[place] = true
		if err := m.deleteMarker(ctx, listed, m.own()); err != nil {
			return err
		}
		// List again. If another run is taking the file over just now, either we see its marker or it sees ours gone.
		listed, err = m.list(ctx, place)
		if err != nil {
			return err
		}
	}
	stillOurs := m.released[place] && len(m.rivals(listed)) == 0 && listed.has(m.file.Volume)
	if m.taken[place] && !stillOurs {
		return m.loseName(place)
	}
	return nil
}

// abandon deletes our markers and the unfinished files beside them. A file that a VM has stays in the record.
func (m *fileMarkers) abandon(ctx context.Context) error {
	if m.file.Marker == "" {
		return nil
	}
	for _, place := range input.SortedKeys(m.file.Copies) {
		forget, err := m.abandonAt(ctx, place)
		if err != nil {
			return err
		}
		if forget {
			delete(m.file.Copies, place)
		}
	}
	m.file.Marker = ""
	m.knownOurs = nil
	clear(m.taken)
	clear(m.released)
	return nil
}

// abandonAt is [fileMarkers.abandon] for one place. It reports whether we no longer have a copy there.
func (m *fileMarkers) abandonAt(ctx context.Context, place string) (forget bool, err error) {
	listed, err := m.list(ctx, place)
	switch {
	case err != nil:
		return false, err
	case !listed.has(m.own()):
		return m.dependsOnMarker(place), nil
	case m.contested(listed):
		m.reportForeign(ctx, fileCopy{m.file.Volume, place})
		return true, m.deleteMarker(ctx, listed, m.own())
	}
	return m.deleteUnfinished(ctx, listed, fileMarker{volid: m.own(), stem: stemOf(m.file.Volume)})
}

// deleteUnfinished deletes a marker's file, unless a VM has it, and then the marker. It reports whether the file is gone.
func (m *fileMarkers) deleteUnfinished(ctx context.Context, listed listing, marker fileMarker) (gone bool, err error) {
	if volid := listed.fileNamed(marker.stem); volid != "" {
		err = m.store.Delete(ctx, listed.deletionOf(volid, askedByMarker))
	}
	if err != nil && !cluster.IsInUse(err) {
		return false, err
	}
	gone = err == nil
	return gone, m.deleteMarker(ctx, listed, marker.volid)
}
