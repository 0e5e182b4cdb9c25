package files

import (
	"context"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// findUnlisted adds to the record the copies that a killed update left on other nodes. Their markers prove them ours.
func (j *imageJob) findUnlisted(ctx context.Context) {
	storage := cluster.StorageOf(j.record.Volume)
	if j.inventory.SharesFiles(storage) {
		return
	}
	// The URN and the source, with which a marker's name starts, are not known in a delete.
	ending := NameOf(markerBeside(j.record.Volume, "-"+j.record.claimantMark()+"-"+stemOf(j.record.Volume)))
	unlisted := slices.DeleteFunc(j.inventory.NodesWith(storage), func(node string) bool {
		_, listed := j.record.Copies[node]
		return listed || !j.inventory.Storages[node][storage].Active
	})
	if len(unlisted) > 0 {
		j.store.AwaitUploads(ctx)
	}
	for _, node := range unlisted {
		listed, err := j.list(ctx, node)
		if err != nil {
			continue
		}
		volids := input.SortedKeys(listed.sizes)
		marker := slices.IndexFunc(volids, func(volid string) bool { return markerName.MatchString(volid) && strings.HasSuffix(volid, ending) })
		switch {
		case marker >= 0:
			j.record.Copies[node], j.record.Marker = 0, volids[marker]
		case !listed.has(j.record.Volume):
		case j.markers.removedAfterWrite(ctx, node, j.record.Volume, ending):
			j.record.Copies[node] = listed.sizes[j.record.Volume]
		case !j.record.Named:
			j.markers.reportForeign(ctx, fileCopy{j.record.Volume, node})
		}
	}
}

// remove deletes the copy in one place, with its marker, if it is ours alone. It fails with a [KeptError] if a VM has it.
func (j *imageJob) remove(ctx context.Context, place, askedBy string) error {
	claimed := j.store.claimedByOther(j.record.Claimant, j.record.Volume, place)
	listed, err := j.list(ctx, place)
	if err != nil && claimed {
		delete(j.record.Copies, place)
		return nil
	} else if err != nil {
		return err
	}
	shared, err := j.leaveShared(ctx, place, listed)
	if err != nil {
		return err
	}
	ours := !claimed && !shared && (!j.markers.dependsOnMarker(place) || (listed.has(j.record.Marker) && !j.markers.contested(listed)))
	if ours {
		if err := j.deleteCopy(ctx, place, askedBy, listed); err != nil {
			return err
		}
	} else if !shared && j.existingFile(listed) != "" {
		j.markers.reportForeign(ctx, fileCopy{j.existingFile(listed), place})
	}
	markers := []string{j.record.Marker, j.shareMarker(j.record.Volume)}
	if ours {
		markers = append(markers, makerGoneMarker(j.record.Volume))
	}
	for _, marker := range slices.DeleteFunc(markers, func(marker string) bool { return !listed.has(marker) }) {
		if err := j.store.Delete(ctx, listed.deletionOf(marker, askedByMarker)); err != nil {
			return err
		}
	}
	delete(j.record.Copies, place)
	j.record.Shared = collections.Without(j.record.Shared, place)
	return nil
}

// removeUnlessInUse is [imageJob.remove] for an update, which goes on with a warning if a VM has the copy.
func (j *imageJob) removeUnlessInUse(ctx context.Context, place string) error {
	err := j.remove(ctx, place, j.image.NodesPath)
	if !cluster.IsInUse(err) {
		return err
	}
	j.keptInUse[place] = true
	lifecycle.Warnf(ctx, "%s. A later update or the destroy of this resource deletes it", describeKept(err))
	return nil
}

func (j *imageJob) deleteCopy(ctx context.Context, place, askedBy string, listed listing) (err error) {
	if listed.node != "" && j.record.Copies[place] == 0 {
		if err := j.eachDownload(ctx, listed.node, j.cluster.API.Abort); err != nil {
			return err
		}
		listed, err = j.list(ctx, place)
		if err != nil {
			return err
		}
	}
	switch at := (fileCopy{j.existingFile(listed), place}); {
	case at.Volume == "":
		return nil
	case j.record.isOverwritten(place, listed):
		warnOverwritten(ctx, at)
		return nil
	default:
		return j.store.Delete(ctx, listed.deletionOf(at.Volume, askedBy))
	}
}

// undoUnfinished takes back what a failed job began. What it cannot stays in the record, for the next run.
func (j *imageJob) undoUnfinished(ctx context.Context) {
	if j.writeUnanswered {
		return // The file may yet appear, so no look could prove that nothing is left.
	}
	cleanup, cancel := lifecycle.Cleanup(ctx)
	defer cancel()
	for _, place := range input.SortedKeys(j.record.Copies) {
		if j.record.Copies[place] != 0 {
			continue
		}
		if err := j.remove(cleanup, place, askedByMarker); err != nil {
			lifecycle.Warnf(ctx, "%s may be left unfinished; the next up or destroy deals with it: %v", fileCopy{j.record.Volume, place}, err)
			return
		}
	}
	if j.record.Marker != "" {
		_ = j.markers.release(cleanup) // The record keeps the marker if this fails.
	}
}
