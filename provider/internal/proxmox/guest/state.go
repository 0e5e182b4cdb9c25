package guest

import (
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// State is what a plan is made from, as far as it is the same for every kind of guest. It is plain data.
type State struct {
	Purpose Purpose
	Spec    *Spec
	record  *Record
	// Guest is the guest as it was last read. It is nil until then.
	Guest *cluster.Guest
	// Replaced is the guest that a new one takes the place of, if there is one.
	Replaced *cluster.Guest
	// originMissing is set if the template of a new guest cannot be read yet.
	originMissing bool

	Inventory *cluster.Inventory
	// Target is the node that the guest is to be on.
	Target string
	// RootLogin and Version9 say what the server allows.
	RootLogin, Version9 bool
	// Snapshots maps the volumes that snapshots name to one of them.
	Snapshots map[string]string

	// KeptSizes has the size of each kept volume whose slot is declared again.
	KeptSizes map[string]input.Size
	// These are read only if the program has them, or had. Otherwise they are empty.
	HA       *HAEntry
	Pool     string
	Firewall *Firewall

	progress
}

// NewState begins an operation on a record, which it writes to.
func NewState(spec *Spec, record *Record) *State {
	return &State{Spec: spec, record: record, progress: progress{Written: map[string]bool{}, BackedUp: map[string]bool{}, SetAside: cluster.Config{}}}
}

// progress is what this operation has done so far, as far as the server cannot tell.
type progress struct {
	// Allocated is set if it has made the guest.
	Allocated bool
	// Written holds the keys of the config, and the inputs, that it has written.
	Written map[string]bool
	// BackedUp holds the slots whose data no longer waits for a safety backup.
	BackedUp map[string]bool
	// SetAside holds the values that it took off the guest for a move or a migration, and will put back.
	SetAside cluster.Config
	// Down is set from its shutdown for a restart until its start.
	Down, Restarted, Started bool
	// Fallback holds the values that its restart replaces, "" for a key that was not there.
	Fallback cluster.Config
	// LeftNode is the node that it has migrated the guest from.
	LeftNode string
}

// Purpose is what an operation is for.
type Purpose int

const (
	// toChange creates or updates. Only then does the program ask for anything.
	toChange Purpose = iota
	// ToRead refreshes or imports.
	ToRead
	toDestroy
)

// IsBeingDestroyed reports whether the operation is a destroy, or the check of one.
func (s *State) IsBeingDestroyed() bool { return s.Purpose == toDestroy }

// inheritedInputs are those whose checks need to know what a template has.
var inheritedInputs = input.Paths{"disks", "nics", "agent"}

// CannotCheck reports whether an input may get a value that the plan does not know.
func (s *State) CannotCheck(path string) bool {
	return s.Spec.Unmanaged.Touches(path) || (s.originMissing && inheritedInputs.Touches(path))
}

// WantedPower is Running, Stopped, or "" if the guest is left as it is.
func (s *State) WantedPower() lifecycle.Power {
	switch {
	case s.Spec.WantsTemplate() || s.Guest.IsTemplate():
		return lifecycle.Stopped
	case s.Spec.Policy.Power != "":
		return s.Spec.Policy.Power
	case s.wantedHA().power() != "":
		return s.wantedHA().power()
	case s.record.Creating || s.Down || s.Guest.RestartTag != "" || s.ranUntilDestroy():
		return lifecycle.Running
	}
	return ""
}

// isStillAssembling reports a new guest that we have not started yet. Nobody else starts that, so its status need not be read again.
func (s *State) isStillAssembling() bool {
	if s.Guest == nil || s.Guest.Marker == "" || !s.record.Creating {
		return false
	}
	return s.Guest.Power == lifecycle.Stopped && !s.Started && !s.Guest.HAManaged
}

// Destruction describes a write through the job's guest.
func (s *State) Destruction(loss lifecycle.Loss, volumes ...string) cluster.Destruction {
	return cluster.Destruction{Loss: loss, Guest: s.Guest, Volumes: volumes, JustMade: s.Allocated || s.Guest.Predicted}
}
