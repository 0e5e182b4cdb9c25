package guest

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A Checker checks a plan against what the cluster has, before the first write.
// What is missing but may yet be made by the same run goes to the job's missing list.
type Checker struct {
	*State
	job      *Job
	Storages *cluster.StorageCheck
	// Problems forbid the plan. Err is set if something could not be asked.
	Problems *input.Problems
	Err      error
}

// NewChecker returns a checker that adds what it finds to problems.
func (j *Job) NewChecker(problems *input.Problems) *Checker {
	c := &Checker{State: j.State, job: j, Problems: problems, Storages: cluster.NewStorageCheck(j.cluster, j.Inventory, j.Version9, problems)}
	c.Storages.Kind = j.guests.Kind
	c.creditReplaced()
	return c
}

// Gate asks whether another guest uses what a step will destroy.
func (c *Checker) Gate(ctx context.Context, step Destructive) {
	d := step.Destruction(c.State)
	d.Volumes = slices.DeleteFunc(d.Volumes, func(volume string) bool { return !c.Guest.Owns(volume) })
	err := c.job.cluster.Gate.CheckUnused(ctx, d)
	if kept, isKept := errors.AsType[*cluster.KeptError](err); isKept {
		c.Problems.Check(d.AskedBy, kept)
	} else if err != nil {
		c.Err = err
	}
}

// Replicable refuses a disk that the guest could not be given because of its replication jobs.
func (c *Checker) Replicable(ctx context.Context, slot, storage string, options map[string]string) {
	path := c.Spec.PathOf(slot, "")
	if c.Guest.Predicted || c.Spec.Unknown.Touches(path) {
		return
	}
	refusal, err := c.job.cluster.ReplicationRefusal(ctx, c.Guest, c.Inventory.Storages[c.Target][storage], options)
	if err != nil {
		c.Err = err
	} else if refusal != "" {
		c.Problems.Addf(path, "%s", refusal)
	}
}

// Bridge checks that the target has a bridge.
func (c *Checker) Bridge(ctx context.Context, path, name string) {
	bridges, err := c.job.cluster.Bridges(ctx, c.Target)
	switch {
	case api.IsForbidden(err) || slices.Contains(bridges, name):
	case err != nil:
		c.Err = err
	default:
		c.Problems.Addf(path, "node %s has no bridge %q (or we lack SDN.Use on it). %s", c.Target, name, input.Choices(name, bridges))
	}
}

// File looks for a file on the target, and returns it if it is there.
func (c *Checker) File(ctx context.Context, path, volid, content string) (cluster.Volume, bool) {
	if !c.Storages.Storage(ctx, path, c.Target, cluster.StorageOf(volid), content, 0) {
		return cluster.Volume{}, false
	}
	var names []string
	for _, since := range []time.Time{{}, time.Now()} {
		files, err := c.job.FilesSince(ctx, cluster.StorageOf(volid), content, since)
		if err != nil {
			c.Err = err
			return cluster.Volume{}, false
		}
		names = nil
		for _, file := range files {
			names = append(names, file.ID)
			if cluster.SameVolume(file.ID, volid) {
				return file, true
			}
		}
	}
	if c.job.cluster.Program.Previewed.Files.Has(volid) {
		return cluster.Volume{}, false
	}
	c.job.Missing.Addf(path, "%s is not on node %s. %s. If an Image or a CloudInit is to put it there, run `pulumi up --refresh`",
		volid, c.Target, input.Choices(volid, names))
	return cluster.Volume{}, false
}

// creditReplaced counts the space of the guest that is being replaced as free. If it does not go first, the create checks again.
func (c *Checker) creditReplaced() {
	if c.Replaced == nil {
		return
	}
	for slot, volume := range c.Replaced.Volumes() {
		storage := cluster.StorageOf(volume)
		if c.Replaced.Owns(volume) && (c.Replaced.Node == c.Target || c.Inventory.SharesFiles(storage)) {
			c.Storages.Needed[c.Target+"/"+storage] -= c.Replaced.Live.Size(slot)
		}
	}
}

// FilesSince lists a storage of the target, as of some time after since.
func (j *Job) FilesSince(ctx context.Context, storage, content string, since time.Time) ([]cluster.Volume, error) {
	return j.manager.listings.Since(ctx, j.Target+"/"+storage+"/"+content, since, func(ctx context.Context) ([]cluster.Volume, error) {
		return j.cluster.Files(ctx, j.Target, storage, content)
	})
}
