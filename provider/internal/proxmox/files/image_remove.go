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

// findUnlisted adds to the record the copies that a killed update left on other
// nodes. A copy is ours if our marker is beside it, or was removed after it was written.
func (j *imageJob) findUnlisted(ctx context.Context) {
	storage := cluster.StorageOf(j.record.Volume)
	if j.inventory.SharesFiles(storage) {
		return
	}
	// Our marker is recognised by the end of its name. The start needs the URN and the source, which a delete does not know.
	ending := NameOf(markerBeside(j.record.Volume, "-"+j.record.claimantMark()+"-"+stemOf(j.record.Volume)))
	unlisted := slices.DeleteFunc(j.inventory.NodesWith(storage), func(node string) bool {
		_, recorded := j.record.Copies[node]
		return recorded || !j.inventory.Storages[node][storage].Active
	})
	if len(unlisted) > 0 {
		j.store.AwaitUploads(ctx)
	}
	for _, node := range unlisted {
		listed, err := j.list(ctx, node)
		if err != nil {
			continue
		}
		volids := listed.volumes()
		marker := slices.IndexFunc(volids, func(volid string) bool { return markerName.MatchString(volid) && strings.HasSuffix(volid, ending) })
		switch {
		case marker >= 0:
			j.record.Copies[node] = 0
			j.record.Marker = volids[marker]
		case !listed.has(j.record.Volume):
		case j.markers.removedAfterWrite(ctx, node, j.record.Volume, ending):
			j.record.Copies[node] = listed.sizes[j.record.Volume]
		case !j.record.Named:
			j.markers.reportForeign(ctx, fileCopy{j.record.Volume, node})
		}
	}
}

// remove takes the copy in one place out of the record, and deletes it if it is ours alone.
// It fails with a [cluster.KeptError] if a VM has it.
//
// It inspects once and applies the whole plan, without [lifecycle.Converge]. Every deletion checks its file again, and retries by itself.
func (j *imageJob) remove(ctx context.Context, place, askedBy string) error {
	in, err := j.inspectRemoval(ctx, place, askedBy)
	if err != nil {
		if !in.claimedByOther {
			return err
		}
		delete(j.record.Copies, place) // The file would stay anyway.
		return nil
	}
	for _, step := range planRemoval(in).Steps {
		if err := step.Apply(ctx, j); err != nil {
			return err
		}
	}
	delete(j.record.Copies, place)
	j.record.Shared = collections.Without(j.record.Shared, place)
	return nil
}

// inspectRemoval asks the server what [planRemoval] needs to know. claimedByOther is valid even if that fails.
func (j *imageJob) inspectRemoval(ctx context.Context, place, askedBy string) (removalPlanInput, error) {
	claimedByOther := j.store.claimedByOther(j.record.Claimant, j.record.Volume, place)
	listed, err := j.list(ctx, place)
	return removalPlanInput{
		record:          *j.record,
		place:           place,
		askedBy:         askedBy,
		listed:          listed,
		existing:        j.existingFile(listed),
		claimedByOther:  claimedByOther,
		dependsOnMarker: j.markers.dependsOnMarker(place),
		contested:       j.markers.contested(listed),
	}, err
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

// deleteUnfinished stops the downloads to a place, and then deletes the file if one has appeared.
func (j *imageJob) deleteUnfinished(ctx context.Context, place, node, askedBy string) error {
	if err := j.eachDownload(ctx, node, j.cluster.API.Abort); err != nil {
		return err
	}
	listed, err := j.list(ctx, place)
	if err != nil {
		return err
	}
	volid := j.existingFile(listed)
	if volid == "" {
		return nil
	}
	return j.store.Delete(ctx, listed.deletionOf(volid, askedBy))
}

// undoUnfinished deletes the unfinished copies of a failed job. What it cannot delete stays in the record, for the next run.
func (j *imageJob) undoUnfinished(ctx context.Context) {
	if j.writeUnanswered {
		return // The file may still appear after any listing, so the record must keep it.
	}
	cleanup, cancel := lifecycle.Cleanup(ctx)
	defer cancel()
	for _, place := range input.SortedKeys(j.record.Copies) {
		if j.record.isFinishedAt(place) {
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
