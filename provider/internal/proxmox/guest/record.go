package guest

import (
	"maps"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Record is what we remember between runs about a guest of any kind. Its keys are stored, and must keep their spelling.
type Record struct {
	Cluster string `json:"cluster,omitempty"`
	VMID    int    `json:"vmid"`
	// Node is where to look first. It is no part of the identity.
	Node string `json:"node,omitempty"`
	// Home is the node that a member of a group is pinned to.
	Home string `json:"home,omitempty"`
	UUID string `json:"uuid,omitempty"`
	// MACs holds hashes of the MAC addresses.
	MACs []string `json:"macs,omitempty"`
	// Declared holds hashes of the MAC addresses and UUIDs that the program has chosen, which another program can choose too.
	Declared []string `json:"declared,omitempty"`
	// Generation is a hash of the guest's generation id. It is kept only beside Declared, or for a guest without a UUID.
	Generation string `json:"generation,omitempty"`
	// Run is the run that the guest's marker must name for the guest to be ours. It is set until we have read the guest without its marker.
	Run string `json:"run,omitempty"`
	// Unmarking is set if we may have removed the marker ourselves.
	Unmarking bool `json:"unmarking,omitempty"`
	// Marker identifies the guest until its UUID has been seen.
	Marker   string `json:"marker,omitempty"`
	Imported bool   `json:"imported,omitempty"`
	// Restored is set for a guest that was made from a backup. It names the run that did that.
	Restored string `json:"restored,omitempty"`
	// Creating is set until the guest has once had all that was declared.
	Creating bool `json:"creating,omitempty"`
	// Unfinished is set while the next update has work left, whatever the inputs say.
	Unfinished bool `json:"unfinished,omitempty"`

	// Applied maps the inputs that a create or update of ours applied to their locations.
	// Only these are reset when they are dropped. A device is here only if we added it.
	Applied map[string]string `json:"applied,omitempty"`
	// Baseline is what a dropped input goes back to: the template's config, or our defaults for a new guest.
	Baseline cluster.Config `json:"baseline,omitempty"`
	// Firewall is the baseline of the firewall. It is nil until that is first declared or imported.
	Firewall *Firewall `json:"firewall,omitempty"`
	// Pending lists the keys at which a change of ours waits for a restart.
	Pending []string `json:"pending,omitempty"`
	// SafetyRound counts the finished updates since the program first had safety backups.
	SafetyRound int `json:"safetyRound,omitempty"`
	// Absent lists the slots that were forbidden when an update last ended.
	Absent []string `json:"absent,omitempty"`
	// TagCase is set if the cluster tells tags apart by case.
	TagCase bool `json:"tagCase,omitempty"`

	// Volumes holds each slot's volume as last seen.
	Volumes map[string]string `json:"volumes,omitempty"`
	// Kept holds the volumes of dropped disks, by their former slot.
	Kept map[string]Kept `json:"kept,omitempty"`
	// ToFree lists the volumes that a step of ours has made useless, until we have confirmed that they are freed.
	ToFree []string `json:"garbage,omitempty"`
	// Left maps volumes that have left their slots to those slots: cloud-init drives, and the sources of moves
	// under our login. It is only an observation: a plan decides whether they are freed.
	Left map[string]string `json:"left,omitempty"`
	// Disks holds the ids of the standalone Disks, by slot.
	Disks map[string]string `json:"disks,omitempty"`
	// Existing holds the existing volumes that the program names, by slot. An entry stays while a copy is in that slot.
	Existing map[string]string `json:"existing,omitempty"`
}

// Borrows reports whether a slot is that of a Disk or an existing volume. A volume of the guest's own there is a copy that nobody declared.
func (r *Record) Borrows(slot string) bool { return r.Disks[slot] != "" || r.Existing[slot] != "" }

// Clone returns a copy whose maps and lists can be written to.
func (r Record) Clone() Record {
	r.Applied, r.Disks = collections.CopyMap(r.Applied), collections.CopyMap(r.Disks)
	r.Volumes, r.Kept, r.Left = collections.CopyMap(r.Volumes), collections.CopyMap(r.Kept), collections.CopyMap(r.Left)
	r.Existing = collections.CopyMap(r.Existing)
	r.Declared, r.Pending, r.ToFree = slices.Clone(r.Declared), slices.Clone(r.Pending), slices.Clone(r.ToFree)
	return r
}

// OwnVolumes lists the volumes that a record knows to be its guest's own. It includes those
// whose names tell no owner: nothing is freed before its storage has listed it as this VMID's.
func (r *Record) OwnVolumes() (volumes []string) {
	all := slices.Concat(r.ToFree, input.SortedKeys(r.Left))
	for _, slot := range input.SortedKeys(r.Volumes) {
		if volume := r.Volumes[slot]; !r.Borrows(slot) || cluster.OwnerOf(volume) != 0 {
			all = append(all, volume)
		}
	}
	for _, slot := range input.SortedKeys(r.Kept) {
		all = append(all, r.Kept[slot].Volume)
	}
	for _, volume := range all {
		if owner := cluster.OwnerOf(volume); owner == r.VMID || (owner == 0 && cluster.StorageOf(volume) != "") {
			volumes = collections.With(volumes, volume)
		}
	}
	return volumes
}

// Kept is a detached volume.
type Kept struct {
	Volume string `json:"volume"`
	// Key is its unusedN, which survives a migration that renames the volume.
	Key string `json:"key"`
	// Leaving is set until an update has ended since the disk left its slot. Only until then does removedDisks apply to it.
	Leaving bool `json:"leaving,omitempty"`
}

// RememberApplied records which inputs we have applied. complete is set if the guest has all that was
// declared. An input whose location keeps its value when it is dropped needs no record.
func (s *State) RememberApplied(complete bool, keepsValue func(cluster.Location) bool) {
	s.ForgetEndedPending()
	applied, config := s.record.Applied, s.Guest.Effective()
	for _, setting := range s.Spec.Settings {
		if (complete || setting.Matches(config)) && s.isOurs(setting.Path) && !keepsValue(setting.Location) {
			applied[setting.Path] = setting.String()
		}
	}
	for key, device := range s.Spec.Devices {
		isThere := config.Has(key) && (complete || s.fits(config, key, device))
		if isThere && !s.record.Baseline.Has(key) && s.isOurs(device.Path) {
			applied[device.Path] = key
		}
	}
	s.rememberMemberships(complete)
}

// fits reports whether what a slot holds can be its declared device. If not, somebody else put it there,
// and to record the device as added by us would let the next update take that off and delete its data.
func (s *State) fits(config cluster.Config, slot string, device Device) bool {
	if device.CD || config.IsCD(slot) {
		return device.CD && config.IsCD(slot)
	}
	return device.IsOwnDisk() || s.record.Borrows(slot) || (s.Guest.Kind.IsContainer && device.Volume == config.Volume(slot))
}

// rememberMemberships records the inputs that are not in the config, and so have no key there.
func (s *State) rememberMemberships(complete bool) {
	applied := s.record.Applied
	for _, path := range s.Spec.HA.inputs() {
		if s.HA != nil && (s.isOurs(path) || s.Written[pathHA]) {
			applied[path] = ""
		}
	}
	for path, location := range s.Spec.Firewall.inputs() {
		if s.Written[path] || (complete && s.isOurs(path)) {
			applied[path] = location
		}
	}
	if s.Spec.Pool != "" && s.Pool == s.Spec.Pool && s.isOurs(pathPool) {
		applied[pathPool] = ""
	}
}

// isOurs reports whether this operation is what gives an input its value, as opposed to finding it there.
func (s *State) isOurs(path string) bool {
	return s.record.Creating || s.Spec.Changed.Covers(path) || s.Written[path]
}

// ForgetEndedPending drops the changes of ours that no longer wait for a restart.
func (s *State) ForgetEndedPending() {
	s.record.Pending = slices.DeleteFunc(s.record.Pending, func(key string) bool { return !s.Guest.IsPending(key) })
}

// ForgetDropped takes the inputs out of the record that the program has dropped, now that they have been reset.
func (s *State) ForgetDropped() {
	declared := s.Spec.inputs()
	maps.DeleteFunc(s.record.Applied, func(path, location string) bool {
		// A dropped disk stays in the record until it is off the guest, so that its volume is accounted for.
		leaving := !strings.Contains(location, ".") && cluster.IsDrive(location) && s.Guest.IsPending(location)
		return !slices.Contains(declared, path) && !s.Spec.Unmanaged.Touches(path) && !leaving
	})
}
