package files

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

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
