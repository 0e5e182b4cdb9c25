package cluster

import (
	"context"
	"fmt"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// PoolListing is one look at a pool.
type PoolListing struct {
	Comment string
	Marker  string
	Members []string
}

// ReadPool returns nil if the cluster has no such pool.
func (c *Cluster) ReadPool(ctx context.Context, name string) (*PoolListing, error) {
	var rows []struct {
		Comment api.Text
		Members []resourceRow
	}
	err := c.API.Get(ctx, "/pools", api.Params{"poolid": name}, &rows)
	if api.Is(err, api.PoolMissing) {
		return nil, nil
	} else if err != nil {
		return nil, err
	} else if len(rows) != 1 {
		return nil, fmt.Errorf("the cluster listed %d pools named %s", len(rows), name)
	}
	pool := &PoolListing{}
	pool.Comment, pool.Marker = SplitMarker(string(rows[0].Comment))
	for _, member := range rows[0].Members {
		if member.Type == "storage" {
			pool.Members = collections.With(pool.Members, "storage "+string(member.Storage))
			continue
		}
		kind := KindOf(member.guest().Container)
		guest := &Guest{Kind: kind, VMID: int(member.VMID), Live: Config{kind.NameKey: string(member.Name)}}
		pool.Members = append(pool.Members, guest.String())
	}
	return pool, nil
}

// PoolNames lists the pools that we may see.
func (c *Cluster) PoolNames(ctx context.Context) (names []string, err error) {
	var rows []struct{ PoolID api.Text }
	err = c.API.Get(ctx, "/pools", nil, &rows)
	for _, row := range rows {
		names = append(names, string(row.PoolID))
	}
	return names, err
}
