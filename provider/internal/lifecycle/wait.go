package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	// A wait sleeps a fixed share of the time it has taken so far, so it
	// overshoots the awaited event by at most that share.
	pollShare   = 12
	fastestPoll = 20 * time.Millisecond
	slowestPoll = 800 * time.Millisecond
	// blindLimit is how long a wait goes on when every poll fails.
	blindLimit = 2 * time.Minute
	// quietStart keeps short waits out of the progress display.
	quietStart = time.Second
)

// Awaited describes a wait to the user.
type Awaited struct {
	// What completes the sentence "waiting for ...".
	What string
	// Timeout bounds this wait. Zero leaves only the operation's deadline.
	Timeout time.Duration
	// Remedy says what to do if it does not happen in time.
	Remedy string
	// Every is the least time between polls, for those that cost the server dear.
	Every time.Duration
	// Nudge, if set, cuts a pause short, when there is news that the event may have happened.
	Nudge <-chan struct{}
	// Soon, if set, reports that the event is likely to be near. The polls are then four times as frequent.
	Soon func() bool
}

// Seen is the result of one poll.
type Seen struct {
	// Done ends the wait.
	Done bool
	// State is shown as progress, and quoted if the wait times out.
	State string
}

// Done is the result of a poll that saw the awaited event.
func Done() (Seen, error) { return Seen{Done: true}, nil }

// NotYet is the result of a poll that saw something else.
func NotYet(format string, args ...any) (Seen, error) {
	return Seen{State: fmt.Sprintf(format, args...)}, nil
}

// TimeoutError is a wait that ended without its event.
type TimeoutError struct {
	Awaited
	Waited   time.Duration
	LastSeen string
	// Cause is nil if the wait's own timeout passed.
	Cause error
}

func (e *TimeoutError) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "gave up waiting for %s after %s", e.What, e.Waited.Round(time.Second))
	if e.Cause != nil {
		fmt.Fprintf(&b, ": %v", e.Cause)
	}
	if e.LastSeen != "" {
		fmt.Fprintf(&b, "; last seen: %s", e.LastSeen)
	}
	remedy := e.Remedy
	if remedy == "" {
		remedy = "Run the command again to carry on from here"
	}
	return b.String() + ". " + remedy
}

// Unwrap gives the reason that the context ended, if it did. It never yields a
// class, so that nobody repeats a wait that has already been given up.
func (e *TimeoutError) Unwrap() error {
	if ClassOf(e.Cause) != Permanent {
		return nil
	}
	return e.Cause
}

// TimedOut reports whether err is a wait that ran past its own [Awaited.Timeout].
func TimedOut(err error) bool {
	var timeout *TimeoutError
	return errors.As(err, &timeout) && timeout.Cause == nil
}

// Wait polls at once, then ever more slowly, until poll is done or fails for good.
// A passing failure of poll (see [Class]) is waited through.
func Wait(ctx context.Context, a Awaited, poll func(context.Context) (Seen, error)) error {
	start := time.Now()
	lastAnswer, lastSeen, overdue := start, "", false
	shown := "\x00" // No state is like this, so the first one is always shown.
	giveUp := func(cause error) error {
		return &TimeoutError{Awaited: a, Waited: time.Since(start), LastSeen: lastSeen, Cause: cause}
	}
	for {
		seen, err := poll(ctx)
		switch {
		case err == nil && seen.Done:
			return nil
		case ctx.Err() != nil:
			return giveUp(Ended(ctx))
		case err == nil:
			lastAnswer, lastSeen = time.Now(), seen.State
		case ClassOf(err) == Permanent:
			return err
		case time.Since(lastAnswer) > blindLimit:
			return giveUp(err)
		case lastAnswer.Equal(start):
			lastSeen = err.Error()
		}

		waited := time.Since(start)
		if a.Timeout > 0 && waited >= a.Timeout {
			// One request that is lost can use up the whole time, and says nothing of the event.
			if err == nil || overdue {
				return giveUp(nil)
			}
			overdue = true
		}
		if waited >= quietStart && lastSeen != shown {
			shown = lastSeen
			Statusf(ctx, "%s", strings.TrimSuffix("waiting for "+a.What+": "+lastSeen, ": "))
		}
		pause := max(PollInterval(waited), a.Every)
		if a.Soon != nil && a.Soon() {
			pause = max(pause/4, fastestPoll)
		}
		if a.Timeout > 0 {
			pause = min(pause, a.Timeout-waited)
		}
		if !sleepUntilNudged(ctx, pause, a.Nudge) {
			return giveUp(Ended(ctx))
		}
	}
}

// PollInterval is the pause of a wait that has lasted so long. An answer that
// is younger than this can be shared between waits.
func PollInterval(waited time.Duration) time.Duration {
	return min(max(waited/pollShare, fastestPoll), slowestPoll)
}

// Sleep pauses, and reports whether the context is still live. To wait for an event, use [Wait].
func Sleep(ctx context.Context, d time.Duration) bool { return sleepUntilNudged(ctx, d, nil) }

// sleepUntilNudged sleeps until d has passed or a nudge comes, and reports whether the context is still live.
func sleepUntilNudged(ctx context.Context, d time.Duration, nudge <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-nudge:
		return true
	case <-ctx.Done():
		return false
	}
}
