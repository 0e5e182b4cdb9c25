package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// readHolders reads the holders of the VM's Disks that are not simply in their places.
// The others are left unread, so that a holder on a node that is down holds nothing up.
func (j *job) readHolders(ctx context.Context) error {
	j.holders = map[string]*holder{}
	ids := cloned(j.record.Disks)
	for slot, device := range j.spec.Devices {
		if device.DiskID != "" {
			ids[slot+" wanted"] = device.DiskID
		}
	}
	volumes := j.vm.Volumes()
	for _, key := range lifecycle.Slots(ids) {
		var slot string
		_, _ = fmt.Sscan(key, &slot)
		id := ids[key]
		if j.holders[id] != nil || (ownerOf(volumes[slot]) == holderVMID(id) && j.leftNode == "") {
			continue
		}
		h, err := j.readHolder(ctx, id)
		switch {
		case err == nil:
			j.holders[id] = h
		case errors.Is(err, errNoDisk) && key != slot:
			return lifecycle.Problems{{Path: j.spec.pathOf(slot, "") + ".diskId", Reason: err.Error()}}
		case !errors.Is(err, errNoDisk):
			return err
		}
	}
	return nil
}

// planClaims comes before any write to the VM, so that a Disk which another VM keeps changes nothing.
func (p *planner) planClaims() {
	for _, id := range lifecycle.Slots(p.holders) {
		if h := p.holders[id]; h.note.Loan != nil && h.claimedBy(p.vm) {
			p.Add(finishLoan{id})
			p.onLoan = true
		}
	}
	for _, slot := range p.spec.disks() {
		h := p.holders[p.spec.Devices[slot].DiskID]
		if h == nil {
			continue
		}
		storage := storageOf(h.volume())
		if _, there := p.layout.storages[p.target][storage]; !there {
			p.Problems.Addf(p.spec.pathOf(slot, "")+".diskId", "the Disk is on storage %s, which node %s does not have. "+
				"Move the Disk, or use another node", storage, p.target)
		}
		if !h.claimedBy(p.vm) {
			p.Add(claimDisk{h.id()})
		} else if h.Node != p.vm.Node && p.vm.Node == p.target && p.now.has(slot) && p.layout.nodes[h.Node].Online {
			p.Add(followVM{h.id()})
		}
	}
}

// awaitDisks waits, before a VM is made, for the Disks that it will claim.
func (j *job) awaitDisks(ctx context.Context) error {
	for _, id := range lifecycle.Slots(j.holders) {
		if _, err := j.awaitFree(ctx, id, 0, handoverPatience); err != nil {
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
	h, err := j.awaitFree(ctx, s.id, j.vm.VMID, handoverPatience)
	if err != nil {
		return err
	}
	if h.note.Loan != nil {
		return j.settleLoan(ctx, s.id, true) // Its last user was destroyed in the middle of a move.
	}
	n := h.note
	n.User = claimOf(j.vm)
	return j.writeNote(ctx, h, n, nil)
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
	if h := j.holders[s.id]; h != nil && h.claimedBy(j.vm) && !stillWanted {
		use, err := j.useBy(ctx, j.vm, h.volume())
		if n := h.note; err == nil && use == "" {
			n.User = nil
			err = j.writeNote(ctx, h, n, nil)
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
	h, err := j.bringHolder(ctx, j.holders[id], j.vm.Node)
	if err != nil {
		return "", err
	}
	if !h.claimedBy(j.vm) {
		return "", lifecycle.Classify(lifecycle.Busy, fmt.Errorf("another VM has claimed Disk %s", id))
	}
	return h.volume(), nil
}

// bringHolder migrates a holder, with its volume if that is local, and reads it again.
func (c *Cluster) bringHolder(ctx context.Context, h *holder, node string) (_ *holder, err error) {
	id := h.id()
	if h.busy() {
		if _, err = c.awaitUnlocked(ctx, h.VM); err == nil {
			h, err = c.readHolder(ctx, id)
		}
	}
	if err != nil || h.Node == node {
		return h, err
	}
	lifecycle.Statusf(ctx, "bring Disk %s from %s to %s", id, h.Node, node)
	if err := c.relocate(ctx, h.VM, migrate{to: node}); err != nil {
		return nil, err
	}
	if h, err = c.readHolder(ctx, id); err == nil && h.Node != node {
		err = fmt.Errorf("the holder of Disk %s is still on %s. Look at its migration task", id, cmp.Or(h.Node, "its old node"))
	}
	return h, err
}
