package opennebulasim

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const dataImage = "NAME=data\nTYPE=DATABLOCK\nSIZE=64\nPERSISTENT=YES"

func withDriver(driver string) Options {
	return Options{Spec: &Spec{Datastores: []DatastoreSpec{{Name: "system", Type: "system", Driver: driver}, {Name: "default", Driver: driver}}}}
}

// withData starts a VM that has written to a persistent image at vdb.
func (w world) withData() (vm, image int) {
	image = w.settled("image.allocate", dataImage, 1)
	vm = w.running(fmt.Sprintf("DISK=[IMAGE_ID=%d,TARGET=vdb]", image))
	require.NoError(w.t, w.WriteDisk(vm, "vdb", "written"))
	return vm, image
}

func TestWritesReachAPersistentImageUnlessCopyBackIsSkipped(t *testing.T) {
	for name, tc := range map[string]struct {
		driver, state string
		end           func(w world, vm int)
		kept          bool
	}{
		"terminate":               {"ssh", "READY", func(w world, vm int) { w.settled("vm.action", "terminate", vm) }, true},
		"detach":                  {"ssh", "READY", func(w world, vm int) { w.settled("vm.detach", vm, 0) }, true},
		"delete":                  {"ssh", "ERROR", func(w world, vm int) { w.settled("vm.recover", vm, 3) }, false},
		"delete on shared stores": {"shared", "ERROR", func(w world, vm int) { w.settled("vm.recover", vm, 3) }, true},
		"second terminate": {"ssh", "ERROR", func(w world, vm int) {
			w.FailNext(StepEpilog, "")
			w.settled("vm.action", "terminate", vm)
			w.settled("vm.action", "terminate", vm)
		}, false},
		"failed cleanup declared a success": {"ssh", "READY", func(w world, vm int) {
			w.FailNext(StepEpilog, "")
			w.settled("vm.action", "terminate", vm)
			w.settled("vm.recover", vm, 1)
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, withDriver(tc.driver), func(w world) {
				vm, image := w.withData()
				tc.end(w, vm)
				require.Equal(w.t, tc.state, w.image(image).State)
				require.Equal(w.t, tc.kept, w.image(image).Content == "written")
			})
		})
	}
}

func TestSizeOfACopiedImageFollowsOnlyAtTerminate(t *testing.T) {
	inWorld(t, withDriver("ssh"), func(w world) {
		vm, image := w.withData()
		w.settled("vm.diskresize", vm, 0, "128")
		require.Equal(w.t, 64, w.image(image).SizeMiB)
		w.settled("vm.action", "terminate", vm)
		require.Equal(w.t, Image{image, "data", "default", "READY", 128, true, "written"}, w.image(image))
	})
}

func TestContentFollowsSaveAndCloneButNotReattachment(t *testing.T) {
	inWorld(t, Options{}, func(w world) {
		vm := w.running("")
		require.NoError(w.t, w.WriteDisk(vm, "vda", "mine"))
		saved := w.settled("vm.disksaveas", vm, 0, "saved", "", -1)
		cloned := w.settled("image.clone", saved, "moved", 100)
		require.Equal(w.t, Image{cloned, "moved", "fast", "READY", 2048, false, "mine"}, w.image(cloned))

		w.settled("vm.detach", vm, 0)
		w.settled("vm.attach", vm, "DISK=[IMAGE_ID=0]")
		require.Equal(w.t, "image:debian-12", w.vm(vm).Disks["vda"].Content)
	})
}

func TestPersistentImageServesOneVMAndCannotBeCloned(t *testing.T) {
	inWorld(t, Options{}, func(w world) {
		_, image := w.withData()
		before := w.Inventory()
		w.refuses("persistent and already in use", "template.instantiate", 0, "", false, fmt.Sprintf("DISK=[IMAGE_ID=0]\nDISK=[IMAGE_ID=%d]", image))
		require.Equal(w.t, before, w.Inventory(), "a refused VM holds no lease and no image")
		w.refuses("Cannot clone image in state: USED_PERS", "image.clone", image, "copy")
	})
}

func TestVMWaitsForAnImageThatIsBeingWritten(t *testing.T) {
	inWorld(t, Options{}, func(w world) {
		const url = "https://images.invalid/os.qcow2"
		start := func(name string) (int, int) {
			image := w.do("image.allocate", "NAME="+name+"\nPATH="+url, 1)
			return image, w.do("vm.allocate", fmt.Sprintf("CPU=1\nMEMORY=64\nDISK=[IMAGE_ID=%d]", image), true)
		}
		image, vm := start("good")
		require.Equal(w.t, "LOCKED_USED", w.image(image).State)
		require.Equal(w.t, []string{"CLONING", "HOLD"}, w.states(vm, time.Minute))
		require.Equal(w.t, "download:"+url, w.image(image).Content)

		w.FailNext(StepDownload, "404")
		_, vm = start("bad")
		require.Equal(w.t, []string{"CLONING", "CLONING_FAILURE"}, w.states(vm, time.Minute))

		w.SetDownload(url, Download{Missing: true})
		w.refuses("Cannot determine Image SIZE", "image.allocate", "NAME=none\nPATH="+url, 1)
	})
}

func TestImageNameStaysTakenWhileItIsDeleted(t *testing.T) {
	inWorld(t, Options{Version: "5.12"}, func(w world) {
		w.do("image.delete", w.settled("image.allocate", dataImage, 1))
		w.refuses("NAME is already taken by IMAGE 1", "image.clone", 0, "data")
		time.Sleep(time.Minute)
		require.Equal(w.t, 2, w.do("image.clone", 0, "data"))
	})
}

func TestCapacityFlagChangedItsMeaning(t *testing.T) {
	for version, skip := range map[string]bool{"5.12": false, "7.4": true} {
		inWorld(t, Options{Version: version}, func(w world) {
			w.refuses("Not enough space", "image.allocate", "NAME=big\nSIZE=99999999", 1, !skip)
			require.Equal(w.t, 1, w.do("image.allocate", "NAME=big\nSIZE=99999999", 1, skip))
		})
	}
}
