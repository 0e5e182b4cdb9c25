package livetest

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// The log has the time of each restart. One that takes over 30 s has got ahead of the node's cleanup.
func TestProxmoxRestartsForMemoryAreTimed(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(w.booting())
		for i := range 3 {
			w.awaitBoot("vm")
			memory, began := 96+32*i, time.Now()
			w.MustUp(w.booting(pt.Props{"memory": fmt.Sprintf("%dM", memory)}))
			took := time.Since(began)
			t.Logf("the restart took %.1f s, at a load average of %v", took.Seconds(), w.object("/nodes/" + w.node + "/status")["loadavg"])
			assert.Equal(t, memory<<20, w.status("vm").number("maxmem"))
			assert.Empty(t, w.pending("vm"))
			assert.NotContains(t, w.config("vm"), "description")
		}
	})
}

func TestProxmoxAGuestThatMissesTheFirstRequestIsAskedAgain(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(w.booting())
		w.byHand(http.MethodPost, w.id("vm"), "/status/reset")
		w.MustUp(w.booting(pt.Props{"powerState": "stopped"}))
		assert.Equal(t, "stopped", w.status("vm")["status"])
	})
}

func TestProxmoxAVMIsNotTakenDownForMoreThanItsNodeHas(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(w.booting())
		pid := w.status("vm")["pid"]
		for says, change := range map[string]pt.Props{
			"starts none with more than": {"cores": 1024, "sockets": 4},
			"in all":                     {"memory": "60T"},
			"memory hotplug needs numa":  {"memory": "1G", "hotplug": []string{"memory"}},
		} {
			assert.ErrorContains(t, w.Preview(w.booting(change)).Err(), says)
			assert.ErrorContains(t, w.Up(w.booting(change)).Err(), says)
		}
		assert.Equal(t, pid, w.status("vm")["pid"])
		assert.Empty(t, w.pending("vm"))
	})
}

func TestProxmoxChangesThatAVMWillNotStartWithAreTakenBack(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(w.booting())
		w.awaitBoot("vm")
		w.byHand(http.MethodPut, w.id("vm"), "/config", "keyboard", "de")
		wanted := overlaid(pt.Props{"memory": "96M", "forceStop": true, "shutdownTimeout": "5s"}, pveDisk("sata0", pt.Props{"storage": w.storage, "size": "4M"}))
		bad := w.booting(wanted, pt.Props{"machine": "pc-i440fx-99.0"})
		err := w.Up(bad).Err()
		require.ErrorContains(t, err, "is too old to run machine type")
		require.ErrorContains(t, err, "runs again without our changes to machine, memory, sata0")
		t.Log(err)
		config := w.config("vm")
		assert.Equal(t, "running", w.status("vm")["qmpstatus"])
		assert.Equal(t, []string{"64", "de"}, []string{config.text("memory"), config.text("keyboard")})
		for _, key := range []string{"machine", "sata0", "tags", "description"} {
			assert.NotContains(t, config, key)
		}
		assert.Subset(t, w.Preview(bad).Paths("vm"), []string{"machine", "memory"})

		kept := w.Output("vm", "keptVolumes.sata0")
		w.upWithRestarts(1, "vm", w.booting(wanted))
		assert.Equal(t, kept, w.Output("vm", "volumes.sata0"))
	})
}
