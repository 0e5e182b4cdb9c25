// Package container is the virt:proxmox:Container resource.
//
// An input is a tagged field in inputs.go or devices.go, or in package common if a Vm has it too.
// This file has the operations, and state.go turns what the driver returns into outputs.
package container

import (
	"context"
	"strconv"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/lxc"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/common"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Resource is the virt:proxmox:Container resource.
type Resource struct{ platform.Connector }

type (
	stored      = kit.Stored[State, lxc.Record]
	predecessor = kit.Replaced[State, lxc.Record]
	found       = kit.Found[Args, State]
)

var (
	_       kit.Mirrorer = Resource{}
	mirrors              = common.Mirrors[Settings]()
)

// About names and documents the resource.
func (Resource) About() kit.About {
	return kit.About{Module: platform.Module, Name: "Container", Doc: "An LXC container on Proxmox VE, made from an image, cloned or restored.\n\n" +
		"Only what is declared is managed. Mount points are added and grown while it runs, and only a changed `vmId` replaces it.\n\n" +
		"Import it by VMID: `120`, `pve1/120` or `pve1/lxc/120`."}
}

// Mirrors lists the typed outputs that are read from a key of extraConfig.
func (Resource) Mirrors(path string) input.Paths { return mirrors(path) }

// Validate reports every mistake that shows without a server.
func (Resource) Validate(ctx context.Context, args Args, problems *input.Problems) {
	args.validate(kit.CallOf(ctx), problems)
	args.NoteDeclared(ctx, args.VMID)
}

// Diff compares by meaning, and replaces only for a changed VMID.
func (Resource) Diff(ctx context.Context, args Args, old stored) kit.Diff {
	call := kit.CallOf(ctx)
	platform.IfConnected(ctx, func(pve *proxmox.Drivers) { pve.ContainerGuests.NoteInProgram(string(call.URN), &old.Record.Record) })
	changes, before, after := changesOf(call, args, old), old.State.stored(), args.view(call.Empty)
	if former, edited := kit.FormerInputs[Args](ctx); edited {
		before.AnnounceLeftAlone(ctx, former.view(nil), after, changes)
	}
	return kit.Diff{Changes: changes, UpdateAnyway: old.Record.Unfinished, DeleteFirst: before.Collides(call, after, args.VMID)}
}

func changesOf(call *kit.Call, args Args, old stored) kit.Changes {
	before := common.Stored{View: old.State.view(call.EmptyInState), Outputs: old.State.Outputs}
	return before.Changes(call, args.view(call.Empty), args.VMID, &old.Record.Record).Within(call)
}

// PreviewCreate checks what is known against the server.
func (Resource) PreviewCreate(ctx context.Context, pve *proxmox.Drivers, args Args, replaced *predecessor) (State, error) {
	call, state := kit.CallOf(ctx), State{Settings: args.Settings}
	spec := args.spec(call)
	call.OutputsUnknown("disks", "nics", "features", "ha") // These gain what the template and the server add to them.
	state.shared().PreviewCreate(call, &spec.Spec)
	if replaced == nil {
		return state, pve.Containers.PreviewCreate(ctx, spec, nil)
	}
	oldSpec, err := destroySpec(ctx, replaced.State)
	if err != nil {
		return state, err
	}
	old := &lxc.Replacement{Spec: oldSpec, Record: replaced.Record, Rehearsal: replaced.Rehearsal, DeleteIsNext: replaced.DeleteIsNext}
	return state, pve.Containers.PreviewCreate(ctx, spec, old)
}

// Create allocates the container and converges it. Whatever exists after a failure is kept in state.
func (Resource) Create(ctx context.Context, pve *proxmox.Drivers, args Args, _ *predecessor) (string, State, error) {
	outcome, err := pve.Containers.Create(ctx, args.spec(kit.CallOf(ctx)))
	if outcome.Record.VMID == 0 {
		return "", State{}, err
	}
	return strconv.Itoa(outcome.Record.VMID), newState(outcome, args.Settings, args.Settings, State{}), err
}

// PreviewUpdate announces the plan, and keeps the outputs known that it does not affect.
func (Resource) PreviewUpdate(ctx context.Context, pve *proxmox.Drivers, args Args, old stored) (State, error) {
	call, state := kit.CallOf(ctx), old.State
	spec, changes := updateSpec(call, args, old)
	forecast, err := pve.Containers.PreviewUpdate(ctx, spec, old.Record)
	for _, path := range []string{"image", "clone", "password", "sshKeys"} {
		if changes.Paths().Touches(path) && !old.Record.Creating && !call.Unknown.Touches(path) {
			lifecycle.Warnf(ctx, "leave the container as it is for the changed %s, which is read at creation only. "+
				"To get a new container, without this one's data, add %[1]s to the replaceOnChanges option", path)
		}
	}
	old.State.stored().AnnounceInputs(ctx, changes)
	state.shared().PreviewUpdate(call, old.State.stored(), args.view(call.Empty), changes, forecast)
	return state, err
}

// Update converges the container, and finishes a create that did not.
func (Resource) Update(ctx context.Context, pve *proxmox.Drivers, args Args, old stored) (*State, error) {
	spec, _ := updateSpec(kit.CallOf(ctx), args, old)
	outcome, err := pve.Containers.Update(ctx, spec, old.Record)
	if outcome.Guest == nil && (outcome.Record.VMID == 0 || outcome.Record.Run == old.Record.Run) {
		return nil, err
	}
	return new(newState(outcome, args.Settings, args.Settings, old.State)), err
}

// Import reads a container by its VMID.
func (Resource) Import(ctx context.Context, pve *proxmox.Drivers, args Args, given stored) (*found, error) {
	vmid, err := guest.ParseImportID(cluster.LXC, given.ID)
	if err != nil {
		return nil, err
	}
	outcome, err := pve.Containers.Import(ctx, vmid)
	if err != nil || outcome.Guest == nil {
		return nil, err
	}
	state := newState(outcome, Settings{}, args.Settings, given.State)
	inputs := state.importedInputs()
	state.shared().ObserveSlots(outcome.Outcome, inputs.view(nil))
	return &found{ID: strconv.Itoa(vmid), Inputs: inputs, State: state}, nil
}

// Refresh reads the container. It never waits for it.
func (Resource) Refresh(ctx context.Context, pve *proxmox.Drivers, args Args, old stored) (*found, error) {
	outcome, err := pve.Containers.Refresh(ctx, args.spec(kit.CallOf(ctx)), old.Record)
	if err != nil || outcome.Guest == nil {
		return nil, err
	}
	state := newState(outcome, old.State.Settings, args.Settings, old.State)
	state.shared().AnnounceNewDevices(ctx, old.State.stored())
	return &found{ID: strconv.Itoa(old.Record.VMID), Inputs: args, State: state}, nil
}

// Delete destroys the container from any state, with its volumes.
func (Resource) Delete(ctx context.Context, pve *proxmox.Drivers, old stored) error {
	spec, err := destroySpec(ctx, old.State)
	if err == nil {
		spec.Leaving, err = common.Leaving(ctx, func(args Args) *int { return args.VMID })
	}
	if err != nil {
		return err
	}
	return pve.Containers.Destroy(ctx, spec, old.Record)
}

// updateSpec is spec with the paths that have changed.
func updateSpec(call *kit.Call, args Args, old stored) (*lxc.Spec, kit.Changes) {
	if old.Record.Creating {
		call.Ignored = nil // The option ignores changes, and these have yet to get their first value.
	}
	spec, changes := args.spec(call), changesOf(call, args, old)
	spec.Changed = changes.Paths()
	return spec, changes
}

func destroySpec(ctx context.Context, state State) (*lxc.Spec, error) {
	inputs, err := kit.StoredInputs[Args](ctx)
	return &lxc.Spec{Spec: common.DestroySpec(ctx, state.Inputs, inputs.view(nil))}, err
}

// spec translates checked inputs for the driver.
func (a Args) spec(call *kit.Call) *lxc.Spec {
	spec := &lxc.Spec{
		Spec: a.view(call.Empty).Spec(call, a.VMID), Image: kit.Value(a.Image), Password: a.password(), IgnoreUnpackErrors: kit.Value(a.IgnoreUnpackErrors),
	}
	spec.SSHKeys, _ = cloudinit.ParseSSHKeys(a.SSHKeys) // Check has refused any other.
	spec.Origin = append([]string{spec.Image, spec.Value("unprivileged", "")}, spec.SSHKeys...)
	for slot, device := range spec.Devices {
		device.Volume = kit.Value(a.Disks[slot].HostPath)
		spec.Devices[slot] = device
	}
	return spec
}
