// Package sdn has the kinds of SDN zones and VNets.
//
// The server only stages a write, and one request applies what everybody has staged. So the loop works on the staged
// configuration, and each operation then sees to an apply, which it shares with its neighbours.
//
// We never take the lock of Proxmox VE 9. It does not expire and does not say whose it is, so a killed run would leave it held for good.
package sdn

import (
	"context"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

const (
	zonesPath = "/cluster/sdn/zones"
	zoneNoun  = "SDN zone"
	file      = "SDN configuration"
)

var zones = subject{noun: zoneNoun, path: zonesPath, nameKey: "zone", config: zoneConfig, onNode: zoneOnNode}

// Zone is the kind of a zone.
var Zone = &object.Kind{
	Noun: zoneNoun, Token: "virt:proxmox:SdnZone", Path: zonesPath, NameInPath: true, NameKey: "zone", File: file,
	Read:        zones.readStaged,
	Observe:     zones.observe,
	Users:       vnetsOfZone,
	Check:       object.CheckWith(checkZone),
	CheckDelete: checkDelete,
	Send:        send,
	Begin:       zones.begin,
	Finish:      zones.finish,
}

func zoneConfig(_ context.Context, _ *cluster.Cluster, row object.Row, _ api.Params) (cluster.Config, error) {
	return configOf(row, "zone"), nil
}

func checkZone(ctx context.Context, c *object.Checker) {
	if !c.After.Has("type") && len(c.UnmanagedPaths) == 0 {
		c.Problems.Addf("", "a new zone needs one of simple, vlan, qinq and vxlan")
	}
	c.Nodes(ctx, "nodes", c.Added("nodes"))
	c.Since(ctx, 8, 3, "vxlan-port")
	if c.After.Has("bridge") && c.Changes("bridge", "nodes") {
		checkBridge(ctx, c)
	}
	if c.Before != nil && c.Sets("nodes") {
		checkNodesStay(ctx, c)
	}
	checkStaged(ctx, c, zones.describe(c.Name))
}

// checkBridge is needed because the server applies a zone whose bridge is missing, and only the nodes fail.
func checkBridge(ctx context.Context, c *object.Checker) {
	nodes, _, err := nodesOf(ctx, c.Cluster, c.After)
	if c.Failed(err) || !c.Cluster.Holds(ctx, "/sdn/zones/localnetwork", "SDN.Audit", "SDN.Use") {
		return
	}
	for _, node := range nodes {
		bridges, err := c.Cluster.Bridges(ctx, node)
		if bridge := c.After["bridge"]; !c.Failed(err) && !slices.Contains(bridges, bridge) {
			c.Problems.Addf(c.PathOf("bridge"), "node %s has no bridge %q. Leave the node out of nodes, or name another. %s", node, bridge, input.Choices(bridge, bridges))
		}
	}
}

// checkNodesStay refuses to take a zone off a node whose guests are on its VNets.
func checkNodesStay(ctx context.Context, c *object.Checker) {
	had, _, err := nodesOf(ctx, c.Cluster, c.Before)
	left := slices.DeleteFunc(had, func(node string) bool { return slices.Contains(api.SplitList(c.After["nodes"]), node) })
	if c.Failed(err) || len(left) == 0 {
		return
	}
	names, err := vnetsIn(ctx, c.Cluster, c.Name)
	c.Failed(err)
	since := time.Now()
	for _, vnet := range names {
		guests, err := object.GuestsWithDevice(ctx, c.Cluster, since, left, "net", "bridge", vnet)
		if !c.Failed(err) && len(guests) > 0 {
			c.Problems.Addf("nodes", "this would cut %s off VNet %s. Move them first", object.Listed(guests), vnet)
		}
	}
}

func vnetsIn(ctx context.Context, c *cluster.Cluster, zone string) (names []string, err error) {
	var rows []object.Row
	err = c.API.Get(ctx, vnetsPath, nil, &rows)
	for _, row := range rows {
		if string(row["zone"]) == zone {
			names = append(names, string(row["vnet"]))
		}
	}
	slices.Sort(names)
	return names, err
}

func vnetsOfZone(ctx context.Context, c *cluster.Cluster, name string, _ *object.Object, _ time.Time) ([]string, error) {
	names, err := vnetsIn(ctx, c, name)
	for i := range names {
		names[i] = vnetNoun + " " + names[i]
	}
	return names, err
}

// zoneOnNode counts a zone as up whose status is error, since that is the failure of one of its VNets.
func zoneOnNode(ctx context.Context, c *cluster.Cluster, node, name string, _ cluster.Config) (status, reason string, err error) {
	row, err := object.FindRow(ctx, c, api.Pathf("/nodes/%s/sdn/zones", node), "zone", name)
	if row["status"] == statusError {
		return statusAvailable, "", nil
	}
	return string(row["status"]), "", err
}
