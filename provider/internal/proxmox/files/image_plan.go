package files

import (
	"context"
	"fmt"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

type (
	imagePlan   = lifecycle.Plan[*imageJob]
	imageStep   = lifecycle.Step[*imageJob]
	imageAction = lifecycle.Action[*imageJob]
)

// imagePlanInput is all that [planImage] knows. [imageJob.inspect] fills it.
type imagePlanInput struct {
	image  Image
	record ImageRecord
	// places is where the image belongs.
	places []string
	// nodesWithStorage lists the nodes that have the image's storage, online or not.
	nodesWithStorage []string
	// missing has the places that lack a finished copy, in the order in which they get one.
	missing []missingCopy
	// uploads is set if the image passes through this machine, because no node can download it.
	uploads bool
	// staged is set once the image is ready on this machine, and stagedSize is then its size.
	staged     bool
	stagedSize input.Size
	// keptInUse holds the places whose copy this operation could not delete, because a VM has it.
	keptInUse map[string]bool
}

// missingCopy is what was seen at a place that lacks a finished copy.
type missingCopy struct {
	// node is the one through which the place is reached.
	place, node string
	storage     cluster.Storage
	// existing is the file that has the image's name already, or "".
	existing string
	// nameTaken is set if that file is somebody else's, and the image cannot take another name.
	nameTaken bool
	// inUse says why the Image that this one replaces could not delete that file. Only a preview asks.
	inUse error
	// deadURL says why the node could not download a file in place of that one. Only a preview asks.
	deadURL error
	// foreign is for the user's information, and does not change the plan.
	foreign foreignFiles
}

// planImage makes the missing copies, deletes those that are no longer declared, and removes the markers last.
func planImage(in imagePlanInput) (plan imagePlan) {
	for _, missing := range in.missing {
		planCopy(&plan, in, missing)
	}
	if in.uploads && !in.staged && len(plan.Steps) > 0 {
		plan.AddFirst(stageImage(in.image))
	}
	for _, place := range input.SortedKeys(in.record.Copies) {
		if !slices.Contains(in.places, place) && !in.keptInUse[place] {
			plan.Add(removeUndeclared(fileCopy{in.record.Volume, place}))
		}
	}
	if in.record.Marker != "" {
		plan.Add(removeImageMarkers())
	}
	if len(in.image.Nodes) == 0 && !slices.Contains(in.places, everyNode) {
		for _, node := range in.nodesWithStorage {
			if !slices.Contains(in.places, node) {
				plan.Notef("node %s is offline and gets no copy. To add one later, list the nodes in nodes", node)
			}
		}
	}
	return plan
}

// planCopy adds the step that makes one copy, and the problems that forbid it.
func planCopy(plan *imagePlan, in imagePlanInput, missing missingCopy) {
	image := in.image
	if !image.hasSource() {
		plan.Problems.Addf("url", "is needed to put the image on storage %s. Set url or file", image.Storage)
		return
	}
	namePath := image.NodesPath
	if in.record.Named {
		namePath = "fileName"
	}
	if missing.nameTaken {
		plan.Problems.Check(namePath, errFileExists(fileCopy{missing.existing, missing.place}.String(), in.record.Named))
	}
	if missing.inUse != nil {
		plan.Problems.Check(namePath, errNameInUse(missing.inUse))
	}
	if missing.deadURL != nil {
		plan.Problems.Addf("url", "node %s cannot fetch %s, so the file that it replaces stays. Check the URL: %v",
			missing.node, image.origin(), missing.deadURL)
	}
	if in.staged && missing.existing == "" && lacksRoom(missing.storage, in.stagedSize) {
		plan.Problems.Addf("storage", "the image takes %s, but %s on %s has %s free. Make room, or use another storage",
			in.stagedSize.Rounded(), missing.storage.Name, missing.node, missing.storage.Free().Rounded())
	}
	plan.Add(putImage(in, missing.place, missing.node))
}

// lacksRoom reports whether a storage is known to have less than size free. Some storages report no figures.
func lacksRoom(storage cluster.Storage, size input.Size) bool {
	return storage.Total > 0 && size > storage.Free()
}

// stageImage verifies and unpacks the image on this machine.
func stageImage(image Image) imageStep {
	stage := func(ctx context.Context, j *imageJob) error { return j.stage(ctx) }
	if image.URL == nil {
		return imageAction{What: "check " + image.origin(), Hidden: true, Do: stage}
	}
	return imageAction{What: "download and unpack " + image.origin() + " on this machine, since a node cannot unpack it", Do: stage}
}

// putImage puts a copy in one place.
func putImage(in imagePlanInput, place, node string) imageStep {
	verb := "download"
	if in.uploads {
		verb = "upload"
	}
	return imageAction{
		What: fmt.Sprintf("%s %s to storage %s on %s", verb, in.image.origin(), in.image.Storage, node),
		Do:   func(ctx context.Context, j *imageJob) error { return j.renameIfTaken(ctx, j.put(ctx, place, node)) },
	}
}

// removeUndeclared deletes the copy of a node that the program no longer lists.
func removeUndeclared(at fileCopy) imageStep {
	return imageAction{
		What: "delete " + at.String(),
		Do:   func(ctx context.Context, j *imageJob) error { return j.removeUnlessInUse(ctx, at.Place) },
	}
}

// removeImageMarkers declares the image finished.
func removeImageMarkers() imageStep {
	return imageAction{
		What:   "remove the marker of an unfinished image",
		Hidden: true,
		Do:     func(ctx context.Context, j *imageJob) error { return j.renameIfTaken(ctx, j.markers.release(ctx)) },
	}
}
