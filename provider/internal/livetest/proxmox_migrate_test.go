package livetest

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// away is the inputs that put a VM on the second node.
func (w *pve) away() pt.Props {
	w.needs(w.secondNode, "SECOND_NODE")
	return pt.Props{"node": w.secondNode}
}

func TestProxmoxAChangedNodeMigratesTheVMLive(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needs(w.secondNode, "SECOND_NODE")
		// The shared option does not keep the server from copying a local volume.
		seeded := overlaid(pveDisk("scsi0", pt.Props{"shared": true}), pt.Props{"cloudInit": pt.Props{"hostname": "a", "storage": w.fileStorage}})
		w.up(w.booting(seeded))
		uuid := w.config("vm")["smbios1"]
		w.awaitBoot("vm")

		w.up(w.booting(seeded, pt.Props{"node": w.secondNode}))
		assert.Equal(t, w.secondNode, w.guests()[w.id("vm")])
		assert.Equal(t, "running", w.status("vm")["status"])

		w.up(w.booting(seeded, pt.Props{"powerState": "stopped"}))
		assert.Equal(t, w.node, w.guests()[w.id("vm")])
		assert.Equal(t, uuid, w.config("vm")["smbios1"])
	})
}

func TestProxmoxAVMWithAVNCClipboardMigratesWithOneRestart(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needs(w.secondNode, "SECOND_NODE")
		// From machine version 10.1 on, the clipboard migrates live.
		clipboard := pt.Props{"vga": pt.Props{"clipboard": "vnc"}, "machine": "pc-i440fx-7.2"}
		w.up(w.booting(clipboard))
		assert.Contains(t, w.upWithRestarts(1, "vm", w.booting(clipboard, pt.Props{"node": w.secondNode})).Said(), "vga.clipboard")
		assert.Equal(t, w.secondNode, w.guests()[w.id("vm")])
	})
}

func TestProxmoxAMigrationTakesAlongWhatIsKeptPendingOrGenerated(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		away, extra := w.away(), pveDisk("scsi1", pt.Props{"storage": w.storage, "size": "4M"})
		base := pt.Props{"restart": "never", "cloudInit": pt.Props{"user": "a"}, "tpm": pt.Props{"storage": w.storage}}
		w.up(w.booting(base, extra))
		w.awaitBoot("vm")
		base = overlaid(base, pt.Props{"cores": 2}, pveDisk("scsi0", pt.Props{"discard": true}))
		w.up(w.booting(base))

		w.up(w.booting(base, away))
		assert.Equal(t, w.secondNode, w.guests()[w.id("vm")])
		assert.ElementsMatch(t, []string{"cores", "scsi0"}, w.pending("vm"))
		assert.Equal(t, w.config("vm")["unused0"], w.Output("vm", "keptVolumes.scsi1"))

		w.up(w.booting(base, extra, pt.Props{"restart": "auto"}))
		assert.Empty(t, w.pending("vm"))
		assert.NotContains(t, w.config("vm"), "unused0")
		assert.Len(t, w.volumes(), 5)
	})
}

func TestProxmoxAPausedVMMigratesAndStaysPaused(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		away := w.away()
		w.up(w.booting())
		w.byHand(http.MethodPost, w.id("vm"), "/status/suspend")
		w.up(w.booting(away))
		assert.Equal(t, w.secondNode, w.guests()[w.id("vm")])
		assert.Equal(t, "paused", w.status("vm")["qmpstatus"])
	})
}

func TestProxmoxVMsAreMadeOnAnotherNodeThanTheirSource(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		away, p := w.away(), w.withTemplate()
		p["vm"] = w.clone(false, away, pt.Props{"cloudInit": pt.Props{"hostname": "a", "storage": w.fileStorage}})
		p["shared"] = w.guest(pt.Props{"isTemplate": true}, pveDisk("scsi0", pt.Props{"storage": w.secondStorage}))
		p["linked"] = w.vm(away, pt.Props{"clone": pt.Props{"vmId": pt.Ref{Resource: "shared", Output: "vmId"}}, "powerState": "stopped"})
		w.up(p)
		assert.Equal(t, w.secondNode, w.guests()[w.id("vm")])
		assert.Equal(t, w.secondNode, w.guests()[w.id("linked")])
		assert.Equal(t, "running", w.status("vm")["status"])

		p["template"].Inputs["node"] = w.secondNode
		w.up(p)
		assert.Equal(t, w.secondNode, w.guests()[w.id("template")])
	})
}

func TestProxmoxAStandaloneDiskFollowsItsVMToAnotherNode(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		away, anywhere := w.away(), pt.Props{"node": nil}
		withDisk := func(p pt.Program) pt.Program {
			data := w.withData(p)[pveData]
			data.Inputs = overlaid(data.Inputs, anywhere)
			p[pveData] = data
			return p
		}
		w.up(withDisk(w.booting(pveAttached)))
		w.awaitBoot("vm")
		w.up(withDisk(w.booting(pveAttached, away)))
		assert.Equal(t, w.secondNode, w.guests()[w.id("vm")])
		assert.Equal(t, "running", w.status("vm")["status"])
		assert.Equal(t, w.secondNode, w.volumes()[pveVolumeOf(w.config("vm").text("scsi1"))])
		assert.Len(t, w.volumes(), 3)
		w.awaitBoot("vm")
	})
}

func TestProxmoxAVMWithSnapshotsMigratesWithThem(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		away, format := w.away(), w.snapshotFormat()
		if format == nil || w.typeOf(w.storage) == "lvm" {
			t.Skip("not every block storage can send its snapshots to another node")
		}
		w.up(w.booting(format))
		for _, name := range []string{"first", "second"} {
			w.byHand(http.MethodPost, w.id("vm"), "/snapshot", "snapname", name)
		}
		// That leaves a snapshot, and a config which has no parent.
		w.byHand(http.MethodPost, w.id("vm"), "/snapshot/first/rollback")
		w.byHand(http.MethodDelete, w.id("vm"), "/snapshot/first")
		require.NotContains(t, w.config("vm"), "parent")
		w.byHand(http.MethodPost, w.id("vm"), "/status/start")

		w.upWithRestarts(1, "vm", w.booting(format, away))
		assert.Equal(t, w.secondNode, w.guests()[w.id("vm")])
		w.byHand(http.MethodPost, w.id("vm"), "/snapshot/second/rollback")
	})
}

func TestProxmoxASnapshotOfALocalISOIsRefusedBeforeTheVMGoesDown(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		away := w.away()
		w.needsSnapshots()
		seeded := overlaid(w.snapshotFormat(), pt.Props{"cloudInit": pt.Props{"hostname": "a", "storage": w.fileStorage}})
		w.up(w.booting(seeded))
		w.byHand(http.MethodPost, w.id("vm"), "/snapshot", "snapname", "first")
		w.awaitBoot("vm")

		before := w.fence.written()
		assert.ErrorContains(t, w.Up(w.booting(seeded, away)).Err(), `snapshot "first"`)
		assert.Equal(t, before, w.fence.written())
	})
}

func TestProxmoxAnHAVMMigratesRunningAndStopped(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		away := overlaid(w.managed(), w.away(), pt.Props{"ha": pt.Props{"nodes": []string{w.secondNode}}})
		seeded := pt.Props{"cloudInit": pt.Props{"hostname": "a", "storage": w.fileStorage}}
		w.up(w.booting(seeded, w.managed()))
		w.awaitHA("started")

		w.up(w.booting(seeded, away))
		assert.Equal(t, w.secondNode, w.guests()[w.id("vm")])
		assert.Equal(t, "running", w.status("vm")["status"])

		w.up(w.booting(seeded, w.managed(), pt.Props{"powerState": "stopped"}))
		assert.Equal(t, w.node, w.guests()[w.id("vm")])
		w.awaitHA("stopped")
	})
}
