package resource

import "github.com/pulumi/pulumi-go-provider/middleware/schema"

const repository = "github.com/pulumivirt/pulumi-virt"

func metadata() schema.Metadata {
	return schema.Metadata{
		DisplayName: "Virt",
		Description: "Virtual machines, disks and cloud-init on Proxmox VE and OpenNebula.",
		Keywords:    []string{"pulumi", "proxmox", "opennebula", "category/infrastructure", "kind/native"},
		Repository:  "https://" + repository,
		License:     "Apache-2.0",
		LanguageMap: map[string]any{
			"go": map[string]any{
				"importBasePath":                 repository + "/sdk/go/virt",
				"generateResourceContainerTypes": true,
				"respectSchemaVersion":           true,
			},
			"nodejs": map[string]any{"packageName": "pulumi-virt", "respectSchemaVersion": true},
			"python": map[string]any{
				"packageName": "pulumi_virt", "respectSchemaVersion": true, "pyproject": map[string]any{"enabled": true},
			},
		},
	}
}
