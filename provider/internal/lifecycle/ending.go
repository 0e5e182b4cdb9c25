package lifecycle

import "context"

// An Ending is what an operation on a guest does last, however it went. So the guest
// is not left down by us, its restart group goes on or stops, and state is true.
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
