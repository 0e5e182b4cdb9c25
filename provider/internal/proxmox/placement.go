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

// A placement says how to find a node for a guest.
type placement struct {
	// Current is the guest's node, or "" for a new one.
	Current string
	Preview bool
	// Memory returns what the guest needs of a node, as far as that is known.
	Memory func() input.Size
	// Prefer narrows the allowed nodes to the best ones.
	Prefer func(context.Context, []cluster.Node) []cluster.Node
	// Check finds what stands in the way on the job's target. It writes nothing.
	Check func(context.Context) (input.Problems, error)
}

// place sets the job's target to the best node on which nothing stands in the way.
func (j *guestJob) place(ctx context.Context, how placement) error {
	return j.cluster.AskAgainBeforeRefusing(func() error { return j.tryNodes(ctx, how) })
}

// tryNodes fails with what was wrong on the best node, if none will do.
func (j *guestJob) tryNodes(ctx context.Context, how placement) error {
	nodes, err := j.allowedNodes(ctx, how.Current)
	if err != nil {
		return err
	}
	var first error
	for len(nodes) > 0 {
		node, hasRoom, undo := nodes[0].Name, true, func() {}
		if node != how.Current {
			node, hasRoom, undo = j.manager.loads.take(how.Prefer(ctx, nodes), how.Memory())
		}
		err := j.tryNode(ctx, node, how)
		if err != nil || j.spec.isRehearsal() {
			undo()
		}
		if err == nil {
			j.warnOfNode(ctx, hasRoom, how.Memory())
			return nil
		}
		anotherMayDo := errors.As(err, new(input.Problems)) || lifecycle.ClassOf(err) == lifecycle.Unavailable
		if ctx.Err() != nil || !anotherMayDo {
			return err
		}
		first = cmp.Or(first, err)
		nodes = slices.DeleteFunc(nodes, func(n cluster.Node) bool { return n.Name == node })
	}
	return first
}

func (j *guestJob) warnOfNode(ctx context.Context, hasRoom bool, memory input.Size) {
	for _, missing := range j.missing {
		lifecycle.Warnf(ctx, "%s: %s. Unless this run makes it first, the update will stop before any change", missing.Path, missing.Reason)
	}
	if !hasRoom && j.wantedPower() != lifecycle.Stopped {
		lifecycle.Warnf(ctx, "node %s has less free memory than the %s's %s", j.target, j.guests.Kind.Noun, memory)
	}
}

// place finds the node for a VM that exists, and checks its update there.
func (j *job) place(ctx context.Context, preview bool) error {
	how := j.placement(preview)
	how.Current = j.vm.Node
	return j.common.place(ctx, how)
}

func (j *job) placement(preview bool) placement {
	return placement{Preview: preview, Memory: j.memory, Prefer: j.preferred, Check: j.checkOnTarget}
}

func (j *job) checkOnTarget(ctx context.Context) (input.Problems, error) {
	if err := j.inspectSurroundings(ctx); err != nil {
		return nil, err
	}
	return j.preflight(ctx)
}

// tryNode makes a node the target, and checks the job there. In the preview of anything but a replacement, what is missing is no error.
func (j *guestJob) tryNode(ctx context.Context, node string, how placement) error {
	j.target, j.missing = node, nil
	problems, err := how.Check(ctx)
	if err != nil {
		return err
	}
	if !how.Preview || j.spec.Replaces != nil {
		problems = append(problems, j.missing...)
	}
	return problems.Err()
}

// allowedNodes lists the nodes that the program allows. A VM that is on one of them stays.
func (j *guestJob) allowedNodes(ctx context.Context, current string) (nodes []cluster.Node, err error) {
	inv, err := j.cluster.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	var problems input.Problems
	path, allowed := "nodes", j.spec.Nodes
	if j.spec.Node != "" {
		path, allowed = "node", []string{j.spec.Node}
	}
	preferredByHA := j.spec.HA.nodeNames()
	checkNodesExist(inv, path, allowed, &problems)
	checkNodesExist(inv, "ha.nodes", preferredByHA, &problems)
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
func (j *state) memory() input.Size {
	current := "512"
	if j.vm != nil {
		current = cmp.Or(j.vm.Effective().Options("memory")["current"], current)
	}
	mib, _ := strconv.Atoi(cmp.Or(j.spec.value("memory", "current"), current))
	return input.Size(mib) * input.MiB
}

func checkNodesExist(inv *cluster.Inventory, path string, names []string, problems *input.Problems) {
	for _, name := range names {
		if _, exists := inv.Nodes[name]; !exists {
			problems.Check(path, inv.CheckNode(name))
		}
	}
}

// nodeNames returns the preferred nodes without their priorities.
func (h *HA) nodeNames() (names []string) {
	if h == nil {
		return nil
	}
	for _, entry := range h.Nodes {
		name, _, _ := strings.Cut(entry, ":")
		names = append(names, name)
	}
	return names
}
