package opennebula

import (
	"context"
	"strconv"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/opennebula"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// Disk is the resource virt:opennebula:Disk.
type Disk struct{ kit.Base[DiskArgs, DiskState] }

// Annotate names the resource.
func (r *Disk) Annotate(a infer.Annotator) {
	kit.Name(a, r, module, "Disk", "A persistent image whose data outlives the VMs that use it, one at a time. "+
		"Attach it by giving its id as a disk's diskId. No change replaces it. Import it by id or by name.")
}

// DiskArgs are a Disk's inputs.
type DiskArgs struct {
	Name      *string `pulumi:"name,optional" doc:"The name, which is unique among its owner's images. Default, at creation only: the resource's name and a suffix. Never restarts."`
	Datastore string  `pulumi:"datastore" doc:"The name or id of the image datastore. A change copies the data, checks the copy and deletes the original; no VM may use the Disk meanwhile. Never restarts."`
	Size      string  `pulumi:"size" as:"size" doc:"The size, such as 100G. It grows live while a VM uses the Disk, and never shrinks."`
}

// Annotate documents the inputs.
func (args *DiskArgs) Annotate(a infer.Annotator) { kit.Describe(a, args) }

// DiskState is a Disk's inputs and outputs.
type DiskState struct {
	DiskArgs
	ImageID int `pulumi:"imageId" doc:"The id of the image that holds the data. A move changes it, but not the resource's id."`
	kit.Private
}

// Annotate documents the outputs.
func (s *DiskState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

func (args DiskArgs) spec(ctx context.Context) opennebula.ImageSpec {
	size, _ := input.ParseSize(args.Size)
	return opennebula.ImageSpec{
		Name: kit.Value(args.Name), DefaultName: defaultImageName(ctx), Datastore: args.Datastore, Size: size, Type: "DATABLOCK", Persistent: true,
	}
}

// Check reports every mistake that shows without the server.
func (*Disk) Check(ctx context.Context, req infer.CheckRequest) (infer.CheckResponse[DiskArgs], error) {
	return kit.Check(ctx, req, func(args DiskArgs, problems *input.Problems) {
		problems.Check("name", opennebula.CheckName(kit.Value(args.Name)))
		if args.spec(ctx).Size == 0 {
			problems.Addf("size", "must be more than zero. Write a size such as 10G")
		}
	})
}

// Diff never asks for a replacement.
func (*Disk) Diff(ctx context.Context, req infer.DiffRequest[DiskArgs, DiskState]) (p.DiffResponse, error) {
	changes, record, err := imageChanges(kit.CallOf(ctx), req.State.DiskArgs, req.Inputs, req.State.Private, req.Inputs.Datastore)
	resp := changes.Response()
	resp.HasChanges = resp.HasChanges || record.Unfinished
	return resp, err
}

// Create makes an empty disk.
func (*Disk) Create(ctx context.Context, req infer.CreateRequest[DiskArgs]) (infer.CreateResponse[DiskState], error) {
	id, record, err := createImage[DiskState](ctx, req.DryRun, req.Inputs.spec(ctx))
	return infer.CreateResponse[DiskState]{ID: id, Output: DiskState{req.Inputs, record.Image, kit.Remember(record)}}, err
}

// Update renames, moves or grows the disk.
func (*Disk) Update(ctx context.Context, req infer.UpdateRequest[DiskArgs, DiskState]) (infer.UpdateResponse[DiskState], error) {
	record, err := updateImage(ctx, req.ID, req.State.Private, req.DryRun, req.Inputs.spec(ctx))
	return infer.UpdateResponse[DiskState]{Output: DiskState{req.Inputs, record.Image, kit.Remember(record)}}, err
}

// Read refreshes or imports.
func (*Disk) Read(ctx context.Context, req infer.ReadRequest[DiskArgs, DiskState]) (resp infer.ReadResponse[DiskArgs, DiskState], err error) {
	seen, err := readImage(ctx, req.ID, req.State.Private, true)
	if seen == nil {
		return resp, err
	}
	args := req.Inputs
	if args.Name != nil || req.State.Record == "" {
		args.Name = &seen.Record.Name
	}
	if !seen.Record.IsOn(args.Datastore) {
		args.Datastore = seen.Record.Datastore
	}
	if args.spec(ctx).Size != seen.Record.Size {
		args.Size = seen.Record.Size.String()
	}
	return infer.ReadResponse[DiskArgs, DiskState]{
		ID: strconv.Itoa(seen.ID), Inputs: args, State: DiskState{args, seen.Record.Image, kit.Remember(seen.Record)},
	}, nil
}

// Delete deletes the data, and ends when the image can no longer be read.
func (*Disk) Delete(ctx context.Context, req infer.DeleteRequest[DiskState]) (infer.DeleteResponse, error) {
	return infer.DeleteResponse{}, deleteImage(ctx, req.ID, req.State.Private)
}
