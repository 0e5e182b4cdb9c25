package sweep

import (
	"flag"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

var only = flag.String("case", "", "run only the cases that match this `pattern`, and show their requests")

func TestMain(m *testing.M) {
	// Each case makes much garbage and keeps none.
	debug.SetGCPercent(1000)
	os.Exit(m.Run())
}

// platform is all scenarios of one platform, and the figures that a sweep of them must reach.
type platform struct {
	name      string
	scenarios []scenario
	limits    limits
}

func TestSweep(t *testing.T) {
	part := chooseSample(t)
	for _, p := range []platform{{"proxmox", proxmoxScenarios(), proxmoxLimits}, {"opennebula", openNebulaScenarios(), openNebulaLimits}} {
		t.Run(p.name, func(t *testing.T) {
			var mu sync.Mutex
			total := newTally()
			t.Cleanup(func() {
				t.Logf("Figures of %s, for %s:\n%s", p.name, part, total.table())
				// With -run or -case, the figures are those of a part that nobody has set limits for.
				if total.scenarios == len(p.scenarios) && *only == "" {
					p.limits.check(t, total, part)
				}
			})
			for _, s := range p.scenarios {
				t.Run(s.name, func(t *testing.T) {
					t.Parallel()
					found := sweep(t, s, part.has)
					found.report(t)
					mu.Lock()
					defer mu.Unlock()
					total.add(found)
				})
			}
		})
	}
}

// sweep records a clean run of a scenario, then tries each fault at each of its requests.
func sweep(t *testing.T, s scenario, choose func(trial) bool) tally {
	clean := trial{scenario: s}.run(t)
	require.NoError(t, clean.breach, "without any fault\n%s", clean.transcript)
	for _, pattern := range s.want {
		require.Regexp(t, "(?m)^"+pattern+"$", strings.Join(clean.picture, "\n"))
	}
	wantStarts := map[string]int{}
	if s.starts != "" {
		wantStarts[s.starts] = s.startsOfOneRun()
	}
	require.Equal(t, wantStarts, clean.starts, "the starts without any fault")
	found := newTally()
	found.scenarios++
	for _, at := range pointsOf(clean.trace) {
		found.requests++
		for _, f := range at.faults() {
			recoveries := s.recoveries(f, clean.creates)
			if !at.write {
				// The reads between two writes all find the same state, so each is tried with only some of the recoveries.
				recoveries = recoveries[found.requests%len(recoveries):][:1]
			}
			for _, how := range recoveries {
				c := trial{scenario: s, at: at, fault: f, recovery: how, clean: clean}
				if !choose(c) {
					continue
				}
				v := c.run(t)
				found.count(c, v)
				if *only != "" {
					t.Logf("%s\n%s", c, v.transcript)
				}
				if !v.failed {
					break // The provider rode it out, so there is nothing to recover from.
				}
			}
		}
	}
	return found
}

func (s scenario) recoveries(f fault, creates bool) []recovery {
	switch {
	case s.refresh:
		return []recovery{upAgain}
	case len(s.after) == 0:
		return []recovery{upAgain, refreshFirst}
	case creates && f == death && len(s.before) == 0:
		return []recovery{upAgain} // State is empty, so there is nothing to refresh either.
	case creates && f == death:
		return []recovery{upAgain, refreshFirst} // Pulumi never tells a destroy about a killed create.
	}
	return []recovery{upAgain, refreshFirst, destroyAll}
}
