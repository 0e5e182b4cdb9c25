package sweep

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

const (
	// patience holds every command to the shortest default deadline of a write.
	patience = lifecycle.DefaultDeleteDeadline
	// interruptLimit is how soon Ctrl-C must return.
	interruptLimit = 5 * time.Second
	// calm lets guests boot, and lets whatever a run has left going on the server come to its end.
	calm = 2 * time.Minute
	// speed shortens the simulated waits, because each poll costs real time.
	speed = 10
)

type (
	props   = pt.Props
	program = pt.Program
	ref     = pt.Ref
)

// world is a simulated platform that other people use too.
type world interface {
	connection() (http.RoundTripper, map[string]string)
	// intercept has decide choose the fault of each request.
	intercept(decide func(request) fault)
	// fill writes a content token to every disk, and notes what there is, so that picture can tell it from what is new.
	fill()
	// picture describes all that exists in sorted lines, without the ids and names that differ from run to run.
	picture() []string
	// trespass says what has happened to the things of others.
	trespass() error
	transcript() string
	close()
}

// scenario is one operation from a known start.
type scenario struct {
	name  string
	world func(*testing.T) world
	// before lists the programs that are applied first, and byHand is what somebody does after those.
	before []program
	byHand func(world, *pt.Stack)
	// after is the program to apply. Without one the operation is a destroy.
	after program
	// refresh makes the operation a refresh, and the last of before the program.
	refresh bool
	// want holds patterns of lines in the picture, so that the clean run is no yardstick on its own word.
	want []string
	// tamper stands between the provider and the server.
	tamper func(http.RoundTripper) http.RoundTripper
}

func (s scenario) program() program {
	if s.refresh {
		return s.before[len(s.before)-1]
	}
	return s.after
}

// recovery is what the user does after a run that failed.
type recovery string

const (
	upAgain      recovery = "up"
	refreshFirst recovery = "refresh and up"
	destroyAll   recovery = "destroy"
)

// trial is one run of a scenario with at most one fault.
type trial struct {
	scenario
	at       point
	fault    fault
	recovery recovery
	clean    verdict
}

func (c trial) String() string { return fmt.Sprintf("%s at %s, then %s", c.fault, c.at, c.recovery) }

// verdict is how a trial went.
type verdict struct {
	breach error
	// struck is set if the request came, failed if the operation did, and creates if it made a resource.
	struck, failed, creates bool
	// twin is set if a kill after the last step of a create left a finished twin, and the next run said so.
	twin bool
	// named is set if a refresh dropped a VM that was destroyed by hand, and named the volumes that this had left.
	named bool
	// unlocked is set if the operation said that the server had left a lock which only root can clear.
	unlocked   bool
	trace      []request
	picture    []string
	transcript string
}

// run makes the trial in a world of its own, in virtual time.
func (c trial) run(t *testing.T) verdict {
	r := &trialRun{trial: c}
	synctest.Test(t, func(t *testing.T) {
		r.world = c.world(t)
		defer r.world.close()
		defer r.commands.Wait()
		transport, env := r.world.connection()
		if c.tamper != nil {
			transport = c.tamper(transport)
		}
		r.stack, r.killed = pt.NewStack(t, httpclient.Host{Transport: transport}, env), make(chan struct{})
		r.world.intercept(r.decide)
		r.world.fill()
		r.found = r.world.picture()
		for _, p := range c.before {
			require.NoError(t, r.stack.Up(p).Err(), "setting up")
			time.Sleep(calm)
		}
		if r.world.fill(); c.byHand != nil {
			c.byHand(r.world, r.stack)
		}
		if r.breach = errors.Join(r.play(), r.world.trespass()); r.breach != nil || *only != "" {
			r.transcript = r.world.transcript()
		}
	})
	return r.verdict
}

type trialRun struct {
	trial
	verdict
	world    world
	stack    *pt.Stack
	found    []string
	commands sync.WaitGroup
	killed   chan struct{}

	mu       sync.Mutex
	armed    bool
	seen     int
	struckAt time.Time
}

// decide records the operation's requests, and breaks the one whose turn it is.
func (r *trialRun) decide(req request) fault {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case !r.armed:
		return none
	case r.struck && r.fault == outage:
		return refused
	}
	if r.trace = append(r.trace, req); req != r.at.request {
		return none
	}
	if r.seen++; r.seen != r.at.nth {
		return none
	}
	r.struck, r.struckAt = true, time.Now()
	switch r.fault {
	case cancellation:
		r.stack.Interrupt()
	case death:
		r.stack.Kill()
		close(r.killed)
	case outage:
		return lostReply
	}
	return r.fault
}

func (r *trialRun) arm(on bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.armed = on
}

// operate runs the operation. It does not wait for a provider that was killed, so the next run meets its tasks still at work.
func (r *trialRun) operate() (result pt.Result) {
	r.arm(true)
	defer r.arm(false)
	done := make(chan pt.Result, 1)
	r.commands.Go(func() {
		if r.refresh {
			done <- r.stack.Refresh()
		} else {
			done <- r.stack.Up(r.after)
		}
	})
	select {
	case result = <-done:
	case <-r.killed:
	}
	synctest.Wait()
	return result
}

// play runs the operation and its recovery, and returns the first promise that is broken.
func (r *trialRun) play() error {
	start, known := time.Now(), r.stack.Names()
	result := r.operate()
	r.failed = result.Err() != nil || (r.struck && r.fault == death)
	r.creates = slices.Contains(slices.Collect(maps.Values(result.Ops)), "create")
	switch {
	case r.fault == none && r.failed:
		return result.Err()
	case r.fault == cancellation && r.struck && time.Since(r.struckAt) > interruptLimit:
		return fmt.Errorf("returning after Ctrl-C took %s", time.Since(r.struckAt))
	case time.Since(start) > patience:
		return fmt.Errorf("the operation took %s: %w", time.Since(start), result.Err())
	case r.refresh && r.byHand == nil && !slices.Equal(known, r.stack.Names()):
		return fmt.Errorf("the refresh left only %v of %v in state", r.stack.Names(), known)
	}
	if m := unlockAdvice.FindStringSubmatch(fmt.Sprint(result.Err())); m != nil && r.fault == failedTask {
		r.unlocked = true
		r.world.(*cluster).unlock(m[1], m[2])
	}
	err := r.recover()
	if err == nil && !r.twin && !r.named && !r.unscathed() {
		err = r.destroy()
	}
	if err != nil && result.Err() != nil {
		return fmt.Errorf("%w\nThe operation had ended: %w", err, result.Err())
	}
	return err
}

// recover brings the stack to its program, unless the user gives up on it, and checks what then exists.
func (r *trialRun) recover() error {
	p := r.program()
	// A create whose answer never came, and that could not ask since, has no id to give Pulumi.
	unknown := r.fault == outage && len(r.stack.Names()) < len(p)
	if r.failed && r.recovery == destroyAll && !unknown {
		return nil
	}
	if r.failed && (r.recovery == refreshFirst || r.refresh) {
		result, err := command("the refresh", r.stack.Refresh)
		if r.named = r.byHand != nil && strings.Contains(result.Said(), "is gone, but these volumes"); r.named || err != nil {
			return err
		}
	}
	if r.failed || r.refresh {
		if err := r.upAgain(p); err != nil || r.twin {
			return err
		}
	}
	time.Sleep(calm)
	if r.picture = r.world.picture(); r.fault != none {
		if err := differ("the result is not as declared", r.clean.picture, r.picture); err != nil {
			return err
		}
	}
	if names := slices.Sorted(maps.Keys(p)); !slices.Equal(names, r.stack.Names()) {
		return fmt.Errorf("state has %v in place of %v", r.stack.Names(), names)
	}
	if r.unscathed() {
		return nil
	}
	return r.settled(p)
}

// unscathed reports a broken read that changed neither the outcome nor the writes. What follows it is the rest of the clean run.
func (r *trialRun) unscathed() bool {
	writes := func(trace []request) []request {
		return slices.DeleteFunc(slices.Clone(trace), func(r request) bool { return !r.write })
	}
	return r.struck && !r.failed && !r.at.write && !r.refresh && slices.Equal(writes(r.trace), writes(r.clean.trace))
}

var unlockAdvice = regexp.MustCompile("only root can undo: run `qm unlock (\\d+)` on (\\w+)")

var twinWarning = regexp.MustCompile(`that is its twin|a killed run may have left it`)

// upAgain is `pulumi up`, which goes no further than a preview that fails.
func (r *trialRun) upAgain(p program) error {
	if _, err := command("the next preview", func() pt.Result { return r.stack.Preview(p) }); err != nil {
		return err
	}
	result, err := command("the next up", func() pt.Result { return r.stack.Up(p) })
	if r.twin = r.fault == death && r.at.last && twinWarning.MatchString(fmt.Sprint(result.Said(), err)); r.twin {
		return nil
	}
	return err
}

func (r *trialRun) settled(p program) error {
	if len(p) == 0 {
		return nil
	}
	for _, run := range []func() pt.Result{func() pt.Result { return r.stack.Preview(p) }, r.stack.Refresh} {
		result, err := command("the closing preview or refresh", run)
		if err != nil {
			return err
		}
		if len(result.Ops) > 0 {
			return fmt.Errorf("the stack is not settled: %v %v", result.Ops, result.Diffs)
		}
	}
	return nil
}

func (r *trialRun) destroy() error {
	if len(r.stack.Names()) > 0 {
		if _, err := command("the destroy", r.stack.Destroy); err != nil {
			return err
		}
	}
	time.Sleep(calm)
	return differ("the destroy did not leave things as they were found", r.found, r.world.picture())
}

// command runs a command that must succeed in time.
func command(name string, run func() pt.Result) (pt.Result, error) {
	start := time.Now()
	result := run()
	if err := result.Err(); err != nil {
		return result, fmt.Errorf("%s failed: %w", name, err)
	}
	if took := time.Since(start); took > patience {
		return result, fmt.Errorf("%s took %s", name, took)
	}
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
