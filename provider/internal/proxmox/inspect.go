package proxmox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// Guest is one look at a VM. Our own marks are taken out of its description and tags.
type Guest struct {
	Kind Kind
	VMID int
	Node string
	// Predicted is set for a guest that does not exist yet, as a create expects it to be once it is allocated.
	Predicted bool
	// Live is the config in effect. Pending holds the values that wait for a restart, "" for a removal.
	Live, Pending Config
	Digest        string
	// Marker is the mark of an unfinished create, and RestartTag that of an unfinished restart.
	Marker, RestartTag string
	Status
	// notes is the description as the server has it, and declaredNotes the part that is known to be the user's.
	notes, declaredNotes string
	// marks holds the other marks in the description, by kind.
	marks map[string]string
}

// Status is the state of a VM's process.
type Status struct {
	Power lifecycle.Power
	PID   int
	// HAManaged is set if power requests go through the HA manager, and HAState is that manager's view.
	HAManaged bool
	HAState   string
	Uptime    time.Duration
}

func (v *Guest) String() string {
	if name := v.Live["name"]; name != "" {
		return fmt.Sprintf("%s (%s)", v.Kind.Name(v.VMID), name)
	}
	return v.Kind.Name(v.VMID)
}

// Path returns the path of the VM's endpoint below /nodes/{node}/qemu/{vmid}.
func (v *Guest) Path(below string) string {
	return fmt.Sprintf("%s/%d%s", v.Kind.Path(v.Node), v.VMID, below)
}

// Lock names the operation that has locked the VM, if any.
func (v *Guest) Lock() string { return v.Live["lock"] }

func (v *Guest) IsBeingMade() bool { return v.Lock() == "create" || v.Lock() == "clone" }

// IsTemplate reports whether the VM is a template.
func (v *Guest) IsTemplate() bool { return v.Live.IsOn("template") }

func (v *Guest) IsRunning() bool { return v.Power == lifecycle.Running || v.Power == lifecycle.Paused }

func (v *Guest) UUID() string { return strings.ToLower(v.Live.options("smbios1")["uuid"]) }

func (v *Guest) owns(volid string) bool { return ownerOf(volid) == v.VMID }

func (v *Guest) isPending(key string) bool {
	_, ok := v.Pending[key]
	return ok
}

// View returns the config with the pending changes at some keys applied. A disk's
// volume and size are always the live ones, since a move or resize leaves a pending value stale.
func (v *Guest) View(applied func(key string) bool) Config {
	c := collections.CopyMap(v.Live)
	for key, value := range v.Pending {
		if !applied(key) {
			continue
		}
		c.set(Location{Key: key}, value)
		if v.Live.IsDisk(key) && c.IsDisk(key) {
			for _, option := range []string{"file", "format", OptionSize} {
				c.set(Location{key, option}, v.Live.options(key)[option])
			}
		}
	}
	return c
}

// effective is the config as it will be after a restart.
func (v *Guest) effective() Config { return v.View(func(string) bool { return true }) }

// stalePending lists the disks whose pending change names another volume than the one in use.
// A move by hand leaves that behind, and applying it goes back to the old data, or to none.
func (v *Guest) stalePending() []string {
	return v.Pending.keys(func(key string) bool {
		return v.Pending.IsDisk(key) && v.Live.IsDisk(key) && !sameVolume(v.Live.volume(key), v.Pending.volume(key))
	})
}

func (v *Guest) staleRemedy(key string) string {
	return fmt.Sprintf("a pending change of %s would swap %s, which holds its data, for %s. Revert that first: qm set %d --revert %s",
		v, v.Live.volume(key), v.Pending.volume(key), v.VMID, key)
}

// ownVolumes lists the volumes in the VM's config, pending or not, that are named for it.
func (v *Guest) ownVolumes() (volumes []string) {
	for _, c := range []Config{v.Live, v.Pending} {
		for _, key := range input.SortedKeys(c) {
			if volume := c.volume(key); v.owns(volume) {
				volumes = collections.With(volumes, volume)
			}
		}
	}
	return volumes
}

// attaches reports whether a volume is in one of the VM's drives, or will be after a restart.
func (v *Guest) attaches(volume string) bool {
	return v.Live.driveOf(volume) != "" || v.Pending.driveOf(volume) != ""
}

// MACs returns the MAC addresses by slot, in upper case.
func (v *Guest) MACs() map[string]string {
	macs, c := map[string]string{}, v.effective()
	for _, key := range c.keys(isNIC) {
		macs[key] = strings.ToUpper(c.options(key)["macaddr"])
	}
	return macs
}

// Volumes returns the volume of each disk and of the cloud-init drive, by slot.
func (v *Guest) Volumes() map[string]string {
	volumes := map[string]string{}
	for _, c := range []Config{v.Pending, v.Live} {
		for key := range c {
			if volume := c.volume(key); isDrive(key) && ownerOf(volume) != 0 {
				volumes[key] = volume
			}
		}
	}
	return volumes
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
	vm.takeMarks()
	gs.cluster.Gate.usage.noteConfig(vm)
	return vm, nil
}

func (gs *Guests) readStatus(ctx context.Context, vm *Guest) error {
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
		HAManaged: reply.HA.Managed != 0 && reply.HA.State != haIgnored, HAState: string(reply.HA.State),
	}
	if reply.Status == "running" {
		vm.Power = lifecycle.Running
		if slices.Contains([]api.Text{"paused", "suspended", "prelaunch"}, reply.QMPStatus) {
			vm.Power = lifecycle.Paused
		}
	}
	return nil
}

// errGone is proof that the VM no longer exists. "Could not ask" is never this.
var errGone = errors.New("the VM no longer exists")

// locate reads the VM with a VMID wherever it is, starting with the node that had it last.
func (gs *Guests) locate(ctx context.Context, node string, vmid int) (vm *Guest, err error) {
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
			return nil, errGone
		} else if freeErr != nil {
			return nil, freeErr
		}
		inv, siteErr := gs.cluster.inventorySince(ctx, time.Now())
		if siteErr != nil {
			return nil, siteErr
		}
		entry, listed := inv.guests[vmid]
		switch {
		case entry.Container:
			return nil, strangerError{"a container", entry.Node, nil} // Its volumes can have the names that ours had.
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

// snapshotVolumes maps every volume that a snapshot of the VM names to that snapshot.
func (gs *Guests) snapshotVolumes(ctx context.Context, vm *Guest) (map[string]string, error) {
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
			if volume := (Config{key: string(value)}).volume(key); storageOf(volume) != "" {
				volumes[volume] = snapshot.Name
			}
		}
	}
	gs.cluster.Gate.usage.noteSnapshots(vm.VMID, volumes)
	return volumes, nil
}

// snapshotOf returns the snapshot that names a volume, or "".
func snapshotOf(snapshots map[string]string, volid string) string {
	for _, volume := range input.SortedKeys(snapshots) {
		if sameVolume(volume, volid) {
			return snapshots[volume]
		}
	}
	return ""
}

// tasksOn lists the running tasks that change a VM. A clone's id is its source, which it does not change.
func (gs *Guests) tasksOn(ctx context.Context, node string, vmid int) ([]api.UPID, error) {
	active, err := gs.cluster.API.ActiveTasks(ctx, node, time.Now())
	return slices.DeleteFunc(slices.Clone(active), func(task api.UPID) bool {
		changes := strings.HasPrefix(task.Kind(), gs.Kind.TaskPrefix) || task.Kind() == "resize"
		return !task.About(vmid) || !changes || gs.Kind.Does(task, "clone")
	}), err
}

// awaitTasks waits for the tasks that are changing a VM, such as those of a run that was killed.
// They hold a lock that no call shows, and what we see before they end is not worth planning on.
func (gs *Guests) awaitTasks(ctx context.Context, vm *Guest) (waited bool, err error) {
	tasks, err := gs.tasksOn(ctx, vm.Node, vm.VMID)
	for _, task := range tasks {
		if _, err := gs.cluster.API.Await(ctx, task, api.Watch{Progress: true}); err != nil {
			return true, err
		}
	}
	return len(tasks) > 0, err
}

// awaitUnlocked waits until a backup, migration, snapshot, create or clone has let go of the VM.
func (gs *Guests) awaitUnlocked(ctx context.Context, vm *Guest) (*Guest, error) {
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
		now, err := gs.locate(ctx, vm.Node, vm.VMID)
		if err != nil {
			return lifecycle.Seen{}, err
		}
		vm = now
		return lifecycle.Seen{Done: !vm.IsBusy(), State: "lock: " + vm.Lock()}, nil
	})
	return vm, err
}

// IsBusy reports a lock that will clear by itself. A hibernated VM keeps its lock until it is resumed.
func (v *Guest) IsBusy() bool { return v.Lock() != "" && v.Lock() != "suspended" }
