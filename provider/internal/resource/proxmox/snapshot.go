package proxmox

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
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/config"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Snapshot is the virt:proxmox:Snapshot resource.
type Snapshot struct {
	kit.Base[SnapshotArgs, SnapshotState]
}

// Annotate names and documents the resource.
func (r *Snapshot) Annotate(a infer.Annotator) {
	kit.Name(a, r, platform.Module, "Snapshot", "A snapshot of a VM's disks and config, with or without its memory. The provider never rolls back.\n\n"+
		"It follows its VM to another node, and goes when the VM does. While it exists, the VM's disks cannot move or be deleted.\n\n"+
		"Import it by VMID and name: `120/before-upgrade`.")
}

// SnapshotArgs is a Snapshot's inputs.
type SnapshotArgs struct {
	VMID          int     `pulumi:"vmId" min:"100" max:"999999999" doc:"The VMID of the VM. A change takes a new snapshot and deletes this one."`
	Name          *string `pulumi:"name,optional" inId:"true" match:"[A-Za-z][A-Za-z0-9_-]{1,39}" hint:"A snapshot's name has 2 to 40 letters, digits and _-, and starts with a letter" doc:"The snapshot's name. A change takes a new snapshot and deletes this one. Default, at creation only: the resource's name, made safe."`
	Description   *string `pulumi:"description,optional" max:"8192" doc:"The snapshot's notes. Default: none."`
	IncludeMemory *bool   `pulumi:"includeMemory,optional" doc:"Save the memory of a running VM too, which pauses it for a moment. It is read at creation only. Default: false."`
}

// Annotate documents the inputs.
func (a *SnapshotArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// SnapshotState is a Snapshot's outputs.
type SnapshotState struct {
	VMID          int     `pulumi:"vmId" doc:"The VMID of the VM."`
	Name          string  `pulumi:"name" doc:"The snapshot's name."`
	Description   *string `pulumi:"description,optional" doc:"The snapshot's notes."`
	IncludeMemory *bool   `pulumi:"includeMemory,optional" doc:"Whether the program asks for the memory."`
	HasMemory     bool    `pulumi:"hasMemory" doc:"Whether the snapshot has the VM's memory. That of a stopped VM never has."`
	TakenAt       string  `pulumi:"takenAt" doc:"When it was taken, as in 2026-01-31T12:00:00Z."`
	kit.Private
}

// Annotate documents the outputs.
func (s *SnapshotState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

func (s SnapshotState) id() string { return fmt.Sprintf("%d/%s", s.VMID, s.Name) }

func (s SnapshotState) spec(call *kit.Call, args SnapshotArgs) guest.SnapshotSpec {
	return guest.SnapshotSpec{Label: label(call, s.Name, "description", args.Description), VMID: s.VMID, Memory: kit.Value(args.IncludeMemory)}
}

// after returns the state with what was last seen of the snapshot, if anything was.
func (s SnapshotState) after(found *guest.Snapshot, description *string, record guest.SnapshotRecord) SnapshotState {
	s.Private = kit.Remember(record)
	if found != nil {
		s.Description, s.HasMemory, s.TakenAt = observedText(found.Description, description), found.Memory, found.Taken.Format(time.RFC3339)
	}
	return s
}

// Check reports every mistake that shows without a server.
func (*Snapshot) Check(ctx context.Context, req infer.CheckRequest) (infer.CheckResponse[SnapshotArgs], error) {
	return kit.Check(ctx, req, func(args SnapshotArgs, problems *input.Problems) {
		if name := kit.Value(args.Name); platform.ReservedSnapshotName(name) {
			problems.Addf("name", "Proxmox keeps %q for itself. Use another", name)
		}
	})
}

// Diff replaces only for another VM or name.
func (*Snapshot) Diff(ctx context.Context, req infer.DiffRequest[SnapshotArgs, SnapshotState]) (infer.DiffResponse, error) {
	record, err := kit.Recall[guest.SnapshotRecord](req.State.Private)
	args, state, changes := req.Inputs, req.State, kit.Changes{}
	textChange(changes, "description", args.Description, state.Description, record.LabelRecord)
	if args.VMID != state.VMID {
		changes["vmId"] = p.UpdateReplace
	}
	if args.Name != nil && *args.Name != state.Name {
		changes["name"] = p.UpdateReplace
	}
	if kit.Value(args.IncludeMemory) != kit.Value(state.IncludeMemory) {
		changes["includeMemory"] = p.Update
	}
	resp := changes.Within(kit.CallOf(ctx)).Response()
	// Pulumi sees no change in a VM that was made anew under its VMID, but the snapshot went with the old one.
	if pve, err := config.ProxmoxDrivers(ctx); err == nil && pve.Cluster.Program.IsRebuilt(record.Guest.VMID, record.Guest.UUID) {
		resp.HasChanges = true
	}
	resp.HasChanges, resp.DeleteBeforeReplace = resp.HasChanges || record.Unfinished, changes["name"] == "" && changes["vmId"] == ""
	return resp, err
}

// Create takes the snapshot, or takes up the one that a killed run left unfinished.
func (*Snapshot) Create(ctx context.Context, req infer.CreateRequest[SnapshotArgs]) (resp infer.CreateResponse[SnapshotState], err error) {
	pve, err := config.ProxmoxDrivers(ctx)
	if err != nil {
		return resp, err
	}
	call, args := kit.CallOf(ctx), req.Inputs
	state := SnapshotState{VMID: args.VMID, Name: cmp.Or(kit.Value(args.Name), platform.SafeID(req.Name, "snapshot")), IncludeMemory: args.IncludeMemory}
	if req.DryRun {
		resp.Output = state
		call.OutputsKnown("name")
		if call.Unknown.Covers("name") || call.Unknown.Covers("vmId") {
			return resp, nil
		}
		replaced, err := replacedSnapshot(ctx)
		if err != nil {
			return resp, err
		}
		return resp, pve.Guests.PreviewCreateSnapshot(ctx, state.spec(call, args), replaced)
	}
	var record guest.SnapshotRecord
	found, exists, err := pve.Guests.ApplySnapshot(ctx, state.spec(call, args), &record)
	if !exists {
		return resp, err
	}
	resp.ID, resp.Output = state.id(), state.after(found, args.Description, record)
	return resp, kit.Partial(err)
}

// replacedSnapshot returns the record of the snapshot that a create replaces, or nil.
func replacedSnapshot(ctx context.Context) (*guest.SnapshotRecord, error) {
	old, replacement, err := kit.ReplacedBy[SnapshotState](ctx)
	if replacement == nil || err != nil {
		return nil, err
	}
	record, err := kit.Recall[guest.SnapshotRecord](old.Private)
	return &record, err
}

// Update changes the description, and finishes a create that did not.
func (*Snapshot) Update(ctx context.Context, req infer.UpdateRequest[SnapshotArgs, SnapshotState]) (resp infer.UpdateResponse[SnapshotState], err error) {
	pve, record, err := recall[guest.SnapshotRecord](ctx, req.State.Private)
	if err != nil {
		return resp, err
	}
	call, args, state := kit.CallOf(ctx), req.Inputs, req.State
	state.IncludeMemory = args.IncludeMemory
	if !req.DryRun {
		found, _, err := pve.Guests.ApplySnapshot(ctx, state.spec(call, args), &record)
		resp.Output = state.after(found, args.Description, record)
		return resp, kit.Partial(err)
	}
	if pve.Cluster.Program.IsRebuilt(record.Guest.VMID, record.Guest.UUID) {
		lifecycle.Infof(ctx, "take the snapshot anew if VM %d is made anew, since it goes with the old one", state.VMID)
		call.OutputsUnknown("hasMemory", "takenAt")
	} else if record.Marker != "" {
		call.OutputsUnknown("hasMemory", "takenAt")
	} else if kit.Value(args.IncludeMemory) != kit.Value(req.State.IncludeMemory) {
		lifecycle.Infof(ctx, "leave the snapshot as it is: includeMemory is read at creation only. To take a new one, change its name")
	}
	if args.Description != nil || record.TextApplied {
		state.Description = args.Description
	}
	resp.Output = state
	return resp, nil
}

// Read refreshes or imports the snapshot.
func (*Snapshot) Read(ctx context.Context, req infer.ReadRequest[SnapshotArgs, SnapshotState]) (resp infer.ReadResponse[SnapshotArgs, SnapshotState], err error) {
	pve, record, err := recall[guest.SnapshotRecord](ctx, req.State.Private)
	if err != nil {
		return resp, err
	}
	state, importing := req.State, record.Guest.VMID == 0
	if importing {
		id := input.Trim(req.ID)
		slash := strings.LastIndex(id, "/")
		state.Name = id[slash+1:]
		state.VMID, err = guest.ParseImportID(id[:max(slash, 0)])
		if err != nil || state.Name == "" || platform.ReservedSnapshotName(state.Name) {
			return resp, fmt.Errorf("%q does not name a snapshot. Write its VM's VMID and its name, such as 120/before-upgrade", req.ID)
		}
		record.Guest.VMID = state.VMID
	}
	found, err := pve.Guests.ReadSnapshot(ctx, state.Name, &record)
	if found == nil {
		return resp, err
	}
	resp.ID, resp.Inputs, resp.State = state.id(), req.Inputs, state.after(found, state.Description, record)
	if importing {
		resp.State.IncludeMemory = kit.Optional(found.Memory)
		resp.Inputs = SnapshotArgs{state.VMID, &state.Name, resp.State.Description, resp.State.IncludeMemory}
	}
	return resp, nil
}

// Delete removes the snapshot and leaves the VM as it is.
func (*Snapshot) Delete(ctx context.Context, req infer.DeleteRequest[SnapshotState]) (infer.DeleteResponse, error) {
	pve, record, err := recall[guest.SnapshotRecord](ctx, req.State.Private)
	if err == nil {
		err = pve.Guests.DeleteSnapshot(ctx, req.State.Name, record)
	}
	return infer.DeleteResponse{}, err
}
