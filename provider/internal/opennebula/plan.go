package opennebula

import (
	"errors"
	"fmt"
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

	// notLive holds the addresses that the server would not change while the VM runs.
	notLive map[string]bool
	// saved holds the targets that this operation has copied, each with the VM's stay at the time.
	saved map[string]int
	// exchanged holds the images that another VM gives up only after ours has given up one.
	exchanged map[int]bool
	// retried is set once this operation has repeated a failed step of the server.
	retried bool
}

// A planner sorts changes by the state that they need the VM in, and then puts them in order.
type planner struct {
	facts
	plan

	// first come before a new VM is made, and anytime work in every state.
	first, anytime []step
	// context and capacity work on a VM that runs, is off or is on no host.
	context, capacity []step
	// devices need a VM on a host.
	devices []step
	// cold need a VM that is off, and offline one that is off and on a host.
	cold, offline []step
	// restartFor lists the inputs behind cold and offline.
	restartFor []string
	// pending lists the inputs that have to wait for a restart.
	pending []string
	// removed holds the targets whose disk is taken off, and whether that needs the VM off.
	removed map[string]bool
	// held lists the images that the plan needs and other VMs have.
	held []awaitRelease
	// assumesCreation is set if a preview has let a missing object pass.
	assumesCreation bool

	// A create also plans for other VMs. Those that are yielding make way for it, and namesakes may be what it replaces.
	yielding, namesakes []int
	// warnings name what it leaves behind, and remarks what may be a twin.
	warnings, namesakeNotes []string
}

func newPlanner(f facts) *planner { return &planner{facts: f, removed: map[string]bool{}} }

// planVM is the pure heart of every create and update.
func planVM(f facts) *planner {
	p := newPlanner(f)
	p.planSettings()
	p.planPlacement()
	p.planDisks()
	p.planNICs()
	p.planCapacity()
	restartFor := slices.Clone(p.restartFor)
	p.order()
	p.checkBootOrder()
	if len(p.Steps) > 0 {
		p.Problems.Check("", checkUnlocked(p.vm.element, "onevm"))
	}
	if p.preview {
		p.warnOfUnknowns(restartFor)
	}
	return p
}

// lookUp resolves a reference, or records why it cannot. A template or image
// that is missing in a preview may be one that another provider creates, but no VM is deleted on that hope.
func (p *planner) lookUp(path string, k kind, ref string) *element {
	found, err := p.catalog.resolve(k, ref)
	switch {
	case !p.preview || !errors.Is(err, errUnlisted):
		p.Problems.Check(path, err)
	case k == images && p.previewed(ref):
	case (k == images || k == templates) && !p.checksReplacement():
		p.assumesCreation = true
		p.Add(warning{path + ": unless this run creates it first, " + err.Error()})
	default:
		p.Problems.Check(path, err)
	}
	return found
}

func (p *planner) creating() bool   { return p.record.Unstarted || p.vm.mark(markCreating) != "" }
func (p *planner) restarting() bool { return p.vm.mark(markRestarting) != "" }

func (p *planner) shouldRun() bool {
	if power := p.spec.Policy.Power; power != "" && !p.spec.unmanaged("powerState") {
		return power == lifecycle.Running
	}
	return p.creating() || p.restarting()
}

func (p *planner) shouldStop() bool {
	return p.spec.Policy.Power == lifecycle.Stopped && !p.spec.unmanaged("powerState")
}

func (p *planner) order() {
	for _, held := range p.held {
		if !p.exchanged[held.image] {
			p.Add(held)
		}
	}
	p.Add(p.anytime...)
	running := p.reachHost()
	switch {
	case running && p.shouldStop():
		p.Add(stop{})
		p.Add(slices.Concat(p.context, p.devices, p.offline, p.cold, p.capacity)...)
		running = false
	case running:
		p.Add(slices.Concat(p.context, p.devices, p.capacity)...)
		if len(p.restartFor) > 0 && p.spec.Policy.NeverRestart {
			p.pending = slices.Compact(slices.Sorted(slices.Values(p.restartFor)))
			p.Notef("waiting for a restart, which restart: never forbids: %s. `pulumi up --refresh` applies "+
				"that when it finds the VM powered off", strings.Join(p.pending, ", "))
		} else if len(p.restartFor) > 0 {
			p.Add(stop{restartFor: p.restartFor})
			p.Add(slices.Concat(p.offline, p.cold)...)
			p.Add(start{again: true})
		}
	default:
		p.Add(slices.Concat(p.context, p.devices, p.offline, p.cold, p.capacity)...)
		running = p.shouldRun()
		if running {
			p.Add(start{})
		}
	}
	if running && p.record.Unready && p.spec.Policy.Waits() {
		p.Add(awaitReady{})
	}
	if slices.ContainsFunc(vmMarks, func(mark string) bool { return p.vm.mark(mark) != "" }) {
		p.Add(unmark{})
	}
}

// reachHost plans the way from any state to RUNNING or POWEROFF, and reports which it is.
// A VM that stays elsewhere keeps only the changes that work there.
func (p *planner) reachHost() (running bool) {
	s := p.vm.state()
	if s.parked() {
		p.Add(slices.Concat(p.context, p.cold, p.capacity)...)
		p.context, p.cold, p.capacity = nil, nil, nil
	} else if s.failedToStart() {
		// The new configuration may be the very remedy, so it goes in before the retry.
		p.Add(p.context...)
		p.context, p.cold = nil, slices.DeleteFunc(p.cold, func(s step) bool {
			_, configures := s.(configure)
			if configures {
				p.Add(s)
			}
			return configures
		})
	}
	if len(p.cold)+len(p.offline) == 0 {
		p.restartFor = nil
	}
	blocked := slices.Concat(p.context, p.devices, p.offline, p.cold, p.capacity)
	switch {
	case s.failed() && !p.retried && s != stateCloningFailure && !strings.HasPrefix(string(s), "EPILOG"):
		p.Add(retryFailed{s})
		return true
	case s.failed():
		p.Problems.Check("", errStuck(p.vm.id(), p.vm))
	case s == stateUnknown && (len(blocked) > 0 || p.shouldStop()):
		p.Problems.Addf("", "OpenNebula has lost sight of %s (state UNKNOWN), so it cannot be changed. "+
			"Look at its host, %s, then run the command again", p.vm, p.vm.value(addressHost))
	case !s.parked() && !s.frozen():
		return s.status() == lifecycle.Running
	case s == statePending && p.shouldStop():
		p.Add(hold{})
	case p.shouldRun(), s == stateSuspended && p.shouldStop(), s.queued() && len(blocked) > 0:
		p.Add(p.planStart())
		return true
	case len(blocked) > 0:
		p.Problems.Addf("powerState", "cannot %s while %s is in %s: OpenNebula allows that only to a VM that runs on a host, "+
			"or was powered off there. Set powerState: running for this update", blocked[0], p.vm, s)
	}
	return false
}

// planStart places a VM by hand if the program names its host.
func (p *planner) planStart() step {
	host, ok := p.spec.Settings[addressHost]
	if !ok || !p.vm.state().parked() || p.vm.state() == stateCloning {
		return start{}
	}
	s := deploy{host: p.lookUp("host", hosts, host.Value)}
	if datastore, ok := p.spec.Settings[addressDatastore]; ok {
		s.datastore = p.lookUp("systemDatastore", datastores, datastore.Value)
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

// restartingInputs are those whose change can need a restart.
var restartingInputs = input.Paths{"cpu", "vcpu", "memory", "cpuType", "agent", "graphics", "os", "systemDatastore"}

// warnOfUnknowns adds to a preview what the update may do once it knows more: the values that
// are unknown, and the state that a VM on its way will have reached. restartFor lists the known reasons.
func (p *planner) warnOfUnknowns(restartFor []string) {
	s, unknown, policy := p.vm.state(), p.spec.Unknown, p.spec.Policy
	mayDelete := policy.DeleteRemovedDisks || unknown.Covers("removedDisks")
	for _, target := range input.SortedKeys(p.vm.disks()) {
		_, leaves := p.removed[target]
		_, declared := p.spec.Disks[target]
		open := unknown.Covers(diskPath(target)) || (unknown.Covers("removedDisks") && (leaves || !declared))
		if !open || p.vm.disks()[target].text(markDevice) != ownDisk || !slices.Contains(p.record.Devices, diskPath(target)) {
			continue
		}
		restartFor = append(restartFor, diskPath(target))
		if mayDelete {
			p.Add(warning{fmt.Sprintf("an input that is not known yet may drop %s and delete its data", target)})
		}
	}
	for _, path := range unknown {
		if restartingInputs.Covers(path) {
			restartFor = append(restartFor, path)
		}
	}
	mayRun := s.status() == lifecycle.Running || s.transient() || s.queued() || s.failed()
	switch {
	case !mayRun || slices.ContainsFunc(p.Steps, isStop):
	case p.shouldStop() || unknown.Covers("powerState"):
		p.Add(warning{"the update may shut the VM down"})
	case len(restartFor) > 0 && !policy.NeverRestart:
		p.Add(warning{"the update may restart the VM, once, for " + strings.Join(slices.Compact(slices.Sorted(slices.Values(restartFor))), ", ")})
	}
}

func isStop(s step) bool {
	_, stops := s.(stop)
	return stops
}
