package referee

import (
	"cmp"
	"fmt"
	"slices"
)

// Guest is one VM from its making to its end. A later one with its id is another.
type Guest struct {
	id int
	// owner is nil for a stranger's.
	owner *Resource
	// importers lists the resources that have imported it.
	importers []*Resource
	// former lists the creates that it was taken over from.
	former []*Resource
	// served lists the Disks and CloudInits whose data it has had.
	served []*Resource
	// scaffold is set for a guest that a rebuild has made, and that has never run.
	scaffold bool
}

func (g *Guest) String() string { return fmt.Sprintf("VM %d", g.id) }

// Slots is the data that a guest has attached, by slot.
type Slots map[string]*Data

func (a *Actor) owns(g *Guest) bool {
	return g != nil && (g.owner == a.Resource || slices.Contains(g.importers, a.Resource))
}

func (g *Guest) isHolder() bool { return g.owner != nil && g.owner.Type == "Disk" }

// MakeGuest notes a new guest.
func (a *Actor) MakeGuest(id int) *Guest {
	if a == nil {
		return &Guest{id: id}
	}
	return &Guest{id: id, owner: a.Resource, scaffold: a.rebuilds()}
}

// SeeGuest notes a request that reads a guest.
func (a *Actor) SeeGuest(g *Guest, slots Slots) {
	if a == nil {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	a.see(g, slots)
}

func (a *Actor) see(g *Guest, slots Slots) {
	r := a.Resource
	if g.scaffold {
		return
	}
	if r.number == g.id && (r.isGuest() || r.Type == "Disk") {
		g.owner, g.importers, r.number = cmp.Or(g.owner, r), append(g.importers, r), 0
	}
	for slot, data := range slots {
		if g.isHolder() {
			data.standalone = g.owner
		}
		if data.standalone != nil && !slices.Contains(g.served, data.standalone) {
			g.served = append(g.served, data.standalone)
		}
		if a.owns(g) && r.isGuest() {
			a.seeOwnSlot(slot, data)
		}
	}
	if a.owns(g) && a.Verb == Update {
		for slot := range r.diskSlots {
			if slots[slot] == nil {
				delete(r.diskSlots, slot)
			}
		}
	}
}

func (a *Actor) seeOwnSlot(slot string, data *Data) {
	r := a.Resource
	data.lastSlot = slot
	declaration, declared := a.disk(slot)
	if declared {
		data.optedOut = declaration["backup"] == false
	}
	if declaration["diskId"] != nil && data.standalone != nil {
		if r.diskSlots == nil {
			r.diskSlots = map[string]bool{}
		}
		r.diskSlots[slot] = true
	}
	if a.Verb != Delete && a.declaresOwnDisk(slot) && data.declaredAs != slot {
		data.declaredAs, data.condemned = slot, false
		r.declared = append(r.declared, data)
	}
}

// ChangeGuest notes a request that is about to change a guest.
func (a *Actor) ChangeGuest(g *Guest, slots Slots, request string) {
	if a == nil {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	if a.Verb == Create && !a.owns(g) && g.owner.abandonedTo(a.Resource) && !slices.Contains(g.former, a.Resource) {
		g.former, g.owner = append(g.former, g.owner), a.Resource
	}
	a.see(g, slots)
	if a.Verb == Look {
		a.breach("sent %s", request)
	} else if !a.mayChange(g) && (a.Verb != Create || !slices.Contains(g.former, a.Resource)) {
		// A create that has lost its guest learns of that at its next read, and may have sent one more request.
		a.breach("changed a stranger's guest with %s", request)
	}
	for slot, data := range slots {
		if a.owns(g) && (a.deletesRemovedDisks() || a.deletesAbsent(slot)) && !a.declaresOwnDisk(slot) && !a.Resource.diskSlots[slot] {
			data.condemned = true
		}
		if a.owns(g) && a.Verb == Update {
			data.outdated = a.isOutdated(slot, data)
		}
	}
}

// mayChange reports whether the guest is the resource's, or another that the resource is allowed to change.
func (a *Actor) mayChange(g *Guest) bool {
	r := a.Resource
	if r.Type == "Snapshot" {
		if a.Verb != Delete || r.target == nil {
			r.target = g
		}
		return r.target == g && (a.Inputs["vmId"] == g.id || r.outputs["vmId"] == g.id)
	}
	usesIt := slices.ContainsFunc(g.served, func(s *Resource) bool { return s == r || s.URN == r.URN })
	// Disks of one guest share its restart, and so finish each other's moves.
	handlesDisks := r.Type == "Vm" || r.Type == "Disk"
	return a.owns(g) || usesIt || (g.isHolder() && handlesDisks) || (r.Type == "CloudInit" && r.Existing)
}

// StopGuest notes that a running guest is asked, or made, to stop or reboot.
func (a *Actor) StopGuest(g *Guest) {
	if a == nil {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	if !a.mayChange(g) {
		a.breach("stopped a stranger's %s", g)
	}
	a.needWarning(restartWarning, "stopped "+g.String())
}

// DeleteGuest notes the end of a guest.
func (a *Actor) DeleteGuest(g *Guest) {
	if a == nil {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	if !a.owns(g) {
		a.breach("deleted a stranger's %s", g)
	}
	if !g.scaffold {
		a.needWarning(deletionWarning, "deleted "+g.String())
	}
	a.needGate("deleted " + g.String())
}
