package proxmox

import (
	"cmp"
	"context"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/config"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Pool is the virt:proxmox:Pool resource.
type Pool struct{ kit.Base[PoolArgs, PoolState] }

// Annotate names and documents the resource.
func (r *Pool) Annotate(a infer.Annotator) {
	kit.Name(a, r, platform.Module, "Pool", "A resource pool, which a Vm joins by its `pool`.\n\n"+
		"A pool that already exists is never adopted, and one that still has members is not deleted.\n\nImport it by its name.")
}

// PoolArgs is a Pool's inputs.
type PoolArgs struct {
	Name    *string `pulumi:"name,optional" inId:"true" match:"[A-Za-z0-9._-]+(/[A-Za-z0-9._-]+){0,2}" hint:"A pool's name has letters, digits and ._-, with a slash before each of up to two nested levels" doc:"The pool's name; parent/child nests it. A change replaces the pool. Default, at creation only: the resource's name, made safe."`
	Comment *string `pulumi:"comment,optional" max:"4096" doc:"The pool's comment. Default: none."`
}

// Annotate documents the inputs.
func (a *PoolArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// PoolState is a Pool's outputs.
type PoolState struct {
	Name    string  `pulumi:"name" doc:"The pool's name, for a Vm's pool."`
	Comment *string `pulumi:"comment,optional" doc:"The pool's comment."`
	kit.Private
}

// Annotate documents the outputs.
func (s *PoolState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// label returns the declared name and free text. path is the text's input.
func label(call *kit.Call, name, path string, text *string) cluster.Label {
	if text != nil {
		text = new(attribute.StoredText(*text))
	}
	return cluster.Label{Owner: string(call.URN), Name: name, Text: text, Unmanaged: call.Unmanaged().Covers(path)}
}

// textChange compares a declared comment or description with the stored one. Dropping it is a change only if we wrote it.
func textChange(changes kit.Changes, path string, declared, stored *string, record cluster.LabelRecord) {
	switch {
	case declared == nil && record.TextApplied:
		changes[path] = p.Delete
	case declared != nil && attribute.StoredText(*declared) != attribute.StoredText(kit.Value(stored)):
		changes[path] = p.Update
	}
}

// observedText is the server's text, in the given spelling if that means the same.
func observedText(observed string, given *string) *string {
	if given != nil && attribute.StoredText(*given) == observed {
		return given
	}
	return kit.Optional(observed)
}

// Check reports every mistake that shows without a server.
func (*Pool) Check(ctx context.Context, req infer.CheckRequest) (infer.CheckResponse[PoolArgs], error) {
	return kit.Check(ctx, req, func(PoolArgs, *input.Problems) {})
}

// Diff replaces for a changed name, since Proxmox cannot rename a pool.
func (*Pool) Diff(ctx context.Context, req infer.DiffRequest[PoolArgs, PoolState]) (infer.DiffResponse, error) {
	record, err := kit.Recall[object.PoolRecord](req.State.Private)
	changes := kit.Changes{}
	textChange(changes, "comment", req.Inputs.Comment, req.State.Comment, record.LabelRecord)
	if name := req.Inputs.Name; name != nil && *name != req.State.Name {
		changes["name"] = p.UpdateReplace
	}
	resp := changes.Within(kit.CallOf(ctx)).Response()
	resp.HasChanges, resp.DeleteBeforeReplace = resp.HasChanges || record.Unfinished, changes["name"] == ""
	return resp, err
}

// Create makes the pool, or takes up the one that a killed run left unfinished.
func (*Pool) Create(ctx context.Context, req infer.CreateRequest[PoolArgs]) (resp infer.CreateResponse[PoolState], err error) {
	pve, err := config.ProxmoxDrivers(ctx)
	if err != nil {
		return resp, err
	}
	call := kit.CallOf(ctx)
	l := label(call, cmp.Or(kit.Value(req.Inputs.Name), platform.SafeName(req.Name, "pool")), "comment", req.Inputs.Comment)
	if req.DryRun {
		resp.Output.Name = l.Name
		if call.Unknown.Covers("name") {
			return resp, nil
		}
		call.OutputsKnown("name")
		old, replacement, err := kit.ReplacedBy[PoolState](ctx)
		if err != nil {
			return resp, err
		}
		if replacement == nil || !replacement.Rehearsal {
			pve.Cluster.Program.Previewed.Pools.Add(l.Name)
		}
		return resp, pve.Pools.PreviewCreatePool(ctx, l, old.Name)
	}
	var record object.PoolRecord
	pool, exists, err := pve.Pools.ApplyPool(ctx, l, &record)
	if !exists {
		return resp, err
	}
	resp.ID, resp.Output = l.Name, PoolState{Name: l.Name}.after(pool, req.Inputs.Comment, record)
	return resp, kit.Partial(err)
}

// after returns the state with what was last seen of the pool, if anything was.
func (s PoolState) after(pool *cluster.PoolListing, given *string, record object.PoolRecord) PoolState {
	s.Private = kit.Remember(record)
	if pool != nil {
		s.Comment = observedText(pool.Comment, given)
	}
	return s
}

// Update changes the comment, and finishes a create that did not.
func (*Pool) Update(ctx context.Context, req infer.UpdateRequest[PoolArgs, PoolState]) (resp infer.UpdateResponse[PoolState], err error) {
	pve, record, err := recall[object.PoolRecord](ctx, req.State.Private)
	resp.Output = req.State
	if err != nil {
		return resp, err
	}
	if req.DryRun {
		if req.Inputs.Comment != nil || record.TextApplied {
			resp.Output.Comment = req.Inputs.Comment
		}
		return resp, nil
	}
	pool, _, err := pve.Pools.ApplyPool(ctx, label(kit.CallOf(ctx), req.State.Name, "comment", req.Inputs.Comment), &record)
	resp.Output = req.State.after(pool, req.Inputs.Comment, record)
	return resp, kit.Partial(err)
}

// Read refreshes or imports the pool.
func (*Pool) Read(ctx context.Context, req infer.ReadRequest[PoolArgs, PoolState]) (resp infer.ReadResponse[PoolArgs, PoolState], err error) {
	pve, record, err := recall[object.PoolRecord](ctx, req.State.Private)
	if err != nil {
		return resp, err
	}
	name, importing := cmp.Or(req.State.Name, input.Trim(req.ID)), record.Cluster == ""
	pool, err := pve.Pools.ReadPool(ctx, name, &record)
	if pool == nil {
		return resp, err
	}
	resp.ID, resp.Inputs, resp.State = name, req.Inputs, PoolState{Name: name}.after(pool, req.State.Comment, record)
	if importing {
		resp.Inputs = PoolArgs{Name: &name, Comment: resp.State.Comment}
	}
	return resp, nil
}

// Delete removes the pool, unless it has members.
func (*Pool) Delete(ctx context.Context, req infer.DeleteRequest[PoolState]) (infer.DeleteResponse, error) {
	pve, record, err := recall[object.PoolRecord](ctx, req.State.Private)
	if err == nil {
		err = pve.Pools.DeletePool(ctx, req.State.Name, record)
	}
	return infer.DeleteResponse{}, err
}

// recall returns the cluster and a resource's record.
func recall[R any](ctx context.Context, private kit.Private) (*proxmox.Drivers, R, error) {
	record, err := kit.Recall[R](private)
	if err != nil {
		return nil, record, err
	}
	pve, err := config.ProxmoxDrivers(ctx)
	return pve, record, err
}
