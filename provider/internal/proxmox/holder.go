package proxmox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// A standalone Disk's volume belongs to a holder: a small, stopped, protected VM that lists it and keeps
// its VMID reserved. So the data outlives any VM that uses it, even one that is destroyed by hand.
// The holder's description ends in a note, which later releases must go on reading.
const (
	holderPreamble = "This VM only holds the volume of a Pulumi Disk resource. Do not start, change or delete it."
	notePrefix     = "pulumi-virt: disk "
	noteVersion    = 1
	holderTag      = "pulumi-disk"
)

// note is what a holder remembers, for every stack and every run.
type note struct {
	Version int `json:"version"`
	// Token is the part of the Disk's id that tells it from a later holder with the same VMID.
	Token string `json:"token"`
	// Slot is where the holder lists the volume.
	Slot string `json:"slot"`
	// User is the VM that has claimed the Disk. The server itself would run two VMs on one volume.
	User *claim `json:"user,omitempty"`
	Loan *loan  `json:"loan,omitempty"`
}

type claim struct {
	VMID int    `json:"vmid"`
	UUID string `json:"uuid"`
}

func claimOf(vm *VM) *claim { return &claim{vm.VMID, vm.uuid()} }

func (n note) String() string {
	text, _ := json.Marshal(n) // It has nothing that could fail.
	return holderPreamble + "\n\n" + notePrefix + string(text)
}

// holder is one look at a holder VM.
type holder struct {
	*VM
	note note
}

var (
	diskIDPattern = regexp.MustCompile(`^(\d{3,9})-([0-9a-f]{8})$`)
	noteLine      = regexp.MustCompile(`(?m)^` + notePrefix + `(\{.*\})\s*$`)
)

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

func isHolder(vm *VM) bool { return noteLine.MatchString(vm.Live["description"]) }

func asHolder(vm *VM) (*holder, error) {
	h := &holder{VM: vm}
	m := noteLine.FindStringSubmatch(vm.Live["description"])
	if m == nil || json.Unmarshal([]byte(m[1]), &h.note) != nil {
		return nil, fmt.Errorf("%s is not the holder of a Disk: its notes lack the line that begins %q. "+
			"If somebody edited them, put that line back", vm, notePrefix)
	}
	if h.note.Version > noteVersion {
		return nil, fmt.Errorf("%s was written by a newer pulumi-virt. Upgrade the provider", vm)
	}
	return h, nil
}

func (h *holder) id() string     { return fmt.Sprintf("%d-%s", h.VMID, h.note.Token) }
func (h *holder) volume() string { return h.Live.volume(h.note.Slot) }

func (h *holder) claimedBy(vm *VM) bool { return h.note.User != nil && *h.note.User == *claimOf(vm) }

var errNoDisk = errors.New("no longer exists")

// readHolder finds a Disk by its id.
func (c *Cluster) readHolder(ctx context.Context, id string) (*holder, error) {
	site, err := c.site(ctx)
	if err != nil {
		return nil, err
	}
	vm, err := c.locate(ctx, site.guests[holderVMID(id)].Node, holderVMID(id))
	if errors.Is(err, errGone) || (err == nil && !isHolder(vm)) {
		return nil, fmt.Errorf("the Disk %s %w on this cluster. Run `pulumi refresh` in the stack that has it", id, errNoDisk)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the holder of Disk %s: %w", id, err)
	}
	h, err := asHolder(vm)
	if err == nil && h.id() != id {
		return nil, fmt.Errorf("the Disk %s %w: VM %d now holds another", id, errNoDisk, vm.VMID)
	}
	return h, err
}

// holderOf returns the holder of a volume that a VM uses, or nil if it is no Disk's.
func (c *Cluster) holderOf(ctx context.Context, user *VM, volume string) (*holder, error) {
	if user.owns(volume) || ownerOf(volume) == 0 {
		return nil, nil
	}
	vm, err := c.locate(ctx, user.Node, ownerOf(volume))
	if errors.Is(err, errGone) || forbidden(err) || (err == nil && !isHolder(vm)) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return asHolder(vm)
}

// writeNote changes a holder's note, unless anything has changed the holder since it was read.
func (c *Cluster) writeNote(ctx context.Context, h *holder, n note, also Config) error {
	values := cloned(also)
	values["description"] = n.String()
	return c.write(ctx, h.VM, values, nil)
}

// claimant returns the VM that has claimed a Disk, or nil if none has or that VM is gone.
func (c *Cluster) claimant(ctx context.Context, h *holder) (*VM, error) {
	if h.note.User == nil {
		return nil, nil
	}
	vm, err := c.locate(ctx, h.Node, h.note.User.VMID)
	if errors.Is(err, errGone) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading VM %d, which uses Disk %s: %w", h.note.User.VMID, h.id(), err)
	}
	// A UUID can be changed, so a VM that has the volume is its user whatever its UUID.
	if !h.claimedBy(vm) && vm.Live.slotOf(h.volume()) == "" {
		return nil, nil
	}
	return vm, c.readStatus(ctx, vm)
}

// useBy says how a VM uses a volume, or returns "". A rollback or a restart would attach
// one that is only in a snapshot or a pending change, so those count too.
func (c *Cluster) useBy(ctx context.Context, vm *VM, volume string) (string, error) {
	if key := vm.Live.slotOf(volume); key != "" && !isUnused(key) {
		return fmt.Sprintf("%s on %s (as %s)", vm, vm.Node, key), nil
	}
	if key := vm.Pending.slotOf(volume); key != "" {
		return fmt.Sprintf("%s on %s (pending, as %s)", vm, vm.Node, key), nil
	}
	snapshots, err := c.snapshotVolumes(ctx, vm)
	if name := snapshotOf(snapshots, volume); name != "" {
		return fmt.Sprintf("%s on %s (in its snapshot %q)", vm, vm.Node, name), nil
	}
	return "", err
}

// userOf looks through all VMs but one for a user of a volume on a node, since one attached by hand leaves no claim.
// The search is shared if it began after since, and what it finds is confirmed.
func (c *Cluster) userOf(ctx context.Context, volume, node string, except int, since time.Time) (string, error) {
	vm, use, err := c.findUser(ctx, volume, node, except, since)
	if vm == nil {
		return "", err
	}
	return use, err
}

func (c *Cluster) findUser(ctx context.Context, volume, node string, except int, since time.Time) (*VM, string, error) {
	vms, err := c.configs.Since(ctx, "", since, c.readAllVMs)
	if err != nil {
		return nil, "", err
	}
	site, err := c.site(ctx)
	if err != nil {
		return nil, "", err
	}
	for _, vm := range vms {
		// On another node, the same name on a local storage is another volume.
		reaches := vm.Node == node || site.storages[node][storageOf(volume)].Shared
		if vm.VMID == except || vm.VMID == ownerOf(volume) || !reaches ||
			(vm.Live.slotOf(volume) == "" && vm.Pending.slotOf(volume) == "" && snapshotOf(vm.snapshots, volume) == "") {
			continue
		}
		now, err := c.locate(ctx, vm.Node, vm.VMID)
		if errors.Is(err, errGone) {
			continue
		}
		use := ""
		if err == nil {
			use, err = c.useBy(ctx, now, volume)
		}
		if use != "" || err != nil {
			return now, use, err
		}
	}
	return nil, "", nil
}

// readAllVMs reads the config and snapshots of every VM that we may see on a node that is up.
func (c *Cluster) readAllVMs(ctx context.Context) (vms []*VM, err error) {
	site, err := c.siteSince(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(requestsPerNode * max(1, len(site.nodes)))
	for _, guest := range site.guests {
		if guest.Container || !site.nodes[guest.Node].Online {
			continue
		}
		group.Go(func() error {
			vm, err := c.locate(ctx, guest.Node, guest.VMID)
			if err == nil && !vm.IsTemplate() {
				if vm.snapshots, err = c.snapshotVolumes(ctx, vm); notOnNode(err) {
					err = nil // It has just left, and what its config names is confirmed before it counts.
				}
			}
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				vms = append(vms, vm)
			} else if !errors.Is(err, errGone) {
				return err
			}
			return nil
		})
	}
	err = group.Wait()
	return vms, err
}

const (
	// handoverPatience is how long we wait for another VM to let go of a Disk, as when one update passes it on.
	handoverPatience = 3 * time.Minute
	// claimPatience is how long a claim stands without the volume being attached.
	claimPatience = 45 * time.Second
)

// awaitFree returns a Disk's holder once no VM but the given one has or claims it.
func (c *Cluster) awaitFree(ctx context.Context, id string, vmid int, patience time.Duration) (h *holder, err error) {
	awaited := lifecycle.Awaited{
		What: "Disk " + id + " to be free", Timeout: patience, Every: 500 * time.Millisecond,
		Remedy: "Nothing was changed. Drop the Disk from that VM, or delete that snapshot, in an update of its own. " +
			"To replace the VM that has it, set the deleteBeforeReplace option",
	}
	idleSince := time.Now()
	err = lifecycle.Wait(ctx, awaited, func(ctx context.Context) (_ lifecycle.Seen, err error) {
		if h, err = c.readHolder(ctx, id); err != nil {
			return lifecycle.Seen{}, err
		}
		other, err := c.claimant(ctx, h)
		use := ""
		if err == nil && other != nil && other.VMID != vmid {
			if use, err = c.useBy(ctx, other, h.volume()); use == "" && h.note.Loan != nil {
				use = other.String() + " (in the middle of a move)"
			}
			if use != "" {
				idleSince = time.Now()
			} else if time.Since(idleSince) < claimPatience {
				use = other.String() + ", which is about to attach it or has just let go"
			}
		}
		if err == nil && use == "" {
			use, err = c.userOf(ctx, h.volume(), h.Node, vmid, time.Time{})
		}
		return lifecycle.Seen{Done: use == "", State: "in use by " + use}, err
	})
	return h, err
}
