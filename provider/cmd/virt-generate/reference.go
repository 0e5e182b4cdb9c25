package main

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"

	"github.com/pulumivirt/pulumi-virt/provider/internal/resource"
)

const (
	generatedNote = "<!-- Generated from the schema by `make generate`. Do not edit. -->\n\n"
	typePrefix    = "#/types/"
)

// reference returns a page for each resource and function, one for the provider, and their index.
func reference(spec schema.PackageSpec, examples map[string][]listing) files {
	pages := files{}
	index := generatedNote + "# Reference\n\nNames are spelled as in TypeScript and YAML. Python writes `waitFor` as `wait_for`, and Go as `WaitFor`.\n\n" +
		"[The provider's configuration](provider.md) has a page of its own.\n"
	add := func(token, description string, inputs, outputs schema.ObjectTypeSpec) {
		own, _, _ := strings.Cut(description, resource.UsageStart)
		p := newPage(spec, token, own)
		p.examples(examples[token])
		p.section("Inputs", inputs)
		p.section("Outputs", outputs)
		name := strings.ReplaceAll(strings.TrimPrefix(token, spec.Name+":"), ":", "/") + ".md"
		pages[path.Join(referenceDir, name)] = p.finish()
		index += fmt.Sprintf("| [`%s`](%s) | %s |\n", token, name, cell(firstSentence(own)))
	}
	index += "\n| Resource | Is |\n|---|---|\n"
	for _, token := range slices.Sorted(maps.Keys(spec.Resources)) {
		r := spec.Resources[token]
		add(token, r.Description, schema.ObjectTypeSpec{Properties: r.InputProperties, Required: r.RequiredInputs}, schema.ObjectTypeSpec{Properties: ownOutputs(r)})
	}
	index += "\n| Function | Does |\n|---|---|\n"
	for _, token := range slices.Sorted(maps.Keys(spec.Functions)) {
		f := spec.Functions[token]
		add(token, f.Description, *f.Inputs, schema.ObjectTypeSpec{Properties: f.ReturnType.ObjectTypeSpec.Properties})
	}
	provider := newPage(spec, "The provider", spec.Provider.Description)
	provider.section("Configuration", schema.ObjectTypeSpec{Properties: spec.Provider.InputProperties})
	pages[path.Join(referenceDir, "provider.md")] = provider.finish()
	pages[path.Join(referenceDir, "README.md")] = []byte(index)
	return pages
}

// ownOutputs shortens the descriptions that only repeat an input's.
func ownOutputs(r schema.ResourceSpec) map[string]schema.PropertySpec {
	outputs := maps.Clone(r.Properties)
	for name, output := range outputs {
		if output.Description == r.InputProperties[name].Description {
			output.Description = "As the input."
			outputs[name] = output
		}
	}
	return outputs
}

func firstSentence(text string) string {
	paragraph, _, _ := strings.Cut(text, "\n")
	sentence, _, _ := strings.Cut(paragraph, ". ")
	return strings.TrimSuffix(sentence, ".") + "."
}

// cell makes a text fit in a table.
var cell = strings.NewReplacer("\n\n", " ", "\n", " ", "|", `\|`, "<", "&lt;").Replace

type page struct {
	spec schema.PackageSpec
	text strings.Builder
	// mentioned lists the types that the page must go on to describe.
	mentioned []string
}

func newPage(spec schema.PackageSpec, title, description string) *page {
	p := &page{spec: spec}
	p.printf("%s# %s\n\n%s\n", generatedNote, title, description)
	return p
}

func (p *page) printf(format string, args ...any) { fmt.Fprintf(&p.text, format, args...) }

func (p *page) examples(listings []listing) {
	p.printf("\n## Example\n")
	for _, l := range listings {
		if l.fence == "yaml" {
			p.printf("\n%s", l)
		} else {
			p.printf("\n<details><summary>%s</summary>\n\n%s\n</details>\n", l.title, l)
		}
	}
}

func (p *page) section(title string, object schema.ObjectTypeSpec) {
	if len(object.Properties) > 0 {
		p.printf("\n## %s\n", title)
		p.properties(object)
	}
}

func (p *page) properties(object schema.ObjectTypeSpec) {
	p.printf("\n| Name | Type | Description |\n|---|---|---|\n")
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		property := object.Properties[name]
		kind := p.typeName(property.TypeSpec)
		if slices.Contains(object.Required, name) {
			kind += ", required"
		}
		if property.Secret {
			kind += ", secret"
		}
		p.printf("| `%s` | %s | %s |\n", name, kind, cell(property.Description))
	}
}

func (p *page) typeName(t schema.TypeSpec) string {
	token, isOurs := strings.CutPrefix(t.Ref, typePrefix)
	switch {
	case isOurs:
		if !slices.Contains(p.mentioned, token) {
			p.mentioned = append(p.mentioned, token)
		}
		return fmt.Sprintf("[%s](#%s)", shortName(token), strings.ToLower(shortName(token)))
	case t.Items != nil:
		return "list of " + p.typeName(*t.Items)
	case t.AdditionalProperties != nil:
		return "map of " + p.typeName(*t.AdditionalProperties)
	}
	return cmp.Or(t.Type, shortName(path.Base(t.Ref)))
}

func shortName(token string) string { return token[strings.LastIndex(token, ":")+1:] }

// finish describes the types, which may mention more.
func (p *page) finish() []byte {
	if len(p.mentioned) > 0 {
		p.printf("\n## Types\n")
	}
	for i := 0; i < len(p.mentioned); i++ {
		t := p.spec.Types[p.mentioned[i]]
		p.printf("\n### %s\n\n%s\n", shortName(p.mentioned[i]), t.Description)
		if len(t.Enum) == 0 {
			p.properties(t.ObjectTypeSpec)
			continue
		}
		p.printf("\n")
		for _, value := range t.Enum {
			p.printf("%s\n", strings.TrimSuffix(fmt.Sprintf("- `%v`: %s", value.Value, cell(value.Description)), ": "))
		}
	}
	return []byte(p.text.String())
}
