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

// Directory is the virt:proxmox:DirectoryMapping resource.
type Directory struct {
	plain.Resource[DirectoryArgs, DirectoryState]
}

// NewDirectory returns the resource.
func NewDirectory() Directory {
	return Directory{plain.Resource[DirectoryArgs, DirectoryState]{Kind: kinds.Directory, HidesNewName: true}}
}

// About names and documents the resource.
func (Directory) About() kit.About {
	return kit.About{Module: platform.Module, Name: "DirectoryMapping", Doc: "A name for a directory on each node, which a VM can mount through virtiofs. It needs Proxmox VE 8.4. It is not deleted while a VM has it.\n\n" +
		"One that already exists is never adopted. Import it by its name."}
}

// DirectoryArgs is a DirectoryMapping's inputs.
type DirectoryArgs struct {
	Name *string `pulumi:"name,optional" inId:"true" match:"[A-Za-z][A-Za-z0-9_-]+" hint:"A mapping's name has letters, digits and _-, and starts with a letter" doc:"The mapping's name. A change replaces it. Default, at creation only: the resource's name, made safe."`
	DirectorySettings
}

// Annotate documents the inputs.
func (a *DirectoryArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// DirectoryState is a DirectoryMapping's outputs.
type DirectoryState struct {
	Name string `pulumi:"name" doc:"The mapping's name."`
	DirectorySettings
	kit.Private
}

// Annotate documents the outputs.
func (s *DirectoryState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// DirectorySettings are the inputs that are outputs too.
type DirectorySettings struct {
	Devices     DirectoryDevices `pulumi:"devices" doc:"The directories, keyed by node."`
	Description *string          `pulumi:"description,optional" pve:"description" codec:"line" max:"1024" doc:"A line of text. Default: none."`
}

// DirectoryDevice is what the mapping stands for on one node.
type DirectoryDevice struct {
	Path string `pulumi:"path" match:"/[^;,=()\\r\\n]*" hint:"Give an absolute path without any of ;,=()" doc:"The directory, which must exist."`
}

// Annotate names the type.
func (b *DirectoryDevice) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "DirectoryMappingDevice", "What the mapping stands for on one node.")
}

// DirectoryDevices is a [plain.Whole].
type DirectoryDevices map[string]DirectoryDevice

// Encode returns the devices for the driver.
func (all DirectoryDevices) Encode() string {
	return encode(all, func(d DirectoryDevice) kinds.Devices {
		return kinds.Devices{Paths: []string{d.Path}}
	})
}

// Decode is the reverse of Encode.
func (DirectoryDevices) Decode(text string) plain.Whole {
	return DirectoryDevices(decode(text, func(d kinds.Devices) DirectoryDevice { return DirectoryDevice{Path: strings.Join(d.Paths, "")} }))
}

// Same compares two encoded maps.
func (DirectoryDevices) Same(declared, observed string) bool {
	return kinds.SameDevices(declared, observed)
}

// Validate asks for a device on at least one node.
func (r Directory) Validate(ctx context.Context, args DirectoryArgs, problems *input.Problems) {
	r.Resource.Validate(ctx, args, problems)
	validateDevices(ctx, args.Devices.Encode(), "path", problems)
}
