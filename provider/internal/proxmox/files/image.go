package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// ImageRecord is what state remembers about an Image.
type ImageRecord struct {
	StoredFile
	// Source is the [Image.Source] that the file was made from. It is empty after an import.
	Source string `json:"source,omitempty"`
	// Catalogued is what the name of a template stood for when its first copy was made.
	Catalogued *catalogueEntry `json:"catalogued,omitempty"`
	// Shared lists the places where this resource shares a copy that another has made.
	Shared []string `json:"shared,omitempty"`
}

// PreviewImage checks an image and says what [Store.ApplyImage] would do. It returns the
// volume id, or "" if that depends on what the URL serves or will have a random suffix.
func (st *Store) PreviewImage(ctx context.Context, image Image, record ImageRecord) (string, error) {
	job, err := st.newImageJob(ctx, image, &record)
	if err != nil {
		return "", err
	}
	job.preview = true
	plan, err := job.nextPlan(ctx)
	if err := errors.Join(err, plan.Problems.Err()); err != nil {
		return "", err
	}
	plan.Announce(ctx)
	if len(job.volumes) > 1 || job.renamed {
		return "", nil
	}
	return job.volumes[0], nil
}

// ApplyImage puts the image in its declared places and deletes it from all others.
// Even if it fails, record then lists every copy that may exist.
func (st *Store) ApplyImage(ctx context.Context, image Image, record *ImageRecord) error {
	job, err := st.newImageJob(ctx, image, record)
	if err != nil {
		return err
	}
	defer job.unstage()
	if !job.creating {
		// A killed update may still be removing its marker. If that ended later, we would think that another run had taken the file.
		st.AwaitUploads(ctx)
	}
	err = lifecycle.Converge(ctx, job, job.nextPlan)
	if err != nil {
		job.undoUnfinished(ctx)
	}
	record.Source = cmp.Or(record.Source, image.Source())
	record.Unfinished = err != nil
	if len(record.Copies) > 0 {
		st.ClaimFile(record.StoredFile)
	}
	return err
}

// DeleteImage deletes every copy that it can reach, and fails naming the others. A copy that a VM has in a drive stays.
func (st *Store) DeleteImage(ctx context.Context, record ImageRecord) error {
	job, err := st.jobOnStoredImage(ctx, &record)
	if err != nil {
		return err
	}
	st.awaitUploadsOf(ctx, record.StoredFile)
	job.findUnlisted(ctx)
	var failures []error
	for _, place := range input.SortedKeys(record.Copies) {
		err := job.remove(ctx, place, lifecycle.AskedByDelete)
		switch {
		case err == nil:
		case !errors.As(err, new(*cluster.KeptError)):
			failures = append(failures, fmt.Errorf("%s is left: %w", fileCopy{record.Volume, place}, err))
		case !cluster.IsInUse(err):
			failures = append(failures, err) // A node could not be asked whether its VMs have the file.
		case record.Named && st.claimedBy(record.Claimant, record.Volume):
			failures = append(failures, errNameInUse(err)) // A replacement is waiting for the name.
		default:
			lifecycle.Warnf(ctx, "%s. Delete it by hand once no VM has it", describeKept(err))
		}
	}
	return errors.Join(failures...)
}

// RefreshImage is [Store.RefreshFile] for an image. If no copy is left because a killed update has
// moved the image to other nodes, the record gets those copies, so that the resource stays in state.
func (st *Store) RefreshImage(ctx context.Context, record *ImageRecord) error {
	if err := st.RefreshFile(ctx, &record.StoredFile); err != nil || len(record.Copies) > 0 {
		return err
	}
	job, err := st.jobOnStoredImage(ctx, record)
	if err == nil {
		job.findUnlisted(ctx)
	}
	return err
}
