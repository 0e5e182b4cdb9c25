package opennebula

import (
	"context"
	"strconv"

	p "github.com/pulumi/pulumi-go-provider"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/opennebula"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/config"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// An Image and a Disk are both images to the server, and share these operations.

// defaultImageName is unique to the resource and the parts, since two stacks may share an owner.
func defaultImageName(ctx context.Context, parts ...string) string {
	return opennebula.SafeName(kit.CallOf(ctx).URN.Name()) + "-" + lifecycle.Hash(append(parts, marker(ctx))...)[:8]
}

func imageChanges(call *kit.Call, before, after any, private kit.Private, datastore string) (kit.Changes, opennebula.ImageRecord, error) {
	record, err := kit.Recall[opennebula.ImageRecord](private)
	changes := kit.Compare(call, kit.Leaves(before, nil), kit.Leaves(after, nil))
	if record.IsOn(datastore) && !call.Unknown.Covers("datastore") {
		delete(changes, "datastore")
	}
	if changes["name"] == p.Delete {
		delete(changes, "name")
	}
	return changes, record, err
}

func priorImage(ctx context.Context, id string, private kit.Private) (cloud *opennebula.Cloud, prior opennebula.ImageOutcome, err error) {
	prior.Record, err = kit.Recall[opennebula.ImageRecord](private)
	if err != nil {
		return nil, prior, err
	}
	prior.ID, err = strconv.Atoi(id)
	if err != nil {
		prior.ID = prior.Record.Image
	}
	cloud, err = config.Cloud(ctx)
	return cloud, prior, err
}

// storedImage is the part of its state that an Image and a Disk have in common.
type storedImage interface{ private() kit.Private }

func (s DiskState) private() kit.Private  { return s.Private }
func (s ImageState) private() kit.Private { return s.Private }

// replacedImage goes by the image that holds the data now, since state does not repeat the resource's id.
func replacedImage[State storedImage](state State) (opennebula.ImageOutcome, error) {
	record, err := kit.Recall[opennebula.ImageRecord](state.private())
	return opennebula.ImageOutcome{ID: record.Image, Record: record}, err
}

func createImage[State storedImage](ctx context.Context, preview bool, spec opennebula.ImageSpec) (id string, record opennebula.ImageRecord, err error) {
	cloud, err := config.Cloud(ctx)
	if err != nil {
		return "", record, err
	}
	spec.Marker = marker(ctx)
	replacement, err := replacementOf(ctx, replacedImage[State])
	if err != nil {
		return "", record, err
	}
	outcome, err := cloud.CreateImage(ctx, spec, replacement, preview)
	if outcome == nil || preview {
		return "", record, err
	}
	return strconv.Itoa(outcome.ID), outcome.Record, kit.Partial(err)
}

func updateImage(ctx context.Context, id string, private kit.Private, preview bool, spec opennebula.ImageSpec) (opennebula.ImageRecord, error) {
	cloud, prior, err := priorImage(ctx, id, private)
	if err != nil {
		return prior.Record, err
	}
	call := kit.CallOf(ctx)
	if call.HandsOff().Covers("name") {
		spec.Name = ""
	}
	if call.HandsOff().Covers("datastore") {
		spec.Datastore = ""
	}
	if call.HandsOff().Covers("size") {
		spec.Size = 0
	}
	outcome, err := cloud.UpdateImage(ctx, spec, prior, preview)
	if outcome == nil {
		return prior.Record, err
	}
	if outcome.Moves || call.Unknown.Covers("datastore") {
		call.OutputsUnknown("imageId")
	}
	return outcome.Record, kit.Partial(err)
}

func readImage(ctx context.Context, id string, private kit.Private, persistent bool) (*opennebula.ImageOutcome, error) {
	cloud, prior, err := priorImage(ctx, id, private)
	switch {
	case err != nil:
		return nil, err
	case private.Record == "":
		return cloud.ImportImage(ctx, id, persistent)
	}
	return cloud.ReadImage(ctx, prior, persistent)
}

func deleteImage(ctx context.Context, id string, private kit.Private) error {
	cloud, prior, err := priorImage(ctx, id, private)
	if err != nil {
		return err
	}
	return cloud.DeleteImage(ctx, prior)
}
