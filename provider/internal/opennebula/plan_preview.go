package opennebula

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// restartingInputs are those whose change can need a restart.
var restartingInputs = input.Paths{"cpu", "vcpu", "memory", "cpuType", "agent", "graphics", "os", "systemDatastore"}

// warnOfUnknowns adds to a preview what the update may do once it knows more: the values that
// are unknown, and the state that a VM on its way will have reached. restartFor lists the known reasons.
func (p orderPlanner) warnOfUnknowns(restartFor []string) {
	unknown := p.spec.Unknown
	mayDelete := p.spec.Policy.DeleteRemovedDisks || unknown.Covers("removedDisks")
	for _, target := range input.SortedKeys(p.vm.disks()) {
		if !p.mayDropOwnDisk(target) {
			continue
		}
		restartFor = append(restartFor, diskPath(target))
		if mayDelete {
			p.draft.Add(warning(fmt.Sprintf("an input that is not known yet may drop %s and delete its data", target)))
		}
	}
	for _, path := range unknown {
		if restartingInputs.Covers(path) {
			restartFor = append(restartFor, path)
		}
	}
	s := p.vm.state()
	mayRun := s.status() == lifecycle.Running || s.transient() || s.queued() || s.failed()
	switch {
	case !mayRun || slices.ContainsFunc(p.draft.Steps, isStop):
	case p.shouldStop() || unknown.Covers("powerState"):
		p.draft.Add(warning("the update may shut the VM down"))
	case len(restartFor) > 0 && !p.spec.Policy.NeverRestart:
		p.draft.Add(warning("the update may restart the VM, once, for " + strings.Join(sortedSet(restartFor), ", ")))
	}
}

// mayDropOwnDisk reports whether an unknown input decides what becomes of a disk that we added at target.
func (p orderPlanner) mayDropOwnDisk(target string) bool {
	_, declared := p.spec.Disks[target]
	leaves := p.draft.removed[target] != notRemoved || !declared
	undecided := p.spec.Unknown.Covers(diskPath(target)) || (p.spec.Unknown.Covers("removedDisks") && leaves)
	return undecided && p.vm.disks()[target].text(markDevice) == ownDisk && slices.Contains(p.record.Devices, diskPath(target))
}

func isStop(s step) bool {
	_, stops := s.(stop)
	return stops
}

// unknownOutputs lists the outputs that a preview cannot know, given the plan and the outputs as they are now.
func unknownOutputs(f facts, d *draft, now Outcome) (outputs []string) {
	unknown := f.spec.Unknown
	powerChanges := changesPower(d.Steps) || unknown.Covers("powerState")
	if powerChanges {
		outputs = append(outputs, "status")
	}
	if unknown.Covers("host") || (powerChanges && now.Host == "") || slices.ContainsFunc(d.Steps, changesHost) {
		outputs = append(outputs, "currentHost")
	}
	if unknown.Touches("disks") || f.spec.Changed.Touches("disks") {
		outputs = append(outputs, "keptVolumes")
	}
	if f.spec.Policy.NeverRestart && (len(unknown) > 0 || len(d.capacity)+len(d.devices) > 0) {
		outputs = append(outputs, "pendingChanges")
	}
	return append(outputs, unknownAddresses(f, d.Steps, now, powerChanges)...)
}

// changesPower reports whether the steps leave the VM with another status.
func changesPower(steps []step) bool {
	return slices.ContainsFunc(steps, func(s step) bool {
		switch s := s.(type) {
		case start:
			return !s.again
		case stop:
			return s.restartFor == nil
		case deploy, retryFailed:
			return true
		}
		return false
	})
}

func changesHost(s step) bool {
	m, migrates := s.(migrate)
	return migrates && m.host != nil
}

// unknownAddresses is the part of unknownOutputs that is about the NICs.
func unknownAddresses(f facts, steps []step, now Outcome, powerChanges bool) (outputs []string) {
	slots := readdressedSlots(f, steps, powerChanges)
	anyChanges := len(slots) > 0 || f.spec.Unknown.Touches("nics")
	if anyChanges {
		outputs = append(outputs, "addresses")
	}
	if anyChanges || slices.ContainsFunc(steps, isReplug) {
		outputs = append(outputs, "macAddresses")
	}
	mayChange := func(primary string) bool {
		if anyChanges && primary == "" {
			return true
		}
		return slices.ContainsFunc(slots, func(slot string) bool { return slices.Contains(now.Addresses[slot], primary) })
	}
	if mayChange(now.IPv4) {
		outputs = append(outputs, "ipv4Address")
	}
	if mayChange(now.IPv6) {
		outputs = append(outputs, "ipv6Address")
	}
	return outputs
}

func isReplug(s step) bool {
	_, replugs := s.(replugNIC)
	return replugs
}

// readdressedSlots lists the NICs whose addresses the update may change. One without a lease gets its address from the guest.
func readdressedSlots(f facts, steps []step, powerChanges bool) (slots []string) {
	for _, s := range steps {
		switch s := s.(type) {
		case attachNIC:
			slots = append(slots, s.slot)
		case detachNIC:
			slots = append(slots, s.slot)
		case replugNIC:
			if s.moves {
				slots = append(slots, s.slot)
			}
		}
	}
	for slot := range f.vm.nics() {
		unknown := f.spec.Unknown.Covers(nicPath(slot, "network")) || f.spec.Unknown.Covers(nicPath(slot, "ipv4"))
		if unknown || (powerChanges && f.vm.leases()[slot] == nil) {
			slots = append(slots, slot)
		}
	}
	return slots
}
