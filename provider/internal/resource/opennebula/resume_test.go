package opennebula_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

// killOnceRunning kills the create of a program's only VM, which gets the id 0, before it can remove its marks.
func (w *world) killOnceRunning(p program) {
	w.killAt(p, func(sim.Request) bool {
		vm, _ := w.cloud.VM(0)
		return vm.State == "RUNNING"
	})
}

func (w *world) addTemplate(name string) {
	w.byHand("template.allocate", fmt.Sprintf("NAME=%q CPU=1 MEMORY=512 DISK=[IMAGE_ID=0]", name))
}

func TestAKilledCreateIsNotAdoptedForAnotherTemplate(t *testing.T) {
	t.Run("never started", func(t *testing.T) {
		simulate(t, sim.Options{}, func(t *testing.T, w *world) {
			w.addTemplate("other")
			w.killAt(web(), calls("release"))
			w.settle(web("template", "other"))
			assert.Equal(t, map[int]string{1: "web"}, w.cloud.Inventory().VMs)
		})
	})
	t.Run("has run", func(t *testing.T) {
		simulate(t, sim.Options{}, func(t *testing.T, w *world) {
			w.addTemplate("other")
			w.killOnceRunning(web())
			assert.Contains(t, w.settle(web("template", "other")).Said(), "run `onevm terminate 0`")
			assert.Equal(t, 512, w.vm("web").MemoryMiB)
			w.byHand("vm.action", "terminate-hard", 0)
		})
	})
}

func TestTheKeptDataOfAnAbandonedCreateIsNamedWithItsVM(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.addTemplate("other")
		w.killOnceRunning(web("disks", props{"vdb": props{"image": "debian-12"}}))
		w.killAt(web(), calls("resume"))
		assert.Regexp(t, "onevm terminate 0.*oneimage delete 1", w.settle(web("template", "other")).Said())
		w.byHand("vm.action", "terminate-hard", 0)
		w.byHand("image.delete", 1)
	})
}

func TestAKilledDownloadIsNotAdoptedForAnotherURL(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.killAt(imageProgram("name", "base"), calls("image.update"))
		w.settle(imageProgram("name", "base", "url", "https://example.com/b.qcow2"))
		assert.Equal(t, "download:https://example.com/b.qcow2", w.image("os").Content)
	})
}

func TestAKilledCreateWhoseHostIsDownGetsNoTwin(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.killOnceRunning(web())
		left, _ := w.cloud.VM(0)
		require.NoError(t, w.cloud.SetHostDown(left.Host, true))
		assert.Contains(t, w.Up(web()).Said(), "carrying on with VM 0")
		require.NoError(t, w.cloud.SetHostDown(left.Host, false))
		require.NoError(t, w.Refresh().Err())
		w.settle(web())
		assert.Equal(t, map[int]string{0: "web"}, w.cloud.Inventory().VMs)
	})
}

func TestAResumedCreateResetsWhatIsNoLongerDeclaredAndDeletesNoData(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.killOnceRunning(web("description", "old", "disks", props{"vdb": props{"size": "1G"}}))
		w.byHand("vm.attach", 0, "DISK=[TYPE=fs,SIZE=1024,TARGET=vdc]")
		w.settle(web("removedDisks", "delete"))
		assert.NotContains(t, w.vm("web").UserTemplate, "DESCRIPTION")
		assert.Len(t, w.vm("web").Disks, 3)
	})
}

func TestACopyOfAnUnfinishedVMIsNotResumed(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.killOnceRunning(web())
		left, _ := w.cloud.VM(0)
		var attributes strings.Builder
		for key, value := range left.UserTemplate {
			fmt.Fprintf(&attributes, "%s=%q\n", key, value)
		}
		theirs := w.byHand("template.instantiate", 0, "web", true, attributes.String(), false)
		w.byHand("vm.action", "terminate-hard", 0)
		w.settle(web())
		assert.NotEqual(t, theirs, w.vm("web").ID)
		w.byHand("vm.action", "terminate-hard", theirs)
	})
}

func TestDestroyDeletesTheCopiesThatAKilledUpdateLeft(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(web("disks", props{"vdb": props{"image": "debian-12"}}))
		w.killAt(web(), calls("vm.detach"))
		require.Len(t, w.cloud.Inventory().Images, 2)
	})
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(dataDisk())
		w.killAt(dataDisk("datastore", "fast"), calls("image.update"))
		require.Len(t, w.cloud.Inventory().Images, 3)
	})
}

func TestACreateThatAnOutageCutsOffSaysToRunUpBeforeDestroying(t *testing.T) {
	for method, p := range map[string]program{"template.instantiate": web(), "vm.allocate": scratch(), "image.allocate": dataDisk()} {
		t.Run(method, func(t *testing.T) {
			simulate(t, sim.Options{}, func(t *testing.T, w *world) {
				var down atomic.Bool
				w.cloud.Intercept(func(r sim.Request) sim.Fault {
					if calls(method)(r) && !down.Swap(true) {
						return sim.Fault{LoseReply: true}
					}
					return sim.Fault{Refuse: down.Load()}
				})
				require.ErrorContains(t, w.Up(p).Err(), "may exist all the same. Run `pulumi up` before destroying")
				w.cloud.Intercept(nil)
				w.settle(p)
			})
		})
	}
}

func TestNoWriteIsRepeatedWhenEveryReplyIsLost(t *testing.T) {
	play := func(fault sim.Fault) (writes []string) {
		simulate(t, sim.Options{}, func(t *testing.T, w *world) {
			w.cloud.Intercept(func(r sim.Request) sim.Fault {
				if isWrite(r) {
					return fault
				}
				return sim.Fault{}
			})
			writes = w.writesDuring(func() {
				w.MustUp(withDisk(web()))
				w.MustUp(withDisk(web("memory", "2G")))
			})
		})
		return writes
	}
	assert.Equal(t, play(sim.Fault{}), play(sim.Fault{LoseReply: true}))
}
