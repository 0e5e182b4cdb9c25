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
	inv, err := st.openFileFor(ctx, &f, p, content)
	if err != nil {
		return f, p, err
	}
	places, err := placesOf(inv, p, content, nil)
	if err != nil {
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
