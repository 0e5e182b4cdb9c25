package files

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A seed is named virt-cloudinit-<hash of the URN>-<digest>.iso, and all but the digest is its family. Several
// resources can have one URN, so only a first version gets that plain name, and only if the name is free. In
// every other version the claimant's mark replaces the start of the digest, so the name proves whose it is.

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

// ownVolume returns the volume id of the declared content with the claimant's mark, which no other resource would choose.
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

// chooseVolume returns the volume id for the declared content. That is the current one if the content and the storage are unchanged.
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
	if errors.Is(err, errNameTaken) {
		return j.ownVolume(), nil
	}
	if err != nil {
		return "", err
	}
	return j.volumeNamed(stem), nil
}

// reserve makes sure that the seed's name is ours in a place, before the upload.
func (j *seedJob) reserve(ctx context.Context, place string) error {
	// The claimant's mark in the name is proof enough, but only once state has the claimant. A killed create would lose it.
	if !j.creating && j.hasOwnName(j.record.Volume) {
		return nil
	}
	listed, err := j.markers.take(ctx, place, func(l listing) string { return l.fileNamed(stemOf(j.record.Volume)) })
	if err != nil {
		return err
	}
	// Other markers are taken for those of killed creates, unless we have lost a name: then another run is at work.
	if !j.creating || j.renamed || len(j.markers.ofOtherRuns(listed)) == 0 {
		return nil
	}
	return j.deleteKilledCreates(ctx, place)
}

// deleteKilledCreates deletes the unfinished seeds, with their markers, that killed creates have left for other content.
func (j *seedJob) deleteKilledCreates(ctx context.Context, place string) error {
	j.store.AwaitUploads(ctx) // Such an upload may still be under way.
	listed, err := j.markers.list(ctx, place)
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

// renameIfTaken returns a step's error, unless that is [errNameTaken].
// Then it deletes what was begun, and picks a new name for the next plan.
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
