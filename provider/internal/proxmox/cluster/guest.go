package cluster

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// Guest is a VM or container as it was read at one moment. Our own marks are taken out of its description and tags.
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
	// notes is the description as the server has it, and DeclaredNotes the part that is known to be the user's.
	notes, DeclaredNotes string
	// Marks holds the other marks in the description, by kind.
	Marks map[string]string
	// owners has, by storage, the owner of each volume on the storages whose names we cannot read.
	owners map[string]map[string]int
}

// Status is the state of a guest's process.
type Status struct {
	Power lifecycle.Power
	PID   int
	// HAManaged is set if power requests go through the HA manager, and HAState is that manager's view.
	HAManaged bool
	HAState   string
	Uptime    time.Duration
	// Machine is the machine type that a running VM has, with its version.
	Machine string
}

func (g *Guest) String() string {
	if name := g.Name(); name != "" {
		return fmt.Sprintf("%s (%s)", g.Kind.Name(g.VMID), name)
	}
	return g.Kind.Name(g.VMID)
}

// Name returns the guest's name, which for a container is its host name.
func (g *Guest) Name() string { return g.Live[g.Kind.NameKey] }

// Path returns the path of one of the guest's endpoints, such as "/config".
func (g *Guest) Path(below string) string {
	return fmt.Sprintf("%s/%d%s", g.Kind.Path(g.Node), g.VMID, below)
}

// Lock names the operation that has locked the guest, if any.
func (g *Guest) Lock() string { return g.Live["lock"] }

// IsBusy reports a lock that will clear by itself. A hibernated guest keeps its lock until it is resumed.
func (g *Guest) IsBusy() bool { return g.Lock() != "" && g.Lock() != "suspended" }

// AddLockTo tells of the guest's lock after other problems. While that stays, their remedies fail, and no run gets far enough to wait for it.
func (g *Guest) AddLockTo(problems *input.Problems) {
	if len(*problems) > 0 && g.IsBusy() && !g.IsBeingMade() {
		problems.Addf("", "%s is locked (%s). If no task is at work on it, run `%s` on %s first", g, g.Lock(), g.Kind.UnlockCommand(g.VMID), g.Node)
	}
}

// IsBeingMade reports whether a create or clone has the guest locked.
func (g *Guest) IsBeingMade() bool { return g.Lock() == "create" || g.Lock() == "clone" }

// IsTemplate reports whether the guest is a template.
func (g *Guest) IsTemplate() bool { return g.Live.IsOn("template") }

// IsRunning reports whether the guest has a process, paused or not.
func (g *Guest) IsRunning() bool { return g.Power == lifecycle.Running || g.Power == lifecycle.Paused }

// UUID returns a VM's SMBIOS UUID in lower case, or "". A container has none, so its [MarkID] stands in, unless that was copied from another.
func (g *Guest) UUID() string {
	if !g.Kind.IsContainer {
		return strings.ToLower(g.Live.Options("smbios1")["uuid"])
	}
	if id := g.Marks[MarkID]; strings.HasSuffix(id, fmt.Sprintf("-%d", g.VMID)) {
		return id
	}
	return ""
}

// IsPending reports whether a change of a key waits for a restart.
func (g *Guest) IsPending(key string) bool {
	_, ok := g.Pending[key]
	return ok
}

// View returns the config with the pending changes at some keys applied. A disk's
// volume and size are always the live ones, since a move or resize leaves a pending value stale.
func (g *Guest) View(applied func(key string) bool) Config {
	c := collections.CopyMap(g.Live)
	for key, value := range g.Pending {
		if !applied(key) {
			continue
		}
		c.Set(Location{Key: key}, value)
		if g.Live.IsDisk(key) && c.IsDisk(key) && !g.swapsHostPath(key) {
			for _, option := range []string{"file", "format", OptionSize} {
				c.Set(Location{key, option}, g.Live.Options(key)[option])
			}
		}
	}
	return c
}

// Effective is the config as it will be after a restart.
func (g *Guest) Effective() Config { return g.View(func(string) bool { return true }) }

// StalePending lists the disks whose pending change names another volume than the one in use.
// A move by hand leaves that behind, and applying it goes back to the old data, or to none.
func (g *Guest) StalePending() []string {
	return g.Pending.Keys(func(key string) bool {
		return g.Pending.IsDisk(key) && g.Live.IsDisk(key) && !SameVolume(g.Live.Volume(key), g.Pending.Volume(key)) && !g.swapsHostPath(key)
	})
}

// swapsHostPath reports a container's pending change from one path of the host to another, which no move can have caused.
func (g *Guest) swapsHostPath(key string) bool {
	return g.Kind.IsContainer && StorageOf(g.Live.Volume(key)) == "" && StorageOf(g.Pending.Volume(key)) == ""
}

// StaleRemedy tells the user what to do about a key that [Guest.StalePending] lists.
func (g *Guest) StaleRemedy(key string) string {
	return fmt.Sprintf("a pending change of %s would swap %s, which holds its data, for %s. Revert that first: %s set %d --revert %s",
		g, g.Live.Volume(key), g.Pending.Volume(key), g.Kind.Command, g.VMID, key)
}

// OwnVolumes lists the volumes in the guest's config, pending or not, that are its own.
func (g *Guest) OwnVolumes() (volumes []string) {
	for _, c := range []Config{g.Live, g.Pending} {
		for _, key := range input.SortedKeys(c) {
			if volume := c.Volume(key); g.Owns(volume) {
				volumes = collections.With(volumes, volume)
			}
		}
	}
	return volumes
}

// Attaches reports whether a volume is in one of the guest's drives, or will be after a restart.
func (g *Guest) Attaches(volume string) bool {
	return g.Live.DriveOf(volume) != "" || g.Pending.DriveOf(volume) != ""
}

// MACs returns the MAC addresses by slot, in upper case.
func (g *Guest) MACs() map[string]string {
	macs, c := map[string]string{}, g.Effective()
	for _, key := range c.Keys(IsNIC) {
		macs[key] = strings.ToUpper(c.Options(key)["macaddr"])
	}
	return macs
}

// Volumes returns the volume of each disk and of the cloud-init drive, by slot.
func (g *Guest) Volumes() map[string]string {
	volumes := map[string]string{}
	for _, c := range []Config{g.Pending, g.Live} {
		for key := range c {
			if volume := c.Volume(key); IsDrive(key) && g.OwnerOf(volume) != 0 {
				volumes[key] = volume
			}
		}
	}
	return volumes
}

// The states of a guest under the HA manager.
const (
	HAStarted  = "started"
	HAStopped  = "stopped"
	HADisabled = "disabled"
	HAIgnored  = "ignored"
	HAError    = "error"
)

// HeedsHACommands is false while the manager has the guest in a passing state. It drops a
// request to stop or migrate at its next change of state, though the task that filed it ends well.
func (s Status) HeedsHACommands() bool {
	return !s.HAManaged || slices.Contains([]string{HAStarted, HAStopped, HADisabled, HAError}, s.HAState)
}
