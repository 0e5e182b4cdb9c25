package cluster

import (
	"context"
	"fmt"
	"net/http"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// Volumes lists a storage, filtered by "vmid" or "content". Proxmox silently
// leaves out what we may not see, so an empty list alone proves nothing.
func (c *Cluster) Volumes(ctx context.Context, node, storage string, filter api.Params) ([]Volume, error) {
	var rows []struct {
		VolID, Format, Content, Parent api.Text
		VMID, Size, Used, CTime        api.Number
	}
	err := lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		err := c.API.Send(ctx, http.MethodGet, api.Pathf("/nodes/%s/storage/%s/content", node, storage), filter, &rows)
		// A file storage probes each image that it has found, and fails if one was freed in between.
		if api.Is(err, api.VolumeVanished) {
			return lifecycle.Classify(lifecycle.Unavailable, err)
		}
		return err
	}})
	if err != nil {
		return nil, fmt.Errorf("listing storage %s on %s: %w", storage, node, err)
	}
	volumes := make([]Volume, len(rows))
	for i, row := range rows {
		volumes[i] = Volume{string(row.VolID), string(row.Format), string(row.Content), string(row.Parent),
			int(row.VMID), input.Size(row.Size), input.Size(row.Used), int64(row.CTime)}
	}
	return volumes, nil
}

// Files lists the volumes of one content type, such as "iso", on a node's storage.
func (c *Cluster) Files(ctx context.Context, node, storage, content string) ([]Volume, error) {
	return c.Volumes(ctx, node, storage, api.Params{"content": content})
}

// ExistingVolumes returns those of a VMID's volumes that their storages still list.
func (c *Cluster) ExistingVolumes(ctx context.Context, node string, vmid int, volids []string) (found []string, err error) {
	listed := map[string][]Volume{}
	for _, volid := range volids {
		storage := StorageOf(volid)
		if _, ok := listed[storage]; !ok {
			// A storage that is not defined, or not on this node, holds nothing for us.
			listed[storage], err = c.Volumes(ctx, node, storage, api.Params{"vmid": vmid})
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

// UsedSpace is how much data a copy of a disk writes: what the volume holds, or its size if the storage does not tell.
func (c *Cluster) UsedSpace(ctx context.Context, guest *Guest, slot string) input.Size {
	volid, size := guest.Live.Volume(slot), guest.Live.Size(slot)
	if guest.Predicted || volid == "" {
		return 0 // A guest that does not exist yet, or a disk that is yet to be attached.
	}
	volumes, _ := c.Volumes(ctx, guest.Node, StorageOf(volid), api.Params{"vmid": OwnerOf(volid)}) // Without it we assume the worst.
	for _, volume := range volumes {
		if SameVolume(volume.ID, volid) && volume.Used > 0 && volume.Parent == "" {
			return min(volume.Used, size)
		}
	}
	return size
}

// DeleteVolume frees a volume by name, once. The server does not check that nobody uses it,
// so the caller of this for a disk must hold the VMID that it is named for.
func (c *Cluster) DeleteVolume(ctx context.Context, node, volid string) error {
	return c.API.Run(ctx, http.MethodDelete, api.Pathf("/nodes/%s/storage/%s/content/%s", node, StorageOf(volid), volid), nil, api.Watch{})
}

const (
	// lockersPerStorage keeps our own tasks from timing out on a storage's lock.
	lockersPerStorage = 8
	// clonesPerStorage also counts the clones that are past the lock, and copying.
	clonesPerStorage = 24
)

// TakeStorage waits for a turn at work that takes a storage's lock: a clone, a copy, an allocation or a free.
func (c *Cluster) TakeStorage(ctx context.Context, node, storage string) (release func(), err error) {
	return c.storageTurns.Queue(ctx, c.storageKey(ctx, node, storage), lockersPerStorage, "other work on storage "+storage)
}

// TakeStorageToClone is TakeStorage for a clone, which needs the lock only to allocate.
// Under the returned watch it passes its turn on as soon as it is seen copying.
func (c *Cluster) TakeStorageToClone(ctx context.Context, node, storage string) (w api.Watch, release func(), err error) {
	endClone, err := c.storageTurns.Queue(ctx, "clones "+c.storageKey(ctx, node, storage), clonesPerStorage, "other clones on storage "+storage)
	if err != nil {
		return w, nil, err
	}
	endTurn, err := c.TakeStorage(ctx, node, storage)
	if err != nil {
		endClone()
		return w, nil, err
	}
	return api.Watch{Progress: true, Copying: endTurn}, func() { endTurn(); endClone() }, nil
}

// storageKey names a storage's lock, which a shared storage has once for all nodes.
func (c *Cluster) storageKey(ctx context.Context, node, storage string) string {
	if inv, err := c.Inventory(ctx); err == nil && inv.Storages[node][storage].Shared {
		return storage
	}
	return node + "/" + storage
}
