// Package vm is the virt:proxmox:Vm resource, and the VmGroup component.
//
// An input is a tagged field in inputs.go or devices.go, or in package common if a Container has it too.
// This file has the operations: they turn the
// inputs into a spec (with package attribute), and hand that to the driver. state.go turns what comes back into outputs.
package vm

import (
	"context"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/common"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Resource is the virt:proxmox:Vm resource.
type Resource struct{ platform.Connector }

type (
	stored      = kit.Stored[State, qemu.Record]
	predecessor = kit.Replaced[State, qemu.Record]
	found       = kit.Found[Args, State]
)

// About names and documents the resource.
func (Resource) About() kit.About {
	return kit.About{Module: platform.Module, Name: "Vm", Doc: "A QEMU virtual machine on Proxmox VE, blank, cloned or restored.\n\n" +
		"Only what is declared is managed, down to one option of one device. Dropping an input that the provider applied " +
		"goes back to the template's value, or the default. Only a changed `vmId` replaces the VM.\n\n" +
		"Import it by VMID: `120`, `pve1/120` or `pve1/qemu/120`."}
}

// Validate reports every mistake that shows without a server.
func (Resource) Validate(ctx context.Context, args Args, problems *input.Problems) {
	args.validate(kit.CallOf(ctx), problems)
	args.NoteDeclared(ctx, args.VMID)
}

// Diff compares by meaning, and replaces only for a changed VMID.
func (Resource) Diff(ctx context.Context, args Args, old stored) kit.Diff {
	platform.IfConnected(ctx, func(pve *proxmox.Drivers) {
		pve.Guests.NoteInProgram(string(kit.CallOf(ctx).URN), &old.Record.Record)
	})
	call := kit.CallOf(ctx)
	changes := old.State.changes(call, args.compared(ctx, old), old.Record)
	before, after := old.State.stored(), args.view(call.Empty)
	if former, edited := kit.FormerInputs[Args](ctx); edited {
		before.AnnounceLeftAlone(ctx, former.view(nil), after, changes)
	}
	return kit.Diff{
		Changes:      changes,
		UpdateAnyway: old.Record.Unfinished,
		DeleteFirst:  before.Collides(call, after, args.VMID),
	}
}

// PreviewCreate checks what is known against the server.
func (Resource) PreviewCreate(ctx context.Context, pve *proxmox.Drivers, args Args, replaced *predecessor) (State, error) {
	var replacement *qemu.Replacement
	if replaced != nil {
		oldSpec, err := destroySpec(ctx, replaced.State)
		if err != nil {
			return State{}, err
		}
		replacement = &qemu.Replacement{Spec: oldSpec, Record: replaced.Record, Rehearsal: replaced.Rehearsal, DeleteIsNext: replaced.DeleteIsNext}
	}
	call := kit.CallOf(ctx)
	args, err := args.pinnedAnew(ctx, pve, replaced)
	if err != nil {
		return State{}, err
	}
	spec := args.spec(call)
	warnOfJointReplacement(ctx, pve, spec, replaced)
	state := previewCreate(call, args, spec)
	return state, pve.VMs.PreviewCreate(ctx, spec, replacement)
}

// Create allocates the VM and converges it. Whatever exists after a failure is kept in state.
func (Resource) Create(ctx context.Context, pve *proxmox.Drivers, args Args, replaced *predecessor) (string, State, error) {
	args, err := args.pinnedAnew(ctx, pve, replaced)
	if err != nil {
		return "", State{}, err
	}
	spec := args.spec(kit.CallOf(ctx))
	outcome, err := pve.VMs.Create(ctx, spec)
	if outcome.Record.VMID == 0 {
		return "", State{}, err
	}
	args.noteHome(kit.CallOf(ctx), &outcome.Record, qemu.Record{})
	return strconv.Itoa(outcome.Record.VMID), stateAfter(outcome, spec, args, State{}), err
}

// PreviewUpdate announces the plan, and keeps the outputs known that it does not affect.
func (Resource) PreviewUpdate(ctx context.Context, pve *proxmox.Drivers, args Args, old stored) (State, error) {
	args, err := args.pinned(ctx, pve, &old)
	if err != nil {
		return State{}, err
	}
	call := kit.CallOf(ctx)
	spec, changes := updateSpec(call, args, old)
	forecast, err := pve.VMs.PreviewUpdate(ctx, spec, old.Record)
	return previewUpdate(ctx, old.State, args, changes, forecast), err
}

// Update converges the VM, and finishes a create that did not.
func (Resource) Update(ctx context.Context, pve *proxmox.Drivers, args Args, old stored) (*State, error) {
	args, err := args.pinned(ctx, pve, &old)
	if err != nil {
		return nil, err
	}
	spec, _ := updateSpec(kit.CallOf(ctx), args, old)
	outcome, err := pve.VMs.Update(ctx, spec, old.Record)
	hasNewVMID := outcome.Record.VMID != 0 && outcome.Record.VMID != old.Record.VMID
	if outcome.Guest == nil && !hasNewVMID {
		return nil, err
	}
	args.noteHome(kit.CallOf(ctx), &outcome.Record, old.Record)
	return new(stateAfter(outcome, spec, args, old.State)), err
}

// Import reads a VM by its VMID.
func (Resource) Import(ctx context.Context, pve *proxmox.Drivers, args Args, given stored) (*found, error) {
	vmid, err := guest.ParseImportID(cluster.QEMU, given.ID)
	if err != nil {
		return nil, err
	}
	outcome, err := pve.VMs.Import(ctx, vmid)
	if err != nil || outcome.Guest == nil {
		return nil, err
	}
	state := newState(outcome, args.spec(kit.CallOf(ctx)), Settings{}.withMapKeysOf(args), given.State)
	inputs := state.importedInputs()
	state.observeSlots(outcome, inputs.Settings)
	return &found{ID: strconv.Itoa(vmid), Inputs: inputs, State: state}, nil
}

// Refresh reads the VM. It never waits for the guest.
func (Resource) Refresh(ctx context.Context, pve *proxmox.Drivers, args Args, old stored) (*found, error) {
	spec := args.spec(kit.CallOf(ctx))
	outcome, err := pve.VMs.Refresh(ctx, spec, old.Record)
	if err != nil || outcome.Guest == nil {
		return nil, err
	}
	args.noteHome(kit.CallOf(ctx), &outcome.Record, old.Record)
	state := newState(outcome, spec, old.State.withMapKeysOf(args), old.State)
	state.observeSlots(outcome, args.Settings)
	state.shared().AnnounceNewDevices(ctx, old.State.stored())
	return &found{ID: strconv.Itoa(old.Record.VMID), Inputs: args, State: state}, nil
}

// Delete destroys the VM from any state, with its volumes.
func (Resource) Delete(ctx context.Context, pve *proxmox.Drivers, old stored) error {
	spec, err := destroySpec(ctx, old.State)
	if err != nil {
		return err
	}
	spec.Leaving, err = common.Leaving(ctx, func(args Args) *int { return args.VMID })
	if err != nil {
		return err
	}
	return pve.VMs.Destroy(ctx, spec, old.Record)
}

// updateSpec is spec with the paths that have changed.
func updateSpec(call *kit.Call, args Args, old stored) (*qemu.Spec, kit.Changes) {
	if old.Record.Creating {
		call.Ignored = nil // The option ignores changes, and these have yet to get their first value.
	}
	changes := old.State.changes(call, args, old.Record)
	spec := args.spec(call)
	spec.Changed = changes.Paths()
	spec.Rebuild, spec.Former = args.rebuilds(), old.State.origins()
	return spec, changes
}

func destroySpec(ctx context.Context, state State) (*qemu.Spec, error) {
	inputs, err := kit.StoredInputs[Args](ctx)
	return &qemu.Spec{Spec: common.DestroySpec(ctx, state.Inputs, inputs.view(nil))}, err
}

// spec translates checked inputs for the driver.
func (a Args) spec(call *kit.Call) *qemu.Spec {
	view := a.view(call.Empty)
	spec := &qemu.Spec{CloudInit: a.cloudInit(), Spec: view.Spec(call, a.VMID)}
	for slot, device := range spec.Devices {
		switch declared := view.All[device.Path].Value.Interface().(type) {
		case CDROM:
			device.CD = true
		case Disk:
			device.Image, device.DiskID, device.Volume = kit.Value(declared.Image), kit.Value(declared.DiskID), kit.Value(declared.Volume)
			device.OnCopy = guest.CopyChoice(kit.Value(declared.OnDiskCopy))
		}
		spec.Devices[slot] = device
	}
	return spec
}

func (s Settings) cloudInit() qemu.CloudInit {
	c := kit.Value(s.CloudInit)
	ci := qemu.CloudInit{
		Wanted: s.CloudInit != nil, Slot: kit.Value(c.Slot), Storage: kit.Value(c.Storage), Seed: kit.Value(c.Seed),
		Password: strings.TrimRight(kit.Value(c.Password), "\r\n"), UpgradePackages: c.UpgradePackages,
		UserData: cloudinit.CleanText(kit.Value(c.UserData)), VendorData: cloudinit.CleanText(kit.Value(c.VendorData)),
		NetworkConfig: cloudinit.CleanText(kit.Value(c.NetworkConfig)), Hostname: kit.Value(c.Hostname), InstanceID: kit.Value(c.InstanceID),
	}
	for _, nic := range s.NICs {
		ci.Wanted = ci.Wanted || nic.addressed()
	}
	return ci
}

func (n NIC) addressed() bool { return n.IPv4 != nil || n.IPv6 != nil }
