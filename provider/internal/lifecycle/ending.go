package lifecycle

import "context"

// An Ending is what an operation on a guest does last, however it went. It starts a guest that
// we took down, lets the restart group go on or stops it, and brings state up to date.
type Ending struct {
	// Inspect reads the guest again after a failure, and reports whether there is one to recover.
	Inspect func(ctx context.Context) bool
	// Recover starts a guest that the failed operation has taken down.
	Recover func(ctx context.Context, cause error)
	Turn    *Turn
	// Conclude, if set, comes last and gives the operation its result.
	Conclude func(ctx context.Context, outcome error) error
}

// Run ends an operation whose work has ended with outcome. After a failure it has the short time of a [Cleanup].
func (e Ending) Run(ctx context.Context, outcome error) error {
	if outcome != nil {
		var cancel context.CancelFunc
		ctx, cancel = Cleanup(ctx)
		defer cancel()
		if e.Inspect(ctx) {
			e.Recover(ctx, outcome)
		}
	}
	e.Turn.End(outcome)
	if e.Conclude == nil {
		return outcome
	}
	return e.Conclude(ctx, outcome)
}
