package attribute

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// An attribute of a Vm is one struct field. Beside kit's tags, these tie it to the VM's config,
// and from them come its check, diff, write, reset, refresh and import:
//
//	pve      its location: "cores", "cpu.cputype", ".discard" (in the device's own key) or
//	         "ipconfig#.ip" (# is the device's number). "*" takes the map key as the location.
//	         "-" is read from the server by code of its own. Without the tag, only state has it.
//	codec    its spelling on the server, if that is not plain (see codecs.go)
//	default  what an unset location means, in the server's spelling
//	slots    on a device or a map of devices: the keys that it may have
//	bus      the buses that allow a drive option

// Attribute is a leaf of a Vm's settings, seen through its tags.
type Attribute struct {
	kit.Leaf
	// Device is the key of the device that the leaf is, or is in.
	Device string
}

// All flattens settings by path.
func All(settings any, empty input.Paths) map[string]Attribute {
	leaves := kit.Leaves(settings, empty)
	all := make(map[string]Attribute, len(leaves))
	for path, leaf := range leaves {
		a := Attribute{Leaf: leaf, Device: leaf.Slot}
		if top := leaves[input.SplitPath(path)[0]]; leaf.Slot == "" && top.Value.IsValid() {
			a.Device = top.Field.Tag.Get("slots")
		}
		all[path] = a
	}
	return all
}

func (a Attribute) IsDevice() bool { return a.IsObject() && a.Field.Tag.Get("slots") != "" }

// InConfig reports whether the attribute has a location in the VM's config.
func (a Attribute) InConfig() bool { return a.Tag() != "" && a.Tag() != "-" }

// IsLocal reports whether only state knows the attribute.
func (a Attribute) IsLocal() bool { return a.Tag() == "" && !a.IsObject() }

func (a Attribute) Tag() string { return a.Field.Tag.Get("pve") }

func (a Attribute) location() cluster.Location {
	_, number := input.SplitSlot(a.Device)
	switch tag := a.Tag(); {
	case tag == "*":
		return cluster.Location{Key: a.Slot}
	case strings.HasPrefix(tag, "."):
		return cluster.ParseLocation(a.Device + tag)
	default:
		return cluster.ParseLocation(strings.Replace(tag, "#", strconv.Itoa(number), 1))
	}
}

func (a Attribute) codec() codec {
	name := a.Field.Tag.Get("codec")
	switch kind := kit.Indirect(a.Field.Type).Kind(); {
	case name != "":
	case a.Tag() == "*":
		return codecs[""].with(func(c *codec) {
			c.alike = func(declared, observed string) bool { return cluster.SameValue(a.Slot, declared, observed) }
		})
	case kind == reflect.Bool:
		name = "bool"
	case kind == reflect.Int || kind == reflect.Float64:
		name = "number"
	case kind == reflect.Slice:
		name = "list"
	}
	return codecs[name]
}

// Comparable is an object in a list, such as a firewall rule.
type Comparable interface {
	// Meaning is the same text for two objects that mean the same.
	Meaning() string
}

// Texts returns a value as a codec takes it.
func Texts(v reflect.Value) (list []string) {
	switch v.Kind() {
	case reflect.Slice:
		for _, element := range v.Seq2() {
			if object, ok := element.Interface().(Comparable); ok {
				element = reflect.ValueOf(object.Meaning())
			}
			list = append(list, element.String())
		}
		return list
	case reflect.Bool:
		return []string{map[bool]string{true: "1", false: "0"}[v.Bool()]}
	}
	return []string{fmt.Sprint(v.Interface())}
}

// Setting returns the attribute's value in the server's spelling.
func (a Attribute) Setting(tagCase bool) (cluster.Setting, error) {
	c, l := a.codec(), a.location()
	if a.Field.Tag.Get("codec") == "tags" {
		c.alike = func(declared, observed string) bool {
			return cluster.CanonicalTags(declared, tagCase) == cluster.CanonicalTags(observed, tagCase)
		}
	}
	value, err := c.encode(Texts(a.Value))
	switch {
	case err != nil || c.free || !a.InConfig():
	case strings.ContainsAny(value, "\r\n") && l.Key != "cipassword":
		err = errors.New("must be a single line")
	case l.Option != "" && strings.Contains(value, ","):
		err = errors.New("cannot hold a comma, which Proxmox takes for the start of another option")
	}
	if l.Key == "cipassword" {
		value = strings.TrimRight(value, "\r\n")
	}
	return cluster.Setting{Path: a.Path, Location: l, Value: value, Default: a.Field.Tag.Get("default"), Same: c.same}, err
}

// SameAs reports whether the attribute has the meaning of the stored one, which is absent if it is the zero attribute.
func (a Attribute) SameAs(stored Attribute, tagCase bool) bool {
	if a.IsLocal() && stored.Value.IsValid() {
		return kit.Same(a.Leaf, stored.Leaf)
	}
	declared, _ := a.Setting(tagCase) // Check has seen to that.
	observed := declared.Default
	if stored.Value.IsValid() {
		s, _ := stored.Setting(tagCase)
		observed = s.Value
	} else if a.IsLocal() && observed == "" {
		return false
	}
	return declared.Value == observed || declared.Same(declared.Value, observed)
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

// Slots expands a slots tag such as "ide0-3 sata0-5".
func Slots(tag string) (slots []string) {
	for span := range strings.FieldsSeq(tag) {
		first, last, _ := strings.Cut(span, "0-")
		n, err := strconv.Atoi(last)
		if err != nil {
			return []string{span}
		}
		for i := range n + 1 {
			slots = append(slots, first+strconv.Itoa(i))
		}
	}
	return slots
}

// Read returns the settings that a config amounts to. present says whether a device is to be read from a key.
func Read[T any](config cluster.Config, present func(field, key string) bool) (settings T) {
	var read func(path string, t reflect.Type, device string)
	read = func(path string, t reflect.Type, device string) {
		for _, f := range kit.Fields(t) {
			a := Attribute{kit.Leaf{Path: input.JoinPath(path, f.Key), Field: f}, device}
			inner := kit.Indirect(f.Type)
			for _, key := range Slots(f.Tag.Get("slots")) {
				if _, ok := config.Get(cluster.Location{Key: key}); ok && present(f.Key, key) {
					at, object := a.Path, inner
					if inner.Kind() == reflect.Map {
						at, object = input.JoinPath(at, key), inner.Elem()
					}
					kit.SetLeaf(&settings, at, reflect.Zero(object))
					read(at, object, key)
				}
			}
			if inner.Kind() == reflect.Struct && f.Tag.Get("slots") == "" {
				read(a.Path, inner, "")
			} else if text, ok := config.Get(a.location()); ok && a.InConfig() && !f.Secret {
				if value := a.Parse(text); value.IsValid() {
					kit.SetLeaf(&settings, a.Path, value)
				}
			}
		}
	}
	read("", reflect.TypeFor[T](), "")
	return settings
}

// PathsByKey lists the attributes that are read from each key of a config.
func PathsByKey[T any]() map[string]input.Paths {
	outputs := map[string]input.Paths{}
	var walk func(path string, t reflect.Type, device string)
	walk = func(path string, t reflect.Type, device string) {
		for _, f := range kit.Fields(t) {
			a := Attribute{kit.Leaf{Path: input.JoinPath(path, f.Key), Field: f}, device}
			inner, slots := kit.Indirect(f.Type), Slots(f.Tag.Get("slots"))
			switch {
			case len(slots) > 0 && inner.Kind() == reflect.Map:
				for _, slot := range slots {
					walk(input.JoinPath(a.Path, slot), inner.Elem(), slot)
				}
			case inner.Kind() == reflect.Struct:
				walk(a.Path, inner, f.Tag.Get("slots"))
			case a.InConfig():
				key := a.location().Key
				outputs[key] = append(outputs[key], a.Path)
			}
		}
	}
	walk("", reflect.TypeFor[T](), "")
	return outputs
}
