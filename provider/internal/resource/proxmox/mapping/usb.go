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

// USB is the virt:proxmox:UsbMapping resource.
type USB struct {
	plain.Resource[USBArgs, USBState]
}

// NewUSB returns the resource.
func NewUSB() USB { return USB{plain.Resource[USBArgs, USBState]{Kind: kinds.USB, HidesNewName: true}} }

// About names and documents the resource.
func (USB) About() kit.About {
	return kit.About{Module: platform.Module, Name: "UsbMapping", Doc: "A name for a USB device on each node, which a token may give to a VM. It is not deleted while a VM has it.\n\n" +
		"One that already exists is never adopted. Import it by its name."}
}

// USBArgs is a UsbMapping's inputs.
type USBArgs struct {
	Name *string `pulumi:"name,optional" inId:"true" match:"[A-Za-z][A-Za-z0-9_-]+" hint:"A mapping's name has letters, digits and _-, and starts with a letter" doc:"The mapping's name. A change replaces it. Default, at creation only: the resource's name, made safe."`
	USBSettings
}

// Annotate documents the inputs.
func (a *USBArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// USBState is a UsbMapping's outputs.
type USBState struct {
	Name string `pulumi:"name" doc:"The mapping's name."`
	USBSettings
	kit.Private
}

// Annotate documents the outputs.
func (s *USBState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// USBSettings are the inputs that are outputs too.
type USBSettings struct {
	Devices     USBDevices `pulumi:"devices" doc:"The devices, keyed by node."`
	Description *string    `pulumi:"description,optional" pve:"description" codec:"line" max:"1024" doc:"A line of text. Default: none."`
}

// USBDevice is what the mapping stands for on one node.
type USBDevice struct {
	ID   *string `pulumi:"id,optional" match:"[0-9A-Fa-f]{4}:[0-9A-Fa-f]{4}" hint:"Write the vendor and the device as lspci -nn or lsusb shows them, such as 10de:2204" doc:"The vendor and the product, such as 1d6b:0104. Without port it is found at any."`
	Port *string `pulumi:"port,optional" match:"[0-9]+-[0-9]+(\\.[0-9]+)*" hint:"Write the bus and the port, such as 1-2.3" doc:"A port such as 1-2.3. Without id, that is filled in from what is plugged in there."`
}

// Annotate names the type.
func (b *USBDevice) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "UsbMappingDevice", "What the mapping stands for on one node.")
}

// USBDevices is a [plain.Whole].
type USBDevices map[string]USBDevice

// Encode returns the devices for the driver.
func (all USBDevices) Encode() string {
	return encode(all, func(d USBDevice) kinds.Devices {
		return kinds.Devices{ID: kit.Value(d.ID), Paths: strings.Fields(kit.Value(d.Port))}
	})
}

// Decode is the reverse of Encode.
func (USBDevices) Decode(text string) plain.Whole {
	return USBDevices(decode(text, func(d kinds.Devices) USBDevice {
		return USBDevice{ID: kit.Optional(d.ID), Port: kit.Optional(strings.Join(d.Paths, ""))}
	}))
}

// Same compares two encoded maps.
func (USBDevices) Same(declared, observed string) bool { return kinds.SameDevices(declared, observed) }

// Validate asks for a device on at least one node.
func (r USB) Validate(ctx context.Context, args USBArgs, problems *input.Problems) {
	r.Resource.Validate(ctx, args, problems)
	validateDevices(ctx, args.Devices.Encode(), "id or port", problems)
}
