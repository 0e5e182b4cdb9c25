package guest

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A delete with purge takes the VMID out of every backup job, and deletes a job that it leaves empty
// (remove_vmid_from_backup_jobs in VZDump/Plugin.pm). So we purge only where the server insists, or where that is all we want.

// newDeparture returns nil if the backup jobs are to stay as they are.
func (j *Job) newDeparture() *departure {
	leaving, vmid, program := j.Spec.Leaving, j.record.VMID, &j.cluster.Program
	switch {
	case leaving == nil, leaving.CreateIsNext && leaving.NextVMID == vmid:
		return nil
	case leaving.CreateIsNext:
		return &departure{vmid: vmid, awaited: awaitedPrefix(leaving.Owner) + strconv.Itoa(vmid)}
	}
	if newest := program.Owners.Get(leaving.Owner); newest != 0 && newest != vmid {
		return &departure{vmid: vmid, successor: newest}
	}
	if program.NamedVMIDs.Has(vmid) {
		return nil // The program has another guest in line for it.
	}
	return &departure{vmid: vmid, keepsVMID: leaving.ChoseVMID}
}

// departed is the [jobEditor] of the destroy.
func (t *teardown) departed(job cluster.BackupJob) cluster.BackupJob {
	if t.departure == nil || t.job.manager.backupJobs.isDeclared(job) {
		return job
	}
	return t.departure.edit(job)
}

// leaveBackupJobs takes the guest out of the jobs, or hands its place on.
func (t *teardown) leaveBackupJobs(ctx context.Context) error {
	if t.departure == nil || t.leftJobs {
		return nil
	}
	b, vmid := t.job.manager.backupJobs, t.record.VMID
	named, err := b.any(ctx, func(job cluster.BackupJob) bool { return job.Names(vmid) })
	if err != nil || !named {
		t.leftJobs = err == nil
		return err
	}
	jobs, refusals, err := b.edit(ctx, t.departure.handsOver(), t.departed)
	if err != nil {
		return err
	}
	t.leftJobs = true
	jobs = slices.DeleteFunc(jobs, func(job cluster.BackupJob) bool { return !job.Names(vmid) })
	places := map[string]int{}
	for _, job := range jobs {
		if t.departure.awaited != "" && refusals[job.ID] == nil {
			places[job.ID] = vmid
		}
	}
	b.former.Set(t.Spec.Leaving.Owner, places)
	// A purge needs no privilege on the jobs.
	t.mayPurge = len(jobs) > 0 && len(t.harmedByPurge(jobs)) == 0
	if !t.mayPurge {
		t.warnOfLeftovers(ctx, jobs, refusals)
	}
	return nil
}

// warnOfLeftovers tells of the jobs that still name the guest, unless its replacement is about to take that place.
func (t *teardown) warnOfLeftovers(ctx context.Context, jobs []cluster.BackupJob, refusals map[string]error) {
	d := t.departure
	for _, job := range jobs {
		refusal, declared := refusals[job.ID], t.job.manager.backupJobs.isDeclared(job)
		remedy := "Unless that VMID is to come back, take it out of the job, or delete the job"
		switch {
		case d.awaited != "" && refusal == nil:
			continue
		case d.successor != 0 && declared:
			remedy = fmt.Sprintf("Its replacement is %d: name it in the BackupJob by its vmId output", d.successor)
		case declared:
			remedy = "Take it out of the BackupJob"
		case d.successor != 0:
			remedy = fmt.Sprintf("Put its replacement, %d, in its place by hand: %v", d.successor, refusal)
		case d.awaited != "":
			remedy = fmt.Sprintf("Put its replacement's VMID in its place by hand: %v", refusal)
		}
		lifecycle.Warnf(ctx, "%s. %s", describeLeftover(job, d.vmid), remedy)
	}
}

// harmedByPurge lists the jobs that name the guest, and are to go on doing so or to name its replacement.
func (t *teardown) harmedByPurge(jobs []cluster.BackupJob) []cluster.BackupJob {
	return slices.DeleteFunc(slices.Clone(jobs), func(job cluster.BackupJob) bool {
		return !job.Names(t.record.VMID) || (!t.departed(job).Names(t.record.VMID) && !t.departure.handsOver())
	})
}

// deleteSparingJobs deletes the guest with send, and purges only if it must.
func (t *teardown) deleteSparingJobs(ctx context.Context, send func(purge bool) error) error {
	if err := t.leaveBackupJobs(ctx); err != nil {
		return err
	}
	if t.mayPurge {
		return t.purge(ctx, false, send)
	}
	err := send(false)
	if api.Is(err, api.StillUnderHA) && !t.leftHA {
		// A guest that the HA manager ignores does not show that it has an entry.
		if err := t.leaveHA(ctx); err != nil {
			return err
		}
		err = send(false)
	}
	if api.Is(err, api.StillReplicated) && !t.replicasSettled {
		// The guest has no volume left that a job could copy, but may have had.
		t.replications, err = t.cluster.Replications(ctx, t.Guest.VMID)
		if err == nil {
			err = t.removeReplicas(ctx)
		}
		if err == nil {
			err = send(false)
		}
	}
	if api.Is(err, api.StillUnderHA, api.StillReplicated) {
		return t.purge(ctx, true, send)
	}
	return err
}

// purge has the turn until the task has ended: two purges that each leave a job one guest would leave it none.
// If the purge is forced on us, what it takes from the jobs is put back.
func (t *teardown) purge(ctx context.Context, forced bool, send func(purge bool) error) error {
	b := t.job.manager.backupJobs
	release, err := b.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	jobs, err := t.cluster.BackupJobs(ctx)
	if api.IsForbidden(err) {
		lifecycle.Warnf(ctx, "%s still has an HA resource or a replication job, so Proxmox deletes it only with purge. That takes it out of any "+
			"backup job, and deletes one that has no other guest. Check the jobs, which could not be read: %v", t.Guest, err)
	} else if err != nil {
		return err
	}
	harmed := t.harmedByPurge(jobs)
	if len(harmed) > 0 && !forced {
		t.mayPurge = false
		t.warnOfLeftovers(ctx, harmed, nil)
		return lifecycle.Classify(lifecycle.Busy, fmt.Errorf("%s has changed meanwhile", harmed[0]))
	}
	for _, job := range harmed {
		lifecycle.Infof(ctx, "Proxmox deletes %s only with purge, which edits or deletes %s. It is put back afterwards: %s", t.Guest, job, describeJob(job))
	}
	if !slices.ContainsFunc(jobs, func(job cluster.BackupJob) bool { return job.Names(t.record.VMID) }) {
		release()
	}
	err = send(true)
	cleanup, cancel := lifecycle.Cleanup(ctx)
	defer cancel()
	for _, job := range harmed {
		if failure := b.putBack(cleanup, job, t.record.VMID); failure != nil {
			lifecycle.Warnf(ctx, "the purge of %s has edited or deleted %s. Put it back by hand: %s. That failed: %v", t.Guest, job, describeJob(job), failure)
		}
	}
	return err
}

// putBack undoes the purge of a VMID from one job.
func (b *backupJobs) putBack(ctx context.Context, job cluster.BackupJob, vmid int) error {
	return lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		jobs, err := b.cluster.BackupJobs(ctx)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(jobs, func(other cluster.BackupJob) bool { return other.ID == job.ID })
		if i < 0 {
			return b.cluster.API.Send(ctx, http.MethodPost, cluster.BackupJobsPath, jobParams(job), nil)
		}
		if jobs[i].Names(vmid) {
			return nil
		}
		_, vmids := jobs[i].List()
		return b.put(ctx, job, jobChange(jobs[i], withList(jobs[i], append(vmids, vmid))))
	}})
}

// jobParams returns the parameters that create a job anew.
func jobParams(job cluster.BackupJob) api.Params {
	params := api.Params{"id": job.ID}
	for key, value := range job.Config {
		params[key] = value
		if key == "exclude-path" {
			params[key] = strings.Split(value, "\n")
		}
	}
	if comment := job.MarkedComment(); comment != "" {
		params["comment"] = comment
	}
	return params
}

func describeJob(job cluster.BackupJob) string {
	params := jobParams(job)
	var parts []string
	for _, key := range input.SortedKeys(params) {
		parts = append(parts, fmt.Sprintf("%s %q", key, params[key]))
	}
	return strings.Join(parts, ", ")
}
