package cluster

import (
	"context"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// StorageCheck adds up what a plan needs of storages, and notes where that cannot be had.
type StorageCheck struct {
	cluster   *Cluster
	inventory *Inventory
	version9  bool
	problems  *input.Problems
	// Kind is that of the guest whose volumes are checked.
	Kind Kind
	// Needed is the space that the plan takes, by node/storage.
	Needed map[string]input.Size
	// possible is the space that it may take besides, for copies of volumes that do not tell how much they hold.
	possible map[string]input.Size
}

// NewStorageCheck returns a check that adds what it finds to problems.
func NewStorageCheck(c *Cluster, inv *Inventory, version9 bool, problems *input.Problems) *StorageCheck {
	return &StorageCheck{
		cluster: c, inventory: inv, version9: version9, problems: problems, Kind: QEMU,
		Needed: map[string]input.Size{}, possible: map[string]input.Size{},
	}
}

// Storage checks that a storage takes a type of content and has so much space left. Before
// it says no, it asks the node itself, because the cluster's listing is up to 10 s old.
func (c *StorageCheck) Storage(ctx context.Context, path, node, name, content string, space input.Size) bool {
	storage, err := c.inventory.StorageFor(node, name, content)
	if err != nil {
		c.problems.Check(path, err)
		return false
	}
	c.Needed[node+"/"+name] += space
	space = c.Needed[node+"/"+name]
	if storage.Active && (space <= storage.Free() || storage.Total == 0) {
		return true
	}
	switch now, err := c.status(ctx, node, name); {
	case err != nil:
		c.problems.Addf(path, "storage %s on %s is not available: %v", name, node, err)
	case now.Active == 0:
		c.problems.Addf(path, "storage %s on %s is not active. Bring it back, or use another", name, node)
	case space > input.Size(now.Avail):
		c.problems.Addf(path, "storage %s on %s has %s free, and this needs %s. Make room, or use another",
			name, node, input.Size(now.Avail).Rounded(), space.Rounded())
	default:
		return true
	}
	return false
}

// Volume checks a storage for a volume of some size, of which data bytes will be written at once.
// If that is [UnknownUse] and the whole size may not fit, it warns, and refuses only a storage that is full.
func (c *StorageCheck) Volume(ctx context.Context, path, node, name string, size, data input.Size) {
	storage := c.inventory.Storages[node][name]
	if c.isThick(ctx, storage) {
		data = size
	}
	if !c.Storage(ctx, path, node, name, c.Kind.Content, max(data, 0)) || data != UnknownUse {
		return
	}
	c.possible[node+"/"+name] += size
	atMost := c.Needed[node+"/"+name] + c.possible[node+"/"+name]
	if storage.Total == 0 || atMost <= storage.Free() {
		return
	}
	now, err := c.status(ctx, node, name)
	switch {
	case err != nil:
	case now.Avail == 0:
		c.problems.Addf(path, "storage %s on %s has %s free, and this takes up to %s. Make room, or use another",
			name, node, input.Size(now.Avail).Rounded(), atMost.Rounded())
	case atMost > input.Size(now.Avail):
		lifecycle.Warnf(ctx, "%s: storage %s on %s has %s free, and this takes up to %s. The disk's present storage does not tell "+
			"how much data it holds, so the copy goes ahead. If the data may not fit, make room first",
			path, name, node, input.Size(now.Avail).Rounded(), atMost.Rounded())
	}
}

// isThick reports whether a volume is known to take its whole size at once.
func (c *StorageCheck) isThick(ctx context.Context, storage Storage) bool {
	// A container's dataset reserves nothing.
	if allocation := storage.Traits().Allocation; allocation != ThickUnlessSparse || c.Kind.IsContainer {
		return allocation == Thick
	}
	all, _ := c.cluster.StorageOptions(ctx) // The server refuses what it cannot reserve.
	options, listed := all[storage.Name]
	return listed && !options.Sparse
}

type storageStatus struct{ Active, Avail api.Number }

func (c *StorageCheck) status(ctx context.Context, node, name string) (now storageStatus, err error) {
	err = c.cluster.API.Get(ctx, api.Pathf("/nodes/%s/storage/%s/status", node, name), nil, &now)
	return now, err
}

// Format refuses a format that the storage lacks, which the server would silently replace with another.
func (c *StorageCheck) Format(ctx context.Context, path, node, name, format string) {
	storage := c.inventory.Storages[node][name]
	if format == "" || storage.Formats() == nil || slices.Contains(storage.Formats(), format) {
		return
	}
	// For LVM it depends on the storage's snapshot-as-volume-chain.
	if format == storage.Traits().ChainFormat && c.version9 && c.listsFormat(ctx, node, name, format) {
		return
	}
	c.problems.Addf(path, "storage %s (%s) cannot hold the format %s. %s",
		name, storage.Type, format, input.Choices("", storage.Formats()))
}

// listsFormat reports whether the server lists a format for a storage. If it cannot be asked, it does not.
func (c *StorageCheck) listsFormat(ctx context.Context, node, name, format string) bool {
	var rows []struct {
		// Format is a pair: the set of the valid formats, and the default.
		Format []any `json:"format"`
	}
	err := c.cluster.API.Get(ctx, api.Pathf("/nodes/%s/storage", node), api.Params{"storage": name, "format": 1}, &rows)
	if err != nil || len(rows) == 0 || len(rows[0].Format) == 0 {
		return false
	}
	valid, _ := rows[0].Format[0].(map[string]any)
	_, listed := valid[format]
	return listed
}
