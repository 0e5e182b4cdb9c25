package sweep

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// byHand makes a call on a VM, as an operator would.
func (c *cluster) byHand(method string, vmid int, below string, params map[string]string) {
	vm, _ := c.VM(vmid)
	_, err := c.Do(method, pathOf(vm)+below, params)
	require.NoError(c.t, err)
}

// unlock is `qm unlock`.
func (c *cluster) unlock(vmid, node string) {
	_, err := c.DoAs("root@pam", http.MethodPut, "/nodes/"+node+"/qemu/"+vmid+"/config", map[string]string{"delete": "lock", "skiplock": "1"})
	require.NoError(c.t, err)
}

// freeByHand is `pvesm free`.
func (c *cluster) freeByHand(volume sim.Volume) {
	_, err := c.Do(http.MethodDelete, fmt.Sprintf("/nodes/%s/storage/%s/content/%s", cmp.Or(volume.Node, "pve1"), volume.Storage, volume.ID), nil)
	require.NoError(c.t, err)
}

// deleteByHand also deletes the VM's seed, which the server does not know to be the VM's.
func (c *cluster) deleteByHand(vmid int) {
	vm, _ := c.VM(vmid)
	if vm.Status != "stopped" {
		c.byHand(http.MethodPost, vmid, "/status/stop", nil)
	}
	if vm.Config["protection"] == "1" {
		c.byHand(http.MethodPut, vmid, "/config", map[string]string{"protection": "0"})
	}
	c.byHand(http.MethodDelete, vmid, "", map[string]string{"purge": "1"})
	for _, volume := range vm.Volumes {
		if strings.Contains(volume.ID, fmt.Sprintf("virt-seed-%d-", vmid)) {
			c.freeByHand(volume)
		}
	}
}

// freeNamed deletes a file that no VM has.
func (c *cluster) freeNamed(volid string) {
	c.deleteBackup(volid)
	_, loose := c.ours()
	for _, volume := range loose {
		if volume.ID == volid {
			c.freeByHand(volume)
		}
	}
}
