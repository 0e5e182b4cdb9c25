package guest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestThePauseForTheCleanupGrowsWithTheNodesLoad(t *testing.T) {
	for load, want := range map[float64]time.Duration{0: 2 * time.Second, 1: 2 * time.Second, 4: 6 * time.Second, 100: 15 * time.Second} {
		assert.Equal(t, want, cleanupPause(load), "load %v", load)
	}
}
