// Package tmpl holds OpenNebula's templates, the lists of attributes that describe every object,
// and reads and writes them as the server does.
package tmpl

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/xmldoc"
)

// A Vector is an attribute with named values, such as one DISK.
type Vector map[string]string

// An Attribute is a single value, or a vector if that is not nil.
type Attribute struct {
	Name   string
	Value  string
	Vector Vector
}

// A Template is a list of attributes, in which a name may repeat.
type Template []Attribute

func (t Template) Has(name string) bool {
	return slices.ContainsFunc(t, func(a Attribute) bool { return a.Name == name })
}

// Get returns the first single value of that name, or nothing.
func (t Template) Get(name string) string {
	for _, a := range t {
		if a.Name == name && a.Vector == nil {
			return a.Value
		}
	}
	return ""
}

// Vectors returns the vectors of that name. They are shared with the template.
func (t Template) Vectors(name string) []Vector {
	var found []Vector
	for _, a := range t {
		if a.Name == name && a.Vector != nil {
			found = append(found, a.Vector)
		}
	}
	return found
}

// Vector returns the first vector of that name, or nil.
func (t Template) Vector(name string) Vector {
	if found := t.Vectors(name); len(found) > 0 {
		return found[0]
	}
	return nil
}

// Find returns the vector of that name whose key holds id, or nil.
func (t Template) Find(name, key string, id int) Vector {
	for _, v := range t.Vectors(name) {
		if v[key] == fmt.Sprint(id) {
			return v
		}
	}
	return nil
}

// Set replaces every attribute of that name with one value.
func (t *Template) Set(name string, value any) {
	t.Remove(name)
	*t = append(*t, Attribute{Name: name, Value: fmt.Sprint(value)})
}

func (t *Template) Add(name string, v Vector) { *t = append(*t, Attribute{Name: name, Vector: v}) }

// Remove deletes every attribute of that name and returns them.
func (t *Template) Remove(name string) Template {
	var kept, removed Template
	for _, a := range *t {
		if a.Name == name {
			removed = append(removed, a)
		} else {
			kept = append(kept, a)
		}
	}
	*t = kept
	return removed
}

// RemoveWhere deletes the vectors of that name whose key holds the value.
func (t *Template) RemoveWhere(name, key, value string) {
	*t = slices.DeleteFunc(*t, func(a Attribute) bool { return a.Name == name && a.Vector[key] == value })
}

// Merge lets each attribute of other replace all of its namesakes.
func (t *Template) Merge(other Template) {
	for _, a := range other {
		t.Remove(a.Name)
	}
	*t = append(*t, other.Clone()...)
}

func (t Template) Clone() Template {
	copied := slices.Clone(t)
	for i := range copied {
		copied[i].Vector = maps.Clone(copied[i].Vector)
	}
	return copied
}

var elementName = regexp.MustCompile(`^[\pL_][\pL\pN_.-]*$`)

// Storable reports whether the server can read back the XML that it writes for the template: it
// wraps values in CDATA without escaping them, and its parser has a limit on size.
func (t Template) Storable() bool {
	const maxValue = 10_000_000
	ok := func(name, value string) bool {
		return elementName.MatchString(name) && !strings.Contains(value, "]]>") && len(value) <= maxValue
	}
	for _, a := range t {
		if !ok(a.Name, a.Value) {
			return false
		}
		for key, value := range a.Vector {
			if !ok(key, value) {
				return false
			}
		}
	}
	return true
}

func (t Template) XML(root string) string {
	sorted := slices.Clone(t)
	slices.SortStableFunc(sorted, func(a, b Attribute) int { return cmp.Compare(a.Name, b.Name) })
	var b strings.Builder
	for _, a := range sorted {
		if a.Vector == nil {
			b.WriteString(xmldoc.CDATA(a.Name, a.Value))
		} else {
			b.WriteString(a.Vector.XML(a.Name))
		}
	}
	return xmldoc.Element(root, b.String())
}

func (v Vector) XML(root string) string {
	var b strings.Builder
	for _, key := range slices.Sorted(maps.Keys(v)) {
		b.WriteString(xmldoc.CDATA(key, v[key]))
	}
	return xmldoc.Element(root, b.String())
}

// Fill sets the keys that v lacks, skipping empty values.
func (v Vector) Fill(defaults Vector) {
	for key, value := range defaults {
		if v[key] == "" && value != "" {
			v[key] = value
		}
	}
}

// Values lists, sorted, a key's value in each vector of that name, or with no key the attributes' own.
func (t Template) Values(name, key string) (values []string) {
	for _, a := range t {
		if value, present := a.Vector[key]; a.Name == name && (present || key == "") {
			values = append(values, a.Value+value)
		}
	}
	slices.Sort(values)
	return values
}

// Only returns a copy with just those keys.
func (v Vector) Only(keys []string) Vector {
	kept := Vector{}
	for _, key := range keys {
		if value, ok := v[key]; ok {
			kept[key] = value
		}
	}
	return kept
}

// FillIfSet is [Vector.Fill] for a vector that may be nil.
func (v Vector) FillIfSet(defaults Vector) {
	if v != nil {
		v.Fill(defaults)
	}
}

// Number reads the integer at the start of text, as a C++ stream does. Without one it is 0.
func Number(text string) int {
	end := 0
	for end < len(text) && (text[end] >= '0' && text[end] <= '9' || end == 0 && text[0] == '-') {
		end++
	}
	n, _ := strconv.Atoi(text[:end])
	return n
}

// Decimal reads a finite number. Without one it is 0.
func Decimal(text string) float64 {
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
		return 0
	}
	return f
}

// IsYes reads a boolean.
func IsYes(text string) bool { return strings.EqualFold(text, "YES") }
