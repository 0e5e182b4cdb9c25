package object

import (
	"context"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// AccessFile is the [Kind.File] of pools, users and permissions.
const AccessFile = "users and permissions"

// Pool is the kind of a resource pool.
var Pool = &Kind{
	Noun: "pool", Token: "virt:proxmox:Pool", Path: "/pools", NameKey: "poolid", TextKey: "comment", File: AccessFile,
	Read:     readPool,
	Children: nestedPools,
	Expect:   func(program *cluster.Program, change Change) { program.Previewed.Pools.Add(change.Name) },
}

func readPool(ctx context.Context, c *cluster.Cluster, name string) (*Object, error) {
	pool, err := c.ReadPool(ctx, name)
	if pool == nil {
		return nil, err
	}
	return &Object{Text: pool.Comment, Marker: pool.Marker, Members: pool.Members}, nil
}

func nestedPools(ctx context.Context, c *cluster.Cluster, name string) (nested []string, err error) {
	names, err := c.PoolNames(ctx)
	for _, other := range names {
		if strings.HasPrefix(other, name+"/") {
			nested = append(nested, "pool "+other)
		}
	}
	return nested, err
}
