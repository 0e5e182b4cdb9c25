package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

const (
	// BackupTask is the type of the task that takes backups.
	BackupTask = "vzdump"
	// defaultProtectedLimit binds a login without Datastore.Allocate (get_max_protected_backups in Storage.pm).
	defaultProtectedLimit = 5
	protectedLimitRemedy  = "Delete one or lift its protection under the storage's Backups, or raise the storage's max-protected-backups"
)

// A BackupOrder asks for one backup of one guest, of any kind.
type BackupOrder struct {
	Node, Storage string
	VMID          int
	// Mode is snapshot and Compression zstd, unless they are set.
	Mode, Compression string
	Protected         bool
	// Notes is one line by which a later run knows the backup. The server reads it as a template, so it never has a user's text.
	Notes string
}

// CheckBackupStorage adds a problem unless a node has a storage for backups that we may write to. With a VMID
// of zero, for a guest that does not exist yet, only the privilege on the storage is checked.
func (c *Cluster) CheckBackupStorage(ctx context.Context, o BackupOrder, path string, problems *input.Problems) error {
	inv, err := c.Inventory(ctx)
	if err != nil {
		return err
	}
	if _, err := inv.StorageFor(o.Node, o.Storage, ContentBackup); err != nil {
		problems.Check(path, err)
		return nil
	}
	err = c.missingBackupPrivilege(ctx, o.Storage, o.VMID, "take the backup")
	if api.IsForbidden(err) {
		problems.Check(path, err)
		return nil
	}
	return err
}

// CheckBackupOrder adds a problem for what is known to fail a backup that is taken now. Its size is not known beforehand.
func (c *Cluster) CheckBackupOrder(ctx context.Context, o BackupOrder, path string, problems *input.Problems) error {
	before := len(*problems)
	if err := c.CheckBackupStorage(ctx, o, path, problems); err != nil || len(*problems) > before {
		return err
	}
	inv, err := c.Inventory(ctx)
	if err != nil || !NewStorageCheck(c, inv, false, problems).Storage(ctx, path, o.Node, o.Storage, ContentBackup, input.MiB) || !o.Protected {
		return err
	}
	limit, err := c.protectedLimit(ctx, o.Storage)
	if err != nil || limit < 0 {
		return err
	}
	backups, err := c.Backups(ctx, o.Node, o.Storage, o.VMID)
	container := inv.Guests[o.VMID].Container
	protected := slices.DeleteFunc(backups, func(b Backup) bool { return !b.Protected || b.Container != container })
	if err == nil && len(protected) >= limit {
		problems.Addf(path, "storage %s allows %d protected backups for each VMID, and %d has %d. %s", o.Storage, limit, o.VMID, len(protected), protectedLimitRemedy)
	}
	return err
}

// protectedLimit returns how many protected backups of one guest we may have in a storage. It is negative if there is no limit.
func (c *Cluster) protectedLimit(ctx context.Context, storage string) (int, error) {
	var rows []struct {
		Storage api.Text
		Limit   *api.Number `json:"max-protected-backups"`
	}
	if err := c.API.Get(ctx, "/storage", nil, &rows); err != nil {
		return 0, err
	}
	for _, row := range rows {
		if string(row.Storage) == storage && row.Limit != nil {
			return int(*row.Limit), nil
		}
	}
	held, err := c.privileges(ctx, "/storage/"+storage)
	if slices.Contains(held, "Datastore.Allocate") {
		return -1, nil
	}
	return defaultProtectedLimit, err
}

// TakeBackup sends an order once, and waits for its task. It prunes nothing.
// The task is never aborted: one that is slow to stop is killed, and leaves the guest locked.
func (c *Cluster) TakeBackup(ctx context.Context, o BackupOrder) error {
	// A node runs one backup at a time, and one that waits there shows no progress.
	release, err := c.backupTurns.Queue(ctx, o.Node, 1, "other backups on node "+o.Node)
	if err != nil {
		return err
	}
	defer release()
	// What is not sent comes from the node's vzdump.conf, and by default that prunes.
	p := api.Params{
		"vmid": o.VMID, "storage": o.Storage, "mode": cmp.Or(o.Mode, "snapshot"), "compress": cmp.Or(o.Compression, "zstd"),
		"remove": 0, "protected": api.Flag(o.Protected), "notes-template": o.Notes,
	}
	var task api.UPID
	if err := c.API.Send(ctx, http.MethodPost, api.Pathf("/nodes/%s/vzdump", o.Node), p, &task); err != nil {
		return err
	}
	if task.Node() == "" {
		// The answer is "OK", and nothing happens, if the guest is on another node (API2/VZDump.pm).
		return lifecycle.Classify(lifecycle.Busy, fmt.Errorf("guest %d has left node %s", o.VMID, o.Node))
	}
	err = c.API.Follow(ctx, task, api.Watch{Progress: true})
	switch {
	case err == nil:
		return c.completeNotes(ctx, o, task)
	case ctx.Err() != nil:
		return fmt.Errorf("%w\nThe backup runs on, and the next run waits for it", err)
	case api.Is(err, api.TooManyProtected):
		return api.WithRemedy(err, protectedLimitRemedy)
	case api.Is(err, api.RetentionFull):
		return api.WithRemedy(err, "Nothing was pruned to make room. A protected backup does not count against that limit")
	}
	return api.BusyIfMigrated(err)
}

// AwaitBackups waits for our own tasks that are backing the order's guest up, such as that of a killed run or of a lost reply.
func (c *Cluster) AwaitBackups(ctx context.Context, o BackupOrder) error {
	tasks, err := c.awaitOwnBackups(ctx, o.Node, o.VMID)
	for _, task := range tasks {
		if err := c.completeNotes(ctx, o, task); err != nil {
			return err
		}
	}
	return err
}

// awaitOwnBackups returns the tasks that it has waited for. Their progress keeps a default deadline from passing.
func (c *Cluster) awaitOwnBackups(ctx context.Context, node string, vmid int) (awaited []api.UPID, err error) {
	active, err := c.API.ActiveTasks(ctx, node, time.Now())
	for _, task := range active {
		if !c.isOwnBackupTask(task) || !task.About(vmid) {
			continue
		}
		if _, err := c.API.Await(ctx, task, api.Watch{Progress: true}); err != nil {
			return nil, err
		}
		awaited = append(awaited, task)
	}
	return awaited, err
}

func (c *Cluster) isOwnBackupTask(task api.UPID) bool {
	return task.Kind() == BackupTask && task.User() == c.API.Login
}

// OrderedBefore returns the backups that our latest tasks have begun with the order's notes, whatever their notes are now.
// Each is a volume id without its storage.
func (c *Cluster) OrderedBefore(ctx context.Context, o BackupOrder) (names []string, err error) {
	const maxLogs = 10
	tasks, err := c.TasksOf(ctx, o.Node, o.VMID)
	tasks = slices.DeleteFunc(tasks, func(task PastTask) bool { return !c.isOwnBackupTask(task.UPID) })
	for _, task := range tasks[:min(len(tasks), maxLogs)] {
		log, err := c.taskLog(ctx, task.UPID)
		if err != nil {
			return nil, err
		}
		if log.Mentions(o.Notes) {
			names = append(names, log.Archive())
		}
	}
	return names, err
}

func (c *Cluster) taskLog(ctx context.Context, task api.UPID) (log api.TaskLog, err error) {
	err = lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		log, err = c.API.TaskLog(ctx, task, 0)
		return err
	}})
	return log, err
}

// completeNotes writes the notes that the order's task could not, which it only logs. Its failure is final, so that no second backup follows.
func (c *Cluster) completeNotes(ctx context.Context, o BackupOrder, task api.UPID) error {
	log, err := c.taskLog(ctx, task)
	if err != nil || !log.LostNotes() || !log.Mentions(o.Notes) {
		return err
	}
	b := Backup{ID: o.Storage + ":" + log.Archive(), Node: o.Node}
	err = errors.New("its task does not name it")
	if log.Archive() != "" {
		err = lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error { return c.SetBackupNotes(ctx, b, o.Notes) }})
	}
	if err != nil {
		return lifecycle.Classify(lifecycle.Permanent, fmt.Errorf("%s was taken and stays, but cannot be given its notes: %w", b, err))
	}
	return nil
}

// A PastTask is a task of a node's history.
type PastTask struct {
	api.UPID
	// Ended is in 1970 while it runs.
	Began, Ended time.Time
}

// TasksOf lists the latest tasks on one guest of a node, the newest first. Without Sys.Audit on the node they are only our own.
func (c *Cluster) TasksOf(ctx context.Context, node string, vmid int) (tasks []PastTask, err error) {
	var rows []struct {
		UPID               api.UPID
		StartTime, EndTime api.Number
	}
	err = c.API.Get(ctx, api.Pathf("/nodes/%s/tasks", node), api.Params{"vmid": vmid, "source": "all", "limit": 50}, &rows)
	for _, row := range rows {
		tasks = append(tasks, PastTask{row.UPID, time.Unix(int64(row.StartTime), 0), time.Unix(int64(row.EndTime), 0)})
	}
	return tasks, err
}
