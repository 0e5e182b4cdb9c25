package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// Default deadlines of whole operations.
const (
	DefaultWriteDeadline  = 30 * time.Minute
	DefaultDeleteDeadline = 10 * time.Minute
	DefaultReadDeadline   = 5 * time.Minute
)

const (
	// progressGrace is how long work may go on after its last sign of progress
	// once a default deadline has passed.
	progressGrace = 5 * time.Minute
	// After Ctrl-C, which must return within 5 s, one cleanup gets interruptGrace
	// and all those of an operation get interruptBudget.
	interruptGrace  = 3 * time.Second
	interruptBudget = 4 * time.Second
	// cleanupGrace bounds the tidying after a failure or a missed deadline.
	cleanupGrace = time.Minute
)

// DeadlineError is the cause of a context that [WithDeadline] ended.
type DeadlineError struct {
	Limit time.Duration
}

func (e *DeadlineError) Error() string {
	return fmt.Sprintf("the operation's deadline of %s passed (the customTimeouts option sets it)", e.Limit)
}

// Is makes the error match [context.DeadlineExceeded].
func (*DeadlineError) Is(target error) bool { return target == context.DeadlineExceeded }

type deadlineKey struct{}

// operation is the clock of one Create, Read, Update or Delete.
type operation struct {
	// interrupted ends on Ctrl-C only, so that cleanup after a missed deadline can still be interrupted.
	interrupted context.Context
	// lastMoment is when all cleanup ends. Its first call, after an interrupt, fixes it.
	lastMoment func() time.Time
	fixed      bool
	// rank is lower for an operation that began earlier.
	rank int64

	mu    sync.Mutex
	timer *time.Timer
	due   time.Time
}

// operations counts those that have begun.
var operations atomic.Int64

func rankOf(ctx context.Context) int64 {
	if op, _ := ctx.Value(deadlineKey{}).(*operation); op != nil {
		return op.rank
	}
	return 0
}

// WithDeadline bounds an operation by the user's limit or, if that is zero, by the
// fallback. Only the fallback yields to [Progress] and [OffTheClock].
func WithDeadline(ctx context.Context, user, fallback time.Duration) (context.Context, context.CancelFunc) {
	limit := fallback
	if user > 0 {
		limit = user
	}
	op := &operation{interrupted: ctx, fixed: user > 0, rank: operations.Add(1), due: time.Now().Add(limit)}
	op.lastMoment = sync.OnceValue(func() time.Time { return time.Now().Add(interruptBudget) })
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, deadlineKey{}, op))
	op.timer = time.AfterFunc(limit, func() { cancel(&DeadlineError{Limit: limit}) })
	return ctx, func() {
		op.timer.Stop()
		cancel(context.Canceled)
	}
}

func flexibleOperation(ctx context.Context) *operation {
	if op, _ := ctx.Value(deadlineKey{}).(*operation); op != nil && !op.fixed {
		return op
	}
	return nil
}

// Progress notes that long work, such as a copy, has advanced.
func Progress(ctx context.Context) { allow(ctx, progressGrace) }

// allow moves a default deadline, if need be, so that at least d is left.
func allow(ctx context.Context, d time.Duration) {
	op := flexibleOperation(ctx)
	if op == nil {
		return
	}
	op.mu.Lock()
	defer op.mu.Unlock()
	if due := time.Now().Add(d); due.After(op.due) {
		op.due = due
		if op.timer.Stop() {
			op.timer.Reset(d)
		}
	}
}

// OffTheClock stops a default deadline until resume is called. It is for time spent
// queueing behind other operations, each of which has a deadline of its own.
func OffTheClock(ctx context.Context) (resume func()) {
	op := flexibleOperation(ctx)
	if op == nil || !op.timer.Stop() {
		return func() {}
	}
	since := time.Now()
	return func() {
		op.mu.Lock()
		defer op.mu.Unlock()
		op.due = op.due.Add(time.Since(since))
		op.timer.Reset(time.Until(op.due))
	}
}

// Cleanup returns a context for tidying up after ctx failed, timed out or was
// interrupted. It is short, and ends within three seconds of an interrupt.
// A nested call adds no time, and a later one gets what is left of four.
func Cleanup(ctx context.Context) (context.Context, context.CancelFunc) {
	if ctx.Value(cleanupKey{}) != nil {
		return context.WithCancel(ctx)
	}
	interrupted := ctx
	grace := func() time.Duration { return interruptGrace }
	if op, _ := ctx.Value(deadlineKey{}).(*operation); op != nil {
		interrupted = op.interrupted
		grace = func() time.Duration { return min(interruptGrace, time.Until(op.lastMoment())) }
	}
	detached := context.WithValue(context.WithoutCancel(ctx), cleanupKey{}, true)
	detached, cancel := context.WithTimeout(detached, cleanupGrace)
	stop := context.AfterFunc(interrupted, func() {
		select {
		case <-time.After(grace()):
			cancel()
		case <-detached.Done():
		}
	})
	return detached, func() {
		stop()
		cancel()
	}
}

type cleanupKey struct{}

// ErrInterrupted is how a cancelled operation ends.
var ErrInterrupted = fmt.Errorf("interrupted: %w", context.Canceled)

// Ended says why ctx is over, in the user's words, or returns nil.
func Ended(ctx context.Context) error {
	cause := context.Cause(ctx)
	if errors.Is(cause, context.Canceled) {
		return ErrInterrupted
	}
	return cause
}
