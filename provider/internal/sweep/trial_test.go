package sweep

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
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
	// patience limits every command to the shortest default deadline of a write.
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
	// vms lists the ids of the VMs that are no stranger's.
	vms() []int
	// starts counts how often each of those has been started since the last fill, by name.
	starts() map[string]int
	// deleteByHand deletes a VM and all that is its own, as an operator would.
	deleteByHand(id int)
	// trespass describes any change to the objects that belong to strangers.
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
	// refusal is the server's words, if the VM will not start with after. The user then goes back to the last of before.
	refusal string
	// refresh makes the operation a refresh, and the last of before the program.
	refresh bool
	// want holds patterns of lines in the picture, so that the clean run is checked too, before others are compared with it.
	want []string
	// starts names the VM that the operation starts or restarts, which it must do exactly once.
	starts string
	// startsTwice is set if it starts that VM a second time, to go back.
	startsTwice bool
	// endOfCreate is the last write of a replacement's create, which is not the operation's last.
	endOfCreate string
	// allowed lists the exceptions that cases of this scenario may end in. Any other is a breach.
	allowed []exception
	// tamper stands between the provider and the server.
	tamper func(http.RoundTripper) http.RoundTripper
}

func (s scenario) program() program {
	if s.refresh || s.refusal != "" {
		return s.before[len(s.before)-1]
	}
	return s.after
}

func (s scenario) startsOfOneRun() int {
	if s.startsTwice {
		return 2
	}
	return 1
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
	// struck is set if the request to break was sent, failed if the operation failed, and creates if it made a resource.
	struck, failed, creates bool
	// exceptions lists the documented shortcomings that the trial ran into.
	exceptions []exception
	trace      []request
	picture    []string
	// starts counts how often each VM was started, by name.
	starts     map[string]int
	transcript string
}

// run makes the trial in a world of its own, in virtual time.
func (c trial) run(t *testing.T) verdict {
	r := &trialRun{trial: c}
	synctest.Test(t, func(t *testing.T) {
		r.world = c.world(t)
		defer r.world.close()
		defer r.commands.Wait()
		reported := reports{t: t}
		transport, env := r.world.connection()
		if c.tamper != nil {
			transport = c.tamper(transport)
		}
		r.stack, r.killed = pt.NewStack(&reported, httpclient.Host{Transport: transport}, env), make(chan struct{})
		r.world.intercept(r.decide)
		r.world.fill()
		r.found = r.world.picture()
		for _, p := range c.before {
			require.NoError(t, r.stack.Up(p).Err(), "setting up")
			time.Sleep(calm)
		}
		r.world.fill()
		if c.byHand != nil {
			c.byHand(r.world, r.stack)
		}
		r.breach = errors.Join(r.play(), r.world.trespass(), reported.err())
		if r.breach != nil || *only != "" {
			r.transcript = r.world.transcript()
		}
	})
	return r.verdict
}

// reports collects what the referee says, which would otherwise end the scenario without naming the case.
type reports struct {
	t   *testing.T
	mu  sync.Mutex
	all []error
}

func (r *reports) Errorf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.all = append(r.all, fmt.Errorf(format, args...))
}

func (r *reports) FailNow() { r.t.Fatal(r.err()) }

func (r *reports) err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return errors.Join(r.all...)
}

type trialRun struct {
	trial
	verdict
	world world
	stack *pt.Stack
	found []string
	// unchanged is the picture from before an operation that must be taken back.
	unchanged []string
	commands  sync.WaitGroup
	killed    chan struct{}

	// operation is how the operation ended. made and firstStarts are the VMs that it made, and its starts.
	operation   pt.Result
	made        []int
	firstStarts map[string]int
	// warnings holds what the commands that succeeded have said.
	warnings string

	mu       sync.Mutex
	writes   int
	armed    bool
	seen     int
	struckAt time.Time
}

// decide records the operation's requests, and breaks the one whose turn it is.
func (r *trialRun) decide(req request) fault {
	r.mu.Lock()
	defer r.mu.Unlock()
	if req.write {
		r.writes++
	}
	switch {
	case !r.armed:
		return none
	case r.struck && r.fault == outage:
		return refused
	}
	r.trace = append(r.trace, req)
	if req != r.at.request {
		return none
	}
	r.seen++
	if r.seen != r.at.nth {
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

func (r *trialRun) writesSoFar() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.writes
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
		// No preview can foresee that a rebuild's last write is yet to arrive, and no real one begins so soon.
		if r.at.last && slices.Contains(r.allowed, secondRebuild) {
			time.Sleep(100 * time.Millisecond)
		}
	}
	synctest.Wait()
	return result
}

// play runs the operation, its recovery and a destroy, and returns the first promise that is broken.
func (r *trialRun) play() error {
	start, vms := time.Now(), r.world.vms()
	if r.refusal != "" {
		r.unchanged = r.world.picture()
	}
	result := r.operate()
	r.failed = result.Err() != nil || (r.struck && r.fault == death)
	r.creates = slices.ContainsFunc(slices.Collect(maps.Values(result.Ops)), func(op string) bool { return op == "create" || op == "replace" })
	r.made = slices.DeleteFunc(r.world.vms(), func(id int) bool { return slices.Contains(vms, id) })
	r.operation, r.firstStarts = result, r.world.starts()
	if !r.failed {
		r.warnings = result.Said()
	}
	switch {
	case r.failed && !r.struck && r.refusal == "":
		return fmt.Errorf("the operation failed without a fault: %w", result.Err())
	case r.fault == cancellation && r.struck && time.Since(r.struckAt) > interruptLimit:
		return fmt.Errorf("returning after Ctrl-C took %s", time.Since(r.struckAt))
	case time.Since(start) > patience:
		return fmt.Errorf("the operation took %s: %w", time.Since(start), result.Err())
	case r.refresh && slices.ContainsFunc(r.trace, func(req request) bool { return req.write }):
		return errors.New("the refresh wrote to the server")
	case r.refresh && len(result.Ops) > 0:
		return fmt.Errorf("the refresh shows changes that nobody made: %v %v", result.Ops, result.Diffs)
	}
	r.unlockIfAdvised()
	err := r.recover()
	if err == nil {
		err = r.destroy()
	}
	if err != nil && result.Err() != nil {
		return fmt.Errorf("%w\nThe operation had ended: %w", err, result.Err())
	}
	return err
}
