package main

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/blang/semver"
	"github.com/hashicorp/hcl/v2"
	gogen "github.com/pulumi/pulumi/pkg/v3/codegen/go"
	"github.com/pulumi/pulumi/pkg/v3/codegen/hcl2/syntax"
	"github.com/pulumi/pulumi/pkg/v3/codegen/nodejs"
	"github.com/pulumi/pulumi/pkg/v3/codegen/pcl"
	"github.com/pulumi/pulumi/pkg/v3/codegen/python"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"

	"github.com/pulumivirt/pulumi-virt/provider/internal/resource"
)

// A listing is an example in one language.
type listing struct {
	// title names the language for a reader, and fence for Markdown.
	title, fence, code string
}

func (l listing) String() string {
	return "```" + l.fence + "\n" + strings.TrimSpace(l.code) + "\n```\n"
}

var languages = []struct {
	title, fence, file string
	generate           func(*pcl.Program) (map[string][]byte, hcl.Diagnostics, error)
}{
	{"TypeScript", "typescript", "index.ts", nodejs.GenerateProgram},
	{"Python", "python", "__main__.py", python.GenerateProgram},
	{"Go", "go", "main.go", gogen.GenerateProgram},
}

// exportedList matches where Go's generator exports a function's result as it is, which does not compile.
var exportedList = regexp.MustCompile(`(ctx\.Export\("\w+", )(found\.\w+)\)`)

// ownLoader has only our package.
type ownLoader struct{ pkg *schema.Package }

func (l ownLoader) LoadPackage(string, *semver.Version) (*schema.Package, error) { return l.pkg, nil }

func (l ownLoader) LoadPackageV2(context.Context, *schema.PackageDescriptor) (*schema.Package, error) {
	return l.pkg, nil
}

// allExamples returns the example of each resource and function in every language, by token.
func allExamples(spec schema.PackageSpec) (map[string][]listing, error) {
	pkg, err := bind(spec)
	if err != nil {
		return nil, err
	}
	all := map[string][]listing{}
	for _, token := range slices.AppendSeq(slices.Collect(maps.Keys(spec.Resources)), maps.Keys(spec.Functions)) {
		all[token], err = exampleOf(token, ownLoader{pkg})
		if err != nil {
			return nil, fmt.Errorf("the example of %s, below provider/internal/resource: %w", token, err)
		}
	}
	return all, nil
}

func exampleOf(token string, loader schema.Loader) (listings []listing, err error) {
	original, err := resource.Example(token)
	if err != nil {
		return nil, err
	}
	source, err := toPCL(original)
	if err != nil {
		return nil, err
	}
	for _, language := range languages {
		// A generator changes the program that it is given.
		program, err := bindProgram(source, loader)
		if err != nil {
			return nil, err
		}
		generated, problems, err := language.generate(program)
		if err != nil {
			return nil, err
		}
		if problems.HasErrors() {
			return nil, problems
		}
		code := exportedList.ReplaceAllString(string(generated[language.file]), "${1}pulumi.Any($2))")
		listings = append(listings, listing{language.title, language.fence, code})
	}
	return append(listings, listing{"YAML", "yaml", string(original)}), nil
}

func bindProgram(source string, loader schema.Loader) (*pcl.Program, error) {
	parser := syntax.NewParser()
	if err := parser.ParseFile(strings.NewReader(source), "example.pp"); err != nil {
		return nil, err
	}
	if parser.Diagnostics.HasErrors() {
		return nil, parser.Diagnostics
	}
	program, problems, err := pcl.BindProgram(parser.Files, loader)
	if err == nil && problems.HasErrors() {
		return nil, problems
	}
	return program, err
}

// usageTexts has the examples as a description holds them. An SDK's generator keeps only its own language.
func usageTexts(examples map[string][]listing) map[string]string {
	texts := map[string]string{}
	for token, listings := range examples {
		text := resource.UsageStart + "\n## Example Usage\n{{% example %}}\n\n"
		for _, l := range listings {
			text += l.String()
		}
		texts[token] = text + "{{% /example %}}\n{{% /examples %}}"
	}
	return texts
}
