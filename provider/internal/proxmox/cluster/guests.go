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

// Guests reads and writes the guests of one kind.
type Guests struct {
	Kind    Kind
	cluster *Cluster
	lists   lifecycle.Shared[[]ListedGuest]
}

// Read reads a VM's config on one node, in one request. Its Status is left empty.
func (gs *Guests) Read(ctx context.Context, node string, vmid int) (*Guest, error) {
	vm := &Guest{Kind: gs.Kind, VMID: vmid, Node: node, Live: Config{}, Pending: Config{}}
	var rows []struct {
		Key            string
		Value, Pending *api.Text
		Delete         api.Number
	}
	if err := gs.cluster.API.Get(ctx, vm.Path("/pending"), nil, &rows); err != nil {
		return nil, err
	}
	for _, row := range rows {
		if row.Value != nil {
			vm.Live[row.Key] = string(*row.Value)
		}
		if row.Pending != nil {
			vm.Pending[row.Key] = string(*row.Pending)
		} else if row.Delete != 0 {
			vm.Pending[row.Key] = ""
		}
	}
	vm.Digest = vm.Live["digest"]
	delete(vm.Live, "digest")
	vm.TakeMarks()
	gs.cluster.Gate.usage.noteConfig(vm)
	return vm, nil
}

func (gs *Guests) ReadStatus(ctx context.Context, vm *Guest) error {
	var reply struct {
		Status, QMPStatus api.Text
		PID, Uptime       api.Number
		HA                struct {
			Managed api.Number
			State   api.Text
		}
	}
	if err := gs.cluster.API.Get(ctx, vm.Path("/status/current"), nil, &reply); err != nil {
		return err
	}
	vm.Status = Status{
		Power: lifecycle.Stopped, PID: int(reply.PID), Uptime: time.Duration(reply.Uptime) * time.Second,
		HAManaged: reply.HA.Managed != 0 && reply.HA.State != HAIgnored, HAState: string(reply.HA.State),
	}
	if reply.Status == "running" {
		vm.Power = lifecycle.Running
		if slices.Contains([]api.Text{"paused", "suspended", "prelaunch"}, reply.QMPStatus) {
			vm.Power = lifecycle.Paused
		}
	}
	return nil
}

// Locate reads the VM with a VMID wherever it is, starting with the node that had it last.
func (gs *Guests) Locate(ctx context.Context, node string, vmid int) (vm *Guest, err error) {
	const maxHops = 4 // It may migrate while we look.
	for range maxHops {
		if node != "" {
			vm, err = gs.Read(ctx, node, vmid)
			if err == nil || ctx.Err() != nil {
				return vm, err
			}
		}
		// This answer needs no privilege, so it also holds when ours went away with the VM.
		if free, freeErr := gs.cluster.VMIDs.IsFree(ctx, vmid); free {
			return nil, ErrGone
		} else if freeErr != nil {
			return nil, freeErr
		}
		inv, siteErr := gs.cluster.InventorySince(ctx, time.Now())
		if siteErr != nil {
			return nil, siteErr
		}
		entry, listed := inv.Guests[vmid]
		switch {
		case entry.Container:
			return nil, StrangerError{"a container", entry.Node, nil} // Its volumes can have the names that ours had.
		case listed && (entry.Node != node || api.IsNotOnNode(err)):
			node = entry.Node
		case listed || api.IsForbidden(err):
			return nil, fmt.Errorf("cannot read %s on node %s: %w", gs.Kind.Name(vmid), node, err)
		default:
			// It was destroyed just now, or is hidden from us. The next round tells which.
			err = gs.cluster.API.ErrHidden(fmt.Sprintf("VMID %d is in use, but we may not see that guest", vmid), "VM.Audit", fmt.Sprintf("/vms/%d", vmid))
			node = ""
		}
	}
	return nil, errors.Join(err, fmt.Errorf("could not find the node of %s", gs.Kind.Name(vmid)))
}

// List lists the VMs of every node that answers. Unlike the cluster's listing, it has their names as they are now.
func (gs *Guests) List(ctx context.Context, since time.Time) ([]ListedGuest, error) {
	return gs.lists.Since(ctx, "", since, func(ctx context.Context) (guests []ListedGuest, err error) {
		var mu sync.Mutex
		err = gs.cluster.EachNode(ctx, func(ctx context.Context, node string) error {
			var rows []resourceRow
			err := lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
				// The node reads the config of each VM that it has found, and fails if one left in between.
				return api.BusyIfMigrated(gs.cluster.API.Get(ctx, gs.Kind.Path(node), nil, &rows))
			}})
			mu.Lock()
			defer mu.Unlock()
			for _, row := range rows {
				row.Node = api.Text(node)
				guests = append(guests, row.guest())
			}
			return err
		})
		slices.SortFunc(guests, func(a, b ListedGuest) int { return a.VMID - b.VMID })
		return guests, err
	})
}

// ReadListed reads a guest of a node's list, with the status that the list gave. It returns nil if that has gone since.
func (gs *Guests) ReadListed(ctx context.Context, entry ListedGuest) (*Guest, error) {
	vm, err := gs.Locate(ctx, entry.Node, entry.VMID)
	if errors.Is(err, ErrGone) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	vm.Power = lifecycle.Power(entry.Status)
	return vm, nil
}

func (gs *Guests) ChangedSince(ctx context.Context, vms ...*Guest) (bool, error) {
	for _, vm := range slices.DeleteFunc(vms, func(vm *Guest) bool { return vm == nil }) {
		if now, err := gs.Locate(ctx, vm.Node, vm.VMID); err != nil || now.Digest != vm.Digest {
			return true, err
		}
	}
	return false, nil
}

// SnapshotVolumes maps every volume that a snapshot of the VM names to that snapshot.
func (gs *Guests) SnapshotVolumes(ctx context.Context, vm *Guest) (map[string]string, error) {
	var snapshots []struct{ Name string }
	if err := gs.cluster.API.Get(ctx, vm.Path("/snapshot"), nil, &snapshots); err != nil {
		return nil, err
	}
	volumes := map[string]string{}
	for _, snapshot := range snapshots {
		if snapshot.Name == "current" {
			continue
		}
		var reply map[string]api.Text
		if err := gs.cluster.API.Get(ctx, vm.Path("/config"), api.Params{"snapshot": snapshot.Name}, &reply); err != nil {
			return nil, err
		}
		for key, value := range reply {
			if volume := (Config{key: string(value)}).Volume(key); StorageOf(volume) != "" {
				volumes[volume] = snapshot.Name
			}
		}
	}
	gs.cluster.Gate.usage.noteSnapshots(vm.VMID, volumes)
	return volumes, nil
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

// TasksOn lists the running tasks that change a VM. A clone's id is its source, which it does not change.
func (gs *Guests) TasksOn(ctx context.Context, node string, vmid int) ([]api.UPID, error) {
	active, err := gs.cluster.API.ActiveTasks(ctx, node, time.Now())
	return slices.DeleteFunc(slices.Clone(active), func(task api.UPID) bool {
		changes := strings.HasPrefix(task.Kind(), gs.Kind.TaskPrefix) || task.Kind() == "resize"
		return !task.About(vmid) || !changes || gs.Kind.Does(task, "clone")
	}), err
}

// AwaitTasks waits for the tasks that are changing a VM, such as those of a run that was killed.
// They hold a lock that no call shows, and what we see before they end is not worth planning on.
func (gs *Guests) AwaitTasks(ctx context.Context, vm *Guest) (waited bool, err error) {
	tasks, err := gs.TasksOn(ctx, vm.Node, vm.VMID)
	for _, task := range tasks {
		if _, err := gs.cluster.API.Await(ctx, task, api.Watch{Progress: true}); err != nil {
			return true, err
		}
	}
	return len(tasks) > 0, err
}

// AwaitUnlocked waits until a backup, migration, snapshot, create or clone has let go of the VM.
func (gs *Guests) AwaitUnlocked(ctx context.Context, vm *Guest) (*Guest, error) {
	awaited := lifecycle.Awaited{
		What:   fmt.Sprintf("the %s lock of %s to clear", vm.Lock(), vm),
		Remedy: fmt.Sprintf("If no task is at work on it, run `%s` on %s, then run the command again", gs.Kind.UnlockCommand(vm.VMID), vm.Node),
		Every:  200 * time.Millisecond,
	}
	if vm.IsBeingMade() {
		awaited.Remedy = fmt.Sprintf("If no task is at work on it, it was never made whole: "+
			"run `%s` on %s, then `pulumi up --refresh`", gs.Kind.DiscardCommand(vm.VMID), vm.Node)
	}
	err := lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		now, err := gs.Locate(ctx, vm.Node, vm.VMID)
		if err != nil {
			return lifecycle.Seen{}, err
		}
		vm = now
		return lifecycle.Seen{Done: !vm.IsBusy(), State: "lock: " + vm.Lock()}, nil
	})
	return vm, err
}

// ErrGone is proof that the VM no longer exists. "Could not ask" is never this.
var ErrGone = errors.New("the VM no longer exists")

// StrangerError says that our VM is gone and that its VMID now holds another.
type StrangerError struct {
	Name, Node string
	// Guest is nil for a container.
	Guest *Guest
}

func (e StrangerError) Error() string {
	return fmt.Sprintf("%v: its VMID now belongs to another guest, %s on %s, which is left alone", ErrGone, e.Name, e.Node)
}

func (StrangerError) Unwrap() error { return ErrGone }

func ErrStranger(vm *Guest) error { return StrangerError{vm.String(), vm.Node, vm} }
