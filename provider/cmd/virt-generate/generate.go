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
	"github.com/pulumi/pulumi/pkg/v3/codegen/python"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"

	"github.com/pulumivirt/pulumi-virt/provider"
)

// tool is named in the header of each generated file.
const tool = "virt-generate"

func providerSchema(ctx context.Context) (schema.PackageSpec, error) {
	return p.GetSchema(ctx, provider.Name, provider.Version, provider.New())
}

// generate returns schema.json and every file of the SDKs.
func generate(ctx context.Context, license []byte) (files, error) {
	spec, err := providerSchema(ctx)
	if err != nil {
		return nil, err
	}
	all := files{}
	all["schema.json"], err = indented(spec)
	if err != nil {
		return nil, err
	}
	for dir, sdk := range map[string]func(*schema.Package) (files, error){goDir: goSDK, nodeDir: nodeSDK, pythonDir: pythonSDK} {
		// A generator writes to the package that it is given, so each gets its own.
		pkg, problems, err := schema.BindSpec(spec, schema.NewNullLoader(), schema.ValidationOptions{})
		if err != nil {
			return nil, err
		}
		if len(problems) > 0 {
			return nil, fmt.Errorf("the schema is not valid: %w", problems)
		}
		generated, err := sdk(pkg)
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

func goSDK(pkg *schema.Package) (files, error) { return gogen.GeneratePackage(tool, pkg, nil) }

func pythonSDK(pkg *schema.Package) (files, error) {
	return python.GeneratePackage(tool, pkg, nil, nil)
}

// nodeSDK makes a package that npm can pack, or install from its path, as it stands.
// The generator's own expects a release script to compile it and to publish the output directory.
func nodeSDK(pkg *schema.Package) (files, error) {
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
