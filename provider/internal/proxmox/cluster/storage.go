package cluster

import (
	"context"
	"net/http"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// UnknownUse stands for the data of a volume whose storage does not tell how much it holds.
const UnknownUse input.Size = -1

// UsedSpace is how much data a copy of a disk writes, or [UnknownUse].
func (c *Cluster) UsedSpace(ctx context.Context, guest *Guest, slot string) input.Size {
	volid := guest.Live.Volume(slot)
	if guest.Predicted || volid == "" {
		return 0 // A guest that does not exist yet, or a disk that is yet to be attached.
	}
	inv, err := c.Inventory(ctx)
	if err != nil {
		return UnknownUse
	}
	traits := inv.Storages[guest.Node][StorageOf(volid)].Traits()
	if traits.Known && !traits.ListsUsed {
		return UnknownUse
	}
	// The copy of a linked clone also gets what its base holds.
	volume, found, _ := c.FindVolume(ctx, guest.Node, guest.OwnerOf(volid), volid)
	if !found || volume.Parent != "" || (volume.Used == 0 && !traits.ListsUsed) {
		return UnknownUse
	}
	return min(volume.Used, guest.Live.Size(slot))
}

// StorageOptions are the options of a storage that change what its type can do.
type StorageOptions struct {
	// Sparse makes ZFS thin. VolumeChains keeps each snapshot of a qcow2 image in a volume of its own.
	Sparse, VolumeChains bool
	// Retention is its prune-backups, by which a job without one prunes.
	Retention string
}

// StorageOptions returns the options of the storages that we may see, by name.
func (c *Cluster) StorageOptions(ctx context.Context) (map[string]StorageOptions, error) {
	return c.storageOptions.Since(ctx, "", c.validSince(), func(ctx context.Context) (map[string]StorageOptions, error) {
		var rows []struct {
			Storage api.Text
			Sparse  api.Number
			Chains  api.Number `json:"snapshot-as-volume-chain"`
			Prune   api.Text   `json:"prune-backups"`
		}
		err := c.API.Get(ctx, "/storage", nil, &rows)
		options := map[string]StorageOptions{}
		for _, row := range rows {
			options[string(row.Storage)] = StorageOptions{Sparse: row.Sparse != 0, VolumeChains: row.Chains != 0, Retention: string(row.Prune)}
		}
		return options, err
	})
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

// TakeStorageToUnpack waits for a turn at making a container, which needs the storage's lock only to allocate, and logs no progress.
func (c *Cluster) TakeStorageToUnpack(ctx context.Context, node, storage string) (release func(), err error) {
	return c.storageTurns.Queue(ctx, "clones "+c.storageKey(ctx, node, storage), clonesPerStorage, "other new guests on storage "+storage)
}

// storageKey names a storage's lock, which a shared storage has once for all nodes.
func (c *Cluster) storageKey(ctx context.Context, node, storage string) string {
	if inv, err := c.Inventory(ctx); err == nil && inv.Storages[node][storage].Shared {
		return storage
	}
	return node + "/" + storage
}
