package opennebulasim

import (
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

// An operation is a change to a VM that a driver has yet to confirm.
type operation struct {
	step Step
	// refusal, if set, is the reason for which the driver is bound to fail.
	refusal string
	// finish keeps the change or rolls it back.
	finish func(ok bool)
}

// operate enters a transient state for the sake of an operation.
func (c *Cloud) operate(v *vm, state string, op operation) {
	v.operation = &op
	c.move(v, state)
}

// move puts a VM into a state and starts whatever happens there.
func (c *Cloud) move(v *vm, state string) {
	c.monitor(v)
	v.state, v.since = state, c.now
	v.epoch++
	if len(v.history) > 0 {
		c.keepTimes(v)
	}
	switch state {
	case "PENDING":
		c.schedule(v)
	case "DONE":
		c.release(v)
	}
	c.drive(v)
}

func (c *Cloud) keepTimes(v *vm) {
	r, now, step := v.last(), c.now.Unix(), legs[v.state].step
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
func (c *Cloud) drive(v *vm) {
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
	result, delay := c.stepOutcome(v, step), step
	if step == StepShutdown && c.behaviour(v).IgnoresACPI && !result.failed {
		// From 6.0 the driver pulls the plug when the time is up.
		delay, result = StepACPITimeout, outcome{c.version < 600, fmt.Sprintf("Timed out shutting down one-%d", v.id)}
	}
	epoch := v.epoch
	c.after(delay, func() {
		if v.epoch != epoch {
			return
		}
		if result.failed {
			c.reportError(v, step, result.text)
		}
		c.endLeg(v, step, !result.failed)
	})
}

func (c *Cloud) stepOutcome(v *vm, step Step) outcome {
	switch {
	case step == StepQueue:
		return outcome{}
	case v.placed() && v.last().host.down:
		return outcome{true, "could not reach " + v.last().host.name}
	case v.state == "SHUTDOWN" && c.strikes(FailedTerminate, v):
		return outcome{failed: true}
	case v.state == "EPILOG" && c.strikes(EpilogFailure, v):
		return outcome{true, "could not clean up the VM's directory"}
	case v.operation != nil && v.operation.refusal != "":
		return outcome{true, v.operation.refusal}
	}
	return c.outcomeOf(step)
}

// endLeg applies the end of a driver step and moves on.
func (c *Cloud) endLeg(v *vm, step Step, ok bool) {
	l := legs[v.state]
	v.finishOperation(ok)
	if !ok {
		if l.step == StepShutdown {
			v.last().clearAction()
		}
		c.move(v, l.fallback)
		return
	}
	switch {
	case step == StepBoot:
		c.startGuest(v)
	case step == StepShutdown || step == StepCancel || step == StepSave:
		c.stopGuest(v, step == StepSave)
	case step == StepProlog:
		c.copyDisksIn(v)
	case v.state == "EPILOG":
		for _, disk := range v.template.Vectors("DISK") {
			c.copyDiskBack(v, disk)
		}
	case v.state == "LCM_INIT" && v.resumeWith != "":
		l.next, v.resumeWith = v.resumeWith, ""
	}
	c.move(v, l.next)
}

func (v *vm) finishOperation(ok bool) {
	if op := v.operation; op != nil {
		v.operation = nil
		op.finish(ok)
	}
}

// enqueue has the lifecycle thread run an accepted action later. It is dropped without a trace if
// the VM has by then left the states that it applies to.
func (c *Cloud) enqueue(v *vm, from []string, run func()) {
	due := c.now.Add(c.duration(StepQueue))
	if v.queueFree.After(due) {
		due = v.queueFree
	}
	v.queueFree = due
	c.at(due, func() {
		if v.in(from...) {
			run()
		}
	})
}

// abandon ends a VM without copying anything back. Its persistent images are left in ERROR.
func (c *Cloud) abandon(v *vm) {
	v.finishOperation(false)
	c.noteAction(v, actDelete)
	for _, disk := range v.template.Vectors("DISK") {
		if img := c.imageOf(disk); img != nil && img.persistent {
			img.phase = imageFailed
		}
	}
	c.move(v, "DONE")
}

// release frees what a VM that is DONE held. Its record still lists the disks and addresses.
func (c *Cloud) release(v *vm) {
	c.cause.actor.EndMachine(v.judged, c.testifyDisks(v))
	c.stopGuest(v, false)
	v.ended = c.now.Unix()
	for _, disk := range v.template.Vectors("DISK") {
		if img := c.imageOf(disk); img != nil && img.persistent {
			img.size = max(img.size, tmpl.Number(disk["SIZE"]))
		}
		c.releaseDisk(v, disk)
	}
	for _, nic := range v.nics() {
		c.releaseNIC(v, nic)
	}
}

// recoverVM is what an administrator does about a VM that is stuck.
func (c *Cloud) recoverVM(v *vm, a args) *Error {
	const failure, success, retry, remove, recreate, removeRecord = 0, 1, 2, 3, 4, 5
	switch op := a.int(1); {
	case op < failure || op > removeRecord:
		return fail(codeAction, "Wrong recovery operation code")
	case op == remove || op == removeRecord:
		c.deleteVM(v)
	case op == recreate:
		return c.recreate(v)
	case !v.active():
		return fail(codeAction, "Could not perform a '%s' operation on VM %d, wrong state %s.", pick(op == retry, "retry", "recover"), v.id, v.state)
	case op == retry:
		c.retry(v)
	case v.failed() && op == failure:
	default:
		v.state = strings.TrimSuffix(v.state, "_FAILURE")
		if l, transient := legs[v.state]; transient {
			// The server believes the administrator: what the step would have copied back is not copied.
			if v.state == "EPILOG" {
				clear(v.copies)
			}
			c.endLeg(v, l.step, op == success)
		}
	}
	return nil
}

func (c *Cloud) retry(v *vm) {
	if v.failed() {
		c.move(v, strings.TrimSuffix(v.state, "_FAILURE"))
	} else if legs[v.state].step == StepShutdown {
		v.stopWith = pick(v.last().action == actTerminate, StepShutdown, StepCancel)
		c.move(v, v.state)
	}
}

func (c *Cloud) deleteVM(v *vm) {
	if v.active() {
		c.enqueue(v, lcmStates, func() { c.abandon(v) })
	} else if v.state != "DONE" {
		c.noteAction(v, actDelete)
		c.move(v, "DONE")
	}
}

func (c *Cloud) recreate(v *vm) *Error {
	if v.in("DONE", "POWEROFF", "SUSPENDED") {
		return fail(codeAction, "Cannot delete-recreate a VM in state %s.", v.state)
	}
	v.finishOperation(false)
	c.cause.actor.EndMachine(v.judged, c.testifyDisks(v))
	c.noteAction(v, actRecreate)
	c.stopGuest(v, false)
	clear(v.copies)
	v.resumeWith = ""
	c.move(v, pick(v.active(), "CLEANUP_RESUBMIT", "PENDING"))
	return nil
}
