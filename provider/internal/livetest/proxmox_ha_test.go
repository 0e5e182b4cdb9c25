package livetest

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// managed is the inputs of a VM that the HA manager keeps on the test's node, and never tries to start twice.
func (w *pve) managed() pt.Props {
	w.needs(w.ha, "HA")
	return pt.Props{"ha": pt.Props{"nodes": []string{w.node + ":2"}, "strict": true, "maxRestart": 0, "maxRelocate": 0}}
}

// awaitHA waits for the manager's own view of the VM.
func (w *pve) awaitHA(state string) {
	w.t.Helper()
	w.await("the HA state "+state, func() bool {
		ha, _ := w.status("vm")["ha"].(map[string]any)
		return ha["state"] == state
	})
}

func TestProxmoxAnHAVMIsRestartedStoppedAndReleased(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(w.booting(w.managed()))
		w.awaitHA("started")
		w.upWithRestarts(1, "vm", w.booting(w.managed(), pt.Props{"cores": 2}))

		// This change takes a shutdown and a start of ours, between which the manager must not start the VM.
		cold := overlaid(pt.Props{"cores": 2}, pt.Props{"tpm": pt.Props{"storage": w.storage}})
		w.upWithRestarts(1, "vm", w.booting(w.managed(), cold))
		w.awaitHA("started")
		cold = overlaid(cold, pt.Props{"tpm": pt.Props{"storage": w.secondStorage}})
		w.upWithRestarts(1, "vm", w.booting(w.managed(), cold))

		w.awaitHA("started")
		w.awaitBoot("vm")
		starts := w.startTasks(w.id("vm"))
		w.up(w.booting(w.managed(), cold, pt.Props{"powerState": "stopped"}))
		w.awaitHA("stopped")
		assert.Equal(t, "stopped", w.status("vm")["status"])
		assert.ElementsMatch(t, starts, w.startTasks(w.id("vm")))

		w.up(w.booting(w.managed(), cold, pt.Props{"powerState": "running"}))
		w.upWithRestarts(0, "vm", w.booting(cold))
		assert.NotContains(t, fmt.Sprint(w.list("/cluster/ha/resources")), fmt.Sprint("vm:", w.id("vm")))
	})
}

func TestProxmoxAnHAVMIsBroughtOutOfTheErrorState(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		inputs := overlaid(w.managed(), pt.Props{"powerState": "stopped", "cloudInit": pt.Props{"hostname": "a", "storage": w.fileStorage}})
		w.up(w.booting(inputs))
		w.awaitHA("stopped")

		// A VM cannot start while its ISO is missing.
		seed := pveVolumeOf(w.config("vm").text("ide2"))
		require.NoError(t, w.call(http.MethodDelete, fmt.Sprintf("/nodes/%s/storage/%s/content/%s", w.node, w.fileStorage, url.PathEscape(seed))))
		w.byHand(http.MethodPost, w.id("vm"), "/status/start")
		w.awaitHA("error")

		w.up(w.booting(inputs, pt.Props{"powerState": "running", "cloudInit": pt.Props{"hostname": "b"}}))
		assert.Equal(t, "running", w.status("vm")["status"])
		w.awaitHA("started")
	})
}

// The manager drops a request that it gets while it is still adding the VM.
func TestProxmoxAVMThatHasJustJoinedHAIsAskedToShutDown(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		managed := overlaid(w.managed(), pt.Props{"forceStop": true, "shutdownTimeout": "2m"})
		w.up(w.booting())
		w.awaitBoot("vm")
		w.MustUp(w.booting(managed))
		w.up(w.booting(managed, pt.Props{"powerState": "stopped"}))
		assert.Equal(t, "stopped", w.status("vm")["status"])
		assert.NotContains(t, strings.Join(w.fence.written(), "\n"), "/status/stop")
	})
}
