package capture

import (
	"context"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func (l *likeness) readStorages(ctx context.Context) error {
	definitions, err := l.cluster.StorageOptions(ctx)
	if err != nil {
		return err
	}
	for _, name := range input.SortedKeys(definitions) {
		nodes := slices.DeleteFunc(l.inventory.OnlineNodes(), func(node string) bool { return l.inventory.Storages[node][name].Name == "" })
		if len(nodes) == 0 {
			l.notef("Storage %s is on no node that is online. It is left out.", name)
			continue
		}
		l.addStorage(name, definitions[name], nodes)
	}
	return nil
}

func (l *likeness) addStorage(name string, options cluster.StorageOptions, nodes []string) {
	first := l.inventory.Storages[nodes[0]][name]
	storage := sim.StorageSpec{
		Name: first.Name, Type: first.Type, Content: slices.Sorted(slices.Values(first.Content)), Shared: first.Shared,
		Sparse: options.Sparse, SnapshotAsVolumeChain: options.VolumeChains, PruneBackups: options.Retention,
	}
	for _, node := range nodes {
		storage.Capacity = max(storage.Capacity, inMiB(l.inventory.Storages[node][storage.Name].Total))
	}
	if len(nodes) < len(l.spec.Nodes) {
		storage.Nodes = nodes
	}
	for _, kind := range []string{first.Type, "lvmthin", "dir"} {
		storage.Type = kind
		if l.try(sim.Spec{Nodes: l.spec.Nodes, Storages: []sim.StorageSpec{storage}}) != nil {
			continue
		}
		if kind != first.Type {
			l.notef("Storage %s is of the type %s. One of the type %s stands in for it.", storage.Name, first.Type, kind)
		}
		l.spec.Storages = append(l.spec.Storages, storage)
		return
	}
	l.notef("Storage %s, of the type %s, cannot be simulated. It is left out.", storage.Name, first.Type)
}

// readFiles lists the ISOs, the disk images and the containers' templates.
func (l *likeness) readFiles(ctx context.Context) error {
	for _, storage := range l.spec.Storages {
		for _, node := range l.inventory.OnlineNodes() {
			if !l.inventory.Storages[node][storage.Name].Active {
				continue
			}
			if err := l.readFilesOn(ctx, node, storage); err != nil {
				return err
			}
			if storage.Shared {
				break
			}
		}
	}
	return nil
}

func (l *likeness) readFilesOn(ctx context.Context, node string, storage sim.StorageSpec) error {
	for _, content := range []string{"import", "iso", "vztmpl"} {
		if !slices.Contains(storage.Content, content) {
			continue
		}
		files, err := l.cluster.Files(ctx, node, storage.Name, content)
		if err != nil {
			return err
		}
		sizes := map[string]input.Size{}
		for _, file := range files {
			sizes[file.ID] = file.Size
		}
		for _, id := range input.SortedKeys(sizes) {
			volume := l.volumeOn(node, id, inMiB(sizes[id]))
			if l.try(l.bareWith(volume)) != nil {
				l.notef("The file %q cannot be simulated. It is left out.", id)
				continue
			}
			l.spec.Volumes = append(l.spec.Volumes, volume)
		}
	}
	return nil
}

func (l *likeness) volumeOn(node, id string, size sim.Size) sim.VolumeSpec {
	if l.inventory.Storages[node][cluster.StorageOf(id)].Shared {
		node = ""
	}
	return sim.VolumeSpec{ID: id, Node: node, Size: size}
}

// bareWith is the cluster with no guests, and only the given volumes.
func (l *likeness) bareWith(volumes ...sim.VolumeSpec) sim.Spec {
	spec := l.spec
	spec.VMs = nil
	spec.Volumes = volumes
	return spec
}
