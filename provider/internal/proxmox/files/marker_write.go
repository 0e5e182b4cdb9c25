package files

import (
	"context"
	"errors"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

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
	m.deletedRival = true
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
