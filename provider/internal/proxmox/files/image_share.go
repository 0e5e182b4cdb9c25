package files

import (
	"context"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// An Image whose default name is taken gets another. One with a fileName cannot. Nor can it tell whether the file
// belongs to the resource that `pulumi up --replace` is about to delete, or to a stack in another backend. So:
//
//   - It shares a finished file with the same URN and source, and uploads a share marker beside it.
//   - The last resource that has the file deletes it.
//   - The resource that made the file has no share marker. If it is deleted before the
//     others, it uploads a marker which says so. Repeating that delete then changes nothing.

const sharePrefix = "virt-shared-"

// mayShare reports whether the file of the chosen name was finished by a resource with this URN and source.
func (j *imageJob) mayShare(ctx context.Context, listed listing) bool {
	return j.record.Named && j.markers.removedAfterWrite(ctx, listed.node, j.existingFile(listed), j.markers.prefix(), j.markers.legacyName)
}

func shareMarkerPrefix(volid string) string { return sharePrefix + lifecycle.Hash(volid) + "-" }

// shareMarker returns the marker which says that this resource shares a file that another has made.
func (r *ImageRecord) shareMarker(volid string) string {
	return markerBeside(volid, shareMarkerPrefix(volid)+r.claimantMark())
}

// share makes another resource's finished file this one's too. It never writes to the file.
func (j *imageJob) share(ctx context.Context, place string, listed listing) error {
	volid := j.existingFile(listed)
	if err := j.store.putMarker(ctx, listed.node, j.record.shareMarker(volid)); err != nil {
		return err
	}
	j.setVolume(volid)
	j.record.Copies[place] = listed.sizes[volid]
	j.record.Shared = collections.With(j.record.Shared, place)
	lifecycle.Infof(ctx, "%s is used as it is. It belongs to a resource that is being replaced, was renamed or is in another backend, "+
		"or a killed run may have left it. It is deleted with the last resource that has it", fileCopy{volid, place})
	if !j.reusable(ctx, place, listed) {
		lifecycle.Warnf(ctx, "the source no longer has the size of %s. To fetch it anew, set checksum, or choose another fileName", volid)
	}
	return nil
}

// makerGoneMarker returns the marker which says that the resource that made a shared file no longer has it.
func makerGoneMarker(volid string) string {
	return markerBeside(volid, shareMarkerPrefix(volid)+"left")
}

// sharing says whether other resources have a copy too.
type sharing int

const (
	// notShared is a copy that no other resource has, or has any longer.
	notShared sharing = iota
	// madeAndShared is a copy that this resource made, and others share.
	madeAndShared
	// sharedFromOther is a copy that another resource made, and that its maker or a third resource still has.
	sharedFromOther
)

// sharingAt reads from the share markers in a listing who else has the copy in that place.
func (r *ImageRecord) sharingAt(place string, listed listing) sharing {
	if !r.isFinishedAt(place) || !listed.has(r.Volume) {
		return notShared
	}
	own := r.shareMarker(r.Volume)
	makerGone := makerGoneMarker(r.Volume)
	hasSharers := slices.ContainsFunc(listed.volumes(), func(volid string) bool {
		return strings.HasPrefix(NameOf(volid), shareMarkerPrefix(r.Volume)) && volid != own && volid != makerGone
	})
	isMaker := !slices.Contains(r.Shared, place) && !listed.has(own)
	switch {
	case isMaker && hasSharers:
		return madeAndShared
	case isMaker:
		return notShared
	case hasSharers || !listed.has(makerGone):
		return sharedFromOther
	}
	return notShared
}
