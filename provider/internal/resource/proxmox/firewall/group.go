package firewall

import (
	"context"
	"fmt"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	kinds "github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object/firewall"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/plain"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Group is the virt:proxmox:SecurityGroup resource.
type Group struct {
	plain.Resource[GroupArgs, GroupState]
}

// NewGroup returns the resource.
func NewGroup() Group {
	return Group{plain.Resource[GroupArgs, GroupState]{Kind: kinds.Group, Naming: plain.Naming{LowerCase: true}}}
}

// About names and documents the resource.
func (Group) About() kit.About {
	return kit.About{Module: platform.Module, Name: "SecurityGroup", Doc: "A list of rules that other rules take in by its name, as `securityGroup`. It is not deleted while a rule names it.\n\n" +
		"One that already exists is never adopted. Import it by its name."}
}

// GroupArgs is a SecurityGroup's inputs.
type GroupArgs struct {
	Name *string `pulumi:"name,optional" inId:"true" match:"[a-z][a-z0-9_-]{1,17}" hint:"A group's name has 2 to 18 letters, digits and _-, starts with a letter, and is in lower case, since Proxmox stores it so" doc:"The group's name. A change replaces it. Default, at creation only: the resource's name, made safe."`
	GroupSettings
}

// Annotate documents the inputs.
func (a *GroupArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// GroupState is a SecurityGroup's outputs.
type GroupState struct {
	Name string `pulumi:"name" doc:"The group's name, for a rule's securityGroup."`
	GroupSettings
	kit.Private
}

// Annotate documents the outputs.
func (s *GroupState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// GroupSettings are the inputs that are outputs too.
type GroupSettings struct {
	Rules   Rules   `pulumi:"rules,optional" doc:"All of its rules, in order. They take no securityGroup and no nic. Default: none."`
	Comment *string `pulumi:"comment,optional" pve:"comment" codec:"line" max:"1024" doc:"A line of text. Default: none."`
}

// Validate finds what the server would refuse, or drop without a word, in the middle of an update.
func (r Group) Validate(ctx context.Context, args GroupArgs, problems *input.Problems) {
	r.Resource.Validate(ctx, args, problems)
	args.Rules.validate(problems)
	for i, rule := range args.Rules {
		if rule.SecurityGroup != nil {
			problems.Addf(fmt.Sprintf("rules[%d].securityGroup", i), "a security group cannot take in another. Name both where they are used")
		}
		if rule.NIC != nil {
			problems.Addf(fmt.Sprintf("rules[%d].nic", i), "the rules of a security group have no NIC. Give it to the rule that names the group")
		}
	}
}
