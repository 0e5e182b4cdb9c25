package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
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
	// notes holds facts about things, by kind and name.
	notes sync.Map
	// waits holds, by VMID, the VMs whose Disks it waits for.
	waits map[int][]int
	// templatesChanged is when this run last made or destroyed a template.
	templatesChanged time.Time
}

// load is what this run has put on a node.
type load struct {
	vms    int
	memory input.Size
}

func (l *ledger) with(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reserved == nil {
		l.reserved, l.inState, l.placed = map[int]bool{}, map[int]bool{}, map[string]load{}
		l.waits = map[int][]int{}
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

func (l *ledger) isReserved(vmid int) (reserved bool) {
	l.with(func() { reserved = l.reserved[vmid] })
	return reserved
}

// reserve takes the first VMID from first to last that is neither reserved nor taken, or returns zero.
func (l *ledger) reserve(first, last int, taken map[int]ListedGuest) (vmid int) {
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
func (l *ledger) place(nodes []Node, memory input.Size) (node string, room bool, undo func()) {
	add := func(sign int) {
		l.placed[node] = load{l.placed[node].vms + sign, l.placed[node].memory + input.Size(sign)*memory}
	}
	l.with(func() {
		free := func(n Node) input.Size { return n.Memory - n.UsedMemory - l.placed[n.Name].memory }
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

// A noteKind is a kind of fact that one operation of a run leaves for the others.
type noteKind int

const (
	// These name what an earlier preview of this run would make, which counts as existing:
	// a volume, a pool, and a VM by its VMID and by its name in lower case.
	noteFile noteKind = iota
	notePool
	noteVM
	// noteDisksChange names a VM whose disks an earlier preview would change.
	noteDisksChange
	// noteWillStart names a VM that the earlier preview of a Disk would start, to finish a move.
	noteWillStart
	// noteDiskStorage names a Disk, with the storage that its earlier preview would move it to.
	noteDiskStorage
	// noteChosenVMID names a VMID that an earlier preview would choose, with the name of that VM.
	noteChosenVMID
	// noteDeclaredVMID names a VMID that an earlier preview declares for a new VM, with the URN of that VM.
	noteDeclaredVMID
	// noteUUID names a VMID, with the UUID of the VM that the program has there. It is empty for one made in this run.
	noteUUID
	// noteMade names what a create of this run has returned: a VMID with its UUID, or a pool or a snapshot with true.
	// A replacement can finish what the resource that it replaces has left unfinished, whose delete must then spare it.
	noteMade
	// noteNewDisk names a Disk that this run has made.
	noteNewDisk
	// noteUnfinishedDisk names a Disk whose create an earlier preview would finish.
	noteUnfinishedDisk
	// noteLoans names a VM, with the ids of the Disks that this run has moved through it.
	noteLoans
	// noteMoved names a volume that this run has moved a Disk from.
	noteMoved
	// noteStarted names a VM that this run has restarted for a Disk, without knowing when it is ready.
	noteStarted
	// noteRefusal names a VM that did not shut down for the move of a Disk, with the error.
	noteRefusal
)

type noteKey struct {
	kind noteKind
	name any
}

func (l *ledger) note(kind noteKind, name, value any) { l.notes.Store(noteKey{kind, name}, value) }

// noteFirst keeps any earlier value, and returns the one that stands.
func (l *ledger) noteFirst(kind noteKind, name, value any) any {
	first, _ := l.notes.LoadOrStore(noteKey{kind, name}, value)
	return first
}

func (l *ledger) noted(kind noteKind, name any) any {
	value, _ := l.notes.Load(noteKey{kind, name})
	return value
}

func (l *ledger) has(kind noteKind, name any) bool { return l.noted(kind, name) != nil }

// ExpectFile notes that the preview of an Image or a CloudInit would make this file.
func (c *Cluster) ExpectFile(volume string) { c.ledger.note(noteFile, volume, true) }

// noteWait records that one VM cannot go on until another has.
func (l *ledger) noteWait(vmid, other int) {
	l.with(func() { l.waits[vmid] = append(l.waits[vmid], other) })
}

// waitsFor reports whether one VM waits for another, directly or through others.
func (l *ledger) waitsFor(vmid, other int) (waits bool) {
	l.with(func() {
		reached := []int{vmid}
		for i := 0; i < len(reached); i++ {
			for _, next := range l.waits[reached[i]] {
				waits = waits || next == other
				if !slices.Contains(reached, next) {
					reached = append(reached, next)
				}
			}
		}
	})
	return waits
}

// awaitsDestroy reports whether it is worth waiting for a user of vm's volumes, because this run is destroying it.
func (l *ledger) awaitsDestroy(vm, user *VM) bool {
	if vm == nil || l.destroying.count(fmt.Sprint(user.VMID)) == 0 {
		return false
	}
	l.noteWait(vm.VMID, user.VMID)
	return !l.waitsFor(user.VMID, vm.VMID)
}

// takeGuest waits until no other operation of this run is changing a guest.
func (c *Cluster) takeGuest(ctx context.Context, vmid int) (release func(), err error) {
	return c.turns.Queue(ctx, fmt.Sprint(vmid), 1, fmt.Sprintf("other work on VM %d", vmid))
}
