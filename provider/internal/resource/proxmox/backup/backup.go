// Package backup is the virt:proxmox:Backup resource.
package backup

import (
	"cmp"
	"context"
	"fmt"
	"time"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/backup"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Resource is the virt:proxmox:Backup resource.
type Resource struct{ platform.Connector }

type (
	stored      = kit.Stored[State, backup.Record]
	predecessor = kit.Replaced[State, backup.Record]
	found       = kit.Found[Args, State]
)

// About names and documents the resource.
func (Resource) About() kit.About {
	return kit.About{Module: platform.Module, Name: "Backup", Doc: "One backup of a guest, in a file storage or on a Proxmox Backup Server. " +
		"It is taken when the resource is created, and prunes no other.\n\n" +
		"It outlives its guest. Deleting the resource deletes this backup, also if it is protected; the `retainOnDelete` option keeps it.\n\n" +
		"Import it by its volume: `nas1:backup/vzdump-qemu-120-2026_01_31-02_00_00.vma.zst`."}
}

// Args is a Backup's inputs.
type Args struct {
	VMID        int          `pulumi:"vmId" inId:"true" min:"100" max:"999999999" doc:"The VMID of the VM or container. A change takes a new backup and deletes this one."`
	Storage     string       `pulumi:"storage" inId:"true" match:"[A-Za-z][A-Za-z0-9_.-]*[A-Za-z0-9]" hint:"Name a storage, such as nas1" doc:"A storage of the guest's node with the content type backup. A change takes a new backup and deletes this one."`
	Mode        *Mode        `pulumi:"mode,optional" doc:"How a running guest is backed up. It is read at creation only. Default: snapshot."`
	Compression *Compression `pulumi:"compression,optional" doc:"How the backup is packed. A Proxmox Backup Server ignores it. It is read at creation only. Default: zstd."`
	Notes       *string      `pulumi:"notes,optional" verbatim:"true" max:"8192" doc:"The backup's notes, as plain text. Default: none."`
	Protected   *bool        `pulumi:"protected,optional" doc:"Keep the backup from being pruned, or deleted by hand. Default: true."`
}

// Annotate documents the inputs.
func (a *Args) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// State is a Backup's outputs.
type State struct {
	VMID        int          `pulumi:"vmId" doc:"The VMID that the guest had."`
	Storage     string       `pulumi:"storage" doc:"The storage."`
	Mode        *Mode        `pulumi:"mode,optional" doc:"The mode that the program asks for."`
	Compression *Compression `pulumi:"compression,optional" doc:"The compression that the program asks for."`
	Notes       *string      `pulumi:"notes,optional" doc:"The backup's notes."`
	Protected   bool         `pulumi:"protected" doc:"Whether the backup is protected."`
	Volume      string       `pulumi:"volume" from:"storage vmId" doc:"The backup's volume id, which a Vm's restore takes."`
	Node        string       `pulumi:"node" doc:"The node that has the backup. Empty on a shared storage."`
	Size        string       `pulumi:"size" doc:"The size of the file, rounded up to whole MiB, such as 425M. On a Proxmox Backup Server it is that of the disks."`
	CreatedAt   string       `pulumi:"createdAt" doc:"When the backup began, as in 2026-01-31T12:00:00Z."`
	kit.Private
}

// Annotate documents the outputs.
func (s *State) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// id is the volume. A create that was interrupted may not have seen that yet.
func (s State) id() string { return cmp.Or(s.Volume, fmt.Sprintf("%s:backup/%d", s.Storage, s.VMID)) }

// Describe returns the outputs that a listing has.
func Describe(b cluster.Backup) State {
	state := State{
		VMID: b.VMID, Storage: cluster.StorageOf(b.ID), Volume: b.ID, Protected: b.Protected,
		Size: attribute.SizeInput(max(b.Size, 1) + input.MiB - 1), CreatedAt: b.Taken.Format(time.RFC3339),
	}
	if !b.Shared {
		state.Node = b.Node
	}
	return state
}

// after returns the state with what was last seen of the backup, if anything was. It keeps the given spelling of notes that mean the same.
func (s State) after(seen *backup.Seen, notes *string, record backup.Record) State {
	if seen != nil {
		mode, compression := s.Mode, s.Compression
		s = Describe(seen.Backup)
		s.Mode, s.Compression, s.Notes = mode, compression, kit.Optional(seen.Notes)
		if notes != nil && attribute.StoredText(*notes) == attribute.StoredText(seen.Notes) {
			s.Notes = notes
		}
	}
	s.Private = kit.Remember(record)
	return s
}

// protection is what the program wants. An imported backup keeps its own until the program says otherwise.
func (a Args) protection(record backup.Record) *bool {
	if a.Protected == nil && !record.Imported {
		return new(true)
	}
	return a.Protected
}

// spec translates the inputs for the driver.
func (a Args) spec(call *kit.Call, record backup.Record) backup.Spec {
	spec := backup.Spec{
		Label: cluster.Label{Owner: string(call.URN), Unmanaged: call.Unmanaged().Covers("notes")},
		VMID:  a.VMID, Storage: a.Storage, Mode: string(kit.Value(a.Mode)), Compression: kit.Value(a.Compression).OnServer(),
	}
	if a.Notes != nil {
		spec.Text = new(attribute.StoredText(*a.Notes))
	}
	if record.Volume == "" || !call.Unmanaged().Covers("protected") {
		spec.Protected = a.protection(record)
	}
	return spec
}

// specToCreate is spec for a backup that is yet to be taken.
func (a Args) specToCreate(call *kit.Call, replaced *predecessor) backup.Spec {
	spec := a.spec(call, backup.Record{})
	spec.Replaces = kit.Value(replaced).Record.Volume
	return spec
}

// Validate has nothing to add to the tags.
func (Resource) Validate(context.Context, Args, *input.Problems) {}

// Diff replaces only for another guest or storage. A new guest under the same VMID is no change: the backup is still that of the old one.
func (Resource) Diff(ctx context.Context, args Args, old stored) kit.Diff {
	state, call := old.State, kit.CallOf(ctx)
	platform.IfConnected(ctx, func(pve *proxmox.Drivers) { pve.Backups.NoteKept(old.Record) })
	changes := kit.Changes{}
	wanted := args.protection(old.Record)
	for path, differs := range map[string]bool{
		"vmId":        args.VMID != state.VMID,
		"storage":     args.Storage != state.Storage,
		"mode":        !old.Record.Imported && kit.Value(args.Mode) != kit.Value(state.Mode),
		"compression": !old.Record.Imported && kit.Value(args.Compression) != kit.Value(state.Compression),
		"notes":       args.Notes != nil && attribute.StoredText(*args.Notes) != attribute.StoredText(kit.Value(state.Notes)),
		"protected":   wanted != nil && *wanted != state.Protected,
	} {
		if differs {
			changes[path] = p.Update
		}
	}
	if args.Notes == nil && old.Record.TextApplied {
		changes["notes"] = p.Delete
	}
	changes = changes.Within(call)
	changes.Replace(call, "vmId", "storage")
	return kit.Diff{Changes: changes, UpdateAnyway: old.Record.Unfinished}
}

// PreviewCreate checks what is known, and warns of the backup that a replacement deletes.
func (Resource) PreviewCreate(ctx context.Context, pve *proxmox.Drivers, args Args, replaced *predecessor) (State, error) {
	call := kit.CallOf(ctx)
	spec := args.specToCreate(call, replaced)
	state := State{VMID: args.VMID, Storage: args.Storage, Mode: args.Mode, Compression: args.Compression, Notes: args.Notes, Protected: *spec.Protected}
	if spec.Replaces != "" {
		lifecycle.Warnf(ctx, "%s, for a new one that has the guest's data as of now. %s", backup.Loss(spec.Replaces), keepHint)
	}
	if call.AnyUnknown("storage") {
		return state, nil
	}
	return state, pve.Backups.PreviewCreate(ctx, spec, replaced != nil)
}

const keepHint = "To keep it, give the resource the retainOnDelete option first"

// Create takes the backup, or finishes the one that a killed run left unfinished.
func (Resource) Create(ctx context.Context, pve *proxmox.Drivers, args Args, replaced *predecessor) (string, State, error) {
	var record backup.Record
	seen, exists, err := pve.Backups.Apply(ctx, args.specToCreate(kit.CallOf(ctx), replaced), &record)
	state := State{VMID: args.VMID, Storage: args.Storage, Mode: args.Mode, Compression: args.Compression}
	if !exists {
		return "", state, err
	}
	state = state.after(seen, args.Notes, record)
	return state.id(), state, err
}

// PreviewUpdate warns if a value that it does not know could replace the backup.
func (Resource) PreviewUpdate(ctx context.Context, _ *proxmox.Drivers, args Args, old stored) (State, error) {
	call, state := kit.CallOf(ctx), old.State
	switch {
	case call.AnyUnknown("vmId", "storage"):
		lifecycle.Warnf(ctx, "vmId or storage is not known until the update runs. If it differs, the update will %s, and take a new one. %s",
			backup.Loss(state.id()), keepHint)
		call.OutputsUnknown("volume", "node", "size", "createdAt")
	case old.Record.Marker != "":
		call.OutputsUnknown("volume", "node", "size", "createdAt")
	case kit.Value(args.Mode) != kit.Value(state.Mode), kit.Value(args.Compression) != kit.Value(state.Compression):
		lifecycle.Infof(ctx, "keep the backup that there is: mode and compression are read at creation only")
	}
	state.Mode, state.Compression = args.Mode, args.Compression
	state.Protected = *cmp.Or(args.protection(old.Record), &state.Protected)
	if args.Notes != nil || old.Record.TextApplied {
		state.Notes = args.Notes
	}
	return state, nil
}

// Update changes the notes and the protection, and finishes a create that did not.
func (Resource) Update(ctx context.Context, pve *proxmox.Drivers, args Args, old stored) (*State, error) {
	state := old.State
	state.Mode, state.Compression = args.Mode, args.Compression
	seen, _, err := pve.Backups.Apply(ctx, args.spec(kit.CallOf(ctx), old.Record), &old.Record)
	return new(state.after(seen, args.Notes, old.Record)), err
}

// Import reads a backup by its volume.
func (r Resource) Import(ctx context.Context, pve *proxmox.Drivers, args Args, given stored) (*found, error) {
	record, err := pve.Backups.Import(ctx, given.ID)
	if record == nil {
		return nil, err
	}
	imported, err := r.Refresh(ctx, pve, args, stored{Record: *record})
	if imported == nil {
		return nil, err
	}
	state := imported.State
	imported.Inputs = Args{VMID: state.VMID, Storage: state.Storage, Notes: state.Notes, Protected: &state.Protected}
	return imported, nil
}

// Refresh reads the backup.
func (Resource) Refresh(ctx context.Context, pve *proxmox.Drivers, args Args, old stored) (*found, error) {
	seen, err := pve.Backups.Read(ctx, &old.Record)
	if seen == nil {
		return nil, err
	}
	state := old.State.after(seen, old.State.Notes, old.Record)
	return &found{ID: state.id(), Inputs: args, State: state}, nil
}

// Delete deletes this backup, and no other.
func (Resource) Delete(ctx context.Context, pve *proxmox.Drivers, old stored) error {
	return pve.Backups.Delete(ctx, old.Record)
}
