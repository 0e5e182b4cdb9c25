package proxmoxsim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func (w world) submit(method, path string, args params) string {
	w.t.Helper()
	upid, err := w.Submit(method, path, args)
	require.NoError(w.t, err)
	return upid
}

func TestStalledDestroyEndsOnlyWhenStoppedAndRepeated(t *testing.T) {
	simulate(t, proxmoxsim.Options{Version: "8.2", Faults: []string{proxmoxsim.StalledDestroy}}, func(t *testing.T, w world) {
		found := w.Inventory()
		w.must("POST", "/nodes/pve1/qemu", params{"vmid": "100", "virtio0": "local-lvm:20"})
		upid := w.submit("DELETE", vm100, nil)
		time.Sleep(30 * time.Minute)
		assert.Equal(t, []string{"qmdestroy 100"}, w.Inventory().RunningTasks)
		assert.Equal(t, found.Volumes, w.Inventory().Volumes)
		w.fails("can't lock file", "DELETE", vm100, nil)

		w.must("DELETE", "/nodes/pve1/tasks/"+upid, nil)
		require.ErrorContains(t, w.Wait(upid), "received interrupt")
		w.must("DELETE", vm100, nil)
		assert.Equal(t, found, w.Inventory())
	})
}

func TestSilentAgentHoldsTheLockForAsLongAsTheReleaseWaits(t *testing.T) {
	for version, wait := range map[string]time.Duration{"8.2": 600 * time.Second, "8.4": 63 * time.Second} {
		simulate(t, proxmoxsim.Options{Version: version, Faults: []string{proxmoxsim.SilentAgent}}, func(t *testing.T, w world) {
			w.running(params{"agent": "1"})
			w.fails("QEMU guest agent is not running", "POST", vm100+"/agent/ping", nil)
			start := time.Now()
			upid := w.submit("POST", vm100+"/status/shutdown", nil)
			w.fails("can't lock file", "POST", vm100+"/status/stop", nil)
			require.ErrorContains(t, w.Wait(upid), "VM quit/powerdown failed")
			assert.Equal(t, wait, time.Since(start), version)
		})
	}
}

func TestFlakyFreeLeavesAVolumeThatBreaksTheNextClone(t *testing.T) {
	simulate(t, proxmoxsim.Options{Faults: []string{proxmoxsim.FlakyFree}}, func(t *testing.T, w world) {
		w.must("POST", "/nodes/pve1/qemu/9000/clone", params{"newid": "100"})
		w.must("DELETE", vm100, nil)
		w.fails("rbd image vm-100-cloudinit already exists", "POST", "/nodes/pve1/qemu/9000/clone", params{"newid": "100"})
		w.must("DELETE", "/nodes/pve1/storage/cephpool/content/vm-100-cloudinit", nil)
		w.must("POST", "/nodes/pve1/qemu/9000/clone", params{"newid": "100"})

		w.fails("got lock request timeout", "POST", vm100+"/config", params{"delete": "scsi0", "force": "1"})
		assert.Equal(t, params{"scsi0": ""}, w.vm(100).Pending)
	})
}

func TestSlowRestartMakesAStartAfterARebootFail(t *testing.T) {
	simulate(t, proxmoxsim.Options{Faults: []string{proxmoxsim.SlowRestart}}, func(t *testing.T, w world) {
		w.running(nil)
		w.must("POST", vm100+"/status/reboot", nil)
		time.Sleep(2 * time.Second)
		assert.Equal(t, "stopped", w.vm(100).Status)
		w.fails("VM 100 already running", "POST", vm100+"/status/start", nil)
		assert.Equal(t, 2, w.vm(100).Boots)
	})
}

func TestLocksRefuseOrQueue(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(t *testing.T, w world) {
		w.running(nil)
		require.NoError(t, w.HoldLock(100, "backup", time.Minute))
		w.fails("VM is locked (backup)", "POST", vm100+"/status/stop", nil)
		time.Sleep(time.Minute + time.Second)

		require.NoError(t, w.HoldLock(100, "", 15*time.Second))
		w.fails("lock-100.conf' - got timeout", "PUT", vm100+"/config", params{"name": "a"})
		w.must("PUT", vm100+"/config", params{"name": "a"})

		require.NoError(t, w.HoldStorageLock("pve1", "local-lvm", 0))
		w.fails("pve-storage-local-lvm' - got timeout", "POST", vm100+"/config", params{"scsi1": "local-lvm:1"})
		w.must("POST", "/nodes/pve2/qemu", params{"vmid": "101", "scsi1": "local-lvm:1"})
	})
}

func TestAnUnrelatedBrokenStorageFailsOnlyTheScan(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(t *testing.T, w world) {
		w.must("POST", "/nodes/pve1/qemu", params{"vmid": "100", "scsi0": "nas1:1"})
		require.NoError(t, w.SetStorage("", "local-lvm", proxmoxsim.StorageState{Inactive: true}))
		w.fails("no such logical volume pve/data", "DELETE", vm100, params{"destroy-unreferenced-disks": "1"})
		w.must("DELETE", vm100, nil)
	})
}

func TestAMoveToAFullStorageLeavesTheDisk(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(t *testing.T, w world) {
		w.running(params{"scsi0": "cephpool:1"})
		before := w.vm(100)
		require.NoError(t, w.SetStorage("", "nas1", proxmoxsim.StorageState{Full: true}))
		w.fails("No space left on device", "POST", vm100+"/move_disk", params{"disk": "scsi0", "storage": "nas1", "delete": "1"})
		assert.Equal(t, before, w.vm(100))
	})
}
