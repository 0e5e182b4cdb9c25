package proxmox

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

const pathPool = "pool"

// readMemberships reads the VM's HA resource, pool and firewall, but only if they are ours to manage:
// a VM that has none needs no privilege for them.
func (j *guestJob) readMemberships(ctx context.Context) (err error) {
	_, hadHA := j.record.Applied[pathHA]
	if (j.spec.HA != nil || hadHA) && !j.vm.Predicted {
		j.ha, err = j.manager.ha.readHA(ctx, j.vm.VMID)
		if err != nil {
			return err
		}
	}
	if _, hadPool := j.record.Applied[pathPool]; (j.spec.Pool != "" || hadPool) && !j.poolKnown {
		inv, err := j.cluster.InventorySince(ctx, j.poolChanged)
		if err != nil {
			return err
		}
		j.pool, j.poolKnown = inv.Guests[j.vm.VMID].Pool, true
	}
	if err := j.checkPool(ctx); err != nil {
		return err
	}
	return j.readFirewall(ctx)
}

// checkPool looks for the pool that the VM is yet to join. One that we may not audit is left for the server to judge.
func (j *guestJob) checkPool(ctx context.Context) error {
	if j.purpose != toChange || j.spec.Pool == "" || j.spec.Unmanaged.Covers(pathPool) || (j.pool == j.spec.Pool && !j.vm.Predicted) {
		return nil
	}
	_, err := j.manager.pools.Once(ctx, j.spec.Pool, func(ctx context.Context) (bool, error) {
		pool, err := j.cluster.ReadPool(ctx, j.spec.Pool)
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
	if j.cluster.Program.Previewed.Pools.Has(j.spec.Pool) {
		return nil
	}
	names, err := j.cluster.PoolNames(ctx)
	j.missing.Addf(pathPool, "the cluster has no pool %q; a virt:proxmox:Pool makes one, and after a delete by hand "+
		"`pulumi up --refresh` makes it anew. %s", j.spec.Pool, input.Choices(j.spec.Pool, names))
	return err
}

var errNoPool = errors.New("no such pool")

func (s *state) planPool() (plan lifecycle.Plan[*guestJob]) {
	_, applied := s.record.Applied[pathPool]
	if s.pool != s.spec.Pool && (s.spec.Pool != "" || applied) && !s.spec.Unmanaged.Covers(pathPool) {
		plan.Add(setPool{from: s.pool, to: s.spec.Pool})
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

func (s setPool) Apply(ctx context.Context, j *guestJob) error {
	p := api.Params{"poolid": s.to, "vms": j.vm.VMID, "allow-move": 1}
	if s.to == "" {
		p = api.Params{"poolid": s.from, "vms": j.vm.VMID, "delete": 1}
	}
	err := j.cluster.API.Send(ctx, http.MethodPut, "/pools", p, nil)
	j.poolChanged, j.poolKnown, j.written[pathPool] = time.Now(), false, true
	if api.Is(err, api.MembershipUnchanged) {
		return nil
	}
	return err
}
