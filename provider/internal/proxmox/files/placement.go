package files

import (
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
	// Nodes lists the nodes that get a copy. If it is empty, all that have the storage do.
	Nodes []string
	// NodesPath is the input that Nodes came from.
	NodesPath string
}

// contentUnknown stands for the content type of a file whose format is not known yet.
const contentUnknown = ""

// placesOf returns the places that a placement stands for, or fails with [input.Problems] if they cannot take the content type.
// copies is [StoredFile.Copies]: a node may be offline if it has its copy already.
func placesOf(inv *cluster.Inventory, p Placement, content string, copies map[string]int64) ([]string, error) {
	shared := inv.SharesFiles(p.Storage)
	nodes := p.Nodes
	if len(nodes) == 0 {
		nodes = defaultNodes(inv, p.Storage, copies)
	}
	var problems input.Problems
	for _, name := range nodes {
		node, exists := inv.Nodes[name]
		needsOwnCopy := !shared && copies[name] == 0
		if !exists || needsOwnCopy {
			problems.Check(p.NodesPath, inv.CheckNode(name))
		}
		if node.Online {
			problems.Check("storage", checkStorage(inv, name, p.Storage, content))
		}
	}
	if shared {
		return []string{everyNode}, problems.Err()
	}
	return nodes, problems.Err()
}

// defaultNodes returns the nodes that have a storage, and are online or have their copy already.
// If there is none it returns any online node, whose check then tells the user which storages there are.
func defaultNodes(inv *cluster.Inventory, storage string, copies map[string]int64) []string {
	nodes := slices.DeleteFunc(inv.NodesWith(storage), func(node string) bool {
		return !inv.Nodes[node].Online && copies[node] == 0
	})
	if online := inv.OnlineNodes(); len(nodes) == 0 && len(online) > 0 {
		return online[:1]
	}
	return nodes
}

// checkStorage fails unless a node has the storage, and that takes the content type if it is known.
func checkStorage(inv *cluster.Inventory, node, storage, content string) error {
	if content == contentUnknown {
		if hasStorage(inv, node, storage) {
			return nil
		}
		content = cluster.ContentISO // The error lists the storages that take this.
	}
	_, err := inv.StorageFor(node, storage, content)
	return err
}

func hasStorage(inv *cluster.Inventory, node, storage string) bool {
	return inv.Storages[node][storage].Name != ""
}

// CheckPlacement checks what can be checked of a file whose content is not known yet.
func (st *Store) CheckPlacement(ctx context.Context, p Placement, f StoredFile) error {
	inv, err := st.openFileFor(ctx, &f, p, contentUnknown)
	if err != nil {
		return err
	}
	_, err = placesOf(inv, p, contentUnknown, f.Copies)
	return err
}

// openFileFor is [Store.openFile] for an operation that will check a placement. If the run's inventory would refuse
// that, it reads a new one, since the storage or the node may have been added since. The refusal itself is left to the caller.
//
// Call it before anything else keeps the inventory or the record's places, which depend on whether the storage is shared.
func (st *Store) openFileFor(ctx context.Context, f *StoredFile, p Placement, content string) (inv *cluster.Inventory, err error) {
	stored := *f
	_ = st.cluster.AskAgainBeforeRefusing(func() error {
		*f = stored
		inv, err = st.openFile(ctx, f)
		if err != nil {
			return err
		}
		_, refusal := placesOf(inv, p, content, f.Copies)
		return refusal
	})
	return inv, err
}

// nodeToReach returns the node to ask about a place. For a shared storage that is the first online
// node on which the storage is active, trying the preferred ones first, or else the first online node.
func nodeToReach(inv *cluster.Inventory, storage, place string, preferred []string) (string, error) {
	if place != everyNode {
		if !inv.Nodes[place].Online {
			return "", fmt.Errorf("cannot reach storage %s on %s: %w. Bring it back, or remove it from the cluster", storage, place, api.ErrNodeDown)
		}
		return place, nil
	}
	nodes := slices.Concat(preferred, inv.NodesWith(storage), inv.OnlineNodes())
	nodes = slices.DeleteFunc(nodes, func(node string) bool { return !inv.Nodes[node].Online })
	if len(nodes) == 0 {
		return "", fmt.Errorf("cannot reach storage %s: %w", storage, api.ErrNodeDown)
	}
	for _, node := range nodes {
		if inv.Storages[node][storage].Active {
			return node, nil
		}
	}
	return nodes[0], nil
}
