package qemu

import (
	"context"
	"errors"
	"fmt"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// readHolders reads the holders of the VM's Disks that are not simply in their places.
// The others are left unread, so that a holder on a node that is down holds nothing up.
func (j *job) readHolders(ctx context.Context) error {
	j.holders = map[string]*holder{}
	volumes := j.Guest.Volumes()
	rulesChanged := j.restartRules().hash(true) != j.record.RestartRules
	read := func(slot, id string) error {
		isMoving := j.LeftNode != "" || j.mayHaveLoan()
		inPlace := j.Guest.OwnerOf(volumes[slot]) == holderVMID(id) && !j.Guest.IsPending(slot) && !isMoving
		if j.holders[id] != nil || (inPlace && !rulesChanged) || j.cluster.Program.Previewed.FinishedDisks.Has(id) {
			return nil
		}
		h, err := j.driver.holders.readHolder(ctx, id)
		if err != nil {
			return err
		}
		if j.Guest.OwnerOf(volumes[slot]) != holderVMID(id) {
			j.driver.holders.checkVolume(ctx, h)
		}
		j.holders[id] = h
		return nil
	}
	for _, slot := range input.SortedKeys(j.record.Disks) {
		if err := read(slot, j.record.Disks[slot]); err != nil && !errors.Is(err, errNoDisk) {
			return err
		}
	}
	for _, slot := range j.spec.Disks() {
		if id := j.spec.Devices[slot].DiskID; id != "" {
			if err := read(slot, id); errors.Is(err, errNoDisk) {
				return input.Problems{{Path: j.spec.PathOf(slot, "") + ".diskId", Reason: err.Error()}}
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// mayHaveLoan reports the traces of a Disk's move that are left once the copy is back in its slot.
func (s *planInput) mayHaveLoan() bool {
	borrowed := func(key string) bool { return cluster.IsUnused(key) && !s.Guest.Owns(s.Guest.Live.Volume(key)) }
	return s.Guest.RestartTag != "" || len(s.Guest.Live.Keys(borrowed)) > 0
}

// planClaims comes before any write to the VM, so that a Disk which another VM keeps changes nothing.
func (p *planner) planClaims() {
	for _, slot := range p.spec.Disks() {
		h := p.holders[p.spec.Devices[slot].DiskID]
		if h == nil {
			continue
		}
		storage := cluster.StorageOf(h.volume())
		target, there := p.Inventory.Storages[p.Target][storage]
		travels := there && !target.Shared && h.Node != p.Target && p.Guest.Live.SlotOf(h.volume()) == ""
		switch format := cluster.FormatOf(h.volume()); {
		case travels && !target.Traits().CanStream(target.Traits(), format):
			p.Problems.Addf(p.spec.PathOf(slot, "")+".diskId", "the Disk is on node %s, and Proxmox cannot send a %s volume on storage %s (%s) to %s. "+
				"Move the Disk to a shared storage first, or use that node", h.Node, format, storage, target.Type, p.Target)
		case there || h.note.Loan != nil:
		case storage == "":
			p.Problems.Addf(p.spec.PathOf(slot, "")+".diskId", "the Disk has no volume, as after a delete that was cut short. "+
				"Run `pulumi refresh` in the stack that has it")
		default:
			p.Problems.Addf(p.spec.PathOf(slot, "")+".diskId", "the Disk is on storage %s, which node %s does not have. "+
				"Move the Disk, or use another node", storage, p.Target)
		}
		leftBehind := h.Node != p.Guest.Node && p.Guest.Node == p.Target && p.now.Has(slot)
		if !h.claimedBy(p.Guest) || h.note.Restart.hash(true) != p.restartRules().hash(true) {
			p.Add(claimDisk{h.id()})
		} else if leftBehind && p.Inventory.Nodes[h.Node].Online {
			p.Add(followVM{h.id()})
		}
	}
}

// awaitDisks waits, before a VM is made, for the Disks that it will claim.
func (j *job) awaitDisks(ctx context.Context) error {
	going := 0
	if j.Replaced != nil {
		going = j.Replaced.VMID
	}
	for _, id := range input.SortedKeys(j.holders) {
		if _, err := j.driver.holders.awaitFree(ctx, id, going, handoverPatience); err != nil {
			return err
		}
	}
	return nil
}

// claimDisk notes on a Disk's holder that this VM has it.
type claimDisk struct{ id string }

func (s claimDisk) String() string { return "claim Disk " + s.id }
func (claimDisk) Routine() bool    { return true }

func (s claimDisk) Apply(ctx context.Context, j *job) error {
	h, err := j.driver.holders.awaitFree(ctx, s.id, j.Guest.VMID, handoverPatience)
	if err != nil {
		return err
	}
	if h.note.Loan != nil && !h.claimedBy(j.Guest) {
		return j.driver.holders.closeLoan(ctx, s.id) // Its last user was destroyed in the middle of a move.
	}
	n := h.note
	n.User, n.UserUnknown = claimOf(j.Guest), false
	n.Restart = j.restartRules()
	return j.driver.holders.writeNote(ctx, h, n, nil)
}

// releaseDisk takes the VM's claim off a Disk that it has let go of.
type releaseDisk struct{ slot, id string }

func (s releaseDisk) String() string { return fmt.Sprintf("release Disk %s from %s", s.id, s.slot) }
func (releaseDisk) Routine() bool    { return true }

func (s releaseDisk) Apply(ctx context.Context, j *job) error {
	stillWanted := false
	for _, device := range j.spec.Devices {
		stillWanted = stillWanted || device.DiskID == s.id
	}
	if h := j.holders[s.id]; h != nil && h.claimedBy(j.Guest) && !stillWanted {
		use, err := j.cluster.Gate.UseBy(ctx, j.Guest, h.volume())
		if n := h.note; err == nil && use == "" {
			n.User, n.Restart = nil, nil
			err = j.driver.holders.writeNote(ctx, h, n, nil)
		} else if err == nil {
			lifecycle.Warnf(ctx, "Disk %s is still in use by %s, so no other VM can have it yet", s.id, use)
		}
		if err != nil {
			return err
		}
	}
	delete(j.record.Disks, s.slot)
	return nil
}

// followVM takes a Disk's holder to the VM's node.
type followVM struct{ id string }

func (s followVM) String() string { return "bring the holder of Disk " + s.id + " along" }
func (followVM) Routine() bool    { return true }

func (s followVM) Apply(ctx context.Context, j *job) error {
	_, err := j.bringDisk(ctx, s.id)
	return err
}

// bringDisk takes a Disk that the VM has claimed to its node, and returns its volume there.
func (j *job) bringDisk(ctx context.Context, id string) (string, error) {
	h, err := j.driver.holders.bringHolder(ctx, j.holders[id], j.Guest.Node)
	if err != nil {
		return "", err
	}
	if !h.claimedBy(j.Guest) {
		return "", lifecycle.Classify(lifecycle.Busy, fmt.Errorf("another VM has claimed Disk %s", id))
	}
	return h.volume(), nil
}
