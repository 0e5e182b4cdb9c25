package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// A Plan leads from what was observed to what is declared.
type Plan[E any] struct {
	// Steps are in order. Only the first is sure to fit the server as it is;
	// the others are what we expect to follow it.
	Steps []Step[E]
	// Notes tell the user about what the steps leave alone.
	Notes []string
	// Warnings tell of effects that the steps have later.
	Warnings []string
	// Problems forbid the whole plan.
	Problems input.Problems
}

// Add appends steps.
func (p *Plan[E]) Add(steps ...Step[E]) { p.Steps = append(p.Steps, steps...) }

// AddFirst puts a step before all others.
func (p *Plan[E]) AddFirst(step Step[E]) { p.Steps = slices.Insert(p.Steps, 0, step) }

// Texts returns what the steps say.
func (p Plan[E]) Texts() (texts []string) {
	for _, step := range p.Steps {
		texts = append(texts, step.String())
	}
	return texts
}

// Notef appends a note.
func (p *Plan[E]) Notef(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// Warnf appends a warning.
func (p *Plan[E]) Warnf(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// Announce shows the plan to the user.
func (p *Plan[E]) Announce(ctx context.Context) {
	for _, step := range p.Steps {
		switch {
		case isRoutine(step):
		case isDisruptive(step):
			Warnf(ctx, "%s", step)
		default:
			Infof(ctx, "%s", step)
		}
	}
	for _, warning := range p.Warnings {
		Warnf(ctx, "%s", warning)
	}
	for _, note := range p.Notes {
		Infof(ctx, "%s", note)
	}
}

// maxRepeats is how often a step may report success and still be planned again.
const maxRepeats = 3

// Converge inspects and plans (both in next), applies the first step, and starts over
// until the plan is empty. So the effect of every step is verified, and a write whose
// outcome is unknown is checked before it is repeated.
func Converge[E any](ctx context.Context, env E, next func(context.Context) (Plan[E], error)) error {
	applied := map[string]int{}
	// unanswered names the step whose outcome is unknown.
	unanswered := ""
	for done := false; !done; {
		err := Retry(ctx, Attempt{Repeatable: true, Do: func(ctx context.Context) error {
			plan, err := next(ctx)
			if err != nil {
				return err
			}
			if err := plan.Problems.Err(); err != nil {
				return err
			}
			done = len(plan.Steps) == 0
			if done {
				return nil
			}
			step := plan.Steps[0]
			name := step.String()
			if unanswered != "" && unanswered != name {
				// It took effect, so its failure does not count against the next step.
				applied[unanswered]++
				unanswered = ""
				return nil
			}
			if applied[name] >= maxRepeats {
				if err := allowRepeat(ctx, step); err != nil {
					return fmt.Errorf("could not %s: %w", name, err)
				}
			}
			Statusf(ctx, "%s", name)
			unanswered = ""
			if err := step.Apply(ctx, env); err != nil {
				if ClassOf(err) == Uncertain {
					unanswered = name
				}
				return fmt.Errorf("could not %s: %w", name, err)
			}
			applied[name]++
			return nil
		}})
		if err != nil {
			return err
		}
	}
	return nil
}

// allowRepeat judges a step that has used up its repeats. A wait goes on after a pause,
// which keeps one that returns at once from flooding the server.
func allowRepeat[E any](ctx context.Context, step Step[E]) error {
	if !isWaiting(step) {
		return fmt.Errorf("the server accepted it %d times, to no effect. Look for something else that keeps changing it", maxRepeats)
	}
	if !Sleep(ctx, time.Second) {
		return Ended(ctx)
	}
	return nil
}
