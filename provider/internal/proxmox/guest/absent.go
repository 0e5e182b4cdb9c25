package guest

import (
	"maps"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

const (
	// PathAbsent is the input that lists what a guest must not have.
	PathAbsent = "absent"
	// SlotHA stands for a guest's HA resource, in that input and in the undeclared output.
	SlotHA = pathHA
)

// IsAbsent reports whether the program forbids a slot, whoever filled it.
func (s *Spec) IsAbsent(slot string) bool { return slices.Contains(s.Absent, slot) }

// WithoutAbsent returns a copy of a config that lacks the forbidden slots.
func (s *Spec) WithoutAbsent(c cluster.Config) cluster.Config {
	c = collections.CopyMap(c)
	maps.DeleteFunc(c, func(key, _ string) bool { return s.IsAbsent(key) })
	return c
}

// MayDeleteAbsent reports whether absent may cost a disk its data, counting the values that are not known yet.
func (s *Spec) MayDeleteAbsent() bool {
	deletes := s.Policy.DeleteRemovedDisks || s.Unknown.Covers("removedDisks")
	return deletes && (len(s.Absent) > 0 || s.Unknown.Covers(PathAbsent))
}

// AbsentDisksAtRisk lists the undeclared disks whose data goes or stays by a value that preview does not know.
func (s *State) AbsentDisksAtRisk() []string {
	if !s.Spec.MayDeleteAbsent() {
		return nil
	}
	live := s.Guest.Live
	return live.Keys(func(slot string) bool {
		_, declared := s.Spec.Devices[slot]
		undecided := s.Spec.Unknown.Covers(PathAbsent) || (s.Spec.IsAbsent(slot) && !s.Spec.Policy.DeleteRemovedDisks)
		return undecided && !declared && live.IsDisk(slot) && s.Guest.Owns(live.Volume(slot)) && !s.record.Borrows(slot)
	})
}

// wasRescued reports whether a disk that somebody had put in a forbidden slot has left it with no sign that we took it off.
// Whoever detached it may have done so to save it, so removedDisks does not apply to it.
func (s *State) wasRescued(slot string) bool {
	byUs := s.Written[slot] || slices.Contains(s.record.Pending, slot)
	return slices.Contains(s.record.Absent, slot) && !byUs
}

// RememberAbsent is called once the guest lacks all that is forbidden.
// A device that is declared in such a slot later is ours, and no longer the template's.
func (s *State) RememberAbsent() {
	if s.Spec.Unmanaged.Covers(PathAbsent) {
		return
	}
	s.record.Absent = s.Spec.Absent
	s.record.Baseline = s.Spec.WithoutAbsent(s.record.Baseline)
}

// KeepDetachedCopies lists as kept the template's disks that a killed create has taken out of forbidden slots.
// Only their order says which is which, so none of them is ever freed for that.
func (s *State) KeepDetachedCopies() {
	live, baseline := s.Guest.Live, s.record.Baseline
	slots := baseline.Keys(func(slot string) bool { return baseline.IsDisk(slot) && !live.Has(slot) })
	keys := live.Keys(func(key string) bool {
		_, isLeft := s.record.Left[live.Volume(key)]
		return cluster.IsUnused(key) && s.Guest.Owns(live.Volume(key)) && !isLeft
	})
	if len(keys) != len(slots) {
		return
	}
	for i, slot := range slots {
		if s.Spec.IsAbsent(slot) {
			s.record.Kept[slot] = Kept{Volume: live.Volume(keys[i]), Key: keys[i]}
		}
	}
}

// CheckAbsent refuses to take off the NICs of a guest that has nothing else to be known by.
func (s *State) CheckAbsent() (problems input.Problems) {
	after := *s.Guest
	after.Live, after.Pending = s.Spec.WithoutAbsent(after.Live), s.Spec.WithoutAbsent(after.Pending)
	if !s.Guest.Predicted && HasIdentity(s.Guest) && !HasIdentity(&after) {
		problems.Addf(PathAbsent, "only its MAC addresses tell %s from a later guest with its VMID. "+
			"Give it a UUID (Options > SMBIOS settings) before its last NIC goes", s.Guest)
	}
	return problems
}

// Slots lists the keys that a guest has, and [SlotHA] if it is under HA. A pending change counts as made,
// except somebody else's removal of a forbidden device, whose restart is still ours to see to.
func (s *State) Slots() []string {
	c := s.Guest.Effective()
	for _, slot := range s.Spec.Absent {
		if s.Guest.Live.Has(slot) && !slices.Contains(s.record.Pending, slot) {
			c[slot] = s.Guest.Live[slot]
		}
	}
	return slotsOf(c, s.isUnderHA())
}

// SlotsAfter is [State.Slots] after an update that leaves the guest with a config.
func (s *State) SlotsAfter(c cluster.Config) []string {
	_, applied := s.record.Applied[pathHA]
	leaves := s.Spec.IsAbsent(SlotHA) || (applied && !s.Spec.Unmanaged.Touches(pathHA))
	return slotsOf(c, s.Spec.HA != nil || (s.isUnderHA() && !leaves))
}

func (s *State) isUnderHA() bool { return s.HA != nil || s.Guest.HAManaged }

func slotsOf(c cluster.Config, underHA bool) []string {
	slots := c.Keys(c.Has)
	if underHA {
		slots = append(slots, SlotHA)
	}
	return input.SortSlots(slots)
}
