package proxmox

import (
	"context"
	"errors"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// InspectVM reads any VM as it is now. Its outcome has no record.
func (q *Driver) InspectVM(ctx context.Context, vmid int) (Outcome, error) {
	inv, err := q.cluster.InventorySince(ctx, time.Now())
	if err != nil {
		return Outcome{}, err
	}
	j := q.jobOn(&Spec{}, Record{})
	j.Pool = inv.Guests[vmid].Pool
	j.Guest, err = q.cluster.VMs.Locate(ctx, inv.Guests[vmid].Node, vmid)
	if errors.Is(err, cluster.ErrGone) {
		return Outcome{}, guest.ErrNoGuest(vmid)
	} else if err != nil {
		return Outcome{}, err
	}
	if err := q.cluster.VMs.ReadStatus(ctx, j.Guest); err != nil {
		return Outcome{}, err
	}
	return j.observe(ctx)
}
