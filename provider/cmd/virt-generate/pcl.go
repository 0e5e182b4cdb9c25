package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// Pulumi's generators read its own language, PCL. Its converter from YAML needs an older Pulumi than the provider has,
// so this converts the little of YAML that the examples use, and refuses the rest.

type yamlProgram struct {
	Config, Variables, Resources, Outputs yaml.Node
}

type yamlResource struct {
	Type                string
	Properties, Options yaml.Node
}

type yamlInvoke struct {
	Function, Return string
	Arguments        yaml.Node
}

var (
	wholeReference = regexp.MustCompile(`^\$\{([^}]+)\}$`)
	identifier     = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

// pclWriter keeps its first error.
type pclWriter struct {
	text strings.Builder
	err  error
}

func toPCL(program []byte) (string, error) {
	var parsed yamlProgram
	decoder := yaml.NewDecoder(strings.NewReader(string(program)))
	decoder.KnownFields(true)
	w := &pclWriter{err: decoder.Decode(&parsed)}
	eachEntry(&parsed.Config, w.config)
	eachEntry(&parsed.Variables, func(name string, value *yaml.Node) { w.printf("%s = %s\n", name, w.expression(value)) })
	eachEntry(&parsed.Resources, w.resource)
	eachEntry(&parsed.Outputs, func(name string, value *yaml.Node) {
		w.printf("output %q {\nvalue = %s\n}\n", name, w.expression(value))
	})
	return w.text.String(), w.err
}

func eachEntry(mapping *yaml.Node, visit func(key string, value *yaml.Node)) {
	for i := 0; i < len(mapping.Content); i += 2 {
		visit(mapping.Content[i].Value, mapping.Content[i+1])
	}
}

func (w *pclWriter) printf(format string, args ...any) { fmt.Fprintf(&w.text, format, args...) }

func (w *pclWriter) check(err error) {
	if w.err == nil {
		w.err = err
	}
}

func (w *pclWriter) config(name string, node *yaml.Node) {
	var setting struct {
		Type    string
		Default yaml.Node
	}
	w.check(node.Decode(&setting))
	w.printf("config %q %q {\n", name, setting.Type)
	if !setting.Default.IsZero() {
		w.printf("default = %s\n", w.expression(&setting.Default))
	}
	w.printf("}\n")
}

func (w *pclWriter) resource(name string, node *yaml.Node) {
	var r yamlResource
	w.check(node.Decode(&r))
	attribute := func(key string, value *yaml.Node) { w.printf("%s = %s\n", key, w.expression(value)) }
	w.printf("resource %q %q {\n", name, r.Type)
	eachEntry(&r.Properties, attribute)
	if !r.Options.IsZero() {
		w.printf("options {\n")
		eachEntry(&r.Options, attribute)
		w.printf("}\n")
	}
	w.printf("}\n")
}

func (w *pclWriter) expression(node *yaml.Node) string {
	var parts []string
	switch {
	case node.Kind == yaml.SequenceNode:
		for _, element := range node.Content {
			parts = append(parts, w.expression(element))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case node.Kind == yaml.MappingNode && len(node.Content) == 2 && strings.HasPrefix(node.Content[0].Value, "fn::"):
		return w.call(node.Content[0], node.Content[1])
	case node.Kind == yaml.MappingNode:
		eachEntry(node, func(key string, value *yaml.Node) {
			if !identifier.MatchString(key) {
				key = strconv.Quote(key)
			}
			parts = append(parts, key+" = "+w.expression(value))
		})
		return "{" + strings.Join(parts, ", ") + "}"
	case node.Tag != "!!str":
		return node.Value
	case wholeReference.MatchString(node.Value):
		return wholeReference.FindStringSubmatch(node.Value)[1]
	}
	return strconv.Quote(node.Value)
}

func (w *pclWriter) call(function, argument *yaml.Node) string {
	if function.Value != "fn::invoke" {
		w.check(fmt.Errorf("line %d: %s cannot be converted", function.Line, function.Value))
		return ""
	}
	var invoke yamlInvoke
	w.check(argument.Decode(&invoke))
	arguments := "{}"
	if !invoke.Arguments.IsZero() {
		arguments = w.expression(&invoke.Arguments)
	}
	return strings.TrimSuffix(fmt.Sprintf("invoke(%q, %s).%s", invoke.Function, arguments, invoke.Return), ".")
}
