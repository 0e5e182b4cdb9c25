package proxmox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// linkedClonesPatience is how long a template waits for linked clones that the same run may be destroying.
const linkedClonesPatience = 2 * time.Minute

// planVolumes frees the volumes of a stopped VM through its config, which reports a failure; the destroy task would swallow it.
func (t *teardown) planVolumes(ctx context.Context, plan *teardownPlan) (err error) {
	vm := t.vm
	if t.snapshots == nil {
		t.snapshots, err = t.cluster.VMs.SnapshotVolumes(ctx, vm)
		if err != nil {
			return api.BusyIfMigrated(err)
		}
		t.taskFrees = t.taskFrees || len(t.snapshots) > 0 // The config lets go of no volume that a snapshot has.
	}
	attached := cluster.Config{}
	named := input.SortedKeys(t.snapshots)
	for _, c := range []cluster.Config{vm.Live, vm.Pending} {
		for key := range c {
			if volume := c.Volume(key); vm.Owns(volume) {
				attached[key], named = "", append(named, volume)
			}
		}
	}
	for _, volume := range slices.Sorted(slices.Values(named)) {
		if vm.Owns(volume) && !cluster.HasVolume(t.toFree, volume) {
			t.toFree, t.volumesGone = append(t.toFree, volume), false
		}
	}
	if vm.IsTemplate() && !t.clonesGone {
		plan.Add(act{"see that the template has no linked clones", t.awaitLinkedClones})
	}
	t.taskFrees = t.taskFrees || vm.Lock() == "suspended"
	switch {
	case t.taskFrees:
	case len(attached) > 0:
		plan.Add(act{"free " + strings.Join(input.SortedKeys(attached), ", "), func(ctx context.Context) error { return t.freeAttached(ctx, attached) }})
	case !t.volumesGone:
		plan.Add(act{"see that the volumes are gone", t.verify})
	}
	t.planSeeds(plan)
	return nil
}

func (t *teardown) freeAttached(ctx context.Context, keys cluster.Config) error {
	err := t.cluster.Gate.FreeInConfig(ctx, t.destruction("free its volumes", t.vm.OwnVolumes()...), keys, api.Params{"force": 1})
	if !api.IsFromServer(err) || lifecycle.ClassOf(err) != lifecycle.Permanent || api.IsNotOnNode(err) {
		return err
	}
	// The destroy task gets past a volume that is already gone, a missing privilege and a snapshot.
	left, listErr := t.cluster.ExistingVolumes(ctx, t.vm.Node, t.vm.VMID, t.toFree)
	missing := slices.ContainsFunc(input.SortedKeys(keys), func(key string) bool { return !cluster.HasVolume(left, t.vm.Live.Volume(key)) })
	t.taskFrees = listErr == nil && (missing || api.IsForbidden(err) || api.Is(err, api.VolumeInSnapshot))
	if t.taskFrees {
		return nil
	}
	return err
}

// verify frees what the config no longer names, such as the source of a move whose run was killed.
func (t *teardown) verify(ctx context.Context) error {
	unlisted, err := t.cluster.ExistingVolumes(ctx, t.vm.Node, t.vm.VMID, t.toFree)
	if err == nil && len(unlisted) > 0 {
		unlisted, err = t.unusedByOthers(ctx, unlisted)
		if err == nil {
			err = t.cluster.Gate.FreeByName(ctx, t.destruction("free "+strings.Join(unlisted, ", "), unlisted...))
		}
	}
	t.volumesGone = err == nil
	return err
}

// unusedByOthers spares a volume that has left our VM and that somebody has attached to another.
func (t *teardown) unusedByOthers(ctx context.Context, volumes []string) (unused []string, err error) {
	for _, volume := range volumes {
		err := t.cluster.Gate.CheckUnused(ctx, cluster.Destruction{Node: t.record.Node, Except: t.vm, Volumes: []string{volume}, Loose: true})
		kept, isKept := errors.AsType[*cluster.KeptError](err)
		if err == nil {
			unused = append(unused, volume)
			continue
		} else if !isKept || kept.User == nil {
			return nil, err
		}
		lifecycle.Warnf(ctx, "%s stays, because %s uses it", volume, kept.How)
		t.toFree = slices.DeleteFunc(t.toFree, func(other string) bool { return cluster.SameVolume(other, volume) })
	}
	return unused, nil
}

// orphanedVolumes lists the volumes of a VM that is gone which still exist.
func (m *Manager) orphanedVolumes(ctx context.Context, record *Record) ([]string, error) {
	inv, err := m.cluster.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	if _, member := inv.Nodes[record.Node]; !member && len(inv.OnlineNodes()) > 0 {
		record.Node = inv.OnlineNodes()[0]
	}
	return m.cluster.ExistingVolumes(ctx, record.Node, record.VMID, record.ownVolumes())
}

// placeholderName is the name of the VM that reclaim makes.
const placeholderName = "pulumi-cleanup"

// reclaim makes an empty VM with the identity of the one that is gone. It holds the VMID while the
// volumes are freed by name, and is destroyed like the first, also by a later run if this one is killed.
func (t *teardown) reclaim(ctx context.Context, left []string) error {
	left, err := t.unusedByOthers(ctx, left)
	if err != nil {
		return err
	}
	t.record.Volumes, t.record.Kept, t.record.Left = map[string]string{}, map[string]Kept{}, map[string]string{}
	if len(left) == 0 {
		return nil
	}
	record := t.record
	p := api.Params{"vmid": record.VMID, "name": placeholderName}
	if record.UUID != "" {
		p["smbios1"] = "uuid=" + record.UUID
	} else {
		if record.Marker == "" {
			record.Marker = cluster.MarkerFor(record.Cluster, record.VMID)
		}
		p["description"] = cluster.MarkedDescription("", record.Marker, nil)
	}
	t.taskFrees, t.snapshots, t.gone = false, nil, false
	err = t.cluster.API.Run(ctx, http.MethodPost, api.Pathf("/nodes/%s/qemu", record.Node), p, api.Watch{})
	if api.Is(err, api.AlreadyExists) {
		return nil // The next look tells whose it is.
	}
	return err
}

// awaitLinkedClones keeps a template whole for as long as a linked clone reads from it.
func (t *teardown) awaitLinkedClones(ctx context.Context) error {
	awaited := lifecycle.Awaited{
		What: "the linked clones of " + t.vm.String() + " to be destroyed", Timeout: linkedClonesPatience, Every: time.Second,
		Remedy: "The template is untouched. Destroy those VMs first; in a program, clone it by its vmId output so that Pulumi does",
	}
	err := lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		var clones []string
		for _, base := range t.toFree {
			if !cluster.NamesBase(base) {
				continue
			}
			volumes, err := t.cluster.Files(ctx, t.vm.Node, cluster.StorageOf(base), "images")
			if err != nil {
				return lifecycle.Seen{}, err
			}
			for _, volume := range volumes {
				if strings.HasPrefix(volume.ID, base+"/") {
					clones = collections.With(clones, fmt.Sprintf("VM %d", cluster.OwnerOf(volume.ID)))
				}
			}
		}
		return lifecycle.Seen{Done: clones == nil, State: strings.Join(clones, ", ")}, nil
	})
	t.clonesGone = err == nil
	return err
}
