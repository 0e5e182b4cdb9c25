package proxmox

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/files"
)

// Manager does what is the same for every kind of guest. It serves one kind, for one run.
type Manager struct {
	cluster *cluster.Cluster
	guests  *cluster.Guests
	ha      *HAManager
	groups  lifecycle.RestartGroups
	loads   nodeLoads

	// These hold what was there before this run made anything: the guests, those up for the shortest time, and running creates and clones.
	firstList  lifecycle.Shared[[]cluster.ListedGuest]
	newest     lifecycle.Shared[[]*cluster.Guest]
	allocating lifecycle.Shared[[]api.UPID]
	// awaited has the exit status of each of those tasks, once it has been waited for.
	awaited lifecycle.Shared[string]

	// origins has the guests that are cloned, by VMID. templatesChanged is when this run last made or destroyed a template.
	origins          lifecycle.Shared[*cluster.Guest]
	templatesChanged atomic.Pointer[time.Time]
	// pools has the pools that are known to exist.
	pools lifecycle.Shared[bool]
}

// noteTemplateChange makes the next search for a template list the guests again.
func (m *Manager) noteTemplateChange() { m.templatesChanged.Store(new(time.Now())) }

func (m *Manager) lastTemplateChange() time.Time {
	return *cmp.Or(m.templatesChanged.Load(), &time.Time{})
}

// Driver creates, reads, updates and destroys VMs and Disks. It lives for one run.
type Driver struct {
	cluster *cluster.Cluster
	manager *Manager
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

// HAManager talks to the cluster's HA manager about guests of one kind.
type HAManager struct {
	cluster *cluster.Cluster
	guests  *cluster.Guests
}

// NewManager returns the manager of one kind of a cluster's guests.
func NewManager(c *cluster.Cluster, guests *cluster.Guests) *Manager {
	return &Manager{cluster: c, guests: guests, ha: &HAManager{cluster: c, guests: guests}}
}

// NewDriver returns the driver for a cluster's VMs.
func NewDriver(c *cluster.Cluster, manager *Manager, store *files.Store) *Driver {
	q := &Driver{cluster: c, manager: manager, store: store}
	q.holders = &holders{cluster: c, driver: q}
	return q
}
