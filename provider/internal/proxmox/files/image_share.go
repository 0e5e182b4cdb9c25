package files

import (
	"context"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// An Image with a default name gets another if that is taken. One with a chosen name cannot, and
// `pulumi up --replace` looks just like a namesake in another backend. So it shares the file of a
// resource with its URN and source, and puts a share marker beside it. The last of them deletes the
// file. If its maker goes before the others, it says so with a marker of its own, so that a repeated delete changes nothing.

const sharePrefix = "virt-shared-"

// mayShare reports whether the file of the chosen name was finished by a resource with this URN and source.
func (j *imageJob) mayShare(ctx context.Context, listed listing) bool {
	return j.record.Named && j.markers.removedAfterWrite(ctx, listed.node, j.existingFile(listed), j.markers.prefix(), j.markers.legacyName)
}

func shareMarkerPrefix(volid string) string { return sharePrefix + lifecycle.Hash(volid) + "-" }

func (j *imageJob) shareMarker(volid string) string {
	return markerBeside(volid, shareMarkerPrefix(volid)+j.record.claimantMark())
}

// share makes the finished file of a namesake this resource's too. It never writes to it.
func (j *imageJob) share(ctx context.Context, place string, listed listing) error {
	volid := j.existingFile(listed)
	if err := j.store.putBytes(ctx, listed.node, j.shareMarker(volid), askedByMarker, make([]byte, markerSize)); err != nil {
		return err
	}
	j.setVolume(volid)
	j.record.Copies[place], j.record.Shared = listed.sizes[volid], collections.With(j.record.Shared, place)
	lifecycle.Infof(ctx, "%s is used as it is. It belongs to a resource that is being replaced, was renamed or is in another backend, "+
		"or a killed run may have left it. It is deleted with the last resource that has it", fileCopy{volid, place})
	if !j.reusable(ctx, place, listed) {
		lifecycle.Warnf(ctx, "the source no longer has the size of %s. To fetch it anew, set checksum, or choose another fileName", volid)
	}
	return nil
}

// makerGoneMarker says that the resource which made a shared file has let go of it.
func makerGoneMarker(volid string) string {
	return markerBeside(volid, shareMarkerPrefix(volid)+"left")
}

// leaveShared reports whether another resource still has the copy in a place, and tells those others if its maker goes.
func (j *imageJob) leaveShared(ctx context.Context, place string, listed listing) (othersHaveIt bool, err error) {
	volid := j.record.Volume
	if j.record.Copies[place] == 0 || !listed.has(volid) {
		return false, nil
	}
	own, makerGone := j.shareMarker(volid), makerGoneMarker(volid)
	hasSharers := slices.ContainsFunc(input.SortedKeys(listed.sizes), func(id string) bool {
		return strings.HasPrefix(NameOf(id), shareMarkerPrefix(volid)) && id != own && id != makerGone
	})
	switch isMaker := !slices.Contains(j.record.Shared, place) && !listed.has(own); {
	case isMaker && hasSharers:
		err = j.store.putBytes(ctx, listed.node, makerGone, askedByMarker, make([]byte, markerSize))
	case isMaker, !hasSharers && listed.has(makerGone):
		return false, nil
	}
	j.markers.reportForeign(ctx, fileCopy{volid, place})
	return true, err
}
