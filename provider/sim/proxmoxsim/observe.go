package proxmoxsim

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Request is a call that arrived over HTTP.
type Request struct {
	Time time.Time
	// Version is the release that was simulated, such as "8.4".
	Version string
	Method  string
	// Path is below /api2/json, and Route is its pattern, such as /nodes/{node}/qemu/{vmid}/config.
	Path, Route string
	// Params holds the query and the body.
	Params url.Values
	User   string
	// Status and Duration are zero unless the client got a reply.
	Status   int
	Duration time.Duration
}

// Requests returns every request so far, in order of arrival.
func (c *Cluster) Requests() []Request {
	c.enter()
	defer c.leave()
	return slices.Clone(c.requests)
}

// Tasks returns every task so far, in order of their start.
func (c *Cluster) Tasks() []Task {
	c.enter()
	defer c.leave()
	tasks := make([]Task, len(c.tasks))
	for i, t := range c.tasks {
		tasks[i] = t.Task
		tasks[i].Log = slices.Clone(t.Log)
	}
	return tasks
}

// Inventory names what a cluster holds. Compare two to see that it was left as it was found.
type Inventory struct {
	// Guests are like "qemu/9000 on pve1".
	Guests []string
	// Volumes are like "cephpool:base-9000-disk-0" and "local-lvm:vm-100-disk-0 on pve2".
	Volumes []string
	// HA lists resources, like "vm:100", then groups or rules by name.
	HA    []string
	Pools []string
	// BackupJobs has their ids.
	BackupJobs []string
	// RunningTasks are like "qmdestroy 100".
	RunningTasks []string
}

// Inventory returns what the cluster holds now, in a fixed order.
func (c *Cluster) Inventory() (inventory Inventory) {
	for _, vol := range c.Volumes() {
		inventory.Volumes = append(inventory.Volumes, strings.TrimSuffix(vol.ID+" on "+vol.Node, " on "))
	}
	c.enter()
	defer c.leave()
	for _, v := range sortedValues(c.vms) {
		inventory.Guests = append(inventory.Guests, fmt.Sprintf("%s/%d on %s", v.kind(), v.id, v.node.Name))
	}
	for _, id := range sortedKeys(c.ha.resources) {
		inventory.HA = append(inventory.HA, c.ha.sid(id))
	}
	inventory.HA, inventory.Pools = append(inventory.HA, sortedKeys(c.ha.sections)...), sortedKeys(c.pools)
	for _, job := range c.backupJobs {
		inventory.BackupJobs = append(inventory.BackupJobs, job.id)
	}
	for _, t := range c.tasks {
		if t.running() {
			inventory.RunningTasks = append(inventory.RunningTasks, t.Type+" "+t.ID)
		}
	}
	return inventory
}

// VM is the true state of a guest, without the API's delays and masks.
type VM struct {
	ID   int
	Node string
	// Config is the live configuration. Pending holds what waits for a restart, with an empty
	// value for a key that is to be deleted.
	Config, Pending map[string]string
	// Status is running, paused or stopped.
	Status string
	PID    int
	// Boots counts starts and resets. Downtime is the time spent stopped since the first start,
	// on the caller's clock.
	Boots     int
	Downtime  time.Duration
	Snapshots []string
	Pool      string
	// HAState is empty unless the VM is an HA resource.
	HAState string
	// Volumes holds those that exist, by key of Config.
	Volumes map[string]Volume
	// Container is set for an LXC container, and Login is then what its root can log in with.
	Container bool
	Login     Login
	// Hostname is what a running container calls itself.
	Hostname string
}

// Login is what the create of a container has set up for root.
type Login struct{ Password, SSHKeys string }

// VM returns the guest with that VMID, if there is one.
func (c *Cluster) VM(id int) (VM, bool) {
	c.enter()
	defer c.leave()
	if c.vms[id] == nil {
		return VM{}, false
	}
	return c.observe(c.vms[id]), true
}

// VMs returns every guest, by VMID.
func (c *Cluster) VMs() (all []VM) {
	c.enter()
	defer c.leave()
	for _, v := range sortedValues(c.vms) {
		all = append(all, c.observe(v))
	}
	return all
}

// Unready returns those of the VMs that are gone, down, booting or shutting down, or whose cloud-init still runs or has failed.
func (c *Cluster) Unready(ids ...int) []int {
	c.enter()
	defer c.leave()
	return slices.DeleteFunc(slices.Clone(ids), func(id int) bool { return c.vms[id] != nil && c.guests.isReady(c.vms[id]) })
}

func (c *Cluster) observe(v *vm) VM {
	seen := VM{
		ID: v.id, Node: v.node.Name, Config: v.conf.Clone(), Pending: v.pending.Clone(), Status: v.status(),
		Boots: v.boots, Downtime: v.downtime, Snapshots: sortedKeys(v.snapshots), Pool: c.pools.poolOf(v.id),
		HAState: c.ha.statusOf(v.id), Volumes: map[string]Volume{}, Container: v.container, Login: v.login,
	}
	for key := range v.deletes {
		seen.Pending[key] = ""
	}
	if v.running() {
		seen.PID, seen.Hostname = v.process.pid, v.process.hostname
	} else if !v.stopped.IsZero() {
		seen.Downtime += time.Since(v.stopped)
	}
	for _, d := range v.conf.Volumes() {
		if vol := c.storages.lookUp(v.node, d.File()); vol != nil {
			seen.Volumes[d.Key] = vol.observe()
		}
	}
	return seen
}

// Volume is a disk or a file on a storage.
type Volume struct {
	ID, Storage string
	// Node is empty on shared storage.
	Node   string
	Format string
	// Used is how much of a disk has been written.
	Size, Used Size
	// Owner is the VMID in a disk's name, or zero for a LUN.
	Owner int
	// Token stands for the data. A blank volume gets a new one; copies, moves and resizes keep it.
	Token string
	// Data is an uploaded file of up to 8 MiB. SHA256 is the hex digest of one of any length.
	Data   []byte
	SHA256 string
}

func (vol *volume) observe() Volume {
	return Volume{
		ID: vol.id(), Storage: vol.store.Name, Node: vol.store.node, Format: vol.format, Size: vol.size, Used: vol.written,
		Owner: vol.owner, Token: vol.token, Data: vol.data, SHA256: vol.sums["sha256"],
	}
}

// Volume returns a volume as a node sees it. The node may be empty on shared storage.
func (c *Cluster) Volume(node, id string) (seen Volume, found bool) {
	err := c.stage(func(*proc) { seen = c.storages.namedVolume(node, id).observe() })
	return seen, err == nil
}

// Volumes returns every volume, by storage, node and name.
func (c *Cluster) Volumes() (all []Volume) {
	c.enter()
	defer c.leave()
	for _, vol := range c.storages.everyVolume() {
		all = append(all, vol.observe())
	}
	return all
}
