package access

import (
	"context"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	kinds "github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object/access"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/plain"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Role is the virt:proxmox:Role resource.
type Role struct {
	plain.Resource[RoleArgs, RoleState]
}

// NewRole returns the resource.
func NewRole() Role { return Role{plain.Resource[RoleArgs, RoleState]{Kind: kinds.Role}} }

// About names and documents the resource.
func (Role) About() kit.About {
	return kit.About{Module: platform.Module, Name: "Role", Doc: "A set of privileges, which an Acl gives on a path. It is not deleted while a grant has it.\n\n" +
		"One that already exists is never adopted. Import it by its name."}
}

// RoleArgs is a Role's inputs.
type RoleArgs struct {
	Name *string `pulumi:"name,optional" inId:"true" match:"[A-Za-z0-9._-]+" hint:"A role's name has letters, digits and ._-" doc:"The role's name. A change replaces it. Default, at creation only: the resource's name, made safe."`
	RoleSettings
}

// Annotate documents the inputs.
func (a *RoleArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// RoleState is a Role's outputs.
type RoleState struct {
	Name string `pulumi:"name" doc:"The role's name."`
	RoleSettings
	kit.Private
}

// Annotate documents the outputs.
func (s *RoleState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// RoleSettings are the inputs that are outputs too.
type RoleSettings struct {
	Privileges []string `pulumi:"privileges,optional" pve:"privs" codec:"commas" match:"[A-Za-z.]+" hint:"List each privilege by itself, such as VM.Audit" doc:"All of its privileges, such as VM.Audit. Default: none."`
}

// Validate refuses the names that Proxmox keeps for itself.
func (r Role) Validate(ctx context.Context, args RoleArgs, problems *input.Problems) {
	r.Resource.Validate(ctx, args, problems)
	name := kit.Value(args.Name)
	if strings.HasPrefix(strings.ToUpper(name), "PVE") || name == "Administrator" || name == "NoAccess" {
		problems.Addf("name", "Administrator, NoAccess and all that begin with PVE are Proxmox's own roles. Use another name, or give %s in an Acl as it is", name)
	}
}
