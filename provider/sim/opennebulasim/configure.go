package opennebulasim

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

// configurationAPI answers the calls that change a VM's attributes and capacity.
type configurationAPI struct {
	cloud *Cloud
}

func (api *configurationAPI) updateVM(v *vm, a args) *Error {
	next, err := updated(v.userTemplate, a)
	if err != nil {
		return err
	}
	if name := api.cloud.restrictedIn(next, v.userTemplate); name != "" {
		return fail(codeAction, "Cannot update template. Tried to change restricted attribute: %s", name)
	}
	v.userTemplate = next
	return nil
}

// configurableKeys is what updateconf can change besides the context.
var configurableKeys = map[string][]string{
	"OS":        strings.Fields("ARCH MACHINE KERNEL INITRD BOOTLOADER BOOT KERNEL_CMD ROOT SD_DISK_BUS UUID FIRMWARE FIRMWARE_FORMAT"),
	"FEATURES":  strings.Fields("PAE ACPI APIC LOCALTIME HYPERV GUEST_AGENT VIRTIO_SCSI_QUEUES VIRTIO_BLK_QUEUES IOTHREADS"),
	"INPUT":     {"TYPE", "BUS"},
	"GRAPHICS":  {"TYPE", "LISTEN", "PASSWD", "KEYMAP", "COMMAND"},
	"VIDEO":     {"IOMMU", "ATS", "TYPE", "VRAM", "RESOLUTION"},
	"RAW":       {"TYPE", "DATA", "VALIDATE", "DATA_VMX"},
	"CPU_MODEL": {"MODEL", "FEATURES"},
}

var configurableStates = strings.Fields(`PENDING HOLD POWEROFF UNDEPLOYED CLONING CLONING_FAILURE LCM_INIT PROLOG RUNNING EPILOG
	SHUTDOWN CLEANUP_RESUBMIT SHUTDOWN_POWEROFF CLEANUP_DELETE HOTPLUG_SAVEAS_POWEROFF SHUTDOWN_UNDEPLOY EPILOG_UNDEPLOY
	PROLOG_UNDEPLOY HOTPLUG_PROLOG_POWEROFF HOTPLUG_EPILOG_POWEROFF BOOT_FAILURE PROLOG_FAILURE EPILOG_FAILURE
	EPILOG_UNDEPLOY_FAILURE PROLOG_MIGRATE_POWEROFF PROLOG_MIGRATE_POWEROFF_FAILURE BOOT_UNDEPLOY_FAILURE PROLOG_UNDEPLOY_FAILURE
	DISK_SNAPSHOT_POWEROFF DISK_SNAPSHOT_REVERT_POWEROFF DISK_SNAPSHOT_DELETE_POWEROFF`)

func (api *configurationAPI) updateConf(v *vm, a args) *Error {
	// Before 6.2 the mode is a surplus parameter, and every call replaces.
	mode := pick(api.cloud.version >= 602, optional(a, 2, 0), 0)
	if mode != 0 && mode != 1 {
		return fail(codeArgument, "Wrong update type")
	}
	given, err := templateArg(a.text(1), codeInternal)
	if err != nil {
		return err
	}
	if name := api.cloud.restrictedIn(given, v.template); name != "" {
		return api.cloud.denied("Template includes a restricted attribute %s.", name)
	}
	if !v.in(configurableStates...) {
		return fail(codeInternal, "configuration cannot be updated in state %s", v.state)
	}
	next, contextChanged, problem := api.reconfigured(v, given, mode == 1)
	if problem != "" {
		return fail(codeInternal, "%s", problem)
	}
	if !next.Storable() {
		return nil
	}
	// Operations under way hold the device vectors, so those must stay the same maps.
	for _, name := range append(sortedKeys(configurableKeys), "CONTEXT") {
		v.template.Remove(name)
		v.template = append(v.template, next.Remove(name)...)
	}
	setBootOrder(v.template)
	if v.state == "RUNNING" && (contextChanged || api.cloud.version < 606 && v.template.Has("CONTEXT")) {
		api.cloud.lifecycle.operate(v, "HOTPLUG", operation{step: StepUpdateContext, finish: func(ok bool) {
			if ok {
				api.cloud.hypervisor.writeContextCD(v)
			}
		}})
	}
	return nil
}

// reconfigured returns a copy of the VM's template after an updateconf call.
func (api *configurationAPI) reconfigured(v *vm, given tmpl.Template, merge bool) (next tmpl.Template, contextChanged bool, problem string) {
	next = v.template.Clone()
	for name, keys := range configurableKeys {
		old, section := next.Vector(name), given.Vector(name).Only(keys)
		switch {
		case len(section) == 0 && !merge:
			next.Remove(name)
		case len(section) > 0 && old == nil:
			next.Add(name, section)
		case len(section) > 0:
			for _, key := range pick(merge, nil, keys) {
				delete(old, key)
			}
			maps.Copy(old, section)
		}
	}
	if v.placed() {
		next.Vector("GRAPHICS").FillIfSet(vnc(v))
	}
	api.cloud.creation.normalise(next)
	old, context := next.Vector("CONTEXT"), given.Vector("CONTEXT")
	problem = setBootOrder(next)
	if problem != "" || context == nil {
		return next, false, problem
	}
	if old == nil {
		return nil, false, "Virtual machine does not have context, cannot add a new one."
	}
	contextChanged, problem = api.cloud.contexts.compare(old, context, merge)
	if problem != "" {
		return nil, false, problem
	}
	context, problem = api.cloud.contexts.updated(v, old, context, merge)
	next.Remove("CONTEXT")
	next.Add("CONTEXT", context)
	return next, contextChanged, problem
}

func vnc(v *vm) tmpl.Vector {
	const firstPort = 5900
	return tmpl.Vector{"PORT": fmt.Sprint(firstPort + v.id)}
}

func (api *configurationAPI) resize(v *vm, a args) *Error {
	given, err := templateArg(a.text(1), codeInternal)
	if err != nil {
		return err
	}
	old, wanted := tmpl.Vector{}, tmpl.Vector{}
	for _, key := range []string{"CPU", "VCPU", "MEMORY"} {
		old[key] = cmp.Or(v.template.Get(key), "0")
		wanted[key] = pick(tmpl.Decimal(given.Get(key)) > 0, given.Get(key), old[key])
	}
	hot := v.state == "RUNNING" && api.cloud.version >= 600
	if !hot && !v.in("INIT", "PENDING", "HOLD", "POWEROFF", "UNDEPLOYED", "CLONING", "CLONING_FAILURE") {
		return fail(codeAction, "Cannot resize a VM in state %s", v.state)
	}
	if v.placed() {
		short := api.cloud.placement.shortage(v.last().host, v, hundredths(wanted["CPU"]), tmpl.Number(wanted["MEMORY"])*1024)
		if short != "" && (optional(a, 2, true) || !api.cloud.cause.user.isAdmin()) {
			return fail(codeAction, "%s", short)
		}
		api.cloud.lifecycle.splitRecord(v, actResize)
	}
	v.setCapacity(wanted)
	if !hot {
		return nil
	}
	v.template.Add("RESIZE", old)
	api.cloud.lifecycle.operate(v, "HOTPLUG_RESIZE", operation{step: StepResize, refusal: v.hotResizeProblem(wanted), finish: func(ok bool) {
		v.template.Remove("RESIZE")
		if !ok {
			v.setCapacity(old)
		}
	}})
	return nil
}

// setCapacity skips zeros. So if a VM had no VCPU, a failed resize leaves the new one in place.
func (v *vm) setCapacity(capacity tmpl.Vector) {
	for key, value := range capacity {
		if value != "0" {
			v.template.Set(key, value)
		}
	}
}

// hotResizeProblem is the hypervisor's objection. The API itself accepts any size.
func (v *vm) hotResizeProblem(wanted tmpl.Vector) string {
	switch {
	case v.last().host.spec.Hypervisor == "dummy":
	case tmpl.Number(wanted["VCPU"]) > v.guest.maxVCPU:
		return "requested vcpus is greater than max allowable vcpus for the live domain"
	case tmpl.Number(wanted["MEMORY"]) > v.guest.maxMemory:
		return "cannot set memory higher than max memory"
	}
	return ""
}
