package guest

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestABorrowedVolumeWhoseNameTellsNoOwnerIsNotTheGuestsOwn(t *testing.T) {
	record := Record{
		VMID:     100,
		Volumes:  map[string]string{"scsi0": "san:own", "scsi1": "san:held", "scsi2": "san:existing"},
		Disks:    map[string]string{"scsi1": "105-1a2b3c4d"},
		Existing: map[string]string{"scsi2": "san:existing"},
	}
	assert.Equal(t, []string{"san:own"}, record.OwnVolumes())
}
