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
//     unfinished (marker.go), or that several Images share it (image_share.go).
//   - A stem is a file's name without its extension.
//   - A job is one operation on one resource.
//
// To follow an Image, read image.go, image_inspect.go, image_plan.go and image_copy.go. The
// files of a seed are named alike. Every deletion ends in [Store.Delete].
package files

import (
	"net/http"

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
