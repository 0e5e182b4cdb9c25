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

// claimantMark stands for the holder in file names.
func (f *StoredFile) claimantMark() string { return lifecycle.Hash(f.Claimant)[:claimantMarkLength] }

// ClaimFile notes that a resource which the program still declares has this file. It sends nothing.
//
// Pulumi deletes a replaced resource after it has created the replacement or,
// in a later run, diffed it. So both claim the file, and the delete spares it.
func (st *Store) ClaimFile(f StoredFile) {
	st.cluster.Program.FileClaims.Set(f.Volume, cluster.FileClaim{Holder: f.Claimant, Places: input.SortedKeys(f.Copies)})
}

// ClaimSeed is [Cluster.ClaimFile] for a seed, and also lets [Cluster.ReleaseSeed] delete its earlier versions.
func (st *Store) ClaimSeed(record SeedRecord) {
	st.ClaimFile(record.StoredFile)
	for _, at := range record.Outdated {
		st.cluster.Program.OutdatedSeeds.Set(at.Volume, record.Claimant)
	}
}

// claimedBy reports whether the program still declares the holder's resource with this file.
func (st *Store) claimedBy(claimant, volid string) bool {
	return st.cluster.Program.FileClaims.Get(volid).Holder == claimant
}

// claimedByOther reports whether a copy belongs to a living resource other than holder.
func (st *Store) claimedByOther(claimant, volid, place string) bool {
	claim := st.cluster.Program.FileClaims.Get(volid)
	return claim.Holder != claimant && slices.Contains(claim.Places, place)
}
