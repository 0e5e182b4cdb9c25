// Package pool is the virt:proxmox:Pool resource.
package pool

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/plain"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Resource is the virt:proxmox:Pool resource.
type Resource struct{ plain.Resource[Args, State] }

// New returns the resource.
func New() Resource { return Resource{plain.Resource[Args, State]{Kind: object.Pool}} }

// About names and documents the resource.
func (Resource) About() kit.About {
	return kit.About{Module: platform.Module, Name: "Pool", Doc: "A resource pool, which a Vm joins by its `pool`.\n\n" +
		"A pool that already exists is never adopted, and one that still has members is not deleted.\n\nImport it by its name."}
}

// Args is a Pool's inputs.
type Args struct {
	Name    *string `pulumi:"name,optional" inId:"true" match:"[A-Za-z0-9._-]+(/[A-Za-z0-9._-]+){0,2}" hint:"A pool's name has letters, digits and ._-, with a slash before each of up to two nested levels" doc:"The pool's name; parent/child nests it. A change replaces the pool. Default, at creation only: the resource's name, made safe."`
	Comment *string `pulumi:"comment,optional" pve:"comment" codec:"text" max:"4096" doc:"The pool's comment. Default: none."`
}

// Annotate documents the inputs.
func (a *Args) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// State is a Pool's outputs.
type State struct {
	Name    string  `pulumi:"name" doc:"The pool's name, for a Vm's pool."`
	Comment *string `pulumi:"comment,optional" doc:"The pool's comment."`
	kit.Private
}

// Annotate documents the outputs.
func (s *State) Annotate(a infer.Annotator) { kit.Describe(a, s) }
