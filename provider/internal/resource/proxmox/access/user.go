// Package access has the resources User, Group, Role, Acl and ApiToken.
package access

import (
	"context"
	"strings"
	"unicode/utf8"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	kinds "github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object/access"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/plain"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// User is the virt:proxmox:User resource.
type User struct {
	plain.Resource[UserArgs, UserState]
}

// NewUser returns the resource.
func NewUser() User { return User{plain.Resource[UserArgs, UserState]{Kind: kinds.User}} }

// About names and documents the resource.
func (User) About() kit.About {
	return kit.About{Module: platform.Module, Name: "User", Doc: "A user. Its grants are Acl resources, and its tokens ApiToken resources.\n\n" +
		"One that already exists is never adopted. Import it by its name."}
}

// UserArgs is a User's inputs.
type UserArgs struct {
	Name string `pulumi:"name" inId:"true" max:"64" match:"[^\\s:/]+@[A-Za-z][A-Za-z0-9._-]+" hint:"Write a user with its realm, such as ci@pve" doc:"The user's name with its realm, such as ci@pve. A change replaces the user."`
	UserSettings
}

// Annotate documents the inputs.
func (a *UserArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// UserState is a User's outputs.
type UserState struct {
	Name string `pulumi:"name" doc:"The user's name with its realm."`
	UserSettings
	kit.Private
}

// Annotate documents the outputs.
func (s *UserState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// UserSettings are the inputs that are outputs too.
type UserSettings struct {
	Password  *string  `pulumi:"password,optional" provider:"secret" pve:"password" codec:"secret" doc:"The password of a user in the realm pve, of 8 to 64 characters. No API token may change one, so with a token it is read at creation only. Default: none, and only its tokens can log in."`
	Groups    []string `pulumi:"groups,optional" pve:"groups" codec:"commas" match:"[A-Za-z0-9._-]+" hint:"List each group by itself" doc:"All of the groups that it is in. Default: none."`
	Enabled   *bool    `pulumi:"enabled,optional" pve:"enable" default:"1" doc:"Whether it and its tokens may log in. Default: true."`
	Expires   *string  `pulumi:"expires,optional" pve:"expire" codec:"time" doc:"When the user stops working: a date such as 2030-01-31, which begins at midnight UTC, or a time such as 2030-01-31T12:00:00Z. Default: never."`
	Email     *string  `pulumi:"email,optional" pve:"email" max:"254" match:"[\\w+~-]+(\\.[\\w+~-]+)*@[A-Za-z0-9-]+(\\.[A-Za-z0-9-]+)*" hint:"Give one address, such as ops@example.com" doc:"Its mail address. Default: none."`
	FirstName *string  `pulumi:"firstName,optional" pve:"firstname" codec:"line" max:"1024" doc:"The person's first name. Default: none."`
	LastName  *string  `pulumi:"lastName,optional" pve:"lastname" codec:"line" max:"1024" doc:"The person's last name. Default: none."`
	Comment   *string  `pulumi:"comment,optional" pve:"comment" codec:"text" max:"2048" doc:"Any text. Default: none."`
}

// Validate refuses a password that Proxmox would refuse, or would set somewhere else.
func (r User) Validate(ctx context.Context, args UserArgs, problems *input.Problems) {
	r.Resource.Validate(ctx, args, problems)
	if args.Password == nil {
		return
	}
	if length := utf8.RuneCountInString(strings.TrimRight(*args.Password, "\r\n")); length < 8 || length > 64 {
		problems.Addf("password", "must have 8 to 64 characters")
	}
	if args.Name != "" && !strings.HasSuffix(args.Name, "@pve") {
		problems.Addf("password", "Proxmox keeps only the passwords of the realm pve. In pam this would change a Unix account on one node. Drop it")
	}
}
