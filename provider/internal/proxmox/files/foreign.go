package files

import (
	"context"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// reportForeign names, once, a file that was made for this URN but is not this resource's.
func (m *fileMarkers) reportForeign(ctx context.Context, at fileCopy) {
	if m.reported[at.String()] || m.store.claimedByOther(m.file.Claimant, at.Volume, at.Place) {
		return
	}
	m.reported[at.String()] = true
	lifecycle.Infof(ctx, "%s is left alone. It belongs to a resource that is being replaced, was renamed or is in another backend, "+
		"or a killed run may have left it. Delete it if no stack has it", at)
}

// reportForeignFiles names the files that were made for this URN by runs that state does not know.
func (j *imageJob) reportForeignFiles(ctx context.Context, place string, listed listing) {
	if !j.creating {
		return
	}
	for _, volid := range input.SortedKeys(listed.sizes) {
		if !j.record.Named && strings.Contains(volid, j.image.suffix()) && stemOf(volid) != j.stem && !markerName.MatchString(volid) {
			j.markers.reportForeign(ctx, fileCopy{volid, place})
		}
	}
	for _, stem := range j.markers.recentlyFinished(ctx, listed, j.stem) {
		j.markers.reportForeign(ctx, fileCopy{listed.fileNamed(stem), place})
	}
	for _, marker := range j.markers.ofOtherRuns(listed) {
		if !j.markers.isForOurFile(marker) && !j.markers.reported[marker.volid] {
			j.markers.reported[marker.volid] = true
			lifecycle.Warnf(ctx, "another run began %s.* for this resource, and a killed run may have left it. "+
				"Unless that run is still at work, delete the file and its marker, %s",
				cluster.FileVolume(j.image.Storage, j.content(), marker.stem), fileCopy{marker.volid, place})
		}
	}
}

// reportForeignFiles names the seeds that were made for this URN by runs that state does not know.
func (j *seedJob) reportForeignFiles(ctx context.Context, place string, listed listing) {
	if !j.creating && len(j.places) > 0 {
		return // It would be said again at every edit.
	}
	unfinished := j.markers.ofOtherRuns(listed)
	for volid := range listed.sizes {
		at := fileCopy{volid, place}
		ours := volid == j.record.Volume || j.hasOwnName(volid) || slices.Contains(j.searched, at)
		marked := slices.ContainsFunc(unfinished, func(marker fileMarker) bool { return marker.stem == stemOf(volid) })
		if j.record.Family != "" && SeedFamily(volid) == j.record.Family && !ours && !marked {
			j.markers.reportForeign(ctx, at)
		}
	}
}
