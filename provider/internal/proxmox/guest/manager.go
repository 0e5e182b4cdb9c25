// Package guest does what is the same for VMs and containers: identity, allocation, placement, HA, the firewall,
// power, snapshots and destroy. It knows the kind of guest only through a [cluster.Kind], and through the
// small interfaces [Tracker], [Comparer] and [Extras] that the kind's own driver fills in.
package guest

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Manager does what is the same for every kind of guest. It serves one kind, for one run.
type Manager struct {
	cluster *cluster.Cluster
	guests  *cluster.Guests
	HA      *HAManager
	exits   exits
	*allKinds

	// These hold what was there before this run made anything: the guests, those up for the shortest time, and running creates and clones.
	firstList  lifecycle.Shared[[]cluster.ListedGuest]
	newest     lifecycle.Shared[[]*cluster.Guest]
	allocating lifecycle.Shared[[]api.UPID]
	// awaited has the exit status of each of those tasks, once it has been waited for.
	awaited lifecycle.Shared[string]

	// starts has the newest start tasks of each node.
	starts lifecycle.Shared[[]startTask]

	// origins has the guests that are cloned, by VMID. templatesChanged is when this run last made or destroyed a template.
	origins          lifecycle.Shared[*cluster.Guest]
	templatesChanged atomic.Pointer[time.Time]
}

// NewManagers returns the managers of a cluster's VMs and of its containers.
func NewManagers(c *cluster.Cluster) (vms, containers *Manager) {
	shared := &allKinds{backupJobs: &backupJobs{cluster: c}}
	manager := func(guests *cluster.Guests) *Manager {
		return &Manager{cluster: c, guests: guests, HA: &HAManager{cluster: c, guests: guests}, allKinds: shared}
	}
	shared.vms, shared.containers = manager(c.VMs), manager(c.Containers)
	return shared.vms, shared.containers
}

// allKinds is what the managers of a run share.
type allKinds struct {
	vms, containers *Manager
	groups          lifecycle.RestartGroups
	loads           nodeLoads
	backupJobs      *backupJobs
	migrations      lifecycle.Limiter
	// pools has the pools that are known to exist.
	pools lifecycle.Shared[bool]
	// listings has the files of a node, storage and type of content, and archives the content of the backups that are restored.
	listings lifecycle.Shared[[]cluster.Volume]
	archives lifecycle.Shared[*cluster.Archive]
}

func (m *Manager) noun() string { return m.guests.Kind.Noun }

// name returns what messages call the guest with a VMID.
func (m *Manager) name(vmid int) string { return m.guests.Kind.Name(vmid) }

// NoteTemplateChange makes the next search for a template list the guests again.
func (m *Manager) NoteTemplateChange() { m.templatesChanged.Store(new(time.Now())) }

func (m *Manager) lastTemplateChange() time.Time {
	return *cmp.Or(m.templatesChanged.Load(), &time.Time{})
}
