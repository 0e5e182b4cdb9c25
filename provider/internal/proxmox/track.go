package proxmox

import (
	"context"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// readKeptSizes asks the storage, because an unused disk's entry has no size.
func (j *job) readKeptSizes(ctx context.Context) error {
	j.keptSizes = map[string]input.Size{}
	for slot, kept := range j.record.Kept {
		if _, declared := j.spec.Devices[slot]; !declared {
			continue
		}
		volumes, err := j.cluster.Volumes(ctx, j.Guest.Node, cluster.StorageOf(kept.Volume), api.Params{"vmid": j.Guest.VMID})
		if err != nil {
			return err
		}
		for _, volume := range volumes {
			if cluster.SameVolume(volume.ID, kept.Volume) {
				j.keptSizes[slot] = volume.Size
			}
		}
	}
	return nil
}
