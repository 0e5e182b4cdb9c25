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

// examples holds a YAML program for each resource: that of virt:proxmox:Vm is examples/proxmox/Vm.yaml.
// The tests run each on the default simulator.
//
//go:embed examples
var examples embed.FS

// withExamples ends the description of each resource with its example.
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
		for token, r := range spec.Resources {
			name := "examples" + strings.ReplaceAll(strings.TrimPrefix(token, Name), ":", "/") + ".yaml"
			if example, err := examples.ReadFile(name); err == nil {
				r.Description += "\n\n## Example Usage\n\n```yaml\n" + string(example) + "```"
				spec.Resources[token] = r
			}
		}
		text, err := json.Marshal(spec)
		return p.GetSchemaResponse{Schema: string(text)}, err
	}
	return outer
}
