package lookup

import (
	"cmp"
	"context"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/container"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// GetContainer is the function virt:proxmox:getContainer.
type GetContainer struct{}

// Annotate names the function.
func (g *GetContainer) Annotate(a infer.Annotator) {
	kit.Name(a, g, platform.Module, "getContainer", "Looks up one container or its template by VMID or name. It fails if there is none, or several.")
}

// GetContainerResult is what getContainer returns.
type GetContainerResult struct {
	VMSummary
	Description  string              `pulumi:"description" doc:"Its notes."`
	Unprivileged bool                `pulumi:"unprivileged" doc:"Whether it is unprivileged."`
	Cores        int                 `pulumi:"cores" doc:"The cores that it may use, or 0 for all."`
	Memory       string              `pulumi:"memory" doc:"Its memory, such as 1G."`
	IPv4Address  string              `pulumi:"ipv4Address" doc:"Its IPv4 address, or empty."`
	IPv6Address  string              `pulumi:"ipv6Address" doc:"Its IPv6 address, or empty."`
	Addresses    map[string][]string `pulumi:"addresses" doc:"All its known IP addresses, by NIC slot."`
	MACAddresses map[string]string   `pulumi:"macAddresses" doc:"Its MAC addresses, by NIC slot."`
	Volumes      map[string]string   `pulumi:"volumes" doc:"Its root volume and the volume of each mount point, by slot."`
}

// Annotate documents the result.
func (r *GetContainerResult) Annotate(a infer.Annotator) { kit.Describe(a, r) }

// Invoke looks it up.
func (*GetContainer) Invoke(ctx context.Context, req infer.FunctionRequest[GetVMArgs]) (infer.FunctionResponse[GetContainerResult], error) {
	return answer(ctx, func(pve *proxmox.Drivers) (GetContainerResult, error) {
		vmid, err := req.Input.find(ctx, pve.ContainerGuests, "getContainer")
		if err != nil {
			return GetContainerResult{}, err
		}
		outcome, err := pve.Containers.Inspect(ctx, vmid)
		if err != nil {
			return GetContainerResult{}, err
		}
		s := container.Observe(outcome)
		return GetContainerResult{
			VMSummary: summaryOf(outcome.Outcome, s.Tags), Description: attribute.StoredText(kit.Value(s.Description)),
			Unprivileged: kit.Value(s.Unprivileged), Cores: kit.Value(s.Cores), Memory: cmp.Or(kit.Value(s.Memory), "512M"),
			IPv4Address: s.IPv4Address, IPv6Address: s.IPv6Address, Addresses: s.Addresses, MACAddresses: s.MACAddresses, Volumes: s.Volumes,
		}, nil
	})
}

// GetContainers is the function virt:proxmox:getContainers.
type GetContainers struct{}

// Annotate names the function.
func (g *GetContainers) Annotate(a infer.Annotator) {
	kit.Name(a, g, platform.Module, "getContainers", "Lists the containers and their templates that match every given argument.")
}

// FoundContainer is an element of getContainers' result.
type FoundContainer struct{ VMSummary }

// Annotate names the type.
func (c *FoundContainer) Annotate(a infer.Annotator) {
	kit.Name(a, c, platform.Module, "ContainerSummary", "A container or template that getContainers found.")
}

// GetContainersResult is what getContainers returns.
type GetContainersResult struct {
	Containers []FoundContainer `pulumi:"containers" doc:"The matches, by VMID."`
}

// Annotate documents the result.
func (r *GetContainersResult) Annotate(a infer.Annotator) { kit.Describe(a, r) }

// Invoke lists them.
func (*GetContainers) Invoke(ctx context.Context, req infer.FunctionRequest[GetVMsArgs]) (infer.FunctionResponse[GetContainersResult], error) {
	return answer(ctx, func(pve *proxmox.Drivers) (GetContainersResult, error) {
		found, err := req.Input.list(ctx, pve.ContainerGuests)
		return GetContainersResult{describeAll(found, func(s VMSummary) FoundContainer { return FoundContainer{s} })}, err
	})
}
