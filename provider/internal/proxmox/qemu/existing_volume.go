package qemu

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// An existing volume is one that a program names and does not own, such as a LUN. It is only ever attached and detached.
// It has no holder to note a claim on, so a search of the cluster is what keeps two VMs off it.

// volumePath names the input that declares a slot's existing volume.
func (s *planInput) volumePath(slot string) string { return input.JoinPath("disks", slot, "volume") }

// volumesToAttach lists the slots that do not have their declared volume yet.
// One that comes from another slot counts, so that it is checked before it is detached there.
func (s *planInput) volumesToAttach() []string {
	return slices.DeleteFunc(s.spec.Disks(), func(slot string) bool {
		volume := s.spec.Devices[slot].Volume
		return volume == "" || cluster.SameVolume(s.Guest.Live.Volume(slot), volume) || cluster.SameVolume(s.Guest.Pending.Volume(slot), volume)
	})
}

// IsExistingVolume reports whether a drive's file is a volume that would outlive the VM.
func IsExistingVolume(vm *cluster.Guest, file string) bool {
	return cluster.StorageOf(file) != "" && !vm.Owns(file)
}

// trackExistingVolumes notes the declared volumes that are in their slots, and forgets the slots that have been given to something else.
func (s *planInput) trackExistingVolumes() {
	for slot := range s.record.Existing {
		device, declared := s.spec.Devices[slot]
		wantsOwn := declared && device.IsOwnDisk() && !s.spec.Unmanaged.Covers(s.volumePath(slot))
		isEmpty := !s.Guest.Live.IsDisk(slot) && !s.Guest.Pending.IsDisk(slot)
		if isEmpty || s.record.Disks[slot] != "" || (s.holdsOwn(slot) && (wantsOwn || s.hasFormerVolume(slot))) {
			delete(s.record.Existing, slot)
		}
	}
	for slot, volume := range s.existingFound {
		if cluster.SameVolume(s.Guest.Live.Volume(slot), volume) {
			s.record.Existing[slot] = volume // Its removal may have been taken back.
		}
	}
	for slot, device := range s.spec.Devices {
		if volume := s.Guest.Effective().Volume(slot); IsExistingVolume(s.Guest, volume) && cluster.SameVolume(volume, device.Volume) {
			s.record.Existing[slot] = device.Volume
		}
	}
}

// hasFormerVolume reports whether a slot has the volume that it had before a restart which is not over yet.
func (s *planInput) hasFormerVolume(slot string) bool {
	volume := s.Guest.Live.Volume(slot)
	return cluster.SameVolume(s.Fallback.Volume(slot), volume) || cluster.SameVolume(s.MarkedFallback().Volume(slot), volume)
}

// importExistingVolumes notes the volumes of an imported VM that are neither its own nor a Disk's.
func (s *planInput) importExistingVolumes() {
	live := s.Guest.Live
	for _, slot := range live.Keys(live.IsDisk) {
		if IsExistingVolume(s.Guest, live.Volume(slot)) && !cluster.IsFirmware(slot) && s.record.Disks[slot] == "" {
			s.record.Existing[slot] = live.Volume(slot)
		}
	}
}

func (s *planInput) holdsOwn(slot string) bool {
	return s.Guest.Live.IsDisk(slot) && s.Guest.Owns(s.Guest.Live.Volume(slot))
}

// copiesOfVolumes lists the slots that hold a volume of the VM's own where an existing one was.
func (s *planInput) copiesOfVolumes() []string {
	return slices.DeleteFunc(input.SortedKeys(s.record.Existing), func(slot string) bool { return !s.holdsOwn(slot) })
}

func (s *planInput) describeCopyOfVolume(slot string) string {
	return fmt.Sprintf("%s of %s no longer holds %s but %s, a volume of the VM's own, as after a restore or a move by hand. Nothing was deleted. "+
		"To keep that as a disk that goes with the VM, declare its storage in place of volume, and run `pulumi up`. To go back, detach %[1]s in the web interface",
		slot, s.Guest, s.record.Existing[slot], s.Guest.Live.Volume(slot))
}

// planVolumeWaits comes before any write to the VM, so that a volume which another VM keeps changes nothing.
func (p *planner) planVolumeWaits() {
	for _, slot := range p.spec.Disks() {
		if volume := p.spec.Devices[slot].Volume; volume != "" && p.Guest.Owns(volume) {
			p.Problems.Addf(p.volumePath(slot), "%s", goesWithVM(volume, p.Guest.VMID))
		}
	}
	for _, slot := range p.volumesToAttach() {
		if volume := p.spec.Devices[slot].Volume; !slices.Contains(p.freeVolumes, volume) {
			p.Add(awaitVolume{slot: slot, volume: volume})
		}
	}
}

func goesWithVM(volume string, vmid int) string {
	return fmt.Sprintf("%s belongs to VMID %d, so Proxmox would free it with that VM. For data that outlives the VM, "+
		"copy it into a virt:proxmox:Disk with image", volume, vmid)
}

// yieldsToVolume reports whether what a slot holds must leave it for the declared volume.
func (p drivePlanner) yieldsToVolume(slot string) bool {
	current := p.now.Volume(slot)
	switch {
	case p.Guest.Predicted, cluster.SameVolume(current, p.spec.Devices[slot].Volume):
		return false
	case p.Guest.Owns(current):
		return p.record.Existing[slot] == "" && p.DropsDisk(slot)
	}
	return p.DropsDisk(slot) || p.record.Disks[slot] != "" || cluster.SameVolume(current, p.record.Existing[slot])
}

// checkHoldsVolume refuses a slot that is declared for an existing volume and has another.
func (p drivePlanner) checkHoldsVolume(slot string) {
	switch current, device := p.now.Volume(slot), p.spec.Devices[slot]; {
	case cluster.SameVolume(current, device.Volume), p.spec.Unmanaged.Covers(p.volumePath(slot)):
	case slices.Contains(p.copiesOfVolumes(), slot):
		p.Problems.Addf(device.Path, "%s", p.describeCopyOfVolume(slot))
	default:
		p.refuseTakenSlot(slot, device)
	}
}

// existingVolumes checks that the volumes to attach are on the target, and that none goes when a guest of ours does.
func (c *checker) existingVolumes(ctx context.Context) {
	for _, slot := range c.volumesToAttach() {
		path, id := c.volumePath(slot), c.spec.Devices[slot].Volume
		if !c.storages.Storage(ctx, path, c.Target, cluster.StorageOf(id), "images", 0) {
			continue
		}
		listed, err := c.cluster.Files(ctx, c.Target, cluster.StorageOf(id), "images")
		if err != nil {
			c.common.Err = err
			return
		}
		if i := slices.IndexFunc(listed, func(v cluster.Volume) bool { return cluster.SameVolume(v.ID, id) }); i >= 0 {
			c.ownerOfVolume(ctx, path, listed[i])
			continue
		}
		c.missing.Addf(path, "node %s does not list %s. `pvesm list %s` shows the volumes there; to see one that is not the VM's own, "+
			"we may need Datastore.Allocate on that storage", c.Target, id, cluster.StorageOf(id))
	}
}

func (c *checker) ownerOfVolume(ctx context.Context, path string, volume cluster.Volume) {
	owner, isTaken := c.Inventory.Guests[volume.VMID]
	isReplaced := c.Replaced != nil && c.Replaced.VMID == volume.VMID
	switch {
	case volume.VMID == 0, c.Guest.Owns(volume.ID): // The plan has refused the latter.
	case volume.VMID == c.Guest.VMID, isReplaced, c.spec.Replaces != nil && cluster.HasVolume(c.spec.Replaces.Volumes, volume.ID):
		c.problems.Addf(path, "%s", goesWithVM(volume.ID, volume.VMID))
	case owner.Container:
		c.problems.Addf(path, "%s belongs to container %d, which may have it mounted. Name another volume", volume.ID, volume.VMID)
	case isTaken:
		vm, err := c.cluster.VMs.Locate(ctx, owner.Node, volume.VMID)
		if err == nil && looksLikeHolder(vm) {
			c.problems.Addf(path, "%s is the volume of a virt:proxmox:Disk. Attach it with diskId, which follows its moves", volume.ID)
		} else if err != nil && !errors.Is(err, cluster.ErrGone) {
			c.common.Err = err
		}
	}
}

// claimVolume fails if another Vm of this run is to attach a slot's volume too. Neither's search would find the other.
func (j *job) claimVolume(slot string) error {
	volume := j.spec.Devices[slot].Volume
	if first := j.firstClaimant(volume); first != j.spec.Owner {
		return input.Problems{{Path: j.volumePath(slot), Reason: fmt.Sprintf("%s is also declared by %s. Two VMs would ruin its data: drop it from one", volume, first)}}
	}
	return nil
}

// firstClaimant claims a volume for this run, and returns the URN of the Vm that did so first.
func (j *job) firstClaimant(volume string) string {
	key := cluster.VolumeKey(volume)
	if !j.Inventory.SharesFiles(cluster.StorageOf(volume)) {
		key = j.Target + "/" + key
	}
	return j.cluster.Program.VolumeClaims.SetIfNew(key, j.spec.Owner)
}

// otherUse says what keeps the VM from attaching a volume, or returns "". A VM that it replaces does not count.
func (j *job) otherUse(ctx context.Context, volume string) (string, error) {
	search := cluster.UserSearch{Volume: volume, Node: j.Target, EverySnapshot: true}
	if !j.Guest.Predicted {
		search.Except = append(search.Except, j.Guest.VMID)
	}
	if j.Replaced != nil {
		search.Except = append(search.Except, j.Replaced.VMID)
	}
	found, err := j.cluster.Gate.FindUser(ctx, search)
	switch {
	case found.User != nil:
		return "in use by " + found.How, err
	case len(found.Unasked) > 0:
		return "", fmt.Errorf("%s was not attached, because node %s does not answer, and a guest there may use it. "+
			"Bring that node back, or remove it from the cluster, first", volume, strings.Join(found.Unasked, " and node "))
	}
	return "", api.BusyIfMigrated(err)
}

// previewVolumes tells of the volumes that another VM has. The same run may yet take them off it.
func (j *job) previewVolumes(ctx context.Context) error {
	for _, slot := range j.volumesToAttach() {
		if err := j.claimVolume(slot); err != nil {
			return err
		}
		volume := j.spec.Devices[slot].Volume
		use, err := j.otherUse(ctx, volume)
		if err != nil {
			return err
		}
		if use != "" {
			lifecycle.Warnf(ctx, "%s: %s is %s. Unless that VM lets go of it, the update will stop before any change", j.volumePath(slot), volume, use)
		}
	}
	return nil
}

// awaitVolumes waits, before a VM is made, for the volumes that it will attach.
func (j *job) awaitVolumes(ctx context.Context) error {
	for _, slot := range j.volumesToAttach() {
		if err := (awaitVolume{slot: slot, volume: j.spec.Devices[slot].Volume}).Apply(ctx, j); err != nil {
			return err
		}
	}
	return nil
}

// awaitVolume waits until no other VM has a volume attached, pending or in a snapshot.
type awaitVolume struct{ slot, volume string }

func (s awaitVolume) String() string { return "see that no other VM uses " + s.volume }
func (awaitVolume) Routine() bool    { return true }

func (s awaitVolume) Apply(ctx context.Context, j *job) error {
	if err := j.claimVolume(s.slot); err != nil {
		return err
	}
	awaited := lifecycle.Awaited{What: s.volume + " to be free", Timeout: handoverPatience, Every: 500 * time.Millisecond,
		Remedy: "Nothing was changed. Drop the volume from that VM, or delete that snapshot, in an update of its own. " +
			"To replace the VM that has it, set the deleteBeforeReplace option",
	}
	err := lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		use, err := j.otherUse(ctx, s.volume)
		return lifecycle.Seen{Done: use == "" && err == nil, State: use}, err
	})
	if err == nil {
		j.freeVolumes = append(j.freeVolumes, s.volume)
	}
	return err
}
