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
	groups  lifecycle.RestartGroups
	loads   nodeLoads
	exits   exits

	backupJobs *backupJobs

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

// NewManager returns the manager of one kind of a cluster's guests.
func NewManager(c *cluster.Cluster, guests *cluster.Guests) *Manager {
	return &Manager{cluster: c, guests: guests, HA: &HAManager{cluster: c, guests: guests}, backupJobs: &backupJobs{cluster: c}}
}

// NoteTemplateChange makes the next search for a template list the guests again.
func (m *Manager) NoteTemplateChange() { m.templatesChanged.Store(new(time.Now())) }

func (m *Manager) lastTemplateChange() time.Time {
	return *cmp.Or(m.templatesChanged.Load(), &time.Time{})
}
