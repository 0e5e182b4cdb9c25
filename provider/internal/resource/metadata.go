package resource

import "github.com/pulumi/pulumi-go-provider/middleware/schema"

const (
	owner      = "pulumivirt"
	project    = owner + "/pulumi-virt"
	repository = "github.com/" + project
	summary    = "Virtual machines, containers, disks, backups and the cluster around them, on Proxmox VE and OpenNebula."
)

func metadata() schema.Metadata {
	return schema.Metadata{
		DisplayName: "Virt",
		Description: summary,
		Keywords:    []string{"pulumi", "proxmox", "opennebula", "category/infrastructure", "kind/native"},
		Repository:  "https://" + repository,
		Homepage:    "https://" + repository,
		Publisher:   owner,
		LogoURL:     "https://raw.githubusercontent.com/" + project + "/main/docs/logo.svg",
		License:     "Apache-2.0",
		// Without this, Pulumi would look for a missing plugin among its own, where "virt" is not ours.
		PluginDownloadURL: "github://api.github.com/" + project,
		LanguageMap: map[string]any{
			"go": map[string]any{
				"importBasePath":                 repository + "/sdk/go/virt",
				"generateResourceContainerTypes": true,
				"respectSchemaVersion":           true,
			},
			"nodejs": map[string]any{
				"packageName":          "pulumi-virt",
				"packageDescription":   summary,
				"respectSchemaVersion": true,
				"typescriptVersion":    "^5.0.0",
			},
			"python": map[string]any{
				"packageName":          "pulumi_virt",
				"respectSchemaVersion": true,
				"inputTypes":           "classes-and-dicts",
				"pyproject":            map[string]any{"enabled": true},
			},
		},
	}
}
