package opennebula

import (
	"context"
	"strconv"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/opennebula"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// Disk is the resource virt:opennebula:Disk.
type Disk struct{ onCloud }

type (
	storedDisk   = kit.Stored[DiskState, opennebula.ImageRecord]
	replacedDisk = kit.Replaced[DiskState, opennebula.ImageRecord]
	foundDisk    = kit.Found[DiskArgs, DiskState]
)

// About names and documents the resource.
func (Disk) About() kit.About {
	return kit.About{Module: module, Name: "Disk", Doc: "A persistent image whose data outlives the VMs that use it, one at a time. " +
		"Attach it by giving its id as a disk's diskId. No change replaces it. Import it by id or by name."}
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

func (args DiskArgs) size() input.Size {
	size, _ := input.ParseSize(args.Size) // Check has refused a malformed size.
	return size
}

func (args DiskArgs) spec(ctx context.Context) opennebula.ImageSpec {
	return opennebula.ImageSpec{
		Name: kit.Value(args.Name), DefaultName: defaultImageName(ctx), Datastore: args.Datastore, Size: args.size(), Type: "DATABLOCK", Persistent: true,
	}
}

// createSpec is spec with the marker of an unfinished create.
func (args DiskArgs) createSpec(ctx context.Context) opennebula.ImageSpec {
	spec := args.spec(ctx)
	spec.Marker = marker(ctx)
	return spec
}

func (args DiskArgs) state(record opennebula.ImageRecord) DiskState {
	return DiskState{DiskArgs: args, ImageID: record.Image, Private: kit.Remember(record)}
}

// Validate reports every mistake that shows without the server.
func (Disk) Validate(_ context.Context, args DiskArgs, problems *input.Problems) {
	problems.Check("name", opennebula.CheckName(kit.Value(args.Name)))
	if args.size() == 0 {
		problems.Addf("size", "must be more than zero. Write a size such as 10G")
	}
}

// Diff never asks for a replacement.
func (Disk) Diff(ctx context.Context, args DiskArgs, old storedDisk) kit.Diff {
	changes := imageChanges(kit.CallOf(ctx), old.State.DiskArgs, args, old.Record, args.Datastore)
	return kit.Diff{Changes: changes, UpdateAnyway: old.Record.Unfinished}
}

// PreviewCreate checks what is known against the server.
func (Disk) PreviewCreate(ctx context.Context, cloud *opennebula.Cloud, args DiskArgs, replaced *replacedDisk) (DiskState, error) {
	_, err := cloud.CreateImage(ctx, args.createSpec(ctx), imageReplacement(replaced), true)
	return args.state(opennebula.ImageRecord{}), err
}

// Create makes an empty disk.
func (Disk) Create(ctx context.Context, cloud *opennebula.Cloud, args DiskArgs, replaced *replacedDisk) (string, DiskState, error) {
	outcome, err := cloud.CreateImage(ctx, args.createSpec(ctx), imageReplacement(replaced), false)
	if outcome == nil {
		return "", DiskState{}, err
	}
	return strconv.Itoa(outcome.ID), args.state(outcome.Record), err
}

// PreviewUpdate announces the plan.
func (Disk) PreviewUpdate(ctx context.Context, cloud *opennebula.Cloud, args DiskArgs, old storedDisk) (DiskState, error) {
	outcome, err := updateImage(ctx, cloud, args.spec(ctx), priorImage(old), true)
	if err != nil {
		return DiskState{}, err
	}
	return args.state(outcome.Record), nil
}

// Update renames, moves or grows the disk.
func (Disk) Update(ctx context.Context, cloud *opennebula.Cloud, args DiskArgs, old storedDisk) (*DiskState, error) {
	outcome, err := updateImage(ctx, cloud, args.spec(ctx), priorImage(old), false)
	if outcome == nil {
		return nil, err
	}
	return new(args.state(outcome.Record)), err
}

// Import reads a persistent image by its id or name.
func (Disk) Import(ctx context.Context, cloud *opennebula.Cloud, args DiskArgs, given storedDisk) (*foundDisk, error) {
	seen, err := cloud.ImportImage(ctx, given.ID, true)
	if seen == nil {
		return nil, err
	}
	args.Name = &seen.Record.Name
	return args.observe(seen), nil
}

// Refresh reads what is declared.
func (Disk) Refresh(ctx context.Context, cloud *opennebula.Cloud, args DiskArgs, old storedDisk) (*foundDisk, error) {
	seen, err := cloud.ReadImage(ctx, priorImage(old), true)
	if seen == nil {
		return nil, err
	}
	return args.observe(seen), nil
}

// observe returns the Disk with the server's value wherever that differs from an input.
func (args DiskArgs) observe(seen *opennebula.ImageOutcome) *foundDisk {
	if args.Name != nil {
		args.Name = &seen.Record.Name
	}
	if !seen.Record.IsOn(args.Datastore) {
		args.Datastore = seen.Record.Datastore
	}
	if args.size() != seen.Record.Size {
		args.Size = seen.Record.Size.String()
	}
	return &foundDisk{ID: strconv.Itoa(seen.ID), Inputs: args, State: args.state(seen.Record)}
}

// Delete deletes the data, and ends when the image can no longer be read.
func (Disk) Delete(ctx context.Context, cloud *opennebula.Cloud, old storedDisk) error {
	return cloud.DeleteImage(ctx, priorImage(old))
}
