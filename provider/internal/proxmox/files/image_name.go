package files

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// chooseName names the file of a new Image, as long as nothing has been written.
func (j *imageJob) chooseName(ctx context.Context, places []string) error {
	if !j.creating || j.renamed || len(j.record.Copies) > 0 {
		return nil
	}
	stem, err := j.markers.chooseStem(ctx, places, j.image.stem())
	taken := errors.Is(err, errNameTaken)
	switch {
	case err != nil && !taken:
		return err
	case j.record.Named:
		// The user's name stays. chooseStem has still noted the places that are known to be ours.
	case taken:
		j.rename()
	default:
		j.setStem(stem)
	}
	return nil
}

// canRename reports whether the file may still get another name: no copy is finished, and the user has not chosen one.
func (j *imageJob) canRename() bool { return j.creating && !j.record.Named }

// rename gives the file a random suffix.
func (j *imageJob) rename() {
	j.renamed = true
	j.markers.knownOurs = nil
	j.setStem(j.image.stem() + "-" + lifecycle.Hash(rand.Text())[:6])
	clear(j.written)
}

func (j *imageJob) setStem(stem string) {
	j.stem = stem
	for i, volid := range j.volumes {
		j.volumes[i] = j.image.volumeNamed(stem, formatOfFile(volid))
	}
	j.record.Volume = j.volumes[0]
}

// renameIfTaken returns a step's error, unless that is [errNameTaken]. Then it
// deletes what was begun and picks a new name for the next plan, or fails if the name cannot change.
func (j *imageJob) renameIfTaken(ctx context.Context, err error) error {
	if !errors.Is(err, errNameTaken) {
		return err
	}
	if !j.canRename() {
		return errFileExists(j.record.Volume, j.record.Named)
	}
	if err := j.markers.abandon(ctx); err != nil {
		return err
	}
	clear(j.record.Copies)
	j.rename()
	return nil
}

// errFileExists says that somebody else's file has the image's name. file is a volume id, or the text of a [fileCopy].
// named is [StoredFile.Named].
func errFileExists(file string, named bool) error {
	remedy := "Give this Image a file of its own with `pulumi up --replace`"
	if named {
		remedy = "Choose another fileName or drop it"
	}
	volid, _, _ := strings.Cut(file, " on ")
	return fmt.Errorf("%s exists already, and this resource did not put it there. %s, "+
		"delete that file, or adopt it with `pulumi import virt:proxmox:Image NAME %s`", file, remedy, volid)
}

// errNameInUse says that a replacement cannot have its fileName, because the old file cannot be deleted.
func errNameInUse(reason error) error {
	return fmt.Errorf("%s. So a new image cannot have its name: choose another fileName or drop it, or take the ISO out of that drive", describeKept(reason))
}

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
