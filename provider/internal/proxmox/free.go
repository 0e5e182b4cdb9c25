package proxmox

import (
	"context"
	"errors"
	"fmt"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// freeVolume frees a volume of the VM's that nothing uses any more, and sees it gone.
type freeVolume struct {
	lifecycle.Loss
	volume string
	// loose is set if the volume may have been detached for some time.
	loose bool
}

func (s freeVolume) destruction(j *job) destruction {
	d := j.destruction(s.Loss, s.volume)
	d.loose = s.loose
	return d
}

func (s freeVolume) Apply(ctx context.Context, j *job) error {
	d := s.destruction(j)
	var err error
	if key := j.vm.Live.slotOf(s.volume); key != "" {
		// The next plan has this step again, to see the volume gone.
		j.record.ToFree = collections.With(j.record.ToFree, s.volume)
		err = j.cluster.Gate.freeInConfig(ctx, d, Config{key: ""}, nil)
		if err == nil {
			return nil
		}
	} else {
		err = j.cluster.Gate.freeByName(ctx, d)
	}
	// What is only left over must not fail every later update.
	if kept, isKept := errors.AsType[*keptError](err); isKept && s.AskedBy != pathRemovedDisks {
		lifecycle.Warnf(ctx, "%s stays, because %s", s.volume, kept.reason())
		err = nil
	}
	if err == nil || s.AskedBy == pathRemovedDisks {
		j.record.ToFree = collections.Without(j.record.ToFree, s.volume)
		delete(j.record.Left, s.volume)
	}
	return err
}

const pathRemovedDisks = "removedDisks"

// freeInConfig frees volumes by removing their keys from a VM's config, which reports a failure.
func (g *Gate) freeInConfig(ctx context.Context, d destruction, keys Config, extra api.Params) error {
	release, err := g.cluster.TakeStorage(ctx, d.Guest.Node, storageOf(d.volumes[0]))
	if err != nil {
		return err
	}
	defer release()
	return g.Send(ctx, d, func(ctx context.Context) error { return g.cluster.VMs.write(ctx, d.Guest, keys, extra) })
}

// dropBorrowed takes an unused disk that is not the VM's own out of its config. The server frees no such volume.
func (g *Gate) dropBorrowed(ctx context.Context, vm *Guest, key, askedBy string) error {
	if vm.owns(vm.Live.volume(key)) {
		return fmt.Errorf("refusing to remove %s of %s, which would free it", key, vm)
	}
	d := destruction{Loss: lifecycle.Loss{What: "remove " + key, AskedBy: askedBy, Superseded: true}, Guest: vm}
	return g.Send(ctx, d, func(ctx context.Context) error { return g.cluster.VMs.write(ctx, vm, Config{key: ""}, nil) })
}

// ExistingVolumes returns those of a VMID's volumes that their storages still list.
func (c *Cluster) ExistingVolumes(ctx context.Context, node string, vmid int, volids []string) (found []string, err error) {
	listed := map[string][]Volume{}
	for _, volid := range volids {
		storage := storageOf(volid)
		if _, ok := listed[storage]; !ok {
			// A storage that is not defined, or not on this node, holds nothing for us.
			listed[storage], err = c.volumes(ctx, node, storage, api.Params{"vmid": vmid})
			if err != nil && !api.Is(err, api.StorageMissing, api.StorageNotOnNode) {
				return nil, err
			}
		}
		for _, volume := range listed[storage] {
			if sameVolume(volume.ID, volid) {
				found = collections.With(found, volume.ID)
			}
		}
	}
	return found, nil
}

// freeByName frees those of the volumes that still exist though the VM's config no longer names them.
// That is safe only while the VM holds the VMID that they are named for, so the gate reads it again.
func (g *Gate) freeByName(ctx context.Context, d destruction) error {
	vm := d.Guest
	left, err := g.cluster.ExistingVolumes(ctx, vm.Node, vm.VMID, d.volumes)
	if err != nil || len(left) == 0 {
		return err
	}
	for _, volume := range left {
		if vm.Live.slotOf(volume) != "" || vm.Pending.slotOf(volume) != "" {
			return fmt.Errorf("refusing to free %s by name, since %s lists it", volume, vm)
		}
		d.volumes, d.noDigest = []string{volume}, true
		if err := g.Send(ctx, d, func(ctx context.Context) error { return g.cluster.deleteVolume(ctx, vm.Node, volume) }); err != nil {
			// Some storages fail to free a volume that the task of a killed run has freed since we looked.
			if still, listErr := g.cluster.ExistingVolumes(ctx, vm.Node, vm.VMID, d.volumes); listErr != nil || len(still) > 0 {
				return fmt.Errorf("%s is left: %w", volume, err)
			}
		}
	}
	left, err = g.cluster.ExistingVolumes(ctx, vm.Node, vm.VMID, left)
	if len(left) > 0 {
		return lifecycle.Classify(lifecycle.Unavailable, fmt.Errorf("%v still exist after the server freed them", left))
	}
	return err
}
