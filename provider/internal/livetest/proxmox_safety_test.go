package livetest

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/asset"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// refuses requires that a run fails with a text before any write.
func (w *pve) refuses(text string, run func() pt.Result) {
	w.t.Helper()
	before := w.fence.written()
	require.ErrorContains(w.t, run().Err(), text)
	require.Equal(w.t, before, w.fence.written())
}

func (w *pve) refusesUp(text string, p pt.Program) {
	w.t.Helper()
	w.refuses(text, func() pt.Result { return w.Up(p) })
}

func (w *pve) smallDisk(slot string) pt.Props {
	return pveDisk(slot, pt.Props{"storage": w.storage, "size": "4M"})
}

func TestProxmoxAReplacementFromAMistypedTemplateDeletesNothing(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		name := fmt.Sprint(pveMark, "-", w.fence.first)
		from := func(template string, cores int) pt.Program {
			vm := w.vm(pt.Props{"vmId": w.fence.first + 5, "clone": pt.Props{"name": template}, "cores": cores, "powerState": "stopped"})
			vm.ReplaceOnChanges, vm.DependsOn = []string{"clone", "cores"}, []string{"template"}
			return pt.Program{"template": w.vm(w.smallDisk("scsi0"), pt.Props{"name": name, "isTemplate": true}), "vm": vm}
		}
		w.up(from(name, 1))
		was := w.config("vm")
		assert.NotEqual(t, w.config("template")["vmgenid"], was["vmgenid"])

		w.refusesUp("there is no VM or template", from(name+"-typo", 1))
		assert.Equal(t, was, w.config("vm"))

		w.up(from(name, 2))
		assert.NotEqual(t, was["vmgenid"], w.config("vm")["vmgenid"])
		assert.Len(t, w.volumes(), 2)
	})
}

func TestProxmoxADestroyThatIsCutShortIsCalledOffOrNamed(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		p := pt.Program{"vm": w.vm(w.smallDisk("scsi0"), pt.Props{"description": "Größe: 50%"})}
		w.up(p)
		w.fence.after("/status/stop", w.Kill)
		require.Error(t, w.Destroy().Err())
		w.await("the stop", func() bool { return w.status("vm")["status"] == "stopped" })
		assert.Equal(t, "Größe: 50%\n\npulumi-virt: unfinished destroy running scsi0", w.config("vm")["description"])

		require.NoError(t, w.Refresh().Err())
		w.up(p)
		assert.Equal(t, "running", w.status("vm")["status"])
		assert.Equal(t, "Größe: 50%", w.config("vm")["description"])

		// The first write after the stop frees the disk.
		w.fence.after("/status/stop", func() { w.fence.after("/config", w.Kill) })
		require.Error(t, w.Destroy().Err())
		w.await("the disk to go", func() bool { return w.config("vm")["scsi0"] == nil })
		assert.Contains(t, w.Refresh().Said(), "half destroyed")
		w.refusesUp("a destroy that was cut short has deleted scsi0", p)
	})
}

func TestProxmoxAKeptVolumeThatAnotherVMHasIsNotFreed(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(w.parked(w.smallDisk("scsi0"), w.smallDisk("scsi1")))
		w.up(w.parked(w.smallDisk("scsi0")))
		kept, stranger := w.Output("vm", "keptVolumes.scsi1").(string), w.fence.first+9
		require.NoError(t, w.call(http.MethodPost, "/nodes/"+w.node+"/qemu", "vmid", fmt.Sprint(stranger), "name", pveMark, "scsi0", kept))

		w.refuses(fmt.Sprint("in use by VM ", stranger), w.Destroy)
		w.byHand(http.MethodDelete, stranger, "")
		assert.Contains(t, w.volumes(), kept)
	})
}

func TestProxmoxADiskThatWasMovedByHandIsAdoptedOrAttachedAgain(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		choosing := func(choice string) pt.Program {
			return w.withData(w.booting(pveAttached, pveDisk("scsi1", pt.Props{"onDiskCopy": choice})))
		}
		for _, choice := range []string{"detach", "adopt"} {
			w.up(choosing("refuse"))
			original := w.Output(pveData, "volume")
			w.byHand(http.MethodPost, w.id("vm"), "/move_disk", "disk", "scsi1", "storage", w.secondStorage)
			copied := pveVolumeOf(w.config("vm").text("scsi1"))
			assert.Contains(t, w.Refresh().Said(), "no longer holds Disk")
			w.refusesUp("onDiskCopy: adopt", choosing("refuse"))
			w.refuses("Both were kept", func() pt.Result { return w.DestroyTargets("vm") })

			w.awaitBoot("vm")
			w.MustUp(choosing(choice))
			require.NoError(t, w.Refresh().Err())
			attached := pveVolumeOf(w.config("vm").text("scsi1"))
			assert.Equal(t, w.Output(pveData, "volume"), attached, choice)
			assert.Equal(t, "running", w.status("vm")["status"], choice)
			assert.Contains(t, w.volumes(), original, choice)
			if choice == "adopt" {
				assert.Regexp(t, "^"+w.secondStorage+":", attached)
			} else {
				assert.Equal(t, original, attached)
				assert.Contains(t, w.volumes(), copied)
			}
			w.destroy()
		}
	})
}

func TestProxmoxTwoDisksOfOneRunningVMMoveInOneUp(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		const second = pveData + "2"
		on := func(storage string) pt.Program {
			both := w.booting(pveAttached, pveDisk("scsi2", pt.Props{"diskId": pt.Ref{Resource: second, Output: "id"}}))
			p := w.withData(both, pt.Props{"storage": storage, "restart": "auto"})
			p[second] = p[pveData]
			return p
		}
		w.up(on(w.storage))
		w.awaitBoot("vm")
		w.up(on(w.secondStorage))
		for slot, name := range map[string]string{"scsi1": pveData, "scsi2": second} {
			assert.Regexp(t, "^"+w.secondStorage+":", w.Output(name, "volume"))
			assert.Equal(t, w.Output(name, "volume"), pveVolumeOf(w.config("vm").text(slot)))
		}
		assert.Equal(t, "running", w.status("vm")["status"])
		assert.Len(t, w.volumes(), 4)
	})
}

func TestProxmoxAFileIsResumedReplacedAndEditedWithoutLeftovers(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		image := func(text string) pt.Resource {
			path := filepath.Join(t.TempDir(), pveMark+".raw")
			require.NoError(t, os.WriteFile(path, []byte(strings.Repeat(text, 4096)), 0o600))
			file, err := asset.FromPath(path)
			require.NoError(t, err)
			return pt.Resource{Type: w.image.Type, Inputs: overlaid(w.image.Inputs, pt.Props{"file": file})}
		}
		seed := func(text string) pt.Resource {
			inputs := pt.Props{"storage": w.fileStorage, "node": w.node, "userData": "#cloud-config\nhostname: " + text + "\n"}
			return pt.Resource{Type: "virt:proxmox:CloudInit", Inputs: inputs}
		}
		upAlone := func(file pt.Resource) any {
			w.up(pt.Program{"file": file})
			volume := w.Output("file", "volume").(string)
			require.Equal(t, []string{volume}, slices.Collect(maps.Keys(w.volumes())))
			return volume
		}
		for _, declare := range []func(string) pt.Resource{image, seed} {
			// The marker goes up first, and then the file.
			w.fence.after("/upload", func() { w.fence.after("/upload", w.Kill) })
			require.Error(t, w.Up(pt.Program{"file": declare("a")}).Err())
			w.await("the file and its marker", func() bool { return len(w.volumes()) == 2 })
			assert.Contains(t, fmt.Sprint(w.volumes()), "/virt-pending-")

			first, forced := upAlone(declare("a")), declare("a")
			forced.Replace = true
			w.MustUp(pt.Program{"file": forced})
			assert.NotEqual(t, first, upAlone(declare("a")))
			assert.NotEqual(t, first, upAlone(declare("b")))
			w.destroy()
		}
	})
}

// Only the log of the task that removed a marker shows that a finished file was made for the same URN.
func TestProxmoxStacksOfOneNameShareANamedImage(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.image.Inputs["fileName"] = fmt.Sprintf("%s-%d.raw", pveMark, w.fence.first)
		p, env := pt.Program{"image": w.image}, func() map[string]string { return map[string]string{"PROXMOX_VE_API_TOKEN": w.token} }
		w.up(p)
		require.ErrorContains(t, w.stack("other", env()).Up(p).Err(), "exists already")

		namesake := w.stack("main", env())
		namesake.MustUp(p)
		assert.Contains(t, fmt.Sprint(w.volumes()), "/virt-shared-")
		require.NoError(t, namesake.Destroy().Err())
		assert.Equal(t, []string{w.Output("image", "volume").(string)}, w.leftovers())
		w.RequireSettled(p)
	})
}
