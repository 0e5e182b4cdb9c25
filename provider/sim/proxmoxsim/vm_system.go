package proxmoxsim

import (
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// system is an operating system on a disk. A VM that boots from another disk behaves as the system on that one.
type system struct {
	guest     Guest
	cloudInit cloudinit.Instance
}

// bootVolume returns the first disk in the boot order, or nil.
func (c *Cluster) bootVolume(v *vm) *volume {
	drives := v.conf.Drives()
	for _, key := range config.BootOrder(v.conf["boot"]) {
		if i := slices.IndexFunc(drives, func(d config.Drive) bool { return d.Key == key && !d.IsCDROM() }); i >= 0 {
			return c.storages.lookUp(v.node, drives[i].File())
		}
	}
	return nil
}

// loadSystem makes the VM the system on its boot disk. A disk that has none gets the VM's.
func (c *Cluster) loadSystem(v *vm) {
	vol := c.bootVolume(v)
	*v.system = system{v.guest, v.cloudInit}
	switch {
	case vol == nil || vol.system == v.system:
	case vol.system == nil:
		vol.system = v.system
	default:
		v.system = vol.system
		v.guest, v.cloudInit = v.system.guest, v.system.cloudInit
	}
}
