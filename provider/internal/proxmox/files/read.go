package files

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// RefreshFile drops from the record the copies that are gone or overwritten, and then marks it unfinished.
// A copy that cannot be checked stays.
func (st *Store) RefreshFile(ctx context.Context, f *StoredFile) error {
	inv, err := st.openFile(ctx, f)
	if err != nil {
		return err
	}
	for _, place := range input.SortedKeys(f.Copies) {
		lost, err := st.isLost(ctx, inv, f, place)
		if err != nil {
			return err
		}
		if lost {
			delete(f.Copies, place)
			f.Unfinished = true
		}
	}
	return nil
}

// isLost reports whether a finished copy is gone or overwritten. It warns of the latter, and of a node that is down.
func (st *Store) isLost(ctx context.Context, inv *cluster.Inventory, f *StoredFile, place string) (bool, error) {
	at := fileCopy{f.Volume, place}
	if node, err := nodeToReach(inv, cluster.StorageOf(f.Volume), place, nil); err == nil {
		st.awaitFileTasks(ctx, node) // A killed run may be deleting this very file.
	}
	listed, err := st.listingAt(ctx, inv, at)
	switch {
	case api.IsOutOfReach(err):
		lifecycle.Warnf(ctx, "could not check %s, so it stays in state: %v", at, err)
		return false, nil
	case err != nil:
		return false, err
	case f.isOverwritten(place, listed):
		lifecycle.Warnf(ctx, "%s has been overwritten with another file, which is not ours to manage", at)
		return true, nil
	}
	return f.isFinishedAt(place) && !listed.has(f.Volume), nil
}

// ImportFile adopts an existing file. id is storage:content/name for the copies on all nodes, or
// NODE/storage:content/name for one. If there is no such file, the record has no copies.
func (st *Store) ImportFile(ctx context.Context, id string) (StoredFile, Placement, error) {
	f := StoredFile{Volume: input.Trim(id), Named: true}
	p := Placement{NodesPath: "the id's node"}
	if node, rest, ok := strings.Cut(f.Volume, "/"); ok && !strings.Contains(node, ":") {
		f.Volume = rest
		p.Nodes = []string{node}
	}
	storage, content, fileName := cluster.SplitFileVolume(f.Volume)
	p.Storage = storage
	if fileName == "" || !isFileContent(content) {
		return f, p, fmt.Errorf("%q is not the id of a file. Write it as local:iso/NAME, local:import/NAME or local:vztmpl/NAME, with or without NODE/ in front", id)
	}
	inv, err := st.openFileFor(ctx, &f, p, content)
	if err != nil {
		return f, p, err
	}
	places, err := placesOf(inv, p, content, nil)
	if err != nil {
		return f, p, err
	}
	for _, place := range places {
		listed, err := st.listingAt(ctx, inv, fileCopy{f.Volume, place}, p.Nodes...)
		if err != nil {
			return f, p, err
		}
		if listed.has(f.Volume) {
			f.Copies[place] = listed.sizes[f.Volume]
		}
	}
	sizes := slices.Compact(slices.Sorted(maps.Values(f.Copies)))
	if len(sizes) > 1 {
		return f, p, fmt.Errorf("the files named %s on %s differ in size. Import one of them, as NODE/%[1]s",
			f.Volume, strings.Join(input.SortedKeys(f.Copies), ", "))
	}
	if !inv.SharesFiles(storage) {
		p.Nodes = input.SortedKeys(f.Copies)
	}
	return f, p, nil
}
