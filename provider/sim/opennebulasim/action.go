package opennebulasim

import (
	"slices"
	"strings"
)

var upStates = []string{"RUNNING", "UNKNOWN"}

// actions holds each vm.action. It reports whether the VM's state allows it.
var actions = map[string]func(c *Cloud, v *vm, hard bool) bool{
	"terminate": (*Cloud).terminate, "terminate-hard": (*Cloud).terminate,
	"poweroff": (*Cloud).poweroff, "poweroff-hard": (*Cloud).poweroff,
	"undeploy": (*Cloud).undeploy, "undeploy-hard": (*Cloud).undeploy,
	"reboot": (*Cloud).reboot, "reboot-hard": (*Cloud).reboot,
	"resume":  (*Cloud).resume,
	"hold":    func(c *Cloud, v *vm, _ bool) bool { return c.switchState(v, "PENDING", "HOLD") },
	"release": func(c *Cloud, v *vm, _ bool) bool { return c.switchState(v, "HOLD", "PENDING") },
	"suspend": func(c *Cloud, v *vm, _ bool) bool { return c.request(v, actSuspend, "SAVE_SUSPEND", "RUNNING") },
	"stop": func(c *Cloud, v *vm, _ bool) bool {
		return c.request(v, actStop, "SAVE_STOP", "RUNNING") || c.request(v, actStop, "EPILOG_STOP", "SUSPENDED")
	},
}

func (c *Cloud) action(a args) (any, *Error) {
	name := a.text(0)
	v, err := vmKind.get(c, a.int(1), manage)
	if err != nil {
		return nil, err
	}
	act, known := actions[name]
	switch {
	case !known:
		return nil, fail(codeAction, "Action \"%s\" is not supported", name)
	case act(c, v, strings.HasSuffix(name, "-hard")):
		return v.id, nil
	case strings.HasPrefix(name, "terminate"):
		return nil, fail(codeAction, "Error performing action %q: Could not terminate VM %d, wrong state %s.", name, v.id, v.state)
	}
	return nil, fail(codeAction, "Error performing action %q: This action is not available for state %s", name, v.state)
}

func (c *Cloud) switchState(v *vm, from, to string) bool {
	if v.state != from {
		return false
	}
	c.move(v, to)
	return true
}

// request queues a move to a state, if the VM is in one of the states from.
func (c *Cloud) request(v *vm, action int, to string, from ...string) bool {
	if !v.in(from...) {
		return false
	}
	c.enqueue(v, from, func() {
		c.noteAction(v, action)
		v.stopWith = pick(slices.Contains([]int{actTerminateNow, actPoweroffHard, actUndeployHard}, action), StepCancel, StepShutdown)
		c.move(v, to)
	})
	return true
}

// requestShutdown queues a stop. From 6.0, a hard one may interrupt a graceful one of the same kind.
func (c *Cloud) requestShutdown(v *vm, action int, to string, hard bool) bool {
	return c.request(v, action, to, pick(hard && c.version >= 600, append([]string{to}, upStates...), upStates)...)
}

func (c *Cloud) terminate(v *vm, hard bool) bool {
	action := pick(hard, actTerminateNow, actTerminate)
	switch {
	case v.state == "DONE":
		return true
	case v.failed() || v.in("INIT", "PENDING", "HOLD", "CLONING", "CLONING_FAILURE"):
		c.deleteVM(v)
		return true
	case v.state == "RUNNING" && c.strikes(SlowTerminate, v):
		v.queueFree = c.now.Add(c.scaled(slowTerminateDelay))
	}
	return c.requestShutdown(v, action, "SHUTDOWN", hard) || c.request(v, action, "EPILOG", "POWEROFF", "SUSPENDED", "STOPPED", "UNDEPLOYED")
}

func (c *Cloud) poweroff(v *vm, hard bool) bool {
	return c.requestShutdown(v, pick(hard, actPoweroffHard, actPoweroff), "SHUTDOWN_POWEROFF", hard)
}

func (c *Cloud) undeploy(v *vm, hard bool) bool {
	action := pick(hard, actUndeployHard, actUndeploy)
	return c.requestShutdown(v, action, "SHUTDOWN_UNDEPLOY", hard) || c.request(v, action, "EPILOG_UNDEPLOY", "POWEROFF")
}

// reboot changes no state, and only a failed hard one leaves a trace.
func (c *Cloud) reboot(v *vm, hard bool) bool {
	if v.state != "RUNNING" {
		return false
	}
	result := c.outcomeOf(StepReboot)
	c.after(StepReboot, func() {
		if result.failed && hard {
			c.reportError(v, StepReboot, result.text)
		}
		if !result.failed && v.guest.running && (hard || !c.behaviour(v).IgnoresACPI) {
			c.bootGuest(v)
		}
	})
	return true
}

func (c *Cloud) resume(v *vm, _ bool) bool {
	from := v.state
	switch from {
	case "STOPPED", "UNDEPLOYED":
		v.noteResume()
		c.move(v, "PENDING")
	case "POWEROFF", "SUSPENDED", "UNKNOWN":
		v.last().end = c.now.Unix()
		c.enqueue(v, []string{from}, func() {
			v.openRecord(v.last().host, v.last().datastore)
			c.noteAction(v, actResume)
			c.operate(v, "BOOT_"+from, operation{step: StepBoot, finish: func(ok bool) {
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
