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
	// notes is the description as the server has it, and DeclaredNotes the part that is known to be the user's.
	notes, DeclaredNotes string
	// Marks holds the other marks in the description, by kind.
	Marks map[string]string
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

func (v *Guest) UUID() string { return strings.ToLower(v.Live.Options("smbios1")["uuid"]) }

func (v *Guest) Owns(volid string) bool { return OwnerOf(volid) == v.VMID }

func (v *Guest) IsPending(key string) bool {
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
		c.Set(Location{Key: key}, value)
		if v.Live.IsDisk(key) && c.IsDisk(key) {
			for _, option := range []string{"file", "format", OptionSize} {
				c.Set(Location{key, option}, v.Live.Options(key)[option])
			}
		}
	}
	return c
}

// Effective is the config as it will be after a restart.
func (v *Guest) Effective() Config { return v.View(func(string) bool { return true }) }

// StalePending lists the disks whose pending change names another volume than the one in use.
// A move by hand leaves that behind, and applying it goes back to the old data, or to none.
func (v *Guest) StalePending() []string {
	return v.Pending.Keys(func(key string) bool {
		return v.Pending.IsDisk(key) && v.Live.IsDisk(key) && !SameVolume(v.Live.Volume(key), v.Pending.Volume(key))
	})
}

func (v *Guest) StaleRemedy(key string) string {
	return fmt.Sprintf("a pending change of %s would swap %s, which holds its data, for %s. Revert that first: qm set %d --revert %s",
		v, v.Live.Volume(key), v.Pending.Volume(key), v.VMID, key)
}

// OwnVolumes lists the volumes in the VM's config, pending or not, that are named for it.
func (v *Guest) OwnVolumes() (volumes []string) {
	for _, c := range []Config{v.Live, v.Pending} {
		for _, key := range input.SortedKeys(c) {
			if volume := c.Volume(key); v.Owns(volume) {
				volumes = collections.With(volumes, volume)
			}
		}
	}
	return volumes
}

// Attaches reports whether a volume is in one of the VM's drives, or will be after a restart.
func (v *Guest) Attaches(volume string) bool {
	return v.Live.DriveOf(volume) != "" || v.Pending.DriveOf(volume) != ""
}

// MACs returns the MAC addresses by slot, in upper case.
func (v *Guest) MACs() map[string]string {
	macs, c := map[string]string{}, v.Effective()
	for _, key := range c.Keys(IsNIC) {
		macs[key] = strings.ToUpper(c.Options(key)["macaddr"])
	}
	return macs
}

// Volumes returns the volume of each disk and of the cloud-init drive, by slot.
func (v *Guest) Volumes() map[string]string {
	volumes := map[string]string{}
	for _, c := range []Config{v.Pending, v.Live} {
		for key := range c {
			if volume := c.Volume(key); IsDrive(key) && OwnerOf(volume) != 0 {
				volumes[key] = volume
			}
		}
	}
	return volumes
}

// IsBusy reports a lock that will clear by itself. A hibernated VM keeps its lock until it is resumed.
func (v *Guest) IsBusy() bool { return v.Lock() != "" && v.Lock() != "suspended" }

// The states of a guest under the HA manager.
const (
	HAStarted  = "started"
	HAStopped  = "stopped"
	HADisabled = "disabled"
	HAIgnored  = "ignored"
	HAError    = "error"
)

// HeedsHACommands is false while the manager has the VM in a passing state. It drops a
// request to stop or migrate at its next change of state, though the task that filed it ends well.
func (s Status) HeedsHACommands() bool {
	return !s.HAManaged || slices.Contains([]string{HAStarted, HAStopped, HADisabled, HAError}, s.HAState)
}
