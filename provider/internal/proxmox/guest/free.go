package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// PathRemovedDisks is the input that says what becomes of a dropped disk's data.
const PathRemovedDisks = "removedDisks"

// A Destructive step goes through the gate, whose questions are also asked before the first write.
type Destructive interface {
	Destruction(*State) cluster.Destruction
}

// FreeVolume is the step that frees a volume of the guest's which nothing uses any more, and confirms that it is gone.
type FreeVolume[E Operation] struct {
	lifecycle.Loss
	Volume string
	// Loose is set if the volume may have been detached for some time.
	Loose bool
}

// Destruction implements [Destructive].
func (s FreeVolume[E]) Destruction(state *State) cluster.Destruction {
	d := state.Destruction(s.Loss, s.Volume)
	d.Loose = s.Loose
	return d
}

// Apply frees the volume.
func (s FreeVolume[E]) Apply(ctx context.Context, env E) error {
	j := env.Common()
	d := s.Destruction(j.State)
	var err error
	if key := j.Guest.Live.SlotOf(s.Volume); key != "" {
		// The next plan has this step again, to confirm that the volume is gone.
		j.record.ToFree = collections.With(j.record.ToFree, s.Volume)
		err = j.cluster.Gate.FreeInConfig(ctx, d, cluster.Config{key: ""}, nil)
		if err == nil {
			return nil
		}
	} else {
		err = j.cluster.Gate.FreeByName(ctx, d)
	}
	// What is only left over must not fail every later update.
	if kept, isKept := errors.AsType[*cluster.KeptError](err); isKept && s.AskedBy != PathRemovedDisks {
		lifecycle.Warnf(ctx, "%s stays, because %s", s.Volume, kept.Reason())
		err = nil
	}
	if err == nil || s.AskedBy == PathRemovedDisks {
		j.record.ToFree = collections.Without(j.record.ToFree, s.Volume)
		delete(j.record.Left, s.Volume)
	}
	return err
}

// DroppedData is the loss of a disk that the program has dropped.
func DroppedData(slot, volume string) lifecycle.Loss {
	return lifecycle.Loss{What: fmt.Sprintf("delete the data of %s (%s)", slot, volume), AskedBy: PathRemovedDisks}
}

// PathOfDisk names the input that decides on a slot's disk.
func (s *State) PathOfDisk(slot string) string {
	if s.Spec.IsAbsent(slot) {
		return PathAbsent
	}
	return cmp.Or(s.Spec.Devices[slot].Path, input.JoinPath("disks", slot))
}

// A LossPlanner adds to a plan what deleting data takes: its checks, its safety backup and its frees.
type LossPlanner[E Operation] struct {
	*State
	*lifecycle.Plan[E]
}

// RefuseIfInSnapshot refuses to delete the data of a dropped disk that a snapshot has.
func (p LossPlanner[E]) RefuseIfInSnapshot(slot, volume string) {
	if snapshot := cluster.SnapshotOf(p.Snapshots, volume); snapshot != "" {
		p.Problems.Addf(p.PathOfDisk(slot), "the data of %s cannot be deleted, "+
			"because snapshot %q uses it. Delete that snapshot first, or set removedDisks: keep", slot, snapshot)
	}
}

// Free frees a volume, unless it is in use again.
func (p LossPlanner[E]) Free(volume string, loss lifecycle.Loss, loose bool) {
	if !p.Guest.Attaches(volume) {
		p.Add(FreeVolume[E]{Loss: loss, Volume: volume, Loose: loose})
	}
}

// FreeDropped deletes the data of the dropped disks that have left their slots, if the program asks for that.
func (p LossPlanner[E]) FreeDropped() {
	for _, slot := range input.SortedKeys(p.record.Kept) {
		if kept := p.record.Kept[slot]; kept.Leaving && p.DeletesData(slot) {
			p.RefuseIfInSnapshot(slot, kept.Volume)
			p.planSafetyOfDetached(slot)
			p.Free(kept.Volume, DroppedData(slot, kept.Volume), !p.Written[slot])
		}
	}
}

// FreeUseless frees the volumes that a step of ours has made useless, and confirms that they are gone.
func (p LossPlanner[E]) FreeUseless() {
	for _, volume := range p.record.ToFree {
		// In a preview this is what an earlier update left, and 0.1.0 listed dropped disks here too.
		loss := lifecycle.Loss{What: "free " + volume, AskedBy: "the update that left it", Superseded: cluster.IsCloudInitVolume(volume)}
		if snapshot := cluster.SnapshotOf(p.Snapshots, volume); snapshot != "" && !cluster.IsCloudInitVolume(volume) {
			p.Notef("leave %s as it is, since snapshot %q uses it", volume, snapshot)
		} else {
			p.Free(volume, loss, false)
		}
	}
}

// slotsAtRisk lists the slots whose data goes or stays by an input which preview does not know.
func (s *State) slotsAtRisk() (slots []string) {
	choiceUnknown := s.Spec.Unknown.Covers(PathRemovedDisks)
	if !s.Spec.Policy.DeleteRemovedDisks && !choiceUnknown {
		return nil
	}
	slots = s.AbsentDisksAtRisk()
	for _, path := range input.SortedKeys(s.record.Applied) {
		slot := s.record.Applied[path]
		if !cluster.IsDrive(slot) || !s.Guest.Live.IsDisk(slot) || !s.Guest.Owns(s.Guest.Live.Volume(slot)) || s.record.Borrows(slot) {
			continue
		}
		mayYield := s.Spec.Unknown.Covers(path+".diskId") || s.Spec.Unknown.Covers(path+".volume") ||
			(s.Guest.Kind.IsContainer && s.Spec.Unknown.Covers(path+".hostPath"))
		if mayYield || (choiceUnknown && s.DropsDisk(slot)) {
			slots = collections.With(slots, slot)
		}
	}
	return slots
}

// WarnOfDataAtRisk tells a preview of those slots.
func (s *State) WarnOfDataAtRisk(ctx context.Context) {
	for _, slot := range s.slotsAtRisk() {
		lifecycle.Warnf(ctx, "the data of %s (%s) may be deleted, depending on a value that is not known until the update runs", slot, s.Guest.Live.Volume(slot))
	}
}

// HasAbsentDataToFree reports a disk that has left a forbidden slot since our update, as at a restart that it had to wait for.
func (s *State) HasAbsentDataToFree() bool {
	return slices.ContainsFunc(s.Spec.Absent, func(slot string) bool { return s.record.Kept[slot].Leaving && s.DeletesData(slot) })
}
