// Package files keeps images and cloud-init seeds on the storages of a Proxmox VE cluster.
//
// Proxmox records no owner for a file, so most of this package is about proving that a file is
// ours before it is overwritten or deleted, even after a killed run or beside another one.
// The order of the requests is part of that proof.
//
// Its words:
//
//   - A place is where one copy of a file is: a node, or "*" for all nodes on a shared storage.
//   - A listing is the files of one content type on one storage in one place.
//   - A record is what state remembers about a resource. Its claimant is a random id,
//     which tells the resource from others with the same URN.
//   - A marker is a tiny file whose name says something about the file beside it: that it is
//     unfinished (marker.go), or that several Images share it (image_name.go).
//   - A stem is a file's name without its extension.
//   - A job is one operation on one resource.
//
// To follow an Image, read image.go, image_inspect.go, image_plan.go and image_copy.go. The
// files of a seed are named alike. Every deletion ends in [Store.Delete].
package files

import (
	"crypto/rand"
	"net/http"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Store keeps the files of Images and seeds on the cluster's storages.
type Store struct {
	cluster *cluster.Cluster
	web     *http.Client
	// removals has, by node, the task logs of the last deletions there. They are read once in a run.
	removals lifecycle.Shared[string]
}

// NewStore returns the store of a cluster. web downloads the images that a node cannot download itself.
func NewStore(c *cluster.Cluster, web *http.Client) *Store { return &Store{cluster: c, web: web} }

func newClaimant() string { return rand.Text() }

const claimantMarkLength = 6

// claimantMark is the short form of the claimant that goes into file names.
func (f *StoredFile) claimantMark() string { return lifecycle.Hash(f.Claimant)[:claimantMarkLength] }

// ClaimFile notes, for the rest of the run, that a resource which the program still declares has this file. It sends nothing.
//
// A replaced resource and its replacement can have the same file. Pulumi deletes the old one only after the new
// one's Create or, in a later run, its Diff. Both of those claim the file, so that the delete leaves it alone.
func (st *Store) ClaimFile(f StoredFile) {
	st.cluster.Program.FileClaims.Set(f.Volume, cluster.FileClaim{Claimant: f.Claimant, Places: input.SortedKeys(f.Copies)})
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
	return st.cluster.Program.FileClaims.Get(volid).Claimant == claimant
}

// claimedByOther reports whether a copy belongs to a resource that the program still declares, other than the claimant's.
func (st *Store) claimedByOther(claimant, volid, place string) bool {
	claim := st.cluster.Program.FileClaims.Get(volid)
	return claim.Claimant != claimant && slices.Contains(claim.Places, place)
}
