package proxmox

import (
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// destructive is a step that goes through the gate. Preflight asks the gate's questions before the first write.
type destructive interface {
	destruction(*guest.State) cluster.Destruction
}
