// Package proxmox holds the Pulumi resources of Proxmox VE: their inputs, their
// documentation, and thin operations over the driver.
package proxmox

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// Resources lists the custom resources.
func Resources() []kit.Resource {
	return []kit.Resource{
		kit.Register(VM{}),
		kit.Register(Disk{}),
		kit.Register(Image{}),
		kit.Register(CloudInit{}),
		kit.NewResource[*Pool, PoolArgs, PoolState](&Pool{}),
		kit.Register(Snapshot{}),
	}
}

// Functions lists the look-ups.
func Functions() []infer.InferredFunction {
	return []infer.InferredFunction{
		infer.Function(&GetVM{}), infer.Function(&GetVMs{}), infer.Function(&GetNodes{}),
		infer.Function(&GetStorages{}), infer.Function(&GetVersion{}), infer.Function(&GetOrphanedVolumes{}),
	}
}

// Components lists the component resources.
func Components() []infer.InferredComponent {
	return []infer.InferredComponent{kit.NewComponent[*VMGroup, VMGroupArgs, *VMGroupState](&VMGroup{})}
}
