package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A Placement says how to find a node for a guest.
type Placement struct {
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

// Place sets the job's target to the best node on which nothing stands in the way.
func (j *Job) Place(ctx context.Context, how Placement) error {
	return j.cluster.AskAgainBeforeRefusing(func() error { return placer{j}.tryNodes(ctx, how) })
}

// placer tries a job on one node after another.
type placer struct{ job *Job }

// tryNodes fails with what was wrong on the best node, if none will do.
func (p placer) tryNodes(ctx context.Context, how Placement) error {
	nodes, err := p.allowedNodes(ctx, how.Current)
	if err != nil {
		return err
	}
	var first error
	for len(nodes) > 0 {
		node, hasRoom := nodes[0].Name, true
		undo := func() {}
		if node != how.Current {
			node, hasRoom, undo = p.job.manager.loads.take(how.Prefer(ctx, nodes), how.Memory())
		}
		err := p.tryNode(ctx, node, how)
		if err != nil || p.job.Spec.IsRehearsal() {
			undo()
		}
		if err == nil {
			p.warnOfNode(ctx, hasRoom, how.Memory())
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

// tryNode makes a node the target, and checks the job there. In the preview of anything but a replacement, what is missing is no error.
func (p placer) tryNode(ctx context.Context, node string, how Placement) error {
	j := p.job
	j.Target, j.Missing = node, nil
	problems, err := how.Check(ctx)
	if err != nil {
		return err
	}
	if !how.Preview || j.Spec.Replaces != nil {
		problems = append(problems, j.Missing...)
	}
	j.Guest.AddLockTo(&problems)
	return problems.Err()
}

func (p placer) warnOfNode(ctx context.Context, hasRoom bool, memory input.Size) {
	j := p.job
	for _, missing := range j.Missing {
		lifecycle.Warnf(ctx, "%s: %s. Unless this run makes it first, the update will stop before any change", missing.Path, missing.Reason)
	}
	if !hasRoom && j.WantedPower() != lifecycle.Stopped {
		lifecycle.Warnf(ctx, "node %s has less free memory than the %s's %s", j.Target, j.guests.Kind.Noun, memory)
	}
}

// allowedNodes lists the nodes that the program allows. A guest that is on one of them stays.
func (p placer) allowedNodes(ctx context.Context, current string) (nodes []cluster.Node, err error) {
	j := p.job
	inv, err := j.cluster.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	var problems input.Problems
	path, allowed := "nodes", j.Spec.Nodes
	if j.Spec.Node != "" {
		path, allowed = "node", []string{j.Spec.Node}
	}
	preferredByHA := j.Spec.HA.nodeNames()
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

func checkNodesExist(inv *cluster.Inventory, path string, names []string, problems *input.Problems) {
	for _, name := range names {
		if _, exists := inv.Nodes[name]; !exists {
			problems.Check(path, inv.CheckNode(name))
		}
	}
}

// nodeLoads is what this run has put on each node, which the cluster's figures do not show yet. The zero value is ready.
type nodeLoads struct {
	mu     sync.Mutex
	byNode map[string]load
}

type load struct {
	guests int
	memory input.Size
}

// take adds a guest to the best of the nodes: one with room, then the one
// that has the fewest guests of this run, then the one with the most free memory.
func (l *nodeLoads) take(nodes []cluster.Node, memory input.Size) (node string, hasRoom bool, undo func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	free := func(n cluster.Node) input.Size { return n.Memory - n.UsedMemory - l.byNode[n.Name].memory }
	withRoom := slices.DeleteFunc(slices.Clone(nodes), func(n cluster.Node) bool { return n.Memory > 0 && free(n) < memory })
	hasRoom = len(withRoom) > 0
	if hasRoom {
		nodes = withRoom
	}
	node = slices.MinFunc(nodes, func(a, b cluster.Node) int {
		return cmp.Or(l.byNode[a.Name].guests-l.byNode[b.Name].guests, cmp.Compare(free(b), free(a)))
	}).Name
	l.add(node, load{1, memory})
	return node, hasRoom, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.add(node, load{-1, -memory})
	}
}

func (l *nodeLoads) add(node string, more load) {
	if l.byNode == nil {
		l.byNode = map[string]load{}
	}
	l.byNode[node] = load{l.byNode[node].guests + more.guests, l.byNode[node].memory + more.memory}
}
