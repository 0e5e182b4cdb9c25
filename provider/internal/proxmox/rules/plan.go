package rules

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// ruleOrigin says which observed rule becomes a wanted one, and whether it stays where it is.
type ruleOrigin struct {
	index int
	stays bool
}

// matchRules finds the origin of each wanted rule; a new one has none. The longest run of rules that are
// in order stays. Of the others, one that exists elsewhere moves, and one beside an unmatched old rule is an edit of that rule.
func matchRules(now, want []Rule) map[int]ruleOrigin {
	contents := func(rules []Rule) (all []string) {
		for _, rule := range rules {
			all = append(all, rule.content())
		}
		return all
	}
	have, wanted := contents(now), contents(want)
	origins := map[int]ruleOrigin{}
	taken, staying := map[int]bool{}, map[int]bool{}
	take := func(w, n int, stays bool) {
		origins[w] = ruleOrigin{n, stays}
		taken[n], staying[n] = true, stays
	}
	commonRun(len(now), len(want), func(n, w int) int {
		switch {
		case have[n] != wanted[w]:
			return 0
		case now[n]["enable"] != want[w]["enable"]:
			return 1
		}
		return 2
	}, func(n, w int) { take(w, n, true) })
	for w := range want {
		for n := range now {
			if _, matched := origins[w]; !matched && !taken[n] && have[n] == wanted[w] {
				take(w, n, false)
			}
		}
	}
	for w, n := len(want)-1, len(now)-1; w >= 0; w-- {
		if o, matched := origins[w]; matched {
			if o.stays {
				n = o.index - 1
			}
			continue
		}
		for n >= 0 && taken[n] && !staying[n] {
			n--
		}
		if n >= 0 && !taken[n] {
			take(w, n, true)
			n--
		}
	}
	return origins
}

// commonRun calls pair for each pair of the heaviest common subsequence of two lists. A weight of zero is no match.
func commonRun(n, m int, weight func(i, k int) int, pair func(i, k int)) {
	best := make([][]int, n+1)
	for i := range best {
		best[i] = make([]int, m+1)
	}
	for i := range n {
		for k := range m {
			best[i+1][k+1] = max(best[i][k+1], best[i+1][k], best[i][k]+weight(i, k))
		}
	}
	for i, k := n, m; i > 0 && k > 0; {
		switch w := weight(i-1, k-1); {
		case w > 0 && best[i][k] == best[i-1][k-1]+w:
			i, k = i-1, k-1
			pair(i, k)
		case best[i][k] == best[i-1][k]:
			i--
		default:
			k--
		}
	}
}

// Plan leads from one list of rules to another. The server puts every new rule first, so the plan works
// from the last rule up, and on a firewall that is filtering it keeps a new rule off until it is in its place.
func Plan(now, want []Rule, filtering bool) (steps []lifecycle.Step[List]) {
	origins := matchRules(now, want)
	// order follows the server's list: it holds indexes of now, and negative numbers for new rules.
	order, kept := make([]int, len(now)), map[int]bool{}
	for n := range order {
		order[n] = n
	}
	for w, next := len(want)-1, len(now); w >= 0; w-- {
		write := ruleWrite{number: w + 1, rule: want[w]}
		o, exists := origins[w]
		before := slices.Index(order, next)
		if before < 0 {
			before = len(order)
		}
		current := collections.CopyMap(want[w])
		if exists {
			current = now[o.index]
		} else {
			if filtering && before > 0 {
				current["enable"] = "0"
			}
			steps = append(steps, addRule{write, current})
			o.index, before = -w-1, before+1
			order = slices.Insert(order, 0, o.index)
		}
		if at := slices.Index(order, o.index); !o.stays && at+1 != before {
			steps = append(steps, moveRule{write, at, before, !exists})
			if before > at {
				before--
			}
			order = slices.Insert(slices.Delete(order, at, at+1), before, o.index)
		}
		if current.Meaning() != want[w].Meaning() {
			steps = append(steps, editRule{write, slices.Index(order, o.index), current, !exists})
		}
		next, kept[o.index] = o.index, true
	}
	for at, n := range slices.Backward(order) {
		if !kept[n] {
			steps = append(steps, removeRule{at, now[n]})
		}
	}
	return steps
}

// ruleWrite is a step for one declared rule. Its number counts from 1.
type ruleWrite struct {
	number int
	rule   Rule
}

func (s ruleWrite) name() string { return fmt.Sprintf("firewall rule %d (%s)", s.number, s.rule) }

type addRule struct {
	ruleWrite
	values Rule
}

func (s addRule) String() string { return "add " + s.name() }

// Apply has no digest to send, because the server ignores it here. The next inspection finds a rule that was added twice.
func (s addRule) Apply(ctx context.Context, l List) error {
	return l.API.Send(ctx, http.MethodPost, l.Path, cluster.Config(s.values).Change(), nil)
}

// moveRule puts the rule at a position before the one that is now at another.
type moveRule struct {
	ruleWrite
	at, before int
	isNew      bool
}

func (s moveRule) String() string { return "move " + s.name() + " to its place" }
func (s moveRule) Routine() bool  { return s.isNew }

func (s moveRule) Apply(ctx context.Context, l List) error {
	return l.write(ctx, http.MethodPut, s.at, api.Params{"moveto": s.before})
}

type editRule struct {
	ruleWrite
	at    int
	from  Rule
	isNew bool
}

func (s editRule) changes() Rule {
	values := Rule{}
	for _, key := range ruleKeys {
		if s.from.comparable(key) != s.rule.comparable(key) {
			values[key] = s.rule[key]
		}
	}
	return values
}

func (s editRule) String() string {
	return fmt.Sprintf("in %s, %s", s.name(), cluster.Config(s.changes()).DescribeChange())
}

func (s editRule) Routine() bool { return s.isNew }

func (s editRule) Apply(ctx context.Context, l List) error {
	return l.write(ctx, http.MethodPut, s.at, cluster.Config(s.changes()).Change())
}

type removeRule struct {
	at   int
	rule Rule
}

func (s removeRule) String() string {
	return fmt.Sprintf("remove the firewall rule at position %d (%s)", s.at, s.rule)
}

func (s removeRule) Apply(ctx context.Context, l List) error {
	return l.write(ctx, http.MethodDelete, s.at, api.Params{})
}
