package lifecycle

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFreeSlotGoesToTheOldestOperationThatStillWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var slots OldestFirst
		release, err := slots.Acquire(t.Context(), "node", 1)
		require.NoError(t, err)
		contexts := make([]context.Context, 4)
		cancels := make([]context.CancelFunc, 4)
		for i := range contexts {
			contexts[i], cancels[i] = WithDeadline(t.Context(), 0, time.Hour)
			t.Cleanup(cancels[i])
		}
		var served []int
		for _, i := range []int{3, 1, 0, 2} {
			go func() {
				if done, err := slots.Acquire(contexts[i], "node", 1); err == nil {
					served = append(served, i)
					done()
				}
			}()
			synctest.Wait()
		}
		cancels[1]()
		synctest.Wait()
		assert.Empty(t, served)
		release()
		synctest.Wait()
		assert.Equal(t, []int{0, 2, 3}, served)
		assert.Zero(t, slots.taken["node"])
	})
}
