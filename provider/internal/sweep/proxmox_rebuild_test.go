package sweep

import (
	"testing"

	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// newClusterWithOrigins adds a newer template, and an image whose system never comes up.
func newClusterWithOrigins(t *testing.T) world {
	c := newCluster(t).(*cluster)
	require.NoError(t, c.AddVM(sim.VMSpec{ID: 9013, Template: true, Config: map[string]string{
		"name": "debian-13", "agent": "1", "scsi0": "cephpool:4", "ide0": "cephpool:cloudinit", "boot": "order=scsi0",
	}}))
	broken := sim.Guest{NoAgent: true, IgnoresACPI: true}
	require.NoError(t, c.AddVolume(sim.VolumeSpec{ID: "nas1:import/broken.qcow2", Size: sim.GiB, Guest: &broken}))
	return c
}

func rebuildScenarios() []scenario {
	rebuilds := props{"rebuild": "auto", "waitFor": "agent", "waitTimeout": "20s", "shutdownTimeout": "15s"}
	withData := props{"disks": props{"scsi1": drive("local-lvm", "1G")}}
	filledFrom := func(image string) program {
		return web(blank, rebuilds, props{"agent": true, "disks": props{"scsi0": props{"storage": "cephpool", "image": "nas1:import/" + image}}})
	}
	return []scenario{{
		name: "Vm rebuild", world: newClusterWithOrigins, starts: "web", allowed: []exception{secondRestart, secondRebuild},
		before: []program{web(debian, rebuilds, withData)}, after: web(debian, rebuilds, withData, props{"clone": props{"name": "debian-13"}}),
		want: []string{
			"web is running on pve1", `web scsi0: \[cephpool raw 4G data of debian-13/scsi0\]`, `web scsi1: \[local-lvm@pve1 raw 1G data of web/scsi1\]`,
		},
	}, {
		name: "Vm rebuild and go back", world: newClusterWithOrigins, starts: "web", startsTwice: true, refusal: "The old disks are back",
		before: []program{filledFrom("base.qcow2")}, after: filledFrom("broken.qcow2"),
		want: []string{"web is running on pve1", `web scsi0: \[cephpool raw 1G data of web/scsi0\]`},
	}}
}
