package vm

import (
	"context"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

var _ kit.Child = Resource{}

// PathInParent returns the input of a VmGroup that an input of its member comes from.
func (Resource) PathInParent(parent string, inputs property.Map, path string) string {
	if parent != groupName {
		return path
	}
	keys := input.SplitPath(path)
	given := kit.Marked(inputs, path)
	isStatic := given.IsString() && strings.Contains(given.AsString(), "/")
	switch {
	case path == "vmId":
		return "firstVmId"
	case (path == "node" || path == "nodes") && !inputs.Get("node").IsNull() && !inputs.Get("nodes").IsNull():
		return "nodes"
	case input.Paths{"nics.*.ipv4", "nics.*.ipv6"}.Covers(path) && isStatic:
		return keys[2] + "Addresses"
	case input.Paths{"disks.*.diskId"}.Covers(path):
		return "dataDisks"
	}
	return "vm." + path
}

// warnOfJointReplacement tells, in a preview, of a running VM that is replaced in the same run as another of its restart group.
func warnOfJointReplacement(ctx context.Context, pve *proxmox.Drivers, spec *qemu.Spec, replaced *predecessor) {
	if replaced == nil || replaced.Rehearsal || replaced.State.Status == string(lifecycle.Stopped) || spec.GroupKey() == "" {
		return
	}
	call := kit.CallOf(ctx)
	first := pve.Cluster.Program.Previewed.Replaced.SetIfNew(spec.GroupKey(), spec.Owner)
	if first == spec.Owner {
		return
	}
	remedy := "To roll a new clone or image through them one at a time, drop the replaceOnChanges option and set " +
		call.InputPath("rebuild") + ": auto (docs/rebuilds.md)"
	if spec.VMID != 0 && spec.VMID != replaced.Record.VMID {
		remedy = "To replace one at a time, run `pulumi up --target` for each"
	}
	lifecycle.Warnf(ctx, "%q and %q are both replaced, and go down together: replacements do not take turns in a restart group. %s",
		first[strings.LastIndex(first, "::")+2:], call.URN.Name(), remedy)
}
