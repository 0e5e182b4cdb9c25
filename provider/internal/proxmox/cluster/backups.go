package cluster

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// ContentBackup is the type of content of a storage for backups.
const ContentBackup = "backup"

// Backup is a backup as its storage lists it. Its ID names the guest and the second, so no later backup has it.
type Backup struct {
	// ID is its volume id, and Node the node that listed it.
	ID, Node string
	// Shared is set if every node with the storage has it.
	Shared    bool
	VMID      int
	Container bool
	Size      input.Size
	Taken     time.Time
	Protected bool
	// FirstLine is all that a listing has of the notes.
	FirstLine string
}

// String names the backup for a user who is to find it.
func (b Backup) String() string {
	if b.Shared {
		return b.ID
	}
	return b.ID + " on " + b.Node
}

func (b Backup) path() string {
	return api.Pathf("/nodes/%s/storage/%s/content/%s", b.Node, StorageOf(b.ID), b.ID)
}

// IsBackupVolume reports whether a volume id is that of a backup.
func IsBackupVolume(volid string) bool {
	storage, name, _ := strings.Cut(volid, ":")
	return storage != "" && strings.HasPrefix(name, ContentBackup+"/")
}

// Backups lists the backups of a VMID, or with zero all, on a node's storage. The newest comes first.
// Proxmox silently leaves out what we may not see: see [Cluster.CheckSeesBackups].
func (c *Cluster) Backups(ctx context.Context, node, storage string, vmid int) (backups []Backup, err error) {
	inv, err := c.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	filter := api.Params{"content": ContentBackup}
	if vmid != 0 {
		filter["vmid"] = vmid
	}
	var rows []struct {
		VolID, Format, Subtype, Notes api.Text
		VMID, Size, CTime, Protected  api.Number
	}
	err = c.API.Get(ctx, api.Pathf("/nodes/%s/storage/%s/content", node, storage), filter, &rows)
	if err != nil && !c.Program.Previewed.isYetToCome(storage, err) {
		return nil, fmt.Errorf("listing the backups in storage %s on %s: %w", storage, node, err)
	}
	for _, row := range rows {
		// A backup server lists a backup that it is still receiving, with a size of 1 (list_volumes in PBSPlugin.pm).
		if strings.HasPrefix(string(row.Format), "pbs-") && row.Size <= 1 {
			continue
		}
		backups = append(backups, Backup{
			ID: string(row.VolID), Node: node, Shared: inv.SharesFiles(storage), VMID: int(row.VMID), Container: row.Subtype == "lxc",
			Size: input.Size(row.Size), Taken: time.Unix(int64(row.CTime), 0).UTC(), Protected: row.Protected != 0, FirstLine: string(row.Notes),
		})
	}
	SortBackups(backups)
	return backups, nil
}

// SortBackups puts the newest first.
func SortBackups(backups []Backup) {
	slices.SortFunc(backups, func(a, b Backup) int {
		return cmp.Or(b.Taken.Compare(a.Taken), strings.Compare(a.ID, b.ID), strings.Compare(a.Node, b.Node))
	})
}

// BackupNotes returns the whole of a backup's notes.
func (c *Cluster) BackupNotes(ctx context.Context, b Backup) (string, error) {
	var reply struct{ Notes api.Text }
	err := c.API.Get(ctx, b.path(), nil, &reply)
	return string(reply.Notes), err
}

// SetBackupNotes writes a backup's notes, as plain text.
func (c *Cluster) SetBackupNotes(ctx context.Context, b Backup, notes string) error {
	return c.API.Send(ctx, http.MethodPut, b.path(), api.Params{"notes": notes}, nil)
}

// ProtectBackup sets whether a backup is safe from pruning and deletion.
func (c *Cluster) ProtectBackup(ctx context.Context, b Backup, on bool) error {
	err := c.API.Send(ctx, http.MethodPut, b.path(), api.Params{"protected": api.Flag(on)}, nil)
	if api.Is(err, api.TooManyProtected) {
		return api.WithRemedy(err, protectedLimitRemedy)
	}
	return err
}

// privileges returns those that we have on a path. Unlike [Cluster.Holds] it counts a grant that does not propagate.
func (c *Cluster) privileges(ctx context.Context, path string) ([]string, error) {
	var reply map[string]map[string]api.Number
	err := c.API.Get(ctx, "/access/permissions", api.Params{"path": path}, &reply)
	return input.SortedKeys(reply[path]), err
}

// missingBackupPrivilege returns the error for the first privilege that we lack to take or delete a backup, or nil.
// With a VMID of zero it asks only about the storage.
func (c *Cluster) missingBackupPrivilege(ctx context.Context, storage string, vmid int, what string) error {
	needs := [][2]string{{"/storage/" + storage, "Datastore.AllocateSpace"}}
	if vmid != 0 {
		needs = append(needs, [2]string{fmt.Sprintf("/vms/%d", vmid), "VM.Backup"})
	}
	for _, need := range needs {
		path, privilege := need[0], need[1]
		held, err := c.privileges(ctx, path)
		if err != nil {
			return err
		}
		if !slices.Contains(held, privilege) {
			return c.API.ErrHidden("we may not "+what, privilege, path)
		}
	}
	return nil
}

// CheckSeesBackups fails if a listing hides a VMID's backups from us (check_volume_access in Storage.pm).
func (c *Cluster) CheckSeesBackups(ctx context.Context, storage string, vmid int) error {
	held, err := c.privileges(ctx, "/storage/"+storage)
	if err != nil || slices.Contains(held, "Datastore.Allocate") {
		return err
	}
	return c.missingBackupPrivilege(ctx, storage, vmid, "see the backups in storage "+storage)
}

// DeleteBackup deletes one backup, protected or not. d must confirm that it is ours.
func (g *Gate) DeleteBackup(ctx context.Context, d Destruction, b Backup) error {
	c := g.cluster
	// Datastore.Allocate is enough to lift the protection, and not to delete.
	if err := c.missingBackupPrivilege(ctx, StorageOf(b.ID), b.VMID, "delete it"); err != nil {
		return err
	}
	return g.Send(ctx, d, func(ctx context.Context) error {
		if b.Protected {
			if err := c.ProtectBackup(ctx, b, false); err != nil {
				return err
			}
		}
		err := c.DeleteVolume(ctx, b.Node, b.ID)
		if b.Protected && !api.MayHaveHappened(ctx, err) {
			if protectErr := c.ProtectBackup(ctx, b, true); protectErr != nil {
				lifecycle.Warnf(ctx, "%s is no longer protected: %v", b, protectErr)
			}
		}
		return err
	})
}
