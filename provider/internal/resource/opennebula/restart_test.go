package opennebula_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

// bootsOnlyWith fails every start of a VM that has more memory.
func (w *world) bootsOnlyWith(id, memoryMiB int) {
	w.cloud.Intercept(func(r sim.Request) sim.Fault {
		if vm, _ := w.cloud.VM(id); calls("resume")(r) && vm.MemoryMiB > memoryMiB {
			w.cloud.FailNext(sim.StepBoot, "Cannot allocate memory")
		}
		return sim.Fault{}
	})
}

func TestAResizeThatAVMWillNotStartWithIsTakenBack(t *testing.T) {
	for name, killedFirst := range map[string]bool{"in the same run": false, "after a kill": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(t *testing.T, w *world) {
				w.settle(web("memory", "1G", "vcpu", 2))
				before, bad := w.vm("web"), web("memory", "8G")
				if killedFirst {
					w.killAt(bad, calls("resume"))
				}
				w.bootsOnlyWith(before.ID, 4096)
				err := w.Up(bad).Err()
				require.ErrorContains(t, err, "Cannot allocate memory")
				require.ErrorContains(t, err, "runs again without our changes to memory, vcpu")
				now := w.vm("web")
				assert.Equal(t, []any{"RUNNING", 1024, 2}, []any{now.State, now.MemoryMiB, now.VCPU})
				assert.NotContains(t, now.UserTemplate, "PULUMI_VIRT_RESTARTING")
				assert.NotContains(t, now.UserTemplate, "PULUMI_VIRT_FALLBACK")
				assert.ElementsMatch(t, []string{"memory", "vcpu"}, w.Preview(bad).Paths("web"))

				w.settle(web("memory", "2G"))
				assert.Equal(t, []int{2048, 1}, []int{w.vm("web").MemoryMiB, w.vm("web").VCPU})
			})
		})
	}
}

func TestAGuestIsAskedAgainWhenItsHostGivesUpBeforeTheTimeout(t *testing.T) {
	simulate(t, sim.Options{Version: "5.12.0.3", Speed: 10}, func(t *testing.T, w *world) {
		w.settle(web())
		w.cloud.SetGuest("*", sim.Guest{IgnoresACPI: true})
		var asked atomic.Int32
		w.cloud.Intercept(func(r sim.Request) sim.Fault {
			if calls("poweroff")(r) && asked.Add(1) == 1 {
				time.AfterFunc(10*time.Second, func() { w.cloud.SetGuest("*", sim.Guest{}) })
			}
			return sim.Fault{}
		})
		w.settle(web("powerState", "stopped", "shutdownTimeout", "2m"))
		assert.Equal(t, "POWEROFF", w.vm("web").State)
		assert.EqualValues(t, 2, asked.Load())
	})
}
