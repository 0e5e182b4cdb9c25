package proxmox

import (
	"context"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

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
	if inv, err := c.inventory(ctx); err == nil && inv.storages[node][storage].Shared {
		return storage
	}
	return node + "/" + storage
}
