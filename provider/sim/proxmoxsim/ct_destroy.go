package proxmoxsim

import (
	"fmt"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

func (r *call) checkContainerDestroy() *vm {
	v := r.load(r.vmid)
	v.checkProtection(fmt.Sprintf("can't remove CT %d", v.id))
	v.checkLock()
	dieIf(r.cluster.ha.resources[v.id] != nil && !r.args.On("purge"), "unable to remove CT %d - used in HA resources and purge parameter not set.", v.id)
	if jobs := r.cluster.jobsOf(v.id); len(jobs) > 0 && !r.args.On("purge") {
		die("There is a replication job '%s' for guest '%d' - Please remove that first.", jobs[0].id, v.id)
	}
	dieIf(v.running() && !r.args.On("force"), "unable to destroy CT %d - container is running", v.id)
	return v
}

// destroyContainer swallows no failure of a free: the configuration then stays, and names volumes that are gone.
// It misses the volumes that only a snapshot has.
func destroyContainer(r *call) any {
	r.checkContainerDestroy()
	return r.forkLocked("vzdestroy", r.vmid, func(p *proc) {
		v := r.checkContainerDestroy()
		p.containers().stop(v, 0, true)
		freed := map[string]bool{}
		for _, d := range append(v.conf.Volumes(), v.pending.Drives()...) {
			if !freed[d.File()] && !config.NewDisk.MatchString(d.File()) {
				p.containers().freeIfOwned(v, d)
			}
			freed[d.File()] = true
		}
		if r.args.On("destroy-unreferenced-disks") {
			p.disks().freeUnreferenced(v)
		}
		p.work(p.cluster.timings.Destroy)
		p.actor.DeleteGuest(v.judged)
		if r.args.On("purge") {
			p.log("purging CT %d from related configurations..", v.id)
			p.cluster.backupJobs.purge(v.id)
			p.cluster.ha.remove(v.id, true)
		}
		p.cluster.forgetVM(v.id)
	})
}
