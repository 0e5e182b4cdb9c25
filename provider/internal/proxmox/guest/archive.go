package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// The inputs of a restore.
const (
	PathBackup         = "restore.backup"
	PathRestoreStorage = "restore.storage"
)

// ArchiveOrMissing returns the backup to restore, or nil if that cannot be read yet. Unless it is only unknown, it counts as missing.
func (j *Job) ArchiveOrMissing(ctx context.Context) (*cluster.Archive, error) {
	if j.Spec.Unknown.Touches("restore") {
		j.originMissing = true
		return nil, nil
	}
	archive, err := j.ReadArchive(ctx, j.Target)
	if missing, isMissing := errors.AsType[noBackupError](err); isMissing {
		j.originMissing = true
		j.Missing.Check(PathBackup, missing)
		return nil, nil
	}
	return archive, err
}

// noBackupError is a backup that no node lists.
type noBackupError struct{ error }

// ReadArchive reads the declared backup on a node that has it, and prefers the given one.
func (j *Job) ReadArchive(ctx context.Context, preferred string) (*cluster.Archive, error) {
	copies, err := j.findBackup(ctx)
	if err != nil {
		return nil, err
	}
	backup := copies[max(0, slices.IndexFunc(copies, func(b cluster.Backup) bool { return b.Node == preferred }))]
	if kind := cluster.KindOf(backup.Container); kind != j.guests.Kind {
		return nil, input.Problems{{Path: PathBackup, Reason: fmt.Sprintf("%s is the backup of a %s. Name that of a %s", backup.ID, kind.Noun, j.manager.noun())}}
	}
	archive, err := j.manager.archives.Once(ctx, backup.String(), func(ctx context.Context) (*cluster.Archive, error) {
		return j.cluster.ReadArchive(ctx, backup)
	})
	if err != nil {
		return nil, fmt.Errorf("%s: reading %s: %w", PathBackup, backup, err)
	}
	return &cluster.Archive{Backup: backup, Guest: archive.Guest, Disks: archive.Disks}, nil
}

// findBackup returns the declared backup once for each node that can read it.
func (j *Job) findBackup(ctx context.Context) ([]cluster.Backup, error) {
	if len(j.backupCopies) > 0 {
		return j.backupCopies, nil
	}
	inv, err := j.cluster.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	id := j.Spec.Restore.Backup
	storage := cluster.StorageOf(id)
	nodes := slices.DeleteFunc(inv.OnlineNodes(), func(node string) bool { return !slices.Contains(inv.StoragesFor(node, cluster.ContentBackup), storage) })
	if len(nodes) == 0 {
		_, err := inv.StorageFor(cmp.Or(inv.OnlineNodes()...), storage, cluster.ContentBackup)
		return nil, noBackupError{err}
	}
	var (
		listed  []cluster.Backup
		unasked error
	)
	for i, node := range nodes {
		if i == 0 || unasked != nil || !inv.SharesFiles(storage) {
			listed, err = j.cluster.Backups(ctx, node, storage, 0)
			unasked = cmp.Or(err, unasked)
		}
		if at := slices.IndexFunc(listed, func(b cluster.Backup) bool { return b.ID == id }); at >= 0 {
			j.backupCopies = append(j.backupCopies, listed[at])
			j.backupCopies[len(j.backupCopies)-1].Node = node
		}
	}
	if len(j.backupCopies) > 0 {
		return j.backupCopies, nil
	}
	return nil, cmp.Or[error](unasked, noBackupError{fmt.Errorf("no node that is online lists %s. getBackups finds the backups of a VMID; "+
		"to see one, we need Datastore.AllocateSpace on its storage and VM.Backup on that VMID", id)})
}

// NodesWithBackup narrows the nodes to those that can read the backup, which saves a migration.
func (j *Job) NodesWithBackup(ctx context.Context, nodes []cluster.Node) []cluster.Node {
	if j.Spec.Restore == nil || j.record.VMID != 0 || j.Spec.Unknown.Touches("restore") {
		return nodes
	}
	copies, _ := j.findBackup(ctx) // The checks that follow report one that cannot be found.
	having := slices.DeleteFunc(slices.Clone(nodes), func(n cluster.Node) bool {
		return !slices.ContainsFunc(copies, func(b cluster.Backup) bool { return b.Node == n.Name })
	})
	if len(having) == 0 {
		return nodes
	}
	return having
}
