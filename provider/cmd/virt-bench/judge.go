//go:build unix

package main

import (
	"fmt"
	"slices"
	"strings"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// judge checks that the cluster has what a command declared, so that no provider wins by doing less.
// found is what the cluster held ahead of the first command, and before lists its VMs ahead of this one.
func judge(cluster *sim.Cluster, c command, found sim.Inventory, before []sim.VM) error {
	guests, volumes := len(found.Guests), len(found.Volumes)
	if c.verb != destroy {
		for i := range c.fleet.size {
			vm, ok := cluster.VM(firstVMID + i)
			if !ok {
				return fmt.Errorf("VM %d is missing", firstVMID+i)
			}
			if c.fleet.containers {
				if err := judgeContainer(vm, c.fleet); err != nil {
					return fmt.Errorf("container %d %w", vm.ID, err)
				}
				guests, volumes = guests+1, volumes+1
				continue
			}
			if err := judgeVM(vm, c.fleet, before); err != nil {
				return fmt.Errorf("VM %d %w", vm.ID, err)
			}
			if template, _ := cluster.VM(c.fleet.templateID()); vm.Volumes["scsi0"].Token != template.Volumes["scsi0"].Token {
				return fmt.Errorf("VM %d does not have the system of template %d", vm.ID, template.ID)
			}
			guests, volumes = guests+1, volumes+2
			if c.fleet.data.storage != "" {
				volumes++
			}
		}
	}
	now := cluster.Inventory()
	if len(now.Guests) != guests || len(now.Volumes) != volumes || len(now.RunningTasks) > 0 {
		return fmt.Errorf("left behind: VMs %d, volumes %d, running tasks %d", len(now.Guests)-guests, len(now.Volumes)-volumes, len(now.RunningTasks))
	}
	return nil
}

func judgeVM(vm sim.VM, f fleet, before []sim.VM) error {
	system, data := vm.Volumes["scsi0"], vm.Volumes["scsi1"]
	trims := strings.Contains(vm.Config["scsi1"], "discard=on") && strings.Contains(vm.Config["scsi1"], "ssd=1")
	switch {
	case vm.Status != "running":
		return fmt.Errorf("is %s", vm.Status)
	case vm.Config["cores"] != fmt.Sprint(cores) || vm.Config["memory"] != fmt.Sprint(memoryMiB):
		return fmt.Errorf("has %s cores and %s MiB", vm.Config["cores"], vm.Config["memory"])
	case vm.Config["ciuser"] != user || vm.Config["sshkeys"] == "" || vm.Config["ipconfig0"] == "":
		return fmt.Errorf("lacks its cloud-init settings")
	case system.Storage != f.storage || system.Size != systemGiB*sim.GiB:
		return fmt.Errorf("has scsi0 as %s", vm.Config["scsi0"])
	case data.Storage != f.data.storage || data.Format != f.data.format || trims != f.data.trim:
		return fmt.Errorf("has scsi1 as %s", vm.Config["scsi1"])
	}
	if i := slices.IndexFunc(before, func(old sim.VM) bool { return old.ID == vm.ID }); i >= 0 {
		if old := before[i].Volumes; old["scsi1"].Token != data.Token {
			return fmt.Errorf("has lost the data of a disk")
		}
	}
	return nil
}
