package proxmox_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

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

func TestASnapshotThatIsDeletedAfterItsListingFailsNoSearchForOrphans(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(blank))
		w.byHand(http.MethodPost, w.path(w.id("vm"), "/snapshot"), "snapname", "first")
		w.cluster.Intercept(func(r sim.Request) sim.Fault {
			if r.Params.Has("snapshot") {
				return sim.Fault{Status: http.StatusInternalServerError, Text: "snapshot 'first' does not exist"}
			}
			return sim.Fault{}
		})
		assert.Empty(t, w.invoke("getOrphanedVolumes", nil)["volumes"])
	})
}

// The server locks the VMID before it starts the worker, and does not undo that if the worker fails to start.
func TestACreateWhoseWorkerDoesNotStartNamesTheLockedVMAtItsDeadline(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.once("POST qemu", sim.Fault{Status: http.StatusInternalServerError, Text: "got no worker upid - start worker failed"}, func() {
			w.byHand(http.MethodPost, "/nodes/pve1/qemu", "vmid", "100")
			require.NoError(t, w.cluster.HoldLock(100, "create", time.Hour))
		})
		w.fails(w.Up(one(blank)), "lock: create", "qm unlock 100")
	})
}
