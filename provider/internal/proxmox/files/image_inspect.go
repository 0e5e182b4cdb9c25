package files

import (
	"context"
	"net/http"

	"github.com/pulumivirt/pulumi-virt/provider/internal/imagefile"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// nextPlan takes one turn on the way to a plan: it checks the placement, names a new file, inspects the
// storages, and tells the user of other runs' files. If a request fails, the plan covers what was seen until then.
func (j *imageJob) nextPlan(ctx context.Context) (imagePlan, error) {
	places, err := j.checkPlacement(ctx)
	if err != nil {
		return imagePlan{}, err
	}
	if err := j.chooseName(ctx, places); err != nil {
		return imagePlan{}, err
	}
	in, err := j.inspect(ctx, places)
	for _, missing := range in.missing {
		j.reportForeignFiles(ctx, missing.foreign)
	}
	return planImage(in), err
}

// checkPlacement returns the places where the image belongs, or fails with [input.Problems] if they cannot take it.
func (j *imageJob) checkPlacement(ctx context.Context) ([]string, error) {
	storesDiskImages, err := j.cluster.AtLeast(ctx, 8, 4)
	if err != nil {
		return nil, err
	}
	var problems input.Problems
	if !storesDiskImages && j.content() == cluster.ContentImport {
		version, _ := j.cluster.Version(ctx) // AtLeast has read it.
		problems.Addf("storage", "Proxmox VE %s cannot store disk images for import; that takes 8.4 or later. Upgrade the cluster, "+
			"or make a template on a node with `qm disk import` and use the Vm's clone input", version)
		return nil, problems
	}
	if hasOCI, _ := j.cluster.AtLeast(ctx, 9, 1); !hasOCI && formatOfFile(j.record.Volume) == imagefile.Tar {
		problems.Addf("storage", "an OCI image, or a template that is not packed, takes Proxmox VE 9.1 or later. Upgrade the cluster, or use a packed template")
		return nil, problems
	}
	return placesOf(j.inventory, j.image.Placement, j.content(), j.record.Copies)
}

// inspect asks the server what [planImage] needs to know. If a request fails, it also returns what it has seen so far.
func (j *imageJob) inspect(ctx context.Context, places []string) (imagePlanInput, error) {
	in := imagePlanInput{
		image:            j.image,
		record:           *j.record,
		places:           places,
		nodesWithStorage: j.inventory.NodesWith(j.image.Storage),
		uploads:          j.uploads,
		keptInUse:        j.keptInUse,
	}
	if j.staged != nil {
		in.staged = true
		in.stagedSize = input.Size(j.staged.Size)
	}
	for _, place := range j.markers.knownOursLast(places) {
		if j.record.isFinishedAt(place) {
			continue
		}
		missing, err := j.inspectMissing(ctx, place)
		if err != nil {
			return in, err
		}
		in.missing = append(in.missing, missing)
	}
	return in, nil
}

// inspectMissing inspects a place that has no finished copy.
func (j *imageJob) inspectMissing(ctx context.Context, place string) (missingCopy, error) {
	missing := missingCopy{place: place}
	if !j.image.hasSource() {
		return missing, nil // Nothing on the storage could make up for that.
	}
	listed, err := j.list(ctx, place)
	if err != nil {
		return missing, err
	}
	missing.node = listed.node
	missing.storage = j.inventory.Storages[listed.node][j.image.Storage]
	missing.existing = j.existingFile(listed)
	missing.foreign = j.findForeignFiles(ctx, place, listed)
	if missing.existing == "" {
		return missing, nil
	}

	switch {
	case j.canRename() || j.markers.mayUse(ctx, place, listed, missing.existing) || j.mayShare(ctx, listed):
	case j.preview && j.belongsToReplaced(missing.existing, place):
		// Pulumi deletes that Image first, which frees the name unless a VM has the file.
		missing.inUse = j.cluster.Gate.CheckUnused(ctx, listed.deletionOf(missing.existing, "fileName").destruction())
	default:
		missing.nameTaken = true
	}
	// The old file would be deleted before the download begins, so preview tries the URL while it is still there.
	if j.preview && j.record.Named && !j.uploads && j.image.URL != nil && !j.mayShare(ctx, listed) {
		missing.deadURL = j.probeURL(ctx, listed.node)
	}
	return missing, nil
}

// belongsToReplaced reports whether a copy is that of the Image which this one replaces.
func (j *imageJob) belongsToReplaced(volid, place string) bool {
	return volid == j.image.DeletedFirst || j.store.claimedByOther(j.record.Claimant, volid, place)
}

// probeURL returns the server's error if a node finds nothing at the image's URL.
// Other failures are ignored, since some servers refuse the HEAD request that Proxmox sends and still serve the file.
func (j *imageJob) probeURL(ctx context.Context, node string) error {
	err := j.cluster.API.Send(ctx, http.MethodGet, api.Pathf("/nodes/%s/query-url-metadata", node), api.Params{"url": j.image.URL.String()}, nil)
	if api.Is(err, api.URLDead) {
		return err
	}
	return nil
}
