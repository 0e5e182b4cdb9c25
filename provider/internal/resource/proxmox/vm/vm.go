// Package vm is the virt:proxmox:Vm resource, and the VmGroup component.
//
// An input is a tagged field in inputs.go or devices.go. This file has the operations: they turn the
// inputs into a spec (with package attribute), and hand that to the driver. state.go turns what comes back into outputs.
package vm

import (
	"context"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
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
	platform.IfConnected(ctx, func(pve *proxmox.Drivers) {
		args.noteSafetyStorage(ctx, pve)
		if args.VMID != nil {
			pve.Cluster.Program.NamedVMIDs.Add(*args.VMID)
		}
	})
}

// Diff compares by meaning, and replaces only for a changed VMID.
func (Resource) Diff(ctx context.Context, args Args, old stored) kit.Diff {
	platform.IfConnected(ctx, func(pve *proxmox.Drivers) {
		pve.Cluster.Program.NoteGuest(old.Record.VMID, old.Record.UUID)
		pve.Guests.NoteRestored(&old.Record.Record)
		pve.Cluster.Program.Owners.Set(string(kit.CallOf(ctx).URN), old.Record.VMID)
	})
	call := kit.CallOf(ctx)
	changes := old.State.changes(call, args.compared(ctx, old), old.Record)
	old.State.announceLeftAlone(ctx, args, changes)
	return kit.Diff{
		Changes:      changes,
		UpdateAnyway: old.Record.Unfinished,
		DeleteFirst:  old.State.collides(call, args),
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
	announceInputs(ctx, call, args, changes, old.Record.VMID)
	return previewUpdate(call, old.State, args, changes, forecast), err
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
	if outcome.VM == nil && !hasNewVMID {
		return nil, err
	}
	args.noteHome(kit.CallOf(ctx), &outcome.Record, old.Record)
	return new(stateAfter(outcome, spec, args, old.State)), err
}

// Import reads a VM by its VMID.
func (Resource) Import(ctx context.Context, pve *proxmox.Drivers, args Args, given stored) (*found, error) {
	vmid, err := guest.ParseImportID(given.ID)
	if err != nil {
		return nil, err
	}
	outcome, err := pve.VMs.Import(ctx, vmid)
	if err != nil || outcome.VM == nil {
		return nil, err
	}
	state := newState(outcome, args.spec(kit.CallOf(ctx)), Settings{}.withExtraKeysOf(args), given.State)
	inputs := state.importedInputs()
	state.observeSlots(outcome, inputs.Settings)
	return &found{ID: strconv.Itoa(vmid), Inputs: inputs, State: state}, nil
}

// Refresh reads the VM. It never waits for the guest.
func (Resource) Refresh(ctx context.Context, pve *proxmox.Drivers, args Args, old stored) (*found, error) {
	spec := args.spec(kit.CallOf(ctx))
	outcome, err := pve.VMs.Refresh(ctx, spec, old.Record)
	if err != nil || outcome.VM == nil {
		return nil, err
	}
	args.noteHome(kit.CallOf(ctx), &outcome.Record, old.Record)
	state := newState(outcome, spec, old.State.withExtraKeysOf(args), old.State)
	state.observeSlots(outcome, args.Settings)
	state.announceNewDevices(ctx, old.State)
	return &found{ID: strconv.Itoa(old.Record.VMID), Inputs: args, State: state}, nil
}

// Delete destroys the VM from any state, with its volumes.
func (Resource) Delete(ctx context.Context, pve *proxmox.Drivers, old stored) error {
	spec, err := destroySpec(ctx, old.State)
	if err != nil {
		return err
	}
	spec.Leaving, err = leaving(ctx)
	if err != nil {
		return err
	}
	return pve.VMs.Destroy(ctx, spec, old.Record)
}

// leaving is what a destroy needs to know for the backup jobs that name the VM.
func leaving(ctx context.Context) (*guest.Leaving, error) {
	former, err := kit.StoredInputs[Args](ctx)
	if err != nil {
		return nil, err
	}
	next, createIsNext, err := kit.NextInputs[Args](ctx)
	return &guest.Leaving{
		Owner: string(kit.CallOf(ctx).URN), ChoseVMID: former.VMID != nil, CreateIsNext: createIsNext, NextVMID: kit.Value(next.VMID),
	}, err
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

// destroySpec is what a destroy needs of the program: how to power off, where to back up, and which values of the VM's identity it chose.
func destroySpec(ctx context.Context, state State) (*qemu.Spec, error) {
	inputs, err := kit.StoredInputs[Args](ctx)
	spec := guest.Spec{Policy: state.Policy(), SafetyBackup: state.safetyStorageToDestroy(ctx), Settings: inputs.spec(&kit.Call{}).Settings}
	return &qemu.Spec{Spec: spec}, err
}

// spec translates checked inputs for the driver. Each input with a pve tag, such as disks.scsi0.storage, becomes one of its Settings.
func (a Args) spec(call *kit.Call) *qemu.Spec {
	unmanaged := call.Unmanaged()
	spec := &qemu.Spec{CloudInit: a.cloudInit(), Spec: guest.Spec{
		Owner: string(call.URN), VMID: kit.Value(a.VMID), Policy: a.Policy(), Devices: map[string]guest.Device{},
		Unmanaged: unmanaged, Unknown: call.Unknown, HA: a.HA.spec(),
	}}
	if call.URN.IsValid() {
		spec.Scope = string(call.URN.Project()) + "/" + string(call.URN.Stack())
		spec.DefaultName = platform.DNSName(call.URN.Name())
	}
	if !unmanaged.Covers("node") && !unmanaged.Covers("nodes") {
		spec.Node = kit.Value(a.Node)
		spec.Nodes = a.Nodes
	}
	if unmanaged.Covers("powerState") {
		spec.Policy.Power = ""
	}
	if !unmanaged.Covers("isTemplate") {
		spec.Template = a.IsTemplate
	}
	if !unmanaged.Covers(guest.PathAbsent) {
		spec.Absent = a.absentSlots()
	}
	spec.Pool = kit.Value(a.Pool)
	spec.SafetyBackup = a.safetyStorage()
	if a.Clone != nil || call.Unknown.Covers("clone") {
		spec.Clone = kit.Value(a.Clone).spec()
	}
	spec.Restore = a.Restore.spec(call)
	all := attribute.All(a.Settings, call.Empty)
	spec.Firewall = firewallSpec(all, unmanaged)
	for _, path := range input.SortedKeys(all) {
		switch attr := all[path]; {
		case unmanaged.Covers(path):
		case attr.IsDevice():
			disk, isDisk := attr.Value.Interface().(Disk)
			_, isCD := attr.Value.Interface().(CDROM)
			device := guest.Device{Path: path, CD: isCD}
			if isDisk {
				device.Image = kit.Value(disk.Image)
				device.DiskID = kit.Value(disk.DiskID)
				device.Volume = kit.Value(disk.Volume)
				device.OnCopy = guest.CopyChoice(kit.Value(disk.OnDiskCopy))
			}
			spec.Devices[attr.Device] = device
		case attr.InConfig():
			setting, _ := attr.Setting(false) // Check has refused what does not encode.
			spec.Settings = append(spec.Settings, setting)
		}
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

func (h *HA) spec() *guest.HA {
	if h == nil {
		return nil
	}
	return &guest.HA{
		State: string(kit.Value(h.State)), MaxRestart: h.MaxRestart, MaxRelocate: h.MaxRelocate,
		Nodes: h.Nodes, Strict: kit.Value(h.Strict), Group: kit.Value(h.Group),
	}
}
