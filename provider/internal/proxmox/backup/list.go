package backup

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// backupStorages lists the names of the storages that take backups on any node.
func backupStorages(inv *cluster.Inventory) (names []string) {
	for _, node := range input.SortedKeys(inv.Nodes) {
		for _, name := range inv.StoragesFor(node, cluster.ContentBackup) {
			names = collections.With(names, name)
		}
	}
	return names
}

// nodesWith lists the nodes that have a storage, and fails unless that takes backups.
func nodesWith(inv *cluster.Inventory, storage string) ([]string, error) {
	if names := backupStorages(inv); !slices.Contains(names, storage) {
		return nil, fmt.Errorf("the cluster has no storage %q with the content type backup (or we lack Datastore.Audit on it). %s", storage, input.Choices(storage, names))
	}
	return inv.NodesWith(storage), nil
}

// firstOnline returns the first of the nodes that is up or, if none is, the first.
func firstOnline(inv *cluster.Inventory, nodes []string) string {
	return nodes[max(0, slices.IndexFunc(nodes, func(node string) bool { return inv.Nodes[node].Online }))]
}

// List returns the backups of a VMID in a storage, the newest first. Zero stands for every VMID, and "" for every storage.
func (d *Driver) List(ctx context.Context, vmid int, storage string) (all []cluster.Backup, err error) {
	inv, err := d.cluster.InventorySince(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	storages := []string{storage}
	if storage == "" {
		storages = backupStorages(inv)
	}
	for _, name := range storages {
		backups, err := d.listStorage(ctx, inv, name, vmid)
		if len(backups) == 0 && err == nil && vmid != 0 {
			err = d.cluster.CheckSeesBackups(ctx, name, vmid)
		}
		switch {
		case api.IsForbidden(err) && storage == "":
			lifecycle.Warnf(ctx, "the backups in storage %s are left out: %v", name, err)
		case err != nil:
			return nil, err
		}
		all = append(all, backups...)
	}
	cluster.SortBackups(all)
	return all, nil
}

// listStorage passes over a node that is down, since that is when backups are needed.
func (d *Driver) listStorage(ctx context.Context, inv *cluster.Inventory, storage string, vmid int) (all []cluster.Backup, err error) {
	nodes, err := nodesWith(inv, storage)
	if err != nil {
		return nil, err
	}
	if inv.SharesFiles(storage) {
		return d.cluster.Backups(ctx, firstOnline(inv, nodes), storage, vmid)
	}
	for _, node := range nodes {
		if !inv.Nodes[node].Online {
			lifecycle.Warnf(ctx, "node %s is offline, so the backups in its storage %s are left out", node, storage)
			continue
		}
		backups, err := d.cluster.Backups(ctx, node, storage, vmid)
		if err != nil {
			return nil, err
		}
		all = append(all, backups...)
	}
	return all, nil
}

var importID = regexp.MustCompile(`^(?:([^/:]+)/)?(([^/:]+):backup/(?:vzdump-\w+-|vm/|ct/)(\d+)[-/]\S+)$`)

// Import returns the record of the backup with a volume id, which may follow a node and a slash. It returns nil if there is none.
func (d *Driver) Import(ctx context.Context, id string) (*Record, error) {
	m := importID.FindStringSubmatch(input.Trim(id))
	if m == nil {
		return nil, fmt.Errorf("%q does not name a backup. Write its volume, as getBackups lists it, such as "+
			"nas1:backup/vzdump-qemu-120-2026_01_31-02_00_00.vma.zst or pbs:backup/vm/120/2026-01-31T02:00:00Z", id)
	}
	node, volume, storage := m[1], m[2], m[3]
	vmid, _ := strconv.Atoi(m[4]) // A number that is too large matches no backup.
	backups, err := d.List(ctx, vmid, storage)
	var nodes []string
	for _, b := range backups {
		if b.ID == volume && (node == "" || b.Node == node || b.Shared) {
			nodes = append(nodes, b.Node)
		}
	}
	switch len(nodes) {
	case 0:
		return nil, err
	case 1:
		return &Record{VMID: vmid, Storage: storage, Node: nodes[0], Volume: volume, Imported: true}, nil
	}
	return nil, fmt.Errorf("the nodes %s each have a %s. Name one, as in %s/%[2]s", strings.Join(nodes, ", "), volume, nodes[0])
}
