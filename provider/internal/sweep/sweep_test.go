package sweep

import (
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

var only = flag.String("case", "", "run only the cases that match this `pattern`, and show their requests")

const (
	// sampleShare is how many of the cases -short takes one of.
	sampleShare = 16
	// shownBreaches bounds the kinds of breach that one scenario reports.
	shownBreaches = 6
)

func TestMain(m *testing.M) {
	// Each case makes much garbage and keeps none.
	debug.SetGCPercent(1000)
	os.Exit(m.Run())
}

func TestSweep(t *testing.T) {
	for platform, scenarios := range map[string][]scenario{"proxmox": proxmoxScenarios(), "opennebula": openNebulaScenarios()} {
		t.Run(platform, func(t *testing.T) {
			var mu sync.Mutex
			total := newTally()
			t.Cleanup(func() { t.Logf("%d scenarios, %s", total.scenarios, total) })
			for _, s := range scenarios {
				t.Run(s.name, func(t *testing.T) {
					t.Parallel()
					found := sweep(t, s, chosen)
					found.report(t)
					mu.Lock()
					defer mu.Unlock()
					total.add(found)
				})
			}
		})
	}
}

// chosen applies -case and -short. The sample follows from the names of the cases, so it is the same in every run.
func chosen(c trial) bool {
	if *only != "" {
		return regexp.MustCompile(*only).MatchString(c.String())
	}
	return !testing.Short() || crc32.ChecksumIEEE(fmt.Append(nil, c.name, c.fault, c.at))%sampleShare == 0
}

// sweep records a clean run of a scenario, then tries each fault at each of its requests.
func sweep(t *testing.T, s scenario, choose func(trial) bool) tally {
	clean := trial{scenario: s}.run(t)
	require.NoError(t, clean.breach, "without any fault\n%s", clean.transcript)
	for _, pattern := range s.want {
		require.Regexp(t, "(?m)^"+pattern+"$", strings.Join(clean.picture, "\n"))
	}
	found := newTally()
	found.scenarios++
	for _, at := range pointsOf(clean.trace) {
		found.requests++
		for _, f := range at.faults() {
			recoveries := s.recoveries(f, clean.creates)
			if !at.write {
				// The reads between two writes all find the same state, so they share the recoveries out.
				recoveries = recoveries[found.requests%len(recoveries):][:1]
			}
			for _, how := range recoveries {
				c := trial{scenario: s, at: at, fault: f, recovery: how, clean: clean}
				if !choose(c) {
					continue
				}
				v := c.run(t)
				if found.count(c, v); *only != "" {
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

// tally counts the cases of a sweep.
type tally struct {
	scenarios, requests int
	outcomes            map[string]int
	breaches            map[string]error
}

func newTally() tally { return tally{outcomes: map[string]int{}, breaches: map[string]error{}} }

func (y *tally) count(c trial, v verdict) {
	outcome := "ridden out"
	switch {
	case v.breach != nil:
		outcome, y.breaches[c.String()] = "breaches", v.breach
	case !v.struck:
		outcome = "not reached" // Requests that run side by side do not come in the same number every time.
	case v.twin:
		outcome = "twins warned of"
	case v.named:
		outcome = "leftovers named"
	case v.unlocked:
		outcome = "mended after root's unlock"
	case v.failed:
		outcome = "mended by the next command"
	}
	y.outcomes[outcome]++
}

func (y *tally) add(other tally) {
	y.scenarios, y.requests = y.scenarios+other.scenarios, y.requests+other.requests
	for outcome, n := range other.outcomes {
		y.outcomes[outcome] += n
	}
}

func (y tally) String() string {
	cases, parts := 0, []string{}
	for _, outcome := range slices.Sorted(maps.Keys(y.outcomes)) {
		cases, parts = cases+y.outcomes[outcome], append(parts, fmt.Sprint(y.outcomes[outcome], " ", outcome))
	}
	return fmt.Sprintf("%d requests, %d cases: %s", y.requests, cases, strings.Join(parts, ", "))
}

var figures = regexp.MustCompile(`[0-9a-f]{8,}|\d+`)

// report fails the test with one example of each kind of breach.
func (y tally) report(t *testing.T) {
	t.Logf("%s: %s", path.Base(t.Name()), y)
	kinds := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(y.breaches)) {
		kind, _, _ := strings.Cut(figures.ReplaceAllString(y.breaches[name].Error(), ""), "\nThe operation had ended")
		kinds[kind] = append(kinds[kind], name)
	}
	for _, kind := range slices.Sorted(maps.Keys(kinds))[:min(len(kinds), shownBreaches)] {
		names := kinds[kind]
		t.Errorf("%s (and %d like it): %v", names[0], len(names)-1, y.breaches[names[0]])
	}
}
