package opennebulasim

import (
	"slices"
	"strings"
)

// actionAPI answers vm.action and vm.recover, which ask the lifecycle manager for a change of state.
type actionAPI struct {
	cloud *Cloud
}

var upStates = []string{"RUNNING", "UNKNOWN"}

// actionNamed returns a vm.action, which reports whether the VM's state allows it. It is nil for an unknown name.
func (api *actionAPI) actionNamed(name string) func(v *vm, hard bool) bool {
	switch name {
	case "terminate", "terminate-hard":
		return api.terminate
	case "poweroff", "poweroff-hard":
		return api.poweroff
	case "undeploy", "undeploy-hard":
		return api.undeploy
	case "reboot", "reboot-hard":
		return api.reboot
	case "resume":
		return api.resume
	case "hold":
		return func(v *vm, _ bool) bool { return api.switchState(v, "PENDING", "HOLD") }
	case "release":
		return func(v *vm, _ bool) bool { return api.switchState(v, "HOLD", "PENDING") }
	case "suspend":
		return func(v *vm, _ bool) bool { return api.request(v, actSuspend, "SAVE_SUSPEND", "RUNNING") }
	case "stop":
		return func(v *vm, _ bool) bool {
			return api.request(v, actStop, "SAVE_STOP", "RUNNING") || api.request(v, actStop, "EPILOG_STOP", "SUSPENDED")
		}
	}
	return nil
}

func (api *actionAPI) action(a args) (any, *Error) {
	name := a.text(0)
	v, err := vmKind.get(api.cloud, a.int(1), manage)
	if err != nil {
		return nil, err
	}
	act := api.actionNamed(name)
	switch {
	case act == nil:
		return nil, fail(codeAction, "Action \"%s\" is not supported", name)
	case act(v, strings.HasSuffix(name, "-hard")):
		return v.id, nil
	case strings.HasPrefix(name, "terminate"):
		return nil, fail(codeAction, "Error performing action %q: Could not terminate VM %d, wrong state %s.", name, v.id, v.state)
	}
	return nil, fail(codeAction, "Error performing action %q: This action is not available for state %s", name, v.state)
}

func (api *actionAPI) switchState(v *vm, from, to string) bool {
	if v.state != from {
		return false
	}
	api.cloud.lifecycle.move(v, to)
	return true
}

// request queues a move to a state, if the VM is in one of the states from.
func (api *actionAPI) request(v *vm, action int, to string, from ...string) bool {
	if !v.in(from...) {
		return false
	}
	api.cloud.lifecycle.enqueue(v, from, func() {
		api.cloud.lifecycle.noteAction(v, action)
		v.stopWith = pick(slices.Contains([]int{actTerminateNow, actPoweroffHard, actUndeployHard}, action), StepCancel, StepShutdown)
		api.cloud.lifecycle.move(v, to)
	})
	return true
}

// requestShutdown queues a stop. From 6.0, a hard one may interrupt a graceful one of the same kind.
func (api *actionAPI) requestShutdown(v *vm, action int, to string, hard bool) bool {
	return api.request(v, action, to, pick(hard && api.cloud.version >= 600, append([]string{to}, upStates...), upStates)...)
}

func (api *actionAPI) terminate(v *vm, hard bool) bool {
	action := pick(hard, actTerminateNow, actTerminate)
	switch {
	case v.state == "DONE":
		return true
	case v.failed() || v.in("INIT", "PENDING", "HOLD", "CLONING", "CLONING_FAILURE"):
		api.deleteVM(v)
		return true
	case v.state == "RUNNING" && api.cloud.faultHits(SlowTerminate, v):
		v.queueFree = api.cloud.now.Add(api.cloud.scaled(slowTerminateDelay))
	}
	return api.requestShutdown(v, action, "SHUTDOWN", hard) || api.request(v, action, "EPILOG", "POWEROFF", "SUSPENDED", "STOPPED", "UNDEPLOYED")
}

func (api *actionAPI) poweroff(v *vm, hard bool) bool {
	return api.requestShutdown(v, pick(hard, actPoweroffHard, actPoweroff), "SHUTDOWN_POWEROFF", hard)
}

func (api *actionAPI) undeploy(v *vm, hard bool) bool {
	action := pick(hard, actUndeployHard, actUndeploy)
	return api.requestShutdown(v, action, "SHUTDOWN_UNDEPLOY", hard) || api.request(v, action, "EPILOG_UNDEPLOY", "POWEROFF")
}

// reboot changes no state. Only a hard reboot that fails sets ERROR.
func (api *actionAPI) reboot(v *vm, hard bool) bool {
	if v.state != "RUNNING" {
		return false
	}
	result := api.cloud.outcomeOf(StepReboot)
	api.cloud.after(StepReboot, func() {
		if result.failed && hard {
			api.cloud.lifecycle.reportError(v, StepReboot, result.text)
		}
		if !result.failed && v.guest.running && (hard || !api.cloud.hypervisor.behaviour(v).IgnoresACPI) {
			api.cloud.hypervisor.bootGuest(v)
		}
	})
	return true
}

func (api *actionAPI) resume(v *vm, _ bool) bool {
	from := v.state
	switch from {
	case "STOPPED", "UNDEPLOYED":
		v.noteResume()
		api.cloud.lifecycle.move(v, "PENDING")
	case "POWEROFF", "SUSPENDED", "UNKNOWN":
		v.last().end = api.cloud.now.Unix()
		api.cloud.lifecycle.enqueue(v, []string{from}, func() {
			v.openRecord(v.last().host, v.last().datastore)
			api.cloud.lifecycle.noteAction(v, actResume)
			api.cloud.lifecycle.operate(v, "BOOT_"+from, operation{step: StepBoot, finish: func(ok bool) {
				if ok {
					v.last().clearAction()
				}
			}})
		})
	default:
		return false
	}
	return true
}

// noteResume remembers that the disks of a VM that is about to be placed again exist already.
func (v *vm) noteResume() {
	if v.in("STOPPED", "UNDEPLOYED") {
		v.resumeWith = pick(v.state == "STOPPED", "PROLOG_RESUME", "PROLOG_UNDEPLOY")
	}
}

// recoverVM is what an administrator does about a VM that is stuck.
func (api *actionAPI) recoverVM(v *vm, a args) *Error {
	const failure, success, retry, remove, recreate, removeRecord = 0, 1, 2, 3, 4, 5
	switch op := a.int(1); {
	case op < failure || op > removeRecord:
		return fail(codeAction, "Wrong recovery operation code")
	case op == remove || op == removeRecord:
		api.deleteVM(v)
	case op == recreate:
		return api.recreate(v)
	case !v.active():
		return fail(codeAction, "Could not perform a '%s' operation on VM %d, wrong state %s.", pick(op == retry, "retry", "recover"), v.id, v.state)
	case op == retry:
		api.retry(v)
	case v.failed() && op == failure:
	default:
		v.state = strings.TrimSuffix(v.state, "_FAILURE")
		if l, transient := legs[v.state]; transient {
			// The server trusts the administrator and skips the step, so no disk is copied back.
			if v.state == "EPILOG" {
				clear(v.copies)
			}
			api.cloud.lifecycle.endLeg(v, l.step, op == success)
		}
	}
	return nil
}

func (api *actionAPI) retry(v *vm) {
	if v.failed() {
		api.cloud.lifecycle.move(v, strings.TrimSuffix(v.state, "_FAILURE"))
	} else if legs[v.state].step == StepShutdown {
		v.stopWith = pick(v.last().action == actTerminate, StepShutdown, StepCancel)
		api.cloud.lifecycle.move(v, v.state)
	}
}

func (api *actionAPI) deleteVM(v *vm) {
	if v.active() {
		api.cloud.lifecycle.enqueue(v, lcmStates, func() { api.cloud.lifecycle.abandon(v) })
	} else if v.state != "DONE" {
		api.cloud.lifecycle.noteAction(v, actDelete)
		api.cloud.lifecycle.move(v, "DONE")
	}
}

func (api *actionAPI) recreate(v *vm) *Error {
	if v.in("DONE", "POWEROFF", "SUSPENDED") {
		return fail(codeAction, "Cannot delete-recreate a VM in state %s.", v.state)
	}
	v.finishOperation(false)
	api.cloud.cause.actor.EndMachine(v.judged, api.cloud.reporter.describeDisks(v))
	api.cloud.lifecycle.noteAction(v, actRecreate)
	api.cloud.hypervisor.stopGuest(v, false)
	clear(v.copies)
	v.resumeWith = ""
	api.cloud.lifecycle.move(v, pick(v.active(), "CLEANUP_RESUBMIT", "PENDING"))
	return nil
}
