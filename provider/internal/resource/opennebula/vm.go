package opennebula

import (
	"context"
	"maps"
	"reflect"
	"strconv"
	"strings"

	p "github.com/pulumi/pulumi-go-provider"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/opennebula"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// VM is the resource virt:opennebula:Vm.
type VM struct{ onCloud }

type (
	storedVM   = kit.Stored[VMState, opennebula.Record]
	replacedVM = kit.Replaced[VMState, opennebula.Record]
	foundVM    = kit.Found[VMArgs, VMState]
)

// About names and documents the resource.
func (VM) About() kit.About {
	return kit.About{Module: module, Name: "Vm", Doc: "A virtual machine on OpenNebula, from scratch or from a template. Only what is declared is managed, " +
		"and no change replaces it. Import it by id or by name."}
}

// Validate reports every mistake that shows without the server.
func (VM) Validate(ctx context.Context, args VMArgs, problems *input.Problems) {
	args.validate(ctx, problems)
}

// Diff never asks for a replacement.
func (VM) Diff(ctx context.Context, args VMArgs, old storedVM) kit.Diff {
	changes := vmChanges(kit.CallOf(ctx), args, old)
	if old.State.Status == string(lifecycle.Stopped) {
		for _, path := range old.State.PendingChanges {
			changes[path] = p.Update
		}
	}
	return kit.Diff{Changes: changes, UpdateAnyway: old.Record.Unfinished, DeleteFirst: old.State.collides(args)}
}

// PreviewCreate checks what is known against the server.
func (VM) PreviewCreate(ctx context.Context, cloud *opennebula.Cloud, args VMArgs, replaced *replacedVM) (VMState, error) {
	_, err := cloud.Create(ctx, args.checkedSpec(ctx), replacementOf(replaced, VMState.outcome), true)
	return VMState{VMArgs: args}, err
}

// Create makes the VM. From the moment that it exists, a failure returns its state.
func (VM) Create(ctx context.Context, cloud *opennebula.Cloud, args VMArgs, replaced *replacedVM) (string, VMState, error) {
	outcome, err := cloud.Create(ctx, args.checkedSpec(ctx), replacementOf(replaced, VMState.outcome), false)
	if outcome == nil {
		return "", VMState{}, err
	}
	return strconv.Itoa(outcome.ID), newVMState(args, *outcome), err
}

// PreviewUpdate announces the plan.
func (VM) PreviewUpdate(ctx context.Context, cloud *opennebula.Cloud, args VMArgs, old storedVM) (VMState, error) {
	outcome, err := cloud.Update(ctx, updateSpec(ctx, args, old), old.State.outcome(old.Record), true)
	if err != nil {
		return VMState{}, err
	}
	kit.CallOf(ctx).OutputsUnknown(outcome.UnknownOutputs...)
	return newVMState(args, *outcome), nil
}

// Update changes the VM in place, or finishes what an earlier run began.
func (VM) Update(ctx context.Context, cloud *opennebula.Cloud, args VMArgs, old storedVM) (*VMState, error) {
	outcome, err := cloud.Update(ctx, updateSpec(ctx, args, old), old.State.outcome(old.Record), false)
	if outcome == nil {
		return nil, err
	}
	return new(newVMState(args.with(outcome.TakenBack), *outcome)), err
}

// updateSpec returns the spec with the changed paths, and tells the user of the changes that have no effect.
func updateSpec(ctx context.Context, args VMArgs, old storedVM) opennebula.Spec {
	changes := vmChanges(kit.CallOf(ctx), args, old)
	spec := args.checkedSpec(ctx)
	spec.Changed = changes.Paths()
	leaves := kit.Leaves(args, nil)
	for _, path := range spec.Changed {
		disk, isImage := strings.CutSuffix(path, ".image")
		ofNewDisk := isImage && changes.Has(disk)
		if readOnce(leaves[path]) && !ofNewDisk {
			lifecycle.Infof(ctx, "%s is read at creation only, so this change touches nothing. "+
				"To rebuild the VM for it, use the replaceOnChanges option", path)
		}
	}
	return spec
}

// Import reads a VM by its id or name.
func (VM) Import(ctx context.Context, cloud *opennebula.Cloud, _ VMArgs, given storedVM) (*foundVM, error) {
	leaves := importable(reflect.TypeFor[VMArgs](), "")
	seen, err := cloud.Import(ctx, given.ID, input.SortedKeys(leaves))
	if seen == nil {
		return nil, err
	}
	inputs, all := imported(leaves, seen)
	return &foundVM{ID: strconv.Itoa(seen.ID), Inputs: inputs, State: newVMState(all, seen.Outcome)}, nil
}

// Refresh reads what is declared.
func (VM) Refresh(ctx context.Context, cloud *opennebula.Cloud, args VMArgs, old storedVM) (*foundVM, error) {
	spec := args.checkedSpec(ctx)
	seen, err := cloud.Read(ctx, spec, old.State.outcome(old.Record))
	if seen == nil {
		return nil, err
	}
	inputs := args.observe(spec, seen)
	return &foundVM{ID: strconv.Itoa(seen.ID), Inputs: inputs, State: newVMState(inputs, seen.Outcome)}, nil
}

// Delete terminates the VM, from whatever state it is in.
func (VM) Delete(ctx context.Context, cloud *opennebula.Cloud, old storedVM) error {
	return cloud.Destroy(ctx, old.State.outcome(old.Record), old.State.Policy())
}

// outcome is the state as the driver takes it.
func (s VMState) outcome(record opennebula.Record) opennebula.Outcome {
	borrowed := map[string]string{}
	for target, disk := range s.Disks {
		if disk.DiskID != nil {
			borrowed[target] = *disk.DiskID
		}
	}
	return opennebula.Outcome{
		ID: s.VMID, Addresses: s.Addresses, IPv4: s.IPv4Address, IPv6: s.IPv6Address,
		KeptVolumes: s.KeptVolumes, Pending: s.PendingChanges, Record: record, Borrowed: borrowed,
	}
}

func newVMState(args VMArgs, o opennebula.Outcome) VMState {
	kept := map[string]string{}
	maps.Copy(kept, o.KeptVolumes)
	return VMState{
		VMArgs: args, VMID: o.ID, Status: string(o.Status), CurrentHost: o.Host, IPv4Address: o.IPv4, IPv6Address: o.IPv6,
		Addresses: o.Addresses, MACAddresses: o.MACs, KeptVolumes: kept, PendingChanges: append([]string{}, o.Pending...),
		Private: kit.Remember(o.Record),
	}
}
