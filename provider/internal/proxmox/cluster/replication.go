package cluster

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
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

// ReplicationRefusal says why the server would not give a guest a disk with these options on a storage, or returns "".
// It refuses one that the guest's replication jobs could not copy (update_vm_api in API2/Qemu.pm).
func (c *Cluster) ReplicationRefusal(ctx context.Context, guest *Guest, storage Storage, options map[string]string) (string, error) {
	included, _ := input.ParseBool(cmp.Or(options["replicate"], "1"))
	if !included || storage.Shared || !storage.Traits().Known || storage.Traits().Replicates {
		return "", nil
	}
	inv, err := c.Inventory(ctx)
	if err != nil || len(inv.ReplicableVolumes(guest.Node, guest.OwnVolumes())) == 0 {
		return "", err
	}
	jobs, err := c.Replications(ctx, guest.VMID)
	if len(jobs) == 0 {
		return "", err
	}
	return fmt.Sprintf("replication job %s cannot copy a volume on storage %s (%s), so Proxmox would not attach it to %s. "+
		"Use a ZFS or a shared storage, or set replicate: false on that VM's disk", jobs[0].ID, storage.Name, storage.Type, guest), nil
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
