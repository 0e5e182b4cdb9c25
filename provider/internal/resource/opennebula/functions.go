package opennebula

import (
	"context"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/opennebula"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/config"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// LookupArgs are the arguments of every look-up.
type LookupArgs struct {
	Name string `pulumi:"name" doc:"The name or id to look for. Where owners share a name, that of the provider's user wins; VMs of one name need an id."`
}

// Annotate documents the arguments.
func (args *LookupArgs) Annotate(a infer.Annotator) { kit.Describe(a, args) }

type lookup = infer.FunctionRequest[LookupArgs]

func find(ctx context.Context, req lookup, by func(*opennebula.Cloud, context.Context, string) (opennebula.Found, error)) (opennebula.Found, error) {
	cloud, err := config.Cloud(ctx)
	if err != nil {
		return opennebula.Found{}, err
	}
	return by(cloud, ctx, req.Input.Name)
}

// GetVM is the function virt:opennebula:getVm.
type GetVM struct{}

// Annotate names the function.
func (g *GetVM) Annotate(a infer.Annotator) {
	kit.Name(a, g, module, "getVm", "Looks up a VM by name or id.")
}

// GetVMResult is what getVm returns.
type GetVMResult struct {
	VMID         int                 `pulumi:"vmId" doc:"The VM's id."`
	Name         string              `pulumi:"name" doc:"The VM's name."`
	Owner        string              `pulumi:"owner" doc:"The name of its owner."`
	Status       string              `pulumi:"status" doc:"running, stopped or paused."`
	CurrentHost  string              `pulumi:"currentHost" doc:"The name of the host that it is on, or empty."`
	CPU          float64             `pulumi:"cpu" doc:"The share of host CPUs that is reserved."`
	VCPU         int                 `pulumi:"vcpu" doc:"The number of CPUs that the guest sees."`
	Memory       string              `pulumi:"memory" doc:"The memory, such as 2G."`
	IPv4Address  string              `pulumi:"ipv4Address" doc:"Its first IPv4 address, or empty."`
	IPv6Address  string              `pulumi:"ipv6Address" doc:"Its first IPv6 address, or empty."`
	Addresses    map[string][]string `pulumi:"addresses" doc:"Its addresses by NIC."`
	MACAddresses map[string]string   `pulumi:"macAddresses" doc:"Its MAC addresses by NIC."`
	Tags         map[string]string   `pulumi:"tags" doc:"Its free attributes."`
	Unfinished   bool                `pulumi:"unfinished" doc:"Whether a killed run left it half made."`
}

// Annotate documents the result.
func (r *GetVMResult) Annotate(a infer.Annotator) { kit.Describe(a, r) }

// Invoke looks it up.
func (*GetVM) Invoke(ctx context.Context, req lookup) (infer.FunctionResponse[GetVMResult], error) {
	f, err := find(ctx, req, (*opennebula.Cloud).FindVM)
	return infer.FunctionResponse[GetVMResult]{Output: GetVMResult{
		VMID: f.ID, Name: f.Name, Owner: f.Owner, Status: string(f.VM.Status), CurrentHost: f.VM.Host,
		CPU: f.CPU, VCPU: f.VCPU, Memory: f.Size.String(), IPv4Address: f.VM.IPv4, IPv6Address: f.VM.IPv6,
		Addresses: f.VM.Addresses, MACAddresses: f.VM.MACs, Tags: f.Tags, Unfinished: f.Unfinished,
	}}, err
}

// GetTemplate is the function virt:opennebula:getTemplate.
type GetTemplate struct{}

// Annotate names the function.
func (g *GetTemplate) Annotate(a infer.Annotator) {
	kit.Name(a, g, module, "getTemplate", "Looks up a VM template by name or id.")
}

// GetTemplateResult is what getTemplate returns.
type GetTemplateResult struct {
	TemplateID int     `pulumi:"templateId" doc:"The template's id."`
	Name       string  `pulumi:"name" doc:"The template's name."`
	Owner      string  `pulumi:"owner" doc:"The name of its owner."`
	CPU        float64 `pulumi:"cpu" doc:"The share of host CPUs that it reserves."`
	VCPU       int     `pulumi:"vcpu" doc:"The number of CPUs that a guest sees."`
	Memory     string  `pulumi:"memory" doc:"The memory, such as 2G."`
}

// Annotate documents the result.
func (r *GetTemplateResult) Annotate(a infer.Annotator) { kit.Describe(a, r) }

// Invoke looks it up.
func (*GetTemplate) Invoke(ctx context.Context, req lookup) (infer.FunctionResponse[GetTemplateResult], error) {
	f, err := find(ctx, req, (*opennebula.Cloud).FindTemplate)
	return infer.FunctionResponse[GetTemplateResult]{Output: GetTemplateResult{
		TemplateID: f.ID, Name: f.Name, Owner: f.Owner, CPU: f.CPU, VCPU: f.VCPU,
		Memory: f.Size.String(),
	}}, err
}

// GetImage is the function virt:opennebula:getImage.
type GetImage struct{}

// Annotate names the function.
func (g *GetImage) Annotate(a infer.Annotator) {
	kit.Name(a, g, module, "getImage", "Looks up an image by name or id.")
}

// GetImageResult is what getImage returns.
type GetImageResult struct {
	ImageID    int    `pulumi:"imageId" doc:"The image's id."`
	Name       string `pulumi:"name" doc:"The image's name."`
	Owner      string `pulumi:"owner" doc:"The name of its owner."`
	Datastore  string `pulumi:"datastore" doc:"The name of its datastore."`
	Size       string `pulumi:"size" doc:"Its size, such as 2G."`
	Type       string `pulumi:"type" doc:"What it holds, such as os, cdrom or datablock."`
	State      string `pulumi:"state" doc:"Its state, such as ready, used or error."`
	Persistent bool   `pulumi:"persistent" doc:"Whether a VM writes to it, and not to a copy."`
}

// Annotate documents the result.
func (r *GetImageResult) Annotate(a infer.Annotator) { kit.Describe(a, r) }

// Invoke looks it up.
func (*GetImage) Invoke(ctx context.Context, req lookup) (infer.FunctionResponse[GetImageResult], error) {
	f, err := find(ctx, req, (*opennebula.Cloud).FindImage)
	return infer.FunctionResponse[GetImageResult]{Output: GetImageResult{
		ImageID: f.ID, Name: f.Name, Owner: f.Owner, Datastore: f.Datastore, Size: f.Size.String(),
		Type: f.Type, State: f.State, Persistent: f.Persistent,
	}}, err
}

// GetNetwork is the function virt:opennebula:getNetwork.
type GetNetwork struct{}

// Annotate names the function.
func (g *GetNetwork) Annotate(a infer.Annotator) {
	kit.Name(a, g, module, "getNetwork", "Looks up a virtual network by name or id.")
}

// GetNetworkResult is what getNetwork returns.
type GetNetworkResult struct {
	NetworkID  int    `pulumi:"networkId" doc:"The network's id."`
	Name       string `pulumi:"name" doc:"The network's name."`
	Owner      string `pulumi:"owner" doc:"The name of its owner."`
	Bridge     string `pulumi:"bridge" doc:"Its bridge on the hosts."`
	Gateway    string `pulumi:"gateway" doc:"Its IPv4 gateway, or empty."`
	UsedLeases int    `pulumi:"usedLeases" doc:"The number of its addresses that are in use."`
}

// Annotate documents the result.
func (r *GetNetworkResult) Annotate(a infer.Annotator) { kit.Describe(a, r) }

// Invoke looks it up.
func (*GetNetwork) Invoke(ctx context.Context, req lookup) (infer.FunctionResponse[GetNetworkResult], error) {
	f, err := find(ctx, req, (*opennebula.Cloud).FindNetwork)
	return infer.FunctionResponse[GetNetworkResult]{Output: GetNetworkResult{
		NetworkID: f.ID, Name: f.Name, Owner: f.Owner, Bridge: f.Bridge, Gateway: f.Gateway,
		UsedLeases: f.UsedLeases,
	}}, err
}

// GetDatastore is the function virt:opennebula:getDatastore.
type GetDatastore struct{}

// Annotate names the function.
func (g *GetDatastore) Annotate(a infer.Annotator) {
	kit.Name(a, g, module, "getDatastore", "Looks up a datastore by name or id.")
}

// GetDatastoreResult is what getDatastore returns.
type GetDatastoreResult struct {
	DatastoreID int    `pulumi:"datastoreId" doc:"The datastore's id."`
	Name        string `pulumi:"name" doc:"The datastore's name."`
	Type        string `pulumi:"type" doc:"image, system, file or backup."`
	Size        string `pulumi:"size" doc:"Its capacity, such as 2T."`
	Free        string `pulumi:"free" doc:"Its free space, such as 512G."`
}

// Annotate documents the result.
func (r *GetDatastoreResult) Annotate(a infer.Annotator) { kit.Describe(a, r) }

// Invoke looks it up.
func (*GetDatastore) Invoke(ctx context.Context, req lookup) (infer.FunctionResponse[GetDatastoreResult], error) {
	f, err := find(ctx, req, (*opennebula.Cloud).FindDatastore)
	return infer.FunctionResponse[GetDatastoreResult]{Output: GetDatastoreResult{
		DatastoreID: f.ID, Name: f.Name, Type: f.Type, Size: f.Size.String(), Free: f.Free.String(),
	}}, err
}
