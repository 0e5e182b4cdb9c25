package lifecycle

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func nobodyDown(context.Context) (*Straggler, error) { return nil, nil }

func TestAMemberWaitsForTheOneThatHasTheTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var groups RestartGroups
		first, start := groups.Turn("key", "etcd"), time.Now()
		require.NoError(t, first.Take(t.Context(), "VM 1", nobodyDown))
		time.AfterFunc(time.Minute, func() { first.End(nil) })
		require.NoError(t, groups.Turn("", "").Take(t.Context(), "VM 3", nobodyDown))
		assert.Zero(t, time.Since(start), "a VM in no group")
		require.NoError(t, groups.Turn("key", "").Take(t.Context(), "VM 2", nobodyDown))
		assert.Equal(t, time.Minute, time.Since(start))
	})
}

func TestAStragglerGetsTheTurnBeforeThoseThatWaitForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			groups RestartGroups
			back   atomic.Bool
		)
		time.AfterFunc(time.Minute, func() {
			turn := groups.Turn("key", "etcd")
			assert.NoError(t, turn.Take(t.Context(), "VM 1", nobodyDown))
			back.Store(true)
			turn.End(nil)
		})
		require.NoError(t, groups.Turn("key", "etcd").Take(t.Context(), "VM 2", func(context.Context) (*Straggler, error) {
			if back.Load() {
				return nil, nil
			}
			return &Straggler{IsBack: func(context.Context) (Seen, error) { return Seen{Done: back.Load()}, nil }}, nil
		}))
		assert.True(t, back.Load())
	})
}

func TestAFailureRecoversTheGuestAndStopsTheRoll(t *testing.T) {
	var groups RestartGroups
	turn, failure := groups.Turn("key", "etcd"), errors.New("no space left")
	require.NoError(t, turn.Take(t.Context(), "VM 1", nobodyDown))
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()

	var recovered error
	err := Ending{
		Inspect: func(ctx context.Context) bool { return ctx.Err() == nil },
		Recover: func(_ context.Context, cause error) { recovered = cause },
		Turn:    turn,
	}.Run(interrupted, failure)
	assert.Equal(t, failure, err)
	assert.Equal(t, failure, recovered)
	assert.ErrorContains(t, groups.Turn("key", "").Take(t.Context(), "VM 2", nobodyDown), `the restart of VM 1 failed, so restart group "etcd"`)
}

func TestTheFailureOfAMemberThatWasNeverDownStopsNothing(t *testing.T) {
	var groups RestartGroups
	groups.Turn("key", "etcd").End(errors.New("bad input"))
	assert.NoError(t, groups.Turn("key", "etcd").Take(t.Context(), "VM 2", nobodyDown))
}

func TestAFailedWaitForAStragglerThatNeedsNoTurnStopsTheRoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var groups RestartGroups
		neverBack := func(context.Context) (Seen, error) { return NotYet("down") }
		turn := groups.Turn("key", "etcd")
		err := turn.Take(t.Context(), "VM 1", func(context.Context) (*Straggler, error) {
			return &Straggler{Awaited: Awaited{Timeout: time.Minute}, IsBack: neverBack, NeedsNoTurn: true}, nil
		})
		require.True(t, TimedOut(err))
		turn.End(err)
		assert.ErrorContains(t, groups.Turn("key", "etcd").Take(t.Context(), "VM 2", nobodyDown), "goes no further")
	})
}

func TestOnlyAMemberThatTakesItsTurnNamesTheGroup(t *testing.T) {
	var groups RestartGroups
	groups.Turn("key", "etcd")
	assert.Equal(t, "key", groups.Turn("key", "").GroupName())
}
