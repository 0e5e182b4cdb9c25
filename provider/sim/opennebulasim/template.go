package opennebulasim

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A vector is an attribute with named values, such as one DISK.
type vector map[string]string

// An attribute is a single value, or a vector if that is not nil.
type attribute struct {
	name   string
	value  string
	vector vector
}

// A template is a list of attributes, in which a name may repeat.
type template []attribute

func (t template) has(name string) bool {
	return slices.ContainsFunc(t, func(a attribute) bool { return a.name == name })
}

func (t template) get(name string) string {
	for _, a := range t {
		if a.name == name && a.vector == nil {
			return a.value
		}
	}
	return ""
}

func (t template) vectors(name string) []vector {
	var found []vector
	for _, a := range t {
		if a.name == name && a.vector != nil {
			found = append(found, a.vector)
		}
	}
	return found
}

// vector returns the first vector of that name, or nil.
func (t template) vector(name string) vector {
	if found := t.vectors(name); len(found) > 0 {
		return found[0]
	}
	return nil
}

// find returns the vector of that name whose key holds id, or nil.
func (t template) find(name, key string, id int) vector {
	for _, v := range t.vectors(name) {
		if v[key] == fmt.Sprint(id) {
			return v
		}
	}
	return nil
}

func (t *template) set(name string, value any) {
	t.remove(name)
	*t = append(*t, attribute{name: name, value: fmt.Sprint(value)})
}

func (t *template) add(name string, v vector) { *t = append(*t, attribute{name: name, vector: v}) }

// remove deletes every attribute of that name and returns them.
func (t *template) remove(name string) template {
	var kept, removed template
	for _, a := range *t {
		if a.name == name {
			removed = append(removed, a)
		} else {
			kept = append(kept, a)
		}
	}
	*t = kept
	return removed
}

func (t *template) removeWhere(name, key, value string) {
	*t = slices.DeleteFunc(*t, func(a attribute) bool { return a.name == name && a.vector[key] == value })
}

// merge lets each attribute of other replace all of its namesakes.
func (t *template) merge(other template) {
	for _, a := range other {
		t.remove(a.name)
	}
	*t = append(*t, other.clone()...)
}

func (t template) clone() template {
	copied := slices.Clone(t)
	for i := range copied {
		copied[i].vector = maps.Clone(copied[i].vector)
	}
	return copied
}

var elementName = regexp.MustCompile(`^[\pL_][\pL\pN_.-]*$`)

// storable reports whether the server can read back the XML that it writes for the template: it
// wraps values in CDATA without escaping them, and its parser has a limit on size.
func (t template) storable() bool {
	const maxValue = 10_000_000
	ok := func(name, value string) bool {
		return elementName.MatchString(name) && !strings.Contains(value, "]]>") && len(value) <= maxValue
	}
	for _, a := range t {
		if !ok(a.name, a.value) {
			return false
		}
		for key, value := range a.vector {
			if !ok(key, value) {
				return false
			}
		}
	}
	return true
}

func (t template) xml(root string) string {
	sorted := slices.Clone(t)
	slices.SortStableFunc(sorted, func(a, b attribute) int { return cmp.Compare(a.name, b.name) })
	var b strings.Builder
	for _, a := range sorted {
		if a.vector == nil {
			b.WriteString(cdata(a.name, a.value))
		} else {
			b.WriteString(a.vector.xml(a.name))
		}
	}
	return element(root, b.String())
}

func (v vector) xml(root string) string {
	var b strings.Builder
	for _, key := range slices.Sorted(maps.Keys(v)) {
		b.WriteString(cdata(key, v[key]))
	}
	return element(root, b.String())
}

// fill sets the keys that v lacks, skipping empty values.
func (v vector) fill(defaults vector) {
	for key, value := range defaults {
		if v[key] == "" && value != "" {
			v[key] = value
		}
	}
}

func element(name string, children ...string) string {
	return "<" + name + ">" + strings.Join(children, "") + "</" + name + ">"
}

func cdata(name, value string) string { return element(name, "<![CDATA[", value, "]]>") }

// fields writes an element for each pair of a name and a value.
func fields(pairs ...any) string {
	var b strings.Builder
	for i := 0; i < len(pairs); i += 2 {
		b.WriteString(element(pairs[i].(string), escapeText(fmt.Sprint(pairs[i+1]))))
	}
	return b.String()
}

func idList(name string, ids ...int) string {
	var b strings.Builder
	for _, id := range slices.Sorted(slices.Values(ids)) {
		b.WriteString(fields("ID", id))
	}
	return element(name, b.String())
}
