package opennebulasim

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"regexp"
	"strings"
	"time"

	"gopkg.in/yaml.v3"
)

// ParseSpec reads a [Spec] from YAML. It refuses unknown keys, and its errors name the line.
func ParseSpec(data []byte) (*Spec, error) {
	var root, extra yaml.Node
	decoder, spec := yaml.NewDecoder(bytes.NewReader(data)), &Spec{}
	if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
		return spec, nil
	} else if err != nil {
		return nil, plainYAMLError(err)
	}
	if err := decoder.Decode(&extra); err != nil && !errors.Is(err, io.EOF) {
		return nil, plainYAMLError(err)
	} else if err == nil && extra.Content[0].Tag != "!!null" {
		return nil, fmt.Errorf("line %d: a second document begins: describe the cloud in one", extra.Line)
	}
	if err := tidy(root.Content[0], reflect.TypeFor[Spec]()); err != nil {
		return nil, err
	}
	if err := root.Decode(spec); err != nil {
		return nil, plainYAMLError(err)
	}
	if mistake := spec.withDefaults().validate(); mistake != nil {
		return nil, fmt.Errorf("line %d: %w", child(child(root.Content[0], mistake.section), mistake.entry).Line, mistake)
	}
	return spec, nil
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
	for i := pick(node.Kind == yaml.MappingNode, 1, 0); i < len(node.Content); i += pick(node.Kind == yaml.MappingNode, 2, 1) {
		inner, err := t, error(nil)
		if t.Kind() != reflect.Struct {
			inner = t.Elem()
		} else if key := node.Content[i-1]; key.Tag == "!!merge" {
			continue
		} else if inner, err = fieldType(key, t); err != nil {
			return err
		}
		if err := tidy(node.Content[i], inner); err != nil {
			return err
		}
	}
	return nil
}

func fieldType(key *yaml.Node, t reflect.Type) (reflect.Type, error) {
	var known []string
	for field := range t.Fields() {
		name := field.Tag.Get("yaml")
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
	fraction := t.Kind() == reflect.Int && node.ShortTag() == "!!float"
	if err := node.Decode(reflect.New(t).Interface()); err == nil && !fraction {
		return nil
	}
	return fmt.Errorf("line %d: %q is not %s", node.Line, node.Value, map[reflect.Type]string{
		reflect.TypeFor[int](): "a whole number", reflect.TypeFor[bool](): "true or false",
		reflect.TypeFor[Size](): "a size with a unit, such as 40G", reflect.TypeFor[time.Duration](): "a duration with a unit, such as 1.5s",
	}[t])
}

var sizePattern = regexp.MustCompile(`(?i)^(\d+(?:\.\d+)?)\s*([KMGT])(?:i?B)?$`)

// UnmarshalText reads a size such as 40G, 1.5T or "512 MiB". Every unit is binary.
func (s *Size) UnmarshalText(text []byte) error {
	if m := sizePattern.FindStringSubmatch(string(text)); m != nil {
		unit := KiB << (10 * strings.Index("KMGT", strings.ToUpper(m[2])))
		if size := decimal(m[1]) * float64(unit); size < math.MaxInt64/2 {
			*s = Size(size)
			return nil
		}
	}
	return fmt.Errorf("%q is not a size with a unit, such as 40G", text)
}
