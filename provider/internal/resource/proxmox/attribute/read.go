package attribute

import (
	"reflect"
	"slices"
	"strconv"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// Read returns the T that a config amounts to, without its secrets. Two fields may share a slot, as disks and
// CD drives do: belongs says whether the device at a key is one of a field. It may be nil for a T with no devices.
func Read[T any](config cluster.Config, belongs func(field, key string) bool) (settings T) {
	r := reader{config: config, belongs: belongs, target: &settings}
	r.readObject("", reflect.TypeFor[T](), "")
	return settings
}

type reader struct {
	config  cluster.Config
	belongs func(field, key string) bool
	target  any
}

func (r reader) readObject(path string, t reflect.Type, device string) {
	for _, f := range kit.Fields(t) {
		a := ofField(path, f, device)
		switch inner := kit.Indirect(f.Type); {
		case f.Tag.Get("slots") != "":
			r.readDevices(a)
		case inner.Kind() == reflect.Struct:
			r.readObject(a.Path, inner, "")
		case a.InConfig() && !f.Secret:
			r.readValue(a)
		}
	}
}

func (r reader) readDevices(a Attribute) {
	for _, key := range Slots(a.Field.Tag.Get("slots")) {
		if !r.config.Has(key) || !r.belongs(a.Field.Key, key) {
			continue
		}
		path, t := a.deviceAt(key)
		kit.SetLeaf(r.target, path, reflect.Zero(t))
		r.readObject(path, t, key)
	}
}

func (r reader) readValue(a Attribute) {
	text, ok := r.config.Get(a.location())
	if !ok {
		return
	}
	if value := a.Parse(text); value.IsValid() {
		kit.SetLeaf(r.target, a.Path, value)
	}
}

// ofField returns the attribute, without a value, of a field of the object at parent.
func ofField(parent string, f kit.Field, device string) Attribute {
	return Attribute{Leaf: kit.Leaf{Path: input.JoinPath(parent, f.Key), Field: f}, Device: device}
}

// deviceAt returns the path and the type of the device in one of a field's slots.
func (a Attribute) deviceAt(slot string) (string, reflect.Type) {
	t := kit.Indirect(a.Field.Type)
	if t.Kind() == reflect.Map {
		return input.JoinPath(a.Path, slot), t.Elem()
	}
	return a.Path, t
}

// PathsByKey lists the attributes of a T that each key of a config holds.
func PathsByKey[T any]() map[string]input.Paths {
	paths := map[string]input.Paths{}
	addPaths(paths, "", reflect.TypeFor[T](), "")
	return paths
}

func addPaths(paths map[string]input.Paths, parent string, t reflect.Type, device string) {
	for _, f := range kit.Fields(t) {
		a := ofField(parent, f, device)
		switch inner := kit.Indirect(f.Type); {
		case f.Tag.Get("slots") != "":
			for _, slot := range Slots(f.Tag.Get("slots")) {
				path, t := a.deviceAt(slot)
				addPaths(paths, path, t, slot)
			}
		case inner.Kind() == reflect.Struct:
			addPaths(paths, a.Path, inner, "")
		case a.InConfig():
			key := a.location().Key
			paths[key] = append(paths[key], a.Path)
		}
	}
}

// Parse turns the server's spelling into a value of the attribute's type. The result is invalid if the type cannot hold it.
func (a Attribute) Parse(text string) reflect.Value {
	t := kit.Indirect(a.Field.Type)
	if t.Kind() == reflect.Map {
		t = t.Elem()
	}
	values := a.codec().decode(text)
	element := t
	if t.Kind() == reflect.Slice {
		element = t.Elem()
	}
	list := reflect.MakeSlice(reflect.SliceOf(element), 0, len(values))
	for _, value := range values {
		v, ok := parseScalar(value, element)
		if !ok {
			return reflect.Value{}
		}
		list = reflect.Append(list, v)
	}
	if t.Kind() == reflect.Slice {
		return list
	}
	return list.Index(0)
}

func parseScalar(text string, t reflect.Type) (reflect.Value, bool) {
	switch t.Kind() {
	case reflect.Bool:
		on, err := input.ParseBool(text)
		return reflect.ValueOf(on), err == nil
	case reflect.Int, reflect.Float64:
		n, err := strconv.ParseFloat(text, 64)
		return reflect.ValueOf(n).Convert(t), err == nil
	}
	choices := kit.EnumValues(t)
	return reflect.ValueOf(text).Convert(t), text != "" && (choices == nil || slices.Contains(choices, text))
}
