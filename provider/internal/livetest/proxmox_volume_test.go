package livetest

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

func pveSized(storage, size string) pt.Props {
	return pveDisk("scsi1", pt.Props{"storage": storage, "size": size})
}

func TestProxmoxADiskGrowsWithinAndPastAnExtent(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(w.booting(pveSized(w.storage, "5M")))
		for _, size := range []string{"6M", "9M", "12M"} {
			w.upWithRestarts(0, "vm", w.booting(pveSized(w.storage, size)))
		}
		assert.Contains(t, w.config("vm")["scsi1"], "size=12M")
		assert.Empty(t, w.pending("vm"))
	})
}

func TestProxmoxADiskOfPartOfAnExtentMovesLiveBothWays(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(w.booting(pveSized(w.secondStorage, "9M")))
		for _, step := range [][2]string{{w.storage, "9M"}, {w.storage, "13M"}, {w.secondStorage, "13M"}} {
			w.upWithRestarts(0, "vm", w.booting(pveSized(step[0], step[1])))
			assert.Regexp(t, "^"+step[0]+":", w.config("vm")["scsi1"])
		}
		assert.Len(t, w.volumes(), 3)
	})
}

func TestProxmoxADiskOfAnOldMachineVersionMoves(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		old := pt.Props{"machine": "pc-i440fx-8.1", "forceStop": true, "shutdownTimeout": "1s"}
		w.up(w.booting(old, pveSized(w.secondStorage, "9M")))
		w.up(w.booting(old, pveSized(w.storage, "9M")))
		assert.Regexp(t, "^"+w.storage+":", w.config("vm")["scsi1"])
		assert.Equal(t, "running", w.status("vm")["qmpstatus"])
	})
}

func TestProxmoxAnEFIDiskMovesToTheFirstStorage(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		on := func(storage string) pt.Program {
			return pt.Program{"vm": w.vm(pt.Props{
				"bios": "ovmf", "machine": "q35", "memory": "256M", "forceStop": true, "shutdownTimeout": "1s", "efiDisk": pt.Props{"storage": storage},
			})}
		}
		w.up(on(w.secondStorage))
		w.up(on(w.storage))
		assert.Regexp(t, "^"+w.storage+":", w.config("vm")["efidisk0"])
	})
}

func TestProxmoxAStandaloneDiskOfPartOfAnExtentMovesWhileItsVMRuns(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		on := func(storage string) pt.Program {
			return w.withData(w.booting(pveAttached), pt.Props{"storage": storage, "size": "9M", "restart": "auto"})
		}
		w.up(on(w.secondStorage))
		w.upWithRestarts(1, "vm", on(w.storage))
		assert.Regexp(t, "^"+w.storage+":", w.config("vm")["scsi1"])
		w.awaitBoot("vm")
	})
}

func TestProxmoxAMovedDiskStaysOutOfItsHoldersBackups(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		for _, storage := range []string{w.secondStorage, w.storage} {
			w.up(w.withData(pt.Program{"vm": w.vm(pveAttached, pt.Props{"powerState": "stopped"})}, pt.Props{"storage": storage}))
		}
		holder, _, _ := strings.Cut(w.Get(pveData).ID, "-")
		config := w.object(fmt.Sprintf("/nodes/%s/qemu/%s/config", w.node, holder))
		assert.Regexp(t, "^"+w.storage+":.*backup=0", config["scsi1"])
		assert.Equal(t, "pulumi-disk", config["tags"])
	})
}

func TestProxmoxAnExistingVolumeOutlivesEveryVMThatHasIt(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		// A VM that keeps a dropped disk stands for the volume's owner.
		owner := w.stack("owner", map[string]string{"PROXMOX_VE_API_TOKEN": w.token})
		stopped := pt.Props{"powerState": "stopped"}
		owner.MustUp(pt.Program{"owner": w.vm(stopped, pveSized(w.secondStorage, "4M"))})
		volume := owner.Output("owner", "volumes.scsi1").(string)
		has, deletes := pveDisk("scsi1", pt.Props{"volume": volume}), pt.Props{"removedDisks": "delete"}
		assert.Contains(t, w.Preview(w.booting(has)).Said(), "is in use by")
		owner.MustUp(pt.Program{"owner": w.vm(stopped)})

		w.up(w.booting(has, deletes))
		assert.Equal(t, volume, pveVolumeOf(w.config("vm").text("scsi1")))
		generated, err := w.stack("import", map[string]string{"PROXMOX_VE_API_TOKEN": w.token}).Import("vm", "virt:proxmox:Vm", fmt.Sprint(w.id("vm")))
		require.NoError(t, err)
		assert.Equal(t, pt.Props{"volume": volume}, generated.Inputs["disks"].(pt.Props)["scsi1"])

		w.awaitBoot("vm")
		w.upWithRestarts(0, "vm", w.booting(deletes))
		assert.NotContains(t, w.config("vm"), "scsi1")
		w.upWithRestarts(0, "vm", w.booting(has, deletes))
		require.NoError(t, w.Destroy().Err())
		assert.NoError(t, w.call(http.MethodGet, fmt.Sprintf("/nodes/%s/storage/%s/content/%s", w.node, w.secondStorage, url.PathEscape(volume))))
		require.NoError(t, owner.Destroy().Err())
	})
}
