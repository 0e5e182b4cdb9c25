// Package harule is the virt:proxmox:HaRule resource.
package harule

import (
	"context"
	"regexp"
	"slices"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	kinds "github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object/harule"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/plain"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Resource is the virt:proxmox:HaRule resource.
type Resource struct{ plain.Resource[Args, State] }

// New returns the resource.
func New() Resource { return Resource{plain.Resource[Args, State]{Kind: kinds.Kind}} }

// About names and documents the resource.
func (Resource) About() kit.About {
	return kit.About{Module: platform.Module, Name: "HaRule", Doc: "A rule that keeps guests together on one node, or apart, on Proxmox VE 9. Each guest needs `ha`, and no pinned `node`.\n\n" +
		"One that already exists is never adopted. Import it by its name."}
}

// Args is an HaRule's inputs.
type Args struct {
	Name *string `pulumi:"name,optional" inId:"true" match:"[A-Za-z][A-Za-z0-9_-]+" hint:"A rule's name has letters, digits and _-, and starts with a letter" doc:"The rule's name. A change replaces it. Default, at creation only: the resource's name, made safe."`
	Settings
}

// Annotate documents the inputs.
func (a *Args) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// State is an HaRule's outputs.
type State struct {
	Name string `pulumi:"name" doc:"The rule's name."`
	Settings
	kit.Private
}

// Annotate documents the outputs.
func (s *State) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// Settings are the inputs that are outputs too.
type Settings struct {
	VMIDs    []int    `pulumi:"vmIds" pve:"resources" codec:"commas" min:"100" max:"999999999" doc:"At least two VMs or containers."`
	Affinity Affinity `pulumi:"affinity" pve:"affinity" codec:"affinity" doc:"Where the HA manager keeps them."`
	Enabled  *bool    `pulumi:"enabled,optional" pve:"disable" codec:"not" default:"0" doc:"Whether the rule applies. Default: true."`
	Comment  *string  `pulumi:"comment,optional" pve:"comment" codec:"line" max:"1024" match:"[ -$&-~]*" hint:"Proxmox garbles a rule's comment unless it is one line of ASCII without %" doc:"A line of ASCII text, without %. Default: none."`
}

// Affinity is how an HA rule places its guests.
type Affinity string

// Values lists the choices.
func (Affinity) Values() []infer.EnumValue[Affinity] {
	return kit.Enum[Affinity]("together: All on one node.", "apart: Each on a node of its own.")
}

// Annotate names the enum.
func (e *Affinity) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "HaRuleAffinity", "How an HA rule places its guests.")
}

// guestsOwnRule matches the names of the rules that hold a guest's ha.nodes.
var guestsOwnRule = regexp.MustCompile(`pulumi-vm-\d+$`)

// Validate refuses the rules that the server calls invalid, without saying why.
func (r Resource) Validate(ctx context.Context, args Args, problems *input.Problems) {
	r.Resource.Validate(ctx, args, problems)
	if len(slices.Compact(slices.Sorted(slices.Values(args.VMIDs)))) < 2 {
		problems.Addf("vmIds", "a rule needs at least two guests. List more, or drop the rule")
	}
	if guestsOwnRule.MatchString(kit.Value(args.Name)) {
		problems.Addf("name", "is that of the rule for a guest's ha.nodes. Use another")
	}
}
