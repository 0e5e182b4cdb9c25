package object

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A job prunes every unprotected backup that a guest has on its storage, whoever made it.
// These warnings are advice, so what cannot be asked is passed over.

// maxNamedBackups bounds the backups that a warning lists.
const maxNamedBackups = 3

func warnOfPruning(ctx context.Context, c *cluster.Cluster, change Change) {
	job := cluster.BackupJob{ID: change.Name, Config: change.After}
	matters := change.Changes(keyRetention, "storage", "vmid", "pool", "all", "exclude", "node", "enabled")
	if !matters || change.UnmanagedPaths.Touches("keep") || change.UnmanagedPaths.Touches("storage") {
		return
	}
	if guests := WarnOfDoomedBackups(ctx, c, job); len(guests) > 0 {
		warnOfRivals(ctx, c, job, guests)
	}
}

// WarnOfDoomedBackups names what the next run of a job would prune. It returns the job's guests.
func WarnOfDoomedBackups(ctx context.Context, c *cluster.Cluster, job cluster.BackupJob) map[int]cluster.ListedGuest {
	inv, err := c.Inventory(ctx)
	if err != nil {
		return nil
	}
	guests := maps.Clone(inv.Guests)
	maps.DeleteFunc(guests, func(_ int, guest cluster.ListedGuest) bool { return !job.Covers(guest) })
	if len(guests) == 0 {
		return nil
	}
	if doomed := doomedBackups(ctx, c, inv, job, guests); len(doomed) > 0 {
		named := strings.Join(doomed[:min(len(doomed), maxNamedBackups)], ", ")
		lifecycle.Warnf(ctx, "keep: the next run of %s deletes at least %d of the backups that its guests have now, such as %s. "+
			"To keep them, protect them, raise keep, or use another storage", job, len(doomed), named)
	}
	return guests
}

func prunes(job cluster.BackupJob) bool { return job.Config["remove"] != "0" }

// doomedBackups has the server try the job's retention on the backups that its guests have.
func doomedBackups(ctx context.Context, c *cluster.Cluster, inv *cluster.Inventory, job cluster.BackupJob, guests map[int]cluster.ListedGuest) (doomed []string) {
	query := api.Params{}
	if job.Config.Has(keyRetention) {
		query[keyRetention] = job.Config[keyRetention]
	}
	for _, node := range inv.OnlineNodes() {
		storage := inv.Storages[node][job.Storage()]
		if !storage.Active || !prunes(job) {
			continue
		}
		var rows []struct {
			VolID, Mark, Type api.Text
			VMID              api.Number
		}
		err := c.API.Send(ctx, http.MethodGet, api.Pathf("/nodes/%s/storage/%s/prunebackups", node, storage.Name), query, &rows)
		for _, row := range rows {
			guest, covered := guests[int(row.VMID)]
			if row.Mark == "remove" && covered && guest.Container == (row.Type == "lxc") && (storage.Shared || guest.Node == node) {
				doomed = collections.With(doomed, string(row.VolID))
			}
		}
		if storage.Shared && err == nil {
			break
		}
	}
	slices.Sort(doomed)
	return doomed
}

// warnOfRivals names the other jobs that back one of the guests up to the same storage, with another retention.
func warnOfRivals(ctx context.Context, c *cluster.Cluster, job cluster.BackupJob, guests map[int]cluster.ListedGuest) {
	others, _ := c.BackupJobs(ctx)
	for _, other := range others {
		if other.ID == job.ID || other.Storage() != job.Storage() {
			continue
		}
		vmids := slices.Sorted(maps.Keys(guests))
		i := slices.IndexFunc(vmids, func(vmid int) bool { return other.Covers(guests[vmid]) })
		if i < 0 {
			continue
		}
		ours, theirs := retentionOf(ctx, c, job), retentionOf(ctx, c, other)
		if cutsShort(ours, theirs, other) || cutsShort(theirs, ours, job) {
			lifecycle.Warnf(ctx, "keep: %s also backs guest %d up to %s, with %s where this job has %s. Each prunes the other's backups too, "+
				"so the shorter retention wins. Give both the same, or each a storage of its own", other, vmids[i], job.Storage(), theirs, ours)
		}
	}
}

const keepAll = "keep-all=1"

// cutsShort reports whether a retention is at odds with that of another job, whose backups it can reach.
func cutsShort(retention, theirs string, other cluster.BackupJob) bool {
	return retention != theirs && retention != keepAll && !other.Config.IsOn("protected")
}

// retentionOf returns the retention that a job prunes by, in one spelling for each meaning.
func retentionOf(ctx context.Context, c *cluster.Cluster, job cluster.BackupJob) string {
	text := job.Config[keyRetention]
	if text == "" {
		storages, _ := c.StorageOptions(ctx)
		text = storages[job.Storage()].Retention
	}
	counts := cluster.ParseOptions(keyRetention, text)
	maps.DeleteFunc(counts, func(name, count string) bool { return name == "keep-all" || count == "0" || !prunes(job) })
	return cmp.Or(counts.Print(keyRetention), keepAll)
}
