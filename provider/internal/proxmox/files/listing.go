package files

import (
	"context"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// listing has the files of one content type on one storage in one place.
type listing struct {
	// node is the one that was asked. It is empty if the place is a node that has left the cluster.
	node string
	// sizes has the size of each file by volume id.
	sizes map[string]int64
}

// volumes returns the ids of the files, in order.
func (l listing) volumes() []string { return input.SortedKeys(l.sizes) }

func (l listing) has(volid string) bool {
	_, ok := l.sizes[volid]
	return ok
}

// fileNamed returns the file that has the stem, whatever its format, or "".
func (l listing) fileNamed(stem string) string {
	for _, volid := range l.volumes() {
		if stemOf(volid) == stem {
			return volid
		}
	}
	return ""
}

// listingAt lists the files beside a copy. If the cluster no longer has the node or the storage, the listing is empty.
func (st *Store) listingAt(ctx context.Context, inv *cluster.Inventory, at fileCopy, preferred ...string) (listing, error) {
	storage, content, _ := cluster.SplitFileVolume(at.Volume)
	if _, exists := inv.Nodes[at.Place]; !exists && at.Place != everyNode {
		return listing{}, nil
	}
	node, err := nodeToReach(inv, storage, at.Place, preferred)
	if err != nil {
		return listing{}, err
	}
	if hasStorage(inv, node, storage) {
		// The server lists no files of a content type that has been switched off, so they would seem to be gone.
		if _, err := inv.StorageFor(node, storage, content); err != nil {
			return listing{}, err
		}
	}
	files, err := st.cluster.Files(ctx, node, storage, content)
	if api.Is(err, api.StorageMissing) {
		err = nil
	}
	listed := listing{node, map[string]int64{}}
	for _, file := range files {
		listed.sizes[file.ID] = int64(file.Size)
	}
	return listed, err
}

// findFile looks for an ISO or an importable image. Whoever may list a storage sees
// all such files, so one that is not listed does not exist. That is not so for a disk.
func (st *Store) findFile(ctx context.Context, node, volid string) (file cluster.Volume, found bool, err error) {
	storage, content, _ := cluster.SplitFileVolume(volid)
	files, err := st.cluster.Files(ctx, node, storage, content)
	if i := slices.IndexFunc(files, func(v cluster.Volume) bool { return v.ID == volid }); i >= 0 {
		return files[i], true, nil
	}
	return cluster.Volume{}, false, err
}
