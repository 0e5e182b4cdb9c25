package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// usage is what this run has seen of who uses which volume. Every read of a VM adds
// to it, so a search of the cluster reads each guest at most once. The zero value is ready.
type usage struct {
	mu sync.Mutex
	// users lists, by volumeKey, the VMs that have been seen to name a volume. They may since have let go.
	users map[string][]int
	// seen holds the VMs that have been read.
	seen map[int]sighting
	// searches has, by node, whether that node answered.
	searches lifecycle.Shared[bool]
}

type sighting struct {
	node string
	// hasParent is set if the VM surely has snapshots, and isTemplate if it cannot.
	hasParent, isTemplate bool
	snapshotsRead         bool
	// IsBeingMade is set if a create or clone had yet to write the VM's drives.
	inTheMaking bool
}

// volumeKey is the same for every spelling of a volume.
func volumeKey(volid string) string {
	return StorageOf(volid) + ":" + volid[strings.LastIndexAny(volid, ":/")+1:]
}

func (u *usage) note(vmid int, volumes []string, change func(*sighting)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.seen == nil {
		u.users, u.seen = map[string][]int{}, map[int]sighting{}
	}
	for _, volume := range volumes {
		if key := volumeKey(volume); StorageOf(volume) != "" && !slices.Contains(u.users[key], vmid) {
			u.users[key] = append(u.users[key], vmid)
		}
	}
	s := u.seen[vmid]
	change(&s)
	u.seen[vmid] = s
}

func (u *usage) noteConfig(vm *Guest) {
	var volumes []string
	for _, c := range []Config{vm.Live, vm.Pending} {
		for key := range c {
			if IsDrive(key) {
				volumes = append(volumes, c.Volume(key))
			}
		}
	}
	u.note(vm.VMID, volumes, func(s *sighting) {
		s.node, s.hasParent, s.isTemplate = vm.Node, vm.Live.Has("parent"), vm.IsTemplate()
		s.inTheMaking = vm.IsBeingMade()
	})
}

func (u *usage) noteSnapshots(vmid int, volumes map[string]string) {
	u.note(vmid, slices.Collect(maps.Keys(volumes)), func(s *sighting) { s.snapshotsRead = true })
}

func (u *usage) sightingOf(vmid int) sighting {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.seen[vmid]
}

// mayUse lists the VMs that were seen with a volume, and those that were seen too early to tell.
func (u *usage) mayUse(volume string) []int {
	u.mu.Lock()
	defer u.mu.Unlock()
	vmids := slices.Clone(u.users[volumeKey(volume)])
	for vmid, seen := range u.seen {
		if seen.inTheMaking {
			vmids = append(vmids, vmid)
		}
	}
	slices.Sort(vmids)
	return slices.Compact(vmids)
}

// A UserSearch asks who uses a volume.
type UserSearch struct {
	// Volume is as node sees it.
	Volume, Node string
	// Except lists the VMs that do not count.
	Except []int
	// EverySnapshot also asks the guests whose config shows no snapshot. After a rollback, one can still have some.
	EverySnapshot bool
}

// A Use is the answer to a search.
type Use struct {
	// User is nil if none was found. use says how it has the volume.
	User *Guest
	How  string
	// Unasked lists the nodes that reach the volume, have guests, and did not answer.
	Unasked []string
}

// FindUser returns the first of [Cluster.FindUsers].
func (g *Gate) FindUser(ctx context.Context, s UserSearch) (Use, error) {
	users, unasked, err := g.FindUsers(ctx, s)
	if len(users) > 0 {
		return users[0], nil
	}
	return Use{Unasked: unasked}, err
}

// FindUsers looks through the guests that can reach a volume, since one that attached it by hand leaves no claim.
// What it finds is confirmed by a new look.
func (g *Gate) FindUsers(ctx context.Context, s UserSearch) (users []Use, unasked []string, err error) {
	inv, err := g.cluster.Inventory(ctx)
	if err != nil {
		return nil, nil, err
	}
	// On another node, the same name on a local storage is another volume.
	nodes := []string{s.Node}
	if inv.SharesFiles(StorageOf(s.Volume)) {
		nodes = input.SortedKeys(inv.Nodes)
	}
	unasked, err = g.searchNodes(ctx, inv, nodes, s.EverySnapshot)
	if err != nil {
		return nil, nil, err
	}
	for _, vmid := range g.usage.mayUse(s.Volume) {
		if slices.Contains(s.Except, vmid) {
			continue
		}
		vm, err := g.cluster.VMs.Locate(ctx, g.usage.sightingOf(vmid).node, vmid)
		if errors.Is(err, ErrGone) || (err == nil && !slices.Contains(nodes, vm.Node)) {
			continue
		}
		use := ""
		if err == nil {
			use, err = g.UseBy(ctx, vm, s.Volume)
		}
		if err != nil {
			return nil, nil, api.BusyIfMigrated(err)
		}
		if use != "" {
			users = append(users, Use{User: vm, How: use})
		}
	}
	return users, unasked, nil
}

// searchNodes reads the guests of some nodes, once in a run, and returns the nodes that did not answer.
func (g *Gate) searchNodes(ctx context.Context, inv *Inventory, nodes []string, everySnapshot bool) (unasked []string, err error) {
	answered := make([]bool, len(nodes))
	var group errgroup.Group
	for i, node := range nodes {
		group.Go(func() (err error) {
			answered[i], err = g.usage.searches.Once(ctx, fmt.Sprint(node, " ", everySnapshot), func(ctx context.Context) (bool, error) {
				err := g.searchNode(ctx, inv, node, everySnapshot)
				if errors.Is(err, api.ErrNodeDown) || api.IsNodeUnreachable(err) {
					return false, nil
				}
				return true, err
			})
			return err
		})
	}
	err = group.Wait()
	for i, node := range nodes {
		if !answered[i] {
			unasked = append(unasked, node)
		}
	}
	return unasked, err
}

func (g *Gate) searchNode(ctx context.Context, inv *Inventory, node string, everySnapshot bool) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(api.RequestsPerNode)
	for _, entry := range inv.Guests {
		if entry.Container || entry.Node != node {
			continue
		}
		if !inv.Nodes[node].Online {
			return api.ErrNodeDown
		}
		group.Go(func() error {
			if err := g.searchGuest(ctx, entry, everySnapshot); !errors.Is(err, ErrGone) && !api.IsNotOnNode(err) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}

func (g *Gate) searchGuest(ctx context.Context, entry ListedGuest, everySnapshot bool) error {
	if g.usage.sightingOf(entry.VMID).node == "" {
		if _, err := g.cluster.VMs.Locate(ctx, entry.Node, entry.VMID); err != nil {
			return err
		}
	}
	seen := g.usage.sightingOf(entry.VMID)
	if seen.snapshotsRead || seen.isTemplate || (!seen.hasParent && !everySnapshot) {
		return nil
	}
	_, err := g.cluster.VMs.SnapshotVolumes(ctx, &Guest{Kind: QEMU, VMID: entry.VMID, Node: seen.node})
	return err
}

// UseBy says how a VM uses a volume, or returns "". A rollback or a restart would attach
// one that is only in a snapshot or a pending change, so those count too.
func (g *Gate) UseBy(ctx context.Context, vm *Guest, volume string) (string, error) {
	if key := vm.Live.DriveOf(volume); key != "" {
		return fmt.Sprintf("%s on %s (as %s)", vm, vm.Node, key), nil
	}
	if key := vm.Pending.DriveOf(volume); key != "" {
		return fmt.Sprintf("%s on %s (pending, as %s)", vm, vm.Node, key), nil
	}
	snapshots, err := g.cluster.VMs.SnapshotVolumes(ctx, vm)
	if name := SnapshotOf(snapshots, volume); name != "" {
		return fmt.Sprintf("%s on %s (in its snapshot %q)", vm, vm.Node, name), nil
	}
	return "", err
}
