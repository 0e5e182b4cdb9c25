package common

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"

	p "github.com/pulumi/pulumi-go-provider"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// PreviewCreate makes a state that has the declared settings say what is known of the guest before it exists.
func (s State) PreviewCreate(call *kit.Call, spec *guest.Spec) {
	args := s.View()
	s.CurrentNode = spec.Node
	if spec.Node != "" {
		call.OutputsKnown("currentNode")
	}
	if !call.Unknown.Covers("name") {
		kit.SetLeaf(s.Settings, "name", reflect.ValueOf(cmp.Or(args.text("name"), spec.DefaultName)))
		call.OutputsKnown("name")
	}
	// The first NIC's static address is the guest's, whatever else it reports.
	first := lifecycle.Addresses{"net0": args.staticAddresses()["net0"]}
	s.IPv4Address, s.IPv6Address = first.Primary(false, ""), first.Primary(true, "")
	if s.IPv4Address != "" {
		call.OutputsKnown("ipv4Address")
	}
	if s.IPv6Address != "" {
		call.OutputsKnown("ipv6Address")
	}
}

// PreviewUpdate makes a copy of the old state that after an update. The outputs that it does not affect stay known, because other resources hang on them.
func (s State) PreviewUpdate(call *kit.Call, old Stored, args View, changes kit.Changes, forecast *guest.Forecast) {
	changes = old.withAbsentDevices(call, args, changes)
	s.previewSettings(call, args, changes)
	if forecast == nil || slices.ContainsFunc(call.Unknown, args.Kind.decidesOnDevices) {
		call.OutputsUnknown("undeclared")
	} else {
		args.CloudInitSlot = forecast.CloudInitSlot
		s.Undeclared = args.undeclared(forecast.Slots)
	}
	if forecast == nil {
		call.OutputsUnknown("currentNode", "status", "ipv4Address", "ipv6Address", "addresses", "macAddresses", "volumes", "pendingChanges")
		return
	}
	s.CurrentNode = forecast.Node
	s.Node = &forecast.Node
	s.Status = string(forecast.Power)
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
	s.previewAddresses(call, old, changes, forecast)
}

// previewSettings gives each changed setting its declared value, or marks it unknown.
func (s State) previewSettings(call *kit.Call, args View, changes kit.Changes) {
	declared := args.All
	before := s.View().All
	for _, path := range changes.Paths() {
		switch a := declared[path]; {
		case path == "vmId":
		case a.Exists() && !a.IsObject() && changes[kit.Parent(path)] != p.Add:
			kit.SetLeaf(s.Settings, path, a.Value)
		case changes[path] == p.Delete && before[path].Exists() && before[path].IsLocal():
			kit.SetLeaf(s.Settings, path, reflect.Value{})
		case !changes.Has(kit.Parent(path)):
			call.OutputsUnknown(path) // We know neither what a dropped input goes back to, nor what the server adds to a new device.
		}
	}
}

// AnnounceInputs adds to a preview what the plan cannot know. quiet lists the kind's own inputs that never restart a guest.
func (s Stored) AnnounceInputs(ctx context.Context, changes kit.Changes, quiet ...string) {
	call, noun := kit.CallOf(ctx), s.Kind.Noun
	if changes.Paths().Touches("restore") && changes["restore"] != p.Delete {
		lifecycle.Infof(ctx, "restore nothing, since restore is read at creation only and never overwrites a %s. "+
			"To replace this %[1]s with one from the backup, add restore to the replaceOnChanges option", noun)
	}
	if call.Unknown.Covers("vmId") {
		lifecycle.Warnf(ctx, "vmId is not known until the update runs. If it is not %d, the %s is replaced, and its disks go with it", s.VMID, noun)
	}
	neverRestart := slices.Concat(input.Paths{"vmId", "description", "tags", "pool", "firewall", "safetyBackup"}, s.Kind.Origins, quiet)
	unknown := slices.DeleteFunc(slices.Clone(call.Unknown), neverRestart.Covers)
	if len(unknown) > 0 {
		slices.Sort(unknown)
		for i, path := range unknown {
			unknown[i] = call.InputPath(path)
		}
		lifecycle.Warnf(ctx, "not known until the update runs: %s. A change there may take more steps, a restart among them", strings.Join(unknown, ", "))
	}
}
