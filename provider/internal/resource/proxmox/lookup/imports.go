package lookup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// GetGuestImports is the function virt:proxmox:getGuestImports.
type GetGuestImports struct{}

// Annotate names the function.
func (g *GetGuestImports) Annotate(a infer.Annotator) {
	kit.Name(a, g, platform.Module, "getGuestImports", "Lists the VMs, templates and containers that match every given argument, as `pulumi import --file` takes them. "+
		"It leaves out the VMs that hold Disks, and those that are unfinished.")
}

// GetGuestImportsArgs are the arguments of getGuestImports.
type GetGuestImportsArgs struct {
	Tags       []string `pulumi:"tags,optional" doc:"Only those with all of these tags."`
	Pool       *string  `pulumi:"pool,optional" doc:"Only those in this pool."`
	Node       *string  `pulumi:"node,optional" doc:"Only those on this node."`
	IsTemplate *bool    `pulumi:"isTemplate,optional" doc:"Only templates, or only the others."`
}

// Annotate documents the arguments.
func (args *GetGuestImportsArgs) Annotate(a infer.Annotator) { kit.Describe(a, args) }

// GuestImport is an element of getGuestImports' result.
type GuestImport struct {
	Type string `pulumi:"type" doc:"virt:proxmox:Vm or virt:proxmox:Container."`
	Name string `pulumi:"name" doc:"A name for the resource: the guest's own, with its VMID if others have that name too."`
	ID   string `pulumi:"id" doc:"The VMID."`
}

// Annotate names the type.
func (g *GuestImport) Annotate(a infer.Annotator) {
	kit.Name(a, g, platform.Module, "GuestImport", "A guest to import.")
}

// GetGuestImportsResult is what getGuestImports returns.
type GetGuestImportsResult struct {
	Resources []GuestImport `pulumi:"resources" doc:"The VMs and then the containers, by VMID."`
}

// Annotate documents the result.
func (r *GetGuestImportsResult) Annotate(a infer.Annotator) { kit.Describe(a, r) }

// Invoke lists them.
func (*GetGuestImports) Invoke(ctx context.Context, req infer.FunctionRequest[GetGuestImportsArgs]) (infer.FunctionResponse[GetGuestImportsResult], error) {
	return answer(ctx, func(pve *proxmox.Drivers) (GetGuestImportsResult, error) {
		args := GetVMsArgs{Tags: req.Input.Tags, Pool: req.Input.Pool, Node: req.Input.Node, IsTemplate: req.Input.IsTemplate, Unfinished: new(false)}
		vms, err := args.list(ctx, pve.Guests)
		if err != nil {
			return GetGuestImportsResult{}, err
		}
		vms = slices.DeleteFunc(vms, func(vm VMSummary) bool { return slices.Contains(vm.Tags, qemu.HolderTag) })
		containers, err := args.list(ctx, pve.ContainerGuests)
		imports := append(importsOf("virt:proxmox:Vm", vms), importsOf("virt:proxmox:Container", containers)...)
		tellNamesakesApart(imports)
		return GetGuestImportsResult{imports}, err
	})
}

func importsOf(token string, guests []VMSummary) []GuestImport {
	return describeAll(guests, func(guest VMSummary) GuestImport {
		return GuestImport{Type: token, Name: cmp.Or(guest.Name, fmt.Sprint("guest-", guest.VMID)), ID: strconv.Itoa(guest.VMID)}
	})
}

func tellNamesakesApart(imports []GuestImport) {
	counts := map[string]int{}
	for _, entry := range imports {
		counts[strings.ToLower(entry.Name)]++
	}
	for i, entry := range imports {
		if counts[strings.ToLower(entry.Name)] > 1 {
			imports[i].Name += "-" + entry.ID
		}
	}
}
