package firewall

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	kinds "github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object/firewall"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/plain"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Alias is the virt:proxmox:FirewallAlias resource.
type Alias struct {
	plain.Resource[AliasArgs, AliasState]
}

// NewAlias returns the resource.
func NewAlias() Alias { return Alias{plain.Resource[AliasArgs, AliasState]{Kind: kinds.Alias}} }

// About names and documents the resource.
func (Alias) About() kit.About {
	return kit.About{Module: platform.Module, Name: "FirewallAlias", Doc: "A name for an address or a network, which a rule takes as its source or destination. It is not deleted while a rule or an IpSet names it.\n\n" +
		"One that already exists is never adopted. Import it by its name."}
}

// AliasArgs is a FirewallAlias's inputs.
type AliasArgs struct {
	Name *string `pulumi:"name,optional" inId:"true" match:"[A-Za-z][A-Za-z0-9_-]{1,63}" hint:"An alias has 2 to 64 letters, digits and _-, and starts with a letter" doc:"The alias's name. A change replaces it. Default, at creation only: the resource's name, made safe."`
	AliasSettings
}

// Annotate documents the inputs.
func (a *AliasArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// AliasState is a FirewallAlias's outputs.
type AliasState struct {
	Name string `pulumi:"name" doc:"The alias's name."`
	AliasSettings
	kit.Private
}

// Annotate documents the outputs.
func (s *AliasState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// AliasSettings are the inputs that are outputs too.
type AliasSettings struct {
	Address string  `pulumi:"address" pve:"cidr" codec:"network" doc:"An address such as 10.0.0.5, or a network such as 10.0.0.0/24."`
	Comment *string `pulumi:"comment,optional" pve:"comment" codec:"line" max:"1024" doc:"A line of text. Default: none."`
}
