package qemu

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A standalone Disk's volume belongs to a holder: a small, stopped, protected VM that lists it and keeps
// its VMID reserved. So the data outlives any VM that uses it, even one that is destroyed by hand.
// The holder's description ends in a note, which later releases must go on reading.
const (
	holderPreamble   = "This VM only holds the volume of a Pulumi Disk resource. Do not start, change or delete it."
	noteVersion      = 1
	holderNamePrefix = "disk-"
	holderMemory     = "16"
	// holderBoot is from a network that it lacks, so starting it by mistake writes nothing.
	holderBoot = "n"
)

// HolderTag is the tag of a VM that holds a Disk.
const HolderTag = "pulumi-disk"

// note is what a holder remembers, for every stack and every run.
type note struct {
	Version int `json:"version"`
	// Token is the part of the Disk's id that tells it from a later holder with the same VMID.
	Token string `json:"token"`
	// Slot is where the holder lists the volume.
	Slot string `json:"slot"`
	// User is the VM that has claimed the Disk. The server itself would run two VMs on one volume.
	User *claim `json:"user,omitempty"`
	// UserUnknown is set in a note that was put back by hand, so that it may have lost a claim.
	UserUnknown bool  `json:"userUnknown,omitempty"`
	Loan        *loan `json:"loan,omitempty"`
	// Restart says how the user is restarted. Pulumi updates a Disk before it shows us the VM that uses it.
	Restart *restartRules `json:"restart,omitempty"`
}

type claim struct {
	VMID int    `json:"vmid"`
	UUID string `json:"uuid"`
}

func claimOf(vm *cluster.Guest) *claim { return &claim{vm.VMID, vm.UUID()} }

func (n note) String() string {
	text, _ := json.Marshal(n) // It has nothing that could fail.
	return holderPreamble + "\n\n" + cluster.HolderNotePrefix + string(text)
}

// holder is a holder VM as it was read at one moment, with its note.
type holder struct {
	*cluster.Guest
	note note
	// volumeGone is set if the storage was asked, and no longer has the volume.
	volumeGone bool
}

var diskIDPattern = regexp.MustCompile(`^(\d{3,9})-([0-9a-f]{8})$`)

var errNoNote = errors.New("somebody has edited the notes of a Disk's holder")

var errNoDisk = errors.New("no longer exists")

// CheckDiskID fails unless id has the form of a Disk's id.
func CheckDiskID(id string) error {
	if !diskIDPattern.MatchString(id) {
		return fmt.Errorf("%q is not the id of a virt:proxmox:Disk, which looks like 105-1a2b3c4d. Use that resource's id, not its volume", id)
	}
	return nil
}

func holderVMID(diskID string) int {
	vmid, _, _ := strings.Cut(diskID, "-")
	n, _ := strconv.Atoi(vmid)
	return n
}

// withNoteRemedy gives the line that a holder must have, if err says that it lacks it.
func withNoteRemedy(err error, vm *cluster.Guest, id string) error {
	if !errors.Is(err, errNoNote) {
		return err
	}
	slot := cmp.Or(append(vm.Live.Keys(vm.Live.IsDisk), "scsi0")...)
	line := strings.TrimPrefix(note{Version: noteVersion, Token: tokenOf(id), Slot: slot, UserUnknown: true}.String(), holderPreamble+"\n\n")
	return fmt.Errorf("%w. If it holds Disk %s, add this to its notes as a line of its own: %s", err, id, line)
}

// looksLikeHolder also knows a holder that has lost its note, and one that could not be tagged.
func looksLikeHolder(vm *cluster.Guest) bool {
	madeLikeOne := strings.HasPrefix(vm.Live["name"], holderNamePrefix) && vm.Live["boot"] == holderBoot && vm.Live["memory"] == holderMemory
	return vm.IsHolder() || hasHolderTag(vm) || madeLikeOne
}

func hasHolderTag(vm *cluster.Guest) bool {
	return slices.Contains(api.SplitList(vm.Live["tags"]), HolderTag)
}

// planHolderTag tags a new holder. That is no part of its create, which a datacenter that restricts tags would refuse.
func (p *planner) planHolderTag() {
	if p.spec.Holder && !hasHolderTag(p.Guest) && !p.Written["tags"] {
		p.Add(tagHolder{})
	}
}

// tagHolder gives a holder its tag, if we may. The tag is for people, and nothing depends on it.
type tagHolder struct{}

func (tagHolder) String() string { return "tag the holder" }
func (tagHolder) Routine() bool  { return true }

func (tagHolder) Apply(ctx context.Context, j *job) error {
	err := j.cluster.VMs.Write(ctx, j.Guest, cluster.Config{"tags": j.Guest.Live["tags"] + ";" + HolderTag}, nil)
	if api.IsForbidden(err) {
		j.Written["tags"] = true
		return nil
	}
	return err
}

// outOfBackups returns the write that keeps a holder's slot out of its backups. It is empty if none is needed.
// A volume that a VM hands back comes with that VM's options (API2/Qemu.pm, move_vm_disk).
func (h *holder) outOfBackups(slot string) cluster.Config {
	values := cluster.Config{}
	if h.Live.Has(slot) && h.Live.Options(slot)["backup"] != "0" {
		values[slot] = h.Live[slot]
		values.Set(cluster.Location{Key: slot, Option: "backup"}, "0")
	}
	return values
}

func asHolder(vm *cluster.Guest) (*holder, error) {
	h := &holder{Guest: vm}
	if json.Unmarshal([]byte(vm.HolderNote()), &h.note) != nil {
		return nil, fmt.Errorf("%w: %s on %s lacks the line that begins %q", errNoNote, vm, vm.Node, cluster.HolderNotePrefix)
	}
	if h.note.Version > noteVersion {
		return nil, fmt.Errorf("%s was written by a newer pulumi-virt. Upgrade the provider", vm)
	}
	return h, nil
}

func (h *holder) id() string     { return fmt.Sprintf("%d-%s", h.VMID, h.note.Token) }
func (h *holder) volume() string { return h.Live.Volume(h.note.Slot) }

// held describes the Disk's volume to the gate.
func (h *holder) held() *cluster.HeldVolume {
	return &cluster.HeldVolume{Holder: h.VMID, Volume: h.volume()}
}

func (h *holder) claimedBy(vm *cluster.Guest) bool {
	return h.note.User != nil && *h.note.User == *claimOf(vm)
}

// holderClient reads and changes the holders of Disks. It remembers what this run has done to them, which the server does not show.
type holderClient struct {
	cluster *cluster.Cluster
	driver  *Driver
	// made holds the ids of the Disks that this run has made.
	made collections.Set[string]
	// lent has, by VMID, the ids of the Disks that this run has moved through a VM. movedFrom holds their former volumes.
	lent      collections.Table[int, []string]
	movedFrom collections.Set[string]
	// restarted holds the VMs that were started after a move, without a wait for the guest.
	restarted collections.Set[int]
	// stuck has the failure of each VM that did not shut down for a move.
	stuck collections.Table[int, error]
}

// readHolder finds a Disk by its id.
func (c *holderClient) readHolder(ctx context.Context, id string) (*holder, error) {
	inv, err := c.cluster.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	vm, err := c.cluster.VMs.Locate(ctx, inv.Guests[holderVMID(id)].Node, holderVMID(id))
	if errors.Is(err, cluster.ErrGone) || (err == nil && !looksLikeHolder(vm)) {
		return nil, fmt.Errorf("the Disk %s %w on this cluster. Run `pulumi refresh` in the stack that has it", id, errNoDisk)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the holder of Disk %s: %w", id, err)
	}
	h, err := asHolder(vm)
	if err == nil && h.id() != id {
		return nil, fmt.Errorf("the Disk %s %w: VM %d now holds another. Run `pulumi refresh` in the stack that has it", id, errNoDisk, vm.VMID)
	}
	return h, withNoteRemedy(err, vm, id)
}

// checkVolume notes whether a Disk has lost its volume, as it does in a move by hand. What cannot be asked is not gone.
func (c *holderClient) checkVolume(ctx context.Context, h *holder) {
	if h.note.Loan == nil && h.volume() != "" && !c.made.Has(h.id()) {
		left, err := c.cluster.ExistingVolumes(ctx, h.Node, h.VMID, []string{h.volume()})
		h.volumeGone = err == nil && len(left) == 0
	}
}

// noVolumeRemedy follows the news that a Disk's volume is gone.
const noVolumeRemedy = "If it was moved by hand through its VM, set onDiskCopy: adopt beside the diskId there, " +
	"and update that Vm first with `pulumi up --target`. If its data is lost, drop the Disk from the program"

// holderOf returns the holder of a volume that a VM uses, or nil if it is no Disk's.
func (c *holderClient) holderOf(ctx context.Context, user *cluster.Guest, volume string) (*holder, error) {
	if user.Owns(volume) || user.OwnerOf(volume) == 0 {
		return nil, nil
	}
	vm, err := c.cluster.VMs.Locate(ctx, user.Node, user.OwnerOf(volume))
	if errors.Is(err, cluster.ErrGone) || api.IsForbidden(err) || (err == nil && !vm.IsHolder()) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return asHolder(vm)
}

// writeNote changes a holder's note, unless anything has changed the holder since it was read.
func (c *holderClient) writeNote(ctx context.Context, h *holder, n note, also cluster.Config) error {
	values := collections.CopyMap(also)
	values["description"] = n.String()
	return c.writeHolder(ctx, h, values)
}

// writeHolder also takes back a free that a delete has left pending, as when its node went down. Any write would carry that out.
func (c *holderClient) writeHolder(ctx context.Context, h *holder, values cluster.Config) error {
	extra := api.Params{}
	removesVolume := func(key string) bool { return (cluster.IsDrive(key) || cluster.IsUnused(key)) && h.Pending[key] == "" }
	if removals := h.Pending.Keys(removesVolume); len(removals) > 0 {
		extra["revert"] = strings.Join(removals, ",")
	}
	return c.cluster.VMs.Write(ctx, h.Guest, values, extra)
}

// claimant returns the VM that has claimed a Disk, or nil if none has or that VM is gone.
func (c *holderClient) claimant(ctx context.Context, h *holder) (*cluster.Guest, error) {
	if h.note.User == nil {
		return nil, nil
	}
	vm, err := c.cluster.VMs.Locate(ctx, h.Node, h.note.User.VMID)
	if errors.Is(err, cluster.ErrGone) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading VM %d, which uses Disk %s: %w", h.note.User.VMID, h.id(), err)
	}
	// A UUID can be changed, so a VM that has the volume is its user whatever its UUID.
	if !h.claimedBy(vm) && vm.Live.SlotOf(h.volume()) == "" {
		return nil, nil
	}
	return vm, c.cluster.VMs.ReadStatus(ctx, vm)
}

const (
	// handoverPatience is how long we wait for another VM to let go of a Disk, as when one update passes it on.
	handoverPatience = 3 * time.Minute
	// claimPatience is how long a claim stands without the volume being attached.
	claimPatience = 45 * time.Second
)

// awaitFree returns a Disk's holder once no VM but the given one has or claims it.
func (c *holderClient) awaitFree(ctx context.Context, id string, vmid int, patience time.Duration) (h *holder, err error) {
	awaited := lifecycle.Awaited{
		What: "Disk " + id + " to be free", Timeout: patience, Every: 500 * time.Millisecond,
		Remedy: "Nothing was changed. Drop the Disk from that VM, or delete that snapshot, in an update of its own. " +
			"To replace the VM that has it, set the deleteBeforeReplace option",
	}
	idleSince := time.Now()
	err = lifecycle.Wait(ctx, awaited, func(ctx context.Context) (_ lifecycle.Seen, err error) {
		h, err = c.readHolder(ctx, id)
		if err != nil {
			return lifecycle.Seen{}, err
		}
		other, err := c.claimant(ctx, h)
		use := ""
		if err == nil && other != nil && other.VMID != vmid {
			use, err = c.cluster.Gate.UseBy(ctx, other, h.volume())
			if use == "" && h.note.Loan != nil {
				use = other.String() + " (in the middle of a move)"
			}
			if use != "" {
				idleSince = time.Now()
			} else if time.Since(idleSince) < claimPatience {
				use = other.String() + ", which is about to attach it or has just let go"
			}
		}
		if use != "" && err == nil {
			err = c.checkNoSwap(h, vmid)
		}
		if err == nil && use == "" && !c.made.Has(id) {
			var found cluster.Use
			found, err = c.cluster.Gate.FindUser(ctx, cluster.UserSearch{Volume: h.volume(), Node: h.Node, Except: []int{vmid, h.VMID}, EverySnapshot: true})
			use = found.How
		}
		return lifecycle.Seen{Done: use == "", State: "in use by " + use}, err
	})
	return h, err
}

// checkNoSwap fails if the VM that has a Disk is waiting for one of vmid's. Neither lets go before it has the other's.
func (c *holderClient) checkNoSwap(h *holder, vmid int) error {
	if other := h.note.User.VMID; c.cluster.InFlight.WaitsFor(other, vmid) {
		return fmt.Errorf("VM %d has Disk %s, and waits for a Disk of this VM. Two VMs cannot swap Disks in one update: "+
			"drop one from its VM in an update of its own", other, h.id())
	}
	return nil
}

// bringHolder migrates a holder, with its volume if that is local, and reads it again.
func (c *holderClient) bringHolder(ctx context.Context, h *holder, node string) (_ *holder, err error) {
	id := h.id()
	if h.IsBusy() {
		_, err = c.cluster.VMs.AwaitUnlocked(ctx, h.Guest)
		if err == nil {
			h, err = c.readHolder(ctx, id)
		}
	}
	if err != nil || h.Node == node {
		return h, err
	}
	lifecycle.Statusf(ctx, "bring Disk %s from %s to %s", id, h.Node, node)
	inv, err := c.cluster.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	step := migrate{from: h.Node, to: node}
	d := step.through(h.Guest, inv, "the node of the Disk's VM")
	d.JustMade = c.made.Has(id)
	if err := c.driver.relocate(ctx, d, step); err != nil {
		return nil, err
	}
	h, err = c.readHolder(ctx, id)
	if err == nil && h.Node != node {
		err = fmt.Errorf("the holder of Disk %s is still on %s. Look at its migration task", id, cmp.Or(h.Node, "its old node"))
	}
	return h, err
}
