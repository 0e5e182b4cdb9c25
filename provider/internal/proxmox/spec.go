package proxmox

import (
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// Spec is what a program declares for a VM. What it leaves out is not managed.
type Spec struct {
	guest.Spec
	CloudInit CloudInit
}

// Record is what we remember about a VM between runs. It is stored as JSON in
// the resource's state, as a secret.
type Record struct {
	guest.Record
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

// editable returns a copy that can be written to.
func (r Record) editable() *Record {
	r.Record, r.SeedPlaces = r.Record.Clone(), slices.Clone(r.SeedPlaces)
	return &r
}
