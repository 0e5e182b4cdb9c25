// Package disk is the virt:proxmox:Disk resource.
package disk

import (
	"cmp"
	"context"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Resource is the virt:proxmox:Disk resource.
type Resource struct{ platform.Connector }

type (
	stored      = kit.Stored[State, qemu.Record]
	predecessor = kit.Replaced[State, qemu.Record]
	found       = kit.Found[Args, State]
)

// About names and documents the resource.
func (Resource) About() kit.About {
	return kit.About{Module: platform.Module, Name: "Disk", Doc: "A disk that outlives the VMs that use it. Attach it by its `id`, as a Vm's `disks.*.diskId`.\n\n" +
		"Its volume belongs to a small, stopped, protected holder VM, so the data survives even a destroy by hand. " +
		"Nothing replaces a Disk, and one that is in use is not deleted.\n\n" +
		"Import it by its id, its volume or its holder's VMID."}
}

// Args is a Disk's inputs.
type Args struct {
	Storage string   `pulumi:"storage" doc:"The storage. A change moves the Disk; if its VM runs, that needs restart: auto."`
	Size    *string  `pulumi:"size,optional" as:"size" doc:"The size, such as 100G. It grows live, and never shrinks. Default: the image's; without one it is required."`
	Format  *Format  `pulumi:"format,optional" doc:"The image format. Default: the storage's. A change converts the Disk, like a move."`
	Image   *string  `pulumi:"image,optional" match:"[^:,\\s/]+:[^,\\s]+" hint:"Use the volume output of a virt:proxmox:Image, such as local:import/debian.qcow2" doc:"The volume to fill the Disk from. It is read at creation only. Default: blank."`
	Node    *string  `pulumi:"node,optional" doc:"Where the Disk is first placed. After that it follows its VM. Default: a node that has the storage."`
	Restart *Restart `pulumi:"restart,optional" doc:"Whether a move may restart the VM that uses the Disk, once, after the live copy. Default: never, which refuses the move."`
}

// Annotate documents the inputs.
func (a *Args) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// Restart is a Disk's restart input.
type Restart string

// Values lists the choices.
func (Restart) Values() []infer.EnumValue[Restart] {
	return kit.Enum[Restart]("never: Refuse a move while the VM runs.", "auto: Copy live, then restart the VM once.")
}

// Annotate names the enum.
func (e *Restart) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "DiskRestart", "Whether moving a Disk may restart the VM that uses it.")
}

// State is a Disk's outputs.
type State struct {
	Args
	Volume      string `pulumi:"volume" from:"storage" doc:"The volume, which changes when the Disk moves. The id does not."`
	CurrentNode string `pulumi:"currentNode" from:"node" doc:"The node that the Disk is on: that of its VM, if it has one."`
	kit.Private
}

// Annotate documents the outputs.
func (s *State) Annotate(a infer.Annotator) { kit.Describe(a, s) }

func (a Args) size() input.Size {
	size, _ := input.ParseSize(kit.Value(a.Size)) // Check has refused a malformed size.
	return size
}

func (a Args) spec(call *kit.Call) qemu.DiskSpec {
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

// newState keeps the given spelling of a size that the Disk has.
func newState(outcome qemu.DiskOutcome, given Args) State {
	state := State{Args: given, Volume: outcome.Volume, CurrentNode: cmp.Or(outcome.Node, outcome.Record.Node), Private: kit.Remember(outcome.Record)}
	if outcome.Volume != "" {
		state.Storage = outcome.Storage
		state.Format = new(Format(outcome.Format))
		if given.Size == nil || !cluster.SameSize(given.size(), outcome.Size) {
			state.Size = kit.Optional(attribute.SizeInput(outcome.Size))
		}
	}
	return state
}

// Validate reports every mistake that shows without a server.
func (Resource) Validate(ctx context.Context, args Args, problems *input.Problems) {
	if args.Size == nil && args.Image == nil && !kit.CallOf(ctx).Unknown.Covers("image") {
		problems.Addf("size", "is required without an image. Write it like 100G")
	} else if args.Size != nil && args.size() == 0 {
		problems.Addf("size", "must be more than zero")
	}
}

func (s State) changes(call *kit.Call, args Args, record qemu.Record) kit.Changes {
	changes := kit.CompareInputs(call, s.Args, args)
	// State has a size and a format whether or not the program does, and dropping them changes nothing.
	if args.Size == nil || cluster.SameSize(args.size(), s.size()) {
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
func (Resource) Diff(ctx context.Context, args Args, old stored) kit.Diff {
	platform.IfConnected(ctx, func(pve *proxmox.Drivers) {
		pve.Cluster.Program.Owners.Set(string(kit.CallOf(ctx).URN), old.Record.VMID)
	})
	return kit.Diff{Changes: old.State.changes(kit.CallOf(ctx), args, old.Record), UpdateAnyway: old.Record.Unfinished}
}

// PreviewCreate checks what is known against the server.
func (Resource) PreviewCreate(ctx context.Context, pve *proxmox.Drivers, args Args, replaced *predecessor) (State, error) {
	spec := args.spec(kit.CallOf(ctx))
	if replaced != nil {
		spec.Replaces = &qemu.Replacement{Record: replaced.Record, Rehearsal: replaced.Rehearsal, DeleteIsNext: replaced.DeleteIsNext}
	}
	return State{}, pve.VMs.PreviewCreateDisk(ctx, spec)
}

// Create makes the Disk and its holder.
func (Resource) Create(ctx context.Context, pve *proxmox.Drivers, args Args, _ *predecessor) (string, State, error) {
	outcome, err := pve.VMs.CreateDisk(ctx, args.spec(kit.CallOf(ctx)))
	return outcome.ID, newState(outcome, args), err
}

// updateSpec is spec for a Disk that exists, or whose create is to be finished.
func (a Args) updateSpec(call *kit.Call, record qemu.Record) qemu.DiskSpec {
	if record.Creating {
		call.Ignored = nil // The option ignores changes, and these have yet to get their first value.
	}
	return a.spec(call)
}

// PreviewUpdate announces the plan.
func (Resource) PreviewUpdate(ctx context.Context, pve *proxmox.Drivers, args Args, old stored) (State, error) {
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
	state.Args = args
	state.Size = cmp.Or(args.Size, old.State.Size)
	state.Format = cmp.Or(args.Format, old.State.Format)
	return state, pve.VMs.PreviewUpdateDisk(ctx, old.ID, spec, old.Record)
}

// Update moves and grows the Disk.
func (Resource) Update(ctx context.Context, pve *proxmox.Drivers, args Args, old stored) (*State, error) {
	outcome, err := pve.VMs.UpdateDisk(ctx, old.ID, args.updateSpec(kit.CallOf(ctx), old.Record), old.Record)
	if outcome.ID == "" {
		return nil, err
	}
	return new(newState(outcome, args)), err
}

// Import reads a Disk by its id, its volume or its holder's VMID.
func (Resource) Import(ctx context.Context, pve *proxmox.Drivers, _ Args, given stored) (*found, error) {
	outcome, err := pve.VMs.ImportDisk(ctx, given.ID)
	if outcome.ID == "" {
		return nil, err
	}
	args := Args{Storage: outcome.Storage, Size: kit.Optional(attribute.SizeInput(outcome.Size))}
	return &found{ID: outcome.ID, Inputs: args, State: newState(outcome, Args{})}, err
}

// Refresh reads where the Disk is, and its size.
func (Resource) Refresh(ctx context.Context, pve *proxmox.Drivers, args Args, old stored) (*found, error) {
	outcome, err := pve.VMs.ReadDisk(ctx, old.ID, old.Record)
	if outcome.ID == "" {
		return nil, err
	}
	return &found{ID: outcome.ID, Inputs: args, State: newState(outcome, old.State.Args)}, err
}

// Delete destroys the Disk and its data, unless a VM uses it.
func (Resource) Delete(ctx context.Context, pve *proxmox.Drivers, old stored) error {
	_, createIsNext, err := kit.NextInputs[Args](ctx)
	if err != nil {
		return err
	}
	return pve.VMs.DeleteDisk(ctx, old.ID, old.Record, guest.Leaving{Owner: string(kit.CallOf(ctx).URN), CreateIsNext: createIsNext})
}

type Format string

func (Format) Values() []infer.EnumValue[Format] {
	return kit.Enum[Format]("raw: Any storage.", "qcow2: File storages. It allows snapshots there.",
		"vmdk: File storages. It cannot grow.")
}

func (e *Format) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "DiskFormat", "The format of a disk's image.")
}
