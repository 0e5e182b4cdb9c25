package sweep

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// shownBreaches bounds the kinds of breach that one scenario reports.
const shownBreaches = 6

var exceptions = []exception{twin, unknownCreate, rootsUnlock, namedVolumes, secondRestart, secondRebuild}

// tally counts the cases of a sweep. Each case is in exactly one of the counts that follow cases.
type tally struct {
	scenarios, requests, cases int
	// notReached counts the cases whose request never came. Requests that run side by side vary in number.
	sameRun, nextCommand, notReached int
	exceptions                       map[exception]int
	breaches                         map[string]error
}

func newTally() tally { return tally{exceptions: map[exception]int{}, breaches: map[string]error{}} }

func (y *tally) count(c trial, v verdict) {
	y.cases++
	switch {
	case v.breach != nil:
		y.breaches[c.name+": "+c.String()] = v.breach
	case !v.struck:
		y.notReached++
	case len(v.exceptions) > 0:
		y.exceptions[v.exceptions[0]]++
	case v.failed:
		y.nextCommand++
	default:
		y.sameRun++
	}
}

func (y *tally) add(other tally) {
	y.scenarios += other.scenarios
	y.requests += other.requests
	y.cases += other.cases
	y.sameRun += other.sameRun
	y.nextCommand += other.nextCommand
	y.notReached += other.notReached
	for e, n := range other.exceptions {
		y.exceptions[e] += n
	}
	maps.Copy(y.breaches, other.breaches)
}

// table has the rows of the table in docs/faults.md.
func (y tally) table() string {
	var rows []string
	add := func(name string, n int) { rows = append(rows, fmt.Sprintf("%6d  %s", n, name)) }
	add("Operations", y.scenarios)
	add("Requests broken in turn", y.requests)
	add("Cases", y.cases)
	add("The same run succeeded", y.sameRun)
	add("The next command succeeded", y.nextCommand)
	add("The request never came", y.notReached)
	for _, e := range exceptions {
		add("Exception: "+string(e), y.exceptions[e])
	}
	add("Breaches", len(y.breaches))
	return strings.Join(rows, "\n")
}

var figures = regexp.MustCompile(`[0-9a-f]{8,}|\d+`)

// report fails the test with one example of each kind of breach.
func (y tally) report(t *testing.T) {
	t.Logf("%d requests, %d cases, %d breaches, exceptions: %v", y.requests, y.cases, len(y.breaches), y.exceptions)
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

// limits keep the sweep from shrinking, and its exceptions from growing, unnoticed.
// The counts follow the provider's requests and vary a little, so the limits are not exact.
type limits struct {
	minRequests, minCases int
	maxNotReached         int
	maxExceptions         map[exception]int
}

var (
	proxmoxLimits = limits{
		minRequests: 3800, minCases: 26000, maxNotReached: 20,
		maxExceptions: map[exception]int{twin: 140, rootsUnlock: 3, namedVolumes: 33, secondRestart: 100, secondRebuild: 6},
	}
	openNebulaLimits = limits{
		minRequests: 215, minCases: 1550, maxNotReached: 5,
		maxExceptions: map[exception]int{twin: 10, unknownCreate: 4, secondRestart: 8},
	}
)

func (l limits) check(t *testing.T, total tally, part sample) {
	minCases := l.minCases
	if part != whole {
		minCases /= 2 * int(part.of) // Samples differ in size.
	}
	assert.GreaterOrEqual(t, total.requests, l.minRequests, "requests")
	assert.GreaterOrEqual(t, total.cases, minCases, "cases")
	assert.LessOrEqual(t, total.notReached, l.maxNotReached, "cases whose request never came")
	for _, e := range exceptions {
		assert.LessOrEqual(t, total.exceptions[e], l.maxExceptions[e], "exception: %s", e)
	}
}
