package opennebula

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// newVM describes a new VM. A section that is sent replaces the template's
// whole, so each one that the program touches starts as a copy of that.
func (p *planner) newVM() *element {
	body := newElement("TEMPLATE", addressName, p.spec.name(), markCreating, p.spec.Marker, markRun, p.claim.run, markApplied, p.record.applied())
	if p.template.find(markVM) != nil {
		body.set(markVM, "none") // The template was saved from a VM that had our marks.
	}
	set := func(address, value string) {
		address = strings.TrimPrefix(address, Attributes+"/")
		if section := sectionOf(address); section != address && body.find(section) == nil {
			body.add(p.template.find(section).clone())
		}
		body.set(address, storedText(value))
	}
	// A context cannot be added later, and a VCPU that is absent is not rolled back when a resize fails.
	for _, address := range []string{addressCPU, addressVCPU, addressMemory, Context + "/NETWORK", Context + "/SET_HOSTNAME"} {
		if p.template.text(address) == "" && p.defaultAt(address) != "" {
			set(address, p.defaultAt(address))
		}
	}
	if datastore, ok := p.spec.Settings[addressDatastore]; ok && p.spec.Settings[addressHost].Value == "" {
		set("SCHED_DS_REQUIREMENTS", "ID = "+p.lookUp("systemDatastore", datastores, datastore.Value).text("ID"))
	}
	for _, address := range input.SortedKeys(p.spec.Settings) {
		if !slices.Contains([]string{addressOwner, addressGroup, addressPermissions, addressHost, addressDatastore}, address) {
			set(address, p.spec.Settings[address].Value)
		}
	}
	p.account(p.spec.Settings, addressOwner, users)
	p.account(p.spec.Settings, addressGroup, groups)
	p.planPlacement()
	p.checkGraphics()
	p.checkReadiness()
	return body.add(slices.Concat(p.newDisks(), p.newNICs())...)
}

func (p *planner) newDisks() (disks []*element) {
	if len(p.spec.Disks) == 0 {
		return nil
	}
	disks = p.inheritedDisks()
	for _, target := range input.SortedKeys(p.spec.Disks) {
		i := slices.IndexFunc(disks, func(disk *element) bool { return disk.text("TARGET") == target })
		if i < 0 {
			i, disks = len(disks), append(disks, nil)
		}
		disks[i], _ = p.newDisk(target, p.spec.Disks[target], disks[i])
	}
	return disks
}

// inheritedDisks returns the template's disks, each with the target that the server would give it.
func (f facts) inheritedDisks() (disks []*element) {
	used := map[string]bool{f.template.text(Context + "/TARGET"): true}
	for _, disk := range f.template.all("DISK") {
		disk = disk.clone()
		disk.remove(markDevice)
		disk.set("TARGET", cmp.Or(disk.text("TARGET"), f.catalog.imageOf(disk).text("TEMPLATE/TARGET")))
		disks, used[disk.text("TARGET")] = append(disks, disk), true
	}
	const osImage = 0
	system := first(disks, func(disk *element) bool { return f.catalog.imageOf(disk).number("TYPE") == osImage })
	for _, disk := range append([]*element{system}, disks...) {
		prefix := cmp.Or(disk.text("DEV_PREFIX"), f.catalog.imageOf(disk).text("TEMPLATE/DEV_PREFIX"), "sd")
		for letter := 'a'; disk != nil && disk.text("TARGET") == "" && letter <= 'z'; letter++ {
			if target := prefix + string(letter); !used[target] {
				disk.set("TARGET", target)
				used[target] = true
			}
		}
	}
	return disks
}

func (p *planner) newNICs() (nics []*element) {
	if len(p.spec.NICs) == 0 {
		return nil
	}
	all := p.inheritedNICs()
	for slot, spec := range p.spec.NICs {
		nic := p.newNIC(slot, p.wantNIC(slot, spec, false), all[slot])
		if all[slot] != nil {
			nic.remove(markDevice) // It is the template's, and stays when it is dropped.
		}
		all[slot] = nic
	}
	for _, slot := range input.SortedKeys(all) {
		nics = append(nics, all[slot])
	}
	return nics
}

// planOrphans decides about the VMs that earlier runs may have left. One that is unfinished is resumed if it came
// from the same origin, and terminated if it never held data. Any other is named. It returns the VM to resume, if any.
func (p *planner) planOrphans(found []vm, template int, body *element) (resumed vm) {
	for _, v := range found {
		unfinished := v.mark(markCreating) == p.spec.Marker && !v.state().ending()
		switch {
		case p.replaces(v.id()):
		case !unfinished:
			p.namesakes = append(p.namesakes, v.id())
			p.namesakeNotes = append(p.namesakeNotes, fmt.Sprintf("%s is named %q too. If this run replaces it, Pulumi deletes it. "+
				"If not, it belongs elsewhere, or a killed run may have left it", v, v.text("NAME")))
		case resumed.element == nil && p.fits(v, template, body):
			resumed = v
			p.yielding = append(p.yielding, v.id())
			p.Problems.Check("", checkUnlocked(v.element, "onevm"))
		case !v.hasRun() && checkUnlocked(v.element, "onevm") == nil:
			p.yielding = append(p.yielding, v.id())
			p.first = append(p.first, discardUnfinished{v, lifecycle.Loss{
				What: fmt.Sprintf("delete %s, which an earlier run made for another program and never started", v), AskedBy: "the edited program", Superseded: true,
			}})
		default:
			p.warnings = append(p.warnings, fmt.Sprintf("an earlier run made %s for another program. It may hold data, so it stays. %s", v, p.catalog.removeByHand(v)))
		}
	}
	return resumed
}

// fits reports whether an unfinished VM can become the one that body describes.
func (p *planner) fits(v vm, template int, body *element) bool {
	if v.number("TEMPLATE/TEMPLATE_ID") != template {
		return false
	}
	for address, s := range p.spec.Settings {
		if s.AtCreation && !v.holds(address, s, nil) && v.text(Attributes+"/"+address) != s.Value {
			return false
		}
	}
	for _, want := range body.all("DISK") {
		target := want.text("TARGET")
		have := v.disks()[target]
		if _, declared := p.spec.Disks[target]; !declared || p.spec.Unknown.Touches(diskPath(target)) {
			continue
		}
		sameData := have != nil && (p.catalog.imageOf(want).id() == have.number("IMAGE_ID") || have.text("IMAGE") == keptName(v, target))
		// A Disk can be attached, and a disk added, to a VM on a host.
		changeable := v.hasRun() && (have == nil || persistent(have) || want.text(markDevice) == borrowedDisk)
		if !sameData && !changeable {
			return false
		}
		if size := want.size("SIZE"); !v.hasRun() && size > 0 && size != have.size("SIZE") {
			return false
		}
	}
	// The devices of a VM that is on no host cannot change.
	_, devices := v.appliedSoFar()
	return v.hasRun() || v.mark(markApplied) == "" || slices.Equal(devices, slices.Sorted(slices.Values(p.spec.devicePaths())))
}

// appliedSoFar reads markApplied.
func (v vm) appliedSoFar() (addresses, devices []string) {
	for entry := range strings.SplitSeq(v.mark(markApplied), ",") {
		if (input.Paths{"disks", "nics"}).Covers(entry) {
			devices = append(devices, entry)
		} else if entry != "" {
			addresses = append(addresses, entry)
		}
	}
	return addresses, devices
}
