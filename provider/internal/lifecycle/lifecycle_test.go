package lifecycle

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var errBroken = errors.New("broken")

func never(context.Context) (Seen, error) { return NotYet("still copying") }

func TestATimeoutSaysWhatWasAwaitedForHowLongWhatWasSeenAndWhatToDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		err := Wait(t.Context(), Awaited{What: "the copy", Timeout: 90 * time.Second, Remedy: "Look at the storage"}, never)
		assert.EqualError(t, err, "gave up waiting for the copy after 1m30s; last seen: still copying. Look at the storage")
		assert.True(t, TimedOut(err))
	})
}

func TestAWaitOvershootsItsEventOnlySlightly(t *testing.T) {
	for _, event := range []time.Duration{300 * time.Millisecond, 4 * time.Second, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			require.NoError(t, Wait(t.Context(), Awaited{}, func(context.Context) (Seen, error) { return Seen{Done: time.Since(start) >= event}, nil }))
			assert.LessOrEqual(t, time.Since(start)-event, min(event/10, time.Second))
		})
	}
}

func TestAWaitOutlastsFailedPollsButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for outage, survives := range map[time.Duration]bool{time.Minute: true, time.Hour: false} {
			start := time.Now()
			err := Wait(t.Context(), Awaited{}, func(context.Context) (Seen, error) {
				if time.Since(start) < outage {
					return Seen{}, Classify(Unavailable, errBroken)
				}
				return Done()
			})
			assert.Equal(t, survives, err == nil)
			assert.Equal(t, Permanent, ClassOf(err), "nobody repeats a wait that was given up")
		}
	})
}

func TestOnlyADefaultDeadlineYieldsToProgressAndQueues(t *testing.T) {
	for name, c := range map[string]struct {
		user, want time.Duration
		work       func(context.Context)
	}{
		"idle":           {0, 30 * time.Minute, func(context.Context) {}},
		"progress":       {0, 34 * time.Minute, func(ctx context.Context) { time.Sleep(29 * time.Minute); Progress(ctx) }},
		"queue":          {0, 90 * time.Minute, func(ctx context.Context) { defer OffTheClock(ctx)(); time.Sleep(time.Hour) }},
		"user, progress": {10 * time.Minute, 10 * time.Minute, func(ctx context.Context) { time.Sleep(9 * time.Minute); Progress(ctx) }},
		"user, queue":    {10 * time.Minute, 10 * time.Minute, func(ctx context.Context) { defer OffTheClock(ctx)(); time.Sleep(time.Minute) }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				ctx, cancel := WithDeadline(t.Context(), c.user, 30*time.Minute)
				defer cancel()
				c.work(ctx)
				<-ctx.Done()
				assert.Equal(t, c.want, time.Since(start))
				assert.ErrorIs(t, Ended(ctx), context.DeadlineExceeded)
			})
		})
	}
}

func TestCleanupAfterAMissedDeadlineStillHearsAnInterrupt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent, interrupt := context.WithCancel(t.Context())
		ctx, cancel := WithDeadline(parent, time.Second, 0)
		defer cancel()
		<-ctx.Done()
		cleanup, done := Cleanup(ctx)
		defer done()
		time.Sleep(20 * time.Second)
		require.NoError(t, cleanup.Err())
		interrupt()
		start := time.Now()
		<-cleanup.Done()
		assert.Less(t, time.Since(start), 5*time.Second)
	})
}

func TestWhatIsTriedAgainDependsOnTheClassOfTheFailure(t *testing.T) {
	looks := func(happened bool) func(context.Context) (bool, error) {
		return func(context.Context) (bool, error) { return happened, nil }
	}
	for name, c := range map[string]struct {
		class    Class
		attempt  Attempt
		attempts int
		succeeds bool
	}{
		"permanent":               {Permanent, Attempt{Repeatable: true}, 1, false},
		"busy":                    {Busy, Attempt{}, 20, true},
		"unavailable":             {Unavailable, Attempt{}, maxFailures, false},
		"uncertain, with no look": {Uncertain, Attempt{}, 1, false},
		"uncertain, and happened": {Uncertain, Attempt{Happened: looks(true)}, 1, true},
		"uncertain, and did not":  {Uncertain, Attempt{Happened: looks(false)}, maxFailures, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				attempts := 0
				c.attempt.Do = func(context.Context) error {
					attempts++
					if attempts == 20 {
						return nil
					}
					return Classify(c.class, errBroken)
				}
				err := Retry(t.Context(), Attempt{Do: func(ctx context.Context) error { return Retry(ctx, c.attempt) }})
				assert.Equal(t, c.succeeds, err == nil)
				assert.Equal(t, c.attempts, attempts, "an outer retry adds none")
			})
		})
	}
}

type idleStep struct{}

func (idleStep) String() string                        { return "set cores" }
func (idleStep) Apply(context.Context, struct{}) error { return nil }

func TestAStepWithoutEffectEndsTheConvergence(t *testing.T) {
	err := Converge(t.Context(), struct{}{}, func(context.Context) (Plan[struct{}], error) {
		return Plan[struct{}]{Steps: []Step[struct{}]{idleStep{}}}, nil
	})
	assert.ErrorContains(t, err, "could not set cores: the server accepted it 3 times, to no effect")
}

// stubborn is a machine that obeys only some requests.
type stubborn struct {
	power          Power
	obeysShutdown  bool
	droppedStops   int
	shutdown, stop int
}

func (*stubborn) String() string { return "VM 7" }
func (m *stubborn) Power(context.Context) (PowerReading, error) {
	return PowerReading{Power: m.power}, nil
}
func (m *stubborn) Start(context.Context) error { return errBroken }

func (m *stubborn) Shutdown(context.Context, time.Duration) error {
	m.shutdown++
	if m.obeysShutdown {
		m.power = Stopped
	}
	return nil
}

func (m *stubborn) Stop(context.Context) error {
	m.stop++
	if m.stop > m.droppedStops {
		m.power = Stopped
	}
	return nil
}

func TestThePowerLadderClimbsOnlyAsFarAsItMay(t *testing.T) {
	for name, c := range map[string]struct {
		machine        stubborn
		ladder         Ladder
		shutdown, stop int
		fails          bool
	}{
		"already stopped": {stubborn{power: Stopped}, Ladder{time.Minute, true}, 0, 0, false},
		"obedient":        {stubborn{power: Running, obeysShutdown: true}, Ladder{time.Minute, true}, 1, 0, false},
		"deaf":            {stubborn{power: Running}, Ladder{time.Minute, false}, 1, 0, true},
		"deaf, forced":    {stubborn{power: Running}, Ladder{time.Minute, true}, 1, 1, false},
		"dropped stop":    {stubborn{power: Running, droppedStops: 1}, Ladder{Force: true}, 0, 2, false},
		"unstoppable":     {stubborn{power: Running, droppedStops: 99}, Ladder{Force: true}, 0, maxRequests, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				err := PowerOff(t.Context(), &c.machine, c.ladder)
				assert.Equal(t, []any{c.fails, c.shutdown, c.stop}, []any{err != nil, c.machine.shutdown, c.machine.stop})
			})
		})
	}
	assert.NoError(t, PowerOn(t.Context(), &stubborn{power: Running}), "a machine that runs is sent no start")
}

func TestAnAnswerThatOneAskerAbandonedIsAskedAgainForTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shared Shared[int]
		asked := 0
		ask := func(ctx context.Context) (int, error) {
			asked++
			if !Sleep(ctx, time.Minute) {
				return 0, ctx.Err()
			}
			return asked, nil
		}
		hurried, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		go func() { _, _ = shared.Once(hurried, "", ask) }()
		synctest.Wait()
		for range 2 {
			answer, err := shared.Once(t.Context(), "", ask)
			require.NoError(t, err)
			assert.Equal(t, 2, answer)
		}
	})
}

func TestMarkersKeepTheirHash(t *testing.T) {
	assert.Equal(t, "e9dbe1717235ee1d", Hash("urn:pulumi:test::project::virt:proxmox:Vm::vm"))
}
