// Package snapshot is the virt:proxmox:Snapshot resource.
package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Resource is the virt:proxmox:Snapshot resource.
type Resource struct{ platform.Connector }

type (
	stored      = kit.Stored[State, guest.SnapshotRecord]
	predecessor = kit.Replaced[State, guest.SnapshotRecord]
	found       = kit.Found[Args, State]
)

// About names and documents the resource.
func (Resource) About() kit.About {
	return kit.About{Module: platform.Module, Name: "Snapshot", Doc: "A snapshot of a VM's disks and config, with or without its memory. The provider never rolls back.\n\n" +
		"It follows its VM to another node, and goes when the VM does. While it exists, the VM's disks cannot move or be deleted.\n\n" +
		"To take it before an update of its VM, give both the same literal `vmId`, set `skipIfMissing`, and make the Vm depend on the Snapshot.\n\n" +
		"Import it by VMID and name: `120/before-upgrade`."}
}

// Args is a Snapshot's inputs.
type Args struct {
	VMID          int     `pulumi:"vmId" min:"100" max:"999999999" doc:"The VMID of the VM. A change takes a new snapshot and deletes this one."`
	Name          *string `pulumi:"name,optional" inId:"true" match:"[A-Za-z][A-Za-z0-9_-]{1,39}" hint:"A snapshot's name has 2 to 40 letters, digits and _-, and starts with a letter" doc:"The snapshot's name. A change takes a new snapshot and deletes this one. Default, at creation only: the resource's name, made safe."`
	Description   *string `pulumi:"description,optional" max:"8192" doc:"The snapshot's notes. Default: none."`
	IncludeMemory *bool   `pulumi:"includeMemory,optional" doc:"Save the memory of a running VM too, which pauses it for a moment. It is read at creation only. Default: false."`
	SkipIfMissing *bool   `pulumi:"skipIfMissing,optional" doc:"If no VM has vmId when the snapshot is to be taken, take none, and succeed. That lets the Vm depend on the Snapshot, which then comes before its update. Default: false."`
}

// Annotate documents the inputs.
func (a *Args) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// State is a Snapshot's outputs.
type State struct {
	VMID          int     `pulumi:"vmId" doc:"The VMID of the VM."`
	Name          string  `pulumi:"name" doc:"The snapshot's name."`
	Description   *string `pulumi:"description,optional" doc:"The snapshot's notes."`
	IncludeMemory *bool   `pulumi:"includeMemory,optional" doc:"Whether the program asks for the memory."`
	SkipIfMissing *bool   `pulumi:"skipIfMissing,optional" doc:"Whether the program does without the snapshot of a VM that does not exist yet."`
	HasMemory     bool    `pulumi:"hasMemory" doc:"Whether the snapshot has the VM's memory. That of a stopped VM never has."`
	TakenAt       string  `pulumi:"takenAt" doc:"When it was taken, as in 2026-01-31T12:00:00Z. Empty if it was skipped."`
	kit.Private
}

// Annotate documents the outputs.
func (s *State) Annotate(a infer.Annotator) { kit.Describe(a, s) }

func (s State) id() string { return fmt.Sprintf("%d/%s", s.VMID, s.Name) }

// newState is what is known of a snapshot before it is taken.
func newState(call *kit.Call, args Args) State {
	name := cmp.Or(kit.Value(args.Name), platform.SafeName(call.URN.Name(), "snapshot"))
	return State{VMID: args.VMID, Name: name, IncludeMemory: args.IncludeMemory, SkipIfMissing: args.SkipIfMissing}
}

// spec translates the inputs for the driver. The VM and the name come from state, since they never change.
func (s State) spec(call *kit.Call, args Args) guest.SnapshotSpec {
	label := cluster.Label{Owner: string(call.URN), Name: s.Name, Unmanaged: call.Unmanaged().Covers("description")}
	if args.Description != nil {
		label.Text = new(attribute.StoredText(*args.Description))
	}
	return guest.SnapshotSpec{Label: label, VMID: s.VMID, Memory: kit.Value(args.IncludeMemory)}
}

// after returns the state with what was last seen of the snapshot, if anything was.
// It keeps the given spelling of a description that means the same.
func (s State) after(seen *guest.Snapshot, description *string, record guest.SnapshotRecord) State {
	s.Private = kit.Remember(record)
	if seen == nil {
		return s
	}
	s.Description = kit.Optional(seen.Description)
	if description != nil && attribute.StoredText(*description) == seen.Description {
		s.Description = description
	}
	s.HasMemory = seen.Memory
	s.TakenAt = seen.Taken.Format(time.RFC3339)
	return s
}

// isRebuilt reports whether the program makes the snapshot's VM anew under the same VMID.
// Pulumi sees no change in that, but the snapshot goes with the old VM.
func isRebuilt(pve *proxmox.Drivers, record guest.SnapshotRecord) bool {
	return pve.Cluster.Program.IsRebuilt(record.Guest.VMID, record.Guest.UUID)
}

// Validate reports every mistake that shows without a server.
func (Resource) Validate(_ context.Context, args Args, problems *input.Problems) {
	if name := kit.Value(args.Name); platform.IsReservedName(name) {
		problems.Addf("name", "Proxmox keeps %q for itself. Use another", name)
	}
}

// Diff replaces only for another VM or name. Dropping the description is a change only if we wrote it.
func (Resource) Diff(ctx context.Context, args Args, old stored) kit.Diff {
	state := old.State
	changes := kit.Changes{}
	switch {
	case args.Description == nil && old.Record.TextApplied:
		changes["description"] = p.Delete
	case args.Description != nil && attribute.StoredText(*args.Description) != attribute.StoredText(kit.Value(state.Description)):
		changes["description"] = p.Update
	}
	if args.VMID != state.VMID {
		changes["vmId"] = p.UpdateReplace
	}
	if args.Name != nil && *args.Name != state.Name {
		changes["name"] = p.UpdateReplace
	}
	if kit.Value(args.IncludeMemory) != kit.Value(state.IncludeMemory) {
		changes["includeMemory"] = p.Update
	}
	if kit.Value(args.SkipIfMissing) != kit.Value(state.SkipIfMissing) {
		changes["skipIfMissing"] = p.Update
	}
	changes = changes.Within(kit.CallOf(ctx))
	rebuilt := false
	platform.IfConnected(ctx, func(pve *proxmox.Drivers) { rebuilt = isRebuilt(pve, old.Record) })
	return kit.Diff{
		Changes:      changes,
		UpdateAnyway: rebuilt || old.Record.Unfinished,
		DeleteFirst:  !changes.Has("name") && !changes.Has("vmId"),
	}
}

// PreviewCreate checks that the VM can have the snapshot, if both are known.
func (Resource) PreviewCreate(ctx context.Context, pve *proxmox.Drivers, args Args, replaced *predecessor) (State, error) {
	call := kit.CallOf(ctx)
	state := newState(call, args)
	call.OutputsKnown("name")
	if call.AnyUnknown("name", "vmId", "skipIfMissing") {
		return state, nil
	}
	if skips, err := args.skips(ctx, pve); skips || err != nil {
		return state, err
	}
	var old *guest.SnapshotRecord
	if replaced != nil {
		old = &replaced.Record
	}
	return state, pve.Guests.PreviewCreateSnapshot(ctx, state.spec(call, args), old)
}

// Create takes the snapshot, or finishes the one that a killed run left unfinished.
func (Resource) Create(ctx context.Context, pve *proxmox.Drivers, args Args, _ *predecessor) (string, State, error) {
	call := kit.CallOf(ctx)
	state := newState(call, args)
	if skips, err := args.skips(ctx, pve); err != nil {
		return "", state, err
	} else if skips {
		return state.id(), state.skipped(args), nil
	}
	var record guest.SnapshotRecord
	seen, exists, err := pve.Guests.ApplySnapshot(ctx, state.spec(call, args), &record)
	if !exists {
		return "", state, err
	}
	return state.id(), state.after(seen, args.Description, record), err
}

// PreviewUpdate says whether the snapshot is taken anew.
func (Resource) PreviewUpdate(ctx context.Context, pve *proxmox.Drivers, args Args, old stored) (State, error) {
	call := kit.CallOf(ctx)
	state := old.State
	state.SkipIfMissing = args.SkipIfMissing
	switch {
	case old.Record.Skipped && !kit.Value(args.SkipIfMissing):
		lifecycle.Infof(ctx, "take the snapshot, which was skipped so far")
		call.OutputsUnknown("hasMemory", "takenAt")
	case isRebuilt(pve, old.Record):
		lifecycle.Infof(ctx, "take the snapshot anew if VM %d is made anew, since it goes with the old one", state.VMID)
		call.OutputsUnknown("hasMemory", "takenAt")
	case old.Record.Marker != "":
		call.OutputsUnknown("hasMemory", "takenAt")
	case kit.Value(args.IncludeMemory) != kit.Value(state.IncludeMemory):
		lifecycle.Infof(ctx, "leave the snapshot as it is: includeMemory is read at creation only. To take a new one, change its name")
	}
	state.IncludeMemory = args.IncludeMemory
	if args.Description != nil || old.Record.TextApplied {
		state.Description = args.Description
	}
	return state, nil
}

// Update changes the description, and finishes a create that did not.
func (Resource) Update(ctx context.Context, pve *proxmox.Drivers, args Args, old stored) (*State, error) {
	state := old.State
	state.IncludeMemory = args.IncludeMemory
	state.SkipIfMissing = args.SkipIfMissing
	wasSkipped := old.Record.Skipped
	if wasSkipped && kit.Value(args.SkipIfMissing) {
		return new(state.skipped(args)), nil
	}
	seen, exists, err := pve.Guests.ApplySnapshot(ctx, state.spec(kit.CallOf(ctx), args), &old.Record)
	if wasSkipped && !exists {
		return nil, err
	}
	return new(state.after(seen, args.Description, old.Record)), err
}

// Import reads a snapshot by its VM's VMID and its name.
func (r Resource) Import(ctx context.Context, pve *proxmox.Drivers, args Args, given stored) (*found, error) {
	id := input.Trim(given.ID)
	slash := strings.LastIndex(id, "/")
	name := id[slash+1:]
	vmid, err := guest.ParseImportID(cluster.QEMU, id[:max(slash, 0)])
	if err != nil || name == "" || platform.IsReservedName(name) {
		return nil, fmt.Errorf("%q does not name a snapshot. Write its VM's VMID and its name, such as 120/before-upgrade", given.ID)
	}
	given.State.Name = name
	given.State.VMID = vmid
	given.Record.Guest.VMID = vmid
	imported, err := r.Refresh(ctx, pve, args, given)
	if imported == nil {
		return nil, err
	}
	state := &imported.State
	state.IncludeMemory = kit.Optional(state.HasMemory)
	imported.Inputs = Args{VMID: vmid, Name: &name, Description: state.Description, IncludeMemory: state.IncludeMemory}
	return imported, nil
}

// Refresh reads the snapshot.
func (Resource) Refresh(ctx context.Context, pve *proxmox.Drivers, args Args, old stored) (*found, error) {
	state := old.State
	if old.Record.Skipped {
		return &found{ID: state.id(), Inputs: args, State: state}, nil
	}
	seen, err := pve.Guests.ReadSnapshot(ctx, state.Name, &old.Record)
	if seen == nil {
		return nil, err
	}
	return &found{ID: state.id(), Inputs: args, State: state.after(seen, state.Description, old.Record)}, nil
}

// Delete removes the snapshot and leaves the VM as it is.
func (Resource) Delete(ctx context.Context, pve *proxmox.Drivers, old stored) error {
	if old.Record.Skipped {
		return nil
	}
	return pve.Guests.DeleteSnapshot(ctx, old.State.Name, old.Record)
}
