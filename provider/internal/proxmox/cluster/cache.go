package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// What the cluster has is read once in a run and then shared, since twenty creates would otherwise ask twenty times.
// But the run itself, or anybody else, may add a storage or a bridge. So nothing is refused on an old answer.

// Invalidate makes the next questions about nodes, storages, guests, bridges and mappings go to the server.
func (c *Cluster) Invalidate() { c.invalidated.Store(new(time.Now())) }

// validSince returns the time after which an answer must have been asked for.
func (c *Cluster) validSince() time.Time { return *cmp.Or(c.invalidated.Load(), &time.Time{}) }

// AskAgainBeforeRefusing runs a check that writes nothing. If that finds [input.Problems], it runs once more on new answers.
func (c *Cluster) AskAgainBeforeRefusing(check func() error) error {
	if err := check(); !errors.As(err, new(input.Problems)) {
		return err
	}
	c.Invalidate()
	return check()
}

// Inventory returns the cluster's listing as first seen in this run, or later.
func (c *Cluster) Inventory(ctx context.Context) (*Inventory, error) {
	return c.InventorySince(ctx, time.Time{})
}

// InventorySince returns a listing made after the given time.
func (c *Cluster) InventorySince(ctx context.Context, since time.Time) (*Inventory, error) {
	if valid := c.validSince(); valid.After(since) {
		since = valid
	}
	return c.inventories.Since(ctx, "", since, func(ctx context.Context) (*Inventory, error) {
		var rows []resourceRow
		if err := c.API.Get(ctx, "/cluster/resources", nil, &rows); err != nil {
			return nil, err
		}
		return c.Program.Previewed.withStorages(newInventory(rows)), nil
	})
}

// Bridges lists the bridges and SDN networks of a node that we may use.
func (c *Cluster) Bridges(ctx context.Context, node string) ([]string, error) {
	return c.bridges.Since(ctx, node, c.validSince(), func(ctx context.Context) (names []string, err error) {
		var rows []struct{ Iface api.Text }
		err = c.API.Get(ctx, api.Pathf("/nodes/%s/network", node), api.Params{"type": "any_bridge"}, &rows)
		for _, row := range rows {
			names = append(names, string(row.Iface))
		}
		for name, nodes := range c.Program.Previewed.Bridges.All() {
			if len(nodes) == 0 || slices.Contains(nodes, node) {
				names = collections.With(names, name)
			}
		}
		return names, err
	})
}

// MappedNodes lists the nodes of each resource mapping of a kind that we may use.
func (c *Cluster) MappedNodes(ctx context.Context, kind string) (map[string][]string, error) {
	return c.mappings.Since(ctx, kind, c.validSince(), func(ctx context.Context) (map[string][]string, error) {
		var rows []struct {
			ID  api.Text
			Map []api.Text
		}
		err := c.API.Get(ctx, api.Pathf("/cluster/mapping/%s", kind), nil, &rows)
		nodes := map[string][]string{}
		for _, row := range rows {
			nodes[string(row.ID)] = nil
			for _, entry := range row.Map {
				nodes[string(row.ID)] = collections.With(nodes[string(row.ID)], ParseOptions("", string(entry))["node"])
			}
		}
		for path, mapped := range c.Program.Previewed.Mappings.All() {
			if name, isOfKind := strings.CutPrefix(path, kind+"/"); isOfKind {
				nodes[name] = mapped
			}
		}
		return nodes, err
	})
}

// Ask shares the answer to a question among the operations of a run. It is one that was asked for after since.
func Ask[T any](ctx context.Context, c *Cluster, question string, since time.Time, ask func(context.Context) (T, error)) (T, error) {
	answer, err := c.answers.Since(ctx, question, since, func(ctx context.Context) (any, error) { return ask(ctx) })
	typed, _ := answer.(T)
	return typed, err
}

// EachNode asks all online nodes at once. A node that is down fails only its own guests, so it is passed over.
func (c *Cluster) EachNode(ctx context.Context, ask func(ctx context.Context, node string) error) error {
	inv, err := c.Inventory(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, node := range inv.OnlineNodes() {
		group.Go(func() error {
			if err := ask(ctx, node); !api.IsNodeUnreachable(err) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}

// Nodes lists the cluster's nodes by name.
func (c *Cluster) Nodes(ctx context.Context) (nodes []Node, err error) {
	inv, err := c.InventorySince(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	for _, name := range input.SortedKeys(inv.Nodes) {
		nodes = append(nodes, inv.Nodes[name])
	}
	return nodes, nil
}

// Storages lists the storages of one node or of all, by node and name.
func (c *Cluster) Storages(ctx context.Context, node string) (storages []Storage, err error) {
	inv, err := c.InventorySince(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	if _, ok := inv.Nodes[node]; node != "" && !ok {
		return nil, fmt.Errorf("node: %w", inv.CheckNode(node))
	}
	for _, on := range input.SortedKeys(inv.Storages) {
		for _, name := range input.SortedKeys(inv.Storages[on]) {
			if node == "" || node == on {
				storages = append(storages, inv.Storages[on][name])
			}
		}
	}
	return storages, nil
}
