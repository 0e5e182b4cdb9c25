package files

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// everyNode is the one place of a file on a shared storage. Any other place is a node's name.
const everyNode = "*"

// Placement says where an Image or a CloudInit keeps its file.
type Placement struct {
	Storage string
	// Nodes is empty for all that have the storage.
	Nodes []string
	// NodesPath is the input that Nodes came from.
	NodesPath string
}

// placesOf returns the places that a placement stands for. A node that is offline is
// fine if it holds its copy. An empty content type is one that is not known yet.
func placesOf(inv *cluster.Inventory, p Placement, content string, held map[string]int64, problems *input.Problems) []string {
	shared, nodes := inv.SharesFiles(p.Storage), p.Nodes
	if len(nodes) == 0 {
		nodes = slices.DeleteFunc(inv.NodesWith(p.Storage), func(node string) bool { return !inv.Nodes[node].Online && held[node] == 0 })
	}
	if online := inv.OnlineNodes(); len(nodes) == 0 && len(online) > 0 {
		nodes = online[:1] // It has no such storage, and the check below says what it has.
	}
	for _, node := range nodes {
		if _, exists := inv.Nodes[node]; !exists || !shared && held[node] == 0 {
			problems.Check(p.NodesPath, inv.CheckNode(node))
		}
		if inv.Nodes[node].Online && (content != "" || inv.Storages[node][p.Storage].Name == "") {
			_, err := inv.StorageFor(node, p.Storage, cmp.Or(content, cluster.ContentISO))
			problems.Check("storage", err)
		}
	}
	if shared {
		return []string{everyNode}
	}
	return nodes
}

// CheckPlacement checks what can be checked of a file whose content is not known yet.
func (st *Store) CheckPlacement(ctx context.Context, p Placement, f StoredFile) error {
	inv, err := st.openFile(ctx, &f)
	if err != nil {
		return err
	}
	var problems input.Problems
	placesOf(inv, p, "", f.Copies, &problems)
	return problems.Err()
}

// nodeToReach returns the node through which a place is reached: for a shared storage, a preferred one if it can.
func nodeToReach(inv *cluster.Inventory, storage, place string, preferred []string) (string, error) {
	if place != everyNode {
		if !inv.Nodes[place].Online {
			return "", fmt.Errorf("cannot reach storage %s on %s: %w. Bring it back, or remove it from the cluster", storage, place, api.ErrNodeDown)
		}
		return place, nil
	}
	nodes := slices.DeleteFunc(slices.Concat(preferred, inv.NodesWith(storage), inv.OnlineNodes()), func(node string) bool {
		return !inv.Nodes[node].Online
	})
	if len(nodes) == 0 {
		return "", fmt.Errorf("cannot reach storage %s: %w", storage, api.ErrNodeDown)
	}
	return nodes[max(0, slices.IndexFunc(nodes, func(node string) bool { return inv.Storages[node][storage].Active }))], nil
}
