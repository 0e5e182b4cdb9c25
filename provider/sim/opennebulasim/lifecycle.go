package opennebulasim

import (
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

// lifecycleManager moves VMs from state to state, runs the driver step of each, and keeps the VMs' history.
type lifecycleManager struct {
	cloud *Cloud
}

// An operation is a change to a VM that a driver has yet to confirm.
type operation struct {
	step Step
	// refusal, if set, makes the driver step fail with this text.
	refusal string
	// finish keeps the change or rolls it back.
	finish func(ok bool)
}

// operate starts an operation by moving the VM into a transient state.
func (m *lifecycleManager) operate(v *vm, state string, op operation) {
	v.operation = &op
	m.move(v, state)
}

// move puts a VM into a state and starts whatever happens there.
func (m *lifecycleManager) move(v *vm, state string) {
	m.cloud.hypervisor.monitor(v)
	v.state, v.since = state, m.cloud.now
	v.epoch++
	if len(v.history) > 0 {
		m.keepTimes(v)
	}
	switch state {
	case "PENDING":
		m.cloud.scheduler.schedule(v)
	case "DONE":
		m.release(v)
	}
	m.drive(v)
}

func (m *lifecycleManager) keepTimes(v *vm) {
	r, now, step := v.last(), m.cloud.now.Unix(), legs[v.state].step
	switch {
	case step == StepProlog:
		r.start, r.prolog.start = pick(r.start == 0, now, r.start), now
	case step == StepBoot || step == StepMigrate:
		r.start, r.running.start = pick(r.start == 0, now, r.start), now
		r.prolog.close(now)
	case step == StepEpilog:
		r.running.close(now)
		r.epilog.start = now
	case v.in("POWEROFF", "SUSPENDED") || v.failed():
		r.running.close(now)
	case v.in("DONE", "STOPPED", "UNDEPLOYED"):
		r.running.close(now)
		r.epilog.close(now)
		r.end = now
	}
}

// drive starts the step of a transient state.
func (m *lifecycleManager) drive(v *vm) {
	l, transient := legs[v.state]
	if !transient {
		return
	}
	step := l.step
	if v.operation != nil {
		step = v.operation.step
	} else if step == StepShutdown {
		step = v.stopWith
	}
	result, delay := m.stepOutcome(v, step), step
	if step == StepShutdown && m.cloud.hypervisor.behaviour(v).IgnoresACPI && !result.failed {
		// From 6.0 the driver pulls the plug when the time is up.
		delay, result = StepACPITimeout, outcome{m.cloud.version < 600, fmt.Sprintf("Timed out shutting down one-%d", v.id)}
	}
	epoch := v.epoch
	m.cloud.after(delay, func() {
		if v.epoch != epoch {
			return
		}
		if result.failed {
			m.reportError(v, step, result.text)
		}
		m.endLeg(v, step, !result.failed)
	})
}

func (m *lifecycleManager) stepOutcome(v *vm, step Step) outcome {
	switch {
	case step == StepQueue:
		return outcome{}
	case v.placed() && v.last().host.down:
		return outcome{true, "could not reach " + v.last().host.name}
	case v.state == "SHUTDOWN" && m.cloud.faultHits(FailedTerminate, v):
		return outcome{failed: true}
	case v.state == "EPILOG" && m.cloud.faultHits(EpilogFailure, v):
		return outcome{true, "could not clean up the VM's directory"}
	case v.operation != nil && v.operation.refusal != "":
		return outcome{true, v.operation.refusal}
	}
	return m.cloud.outcomeOf(step)
}

// endLeg applies the end of a driver step and moves on.
func (m *lifecycleManager) endLeg(v *vm, step Step, ok bool) {
	l := legs[v.state]
	v.finishOperation(ok)
	if !ok {
		if l.step == StepShutdown {
			v.last().clearAction()
		}
		m.move(v, l.fallback)
		return
	}
	switch {
	case step == StepBoot:
		m.cloud.hypervisor.startGuest(v)
	case step == StepShutdown || step == StepCancel || step == StepSave:
		m.cloud.hypervisor.stopGuest(v, step == StepSave)
	case step == StepProlog:
		m.cloud.disks.copyIn(v)
	case v.state == "EPILOG":
		for _, disk := range v.template.Vectors("DISK") {
			m.cloud.disks.copyBack(v, disk)
		}
	case v.state == "LCM_INIT" && v.resumeWith != "":
		l.next, v.resumeWith = v.resumeWith, ""
	}
	m.move(v, l.next)
}

func (v *vm) finishOperation(ok bool) {
	if op := v.operation; op != nil {
		v.operation = nil
		op.finish(ok)
	}
}

// enqueue has the lifecycle thread run an accepted action later. It is dropped without a trace if
// the VM has by then left the states that it applies to.
func (m *lifecycleManager) enqueue(v *vm, from []string, run func()) {
	due := m.cloud.now.Add(m.cloud.duration(StepQueue))
	if v.queueFree.After(due) {
		due = v.queueFree
	}
	v.queueFree = due
	m.cloud.at(due, func() {
		if v.in(from...) {
			run()
		}
	})
}

// abandon ends a VM without copying anything back. Its persistent images are left in ERROR.
func (m *lifecycleManager) abandon(v *vm) {
	v.finishOperation(false)
	m.noteAction(v, actDelete)
	for _, disk := range v.template.Vectors("DISK") {
		if img := m.cloud.imageOf(disk); img != nil && img.persistent {
			img.phase = imageFailed
		}
	}
	m.move(v, "DONE")
}

// release frees what a VM that is DONE held. Its record still lists the disks and addresses.
func (m *lifecycleManager) release(v *vm) {
	m.cloud.cause.actor.EndMachine(v.judged, m.cloud.reporter.describeDisks(v))
	m.cloud.hypervisor.stopGuest(v, false)
	v.ended = m.cloud.now.Unix()
	for _, disk := range v.template.Vectors("DISK") {
		if img := m.cloud.imageOf(disk); img != nil && img.persistent {
			img.size = max(img.size, tmpl.Number(disk["SIZE"]))
		}
		m.cloud.disks.release(v, disk)
	}
	for _, nic := range v.nics() {
		m.cloud.nics.release(v, nic)
	}
}

func (m *lifecycleManager) noteAction(v *vm, action int) {
	if len(v.history) > 0 {
		r := v.last()
		r.action, r.uid, r.gid, r.requestID = action, m.cloud.cause.user.id, m.cloud.cause.user.gid, m.cloud.cause.requestID
	}
}

// splitRecord ends the last record with an action that changes the VM's hardware, and starts another.
func (m *lifecycleManager) splitRecord(v *vm, action int) {
	old, now := v.last(), m.cloud.now.Unix()
	before := old.action
	m.noteAction(v, action)
	old.end = now
	old.running.close(now)
	r := v.openRecord(old.host, old.datastore)
	r.start, r.running.start = now, now
	if v.state != "RUNNING" {
		r.action, r.running.end = before, now
	}
}

// errorPrefixes holds how the ERROR attribute names each step.
var errorPrefixes = map[Step]string{
	StepBoot: "DEPLOY", StepShutdown: "SHUTDOWN", StepCancel: "CANCEL", StepReboot: "RESET", StepSave: "SAVE", StepMigrate: "MIGRATE",
	StepAttachDisk: "ATTACHDISK", StepDetachDisk: "DETACHDISK", StepResizeDisk: "RESIZEDISK", StepAttachNIC: "ATTACHNIC",
	StepDetachNIC: "DETACHNIC", StepUpdateNIC: "UPDATENIC", StepResize: "RESIZE", StepUpdateContext: "UPDATECONF",
}

// reportError sets ERROR, which no later success clears. A failure without text sets nothing.
func (m *lifecycleManager) reportError(v *vm, step Step, text string) {
	const maxError = 100
	if text == "" {
		return
	}
	prefix, hypervisor := errorPrefixes[step]
	message := fmt.Sprintf("%s: %s", pick(hypervisor, prefix, "Error executing image transfer script"), text)
	if m.cloud.version >= 606 && len(message) > maxError {
		message = strings.ToValidUTF8(message[:maxError], "") + "... see more details in VM log"
	}
	v.userTemplate.Set("ERROR", m.cloud.stamp()+pick(m.cloud.version >= 600, ": ", " : ")+message)
}
