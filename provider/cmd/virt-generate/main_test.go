package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/resource"
)

func TestCheckFindsEveryKindOfStaleFileAndGenerateMendsIt(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	root := t.TempDir()
	write := func(name string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte("text"), 0o600))
	}
	write("LICENSE")
	require.NoError(t, run(root, false))
	write("sdk/nodejs/node_modules/left-by-npm.js")
	require.NoError(t, run(root, true), "generating twice gives the same")

	write("docs/reference/proxmox/Vm.md")
	write("schema.json")
	write("sdk/python/pulumi_virt/dropped.py")
	require.NoError(t, os.Remove(filepath.Join(root, "sdk/nodejs/index.ts")))
	assert.ErrorContains(t, run(root, true), "docs/reference/proxmox/Vm.md\n  schema.json\n  sdk/nodejs/index.ts\n  sdk/python/pulumi_virt/dropped.py")

	require.NoError(t, run(root, false))
	assert.NoError(t, run(root, true))
	assert.FileExists(t, filepath.Join(root, "sdk/nodejs/node_modules/left-by-npm.js"))
}

func TestEverythingInTheSchemaIsDescribed(t *testing.T) {
	spec, err := providerSchema(t.Context())
	require.NoError(t, err)
	var undescribed []string
	check := func(name, description string, properties ...map[string]schema.PropertySpec) {
		if strings.TrimSpace(description) == "" {
			undescribed = append(undescribed, name)
		}
		for _, group := range properties {
			for key, property := range group {
				if strings.TrimSpace(property.Description) == "" {
					undescribed = append(undescribed, name+"."+key)
				}
			}
		}
	}
	check("the package", spec.Description, spec.Config.Variables)
	check("the provider", spec.Provider.Description, spec.Provider.InputProperties, spec.Provider.Properties)
	for token, r := range spec.Resources {
		description, _, _ := strings.Cut(r.Description, resource.UsageStart)
		check(token, description, r.InputProperties, r.Properties)
	}
	for token, f := range spec.Functions {
		description, _, _ := strings.Cut(f.Description, resource.UsageStart)
		check(token, description, f.Inputs.Properties, f.ReturnType.ObjectTypeSpec.Properties)
	}
	for token, typ := range spec.Types {
		check(token, typ.Description, typ.Properties)
	}
	assert.Empty(t, undescribed)
}

func TestEveryResourceAndFunctionHasAnExampleOfItself(t *testing.T) {
	spec, err := providerSchema(t.Context())
	require.NoError(t, err)
	examples, err := allExamples(spec)
	require.NoError(t, err)
	assert.Len(t, examples, len(spec.Resources)+len(spec.Functions))
	for token, listings := range examples {
		require.Len(t, listings, 4, token)
		assert.Regexp(t, token+`\b`, listings[3].code)
	}
}

func TestEachSDKShowsTheExampleInItsOwnLanguage(t *testing.T) {
	sdks, err := generate(t.Context(), nil)
	require.NoError(t, err)
	for name, code := range map[string]string{
		"go/virt/proxmox/pool.go": "proxmox.NewPool(ctx", "nodejs/proxmox/pool.ts": "new virt.proxmox.Pool(", "python/pulumi_virt/proxmox/pool.py": "= virt.proxmox.Pool(",
	} {
		assert.Contains(t, string(sdks["sdk/"+name]), code)
		assert.NotContains(t, string(sdks["sdk/"+name]), "type: virt:proxmox:Pool")
	}
}

func TestPulumiNeverLooksForThePluginInItsOwnRegistry(t *testing.T) {
	sdks, err := generate(t.Context(), nil)
	require.NoError(t, err)
	for _, name := range []string{"go/virt/pulumi-plugin.json", "nodejs/package.json", "python/pulumi_virt/pulumi-plugin.json"} {
		assert.Regexp(t, `"server": "github://.*/pulumivirt/pulumi-virt"`, string(sdks["sdk/"+name]))
	}
}
