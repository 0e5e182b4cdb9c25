package opennebula

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/opennebula"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/config"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// VM is the resource virt:opennebula:Vm.
type VM struct{ kit.Base[VMArgs, VMState] }

// Annotate names the resource.
func (r *VM) Annotate(a infer.Annotator) {
	kit.Name(a, r, module, "Vm", "A virtual machine on OpenNebula, from scratch or from a template. Only what is declared is managed, "+
		"and no change replaces it. Import it by id or by name.")
}

// Check reports every mistake that shows without the server.
func (*VM) Check(ctx context.Context, req infer.CheckRequest) (infer.CheckResponse[VMArgs], error) {
	return kit.Check(ctx, req, func(args VMArgs, problems *input.Problems) { args.validate(ctx, problems) })
}

func (s VMState) outcome() (opennebula.Outcome, error) {
	record, err := kit.Recall[opennebula.Record](s.Private)
	borrowed := map[string]string{}
	for target, disk := range s.Disks {
		if disk.DiskID != nil {
			borrowed[target] = *disk.DiskID
		}
	}
	return opennebula.Outcome{
		ID: s.VMID, Addresses: s.Addresses, IPv4: s.IPv4Address, IPv6: s.IPv6Address,
		KeptVolumes: s.KeptVolumes, Pending: s.PendingChanges, Record: record, Borrowed: borrowed,
	}, err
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

// vmChanges compares inputs by meaning.
func vmChanges(call *kit.Call, state VMState, record opennebula.Record, args VMArgs) kit.Changes {
	// State cannot tell an empty list from none, but the record can.
	var empty input.Paths
	for slot := range state.NICs {
		if path := input.JoinPath("nics", slot, "securityGroups"); record.Owns(path) || call.Empty.Covers(path) {
			empty = append(empty, path)
		}
	}
	before, after := kit.Leaves(state.VMArgs, empty), kit.Leaves(args, call.Empty)
	// A key in another letter case is the same key.
	for path, leaf := range after {
		for old, other := range before {
			if old != path && address(leaf) != "" && address(other) == address(leaf) && other.Field.Key == leaf.Field.Key {
				delete(before, old)
				before[path] = other
			}
		}
	}
	changes := kit.Compare(call, before, after)
	maps.DeleteFunc(changes, func(path string, kind p.DiffKind) bool {
		switch {
		case call.Unknown.Covers(path):
			return false
		case kind == p.Update:
			return sameMeaning(before[path], after[path])
		case kind == p.Add && after[path].Value.Kind() == reflect.Slice && after[path].Value.Len() == 0:
			return !strings.HasSuffix(path, "securityGroups")
		case kind == p.Add:
			// After an import the origin is unknown, which is no difference.
			return record.Imported && readOnce(after[path])
		}
		return record.Imported && !record.Owns(path) && !isLifecycle(path)
	})
	return changes
}

func isLifecycle(path string) bool {
	return slices.ContainsFunc(kit.Fields(reflect.TypeFor[kit.Lifecycle[Platform]]()), func(f kit.Field) bool { return f.Key == path })
}

func sameMeaning(a, b kit.Leaf) bool {
	if a.Value.Kind() == reflect.String {
		if strings.HasSuffix(a.Path, "Data") {
			return cloudinit.CleanText(a.Value.String()) == cloudinit.CleanText(b.Value.String())
		}
		return strings.ReplaceAll(a.Value.String(), "\r\n", "\n") == strings.ReplaceAll(b.Value.String(), "\r\n", "\n")
	}
	x, _ := a.Value.Interface().([]string)
	y, _ := b.Value.Interface().([]string)
	switch a.Field.Key {
	case "sshKeys":
		x, _ = cloudinit.ParseSSHKeys(x)
		y, _ = cloudinit.ParseSSHKeys(y)
		return slices.Equal(x, y)
	case "securityGroups":
		return slices.Equal(slices.Compact(slices.Sorted(slices.Values(x))), slices.Compact(slices.Sorted(slices.Values(y))))
	}
	return kit.Same(a, b)
}

// Diff never contacts the server, and never asks for a replacement.
func (*VM) Diff(ctx context.Context, req infer.DiffRequest[VMArgs, VMState]) (p.DiffResponse, error) {
	prior, err := req.State.outcome()
	changes := vmChanges(kit.CallOf(ctx), req.State, prior.Record, req.Inputs)
	if req.State.Status == string(lifecycle.Stopped) {
		for _, path := range req.State.PendingChanges {
			changes[path] = p.Update
		}
	}
	resp := changes.Response()
	resp.HasChanges = resp.HasChanges || prior.Record.Unfinished
	// For replaceOnChanges: two VMs can share neither a Disk nor an address.
	for _, leaf := range kit.Leaves(req.State.VMArgs, nil) {
		resp.DeleteBeforeReplace = resp.DeleteBeforeReplace || leaf.Field.Key == "diskId" || leaf.Field.Key == "ipv4"
	}
	for _, nic := range req.Inputs.NICs {
		for _, leased := range req.State.Addresses {
			resp.DeleteBeforeReplace = resp.DeleteBeforeReplace || slices.Contains(leased, kit.Value(nic.IPv4))
		}
	}
	return resp, err
}

func connect(ctx context.Context, args VMArgs) (*opennebula.Cloud, opennebula.Spec, error) {
	cloud, err := config.Cloud(ctx)
	return cloud, args.spec(ctx, new(input.Problems)), err
}

// Create makes the VM. From the moment that it exists, a failure returns its state.
func (*VM) Create(ctx context.Context, req infer.CreateRequest[VMArgs]) (resp infer.CreateResponse[VMState], err error) {
	cloud, spec, err := connect(ctx, req.Inputs)
	if err != nil {
		return resp, err
	}
	replacement, err := replacementOf(ctx, VMState.outcome)
	if err != nil {
		return resp, err
	}
	outcome, err := cloud.Create(ctx, spec, replacement, req.DryRun)
	if outcome == nil {
		return infer.CreateResponse[VMState]{Output: VMState{VMArgs: req.Inputs}}, err
	}
	return infer.CreateResponse[VMState]{ID: strconv.Itoa(outcome.ID), Output: newVMState(req.Inputs, *outcome)}, kit.Partial(err)
}

// Update changes the VM in place, or finishes what an earlier run began.
func (*VM) Update(ctx context.Context, req infer.UpdateRequest[VMArgs, VMState]) (resp infer.UpdateResponse[VMState], err error) {
	call := kit.CallOf(ctx)
	prior, err := req.State.outcome()
	if err != nil {
		return resp, err
	}
	cloud, spec, err := connect(ctx, req.Inputs)
	if err != nil {
		return resp, err
	}
	changes := vmChanges(call, req.State, prior.Record, req.Inputs)
	spec.Changed = changes.Paths()
	leaves := kit.Leaves(req.Inputs, nil)
	for _, path := range spec.Changed {
		if _, newDisk := changes[strings.TrimSuffix(path, ".image")]; readOnce(leaves[path]) && (!newDisk || !strings.HasSuffix(path, ".image")) {
			lifecycle.Infof(ctx, "%s is read at creation only, so this change touches nothing. "+
				"To rebuild the VM for it, use the replaceOnChanges option", path)
		}
	}
	outcome, err := cloud.Update(ctx, spec, prior, req.DryRun)
	if outcome == nil {
		return resp, err
	}
	call.OutputsUnknown(outcome.Open...)
	return infer.UpdateResponse[VMState]{Output: newVMState(req.Inputs, *outcome)}, kit.Partial(err)
}

// Read refreshes what is declared, or imports.
func (*VM) Read(ctx context.Context, req infer.ReadRequest[VMArgs, VMState]) (resp infer.ReadResponse[VMArgs, VMState], err error) {
	prior, err := req.State.outcome()
	if err != nil {
		return resp, err
	}
	cloud, spec, err := connect(ctx, req.Inputs)
	if err != nil {
		return resp, err
	}
	var seen *opennebula.Observed
	var inputs, state VMArgs
	if req.State.Record == "" {
		leaves := importable(reflect.TypeFor[VMArgs](), "")
		seen, err = cloud.Import(ctx, req.ID, input.SortedKeys(leaves))
		if seen != nil {
			inputs, state = imported(leaves, seen)
		}
	} else if seen, err = cloud.Read(ctx, spec, prior); seen != nil {
		inputs = req.Inputs.observe(spec, seen)
		state = inputs
	}
	if seen == nil {
		return resp, err
	}
	return infer.ReadResponse[VMArgs, VMState]{ID: strconv.Itoa(seen.ID), Inputs: inputs, State: newVMState(state, seen.Outcome)}, nil
}

// Delete terminates the VM, from whatever state it is in.
func (*VM) Delete(ctx context.Context, req infer.DeleteRequest[VMState]) (resp infer.DeleteResponse, err error) {
	prior, err := req.State.outcome()
	if err != nil {
		return resp, err
	}
	cloud, err := config.Cloud(ctx)
	if err != nil {
		return resp, err
	}
	return resp, cloud.Destroy(ctx, prior, req.State.Policy())
}
