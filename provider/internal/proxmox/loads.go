package proxmox

import (
	"cmp"
	"slices"
	"sync"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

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
