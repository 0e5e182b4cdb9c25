package livetest

import (
	"fmt"
	"net/http"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

var pveSaysRestart = regexp.MustCompile(`(?i)\brestart`)

// upDeaf makes a VM without a disk, in which nothing hears the power button.
func (w *pve) upDeaf() {
	w.up(pt.Program{"vm": w.vm()})
	if w.simulator != nil {
		require.NoError(w.t, w.simulator.SetGuest(w.id("vm"), proxmoxsim.Guest{NoAgent: true, IgnoresACPI: true}))
	}
}

func TestProxmoxDestroyLeavesNothingOfAPausedVMWithPendingAndUnusedDisks(t *testing.T) {
	onProxmox(t, func(_ *testing.T, w *pve) {
		w.up(w.booting(pt.Props{"cloudInit": pt.Props{"user": "a"}}, pveDisk("scsi1", pt.Props{"storage": w.storage, "size": "4M"})))
		w.awaitBoot("vm")
		w.byHand(http.MethodPost, w.id("vm"), "/config", "sata0", w.secondStorage+":1", "delete", "scsi1")
		w.byHand(http.MethodPost, w.id("vm"), "/status/suspend")
		w.destroy()
	})
}

func TestProxmoxDestroyLeavesNothingOfAVMWithSnapshots(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needsSnapshots()
		inputs := overlaid(w.snapshotFormat(), pt.Props{"cloudInit": pt.Props{"user": "a"}})
		w.up(w.booting(inputs))
		w.byHand(http.MethodPost, w.id("vm"), "/snapshot", "snapname", "first")
		w.RequireSettled(w.booting(inputs))

		moved := w.booting(inputs, pveDisk("scsi0", pt.Props{"storage": w.secondStorage, "format": nil}))
		assert.ErrorContains(t, w.Up(moved).Err(), `snapshot "first"`)

		// Now only the snapshot refers to the old volume.
		w.byHand(http.MethodPost, w.id("vm"), "/move_disk", "disk", "scsi0", "storage", w.secondStorage)
		w.byHand(http.MethodPost, w.id("vm"), "/status/stop")
		assert.Len(t, w.volumes(), 4)
		w.destroy()
	})
}

func TestProxmoxDestroyDoesNotWaitBehindAShutdownOrReboot(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		for _, action := range []string{"shutdown", "reboot"} {
			w.upDeaf()
			require.NoError(t, w.send(new(string), http.MethodPost, w.path(w.id("vm"))+"/status/"+action, "timeout", "600"))
			time.Sleep(time.Second)
			start := time.Now()
			w.destroy()
			assert.Less(t, time.Since(start), 5*time.Minute, action)
		}
	})
}

func TestProxmoxAProtectedVMIsLeftRunning(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(pt.Program{"vm": w.vm(pt.Props{"protection": true})})
		assert.ErrorContains(t, w.Destroy().Err(), "protection")
		assert.Equal(t, "running", w.status("vm")["status"])
		w.up(pt.Program{"vm": w.vm()})
	})
}

func TestProxmoxAVMDeletedByHandIsGoneAndItsSuccessorIsSpared(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		p := w.parked(pveDisk("scsi0", pt.Props{"storage": w.storage, "size": "4M"}))
		w.up(p)
		w.byHand(http.MethodDelete, w.id("vm"), "")
		assert.Equal(t, "delete", w.Refresh().Ops["vm"])

		w.up(p)
		w.byHand(http.MethodDelete, w.id("vm"), "")
		w.destroy()

		w.up(p)
		vmid, volume := w.id("vm"), w.Output("vm", "volumes.scsi0")
		w.byHand(http.MethodDelete, vmid, "")
		require.NoError(t, w.call(http.MethodPost, "/nodes/"+w.node+"/qemu", "vmid", fmt.Sprint(vmid), "name", pveMark, "scsi0", w.storage+":1"))
		require.NoError(t, w.Destroy().Err())
		assert.Contains(t, w.volumes(), volume)
		w.byHand(http.MethodDelete, vmid, "")
	})
}
