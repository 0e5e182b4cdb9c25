package opennebula

import (
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// A state is the server's name for where a VM is: its STATE or, while that is ACTIVE, its LCM_STATE.
type state string

const (
	statePending          state = "PENDING"
	stateHold             state = "HOLD"
	stateStopped          state = "STOPPED"
	stateSuspended        state = "SUSPENDED"
	stateDone             state = "DONE"
	statePoweroff         state = "POWEROFF"
	stateUndeployed       state = "UNDEPLOYED"
	stateCloning          state = "CLONING"
	stateCloningFailure   state = "CLONING_FAILURE"
	stateRunning          state = "RUNNING"
	stateUnknown          state = "UNKNOWN"
	stateShutdown         state = "SHUTDOWN"
	stateShutdownPoweroff state = "SHUTDOWN_POWEROFF"
	stateShutdownUndeploy state = "SHUTDOWN_UNDEPLOY"
)

const active = 3

// The names by number. A dash is a retired number.
var (
	stateNames = strings.Fields(`INIT PENDING HOLD ACTIVE STOPPED SUSPENDED DONE - POWEROFF UNDEPLOYED CLONING CLONING_FAILURE`)
	lcmNames   = strings.Fields(`
		LCM_INIT PROLOG BOOT RUNNING MIGRATE SAVE_STOP SAVE_SUSPEND SAVE_MIGRATE PROLOG_MIGRATE PROLOG_RESUME
		EPILOG_STOP EPILOG SHUTDOWN - - CLEANUP_RESUBMIT UNKNOWN HOTPLUG SHUTDOWN_POWEROFF BOOT_UNKNOWN
		BOOT_POWEROFF BOOT_SUSPENDED BOOT_STOPPED CLEANUP_DELETE HOTPLUG_SNAPSHOT HOTPLUG_NIC HOTPLUG_SAVEAS
		HOTPLUG_SAVEAS_POWEROFF HOTPLUG_SAVEAS_SUSPENDED SHUTDOWN_UNDEPLOY
		EPILOG_UNDEPLOY PROLOG_UNDEPLOY BOOT_UNDEPLOY HOTPLUG_PROLOG_POWEROFF HOTPLUG_EPILOG_POWEROFF BOOT_MIGRATE
		BOOT_FAILURE BOOT_MIGRATE_FAILURE PROLOG_MIGRATE_FAILURE PROLOG_FAILURE
		EPILOG_FAILURE EPILOG_STOP_FAILURE EPILOG_UNDEPLOY_FAILURE PROLOG_MIGRATE_POWEROFF PROLOG_MIGRATE_POWEROFF_FAILURE
		PROLOG_MIGRATE_SUSPEND PROLOG_MIGRATE_SUSPEND_FAILURE BOOT_UNDEPLOY_FAILURE BOOT_STOPPED_FAILURE PROLOG_RESUME_FAILURE
		PROLOG_UNDEPLOY_FAILURE DISK_SNAPSHOT_POWEROFF DISK_SNAPSHOT_REVERT_POWEROFF DISK_SNAPSHOT_DELETE_POWEROFF
		DISK_SNAPSHOT_SUSPENDED - DISK_SNAPSHOT_DELETE_SUSPENDED DISK_SNAPSHOT - DISK_SNAPSHOT_DELETE
		PROLOG_MIGRATE_UNKNOWN PROLOG_MIGRATE_UNKNOWN_FAILURE DISK_RESIZE DISK_RESIZE_POWEROFF DISK_RESIZE_UNDEPLOYED
		HOTPLUG_NIC_POWEROFF HOTPLUG_RESIZE HOTPLUG_SAVEAS_UNDEPLOYED HOTPLUG_SAVEAS_STOPPED BACKUP
		BACKUP_POWEROFF RESTORE`)
)

func stateOf(vm *element) state {
	if vm.number("STATE") == active {
		return state(nameOf(lcmNames, "LCM_STATE", vm.number("LCM_STATE")))
	}
	return state(nameOf(stateNames, "STATE", vm.number("STATE")))
}

func nameOf(names []string, field string, n int) string {
	if n < 0 || n >= len(names) || names[n] == "-" {
		return fmt.Sprintf("%s %d", field, n)
	}
	return names[n]
}

// failed reports a state that the VM leaves only on request.
func (s state) failed() bool { return strings.HasSuffix(string(s), "_FAILURE") }

// failedToStart reports the failure states in which the VM's configuration can still be changed.
func (s state) failedToStart() bool {
	return s == "BOOT_FAILURE" || s == "PROLOG_FAILURE" || s == "BOOT_UNDEPLOY_FAILURE" || s == "PROLOG_UNDEPLOY_FAILURE"
}

// parked reports a VM that is on no host and has no saved memory.
func (s state) parked() bool {
	return s == stateHold || s == stateUndeployed || s.queued()
}

// queued reports a VM that waits to be placed, possibly for ever.
func (s state) queued() bool { return s == statePending || s == stateCloning }

// ending reports a VM that is being terminated.
func (s state) ending() bool {
	return s == stateShutdown || s == "EPILOG" || s == "EPILOG_FAILURE" || s == "CLEANUP_DELETE"
}

// frozen reports a VM whose memory is saved, so that its hardware cannot change.
func (s state) frozen() bool { return s == stateSuspended || s == stateStopped }

// transient reports a state that ends by itself. One that we do not know counts as such.
func (s state) transient() bool {
	switch s {
	case stateRunning, stateUnknown, statePoweroff, stateDone:
		return false
	}
	return !s.failed() && !s.parked() && !s.frozen()
}

// status is the state for users. Work on a VM that is off leaves it off.
func (s state) status() lifecycle.Power {
	switch name := string(s); {
	case strings.HasSuffix(name, "SUSPENDED") && s != "BOOT_SUSPENDED":
		return lifecycle.Paused
	case s == "BOOT_POWEROFF" || s == "BOOT_STOPPED":
		return lifecycle.Running
	case s.failed(), s.parked(), s == stateDone,
		strings.HasSuffix(name, "POWEROFF"), strings.HasSuffix(name, "UNDEPLOYED"), strings.HasSuffix(name, "STOPPED"):
		return lifecycle.Stopped
	}
	return lifecycle.Running
}

// The states of an image.
const (
	imageInit           = 0
	imageReady          = 1
	imageDisabled       = 3
	imageLocked         = 4
	imageError          = 5
	imageClone          = 6
	imageDelete         = 7
	imageLockedUsed     = 9
	imageLockedUsedPers = 10
)

var (
	imageStateNames = strings.Fields(`INIT READY USED DISABLED LOCKED ERROR CLONE DELETE USED_PERS LOCKED_USED LOCKED_USED_PERS`)
	imageTypeNames  = strings.Fields(`OS CDROM DATABLOCK KERNEL RAMDISK CONTEXT BACKUP FILESYSTEM`)
)

// imageBusy reports an image that is being written, copied or deleted.
func imageBusy(image *element) bool {
	switch image.number("STATE") {
	case imageInit, imageLocked, imageClone, imageDelete, imageLockedUsed, imageLockedUsedPers:
		return true
	}
	return image.number("CLONING_OPS") > 0
}

func imageState(image *element) string {
	return strings.TrimSuffix(nameOf(imageStateNames, "STATE", image.number("STATE"))+": "+image.text("TEMPLATE/ERROR"), ": ")
}
