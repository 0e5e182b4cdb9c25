package resource

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"strings"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
)

// examples holds a YAML program for each resource and function: that of virt:proxmox:Vm is examples/proxmox/Vm.yaml.
// The tests run each on the default simulator.
//
//go:embed examples
var examples embed.FS

// usage has each example in every language, by token. `make generate` writes it, so that the plugin needs no code generator.
//
//go:embed usage.json
var usage []byte

// UsageStart is where the examples begin in a description. Pulumi's generators know it.
const UsageStart = "\n\n{{% examples %}}"

// Example returns the YAML program for a resource or a function.
func Example(token string) ([]byte, error) {
	return examples.ReadFile("examples" + strings.ReplaceAll(strings.TrimPrefix(token, Name), ":", "/") + ".yaml")
}

// SetUsage ends the description of each resource and function with its text, in place of the one that it has.
func SetUsage(spec *schema.PackageSpec, texts map[string]string) {
	with := func(description, token string) string {
		own, _, _ := strings.Cut(description, UsageStart)
		return own + texts[token]
	}
	for token, r := range spec.Resources {
		r.Description = with(r.Description, token)
		spec.Resources[token] = r
	}
	for token, f := range spec.Functions {
		f.Description = with(f.Description, token)
		spec.Functions[token] = f
	}
}

// withExamples adds the examples to the schema.
func withExamples(inner p.Provider) p.Provider {
	outer := inner
	outer.GetSchema = func(ctx context.Context, req p.GetSchemaRequest) (p.GetSchemaResponse, error) {
		resp, err := inner.GetSchema(ctx, req)
		if err != nil {
			return resp, err
		}
		var spec schema.PackageSpec
		if err := json.Unmarshal([]byte(resp.Schema), &spec); err != nil {
			return resp, fmt.Errorf("reading the inferred schema: %w", err)
		}
		var texts map[string]string
		if err := json.Unmarshal(usage, &texts); err != nil {
			return resp, fmt.Errorf("reading the examples: %w", err)
		}
		SetUsage(&spec, texts)
		text, err := json.Marshal(spec)
		return p.GetSchemaResponse{Schema: string(text)}, err
	}
	return outer
}
