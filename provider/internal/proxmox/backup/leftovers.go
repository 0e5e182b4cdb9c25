package backup

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// searchPatience keeps a slow or stalled storage from holding up a create.
const searchPatience = 10 * time.Second

// nameLeftovers tells of the backups that killed creates of this resource have left, and that this one could not take for its own:
// those of another guest, storage or node, and a finished one that Pulumi never stored. What cannot be asked goes unnamed.
func (d *Driver) nameLeftovers(ctx context.Context, spec Spec, own cluster.Backup, order cluster.BackupOrder) {
	all, _ := d.everyBackup.Once(ctx, "", d.search)
	others := slices.DeleteFunc(slices.Clone(all), func(b cluster.Backup) bool { return b.ID == own.ID || b.ID == spec.Replaces })
	var finished []string
	if slices.ContainsFunc(others, func(b cluster.Backup) bool { return b.VMID == own.VMID }) {
		finished, _ = d.cluster.OrderedBefore(ctx, order)
	}
	for _, b := range others {
		_, name, _ := strings.Cut(b.ID, ":")
		if slices.Contains(finished, name) || strings.HasPrefix(b.FirstLine, markerPrefix+ownerHash(spec)) {
			lifecycle.Warnf(ctx, "%s is left alone. An earlier create of this resource took it, so unless this run replaces that, "+
				"a killed run may have left it. Delete it if no stack has it, or import it", b)
		}
	}
}

// search lists the backups in every storage that answers in time.
func (d *Driver) search(ctx context.Context) (all []cluster.Backup, err error) {
	inv, err := d.cluster.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(lifecycle.WithReporter(ctx, func(lifecycle.Level, string) {}), searchPatience)
	defer cancel()
	var (
		mu      sync.Mutex
		listing sync.WaitGroup
	)
	for _, storage := range backupStorages(inv) {
		listing.Go(func() {
			backups, _ := d.listStorage(ctx, inv, storage, 0)
			mu.Lock()
			defer mu.Unlock()
			all = append(all, backups...)
		})
	}
	listing.Wait()
	cluster.SortBackups(all)
	return all, nil
}
