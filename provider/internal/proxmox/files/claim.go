package files

import (
	"crypto/rand"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

func newClaimant() string { return rand.Text() }

const claimantMarkLength = 6

// claimantMark is the short form of the claimant that goes into file names.
func (f *StoredFile) claimantMark() string { return lifecycle.Hash(f.Claimant)[:claimantMarkLength] }

// ClaimFile notes, for the rest of the run, that a resource which the program still declares has this file. It sends nothing.
//
// A replaced resource and its replacement can have the same file. Pulumi deletes the old one only after the new
// one's Create or, in a later run, its Diff. Both of those claim the file, so that the delete leaves it alone.
func (st *Store) ClaimFile(f StoredFile) {
	st.cluster.Program.FileClaims.Set(f.Volume, cluster.FileClaim{Holder: f.Claimant, Places: input.SortedKeys(f.Copies)})
}

// ClaimSeed is [Store.ClaimFile] for a seed, and also lets [Store.ReleaseSeed] delete its earlier versions.
func (st *Store) ClaimSeed(record SeedRecord) {
	st.ClaimFile(record.StoredFile)
	for _, at := range record.Outdated {
		st.cluster.Program.OutdatedSeeds.Set(at.Volume, record.Claimant)
	}
}

// claimedBy reports whether the program still declares the claimant's resource with this file.
func (st *Store) claimedBy(claimant, volid string) bool {
	return st.cluster.Program.FileClaims.Get(volid).Holder == claimant
}

// claimedByOther reports whether a copy belongs to a resource that the program still declares, other than the claimant's.
func (st *Store) claimedByOther(claimant, volid, place string) bool {
	claim := st.cluster.Program.FileClaims.Get(volid)
	return claim.Holder != claimant && slices.Contains(claim.Places, place)
}
