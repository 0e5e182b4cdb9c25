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

// restore puts a copy of the VM's vdb in its place and writes to that. It returns the copy's image.
func (w *world) restore(persistent bool) int {
	vm := w.vm("web")
	image := w.byHand("vm.disksaveas", vm.ID, vm.Disks["vdb"].ID, "backup", "", -1).(int)
	w.byHand("image.persistent", image, persistent)
	w.byHand("vm.detach", vm.ID, vm.Disks["vdb"].ID)
	w.byHand("vm.attach", vm.ID, fmt.Sprintf("DISK=[IMAGE_ID=%d,TARGET=vdb]", image))
	require.NoError(w.t, w.cloud.WriteDisk(vm.ID, "vdb", "live"))
	return image
}

// stranger makes a VM that no stack knows.
func (w *world) stranger() int {
	return w.byHand("template.instantiate", 0, "stranger", false, "", false).(int)
}

func TestARestoredCopyInThePlaceOfADiskIsReportedAndNeverFreed(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		p := withDisk(web())
		w.settle(p)
		require.NoError(t, w.cloud.WriteDisk(w.vm("web").ID, "vdb", "stale"))
		backup := w.restore(false)

		rebuilt := withOptions(withDisk(web("description", "rebuilt")), "web", rebuildOnChange)
		w.refuses(rebuilt, "may hold later data")
		assert.Equal(t, "update", w.Refresh().Ops["web"])
		w.refuses(rebuilt, "may hold later data")
		w.refuses(p, "To keep that data", "To go back to the Disk's, run `onevm disk-detach")
		require.ErrorContains(t, w.Destroy().Err(), "may hold later data")
		assert.Equal(t, []string{"live", "stale"}, []string{w.vm("web").Disks["vdb"].Content, w.image("data").Content})

		w.byHand("vm.detach", w.vm("web").ID, w.vm("web").Disks["vdb"].ID)
		w.settle(p)
		assert.Equal(t, "stale", w.vm("web").Disks["vdb"].Content)
		w.byHand("image.delete", backup)
	})
}

func TestTheDataOfARestoredCopyCanBeKept(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(withDisk(web()))
		backup := w.restore(true)
		require.NoError(t, w.Refresh().Err())
		w.refuses(withDisk(web()), fmt.Sprintf("give its image, %d, as diskId", backup))

		w.settle(web("disks", props{"vdb": props{"diskId": fmt.Sprint(backup)}}))
		assert.Equal(t, "live", w.vm("web").Disks["vdb"].Content)
		require.NoError(t, w.Destroy().Err())
		w.byHand("image.delete", backup)
	})
}

func TestDataThatADiskHasDisplacedIsNotFreedByRemovedDisks(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		own := web("disks", props{"vdb": props{"image": "debian-12"}})
		w.settle(own)
		require.NoError(t, w.cloud.WriteDisk(w.vm("web").ID, "vdb", "precious"))
		w.settle(withDisk(web()))
		w.settle(withDisk(web("removedDisks", "delete")))
		w.settle(web("removedDisks", "delete"))
		w.settle(own)
		assert.Equal(t, "precious", w.vm("web").Disks["vdb"].Content)
	})
}

func TestDestroyLeavesKeptDataThatAnotherVMUses(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		const kept = 1
		w.settle(web("disks", props{"vdb": props{"image": "debian-12"}}))
		w.settle(web())
		stranger := w.stranger()
		w.byHand("vm.attach", stranger, fmt.Sprintf("DISK=[IMAGE_ID=%d]", kept))

		destroy := w.Destroy()
		require.NoError(t, destroy.Err())
		assert.Contains(t, destroy.Said(), "stays, since VM 1 uses it")
		w.byHand("vm.action", "terminate-hard", stranger)
		w.byHand("image.delete", kept)
	})
}

func TestADiskThatIsExchangedBetweenThePlanAndTheDetachStays(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(web())
		w.settle(web("disks", props{"vdb": props{"size": "1G"}}))
		vm := w.vm("web")
		exchange := sync.OnceFunc(func() {
			w.byHand("vm.detach", vm.ID, vm.Disks["vdb"].ID)
			w.byHand("vm.attach", vm.ID, "DISK=[TYPE=fs,SIZE=1024,TARGET=vdb]")
			assert.NoError(t, w.cloud.WriteDisk(vm.ID, "vdb", "theirs"))
		})
		// The images are listed after the look at the VM that the plan is made from.
		w.cloud.Intercept(func(r sim.Request) sim.Fault {
			if r.Method == "one.imagepool.info" {
				exchange()
			}
			return sim.Fault{}
		})
		up := w.Up(web("removedDisks", "delete"))
		require.NoError(t, up.Err())
		assert.Equal(t, vm.Disks["vdb"].ID, w.vm("web").Disks["vdb"].ID, "the server gives the id out again")
		assert.Equal(t, "theirs", w.vm("web").Disks["vdb"].Content)
	})
}

func TestAnInterruptedDestroyIsUndoneByUpWithRefresh(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(withDisk(web()))
		w.killAt(program{}, calls("terminate-hard"))
		require.Equal(t, "POWEROFF", w.vm("web").State)
		require.NoError(t, w.Refresh().Err())
		w.settle(withDisk(web()))
		assert.Equal(t, "RUNNING", w.vm("web").State)
	})
}

func TestAReusedResourceNameNeverSharesTheImageOfTheRenamedOne(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(imageProgram())
		renamed := program{"base": imageProgram()["os"]}
		w.settle(withOptions(renamed, "base", func(r *providertest.Resource) { r.Aliases = []string{"os"} }))

		both := program{"base": renamed["base"], "os": imageProgram()["os"]}
		require.ErrorContains(t, w.Up(both).Err(), "Choose another name")
		both["os"] = imageProgram("name", "second")["os"]
		w.settle(both)
		w.settle(renamed)
		assert.Equal(t, "READY", w.image("base").State)
	})
}

func TestAMovedDiskWhoseAttributesWereOverwrittenIsMarkedAgain(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(dataDisk())
		w.settle(dataDisk("datastore", "fast"))
		require.NoError(t, w.cloud.WriteImage(w.image("data").ID, "precious"))
		w.byHand("image.update", w.image("data").ID, `DEV_PREFIX="vd"`, 0)
		require.NoError(t, w.Refresh().Err())
		require.NoError(t, w.Up(withDisk(web(), "datastore", "fast")).Err())
		assert.Equal(t, "precious", w.vm("web").Disks["vdb"].Content)
	})
}

func TestARefreshSeesTheEndOfAnInterruptedDelete(t *testing.T) {
	simulate(t, sim.Options{Speed: 1}, func(t *testing.T, w *world) {
		w.settle(dataDisk())
		w.cloud.SetDuration(sim.StepDeleteImage, 10*time.Second)
		_, err := w.cloud.Call("one.image.delete", w.image("data").ID)
		require.NoError(t, err)
		require.NoError(t, w.Refresh().Err())
		assert.Equal(t, "create", w.settle(withDisk(web())).Ops["data"])
	})
}

func TestAShutdownThatTheHostFailsIsNotBlamedOnTheGuestAlone(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(web())
		w.cloud.Intercept(func(r sim.Request) sim.Fault { return sim.Fault{FailStep: calls("poweroff")(r)} })
		require.ErrorContains(t, w.Up(web("memory", "2G")).Err(), "Look at its host, "+w.vm("web").Host)
	})
}
