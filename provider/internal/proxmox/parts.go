package proxmox

import (
	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/files"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// Driver creates, reads, updates and destroys VMs and Disks. It lives for one run.
type Driver struct {
	cluster *cluster.Cluster
	manager *guest.Manager
	store   *files.Store
	holders *holders

	agentCalls, migrations lifecycle.Limiter
	// listings has the files of a node, storage and type of content.
	listings lifecycle.Shared[[]cluster.Volume]
}

// holders reads and changes the holders of Disks. It remembers what this run has done to them, which the server does not show.
type holders struct {
	cluster *cluster.Cluster
	driver  *Driver
	// made holds the ids of the Disks that this run has made.
	made collections.Set[string]
	// lent has, by VMID, the ids of the Disks that this run has moved through a VM. movedFrom holds their former volumes.
	lent      collections.Table[int, []string]
	movedFrom collections.Set[string]
	// restarted holds the VMs that were started after a move, without a wait for the guest.
	restarted collections.Set[int]
	// stuck has the failure of each VM that did not shut down for a move.
	stuck collections.Table[int, error]
}

// NewDriver returns the driver for a cluster's VMs.
func NewDriver(c *cluster.Cluster, manager *guest.Manager, store *files.Store) *Driver {
	q := &Driver{cluster: c, manager: manager, store: store}
	q.holders = &holders{cluster: c, driver: q}
	return q
}
