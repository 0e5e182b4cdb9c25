package hunt

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var (
	firstSeed  = flag.Int("hunt.seed", 1, "the seed of the first sequence")
	count      = flag.Int("hunt.count", 0, "the number of sequences on each platform, in place of the usual one")
	survey     = flag.Bool("hunt.survey", false, "go on after a breach, and show the shortest sequence of each kind without shrinking it")
	showWrites = flag.Bool("hunt.writes", false, "show the provider's writes in a sequence")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(1000) // A sequence keeps little, and a fifth of its time would go to collecting.
	m.Run()
}

// size is how many sequences a platform gets with -short, by default, and with VIRT_TEST_LONG.
type size struct{ short, usual, long int }

func (s size) sequences() int {
	switch {
	case *count > 0:
		return *count
	case os.Getenv("VIRT_TEST_LONG") != "":
		return s.long
	case testing.Short():
		return s.short
	}
	return s.usual
}

// A find is a sequence that ended in a breach.
type find struct {
	seed int
	game *game
}

// hunt plays one sequence for each seed, and has rapid shrink the first that ends in a breach.
func hunt(t *testing.T, newWorld func(*game) world, s size) {
	var (
		mu      sync.Mutex
		finds   []find
		played  int
		workers sync.WaitGroup
	)
	next := func() (seed int, ok bool) {
		mu.Lock()
		defer mu.Unlock()
		if played == s.sequences() || (len(finds) > 0 && !*survey) {
			return 0, false
		}
		played++
		return *firstSeed + played - 1, true
	}
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for seed, ok := next(); ok; seed, ok = next() {
				if g := play(t, newWorld, sequences.Example(seed)); len(g.breaches) > 0 {
					mu.Lock()
					finds = append(finds, find{seed, g})
					mu.Unlock()
				}
			}
		})
	}
	workers.Wait()
	t.Logf("%d sequences from seed %d, %d with a breach", played, *firstSeed, len(finds))
	if len(finds) == 0 {
		return
	}
	t.Error(report(finds))
	if !*survey {
		// rapid takes no test that has failed already.
		t.Run("shrunk", func(t *testing.T) { shrink(t, newWorld, finds[0].seed) })
	}
}

var particulars = regexp.MustCompile(`\S*\d\S*`)

// report shows the shortest sequence of each kind of breach.
func report(finds []find) string {
	kinds := map[string][]find{}
	for _, f := range finds {
		words := strings.Fields(f.game.breaches[len(f.game.breaches)-1])
		kind := fmt.Sprintf("%.170s", particulars.ReplaceAllString(strings.Join(words, " "), "_"))
		kinds[kind] = append(kinds[kind], f)
	}
	var text strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		shortest := slices.MinFunc(kinds[kind], func(a, b find) int { return cmp.Compare(len(a.game.log), len(b.game.log)) })
		var seeds []int
		for _, f := range kinds[kind] {
			seeds = append(seeds, f.seed)
		}
		fmt.Fprintf(&text, "\n=== %s\nin seeds %v; with -hunt.seed=%d -hunt.count=1:\n%s\n", kind, seeds, shortest.seed, strings.Join(shortest.game.log, "\n"))
	}
	return text.String()
}

// shrink has rapid draw the sequence of a seed again, and cut it down.
func shrink(t *testing.T, newWorld func(*game) world, seed int) {
	for name, value := range map[string]string{"rapid.seed": strconv.Itoa(seed), "rapid.checks": "1", "rapid.nofailfile": "true"} {
		require.NoError(t, flag.Set(name, value))
	}
	rapid.Check(t, func(rt *rapid.T) {
		if g := play(t, newWorld, sequences.Draw(rt, "sequence")); len(g.breaches) > 0 {
			rt.Log("\n" + strings.Join(g.log, "\n"))
			rt.Fatal("a breach")
		}
	})
}
