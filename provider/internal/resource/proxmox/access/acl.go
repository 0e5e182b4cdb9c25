package access

import (
	"context"
	"slices"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	kinds "github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object/access"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/plain"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// ACL is the virt:proxmox:Acl resource.
type ACL struct {
	plain.Resource[ACLArgs, ACLState]
}

// NewACL returns the resource.
func NewACL() ACL {
	return ACL{plain.Resource[ACLArgs, ACLState]{Kind: kinds.ACL, Naming: grantNaming}}
}

// About names and documents the resource.
func (ACL) About() kit.About {
	return kit.About{Module: platform.Module, Name: "Acl", Doc: "One grant: a role on a path, for a user, a group or a token. A change of any of those replaces it.\n\n" +
		"On a path, a grant takes the place of what is inherited from above. So one that would leave this run's own login with less is refused.\n\n" +
		"One that already exists is never adopted. Import it as `/vms|ci@pve|PVEAuditor`."}
}

// ACLArgs is an Acl's inputs.
type ACLArgs struct {
	Path  string  `pulumi:"path" inId:"true" match:"/*((access|mapping|nodes|pool|sdn|storage)(/+[A-Za-z0-9._-]+)*|vms(/+[1-9][0-9]{2,})?)?/*" hint:"A path is / or begins with /access, /mapping, /nodes, /pool, /sdn, /storage or /vms, such as /vms/100" doc:"Where it applies, such as /, /vms/100, /pool/dev or /storage/local."`
	Role  string  `pulumi:"role" inId:"true" match:"[A-Za-z0-9._-]+" hint:"Name one role" doc:"The role that it gives."`
	User  *string `pulumi:"user,optional" inId:"true" match:"[^\\s:/]+@[A-Za-z][A-Za-z0-9._-]+" hint:"Write a user with its realm, such as ci@pve" doc:"The user who gets it. Give one of user, group and token."`
	Group *string `pulumi:"group,optional" inId:"true" match:"[A-Za-z0-9._-]+" hint:"Name one group" doc:"The group that gets it."`
	Token *string `pulumi:"token,optional" inId:"true" match:"[^\\s:/]+@[A-Za-z][A-Za-z0-9._-]+![A-Za-z][A-Za-z0-9._-]+" hint:"Give a token's id without its secret, such as ci@pve!deploy. An ApiToken has that as tokenId" doc:"The token that gets it, such as ci@pve!deploy: an ApiToken's tokenId."`
	ACLSettings
}

// Annotate documents the inputs.
func (a *ACLArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// ACLState is an Acl's outputs.
type ACLState struct {
	Path  string  `pulumi:"path" doc:"Where it applies."`
	Role  string  `pulumi:"role" doc:"The role that it gives."`
	User  *string `pulumi:"user,optional" doc:"The user who has it."`
	Group *string `pulumi:"group,optional" doc:"The group that has it."`
	Token *string `pulumi:"token,optional" doc:"The token that has it."`
	ACLSettings
	kit.Private
}

// Annotate documents the outputs.
func (s *ACLState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// ACLSettings are the inputs that are outputs too.
type ACLSettings struct {
	Propagate *bool `pulumi:"propagate,optional" pve:"propagate" default:"1" doc:"Whether it applies below the path too. Default: true."`
}

var grantNaming = plain.Naming{
	Join: func(parts map[string]string) string {
		return kinds.Grant{Path: kinds.NormalPath(parts["path"]), Subject: parts["user"] + parts["group"] + parts["token"], Role: parts["role"]}.String()
	},
	Split: func(name string) (map[string]string, error) {
		grant, err := kinds.ParseGrant(name)
		return map[string]string{"path": grant.Path, "role": grant.Role, grant.SubjectKind(): grant.Subject}, err
	},
}

// Validate asks for exactly one subject.
func (r ACL) Validate(ctx context.Context, args ACLArgs, problems *input.Problems) {
	r.Resource.Validate(ctx, args, problems)
	given := slices.DeleteFunc([]*string{args.User, args.Group, args.Token}, func(subject *string) bool { return subject == nil })
	if len(given) > 1 || (len(given) == 0 && !kit.CallOf(ctx).AnyUnknown("user", "group", "token")) {
		problems.Addf("user", "an Acl is one grant. Give exactly one of user, group and token")
	}
}
