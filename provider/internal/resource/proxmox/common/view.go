package common

import (
	"context"
	"regexp"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// A Kind says how the inputs of one kind of guest differ from another's.
type Kind struct {
	cluster.Kind
	// Origins are the inputs that are read at creation only, and that the server does not tell afterwards.
	Origins input.Paths
	// Exclusive are the inputs whose value two guests cannot share.
	Exclusive input.Paths
	// NotExtra matches the keys that allocate, delete or are hidden, and so cannot be written as plain text and compared.
	NotExtra *regexp.Regexp
	// SlotExamples ends the advice on what absent may list.
	SlotExamples string
	// DevicePaths has every slot that absent may list, with the inputs that can declare it. See [DevicePathsOf].
	DevicePaths func() map[string]input.Paths
}

// A View is the settings of a guest of any kind, declared or stored.
type View struct {
	Inputs
	Kind *Kind
	// All has every attribute, by path.
	All map[string]attribute.Attribute
	// OwnNetwork is set if the guest does not take the addresses of its NICs from those.
	OwnNetwork bool
	// WantsCloudInit is set if a VM's settings ask for a cloud-init drive. CloudInitSlot is that of the one that it has, if that is known.
	WantsCloudInit bool
	CloudInitSlot  string
}

// text returns the value of a scalar, or "".
func (v View) text(keys ...string) string {
	if a := v.All[input.JoinPath("", keys...)]; a.Exists() {
		return attribute.Texts(a.Value)[0]
	}
	return ""
}

// nics lists the slots of the NICs.
func (v View) nics() (slots []string) {
	for _, a := range v.All {
		if a.IsDevice() && cluster.IsNIC(a.Device) {
			slots = append(slots, a.Device)
		}
	}
	return input.SortSlots(slots)
}

// Spec translates checked inputs for the driver. Each input with a pve tag, such as disks.scsi0.storage, becomes one of its Settings.
func (v View) Spec(call *kit.Call, vmid *int) guest.Spec {
	unmanaged := call.Unmanaged()
	spec := guest.Spec{
		Owner: string(call.URN), VMID: kit.Value(vmid), Policy: v.Policy(), Devices: map[string]guest.Device{},
		Unmanaged: unmanaged, Unknown: call.Unknown, HA: v.HA.spec(), Pool: kit.Value(v.Pool), SafetyBackup: v.safetyStorage(),
		Restore: v.Restore.spec(call), Firewall: firewallSpec(v.All, unmanaged),
	}
	if call.URN.IsValid() {
		spec.Scope = string(call.URN.Project()) + "/" + string(call.URN.Stack())
		spec.DefaultName = platform.DNSName(call.URN.Name())
	}
	if !unmanaged.Covers("node") && !unmanaged.Covers("nodes") {
		spec.Node, spec.Nodes = kit.Value(v.Node), v.Nodes
	}
	if unmanaged.Covers("powerState") {
		spec.Policy.Power = ""
	}
	if !unmanaged.Covers("isTemplate") {
		spec.Template = v.IsTemplate
	}
	if !unmanaged.Covers(guest.PathAbsent) {
		spec.Absent = v.absentSlots()
	}
	if v.Clone != nil || call.Unknown.Covers("clone") {
		spec.Clone = kit.Value(v.Clone).Spec()
	}
	for _, path := range input.SortedKeys(v.All) {
		switch a := v.All[path]; {
		case unmanaged.Covers(path):
		case a.IsDevice():
			spec.Devices[a.Device] = guest.Device{Path: path}
		case a.InConfig():
			setting, _ := a.Setting(false) // Check has refused what does not encode.
			spec.Settings = append(spec.Settings, setting)
		}
	}
	return spec
}

// DestroySpec is what a destroy needs of the program: how to power off and where to back up, which
// state has, and which values of the guest's identity it chose, which the stored inputs have.
func DestroySpec(ctx context.Context, state Inputs, inputs View) guest.Spec {
	return guest.Spec{Policy: state.Policy(), SafetyBackup: state.safetyStorageToDestroy(ctx), Settings: inputs.Spec(&kit.Call{}, nil).Settings}
}

// Leaving is what a destroy needs to know for the backup jobs that name the guest. vmid returns the input of that name.
func Leaving[Args any](ctx context.Context, vmid func(Args) *int) (*guest.Leaving, error) {
	former, err := kit.StoredInputs[Args](ctx)
	if err != nil {
		return nil, err
	}
	next, createIsNext, err := kit.NextInputs[Args](ctx)
	return &guest.Leaving{
		Owner: string(kit.CallOf(ctx).URN), ChoseVMID: vmid(former) != nil, CreateIsNext: createIsNext, NextVMID: kit.Value(vmid(next)),
	}, err
}

// NoteDeclared tells the later calls of the run what the program declares for a guest.
func (in Inputs) NoteDeclared(ctx context.Context, vmid *int) {
	platform.IfConnected(ctx, func(pve *proxmox.Drivers) {
		in.noteSafetyStorage(ctx, pve)
		if vmid != nil {
			pve.Cluster.Program.NamedVMIDs.Add(*vmid)
		}
	})
}
