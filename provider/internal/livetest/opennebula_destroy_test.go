package livetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

func TestOpenNebulaOneDestroyEndsAVMInAnyStateAndFreesItsDisk(t *testing.T) {
	for name, stage := range map[string]func(w *one, id int){
		"running":      func(*one, int) {},
		"powering off": func(w *one, id int) { w.byHand("vm.action", "poweroff", id) },
		"terminating":  func(w *one, id int) { w.byHand("vm.action", "terminate", id) },
		"powered off":  func(w *one, id int) { w.act(id, "poweroff-hard", onePoweroff) },
		"suspended":    func(w *one, id int) { w.act(id, "suspend", oneSuspended) },
		"stopped":      func(w *one, id int) { w.act(id, "stop", oneStopped) },
		"undeployed":   func(w *one, id int) { w.act(id, "undeploy-hard", oneUndeployed) },
		"done":         func(w *one, id int) { w.act(id, "terminate-hard", oneDone) },
	} {
		t.Run(name, func(t *testing.T) {
			onOpenNebula(t, func(t *testing.T, w *one) {
				w.MustUp(w.withData(nil))
				stage(w, w.id("vm"))
				w.MustUp(pt.Program{"data": w.disk()})
				assert.Empty(t, w.leftovers("vm"))
				assert.Equal(t, oneImageReady, w.imageOf("data").number("STATE"))
			})
		})
	}
}

// Terminating a VM that waits for a host skips the cleanup, which is what copies a persistent disk back.
func TestOpenNebulaAVMThatWaitsForAHostAgainGivesItsDiskBack(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		w.MustUp(w.withData(nil))
		id := w.id("vm")
		w.act(id, "undeploy-hard", oneUndeployed)
		w.byHand("vm.update", id, `SCHED_REQUIREMENTS="ID < 0"`, 1)
		w.act(id, "resume", onePending)
		w.act(id, "hold", oneHold)
		w.byHand("vm.update", id, `SCHED_REQUIREMENTS="ID > -1"`, 1)
		inPlace := w.vm("vm").disk("vdb").text("LN_TARGET") == "NONE"

		w.MustUp(pt.Program{"data": w.disk()})
		vm := w.read("vm.info", id)
		assert.Equal(t, oneDone, vm.state())
		assert.True(t, inPlace || (vm.place().number("SEQ") > 0 && vm.place().number("EETIME") > 0), "the cleanup must run once more")
	})
}

func TestOpenNebulaAVMThatNoHostFitsSaysWhyAndIsDestroyed(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		p := w.booting(pt.Props{"schedRequirements": "ID < 0"})
		vm := p["vm"]
		vm.Timeout = 45 * time.Second
		p["vm"] = vm
		require.ErrorContains(t, w.Up(p).Err(), "Cannot dispatch VM")
		assert.Equal(t, onePending, w.vm("vm").state())
	})
}

func TestOpenNebulaTheRunAfterAKilledCreateTakesUpItsVM(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		w.MustUp(pt.Program{"image": w.image()})
		ended := make(chan error, 1)
		go func() { ended <- w.Up(w.booting(pt.Props{"schedRequirements": "ID < 0"})).Err() }()
		w.await("the VM to be made", func() bool {
			if len(ended) > 0 {
				require.FailNow(t, "the create ended by itself", "%v", <-ended)
			}
			return len(w.leftovers("vm")) > 0
		})
		w.Kill()
		require.Error(t, <-ended)
		require.Nil(t, w.Get("vm"))

		w.up(w.booting(pt.Props{"schedRequirements": "ID > -1"}))
		assert.Equal(t, []oneObject{{"vm", w.id("vm")}}, w.leftovers("vm"))
	})
}
