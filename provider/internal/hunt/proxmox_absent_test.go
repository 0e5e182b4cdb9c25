package hunt

import (
	"slices"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func absentOf(inputs props) []string {
	slots, _ := inputs["absent"].([]string)
	return slots
}

// editAbsent forbids a slot that the template, the program or the operator may have filled, or allows all again.
func editAbsent(u *user, d *dice) string {
	name, inputs := anyVM(u, d)
	slot := pick(d, slices.Concat([]string{"scsi7", "scsi7", "scsi6", "ha", "ide0", "net0", ""}, dataSlots)...)
	if slot == "" {
		return name + " " + set(inputs, "absent", nil)
	}
	delete(object(inputs, "disks"), slot)
	delete(object(inputs, "nics"), slot)
	delete(inputs, slot)
	return name + " " + set(inputs, "absent", slices.Concat(absentOf(inputs), []string{slot}))
}

// allowSlot is the remedy for a slot that a later edit has declared.
var allowSlot = when(`absent: (\w+) is also declared`, func(u *user, name string, m []string) {
	inputs := u.inputs(name)
	inputs["absent"] = slices.DeleteFunc(slices.Clone(absentOf(inputs)), func(slot string) bool { return slot == m[1] })
})

func compareAbsent(vm sim.VM, inputs props, mayWait bool, differ func(string, ...any)) {
	for _, slot := range absentOf(inputs) {
		next, pending := vm.Pending[slot]
		isLeaving := pending && next == "" && mayWait
		if (vm.Config[slot] != "" && !isLeaving) || next != "" || (slot == "ha" && vm.HAState != "") {
			differ("has %s, which is absent", slot)
		}
	}
}
