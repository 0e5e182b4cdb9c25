// Package file has the resources that are one file on some nodes of one storage: Image and CloudInit.
package file

import (
	"context"
	"slices"

	p "github.com/pulumi/pulumi-go-provider"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/files"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

func filePlacement(storage string, node *string, nodes []string) files.Placement {
	if node != nil {
		return files.Placement{Storage: storage, Nodes: []string{*node}, NodesPath: "node"}
	}
	return files.Placement{Storage: storage, Nodes: slices.Compact(input.SortSlots(slices.Clone(nodes))), NodesPath: "nodes"}
}

// fileNodeInputs is the reverse of filePlacement.
func fileNodeInputs(placement files.Placement) (node *string, nodes []string) {
	if len(placement.Nodes) == 1 {
		return &placement.Nodes[0], nil
	}
	return nil, placement.Nodes
}

func checkFileNodes(ctx context.Context, node *string, nodes []string, problems *input.Problems) {
	if node != nil && len(nodes) > 0 {
		problems.Addf("nodes", "cannot be set beside node. Keep one of them")
	}
	if kit.CallOf(ctx).Empty.Covers("nodes") {
		problems.Addf("nodes", "is empty. List at least one node, or leave it out for all that have the storage")
	}
}

// previewFilePlacement checks the storage and nodes, if they are known, of a file whose content is not.
func previewFilePlacement(ctx context.Context, pve *proxmox.Drivers, placement files.Placement, file files.StoredFile) error {
	if kit.CallOf(ctx).AnyUnknown("storage", "node", "nodes") {
		return nil
	}
	return pve.Files.CheckPlacement(ctx, placement, file)
}

// diffStoredFile compares the nodes as a set, and asks for an update of a file that is unfinished.
func diffStoredFile(call *kit.Call, changes kit.Changes, before, after files.Placement, file files.StoredFile) {
	if slices.Equal(before.Nodes, after.Nodes) {
		changes.Dismiss(call, "node", "nodes")
	}
	if file.Unfinished && len(changes) == 0 {
		changes["volume"] = p.Update
	}
}
