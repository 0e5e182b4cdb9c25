package files

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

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
