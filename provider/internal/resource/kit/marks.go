package kit

import (
	"reflect"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// marks is what unmark took off a value. infer never sees a mark, because it decodes an
// unknown as a zero value, and puts a mark that is four levels deep back on the wrong field.
// A list is marked as a whole, since its elements have no stable path.
type marks struct {
	secret, unknown, empty input.Paths
	leaves                 []secretLeaf
}

// secrecy says why a value is secret.
type secrecy int

const (
	notSecret secrecy = iota
	markedSecret
	taggedSecret
)

// unmark returns m with secrets opened and unknowns removed. A required field that is
// missing becomes its zero value, so that the result always decodes into t.
func unmark(m property.Map, t reflect.Type) (property.Map, marks) {
	var found marks
	return found.take("", property.New(m), t, notSecret).AsMap(), found
}

// take returns v, which is of type t and at path, without its marks, and notes them. secret is that of the value above it.
func (m *marks) take(path string, v property.Value, t reflect.Type, secret secrecy) property.Value {
	t = Indirect(t)
	if v.Secret() || (v.IsArray() && v.HasSecrets()) {
		m.secret = append(m.secret, path)
		secret = max(secret, markedSecret)
	}
	v = v.WithSecret(false).WithDependencies(nil)
	switch {
	case v.IsComputed() || (v.IsArray() && v.HasComputed()):
		m.unknown = append(m.unknown, path)
		return property.Value{}
	case secret != notSecret && !v.IsMap() && !v.IsArray() && !v.IsNull():
		m.leaves = append(m.leaves, secretLeaf{path, secretText(v), secret == taggedSecret})
	case v.IsArray() && t.Kind() == reflect.Slice:
		return m.takeList(path, v.AsArray(), t, secret)
	case v.IsMap() && t.Kind() == reflect.Map:
		return m.takeMap(path, v.AsMap(), t, secret)
	case v.IsMap() && isObject(t):
		return property.New(m.takeFields(path, v.AsMap(), t, secret))
	}
	return v
}

func (m *marks) takeList(path string, list property.Array, t reflect.Type, secret secrecy) property.Value {
	// The list has been marked as a whole, so only the secret texts of its elements are kept.
	var inner marks
	out := list.AsSlice()
	for i := range out {
		out[i] = inner.take(path, out[i], t.Elem(), secret)
	}
	for _, leaf := range inner.leaves {
		leaf.path = path
		m.leaves = append(m.leaves, leaf)
	}
	if len(out) == 0 {
		m.empty = append(m.empty, path)
	}
	return property.New(property.NewArray(out))
}

func (m *marks) takeMap(path string, entries property.Map, t reflect.Type, secret secrecy) property.Value {
	out := map[string]property.Value{}
	for key, element := range entries.All {
		element = m.take(input.JoinPath(path, key), element, t.Elem(), secret)
		if !element.IsNull() {
			out[key] = element
		}
	}
	return property.New(out)
}

// secretText returns what a message could quote of a value.
func secretText(v property.Value) string {
	if v.IsAsset() {
		return v.AsAsset().Path + v.AsAsset().URI
	}
	if v.IsBool() {
		return ""
	}
	text, _ := spelling(v)
	return text
}

func (m *marks) takeFields(path string, object property.Map, t reflect.Type, secret secrecy) map[string]property.Value {
	out := map[string]property.Value{}
	for _, f := range Fields(t) {
		v, ok := object.GetOk(f.Key)
		if ok && f.Secret {
			v = m.take(input.JoinPath(path, f.Key), v.WithSecret(true), f.Type, taggedSecret)
		} else if ok {
			v = m.take(input.JoinPath(path, f.Key), v, f.Type, secret)
		}
		if v.IsNull() && !f.Optional {
			v = zero(f.Type)
		}
		if !v.IsNull() {
			out[f.Key] = v
		}
	}
	return out
}

func zero(t reflect.Type) property.Value {
	t = Indirect(t)
	switch t.Kind() {
	case reflect.String:
		return property.New("")
	case reflect.Bool:
		return property.New(false)
	case reflect.Slice:
		return property.New(property.Array{})
	case reflect.Map:
		return property.New(property.Map{})
	case reflect.Struct:
		return property.New(new(marks).takeFields("", property.Map{}, t, notSecret))
	}
	return property.New(0.0)
}

// at returns the value at a path of map keys, and whether it or something above it is secret.
func at(m property.Map, path string) (v property.Value, secret bool) {
	v = property.New(m)
	for _, key := range input.SplitPath(path) {
		v = asMap(v).Get(key)
		secret = secret || v.Secret() || (v.IsArray() && v.HasSecrets())
	}
	return v, secret
}

// edit replaces the value at a path of map keys. A null result changes nothing.
func edit(m property.Map, keys []string, change func(property.Value) property.Value) property.Map {
	v := m.Get(keys[0])
	if len(keys) == 1 {
		v = change(v)
	} else if inner := edit(asMap(v), keys[1:], change); inner.Len() > 0 && (v.IsMap() || v.IsNull()) {
		v = property.WithGoValue(v, inner)
	}
	if v.IsNull() {
		return m
	}
	return m.Set(keys[0], v)
}

// makeUnknown marks those of the paths as unknown that are outputs of type t.
func makeUnknown(outputs property.Map, t reflect.Type, paths input.Paths) property.Map {
	for _, path := range paths {
		keys := input.SplitPath(path)
		for _, f := range Fields(t) {
			if f.Key == keys[0] {
				outputs = edit(outputs, keys, func(v property.Value) property.Value { return property.WithGoValue(v, property.Computed) })
			}
		}
	}
	return outputs
}
