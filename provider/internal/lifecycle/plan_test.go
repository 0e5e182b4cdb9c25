package lifecycle

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

type lockWait struct{}

func (lockWait) String() string                        { return "wait for the backup lock" }
func (lockWait) Waiting() bool                         { return true }
func (lockWait) Apply(context.Context, struct{}) error { return nil }

func TestAStepThatOnlyWaitsMayComeAnyNumberOfTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locks := 10
		err := Converge(t.Context(), struct{}{}, func(context.Context) (plan Plan[struct{}], _ error) {
			if locks > 0 {
				plan.Add(lockWait{})
				locks--
			}
			return plan, nil
		})
		assert.NoError(t, err)
		assert.Zero(t, locks)
	})
}

func TestAWaitThatKeepsComingBackEndsAtTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := WithDeadline(t.Context(), time.Minute, 0)
		defer cancel()
		err := Converge(ctx, struct{}{}, func(context.Context) (Plan[struct{}], error) {
			return Plan[struct{}]{Steps: []Step[struct{}]{lockWait{}}}, nil
		})
		assert.ErrorContains(t, err, "wait for the backup lock")
		assert.ErrorContains(t, err, "deadline of 1m0s passed")
	})
}
