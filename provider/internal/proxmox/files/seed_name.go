package files

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A seed is named virt-cloudinit-<hash of the URN>-<digest>.iso. Resources can have one URN, so only a first
// version has that plain name, and only if it is free. In every other the holder's mark starts the digest.

var standaloneSeedName = regexp.MustCompile(`:iso/(virt-cloudinit-[0-9a-f]{16}-)[0-9a-f]{16}\.iso$`)

// SeedFamily returns the part of a standalone seed's name that its versions share, or "".
func SeedFamily(volid string) string {
	if match := standaloneSeedName.FindStringSubmatch(volid); match != nil {
		return match[1]
	}
	return ""
}

func (j *seedJob) volumeNamed(stem string) string {
	return cluster.FileVolume(j.seed.Storage, cluster.ContentISO, stem+".iso")
}

// ownVolume returns the name that no other resource would give the declared content.
func (j *seedJob) ownVolume() string {
	return j.volumeNamed(j.record.Family + j.record.claimantMark() + j.digest[claimantMarkLength:])
}

// isInFamily reports whether a file is a seed that was made for this URN, by this resource or another.
func (j *seedJob) isInFamily(volid string) bool {
	return j.record.Family != "" && SeedFamily(volid) == j.record.Family
}

// hasOwnName reports whether a file's name alone proves that it is a version of this resource's seed.
func (j *seedJob) hasOwnName(volid string) bool {
	return j.isInFamily(volid) && strings.HasPrefix(NameOf(volid), j.record.Family+j.record.claimantMark())
}

// chooseVolume names the declared content.
func (j *seedJob) chooseVolume(ctx context.Context) (string, error) {
	if !j.creating {
		current := j.record.Volume
		if cluster.StorageOf(current) == j.seed.Storage && strings.HasSuffix(current, j.digest[claimantMarkLength:]+".iso") {
			return current, nil
		}
		return j.ownVolume(), nil
	}
	plain := j.record.Family + j.digest
	j.record.Volume = j.volumeNamed(plain)
	stem, err := j.markers.chooseStem(ctx, j.places, plain)
	if stem == "" {
		return j.ownVolume(), err
	}
	return j.volumeNamed(stem), nil
}

// reserve makes sure that the seed's name is ours in a place, before the upload.
func (j *seedJob) reserve(ctx context.Context, place string) error {
	// The next run could not tell the mark of a killed create from a stranger's.
	if !j.creating && j.hasOwnName(j.record.Volume) {
		return nil
	}
	listed, err := j.markers.take(ctx, place, func(listed listing) string { return listed.fileNamed(stemOf(j.record.Volume)) })
	// A run that has lost a name knows that another is at work, and leaves that one's files alone.
	if err != nil || !j.creating || j.renamed || len(j.markers.ofOtherRuns(listed)) == 0 {
		return err
	}
	// A killed create had other content. Its upload may still be under way.
	j.store.AwaitUploads(ctx)
	listed, err = j.markers.list(ctx, place)
	if err != nil {
		return err
	}
	for _, marker := range j.markers.ofOtherRuns(listed) {
		if j.markers.isForOurFile(marker) {
			continue
		}
		if _, err := j.markers.deleteUnfinished(ctx, listed, marker); err != nil {
			return err
		}
	}
	return nil
}

// renameIfTaken deals with the outcome of a step that may have found the seed's name taken.
func (j *seedJob) renameIfTaken(ctx context.Context, err error) error {
	if !errors.Is(err, errNameTaken) {
		return err
	}
	if err := j.markers.abandon(ctx); err != nil {
		return err
	}
	if j.hasOwnName(j.record.Volume) {
		j.record.Claimant = newClaimant() // Another run has taken over even that name.
	}
	j.renamed = true
	j.makeCurrent(j.ownVolume())
	return nil
}
