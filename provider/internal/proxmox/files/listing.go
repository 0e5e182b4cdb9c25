package files

import (
	"context"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// listing is the listing of one content type at one place.
type listing struct {
	// node is the one that was asked, if any.
	node  string
	sizes map[string]int64
}

// volumes returns the ids of the files, in order.
func (l listing) volumes() []string { return input.SortedKeys(l.sizes) }

func (l listing) has(volid string) bool {
	_, ok := l.sizes[volid]
	return ok
}

// fileNamed returns the file on a shelf that has the stem, whatever its format, or "".
func (l listing) fileNamed(stem string) string {
	for _, volid := range input.SortedKeys(l.sizes) {
		if stemOf(volid) == stem {
			return volid
		}
	}
	return ""
}

// listingAt lists the files beside a copy. A node or storage that the cluster no longer has holds none.
func (st *Store) listingAt(ctx context.Context, inv *cluster.Inventory, at fileCopy, preferred ...string) (listing, error) {
	storage, content, _ := cluster.SplitFileVolume(at.Volume)
	if _, exists := inv.Nodes[at.Place]; !exists && at.Place != everyNode {
		return listing{}, nil
	}
	node, err := nodeToReach(inv, storage, at.Place, preferred)
	if err != nil {
		return listing{}, err
	}
	if inv.Storages[node][storage].Name != "" {
		// The server lists nothing of a content type that has been switched off.
		if _, err := inv.StorageFor(node, storage, content); err != nil {
			return listing{}, err
		}
	}
	files, err := st.cluster.Files(ctx, node, storage, content)
	if api.Is(err, api.StorageMissing) {
		err = nil
	}
	listing := listing{node, map[string]int64{}}
	for _, file := range files {
		listing.sizes[file.ID] = int64(file.Size)
	}
	return listing, err
}

// findFile looks for an ISO or an importable image. Whoever may list a storage
// sees all of those, so unlike for a disk, absence is proof.
func (st *Store) findFile(ctx context.Context, node, volid string) (file cluster.Volume, found bool, err error) {
	storage, content, _ := cluster.SplitFileVolume(volid)
	files, err := st.cluster.Files(ctx, node, storage, content)
	if i := slices.IndexFunc(files, func(v cluster.Volume) bool { return v.ID == volid }); i >= 0 {
		return files[i], true, nil
	}
	return cluster.Volume{}, false, err
}
