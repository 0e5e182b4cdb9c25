package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// A storage's plugin says who owns a volume. Proxmox's own plugins read that from the name, as we do without a
// request. Any other may name its volumes as it likes, so its listing is asked, and counts for more than a name.

// owners has the listings of the storages whose names we cannot read. The zero value is ready.
type owners struct {
	// listings has the owner of each volume, by node/storage/content.
	listings lifecycle.Shared[map[string]int]
	// askedAt has the digest that a guest's config had when we last asked about its volumes, by VMID and storage.
	askedAt collections.Table[string, string]
}

// OwnerOf returns the VMID that owns a volume of the guest's config, or zero if none does or we cannot tell.
func (g *Guest) OwnerOf(volid string) int {
	if owner, listed := g.owners[StorageOf(volid)][volid]; listed {
		return owner
	}
	return OwnerOf(volid)
}

// Owns reports whether a volume is the guest's own, so that it goes when the guest does.
func (g *Guest) Owns(volid string) bool { return g.OwnerOf(volid) == g.VMID }

// needsListing reports whether only the storage can tell who owns a volume. One that the inventory lacks is not ours to list.
func needsListing(inv *Inventory, guest *Guest, volid string) bool {
	storage, visible := inv.Storages[guest.Node][StorageOf(volid)]
	traits := storage.Traits()
	if !visible || traits.OnlyLUNs || isFile(volid) || !slices.Contains(storage.Content, guest.Kind.Content) {
		return false
	}
	return !traits.Known || ownerByConvention(volid) == 0
}

// readOwners asks the storages about those of a guest's volumes that need it.
func (c *Cluster) readOwners(ctx context.Context, guest *Guest) error {
	byStorage := map[string][]string{}
	for _, config := range []Config{guest.Live, guest.Pending} {
		for key := range config {
			if volume := config.Volume(key); StorageOf(volume) != "" {
				byStorage[StorageOf(volume)] = append(byStorage[StorageOf(volume)], volume)
			}
		}
	}
	if len(byStorage) == 0 {
		return nil
	}
	inv, err := c.Inventory(ctx)
	if err != nil {
		return err
	}
	guest.owners = map[string]map[string]int{}
	for storage, volumes := range byStorage {
		volumes = slices.DeleteFunc(volumes, func(volume string) bool { return !needsListing(inv, guest, volume) })
		if len(volumes) == 0 {
			continue
		}
		guest.owners[storage], err = c.ownersFor(ctx, guest, storage, volumes)
		namesServe := !slices.ContainsFunc(volumes, func(volume string) bool { return OwnerOf(volume) == 0 })
		if err != nil && !namesServe && !api.IsForbidden(err) {
			return fmt.Errorf("cannot tell which volumes belong to %s: %w", guest, err)
		}
	}
	return nil
}

// ownersFor uses an earlier listing of this run, unless that lacks one of the volumes or the guest has changed since.
func (c *Cluster) ownersFor(ctx context.Context, guest *Guest, storage string, volumes []string) (map[string]int, error) {
	key := fmt.Sprint(guest.VMID, " ", guest.Node, "/", storage)
	digest, askedBefore := c.owners.askedAt.Lookup(key)
	var since time.Time
	if askedBefore && digest != guest.Digest {
		since = time.Now()
	}
	listed, err := c.listOwners(ctx, guest, storage, since)
	if err == nil && !askedBefore && slices.ContainsFunc(volumes, func(volume string) bool { return listed[volume] == 0 }) {
		listed, err = c.listOwners(ctx, guest, storage, time.Now())
	}
	if err == nil {
		c.owners.askedAt.Set(key, guest.Digest)
	}
	return listed, err
}

func (c *Cluster) listOwners(ctx context.Context, guest *Guest, storage string, since time.Time) (map[string]int, error) {
	return c.owners.listings.Since(ctx, guest.Node+"/"+storage+"/"+guest.Kind.Content, since, func(ctx context.Context) (map[string]int, error) {
		volumes, err := c.Files(ctx, guest.Node, storage, guest.Kind.Content)
		listed := map[string]int{}
		for _, volume := range volumes {
			if volume.VMID != 0 {
				listed[volume.ID] = volume.VMID
			}
		}
		return listed, err
	})
}

// ownsNow is [Guest.Owns] for the gate: where only the storage can tell, it is asked again.
// If it does not answer or list the volume, what was read with the guest stands.
func (c *Cluster) ownsNow(ctx context.Context, guest *Guest, volid string) bool {
	if _, wasListed := guest.owners[StorageOf(volid)]; !wasListed && ownerByConvention(volid) != 0 {
		return guest.Owns(volid)
	}
	if inv, err := c.Inventory(ctx); err == nil && needsListing(inv, guest, volid) {
		if listed, _ := c.listOwners(ctx, guest, StorageOf(volid), time.Now()); listed[volid] != 0 {
			return listed[volid] == guest.VMID
		}
	}
	return guest.Owns(volid)
}
