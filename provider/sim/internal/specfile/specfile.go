// Package specfile reads the YAML files that describe a simulated cluster.
package specfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v3"
)

// A File knows where its entries stood.
type File struct{ root *yaml.Node }

// Decode fills the struct that spec points to, by its yaml tags. It refuses unknown keys, forgives
// their letter case and stray spaces, and names the line in its errors.
func Decode(data []byte, spec any) (File, error) {
	var document, extra yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return File{&document}, nil
	} else if err != nil {
		return File{}, cmp.Or(pastedByMistake(data), plainYAMLError(err))
	}
	if err := decoder.Decode(&extra); err != nil && !errors.Is(err, io.EOF) {
		return File{}, cmp.Or(pastedByMistake(data), plainYAMLError(err))
	} else if err == nil && extra.Content[0].Tag != "!!null" {
		return File{}, fmt.Errorf("line %d: a second document begins: describe the cluster in one", extra.Line)
	}
	root := document.Content[0]
	if err := tidy(root, reflect.TypeOf(spec)); err != nil {
		return File{}, errors.Join(err, pastedByMistake(data))
	}
	if err := root.Decode(spec); err != nil {
		return File{}, plainYAMLError(err)
	}
	return File{root}, nil
}

// Line returns the line of the entry at a path of keys and indexes, or of its nearest parent.
func (f File) Line(path ...any) int {
	node := f.root
	for _, entry := range path {
		node = child(node, entry)
	}
	return node.Line
}

// pastedByMistake names what YAML's own messages leave the reader to guess, or returns nil.
func pastedByMistake(data []byte) error {
	for i, line := range strings.Split(string(data), "\n") {
		switch text := strings.TrimLeft(line, " "); {
		case strings.HasPrefix(text, "\t"):
			return fmt.Errorf("line %d: indented with a tab: use spaces", i+1)
		case strings.HasPrefix(text, "```"):
			return fmt.Errorf("line %d: a Markdown fence: remove it", i+1)
		case strings.Contains(text, "\u00a0"):
			return fmt.Errorf("line %d: a no-break space: use an ordinary one", i+1)
		}
	}
	return nil
}

func plainYAMLError(err error) error {
	return errors.New(strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), "unmarshal errors:\n  "))
}

// child returns the entry of a list or mapping with that index or key, or else the node itself.
func child(node *yaml.Node, entry any) *yaml.Node {
	for i, candidate := range node.Content {
		if node.Kind == yaml.SequenceNode && entry == i {
			return candidate
		}
		if node.Kind == yaml.MappingNode && i%2 == 0 && entry == candidate.Value {
			return node.Content[i+1]
		}
	}
	return node
}

// tidy checks a node against the type that it will fill, and evens out letter case and stray spaces.
func tidy(node *yaml.Node, t reflect.Type) error {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	wanted, example := yaml.ScalarNode, "a single value"
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		wanted, example = yaml.MappingNode, "keys and values, such as {name: x}"
	case reflect.Slice:
		wanted, example = yaml.SequenceNode, "a list, such as [a, b]"
	}
	switch {
	case node.Kind == yaml.AliasNode:
		return tidy(node.Alias, t)
	case node.Tag == "!!null":
		return nil
	case node.Kind != wanted:
		return fmt.Errorf("line %d: expected %s", node.Line, example)
	case node.Kind == yaml.ScalarNode:
		return tidyScalar(node, t)
	}
	for i := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			continue
		}
		if t.Kind() == reflect.Struct && node.Content[i-1].Tag == "!!merge" {
			continue
		}
		inner, err := typeAt(node, i, t)
		if err != nil {
			return err
		}
		if err := tidy(node.Content[i], inner); err != nil {
			return err
		}
	}
	return nil
}

// typeAt is the type of the value at index i of a node that is decoded into a t.
func typeAt(node *yaml.Node, i int, t reflect.Type) (reflect.Type, error) {
	if t.Kind() == reflect.Struct {
		return fieldType(node.Content[i-1], t)
	}
	return t.Elem(), nil
}

func fieldType(key *yaml.Node, t reflect.Type) (reflect.Type, error) {
	var known []string
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if name == "" || name == "-" {
			continue
		}
		if strings.EqualFold(name, strings.TrimSpace(key.Value)) {
			key.Value = name
			return field.Type, nil
		}
		known = append(known, name)
	}
	return nil, fmt.Errorf("line %d: unknown key %q: use one of %s", key.Line, key.Value, strings.Join(known, ", "))
}

func tidyScalar(node *yaml.Node, t reflect.Type) error {
	node.Value = strings.TrimSpace(node.Value)
	if t.Kind() == reflect.String {
		return nil
	}
	// A quoted number or boolean counts as one.
	node.Style, node.Tag = 0, ""
	err := node.Decode(reflect.New(t).Interface())
	var mismatch *yaml.TypeError
	wanted := "a whole number"
	switch {
	case err == nil && (t.Kind() != reflect.Int || node.ShortTag() != "!!float"):
		return nil
	case err != nil && !errors.As(err, &mismatch):
		return fmt.Errorf("line %d: %w", node.Line, err)
	case t.Kind() == reflect.Bool:
		wanted = "true or false"
	case t == reflect.TypeFor[time.Duration]():
		wanted = "a duration with a unit, such as 1.5s"
	}
	return fmt.Errorf("line %d: %q is not %s", node.Line, node.Value, wanted)
}

var sizePattern = regexp.MustCompile(`(?i)^(\d+(?:\.\d+)?)\s*([KMGT])(?:i?B)?$`)

// ParseSize returns the bytes in a size such as 40G, 1.5T or "512 MiB". Every unit is binary.
func ParseSize(text string) (int64, error) {
	if m := sizePattern.FindStringSubmatch(text); m != nil {
		count, err := strconv.ParseFloat(m[1], 64)
		size := math.Ldexp(count, 10*(1+strings.Index("KMGT", strings.ToUpper(m[2]))))
		if err == nil && size < math.MaxInt64/2 {
			return int64(size), nil
		}
	}
	return 0, fmt.Errorf("%q is not a size with a unit, such as 40G", text)
}
