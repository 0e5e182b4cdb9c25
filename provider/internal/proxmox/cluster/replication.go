package cluster

import (
	"context"
	"net/http"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// A Replication is a job that keeps copies of a guest's ZFS volumes on another node.
type Replication struct {
	ID, Target string
	// Removing is set once the job is marked for removal. Its next run carries that out.
	Removing bool
}

// Replications lists a guest's replication jobs.
func (c *Cluster) Replications(ctx context.Context, vmid int) (jobs []Replication, err error) {
	var rows []struct {
		ID, Target api.Text
		Guest      api.Number
		RemoveJob  api.Text `json:"remove_job"`
	}
	if err := c.API.Get(ctx, "/cluster/replication", nil, &rows); err != nil {
		return nil, err
	}
	for _, row := range rows {
		if int(row.Guest) == vmid {
			jobs = append(jobs, Replication{ID: string(row.ID), Target: string(row.Target), Removing: row.RemoveJob != ""})
		}
	}
	return jobs, nil
}

// RemoveReplication marks a job for removal with its replicas. The node's scheduler carries that out at the next full minute.
func (g *Gate) RemoveReplication(ctx context.Context, guest *Guest, job Replication, askedBy string) error {
	d := Destruction{Loss: lifecycle.Loss{What: "free the replicas on " + job.Target, AskedBy: askedBy}, Guest: guest, NoDigest: true}
	return g.Send(ctx, d, func(ctx context.Context) error {
		return g.cluster.API.Send(ctx, http.MethodDelete, api.Pathf("/cluster/replication/%s", job.ID), nil, nil)
	})
}

// ReplicableVolumes returns those of some volumes on a node that a replication job could copy.
func (inv *Inventory) ReplicableVolumes(node string, volids []string) (found []string) {
	for _, volid := range volids {
		if storage := inv.Storages[node][StorageOf(volid)]; storage.Traits().Replicates && !storage.Shared {
			found = append(found, volid)
		}
	}
	return found
}
