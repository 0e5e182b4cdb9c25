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

// usage is what this run has seen of who uses which volume. Every read of a guest adds
// to it, so a search of the cluster reads each guest at most once. The zero value is ready.
type usage struct {
	mu sync.Mutex
	// users lists, by VolumeKey, the guests that have been seen to name a volume. They may since have let go.
	users map[string][]int
	// seen holds the guests that have been read.
	seen map[int]guestSeen
	// searches has, by node, whether that node answered.
	searches lifecycle.Shared[bool]
}

type guestSeen struct {
	node string
	kind Kind
	// hasParent is set if the guest surely has snapshots, and isTemplate if it cannot.
	hasParent, isTemplate bool
	snapshotsRead         bool
	// beingMade is set if a create or clone had yet to write the guest's drives.
	beingMade bool
}

// VolumeKey is the same for every spelling of a volume.
func VolumeKey(volid string) string {
	return StorageOf(volid) + ":" + volid[strings.LastIndexAny(volid, ":/")+1:]
}

func (u *usage) note(vmid int, volumes []string, change func(*guestSeen)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.seen == nil {
		u.users, u.seen = map[string][]int{}, map[int]guestSeen{}
	}
	for _, volume := range volumes {
		if key := VolumeKey(volume); StorageOf(volume) != "" && !slices.Contains(u.users[key], vmid) {
			u.users[key] = append(u.users[key], vmid)
		}
	}
	s := u.seen[vmid]
	change(&s)
	u.seen[vmid] = s
}

func (u *usage) noteConfig(guest *Guest) {
	var volumes []string
	for _, c := range []Config{guest.Live, guest.Pending} {
		for key := range c {
			if IsDrive(key) {
				volumes = append(volumes, c.Volume(key))
			}
		}
	}
	u.note(guest.VMID, volumes, func(s *guestSeen) {
		s.node, s.kind = guest.Node, guest.Kind
		s.hasParent = guest.Live.Has("parent")
		s.isTemplate = guest.IsTemplate()
		s.beingMade = guest.IsBeingMade()
	})
}

func (u *usage) noteSnapshots(vmid int, volumes map[string]string) {
	u.note(vmid, slices.Collect(maps.Keys(volumes)), func(s *guestSeen) { s.snapshotsRead = true })
}

func (u *usage) lastSeen(vmid int) guestSeen {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.seen[vmid]
}

// mayUse lists the guests that were seen with a volume, and those that were seen too early to tell.
func (u *usage) mayUse(volume string) []int {
	u.mu.Lock()
	defer u.mu.Unlock()
	vmids := slices.Clone(u.users[VolumeKey(volume)])
	for vmid, seen := range u.seen {
		if seen.beingMade {
			vmids = append(vmids, vmid)
		}
	}
	slices.Sort(vmids)
	return slices.Compact(vmids)
}

// A UserSearch asks who uses a volume.
type UserSearch struct {
	// Volume is as Node sees it.
	Volume, Node string
	// Except lists the guests that do not count.
	Except []int
	// EverySnapshot also asks the guests whose config shows no snapshot. After a rollback, one can still have some.
	EverySnapshot bool
}

// A Use is the answer to a search.
type Use struct {
	// User is nil if none was found. How says how it has the volume.
	User *Guest
	How  string
	// Unasked lists the nodes that reach the volume, have guests, and did not answer.
	Unasked []string
}

// FindUser returns the first of [Gate.FindUsers].
func (g *Gate) FindUser(ctx context.Context, s UserSearch) (Use, error) {
	users, unasked, err := g.FindUsers(ctx, s)
	if len(users) > 0 {
		return users[0], nil
	}
	return Use{Unasked: unasked}, err
}

// FindUsers looks through the guests that can reach a volume, since one that attached it by hand leaves no claim.
// What it finds is confirmed by reading that guest again.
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
		seen := g.usage.lastSeen(vmid)
		guest, err := g.cluster.Guests(seen.kind).Locate(ctx, seen.node, vmid)
		if errors.Is(err, ErrGone) || (err == nil && !slices.Contains(nodes, guest.Node)) {
			continue
		}
		use := ""
		if err == nil {
			use, err = g.UseBy(ctx, guest, s.Volume)
		}
		if err != nil {
			return nil, nil, api.BusyIfMigrated(err)
		}
		if use != "" {
			users = append(users, Use{User: guest, How: use})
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
		if entry.Node != node {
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
	if g.usage.lastSeen(entry.VMID).node == "" {
		if _, err := g.cluster.Guests(KindOf(entry.Container)).locateConfig(ctx, entry.Node, entry.VMID); err != nil {
			return err
		}
	}
	seen := g.usage.lastSeen(entry.VMID)
	if seen.snapshotsRead || seen.isTemplate || (!seen.hasParent && !everySnapshot) {
		return nil
	}
	_, err := g.cluster.Guests(seen.kind).SnapshotVolumes(ctx, &Guest{Kind: seen.kind, VMID: entry.VMID, Node: seen.node})
	return err
}

// UseBy says how a guest uses a volume, or returns "". A rollback or a restart would attach
// one that is only in a snapshot or a pending change, so those count too.
func (g *Gate) UseBy(ctx context.Context, guest *Guest, volume string) (string, error) {
	if key := guest.Live.DriveOf(volume); key != "" {
		return fmt.Sprintf("%s on %s (as %s)", guest, guest.Node, key), nil
	}
	if key := guest.Pending.DriveOf(volume); key != "" {
		return fmt.Sprintf("%s on %s (pending, as %s)", guest, guest.Node, key), nil
	}
	snapshots, err := g.cluster.Guests(guest.Kind).SnapshotVolumes(ctx, guest)
	if name := SnapshotOf(snapshots, volume); name != "" {
		return fmt.Sprintf("%s on %s (in its snapshot %q)", guest, guest.Node, name), nil
	}
	return "", err
}
