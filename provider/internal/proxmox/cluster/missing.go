package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// A config can name a volume that its node does not have. A restore that fails leaves it so, since it frees the old disks
// first (restore_vma_archive in QemuServer.pm). So do `pvesm free`, and HA when it recovers a guest with local disks elsewhere.

// missingPatience keeps a stalled storage from holding up the search.
const missingPatience = 10 * time.Second

// MissingVolumes returns those of a guest's volumes that its node is known to lack. What we may not see, or cannot ask, is left out.
func (g *Guests) MissingVolumes(ctx context.Context, guest *Guest, volumes ...string) (missing []string) {
	ctx, cancel := context.WithTimeout(ctx, missingPatience)
	defer cancel()
	inv, err := g.cluster.Inventory(ctx)
	if err != nil || guest.Lock() != "" {
		return nil
	}
	byOwner := map[int][]string{}
	for _, volume := range volumes {
		storage, owner := inv.Storages[guest.Node][StorageOf(volume)], guest.OwnerOf(volume)
		if owner != 0 && storage.Active && storage.Traits().Known && slices.Contains(storage.Content, guest.Kind.Content) {
			byOwner[owner] = append(byOwner[owner], volume)
		}
	}
	for owner, owned := range byOwner {
		existing, err := g.cluster.ExistingVolumes(ctx, guest.Node, owner, owned)
		unlisted := slices.DeleteFunc(owned, func(volume string) bool { return HasVolume(existing, volume) })
		// Without this privilege the listing silently leaves those volumes out (check_volume_access in Storage.pm).
		if err == nil && len(unlisted) > 0 && g.cluster.Holds(ctx, fmt.Sprintf("/vms/%d", owner), "VM.Config.Disk") {
			missing = append(missing, unlisted...)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	// A move or a migration may have ended since the config was read.
	if now, err := g.Read(ctx, guest.Node, guest.VMID); err != nil || now.Digest != guest.Digest {
		return nil
	}
	slices.Sort(missing)
	return missing
}

// Holds reports whether we are known to have any of the privileges on a path and below it.
func (c *Cluster) Holds(ctx context.Context, path string, privileges ...string) bool {
	var reply map[string]map[string]api.Number
	err := c.API.Get(ctx, "/access/permissions", api.Params{"path": path}, &reply)
	return err == nil && slices.ContainsFunc(privileges, func(name string) bool { return reply[path][name] != 0 })
}
