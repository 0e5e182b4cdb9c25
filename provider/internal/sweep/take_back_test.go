package sweep

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// A start with tooNewMachine fails with machineRefusal.
const machineRefusal = "is too old to run machine type"

var tooNewMachine = props{"machine": "pc-q35-99.0", "cores": 2}

func vmRefusals() []scenario {
	ha := props{"ha": props{"state": "started"}}
	return []scenario{{
		name: "Vm take back", starts: "web", refusal: machineRefusal, before: []program{web(blank)}, after: web(blank, tooNewMachine),
		want: []string{"web is running on pve1"},
	}, {
		name: "Vm take back after a reboot", world: newCluster92, starts: "web", refusal: machineRefusal,
		before: []program{web(blank)}, after: web(blank, tooNewMachine), want: []string{"web is running on pve1"},
	}, {
		name: "Vm take back under HA", starts: "web", refusal: machineRefusal, before: []program{web(blank, ha)}, after: web(blank, ha, tooNewMachine),
		want: []string{"web is running on pve1", "web HA: started"},
	}}
}

// tookBack reports whether a run has said that the VM is as it was.
func tookBack(err error) bool { return strings.Contains(fmt.Sprint(err), "runs again without") }

// checkTakenBack requires that an operation which cannot succeed, or else the next up of its program, leaves all as it was.
func (r *trialRun) checkTakenBack() error {
	if r.refusal == "" {
		return nil
	}
	if r.fault != none {
		if err := r.stack.Up(r.after).Err(); !tookBack(err) || !strings.Contains(err.Error(), r.refusal) {
			return fmt.Errorf("the next up did not take the change back with the server's words: %w", err)
		}
	} else if err := r.operation.Err(); !tookBack(err) {
		return fmt.Errorf("the operation did not take its change back: %w", err)
	}
	time.Sleep(calm)
	if len(r.stack.Preview(r.after).Diffs) == 0 {
		return errors.New("the next preview does not show the change that was taken back")
	}
	return differ("the change was not taken back", r.unchanged, r.world.picture())
}

// checkStartsOfRefused allows each of the two runs of a program that cannot succeed its one restart.
// A start that the broken run has asked for may come only after that run has ended.
func (r *trialRun) checkStartsOfRefused() error {
	name := r.scenario.starts
	if got, first := r.starts[name], r.firstStarts[name]; first > r.startsOfOneRun() || got > 2*r.startsOfOneRun() {
		return fmt.Errorf("%s was started %d times, %d of them by the broken run", name, got, first)
	}
	return nil
}
