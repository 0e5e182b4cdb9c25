package kit

import (
	"reflect"

	p "github.com/pulumi/pulumi-go-provider"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// A Leaf is one input that is set: a scalar, a list, or the mere presence of an object.
type Leaf struct {
	Path string
	// Field declares it. For an element of a map, that is the map's field.
	Field Field
	// Slot is the nearest map key on its path.
	Slot  string
	Value reflect.Value
}

// IsObject reports whether the leaf stands for an object, whose fields are leaves of their own.
func (l Leaf) IsObject() bool { return isObject(l.Value.Type()) }

// Leaves flattens a struct of inputs by path. A nil list counts as set only if empty lists it.
func Leaves(inputs any, empty input.Paths) map[string]Leaf {
	leaves := map[string]Leaf{}
	var walk func(Leaf)
	walk = func(leaf Leaf) {
		v := reflect.Indirect(leaf.Value)
		leaf.Value = v
		switch {
		case !v.IsValid(), v.Kind() == reflect.Slice && v.Len() == 0 && !empty.Covers(leaf.Path):
			return
		case v.Kind() == reflect.Map:
			for key, element := range v.Seq2() {
				walk(Leaf{input.JoinPath(leaf.Path, key.String()), leaf.Field, key.String(), element})
			}
			return
		case leaf.IsObject():
			for _, f := range Fields(v.Type()) {
				walk(Leaf{input.JoinPath(leaf.Path, f.Key), f, leaf.Slot, v.FieldByIndex(f.Index)})
			}
		}
		if leaf.Path != "" {
			leaves[leaf.Path] = leaf
		}
	}
	walk(Leaf{Value: reflect.ValueOf(inputs)})
	return leaves
}

// SetLeaf sets the input at path in the struct that target points to, and makes the objects
// above it. An invalid value unsets it; an object is set as a whole. Maps on the way are copied,
// so a shallow copy of a struct can be changed without changing the original.
func SetLeaf(target any, path string, value reflect.Value) {
	v := reflect.ValueOf(target).Elem()
	v.Set(withLeaf(v, input.SplitPath(path), value))
}

func withLeaf(v reflect.Value, keys []string, value reflect.Value) reflect.Value {
	t := v.Type()
	switch {
	case !value.IsValid() && (len(keys) == 0 || v.IsZero()):
		return reflect.Zero(t)
	case t.Kind() == reflect.Pointer:
		out := reflect.New(t.Elem())
		if !v.IsNil() {
			out.Elem().Set(v.Elem())
		}
		out.Elem().Set(withLeaf(out.Elem(), keys, value))
		return out
	case len(keys) == 0:
		return value.Convert(t)
	case t.Kind() == reflect.Map:
		out, key := reflect.MakeMap(t), reflect.ValueOf(keys[0])
		for k, element := range v.Seq2() {
			out.SetMapIndex(k, element)
		}
		element := v.MapIndex(key)
		if !value.IsValid() && (len(keys) == 1 || !element.IsValid()) {
			out.SetMapIndex(key, reflect.Value{})
			return out
		}
		if !element.IsValid() {
			element = reflect.Zero(t.Elem())
		}
		out.SetMapIndex(key, withLeaf(element, keys[1:], value))
		return out
	}
	out := reflect.New(t).Elem()
	out.Set(v)
	for _, f := range Fields(t) {
		if f.Key == keys[0] {
			out.FieldByIndex(f.Index).Set(withLeaf(v.FieldByIndex(f.Index), keys[1:], value))
		}
	}
	return out
}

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
