package cluster

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// listingRacePatience is how long a listing is repeated while the frees of other volumes make it fail.
// One that fails for longer has met a broken image, which no wait mends.
const listingRacePatience = time.Minute

// Volumes lists a storage, filtered by "vmid" or "content". Proxmox silently
// leaves out what we may not see, so an empty list alone proves nothing.
func (c *Cluster) Volumes(ctx context.Context, node, storage string, filter api.Params) ([]Volume, error) {
	var rows []struct {
		VolID, Format, Content, Parent api.Text
		VMID, Size, Used, CTime        api.Number
		ApproximateSize                api.Number `json:"approximate-size"`
	}
	began := time.Now()
	err := lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		err := c.API.Send(ctx, http.MethodGet, api.Pathf("/nodes/%s/storage/%s/content", node, storage), filter, &rows)
		// A file storage and Ceph open each image that they have found, and fail if one was freed in between.
		if api.Is(err, api.VolumeVanished) && time.Since(began) < listingRacePatience {
			return lifecycle.Classify(lifecycle.Busy, err)
		}
		return err
	}})
	if err != nil && !c.Program.Previewed.isYetToCome(storage, err) {
		return nil, fmt.Errorf("listing storage %s on %s: %w", storage, node, err)
	}
	volumes := make([]Volume, len(rows))
	for i, row := range rows {
		volumes[i] = Volume{
			ID: string(row.VolID), Format: string(row.Format), Content: string(row.Content), Parent: string(row.Parent), VMID: int(row.VMID),
			Size: input.Size(row.Size), Used: input.Size(row.Used), allocated: input.Size(row.ApproximateSize), ChangedAt: int64(row.CTime),
		}
	}
	return volumes, nil
}

// Files lists the volumes of one content type, such as "iso", on a node's storage.
func (c *Cluster) Files(ctx context.Context, node, storage, content string) ([]Volume, error) {
	return c.Volumes(ctx, node, storage, api.Params{"content": content})
}

// VolumesOf lists the disks that a storage says are a VMID's, as of now.
func (c *Cluster) VolumesOf(ctx context.Context, node, storage string, vmid int) ([]Volume, error) {
	inv, err := c.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	var volumes []Volume
	if inv.Storages[node][storage].Traits().ListsWholePool {
		volumes, err = c.listPool(ctx, node, storage)
	} else {
		volumes, err = c.Volumes(ctx, node, storage, api.Params{"vmid": vmid})
	}
	// The filter lets backups through, and every snippet and import file (list_volumes in Plugin.pm).
	return slices.DeleteFunc(slices.Clone(volumes), func(v Volume) bool { return !v.isDisk() || v.owner() != vmid }), err
}

// listPool lists a storage that a filter makes no quicker. All who ask while one listing runs share the next.
func (c *Cluster) listPool(ctx context.Context, node, storage string) ([]Volume, error) {
	key, asked := node+"/"+storage, time.Now()
	release, err := c.poolTurns.Acquire(ctx, key, 1)
	if err != nil {
		return nil, fmt.Errorf("listing storage %s on %s: %w", storage, node, err)
	}
	defer release()
	return c.poolListings.Since(ctx, key, asked, func(ctx context.Context) ([]Volume, error) {
		return c.Volumes(ctx, node, storage, nil)
	})
}

// ExistingVolumes returns those of some volumes that their storages still list as a VMID's.
func (c *Cluster) ExistingVolumes(ctx context.Context, node string, vmid int, volids []string) (found []string, err error) {
	listed := map[string][]Volume{}
	for _, volid := range volids {
		storage := StorageOf(volid)
		if _, ok := listed[storage]; !ok {
			// A storage that is not defined, or not on this node, holds nothing for us.
			listed[storage], err = c.VolumesOf(ctx, node, storage, vmid)
			if err != nil && !api.Is(err, api.StorageMissing, api.StorageNotOnNode) {
				return nil, err
			}
		}
		for _, volume := range listed[storage] {
			if SameVolume(volume.ID, volid) {
				found = collections.With(found, volume.ID)
			}
		}
	}
	return found, nil
}

// FindVolume returns a volume of a VMID's as its storage lists it, and whether it does.
func (c *Cluster) FindVolume(ctx context.Context, node string, vmid int, volid string) (Volume, bool, error) {
	volumes, err := c.VolumesOf(ctx, node, StorageOf(volid), vmid)
	if i := slices.IndexFunc(volumes, func(v Volume) bool { return SameVolume(v.ID, volid) }); i >= 0 {
		return volumes[i], true, nil
	}
	return Volume{}, false, err
}

// SizeOf returns the size of a listed volume, or zero if the storage does not tell.
//
// LVM lists a qcow2 volume that is not active with only the space that it takes, or with no size at all (list_images
// in LVMPlugin.pm). If it cannot open the volume either, the answer is the first likely size that takes that much space.
func (c *Cluster) SizeOf(ctx context.Context, node string, v Volume, likely ...input.Size) (input.Size, error) {
	if v.Size > 0 {
		return v.Size, nil
	}
	var info struct{ Size api.Number }
	err := c.API.Get(ctx, api.Pathf("/nodes/%s/storage/%s/content/%s", node, StorageOf(v.ID), v.ID), nil, &info)
	if !api.IsFromServer(err) || lifecycle.ClassOf(err) != lifecycle.Permanent {
		return input.Size(info.Size), err
	}
	if i := slices.IndexFunc(likely, v.mayHaveSize); i >= 0 {
		return likely[i], nil
	}
	return 0, nil
}

// mayHaveSize reports whether a qcow2 image of some size, with its tables, would take the space that the volume does.
func (v Volume) mayHaveSize(size input.Size) bool {
	tables := size/4096 + input.MiB
	return size > 0 && size < v.allocated && v.allocated <= size+tables+CoarsestSizeStep
}
