package disk

import (
	"cmp"
	"context"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Disk is the virt:proxmox:Disk resource.
type Disk struct{ platform.Connector }

type (
	storedDisk   = kit.Stored[DiskState, qemu.Record]
	replacedDisk = kit.Replaced[DiskState, qemu.Record]
	foundDisk    = kit.Found[DiskArgs, DiskState]
)

// About names and documents the resource.
func (Disk) About() kit.About {
	return kit.About{Module: platform.Module, Name: "Disk", Doc: "A disk that outlives the VMs that use it. Attach it by its `id`, as a Vm's `disks.*.diskId`.\n\n" +
		"Its volume belongs to a small, stopped, protected holder VM, so the data survives even a destroy by hand. " +
		"Nothing replaces a Disk, and one that is in use is not deleted.\n\n" +
		"Import it by its id, its volume or its holder's VMID."}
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
	size, _ := input.ParseSize(kit.Value(a.Size)) // Check has refused a malformed size.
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
		Owner: string(call.URN), Name: platform.DNSName(call.URN.Name()), Storage: a.Storage, Size: a.size(), Format: string(kit.Value(a.Format)),
		Image: kit.Value(a.Image), Node: kit.Value(a.Node), MayRestart: kit.Value(a.Restart) == "auto", Unknown: call.Unknown,
	}
}

// newDiskState keeps the given spelling of a size that the Disk has.
func newDiskState(outcome qemu.DiskOutcome, given DiskArgs) DiskState {
	state := DiskState{DiskArgs: given, Volume: outcome.Volume, CurrentNode: cmp.Or(outcome.Node, outcome.Record.Node), Private: kit.Remember(outcome.Record)}
	if outcome.Volume != "" {
		state.Storage = outcome.Storage
		state.Format = new(DiskFormat(outcome.Format))
		if given.Size == nil || !qemu.SameSize(given.size(), outcome.Size) {
			state.Size = kit.Optional(attribute.SizeInput(outcome.Size))
		}
	}
	return state
}

// Validate reports every mistake that shows without a server.
func (Disk) Validate(ctx context.Context, args DiskArgs, problems *input.Problems) {
	if args.Size == nil && args.Image == nil && !kit.CallOf(ctx).Unknown.Covers("image") {
		problems.Addf("size", "is required without an image. Write it like 100G")
	} else if args.Size != nil && args.size() == 0 {
		problems.Addf("size", "must be more than zero")
	}
}

func (s DiskState) changes(call *kit.Call, args DiskArgs, record qemu.Record) kit.Changes {
	changes := kit.CompareInputs(call, s.DiskArgs, args)
	// State has a size and a format whether or not the program does, and dropping them changes nothing.
	if args.Size == nil || qemu.SameSize(args.size(), s.size()) {
		changes.Dismiss(call, "size")
	}
	if args.Format == nil {
		changes.Dismiss(call, "format")
	}
	if record.Imported && s.Image == nil {
		changes.Dismiss(call, "image") // Its origin is unknown, which is no difference.
	}
	changes.Dismiss(call, "node") // It is only for the first placement.
	return changes
}

// Diff never replaces.
func (Disk) Diff(ctx context.Context, args DiskArgs, old storedDisk) kit.Diff {
	return kit.Diff{Changes: old.State.changes(kit.CallOf(ctx), args, old.Record), UpdateAnyway: old.Record.Unfinished}
}

// PreviewCreate checks what is known against the server.
func (Disk) PreviewCreate(ctx context.Context, pve *proxmox.Drivers, args DiskArgs, replaced *replacedDisk) (DiskState, error) {
	spec := args.spec(kit.CallOf(ctx))
	if replaced != nil {
		spec.Replaces = &qemu.Replacement{Record: replaced.Record, Rehearsal: replaced.Rehearsal, DeleteIsNext: replaced.DeleteIsNext}
	}
	return DiskState{}, pve.VMs.PreviewCreateDisk(ctx, spec)
}

// Create makes the Disk and its holder.
func (Disk) Create(ctx context.Context, pve *proxmox.Drivers, args DiskArgs, _ *replacedDisk) (string, DiskState, error) {
	outcome, err := pve.VMs.CreateDisk(ctx, args.spec(kit.CallOf(ctx)))
	return outcome.ID, newDiskState(outcome, args), err
}

// updateSpec is spec for a Disk that exists, or whose create is to be finished.
func (a DiskArgs) updateSpec(call *kit.Call, record qemu.Record) qemu.DiskSpec {
	if record.Creating {
		call.Ignored = nil // The option ignores changes, and these have yet to get their first value.
	}
	return a.spec(call)
}

// PreviewUpdate announces the plan.
func (Disk) PreviewUpdate(ctx context.Context, pve *proxmox.Drivers, args DiskArgs, old storedDisk) (DiskState, error) {
	call := kit.CallOf(ctx)
	spec := args.updateSpec(call, old.Record)
	changes := old.State.changes(call, args, old.Record)
	if changes.Has("image") && changes["image"] != p.Delete {
		lifecycle.Infof(ctx, "leave the data as it is: an image is read only when the Disk is created")
	}
	if changes.Has("storage") || changes.Has("format") || old.Record.Unfinished {
		call.OutputsUnknown("volume", "format")
	}
	state := old.State
	state.DiskArgs = args
	state.Size = cmp.Or(args.Size, old.State.Size)
	state.Format = cmp.Or(args.Format, old.State.Format)
	return state, pve.VMs.PreviewUpdateDisk(ctx, old.ID, spec, old.Record)
}

// Update moves and grows the Disk.
func (Disk) Update(ctx context.Context, pve *proxmox.Drivers, args DiskArgs, old storedDisk) (*DiskState, error) {
	outcome, err := pve.VMs.UpdateDisk(ctx, old.ID, args.updateSpec(kit.CallOf(ctx), old.Record), old.Record)
	if outcome.ID == "" {
		return nil, err
	}
	return new(newDiskState(outcome, args)), err
}

// Import reads a Disk by its id, its volume or its holder's VMID.
func (Disk) Import(ctx context.Context, pve *proxmox.Drivers, _ DiskArgs, given storedDisk) (*foundDisk, error) {
	outcome, err := pve.VMs.ImportDisk(ctx, given.ID)
	if outcome.ID == "" {
		return nil, err
	}
	args := DiskArgs{Storage: outcome.Storage, Size: kit.Optional(attribute.SizeInput(outcome.Size))}
	return &foundDisk{ID: outcome.ID, Inputs: args, State: newDiskState(outcome, DiskArgs{})}, err
}

// Refresh reads where the Disk is, and its size.
func (Disk) Refresh(ctx context.Context, pve *proxmox.Drivers, args DiskArgs, old storedDisk) (*foundDisk, error) {
	outcome, err := pve.VMs.ReadDisk(ctx, old.ID, old.Record)
	if outcome.ID == "" {
		return nil, err
	}
	return &foundDisk{ID: outcome.ID, Inputs: args, State: newDiskState(outcome, old.State.DiskArgs)}, err
}

// Delete destroys the Disk and its data, unless a VM uses it.
func (Disk) Delete(ctx context.Context, pve *proxmox.Drivers, old storedDisk) error {
	return pve.VMs.DeleteDisk(ctx, old.ID, old.Record)
}

type DiskFormat string

func (DiskFormat) Values() []infer.EnumValue[DiskFormat] {
	return kit.Enum[DiskFormat]("raw: Any storage.", "qcow2: File storages. It allows snapshots there.",
		"vmdk: File storages. It cannot grow.")
}

func (e *DiskFormat) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "DiskFormat", "The format of a disk's image.")
}
