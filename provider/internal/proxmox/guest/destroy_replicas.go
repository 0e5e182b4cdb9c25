package guest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A delete with purge drops a guest's replication jobs and leaves their replicas (remove_vmid_jobs in
// ReplicationConfig.pm). Only a job that is removed while the guest exists takes its replicas with it.

// replicaPatience covers the wait for the scheduler, which runs once a minute, and for a sync that is under way.
const replicaPatience = 3 * time.Minute

// readReplications looks for jobs only if the guest has volumes that one could copy.
func (t *teardown) readReplications(ctx context.Context) error {
	if t.replicasSettled {
		return nil
	}
	inv, err := t.cluster.Inventory(ctx)
	if err != nil || len(inv.ReplicableVolumes(t.Guest.Node, t.toFree)) == 0 {
		return err
	}
	t.replications, err = t.cluster.Replications(ctx, t.Guest.VMID)
	return err
}

// removeReplicas removes the guest's replication jobs. Replicas that stay are named, and do not hold up the destroy.
func (t *teardown) removeReplicas(ctx context.Context) error {
	inv, err := t.cluster.InventorySince(ctx, time.Now())
	if err != nil {
		return err
	}
	// reasons has, by the id of a job, why its replicas may stay.
	reasons := map[string]string{}
	var awaited []cluster.Replication
	for _, job := range t.replications {
		if !inv.Nodes[job.Target].Online {
			reasons[job.ID] = "that node is offline"
			continue
		}
		err := t.cluster.Gate.RemoveReplication(ctx, t.Guest, job, lifecycle.AskedByDelete)
		switch {
		case err == nil:
			awaited = append(awaited, job)
		case api.IsFromServer(err) && lifecycle.ClassOf(err) == lifecycle.Permanent:
			reasons[job.ID] = err.Error()
		default:
			return err
		}
	}
	slow := t.awaitRemoval(ctx, awaited)
	if ctx.Err() != nil {
		return slow
	}
	for _, job := range t.replications {
		reason := reasons[job.ID]
		if reason == "" && slow != nil {
			reason = slow.Error()
		}
		t.warnOfReplicas(ctx, job.Target, inv.ReplicableVolumes(t.Guest.Node, t.toFree), reason)
	}
	t.replications, t.replicasSettled = nil, true
	return nil
}

func (t *teardown) awaitRemoval(ctx context.Context, jobs []cluster.Replication) error {
	if len(jobs) == 0 {
		return nil
	}
	awaited := lifecycle.Awaited{What: "the removal of the replicas of " + t.Guest.String(), Timeout: replicaPatience, Every: 2 * time.Second}
	return lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		now, err := t.cluster.Replications(ctx, t.Guest.VMID)
		var left []string
		for _, job := range jobs {
			if slices.ContainsFunc(now, func(other cluster.Replication) bool { return other.ID == job.ID }) {
				left = append(left, "job "+job.ID)
			}
		}
		return lifecycle.Seen{Done: err == nil && left == nil, State: strings.Join(left, ", ")}, err
	})
}

// warnOfReplicas names what a node still has of the guest on the storages of some volumes. reason is why that may be, if known.
func (t *teardown) warnOfReplicas(ctx context.Context, node string, volumes []string, reason string) {
	var places []string
	for _, volume := range volumes {
		places = collections.With(places, node+"/"+cluster.StorageOf(volume))
	}
	left, err := t.job.manager.volumesOf(ctx, t.Guest.VMID, places)
	if err != nil && reason != "" {
		left = volumes
	}
	if len(left) == 0 {
		return
	}
	if reason != "" {
		reason = fmt.Sprintf(" (%s)", reason)
	}
	lifecycle.Warnf(ctx, "replicas of %s stay on %s%s. To remove them, run there: pvesm free %s",
		t.Guest, node, reason, strings.Join(left, "; pvesm free "))
}
