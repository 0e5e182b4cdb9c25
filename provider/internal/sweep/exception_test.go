package sweep

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// exception is a shortcoming that the docs describe. It counts only if the provider said what
// happened. The trial then does what the provider advised, and is held to every check that others are.
type exception string

const (
	twin          exception = "a twin, which the next run named"
	rootsUnlock   exception = "a lock that only root can clear"
	namedVolumes  exception = "volumes left without a VM, which a run named"
	unknownCreate exception = "a create cut off by an outage, which needs up before destroy"
	secondRestart exception = "a restart in the failed run, and another in the next"
	secondRebuild exception = "a rebuild that was done again, after a kill at its very end"
)

// ofACreate lists the exceptions of a create that has no name of its own to be found by.
var ofACreate = []exception{twin, unknownCreate}

// admit notes an exception, and reports whether the scenario allows it.
func (r *trialRun) admit(e exception) bool {
	if r.fault == none || !slices.Contains(r.allowed, e) {
		return false
	}
	if !slices.Contains(r.exceptions, e) {
		r.exceptions = append(r.exceptions, e)
	}
	return true
}

var unlockAdvice = regexp.MustCompile("only root can undo: run `qm unlock (\\d+)` on (\\w+)")

// unlockIfAdvised runs the command that the error of a failed task gives.
func (r *trialRun) unlockIfAdvised() {
	advice := unlockAdvice.FindStringSubmatch(fmt.Sprint(r.operation.Err()))
	if advice != nil && r.fault == failedTask && r.admit(rootsUnlock) {
		r.world.(*cluster).unlock(advice[1], advice[2])
	}
}

var (
	twinWarning  = regexp.MustCompile(`.*(?:that is its twin|a killed run may have left it).*`)
	fileAdvice   = regexp.MustCompile(`(\S+)(?: on \w+)? is left alone.*Delete it if no stack has it`)
	jobAdvice    = regexp.MustCompile(`once the new VMID has the place of \d+ in job (\w+)`)
	importAdvice = regexp.MustCompile("`pulumi import \\S+ NAME (\\S+)`|image (\\d+) is named .* import that image")
)

// mendTwin takes the outcome of the up after a kill. If the kill came after the last write of a
// create, and the up names what that made, it imports or deletes that as advised.
func (r *trialRun) mendTwin(up pt.Result, err error) error {
	warning := twinWarning.FindString(fmt.Sprint(up.Said(), "\n", err))
	endsCreate := r.at.last || r.at.String() == r.endOfCreate
	if r.fault != death || !endsCreate || warning == "" || !r.admit(twin) {
		return err
	}
	if advice := importAdvice.FindStringSubmatch(warning); advice != nil {
		for name := range up.Errors {
			if _, err := r.stack.Import(name, r.program()[name].Type, strings.Trim(advice[1], "'")+advice[2]); err != nil {
				return fmt.Errorf("importing the twin failed: %w", err)
			}
		}
	} else if strings.Contains(warning, "the firewall already has") {
		r.world.(*cluster).clearFirewalls(r.stack)
		_, err = r.upAgain()
		return err
	} else if file := fileAdvice.FindStringSubmatch(warning); file != nil {
		r.world.(*cluster).freeNamed(file[1])
	} else {
		if len(r.made) != 1 || !regexp.MustCompile(fmt.Sprintf(`\b%d\b`, r.made[0])).MatchString(warning) {
			return fmt.Errorf("the killed run made the VMs %v, and the warning is: %s", r.made, warning)
		}
		if job := jobAdvice.FindStringSubmatch(warning); job != nil {
			if _, err := r.world.(*cluster).Do(http.MethodPut, "/cluster/backup/"+job[1], map[string]string{"vmid": r.stack.Get("web").ID}); err != nil {
				return err
			}
		}
		r.world.deleteByHand(r.made[0])
	}
	if err != nil {
		_, err = r.upAgain()
	}
	return err
}

// freeNamedVolumes frees the volumes that belong to no VM any more, if a command that succeeded has named them.
func (r *trialRun) freeNamedVolumes() {
	c, onProxmox := r.world.(*cluster)
	if !onProxmox {
		return
	}
	_, loose := c.ours()
	for _, volume := range loose {
		if volume.Owner != 0 && strings.Contains(r.warnings, volume.ID) && r.admit(namedVolumes) {
			c.freeByHand(volume)
		}
	}
}

// clearNamedFirewall resets what an update has written that was killed after its last write, if the destroy has named that.
// As with a twin, Pulumi never heard of the work.
func (r *trialRun) clearNamedFirewall() {
	if r.fault == death && r.at.last && strings.Contains(r.warnings, "no run is known to have set it") && r.admit(twin) {
		r.world.(*cluster).clearFirewalls(r.stack)
	}
}

// upAdvice is how a create says that it may have made something which Pulumi does not know of.
var upAdvice = regexp.MustCompile("(?s)`pulumi up`.*destroy|destroy.*`pulumi up`")

// warnedOfUnknownCreate reports whether a create could not learn what it had made, and said that a destroy would miss it.
func (r *trialRun) warnedOfUnknownCreate() bool {
	said := fmt.Sprint(r.operation.Said(), r.operation.Err())
	return r.fault == outage && r.recovery == destroyAll && upAdvice.MatchString(said) && r.admit(unknownCreate)
}

// upAndDestroy follows that advice.
func (r *trialRun) upAndDestroy() error {
	r.recovery = upAgain
	if err := r.recover(); err != nil {
		return err
	}
	return r.destroy()
}

// checkStarts compares the starts of each VM with those of the clean run. Only a run that fails may start
// a VM before its changes are complete, and even then no command starts it more often than the clean run.
func (r *trialRun) checkStarts() error {
	if r.refusal != "" {
		return r.checkStartsOfRefused()
	}
	all := maps.Clone(r.starts)
	maps.Copy(all, r.clean.starts)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		want, got, first := r.clean.starts[name], r.starts[name], r.firstStarts[name]
		if got == want {
			continue
		}
		if r.fault == death && r.at.last && first == want && got == 2*want && r.admit(secondRebuild) {
			continue
		}
		onceEach := r.operation.Err() != nil && got > want && first <= want && got-first <= want
		if !onceEach || !r.admit(secondRestart) {
			return fmt.Errorf("%s was started %d times, %d of them by the broken run, and %d times without a fault", name, got, first, want)
		}
	}
	return nil
}
