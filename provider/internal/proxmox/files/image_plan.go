package files

import (
	"context"
	"fmt"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/imagefile"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// imageJob is one operation on an Image.
type imageJob struct {
	cluster   *cluster.Cluster
	store     *Store
	inventory *cluster.Inventory
	image     Image
	record    *ImageRecord
	preview   bool
	markers   *fileMarkers
	// creating is set if no copy has been finished before, so that the name can still change. renamed is set once it is a made-up one.
	creating, renamed bool
	// stem is the name of a new file, without its extension.
	stem string
	// volumes holds the image's volume id or, until its format is known, those that it may get.
	volumes []string
	// uploads is set if the image passes through this machine.
	uploads bool
	staged  *imagefile.Staged
	// written holds the places that this job has sent the image to.
	written map[string]bool
	// keptInUse holds the places that are no longer declared, but whose copy a VM has.
	keptInUse map[string]bool
	// writeUnanswered is set once a write has gone unanswered.
	writeUnanswered bool
}

func (st *Store) newImageJob(ctx context.Context, image Image, record *ImageRecord) (*imageJob, error) {
	inv, err := st.openFile(ctx, &record.StoredFile)
	if err != nil {
		return nil, err
	}
	j := &imageJob{cluster: st.cluster, store: st, inventory: inv, image: image, record: record, written: map[string]bool{}, keptInUse: map[string]bool{}}
	j.creating, j.stem = record.Size() == 0, image.stem()
	if len(record.Copies) > 0 {
		j.stem = stemOf(record.Volume)
	}
	j.markers = st.newFileMarkers(inv, &record.StoredFile)
	j.markers.declare(image.Owner, image.Nodes, image.Source(), image.FileName)
	j.markers.legacyName = markerPrefix + lifecycle.Hash(image.Owner, image.Source(), image.FileName)
	if !j.creating {
		j.volumes = []string{record.Volume}
	} else {
		formats, err := image.formats()
		if err != nil {
			return nil, err
		}
		for _, format := range formats {
			j.volumes = append(j.volumes, image.volumeNamed(j.stem, format))
		}
		record.Volume, record.Named = j.volumes[0], image.FileName != ""
	}
	onNode, err := j.nodeCanFetch(ctx)
	j.uploads = !onNode
	return j, err
}

// nodeCanFetch reports whether a node can download the image by itself. It unpacks only ISOs, and never xz.
func (j *imageJob) nodeCanFetch(ctx context.Context) (bool, error) {
	source, _, _ := j.image.names()
	switch {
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

func (j *imageJob) content() string {
	_, content, _ := cluster.SplitFileVolume(j.record.Volume)
	return content
}

// setVolume fixes the volume id, once the format is known.
func (j *imageJob) setVolume(volid string) { j.record.Volume, j.volumes = volid, []string{volid} }

func (j *imageJob) list(ctx context.Context, place string) (listing, error) {
	return j.store.listingAt(ctx, j.inventory, fileCopy{j.record.Volume, place}, j.image.Nodes...)
}

// existingFile returns the volume on a shelf that has one of the image's names, or "".
func (j *imageJob) existingFile(listed listing) string {
	if i := slices.IndexFunc(j.volumes, listed.has); i >= 0 {
		return j.volumes[i]
	}
	return ""
}

func (j *imageJob) plan(ctx context.Context) (plan lifecycle.Plan[*imageJob], err error) {
	if recent, err := j.cluster.AtLeast(ctx, 8, 4); err != nil {
		return plan, err
	} else if !recent && j.content() == cluster.ContentImport {
		version, _ := j.cluster.Version(ctx)
		plan.Problems.Addf("storage", "Proxmox VE %s cannot store disk images for import; that takes 8.4 or later. Upgrade the cluster, "+
			"or make a template on a node with `qm disk import` and use the Vm's clone input", version)
		return plan, nil
	}
	places := placesOf(j.inventory, j.image.Placement, j.content(), j.record.Copies, &plan.Problems)
	if len(plan.Problems) > 0 {
		return plan, nil
	}
	if err := j.chooseName(ctx, places); err != nil {
		return plan, err
	}
	for _, place := range j.markers.knownOursLast(places) {
		if j.record.Copies[place] == 0 {
			if err := j.planCopy(ctx, &plan, place); err != nil {
				return plan, err
			}
		}
	}
	if j.uploads && j.staged == nil && len(plan.Steps) > 0 {
		plan.Steps = slices.Insert(plan.Steps, 0, lifecycle.Step[*imageJob](stageImage{j.origin(), j.image.URL != nil}))
	}
	for _, place := range input.SortedKeys(j.record.Copies) {
		if !slices.Contains(places, place) && !j.keptInUse[place] {
			plan.Add(removeImage{fileCopy{j.record.Volume, place}})
		}
	}
	if j.record.Marker != "" {
		plan.Add(removeImageMarkers{})
	}
	for _, node := range j.inventory.NodesWith(j.image.Storage) {
		if len(j.image.Nodes) == 0 && !slices.Contains(places, everyNode) && !slices.Contains(places, node) {
			plan.Notef("node %s is offline and gets no copy. To add one later, list the nodes in nodes", node)
		}
	}
	return plan, nil
}

func (j *imageJob) planCopy(ctx context.Context, plan *lifecycle.Plan[*imageJob], place string) error {
	if j.image.Source() == "" {
		plan.Problems.Addf("url", "is needed to put the image on storage %s. Set url or file", j.image.Storage)
		return nil
	}
	listed, err := j.list(ctx, place)
	if err != nil {
		return err
	}
	j.reportForeignFiles(ctx, place, listed)
	if j.record.Named {
		plan.Problems.Check("fileName", j.checkOurs(ctx, place, listed))
	} else {
		plan.Problems.Check(j.image.NodesPath, j.checkOurs(ctx, place, listed))
	}
	if j.preview && j.record.Named && j.existingFile(listed) != "" && !j.uploads && !j.mayShare(ctx, listed) {
		plan.Problems.Check("url", j.checkURL(ctx, listed.node))
	}
	storage := j.inventory.Storages[listed.node][j.image.Storage]
	if j.staged != nil && storage.Total > 0 && j.existingFile(listed) == "" && input.Size(j.staged.Size) > storage.Free() {
		plan.Problems.Addf("storage", "the image takes %s, but %s on %s has %s free. Make room, or use another storage",
			input.Size(j.staged.Size).Rounded(), storage.Name, listed.node, storage.Free().Rounded())
	}
	plan.Add(putImage{origin: j.origin(), storage: j.image.Storage, place: place, node: listed.node, upload: j.uploads})
	return nil
}

// origin names the source for the user.
func (j *imageJob) origin() string {
	if j.image.SecretSource {
		return "the image"
	}
	if j.image.URL != nil {
		return imagefile.Public(j.image.URL)
	}
	return j.image.File
}

// stageImage verifies and unpacks the image on this machine.
type stageImage struct {
	origin string
	remote bool
}

func (listed stageImage) String() string {
	if listed.remote {
		return "download and unpack " + listed.origin + " on this machine, since a node cannot unpack it"
	}
	return "check " + listed.origin
}

func (listed stageImage) Routine() bool { return !listed.remote }

func (stageImage) Apply(ctx context.Context, j *imageJob) error { return j.stage(ctx) }

// putImage puts a copy in one place.
type putImage struct {
	origin, storage, place, node string
	upload                       bool
}

func (listed putImage) String() string {
	verb := "download"
	if listed.upload {
		verb = "upload"
	}
	return fmt.Sprintf("%s %s to storage %s on %s", verb, listed.origin, listed.storage, listed.node)
}

func (listed putImage) Apply(ctx context.Context, j *imageJob) error {
	return j.renameIfTaken(ctx, j.put(ctx, listed.place, listed.node))
}

// removeImage deletes the copy of a node that is no longer listed.
type removeImage struct{ fileCopy }

func (listed removeImage) String() string { return "delete " + listed.fileCopy.String() }

func (listed removeImage) Apply(ctx context.Context, j *imageJob) error {
	err := j.remove(ctx, listed.Place, j.image.NodesPath)
	if !cluster.IsInUse(err) {
		return err
	}
	j.keptInUse[listed.Place] = true
	lifecycle.Warnf(ctx, "%s. A later update or the destroy of this resource deletes it", describeKept(err))
	return nil
}

type removeImageMarkers struct{}

func (removeImageMarkers) String() string { return "remove the marker of an unfinished image" }
func (removeImageMarkers) Routine() bool  { return true }

func (removeImageMarkers) Apply(ctx context.Context, j *imageJob) error {
	return j.renameIfTaken(ctx, j.markers.release(ctx))
}
