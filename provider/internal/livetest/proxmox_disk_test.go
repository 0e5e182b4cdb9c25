package livetest

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// pveData names the standalone Disk, and so its holder.
const pveData = pveMark + "-data"

var pveAttached = pveDisk("scsi1", pt.Props{"diskId": pt.Ref{Resource: pveData, Output: "id"}})

func pveVolumeOf(drive string) string { return strings.Split(drive, ",")[0] }

// withData adds a standalone Disk to a program.
func (w *pve) withData(p pt.Program, inputs ...pt.Props) pt.Program {
	p[pveData] = pt.Resource{Type: "virt:proxmox:Disk", Inputs: overlaid(pt.Props{"storage": w.storage, "size": "4M", "node": w.node}, overlaid(inputs...))}
	return p
}

func TestProxmoxADiskGrowsAndMovesLiveButNeverShrinks(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(w.booting())
		moved := pveDisk("scsi0", pt.Props{"storage": w.secondStorage, "size": "20M"})
		w.upWithRestarts(0, "vm", w.booting(moved))
		assert.Regexp(t, "^"+w.secondStorage+":.*,size=20M$", w.config("vm")["scsi0"])
		assert.Len(t, w.volumes(), 2)

		before := w.fence.written()
		assert.ErrorContains(t, w.Up(w.booting(moved, pveDisk("scsi0", pt.Props{"size": "8M"}))).Err(), "shrink")
		assert.Equal(t, before, w.fence.written())
	})
}

func TestProxmoxAPendingDiskOptionSurvivesALiveMove(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(w.booting())
		option, never := pveDisk("scsi0", pt.Props{"discard": true}), pt.Props{"restart": "never"}
		w.upWithRestarts(0, "vm", w.booting(option, never))
		w.upWithRestarts(0, "vm", w.booting(option, never, pveDisk("scsi0", pt.Props{"storage": w.secondStorage, "size": "8M"})))
		assert.Equal(t, []string{"scsi0"}, w.pending("vm"))

		w.upWithRestarts(1, "vm", w.booting(option, pveDisk("scsi0", pt.Props{"size": "8M", "ssd": true})))
		assert.Regexp(t, "^"+w.storage+":.*,discard=on,size=8M,ssd=1$", w.config("vm")["scsi0"])
		assert.Len(t, w.volumes(), 2)
	})
}

func TestProxmoxARemovedDiskIsKeptUntilItsDeletionIsAsked(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		for slot, restarts := range map[string]int{"scsi1": 0, "sata1": 1} {
			extra := pveDisk(slot, pt.Props{"storage": w.storage, "size": "4M"})
			w.up(w.booting(extra))
			volume := w.Output("vm", "volumes."+slot)
			w.awaitBoot("vm")

			w.upWithRestarts(restarts, "vm", w.booting())
			assert.Equal(t, volume, w.Output("vm", "keptVolumes."+slot))
			assert.Equal(t, volume, w.config("vm")["unused0"])

			w.upWithRestarts(restarts, "vm", w.booting(extra))
			assert.Equal(t, volume, pveVolumeOf(w.config("vm").text(slot)))

			w.upWithRestarts(restarts, "vm", w.booting(pt.Props{"removedDisks": "delete"}))
			assert.NotContains(t, w.volumes(), volume)
			w.destroy()
		}
	})
}

func TestProxmoxEFIAndTPMDisksAreMadeMovedAndCloned(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		firmware := func(storage string) pt.Props {
			return pt.Props{
				"bios": "ovmf", "machine": "q35", "memory": "256M", "forceStop": true, "shutdownTimeout": "1s",
				"efiDisk": pt.Props{"storage": storage, "preEnrolledKeys": true}, "tpm": pt.Props{"storage": storage},
			}
		}
		w.up(pt.Program{"template": w.vm(firmware(w.storage))})
		assert.Regexp(t, "efitype=4m,(ms-cert=\\w+,)?pre-enrolled-keys=1", w.config("template")["efidisk0"])
		assert.Regexp(t, "version=v2.0", w.config("template")["tpmstate0"])

		w.upWithRestarts(1, "template", pt.Program{"template": w.vm(firmware(w.secondStorage))})
		assert.Regexp(t, "^"+w.secondStorage+":", w.config("template")["efidisk0"])
		assert.Regexp(t, "^"+w.secondStorage+":", w.config("template")["tpmstate0"])
		assert.Len(t, w.volumes(), 2)

		w.up(pt.Program{
			"template": w.vm(firmware(w.secondStorage), pt.Props{"isTemplate": true}),
			"vm":       w.clone(false, firmware(w.storage), pt.Props{"powerState": "stopped"}),
		})
		assert.Regexp(t, "^"+w.storage+":", w.config("vm")["tpmstate0"])
		assert.Len(t, w.volumes(), 4)
	})
}

func TestProxmoxAStandaloneDiskGrowsAndMovesWhileAttached(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(w.withData(w.booting()))
		id := w.Get(pveData).ID
		w.upWithRestarts(0, "vm", w.withData(w.booting(pveAttached)))
		w.upWithRestarts(0, "vm", w.withData(w.booting(pveAttached), pt.Props{"size": "12M"}))
		assert.Contains(t, w.config("vm")["scsi1"], "size=12M")

		moved := pt.Props{"size": "12M", "storage": w.secondStorage}
		assert.ErrorContains(t, w.Up(w.withData(w.booting(pveAttached), moved)).Err(), "restart")
		w.upWithRestarts(1, "vm", w.withData(w.booting(pveAttached), moved, pt.Props{"restart": "auto"}))
		assert.Regexp(t, "^"+w.secondStorage+":", w.Output(pveData, "volume"))
		assert.Equal(t, w.Output(pveData, "volume"), pveVolumeOf(w.config("vm").text("scsi1")))
		assert.Equal(t, id, w.Get(pveData).ID)
		assert.Len(t, w.volumes(), 3)

		w.awaitBoot("vm")
		w.up(w.withData(pt.Program{}, moved, pt.Props{"size": "16M"}))
		assert.Contains(t, w.volumes(), w.Output(pveData, "volume"))
		assert.Len(t, w.volumes(), 1)
	})
}

func TestProxmoxAStandaloneDiskIsHandedOverAndOutlivesItsVM(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(w.withData(pt.Program{"image": w.image, "a": w.guest(pveAttached), "b": w.guest()}))
		volume := w.Output(pveData, "volume")
		w.awaitBoot("a")

		w.upWithRestarts(0, "a", w.withData(pt.Program{"image": w.image, "a": w.guest(), "b": w.guest(pveAttached)}))
		assert.NotContains(t, w.config("a"), "scsi1")
		assert.Equal(t, volume, pveVolumeOf(w.config("b").text("scsi1")))

		other := w.stack("other", map[string]string{"PROXMOX_VE_API_TOKEN": w.token})
		declared, err := other.Import(pveData, "virt:proxmox:Disk", w.Get(pveData).ID)
		require.NoError(t, err)
		other.RequireSettled(pt.Program{pveData: declared})
		assert.ErrorContains(t, other.Destroy().Err(), "scsi1")

		w.byHand(http.MethodPost, w.id("b"), "/status/stop")
		w.byHand(http.MethodDelete, w.id("b"), "", "purge", "1")
		assert.Contains(t, w.volumes(), volume)
	})
}
