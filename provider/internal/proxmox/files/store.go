// Package files keeps images and cloud-init seeds on the storages of a Proxmox VE cluster.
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
	// removals has, by node, the logs of the last files that were deleted there.
	removals lifecycle.Shared[string]
}

// NewStore returns the store of a cluster. web fetches the images that a node cannot.
func NewStore(c *cluster.Cluster, web *http.Client) *Store { return &Store{cluster: c, web: web} }
