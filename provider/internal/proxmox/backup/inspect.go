package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

const (
	// markerPrefix is followed by a hash of the resource's URN, a hyphen, and a hash of its guest's identity.
	markerPrefix = "pulumi-virt: unfinished backup "
	// freshFor is how old a killed run's backup can be before we point its age out.
	freshFor = time.Hour
)

// job is one operation on one backup.
type job struct {
	cluster *cluster.Cluster
	planInput
	// exists is set once a backup of ours may exist.
	exists bool
	// taken is set once the task of this operation's order has ended well.
	taken bool
	// preview keeps it from waiting for the task of a killed run.
	preview bool
}

func (d *Driver) newJob(record *Record) *job {
	return &job{cluster: d.cluster, planInput: planInput{record: record}}
}

// inspect reads the record's backup. It leaves found nil only if that is proven not to exist.
func (j *job) inspect(ctx context.Context) error {
	record := j.record
	identity, err := j.cluster.Identity(ctx, record.Cluster)
	if err != nil {
		return err
	}
	record.Cluster = identity
	node, err := j.nodeToAsk(ctx)
	if err != nil {
		return err
	}
	if record.Volume == "" && node == record.Node && !j.preview {
		if err := j.cluster.AwaitBackups(ctx, j.order(Spec{})); err != nil {
			return err
		}
	}
	backups, err := j.cluster.Backups(ctx, node, record.Storage, record.VMID)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(backups, record.isOf)
	if i < 0 {
		j.found = nil
		return j.cluster.CheckSeesBackups(ctx, record.Storage, record.VMID)
	}
	found := &Seen{Backup: backups[i], marked: record.Marker != "" && backups[i].FirstLine == markerPrefix+record.Marker}
	record.Volume, j.exists = found.ID, true
	if !found.marked {
		found.Notes, err = j.cluster.BackupNotes(ctx, found.Backup)
	}
	if err == nil {
		j.found = found
	}
	return err
}

// isOf reports whether a backup is the record's: by its marker until it has been seen, and then by its id.
func (r *Record) isOf(b cluster.Backup) bool {
	if r.Volume != "" {
		return b.ID == r.Volume
	}
	return b.FirstLine == markerPrefix+r.Marker
}

// nodeToAsk returns a node whose listing has the record's backup if that exists.
func (j *job) nodeToAsk(ctx context.Context) (string, error) {
	inv, err := j.cluster.Inventory(ctx)
	if err != nil {
		return "", err
	}
	node := j.record.Node
	if inv.SharesFiles(j.record.Storage) {
		nodes, err := nodesWith(inv, j.record.Storage)
		if err != nil {
			return "", err
		}
		if !slices.Contains(nodes, node) || !inv.Nodes[node].Online {
			node = firstOnline(inv, nodes)
		}
	}
	if !inv.Nodes[node].Online {
		return "", fmt.Errorf("cannot see the backups in storage %s, since node %s is offline or has left the cluster. Bring it back", j.record.Storage, node)
	}
	// A storage lists no backups once that type of content is turned off.
	_, err = inv.StorageFor(node, j.record.Storage, cluster.ContentBackup)
	return node, err
}

// inspectToApply fails if a backup that was seen before is gone.
func (j *job) inspectToApply(ctx context.Context, spec Spec) error {
	if j.record.Marker != "" || j.record.Volume != "" {
		if err := j.inspect(ctx); err != nil || j.found != nil {
			return err
		}
	}
	switch {
	case j.record.Volume != "":
		return fmt.Errorf("%s no longer exists. Run `pulumi up --refresh` to take a new backup", j.record.Volume)
	case j.taken:
		return fmt.Errorf("the backup's task ended well, but storage %s does not list it. Look at the task's log and at the storage", j.record.Storage)
	}
	return j.cluster.AskAgainBeforeRefusing(func() error { return j.inspectToTake(ctx, spec) })
}

// inspectToTake reads the guest, checks the storage, and looks for the backup that a killed run has taken.
func (j *job) inspectToTake(ctx context.Context, spec Spec) error {
	if err := j.findGuest(ctx); err != nil {
		return err
	}
	j.record.Node, j.record.Marker = j.node, ownerHash(spec)+"-"+lifecycle.Hash(j.vm.UUID())[:8]
	var problems input.Problems
	if err := j.cluster.CheckBackupStorage(ctx, j.order(spec), "storage", &problems); err != nil || len(problems) > 0 {
		return cmp.Or(err, problems.Err())
	}
	if err := j.inspect(ctx); err != nil {
		return err
	}
	if j.found == nil {
		err := j.cluster.CheckBackupOrder(ctx, j.order(spec), "storage", &problems)
		return cmp.Or(err, problems.Err())
	}
	if time.Since(j.found.Taken) > freshFor {
		lifecycle.Warnf(ctx, "an earlier run that was killed took %s at %s, and that becomes this backup. For a newer one, replace the resource",
			j.found, j.found.Taken.Format(time.RFC3339))
	}
	return nil
}

// findGuest reads the guest that has the VMID now.
func (j *job) findGuest(ctx context.Context) (err error) {
	j.vm, err = j.cluster.LocateAny(ctx, j.node, j.record.VMID)
	if err == nil && j.vm.IsBeingMade() {
		j.vm, err = j.guests().AwaitUnlocked(ctx, j.vm) // It has no identity yet.
	}
	if errors.Is(err, cluster.ErrGone) {
		return guest.ErrNoGuest(j.record.VMID)
	} else if err != nil {
		return err
	}
	j.node = j.vm.Node
	return api.BusyIfMigrated(j.guests().ReadStatus(ctx, j.vm))
}

func (j *job) guests() *cluster.Guests { return j.cluster.Guests(j.vm.Kind) }

func ownerHash(spec Spec) string { return lifecycle.Hash(spec.Owner) }
