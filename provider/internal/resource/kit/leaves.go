package kit

import (
	"reflect"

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

// Parent returns the path of the object or map that holds an input. That of a top-level input is "".
func Parent(path string) string {
	keys := input.SplitPath(path)
	return input.JoinPath("", keys[:len(keys)-1]...)
}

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
		out := reflect.MakeMap(t)
		key := reflect.ValueOf(keys[0])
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
