// Package plain is the resource side of [object]: it makes a whole resource from a kind and two structs.
//
// Every input has an output of the same name. Those with the tag inId make up the object's name, and a change of one replaces.
// Any other is a [Whole], or has a pve tag (see package attribute) that names a key or an option in one. There are three more tags:
//
//	fixed    a change of the input replaces the object
//	variant  on one of several blocks: the object's type if that block is given
//	issued   on an output: it holds the secret that the server shows once
package plain

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	p "github.com/pulumi/pulumi-go-provider"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Resource has every method of [kit.Custom] but About. A resource embeds it, and may have a Validate of its own.
type Resource[Args any, State kit.HasPrivate] struct {
	platform.Connector
	Kind   *object.Kind
	Naming Naming
	// HidesNewName is set for what guests use. The preview of its create leaves the name unknown, since
	// a guest may belong to another provider instance, which would look for it on the cluster.
	HidesNewName bool
}

// Validate reports the values that the server could not take.
func (r Resource[Args, State]) Validate(ctx context.Context, args Args, problems *input.Problems) {
	declared := entries(args, kit.CallOf(ctx).Empty)
	var blocks []string
	for _, path := range input.SortedKeys(declared) {
		problems.Check(path, declared[path].err)
		if declared[path].Key == typeKey {
			blocks = append(blocks, path)
		}
	}
	if len(blocks) > 1 {
		problems.Addf(blocks[1], "it has one type. Keep one of %s", strings.Join(blocks, " and "))
	}
	if r.Kind.Singleton && !kit.CallOf(ctx).AnyUnknown(namePaths[Args]()...) {
		r.checkDeclaredOnce(ctx, args, problems)
	}
}

// checkDeclaredOnce refuses a second resource for an object that is always there. No create would find its name taken, and each would undo the other.
func (r Resource[Args, State]) checkDeclaredOnce(ctx context.Context, args Args, problems *input.Problems) {
	call := kit.CallOf(ctx)
	what := r.Kind.Describe(r.newName(call, args))
	platform.IfConnected(ctx, func(pve *proxmox.Drivers) {
		if first := pve.Cluster.Program.Singletons.SetIfNew(what, string(call.URN)); first != string(call.URN) {
			problems.Addf("", "%s is also declared by %s, and each would undo what the other sets. Keep one of them", what, first)
		}
	})
}

// Diff replaces for a changed name, since Proxmox cannot rename an object. Dropping an input is a change only if we wrote it.
func (r Resource[Args, State]) Diff(ctx context.Context, args Args, old kit.Stored[State, object.Record]) kit.Diff {
	call := kit.CallOf(ctx)
	changes := kit.Changes{}
	stored := entries(convert[Args](old.State), call.EmptyInState)
	var fixed []string
	for _, path := range r.dropped(call, args, old) {
		changes[path] = p.Delete
		if e := stored[path]; e.fixed && e.Value != e.Default {
			fixed = append(fixed, path)
		}
	}
	declared := entries(args, call.Empty)
	for _, path := range edited(call, args, old.State) {
		changes[path] = p.Update
		if declared[path].fixed {
			fixed = append(fixed, path)
		}
	}
	changes = changes.Within(call)
	changes.Replace(call, fixed...)
	renamed := r.renamed(call, args, old.State)
	for _, path := range renamed {
		changes[path] = p.UpdateReplace
	}
	return kit.Diff{Changes: changes, UpdateAnyway: old.Record.Unfinished, DeleteFirst: len(renamed) == 0 && !call.AnyUnknown(namePaths[Args]()...)}
}

// PreviewCreate checks that the name is free, if it is known.
func (r Resource[Args, State]) PreviewCreate(ctx context.Context, pve *proxmox.Drivers, args Args, replaced *kit.Replaced[State, object.Record]) (state State, err error) {
	call := kit.CallOf(ctx)
	if call.AnyUnknown(namePaths[Args]()...) {
		return state, nil
	}
	if err := r.checkDefaultName(call, args); err != nil {
		return state, err
	}
	name := r.newName(call, args)
	parts, err := r.Naming.split(name)
	if err != nil {
		return state, err
	}
	state, _ = r.named(name) // It has just been split.
	if r.HidesNewName {
		call.OutputsUnknown(namePath)
	} else {
		call.OutputsKnown(input.SortedKeys(parts)...)
	}
	old := object.Replaced{Rehearsal: replaced.IsRehearsal()}
	if replaced != nil {
		old.Name = r.nameOf(replaced.State)
	}
	return state, pve.Objects.PreviewCreate(ctx, r.Kind, r.createSpec(call, name, args), old)
}

// Create makes the object, or finishes the one that a killed run left unfinished.
func (r Resource[Args, State]) Create(ctx context.Context, pve *proxmox.Drivers, args Args, _ *kit.Replaced[State, object.Record]) (string, State, error) {
	call := kit.CallOf(ctx)
	name := r.newName(call, args)
	state, err := r.named(name)
	if err := errors.Join(err, r.checkDefaultName(call, args)); err != nil {
		return "", state, err
	}
	seen, record, err := pve.Objects.Create(ctx, r.Kind, r.createSpec(call, name, args))
	if record == nil {
		return "", state, err
	}
	if seen == nil {
		// Without its fixed inputs in state, the next run would replace it.
		state, _ = r.withName(convert[State](args), name)
	}
	return name, r.after(state, seen, args, *record), err
}

// PreviewUpdate checks the change, and returns the outputs as the program declares them.
func (r Resource[Args, State]) PreviewUpdate(ctx context.Context, pve *proxmox.Drivers, args Args, old kit.Stored[State, object.Record]) (State, error) {
	call := kit.CallOf(ctx)
	state := old.State
	for _, path := range r.dropped(call, args, old) {
		kit.SetLeaf(&state, path, reflect.Value{})
	}
	for path, e := range entries(args, call.Empty) {
		if e.Key != typeKey {
			kit.SetLeaf(&state, path, e.value)
		}
	}
	if path := issuedPath[State](); path != "" && old.Record.Unfinished {
		call.OutputsUnknown(path)
	}
	return state, pve.Objects.PreviewUpdate(ctx, r.Kind, r.updateSpec(call, args, old), old.Record)
}

// Update writes what differs, and finishes a create that did not.
func (r Resource[Args, State]) Update(ctx context.Context, pve *proxmox.Drivers, args Args, old kit.Stored[State, object.Record]) (*State, error) {
	seen, err := pve.Objects.Update(ctx, r.Kind, r.updateSpec(kit.CallOf(ctx), args, old), &old.Record)
	state := r.after(old.State, seen, args, old.Record)
	if err != nil {
		state = withSecretsOf(state, convert[Args](old.State), args) // The new ones may not have been written.
	}
	return &state, err
}

// Import reads an object by its name, and declares all that it has.
func (r Resource[Args, State]) Import(ctx context.Context, pve *proxmox.Drivers, args Args, given kit.Stored[State, object.Record]) (*kit.Found[Args, State], error) {
	state, err := r.named(input.Trim(given.ID))
	if err != nil {
		return nil, err
	}
	given.State = state
	found, err := r.Refresh(ctx, pve, args, given)
	if found != nil {
		found.Inputs = convert[Args](found.State)
	}
	return found, err
}

// Refresh reads the object.
func (r Resource[Args, State]) Refresh(ctx context.Context, pve *proxmox.Drivers, args Args, old kit.Stored[State, object.Record]) (*kit.Found[Args, State], error) {
	name := r.nameOf(old.State)
	seen, err := pve.Objects.Read(ctx, r.Kind, name, &old.Record)
	if seen == nil {
		return nil, err
	}
	return &kit.Found[Args, State]{ID: name, Inputs: args, State: r.after(old.State, seen, convert[Args](old.State), old.Record)}, nil
}

// Delete removes the object, unless something needs it.
func (r Resource[Args, State]) Delete(ctx context.Context, pve *proxmox.Drivers, old kit.Stored[State, object.Record]) error {
	if r.Kind.Singleton {
		r.tellOfLeftValues(ctx, old.Record)
	}
	return pve.Objects.Delete(ctx, r.Kind, r.nameOf(old.State), old.Record, secretsOf(convert[Args](old.State)))
}

// tellOfLeftValues names the declared inputs that a delete will not reset: those that were found so, as by an import.
func (r Resource[Args, State]) tellOfLeftValues(ctx context.Context, record object.Record) {
	args, _ := kit.StoredInputs[Args](ctx) // Without them there is nothing to name.
	declared := entries(args, nil)
	left := slices.DeleteFunc(input.SortedKeys(declared), func(path string) bool {
		return record.Applied[path] != "" || declared[path].Means(declared[path].Default)
	})
	if len(left) > 0 {
		lifecycle.Warnf(ctx, "this leaves %s as it is, since no run is known to have set it. Reset it by hand if it is not wanted", strings.Join(left, ", "))
	}
}
