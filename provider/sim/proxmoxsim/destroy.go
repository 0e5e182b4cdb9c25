package proxmoxsim

import (
	"fmt"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

func (r *call) checkDestroy() *vm {
	v := r.load(r.vmid)
	v.checkProtection(fmt.Sprintf("can't remove VM %d", v.id))
	dieIf(r.ha.resources[v.id] != nil && !r.args.On("purge"), "unable to remove VM %d - used in HA resources and purge parameter not set.", v.id)
	dieIf(v.running(), "VM %d is running - destroy failed", v.id)
	return v
}

func destroyVM(r *call) any {
	r.rootOnly("skiplock")
	r.checkDestroy()
	return r.forkLocked("qmdestroy", r.vmid, func(p *proc) {
		v := r.checkDestroy()
		if v.conf["lock"] != "suspended" {
			r.unlocked(v)
		}
		for _, d := range v.conf.Volumes() {
			vol := p.lookUp(p.node, d.File())
			dieIf(v.conf.On("template") && vol != nil && vol.hasLinkedClones(), "base volume '%s' is still in use by linked cloned", d.File())
		}
		p.freeOwned(v)
		if !v.destroyTried && p.faults[StalledDestroy] {
			v.destroyTried = true
			p.stall(nil)
		}
		if r.args.On("destroy-unreferenced-disks") {
			p.freeUnreferenced(v)
		}
		p.work(p.timings.Destroy)
		p.actor.DeleteGuest(v.judged)
		p.forgetVM(v.id)
		if r.args.On("purge") {
			p.log("purging VM %d from related configurations..", v.id)
			p.ha.remove(v.id, true)
		}
	})
}

// freeOwned swallows every failure, so the task can end well and leave orphans.
func (p *proc) freeOwned(v *vm) {
	drives := v.conf.Volumes()
	for _, name := range sortedKeys(v.snapshots) {
		if state := v.snapshots[name]["vmstate"]; state != "" {
			drives = append(drives, config.ParseDrive("vmstate", state))
		}
	}
	seen := map[string]bool{}
	for _, d := range append(drives, v.pending.Drives()...) {
		vol := p.owned(v, d)
		if vol == nil || seen[d.File()] {
			continue
		}
		seen[d.File()] = true
		if err := try(func() { p.free(vol) }); err != nil && p.version >= 902 {
			p.warn("Could not remove disk '%s', check manually: %s", d.File(), err)
		} else if err != nil {
			p.log("Could not remove disk '%s', check manually: %s", d.File(), err)
		}
	}
}

func (p *proc) freeUnreferenced(v *vm) {
	var found []*volume
	for _, s := range p.storages {
		if st := s.stores[p.node.Name]; st != nil && s.holds("images") {
			// On files the scan probes each one, and skips one whose probe is interrupted.
			if st.traits.Files && st.state.Stalled {
				p.bestEffort(func() { p.activate(st) })
				continue
			}
			p.activate(st)
			found = append(found, st.matching(func(vol *volume) bool { return vol.owner == v.id })...)
		}
	}
	for _, vol := range found {
		p.bestEffort(func() { p.free(vol) })
	}
}

func (c *Cluster) forgetVM(id int) {
	delete(c.vms, id)
	for _, a := range c.accounts {
		delete(a.acl, vmPath(id))
	}
	for _, pool := range c.pools {
		delete(pool.members, vmPath(id))
	}
}
