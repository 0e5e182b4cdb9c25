package opennebula

import (
	"strconv"
	"testing"
	"time"
)

func TestThePlanOfADestroy(t *testing.T) {
	const terminates = "terminate the VM"
	kept := keptName(vmIn(stateDone), "vdb")
	failed := func(pairs ...string) catalog {
		return catalogWith(imageNamed(30, "data", append([]string{"STATE", strconv.Itoa(imageError)}, pairs...)...))
	}
	for name, c := range map[string]struct {
		facts   destroyFacts
		steps   []string
		problem string
	}{
		"no data outlives the VM": {facts: destroyFacts{vm: vmIn(stateRunning).with(ownDiskAt("vdb"))}, steps: []string{terminates}},
		"a Disk outlives it": {
			facts: destroyFacts{vm: vmIn(stateRunning).with(borrowedDiskAt("vdb"))}, steps: []string{"shut the VM down", terminates},
		},
		"the guest is asked once": {
			facts: destroyFacts{vm: vmIn(stateRunning).with(borrowedDiskAt("vdb")), guestAsked: true}, steps: []string{terminates},
		},
		"a Disk's data is still on a host": {
			facts: destroyFacts{vm: vmIn(statePending).with(borrowedDiskAt("vdb"))},
			steps: []string{"start the VM once more, so that its data is copied back to image 30 (data)", terminates},
		},
		"a lock": {facts: destroyFacts{vm: vmIn(stateRunning, "LOCK/LOCKED", "1")}, problem: "is locked"},
		"another disk in a Disk's place": {
			facts:   destroyFacts{vm: vmIn(stateRunning).with(newElement("DISK", "TARGET", "vdb")), borrowed: map[string]string{"vdb": "30"}},
			problem: "may hold later data",
		},
		"nothing is left": {facts: destroyFacts{vm: vmIn(stateDone)}},
		"kept data goes after the VM": {
			facts: destroyFacts{vm: vmIn(stateDone), catalog: catalogWith(imageNamed(21, kept))},
			steps: []string{"delete image 21, the kept data of vdb"},
		},
		"kept data that another VM uses stays": {facts: destroyFacts{vm: vmIn(stateDone), catalog: catalogWith(imageNamed(21, kept, "VMS/ID", "8"))}},
		"a Disk that was used in place is enabled again": {
			facts: destroyFacts{vm: vmIn(stateDone).with(borrowedDiskAt("vdb", "LN_TARGET", "NONE")), catalog: failed()},
			steps: []string{"enable image 30 again"},
		},
		"a Disk that was not copied back stays in ERROR": {facts: destroyFacts{vm: vmIn(stateDone).with(borrowedDiskAt("vdb")), catalog: failed()}},
		"a Disk with an error of its own stays in ERROR": {
			facts: destroyFacts{vm: vmIn(stateDone).with(borrowedDiskAt("vdb", "LN_TARGET", "NONE")), catalog: failed("TEMPLATE/ERROR", "broken")},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.facts.policy.ShutdownTimeout = time.Minute
			assertPlan(t, planDestroy(c.facts), c.steps, c.problem)
		})
	}
}
