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

// Compare finds the leaves that were added, dropped or changed, by [Same]. An unknown
// input is an update, never a replacement, and an ignored one is no change.
func Compare(call *Call, before, after map[string]Leaf) Changes {
	changes := Changes{}
	for path, leaf := range after {
		if old, ok := before[path]; !ok {
			changes[path] = p.Add
		} else if !Same(old, leaf) {
			changes[path] = p.Update
		}
	}
	for path := range before {
		if _, ok := after[path]; !ok {
			changes[path] = p.Delete
		}
	}
	return changes.Within(call)
}

// Within applies the call's unknown and ignored inputs to the changes.
func (c Changes) Within(call *Call) Changes {
	for path := range c {
		if call.HandsOff().Covers(path) {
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

// Paths lists what changed.
func (c Changes) Paths() input.Paths { return input.SortedKeys(c) }

// Response names each change once: an object that comes or goes stands for its fields.
func (c Changes) Response() p.DiffResponse {
	resp := p.DiffResponse{HasChanges: len(c) > 0, DetailedDiff: map[string]p.PropertyDiff{}}
	for path, kind := range c {
		keys := input.SplitPath(path)
		if _, covered := c[input.JoinPath("", keys[:len(keys)-1]...)]; !covered {
			resp.DetailedDiff[path] = p.PropertyDiff{Kind: kind}
		}
	}
	return resp
}
