// Package lookup has the functions that read from a Proxmox cluster, such as getVm.
package lookup

import (
	"cmp"
	"context"
	"fmt"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/config"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/vm"
)

// answer runs a look-up on the provider's cluster.
func answer[O any](ctx context.Context, ask func(*proxmox.Drivers) (O, error)) (resp infer.FunctionResponse[O], err error) {
	pve, err := config.ProxmoxDrivers(ctx)
	if err == nil {
		resp.Output, err = ask(pve)
	}
	return resp, err
}

// describeAll maps a list, to one that is never nil: a result's lists are required.
func describeAll[T, O any](list []T, describe func(T) O) []O {
	out := make([]O, len(list))
	for i, element := range list {
		out[i] = describe(element)
	}
	return out
}

func trimmed(text *string) string { return input.Trim(kit.Value(text)) }

// VMSummary is what every look-up says about a VM or a container.
type VMSummary struct {
	VMID        int      `pulumi:"vmId" doc:"The VMID."`
	Name        string   `pulumi:"name" doc:"Its name."`
	CurrentNode string   `pulumi:"currentNode" doc:"The node that it is on."`
	Status      string   `pulumi:"status" doc:"running or stopped. getVm also tells paused, and a list has unknown if the node does not answer."`
	IsTemplate  bool     `pulumi:"isTemplate" doc:"Whether it is a template."`
	Tags        []string `pulumi:"tags" doc:"Its tags."`
	Pool        string   `pulumi:"pool" doc:"The pool that it is in, or empty."`
	Lock        string   `pulumi:"lock" doc:"The operation that has locked it, such as backup, or empty."`
	Unfinished  bool     `pulumi:"unfinished" doc:"Whether a run is still creating it, or was killed while it did."`
}

// GetVM is the function virt:proxmox:getVm.
type GetVM struct{}

// Annotate names the function.
func (g *GetVM) Annotate(a infer.Annotator) {
	kit.Name(a, g, platform.Module, "getVm", "Looks up one VM or template by VMID or name. It fails if there is none, or several.")
}

// GetVMArgs are the arguments of getVm.
type GetVMArgs struct {
	VMID *int    `pulumi:"vmId,optional" doc:"The VMID. Give this or name."`
	Name *string `pulumi:"name,optional" doc:"The name, in any letter case. Give this or vmId."`
}

// Annotate documents the arguments.
func (args *GetVMArgs) Annotate(a infer.Annotator) { kit.Describe(a, args) }

// GetVMResult is what getVm returns.
type GetVMResult struct {
	VMSummary
	Description  string              `pulumi:"description" doc:"Its notes."`
	Cores        int                 `pulumi:"cores" doc:"Its cores per socket."`
	Sockets      int                 `pulumi:"sockets" doc:"Its CPU sockets."`
	Memory       string              `pulumi:"memory" doc:"Its memory, such as 4G."`
	IPv4Address  string              `pulumi:"ipv4Address" doc:"Its IPv4 address, static or reported by its agent, or empty."`
	IPv6Address  string              `pulumi:"ipv6Address" doc:"Its IPv6 address, or empty."`
	Addresses    map[string][]string `pulumi:"addresses" doc:"All its known IP addresses, by NIC slot."`
	MACAddresses map[string]string   `pulumi:"macAddresses" doc:"Its MAC addresses, by NIC slot."`
	Volumes      map[string]string   `pulumi:"volumes" doc:"The volume of each disk and of the cloud-init drive, by slot."`
}

// Annotate documents the result.
func (r *GetVMResult) Annotate(a infer.Annotator) { kit.Describe(a, r) }

// Invoke looks it up.
func (*GetVM) Invoke(ctx context.Context, req infer.FunctionRequest[GetVMArgs]) (infer.FunctionResponse[GetVMResult], error) {
	return answer(ctx, func(pve *proxmox.Drivers) (GetVMResult, error) {
		vmid, err := req.Input.find(ctx, pve.Guests, "getVm")
		if err != nil {
			return GetVMResult{}, err
		}
		outcome, err := pve.VMs.Inspect(ctx, vmid)
		if err != nil {
			return GetVMResult{}, err
		}
		s := vm.Observe(outcome)
		return GetVMResult{
			VMSummary:   summaryOf(outcome.Outcome, s.Tags),
			Description: attribute.StoredText(kit.Value(s.Description)), Cores: cmp.Or(kit.Value(s.Cores), 1), Sockets: cmp.Or(kit.Value(s.Sockets), 1),
			Memory: cmp.Or(kit.Value(s.Memory), "512M"), IPv4Address: s.IPv4Address, IPv6Address: s.IPv6Address,
			Addresses: s.Addresses, MACAddresses: s.MACAddresses, Volumes: s.Volumes,
		}, nil
	})
}

// GetVMs is the function virt:proxmox:getVms.
type GetVMs struct{}

// Annotate names the function.
func (g *GetVMs) Annotate(a infer.Annotator) {
	kit.Name(a, g, platform.Module, "getVms", "Lists the VMs and templates that match every given argument.")
}

// GetVMsArgs are the arguments of getVms.
type GetVMsArgs struct {
	Name       *string  `pulumi:"name,optional" doc:"Only those with this name, in any letter case."`
	Tags       []string `pulumi:"tags,optional" doc:"Only those with all of these tags."`
	Pool       *string  `pulumi:"pool,optional" doc:"Only those in this pool."`
	Node       *string  `pulumi:"node,optional" doc:"Only those on this node."`
	IsTemplate *bool    `pulumi:"isTemplate,optional" doc:"Only templates, or only the others."`
	Unfinished *bool    `pulumi:"unfinished,optional" doc:"Only those that a run is still creating or was killed while it did, or only the others."`
}

// Annotate documents the arguments.
func (args *GetVMsArgs) Annotate(a infer.Annotator) { kit.Describe(a, args) }

// FoundVM is an element of getVms' result.
type FoundVM struct{ VMSummary }

// Annotate names the type.
func (v *FoundVM) Annotate(a infer.Annotator) {
	kit.Name(a, v, platform.Module, "VmSummary", "A VM or template that getVms found.")
}

// GetVMsResult is what getVms returns.
type GetVMsResult struct {
	VMs []FoundVM `pulumi:"vms" doc:"The matches, by VMID."`
}

// Annotate documents the result.
func (r *GetVMsResult) Annotate(a infer.Annotator) { kit.Describe(a, r) }

// Invoke lists them.
func (*GetVMs) Invoke(ctx context.Context, req infer.FunctionRequest[GetVMsArgs]) (infer.FunctionResponse[GetVMsResult], error) {
	return answer(ctx, func(pve *proxmox.Drivers) (GetVMsResult, error) {
		found, err := req.Input.list(ctx, pve.Guests)
		return GetVMsResult{describeAll(found, func(s VMSummary) FoundVM { return FoundVM{s} })}, err
	})
}

// find returns the VMID that the arguments of a function name.
func (args GetVMArgs) find(ctx context.Context, guests *guest.Manager, function string) (int, error) {
	switch vmid, name := kit.Value(args.VMID), trimmed(args.Name); {
	case (args.VMID == nil) == (name == ""):
		return 0, fmt.Errorf("%s needs either vmId or name", function)
	case name != "":
		return guests.VMIDOf(ctx, name)
	case vmid < cluster.MinVMID || vmid > cluster.MaxVMID:
		return 0, fmt.Errorf("vmId: must be from %d to %d, not %d", cluster.MinVMID, cluster.MaxVMID, vmid)
	default:
		return vmid, nil
	}
}

func summaryOf(outcome guest.Outcome, tags []string) VMSummary {
	seen := outcome.Guest
	return VMSummary{
		VMID: seen.VMID, Name: seen.Name(), CurrentNode: seen.Node, Status: string(seen.Power), IsTemplate: seen.IsTemplate(),
		Tags: append([]string{}, tags...), Pool: outcome.Pool, Lock: seen.Lock(), Unfinished: seen.Unfinished(),
	}
}

// list returns the guests that the arguments select.
func (args GetVMsArgs) list(ctx context.Context, guests *guest.Manager) ([]VMSummary, error) {
	matches, err := guests.Find(ctx, guest.Query{
		Name: trimmed(args.Name), Node: trimmed(args.Node), Pool: trimmed(args.Pool),
		Tags: describeAll(args.Tags, input.Trim), Template: args.IsTemplate, Unfinished: args.Unfinished,
	})
	return describeAll(matches, func(m guest.Match) VMSummary {
		return VMSummary{
			VMID: m.VMID, Name: m.Name, CurrentNode: m.Node, Status: m.Status, IsTemplate: m.Template,
			Tags: append([]string{}, m.Tags...), Pool: m.Pool, Lock: m.Lock, Unfinished: m.Unfinished,
		}
	}), err
}
