package guest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Spec is what a program declares for a guest of any kind. What it leaves out is not managed.
type Spec struct {
	// Owner is the resource's URN, the one identity that survives a crash.
	Owner string
	// Scope tells this stack's restart groups from another's.
	Scope string
	// DefaultName is the name of a new guest that declares none.
	DefaultName string

	VMID    int
	Node    string
	Nodes   []string
	Clone   *Clone
	Restore *Restore
	// Origin has whatever else the guest is made from, and no later step can change.
	Origin   []string
	Template *bool
	Pool     string
	HA       *HA
	Firewall *FirewallSpec
	Policy   lifecycle.Policy
	// SafetyBackup is the storage that gets a backup before any of the guest's data is deleted, or "".
	SafetyBackup string

	Settings []cluster.Setting
	// Devices holds the declared devices by their key in the config.
	Devices map[string]Device
	// Absent lists the slots that the guest must not have.
	Absent []string

	// Unmanaged lists the inputs that are unknown or ignored. They are neither written nor reset.
	Unmanaged input.Paths
	// Changed lists the inputs that differ from the stored state.
	Changed input.Paths
	// Unknown lists those of Unmanaged that have no value yet.
	Unknown input.Paths
	// Holder is set for the VM that holds a standalone Disk.
	Holder bool
	// Replaces is set if the guest takes the place of another.
	Replaces *Replacing
	// Leaving is set in the destroy of a resource's guest.
	Leaving *Leaving
	// KnownGroupKey is set in place of the name of the restart group, which the move of a Disk does not know.
	KnownGroupKey string
}

// Setting returns what is declared at a location.
func (s *Spec) Setting(key, option string) (cluster.Setting, bool) {
	i := slices.IndexFunc(s.Settings, func(setting cluster.Setting) bool {
		return setting.Location == cluster.Location{Key: key, Option: option}
	})
	if i < 0 {
		return cluster.Setting{}, false
	}
	return s.Settings[i], true
}

// Value returns the value that is declared at a location, or "".
func (s *Spec) Value(key, option string) string {
	setting, _ := s.Setting(key, option)
	return setting.Value
}

// PathOf names the input behind a location, as closely as the program allows.
func (s *Spec) PathOf(key, option string) string {
	if setting, ok := s.Setting(key, option); ok {
		return setting.Path
	}
	if device, ok := s.Devices[key]; ok {
		return device.Path
	}
	if s.IsAbsent(key) {
		return PathAbsent
	}
	return key
}

// Disks lists the declared disks, an EFI disk and a TPM included.
func (s *Spec) Disks() []string {
	return slices.DeleteFunc(input.SortedKeys(s.Devices), func(key string) bool { return !cluster.IsDrive(key) || s.Devices[key].CD })
}

// WantsTemplate reports whether the program declares a template.
func (s *Spec) WantsTemplate() bool { return s.Template != nil && *s.Template }

// inputs lists the paths of all that is declared.
func (s *Spec) inputs() []string {
	paths := slices.Concat(s.HA.inputs(), input.SortedKeys(s.Firewall.inputs()))
	for _, setting := range s.Settings {
		paths = append(paths, setting.Path)
	}
	for _, device := range s.Devices {
		paths = append(paths, device.Path)
	}
	if s.Pool != "" {
		paths = append(paths, pathPool)
	}
	return paths
}

// IsRehearsal reports whether this is the dry run of a replacement. See [Replacing].
func (s *Spec) IsRehearsal() bool { return s.Replaces != nil && s.Replaces.Rehearsal }

// DeleteIsNext reports whether the guest that is replaced is deleted right after this dry run.
func (s *Spec) DeleteIsNext() bool { return s.Replaces != nil && s.Replaces.DeleteIsNext }

// GroupKey stands for the guest's restart group, whose name may be a secret. It is empty if there is none.
func (s *Spec) GroupKey() string {
	if s.Policy.RestartGroup == "" {
		return s.KnownGroupKey
	}
	return lifecycle.Hash(s.Scope, s.Policy.RestartGroup)[:8]
}

// name is the one that a new guest gets.
func (s *Spec) name() string {
	return cmp.Or(s.Value(cluster.QEMU.NameKey, ""), s.Value(cluster.LXC.NameKey, ""), s.DefaultName)
}

// originHash stands for what the guest's disks are made from, which no later step can change.
func (s *Spec) originHash() string {
	parts := []string{"blank"}
	if s.Clone != nil {
		parts = []string{strings.ToLower(s.Clone.Name), fmt.Sprint(s.Clone.VMID, s.Clone.Linked)}
	}
	if s.Restore != nil {
		parts = []string{s.Restore.Backup, fmt.Sprint(s.Restore.KeepIdentity)}
	}
	for _, slot := range s.Disks() {
		if image := s.Devices[slot].Image; image != "" {
			parts = append(parts, slot, image)
		}
	}
	return lifecycle.Hash(append(parts, s.Origin...)...)[:8]
}

// Clone names the origin of a guest.
type Clone struct {
	Name   string
	VMID   int
	Linked bool
}

// Device is a declared slot.
type Device struct {
	Path string
	CD   bool
	// Image is the volume that a new disk is filled from.
	Image string
	// DiskID is the standalone Disk that the slot holds.
	DiskID string
	// Volume is the existing volume, or the path of the host, that the slot holds, which is never grown, moved or freed.
	Volume string
	// OnCopy says what to do if the slot holds a copy in the Disk's place.
	OnCopy CopyChoice
}

// IsOwnDisk reports whether the slot is to have a disk that goes with the guest.
func (d Device) IsOwnDisk() bool { return !d.CD && d.DiskID == "" && d.Volume == "" }

// CopyChoice is what a program says about a copy in the slot of a Disk.
//
// A restore, or a move by hand, leaves a guest with a volume of its own in that slot. The guest then writes to the
// copy, which would be destroyed with it, while the Disk has older data. Only the user can say which counts.
type CopyChoice string

// The choices. Without one, the guest is neither updated nor destroyed.
const (
	// CopyAdopt makes the copy the Disk's data.
	CopyAdopt CopyChoice = "adopt"
	// CopyDetach detaches the copy, and attaches the Disk again.
	CopyDetach CopyChoice = "detach"
)

// Replacing is set in the check of a create that takes the place of another guest.
type Replacing struct {
	// Rehearsal is set in a dry run that is no part of a preview's output, and must leave no trace in the run.
	Rehearsal bool
	// DeleteIsNext is set in a rehearsal after which the old guest is deleted at once.
	DeleteIsNext bool
	// Volumes lists those that state has for the old guest.
	Volumes []string
}
