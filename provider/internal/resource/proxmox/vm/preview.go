package vm

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"

	p "github.com/pulumi/pulumi-go-provider"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
)

// previewCreate returns what is known of a VM before it exists.
func previewCreate(call *kit.Call, args Args, spec *qemu.Spec) State {
	state := State{Settings: args.Settings, CurrentNode: spec.Node}
	// These gain what the template and the server add to them.
	call.OutputsUnknown("disks", "nics", "cloudInit", "efiDisk", "tpm", "ha", "smbios")
	if spec.Node != "" {
		call.OutputsKnown("currentNode")
	}
	if !call.Unknown.Covers("name") {
		state.Name = cmp.Or(args.Name, &spec.DefaultName)
		call.OutputsKnown("name")
	}
	// The first NIC's static address is the VM's, whatever else the guest reports.
	first := Settings{NICs: map[string]NIC{"net0": args.NICs["net0"]}}.staticAddresses()
	state.IPv4Address = first.Primary(false, "")
	if state.IPv4Address != "" {
		call.OutputsKnown("ipv4Address")
	}
	state.IPv6Address = first.Primary(true, "")
	if state.IPv6Address != "" {
		call.OutputsKnown("ipv6Address")
	}
	return state
}

// previewUpdate returns the outputs after an update. Those that it does not affect stay known, because other resources hang on them.
func previewUpdate(call *kit.Call, old State, args Args, changes kit.Changes, forecast *qemu.Forecast) State {
	state := old
	changes = old.withAbsentDevices(call, args, changes)
	state.previewSettings(call, args, changes)
	state.previewUndeclared(call, args, forecast)
	if forecast == nil {
		call.OutputsUnknown("currentNode", "status", "ipv4Address", "ipv6Address", "addresses", "macAddresses", "volumes", "pendingChanges")
		return state
	}
	state.CurrentNode = forecast.Node
	state.Node = &forecast.Node
	state.Status = string(forecast.Power)
	migrates := forecast.Node != old.CurrentNode
	if (migrates && args.Node == nil) || call.AnyUnknown(placementPaths...) {
		call.OutputsUnknown("currentNode", "node")
	}
	if call.AnyUnknown("powerState") {
		call.OutputsUnknown("status")
	}
	if forecast.PendingChanges || len(call.Unknown) > 0 {
		call.OutputsUnknown("pendingChanges")
	}
	for _, slot := range forecast.Changed {
		if strings.HasPrefix(slot, "net") {
			call.OutputsUnknown("macAddresses." + slot)
			continue
		}
		call.OutputsUnknown("volumes." + slot)
		_, comesBack := old.KeptVolumes[slot]
		leaves := changes["disks."+slot] == p.Delete || slices.Contains(args.absentSlots(), slot)
		if comesBack || leaves || (migrates && len(old.KeptVolumes) > 0) {
			call.OutputsUnknown("keptVolumes")
		}
	}
	state.previewAddresses(call, old, changes, forecast)
	return state
}

// previewSettings gives each changed setting its declared value, or marks it unknown.
func (s *State) previewSettings(call *kit.Call, args Args, changes kit.Changes) {
	declared := attribute.All(args.Settings, call.Empty)
	before := attribute.All(s.Settings, nil)
	for _, path := range changes.Paths() {
		switch a := declared[path]; {
		case path == "vmId":
		case a.Exists() && !a.IsObject() && changes[kit.Parent(path)] != p.Add:
			kit.SetLeaf(s, path, a.Value)
		case changes[path] == p.Delete && before[path].Exists() && before[path].IsLocal():
			kit.SetLeaf(s, path, reflect.Value{})
		case !changes.Has(kit.Parent(path)):
			call.OutputsUnknown(path) // We know neither what a dropped input goes back to, nor what the server adds to a new device.
		}
	}
}

// announceInputs adds to a preview what the plan cannot know.
func announceInputs(ctx context.Context, call *kit.Call, args Args, changes kit.Changes, vmid int) {
	if changes.Paths().Touches("clone") && !args.rebuilds() {
		lifecycle.Infof(ctx, "leave the VM as it is for the new clone, which is read at creation only. "+
			"To get fresh disks from it, set rebuild: auto")
	}
	if changes.Paths().Touches("restore") && changes["restore"] != p.Delete {
		lifecycle.Infof(ctx, "restore nothing, since restore is read at creation only and never overwrites a VM. "+
			"To replace this VM with one from the backup, add restore to the replaceOnChanges option")
	}
	if call.Unknown.Covers("vmId") {
		lifecycle.Warnf(ctx, "vmId is not known until the update runs. If it is not %d, the VM is replaced, and its disks go with it", vmid)
	}
	neverRestart := input.Paths{"vmId", "clone", "restore", "cloudInit", "description", "tags", "pool", "firewall", "safetyBackup", "disks.*.image"}
	unknown := slices.DeleteFunc(slices.Clone(call.Unknown), neverRestart.Covers)
	if len(unknown) > 0 {
		slices.Sort(unknown)
		for i, path := range unknown {
			unknown[i] = call.InputPath(path)
		}
		lifecycle.Warnf(ctx, "not known until the update runs: %s. A change there may take more steps, a restart among them", strings.Join(unknown, ", "))
	}
}
