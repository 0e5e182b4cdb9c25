package opennebulasim

import (
	"fmt"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/requirement"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

// A batch is the VMs that the scheduler will look at in its next pass.
type batch struct {
	waiting []func()
}

// nextTick is the first tick after t of a clock with that period, which is out of step with callers.
func (c *Cloud) nextTick(t time.Time, period time.Duration) time.Time {
	if period <= 0 {
		return t
	}
	origin := c.started.Add(period*13/50 - period)
	return origin.Add(t.Sub(origin).Truncate(period) + period)
}

// schedule adds a PENDING VM to the next pass. Before 7.0 passes come at a fixed period. Since then
// one comes on the first tick after a window has passed or seven VMs have gathered.
func (c *Cloud) schedule(v *vm) {
	const fullBatch = 7
	period := c.duration(StepSchedule)
	if c.batch == nil {
		c.batch = &batch{}
		c.runBatchAt(pick(c.version >= 700, c.nextTick(c.now.Add(period), period/2), c.nextTick(c.now, period)))
	}
	epoch, cause := v.epoch, c.cause
	c.batch.waiting = append(c.batch.waiting, func() {
		c.cause = cause
		c.tryPlacing(v, epoch)
	})
	if c.version >= 700 && len(c.batch.waiting) == fullBatch {
		c.runBatchAt(c.nextTick(c.now, period/2))
	}
}

func (c *Cloud) runBatchAt(due time.Time) {
	b := c.batch
	c.at(due, func() {
		if c.batch != b {
			return
		}
		c.batch = nil
		for _, place := range b.waiting {
			place()
		}
	})
}

func (c *Cloud) tryPlacing(v *vm, epoch int) {
	if v.epoch != epoch {
		return
	}
	h, d, problem := c.choose(v)
	if problem == "" {
		c.place(v, h, d)
		v.last().plan, v.last().planAction = -1, 0
		return
	}
	v.userTemplate.Set("SCHED_MESSAGE", c.stamp()+": Cannot dispatch VM"+problem)
	retry := c.duration(StepSchedule) * pick[time.Duration](c.version >= 700, 6, 1)
	c.at(c.now.Add(max(retry, 10*time.Millisecond)), func() { c.tryPlacing(v, epoch) })
}

// choose packs VMs onto the fullest host that fits, and spreads them over the emptiest datastore.
func (c *Cloud) choose(v *vm) (best *host, store *datastore, problem string) {
	if c.noHost || len(c.hosts) == 0 {
		return nil, nil, ": No hosts enabled to run VMs"
	}
	most, requirements := -1, v.userTemplate.Get("SCHED_REQUIREMENTS")
	problem = ". No host meets SCHED_REQUIREMENTS: " + requirements
	for _, h := range inOrder(c.hosts) {
		facts := h.attributes()
		facts.Fill(tmpl.Vector{"ID": fmt.Sprint(h.id), "NAME": h.name, "CLUSTER_ID": "0", "CLUSTER": "default"})
		matches, valid := requirement.Satisfies(facts, requirements)
		if !valid {
			return nil, nil, ". Error in SCHED_REQUIREMENTS: '" + requirements + "', error: syntax error"
		}
		if !matches || h.down {
			continue
		}
		if short := c.shortage(h, v, v.cpuShare(), v.memoryKiB()); short != "" {
			problem = ". No host with enough capacity to deploy the VM: " + short
		} else if vms, _, _ := c.usage(h); len(vms) > most {
			best, most = h, len(vms)
		}
	}
	if best == nil {
		return nil, nil, problem
	}
	store = c.chooseDatastore(v)
	return best, store, pick(store == nil, ". No system datastore meets capacity and SCHED_DS_REQUIREMENTS", "")
}

func (c *Cloud) chooseDatastore(v *vm) (best *datastore) {
	if v.resumeWith != "" {
		return v.last().datastore
	}
	most := v.systemMiB()
	for _, d := range inOrder(c.datastores) {
		facts := d.attributes()
		facts.Fill(tmpl.Vector{"ID": fmt.Sprint(d.id), "NAME": d.name, "CLUSTERS/ID": "0"})
		if matches, _ := requirement.Satisfies(facts, v.userTemplate.Get("SCHED_DS_REQUIREMENTS")); matches && d.spec.Type == "system" {
			if free := c.freeMiB(d); free >= most {
				best, most = d, free
			}
		}
	}
	return best
}

// assign gives a VM a host and a system datastore.
func (c *Cloud) assign(v *vm, h *host, d *datastore) {
	v.noteResume()
	v.openRecord(h, d)
	v.userTemplate.Remove("SCHED_MESSAGE")
	v.template.Set("TM_MAD_SYSTEM", d.spec.Driver)
	v.template.Vector("GRAPHICS").FillIfSet(vnc(v))
	for _, disk := range v.template.Vectors("DISK") {
		placeVolatile(disk, d)
	}
}

func (c *Cloud) place(v *vm, h *host, d *datastore) {
	c.assign(v, h, d)
	c.move(v, "LCM_INIT")
}
