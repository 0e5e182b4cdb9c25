package proxmoxsim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const vzdump = "/nodes/pve1/vzdump"

// withBackupStorages runs a test with VM 100, a file storage and a backup server that both keep two backups.
func withBackupStorages(t *testing.T, test func(t *testing.T, w world, storage string)) {
	for _, storage := range []string{"files", "server"} {
		spec := proxmoxsim.DefaultSpec()
		spec.Storages = append(spec.Storages,
			proxmoxsim.StorageSpec{Name: "files", Type: "nfs", Content: []string{"backup"}, PruneBackups: "keep-last=2"},
			proxmoxsim.StorageSpec{Name: "server", Type: "pbs", PruneBackups: "keep-last=2"})
		spec.Users = []proxmoxsim.User{{ID: "ann@pve", Grants: []proxmoxsim.Grant{{Path: "/vms/100", Role: "PVEVMUser"}, {Path: "/storage", Role: "PVEDatastoreUser"}}}}
		t.Run(storage, func(t *testing.T) {
			simulate(t, proxmoxsim.Options{Spec: spec}, func(t *testing.T, w world) {
				w.running(params{"name": "db", "scsi0": "cephpool:8", "scsi1": "cephpool:1,backup=0", "scsi2": "cephpool:1", "ide2": "cephpool:cloudinit"})
				test(t, w, storage)
			})
		})
	}
}

func (w world) lastTask() proxmoxsim.Task { return w.Tasks()[len(w.Tasks())-1] }

func TestABackupHoldsTheAttachedDisksAsTheyWere(t *testing.T) {
	withBackupStorages(t, func(t *testing.T, w world, storage string) {
		w.must("PUT", vm100+"/config", params{"delete": "scsi2"})
		require.NoError(t, w.Write(100, "scsi0", "before"))
		task, err := w.Submit("POST", vzdump, params{"vmid": "100", "storage": storage, "notes-template": `{{guestname}} on {{node}}\nmore`})
		require.NoError(t, err)
		require.NoError(t, w.Write(100, "scsi0", "after"))
		w.fails("VM is locked (backup)", "PUT", vm100+"/config", params{"cores": "2"})
		assert.Empty(t, w.Backups())
		require.NoError(t, w.Wait(task))

		backup := w.Backups()[0]
		assert.Len(t, backup.Disks, 1)
		assert.Equal(t, "before", backup.Disks["scsi0"].Token)
		assert.NotContains(t, backup.Config, "unused0")
		assert.NotContains(t, w.vm(100).Config, "lock")
		content := "/nodes/pve2/storage/" + storage + "/content"
		assert.Equal(t, "db on pve1", field(w.must("GET", content, params{"vmid": "100"}).([]any)[0], "notes"))
		assert.Equal(t, "db on pve1\nmore", field(w.must("GET", content+"/"+backup.ID, nil), "notes"))
	})
}

func TestVzdumpPrunesUnlessItIsToldNotTo(t *testing.T) {
	withBackupStorages(t, func(t *testing.T, w world, storage string) {
		w.must("POST", vzdump, params{"vmid": "100", "storage": storage, "protected": "1"})
		for range 3 {
			w.must("POST", vzdump, params{"vmid": "100", "storage": storage})
		}
		require.Len(t, w.Backups(), 3)
		assert.True(t, w.Backups()[0].Protected)

		w.fails("job errors", "POST", vzdump, params{"vmid": "100", "storage": storage, "remove": "0"})
		assert.Contains(t, w.lastTask().Log[1], "There is a max backup limit of 2")
		w.must("POST", vzdump, params{"vmid": "100", "storage": storage, "remove": "0", "protected": "1"})
		assert.Len(t, w.Backups(), 4)
	})
}

func TestProtectionIsCappedAndKeepsABackup(t *testing.T) {
	withBackupStorages(t, func(t *testing.T, w world, storage string) {
		protected := params{"vmid": "100", "storage": storage, "protected": "1"}
		for i := range 6 {
			_, err := w.DoAs("ann@pve", "POST", vzdump, protected)
			assert.Equal(t, i == 5, err != nil)
		}
		assert.Contains(t, w.lastTask().Log[1], "limited to 5")
		w.must("POST", vzdump, protected)

		path := "/nodes/pve1/storage/" + storage + "/content/" + w.Backups()[0].ID
		w.fails("cannot remove protected", "DELETE", path, nil)
		w.must("PUT", path, params{"protected": "0"})
		w.must("DELETE", path, nil)
		assert.Len(t, w.Backups(), 5)
	})
}

func TestVzdumpAnswersOKOnTheWrongNodeAndRunsOneAtATime(t *testing.T) {
	withBackupStorages(t, func(t *testing.T, w world, storage string) {
		assert.Equal(t, "OK", w.must("POST", "/nodes/pve2/vzdump", params{"vmid": "100", "storage": storage}))
		assert.Empty(t, w.Backups())
		w.fails("job errors", "POST", vzdump, params{"vmid": "101", "storage": storage})
		w.fails("wrong content type", "POST", vzdump, params{"vmid": "100", "storage": "cephpool"})

		_, err := w.Submit("POST", vzdump, params{"vmid": "100", "storage": storage})
		require.NoError(t, err)
		w.must("POST", vzdump, params{"vmid": "9000", "storage": storage})
		assert.Equal(t, "INFO: trying to get global lock - waiting...", w.lastTask().Log[0])
	})
}

func TestTheBackupOfAStoppedVMNeedsItToBeAbleToStart(t *testing.T) {
	withBackupStorages(t, func(t *testing.T, w world, storage string) {
		require.NoError(t, w.PowerOff(100))
		task, err := w.Submit("POST", vzdump, params{"vmid": "100", "storage": storage})
		require.NoError(t, err)
		time.Sleep(time.Second)
		assert.Equal(t, "prelaunch", field(w.must("GET", vm100+"/status/current", nil), "qmpstatus"))
		require.NoError(t, w.Wait(task))

		w.must("PUT", vm100+"/config", params{"net0": "virtio,bridge=gone"})
		w.fails("job errors", "POST", vzdump, params{"vmid": "100", "storage": storage})
		assert.Len(t, w.Backups(), 1)
		assert.Len(t, w.must("GET", "/nodes/pve1/storage/"+storage+"/content", nil), 1)
	})
}
