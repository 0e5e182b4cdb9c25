package proxmoxsim

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/flock"
)

// Do makes an API call with the administrator's token, as somebody would by hand, and waits for
// its task. It returns the reply's data as decoded JSON. A refusal or a failed task is an
// [*Error]. The call is not intercepted, nor listed in [Cluster.Requests].
func (c *Cluster) Do(method, path string, params map[string]string) (any, error) {
	return c.call(adminToken, true, method, path, params)
}

// DoAs is [Cluster.Do] for another user or token id, such as root@pam.
func (c *Cluster) DoAs(user, method, path string, params map[string]string) (any, error) {
	return c.call(user, true, method, path, params)
}

// Submit is [Cluster.Do] for a call that starts a task, and returns its id without waiting.
func (c *Cluster) Submit(method, path string, params map[string]string) (upid string, err error) {
	data, err := c.call(adminToken, false, method, path, params)
	upid, _ = data.(string)
	return upid, err
}

// Wait blocks until a task has ended, and returns an [*Error] if it failed.
func (c *Cluster) Wait(upid string) error {
	return c.stage(func(p *proc) {
		dieIf(c.tasksByID[upid] == nil, "no such task '%s'", upid)
		p.await(c.tasksByID[upid])
	})
}

func (c *Cluster) call(user string, wait bool, method, path string, params config.Settings) (data any, err error) {
	err = c.stage(func(p *proc) {
		dieIf(c.access.accounts[user] == nil, "no such user or token '%s'", user)
		p.user, p.instant = user, false
		result := p.invoke(method, path, params)
		encoded, _ := json.Marshal(envelope(result)["data"])
		_ = json.Unmarshal(encoded, &data)
		if t, isTask := result.(*task); isTask && wait {
			p.await(t)
		} else if isTask {
			// Let the task run for as long as a reply would take to reach a client.
			p.sleep(p.cluster.timings.Request)
		}
	})
	return data, err
}

// AddVM makes a guest appear at once.
func (c *Cluster) AddVM(spec VMSpec) error { return c.stage(func(p *proc) { p.addVM(spec) }) }

// AddVolume makes a volume appear at once.
func (c *Cluster) AddVolume(spec VolumeSpec) error {
	return c.stage(func(*proc) { c.storages.addVolume(spec) })
}

// SetDownload says what is found at a URL.
func (c *Cluster) SetDownload(url string, download Download) {
	c.enter()
	defer c.leave()
	c.downloads[url] = download
}

func (c *Cluster) stageVM(id int, fn func(p *proc, v *vm)) error {
	return c.stage(func(p *proc) {
		dieIf(c.vms[id] == nil, "no VM %d", id)
		p.node, p.lxc = c.vms[id].node, c.vms[id].container
		fn(p, c.vms[id])
	})
}

// SetGuest changes the behaviour of a VM's guest, and of its future clones.
func (c *Cluster) SetGuest(id int, guest Guest) error {
	return c.stageVM(id, func(_ *proc, v *vm) {
		guest.check()
		v.guest = guest
	})
}

// Write gives the disk in a VM's slot a new content token, as a guest writing to it would.
func (c *Cluster) Write(id int, slot, token string) error {
	return c.stageVM(id, func(_ *proc, v *vm) { c.storages.namedVolume(v.node.Name, v.drive(slot).File()).token = token })
}

// WriteVolume gives any volume a new content token.
func (c *Cluster) WriteVolume(node, id, token string) error {
	return c.stage(func(*proc) { c.storages.namedVolume(node, id).token = token })
}

// PowerOff has a guest switch itself off, which leaves pending changes pending.
func (c *Cluster) PowerOff(id int) error { return c.stageVM(id, func(_ *proc, v *vm) { c.exit(v) }) }

// HoldLock sets a VM's lock property, such as backup, for a simulated duration. Without a name
// it holds the VM's flock, which no API shows. A duration of zero means for ever.
func (c *Cluster) HoldLock(id int, name string, d time.Duration) error {
	return c.stageVM(id, func(_ *proc, v *vm) {
		if name == "" {
			c.hold(c.vmFlock(v.node, id), d)
			return
		}
		v.conf["lock"] = name
		c.after(d, func() { delete(v.conf, "lock") })
	})
}

// HoldStorageLock holds the lock that allocating and freeing need, like [Cluster.HoldLock].
func (c *Cluster) HoldStorageLock(node, storage string, d time.Duration) error {
	return c.stage(func(*proc) { c.hold(&c.storages.namedStore(node, storage).lock, d) })
}

func (c *Cluster) hold(l *flock.Lock, d time.Duration) {
	_, release := l.Request(false)
	c.after(d, release)
}

func (c *Cluster) after(d time.Duration, fn func()) {
	if d > 0 {
		c.daemon(nil, func(p *proc) {
			p.sleep(d)
			fn()
		})
	}
}

// StorageState is what is wrong with a storage. The zero value is a healthy one.
type StorageState struct {
	// Inactive fails every use, and Stalled blocks it.
	Inactive, Stalled bool
	// Full leaves no free space.
	Full bool
}

// SetStorage changes the state of a storage on one node or, with no node given, on all.
func (c *Cluster) SetStorage(node, storage string, state StorageState) error {
	return c.stage(func(*proc) {
		stores := sortedValues(c.storages.get(storage).stores)
		if node != "" {
			stores = []*store{c.storages.namedStore(node, storage)}
		}
		for _, st := range stores {
			close(st.changed)
			st.state, st.changed = state, make(chan struct{})
		}
	})
}

// SetNodeDown cuts a node's power, which ends its VMs and tasks, or brings it back, which starts
// its VMs that have onboot. HA recovers its resources elsewhere after [Timings.Fence].
func (c *Cluster) SetNodeDown(name string, down bool) error {
	return c.stage(func(*proc) {
		n := c.nodes.named(name)
		if n.down == down {
			return
		}
		n.down, n.downSince = down, time.Now()
		for _, t := range c.tasks {
			if down && t.running() && t.Node == n.Name {
				t.signal(true)
			}
		}
		for _, v := range sortedValues(c.vms) {
			if v.node == n && down {
				v.rebooting = false
				c.exit(v)
			} else if v.node == n && v.conf.On("onboot") && !v.conf.On("template") && !c.ha.manages(v.id) {
				(&proc{cluster: c, node: n, user: rootUser, lxc: v.container}).power().forkStart(v.id, false)
			}
		}
		c.ha.wake()
	})
}

// FailOver is an HA recovery that has just finished: the VM is on another node, restarted if it
// was running, and its volumes on local storage have stayed behind.
func (c *Cluster) FailOver(id int, node string) error {
	return c.stageVM(id, func(p *proc, v *vm) {
		wasRunning := v.running()
		p.node = c.nodes.named(node)
		c.exit(v)
		v.node = p.node
		c.redirectJobs(v)
		if wasRunning {
			p.power().launch(v)
		}
	})
}

// SetHAError puts an HA resource into the error state, which only disabling or removing it ends.
func (c *Cluster) SetHAError(id int) error {
	return c.stage(func(*proc) {
		dieIf(c.ha.resources[id] == nil, "no such resource '%s'", c.ha.sid(id))
		c.ha.resources[id].status = "error"
	})
}

// Restore puts a guest back from a backup taken just now, as qmrestore does over an existing VM.
// It keeps its VMID, UUID and MAC addresses, and is stopped. Every disk becomes a volume of its
// own, also one that it had borrowed. Its snapshots and unused disks are gone.
func (c *Cluster) Restore(id int) error {
	return c.stageVM(id, func(p *proc, v *vm) {
		v.checkLock()
		v.checkProtection(fmt.Sprintf("can't restore VM %d", id))
		dieIf(v.conf.On("template"), "unable to restore VM %d - vm is a template", id)
		sources := map[string]volume{}
		for _, d := range v.conf.Drives() {
			if !d.IsMedium() {
				sources[d.Key] = *p.volumes().existing(d.File())
			}
		}
		p.cluster.exit(v)
		p.disks().freeOwned(v)
		v.conf = v.conf.Without(append(v.conf.KeysOf("unused"), "parent")...)
		v.pending, v.deletes, v.snapshots = config.Settings{}, map[string]bool{}, map[string]config.Settings{}
		for _, key := range sortedKeys(sources) {
			source, name := sources[key], ""
			if v.drive(key).IsCloudInit() {
				name = source.name
			}
			vol := p.volumes().allocate(source.store, id, name, source.format, source.size)
			vol.written = source.written
			referee.Restore(vol.judged, source.judged)
			vol.token, v.conf[key] = source.token, onVolume(v.drive(key), vol).String()
		}
	})
}
