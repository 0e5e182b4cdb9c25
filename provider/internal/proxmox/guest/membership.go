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

var errNoPool = errors.New("no such pool")

// Memberships reads what belongs to a guest and is not in its config: its HA resource, pool and firewall.
// It puts them in the job's state.
type Memberships struct {
	job *Job
	// poolKnown and firewallKnown are set while those need not be read again. poolChanged is when we last changed the pool.
	poolKnown, firewallKnown bool
	poolChanged              time.Time
	firewallWarned           bool
}

// Read reads the guest's HA resource, pool and firewall, but only if they are ours to manage:
// a guest that has none needs no privilege for them.
func (m *Memberships) Read(ctx context.Context) (err error) {
	j := m.job
	_, hadHA := j.record.Applied[pathHA]
	if (j.Spec.HA != nil || hadHA || j.Spec.IsAbsent(SlotHA)) && !j.Guest.Predicted {
		j.HA, err = j.manager.HA.read(ctx, j.Guest.VMID)
		if err != nil {
			return err
		}
	}
	if _, hadPool := j.record.Applied[pathPool]; (j.Spec.Pool != "" || hadPool) && !m.poolKnown {
		inv, err := j.cluster.InventorySince(ctx, m.poolChanged)
		if err != nil {
			return err
		}
		j.Pool, m.poolKnown = inv.Guests[j.Guest.VMID].Pool, true
	}
	if err := m.checkPool(ctx); err != nil {
		return err
	}
	return m.readFirewall(ctx)
}

// checkPool looks for the pool that the guest is yet to join. One that we may not audit is left for the server to judge.
func (m *Memberships) checkPool(ctx context.Context) error {
	j := m.job
	wantsPool := j.Purpose == toChange && j.Spec.Pool != "" && !j.Spec.Unmanaged.Covers(pathPool)
	isMember := j.Pool == j.Spec.Pool && !j.Guest.Predicted
	if !wantsPool || isMember {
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

// PlanPool moves the guest into its declared pool, or out of one that we put it in.
func (s *State) PlanPool() (plan lifecycle.Plan[*Job]) {
	_, applied := s.record.Applied[pathPool]
	isManaged := (s.Spec.Pool != "" || applied) && !s.Spec.Unmanaged.Covers(pathPool)
	if isManaged && s.Pool != s.Spec.Pool {
		plan.Add(setPool{from: s.Pool, to: s.Spec.Pool})
	}
	return plan
}

// setPool moves the guest into a pool, or out of one.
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
	j.Memberships.poolChanged, j.Memberships.poolKnown = time.Now(), false
	j.Written[pathPool] = true
	if api.Is(err, api.MembershipUnchanged) {
		return nil
	}
	return err
}

// Import reads all that the guest belongs to, whatever the program will declare.
func (m *Memberships) Import(ctx context.Context, inv *cluster.Inventory) (err error) {
	j := m.job
	j.Pool = inv.Guests[j.Guest.VMID].Pool
	if err := m.importFirewall(ctx); err != nil || !j.Guest.HAManaged {
		return err
	}
	j.HA, err = j.manager.HA.read(ctx, j.Guest.VMID)
	if api.IsForbidden(err) {
		return nil
	}
	return err
}
