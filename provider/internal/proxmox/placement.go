package proxmox

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// place finds the node for a VM that exists, and checks its update there.
func (j *job) place(ctx context.Context, preview bool) error {
	how := j.placement(preview)
	how.Current = j.Guest.Node
	return j.common.Place(ctx, how)
}

func (j *job) placement(preview bool) guest.Placement {
	return guest.Placement{Preview: preview, Memory: j.memory, Prefer: j.preferred, Check: j.checkOnTarget}
}

func (j *job) checkOnTarget(ctx context.Context) (input.Problems, error) {
	if err := j.inspectSurroundings(ctx); err != nil {
		return nil, err
	}
	return j.preflight(ctx)
}

// preferred narrows the nodes to the one that has a declared Disk on its local storage, which saves copying it.
func (j *job) preferred(ctx context.Context, nodes []cluster.Node) []cluster.Node {
	inv, err := j.cluster.Inventory(ctx)
	for _, slot := range j.spec.Disks() {
		if id := j.spec.Devices[slot].DiskID; id != "" && err == nil && len(nodes) > 1 {
			h, err := j.driver.holders.readHolder(ctx, id)
			if err != nil || inv.Storages[h.Node][cluster.StorageOf(h.volume())].Shared {
				continue // The checks that follow report a Disk that cannot be read.
			}
			if i := slices.IndexFunc(nodes, func(n cluster.Node) bool { return n.Name == h.Node }); i >= 0 {
				return nodes[i : i+1]
			}
		}
	}
	return nodes
}

// memory is what the VM will need of a node, as far as is known.
func (j *planInput) memory() input.Size {
	current := "512"
	if j.Guest != nil {
		current = cmp.Or(j.Guest.Effective().Options("memory")["current"], current)
	}
	mib, _ := strconv.Atoi(cmp.Or(j.Spec.Value("memory", "current"), current))
	return input.Size(mib) * input.MiB
}
