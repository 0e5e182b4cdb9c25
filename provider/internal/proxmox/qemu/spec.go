package qemu

import (
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// Spec is what a program declares for a VM. What it leaves out is not managed.
type Spec struct {
	guest.Spec
	CloudInit CloudInit
	// Rebuild is set if a disk whose origin has changed is to be made afresh. Former has the origins in the stored state.
	Rebuild bool
	Former  Origins
	// Staging is set for the VM in which a rebuild makes new disks. It never runs.
	Staging bool
}

// Record is what we remember about a VM between runs. It is stored as JSON in
// the resource's state, as a secret.
type Record struct {
	guest.Record
	// RestartRules is a hash of the restart rules that we have noted on the holders of the VM's Disks.
	RestartRules string `json:"restartRules,omitempty"`
	// CloudInitSlot is set if we added the cloud-init drive, or put something in its place.
	CloudInitSlot string `json:"cloudInitSlot,omitempty"`
	// Seed is the volume of the seed ISO that we attached.
	Seed string `json:"seed,omitempty"`
	// SeedSize is the size of the seed that we last uploaded. The first release did not note it.
	SeedSize int `json:"seedSize,omitempty"`
	// SeedUUID is the UUID that the VM's seeds are named for, if it has had another since.
	SeedUUID *string `json:"seedUuid,omitempty"`
	// SeedPlaces lists, as node/storage, where a seed of this VM may be.
	SeedPlaces []string `json:"seedPlaces,omitempty"`
	// Origins has what the disks have really come from, by slot, and under "clone" the VM's template. Without an entry, state's inputs tell.
	Origins map[string]originID `json:"origins,omitempty"`
}

// editable returns a copy that can be written to.
func (r Record) editable() *Record {
	r.Record = r.Clone()
	r.SeedPlaces, r.Origins = slices.Clone(r.SeedPlaces), collections.CopyMap(r.Origins)
	return &r
}

// Replacement describes the VM that a new one takes the place of.
type Replacement struct {
	// Spec is what was last declared for it.
	Spec   *Spec
	Record Record
	// Rehearsal and DeleteIsNext are those of [guest.Replacing].
	Rehearsal, DeleteIsNext bool
}

// CloudInit is the part of a VM's cloud-init inputs that is not a key of its config.
type CloudInit struct {
	// Wanted is set if the program has cloud-init inputs or a NIC address.
	Wanted        bool
	Slot, Storage string
	// Seed is the volume of a standalone seed.
	Seed string
	// Password and UpgradePackages are as declared, since the config hides the one and has a default for the other.
	Password        string
	UpgradePackages *bool
	// Any of these takes a seed ISO of our own, because the API cannot write snippets.
	UserData, VendorData, NetworkConfig, Hostname, InstanceID string
}

// isCustom reports whether the VM gets a seed ISO of its own in place of Proxmox's drive.
func (c CloudInit) isCustom() bool {
	return c.UserData+c.VendorData+c.NetworkConfig+c.Hostname+c.InstanceID != ""
}

// Outcome is a VM as an operation left it.
type Outcome struct {
	guest.Outcome
	Record Record
	// Disks holds the ids of the Disks that are really in their slots.
	Disks map[string]string
	// PasswordWritten is set if the declared password was written.
	PasswordWritten bool
}

// CloudInitDrive returns the slot and volume of the VM's cloud-init drive or seed, if it has one.
func (o Outcome) CloudInitDrive(spec *Spec) (slot, volume string) {
	c := o.Guest.Effective()
	slot = cloudInitSlot(c, spec, &o.Record)
	return slot, c.Volume(slot)
}
