package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Class says what a failure means for trying again. A platform's client sets it once.
type Class int

// The classes.
const (
	// Permanent failures are not tried again. It is the class of any plain error.
	Permanent Class = iota
	// Busy means that the server refused because of other work, such as a lock.
	// It is tried again until the deadline.
	Busy
	// Unavailable means that the request had no effect, for a reason that may pass.
	// It is tried again a few times.
	Unavailable
	// Uncertain means that a write may or may not have taken effect.
	// It is tried again a few times, and only after the server has been asked what happened.
	Uncertain
)

// maxFailures bounds the attempts that end Unavailable or Uncertain: about 4 s of pauses.
const maxFailures = 5

// maxLateWritePause bounds the extra pause after a write that went unanswered for long.
const maxLateWritePause = 30 * time.Second

type classified struct {
	error
	class Class
}

func (c classified) Unwrap() error { return c.error }

// Classify gives err a class, replacing any that it had.
func Classify(class Class, err error) error {
	if err == nil {
		return nil
	}
	return classified{err, class}
}

// ClassOf returns the class of err.
func ClassOf(err error) Class {
	var c classified
	if errors.As(err, &c) {
		return c.class
	}
	return Permanent
}

// An Attempt is work that [Retry] may repeat.
type Attempt struct {
	// Do does the work.
	Do func(context.Context) error
	// Happened looks at the server after an Uncertain failure. Without it such a
	// failure is returned as it is, unless the attempt is Repeatable.
	Happened func(context.Context) (bool, error)
	// Repeatable marks a read, or work that first reads the server's state.
	Repeatable bool
}

// Retry is the one retry policy. The error of an attempt that was given up keeps
// its class, so a wait around it can go on, but no outer Retry repeats it.
func Retry(ctx context.Context, a Attempt) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = 250 * time.Millisecond
	pauses.Multiplier = 2
	pauses.MaxInterval = 4 * time.Second
	start := time.Now()
	failures := 0
	for {
		began := time.Now()
		err := a.Do(ctx)
		class := ClassOf(err)
		if class == Permanent || errors.As(err, new(exhausted)) {
			return err
		}
		if class == Uncertain && a.Happened == nil && !a.Repeatable {
			return err
		}
		if class != Busy {
			failures++
		}
		if ctx.Err() == nil && failures < maxFailures {
			Statusf(ctx, "trying again: %v", err)
		}
		pause := pauses.NextBackOff()
		if class == Uncertain {
			// A server that is held up may still have the write in its queue, and would serve it after its repeat.
			pause = max(pause, min(time.Since(began)/2, maxLateWritePause))
		}
		if (failures < maxFailures || a.Happened != nil) && !Sleep(ctx, pause) {
			return Classify(Permanent, fmt.Errorf("%w after trying for %s; the last attempt ended: %w",
				Ended(ctx), time.Since(start).Round(time.Second), err))
		}
		if class == Uncertain && a.Happened != nil {
			happened, askErr := a.Happened(ctx)
			if askErr != nil {
				return exhausted{fmt.Errorf("%w; and could not find out whether it took effect: %w", err, askErr)}
			}
			if happened {
				return nil
			}
		}
		if failures >= maxFailures {
			return exhausted{err}
		}
	}
}

type exhausted struct{ error }

func (e exhausted) Unwrap() error { return e.error }
