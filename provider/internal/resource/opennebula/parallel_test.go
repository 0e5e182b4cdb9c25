package opennebula_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

// withFourDisks is a VM with four Disks of one size.
func withFourDisks(size string, pairs ...any) program {
	p, disks := program{}, props{}
	for _, target := range []string{"vdb", "vdc", "vdd", "vde"} {
		p[target] = dataDisk("size", size)["data"]
		disks[target] = props{"diskId": ref{Resource: target, Output: "id"}}
	}
	p["web"] = web(append(pairs, "disks", disks)...)["web"]
	return p
}

func TestFourDisksAndTheMemoryOfOneVMChangeInOneUpWithOneRestart(t *testing.T) {
	simulate(t, sim.Options{Speed: 1}, func(t *testing.T, w *world) {
		w.settle(withFourDisks("1G"))
		writes := w.writesDuring(func() { w.settle(withFourDisks("2G", "memory", "2G", "waitFor", "agent")) })
		vm := w.vm("web")
		assert.Equal(t, []any{"RUNNING", 2, 2048}, []any{vm.State, vm.Boots, vm.MemoryMiB})
		for _, target := range []string{"vdb", "vdc", "vdd", "vde"} {
			assert.Equal(t, 2048, vm.Disks[target].SizeMiB)
		}
		assert.Equal(t, 4, occurrences(writes, "one.vm.diskresize"), "none met another's work and was sent again")
	})
}

func occurrences(methods []string, method string) (n int) {
	for _, m := range methods {
		if m == method {
			n++
		}
	}
	return n
}

func TestTwoBackendsThatCreateAtOnceNeverShareAVMOrAnImage(t *testing.T) {
	for output, p := range map[string]program{"vmId": {"it": web()["web"]}, "imageId": {"it": imageProgram()["os"]}} {
		for _, lag := range []time.Duration{0, 100 * time.Millisecond, time.Second, 5 * time.Second} {
			t.Run(fmt.Sprint(output, " ", lag), func(t *testing.T) {
				simulate(t, sim.Options{Speed: 1}, func(t *testing.T, w *world) {
					other := providertest.NewStack(t, w.Host, w.env)
					var both sync.WaitGroup
					both.Go(func() { w.Up(p) })
					time.Sleep(lag)
					other.Up(p)
					both.Wait()

					require.NotEmpty(t, append(w.Names(), other.Names()...))
					if w.Get("it") != nil && other.Get("it") != nil {
						assert.NotEqual(t, w.Output("it", output), other.Output("it", output))
					}
					require.NoError(t, other.Destroy().Err())
					w.settle(p)
				})
			})
		}
	}
}

func TestTwoVMsExchangeTheirDisksInOneUp(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		declare := func(first, second string) program {
			using := func(disk string) providertest.Resource {
				return web("disks", props{"vdb": props{"diskId": ref{Resource: disk, Output: "id"}}})["web"]
			}
			return program{"x": dataDisk()["data"], "y": dataDisk()["data"], "a": using(first), "b": using(second)}
		}
		w.settle(declare("x", "y"))
		w.settle(declare("y", "x"))
		assert.Equal(t, w.image("y").ID, w.vm("a").Disks["vdb"].ImageID)
		assert.Equal(t, w.image("x").ID, w.vm("b").Disks["vdb"].ImageID)
	})
}

func TestAStrangersStuckVMAndASilentHostHoldNothingUp(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		stranger := w.stranger()
		theirs, _ := w.cloud.VM(stranger)
		require.NoError(t, w.cloud.SetHostDown(theirs.Host, true))
		start := time.Now()
		w.settle(withDisk(web()))
		assert.Less(t, time.Since(start), 30*time.Second)
		require.NoError(t, w.cloud.SetHostDown(theirs.Host, false))
		w.byHand("vm.action", "terminate-hard", stranger)
	})
}

func TestARunListsEachPoolOnceHoweverManyDisksItHas(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		for _, command := range []func() providertest.Result{
			func() providertest.Result { return w.Up(withFourDisks("1G")) }, w.Refresh, w.Destroy,
		} {
			before := len(w.cloud.Requests())
			require.NoError(t, command().Err())
			var methods []string
			for _, r := range w.cloud.Requests()[before:] {
				methods = append(methods, r.Method)
			}
			for _, pool := range []string{"one.imagepool.info", "one.vmpool.info", "one.vmpool.infoextended", "one.datastorepool.info"} {
				assert.LessOrEqual(t, occurrences(methods, pool), 1, pool)
			}
		}
	})
}

func TestAReplacementThatFinishesTheOriginalIsNotDeletedWithIt(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.cloud.Intercept(func(r sim.Request) sim.Fault { return sim.Fault{Refuse: isCreatesLastWrite(w, r)} })
		require.Error(t, w.Up(web()).Err())
		w.cloud.Intercept(nil)
		require.NoError(t, w.Up(withOptions(web(), "web", replace)).Err())
		assert.Equal(t, "RUNNING", w.vm("web").State)
		w.RequireSettled(web())
	})
}
