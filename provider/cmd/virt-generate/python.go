package main

import (
	"maps"
	"path"
	"strings"

	"github.com/pulumi/pulumi/pkg/v3/codegen/python"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
)

// pythonSDK takes a plain string wherever an input is an enum, as TypeScript does. Its outputs stay enums.
// The schema itself cannot say so, since that would change the types of the Go SDK.
func pythonSDK(spec schema.PackageSpec) (files, error) {
	generate := func(spec schema.PackageSpec) (files, error) {
		pkg, err := bind(spec)
		if err != nil {
			return nil, err
		}
		return python.GeneratePackage(tool, pkg, nil, nil)
	}
	strict, err := generate(spec)
	if err != nil {
		return nil, err
	}
	sdk, err := generate(withStringsForEnums(spec))
	for name := range sdk {
		if path.Base(name) == "outputs.py" {
			sdk[name] = strict[name]
		}
	}
	return sdk, err
}

func withStringsForEnums(spec schema.PackageSpec) schema.PackageSpec {
	widenAll := func(properties map[string]schema.PropertySpec) map[string]schema.PropertySpec {
		widened := maps.Clone(properties)
		for name, property := range widened {
			property.TypeSpec = widen(spec, property.TypeSpec)
			widened[name] = property
		}
		return widened
	}
	wide := spec
	wide.Resources = maps.Clone(spec.Resources)
	for token, r := range wide.Resources {
		r.InputProperties = widenAll(r.InputProperties)
		wide.Resources[token] = r
	}
	wide.Types = maps.Clone(spec.Types)
	for token, t := range wide.Types {
		t.Properties = widenAll(t.Properties)
		wide.Types[token] = t
	}
	return wide
}

func widen(spec schema.PackageSpec, t schema.TypeSpec) schema.TypeSpec {
	switch {
	case len(spec.Types[strings.TrimPrefix(t.Ref, typePrefix)].Enum) > 0:
		return schema.TypeSpec{OneOf: []schema.TypeSpec{{Type: "string"}, t}, Plain: t.Plain}
	case t.Items != nil:
		t.Items = new(widen(spec, *t.Items))
	}
	return t
}
