package files

import (
	"cmp"
	"context"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// StoredFile is what state remembers about the file of an Image or a CloudInit.
type StoredFile struct {
	// Cluster is the identity of the cluster that has the file.
	Cluster string `json:"cluster"`
	// Claimant is a random id. It tells the resource from others with its URN, such as its replacement.
	Claimant string `json:"holder"`
	Volume   string `json:"volume"`
	// Copies has the size of each copy by place. Zero means that a write has begun, and its outcome is unknown.
	Copies map[string]int64 `json:"copies"`
	// Marker is the volume id that our marker has in every place. It is empty once they are all removed.
	// See [fileMarkers].
	Marker string `json:"marker,omitempty"`
	// Named is set if the user chose the name, with fileName or by importing the file.
	Named bool `json:"named,omitempty"`
	// Unfinished asks for an update although the program has not changed.
	Unfinished bool `json:"unfinished,omitempty"`
}

// isFinishedAt reports whether the copy in a place is known to have been written whole.
func (f *StoredFile) isFinishedAt(place string) bool { return f.Copies[place] != 0 }

// Size is that of the largest copy.
func (f *StoredFile) Size() (size input.Size) {
	for _, bytes := range f.Copies {
		size = max(size, input.Size(bytes))
	}
	return size
}

// openFile readies a record for an operation, and returns the inventory that its places now agree with.
// It fails if this is not the file's cluster.
func (st *Store) openFile(ctx context.Context, f *StoredFile) (*cluster.Inventory, error) {
	identity, err := st.cluster.Identity(ctx, f.Cluster)
	if err != nil {
		return nil, err
	}
	inv, err := st.cluster.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	f.Cluster = identity
	f.Claimant = cmp.Or(f.Claimant, newClaimant())
	f.Copies = f.copiesByCurrentPlace(inv)
	st.newFileMarkers(inv, f).forgetTakenOver(ctx)
	return inv, nil
}

// copiesByCurrentPlace returns the copies in a new map, keyed as the storage is now: it may have become
// shared, or stopped being so. If two places stood for one file, deleting one copy would delete the other too.
func (f *StoredFile) copiesByCurrentPlace(inv *cluster.Inventory) map[string]int64 {
	storage := cluster.StorageOf(f.Volume)
	nodes := inv.NodesWith(storage)
	copies := map[string]int64{}
	for place, size := range f.Copies {
		switch {
		case inv.SharesFiles(storage):
			copies[everyNode] = max(size, copies[everyNode])
		case place == everyNode && len(nodes) > 0:
			for _, node := range nodes {
				copies[node] = size
			}
		default:
			copies[place] = size
		}
	}
	return copies
}

// NameOf returns the name of the file that a volume id stands for.
func NameOf(volid string) string {
	_, _, fileName := cluster.SplitFileVolume(volid)
	return fileName
}

// fileCopy is one copy of a file.
type fileCopy struct {
	Volume string `json:"volume"`
	Place  string `json:"place"`
}

// isBeside reports whether two copies are on the same storage in the same place.
func (f fileCopy) isBeside(other fileCopy) bool {
	return f.Place == other.Place && cluster.StorageOf(f.Volume) == cluster.StorageOf(other.Volume)
}

func (f fileCopy) String() string {
	if f.Place == everyNode {
		return f.Volume
	}
	return f.Volume + " on " + f.Place
}

// isOverwritten reports whether our finished copy in a place has another size now, which makes it somebody else's file.
func (f *StoredFile) isOverwritten(place string, listed listing) bool {
	return listed.has(f.Volume) && f.isFinishedAt(place) && listed.sizes[f.Volume] != f.Copies[place]
}

func warnOverwritten(ctx context.Context, at fileCopy) {
	lifecycle.Warnf(ctx, "%s has been overwritten with another file, so it is not deleted", at)
}
