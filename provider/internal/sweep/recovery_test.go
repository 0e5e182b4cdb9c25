package sweep

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// recover brings the stack to its program, unless the user gives up on it, and checks what then exists.
func (r *trialRun) recover() error {
	if r.failed && r.recovery == destroyAll {
		return nil
	}
	p := r.program()
	if r.failed && (r.recovery == refreshFirst || r.refresh) {
		if _, err := r.readOnly("the refresh", r.stack.Refresh); err != nil {
			return err
		}
	}
	if err := r.checkTakenBack(); err != nil {
		return err
	}
	if r.failed || r.refresh {
		if err := r.mendTwin(r.upAgain()); err != nil {
			return err
		}
	}
	time.Sleep(calm)
	r.freeNamedVolumes()
	r.picture, r.starts = r.world.picture(), r.world.starts()
	if r.fault != none {
		if err := errors.Join(differ("the result is not as declared", r.clean.picture, r.picture), r.checkStarts()); err != nil {
			return err
		}
	}
	if names := slices.Sorted(maps.Keys(p)); !slices.Equal(names, r.stack.Names()) {
		return fmt.Errorf("state has %v in place of %v", r.stack.Names(), names)
	}
	return r.settled()
}

func (r *trialRun) preview() pt.Result { return r.stack.Preview(r.program()) }

// upAgain is `pulumi up`, which goes no further than a preview that fails.
func (r *trialRun) upAgain() (pt.Result, error) {
	if result, err := r.readOnly("the next preview", r.preview); err != nil {
		return result, err
	}
	return r.command("the next up", func() pt.Result { return r.stack.Up(r.program()) })
}

func (r *trialRun) settled() error {
	if len(r.program()) == 0 {
		return nil
	}
	for _, run := range []func() pt.Result{r.preview, r.stack.Refresh} {
		result, err := r.readOnly("the closing preview or refresh", run)
		if err != nil {
			return err
		}
		if len(result.Ops) > 0 {
			return fmt.Errorf("the stack is not settled: %v %v", result.Ops, result.Diffs)
		}
	}
	return nil
}

// destroy is `pulumi destroy`, which must leave the server as it was found.
func (r *trialRun) destroy() error {
	if len(r.stack.Names()) > 0 {
		if _, err := r.command("the destroy", r.stack.Destroy); err != nil {
			return err
		}
	}
	time.Sleep(calm)
	r.freeNamedVolumes()
	r.clearNamedFirewall()
	err := differ("the destroy did not leave things as they were found", r.found, r.world.picture())
	if err != nil && r.warnedOfUnknownCreate() {
		return r.upAndDestroy()
	}
	return err
}

// readOnly runs a command that must not write to the server.
func (r *trialRun) readOnly(name string, run func() pt.Result) (pt.Result, error) {
	before := r.writesSoFar()
	result, err := r.command(name, run)
	if err == nil && r.writesSoFar() > before {
		err = fmt.Errorf("%s wrote to the server", name)
	}
	return result, err
}

// command runs a command that must succeed in time.
func (r *trialRun) command(name string, run func() pt.Result) (pt.Result, error) {
	start := time.Now()
	result := run()
	if err := result.Err(); err != nil {
		return result, fmt.Errorf("%s failed: %w", name, err)
	}
	if took := time.Since(start); took > patience {
		return result, fmt.Errorf("%s took %s", name, took)
	}
	r.warnings += "\n" + result.Said()
	return result, nil
}

// differ lists the lines that a picture lacks, and those that it has too many of.
func differ(what string, want, got []string) error {
	count := map[string]int{}
	for _, line := range want {
		count[line]--
	}
	for _, line := range got {
		count[line]++
	}
	var lines []string
	for _, line := range slices.Sorted(maps.Keys(count)) {
		if count[line] != 0 {
			lines = append(lines, fmt.Sprintf("  %+d %s", count[line], line))
		}
	}
	if lines == nil {
		return nil
	}
	return fmt.Errorf("%s:\n%s", what, strings.Join(lines, "\n"))
}
