package kit

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

const wildcard = "*"

// ignore applies the ignoreChanges option to plain inputs. The engine has put the old inputs at those
// paths, but the server may have something else since, and that must be neither compared nor overwritten.
//
// It returns the ignored inputs in one spelling. A list is one input, so where only a part of
// one is ignored, it returns inputs that have that part as state has it.
func ignore(option []string, inputs, state property.Map, t reflect.Type) (input.Paths, property.Map) {
	found := ignored{parts: map[string][][]string{}}
	for _, path := range option {
		found.resolve("", t, input.SplitPath(path))
	}
	eachLeaf("", property.New(inputs), func(path string, declared property.Value) {
		var parts [][]string
		for pattern, more := range found.parts {
			if (input.Paths{pattern}).Covers(path) {
				parts = append(parts, more...)
			}
		}
		if len(parts) == 0 || !declared.IsArray() {
			return
		}
		stored, _ := at(state, path)
		if len(elementsOf(stored)) == 0 && ignoresAll(parts, declared.AsArray().Len()) {
			found.whole = append(found.whole, path)
		} else if stored.IsArray() {
			list := property.New(keepStoredParts(elementsOf(declared), elementsOf(stored), parts))
			inputs = edit(inputs, input.SplitPath(path), func(property.Value) property.Value { return list })
		}
	})
	return found.whole, inputs
}

// ignored is the ignoreChanges option, resolved against the type of the inputs.
type ignored struct {
	// whole lists the inputs that are ignored altogether.
	whole input.Paths
	// parts holds, by the path of a list, the rest of each path that leads into it.
	parts map[string][][]string
}

// resolve follows keys down from the input of type t at path. Keys that lead nowhere are dropped, as the engine drops them.
func (i *ignored) resolve(path string, t reflect.Type, keys []string) {
	t = Indirect(t)
	onlyWildcards := !slices.ContainsFunc(keys, func(key string) bool { return key != wildcard })
	wholeList := onlyWildcards && t.Kind() == reflect.Slice
	wholeMap := onlyWildcards && len(keys) == 1 && t.Kind() == reflect.Map
	switch {
	case len(keys) == 0, wholeList, wholeMap:
		i.whole = append(i.whole, path)
	case t.Kind() == reflect.Slice:
		i.parts[path] = append(i.parts[path], keys)
	case t.Kind() == reflect.Map:
		i.resolve(input.JoinPath(path, keys[0]), t.Elem(), keys[1:])
	case isObject(t):
		for _, f := range Fields(t) {
			if keys[0] == wildcard || fold(keys[0]) == fold(f.Key) {
				i.resolve(input.JoinPath(path, f.Key), f.Type, keys[1:])
			}
		}
	}
}

func ignoresElement(parts [][]string, index int) bool {
	return slices.ContainsFunc(parts, func(keys []string) bool { return len(keys) == 1 && keys[0] == strconv.Itoa(index) })
}

func ignoresAll(parts [][]string, length int) bool {
	for index := range length {
		if !ignoresElement(parts, index) {
			return false
		}
	}
	return length > 0
}

// keepStoredParts returns the declared list with the stored elements, or fields of them, in the ignored places.
func keepStoredParts(declared, stored []property.Value, parts [][]string) []property.Value {
	// The server sorts some lists, so an ignored place takes only an element that no other place declares.
	var spare []property.Value
	for _, element := range stored {
		claimed := false
		for index, other := range declared {
			claimed = claimed || !ignoresElement(parts, index) && sameText(element, other)
		}
		if !claimed {
			spare = append(spare, element)
		}
	}
	list := []property.Value{}
	for index := range max(len(declared), len(stored)) {
		switch {
		case !ignoresElement(parts, index) && index < len(declared):
			list = append(list, keepStoredFields(declared, stored, index, parts))
		case !ignoresElement(parts, index) || len(spare) == 0:
		case index < len(stored):
			pick := max(0, slices.IndexFunc(spare, func(v property.Value) bool { return v.Equals(stored[index]) }))
			list = append(list, spare[pick])
			spare = slices.Delete(spare, pick, pick+1)
		}
	}
	return list
}

func sameText(a, b property.Value) bool {
	return a.IsString() && b.IsString() && strings.EqualFold(a.AsString(), b.AsString())
}

func keepStoredFields(declared, stored []property.Value, index int, parts [][]string) property.Value {
	element := declared[index]
	if index >= len(stored) || !element.IsMap() {
		return element
	}
	object := element.AsMap()
	for _, keys := range parts {
		if len(keys) != 2 || keys[0] != wildcard && keys[0] != strconv.Itoa(index) {
			continue
		}
		if keys[1] == wildcard {
			return stored[index]
		}
		object = object.Delete(keys[1])
		if v := asMap(stored[index]).Get(keys[1]); !v.IsNull() {
			object = object.Set(keys[1], v)
		}
	}
	return property.New(object)
}
