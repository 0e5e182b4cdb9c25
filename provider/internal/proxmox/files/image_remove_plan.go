package files

import (
	"context"
	"fmt"
)

// removalPlanInput is all that [planRemoval] knows about one copy of an Image.
type removalPlanInput struct {
	record ImageRecord
	place  string
	// askedBy names the input or the operation that asks for the removal.
	askedBy string
	listed  listing
	// existing is the listed file that has the image's name, or "".
	existing string
	// claimedByOther is set if another resource of the program has this copy.
	claimedByOther bool
	// dependsOnMarker and contested are the answers of [fileMarkers.dependsOnMarker] and [fileMarkers.contested].
	dependsOnMarker, contested bool
}

// planRemoval plans the removal of one copy: the file goes if it is this resource's alone, and then this resource's markers go.
func planRemoval(in removalPlanInput) (plan imagePlan) {
	volid := in.record.Volume
	markers := []string{in.record.Marker, in.record.shareMarker(volid)}
	switch sharing := in.record.sharingAt(in.place, in.listed); {
	case sharing == madeAndShared:
		plan.Add(leaveToSharers(fileCopy{volid, in.place}, in.listed.node))
	case sharing == sharedFromOther:
		plan.Add(leaveAlone(fileCopy{volid, in.place}))
	case in.isOurs():
		plan.Add(in.stepsToDeleteFile()...)
		markers = append(markers, makerGoneMarker(volid))
	case in.existing != "":
		plan.Add(leaveAlone(fileCopy{in.existing, in.place}))
	}
	for _, marker := range markers {
		if in.listed.has(marker) {
			plan.Add(deleteImageFile(in.place, in.listed.deletionOf(marker, askedByMarker)))
		}
	}
	return plan
}

// isOurs reports whether state, or for an unfinished copy our marker, proves that the file is this resource's.
func (in removalPlanInput) isOurs() bool {
	switch {
	case in.claimedByOther:
		return false
	case in.dependsOnMarker:
		return in.listed.has(in.record.Marker) && !in.contested
	}
	return true
}

// stepsToDeleteFile returns the steps for a file that is ours.
func (in removalPlanInput) stepsToDeleteFile() []imageStep {
	switch {
	case in.listed.node != "" && !in.record.isFinishedAt(in.place):
		return []imageStep{deleteUnfinishedImage(fileCopy{in.record.Volume, in.place}, in.listed.node, in.askedBy)}
	case in.existing == "":
		return nil
	case in.record.isOverwritten(in.place, in.listed):
		return []imageStep{keepOverwritten(fileCopy{in.existing, in.place})}
	}
	return []imageStep{deleteImageFile(in.place, in.listed.deletionOf(in.existing, in.askedBy))}
}

func deleteImageFile(place string, deletion Deletion) imageStep {
	return imageAction{
		What: "delete " + fileCopy{deletion.Volume, place}.String(),
		Do:   func(ctx context.Context, j *imageJob) error { return j.store.Delete(ctx, deletion) },
	}
}

func deleteUnfinishedImage(at fileCopy, node, askedBy string) imageStep {
	return imageAction{
		What: fmt.Sprintf("stop any download of %s, and delete what it has left", at),
		Do:   func(ctx context.Context, j *imageJob) error { return j.deleteUnfinished(ctx, at.Place, node, askedBy) },
	}
}

func keepOverwritten(at fileCopy) imageStep {
	return imageAction{
		What: fmt.Sprintf("keep %s, which has been overwritten", at),
		Do: func(ctx context.Context, _ *imageJob) error {
			warnOverwritten(ctx, at)
			return nil
		},
	}
}

func leaveAlone(at fileCopy) imageStep {
	return imageAction{
		What: fmt.Sprintf("leave %s alone", at),
		Do: func(ctx context.Context, j *imageJob) error {
			j.markers.reportForeign(ctx, at)
			return nil
		},
	}
}

func leaveToSharers(at fileCopy, node string) imageStep {
	return imageAction{
		What: fmt.Sprintf("leave %s to the Images that share it", at),
		Do: func(ctx context.Context, j *imageJob) error {
			err := j.store.putMarker(ctx, node, makerGoneMarker(at.Volume))
			j.markers.reportForeign(ctx, at)
			return err
		},
	}
}
