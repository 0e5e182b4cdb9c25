package opennebulasim

import (
	"slices"
	"strings"
)

// A VM's state is known here by one name: that of its LCM_STATE while it is ACTIVE, and otherwise
// that of its STATE. The lists are indexed by number, and "-" marks a retired one.
var (
	vmStates  = strings.Fields("INIT PENDING HOLD ACTIVE STOPPED SUSPENDED DONE - POWEROFF UNDEPLOYED CLONING CLONING_FAILURE")
	lcmStates = strings.Fields(`LCM_INIT PROLOG BOOT RUNNING MIGRATE SAVE_STOP SAVE_SUSPEND SAVE_MIGRATE PROLOG_MIGRATE PROLOG_RESUME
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

const (
	activeState = 3
	// futureState stands for a state of a later version, which no client can know.
	futureState, futureNumber = "FUTURE", 99
)

func stateNumbers(name string) (state, lcm int) {
	state = slices.Index(vmStates, name)
	if state >= 0 {
		return state, 0
	}
	return activeState, pick(name == futureState, futureNumber, slices.Index(lcmStates, name))
}

// States lists the states of this version, each by the name of its LCM_STATE or, where the VM is
// not ACTIVE, of its STATE. The last is FUTURE, a transient state with a number that no version has.
func (c *Cloud) States() []string {
	known := pick(c.version >= 610, 72, pick(c.version >= 606, 71, pick(c.version >= 600, 69, 66)))
	return slices.DeleteFunc(slices.Concat(vmStates, lcmStates[:known], []string{futureState}), func(name string) bool {
		return name == "-" || name == "ACTIVE"
	})
}

// A leg is what happens in a transient state: a step runs, and the VM moves on or falls back.
type leg struct {
	step           Step
	next, fallback string
}

func returning(step Step, state string) leg { return leg{step, state, state} }

var legs = map[string]leg{
	"INIT":             returning(StepQueue, "PENDING"),
	"LCM_INIT":         returning(StepQueue, "PROLOG"),
	"CLEANUP_DELETE":   returning(StepQueue, "DONE"),
	"CLEANUP_RESUBMIT": returning(StepEpilog, "PENDING"),

	"PROLOG":          {StepProlog, "BOOT", "PROLOG_FAILURE"},
	"PROLOG_RESUME":   {StepProlog, "BOOT_STOPPED", "PROLOG_RESUME_FAILURE"},
	"PROLOG_UNDEPLOY": {StepProlog, "BOOT_UNDEPLOY", "PROLOG_UNDEPLOY_FAILURE"},
	"BOOT":            {StepBoot, "RUNNING", "BOOT_FAILURE"},
	"BOOT_UNKNOWN":    {StepBoot, "RUNNING", "UNKNOWN"},
	"BOOT_POWEROFF":   {StepBoot, "RUNNING", "POWEROFF"},
	"BOOT_SUSPENDED":  {StepBoot, "RUNNING", "SUSPENDED"},
	"BOOT_STOPPED":    {StepBoot, "RUNNING", "BOOT_STOPPED_FAILURE"},
	"BOOT_UNDEPLOY":   {StepBoot, "RUNNING", "BOOT_UNDEPLOY_FAILURE"},
	"BOOT_MIGRATE":    {StepBoot, "RUNNING", "BOOT_MIGRATE_FAILURE"},

	"SHUTDOWN":          {StepShutdown, "EPILOG", "RUNNING"},
	"SHUTDOWN_POWEROFF": {StepShutdown, "POWEROFF", "RUNNING"},
	"SHUTDOWN_UNDEPLOY": {StepShutdown, "EPILOG_UNDEPLOY", "RUNNING"},
	"SAVE_STOP":         {StepSave, "EPILOG_STOP", "RUNNING"},
	"SAVE_SUSPEND":      {StepSave, "SUSPENDED", "RUNNING"},
	"EPILOG":            {StepEpilog, "DONE", "EPILOG_FAILURE"},
	"EPILOG_STOP":       {StepEpilog, "STOPPED", "EPILOG_STOP_FAILURE"},
	"EPILOG_UNDEPLOY":   {StepEpilog, "UNDEPLOYED", "EPILOG_UNDEPLOY_FAILURE"},

	"MIGRATE":                 returning(StepMigrate, "RUNNING"),
	"SAVE_MIGRATE":            {StepSave, "PROLOG_MIGRATE", "RUNNING"},
	"PROLOG_MIGRATE":          {StepProlog, "BOOT_MIGRATE", "PROLOG_MIGRATE_FAILURE"},
	"PROLOG_MIGRATE_POWEROFF": {StepProlog, "POWEROFF", "PROLOG_MIGRATE_POWEROFF_FAILURE"},
	"PROLOG_MIGRATE_SUSPEND":  {StepProlog, "SUSPENDED", "PROLOG_MIGRATE_SUSPEND_FAILURE"},
	"PROLOG_MIGRATE_UNKNOWN":  {StepProlog, "BOOT", "PROLOG_MIGRATE_UNKNOWN_FAILURE"},

	"HOTPLUG":                   returning(StepAttachDisk, "RUNNING"),
	"HOTPLUG_PROLOG_POWEROFF":   returning(StepAttachDisk, "POWEROFF"),
	"HOTPLUG_EPILOG_POWEROFF":   returning(StepDetachDisk, "POWEROFF"),
	"HOTPLUG_NIC":               returning(StepAttachNIC, "RUNNING"),
	"HOTPLUG_NIC_POWEROFF":      returning(StepAttachNIC, "POWEROFF"),
	"HOTPLUG_RESIZE":            returning(StepResize, "RUNNING"),
	"HOTPLUG_SAVEAS":            returning(StepSaveDisk, "RUNNING"),
	"HOTPLUG_SAVEAS_POWEROFF":   returning(StepSaveDisk, "POWEROFF"),
	"HOTPLUG_SAVEAS_SUSPENDED":  returning(StepSaveDisk, "SUSPENDED"),
	"HOTPLUG_SAVEAS_UNDEPLOYED": returning(StepSaveDisk, "UNDEPLOYED"),
	"HOTPLUG_SAVEAS_STOPPED":    returning(StepSaveDisk, "STOPPED"),
	"DISK_RESIZE":               returning(StepResizeDisk, "RUNNING"),
	"DISK_RESIZE_POWEROFF":      returning(StepResizeDisk, "POWEROFF"),
	"DISK_RESIZE_UNDEPLOYED":    returning(StepResizeDisk, "UNDEPLOYED"),

	"HOTPLUG_SNAPSHOT":               returning(StepSnapshot, "RUNNING"),
	"DISK_SNAPSHOT":                  returning(StepSnapshot, "RUNNING"),
	"DISK_SNAPSHOT_DELETE":           returning(StepSnapshot, "RUNNING"),
	"DISK_SNAPSHOT_POWEROFF":         returning(StepSnapshot, "POWEROFF"),
	"DISK_SNAPSHOT_REVERT_POWEROFF":  returning(StepSnapshot, "POWEROFF"),
	"DISK_SNAPSHOT_DELETE_POWEROFF":  returning(StepSnapshot, "POWEROFF"),
	"DISK_SNAPSHOT_SUSPENDED":        returning(StepSnapshot, "SUSPENDED"),
	"DISK_SNAPSHOT_DELETE_SUSPENDED": returning(StepSnapshot, "SUSPENDED"),
	"BACKUP":                         returning(StepSnapshot, "RUNNING"),
	"BACKUP_POWEROFF":                returning(StepSnapshot, "POWEROFF"),
	"RESTORE":                        returning(StepSnapshot, "POWEROFF"),
	futureState:                      returning(StepSnapshot, "RUNNING"),
}

// The numbers of the actions that history records name.
const (
	actMigrate      = 1
	actLiveMigrate  = 2
	actUndeploy     = 5
	actUndeployHard = 6
	actStop         = 9
	actSuspend      = 10
	actResume       = 11
	actDelete       = 13
	actRecreate     = 14
	actPoweroff     = 19
	actPoweroffHard = 20
	actAttachDisk   = 21
	actDetachDisk   = 22
	actAttachNIC    = 23
	actDetachNIC    = 24
	actTerminate    = 27
	actTerminateNow = 28
	actResizeDisk   = 29
	actResize       = 35
	actOffMigrate   = 48
	actHardMigrate  = 49
	actUpdateNIC    = 51
)
