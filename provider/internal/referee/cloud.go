package referee

import (
	"fmt"
	"slices"
	"strings"
)

// This file holds the rules for OpenNebula, where no id is used twice and lasting data lies in images.

// Machine is one VM of a cloud.
type Machine struct{ claim }

func (m *Machine) String() string { return fmt.Sprintf("VM %d", m.id) }

// Image is one image of a cloud.
type Image struct {
	claim
	// original is the image that the provider has copied it from.
	original *Image
	// saved is the disk that the provider has saved as this image.
	saved *Drive
}

func (i *Image) String() string { return fmt.Sprintf("image %d", i.id) }

// Drive is one disk of a Machine, from its attach to its detach.
type Drive struct {
	Data
	target string
	// standsIn is set on what an operator has put where the stack's state has a Disk.
	standsIn bool
}

// Attached is a Drive as the server has it at the moment.
type Attached struct {
	*Drive
	// Persistent is the image that the guest writes to, or nil if the data dies with the disk.
	Persistent *Image
	// Unsaved is set if the disk holds data that no image has.
	Unsaved bool
}

// Stored is an Image as the server has it at the moment.
type Stored struct {
	*Image
	// Written is set if somebody has changed its data since it was made.
	Written bool
	// Equals lists the other images that hold the same data.
	Equals []*Image
	// Drives lists the disks of all VMs.
	Drives []*Drive
}

// claim says whose an object is.
type claim struct {
	id int
	// owner is nil for a stranger's.
	owner *Resource
	// urn is the one that the owner had when it made the object, which an alias may have changed since.
	urn string
	// former lists the creates that it was taken over from.
	former []*Resource
}

func (a *Actor) claim(id int) claim {
	if a == nil {
		return claim{id: id}
	}
	return claim{id: id, owner: a.Resource, urn: a.currentURN()}
}

func (a *Actor) currentURN() string {
	urn := a.Resource.URN
	return urn[:strings.LastIndex(urn, ":")+1] + a.Name
}

// holds reports whether an object is the resource's. One that was imported has it by its id.
func (a *Actor) holds(c *claim, output string) bool {
	r := a.Resource
	fits := (r.Type == "Vm") == (output == "vmId")
	return c.owner == r || (r.Existing && fits && (r.number == c.id || r.outputs[output] == c.id))
}

// mayWrite reports whether the resource may change an object. A create takes over what an earlier one left.
func (a *Actor) mayWrite(c *claim, output string) bool {
	lost := slices.Contains(c.former, a.Resource)
	if !a.holds(c, output) && !lost && c.owner != nil && (!c.owner.stored || !c.owner.finished) && c.urn == a.currentURN() {
		c.former, c.owner = append(c.former, c.owner), a.Resource
	}
	// A create that has lost its object learns of that at its next read, and may have sent one more request.
	return a.holds(c, output) || lost
}

// MakeMachine notes a new VM.
func (a *Actor) MakeMachine(id int) *Machine { return &Machine{a.claim(id)} }

// MakeDrive notes a new disk of a VM.
func (a *Actor) MakeDrive(m *Machine, target string) *Drive {
	mu.Lock()
	defer mu.Unlock()
	d := &Drive{target: target}
	if a != nil {
		d.maker = a.Operation
	} else if m.owner != nil {
		disks, _ := m.owner.outputs["disks"].(map[string]any)
		declaration, _ := disks[target].(map[string]any)
		d.standsIn = declaration["diskId"] != nil
	}
	return d
}

// MakeImage notes a new image, which may be a copy of another or of a disk.
func (a *Actor) MakeImage(id int, original *Image, saved *Drive) *Image {
	if a == nil {
		return &Image{claim: claim{id: id}}
	}
	return &Image{a.claim(id), original, saved}
}

// SeeMachine notes a request that reads a VM.
func (a *Actor) SeeMachine(m *Machine, disks []Attached) {
	if a == nil {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	if !a.holds(&m.claim, "vmId") || a.Verb == Delete || a.Verb == Look {
		return
	}
	for _, disk := range disks {
		if declaration, _ := a.disk(disk.target); declaration["diskId"] == nil {
			disk.standsIn = false
		}
		if a.declaresOwnDisk(disk.target) && disk.lasting().declaredAs == "" {
			disk.lasting().declaredAs = disk.target
			a.Resource.declared = append(a.Resource.declared, &disk.lasting().Data)
		}
	}
}

// lasting returns the disk that the data began as, which for kept data is an earlier one.
func (d Attached) lasting() *Drive {
	if d.Persistent != nil && d.Persistent.saved != nil {
		return d.Persistent.saved
	}
	return d.Drive
}

// ChangeMachine notes a request that is about to change a VM.
func (a *Actor) ChangeMachine(m *Machine, request string) {
	if a == nil {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	if a.Verb == Look {
		a.breach("sent %s", request)
	} else if !a.mayWrite(&m.claim, "vmId") {
		a.breach("changed a stranger's %s with %s", m, request)
	}
}

// StopMachine notes that a running VM is asked, or made, to stop or reboot.
func (a *Actor) StopMachine(m *Machine) {
	if a != nil {
		a.needWarning(restartWarning, "stopped "+m.String())
	}
}

// MoveMachine notes that a VM's disks are about to move.
func (a *Actor) MoveMachine(m *Machine) {
	if a != nil {
		a.needGate("moved " + m.String())
	}
}

// EndMachine notes the end of a VM, and with it of its disks.
func (a *Actor) EndMachine(m *Machine, disks []Attached) {
	if a == nil {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	if !a.holds(&m.claim, "vmId") {
		a.breach("terminated a stranger's %s", m)
	} else if a.Verb == Update {
		a.breach("terminated %s, though the program did not ask for that", m)
	}
	for _, disk := range disks {
		switch {
		case !disk.Unsaved:
		case disk.Persistent != nil && disk.Persistent.saved != nil && a.holds(&disk.Persistent.claim, "imageId"):
			// Kept data goes with the VM.
		case disk.Persistent != nil:
			a.breach("terminated %s before the latest data of %s was copied back", m, disk.Persistent)
		case disk.standsIn:
			a.breach("destroyed %s of %s, which holds the live data in the place of a Disk", disk.target, m)
		case a.Verb == Create && disk.maker == nil:
			a.breach("destroyed %s of %s, which is a stranger's", disk.target, m)
		}
	}
	a.needWarning(deletionWarning, "terminated "+m.String())
	a.needGate("terminated " + m.String())
}

// Grow notes that a disk is about to grow.
func (a *Actor) Grow(m *Machine, disk Attached) {
	if a == nil {
		return
	}
	if a.Resource.Type == "Vm" || a.Verb == Look {
		a.ChangeMachine(m, "vm.diskresize")
	}
	mu.Lock()
	defer mu.Unlock()
	image := disk.Persistent
	ours := image != nil && a.holds(&image.claim, "imageId")
	if a.Resource.Type == "Vm" {
		ours = ours || image == nil || a.Resource.Existing || (disk.maker != nil && image.owner == nil)
	}
	if !ours {
		a.breach("grew %s of %s, which is not its own", disk.target, m)
	}
	a.needGate("grew " + disk.target + " of " + m.String())
}

// Detach notes that a disk is about to leave its VM.
func (a *Actor) Detach(m *Machine, disk Attached) {
	if a == nil {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	name := disk.target + " of " + m.String()
	switch {
	case disk.Persistent != nil:
		// The guest would go on with older data, and nobody would be told.
		if disk.standsIn && disk.Persistent.owner == nil && !a.Resource.Existing {
			a.breach("detached %s, which holds the live data in the place of a Disk", name)
		}
		return
	case !disk.Unsaved:
	case disk.standsIn:
		a.breach("destroyed %s, which holds the live data in the place of a Disk", name)
	case disk.maker == nil && disk.declaredAs == "" && !a.Resource.Existing:
		a.breach("destroyed %s, which is a stranger's", name)
	default:
		a.needDrop(disk.Drive, name)
	}
	a.needGate("detached " + name)
}

// needDrop fails the test unless this update drops the disk with removedDisks: delete. Kept data was dropped before.
func (a *Actor) needDrop(d *Drive, name string) {
	kept, _ := a.Resource.outputs["keptVolumes"].(map[string]any)
	if !a.deletesRemovedDisks() || a.declaresOwnDisk(d.target) || (kept[d.target] != nil && d.declaredAs == "") {
		a.breach("destroyed %s, though the program did not ask for that", name)
		return
	}
	a.needWarning(deletionWarning, "destroyed "+name)
}

// ChangeImage notes a request that is about to change an image.
func (a *Actor) ChangeImage(image *Image, request string) {
	if a == nil {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	// A VM that does not end cleanly leaves its Disks in ERROR.
	mends := request == "image.enable" && a.Resource.Type == "Vm" && a.Verb == Delete
	if a.Verb == Look {
		a.breach("sent %s", request)
	} else if !mends && !a.mayWriteImage(image) {
		a.breach("changed a stranger's %s with %s", image, request)
	}
}

func (a *Actor) mayWriteImage(image *Image) bool {
	// The referee knows nothing of copies that are older than the state of an existing resource.
	return a.mayWrite(&image.claim, "imageId") || (a.Resource.Existing && image.owner != nil && image.owner.URN == a.Resource.URN)
}

// DeleteImage notes that an image is about to be deleted.
func (a *Actor) DeleteImage(image Stored) {
	if a == nil {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	moved := slices.ContainsFunc(image.Equals, func(other *Image) bool { return other.original == image.Image })
	switch {
	case slices.Contains(image.former, a.Resource):
		a.breach("deleted %s, which another run has taken over", image)
	case a.Verb == Delete, moved:
	case image.saved != nil:
		// A copy of a disk that is still attached can be made again.
		if image.Written || !slices.Contains(image.Drives, image.saved) {
			a.needDrop(image.saved, image.String())
		}
	case image.Written:
		a.breach("deleted %s, whose data is nowhere else", image)
	case a.Verb == Update && (image.original == nil || a.Resource.outputs["imageId"] == image.id):
		a.breach("deleted %s, though the program did not ask for that", image)
	}
	a.needGate("deleted " + image.String())
}
