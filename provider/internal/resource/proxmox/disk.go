package proxmox

import (
	"cmp"
	"context"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/config"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Disk is the virt:proxmox:Disk resource.
type Disk struct{ kit.Base[DiskArgs, DiskState] }

// Annotate names and documents the resource.
func (r *Disk) Annotate(a infer.Annotator) {
	kit.Name(a, r, platform.Module, "Disk", "A disk that outlives the VMs that use it. Attach it by its `id`, as a Vm's `disks.*.diskId`.\n\n"+
		"Its volume belongs to a small, stopped, protected holder VM, so the data survives even a destroy by hand. "+
		"Nothing replaces a Disk, and one that is in use is not deleted.\n\n"+
		"Import it by its id, its volume or its holder's VMID.")
}

// DiskArgs is a Disk's inputs.
type DiskArgs struct {
	Storage string       `pulumi:"storage" doc:"The storage. A change moves the Disk; if its VM runs, that needs restart: auto."`
	Size    *string      `pulumi:"size,optional" as:"size" doc:"The size, such as 100G. It grows live, and never shrinks. Default: the image's; without one it is required."`
	Format  *DiskFormat  `pulumi:"format,optional" doc:"The image format. Default: the storage's. A change converts the Disk, like a move."`
	Image   *string      `pulumi:"image,optional" match:"[^:,\\s/]+:[^,\\s]+" hint:"Use the volume output of a virt:proxmox:Image, such as local:import/debian.qcow2" doc:"The volume to fill the Disk from. It is read at creation only. Default: blank."`
	Node    *string      `pulumi:"node,optional" doc:"Where the Disk is first placed. After that it follows its VM. Default: a node that has the storage."`
	Restart *DiskRestart `pulumi:"restart,optional" doc:"Whether a move may restart the VM that uses the Disk, once, after the live copy. Default: never, which refuses the move."`
}

// Annotate documents the inputs.
func (a *DiskArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// DiskRestart is a Disk's restart input.
type DiskRestart string

// Values lists the choices.
func (DiskRestart) Values() []infer.EnumValue[DiskRestart] {
	return kit.Enum[DiskRestart]("never: Refuse a move while the VM runs.", "auto: Copy live, then restart the VM once.")
}

// Annotate names the enum.
func (e *DiskRestart) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "DiskRestart", "Whether moving a Disk may restart the VM that uses it.")
}

// DiskState is a Disk's outputs.
type DiskState struct {
	DiskArgs
	Volume      string `pulumi:"volume" from:"storage" doc:"The volume, which changes when the Disk moves. The id does not."`
	CurrentNode string `pulumi:"currentNode" from:"node" doc:"The node that the Disk is on: that of its VM, if it has one."`
	kit.Private
}

// Annotate documents the outputs.
func (s *DiskState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

func (a DiskArgs) size() input.Size {
	size, _ := input.ParseSize(kit.Value(a.Size)) // Check has seen to that.
	return size
}

func (a DiskArgs) spec(call *kit.Call) qemu.DiskSpec {
	for _, path := range call.Ignored {
		switch path {
		case "storage":
			a.Storage = ""
		case "size":
			a.Size = nil
		case "format":
			a.Format = nil
		}
	}
	return qemu.DiskSpec{
		Owner: string(call.URN), Name: platform.DnsName(call.URN.Name()), Storage: a.Storage, Size: a.size(), Format: string(kit.Value(a.Format)),
		Image: kit.Value(a.Image), Node: kit.Value(a.Node), MayRestart: kit.Value(a.Restart) == "auto", Unknown: call.Unknown,
	}
}

func newDiskState(disk qemu.DiskOutcome, given DiskArgs) DiskState {
	state := DiskState{DiskArgs: given, Volume: disk.Volume, CurrentNode: cmp.Or(disk.Node, disk.Record.Node), Private: kit.Remember(disk.Record)}
	if disk.Volume != "" {
		state.Storage, state.Format = disk.Storage, new(DiskFormat(disk.Format))
		if given.Size == nil || !qemu.SameSize(given.size(), disk.Size) {
			state.Size = kit.Optional(attribute.SizeInput(disk.Size))
		}
	}
	return state
}

// Check reports every mistake that shows without a server.
func (*Disk) Check(ctx context.Context, req infer.CheckRequest) (infer.CheckResponse[DiskArgs], error) {
	return kit.Check(ctx, req, func(args DiskArgs, problems *input.Problems) {
		if args.Size == nil && args.Image == nil && !kit.CallOf(ctx).Unknown.Covers("image") {
			problems.Addf("size", "is required without an image. Write it like 100G")
		} else if args.Size != nil && args.size() == 0 {
			problems.Addf("size", "must be more than zero")
		}
	})
}

func (s DiskState) changes(call *kit.Call, args DiskArgs, record qemu.Record) kit.Changes {
	changes := kit.Compare(call, kit.Leaves(s.DiskArgs, nil), kit.Leaves(args, nil))
	// State has these whether or not the program does, and dropping them changes nothing.
	for path, unchanged := range map[string]bool{
		"size":   args.Size == nil || qemu.SameSize(args.size(), s.size()),
		"format": args.Format == nil,
		"image":  record.Imported && s.Image == nil,
		"node":   true,
	} {
		if unchanged && !call.Unknown.Covers(path) {
			delete(changes, path)
		}
	}
	return changes
}

// Diff never replaces.
func (*Disk) Diff(ctx context.Context, req infer.DiffRequest[DiskArgs, DiskState]) (infer.DiffResponse, error) {
	record, err := kit.Recall[qemu.Record](req.State.Private)
	resp := req.State.changes(kit.CallOf(ctx), req.Inputs, record).Response()
	resp.HasChanges = resp.HasChanges || record.Unfinished
	return resp, err
}

// Create makes the Disk and its holder.
func (*Disk) Create(ctx context.Context, req infer.CreateRequest[DiskArgs]) (resp infer.CreateResponse[DiskState], err error) {
	pve, err := config.ProxmoxDrivers(ctx)
	if err != nil {
		return resp, err
	}
	spec := req.Inputs.spec(kit.CallOf(ctx))
	if req.DryRun {
		old, replacement, err := kit.ReplacedBy[DiskState](ctx)
		if replacement != nil && err == nil {
			spec.Replaces = &qemu.Replacement{Rehearsal: replacement.Rehearsal, DeleteIsNext: replacement.DeleteIsNext}
			spec.Replaces.Record, err = kit.Recall[qemu.Record](old.Private)
		}
		if err != nil {
			return resp, err
		}
		return resp, pve.VMs.PreviewCreateDisk(ctx, spec)
	}
	disk, err := pve.VMs.CreateDisk(ctx, spec)
	if disk.ID == "" {
		return resp, err
	}
	resp.ID, resp.Output = disk.ID, newDiskState(disk, req.Inputs)
	return resp, kit.Partial(err)
}

// Update moves and grows the Disk.
func (*Disk) Update(ctx context.Context, req infer.UpdateRequest[DiskArgs, DiskState]) (resp infer.UpdateResponse[DiskState], err error) {
	pve, record, err := open(ctx, req.State.Private)
	if err != nil {
		return resp, err
	}
	call := kit.CallOf(ctx)
	if record.Creating {
		call.Ignored = nil // As for a Vm.
	}
	spec := req.Inputs.spec(call)
	if req.DryRun {
		changes := req.State.changes(call, req.Inputs, record)
		if changes["image"] != "" && changes["image"] != p.Delete {
			lifecycle.Infof(ctx, "leave the data as it is: an image is read only when the Disk is created")
		}
		resp.Output = req.State
		resp.Output.DiskArgs = req.Inputs
		resp.Output.Size, resp.Output.Format = cmp.Or(req.Inputs.Size, req.State.Size), cmp.Or(req.Inputs.Format, req.State.Format)
		if changes["storage"] != "" || changes["format"] != "" || record.Unfinished {
			call.OutputsUnknown("volume", "format")
		}
		return resp, pve.VMs.PreviewUpdateDisk(ctx, req.ID, spec, record)
	}
	disk, err := pve.VMs.UpdateDisk(ctx, req.ID, spec, record)
	if disk.ID == "" {
		return resp, err
	}
	resp.Output = newDiskState(disk, req.Inputs)
	return resp, kit.Partial(err)
}

// Read refreshes or imports the Disk.
func (*Disk) Read(ctx context.Context, req infer.ReadRequest[DiskArgs, DiskState]) (resp infer.ReadResponse[DiskArgs, DiskState], err error) {
	pve, record, err := open(ctx, req.State.Private)
	if err != nil {
		return resp, err
	}
	var disk qemu.DiskOutcome
	if record.VMID == 0 {
		disk, err = pve.VMs.ImportDisk(ctx, req.ID)
		req.State = DiskState{}
		req.Inputs = DiskArgs{Storage: disk.Storage, Size: kit.Optional(attribute.SizeInput(disk.Size))}
	} else {
		disk, err = pve.VMs.ReadDisk(ctx, req.ID, record)
	}
	resp.ID, resp.Inputs, resp.State = disk.ID, req.Inputs, newDiskState(disk, req.State.DiskArgs)
	return resp, err
}

// Delete destroys the Disk and its data, unless a VM uses it.
func (*Disk) Delete(ctx context.Context, req infer.DeleteRequest[DiskState]) (infer.DeleteResponse, error) {
	pve, record, err := open(ctx, req.State.Private)
	if err == nil {
		err = pve.VMs.DeleteDisk(ctx, req.ID, record)
	}
	return infer.DeleteResponse{}, err
}
