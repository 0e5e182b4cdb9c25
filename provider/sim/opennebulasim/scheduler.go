package opennebulasim

import (
	"fmt"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/requirement"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

// scheduler finds a host and a system datastore for PENDING VMs.
type scheduler struct {
	cloud *Cloud
	batch *batch
	// noHost makes it find none.
	noHost bool
}

// A batch is the VMs that the scheduler will look at in its next pass.
type batch struct {
	waiting []func()
}

// nextTick is the first tick after t of a clock with that period, which is out of step with callers.
func (s *scheduler) nextTick(t time.Time, period time.Duration) time.Time {
	if period <= 0 {
		return t
	}
	origin := s.cloud.started.Add(period*13/50 - period)
	return origin.Add(t.Sub(origin).Truncate(period) + period)
}

// schedule adds a PENDING VM to the next pass. Before 7.0 passes come at a fixed period. Since then
// one comes on the first tick after a window has passed or seven VMs have gathered.
func (s *scheduler) schedule(v *vm) {
	const fullBatch = 7
	period := s.cloud.duration(StepSchedule)
	if s.batch == nil {
		s.batch = &batch{}
		s.runBatchAt(pick(s.cloud.version >= 700, s.nextTick(s.cloud.now.Add(period), period/2), s.nextTick(s.cloud.now, period)))
	}
	epoch, cause := v.epoch, s.cloud.cause
	s.batch.waiting = append(s.batch.waiting, func() {
		s.cloud.cause = cause
		s.tryPlacing(v, epoch)
	})
	if s.cloud.version >= 700 && len(s.batch.waiting) == fullBatch {
		s.runBatchAt(s.nextTick(s.cloud.now, period/2))
	}
}

func (s *scheduler) runBatchAt(due time.Time) {
	b := s.batch
	s.cloud.at(due, func() {
		if s.batch != b {
			return
		}
		s.batch = nil
		for _, place := range b.waiting {
			place()
		}
	})
}

func (s *scheduler) tryPlacing(v *vm, epoch int) {
	if v.epoch != epoch {
		return
	}
	h, d, problem := s.choose(v)
	if problem == "" {
		s.cloud.placement.place(v, h, d)
		v.last().plan, v.last().planAction = -1, 0
		return
	}
	v.userTemplate.Set("SCHED_MESSAGE", s.cloud.stamp()+": Cannot dispatch VM"+problem)
	retry := s.cloud.duration(StepSchedule) * pick[time.Duration](s.cloud.version >= 700, 6, 1)
	s.cloud.at(s.cloud.now.Add(max(retry, 10*time.Millisecond)), func() { s.tryPlacing(v, epoch) })
}

// choose packs VMs onto the fullest host that fits, and spreads them over the emptiest datastore.
func (s *scheduler) choose(v *vm) (best *host, store *datastore, problem string) {
	if s.noHost || len(s.cloud.hosts) == 0 {
		return nil, nil, ": No hosts enabled to run VMs"
	}
	most, requirements := -1, v.userTemplate.Get("SCHED_REQUIREMENTS")
	problem = ". No host meets SCHED_REQUIREMENTS: " + requirements
	for _, h := range inOrder(s.cloud.hosts) {
		facts := h.attributes()
		facts.Fill(tmpl.Vector{"ID": fmt.Sprint(h.id), "NAME": h.name, "CLUSTER_ID": "0", "CLUSTER": "default"})
		matches, valid := requirement.Satisfies(facts, requirements)
		if !valid {
			return nil, nil, ". Error in SCHED_REQUIREMENTS: '" + requirements + "', error: syntax error"
		}
		if !matches || h.down {
			continue
		}
		if short := s.cloud.placement.shortage(h, v, v.cpuShare(), v.memoryKiB()); short != "" {
			problem = ". No host with enough capacity to deploy the VM: " + short
		} else if vms, _, _ := s.cloud.placement.usage(h); len(vms) > most {
			best, most = h, len(vms)
		}
	}
	if best == nil {
		return nil, nil, problem
	}
	store = s.chooseDatastore(v)
	return best, store, pick(store == nil, ". No system datastore meets capacity and SCHED_DS_REQUIREMENTS", "")
}

func (s *scheduler) chooseDatastore(v *vm) (best *datastore) {
	if v.resumeWith != "" {
		return v.last().datastore
	}
	most := v.systemMiB()
	for _, d := range inOrder(s.cloud.datastores) {
		facts := d.attributes()
		facts.Fill(tmpl.Vector{"ID": fmt.Sprint(d.id), "NAME": d.name, "CLUSTERS/ID": "0"})
		if matches, _ := requirement.Satisfies(facts, v.userTemplate.Get("SCHED_DS_REQUIREMENTS")); matches && d.spec.Type == "system" {
			if free := s.cloud.placement.freeMiB(d); free >= most {
				best, most = d, free
			}
		}
	}
	return best
}
