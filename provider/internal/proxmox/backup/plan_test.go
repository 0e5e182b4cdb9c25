package backup

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

func TestPlan(t *testing.T) {
	const volume = "nas1:backup/vzdump-qemu-100-2026_01_31-02_00_00.vma.zst"
	running := func(config cluster.Config) *cluster.Guest {
		return &cluster.Guest{Kind: cluster.QEMU, VMID: 100, Live: config, Status: cluster.Status{Power: lifecycle.Running}}
	}
	taken := cluster.Backup{ID: volume, Shared: true, Protected: true}
	for name, c := range map[string]struct {
		in      planInput
		spec    Spec
		steps   []string
		problem string
	}{
		"new":       {in: planInput{vm: running(nil)}, steps: []string{"take a backup of VM 100 to nas1"}},
		"container": {in: planInput{vm: &cluster.Guest{Kind: cluster.LXC, VMID: 100}}, steps: []string{"take a backup of container 100 to nas1"}},
		"locked, with a restart": {
			in: planInput{vm: running(cluster.Config{"lock": "migrate"})}, spec: Spec{Mode: "stop"},
			steps: []string{"wait for the guest's migrate lock to clear", "take a backup of VM 100 to nas1, which restarts the guest (mode: stop)"},
		},
		"hibernated": {in: planInput{vm: running(cluster.Config{"lock": "suspended"})}, problem: "Resume it first"},
		"holder":     {in: planInput{vm: running(cluster.Config{"description": cluster.HolderNotePrefix + "{}"})}, problem: "only holds a standalone Disk"},
		"unfinished, so the marker goes last": {
			in: planInput{found: &Seen{Backup: taken, marked: true}}, spec: Spec{Protected: new(false)},
			steps: []string{"lift the protection of " + volume, "set the notes of " + volume},
		},
		"somebody else's notes": {in: planInput{found: &Seen{Backup: taken, Notes: "ask Bob"}}, spec: Spec{Protected: new(true)}},
	} {
		t.Run(name, func(t *testing.T) {
			c.in.record = &Record{VMID: 100, Storage: "nas1"}
			p := c.in.plan(c.spec)
			if c.problem != "" {
				assert.ErrorContains(t, p.Problems.Err(), c.problem)
				return
			}
			assert.Empty(t, p.Problems)
			assert.Equal(t, c.steps, p.Texts())
		})
	}
}
