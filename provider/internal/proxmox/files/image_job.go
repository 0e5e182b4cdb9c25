package files

import (
	"context"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/imagefile"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// imageJob is one operation on an Image.
type imageJob struct {
	cluster   *cluster.Cluster
	store     *Store
	inventory *cluster.Inventory
	markers   *fileMarkers
	// image is empty in a delete or a refresh.
	image  Image
	record *ImageRecord
	// preview is set if the plan will only be shown.
	preview bool
	// creating is set if no earlier operation has finished a copy.
	creating bool
	// renamed is set once the file has been given a random suffix, because its name was taken.
	renamed bool
	// stem is the file's name without its extension.
	stem string
	// volumes holds the image's volume id or, until its format is known, those that it may get.
	volumes []string
	// uploads is set if the image passes through this machine, and staged is the image once it is ready there.
	uploads bool
	staged  *imagefile.Staged
	// written holds the places that this job has sent the image to.
	written map[string]bool
	// keptInUse holds the places that are no longer declared, but whose copy a VM has.
	keptInUse map[string]bool
	// writeUnanswered is set once a write has got no answer, and so may still take effect.
	writeUnanswered bool
}

// newImageJob returns a job that brings the record to the declared image.
func (st *Store) newImageJob(ctx context.Context, image Image, record *ImageRecord) (*imageJob, error) {
	if _, err := st.openFile(ctx, &record.StoredFile); err != nil {
		return nil, err
	}
	image, err := st.lookUpTemplate(ctx, image, record)
	if err != nil {
		return nil, err
	}
	j := &imageJob{
		cluster:   st.cluster,
		store:     st,
		image:     image,
		record:    record,
		creating:  record.Size() == 0,
		written:   map[string]bool{},
		keptInUse: map[string]bool{},
	}
	if err := j.initVolumes(); err != nil {
		return nil, err
	}
	// The placement can be tried only now that the content type is known.
	inv, err := st.openFileFor(ctx, &record.StoredFile, image.Placement, j.content())
	if err != nil {
		return nil, err
	}
	j.inventory = inv
	j.markers = st.newFileMarkers(inv, &record.StoredFile)
	j.markers.declare(image.Owner, image.Nodes, image.Source(), image.FileName)
	j.markers.legacyName = markerPrefix + lifecycle.Hash(image.Owner, image.Source(), image.FileName)
	nodeFetches, err := j.nodeCanFetch(ctx)
	j.uploads = !nodeFetches
	return j, err
}

// initVolumes works out the volume ids that the image may have, and gives the record of a new one the likeliest.
func (j *imageJob) initVolumes() error {
	j.stem = j.image.stem()
	if len(j.record.Copies) > 0 {
		j.stem = stemOf(j.record.Volume)
	}
	if !j.creating {
		j.volumes = []string{j.record.Volume}
		return nil
	}
	formats, err := j.image.formats()
	if err != nil {
		return err
	}
	for _, format := range formats {
		j.volumes = append(j.volumes, j.image.volumeNamed(j.stem, format))
	}
	j.record.Volume = j.volumes[0]
	j.record.Named = j.image.FileName != ""
	return nil
}

// jobOnStoredImage returns a job that knows the record, and nothing of the program.
func (st *Store) jobOnStoredImage(ctx context.Context, record *ImageRecord) (*imageJob, error) {
	inv, err := st.openFile(ctx, &record.StoredFile)
	if err != nil {
		return nil, err
	}
	return &imageJob{
		cluster:   st.cluster,
		store:     st,
		inventory: inv,
		markers:   st.newFileMarkers(inv, &record.StoredFile),
		record:    record,
		volumes:   []string{record.Volume},
	}, nil
}

// nodeCanFetch reports whether a node can download the image by itself. A node unpacks only ISOs, and never xz.
func (j *imageJob) nodeCanFetch(ctx context.Context) (bool, error) {
	source, _, _ := j.image.names()
	switch {
	case j.image.OCI != "":
		return true, nil
	case j.image.URL == nil, source.Compression == imagefile.XZ:
		return false, nil
	case source.Compression == "":
		return true, nil
	case j.content() != cluster.ContentISO:
		return false, nil
	case source.Compression == imagefile.Bzip2:
		return j.cluster.AtLeast(ctx, 8, 3)
	}
	return true, nil
}

// content returns the file's content type on the storage.
func (j *imageJob) content() string {
	_, content, _ := cluster.SplitFileVolume(j.record.Volume)
	return content
}

// setVolume decides on one volume id, once the format is known.
func (j *imageJob) setVolume(volid string) {
	j.record.Volume = volid
	j.volumes = []string{volid}
}

func (j *imageJob) list(ctx context.Context, place string) (listing, error) {
	return j.store.listingAt(ctx, j.inventory, fileCopy{j.record.Volume, place}, j.image.Nodes...)
}

// existingFile returns the listed file that has one of the image's volume ids, or "".
func (j *imageJob) existingFile(listed listing) string {
	if i := slices.IndexFunc(j.volumes, listed.has); i >= 0 {
		return j.volumes[i]
	}
	return ""
}
