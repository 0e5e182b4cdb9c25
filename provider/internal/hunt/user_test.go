package hunt

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// A user has a stack and a program.
type user struct {
	*pt.Stack
	game    *game
	label   string
	program pt.Program
	renames int
	// drifted is set while the server may have changed behind the back of the stack's state.
	drifted bool
	// cutShort lists the creates that were killed, and have not been run again.
	cutShort []create

	mu sync.Mutex
	// cut, if set, sees each request before and after it is sent.
	cut func(r *http.Request, sent bool)
}

func (g *game) newUser(label, stackName string, program pt.Program) *user {
	u := &user{game: g, label: label, program: program}
	_, env := g.world.connection()
	u.Stack = pt.NewStack(g, httpclient.Host{Transport: u}, env)
	u.Name = stackName
	return u
}

func (u *user) RoundTrip(r *http.Request) (*http.Response, error) {
	notify := func(sent bool) {
		u.mu.Lock()
		defer u.mu.Unlock()
		if u.cut != nil {
			u.cut(r, sent)
		}
	}
	notify(false)
	transport, _ := u.game.world.connection()
	if *showWrites && u.game.world.isWrite(r) {
		u.game.logf("    %s", describeRequest(r))
	}
	response, err := transport.RoundTrip(r)
	notify(true)
	return response, err
}

func describeRequest(r *http.Request) string {
	var body []byte
	if r.GetBody != nil && !strings.HasSuffix(r.URL.Path, "/upload") {
		reader, _ := r.GetBody() // A body in memory can always be read again.
		body, _ = io.ReadAll(reader)
	}
	return fmt.Sprintf("%s %s %.400s", r.Method, r.URL.RequestURI(), body)
}

// A cut ends a command at some request: so many after one of its writes.
type cut struct {
	writes, later int
	sent, kill    bool
}

func (c cut) String() string {
	how, moment := "cancelled", "before"
	if c.kill {
		how = "killed"
	}
	if c.sent {
		moment = "after"
	}
	return fmt.Sprintf("%s %s request %d from write %d", how, moment, c.later, c.writes)
}

func rollCut(d *dice) *cut {
	if !d.oneIn(3) {
		return nil
	}
	return &cut{writes: d.roll(pick(d, 3, 6, 16)), later: d.roll(pick(d, 1, 4, 24)), sent: d.roll(3) != 2, kill: d.roll(3) != 2}
}

// during runs a command under a cut, and reports whether the cut came.
func (u *user) during(c *cut, command func()) (came bool) {
	if c == nil {
		command()
		return false
	}
	writes, later := c.writes, c.later
	u.cut = func(r *http.Request, sent bool) {
		if came || sent != c.sent {
			return
		}
		if writes >= 0 && u.game.world.isWrite(r) {
			writes--
		} else if writes < 0 {
			later--
		}
		came = writes < 0 && later <= 0
		if came && c.kill {
			u.Kill()
		} else if came {
			u.Interrupt()
		}
	}
	command()
	u.mu.Lock()
	defer u.mu.Unlock()
	u.cut = nil
	return came
}

// A command is one use of Pulumi that may write.
type command struct {
	destroy, refresh, skipPreview bool
	// replace and target name a resource for those flags.
	replace, target string
	// withNeeds adds a --target for each resource that the target needs and that does not exist yet.
	withNeeds bool
	cut       *cut
}

func (c command) String() string {
	words := []string{"up"}
	if c.destroy {
		words = []string{"destroy"}
	}
	for _, flag := range []struct {
		text string
		set  bool
	}{
		{"--refresh", c.refresh}, {"--skip-preview", c.skipPreview}, {"--replace " + c.replace, c.replace != ""}, {"--target " + c.target, c.target != ""},
	} {
		if flag.set {
			words = append(words, flag.text)
		}
	}
	return strings.Join(words, " ")
}

func (u *user) rollCommand(d *dice) command {
	c := command{refresh: d.oneIn(3), skipPreview: d.oneIn(3)}
	switch d.roll(12) {
	case 7, 8:
		c.replace = pick(d, named(u.program, "Vm")...)
	case 9:
		c.target = pick(d, named(u.program, "")...)
	case 10:
		c.destroy = true
	case 11:
		c.destroy, c.target = true, pick(d, u.Names()...)
	}
	return c
}

// startUp is far less than the next `pulumi` takes to send its first request. It lets the
// server answer a request that it has accepted, and leaves the tasks of a killed run at work.
const startUp = 100 * time.Millisecond

// bootTime lets guests boot between two commands, unless the first was cut short.
const bootTime = 30 * time.Second

// run runs a command and judges it. It returns the failures by resource.
func (u *user) run(c command) map[string]error {
	u.game.logf("%s: pulumi %s", u.label, c)
	if c.refresh {
		if result := u.heard(u.Refresh()); len(result.Errors) > 0 {
			return u.judgeFailure(result)
		}
		u.drifted = false
	}
	program, targets := u.arguments(c)
	var preview, result pt.Result
	if !c.skipPreview && !c.destroy {
		preview = u.heard(u.Preview(program, targets...))
		if len(preview.Errors) > 0 {
			return u.judgeFailure(preview)
		}
	}
	u.game.world.before(u, program)
	wasCut := u.during(c.cut, func() { result = u.Up(program, targets...) })
	u.noteCreates(result, wasCut && c.cut.kill)
	if wasCut {
		u.game.logf("  %s", c.cut)
		time.Sleep(startUp)
		// A killed run shows the user no messages, and saves no state.
		u.drifted = u.drifted || c.cut.kill || c.destroy
		if !c.cut.kill {
			u.heard(result)
			u.drifted = u.drifted || askedToRefresh.MatchString(fmt.Sprint(result.Err()))
		}
		return nil
	}
	u.heard(result)
	time.Sleep(bootTime)
	if len(result.Errors) > 0 {
		u.drifted = u.drifted || c.destroy
		return u.judgeFailure(result)
	}
	u.judgePreview(preview, c)
	u.drifted = u.drifted || askedToRefresh.MatchString(result.Said())
	if !c.destroy && c.target == "" && !u.drifted {
		for _, difference := range u.game.world.undeclared(u, result) {
			u.game.Errorf("up succeeded, but %s", difference)
		}
	}
	return nil
}

// arguments returns the program that a command applies, which is nil for a destroy, and its targets.
func (u *user) arguments(c command) (program pt.Program, targets []string) {
	program = cloneProgram(u.program)
	targets = slices.DeleteFunc([]string{c.target}, func(name string) bool { return name == "" })
	if c.withNeeds {
		eachRef(u.inputs(c.target), func(_ props, _ string, ref pt.Ref) {
			if u.Get(ref.Resource) == nil {
				targets = append(targets, ref.Resource)
			}
		})
	}
	if r, declared := program[c.replace]; declared {
		r.Replace = true
		program[c.replace] = r
	}
	if c.destroy {
		program = nil
	}
	return program, targets
}

// nameInState is the name by which --target finds a resource that the program may have renamed.
func (u *user) nameInState(name string) string {
	for _, alias := range u.program[name].Aliases {
		if u.Get(name) == nil && u.Get(alias) != nil {
			return alias
		}
	}
	return name
}

// heard notes what a command told the user.
func (u *user) heard(result pt.Result) pt.Result {
	for _, name := range slices.Sorted(maps.Keys(result.Warnings)) {
		u.game.logf("  warning: %s: %s", name, strings.Join(result.Warnings[name], " | "))
	}
	if len(result.Ops) > 0 {
		u.game.logf("  %v", result.Ops)
	}
	u.game.said = append(u.game.said, result.Said())
	if err := result.Err(); err != nil {
		u.game.logf("  error: %v", err)
		u.game.said = append(u.game.said, err.Error())
	}
	return result
}

// A create has the two things by which a later one can find what it has left.
type create struct{ resource, name string }

func (c create) repeats(earlier create) bool {
	return c.resource == earlier.resource || c.name == earlier.name
}

func (c create) mayHaveMade(left leftover) bool {
	return left.madeBy.MatchString(c.resource) || left.madeBy.MatchString(strings.TrimSuffix(c.name, "-x"))
}

// noteCreates keeps track of the creates that were killed before Pulumi stored them. The provider learns of one only when it is run again.
func (u *user) noteCreates(result pt.Result, killed bool) {
	for name, op := range result.Ops {
		declared, _ := u.inputs(name)["name"].(string)
		c := create{resource: name, name: cmp.Or(declared, name)}
		switch {
		case op != "create" && op != "replace":
		case killed:
			u.cutShort = append(u.cutShort, c)
		case result.Errors[name] == nil:
			u.cutShort = slices.DeleteFunc(u.cutShort, c.repeats)
		}
	}
}

var doomsaying = regexp.MustCompile("will stop|is taken")

// judgePreview is for a run that succeeded.
func (u *user) judgePreview(preview pt.Result, c command) {
	for name, warnings := range preview.Warnings {
		// With --replace, Pulumi does not show a preview that the old resource goes.
		if i := slices.IndexFunc(warnings, doomsaying.MatchString); i >= 0 && name != c.replace {
			u.game.harmless("preview warned of a failure that did not come: %s", warnings[i])
		}
	}
}

func (u *user) judgeFailure(result pt.Result) map[string]error {
	for _, name := range result.Lost {
		// Only a boot shows that a template's system does not come up.
		if object(u.inputs(name), "clone")["name"] != "broken" || !strings.Contains(fmt.Sprint(result.Errors[name]), "to be ready") {
			u.game.Errorf("a resource was deleted for a replacement that failed: %s: %v", name, result.Errors[name])
		}
	}
	for _, err := range result.Errors {
		if len(u.remediesIn(err)) == 0 {
			u.game.Errorf("an error names no remedy: %v", err)
		}
	}
	return result.Errors
}

var askedToRefresh = regexp.MustCompile("pulumi (up --)?refresh`")

// commonRemedies are those of Pulumi itself and of the engine.
var commonRemedies = []remedy{
	when("not specified in the --target list", func(*user, string, []string) {}),
	when(askedToRefresh.String(), func(u *user, _ string, _ []string) { u.drifted = true }),
}

func (u *user) remediesIn(err error) []remedy {
	return slices.DeleteFunc(slices.Concat(commonRemedies, u.game.world.remedies()), func(r remedy) bool {
		return !r.words.MatchString(err.Error())
	})
}

// maxRounds bounds the commands in which the remedies must lead to success.
const maxRounds = 12

// mend follows the remedies of some failures and runs the command again, until it succeeds.
func (u *user) mend(c command, failures map[string]error) {
	for range maxRounds {
		if len(failures) == 0 || u.game.over() {
			return
		}
		for _, name := range slices.Sorted(maps.Keys(failures)) {
			for _, r := range u.remediesIn(failures[name]) {
				for _, match := range r.words.FindAllStringSubmatch(failures[name].Error(), -1) {
					r.follow(u, name, match)
				}
			}
		}
		failures = u.run(command{destroy: c.destroy && c.target == "", refresh: u.drifted, skipPreview: c.skipPreview})
	}
	for _, err := range failures {
		u.game.Errorf("a remedy does not work: %v", err)
	}
}
