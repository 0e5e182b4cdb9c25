package proxmox_test

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestASnapshotThatIsDeletedAfterItsListingFailsNothing(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := program{
			"other": vm(blank),
			"first": {Type: "virt:proxmox:Snapshot", Inputs: props{"vmId": pt.Ref{Resource: "other", Output: "vmId"}}},
			"vm":    vm(blank, disks(props{"scsi1": props{"storage": "cephpool", "size": "1G"}})),
		}
		w.up(p)
		var asked atomic.Bool
		w.cluster.Intercept(func(r sim.Request) sim.Fault {
			if r.Params.Has("snapshot") && asked.CompareAndSwap(false, true) {
				return sim.Fault{Status: http.StatusInternalServerError, Text: "snapshot 'first' does not exist"}
			}
			return sim.Fault{}
		})
		delete(p, "vm")
		require.NoError(t, w.Up(p).Err())
		assert.True(t, asked.Load())
		w.end(p)
	})
}
