// Package attribute turns a struct of inputs into Proxmox settings, and a config back into such a struct.
//
// An attribute is one struct field. Beside kit's tags, these tie it to a config,
// and from them come its check, diff, write, reset, refresh and import:
//
//	pve      its location: "cores", "cpu.cputype", ".discard" (in the device's own key) or
//	         "ipconfig#.ip" (# is the device's number). "*" takes the map key as the location, and "env.*" as its option.
//	         "-" is read from the server by code of its own. Without the tag, only state has it.
//	codec    its spelling on the server, if that is not plain (see codecs.go)
//	default  what an unset location means, in the server's spelling
//	slots    on a device or a map of devices: the keys that it may have
//	bus      the buses that allow a drive option
package attribute

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// Attribute is a leaf of a struct of inputs, seen through its tags.
type Attribute struct {
	kit.Leaf
	// Device is the key of the device that the leaf is, or is in.
	Device string
}

// All flattens a struct by path. A nil list counts as set only if empty lists it.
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

// Leaves returns the attributes as [kit.Rules] compares them.
func Leaves(all map[string]Attribute) map[string]kit.Leaf {
	leaves := make(map[string]kit.Leaf, len(all))
	for path, a := range all {
		leaves[path] = a.Leaf
	}
	return leaves
}

// Exists is false for the zero Attribute, which is what a lookup in [All] gives for an unset input.
func (a Attribute) Exists() bool { return a.Value.IsValid() }

// IsDevice reports whether the attribute is an object with a key of its own, such as a disk.
func (a Attribute) IsDevice() bool { return a.IsObject() && a.Field.Tag.Get("slots") != "" }

// InConfig reports whether the attribute has a location in the config.
func (a Attribute) InConfig() bool { return a.tag() != "" && a.tag() != "-" }

// IsLocal reports whether only state knows the attribute.
func (a Attribute) IsLocal() bool { return a.tag() == "" && !a.IsObject() }

// IsRawKey reports whether the attribute is an entry of a map whose keys are those of the config.
func (a Attribute) IsRawKey() bool { return a.tag() == "*" }

// IsMapEntry reports whether the attribute is a raw key, or an entry of a map whose keys are the options of one key.
func (a Attribute) IsMapEntry() bool { return strings.HasSuffix(a.tag(), "*") }

func (a Attribute) tag() string { return a.Field.Tag.Get("pve") }

func (a Attribute) location() cluster.Location {
	_, number := input.SplitSlot(a.Device)
	switch tag := a.tag(); {
	case tag == "*":
		return cluster.Location{Key: a.Slot}
	case a.IsMapEntry():
		return cluster.Location{Key: strings.TrimSuffix(tag, ".*"), Option: a.Slot}
	case strings.HasPrefix(tag, "."):
		return cluster.ParseLocation(a.Device + tag)
	default:
		return cluster.ParseLocation(strings.Replace(tag, "#", strconv.Itoa(number), 1))
	}
}

func (a Attribute) codec() codec {
	if name := a.Field.Tag.Get("codec"); name != "" {
		return codecs[name]
	}
	if a.IsRawKey() {
		return plain.comparedBy(func(declared, observed string) bool { return cluster.SameValue(a.Slot, declared, observed) })
	}
	switch kit.Indirect(a.Field.Type).Kind() {
	case reflect.Bool:
		return codecs["bool"]
	case reflect.Int, reflect.Float64:
		return codecs["number"]
	case reflect.Slice:
		return codecs["list"]
	}
	return plain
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
			list = append(list, fmt.Sprint(element))
		}
		return list
	case reflect.Bool:
		return []string{flag(v.Bool())}
	}
	return []string{fmt.Sprint(v.Interface())}
}

// Setting returns the attribute's value in the server's spelling. tagCase is set if the cluster tells tags apart by letter case.
func (a Attribute) Setting(tagCase bool) (cluster.Setting, error) {
	c := a.codec()
	l := a.location()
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
	if a.IsLocal() && stored.Exists() {
		return kit.Same(a.Leaf, stored.Leaf)
	}
	declared, _ := a.Setting(tagCase) // Check has refused what does not encode.
	observed := declared.Default
	if stored.Exists() {
		s, _ := stored.Setting(tagCase)
		observed = s.Value
	} else if a.IsLocal() && observed == "" {
		return false
	}
	return declared.Means(observed)
}

// IsDefault reports whether the attribute means the same as leaving it out.
func (a Attribute) IsDefault(tagCase bool) bool { return a.SameAs(Attribute{}, tagCase) }

// Slots expands a slots tag such as "ide0-3 sata0-5".
func Slots(tag string) (slots []string) {
	for span := range strings.FieldsSeq(tag) {
		first, last, _ := strings.Cut(span, "0-")
		n, err := strconv.Atoi(last)
		if err != nil {
			slots = append(slots, span)
			continue
		}
		for i := range n + 1 {
			slots = append(slots, first+strconv.Itoa(i))
		}
	}
	return slots
}
