package opennebulasim

import "time"

// A Step is something that takes time. Driver steps can also be made to fail.
type Step string

// The steps that the hypervisor, transfer and datastore drivers carry out.
const (
	StepProlog        Step = "prolog"         // copy disks to a host, or between hosts
	StepBoot          Step = "boot"           // start or restore the guest
	StepShutdown      Step = "shutdown"       // press the power button and wait
	StepCancel        Step = "cancel"         // pull the plug
	StepEpilog        Step = "epilog"         // copy disks back and clean up
	StepReboot        Step = "reboot"         // reboot or reset the guest
	StepSave          Step = "save"           // write the guest's memory to disk
	StepMigrate       Step = "migrate"        // migrate live
	StepAttachDisk    Step = "attach-disk"    // vm.attach
	StepDetachDisk    Step = "detach-disk"    // vm.detach
	StepResizeDisk    Step = "resize-disk"    // vm.diskresize
	StepSaveDisk      Step = "save-disk"      // vm.disksaveas
	StepAttachNIC     Step = "attach-nic"     // vm.attachnic
	StepDetachNIC     Step = "detach-nic"     // vm.detachnic
	StepUpdateNIC     Step = "update-nic"     // vm.updatenic
	StepResize        Step = "resize"         // vm.resize of a running VM
	StepUpdateContext Step = "update-context" // swap the context CD
	StepSnapshot      Step = "snapshot"       // a snapshot, backup or restore; see [Cloud.SetState]
	StepCreateImage   Step = "create-image"   // make an empty image
	StepDownload      Step = "download"       // make an image from a PATH
	StepCloneImage    Step = "clone-image"    // image.clone
	StepDeleteImage   Step = "delete-image"   // image.delete
)

// The delays that cannot fail.
const (
	StepReply       Step = "reply"        // serving one HTTP request
	StepQueue       Step = "queue"        // from an accepted action to its first effect
	StepSchedule    Step = "schedule"     // the scheduler's period, or from 7.0 its batch window
	StepACPITimeout Step = "acpi-timeout" // how long the power button is given
	StepMonitor     Step = "monitor"      // the period of monitoring
	StepGuest       Step = "guest"        // from RUNNING until the guest's agent and OneGate client speak
)

func defaultDurations(v version) map[Step]time.Duration {
	const ms = time.Millisecond
	return map[Step]time.Duration{
		StepProlog: 3700 * ms, StepBoot: 2300 * ms, StepShutdown: 6400 * ms, StepCancel: 1200 * ms,
		StepEpilog: 1600 * ms, StepReboot: 900 * ms, StepSave: 4300 * ms, StepMigrate: 7800 * ms,
		StepAttachDisk: 1900 * ms, StepDetachDisk: 1400 * ms, StepResizeDisk: 1100 * ms, StepSaveDisk: 8600 * ms,
		StepAttachNIC: 1300 * ms, StepDetachNIC: 1200 * ms, StepUpdateNIC: 700 * ms, StepResize: 800 * ms,
		StepUpdateContext: 1700 * ms, StepSnapshot: 5200 * ms, StepCreateImage: 1300 * ms,
		StepDownload: 12600 * ms, StepCloneImage: 6900 * ms, StepDeleteImage: 2100 * ms,
		StepReply: 3 * ms, StepQueue: 30 * ms, StepMonitor: 30 * time.Second, StepGuest: 14300 * ms,
		StepSchedule:    pick(v >= 700, 10*time.Second, pick(v >= 600, 15*time.Second, 30*time.Second)),
		StepACPITimeout: pick(v >= 600, 184*time.Second, 304*time.Second),
	}
}

// An outcome is how a driver step ends. A failure need not come with text.
type outcome struct {
	failed bool
	text   string
}

// outcomeOf decides, as a step starts, how it will end.
func (c *Cloud) outcomeOf(step Step) outcome {
	if c.cause.failStep {
		c.cause.failStep = false
		return outcome{true, "injected failure"}
	}
	if planned := c.failures[step]; len(planned) > 0 {
		c.failures[step] = planned[1:]
		return outcome{true, planned[0]}
	}
	return outcome{}
}
