//go:build unix

package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// What every container has.
const (
	archive     = "nas1:vztmpl/debian-12-standard.tar.zst"
	archiveSize = 120 * sim.MiB
	rootGiB     = 8
)

func containerRow(size int) row {
	f := fleet{size: size, storage: "cephpool", containers: true}
	return row{name: fmt.Sprintf("containers-%d", size), patience: usualPatience, commands: []command{
		{verb: up, fleet: f, label: "up", limit: containerCreateLimit(size)},
		{verb: destroy, fleet: f, label: "destroy", limit: containerDestroyLimit(size), booted: true},
	}}
}

// containerCreateLimit is a create and a start. Each create takes the storage's lock for its root volume, and unpacks at a quarter of the copy rate.
func containerCreateLimit(count int) time.Duration {
	t := sim.DefaultTimings()
	unpack := time.Duration(float64(archiveSize) / float64(t.CopyRate/4) * float64(time.Second))
	return 2*t.Request + time.Duration(count)*t.Allocate + unpack + t.Create + t.Start
}

// containerDestroyLimit is a stop and a delete, which frees one volume for each container under the storage's lock.
func containerDestroyLimit(count int) time.Duration {
	t := sim.DefaultTimings()
	return 2*t.Request + t.Stop + time.Duration(count)*t.Free + t.Destroy
}

func ourContainer(f fleet, i int) providertest.Resource {
	return providertest.Resource{Type: "virt:proxmox:Container", Inputs: props{
		"vmId": firstVMID + i, "node": node, "image": archive, "cores": cores, "memory": fmt.Sprintf("%dM", memoryMiB), "sshKeys": []any{sshKey},
		"disks": props{"rootfs": props{"storage": f.storage, "size": fmt.Sprintf("%dG", rootGiB)}},
		"nics":  props{"net0": props{"bridge": "V10", "ipv4": address(i), "gateway4": gateway}},
	}}
}

func bpgContainer(f fleet, i int) (resource string, arguments props) {
	return "proxmox_virtual_environment_container", props{
		"vm_id": firstVMID + i, "node_name": node, "unprivileged": true, "features": props{"nesting": true},
		"operating_system": props{"template_file_id": archive, "type": "debian"},
		"cpu":              props{"cores": cores}, "memory": props{"dedicated": memoryMiB},
		"disk":              props{"datastore_id": f.storage, "size": rootGiB},
		"network_interface": props{"name": "eth0", "bridge": "V10"},
		"initialization": props{
			"hostname": vmName(i), "user_account": props{"keys": []string{sshKey}},
			"ip_config": props{"ipv4": props{"address": address(i), "gateway": gateway}},
		},
	}
}

func judgeContainer(container sim.VM, f fleet) error {
	switch root := container.Volumes["rootfs"]; {
	case container.Status != "running":
		return fmt.Errorf("is %s", container.Status)
	case container.Config["cores"] != fmt.Sprint(cores) || container.Config["memory"] != fmt.Sprint(memoryMiB):
		return fmt.Errorf("has %s cores and %s MiB", container.Config["cores"], container.Config["memory"])
	case !strings.Contains(container.Login.SSHKeys, sshKey) || !strings.Contains(container.Config["net0"], gateway):
		return errors.New("lacks its key or its address")
	case root.Storage != f.storage || root.Size != rootGiB*sim.GiB:
		return fmt.Errorf("has rootfs as %s", container.Config["rootfs"])
	}
	return nil
}
