package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// ErrGone is proof that the guest no longer exists. "Could not ask" is never this.
var ErrGone = errors.New("the guest no longer exists")

// StrangerError says that our guest is gone and that its VMID now holds another.
type StrangerError struct {
	Name, Node string
	// Guest is nil for one of the other kind.
	Guest *Guest
}

func (e StrangerError) Error() string {
	return fmt.Sprintf("%v: its VMID now belongs to another guest, %s on %s, which is left alone", ErrGone, e.Name, e.Node)
}

// Unwrap makes the error match [ErrGone].
func (StrangerError) Unwrap() error { return ErrGone }

// ErrStranger returns the [StrangerError] for a guest that has our VMID and is not ours.
func ErrStranger(guest *Guest) error { return StrangerError{guest.String(), guest.Node, guest} }

// Guests reads and writes the guests of one kind.
type Guests struct {
	Kind    Kind
	cluster *Cluster
	lists   lifecycle.Shared[[]ListedGuest]
}

// Guests returns the reader and writer for a kind of guest.
func (c *Cluster) Guests(kind Kind) *Guests {
	if kind.IsContainer {
		return c.Containers
	}
	return c.VMs
}

// IsOtherKind reports that a VMID belongs to a container where a VM was asked for, or the reverse.
func IsOtherKind(err error) bool {
	stranger, isStranger := errors.AsType[StrangerError](err)
	return isStranger && stranger.Guest == nil
}

// LocateAny is [Guests.Locate] for a guest of either kind.
func (c *Cluster) LocateAny(ctx context.Context, node string, vmid int) (*Guest, error) {
	guest, err := c.VMs.Locate(ctx, node, vmid)
	if IsOtherKind(err) {
		return c.Containers.Locate(ctx, node, vmid)
	}
	return guest, err
}

// Read reads a guest's config on one node, in one request. Its Status is left empty.
func (g *Guests) Read(ctx context.Context, node string, vmid int) (*Guest, error) {
	guest := &Guest{Kind: g.Kind, VMID: vmid, Node: node, Live: Config{}, Pending: Config{}}
	var rows []struct {
		Key            string
		Value, Pending *api.Text
		Delete         api.Number
	}
	if err := g.cluster.API.Get(ctx, guest.Path("/pending"), nil, &rows); err != nil {
		return nil, err
	}
	for _, row := range rows {
		if row.Value != nil {
			guest.Live[row.Key] = string(*row.Value)
		}
		if row.Pending != nil {
			guest.Pending[row.Key] = string(*row.Pending)
		} else if row.Delete != 0 {
			guest.Pending[row.Key] = ""
		}
	}
	guest.Digest = guest.Live["digest"]
	delete(guest.Live, "digest")
	guest.TakeMarks()
	g.cluster.Gate.usage.noteConfig(guest)
	return guest, nil
}

// ReadStatus fills in the guest's Status.
func (g *Guests) ReadStatus(ctx context.Context, guest *Guest) error {
	var reply struct {
		Status, QMPStatus api.Text
		Machine           api.Text `json:"running-machine"`
		PID, Uptime       api.Number
		HA                struct {
			Managed api.Number
			State   api.Text
		}
	}
	if err := g.cluster.API.Get(ctx, guest.Path("/status/current"), nil, &reply); err != nil {
		return err
	}
	guest.Status = Status{
		Power: lifecycle.Stopped, PID: int(reply.PID), Uptime: time.Duration(reply.Uptime) * time.Second,
		HAManaged: reply.HA.Managed != 0 && reply.HA.State != HAIgnored, HAState: string(reply.HA.State),
		Machine: string(reply.Machine),
	}
	if reply.Status == "running" {
		guest.Power = lifecycle.Running
		if slices.Contains([]api.Text{"paused", "suspended", "prelaunch"}, reply.QMPStatus) {
			guest.Power = lifecycle.Paused
		}
	}
	return nil
}

// Locate reads the guest with a VMID wherever it is, starting with the node that had it last.
func (g *Guests) Locate(ctx context.Context, node string, vmid int) (*Guest, error) {
	guest, err := g.locateConfig(ctx, node, vmid)
	if err != nil {
		return nil, err
	}
	if err := g.cluster.readOwners(ctx, guest); err != nil {
		return nil, err
	}
	return guest, nil
}

// locateConfig is [Guests.Locate] that asks no storage who owns the volumes. It serves to look at others' guests.
func (g *Guests) locateConfig(ctx context.Context, node string, vmid int) (guest *Guest, err error) {
	const maxHops = 4 // It may migrate while we look.
	for range maxHops {
		if node != "" {
			guest, err = g.Read(ctx, node, vmid)
			if err == nil || ctx.Err() != nil {
				return guest, err
			}
		}
		// This answer needs no privilege, so it also holds when ours went away with the guest.
		if free, freeErr := g.cluster.VMIDs.IsFree(ctx, vmid); free {
			return nil, ErrGone
		} else if freeErr != nil {
			return nil, freeErr
		}
		inv, listErr := g.cluster.InventorySince(ctx, time.Now())
		if listErr != nil {
			return nil, listErr
		}
		entry, listed := inv.Guests[vmid]
		switch {
		case listed && entry.Container != g.Kind.IsContainer:
			return nil, StrangerError{"a " + KindOf(entry.Container).Noun, entry.Node, nil} // Its volumes can have the names that ours had.
		case listed && (entry.Node != node || api.IsNotOnNode(err)):
			node = entry.Node
		case listed || api.IsForbidden(err):
			return nil, fmt.Errorf("cannot read %s on node %s: %w", g.Kind.Name(vmid), node, err)
		default:
			// It was destroyed just now, or is hidden from us. The next round tells which.
			err = g.cluster.API.ErrHidden(fmt.Sprintf("VMID %d is in use, but we may not see that guest", vmid), "VM.Audit", fmt.Sprintf("/vms/%d", vmid))
			node = ""
		}
	}
	return nil, errors.Join(err, fmt.Errorf("could not find the node of %s", g.Kind.Name(vmid)))
}

// List lists the guests of every node that answers. Unlike the cluster's listing, it has their names as they are now.
func (g *Guests) List(ctx context.Context, since time.Time) ([]ListedGuest, error) {
	return g.lists.Since(ctx, "", since, func(ctx context.Context) (guests []ListedGuest, err error) {
		var mu sync.Mutex
		err = g.cluster.EachNode(ctx, func(ctx context.Context, node string) error {
			var rows []resourceRow
			err := lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
				// The node reads the config of each guest that it has found, and fails if one left in between.
				return api.BusyIfMigrated(g.cluster.API.Get(ctx, g.Kind.Path(node), nil, &rows))
			}})
			mu.Lock()
			defer mu.Unlock()
			for _, row := range rows {
				row.Node, row.Type = api.Text(node), api.Text(g.Kind.Route)
				guests = append(guests, row.guest())
			}
			return err
		})
		slices.SortFunc(guests, func(a, b ListedGuest) int { return a.VMID - b.VMID })
		return guests, err
	})
}

// ReadListed reads a guest of a node's list, with the status that the list gave. It returns nil if that has gone since.
func (g *Guests) ReadListed(ctx context.Context, entry ListedGuest) (*Guest, error) {
	guest, err := g.locateConfig(ctx, entry.Node, entry.VMID)
	if errors.Is(err, ErrGone) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	guest.Power = lifecycle.Power(entry.Status)
	return guest, nil
}

// ChangedSince reports whether any of the guests has another config than when it was read. It skips nil ones.
func (g *Guests) ChangedSince(ctx context.Context, guests ...*Guest) (bool, error) {
	for _, guest := range slices.DeleteFunc(guests, func(guest *Guest) bool { return guest == nil }) {
		if now, err := g.locateConfig(ctx, guest.Node, guest.VMID); err != nil || now.Digest != guest.Digest {
			return true, err
		}
	}
	return false, nil
}

// SnapshotVolumes maps every volume that a snapshot of the guest names to that snapshot.
func (g *Guests) SnapshotVolumes(ctx context.Context, guest *Guest) (map[string]string, error) {
	var snapshots []struct{ Name string }
	if err := g.cluster.API.Get(ctx, guest.Path("/snapshot"), nil, &snapshots); err != nil {
		return nil, err
	}
	volumes := map[string]string{}
	for _, snapshot := range snapshots {
		if snapshot.Name == "current" {
			continue
		}
		named, err := g.VolumesInSnapshot(ctx, guest, snapshot.Name)
		if api.Is(err, api.SnapshotMissing) {
			continue // It was deleted after the listing.
		}
		if err != nil {
			return nil, err
		}
		for _, volume := range named {
			volumes[volume] = snapshot.Name
		}
	}
	g.cluster.Gate.usage.noteSnapshots(guest.VMID, volumes)
	return volumes, nil
}

// VolumesInSnapshot lists the volumes that one snapshot names.
func (g *Guests) VolumesInSnapshot(ctx context.Context, guest *Guest, name string) (volumes []string, err error) {
	var reply map[string]api.Text
	err = g.cluster.API.Get(ctx, guest.Path("/config"), api.Params{"snapshot": name}, &reply)
	for key, value := range reply {
		if volume := (Config{key: string(value)}).Volume(key); StorageOf(volume) != "" {
			volumes = append(volumes, volume)
		}
	}
	return volumes, err
}

// SnapshotOf returns the snapshot that names a volume, or "".
func SnapshotOf(snapshots map[string]string, volid string) string {
	for _, volume := range input.SortedKeys(snapshots) {
		if SameVolume(volume, volid) {
			return snapshots[volume]
		}
	}
	return ""
}

// TasksOn lists the running tasks that change a guest. A clone's id is its source, which it does not change.
func (g *Guests) TasksOn(ctx context.Context, node string, vmid int) ([]api.UPID, error) {
	active, err := g.cluster.API.ActiveTasks(ctx, node, time.Now())
	return slices.DeleteFunc(slices.Clone(active), func(task api.UPID) bool {
		changes := strings.HasPrefix(task.Kind(), g.Kind.TaskPrefix) || task.Kind() == "resize" || task.Kind() == "move_volume"
		return !task.About(vmid) || !changes || g.Kind.Does(task, "clone") || task.Kind() == BackupTask
	}), err
}

// AwaitTasks waits for the tasks that are changing a guest, such as those of a run that was killed.
// They hold a lock that no call shows, and what we see before they end is not worth planning on.
func (g *Guests) AwaitTasks(ctx context.Context, guest *Guest) (waited bool, err error) {
	tasks, err := g.TasksOn(ctx, guest.Node, guest.VMID)
	for _, task := range tasks {
		if _, err := g.cluster.API.Await(ctx, task, api.Watch{Progress: true}); err != nil {
			return true, err
		}
	}
	return len(tasks) > 0, err
}

// AwaitUnlocked waits until a backup, migration, snapshot, create or clone has let go of the guest.
func (g *Guests) AwaitUnlocked(ctx context.Context, guest *Guest) (*Guest, error) {
	awaited := lifecycle.Awaited{
		What:   fmt.Sprintf("the %s lock of %s to clear", guest.Lock(), guest),
		Remedy: fmt.Sprintf("If no task is at work on it, run `%s` on %s, then run the command again", g.Kind.UnlockCommand(guest.VMID), guest.Node),
		Every:  200 * time.Millisecond,
	}
	if guest.IsBeingMade() {
		awaited.Remedy = fmt.Sprintf("If no task is at work on it, it was never made whole: "+
			"run `%s` on %s, then `pulumi up --refresh`", g.Kind.DiscardCommand(guest.VMID), guest.Node)
	}
	if guest.Lock() == "backup" {
		_, _ = g.cluster.awaitOwnBackups(ctx, guest.Node, guest.VMID) // It only adds progress to the wait that follows.
	}
	err := lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		now, err := g.Locate(ctx, guest.Node, guest.VMID)
		if err != nil {
			return lifecycle.Seen{}, err
		}
		guest = now
		return lifecycle.Seen{Done: !guest.IsBusy(), State: "lock: " + guest.Lock()}, nil
	})
	return guest, err
}
