package files

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// everyNode is the one place of a file on a shared storage. Any other place is a node's name.
const everyNode = "*"

// Placement says where an Image or a CloudInit keeps its file.
type Placement struct {
	Storage string
	// Nodes is empty for all that have the storage.
	Nodes []string
	// NodesPath is the input that Nodes came from.
	NodesPath string
}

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

func newClaimant() string { return rand.Text() }

const claimantMarkLength = 6

// claimantMark stands for the holder in file names.
func (f *StoredFile) claimantMark() string { return lifecycle.Hash(f.Claimant)[:claimantMarkLength] }

// Size is that of the largest copy.
func (f *StoredFile) Size() (size input.Size) {
	for _, bytes := range f.Copies {
		size = max(size, input.Size(bytes))
	}
	return size
}

// ClaimFile notes that a resource which the program still declares has this file. It sends nothing.
//
// Pulumi deletes a replaced resource after it has created the replacement or,
// in a later run, diffed it. So both claim the file, and the delete spares it.
func (st *Store) ClaimFile(f StoredFile) {
	st.cluster.Program.FileClaims.Set(f.Volume, cluster.FileClaim{Holder: f.Claimant, Places: input.SortedKeys(f.Copies)})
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

// placesOf returns the places that a placement stands for. A node that is offline is
// fine if it holds its copy. An empty content type is one that is not known yet.
func placesOf(inv *cluster.Inventory, p Placement, content string, held map[string]int64, problems *input.Problems) []string {
	shared, nodes := inv.SharesFiles(p.Storage), p.Nodes
	if len(nodes) == 0 {
		nodes = slices.DeleteFunc(inv.NodesWith(p.Storage), func(node string) bool { return !inv.Nodes[node].Online && held[node] == 0 })
	}
	if online := inv.OnlineNodes(); len(nodes) == 0 && len(online) > 0 {
		nodes = online[:1] // It has no such storage, and the check below says what it has.
	}
	for _, node := range nodes {
		if _, exists := inv.Nodes[node]; !exists || !shared && held[node] == 0 {
			problems.Check(p.NodesPath, inv.CheckNode(node))
		}
		if inv.Nodes[node].Online && (content != "" || inv.Storages[node][p.Storage].Name == "") {
			_, err := inv.StorageFor(node, p.Storage, cmp.Or(content, cluster.ContentISO))
			problems.Check("storage", err)
		}
	}
	if shared {
		return []string{everyNode}
	}
	return nodes
}

// NameOf returns the name of the file that a volume id stands for.
func NameOf(volid string) string {
	_, _, fileName := cluster.SplitFileVolume(volid)
	return fileName
}

// CheckPlacement checks what can be checked of a file whose content is not known yet.
func (st *Store) CheckPlacement(ctx context.Context, p Placement, f StoredFile) error {
	inv, err := st.openFile(ctx, &f)
	if err != nil {
		return err
	}
	var problems input.Problems
	placesOf(inv, p, "", f.Copies, &problems)
	return problems.Err()
}

// nodeToReach returns the node through which a place is reached: for a shared storage, a preferred one if it can.
func nodeToReach(inv *cluster.Inventory, storage, place string, preferred []string) (string, error) {
	if place != everyNode {
		if !inv.Nodes[place].Online {
			return "", fmt.Errorf("cannot reach storage %s on %s: %w. Bring it back, or remove it from the cluster", storage, place, api.ErrNodeDown)
		}
		return place, nil
	}
	nodes := slices.DeleteFunc(slices.Concat(preferred, inv.NodesWith(storage), inv.OnlineNodes()), func(node string) bool {
		return !inv.Nodes[node].Online
	})
	if len(nodes) == 0 {
		return "", fmt.Errorf("cannot reach storage %s: %w", storage, api.ErrNodeDown)
	}
	return nodes[max(0, slices.IndexFunc(nodes, func(node string) bool { return inv.Storages[node][storage].Active }))], nil
}

// fileCopy is one copy of a file.
type fileCopy struct {
	Volume string `json:"volume"`
	Place  string `json:"place"`
}

func (f fileCopy) String() string {
	if f.Place == everyNode {
		return f.Volume
	}
	return f.Volume + " on " + f.Place
}

// listing is the listing of one content type at one place.
type listing struct {
	// node is the one that was asked, if any.
	node  string
	sizes map[string]int64
}

func (l listing) has(volid string) bool {
	_, ok := l.sizes[volid]
	return ok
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

// awaitUploadsOf lets a write whose outcome is unknown come to its end, so that a delete does not miss its file.
func (st *Store) awaitUploadsOf(ctx context.Context, f StoredFile) {
	if slices.Contains(slices.Collect(maps.Values(f.Copies)), 0) {
		st.AwaitUploads(ctx)
	}
}

// isOverwritten reports that someone has put another file in the place of ours.
func (f *StoredFile) isOverwritten(place string, found listing) bool {
	return found.has(f.Volume) && f.Copies[place] != 0 && found.sizes[f.Volume] != f.Copies[place]
}

func warnOverwritten(ctx context.Context, at fileCopy) {
	lifecycle.Warnf(ctx, "%s has been overwritten with another file, so it is not deleted", at)
}

// RefreshFile drops the copies that are proven gone, and marks the file unfinished if there are any.
func (st *Store) RefreshFile(ctx context.Context, f *StoredFile) error {
	inv, err := st.openFile(ctx, f)
	if err != nil {
		return err
	}
	for _, place := range input.SortedKeys(f.Copies) {
		at := fileCopy{f.Volume, place}
		if node, err := nodeToReach(inv, cluster.StorageOf(f.Volume), place, nil); err == nil {
			st.awaitFileTasks(ctx, node) // A killed run may be deleting this very file.
		}
		found, err := st.listingAt(ctx, inv, at)
		switch {
		case api.IsOutOfReach(err):
			lifecycle.Warnf(ctx, "could not check %s, so it stays in state: %v", at, err)
		case err != nil:
			return err
		case f.Copies[place] == 0:
		case f.isOverwritten(place, found):
			lifecycle.Warnf(ctx, "%s has been overwritten with another file, which is not ours to manage", at)
			fallthrough
		case !found.has(f.Volume):
			delete(f.Copies, place)
			f.Unfinished = true
		}
	}
	return nil
}

// ImportFile adopts the file that id names, storage:content/name, on every node that
// has it or on the one that the id starts with. The record has no copies if there is none.
func (st *Store) ImportFile(ctx context.Context, id string) (StoredFile, Placement, error) {
	f, p := StoredFile{Volume: input.Trim(id), Named: true}, Placement{NodesPath: "the id's node"}
	if node, rest, ok := strings.Cut(f.Volume, "/"); ok && !strings.Contains(node, ":") {
		f.Volume, p.Nodes = rest, []string{node}
	}
	storage, content, fileName := cluster.SplitFileVolume(f.Volume)
	p.Storage = storage
	if fileName == "" || (content != cluster.ContentISO && content != cluster.ContentImport) {
		return f, p, fmt.Errorf("%q is not the id of a file. Write it as local:iso/NAME or local:import/NAME, with or without NODE/ in front", id)
	}
	inv, err := st.openFile(ctx, &f)
	if err != nil {
		return f, p, err
	}
	var problems input.Problems
	places := placesOf(inv, p, content, nil, &problems)
	if err := problems.Err(); err != nil {
		return f, p, err
	}
	for _, place := range places {
		found, err := st.listingAt(ctx, inv, fileCopy{f.Volume, place}, p.Nodes...)
		if err != nil {
			return f, p, err
		}
		if found.has(f.Volume) {
			f.Copies[place] = found.sizes[f.Volume]
		}
	}
	if len(slices.Compact(slices.Collect(maps.Values(f.Copies)))) > 1 {
		return f, p, fmt.Errorf("the files named %s on %s differ in size. Import one of them, as NODE/%[1]s",
			f.Volume, strings.Join(input.SortedKeys(f.Copies), ", "))
	}
	if !inv.SharesFiles(storage) {
		p.Nodes = input.SortedKeys(f.Copies)
	}
	return f, p, nil
}
