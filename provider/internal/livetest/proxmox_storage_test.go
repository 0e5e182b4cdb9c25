package livetest

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// onWholeRange is onProxmox for a test that needs more than one share of the VMIDs.
// It is not parallel, so the others are waiting and every share is free.
func onWholeRange(t *testing.T, vmids int, test func(*testing.T, *pve)) {
	target, err := realProxmox()
	require.NoError(t, err)
	if target == nil {
		synctest.Test(t, func(t *testing.T) {
			simulated := simulatedProxmox(t, proxmoxsim.DefaultVersion)
			simulated.extraVMIDs = vmids - vmidsPerTest
			test(t, newPVE(t, simulated))
		})
		return
	}
	if cap(target.blocks)*vmidsPerTest < vmids {
		t.Skipf("%sVMIDS has fewer than %d VMIDs", proxmoxPrefix, vmids)
	}
	var shares []int
	for range cap(target.blocks) {
		shares = append(shares, <-target.blocks)
	}
	t.Cleanup(func() {
		for _, first := range shares {
			target.blocks <- first
		}
	})
	whole := *target
	whole.extraVMIDs = vmids - vmidsPerTest
	whole.blocks = make(chan int, 1)
	whole.blocks <- slices.Min(shares)
	test(t, newPVE(t, &whole))
}

// Ceph fails a listing of its pool if an image is freed while that runs.
func TestProxmoxTwelveClonesAreDestroyedInParallel(t *testing.T) {
	onWholeRange(t, 20, func(t *testing.T, w *pve) {
		p := pt.Program{"image": w.image, "template": w.guest(
			pveDisk("scsi0", pt.Props{"storage": w.secondStorage}),
			pt.Props{"isTemplate": true, "cloudInit": pt.Props{"user": "base", "storage": w.secondStorage}},
		)}
		for i := range 12 {
			p[fmt.Sprint("vm", i)] = w.clone(i%2 == 0, pt.Props{"powerState": "stopped"})
		}
		w.MustUp(p)
		require.Len(t, w.volumes(), 1+13*2, "the image, and a disk and a cloud-init drive of each VM")
		assert.Empty(t, w.destroy().Warnings)
	})
}

// useChainStorage makes LVM with volume chains the test's second storage.
func (w *pve) useChainStorage() {
	w.needs(w.chainStorage, "CHAIN_STORAGE")
	own := *w.proxmoxTarget
	own.secondStorage = w.chainStorage
	w.proxmoxTarget = &own
}

func TestProxmoxADiskOnAVolumeChainKeepsItsSize(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.useChainStorage()
		disk := func(size string) pt.Program {
			inputs := pt.Props{"storage": w.chainStorage, "node": w.node, "size": size, "format": "qcow2"}
			return pt.Program{"data": {Type: "virt:proxmox:Disk", Inputs: inputs}}
		}
		w.up(disk("64M"))
		assert.Regexp(t, `\.qcow2$`, w.Output("data", "volume"))
		w.up(disk("128M"))
		assert.ErrorContains(t, w.Up(disk("64M")).Err(), "already has 128M")

		p := disk("128M")
		p["vm"] = w.vm(pt.Props{"powerState": "stopped"}, pveDisk("scsi1", pt.Props{"diskId": pt.Ref{Resource: "data", Output: "id"}}))
		w.up(p)
		p["data"] = disk("192M")["data"]
		w.up(p)
		// Now no config has the size that the volume has.
		w.up(disk("192M"))
	})
}

func TestProxmoxAKeptVolumeOnAVolumeChainComesBackWithItsSize(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.useChainStorage()
		with := func(size string) pt.Program {
			return w.parked(pveDisk("scsi1", pt.Props{"storage": w.chainStorage, "size": size}))
		}
		w.up(with("64M"))
		volume := w.Output("vm", "volumes.scsi1")
		w.up(w.parked())
		w.up(with("64M"))
		assert.Equal(t, fmt.Sprint(volume, ",size=64M"), w.config("vm")["scsi1"])
		w.up(w.parked())
		w.up(with("96M"))
		assert.Equal(t, fmt.Sprint(volume, ",size=96M"), w.config("vm")["scsi1"])
	})
}

func TestProxmoxDestroyLeavesNothingOfAVolumeChainWithSnapshots(t *testing.T) {
	onProxmox(t, func(_ *testing.T, w *pve) {
		w.useChainStorage()
		p := w.parked(pveDisk("scsi0", pt.Props{"storage": w.chainStorage, "size": "64M", "format": "qcow2"}))
		w.up(p)
		w.byHand(http.MethodPost, w.id("vm"), "/snapshot", "snapname", "first")
		w.byHand(http.MethodPost, w.id("vm"), "/snapshot", "snapname", "second")
		w.RequireSettled(p)
		w.destroy()
	})
}

// The server cannot clone a qcow2 cloud-init drive onto LVM with volume chains, though it makes one there by default.
func TestProxmoxTemplatesWithCloudInitAreClonedOntoAVolumeChain(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.useChainStorage()
		for _, home := range []string{w.fileStorage, w.chainStorage} {
			if !strings.Contains(w.object("/storage/"+home).text("content"), "images") {
				continue
			}
			p := pt.Program{"image": w.image, "template": w.guest(
				pveDisk("scsi0", pt.Props{"storage": home, "format": "qcow2"}),
				pt.Props{"isTemplate": true, "cloudInit": pt.Props{"user": "base", "storage": home}},
			)}
			p["vm"] = w.clone(false, pveDisk("scsi0", pt.Props{"storage": w.chainStorage}))
			w.up(p)
			assert.Regexp(t, "^"+w.chainStorage+`:.*\.qcow2$`, w.Output("vm", "volumes.scsi0"), home)
			w.byHand(http.MethodPost, w.id("vm"), "/snapshot", "snapname", "first")
			w.destroy()
		}
	})
}
