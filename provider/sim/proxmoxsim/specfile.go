package proxmoxsim

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

var (
	typedSize    = regexp.MustCompile(`(?i)^\s*(\d+(?:\.\d+)?)\s*([KMGT])(?:i?B)?\s*$`)
	unknownField = regexp.MustCompile(`field (.+) not found in type \S+`)
)

// UnmarshalYAML reads a size with a binary unit.
func (s *Size) UnmarshalYAML(node *yaml.Node) error {
	m := typedSize.FindStringSubmatch(node.Value)
	if m == nil {
		return fmt.Errorf("line %d: %q is not a size: write a number and a unit, such as 512M or 40G", node.Line, node.Value)
	}
	*s = parseSize(m[1] + strings.ToUpper(m[2]))
	return nil
}

// ParseSpec reads and checks a cluster file, which is a [Spec] in YAML. Errors name their line.
func ParseSpec(file []byte) (*Spec, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(file))
	decoder.KnownFields(true)
	spec := &Spec{}
	if err := decoder.Decode(spec); errors.Is(err, io.EOF) {
		return nil, errors.New("the cluster file is empty")
	} else if err != nil {
		text := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), "unmarshal errors:\n  ")
		return nil, errors.New(unknownField.ReplaceAllString(text, `unknown key "$1"`))
	}
	var rest yaml.Node
	if err := decoder.Decode(&rest); !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("line %d: a cluster file holds one YAML document", max(rest.Line, 1))
	}
	trial, err := New(Options{Spec: spec})
	if mistake, ok := errors.AsType[*specError](err); ok {
		return nil, fmt.Errorf("line %d: %w", lineOf(file, mistake.path), err)
	} else if err != nil {
		return nil, err
	}
	trial.Close()
	return spec, nil
}

// lineOf finds the line of a path, or of as much of it as the file has.
func lineOf(file []byte, path []string) int {
	var document yaml.Node
	if yaml.Unmarshal(file, &document) != nil || len(document.Content) == 0 {
		return 1
	}
	at := document.Content[0]
	for _, step := range path {
		parent := at
		for i, child := range parent.Content {
			if parent.Kind == yaml.SequenceNode && strconv.Itoa(i) == step {
				at = child
			} else if parent.Kind == yaml.MappingNode && i%2 == 0 && child.Value == step {
				at = parent.Content[i+1]
			}
		}
	}
	return at.Line
}
