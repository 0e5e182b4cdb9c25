package guest

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A backup job names its guests by VMID. So a destroy takes the VMID out, or hands its place to the
// replacement, and never deletes a job. A job that the program declares is the program's alone to edit.

// backupJobs edits the jobs for the guests of one run.
type backupJobs struct {
	cluster *cluster.Cluster
	// first is the run's first listing. Only a guest that it concerns has them listed again.
	first lifecycle.Shared[[]cluster.BackupJob]
	// turns keeps our own edits apart, since a job has no digest.
	turns lifecycle.Limiter
	// former has, by URN and job, the VMID of a guest that this run has deleted for its replacement.
	former collections.Table[string, map[string]int]
}

// mayGoOnAfter reports whether a failed edit of a job is only worth a warning. If a replacement is to get a place
// in the job, that holds only for a missing privilege: after any other failure, the next run can still see to it.
func mayGoOnAfter(err error, handsOver bool) bool {
	if handsOver {
		return api.IsForbidden(err)
	}
	return api.IsFromServer(err) && lifecycle.ClassOf(err) == lifecycle.Permanent
}

// any reports whether the first listing has such a job. A token that may not list them sees none.
func (b *backupJobs) any(ctx context.Context, matches func(cluster.BackupJob) bool) (bool, error) {
	jobs, err := b.first.Once(ctx, "", func(ctx context.Context) ([]cluster.BackupJob, error) {
		jobs, err := b.cluster.BackupJobs(ctx)
		if api.IsForbidden(err) {
			return nil, nil
		}
		return jobs, err
	})
	return slices.ContainsFunc(jobs, matches), err
}

// describeThoseWith has a clause for each job in which a twin has taken the place that is due to the new guest.
// It is part of the advice about a twin, since the guest that `pulumi up --replace` replaces looks the same.
func (b *backupJobs) describeThoseWith(ctx context.Context, twin int) (text string) {
	_, _ = b.any(ctx, func(job cluster.BackupJob) bool { // It is only advice.
		if job.Names(twin) {
			text += fmt.Sprintf(", once the new VMID has the place of %d in job %s", twin, job.ID)
		}
		return false
	})
	return text
}

func (b *backupJobs) takeTurn(ctx context.Context) (release func(), err error) {
	return b.turns.Queue(ctx, "", 1, "another guest's change of the backup jobs")
}

func (b *backupJobs) isDeclared(job cluster.BackupJob) bool {
	return b.cluster.Program.BackupJobs.Has(job.ID)
}

// edit brings every job to what an editor makes of it. It returns the jobs as they are then, and the server's refusals by job.
func (b *backupJobs) edit(ctx context.Context, handsOver bool, editor jobEditor) (jobs []cluster.BackupJob, refusals map[string]error, err error) {
	release, err := b.takeTurn(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer release()
	refusals = map[string]error{}
	err = lifecycle.Converge(ctx, b, func(ctx context.Context) (plan lifecycle.Plan[*backupJobs], err error) {
		jobs, err = b.cluster.BackupJobs(ctx)
		for _, job := range jobs {
			params := jobChange(job, editor(job))
			if len(params) == 0 || refusals[job.ID] != nil {
				continue
			}
			plan.Add(lifecycle.Action[*backupJobs]{What: "update " + job.String(), Do: func(ctx context.Context, b *backupJobs) error {
				err := b.put(ctx, job, params)
				if mayGoOnAfter(err, handsOver) {
					refusals[job.ID] = err
					return nil
				}
				return err
			}})
		}
		return plan, err
	})
	return jobs, refusals, err
}

func (b *backupJobs) put(ctx context.Context, job cluster.BackupJob, params api.Params) error {
	return b.cluster.API.Send(ctx, http.MethodPut, cluster.BackupJobsPath+api.Pathf("/%s", job.ID), params, nil)
}

// JoinBackupJobs gives a new guest the places of the one that was deleted for it, by this run or by one that was killed.
func (j *Job) JoinBackupJobs(ctx context.Context) error {
	if !j.record.Creating {
		return nil
	}
	b := j.manager.backupJobs
	a := arrival{vmid: j.record.VMID, prefix: awaitedPrefix(j.Spec.Owner), former: b.former.Get(j.Spec.Owner), reused: map[int]bool{}}
	concerned, err := b.any(ctx, func(job cluster.BackupJob) bool { return a.formerIn(job) != 0 })
	if err != nil || !concerned {
		return err
	}
	jobs, refusals, err := b.edit(ctx, true, func(job cluster.BackupJob) cluster.BackupJob {
		if b.isDeclared(job) {
			return a.unmark(job)
		}
		if former := a.formerIn(job); former != 0 {
			free, _ := j.cluster.VMIDs.IsFree(ctx, former) // In doubt it stays.
			a.reused[former] = !free
		}
		return a.edit(job)
	})
	for _, job := range jobs {
		if refusal := refusals[job.ID]; refusal != nil && !job.Names(a.vmid) && !b.isDeclared(job) {
			lifecycle.Warnf(ctx, "%s still names %d, and not this replacement. Put %d in its place by hand: %v", job, a.formerIn(job), a.vmid, refusal)
		}
	}
	return err
}

// WarnOfLostBackupJobs names the jobs that have the replaced guest through a pool which its replacement is not to join.
func (j *Job) WarnOfLostBackupJobs(ctx context.Context) error {
	if j.Replaced == nil || j.Spec.IsRehearsal() || j.Spec.Unmanaged.Covers(pathPool) {
		return nil
	}
	inv, err := j.cluster.Inventory(ctx)
	if err != nil {
		return err
	}
	old := inv.Guests[j.Replaced.VMID]
	if old.Pool == "" || old.Pool == j.Spec.Pool {
		return nil
	}
	_, err = j.manager.backupJobs.any(ctx, func(job cluster.BackupJob) bool {
		if job.Config.Has("pool") && job.Covers(old) {
			lifecycle.Warnf(ctx, "pool: %s backs up %s as a member of pool %s, which its replacement does not join. "+
				"To have it backed up too, set pool: %[3]s", job, j.Replaced, old.Pool)
		}
		return false
	})
	return err
}

// WarnOfOriginalsBackupJobs names the jobs that list the vacant VMID of a backup, if the restored guest is not to have that.
func (j *Job) WarnOfOriginalsBackupJobs(ctx context.Context, original int) error {
	if _, exists := j.Inventory.Guests[original]; exists || j.Spec.VMID == original || j.Spec.Unknown.Covers("vmId") {
		return nil
	}
	_, err := j.manager.backupJobs.any(ctx, func(job cluster.BackupJob) bool {
		if key, _ := job.List(); key != "exclude" && job.Names(original) {
			lifecycle.Warnf(ctx, "vmId: %s knows the backup's guest as %d. To have this one backed up too, set vmId: %[2]d, or name it in that job", job, original)
		}
		return false
	})
	return err
}
