package opennebula

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

type (
	plan = lifecycle.Plan[*operation]
	step = lifecycle.Step[*operation]
)

// facts is all that a VM's plan is made from.
type facts struct {
	spec    Spec
	record  Record
	vm      vm
	catalog catalog
	// template is the body of the VM's template, or nil.
	template *element
	preview  bool
	// borrowed holds, by target, the diskId that state has.
	borrowed map[string]string
	claim    claim
	// replacement is nil unless this is the create of one.
	replacement *Replacement[Outcome]
	// previewed reports whether this run would make an image of that name.
	previewed func(name string) bool

	// unsentScripts lists the inputs whose scripts the VM does not get as one-context's start script.
	unsentScripts input.Paths
	// notLive holds the addresses that the server would not change while the VM runs.
	notLive map[string]bool
	// saved holds the targets that this operation has copied, each with the VM's historySequence at the time.
	saved map[string]int
	// exchanged holds the images that another VM gives up only after ours has given up one.
	exchanged map[int]bool
	// retried is set once this operation has repeated a failed step of the server.
	retried bool
}

// A draft is a VM's plan in the making. The planners for settings, disks and NICs sort their
// steps by the state that they need the VM in, and [orderPlanner] then makes the plan of them.
type draft struct {
	plan

	// anytime steps work in every state.
	anytime []step
	// context and capacity steps work on a VM that runs, is off or is on no host.
	context, capacity []step
	// devices steps need a VM on a host.
	devices []step
	// cold steps need a VM that is off, and offline steps one that is off and on a host.
	cold, offline []step
	// restartFor lists the inputs behind cold and offline.
	restartFor []string
	// pending lists the inputs that have to wait for a restart.
	pending []string
	// removed holds the targets whose disk is detached.
	removed map[string]removal
	// held lists the images that the plan needs and other VMs have.
	held []awaitRelease
	// assumesCreation is set if a preview assumes that the run creates a template or image that is missing.
	assumesCreation bool

	// warnings are those of a create, such as for the orphaned VMs that it leaves alone. namesakeNotes name the other VMs of its name.
	warnings, namesakeNotes []string
}

// A removal says when a disk can be detached.
type removal int

const (
	notRemoved removal = iota
	removedLive
	removedWhileOff
)

func newDraft() *draft { return &draft{removed: map[string]removal{}} }

// planVM plans the changes to a VM that exists. Every create and update comes here.
func planVM(f facts) *draft {
	d := newDraft()
	settings := settingsPlanner{f, d}
	settings.planSettings()
	settings.planPlacement()
	diskPlanner{f, d}.planDisks()
	nicPlanner{f, d}.planNICs()
	settings.planCapacity()

	restartFor := slices.Clone(d.restartFor)
	order := orderPlanner{f, d}
	order.order()
	order.checkBootOrder()
	if len(d.Steps) > 0 {
		d.Problems.Check("", checkUnlocked(f.vm.element, "onevm"))
	}
	if f.preview {
		order.warnOfUnknowns(restartFor)
	}
	return d
}

// lookUp resolves a reference, or notes in the draft why it cannot. In a preview, a missing template or image is
// only a warning, since another provider may create it. That does not hold before the old VM of a replacement is deleted.
func (f facts) lookUp(d *draft, path string, k kind, ref string) *element {
	found, err := f.catalog.resolve(k, ref)
	switch {
	case !f.preview || !errors.Is(err, errUnlisted):
		d.Problems.Check(path, err)
	case k == images && f.previewed(ref):
	case (k == images || k == templates) && !f.checksReplacement():
		d.assumesCreation = true
		d.Add(warning(path + ": unless this run creates it first, " + err.Error()))
	default:
		d.Problems.Check(path, err)
	}
	return found
}

func (f facts) creating() bool   { return f.record.Unstarted || f.vm.mark(markCreating) != "" }
func (f facts) restarting() bool { return f.vm.mark(markRestarting) != "" }

func (f facts) shouldRun() bool {
	if power := f.spec.Policy.Power; power != "" && !f.spec.leavesAlone("powerState") {
		return power == lifecycle.Running
	}
	return f.creating() || f.restarting()
}

func (f facts) shouldStop() bool {
	return f.spec.Policy.Power == lifecycle.Stopped && !f.spec.leavesAlone("powerState")
}

// An orderPlanner puts the steps of a draft in order, with the stops and starts that they need.
type orderPlanner struct {
	facts
	draft *draft
}

func (p orderPlanner) order() {
	for _, held := range p.draft.held {
		if !p.exchanged[held.image] {
			p.draft.Add(held)
		}
	}
	p.draft.Add(p.draft.anytime...)
	running := p.reachHost()
	switch {
	case running && p.shouldStop():
		p.draft.Add(stop{})
		p.draft.Add(p.draft.allButAnytime()...)
		running = false
	case running:
		p.draft.Add(slices.Concat(p.draft.context, p.draft.devices, p.draft.capacity)...)
		if len(p.draft.restartFor) > 0 && p.spec.Policy.NeverRestart {
			p.draft.pending = sortedSet(p.draft.restartFor)
			p.draft.Notef("waiting for a restart, which restart: never forbids: %s. `pulumi up --refresh` applies "+
				"that when it finds the VM powered off", strings.Join(p.draft.pending, ", "))
		} else if len(p.draft.restartFor) > 0 {
			p.draft.Add(stop{restartFor: p.draft.restartFor})
			p.draft.Add(slices.Concat(p.draft.offline, p.draft.cold)...)
			p.draft.Add(start{again: true})
		}
	default:
		p.draft.Add(p.draft.allButAnytime()...)
		running = p.shouldRun()
		if running {
			p.draft.Add(start{})
		}
	}
	if running && p.record.Unready && p.spec.Policy.Waits() {
		p.draft.Add(awaitReady())
	}
	if slices.ContainsFunc(vmMarks, func(mark string) bool { return p.vm.mark(mark) != "" }) {
		p.draft.Add(unmark{})
	}
}

// reachHost plans the way from any state to RUNNING or POWEROFF, and reports whether it is RUNNING.
// A VM that stays elsewhere keeps only the changes that work there.
func (p orderPlanner) reachHost() (running bool) {
	s := p.vm.state()
	p.addBeforeStart()
	blocked := p.draft.allButAnytime()
	switch {
	case s.failed() && !p.retried && s != stateCloningFailure && !strings.HasPrefix(string(s), "EPILOG"):
		p.draft.Add(retryFailed{s})
		return true
	case s.failed():
		p.draft.Problems.Check("", errStuck(p.vm.id(), p.vm))
	case s == stateUnknown && (len(blocked) > 0 || p.shouldStop()):
		p.draft.Problems.Addf("", "OpenNebula has lost sight of %s (state UNKNOWN), so it cannot be changed. "+
			"Look at its host, %s, then run the command again", p.vm, p.vm.value(addressHost))
	case !s.parked() && !s.frozen():
		return s.status() == lifecycle.Running
	case s == statePending && p.shouldStop():
		p.draft.Add(hold())
	case p.shouldRun(), s == stateSuspended && p.shouldStop(), s.queued() && len(blocked) > 0:
		p.draft.Add(p.planStart())
		return true
	case len(blocked) > 0:
		p.draft.Problems.Addf("powerState", "cannot %s while %s is in %s: OpenNebula allows that only to a VM that runs on a host, "+
			"or was powered off there. Set powerState: running for this update", blocked[0], p.vm, s)
	}
	return false
}

// addBeforeStart adds the steps that a VM can take as it is, if it is on no host or has failed to start.
func (p orderPlanner) addBeforeStart() {
	d := p.draft
	switch s := p.vm.state(); {
	case s.parked():
		d.Add(slices.Concat(d.context, d.cold, d.capacity)...)
		d.context, d.cold, d.capacity = nil, nil, nil
	case s.failedToStart():
		// The new configuration may be what lets the VM start, so it goes in before the retry.
		d.Add(d.context...)
		d.context = nil
		var later []step
		for _, cold := range d.cold {
			if _, configures := cold.(configure); configures {
				d.Add(cold)
			} else {
				later = append(later, cold)
			}
		}
		d.cold = later
	}
	if len(d.cold)+len(d.offline) == 0 {
		d.restartFor = nil
	}
}

// allButAnytime returns the sorted steps in the order in which a VM that is off takes them.
func (d *draft) allButAnytime() []step {
	return slices.Concat(d.context, d.devices, d.offline, d.cold, d.capacity)
}

// planStart places a VM by hand if the program names its host.
func (p orderPlanner) planStart() step {
	host, ok := p.spec.Settings[addressHost]
	if !ok || !p.vm.state().parked() || p.vm.state() == stateCloning {
		return start{}
	}
	s := deploy{host: p.lookUp(p.draft, "host", hosts, host.Value)}
	if datastore, ok := p.spec.Settings[addressDatastore]; ok {
		s.datastore = p.lookUp(p.draft, "systemDatastore", datastores, datastore.Value)
	}
	return s
}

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
func (p orderPlanner) checkBootOrder() {
	devices := p.vm.bootDevices()
	order := p.vm.value(addressBoot)
	lastAlias := none
	for _, alias := range p.vm.all("TEMPLATE/NIC_ALIAS") {
		lastAlias = max(lastAlias, alias.number("NIC_ID"))
	}
	before, _ := devices.missing(order)
	for _, s := range p.draft.Steps {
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
				p.draft.Problems.Addf("os.boot", "the VM would have no %s. Choose among: %s", name, choices)
				return
			} else if name != "" {
				p.draft.Problems.Addf("os.boot", "OpenNebula will not %s while the boot order names %s, which the VM would not have. "+
					"First set os.boot, in an update of its own, to some of: %s", s, name, choices)
				return
			}
		}
	}
	if name, choices := devices.missing(order); name != "" && before == "" {
		p.draft.Notef("the boot order will name %s, which is then gone. Set os.boot to some of: %s", name, choices)
	}
}
