package access

import (
	"errors"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"

	kinds "github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object/access"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/plain"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Token is the virt:proxmox:ApiToken resource.
type Token struct {
	plain.Resource[TokenArgs, TokenState]
}

// NewToken returns the resource.
func NewToken() Token {
	return Token{plain.Resource[TokenArgs, TokenState]{Kind: kinds.Token, Naming: tokenNaming}}
}

// About names and documents the resource.
func (Token) About() kit.About {
	return kit.About{Module: platform.Module, Name: "ApiToken", Doc: "An API token. Proxmox shows its secret once, and the output `token` keeps that. To rotate it, change `name`.\n\n" +
		"One that already exists is never adopted. Import it as `ci@pve!deploy`; an imported one has no `token`."}
}

// TokenArgs is an ApiToken's inputs.
type TokenArgs struct {
	User string  `pulumi:"user" inId:"true" match:"[^\\s:/]+@[A-Za-z][A-Za-z0-9._-]+" hint:"Write a user with its realm, such as ci@pve" doc:"The user whose token it is, such as ci@pve. A change replaces the token."`
	Name *string `pulumi:"name,optional" inId:"true" match:"[A-Za-z][A-Za-z0-9._-]+" hint:"A token's name begins with a letter, and goes on with letters, digits and ._-" doc:"The token's name. A change replaces it. Default, at creation only: the resource's name, made safe."`
	TokenSettings
}

// Annotate documents the inputs.
func (a *TokenArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// TokenState is an ApiToken's outputs.
type TokenState struct {
	User    string  `pulumi:"user" doc:"The user whose token it is."`
	Name    string  `pulumi:"name" doc:"The token's name."`
	TokenID string  `pulumi:"tokenId" from:"user name" doc:"Its id, user@realm!name, for an Acl's token."`
	Token   *string `pulumi:"token,optional" provider:"secret" issued:"true" doc:"user@realm!name=secret, for another provider's proxmox.apiToken."`
	TokenSettings
	kit.Private
}

// Annotate documents the outputs.
func (s *TokenState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// TokenSettings are the inputs that are outputs too.
type TokenSettings struct {
	PrivilegeSeparation *bool   `pulumi:"privilegeSeparation,optional" pve:"privsep" default:"1" doc:"Whether it needs grants of its own. It then has only what both it and its user are given, at first nothing. Default: true."`
	Expires             *string `pulumi:"expires,optional" pve:"expire" codec:"time" doc:"When the token stops working: a date such as 2030-01-31, which begins at midnight UTC, or a time such as 2030-01-31T12:00:00Z. Default: never."`
	Comment             *string `pulumi:"comment,optional" pve:"comment" codec:"text" max:"2048" doc:"Any text. Default: none."`
}

var tokenNaming = plain.Naming{
	Join: func(parts map[string]string) string { return parts["user"] + "!" + parts["name"] },
	Split: func(id string) (map[string]string, error) {
		user, name := kinds.SplitToken(id)
		if name == "" || strings.Contains(name, "=") {
			return nil, errors.New("a token's id is its user and its name, without the secret. Write it like ci@pve!deploy")
		}
		return map[string]string{"user": user, "name": name, "tokenId": id}, nil
	},
}
