package files

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// An Image with a default name gets another if that is taken. One with a chosen name cannot, and
// `pulumi up --replace` looks just like a namesake in another backend. So it shares the file of a
// resource with its URN and source, and puts a share marker beside it. The last of them deletes the
// file. If its maker goes before the others, it says so with a marker of its own, so that a repeated delete changes nothing.

const sharePrefix = "virt-shared-"

// chooseName names the file of a new Image.
func (j *imageJob) chooseName(ctx context.Context, places []string) error {
	if !j.creating || j.renamed || len(j.record.Copies) > 0 {
		return nil
	}
	stem, err := j.markers.chooseStem(ctx, places, j.image.stem())
	switch {
	case err != nil || j.record.Named:
		return err
	case stem == "":
		j.rename()
	default:
		j.setStem(stem)
	}
	return nil
}

func (j *imageJob) rename() {
	j.renamed, j.markers.knownOurs = true, nil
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

// renameIfTaken deals with the outcome of a step that may have found the file's name taken.
func (j *imageJob) renameIfTaken(ctx context.Context, err error) error {
	if !errors.Is(err, errNameTaken) {
		return err
	}
	if !j.creating || j.record.Named {
		return j.errTaken(j.record.Volume)
	}
	if err := j.markers.abandon(ctx); err != nil {
		return err
	}
	clear(j.record.Copies)
	j.rename()
	return nil
}

func (j *imageJob) errTaken(file string) error {
	remedy := "Choose another fileName or drop it"
	if !j.record.Named {
		remedy = "Give this Image a file of its own with `pulumi up --replace`"
	}
	volid, _, _ := strings.Cut(file, " on ")
	return fmt.Errorf("%s exists already, and this resource did not put it there. %s, "+
		"delete that file, or adopt it with `pulumi import virt:proxmox:Image NAME %s`", file, remedy, volid)
}

// checkOurs fails if somebody else's file has the image's name, and the image cannot take another.
func (j *imageJob) checkOurs(ctx context.Context, place string, listed listing) error {
	at := fileCopy{j.existingFile(listed), place}
	if j.creating && !j.record.Named || at.Volume == "" || j.markers.mayUse(ctx, place, listed, at.Volume) || j.mayShare(ctx, listed) {
		return nil
	}
	replaced := at.Volume == j.image.DeletedFirst || j.store.claimedByOther(j.record.Claimant, at.Volume, place)
	if !j.preview || !replaced {
		return j.errTaken(at.String())
	}
	// The resource that this one replaces has not been deleted yet.
	if err := j.cluster.Gate.CheckUnused(ctx, listed.deletionOf(at.Volume, "fileName").destruction()); err != nil {
		return errNameInUse(err)
	}
	return nil
}

// checkURL fails if a node that is to download a replacement cannot even begin.
func (j *imageJob) checkURL(ctx context.Context, node string) error {
	err := j.cluster.API.Send(ctx, http.MethodGet, api.Pathf("/nodes/%s/query-url-metadata", node), api.Params{"url": j.image.URL.String()}, nil)
	// Some servers refuse the HEAD request that Proxmox sends, and still serve the file.
	if api.Is(err, api.URLDead) {
		return fmt.Errorf("node %s cannot fetch %s, so the file that it replaces stays. Check the URL: %w", node, j.origin(), err)
	}
	return nil
}

func errNameInUse(reason error) error {
	return fmt.Errorf("%s. So a new image cannot have its name: choose another fileName or drop it, or take the ISO out of that drive", describeKept(reason))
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
