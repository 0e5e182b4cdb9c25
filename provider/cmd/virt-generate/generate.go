package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"path"

	p "github.com/pulumi/pulumi-go-provider"
	gogen "github.com/pulumi/pulumi/pkg/v3/codegen/go"
	"github.com/pulumi/pulumi/pkg/v3/codegen/nodejs"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"

	"github.com/pulumivirt/pulumi-virt/provider"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource"
)

// tool is named in the header of each generated file.
const tool = "virt-generate"

func providerSchema(ctx context.Context) (schema.PackageSpec, error) {
	return p.GetSchema(ctx, provider.Name, provider.Version, provider.New())
}

// generate returns schema.json, the examples, the reference and every file of the SDKs.
func generate(ctx context.Context, license []byte) (files, error) {
	spec, err := providerSchema(ctx)
	if err != nil {
		return nil, err
	}
	examples, err := allExamples(spec)
	if err != nil {
		return nil, err
	}
	usage := usageTexts(examples)
	resource.SetUsage(&spec, usage)
	all := reference(spec, examples)
	for name, content := range map[string]any{"schema.json": spec, "provider/internal/resource/usage.json": usage} {
		all[name], err = indented(content)
		if err != nil {
			return nil, err
		}
	}
	for dir, sdk := range map[string]func(schema.PackageSpec) (files, error){goDir: goSDK, nodeDir: nodeSDK, pythonDir: pythonSDK} {
		generated, err := sdk(spec)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", dir, err)
		}
		generated["LICENSE"] = license
		for name, content := range generated {
			all[path.Join(dir, name)] = content
		}
	}
	return all, nil
}

// bind makes a package for one generator, since each writes to the one that it is given.
func bind(spec schema.PackageSpec) (*schema.Package, error) {
	pkg, problems, err := schema.BindSpec(spec, schema.NewNullLoader(), schema.ValidationOptions{})
	if err == nil && len(problems) > 0 {
		return nil, fmt.Errorf("the schema is not valid: %w", problems)
	}
	return pkg, err
}

func goSDK(spec schema.PackageSpec) (files, error) {
	pkg, err := bind(spec)
	if err != nil {
		return nil, err
	}
	return gogen.GeneratePackage(tool, pkg, nil)
}

// nodeSDK makes a package that npm can pack, or install from its path, as it stands.
// The generator's own expects a release script to compile it and to publish the output directory.
func nodeSDK(spec schema.PackageSpec) (files, error) {
	pkg, err := bind(spec)
	if err != nil {
		return nil, err
	}
	sdk, err := nodejs.GeneratePackage(tool, pkg, nil, nil, false, nil)
	if err != nil {
		return nil, err
	}
	var manifest map[string]any
	if err := json.Unmarshal(sdk["package.json"], &manifest); err != nil {
		return nil, err
	}
	manifest["main"], manifest["types"], manifest["files"] = "bin/index.js", "bin/index.d.ts", []string{"bin"}
	manifest["scripts"] = map[string]string{
		// The compiled code reads its version from a package.json beside it.
		"build": `tsc && node -e "fs.copyFileSync('package.json', 'bin/package.json')"`,
		// npm does not install the dependencies of a package that it links from a path.
		"prepare": "npm install --include=dev --ignore-scripts --no-package-lock --no-audit --no-fund && npm run build",
	}
	sdk["package.json"], err = indented(manifest)
	return sdk, err
}

func indented(v any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(v)
	return text.Bytes(), err
}
