package kit

import (
	"context"
	"fmt"
	"sync"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// WrapReplacements checks every replacement as a create, against the server, before anything is deleted.
//
// Pulumi never says that a resource is being replaced, but the order of its calls does:
//
//   - Check, Diff, and Check again without old inputs. The second Check comes before any delete, also of dependents.
//   - With --replace: one Check without old inputs and no Diff. A Delete that follows it with no Create between comes first.
//
// At either point the resource's PreviewCreate is called, with the old state in a [Replaced].
// That dry run must fail wherever the real create would, once the old resource is gone. So must the
// preview of the same Create. The real Create gets the old state too, if Pulumi has shown it.
func WrapReplacements(inner p.Provider) p.Provider {
	r := &replacements{inner: inner, calls: map[resource.URN]history{}}
	outer := inner
	outer.Check = r.check
	outer.Diff = r.diff
	outer.Create = r.create
	outer.Delete = r.delete
	return outer
}

// history is what this run's calls have shown of one resource.
type history struct {
	checked bool
	// diffed is the stored resource, from a Diff that followed a Check.
	diffed *stored
	// next holds the inputs of a create that is yet to come.
	next *property.Map
}

// stored is a resource as Pulumi's state has it.
type stored struct{ inputs, outputs property.Map }

type replacements struct {
	inner p.Provider
	mu    sync.Mutex
	calls map[resource.URN]history
}

// note changes the history of a resource, and returns it as it was.
func (r *replacements) note(urn resource.URN, change func(history) history) history {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.calls[urn]
	r.calls[urn] = change(before)
	return before
}

func (r *replacements) check(ctx context.Context, req p.CheckRequest) (p.CheckResponse, error) {
	resp, err := r.inner.Check(ctx, req)
	if err != nil || len(resp.Failures) > 0 {
		return resp, err
	}
	isNew := req.State.Len() == 0
	before := r.note(req.Urn, func(h history) history {
		if isNew {
			return history{checked: true, diffed: h.diffed, next: &resp.Inputs}
		}
		return history{checked: true}
	})
	if isNew && before.diffed != nil {
		err = r.rehearse(ctx, req.Urn, replacing{old: *before.diffed}, resp.Inputs)
	}
	return resp, err
}

func (r *replacements) diff(ctx context.Context, req p.DiffRequest) (p.DiffResponse, error) {
	r.note(req.Urn, func(h history) history {
		if !h.checked {
			return h // A refresh asks for a diff too.
		}
		return history{diffed: &stored{req.OldInputs, req.State}}
	})
	return r.inner.Diff(ctx, req)
}

func (r *replacements) create(ctx context.Context, req p.CreateRequest) (p.CreateResponse, error) {
	if before := r.note(req.Urn, func(history) history { return history{} }); before.diffed != nil {
		ctx = context.WithValue(ctx, replacementKey{}, replacing{old: *before.diffed})
	}
	return r.inner.Create(ctx, req)
}

func (r *replacements) delete(ctx context.Context, req p.DeleteRequest) error {
	old := stored{req.OldInputs, req.Properties}
	if h := r.note(req.Urn, func(h history) history { return h }); h.next != nil {
		if err := r.rehearse(ctx, req.Urn, replacing{old: old, deleteIsNext: true}, *h.next); err != nil {
			return err
		}
		ctx = context.WithValue(ctx, nextKey{}, *h.next)
	}
	return r.inner.Delete(context.WithValue(ctx, deletedKey{}, old), req)
}

// rehearse runs the dry run of a replacement's create. What it has to say is said by the preview or the create itself.
func (r *replacements) rehearse(ctx context.Context, urn resource.URN, replacement replacing, inputs property.Map) error {
	replacement.rehearsal = true
	ctx = lifecycle.WithReporter(context.WithValue(ctx, replacementKey{}, replacement), func(lifecycle.Level, string) {})
	if _, err := r.inner.Create(ctx, p.CreateRequest{Urn: urn, Properties: inputs, DryRun: true}); err != nil {
		return fmt.Errorf("the replacement would fail, so nothing was deleted:\n%w", err)
	}
	return nil
}

// replacing is what the context of a Create knows of the resource that it replaces. See [Replaced].
type replacing struct {
	old                     stored
	rehearsal, deleteIsNext bool
}

type (
	replacementKey struct{}
	deletedKey     struct{}
	nextKey        struct{}
)

// replacedBy returns the resource that a Create replaces, or nil if none is known.
func replacedBy[State HasPrivate, Record any](ctx context.Context) (*Replaced[State, Record], error) {
	replacement, ok := ctx.Value(replacementKey{}).(replacing)
	if !ok {
		return nil, nil
	}
	state, _, err := Decode[State](ctx, replacement.old.outputs)
	if err != nil {
		return nil, err
	}
	record, err := Recall[Record](state.private())
	if err != nil {
		return nil, err
	}
	return &Replaced[State, Record]{State: state, Record: record, Rehearsal: replacement.rehearsal, DeleteIsNext: replacement.deleteIsNext}, nil
}

// StoredInputs returns the inputs of the resource that a Delete deletes or a Create replaces, which infer leaves out.
func StoredInputs[I any](ctx context.Context) (I, error) {
	old, deleting := ctx.Value(deletedKey{}).(stored)
	if !deleting {
		replacement, _ := ctx.Value(replacementKey{}).(replacing)
		old = replacement.old
	}
	inputs, _, err := Decode[I](ctx, old.inputs)
	return inputs, err
}

// NextInputs returns, in a Delete, the inputs of the replacement that is to be created after it. ok is false if none is known.
func NextInputs[I any](ctx context.Context) (inputs I, ok bool, err error) {
	next, ok := ctx.Value(nextKey{}).(property.Map)
	if ok {
		inputs, _, err = Decode[I](ctx, next)
	}
	return inputs, ok, err
}
