package proxmox_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestASkippedSnapshotStandsForNothing(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		skipping := props{"skipIfMissing": true}
		p := program{"base": snapshotOf(bystander, skipping)}
		assert.Empty(t, w.Preview(p).Warnings)
		assert.Empty(t, w.writes(func() { assert.Contains(t, w.up(p).Said(), "take no snapshot") }))
		assert.Empty(t, w.Output("base", "takenAt"))
		w.fails(w.Up(program{"base": snapshotOf(bystander)}), "there is no VM 200")

		w.addBystander()
		w.byHand(http.MethodPost, w.path(bystander, "/snapshot"), "snapname", "base")
		assert.Empty(t, w.writes(func() {
			w.up(program{"base": snapshotOf(bystander, skipping, props{"description": "edited"})})
			w.destroy()
		}), "a later snapshot of that name is not ours")
	})
}

func TestASkippedSnapshotIsTakenOnceItMayNotBeSkipped(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(program{"base": snapshotOf(bystander, props{"skipIfMissing": true})})
		w.addBystander()
		w.up(program{"base": snapshotOf(bystander)})
		assert.Equal(t, []string{"base"}, w.guest(bystander).Snapshots)
		w.destroy()
		assert.Empty(t, w.guest(bystander).Snapshots)
	})
}

func TestASnapshotIsNotSkippedBecauseItsVMCannotBeRead(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.addBystander()
		require.NoError(t, w.cluster.SetNodeDown("pve1", true))
		require.Error(t, w.Up(program{"base": snapshotOf(bystander, props{"skipIfMissing": true})}).Err())
		assert.Empty(t, w.Names())
	})
}
