package mapping

import (
	"context"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	kinds "github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object/mapping"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/plain"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// PCI is the virt:proxmox:PciMapping resource.
type PCI struct {
	plain.Resource[PCIArgs, PCIState]
}

// NewPCI returns the resource.
func NewPCI() PCI { return PCI{plain.Resource[PCIArgs, PCIState]{Kind: kinds.PCI, HidesNewName: true}} }

// About names and documents the resource.
func (PCI) About() kit.About {
	return kit.About{Module: platform.Module, Name: "PciMapping", Doc: "A name for a PCI device on each node, which a token may give to a VM. The rest is filled in from the node's hardware. It is not deleted while a VM has it.\n\n" +
		"One that already exists is never adopted. Import it by its name."}
}

// PCIArgs is a PciMapping's inputs.
type PCIArgs struct {
	Name *string `pulumi:"name,optional" inId:"true" match:"[A-Za-z][A-Za-z0-9_-]+" hint:"A mapping's name has letters, digits and _-, and starts with a letter" doc:"The mapping's name. A change replaces it. Default, at creation only: the resource's name, made safe."`
	PCISettings
}

// Annotate documents the inputs.
func (a *PCIArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// PCIState is a PciMapping's outputs.
type PCIState struct {
	Name string `pulumi:"name" doc:"The mapping's name."`
	PCISettings
	kit.Private
}

// Annotate documents the outputs.
func (s *PCIState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// PCISettings are the inputs that are outputs too.
type PCISettings struct {
	Devices       PCIDevices `pulumi:"devices" doc:"The devices, keyed by node."`
	LiveMigration *bool      `pulumi:"liveMigration,optional" pve:"live-migration-capable" default:"0" doc:"Tell Proxmox that the devices can migrate with a running VM. Default: false."`
	Description   *string    `pulumi:"description,optional" pve:"description" codec:"line" max:"1024" doc:"A line of text. Default: none."`
}

// PCIDevice is what the mapping stands for on one node.
type PCIDevice struct {
	ID    *string  `pulumi:"id,optional" match:"[0-9A-Fa-f]{4}:[0-9A-Fa-f]{4}" hint:"Write the vendor and the device as lspci -nn or lsusb shows them, such as 10de:2204" doc:"The vendor and the device, such as 10de:2204. Without paths it stands for every such device of the node."`
	Paths []string `pulumi:"paths,optional" match:"(([0-9A-Fa-f]{4,}:)?[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}(\\.[0-9A-Fa-f])?;?)+" hint:"Write an address as lspci -D shows it, such as 0000:01:00.0" doc:"Addresses such as 0000:01:00.0, or 0000:01:00 for all functions. A VM gets the first that is free."`
}

// Annotate names the type.
func (b *PCIDevice) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "PciMappingDevice", "What the mapping stands for on one node.")
}

// PCIDevices is a [plain.Whole].
type PCIDevices map[string]PCIDevice

// Encode returns the devices for the driver.
func (all PCIDevices) Encode() string {
	return encode(all, func(d PCIDevice) kinds.Devices {
		var paths []string
		for _, path := range d.Paths {
			paths = append(paths, fullAddress(path))
		}
		return kinds.Devices{ID: kit.Value(d.ID), Paths: paths}
	})
}

// Decode is the reverse of Encode.
func (PCIDevices) Decode(text string) plain.Whole {
	return PCIDevices(decode(text, func(d kinds.Devices) PCIDevice { return PCIDevice{ID: kit.Optional(d.ID), Paths: d.Paths} }))
}

// Same compares two encoded maps.
func (PCIDevices) Same(declared, observed string) bool { return kinds.SameDevices(declared, observed) }

// Validate asks for a device on at least one node.
func (r PCI) Validate(ctx context.Context, args PCIArgs, problems *input.Problems) {
	r.Resource.Validate(ctx, args, problems)
	validateDevices(ctx, args.Devices.Encode(), "id or paths", problems)
}

// fullAddress adds the domain that lspci leaves out.
func fullAddress(path string) string {
	if strings.Count(path, ":") == 1 {
		path = "0000:" + path
	}
	return strings.ToLower(path)
}
