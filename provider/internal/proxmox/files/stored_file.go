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
	Cluster string `json:"cluster"`
	// Claimant is random. It tells the resource from others with its URN, such as its replacement.
	Claimant string `json:"holder"`
	Volume   string `json:"volume"`
	// Copies has the size of each copy by place. Zero is a write whose outcome is unknown.
	Copies map[string]int64 `json:"copies"`
	// Marker is the volume id of our markers, while there may be any. See [fileMarkers].
	Marker string `json:"marker,omitempty"`
	// Named is set if the user chose the name.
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

// openFile checks that this is the file's cluster, and readies the record for an operation.
func (st *Store) openFile(ctx context.Context, f *StoredFile) (*cluster.Inventory, error) {
	identity, err := st.cluster.Identity(ctx, f.Cluster)
	if err != nil {
		return nil, err
	}
	inv, err := st.cluster.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	// The storage may have been marked shared, or no longer, since. Two places that
	// are one file would otherwise let the removal of one take the other along.
	storage, copies := cluster.StorageOf(f.Volume), map[string]int64{}
	nodes := inv.NodesWith(storage)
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
	f.Cluster, f.Claimant, f.Copies = identity, cmp.Or(f.Claimant, newClaimant()), copies
	return inv, nil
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

// isOverwritten reports that someone has put another file in the place of ours.
func (f *StoredFile) isOverwritten(place string, found listing) bool {
	return found.has(f.Volume) && f.Copies[place] != 0 && found.sizes[f.Volume] != f.Copies[place]
}

func warnOverwritten(ctx context.Context, at fileCopy) {
	lifecycle.Warnf(ctx, "%s has been overwritten with another file, so it is not deleted", at)
}
