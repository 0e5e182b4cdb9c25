// Package proxmox lists the Pulumi resources of Proxmox VE. Each subject is a package below this one,
// with its inputs, their documentation, and thin operations over a driver.
package proxmox

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/access"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/backup"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/backupjob"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/container"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/disk"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/file"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/firewall"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/harule"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/lookup"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/mapping"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/pool"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/sdn"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/snapshot"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/storage"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/vm"
)

// Resources lists the custom resources.
func Resources() []kit.Resource {
	return []kit.Resource{
		kit.Register(vm.Resource{}),
		kit.Register(container.Resource{}),
		kit.Register(disk.Resource{}),
		kit.Register(file.Image{}),
		kit.Register(file.CloudInit{}),
		kit.Register(pool.New()),
		kit.Register(backupjob.New()),
		kit.Register(snapshot.Resource{}),
		kit.Register(backup.Resource{}),
		kit.Register(access.NewUser()),
		kit.Register(access.NewGroup()),
		kit.Register(access.NewRole()),
		kit.Register(access.NewACL()),
		kit.Register(access.NewToken()),
		kit.Register(firewall.NewCluster()),
		kit.Register(firewall.NewNode()),
		kit.Register(firewall.NewGroup()),
		kit.Register(firewall.NewSet()),
		kit.Register(firewall.NewAlias()),
		kit.Register(storage.New()),
		kit.Register(sdn.NewZone()),
		kit.Register(sdn.NewVNet()),
		kit.Register(mapping.NewPCI()),
		kit.Register(mapping.NewUSB()),
		kit.Register(mapping.NewDirectory()),
		kit.Register(harule.New()),
	}
}

// Functions lists the look-ups.
func Functions() []infer.InferredFunction {
	return []infer.InferredFunction{
		infer.Function(&lookup.GetVM{}), infer.Function(&lookup.GetVMs{}), infer.Function(&lookup.GetNodes{}),
		infer.Function(&lookup.GetStorages{}), infer.Function(&lookup.GetVersion{}), infer.Function(&lookup.GetOrphanedVolumes{}),
		infer.Function(&lookup.GetBackups{}), infer.Function(&lookup.GetContainer{}), infer.Function(&lookup.GetContainers{}),
		infer.Function(&lookup.GetGuestImports{}),
	}
}

// Components lists the component resources.
func Components() []infer.InferredComponent {
	return []infer.InferredComponent{kit.NewComponent[*vm.Group, vm.GroupArgs, *vm.GroupState](&vm.Group{})}
}
