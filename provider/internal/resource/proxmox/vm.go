package proxmox

import (
	"context"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/config"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// VM is the virt:proxmox:Vm resource.
type VM struct{ kit.Base[VMArgs, VMState] }

// Annotate names and documents the resource.
func (r *VM) Annotate(a infer.Annotator) {
	kit.Name(a, r, platform.Module, "Vm", "A QEMU virtual machine on Proxmox VE, blank or cloned.\n\n"+
		"Only what is declared is managed, down to one option of one device. Dropping an input that the provider applied "+
		"goes back to the template's value, or the default. Only a changed `vmId` replaces the VM.\n\n"+
		"Import it by VMID: `120`, `pve1/120` or `pve1/qemu/120`.")
}

// Check reports every mistake that shows without a server.
func (*VM) Check(ctx context.Context, req infer.CheckRequest) (infer.CheckResponse[VMArgs], error) {
	return kit.Check(ctx, req, func(args VMArgs, problems *input.Problems) {
		args.validate(kit.CallOf(ctx), problems)
		if pve, err := config.ProxmoxDrivers(ctx); err == nil && args.VMID != nil {
			pve.Cluster.Program.NamedVMIDs.Add(*args.VMID)
		}
	})
}

// Diff compares by meaning, and replaces only for a changed VMID.
func (*VM) Diff(ctx context.Context, req infer.DiffRequest[VMArgs, VMState]) (infer.DiffResponse, error) {
	record, err := kit.Recall[qemu.Record](req.State.Private)
	if err != nil {
		return infer.DiffResponse{}, err
	}
	if pve, err := config.ProxmoxDrivers(ctx); err == nil {
		pve.Cluster.Program.NoteGuest(record.VMID, record.UUID)
	}
	call := kit.CallOf(ctx)
	resp := req.State.changes(call, req.Inputs, record).Response()
	resp.HasChanges = resp.HasChanges || record.Unfinished
	resp.DeleteBeforeReplace = req.State.collides(call, req.Inputs)
	return resp, nil
}

// Create allocates the VM and converges it. Whatever exists after a failure is kept in state.
func (*VM) Create(ctx context.Context, req infer.CreateRequest[VMArgs]) (resp infer.CreateResponse[VMState], err error) {
	pve, err := config.ProxmoxDrivers(ctx)
	if err != nil {
		return resp, err
	}
	call := kit.CallOf(ctx)
	spec := req.Inputs.spec(call)
	if req.DryRun {
		replaced, err := replacedVM(ctx)
		if err != nil {
			return resp, err
		}
		resp.Output = previewCreate(call, req.Inputs, spec)
		return resp, pve.VMs.PreviewCreate(ctx, spec, replaced)
	}
	outcome, err := pve.VMs.Create(ctx, spec)
	if outcome.Record.VMID == 0 {
		return resp, err
	}
	resp.ID, resp.Output = strconv.Itoa(outcome.Record.VMID), stateAfter(outcome, spec, req.Inputs, VMState{})
	return resp, kit.Partial(err)
}

// replacedVM returns the VM that a create replaces, or nil.
func replacedVM(ctx context.Context) (*qemu.Replacement, error) {
	old, replacement, err := kit.ReplacedBy[VMState](ctx)
	if replacement == nil || err != nil {
		return nil, err
	}
	record, err := kit.Recall[qemu.Record](old.Private)
	if err != nil {
		return nil, err
	}
	spec, err := destroySpec(ctx, old)
	return &qemu.Replacement{Spec: spec, Record: record, Rehearsal: replacement.Rehearsal, DeleteIsNext: replacement.DeleteIsNext}, err
}

// destroySpec is what a destroy needs of the program: how to power off, and which values of the VM's identity it chose.
func destroySpec(ctx context.Context, state VMState) (*qemu.Spec, error) {
	inputs, err := kit.StoredInputs[VMArgs](ctx)
	return &qemu.Spec{Spec: guest.Spec{Policy: state.Policy(), Settings: inputs.spec(&kit.Call{}).Settings}}, err
}

// Update converges the VM, and finishes a create that did not.
func (*VM) Update(ctx context.Context, req infer.UpdateRequest[VMArgs, VMState]) (resp infer.UpdateResponse[VMState], err error) {
	pve, record, err := open(ctx, req.State.Private)
	if err != nil {
		return resp, err
	}
	call := kit.CallOf(ctx)
	if record.Creating {
		call.Ignored = nil // The option ignores changes, and these have yet to get their first value.
	}
	changes := req.State.changes(call, req.Inputs, record)
	spec := req.Inputs.spec(call)
	spec.Changed = changes.Paths()
	if req.DryRun {
		forecast, err := pve.VMs.PreviewUpdate(ctx, spec, record)
		announceInputs(ctx, call, changes, record.VMID)
		resp.Output = previewUpdate(call, req.State, req.Inputs, changes, forecast)
		return resp, err
	}
	outcome, err := pve.VMs.Update(ctx, spec, record)
	if outcome.VM == nil && (outcome.Record.VMID == 0 || outcome.Record.VMID == record.VMID) {
		return resp, err
	}
	resp.Output = stateAfter(outcome, spec, req.Inputs, req.State)
	return resp, kit.Partial(err)
}

// announceInputs adds to a preview what the plan cannot know.
func announceInputs(ctx context.Context, call *kit.Call, changes kit.Changes, vmid int) {
	if changes.Paths().Touches("clone") {
		lifecycle.Infof(ctx, "leave the VM as it is for the new clone, which is read at creation only. "+
			"To rebuild it, add clone to the replaceOnChanges option")
	}
	if call.Unknown.Covers("vmId") {
		lifecycle.Warnf(ctx, "vmId is not known until the update runs. If it is not %d, the VM is replaced, and its disks go with it", vmid)
	}
	// These never restart, and what else is unknown cannot be planned.
	unknown := slices.DeleteFunc(slices.Clone(call.Unknown), input.Paths{"vmId", "clone", "cloudInit", "description", "tags", "pool", "firewall", "disks.*.image"}.Covers)
	if len(unknown) > 0 {
		slices.Sort(unknown)
		lifecycle.Warnf(ctx, "not known until the update runs: %s. A change there may take more steps, a restart among them", strings.Join(unknown, ", "))
	}
}

// stateAfter is the state after a create or update. A password counts as ours only once it is written.
func stateAfter(outcome qemu.Outcome, spec *qemu.Spec, args VMArgs, previous VMState) VMState {
	given := args.VMSettings
	if given.CloudInit != nil && given.CloudInit.Password != nil && !outcome.PasswordWritten && outcome.Record.Unfinished {
		ci := *given.CloudInit
		ci.Password, given.CloudInit = kit.Value(previous.CloudInit).Password, &ci
	}
	return newVMState(outcome, spec, given, previous)
}

// Read refreshes or imports the VM. It never waits for the guest.
func (*VM) Read(ctx context.Context, req infer.ReadRequest[VMArgs, VMState]) (resp infer.ReadResponse[VMArgs, VMState], err error) {
	pve, record, err := open(ctx, req.State.Private)
	if err != nil {
		return resp, err
	}
	spec, importing := req.Inputs.spec(kit.CallOf(ctx)), record.VMID == 0
	var outcome qemu.Outcome
	if !importing {
		outcome, err = pve.VMs.Refresh(ctx, spec, record)
	} else if record.VMID, err = guest.ParseImportID(req.ID); err == nil {
		outcome, err = pve.VMs.Import(ctx, record.VMID)
	}
	if err != nil || outcome.VM == nil {
		return resp, err
	}
	given := req.State.VMSettings
	if importing {
		given = VMSettings{}
	}
	// A key that the program has come to declare without an update is read from now on.
	for key, value := range req.Inputs.ExtraConfig {
		if _, ok := given.ExtraConfig[key]; !ok {
			kit.SetLeaf(&given, input.JoinPath("extraConfig", key), reflect.ValueOf(value))
		}
	}
	resp.ID, resp.Inputs, resp.State = strconv.Itoa(record.VMID), req.Inputs, newVMState(outcome, spec, given, req.State)
	if importing {
		resp.Inputs = resp.State.importedInputs()
	}
	return resp, nil
}

// Delete destroys the VM from any state, with its volumes.
func (*VM) Delete(ctx context.Context, req infer.DeleteRequest[VMState]) (infer.DeleteResponse, error) {
	pve, record, err := open(ctx, req.State.Private)
	if err != nil {
		return infer.DeleteResponse{}, err
	}
	spec, err := destroySpec(ctx, req.State)
	if err == nil {
		err = pve.VMs.Destroy(ctx, spec, record)
	}
	return infer.DeleteResponse{}, err
}

// open returns the cluster, and the record of a Vm or of a Disk's holder.
func open(ctx context.Context, private kit.Private) (*proxmox.Drivers, qemu.Record, error) {
	record, err := kit.Recall[qemu.Record](private)
	if err != nil {
		return nil, record, err
	}
	pve, err := config.ProxmoxDrivers(ctx)
	return pve, record, err
}
