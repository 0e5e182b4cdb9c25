package opennebula

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

func TestThePlanOfANewVM(t *testing.T) {
	const create = "create the VM"
	unfinished := func(s state, pairs ...string) []vm {
		return []vm{vmIn(s, append([]string{Attributes + "/" + markCreating, "resource"}, pairs...)...)}
	}
	fixedAddress := func(f *facts) { f.spec.NICs = map[string]NICSpec{"eth0": {Network: "lan", IPv4: "10.0.0.5"}} }
	leased := map[int]*element{1: newElement("VNET", "AR_POOL/AR/LEASES/LEASE/IP", "10.0.0.5", "AR_POOL/AR/LEASES/LEASE/VM", "7")}
	replacing := func(f *facts) {
		f.preview = true
		f.replacement = &Replacement[Outcome]{Old: Outcome{ID: ourVMID}, Rehearsal: true}
	}
	for name, c := range map[string]struct {
		program []func(*facts)
		found   createFacts
		steps   []string
		problem string
	}{
		"from nothing": {steps: []string{create}},
		"from a template": {
			program: []func(*facts){func(f *facts) { f.spec.Template = "base" }}, steps: []string{create + " from template 3"},
		},
		"a missing template":  {program: []func(*facts){func(f *facts) { f.spec.Template = "other" }}, problem: `there is no template "other"`},
		"an unknown template": {program: []func(*facts){func(f *facts) { f.spec.Unknown = input.Paths{"template"} }}},
		"an unfinished VM is resumed": {
			found: createFacts{candidates: unfinished(stateHold)}, steps: []string{"carry on with VM 7, which an earlier run left unfinished"},
		},
		"one of another template that never ran is deleted": {
			found: createFacts{candidates: unfinished(stateHold, "TEMPLATE/TEMPLATE_ID", "9")},
			steps: []string{"delete VM 7, which an earlier run made for another program and never started", create},
		},
		"one of another template that has run stays": {
			found: createFacts{candidates: unfinished(stateRunning, "TEMPLATE/TEMPLATE_ID", "9")}, steps: []string{create},
		},
		"a finished namesake stays": {found: createFacts{candidates: []vm{vmIn(stateHold)}}, steps: []string{create}},
		"an address that is taken":  {program: []func(*facts){fixedAddress}, found: createFacts{networks: leased}, problem: "is leased to VM 7"},
		"an address of the VM that is replaced": {
			program: []func(*facts){fixedAddress, replacing}, found: createFacts{networks: leased, old: vmIn(stateRunning)}, steps: []string{create},
		},
		"a replacement of a locked VM": {
			program: []func(*facts){replacing}, found: createFacts{old: vmIn(stateRunning, "LOCK/LOCKED", "1")}, problem: "is locked",
		},
		"a replacement that fits on no host": {
			program: []func(*facts){replacing, func(f *facts) { f.declare(addressMemory, "memory", "65536") }}, problem: "no host has room",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := factsOf(vm{})
			for _, declare := range c.program {
				declare(&f)
			}
			assertPlan(t, planNewVM(f, c.found).plan, c.steps, c.problem)
		})
	}
}

func TestANewVMWhoseDiskAnotherVMHas(t *testing.T) {
	const create = "create the VM"
	rehearsal := &Replacement[Outcome]{Old: Outcome{ID: ourVMID}, Rehearsal: true}
	lastRehearsal := &Replacement[Outcome]{Old: Outcome{ID: ourVMID}, Rehearsal: true, DeleteIsNext: true}
	for name, c := range map[string]struct {
		preview     bool
		replacement *Replacement[Outcome]
		// report is nil if the planner must not ask for one.
		report  *holderReport
		steps   []string
		problem string
	}{
		"a create waits": {steps: []string{"wait up to 2m0s for VM 8 to give up image 30", create}},
		"a preview expects the release": {
			preview: true, report: &holderReport{releases: true}, steps: []string{"wait for VM 8 to give up image 30", create},
		},
		"a preview warns": {
			preview: true, report: &holderReport{howToFree: "Detach it"},
			steps: []string{"disks.vdb.diskId: unless this run frees it first, VM 8 has image 30. " + whyBorrow + ". Detach it", create},
		},
		"an early rehearsal goes ahead":   {preview: true, replacement: rehearsal, steps: []string{create}},
		"the last rehearsal sees it free": {preview: true, replacement: lastRehearsal, report: &holderReport{releases: true}, steps: []string{create}},
		"the last rehearsal refuses":      {preview: true, replacement: lastRehearsal, report: &holderReport{}, problem: "VM 8 has image 30"},
	} {
		t.Run(name, func(t *testing.T) {
			f := factsOf(vm{}, imageNamed(30, "data", "PERSISTENT", "1", "VMS/ID", "8"))
			f.spec.Disks = map[string]DiskSpec{"vdb": {DiskID: "30"}}
			f.preview, f.replacement = c.preview, c.replacement
			var found createFacts
			questions := holderQuestions(f, found)
			if c.report == nil {
				require.Empty(t, questions)
			} else {
				require.Len(t, questions, 1)
				found.holders = map[awaitRelease]holderReport{questions[0]: *c.report}
			}
			assertPlan(t, planNewVM(f, found).plan, c.steps, c.problem)
		})
	}
}

func TestOnlyTheNetworksOfFixedAddressesAreInspected(t *testing.T) {
	f := factsOf(vm{})
	f.spec.NICs = map[string]NICSpec{"eth0": {Network: "lan"}, "eth1": {Network: "dmz", IPv4: "10.0.0.5"}}
	assert.Equal(t, []int{2}, fixedAddressNetworks(f))
}

func TestADuplicateIsRemovedOnlyWhileItIsOnHold(t *testing.T) {
	assert.Equal(t, []string{"delete VM 7, which a repeated request has made"}, planDuplicateRemoval(vmIn(stateHold)).Texts())
	assert.Empty(t, planDuplicateRemoval(vmIn(stateRunning)).Steps)
	assert.Empty(t, planDuplicateRemoval(vm{}).Steps)
}
