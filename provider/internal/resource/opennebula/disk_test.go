package opennebula_test

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

func TestADroppedDiskKeepsItsDataComesBackAndGoesWithTheVM(t *testing.T) {
	for name, opts := range map[string]sim.Options{"shared": {}, "unshared": unsharedCloud()} {
		t.Run(name, func(t *testing.T) {
			simulate(t, opts, func(t *testing.T, w *world) {
				disks := props{"vdb": props{"image": "debian-12", "size": "3G"}, "vdc": props{"size": "1G"}}
				w.settle(web("disks", disks))
				for round := range 2 {
					content := fmt.Sprint("round ", round)
					for target := range disks {
						require.NoError(t, w.cloud.WriteDisk(w.vm("web").ID, target, content+target))
					}
					assert.Contains(t, w.settle(web()).Said(), "keeping its data")
					assert.NotContains(t, w.vm("web").Disks, "vdb")
					assert.Contains(t, w.Output("web", "keptVolumes.vdb"), "kept-vdb")
					assert.Equal(t, "attached", w.Output("web", "keptVolumes.vdc"))

					w.settle(web("disks", disks))
					assert.Empty(t, w.Output("web", "keptVolumes"))
					for target := range disks {
						assert.Equal(t, content+target, w.vm("web").Disks[target].Content)
					}
				}
				assert.Equal(t, 2, w.vm("web").Boots, "only the first drop needs a restart")
				w.settle(web())
				w.settle(web("removedDisks", "delete"))
				assert.Len(t, w.Output("web", "keptVolumes"), 2, "what was kept stays kept")
			})
		})
	}
}

func TestRefreshNamesTheKeptDataOfAVMThatIsGone(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.MustUp(web("disks", props{"vdb": props{"image": "debian-12"}}))
		w.MustUp(web())
		kept := w.Output("web", "keptVolumes.vdb").(string)
		w.byHand("vm.action", "terminate-hard", w.vm("web").ID)
		assert.Contains(t, w.Refresh().Said(), "oneimage delete "+kept)
		w.byHand("image.delete", 1)
	})
}

func TestRemovedDisksDeleteDeletesLive(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(web("disks", props{"vdb": props{"image": "debian-12"}, "vdc": props{"size": "1G"}}))
		assert.Contains(t, w.settle(web("removedDisks", "delete")).Said(), "detach vdc and delete its data")
		assert.Equal(t, []int{1, 1, 1}, []int{len(w.vm("web").Disks), w.vm("web").Boots, len(w.cloud.Inventory().Images)})
	})
}

func TestACDOnIDEComesAndGoesWithARestartAndIsNotKept(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		withCD := func(pairs ...any) program {
			p := imageProgram("name", "installer", "type", "cdrom")
			vm := web(pairs...)["web"]
			vm.DependsOn = []string{"os"}
			p["web"] = vm
			return p
		}
		cd := props{"hdb": props{"image": "installer"}}
		w.settle(withCD())
		w.settle(withCD("disks", cd, "restart", "never"))
		assert.Equal(t, []any{"disks.hdb"}, w.Output("web", "pendingChanges"))
		w.settle(withCD("disks", cd))
		assert.Contains(t, w.vm("web").Disks, "hdb")
		w.settle(withCD())
		assert.Equal(t, []int{1, 3, 2}, []int{len(w.vm("web").Disks), w.vm("web").Boots, len(w.cloud.Inventory().Images)})
	})
}

func TestADiskStaysAttachedIfItsCopyFails(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(web("disks", props{"vdb": props{"image": "debian-12"}}))
		w.cloud.FailNext(sim.StepSaveDisk, "no space")
		require.ErrorContains(t, w.Up(web()).Err(), "stays attached")
		assert.Equal(t, "RUNNING", w.vm("web").State)

		require.NoError(t, w.cloud.WriteDisk(w.vm("web").ID, "vdb", "written since"))
		w.settle(web())
		w.settle(web("disks", props{"vdb": props{"image": "debian-12"}}))
		assert.Equal(t, "written since", w.vm("web").Disks["vdb"].Content)
	})
}

func TestADiskGrowsThroughItsVMAndMovesWhileUnused(t *testing.T) {
	for name, opts := range map[string]sim.Options{"shared": {}, "unshared": unsharedCloud(), "5.12": {Version: "5.12"}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, opts, func(t *testing.T, w *world) {
				w.actAsAlice()
				w.settle(dataDisk("name", "data"))
				id := w.Get("data").ID
				w.refuses(dataDisk("name", "data", "size", "2G"), "only through a VM")
				w.settle(withDisk(web(), "name", "data"))
				require.NoError(t, w.cloud.WriteDisk(w.vm("web").ID, "vdb", "precious"))

				w.settle(withDisk(web(), "name", "data", "size", "2G"))
				assert.Equal(t, 2048, w.vm("web").Disks["vdb"].SizeMiB)
				w.refuses(withDisk(web(), "name", "data", "size", "1G"), "never shrink")
				w.refuses(withDisk(web(), "name", "data", "size", "2G", "datastore", "fast"), "while VM 0 uses it")

				w.settle(dataDisk("name", "data", "size", "2G"))
				w.cloud.FailNext(sim.StepCloneImage, "no space")
				require.ErrorContains(t, w.Up(dataDisk("name", "data", "size", "2G", "datastore", "fast")).Err(), "stays where it is")
				for _, datastore := range []string{"fast", "default"} {
					w.settle(dataDisk("name", "data", "size", "2G", "datastore", datastore))
					image := w.image("data")
					assert.Equal(t, []string{id, "data", datastore, "precious"}, []string{w.Get("data").ID, image.Name, image.Datastore, image.Content})
				}
				w.settle(withDisk(web(), "name", "renamed", "size", "2G"))
				assert.Equal(t, "precious", w.vm("web").Disks["vdb"].Content)
				assert.Len(t, w.cloud.Inventory().Images, 2)
			})
		})
	}
}

// With DEFAULT_IMAGE_PERSISTENT=NO, the clone of a persistent image is not persistent.
func TestAMovedDiskIsPersistentWhateverItsCopyWas(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.MustUp(dataDisk())
		clone, changed := w.image("data").ID+1, false
		w.cloud.Intercept(func(sim.Request) sim.Fault {
			if image, _ := w.cloud.Image(clone); image.State == "READY" && !changed {
				_, err := w.cloud.Call("one.image.persistent", clone, false)
				changed = assert.NoError(t, err)
			}
			return sim.Fault{}
		})
		w.settle(dataDisk("datastore", "fast"))
		assert.True(t, changed)
		assert.True(t, w.image("data").Persistent)
	})
}

func TestADiskPassesFromOneVMToAnotherButIsNeverShared(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		p := withDisk(web())
		p["other"] = web()["web"]
		w.settle(p)
		require.NoError(t, w.cloud.WriteDisk(w.vm("web").ID, "vdb", "precious"))

		shared := maps.Clone(p)
		shared["other"] = withDisk(web("tags", props{"a": "b"}))["web"]
		assert.Empty(t, w.writesDuring(func() { assert.ErrorContains(t, w.Up(shared).Err(), "Only one VM can use a Disk") }))

		p["web"], p["other"] = p["other"], p["web"]
		w.settle(p)
		assert.Equal(t, "precious", w.vm("other").Disks["vdb"].Content)
		assert.NotContains(t, w.vm("web").Disks, "vdb")
	})
}

func TestADiskNeverDisplacesDataThatWouldBeLost(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		p := dataDisk()
		p["web"] = web("disks", props{"vdb": props{"size": "1G"}})["web"]
		w.settle(p)
		w.refuses(withDisk(web()), "would be lost")
		p["web"] = web("disks", props{"vdb": props{"size": "1G"}, "vda": props{"diskId": ref{Resource: "data", Output: "id"}}})["web"]
		w.refuses(p, "disks.vda", "would be lost")
	})
}

func imageProgram(pairs ...any) program {
	return program{"os": {Type: imageType, Inputs: with(props{"datastore": "default", "url": "https://example.com/a.qcow2"}, pairs...)}}
}

func TestAReplacedImageTakesTheNameOfTheOldOne(t *testing.T) {
	simulate(t, sim.Options{Version: "5.12", Speed: 1}, func(t *testing.T, w *world) {
		w.cloud.SetDuration(sim.StepDeleteImage, 20*time.Second)
		w.settle(imageProgram("name", "base"))
		old := w.image("os").ID
		assert.Empty(t, w.Preview(imageProgram("name", "base", "datastore", 1, "type", "os")).Ops)
		assert.Equal(t, "update", w.Preview(imageProgram("name", "base", "url", providertest.Unknown{})).Ops["os"])

		assert.Equal(t, "replace", w.settle(imageProgram("name", "base", "url", "https://example.com/b.qcow2")).Ops["os"])
		assert.NotEqual(t, old, w.image("os").ID)
		assert.Equal(t, []string{"base", "READY"}, []string{w.image("os").Name, w.image("os").State})
	})
}

func TestAVMStartsFromAnImageOfTheSameRun(t *testing.T) {
	for _, output := range []string{"id", "imageId", "name"} {
		simulate(t, sim.Options{}, func(t *testing.T, w *world) {
			p := imageProgram("name", "base")
			p["web"] = scratch("disks", props{"vda": props{"image": ref{Resource: "os", Output: output}, "size": "5G"}})["web"]
			w.settle(p)
			assert.Equal(t, w.image("os").Content, w.vm("web").Disks["vda"].Content)
		})
	}
}

func TestAFailedImageLeavesNothingAndATakenNameIsRefused(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.cloud.FailNext(sim.StepDownload, "404 Not Found")
		require.ErrorContains(t, w.Up(imageProgram()).Err(), "404 Not Found")
		assert.Empty(t, w.Names())
		assert.Equal(t, w.found, w.cloud.Inventory())

		require.ErrorContains(t, w.Up(imageProgram("name", "debian-12")).Err(), "import that image")
		w.refuses(imageProgram("datastore", "system"), "Valid choices: default, fast")
	})
}

func TestImagesAndDisksImportClean(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.byHand("image.allocate", "NAME=data\nTYPE=DATABLOCK\nPERSISTENT=YES\nSIZE=1024", 100)
		w.byHand("image.allocate", "NAME=installer\nTYPE=CDROM\nPATH=\"https://example.com/a.iso\"", 1)
		_, err := w.Import("data", imageType, "data")
		require.ErrorContains(t, err, "Import it as a virt:opennebula:Disk")

		disk, err := w.Import("data", diskType, "data")
		require.NoError(t, err)
		assert.Equal(t, props{"name": "data", "datastore": "fast", "size": "1G"}, disk.Inputs)
		image, err := w.Import("os", imageType, "2")
		require.NoError(t, err)
		assert.Equal(t, props{"name": "installer", "datastore": "default", "type": "cdrom", "url": "https://example.com/a.iso"}, image.Inputs)
		assert.Empty(t, w.writesDuring(func() { assert.Empty(t, w.settle(program{"data": disk, "os": image}).Ops) }))
	})
}
