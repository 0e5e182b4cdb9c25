package cluster

import (
	"context"
	"fmt"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// FreeInConfig frees volumes by removing their keys from a guest's config, which reports a failure.
func (g *Gate) FreeInConfig(ctx context.Context, d Destruction, keys Config, extra api.Params) error {
	release, err := g.cluster.TakeStorage(ctx, d.Guest.Node, StorageOf(d.Volumes[0]))
	if err != nil {
		return err
	}
	defer release()
	return g.Send(ctx, d, func(ctx context.Context) error {
		return g.cluster.Guests(d.Guest.Kind).Write(ctx, d.Guest, keys, extra)
	})
}

// DropBorrowed takes an unused disk that is not the guest's own out of its config. The server frees no such volume.
func (g *Gate) DropBorrowed(ctx context.Context, guest *Guest, key, askedBy string) error {
	volume := guest.Live.Volume(key)
	if guest.OwnerOf(volume) == 0 || guest.Owns(volume) || OwnerOf(volume) == guest.VMID {
		return fmt.Errorf("refusing to remove %s of %s, which could free it", key, guest)
	}
	d := Destruction{Loss: lifecycle.Loss{What: "remove " + key, AskedBy: askedBy, Superseded: true}, Guest: guest}
	return g.Send(ctx, d, func(ctx context.Context) error {
		return g.cluster.Guests(guest.Kind).Write(ctx, guest, Config{key: ""}, nil)
	})
}

// FreeByName frees those of the volumes that still exist though the guest's config no longer names them.
// That is safe only while the guest holds the VMID that they are named for, so the gate reads it again.
func (g *Gate) FreeByName(ctx context.Context, d Destruction) error {
	guest := d.Guest
	left, err := g.cluster.ExistingVolumes(ctx, guest.Node, guest.VMID, d.Volumes)
	if err != nil || len(left) == 0 {
		return err
	}
	for _, volume := range left {
		if guest.Live.SlotOf(volume) != "" || guest.Pending.SlotOf(volume) != "" {
			return fmt.Errorf("refusing to free %s by name, since %s lists it", volume, guest)
		}
		d.Volumes, d.NoDigest = []string{volume}, true
		if err := g.Send(ctx, d, func(ctx context.Context) error { return g.cluster.DeleteVolume(ctx, guest.Node, volume) }); err != nil {
			// Some storages fail to free a volume that the task of a killed run has freed since we looked.
			if still, listErr := g.cluster.ExistingVolumes(ctx, guest.Node, guest.VMID, d.Volumes); listErr != nil || len(still) > 0 {
				return fmt.Errorf("%s is left: %w", volume, err)
			}
		}
	}
	left, err = g.cluster.ExistingVolumes(ctx, guest.Node, guest.VMID, left)
	if len(left) > 0 {
		return lifecycle.Classify(lifecycle.Unavailable, fmt.Errorf("%v still exist after the server freed them", left))
	}
	return err
}
