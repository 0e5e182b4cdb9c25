package object

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

const keyRetention = "prune-backups"

// BackupJob is the kind of a scheduled backup.
var BackupJob = &Kind{
	Noun: "backup job", Token: "virt:proxmox:BackupJob", Path: cluster.BackupJobsPath, NameKey: "id", TextKey: "comment",
	NameInPath: true, File: "backup jobs",
	// The server does not let enabled be deleted.
	Defaults:  cluster.Config{"compress": "zstd", "enabled": "1"},
	Requires:  map[string]string{"notes-template": "storage", "protected": "storage"},
	Read:      readBackupJob,
	Reconcile: ReconcileRetention,
	Check:     checkBackupJob,
}

func readBackupJob(ctx context.Context, c *cluster.Cluster, name string) (*Object, error) {
	jobs, err := c.BackupJobs(ctx)
	for _, job := range jobs {
		if job.ID == name {
			found := &Object{Config: job.Config}
			found.Text, found.Marker = cluster.SplitMarker(job.Comment)
			return found, nil
		}
	}
	return nil, err
}

// ReconcileRetention lets what is declared win, since the server takes keep-all only by itself.
func ReconcileRetention(want cluster.Config, spec Spec) {
	all := cluster.Location{Key: keyRetention, Option: "keep-all"}
	for _, setting := range spec.Settings {
		switch {
		case setting.Location == all && setting.Value == "1":
			want[keyRetention] = keepAll
		case setting.Key == keyRetention && setting.Location != all && setting.Value != "0":
			want.Set(all, "")
		}
	}
}

// jobCheck finds what the server would store without a word, and fail on at every run.
type jobCheck struct{ *Checker }

var newJobName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]+$`)

func checkBackupJob(ctx context.Context, c *cluster.Cluster, change Change) error {
	err := CheckWith(func(ctx context.Context, checker *Checker) {
		check := &jobCheck{checker}
		if change.Before == nil && !newJobName.MatchString(change.Name) {
			check.Problems.Addf("name", "%q cannot name a new job. Begin with a letter, and go on with letters, digits, _ and -", change.Name)
		}
		check.mail()
		check.Failed(errors.Join(check.schedule(ctx), check.storage(ctx), check.pool(ctx)))
	})(ctx, c, change)
	if err == nil {
		warnOfPruning(ctx, c, change)
	}
	return err
}

// mail refuses a recipient whom a mode that the program does not declare would pass over.
func (j *jobCheck) mail() {
	if j.Sets("mailto", "mailnotification") && j.After["notification-mode"] == "notification-system" {
		j.Problems.Addf("notification.mode", "the job has the mode notification-system, which ignores mailTo and mailOn. Set it to legacy-sendmail")
	}
}

func (j *jobCheck) schedule(ctx context.Context) error {
	if !j.Sets("schedule") {
		return nil
	}
	err := j.Cluster.API.Get(ctx, "/cluster/jobs/schedule-analyze", api.Params{"schedule": j.After["schedule"], "iterations": 1}, nil)
	if api.StatusOf(err) != http.StatusBadRequest {
		return err
	}
	j.Problems.Addf("schedule", "Proxmox does not take %q (%v). Write a calendar event, such as 02:00, sat 02:00 or mon..fri 8,20:30; "+
		"cron's five fields are not one", j.After["schedule"], err)
	return nil
}

func (j *jobCheck) storage(ctx context.Context) error {
	if !j.Sets("storage") {
		return nil
	}
	inv, err := j.Cluster.Inventory(ctx)
	if err != nil {
		return err
	}
	name := j.After["storage"]
	// Any node that has the storage tells what it takes, and any other which storages there are.
	nodes := slices.Concat(inv.NodesWith(name), inv.OnlineNodes())
	if len(nodes) == 0 {
		return nil
	}
	if _, err := inv.StorageFor(nodes[0], name, "backup"); err != nil {
		j.Missing(ctx, "storage", err.Error())
	}
	return nil
}

// pool is checked because the server takes a missing one for a missing privilege.
func (j *jobCheck) pool(ctx context.Context) error {
	name := j.After["pool"]
	if !j.Sets("pool") || j.Cluster.Program.Previewed.Pools.Has(name) {
		return nil
	}
	pool, err := j.Cluster.ReadPool(ctx, name)
	if pool != nil || api.IsForbidden(err) {
		return nil
	} else if err != nil {
		return err
	}
	names, err := j.Cluster.PoolNames(ctx)
	j.Missing(ctx, "pool", "the cluster has no pool "+name+". "+input.Choices(name, names))
	return err
}
