package proxmox_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// importWithoutUUID imports VM 100, which has no NIC either. A vmgenid of 1 is a random one, and 0 is none.
func (w *world) importWithoutUUID(vmgenid string) error {
	require.NoError(w.t, w.cluster.AddVM(sim.VMSpec{ID: 100, Config: pairs("name", "studio", "scsi0", "local-lvm:1", "vmgenid", vmgenid)}))
	w.setByHand(100, "delete", "smbios1")
	_, err := w.Import("vm", vmToken, "100")
	return err
}

func TestAVMWithNoUUIDAndNoNICIsKnownByItsGenerationID(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		require.NoError(t, w.importWithoutUUID("1"))
		w.up(one(props{"cores": 2}))
		w.up(one(props{"cores": 4}))
		assert.Equal(t, "4", w.vm("vm").Config["cores"])
		w.end(one(props{"cores": 4}))
	})
}

func TestANewGenerationIDAloneIsNeitherOursNorGone(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		require.NoError(t, w.importWithoutUUID("1"))
		w.byHand(http.MethodPost, w.path(100, "/snapshot"), "snapname", "before")
		w.byHand(http.MethodPost, w.path(100, "/snapshot/before/rollback"))
		w.refused(one(props{"cores": 2}), "cannot tell whether")
		w.fails(w.Refresh(), "give it a UUID")
		assert.Empty(t, w.writes(func() { w.fails(w.Destroy(), "cannot tell whether") }))
	})
}

func TestAVMWithNothingToKnowItByIsNotImported(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		assert.ErrorContains(t, w.importWithoutUUID("0"), "Give it a UUID")
		assert.Empty(t, w.Names())
	})
}

func TestAVMWithNoUUIDIsStillKnownWhenItsLastNICIsDropped(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		require.NoError(t, w.importWithoutUUID("1"))
		w.up(one(props{"nics": props{"net0": props{"bridge": "vmbr0"}}}))
		w.up(one(props{"cores": 2}))
		assert.NotContains(t, w.vm("vm").Config, "net0")
		w.end(one(props{"cores": 2}))
	})
}
