package cluster

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestADescriptionAtTheLimitLeavesRoomForTheMarker(t *testing.T) {
	marked := MarkedDescription(strings.Repeat("x", maxDescription), "e9dbe1717235ee1d-100", nil)
	assert.Equal(t, "pulumi-virt: unfinished create e9dbe1717235ee1d-100", marked)
}
