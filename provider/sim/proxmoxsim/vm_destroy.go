package proxmoxsim

import (
	"fmt"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

func (r *call) checkDestroy() *vm {
	v := r.load(r.vmid)
	v.checkProtection(fmt.Sprintf("can't remove VM %d", v.id))
	dieIf(r.cluster.ha.resources[v.id] != nil && !r.args.On("purge"), "unable to remove VM %d - used in HA resources and purge parameter not set.", v.id)
	if jobs := r.cluster.jobsOf(v.id); len(jobs) > 0 && !r.args.On("purge") {
		die("There is a replication job '%s' for guest '%d' - Please remove that first.", jobs[0].id, v.id)
	}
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
			vol := p.cluster.storages.lookUp(p.node, d.File())
			dieIf(v.conf.On("template") && vol != nil && vol.hasLinkedClones(), "base volume '%s' is still in use by linked cloned", d.File())
		}
		p.disks().freeOwned(v)
		if !v.destroyTried && p.cluster.faults[StalledDestroy] {
			v.destroyTried = true
			p.volumes().stall(nil)
		}
		if r.args.On("destroy-unreferenced-disks") {
			p.disks().freeUnreferenced(v)
		}
		p.work(p.cluster.timings.Destroy)
		p.actor.DeleteGuest(v.judged)
		p.cluster.forgetVM(v.id)
		if r.args.On("purge") {
			p.log("purging VM %d from related configurations..", v.id)
			p.cluster.backupJobs.purge(v.id)
			p.cluster.ha.remove(v.id, true)
		}
	})
}

// freeOwned swallows every failure, so the task can end well and leave orphans.
func (ops diskOps) freeOwned(v *vm) {
	drives := v.conf.Volumes()
	for _, name := range sortedKeys(v.snapshots) {
		if state := v.snapshots[name]["vmstate"]; state != "" {
			drives = append(drives, config.ParseDrive("vmstate", state))
		}
	}
	seen := map[string]bool{}
	for _, d := range append(drives, v.pending.Drives()...) {
		vol := ops.owned(v, d)
		if vol == nil || seen[d.File()] {
			continue
		}
		seen[d.File()] = true
		if err := try(func() { ops.proc.volumes().free(vol) }); err != nil && ops.cluster.version >= 902 {
			ops.proc.warn("Could not remove disk '%s', check manually: %s", d.File(), err)
		} else if err != nil {
			ops.proc.log("Could not remove disk '%s', check manually: %s", d.File(), err)
		}
	}
}

func (ops diskOps) freeUnreferenced(v *vm) {
	var found []*volume
	for _, s := range ops.cluster.storages.all {
		if st := s.stores[ops.proc.node.Name]; st != nil && s.holds("images") {
			// On files the scan probes each one, and skips one whose probe is interrupted.
			if st.traits.Files && st.state.Stalled {
				ops.proc.bestEffort(func() { ops.proc.volumes().activate(st) })
				continue
			}
			ops.proc.volumes().scan(st)
			found = append(found, st.matching(func(vol *volume) bool { return vol.content == "images" && vol.owner == v.id })...)
		}
	}
	for _, vol := range found {
		ops.proc.bestEffort(func() { ops.proc.volumes().free(vol) })
	}
}

func (c *Cluster) forgetVM(id int) {
	delete(c.vms, id)
	c.dropJobs(id)
	delete(c.access.acl, vmPath(id))
	for _, pool := range c.pools {
		delete(pool.members, vmPath(id))
	}
}
