// Package resource assembles the provider from the resources of every platform.
package resource

import (
	"slices"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/config"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/opennebula"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox"
)

// Name is the Pulumi package's name.
const Name = "virt"

// Provider returns one provider instance. It serves one configuration, and is dead after Cancel.
func Provider(host httpclient.Host) p.Provider {
	resources := slices.Concat(proxmox.Resources(), opennebula.Resources())
	options := infer.Options{
		Metadata:   metadata(),
		Config:     infer.Config(config.New(host)),
		Functions:  slices.Concat(proxmox.Functions(), opennebula.Functions()),
		Components: proxmox.Components(),
	}
	for _, r := range resources {
		options.Resources = append(options.Resources, r.Inferred)
	}
	return kit.WrapConfig[config.Config](kit.WrapReplacements(kit.Wrap(withExamples(infer.Provider(options)), resources)))
}
