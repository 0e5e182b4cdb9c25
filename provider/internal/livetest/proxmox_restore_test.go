package livetest

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// backupJobName returns a name for a job, which is deleted when the test ends.
func (w *pve) backupJobName(label string) string {
	name := fmt.Sprintf("%s-%d-%s", pveMark, w.fence.first, label)
	w.t.Cleanup(func() { _ = w.call(http.MethodDelete, "/cluster/backup/"+name) }) // It may be gone already.
	return name
}

// The jobs of these tests are disabled, so that none runs.
func TestProxmoxABackupJobIsCreatedChangedAndImported(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		name := w.backupJobName("ours")
		job := func(inputs pt.Props) pt.Program {
			base := pt.Props{"name": name, "schedule": "sat 02:00", "storage": w.fileStorage, "enabled": false}
			return pt.Program{"job": {Type: "virt:proxmox:BackupJob", Inputs: overlaid(base, inputs)}}
		}
		w.up(job(pt.Props{
			"vmIds": []any{w.fence.first}, "keep": pt.Props{"last": 3, "weekly": 2}, "comment": "a: b, é 100%", "notes": "{{guestname}}\nC:\\é",
			"notification": pt.Props{"mailTo": []any{"root"}, "mailOn": "failure"}, "compression": "none", "repeatMissed": true,
		}))
		w.up(job(pt.Props{"all": true, "exclude": []any{w.fence.first}, "keep": pt.Props{"all": true}, "notes": "other", "mode": "stop"}))
		p := job(pt.Props{"vmIds": []any{w.fence.first}, "keep": pt.Props{"daily": 7, "last": 0}})
		w.up(p)
		stored := w.object("/cluster/backup/" + name)
		for _, key := range []string{"all", "exclude", "comment", "mailto", "mailnotification", "notes-template", "mode"} {
			assert.NotContains(t, stored, key)
		}
		assert.Equal(t, "zstd", stored.text("compress"))

		w.Forget("job")
		imported, err := w.Import("job", p["job"].Type, name)
		require.NoError(t, err)
		w.RequireSettled(pt.Program{"job": imported})
	})
}

func TestProxmoxAReplacedVMStaysInSomebodysBackupJob(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		declare := func(cores int, deleteFirst bool) pt.Program {
			vm := w.vm(pt.Props{"cores": cores, "powerState": "stopped"})
			vm.ReplaceOnChanges, vm.DeleteBeforeReplace = []string{"cores"}, deleteFirst
			return pt.Program{"vm": vm}
		}
		w.up(declare(1, false))
		name := w.backupJobName("theirs")
		require.NoError(t, w.call(http.MethodPost, "/cluster/backup", "id", name, "schedule", "sat 02:00", "enabled", "0",
			"storage", w.fileStorage, "vmid", strconv.Itoa(w.id("vm")), "comment", "theirs: é"))
		for i, deleteFirst := range []bool{false, true} {
			w.up(declare(2-i, deleteFirst))
			job := w.object("/cluster/backup/" + name)
			assert.Equal(t, []string{strconv.Itoa(w.id("vm")), "theirs: é"}, []string{job.text("vmid"), job.text("comment")})
		}
		assert.Contains(t, w.destroy().Said(), "backup job "+name+" still names")
		assert.NotEmpty(t, w.object("/cluster/backup/"+name).text("vmid"))
	})
}

func TestProxmoxARestoredVMBootsWithItsOwnSeedAndItsDisk(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		seed := pt.Props{"cloudInit": pt.Props{"userData": "#cloud-config\n{}\n", "storage": w.fileStorage}}
		disk := func(onCopy any) pt.Props {
			return pveDisk("scsi1", pt.Props{"diskId": pt.Ref{Resource: "data", Output: "id"}, "onDiskCopy": onCopy})
		}
		p := w.booting(seed, disk(nil), pveDisk("scsi2", pt.Props{"storage": w.storage, "size": "4M", "backup": false}),
			pt.Props{"powerState": "stopped", "description": "100% ours: é\nmore"})
		p["data"] = pt.Resource{Type: "virt:proxmox:Disk", Inputs: pt.Props{"storage": w.storage, "size": "4M", "node": w.node}}
		p["backup"] = pt.Resource{Type: "virt:proxmox:Backup", Inputs: pt.Props{"vmId": pt.Ref{Resource: "vm", Output: "vmId"}, "storage": w.fileStorage}}
		w.up(p)
		original, vmid, backup := w.config("vm"), w.id("vm"), w.Output("backup", "volume")
		p["backup"].Inputs["vmId"] = vmid
		p["copy"] = w.vm(pt.Props{"restore": pt.Props{"backup": backup, "keepIdentity": true}})
		require.ErrorContains(t, w.Preview(p).Err(), "still has the UUID")

		p["copy"] = w.vm(seed, pt.Props{"restore": pt.Props{"backup": backup, "storage": w.secondStorage}})
		w.up(p)
		restored := w.config("copy")
		assert.NotEqual(t, original.text("smbios1"), restored.text("smbios1"))
		assert.Equal(t, "100% ours: é\nmore", restored.text("description"))
		assert.Contains(t, restored.text("ide2"), fmt.Sprintf("virt-seed-%d-", w.id("copy")))
		assert.NotContains(t, restored, "scsi2")
		// Only a guest whose boot sector has come back obeys the power button.
		w.awaitBoot("copy")
		p["copy"].Inputs["powerState"] = "stopped"
		w.up(p)

		delete(p, "copy")
		delete(p, "vm")
		w.MustUp(p)
		p["vm"] = w.vm(disk("adopt"), pt.Props{"vmId": vmid, "powerState": "stopped", "restore": pt.Props{"backup": backup, "keepIdentity": true}})
		w.MustUp(p)
		require.NoError(t, w.Refresh().Err())
		restored = w.config("vm")
		assert.Equal(t, []string{original.text("smbios1"), original.text("net0")}, []string{restored.text("smbios1"), restored.text("net0")})
		assert.Contains(t, restored.text("scsi1"), w.Output("data", "volume"))
		assert.Contains(t, restored.text("ide2"), "cloudinit")
	})
}
