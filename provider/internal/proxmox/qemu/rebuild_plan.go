package qemu

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// maxNotesToRebuild leaves room in a VM's notes for our marks, which otherwise give way to the text.
const maxNotesToRebuild = 4096

// rebuildPlanner adds the steps of a rebuild to a VM's plan.
type rebuildPlanner struct {
	*planner
	note     rebuildNote
	stage    rebuildStage
	outdated map[string]originID
}

func (p *planner) rebuilder() *rebuildPlanner {
	r := &rebuildPlanner{planner: p}
	if !p.Guest.Predicted {
		r.note, r.stage = p.rebuildStage()
		r.outdated = p.outdatedDisks()
	}
	return r
}

// planCopies clears away what is left of an earlier rebuild, and makes the new disks. It comes before all that could take the VM down.
func (p *rebuildPlanner) planCopies() {
	p.planLeftovers()
	for slot := range p.disksThatMayBeRebuilt() {
		p.noteChanged(slot)
	}
	if p.stage != swapped {
		p.Problems = append(p.Problems, p.checkTemplateFits(p.outdated)...)
	}
	p.rebuilding = input.SortedKeys(p.outdated)
	if p.stage == swapped {
		p.rebuilding = append(p.rebuilding, input.SortedKeys(p.note.Disks)...)
	}
	if len(p.outdated) == 0 {
		return
	}
	p.checkMayRebuild()
	p.planOldData()
	switch {
	case p.stage == notRebuilding && p.rebuild.begun:
		p.Problems.Addf(pathRebuild, "somebody has changed the notes or the disks of %s during its rebuild. Run `pulumi up` again", p.Guest)
	case p.stage == notRebuilding && p.Restarted && p.runs:
		// It has just been restarted to undo an earlier rebuild, and has to get ready first.
	case p.stage == notRebuilding:
		p.note, p.stage = p.newRebuildNote(p.outdated), copying
		p.Add(writeRebuildNote{note: p.note, begins: true}, copyNewDisks{p.outdated, p.describeOrigins()})
	case p.stage == copying && !p.rebuild.hasCopies:
		p.Add(copyNewDisks{p.outdated, p.describeOrigins()})
	}
}

// planLeftovers ends a rebuild that needs no swap: one that is done, or that is not to go on.
func (p *rebuildPlanner) planLeftovers() {
	switch p.stage {
	case notRebuilding, swapped:
		return
	case copying:
		// Nothing shows that the copies of an earlier run are whole.
		if p.rebuild.begun && !p.rebuild.givenUp {
			return
		}
	case copied:
		if p.goesOn() && len(p.spareVolumes(p.note)) == len(p.note.Disks) && (p.rebuild.begun || p.Target == p.Guest.Node) {
			return
		}
	case rebuilt, derailed:
	}
	if p.stage == copying && !p.rebuild.stagingGone {
		p.Add(dropStagingVM{})
	}
	p.planSpareVolumes()
	drivePlanner{p.planner}.losses().FreeUseless()
	p.Add(commonStep(guest.ClearMark{Kind: cluster.MarkRebuild}))
	p.stage = notRebuilding
}

func (p *rebuildPlanner) planSpareVolumes() {
	spare := p.spareVolumes(p.note)
	for _, slot := range input.SortedKeys(spare) {
		volume, origin := spare[slot], p.note.Disks[slot].Origin
		snapshot := cluster.SnapshotOf(p.Snapshots, volume)
		switch {
		case slices.Contains(p.rebuild.settled, volume):
		case p.stage == derailed:
			p.Add(leaveSpare{volume, fmt.Sprintf("%s has changed since its rebuild was cut short", p.Guest)})
		case snapshot != "":
			p.Add(leaveSpare{volume, fmt.Sprintf("snapshot %q uses it", snapshot)})
		case p.stage == rebuilt:
			p.Add(freeSpare{freeVolume{Loss: replacedData(slot, volume, origin), Volume: volume}})
		default:
			p.Add(freeSpare{freeVolume{Loss: abandonedCopy(slot, volume), Volume: volume}})
		}
	}
}

func askedBy(slot string, origin originID) string {
	if origin.isClone() {
		return pathClone
	}
	return imagePath(slot)
}

// replacedData is the loss of a disk that a rebuild has taken out.
func replacedData(slot, volume string, origin originID) lifecycle.Loss {
	return lifecycle.Loss{What: fmt.Sprintf("delete the data of %s (%s), which is rebuilt", slot, volume), AskedBy: askedBy(slot, origin)}
}

// abandonedCopy is the loss of a new disk that does not stay.
func abandonedCopy(slot, volume string) lifecycle.Loss {
	return lifecycle.Loss{What: fmt.Sprintf("delete the new %s (%s) of a rebuild that was not finished", slot, volume), AskedBy: pathRebuild}
}

// goesOn reports whether the program still wants the disks that the note has.
func (p *rebuildPlanner) goesOn() bool {
	for slot, disk := range p.note.Disks {
		declared := imageID(p.spec.Devices[slot].Image)
		if disk.Origin.isClone() && declared == "" {
			declared = cloneID(p.spec.Clone)
		}
		isAsDeclared := declared == disk.Origin || p.spec.Unknown.Touches(askedBy(slot, disk.Origin))
		if !isAsDeclared || (p.stage == copied && p.outdated[slot] != disk.Origin) {
			return false
		}
	}
	return !p.rebuild.givenUp && (p.stage == swapped || len(p.outdated) == len(p.note.Disks))
}

// checkMayRebuild refuses a rebuild whose old disks could not be taken out and freed.
func (p *rebuildPlanner) checkMayRebuild() {
	vm := p.Guest
	switch {
	case vm.IsTemplate() || p.spec.WantsTemplate():
		p.Problems.Addf(pathRebuild, "a template cannot be rebuilt. Make a new one, with the replaceOnChanges option or `--replace`")
	case p.now.IsOn("protection") && p.want.IsOn("protection"):
		p.Problems.Addf("protection", "%s cannot be rebuilt while it is protected. Set protection: false", vm)
	case max(len(p.want["description"]), len(p.now["description"])) > maxNotesToRebuild:
		p.Problems.Addf("description", "a rebuild keeps its progress in the VM's notes, and needs room there. Shorten them to %d bytes first", maxNotesToRebuild)
	}
	for _, slot := range input.SortedKeys(p.outdated) {
		if snapshot := cluster.SnapshotOf(p.Snapshots, vm.Live.Volume(slot)); snapshot != "" && p.stage != swapped {
			p.Problems.Addf(askedBy(slot, p.outdated[slot]), "%s cannot be rebuilt, because snapshot %q uses it. Delete that snapshot first", slot, snapshot)
		}
	}
}

// planOldData plans the loss of the old disks, which has to wait until the new system is ready.
func (p *rebuildPlanner) planOldData() {
	for _, slot := range input.SortedKeys(p.outdated) {
		volume := p.Guest.Live.Volume(slot)
		if disk, noted := p.note.Disks[slot]; noted && p.stage == swapped {
			volume = disk.Old
		} else {
			p.losses().BackUpFirst(slot)
		}
		p.noteChanged(slot)
		p.onceReady = append(p.onceReady, freeVolume{Loss: replacedData(slot, volume, p.outdated[slot]), Volume: volume})
	}
	if p.spec.Policy.Waits() && !p.Guest.IsRunning() && p.WantedPower() == lifecycle.Running {
		p.onceReady = append(p.onceReady, lifecycle.Action[*job]{Disrupts: true, What: "if the new system is not ready, restart with the old disks"})
	}
	if p.spec.Policy.Waits() {
		p.Warnf("first-boot setup runs again, SSH host keys included. If the new system is not ready within waitTimeout, the old disks go back")
	} else {
		p.Warnf("first-boot setup runs again, SSH host keys included. Set waitFor to get the old disks back if the new system does not come up")
	}
}

// describeOrigins says what each disk is made from.
func (p *rebuildPlanner) describeOrigins() string {
	var parts []string
	for _, slot := range input.SortedKeys(p.outdated) {
		from := p.spec.Devices[slot].Image
		if p.outdated[slot].isClone() {
			from = "the new template"
			if p.rebuild.template != nil {
				from = p.rebuild.template.String()
			}
		}
		parts = append(parts, slot+" from "+from)
	}
	return strings.Join(parts, ", ")
}

// planSwap gives the VM its new volumes, once it is on their node, and has them swapped while it is down.
func (p *rebuildPlanner) planSwap() {
	switch p.stage {
	case copying:
		for _, slot := range input.SortedKeys(p.note.Disks) {
			if key := p.note.Disks[slot].Key; !p.Guest.Live.Has(key) {
				p.Add(handOverNewDisk{slot, key})
			}
		}
		if !p.rebuild.stagingGone {
			p.Add(dropStagingVM{})
		}
		p.note = p.note.withVolumes(p.Guest)
		p.Add(writeRebuildNote{note: p.note})
		p.swapOffline(swapDisks{note: p.note, slots: input.SortedKeys(p.note.Disks)})
	case copied:
		p.swapOffline(swapDisks{note: p.note, slots: input.SortedKeys(p.note.Disks)})
	case swapped:
		p.planSwapped()
	case notRebuilding, rebuilt, derailed:
	}
}

// planSwapped deals with a VM whose new disks are in their slots. It goes back if the program no longer wants them, or if only some are there.
func (p *rebuildPlanner) planSwapped() {
	old, fresh := p.note.slotsByAge(p.Guest)
	goesOn := p.goesOn() && len(old) == 0
	if goesOn && !p.rebuild.begun && p.spec.Policy.Waits() {
		p.onceReady = append(p.onceReady, lifecycle.Action[*job]{Disrupts: true, What: "go on with the rebuild that an earlier run has begun. " +
			"If the new system is not ready, restart with the old disks, and delete the new ones with what was written to them"})
	}
	for _, slot := range fresh {
		disk := p.note.Disks[slot]
		p.noteChanged(slot)
		if !goesOn {
			p.losses().BackUpFirst(slot)
			p.onceReady = append(p.onceReady, freeVolume{Loss: abandonedCopy(slot, disk.New), Volume: disk.New})
		} else if _, planned := p.outdated[slot]; !planned {
			p.onceReady = append(p.onceReady, freeVolume{Loss: replacedData(slot, disk.Old, disk.Origin), Volume: disk.Old})
		}
	}
	if !goesOn {
		p.swapOffline(swapDisks{note: p.note, slots: fresh, back: true})
	}
}

func (p *rebuildPlanner) swapOffline(step swapDisks) {
	p.addOffline(step.slots[0], step)
	for _, slot := range step.slots[1:] {
		p.addOffline(slot)
	}
}

// swapDisks puts the new volumes of a stopped VM in their slots, or the old ones back. The server lists the others as unused.
type swapDisks struct {
	note  rebuildNote
	slots []string
	back  bool
}

func (s swapDisks) String() string {
	if s.back {
		return "put the old " + strings.Join(s.slots, ", ") + " back"
	}
	return "swap " + strings.Join(s.slots, ", ") + " for the new"
}

// Destruction lets preflight refuse a rebuild whose old disks another guest uses.
func (s swapDisks) Destruction(state *guest.State) cluster.Destruction {
	d := state.Destruction(lifecycle.Loss{What: s.String(), AskedBy: pathRebuild})
	for _, slot := range s.slots {
		d.Volumes = append(d.Volumes, state.Guest.Live.Volume(slot))
	}
	return d
}

func (s swapDisks) Apply(ctx context.Context, j *job) error {
	values := cluster.Config{}
	for _, slot := range s.slots {
		volume := s.note.Disks[slot].New
		if s.back {
			volume = s.note.Disks[slot].Old
		}
		// The server reads the size from the storage.
		values[slot] = guest.WithVolumeOf(cluster.Config{slot: volume}, slot, j.Guest.Effective()[slot])
	}
	return j.cluster.VMs.Write(ctx, j.Guest, values, nil)
}

// freeSpare frees a volume that a rebuild has no more use for.
type freeSpare struct{ freeVolume }

func (s freeSpare) Apply(ctx context.Context, j *job) error {
	err := s.freeVolume.Apply(ctx, j)
	if err == nil {
		j.rebuild.settled = append(j.rebuild.settled, s.Volume)
	}
	return err
}

// leaveSpare names a volume of a rebuild that cannot be freed safely.
type leaveSpare struct{ volume, reason string }

func (s leaveSpare) String() string {
	return fmt.Sprintf("leave %s as an unused disk, since %s. It goes with the VM, unless you remove it", s.volume, s.reason)
}

func (leaveSpare) Disruptive() bool { return true }

func (s leaveSpare) Apply(ctx context.Context, j *job) error {
	lifecycle.Warnf(ctx, "%s", s)
	j.rebuild.settled = append(j.rebuild.settled, s.volume)
	return nil
}

// noteImageNotRead explains a changed image that causes no rebuild.
func (p *planner) noteImageNotRead(slot string) {
	switch id, known := p.realOrigin(slot); {
	case !known && p.spec.Devices[slot].Image != "": // See tellOfFirstOrigins.
	case p.spec.Unknown.Covers(imagePath(slot)) && p.spec.Rebuild, id != "" && id == imageID(p.spec.Devices[slot].Image):
	case id == "" || p.spec.Devices[slot].Image == "":
		p.Notef("leave %s as it is: an image is read only when its disk is created, and only a disk that came from one is rebuilt", slot)
	default:
		p.Notef("leave %s as it is: an image is read only when its disk is created. To get a fresh copy, set rebuild: auto", slot)
	}
}
