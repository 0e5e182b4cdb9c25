package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Power is the state of a machine, as far as the power ladder cares.
type Power string

// The first three are also the values of a Vm's status output.
const (
	Running Power = "running"
	Stopped Power = "stopped"
	Paused  Power = "paused"
	// Changing is any state on the way between the others.
	Changing Power = "changing"
)

// PowerReading is the state of a machine at one moment.
type PowerReading struct {
	Power Power
	// Detail is the platform's own name for the state.
	Detail string
	// Setback is set once the platform is known to have given up on the last request.
	Setback error
}

// A Machine is what the power ladder drives. Each request may return as soon as
// the platform has accepted it: the ladder believes only what Power says.
type Machine interface {
	fmt.Stringer
	Power(ctx context.Context) (PowerReading, error)
	// Start boots or resumes the machine.
	Start(ctx context.Context) error
	// Shutdown asks the guest, which has the given time. A guest that does not
	// obey is no error; the next reading shows it.
	Shutdown(ctx context.Context, grace time.Duration) error
	// Stop pulls the plug.
	Stop(ctx context.Context) error
}

// Ladder says which rungs [PowerOff] may use.
type Ladder struct {
	// Grace is how long the guest gets to shut down. With zero it is not asked.
	Grace time.Duration
	// Force allows pulling the plug.
	Force bool
}

const (
	// maxRequests bounds how often a start or a stop that fell through is sent.
	maxRequests = 3
	// requestPatience is how long an accepted request may leave no trace before it counts as dropped.
	requestPatience = 45 * time.Second
	// AskAgainAfter is how long a guest that may have missed the power button gets, before it is asked again.
	AskAgainAfter = 10 * time.Second
)

// PowerOff brings a machine to Stopped: it asks the guest, then pulls the plug if it may.
func PowerOff(ctx context.Context, m Machine, ladder Ladder) error {
	if ladder.Grace > 0 || !ladder.Force {
		stopped, err := shutDown(ctx, m, ladder.Grace)
		if stopped || err != nil {
			return err
		}
		if !ladder.Force {
			return ErrStillRunning(m, ladder.Grace)
		}
		Warnf(ctx, "%s did not shut down within %s; pulling the plug", m, ladder.Grace)
	}
	return insist(ctx, m, Stopped, m.Stop)
}

// ErrGuestRefused is matched by the failure of a shutdown that the guest ignored.
var ErrGuestRefused = errors.New("did not shut down")

// ErrStillRunning is the failure of a shutdown that the guest ignored. It matches [ErrGuestRefused].
func ErrStillRunning(m fmt.Stringer, grace time.Duration) error {
	return fmt.Errorf("%s %w within %s and is still running. Shut it down from inside, "+
		"raise shutdownTimeout, or set forceStop: true to allow pulling the plug", m, ErrGuestRefused, grace)
}

// PowerOn brings a machine to Running. It sends nothing to one that runs or is on its way.
func PowerOn(ctx context.Context, m Machine) error {
	return insist(ctx, m, Running, m.Start)
}

// shutDown asks the guest, and again whenever the platform gives up waiting before the guest's time is over.
func shutDown(ctx context.Context, m Machine, grace time.Duration) (stopped bool, err error) {
	allow(ctx, grace+progressGrace) // The guest's time is the user's choice, and there is work to do after it.
	for {
		stopped, took, err := askToShutDown(ctx, m, grace)
		grace -= took
		// A request that falls through at once has met a fault of the host, and the next would too.
		if stopped || err != nil || took < AskAgainAfter || grace < time.Second {
			return stopped, err
		}
	}
}

// askToShutDown sends one request, and waits until it has had its effect, has fallen through or is out of time.
func askToShutDown(ctx context.Context, m Machine, grace time.Duration) (stopped bool, took time.Duration, err error) {
	var asked time.Time
	err = Retry(ctx, Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		now, err := awaitSteady(ctx, m)
		stopped = now.Power == Stopped
		if stopped || err != nil {
			return err
		}
		asked = time.Now()
		return m.Shutdown(ctx, grace)
	}})
	if stopped || err != nil {
		return stopped, 0, err
	}
	awaited := Awaited{What: m.String() + " to shut down", Timeout: max(grace-time.Since(asked), time.Nanosecond)}
	err = Wait(ctx, awaited, func(ctx context.Context) (Seen, error) {
		now, err := m.Power(ctx)
		stopped = now.Power == Stopped
		return Seen{Done: stopped || now.Setback != nil, State: now.Detail}, err
	})
	if TimedOut(err) {
		err = nil
	}
	return stopped, time.Since(asked), err
}

// awaitSteady waits until the machine is not on its way somewhere.
func awaitSteady(ctx context.Context, m Machine) (now PowerReading, err error) {
	err = Wait(ctx, Awaited{What: m.String() + " to settle"}, func(ctx context.Context) (Seen, error) {
		now, err = m.Power(ctx)
		return Seen{Done: now.Power != Changing, State: now.Detail}, err
	})
	return now, err
}

// insist sends request until the machine is seen in the wanted state.
func insist(ctx context.Context, m Machine, want Power, request func(context.Context) error) error {
	var now PowerReading
	for range maxRequests {
		err := Retry(ctx, Attempt{Repeatable: true, Do: func(ctx context.Context) (err error) {
			// A stop may cut a shutdown short; a start must never race another.
			if want == Stopped {
				now, err = m.Power(ctx)
			} else {
				now, err = awaitSteady(ctx, m)
			}
			if err != nil || now.Power == want {
				return err
			}
			return request(ctx)
		}})
		if err != nil || now.Power == want {
			return err
		}
		lastSign := time.Now()
		err = Wait(ctx, Awaited{What: fmt.Sprintf("%s to be %s", m, want)}, func(ctx context.Context) (_ Seen, err error) {
			now, err = m.Power(ctx)
			if now.Power == Changing {
				lastSign = time.Now()
			}
			done := now.Power == want || now.Setback != nil || time.Since(lastSign) > requestPatience
			return Seen{Done: done, State: now.Detail}, err
		})
		if err != nil || now.Power == want {
			return err
		}
	}
	if now.Setback != nil {
		return Classify(Permanent, fmt.Errorf("%s is not %s after %d requests: %w", m, want, maxRequests, now.Setback))
	}
	return fmt.Errorf("%s is not %s after %d requests; last seen: %s. Look at its host, then run the command again",
		m, want, maxRequests, now.Detail)
}
