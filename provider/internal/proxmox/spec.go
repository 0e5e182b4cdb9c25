package proxmox

import (
	"cmp"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Spec is what a program declares for a VM. What it leaves out is not managed.
type Spec struct {
	GuestSpec
	CloudInit CloudInit
}

// GuestSpec is what a program declares for a guest of any kind. What it leaves out is not managed.
type GuestSpec struct {
	// Owner is the resource's URN, the one identity that survives a crash.
	Owner string
	// Scope tells this stack's restart groups from another's.
	Scope string
	// DefaultName is the name of a new VM that declares none.
	DefaultName string

	VMID     int
	Node     string
	Nodes    []string
	Clone    *Clone
	Template *bool
	Pool     string
	HA       *HA
	Firewall *FirewallSpec
	Policy   lifecycle.Policy

	Settings []cluster.Setting
	// Devices holds the declared devices by their key in the config.
	Devices map[string]Device

	// Unmanaged lists the inputs that are unknown or ignored. They are neither written nor reset.
	Unmanaged input.Paths
	// Changed lists the inputs that differ from the stored state.
	Changed input.Paths
	// Unknown lists those of Unmanaged that have no value yet.
	Unknown input.Paths
	// Holder is set for the VM that holds a standalone Disk.
	Holder bool
	// Replaces is set if the VM takes the place of another.
	Replaces *replacing
	// knownGroupKey is set in place of the name of the restart group, which the move of a Disk does not know.
	knownGroupKey string
}

// Clone names the origin of a VM.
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
	// OnCopy says what to do if the slot holds a copy in the Disk's place.
	OnCopy CopyChoice
}

// setting returns what is declared at a location.
func (s *GuestSpec) setting(key, option string) (cluster.Setting, bool) {
	i := slices.IndexFunc(s.Settings, func(setting cluster.Setting) bool {
		return setting.Location == cluster.Location{Key: key, Option: option}
	})
	if i < 0 {
		return cluster.Setting{}, false
	}
	return s.Settings[i], true
}

func (s *GuestSpec) value(key, option string) string {
	setting, _ := s.setting(key, option)
	return setting.Value
}

// pathOf names the input behind a location, as closely as the program allows.
func (s *GuestSpec) pathOf(key, option string) string {
	if setting, ok := s.setting(key, option); ok {
		return setting.Path
	}
	if device, ok := s.Devices[key]; ok {
		return device.Path
	}
	return key
}

// disks lists the declared disks, an EFI disk and a TPM included.
func (s *GuestSpec) disks() []string {
	return slices.DeleteFunc(input.SortedKeys(s.Devices), func(key string) bool { return !cluster.IsDrive(key) || s.Devices[key].CD })
}

func (s *GuestSpec) wantsTemplate() bool { return s.Template != nil && *s.Template }

// Record is what we remember about a VM between runs. It is stored as JSON in
// the resource's state, as a secret.
type Record struct {
	GuestRecord
	// RestartRules is a hash of the rules that we have noted on the holders of those Disks.
	RestartRules string `json:"restartRules,omitempty"`
	// CloudInitSlot is set if we added the cloud-init drive, or put something in its place.
	CloudInitSlot string `json:"cloudInitSlot,omitempty"`
	// Seed is the volume of the seed ISO that we attached.
	Seed string `json:"seed,omitempty"`
	// SeedUUID is the UUID that the VM's seeds are named for, if it has had another since.
	SeedUUID *string `json:"seedUuid,omitempty"`
	// SeedPlaces lists, as node/storage, where a seed of this VM may be.
	SeedPlaces []string `json:"seedPlaces,omitempty"`
}

// GuestRecord is what we remember between runs about a guest of any kind. Its keys are stored, and must keep their spelling.
type GuestRecord struct {
	Cluster string `json:"cluster,omitempty"`
	VMID    int    `json:"vmid"`
	// Node is where to look first. It is no part of the identity.
	Node string `json:"node,omitempty"`
	UUID string `json:"uuid,omitempty"`
	// MACs holds hashes of the MAC addresses.
	MACs []string `json:"macs,omitempty"`
	// Declared holds hashes of the MAC addresses and UUIDs that the program has chosen, which another program can choose too.
	Declared []string `json:"declared,omitempty"`
	// Generation is a hash of the VM's generation id. It is kept only beside Declared.
	Generation string `json:"generation,omitempty"`
	// Run is the run that the VM's marker must name for the VM to be ours. It is set until the marker is seen to be gone.
	Run string `json:"run,omitempty"`
	// Unmarking is set if we may have removed the marker ourselves.
	Unmarking bool `json:"unmarking,omitempty"`
	// Marker identifies the VM until its UUID has been seen.
	Marker   string `json:"marker,omitempty"`
	Imported bool   `json:"imported,omitempty"`
	// Creating is set until the VM has once had all that was declared.
	Creating bool `json:"creating,omitempty"`
	// Unfinished is set while the next update has work left, whatever the inputs say.
	Unfinished bool `json:"unfinished,omitempty"`

	// Applied maps the inputs that a create or update of ours applied to their locations.
	// Only these are reset when they are dropped. A device is here only if we added it.
	Applied map[string]string `json:"applied,omitempty"`
	// Baseline is what a dropped input goes back to: the template's config, or our defaults for a new VM.
	Baseline cluster.Config `json:"baseline,omitempty"`
	// Firewall is the baseline of the firewall. It is nil until that is first declared or imported.
	Firewall *Firewall `json:"firewall,omitempty"`
	// Pending lists the keys at which a change of ours waits for a restart.
	Pending []string `json:"pending,omitempty"`
	// TagCase is set if the cluster tells tags apart by case.
	TagCase bool `json:"tagCase,omitempty"`

	// Volumes holds each slot's volume as last seen.
	Volumes map[string]string `json:"volumes,omitempty"`
	// Kept holds the volumes of dropped disks, by their former slot.
	Kept map[string]Kept `json:"kept,omitempty"`
	// ToFree lists the volumes that a step of ours has made useless, and that have yet to be seen gone.
	ToFree []string `json:"garbage,omitempty"`
	// Left holds the former slots of cloud-init drives, and of the sources of moves under our login, that were seen to leave.
	// It is only an observation: a plan decides whether they are freed.
	Left map[string]string `json:"left,omitempty"`
	// Disks holds the ids of the standalone Disks, by slot.
	Disks map[string]string `json:"disks,omitempty"`
}

// Kept is a detached volume.
type Kept struct {
	Volume string `json:"volume"`
	// Key is its unusedN, which survives a migration that renames the volume.
	Key string `json:"key"`
	// Leaving is set until an update has ended since the disk left its slot. Only until then does removedDisks apply to it.
	Leaving bool `json:"leaving,omitempty"`
}

// editable returns a copy that can be written to.
func (r Record) editable() *Record {
	r.GuestRecord, r.SeedPlaces = r.GuestRecord.clone(), slices.Clone(r.SeedPlaces)
	return &r
}

// clone returns a copy whose maps and lists can be written to.
func (r GuestRecord) clone() GuestRecord {
	r.Applied, r.Disks = collections.CopyMap(r.Applied), collections.CopyMap(r.Disks)
	r.Volumes, r.Kept, r.Left = collections.CopyMap(r.Volumes), collections.CopyMap(r.Kept), collections.CopyMap(r.Left)
	r.Declared, r.Pending, r.ToFree = slices.Clone(r.Declared), slices.Clone(r.Pending), slices.Clone(r.ToFree)
	return r
}

// replacing is set in the check of a create that takes the place of another guest.
type replacing struct {
	// Rehearsal is set in a dry run that is no part of a preview's output, and must leave no trace in the run.
	Rehearsal bool
	// DeleteIsNext is set in a rehearsal after which the old guest is deleted at once.
	DeleteIsNext bool
	// Volumes lists those that state has for the old guest.
	Volumes []string
}

// name is the one that a new guest gets.
func (s *GuestSpec) name() string { return cmp.Or(s.value("name", ""), s.DefaultName) }
