package cluster

import (
	"context"
	"strconv"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// NodeStatus is what only a node itself tells.
type NodeStatus struct {
	// Load is the load average of the last minute, for each CPU.
	Load float64
	Swap input.Size
}

// NodeStatus asks a node for its present figures. Without Sys.Audit they are zero.
func (c *Cluster) NodeStatus(ctx context.Context, node string) (status NodeStatus, err error) {
	inv, err := c.Inventory(ctx)
	if err != nil || inv.Nodes[node].CPUs == 0 {
		return status, err
	}
	var reply struct {
		LoadAvg []api.Text
		Swap    struct{ Total api.Number }
	}
	if err := c.API.Get(ctx, api.Pathf("/nodes/%s/status", node), nil, &reply); err != nil {
		return status, err
	}
	if len(reply.LoadAvg) > 0 {
		load, _ := strconv.ParseFloat(string(reply.LoadAvg[0]), 64)
		status.Load = load / float64(inv.Nodes[node].CPUs)
	}
	status.Swap = input.Size(reply.Swap.Total)
	return status, nil
}
