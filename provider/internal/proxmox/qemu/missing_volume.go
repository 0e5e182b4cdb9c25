package qemu

import (
	"context"
	"fmt"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// missingDisks lists the slots whose own volumes are known to be gone. A VM that runs has opened its volumes, and costs no listing.
func (j *job) missingDisks(ctx context.Context) []string {
	vm := j.Guest
	if vm.IsRunning() || vm.Predicted || j.spec.Holder || vm.Marks[cluster.MarkDestroy] != "" {
		return nil
	}
	slots := vm.Live.Keys(func(slot string) bool {
		return vm.Live.IsDisk(slot) && vm.Owns(vm.Live.Volume(slot)) && !vm.IsPending(slot)
	})
	var volumes []string
	for _, slot := range slots {
		volumes = append(volumes, vm.Live.Volume(slot))
	}
	missing := j.cluster.VMs.MissingVolumes(ctx, vm, volumes...)
	return slices.DeleteFunc(slots, func(slot string) bool { return !slices.Contains(missing, vm.Live.Volume(slot)) })
}

func (s *planInput) describeMissing(volume string) string {
	return fmt.Sprintf("%s of %s is not on its storage on %s", volume, s.Guest, s.Guest.Node)
}

// warnOfMissingDisks is for a refresh. If the program declares such a disk, the next up has work to do.
func (j *job) warnOfMissingDisks(ctx context.Context) {
	for _, slot := range j.missingDisks(ctx) {
		lifecycle.Warnf(ctx, "%s: %s, so the VM cannot start", slot, j.describeMissing(j.Guest.Live.Volume(slot)))
		if _, declared := j.spec.Devices[slot]; declared {
			j.record.Unfinished = true
		}
	}
}

// refuseMissingDisks fails a plan that would keep a declared disk whose volume a refresh has missed.
func (j *job) refuseMissingDisks(ctx context.Context, p *planner) {
	if !j.record.Unfinished {
		return
	}
	for _, slot := range j.missingDisks(ctx) {
		if device, declared := j.spec.Devices[slot]; declared && device.IsOwnDisk() {
			p.Problems.Addf(device.Path, "%s, so the VM cannot start. Bring that volume back, restore the VM from a backup, "+
				"or detach %s to get a disk of this VM's own again, without that data", j.describeMissing(j.Guest.Live.Volume(slot)), slot)
		}
	}
}

// explainFailedMigration adds a remedy if the VM's node lacks one of its local volumes, declared or not.
func (j *job) explainFailedMigration(ctx context.Context, local []string, cause error) error {
	vm := j.Guest
	missing := j.cluster.VMs.MissingVolumes(ctx, vm, local...)
	if len(missing) == 0 {
		return cause
	}
	return fmt.Errorf("%w. %s, as after HA has recovered the VM without its local disks. "+
		"To take the VM back to the node that has it, move /etc/pve/nodes/%s/qemu-server/%d.conf to that node's folder, as root. "+
		"To do without its data, take %s off VM %[4]d in the web interface",
		cause, j.describeMissing(missing[0]), vm.Node, vm.VMID, vm.Live.SlotOf(missing[0]))
}

// forgetKeptIfMissing lets a slot get a new disk if the volume that was kept for it is gone.
func (j *job) forgetKeptIfMissing(ctx context.Context, slot string) {
	volume := j.record.Kept[slot].Volume
	if j.spec.Devices[slot].IsOwnDisk() && !j.Guest.Live.Has(slot) && len(j.cluster.VMs.MissingVolumes(ctx, j.Guest, volume)) > 0 {
		lifecycle.Warnf(ctx, "%s gets a new disk, since the kept volume %s", slot, j.describeMissing(volume))
		delete(j.record.Kept, slot)
	}
}
