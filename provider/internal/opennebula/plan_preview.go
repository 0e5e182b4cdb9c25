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
