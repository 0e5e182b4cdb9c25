package opennebula

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

const addressBoot = "OS/BOOT"

// bootDevices holds the number that a boot order knows each disk and NIC by, keyed "disk" or "nic" and then by slot.
type bootDevices map[string]map[string]int

func (v vm) bootDevices() bootDevices {
	d := bootDevices{"disk": {}, "nic": {}}
	for target, disk := range v.disks() {
		d["disk"][target] = disk.number("DISK_ID")
	}
	for slot, nic := range v.nics() {
		d["nic"][slot] = nic.number("NIC_ID")
	}
	return d
}

// attach numbers a device as the server does: after the highest of its kind, and after taken.
func (d bootDevices) attach(kind, slot string, taken int) {
	for _, n := range d[kind] {
		taken = max(taken, n)
	}
	d[kind][slot] = taken + 1
}

// missing returns a device of the order that the VM lacks, or "", and says which it has.
func (d bootDevices) missing(order string) (name, choices string) {
	var names, described []string
	for _, kind := range input.SortedKeys(d) {
		for _, slot := range input.SortedKeys(d[kind]) {
			names = append(names, kind+strconv.Itoa(d[kind][slot]))
			described = append(described, names[len(names)-1]+" ("+slot+")")
		}
	}
	for name := range strings.SplitSeq(strings.ToLower(order), ",") {
		if name != "" && !slices.Contains(names, name) {
			return name, strings.Join(described, ", ")
		}
	}
	return "", ""
}

// checkBootOrder follows the devices through the steps. The server refuses every
// updateconf, of the context too, while the boot order names one that is not there.
func (p *planner) checkBootOrder() {
	devices, order := p.vm.bootDevices(), p.vm.value(addressBoot)
	lastAlias := none
	for _, alias := range p.vm.all("TEMPLATE/NIC_ALIAS") {
		lastAlias = max(lastAlias, alias.number("NIC_ID"))
	}
	before, _ := devices.missing(order)
	for _, s := range p.Steps {
		switch s := s.(type) {
		case attachDisk:
			devices.attach("disk", s.disk.text("TARGET"), p.vm.number("TEMPLATE/"+Context+"/DISK_ID"))
		case detachDisk:
			delete(devices["disk"], s.target)
		case attachNIC:
			devices.attach("nic", s.slot, lastAlias)
		case detachNIC:
			delete(devices["nic"], s.slot)
		case replugNIC:
			delete(devices["nic"], s.slot)
			devices.attach("nic", s.slot, lastAlias)
		case configure:
			setting, sets := s.changes[addressBoot]
			if sets {
				order = setting.Value
			}
			if name, choices := devices.missing(order); name != "" && sets {
				p.Problems.Addf("os.boot", "the VM would have no %s. Choose among: %s", name, choices)
				return
			} else if name != "" {
				p.Problems.Addf("os.boot", "OpenNebula will not %s while the boot order names %s, which the VM would not have. "+
					"First set os.boot, in an update of its own, to some of: %s", s, name, choices)
				return
			}
		}
	}
	if name, choices := devices.missing(order); name != "" && before == "" {
		p.Notef("the boot order will name %s, which is then gone. Set os.boot to some of: %s", name, choices)
	}
}
