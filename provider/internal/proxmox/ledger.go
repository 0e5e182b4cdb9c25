package proxmox

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// ledger is what the operations of one run tell each other. The server reserves nothing for us.
type ledger struct {
	mu sync.Mutex
	// reserved holds the VMIDs that this run has taken or that its program names.
	// inState holds those of VMs that Pulumi already knows.
	reserved, inState map[int]bool
	placed            map[string]load
	// destroying counts the destroys under way, by VMID.
	destroying census
	// templatesChanged is when this run last made or destroyed a template.
	templatesChanged time.Time
}

// load is what this run has put on a node.
type load struct {
	vms    int
	memory lifecycle.Size
}

func (l *ledger) with(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reserved == nil {
		l.reserved, l.inState, l.placed = map[int]bool{}, map[int]bool{}, map[string]load{}
	}
	f()
}

// Reserve keeps this run from choosing a VMID that its program names for another VM.
func (c *Cluster) Reserve(vmid int) { c.ledger.with(func() { c.ledger.reserved[vmid] = true }) }

// Known notes that Pulumi has a VM in its state, so that no create of this run takes it for an orphan.
func (c *Cluster) Known(vmid int) { c.ledger.with(func() { c.ledger.inState[vmid] = true }) }

func (l *ledger) isKnown(vmid int) (known bool) {
	l.with(func() { known = l.inState[vmid] })
	return known
}

// reserve takes the first VMID from first to last that is neither reserved nor taken, or returns zero.
func (l *ledger) reserve(first, last int, taken map[int]Guest) (vmid int) {
	l.with(func() {
		for candidate := first; candidate <= last && vmid == 0; candidate++ {
			if _, used := taken[candidate]; !used && !l.reserved[candidate] {
				vmid, l.reserved[candidate] = candidate, true
			}
		}
	})
	return vmid
}

// place takes the best of the nodes for a VM: one with room, then the one
// that has the fewest VMs of this run, then the one with the most free memory.
func (l *ledger) place(nodes []Node, memory lifecycle.Size) (node string, room bool, undo func()) {
	add := func(sign int) {
		l.placed[node] = load{l.placed[node].vms + sign, l.placed[node].memory + lifecycle.Size(sign)*memory}
	}
	l.with(func() {
		free := func(n Node) lifecycle.Size { return n.Memory - n.UsedMemory - l.placed[n.Name].memory }
		lacks := func(n Node) int { return map[bool]int{true: 1}[n.Memory > 0 && free(n) < memory] }
		best := slices.MinFunc(nodes, func(a, b Node) int {
			return cmp.Or(lacks(a)-lacks(b), l.placed[a.Name].vms-l.placed[b.Name].vms, cmp.Compare(free(b), free(a)))
		})
		node, room = best.Name, lacks(best) == 0
		add(1)
	})
	return node, room, func() { l.with(func() { add(-1) }) }
}

func (l *ledger) changeTemplates() { l.with(func() { l.templatesChanged = time.Now() }) }

func (l *ledger) lastTemplateChange() (at time.Time) {
	l.with(func() { at = l.templatesChanged })
	return at
}
