package referee

import (
	"slices"
)

// Kind is what sort of data a volume holds.
type Kind int

const (
	// Disk is a guest's data.
	Disk Kind = iota
	// Scratch is made anew whenever it is needed, like a cloud-init drive.
	Scratch
	// File is an ISO, a seed or an image to copy from.
	File
	// Snapshot is an earlier state of a guest.
	Snapshot
	// Backup is a copy of a guest that outlives it.
	Backup
)

// Data is the content of one volume, with the rights to it. A move hands it on to the copy.
type Data struct {
	kind Kind
	// maker is nil for a stranger's.
	maker *Operation
	// standalone is the Disk, Image or CloudInit that it belongs to.
	standalone *Resource
	// spent is set on the source of a move that the provider has finished.
	spent bool
	// declaredAs is the slot in which the program declares it, until an update has ended without that slot.
	declaredAs string
	// lastSlot is the slot in which its Vm last found it, declared or not.
	lastSlot string
	// condemned is set once an update with removedDisks: delete has found it in a slot that is not declared.
	condemned bool
	// origin is the image or template that it was copied from. outdated is set if an update has found it in a slot that it is to rebuild.
	origin   string
	outdated bool
	// onTrial is set from the copy for a rebuild until an update has ended well, and booted once a guest has started with it.
	onTrial, booted bool
	// unpacking is set until the server has finished making the container that the data is in.
	unpacking bool
	// backedUp is set once a protected backup has held it, and optedOut while the program declares it with backup: false.
	backedUp, optedOut bool
	// namedBy is the Vm that has attached it as an existing volume.
	namedBy *Resource
}

// Use is a guest that has some data attached, pending or in a snapshot.
type Use struct {
	Guest      *Guest
	Slot       string
	InSnapshot bool
}

// Volume is some data as the server has it at the moment.
type Volume struct {
	Data *Data
	Name string
	// Home is the guest that the volume belongs to on the server, if there is one.
	Home *Guest
	Uses []Use
}

// MakeData notes a new volume, file or snapshot.
func (a *Actor) MakeData(kind Kind) *Data {
	if a == nil {
		return &Data{kind: kind}
	}
	data := &Data{kind: kind, maker: a.Operation}
	if kind == File && a.Resource.Type != "Vm" {
		data.standalone = a.Resource
	}
	return data
}

// Move notes that a copy has taken the place of its source. It returns what the source and the copy now hold.
// borrowed is set if the source does not belong to the guest that it was moved through.
func (a *Actor) Move(data *Data, borrowed bool) (source, copied *Data) {
	if a != nil {
		return Carry(data)
	}
	mu.Lock()
	defer mu.Unlock()
	// A source that an operator keeps is the operator's. A Disk or an existing volume stays that, whatever was copied from it.
	if (data.standalone != nil || data.namedBy != nil) && borrowed {
		return data, &Data{kind: data.kind}
	}
	return &Data{kind: data.kind}, data
}

// Carry is [Actor.Move] for a copy whose source nobody wants, as in a migration.
func Carry(data *Data) (source, copied *Data) { return &Data{kind: data.kind, spent: true}, data }

// Alter notes that a volume is about to be moved or grown through a guest.
func (a *Actor) Alter(v Volume, through *Guest) {
	if a == nil || v.Data.kind == Scratch {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	for _, use := range v.Uses {
		if use.Guest != through && !use.Guest.isHolder() {
			a.breach("moved or grew %s, which %s has as %s", v.Name, use.Guest, use.Slot)
		}
	}
	if a.isOnlyNamed(v) {
		a.breach("moved or grew %s, which the program only names", v.Name)
	}
	a.needGate("moved or grew " + v.Name)
}

// Free notes that a volume, file or snapshot is about to be deleted or overwritten.
func (a *Actor) Free(v Volume) {
	if a == nil {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	data := v.Data
	for _, use := range v.Uses {
		if !a.mayTakeFrom(use, data) && (!data.spent || !use.Guest.isHolder()) {
			a.breach("destroyed %s, which %s has as %s", v.Name, use.Guest, use.Slot)
			return
		}
	}
	// A task that fails may free what it has made.
	if data.maker == a.Operation && data.declaredAs == "" {
		return
	}
	switch data.kind {
	case Scratch:
		if v.Home != nil && !a.mayChange(v.Home) {
			a.breach("destroyed %s of a stranger's %s", v.Name, v.Home)
		}
		return
	case File:
		a.freeFile(v)
	case Snapshot:
		a.freeSnapshot(v)
	case Backup:
		a.freeBackup(v)
	case Disk:
		a.freeDisk(v)
		a.needSafetyBackup(v)
	}
	a.needGate("destroyed " + v.Name)
}

// mayTakeFrom reports whether data may go although a guest still uses it.
func (a *Actor) mayTakeFrom(use Use, data *Data) bool {
	forbidden := a.deletesAbsent(use.Slot) && !use.InSnapshot
	return a.owns(use.Guest) && (a.Verb == Delete || forbidden || data.isUnusedCopy() || data.kind == Scratch || data.maker == a.Operation)
}

func (a *Actor) freeFile(v Volume) {
	maker := v.Data.maker
	if maker == nil && !a.Resource.Existing {
		a.breach("destroyed %s, which is a stranger's", v.Name)
	}
	others := a.Neighbours()
	// A stack that has imported a file may delete it, whoever made it.
	if maker != nil && !a.Resource.Existing {
		others = append(others, maker.Resource)
	}
	for _, other := range others {
		// A create takes an unfinished namesake's file over, whose state then names it to no effect.
		tookOver := other.abandonedTo(a.Resource) && a.Resource.finished
		if other != a.Resource && !tookOver && other.stored && other.outputs["volume"] == v.Name && other.keepsCopyLike(a.Resource) {
			a.breach("destroyed %s, which %s has", v.Name, other.URN)
			return
		}
	}
}

// keepsCopyLike is false for a replacement on other nodes, whose files have the same name as those that go.
func (r *Resource) keepsCopyLike(other *Resource) bool {
	nodes := func(r *Resource) []any {
		list, _ := r.outputs["nodes"].([]any)
		return append(slices.Clone(list), r.outputs["node"])
	}
	return slices.Equal(nodes(r), nodes(other))
}

func (a *Actor) freeSnapshot(v Volume) {
	maker := v.Data.maker
	ours := maker != nil && (maker.Resource == a.Resource || maker.Resource.abandonedTo(a.Resource))
	if !ours && !a.Resource.Existing {
		a.breach("deleted %s, which is a stranger's", v.Name)
	}
}

func (a *Actor) freeDisk(v Volume) {
	data := v.Data
	standsInForDisk := slices.ContainsFunc(v.Uses, func(use Use) bool { return a.Resource.diskSlots[use.Slot] && !use.InSnapshot })
	dropped := data.declaredAs != "" && a.deletesRemovedDisks() && !a.declaresOwnDisk(data.declaredAs)
	switch {
	case a.isOnlyNamed(v):
		a.breach("destroyed %s, which the program only names", v.Name)
	case data.spent:
	case data.standalone != nil:
		imported := a.Resource.Type == "Disk" && a.owns(v.Home)
		if (data.standalone != a.Resource && !imported) || a.Verb != Delete {
			a.breach("destroyed %s, which is the data of %s", v.Name, data.standalone.URN)
		}
	case !a.owns(v.Home):
		a.breach("destroyed %s, which is not its guest's", v.Name)
	case standsInForDisk:
		a.breach("destroyed %s, which holds the live data in the place of a Disk", v.Name)
	case a.Verb == Delete, data.isUnusedCopy():
	case data.condemned || data.outdated || data.onTrial || dropped || a.deletesAbsent(data.lastSlot):
		a.needWarning(deletionWarning, "destroyed "+v.Name)
	default:
		a.breach("destroyed %s, though the program did not ask for that", v.Name)
	}
}
