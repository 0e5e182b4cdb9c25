package opennebula

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// createFacts is what a create inspects beside the facts of every plan.
type createFacts struct {
	// candidates are the VMs that an earlier create of this resource may have made.
	candidates []vm
	// old is the VM that is being replaced. It is read only to check a replacement.
	old vm
	// networks holds, by id and with their leases, the networks on which the VM asks for an address.
	networks map[int]*element
	// holders holds what has been found out about the images that other VMs have.
	holders map[awaitRelease]holderReport
}

// A holderReport says whether another VM gives up an image in time.
type holderReport struct {
	releases bool
	// howToFree is the advice for when it does not.
	howToFree string
}

// A createPlanner checks all that can be checked of a new VM, and decides about the VMs that earlier runs have left.
type createPlanner struct {
	facts
	found createFacts
	draft *draft

	// first are the steps that come before the VM is made.
	first []step
	// yielding VMs make way for the new one, and namesakes may be what it replaces.
	yielding, namesakes []int
}

// planNewVM plans the one request that makes a VM, or the resumption of an unfinished one.
func planNewVM(f facts, found createFacts) *draft {
	p := &createPlanner{facts: f, found: found, draft: newDraft()}
	last := p.planVMItself()
	if last == nil {
		return p.draft
	}
	p.planHeldImages()
	p.draft.Add(p.first...)
	p.draft.Add(last)
	return p.draft
}

// planVMItself returns the step that gets us the VM. That is nil without the template, which all checks need.
func (p *createPlanner) planVMItself() step {
	if p.spec.Unknown.Covers("template") {
		return nil
	}
	template := none
	if p.spec.Template != "" {
		found := p.lookUp(p.draft, "template", templates, p.spec.Template)
		if found == nil {
			return nil
		}
		template = found.id()
	}
	body := p.newVM()
	resumed := p.planOrphans(p.found.candidates, template, body)
	if p.checksReplacement() {
		p.checkReplacement(body)
	}
	p.checkAddresses(body)
	if resumed.element != nil {
		return resume(resumed)
	}
	return allocate{template, body}
}

// fixedAddressNetworks lists the networks whose leases [planNewVM] needs, one for each NIC that asks for an address.
func fixedAddressNetworks(f facts) (ids []int) {
	for _, nic := range (nicPlanner{f, newDraft()}).newNICs() {
		if network := f.catalog.networkOf(nic); nic.text("IP") != "" && network != nil {
			ids = append(ids, network.id())
		}
	}
	return ids
}

// holderQuestions lists the images whose holders [planNewVM] needs a report on. It plans as far as it can without them.
func holderQuestions(f facts, found createFacts) []awaitRelease {
	p := &createPlanner{facts: f, found: found, draft: newDraft()}
	p.planVMItself()
	return slices.DeleteFunc(p.draft.held, func(held awaitRelease) bool { return p.treatmentOf(held) != askTheRun })
}

// planDuplicateRemoval terminates a second VM of one create, unless somebody has started it. There may be none.
func planDuplicateRemoval(duplicate vm) (p plan) {
	if duplicate.state() == stateHold {
		p.Add(discardUnfinished{duplicate, lifecycle.Loss{
			What: fmt.Sprintf("delete %s, which a repeated request has made", duplicate), AskedBy: "the create", Superseded: true,
		}})
	}
	return p
}

// newVM describes a new VM. A section that is sent replaces the template's
// whole, so each one that the program touches starts as a copy of that.
func (p *createPlanner) newVM() *element {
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
		set("SCHED_DS_REQUIREMENTS", "ID = "+p.lookUp(p.draft, "systemDatastore", datastores, datastore.Value).text("ID"))
	}
	for _, address := range input.SortedKeys(p.spec.Settings) {
		if !slices.Contains([]string{addressOwner, addressGroup, addressPermissions, addressHost, addressDatastore}, address) {
			set(address, p.spec.Settings[address].Value)
		}
	}
	settings := settingsPlanner{p.facts, p.draft}
	settings.account(p.spec.Settings, addressOwner, users)
	settings.account(p.spec.Settings, addressGroup, groups)
	settings.planPlacement()
	settings.checkGraphics()
	settings.checkReadiness()
	settings.checkFiles()
	p.draft.warnings = append(p.draft.warnings, p.lostOnOneContext()...)
	body.add(diskPlanner{p.facts, p.draft}.newDisks()...)
	return body.add(nicPlanner{p.facts, p.draft}.newNICs()...)
}

func (p diskPlanner) newDisks() (disks []*element) {
	if len(p.spec.Disks) == 0 {
		return nil
	}
	disks = p.inheritedDisks()
	for _, target := range input.SortedKeys(p.spec.Disks) {
		i := slices.IndexFunc(disks, func(disk *element) bool { return disk.text("TARGET") == target })
		if i < 0 {
			i = len(disks)
			disks = append(disks, nil)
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
		disks = append(disks, disk)
		used[disk.text("TARGET")] = true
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

func (p nicPlanner) newNICs() (nics []*element) {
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
func (p *createPlanner) planOrphans(found []vm, template int, body *element) (resumed vm) {
	for _, v := range found {
		unfinished := v.mark(markCreating) == p.spec.Marker && !v.state().ending()
		switch {
		case p.replaces(v.id()):
		case !unfinished:
			p.namesakes = append(p.namesakes, v.id())
			p.draft.namesakeNotes = append(p.draft.namesakeNotes, fmt.Sprintf("%s is named %q too. If this run replaces it, Pulumi deletes it. "+
				"If not, it belongs elsewhere, or a killed run may have left it", v, v.text("NAME")))
		case resumed.element == nil && p.fits(v, template, body):
			resumed = v
			p.yielding = append(p.yielding, v.id())
			p.draft.Problems.Check("", checkUnlocked(v.element, "onevm"))
		case !v.hasRun() && checkUnlocked(v.element, "onevm") == nil:
			p.yielding = append(p.yielding, v.id())
			p.first = append(p.first, discardUnfinished{v, lifecycle.Loss{
				What: fmt.Sprintf("delete %s, which an earlier run made for another program and never started", v), AskedBy: "the edited program", Superseded: true,
			}})
		default:
			p.draft.warnings = append(p.draft.warnings, fmt.Sprintf("an earlier run made %s for another program. It may hold data, so it stays. %s", v, p.catalog.removeByHand(v)))
		}
	}
	return resumed
}

// fits reports whether an unfinished VM can become the one that body describes.
func (p *createPlanner) fits(v vm, template int, body *element) bool {
	if v.number("TEMPLATE/TEMPLATE_ID") != template {
		return false
	}
	for address, s := range p.spec.Settings {
		if s.AtCreation && !v.holds(address, s, nil) && v.text(Attributes+"/"+address) != s.Value {
			return false
		}
	}
	for _, want := range body.all("DISK") {
		if !p.diskFits(v, want) {
			return false
		}
	}
	// The devices of a VM that is on no host cannot change.
	_, devices := v.appliedSoFar()
	return v.hasRun() || v.mark(markApplied) == "" || slices.Equal(devices, slices.Sorted(slices.Values(p.spec.devicePaths())))
}

// diskFits reports whether an unfinished VM has the wanted disk, or can get it.
func (p *createPlanner) diskFits(v vm, want *element) bool {
	target := want.text("TARGET")
	if _, declared := p.spec.Disks[target]; !declared || p.spec.Unknown.Touches(diskPath(target)) {
		return true
	}
	have := v.disks()[target]
	sameData := have != nil && (p.catalog.imageOf(want).id() == have.number("IMAGE_ID") || have.text("IMAGE") == keptName(v, target))
	if !v.hasRun() {
		return sameData && (want.size("SIZE") == 0 || want.size("SIZE") == have.size("SIZE"))
	}
	// A VM on a host can be given a Disk, or a disk that it lacks.
	return sameData || have == nil || persistent(have) || want.text(markDevice) == borrowedDisk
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
