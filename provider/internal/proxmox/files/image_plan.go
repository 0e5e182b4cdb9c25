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
