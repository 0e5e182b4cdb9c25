package cluster

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// ParallelReads bounds the guests that one look-up reads at a time.
const ParallelReads = 4 * api.RequestsPerNode

// Orphan is a volume that no guest refers to. Node is one that reaches it.
type Orphan struct {
	Volume
	Node string
}

// Storage returns the name of the orphan's storage.
func (o Orphan) Storage() string { return StorageOf(o.ID) }

// FindOrphans lists the disks and seed ISOs that no guest refers to, on the storages that a node and a name select.
// People delete what it lists, so it fails unless it has read every guest, and skips what a running task may be creating.
func (c *Cluster) FindOrphans(ctx context.Context, node, storage string) ([]Orphan, error) {
	storages, err := c.storagesToSearch(ctx, node, storage)
	if err != nil {
		return nil, err
	}
	if err := c.checkAuditsAll(ctx); err != nil {
		return nil, err
	}
	// The order matters: a volume is allocated before a config names it, by a task that ends after that.
	before, err := c.guestVolumes(ctx, storages)
	if err != nil {
		return nil, err
	}
	uses, err := c.readUses(ctx)
	if err != nil {
		return nil, fmt.Errorf("no volume can be called orphaned while a guest cannot be read: %w", err)
	}
	for _, volume := range before {
		uses.addBases(volume.Volume)
	}
	var orphans []Orphan
	for _, volume := range slices.DeleteFunc(before, func(o Orphan) bool { return uses.has(o.ID) }) {
		if ok, err := c.isOwnerKnown(ctx, uses, volume); err != nil {
			return nil, err
		} else if ok {
			orphans = append(orphans, volume)
		}
	}
	// A guest that was destroyed meanwhile has taken its volumes with it.
	after, err := c.guestVolumes(ctx, slices.DeleteFunc(storages, func(s Storage) bool {
		return !slices.ContainsFunc(orphans, func(o Orphan) bool { return o.Node == s.Node && o.Storage() == s.Name })
	}))
	return slices.DeleteFunc(orphans, func(o Orphan) bool {
		return !slices.ContainsFunc(after, func(still Orphan) bool { return still.ID == o.ID && still.Node == o.Node })
	}), err
}

// storagesToSearch lists each shared storage once, and warns of those that cannot be searched.
func (c *Cluster) storagesToSearch(ctx context.Context, node, name string) (chosen []Storage, err error) {
	all, err := c.Storages(ctx, node)
	if err != nil {
		return nil, err
	}
	var names []string
	covered := func(s Storage) bool {
		return s.Shared && slices.ContainsFunc(chosen, func(other Storage) bool { return other.Name == s.Name })
	}
	for _, s := range all {
		names = collections.With(names, s.Name)
		if s.Active && (name == "" || name == s.Name) && !covered(s) {
			chosen = append(chosen, s)
		}
	}
	if name != "" && !slices.Contains(names, name) {
		return nil, fmt.Errorf("storage: there is no storage %q (or we lack Datastore.Audit on it). %s", name, input.Choices(name, names))
	}
	for _, s := range all {
		if !s.Active && (name == "" || name == s.Name) && !covered(s) {
			lifecycle.Warnf(ctx, "storage %s on %s is not available, so it was not searched", s.Name, s.Node)
		}
	}
	return chosen, nil
}

// checkAuditsAll fails unless we may see every guest: Proxmox hides the others without a word.
func (c *Cluster) checkAuditsAll(ctx context.Context) error {
	var reply map[string]map[string]api.Number
	if err := c.API.Get(ctx, "/access/permissions", api.Params{"path": "/vms"}, &reply); err != nil {
		return err
	}
	if reply["/vms"]["VM.Audit"] == 0 {
		return fmt.Errorf("a guest that we may not see could use any volume. %s", c.API.GrantRemedy("VM.Audit", "/vms"))
	}
	return nil
}

var ownSeed = regexp.MustCompile(`:iso/` + SeedPrefix + `(\d+)-[0-9a-f]{8}-[0-9a-f]+\.iso$`)

// guestVolumes lists the volumes that were made for a guest: disks, and our own seeds.
func (c *Cluster) guestVolumes(ctx context.Context, storages []Storage) (found []Orphan, err error) {
	for _, s := range storages {
		seen := map[string]bool{}
		for _, content := range []string{"images", "rootdir", ContentISO} {
			if !slices.Contains(s.Content, content) {
				continue
			}
			volumes, err := c.Files(ctx, s.Node, s.Name, content)
			if err != nil {
				return nil, err
			}
			for _, volume := range volumes {
				if m := ownSeed.FindStringSubmatch(volume.ID); m != nil {
					volume.VMID, _ = strconv.Atoi(m[1])
				}
				if volume.VMID != 0 && !seen[volume.ID] {
					found = append(found, Orphan{volume, s.Node})
					seen[volume.ID] = true
				}
			}
		}
	}
	return found, nil
}

// uses is what the guests of a cluster refer to. It ignores nodes, because a replica,
// or a disk that an HA recovery left behind, is on another node than its guest.
type uses struct {
	mu sync.Mutex
	// names holds "storage:name" for each volume, and ":name" for one that is named by its path.
	names map[string]bool
	// busy says why a guest may be about to refer to more.
	busy   map[int]string
	guests map[int]ListedGuest
}

var volumeReference = regexp.MustCompile(`(?:([A-Za-z][\w.-]*):|/)([^,\s]+)`)

// add notes every volume in a value, a linked clone's base included.
func (u *uses) add(value string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, m := range volumeReference.FindAllStringSubmatch(value, -1) {
		for name := range strings.SplitSeq(m[2], "/") {
			u.names[m[1]+":"+name] = true
		}
	}
}

func (u *uses) addBases(v Volume) {
	if i := strings.LastIndex(v.ID, "/"); i >= 0 {
		u.add(v.ID[:i])
	}
	if base, _, _ := strings.Cut(v.Parent, "@"); base != "" {
		u.add(StorageOf(v.ID) + ":" + base)
	}
}

func (u *uses) has(volid string) bool {
	name := volid[strings.LastIndexAny(volid, ":/")+1:]
	return u.names[StorageOf(volid)+":"+name] || u.names[":"+name]
}

func (c *Cluster) readUses(ctx context.Context) (*uses, error) {
	u := &uses{names: map[string]bool{}, busy: map[int]string{}}
	var tasks []api.UPID
	err := c.EachNode(ctx, func(ctx context.Context, node string) error {
		active, err := c.API.ActiveTasks(ctx, node, time.Now())
		u.mu.Lock()
		defer u.mu.Unlock()
		tasks = append(tasks, active...)
		return err
	})
	if err != nil {
		return nil, err
	}
	inv, err := c.InventorySince(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	u.guests = inv.Guests
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(ParallelReads)
	for _, vmid := range slices.Sorted(maps.Keys(inv.Guests)) {
		entry := inv.Guests[vmid]
		if entry.Lock != "" && entry.Lock != "suspended" {
			u.busy[vmid] = "it is locked (" + entry.Lock + ")"
		}
		// A console is a task too, for as long as it is open.
		if i := slices.IndexFunc(tasks, func(t api.UPID) bool { return t.About(vmid) && !strings.HasSuffix(t.Kind(), "proxy") }); i >= 0 {
			u.busy[vmid] = tasks[i].String() + " is at work on it"
		}
		group.Go(func() error {
			err := inv.CheckNode(entry.Node)
			if err == nil {
				err = c.readReferences(ctx, entry, u)
			}
			if err == nil {
				return nil
			} else if free, _ := c.VMIDs.IsFree(ctx, vmid); free {
				return nil
			}
			return fmt.Errorf("guest %d on %s: %w", vmid, entry.Node, err)
		})
	}
	return u, group.Wait()
}

// readReferences reads the config, the pending changes and the snapshots of a VM or container.
func (c *Cluster) readReferences(ctx context.Context, entry ListedGuest, u *uses) error {
	path := fmt.Sprintf("%s/%d", KindOf(entry.Container).Path(entry.Node), entry.VMID)
	var rows []struct{ Key, Value, Pending api.Text }
	if err := c.API.Get(ctx, path+"/pending", nil, &rows); err != nil {
		return err
	}
	for _, row := range rows {
		if row.Key != "description" {
			u.add(string(row.Value + " " + row.Pending))
		}
	}
	var snapshots []struct{ Name api.Text }
	if err := c.API.Get(ctx, path+"/snapshot", nil, &snapshots); err != nil {
		return err
	}
	for _, snapshot := range snapshots {
		if snapshot.Name == "current" {
			continue
		}
		var config map[string]api.Text
		err := c.API.Get(ctx, path+"/config", api.Params{"snapshot": string(snapshot.Name)}, &config)
		if err != nil && !api.Is(err, api.SnapshotMissing) { // It may have been deleted after the listing.
			return err
		}
		delete(config, "description")
		for _, value := range config {
			u.add(string(value))
		}
	}
	return nil
}

// isOwnerKnown reports whether all is known about the guest that a volume is named for.
func (c *Cluster) isOwnerKnown(ctx context.Context, u *uses, volume Orphan) (bool, error) {
	reason := u.busy[volume.VMID]
	if _, listed := u.guests[volume.VMID]; !listed && volume.VMID >= MinVMID {
		if free, err := c.VMIDs.IsFree(ctx, volume.VMID); err != nil {
			return false, err
		} else if !free {
			reason = "we may not see it"
		}
	}
	if reason != "" {
		lifecycle.Warnf(ctx, "%s is left out, since guest %d may need it: %s", volume.ID, volume.VMID, reason)
	}
	return reason == "", nil
}
