package kit

import (
	"reflect"

	p "github.com/pulumi/pulumi-go-provider"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// Same compares two leaves by meaning, as far as their tags tell it: sizes and durations.
func Same(a, b Leaf) bool {
	switch {
	case a.IsObject():
		return true
	case a.Field.Tag.Get("as") == "size":
		x, _ := input.ParseSize(a.Value.String())
		y, _ := input.ParseSize(b.Value.String())
		return x == y
	case a.Field.Tag.Get("as") == "duration":
		x, _ := input.ParseDuration(a.Value.String())
		y, _ := input.ParseDuration(b.Value.String())
		return x == y
	case a.Value.Kind() == reflect.Slice && a.Value.Len()+b.Value.Len() == 0:
		return true
	}
	return reflect.DeepEqual(a.Value.Interface(), b.Value.Interface())
}

// Changes gathers the detailed diff of a resource.
type Changes map[string]p.DiffKind

// Rules say which differences between two sets of leaves are changes. With the zero value, all are but those that [Same] rules out.
type Rules struct {
	// Same takes the place of [Same], for an input that both sides have.
	Same func(before, after Leaf) bool
	// SkipAdded reports an input that state lacks, and that is no change all the same.
	SkipAdded func(Leaf) bool
	// SkipDropped reports an input that the program lacks, and that is no change all the same.
	SkipDropped func(Leaf) bool
}

// Compare finds the leaves that were added, dropped or changed. An unknown
// input is an update, never a replacement, and an ignored one is no change.
func (r Rules) Compare(call *Call, before, after map[string]Leaf) Changes {
	same := r.Same
	if same == nil {
		same = Same
	}
	changes := Changes{}
	for path, leaf := range after {
		old, had := before[path]
		switch {
		case had && !same(old, leaf):
			changes[path] = p.Update
		case !had && (r.SkipAdded == nil || !r.SkipAdded(leaf)):
			changes[path] = p.Add
		}
	}
	for path, old := range before {
		_, kept := after[path]
		if !kept && (r.SkipDropped == nil || !r.SkipDropped(old)) {
			changes[path] = p.Delete
		}
	}
	return changes.Within(call)
}

// CompareInputs compares two structs of inputs, with no [Rules]. An empty list is the same as none.
func CompareInputs[Args any](call *Call, before, after Args) Changes {
	return Rules{}.Compare(call, Leaves(before, nil), Leaves(after, nil))
}

// Within applies the call's unknown and ignored inputs to the changes.
func (c Changes) Within(call *Call) Changes {
	unmanaged := call.Unmanaged()
	for path := range c {
		if unmanaged.Covers(path) {
			delete(c, path)
		}
	}
	for _, path := range call.Unknown {
		if !call.Ignored.Covers(path) {
			c[path] = p.Update
		}
	}
	return c
}

// Has reports whether the input at path has changed.
func (c Changes) Has(path string) bool {
	_, changed := c[path]
	return changed
}

// Dismiss takes back the changes of inputs that mean what they did before. If one of them is unknown, all stay.
func (c Changes) Dismiss(call *Call, paths ...string) {
	if call.AnyUnknown(paths...) {
		return
	}
	for _, path := range paths {
		delete(c, path)
	}
}

// replaceKinds has, for each kind of change, the one that replaces too.
var replaceKinds = map[p.DiffKind]p.DiffKind{p.Add: p.AddReplace, p.Update: p.UpdateReplace, p.Delete: p.DeleteReplace}

// Replace makes the changes at the paths ask for a replacement. An unknown input never does.
func (c Changes) Replace(call *Call, paths ...string) {
	for _, path := range paths {
		if kind, ok := replaceKinds[c[path]]; ok && !call.AnyUnknown(path) {
			c[path] = kind
		}
	}
}

// Replaces reports whether a change asks for a replacement.
func (c Changes) Replaces() bool {
	for _, kind := range c {
		if kind == p.AddReplace || kind == p.UpdateReplace || kind == p.DeleteReplace {
			return true
		}
	}
	return false
}

// Paths lists what changed.
func (c Changes) Paths() input.Paths { return input.SortedKeys(c) }

// Response names each change once: an object that comes or goes stands for its fields.
func (c Changes) Response() p.DiffResponse {
	resp := p.DiffResponse{HasChanges: len(c) > 0, DetailedDiff: map[string]p.PropertyDiff{}}
	for path, kind := range c {
		if !c.Has(Parent(path)) {
			resp.DetailedDiff[path] = p.PropertyDiff{Kind: kind}
		}
	}
	return resp
}
