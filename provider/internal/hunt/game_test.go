package hunt

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A game is one sequence played in one world. It stands in for the test, so that a breach can be shrunk.
type game struct {
	world world
	// setup is the world's own supply of choices.
	setup dice
	users []*user
	// said holds all that the users were told.
	said []string

	mu       sync.Mutex
	log      []string
	breaches []string
	// stopped is set by a breach after which the game would make no sense.
	stopped bool
}

func (g *game) logf(format string, args ...any) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.log = append(g.log, fmt.Sprintf(format, args...))
}

func (g *game) Errorf(format string, args ...any) {
	g.harmless(format, args...)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stopped = true
}

// harmless reports a breach that has changed nothing, so that the game can go on to find more.
func (g *game) harmless(format string, args ...any) {
	g.logf("BREACH: "+format, args...)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.breaches = append(g.breaches, fmt.Sprintf(format, args...))
}

func (g *game) FailNow() { runtime.Goexit() }

func (g *game) over() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.stopped
}

// play runs a sequence in virtual time.
func play(t *testing.T, newWorld func(*game) world, s sequence) *game {
	g := &game{setup: s.World}
	synctest.Test(t, func(*testing.T) {
		var done sync.WaitGroup
		done.Go(func() {
			g.world = newWorld(g)
			defer g.world.close()
			g.play(s)
		})
		done.Wait()
	})
	return g
}

func (g *game) play(s sequence) {
	first := g.newUser("first", "prod", g.world.start(&s.Start))
	g.users = []*user{first}
	g.logf("program: %v", first.program)
	for _, step := range s.Steps {
		if step.Second && len(g.users) == 1 {
			g.addSecondUser(s.SameNames)
		}
		u := first
		if step.Second {
			u = g.users[1]
		}
		g.take(u, step)
		if g.over() {
			return
		}
	}
	g.end(s.Start.oneIn(3))
}

func (g *game) addSecondUser(sameNames bool) {
	name := "test"
	if sameNames {
		name = "prod"
	}
	g.users = append(g.users, g.newUser("second ("+name+")", name, cloneProgram(g.users[0].program)))
}

func (g *game) take(u *user, s step) {
	for _, d := range s.ByHand {
		// Half of the moves by hand are skipped, so that some runs meet a server that nobody has touched.
		if !d.oneIn(2) {
			continue
		}
		if move := g.world.byHand(&d); move != "" {
			g.logf("by hand: %s", move)
			g.drift()
		}
	}
	for _, d := range s.Edits {
		if edit := g.world.edit(u, &d); edit != "" {
			g.logf("%s: edit %s", u.label, edit)
		}
	}
	c := u.rollCommand(&s.Command)
	c.cut = rollCut(&s.Cut)
	if failures := u.run(c); s.Mend {
		u.mend(c, failures)
	}
}

// drift notes that no stack's state can be trusted without a refresh.
func (g *game) drift() {
	for _, u := range g.users {
		u.drifted = true
	}
}

// end brings the first stack up to its program, unless told to go straight on, and destroys every stack.
func (g *game) end(destroyAtOnce bool) {
	if first := g.users[0]; !destroyAtOnce {
		up := command{refresh: first.drifted}
		first.mend(up, first.run(up))
		if again := first.Preview(first.program); !g.over() && (len(again.Ops) > 0 || again.Err() != nil) {
			g.Errorf("after an up that succeeded, preview shows %v %v %v", again.Ops, again.Diffs, again.Err())
		}
	}
	for _, u := range slices.Backward(g.users) {
		if destroy := (command{destroy: true}); !g.over() {
			u.mend(destroy, u.run(destroy))
		}
	}
	if g.over() {
		return
	}
	time.Sleep(time.Minute) // The tasks of killed runs come to their end.
	said := strings.Join(g.said, "\n")
	for _, left := range g.world.leftovers() {
		// Pulumi never tells the provider about a killed create that is not run again.
		unseen := slices.ContainsFunc(g.users, func(u *user) bool {
			return slices.ContainsFunc(u.cutShort, func(c create) bool { return c.mayHaveMade(left) })
		})
		if !unseen && !left.named.MatchString(said) {
			g.Errorf("something is left that no run has named: %s", left.what)
		}
	}
}
