package guest

import (
	"context"
	"fmt"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A container has no UUID, and may have no NIC. So one that we make has an id in its notes, for good.
// An imported one is known by its MAC addresses, and gets an id only before we change those.

// containerID includes the VMID, so that a clone's copy of it does not count.
func containerID(vmid int, from ...string) string {
	return fmt.Sprintf("%s-%d", lifecycle.Hash(from...), vmid)
}

// lateID is the id for a container that lacks one. It follows from the record, so that the run after a killed one knows it.
func (r *Record) lateID() string {
	return containerID(r.VMID, append([]string{r.Cluster}, r.MACs...)...)
}

// PlanID gives a container an id, if it lacks one and is about to lose a MAC address. want is its declared config.
func (s *State) PlanID(want cluster.Config) (plan lifecycle.Plan[*Job]) {
	after := &cluster.Guest{Live: want}
	loses := slices.ContainsFunc(macHashes(s.Guest), func(mac string) bool { return !slices.Contains(macHashes(after), mac) })
	if loses && s.Guest.UUID() == "" && !s.Guest.Predicted && !s.Written[cluster.MarkID] {
		plan.Add(lifecycle.Action[*Job]{What: "add an id to the notes, since only its MAC addresses tell the container from another", Do: writeID})
	}
	return plan
}

func writeID(ctx context.Context, j *Job) error {
	err := j.guests.SetMark(ctx, j.Guest, cluster.MarkID, j.record.lateID())
	j.Written[cluster.MarkID] = err == nil
	return err
}
