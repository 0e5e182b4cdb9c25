package guest

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

const pathPool = "pool"

// ReadMemberships reads the VM's HA resource, pool and firewall, but only if they are ours to manage:
// a VM that has none needs no privilege for them.
func (j *Job) ReadMemberships(ctx context.Context) (err error) {
	_, hadHA := j.record.Applied[pathHA]
	if (j.Spec.HA != nil || hadHA) && !j.Guest.Predicted {
		j.HA, err = j.manager.HA.Read(ctx, j.Guest.VMID)
		if err != nil {
			return err
		}
	}
	if _, hadPool := j.record.Applied[pathPool]; (j.Spec.Pool != "" || hadPool) && !j.poolKnown {
		inv, err := j.cluster.InventorySince(ctx, j.poolChanged)
		if err != nil {
			return err
		}
		j.Pool, j.poolKnown = inv.Guests[j.Guest.VMID].Pool, true
	}
	if err := j.checkPool(ctx); err != nil {
		return err
	}
	return j.readFirewall(ctx)
}

// checkPool looks for the pool that the VM is yet to join. One that we may not audit is left for the server to judge.
func (j *Job) checkPool(ctx context.Context) error {
	if j.Purpose != toChange || j.Spec.Pool == "" || j.Spec.Unmanaged.Covers(pathPool) || (j.Pool == j.Spec.Pool && !j.Guest.Predicted) {
		return nil
	}
	_, err := j.manager.pools.Once(ctx, j.Spec.Pool, func(ctx context.Context) (bool, error) {
		pool, err := j.cluster.ReadPool(ctx, j.Spec.Pool)
		if pool == nil && err == nil {
			return false, errNoPool
		} else if api.IsForbidden(err) {
			return true, nil
		}
		return true, err
	})
	if !errors.Is(err, errNoPool) {
		return err
	}
	if j.cluster.Program.Previewed.Pools.Has(j.Spec.Pool) {
		return nil
	}
	names, err := j.cluster.PoolNames(ctx)
	j.Missing.Addf(pathPool, "the cluster has no pool %q; a virt:proxmox:Pool makes one, and after a delete by hand "+
		"`pulumi up --refresh` makes it anew. %s", j.Spec.Pool, input.Choices(j.Spec.Pool, names))
	return err
}

var errNoPool = errors.New("no such pool")

func (s *State) PlanPool() (plan lifecycle.Plan[*Job]) {
	_, applied := s.record.Applied[pathPool]
	if s.Pool != s.Spec.Pool && (s.Spec.Pool != "" || applied) && !s.Spec.Unmanaged.Covers(pathPool) {
		plan.Add(setPool{from: s.Pool, to: s.Spec.Pool})
	}
	return plan
}

// setPool moves the VM into a pool, or out of one.
type setPool struct{ from, to string }

func (s setPool) String() string {
	if s.to == "" {
		return "leave pool " + s.from
	}
	return "join pool " + s.to
}

func (s setPool) Apply(ctx context.Context, j *Job) error {
	p := api.Params{"poolid": s.to, "vms": j.Guest.VMID, "allow-move": 1}
	if s.to == "" {
		p = api.Params{"poolid": s.from, "vms": j.Guest.VMID, "delete": 1}
	}
	err := j.cluster.API.Send(ctx, http.MethodPut, "/pools", p, nil)
	j.poolChanged, j.poolKnown, j.Written[pathPool] = time.Now(), false, true
	if api.Is(err, api.MembershipUnchanged) {
		return nil
	}
	return err
}

// ImportMemberships reads all that the guest belongs to, whatever the program will declare.
func (j *Job) ImportMemberships(ctx context.Context, inv *cluster.Inventory) (err error) {
	j.Pool = inv.Guests[j.Guest.VMID].Pool
	if err := j.importFirewall(ctx); err != nil || !j.Guest.HAManaged {
		return err
	}
	j.HA, err = j.manager.HA.Read(ctx, j.Guest.VMID)
	if api.IsForbidden(err) {
		return nil
	}
	return err
}
