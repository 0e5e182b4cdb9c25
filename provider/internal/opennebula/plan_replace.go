package opennebula

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// Replacement describes a create that takes the place of an existing resource, whose state is Old.
type Replacement[T any] struct {
	Old T
	// Rehearsal is set in a dry run that must leave no trace in the run, and DeleteIsNext if Old is deleted right after it.
	Rehearsal, DeleteIsNext bool
}

func (f facts) replaces(id int) bool { return f.replacement != nil && f.replacement.Old.ID == id }

func (f facts) deleteIsNext() bool { return f.replacement != nil && f.replacement.DeleteIsNext }

// checksReplacement reports a dry run that must fail wherever the create would, since the old VM may be deleted in between.
func (f facts) checksReplacement() bool { return f.preview && f.replacement != nil }

// makesWay reports whether a VM is gone by the time that ours is made, or becomes ours.
func (p *createPlanner) makesWay(id int) bool {
	return slices.Contains(p.yielding, id) || (p.preview && p.replaces(id))
}

// checkReplacement finds now what the server would refuse only after the old VM has been deleted.
func (p *createPlanner) checkReplacement(body *element) {
	old := p.found.old
	if !old.gone() {
		p.draft.Problems.Check("", checkDeletable(old, p.replacement.Old.Borrowed))
	}
	// A section that is sent replaces the template's.
	whole := document(body.children()...)
	for _, attribute := range p.template.children() {
		if body.find(attribute.tag) == nil {
			whole.add(attribute)
		}
	}
	p.checkInheritedDisks()
	p.checkNetworks(whole, old)
	p.checkNewBootOrder(whole)
	p.checkRoom(whole, old)
}

func (p *createPlanner) checkInheritedDisks() {
	for _, disk := range p.inheritedDisks() {
		target := disk.text("TARGET")
		ref := cmp.Or(disk.text("IMAGE_ID"), disk.text("IMAGE"))
		want := p.spec.Disks[target]
		if ref == "" || want.Image+want.DiskID != "" || p.spec.Unknown.Touches(diskPath(target)) {
			continue
		}
		image := p.catalog.imageOf(disk)
		if image == nil && !p.previewed(ref) {
			p.draft.Problems.Addf("template", "its %s comes from image %q, which does not exist or which this user may not use. Mend the template, or choose another", target, ref)
		}
		p.draft.checkUsable("template", image)
		if image.number("PERSISTENT") == 1 {
			p.draft.need("template", image, p.vm, whyBorrow)
		}
	}
}

func (p *createPlanner) checkNetworks(whole *element, old vm) {
	for i, nic := range whole.all("NIC") {
		ref := cmp.Or(nic.text("NETWORK_ID"), nic.text("NETWORK"))
		network := p.catalog.networkOf(nic)
		if network == nil && ref != "" {
			p.draft.Problems.Addf("template", "its %s is on network %q, which does not exist or which this user may not use. Mend the template, or choose another", nicSlot(i), ref)
		}
		size := 0
		for _, r := range network.all("AR_POOL/AR") {
			size += r.number("SIZE")
		}
		onIt := func(nic *element) bool { return p.catalog.networkOf(nic) == network }
		free := size - network.number("USED_LEASES") - count(whole.all("NIC"), onIt)
		if !old.gone() {
			free += count(old.all("TEMPLATE/NIC"), onIt)
		}
		if size > 0 && free < 0 {
			p.draft.Problems.Addf(nicPath(nicSlot(i)), "network %q has no address left. Free one, or choose another network", network.text("NAME"))
		}
	}
}

func (p *createPlanner) checkNewBootOrder(whole *element) {
	devices := bootDevices{"disk": {}, "nic": {}}
	for i, disk := range whole.all("DISK") {
		devices["disk"][cmp.Or(disk.text("TARGET"), strconv.Itoa(i))] = i
	}
	for i := range whole.all("NIC") {
		devices["nic"][nicSlot(i)] = i
	}
	if name, choices := devices.missing(whole.text(addressBoot)); name != "" && !p.spec.Unknown.Touches("disks") && !p.spec.Unknown.Touches("nics") {
		p.draft.Problems.Addf("os.boot", "the VM would have no %s. Choose among: %s", name, choices)
	}
}

// The states in which a host runs no new VM.
var hostOutOfService = map[int]string{3: "ERROR", 5: "MONITORING_ERROR", 8: "OFFLINE"}

// checkRoom fails if no host has room for the VM. It passes for a user who may see no host.
func (p *createPlanner) checkRoom(whole *element, old vm) {
	candidates := p.catalog.pools[hosts]
	if declared, ok := p.spec.Settings[addressHost]; ok {
		host, _ := p.catalog.resolve(hosts, declared.Value)
		if state := hostOutOfService[host.number("STATE")]; state != "" {
			p.draft.Problems.Addf("host", "%s is in state %s. Bring that host back, or choose another", host.text("NAME"), state)
		}
		candidates = slices.DeleteFunc(slices.Clone(candidates), func(e *element) bool { return e != host })
	}
	if len(candidates) == 0 || p.shouldStop() || p.spec.Unknown.Covers("memory") || p.spec.Unknown.Covers("cpu") {
		return
	}
	fits := func(host *element) bool {
		// The host counts memory in KiB, and CPU in hundredths.
		memory := host.number("HOST_SHARE/MAX_MEM") - host.number("HOST_SHARE/MEM_USAGE") - whole.number(addressMemory)<<10
		cpu := float64(host.number("HOST_SHARE/MAX_CPU")-host.number("HOST_SHARE/CPU_USAGE"))/100 - whole.decimal(addressCPU)
		if !old.gone() && old.history().number("HID") == host.id() {
			memory += old.number("TEMPLATE/"+addressMemory) << 10
			cpu += old.decimal("TEMPLATE/" + addressCPU)
		}
		return memory >= 0 && cpu > -0.005
	}
	if !slices.ContainsFunc(candidates, fits) {
		p.draft.Problems.Addf("memory", "no host has room for %s of memory and %s CPU. Ask for less, or make room", whole.size(addressMemory), whole.text(addressCPU))
	}
}

// checkAddresses looks for other holders of the addresses that a new VM is to lease.
func (p *createPlanner) checkAddresses(body *element) {
	for i, nic := range body.all("NIC") {
		if nic.text("IP") == "" || p.catalog.networkOf(nic) == nil {
			continue
		}
		network := p.found.networks[p.catalog.networkOf(nic).id()]
		lease := first(network.all("AR_POOL/AR/LEASES/LEASE"), func(lease *element) bool { return lease.text("IP") == nic.text("IP") })
		user := lease.number("VM")
		if lease == nil || (user != none && p.makesWay(user)) {
			continue
		}
		holder := fmt.Sprint("VM ", user)
		if user == none {
			holder = "a reservation or a router"
		}
		text := fmt.Sprintf("%s is leased to %s. Choose another address", nic.text("IP"), holder)
		p.refuseTaken(nicPath(cmp.Or(nic.text(markDevice), nicSlot(i)), "ipv4"), user, text)
	}
}

// refuseTaken reports something that another VM has. A plain preview cannot tell whether the run deletes that VM first.
func (p *createPlanner) refuseTaken(path string, user int, text string) {
	mayBeOld := p.replaces(user) || (p.replacement == nil && slices.Contains(p.namesakes, user))
	if mayBeOld {
		text += ". " + hintDeleteFirst
	}
	switch {
	case !p.preview || p.checksReplacement():
		p.draft.Problems.Addf(path, "%s", text)
	case mayBeOld:
		p.draft.Notef("%s: %s", path, text)
	default:
		p.draft.Add(warning(path + ": unless this run frees it first, " + text))
	}
}

// A treatment is what a create does about an image that another VM has.
type treatment int

const (
	// goAhead needs no step.
	goAhead treatment = iota
	// waitForIt plans a wait for the other VM.
	waitForIt
	// askTheRun depends on whether this run takes the image off the other VM, which a [holderReport] tells.
	askTheRun
)

func (p *createPlanner) treatmentOf(held awaitRelease) treatment {
	mayBeOld := p.replaces(held.user) || slices.Contains(p.namesakes, held.user)
	switch {
	case p.makesWay(held.user):
		return goAhead
	case !p.preview && !mayBeOld:
		return waitForIt
	case p.replacement != nil && p.replacement.Rehearsal && !p.deleteIsNext():
		// Pulumi may not have reached the VM that gives it up. A delete that comes first is rehearsed again.
		return goAhead
	}
	return askTheRun
}

// planHeldImages decides what a new VM does about the images that other VMs have.
func (p *createPlanner) planHeldImages() {
	for _, held := range p.draft.held {
		report := p.found.holders[held]
		switch treatment := p.treatmentOf(held); {
		case treatment == goAhead:
		case treatment == waitForIt:
			p.draft.Add(held)
		case !report.releases:
			p.refuseTaken(held.path, held.user, fmt.Sprintf("VM %d has image %d. %s. %s", held.user, held.image, held.why, report.howToFree))
		case !p.deleteIsNext():
			held.expected = true
			p.draft.Add(held)
		}
	}
}

// checkDeletable fails for a VM that a destroy would refuse.
func checkDeletable(v vm, borrowed map[string]string) error {
	if err := checkUnlocked(v.element, "onevm"); err != nil || v.state().ending() {
		return err
	}
	var problems input.Problems
	for _, target := range input.SortedKeys(borrowed) {
		if disk := v.disks()[target]; disk != nil && !persistent(disk) && disk.text(markDevice) != ownDisk {
			problems.Check(diskPath(target), v.errStandIn(disk))
		}
	}
	return problems.Err()
}
