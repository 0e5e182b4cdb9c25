package vm

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

func TestMembersCannotShareAnExistingVolume(t *testing.T) {
	var (
		g        group
		problems input.Problems
	)
	g.Call = &kit.Call{}
	g.Args.VM.Disks = map[string]Disk{"scsi1": {Volume: new("san:0.0.1.scsi-a")}}
	g.checkShared(&problems)
	assert.ErrorContains(t, problems.Err(), "vm.disks.scsi1.volume: would be the same in every member")
}
