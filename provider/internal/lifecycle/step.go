package lifecycle

import (
	"context"
	"fmt"
)

// A Step is one change to a server. It is plain data; E is what it needs in order to run.
type Step[E any] interface {
	// String says what the step does, in plain words: "move scsi1 from cephpool to nas1 (live, 40G)".
	// It must not quote secrets.
	fmt.Stringer
	Apply(ctx context.Context, env E) error
}

// Disruptive marks a [Step] that interrupts the guest or deletes data.
// Preview shows such a step as a warning.
type Disruptive interface {
	Disruptive() bool
}

// Routine marks a [Step] of our own bookkeeping, which preview leaves out.
type Routine interface {
	Routine() bool
}

// Waiting marks a [Step] that only waits for somebody else's work. It may be planned
// any number of times, as when one backup follows another, until the deadline.
type Waiting interface {
	Waiting() bool
}

// isWaiting reports whether a step only waits.
func isWaiting[E any](step Step[E]) bool {
	w, ok := step.(Waiting)
	return ok && w.Waiting()
}

// An Action is a step whose work is a function. It is for the steps that no other code needs to look into.
type Action[E any] struct {
	// What is the step's text.
	What string
	// Do does the work. All that it needs comes from env, or from what was planned.
	Do func(ctx context.Context, env E) error
	// Disrupts, Hidden and OnlyWaits make the step [Disruptive], [Routine] and [Waiting].
	Disrupts, Hidden, OnlyWaits bool
}

// String returns the step's text.
func (a Action[E]) String() string { return a.What }

// Apply does the work.
func (a Action[E]) Apply(ctx context.Context, env E) error { return a.Do(ctx, env) }

// Disruptive implements [Disruptive].
func (a Action[E]) Disruptive() bool { return a.Disrupts }

// Routine implements [Routine].
func (a Action[E]) Routine() bool { return a.Hidden }

// Waiting implements [Waiting].
func (a Action[E]) Waiting() bool { return a.OnlyWaits }

// Wrap returns a step that reads like the given one in a preview, and runs through do.
// That lets a plan have steps which need only a part of its environment.
func Wrap[E, Inner any](step Step[Inner], do func(ctx context.Context, env E) error) Step[E] {
	return Action[E]{What: step.String(), Do: do, Disrupts: isDisruptive(step), Hidden: isRoutine(step), OnlyWaits: isWaiting(step)}
}

func isDisruptive[E any](step Step[E]) bool {
	d, ok := step.(Disruptive)
	return ok && d.Disruptive()
}

func isRoutine[E any](step Step[E]) bool {
	r, ok := step.(Routine)
	return ok && r.Routine()
}
