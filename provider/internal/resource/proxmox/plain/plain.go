// Package plain is the resource side of [object]: it makes a whole resource from a kind and two structs.
//
// Both structs have a field "name", which is the object's id; a change of it replaces. Every other input has a pve
// tag (see package attribute) that names a key or an option in one, and an output of the same name. One of them is the kind's free text.
package plain

import (
	"cmp"
	"context"
	"reflect"

	p "github.com/pulumi/pulumi-go-provider"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Resource has every method of [kit.Custom] but About. A resource embeds it, and may have a Validate of its own.
type Resource[Args any, State kit.HasPrivate] struct {
	platform.Connector
	Kind *object.Kind
}

// Validate reports the values that the server could not take.
func (Resource[Args, State]) Validate(ctx context.Context, args Args, problems *input.Problems) {
	for _, a := range declared(kit.CallOf(ctx), args) {
		_, err := a.Setting(false)
		problems.Check(a.Path, err)
	}
}

// Diff replaces for a changed name, since Proxmox cannot rename an object. Dropping an input is a change only if we wrote it.
func (r Resource[Args, State]) Diff(ctx context.Context, args Args, old kit.Stored[State, object.Record]) kit.Diff {
	call := kit.CallOf(ctx)
	changes := kit.Changes{}
	for _, path := range r.dropped(call, args, old.Record) {
		changes[path] = p.Delete
	}
	stored := attribute.All(convert[Args](old.State), call.EmptyInState)
	for _, a := range declared(call, args) {
		if !a.SameAs(stored[a.Path], false) {
			changes[a.Path] = p.Update
		}
	}
	if name := nameOf(args); name != "" && name != nameOf(old.State) {
		changes[namePath] = p.UpdateReplace
	}
	changes = changes.Within(call)
	return kit.Diff{Changes: changes, UpdateAnyway: old.Record.Unfinished, DeleteFirst: !changes.Has(namePath)}
}

// PreviewCreate checks that the name is free, if it is known.
func (r Resource[Args, State]) PreviewCreate(ctx context.Context, pve *proxmox.Drivers, args Args, replaced *kit.Replaced[State, object.Record]) (State, error) {
	call := kit.CallOf(ctx)
	name := r.newName(call, args)
	state := named[State](name)
	if call.AnyUnknown(namePath) {
		return state, nil
	}
	call.OutputsKnown(namePath)
	if r.Kind.Expect != nil && !replaced.IsRehearsal() {
		r.Kind.Expect(&pve.Cluster.Program, name)
	}
	oldName := ""
	if replaced != nil {
		oldName = nameOf(replaced.State)
	}
	return state, pve.Objects.PreviewCreate(ctx, r.Kind, r.spec(call, name, args), oldName)
}

// Create makes the object, or finishes the one that a killed run left unfinished.
func (r Resource[Args, State]) Create(ctx context.Context, pve *proxmox.Drivers, args Args, _ *kit.Replaced[State, object.Record]) (string, State, error) {
	call := kit.CallOf(ctx)
	name := r.newName(call, args)
	state := named[State](name)
	seen, record, err := pve.Objects.Create(ctx, r.Kind, r.spec(call, name, args))
	if record == nil {
		return "", state, err
	}
	return name, r.after(state, seen, args, *record), err
}

// PreviewUpdate checks the change, and returns the outputs as the program declares them.
func (r Resource[Args, State]) PreviewUpdate(ctx context.Context, pve *proxmox.Drivers, args Args, old kit.Stored[State, object.Record]) (State, error) {
	call := kit.CallOf(ctx)
	state := old.State
	for _, path := range r.dropped(call, args, old.Record) {
		kit.SetLeaf(&state, path, reflect.Value{})
	}
	for _, a := range declared(call, args) {
		kit.SetLeaf(&state, a.Path, a.Value)
	}
	return state, pve.Objects.PreviewUpdate(ctx, r.Kind, r.spec(call, nameOf(old.State), args), old.Record)
}

// Update writes what differs, and finishes a create that did not.
func (r Resource[Args, State]) Update(ctx context.Context, pve *proxmox.Drivers, args Args, old kit.Stored[State, object.Record]) (*State, error) {
	spec := r.spec(kit.CallOf(ctx), nameOf(old.State), args)
	seen, err := pve.Objects.Update(ctx, r.Kind, spec, &old.Record)
	return new(r.after(old.State, seen, args, old.Record)), err
}

// Import reads an object by its name, and declares all that it has.
func (r Resource[Args, State]) Import(ctx context.Context, pve *proxmox.Drivers, args Args, given kit.Stored[State, object.Record]) (*kit.Found[Args, State], error) {
	found, err := r.Refresh(ctx, pve, args, given)
	if found != nil {
		found.Inputs = convert[Args](found.State)
	}
	return found, err
}

// Refresh reads the object.
func (r Resource[Args, State]) Refresh(ctx context.Context, pve *proxmox.Drivers, args Args, old kit.Stored[State, object.Record]) (*kit.Found[Args, State], error) {
	name := cmp.Or(nameOf(old.State), input.Trim(old.ID))
	seen, err := pve.Objects.Read(ctx, r.Kind, name, &old.Record)
	if seen == nil {
		return nil, err
	}
	state := r.after(named[State](name), seen, convert[Args](old.State), old.Record)
	return &kit.Found[Args, State]{ID: name, Inputs: args, State: state}, nil
}

// Delete removes the object, unless it has members.
func (r Resource[Args, State]) Delete(ctx context.Context, pve *proxmox.Drivers, old kit.Stored[State, object.Record]) error {
	return pve.Objects.Delete(ctx, r.Kind, nameOf(old.State), old.Record)
}
