package proxmoxsim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestAWholeLifeKeepsTheDataAndLeavesNothing(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(t *testing.T, w world) {
		found := w.Inventory()
		w.must("POST", "/nodes/pve1/qemu/9000/clone", params{"newid": "100", "full": "1", "storage": "local-lvm"})
		assert.Equal(t, w.vm(9000).Volumes["scsi0"].Token, w.vm(100).Volumes["scsi0"].Token)
		w.must("PUT", vm100+"/config", params{"ipconfig0": "ip=10.0.0.5/24"})
		w.must("POST", vm100+"/status/start", nil)
		require.NoError(t, w.Write(100, "scsi0", "precious"))
		time.Sleep(time.Minute)
		assert.Contains(t, fmt.Sprint(w.must("GET", vm100+"/agent/network-get-interfaces", nil)), "10.0.0.5")

		w.must("PUT", vm100+"/resize", params{"disk": "scsi0", "size": "8G"})
		w.must("POST", vm100+"/move_disk", params{"disk": "scsi0", "storage": "local", "format": "qcow2", "delete": "1"})
		w.must("POST", vm100+"/migrate", params{"target": "pve2", "online": "1", "with-local-disks": "1"})
		vm := w.vm(100)
		assert.Equal(t, "local:100/vm-100-disk-0.qcow2,size=8G", vm.Config["scsi0"])
		assert.Equal(t, "precious", vm.Volumes["scsi0"].Token)
		assert.Equal(t, "pve2", vm.Volumes["scsi0"].Node)
		assert.Equal(t, 1, vm.Boots)
		assert.Zero(t, vm.Downtime)

		w.must("POST", "/nodes/pve2/qemu/100/status/shutdown", nil)
		w.must("DELETE", "/nodes/pve2/qemu/100", nil)
		assert.Equal(t, found, w.Inventory())
	})
}

func TestAGuestIsReadyFromTheEndOfCloudInitUntilItIsAskedToShutDown(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(t *testing.T, w world) {
		w.must("POST", "/nodes/pve1/qemu/9000/clone", params{"newid": "100"})
		assert.Equal(t, []int{100, 101}, w.Unready(100, 101), "one is stopped, and one does not exist")
		w.must("POST", vm100+"/status/start", nil)
		time.Sleep(10 * time.Second)
		assert.NotEmpty(t, w.Unready(100), "cloud-init still runs")
		time.Sleep(2 * time.Second)
		assert.Empty(t, w.Unready(100))

		require.NoError(t, w.SetGuest(100, proxmoxsim.Guest{CloudInitError: "no such package"}))
		assert.NotEmpty(t, w.Unready(100))
		require.NoError(t, w.SetGuest(100, proxmoxsim.Guest{}))

		_, err := w.Submit("POST", vm100+"/status/shutdown", nil)
		require.NoError(t, err)
		time.Sleep(time.Second)
		assert.Equal(t, "running", w.vm(100).Status)
		assert.NotEmpty(t, w.Unready(100))
	})
}
