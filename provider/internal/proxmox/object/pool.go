package object

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Pools creates, reads, updates and deletes pools.
type Pools struct{ cluster *cluster.Cluster }

// NewPools returns the driver for a cluster's pools.
func NewPools(c *cluster.Cluster) *Pools { return &Pools{cluster: c} }

// PoolRecord is what state remembers about a pool. A pool has no identity but its name and its cluster.
type PoolRecord struct {
	Cluster string `json:"cluster,omitempty"`
	cluster.LabelRecord
}

// ReadPool returns a record's pool, or nil if it is proven to be gone. With an empty record it imports.
func (ps *Pools) ReadPool(ctx context.Context, name string, record *PoolRecord) (*cluster.PoolListing, error) {
	identity, err := ps.cluster.Identity(ctx, record.Cluster)
	if err != nil {
		return nil, err
	}
	record.Cluster = identity
	pool, err := ps.cluster.ReadPool(ctx, name)
	if pool == nil || (record.Marker != "" && pool.Marker != record.Marker) {
		return nil, err
	}
	record.Marker, record.Unfinished = "", record.Unfinished || pool.Marker != ""
	return pool, nil
}

func errPoolTaken(name string) error {
	return fmt.Errorf("pool %s already exists, and is left alone. Use another name, or adopt it: "+
		"`pulumi import virt:proxmox:Pool NAME %s`. %s", name, name, cluster.TwinHint)
}

// PreviewCreatePool warns of a name that is taken, since this run may yet free it.
// If the pool replaces the one named replaced, that is an error.
func (ps *Pools) PreviewCreatePool(ctx context.Context, l cluster.Label, replaced string) error {
	pool, err := ps.cluster.ReadPool(ctx, l.Name)
	switch {
	case pool == nil || pool.Marker == l.Marker() || replaced == l.Name:
	case replaced != "":
		return errPoolTaken(l.Name)
	default:
		lifecycle.Warnf(ctx, "%v. Unless this run deletes it first, the update will stop here", errPoolTaken(l.Name))
	}
	return err
}

// ApplyPool creates a pool, or updates the record's. exists is set if one of ours may exist, whatever the error.
func (ps *Pools) ApplyPool(ctx context.Context, l cluster.Label, record *PoolRecord) (pool *cluster.PoolListing, exists bool, err error) {
	exists = record.Cluster != ""
	if !exists {
		record.Marker, record.TextApplied = l.Marker(), l.Text != nil
		defer func() { ps.cluster.Program.MadeObjects.Set("pool "+l.Name, exists) }()
	}
	err = lifecycle.Converge(ctx, struct{}{}, func(ctx context.Context) (plan lifecycle.Plan[struct{}], err error) {
		pool, err = ps.ReadPool(ctx, l.Name, record)
		if err != nil {
			return plan, err
		}
		l.Unmanaged = l.Unmanaged && (pool == nil || pool.Marker == "") // An ignored comment still gets its first value.
		switch {
		case pool == nil && record.Marker == "":
			return plan, fmt.Errorf("pool %s no longer exists. Run `pulumi up --refresh` to create it anew", l.Name)
		case pool == nil:
			plan.Add(lifecycle.Action[struct{}]{What: "create pool " + l.Name, Do: func(ctx context.Context, _ struct{}) error {
				err := ps.cluster.API.Send(ctx, http.MethodPost, "/pools", api.Params{"poolid": l.Name, "comment": cluster.MarkedDescription("", record.Marker, nil)}, nil)
				if api.Is(err, api.AlreadyExists) {
					if found, _ := ps.cluster.ReadPool(ctx, l.Name); found != nil && found.Marker == record.Marker {
						return nil // An earlier attempt of ours arrived late.
					}
					return errPoolTaken(l.Name)
				}
				exists = exists || api.MayHaveHappened(ctx, err)
				return err
			}})
		case pool.Marker != "" || pool.Comment != l.Wanted(pool.Comment, record.LabelRecord):
			exists = true
			plan.Add(lifecycle.Action[struct{}]{What: "set the comment of pool " + l.Name, Do: func(ctx context.Context, _ struct{}) error {
				record.TextApplied = record.TextApplied || l.Text != nil
				return ps.cluster.API.Send(ctx, http.MethodPut, "/pools", api.Params{"poolid": l.Name, "comment": l.Wanted(pool.Comment, record.LabelRecord)}, nil)
			}})
		}
		return plan, nil
	})
	record.NoteEnd(l, err)
	return pool, exists, err
}

// DeletePool deletes a pool, unless it has members.
func (ps *Pools) DeletePool(ctx context.Context, name string, record PoolRecord) error {
	if ps.cluster.Program.MadeObjects.Get("pool " + name) {
		return nil
	}
	deleted := false
	return lifecycle.Converge(ctx, struct{}{}, func(ctx context.Context) (plan lifecycle.Plan[struct{}], err error) {
		pool, err := ps.ReadPool(ctx, name, &record)
		if deleted && api.IsForbidden(err) {
			return plan, nil // Our permissions on the pool went with it.
		} else if pool == nil {
			return plan, err
		}
		names, err := ps.cluster.PoolNames(ctx)
		if err != nil {
			return plan, err
		}
		for _, other := range names {
			if strings.HasPrefix(other, name+"/") {
				pool.Members = append(pool.Members, "pool "+other)
			}
		}
		if len(pool.Members) > 0 {
			return plan, fmt.Errorf("pool %s still has %s, so it was not deleted. Take them out of it first", name, strings.Join(pool.Members, ", "))
		}
		plan.Add(lifecycle.Action[struct{}]{What: "delete pool " + name, Do: func(ctx context.Context, _ struct{}) error {
			err := ps.cluster.API.Send(ctx, http.MethodDelete, "/pools", api.Params{"poolid": name}, nil)
			deleted = err == nil
			return err
		}})
		return plan, nil
	})
}
