package access

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	kinds "github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object/access"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/plain"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Group is the virt:proxmox:Group resource.
type Group struct {
	plain.Resource[GroupArgs, GroupState]
}

// NewGroup returns the resource.
func NewGroup() Group { return Group{plain.Resource[GroupArgs, GroupState]{Kind: kinds.Group}} }

// About names and documents the resource.
func (Group) About() kit.About {
	return kit.About{Module: platform.Module, Name: "Group", Doc: "A group of users. Each User lists the groups that it is in.\n\n" +
		"One that already exists is never adopted. Import it by its name."}
}

// GroupArgs is a Group's inputs.
type GroupArgs struct {
	Name *string `pulumi:"name,optional" inId:"true" match:"[A-Za-z0-9._-]+" hint:"A group's name has letters, digits and ._-" doc:"The group's name. A change replaces it. Default, at creation only: the resource's name, made safe."`
	GroupSettings
}

// Annotate documents the inputs.
func (a *GroupArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// GroupState is a Group's outputs.
type GroupState struct {
	Name string `pulumi:"name" doc:"The group's name."`
	GroupSettings
	kit.Private
}

// Annotate documents the outputs.
func (s *GroupState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// GroupSettings are the inputs that are outputs too.
type GroupSettings struct {
	Comment *string `pulumi:"comment,optional" pve:"comment" codec:"text" max:"2048" doc:"Any text. Default: none."`
}
