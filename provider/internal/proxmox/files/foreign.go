package files

import (
	"context"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// reportForeign tells the user, once, of a file that was made for this URN but is not this resource's.
// It says nothing if another resource of the program has the file.
func (m *fileMarkers) reportForeign(ctx context.Context, at fileCopy) {
	if m.reported[at.String()] || m.store.claimedByOther(m.file.Claimant, at.Volume, at.Place) {
		return
	}
	m.reported[at.String()] = true
	lifecycle.Infof(ctx, "%s is left alone. It belongs to a resource that is being replaced, was renamed or is in another backend, "+
		"or a killed run may have left it. Delete it if no stack has it", at)
}

// foreignFiles is what other runs have made for an Image's URN in one place.
type foreignFiles struct {
	place string
	// finished lists the volume ids of finished files, and unfinished the markers of the others.
	finished   []string
	unfinished []fileMarker
}

// findForeignFiles looks for the files that were made for this URN by runs that state does not know. Only a create does.
func (j *imageJob) findForeignFiles(ctx context.Context, place string, listed listing) foreignFiles {
	found := foreignFiles{place: place}
	if !j.creating {
		return found
	}
	for _, volid := range listed.volumes() {
		hasOurSuffix := !j.record.Named && strings.Contains(volid, j.image.suffix())
		if hasOurSuffix && stemOf(volid) != j.stem && !markerName.MatchString(volid) {
			found.finished = append(found.finished, volid)
		}
	}
	for _, stem := range j.markers.recentlyFinished(ctx, listed, j.stem) {
		found.finished = append(found.finished, listed.fileNamed(stem))
	}
	found.unfinished = slices.DeleteFunc(j.markers.ofOtherRuns(listed), j.markers.isForOurFile)
	return found
}

// reportForeignFiles tells the user of each file, once in an operation.
func (j *imageJob) reportForeignFiles(ctx context.Context, found foreignFiles) {
	for _, volid := range found.finished {
		j.markers.reportForeign(ctx, fileCopy{volid, found.place})
	}
	for _, marker := range found.unfinished {
		if j.markers.reported[marker.volid] {
			continue
		}
		j.markers.reported[marker.volid] = true
		lifecycle.Warnf(ctx, "another run began %s.* for this resource, and a killed run may have left it. "+
			"Unless that run is still at work, delete the file and its marker, %s",
			cluster.FileVolume(j.image.Storage, j.content(), marker.stem), fileCopy{marker.volid, found.place})
	}
}

// findForeignFiles returns the finished seeds that were made for this URN by runs that state does not know.
// An update does not look, or the user would be told again at every edit.
func (j *seedJob) findForeignFiles(place string, listed listing) (found []fileCopy) {
	if !j.creating && !j.deleting {
		return nil
	}
	unfinished := j.markers.ofOtherRuns(listed)
	for _, volid := range listed.volumes() {
		at := fileCopy{volid, place}
		ours := volid == j.record.Volume || j.hasOwnName(volid) || slices.Contains(j.searched, at)
		marked := slices.ContainsFunc(unfinished, func(marker fileMarker) bool { return marker.stem == stemOf(volid) })
		if j.isInFamily(volid) && !ours && !marked {
			found = append(found, at)
		}
	}
	return found
}
