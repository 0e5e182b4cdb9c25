package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// place sets the job's target to the best node on which everything checks out. current is the
// VM's node, or "" for a new one. aim, if given, adapts the job to each node that is tried.
func (j *job) place(ctx context.Context, current string, preview bool, prepare func(node string) error) error {
	candidates, err := j.allowedNodes(ctx, current)
	if err != nil {
		return err
	}
	var first error
	for len(candidates) > 0 {
		node, room, undo := candidates[0].Name, true, func() {}
		if node != current {
			node, room, undo = j.manager.loads.take(j.preferred(ctx, candidates), j.memory())
		}
		j.target = node
		missing, err := j.tryNode(ctx, preview, prepare)
		if err == nil && j.spec.isRehearsal() {
			undo()
		}
		if err == nil {
			for _, file := range missing {
				lifecycle.Warnf(ctx, "%s: %s. Unless this run makes it first, the update will stop before any change", file.Path, file.Reason)
			}
			if !room && j.wantedPower() != lifecycle.Stopped {
				lifecycle.Warnf(ctx, "node %s has less free memory than the VM's %s", node, j.memory())
			}
			return nil
		}
		undo()
		if ctx.Err() != nil || (!errors.As(err, new(input.Problems)) && lifecycle.ClassOf(err) != lifecycle.Unavailable) {
			return err
		}
		first = cmp.Or(first, err)
		candidates = slices.DeleteFunc(candidates, func(n cluster.Node) bool { return n.Name == node })
	}
	return first
}

// tryNode checks the job against its target. In the preview of anything but a replacement, missing files and templates are no error.
func (j *job) tryNode(ctx context.Context, preview bool, prepare func(string) error) (missing input.Problems, err error) {
	j.missing = nil
	if prepare != nil {
		if err := prepare(j.target); err != nil {
			return nil, err
		}
	}
	if err := j.inspectSurroundings(ctx); err != nil {
		return nil, err
	}
	problems, err := j.preflight(ctx)
	if !preview || j.spec.Replaces != nil {
		problems = append(problems, j.missing...)
	}
	return j.missing, cmp.Or(err, problems.Err())
}

// allowedNodes lists the nodes that the program allows. A VM that is on one of them stays.
func (j *job) allowedNodes(ctx context.Context, current string) (nodes []cluster.Node, err error) {
	inv, err := j.cluster.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	var problems input.Problems
	path, allowed := "nodes", j.spec.Nodes
	if j.spec.Node != "" {
		path, allowed = "node", []string{j.spec.Node}
	}
	var preferredByHA []string
	if j.spec.HA != nil {
		for _, entry := range j.spec.HA.Nodes {
			name, _, _ := strings.Cut(entry, ":")
			preferredByHA = append(preferredByHA, name)
		}
	}
	for path, names := range map[string][]string{path: allowed, "ha.nodes": preferredByHA} {
		for _, name := range names {
			if _, ok := inv.Nodes[name]; !ok {
				problems.Check(path, inv.CheckNode(name))
			}
		}
	}
	if len(problems) > 0 {
		return nil, problems
	}
	if current != "" && (len(allowed) == 0 || slices.Contains(allowed, current)) {
		return []cluster.Node{{Name: current}}, nil
	}
	if len(allowed) == 0 {
		allowed = preferredByHA
	}
	if len(allowed) == 0 {
		allowed = input.SortedKeys(inv.Nodes)
	}
	for _, name := range allowed {
		if inv.Nodes[name].Online {
			nodes = append(nodes, inv.Nodes[name])
		}
	}
	if len(nodes) == 0 && len(allowed) > 0 {
		// The listing may be from the start of a long run.
		inv, err = j.cluster.InventorySince(ctx, time.Now())
		if err != nil || inv.Nodes[allowed[0]].Online {
			return []cluster.Node{{Name: allowed[0]}}, err
		}
		return nil, input.Problems{{Path: path, Reason: inv.CheckNode(allowed[0]).Error()}}
	}
	if len(nodes) == 0 {
		return nil, fmt.Errorf("%s lists no node. Check that it is a Proxmox VE cluster", j.cluster.API.Endpoint)
	}
	return nodes, nil
}

// preferred narrows the nodes to the one that has a declared Disk on its local storage, which saves copying it.
func (j *job) preferred(ctx context.Context, nodes []cluster.Node) []cluster.Node {
	inv, err := j.cluster.Inventory(ctx)
	for _, slot := range j.spec.disks() {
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
func (j *job) memory() input.Size {
	current := "512"
	if j.vm != nil {
		current = cmp.Or(j.vm.Effective().Options("memory")["current"], current)
	}
	mib, _ := strconv.Atoi(cmp.Or(j.spec.value("memory", "current"), current))
	return input.Size(mib) * input.MiB
}
