package proxmox

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// A Label is the declared name and free text of a pool or a snapshot.
type Label struct {
	// Owner is the resource's URN.
	Owner, Name string
	// Text is the comment or description. Nil is not declared.
	Text *string
	// Unmanaged is set if the text is unknown or ignored.
	Unmanaged bool
}

// LabelRecord is what state remembers about a pool or a snapshot. It is stored as JSON.
type LabelRecord struct {
	// Marker is set from our create call until we have seen what it made. Until then, only what bears it is ours.
	Marker string `json:"marker,omitempty"`
	// Unfinished is set while the next update has work left, whatever the inputs say.
	Unfinished bool `json:"unfinished,omitempty"`
	// TextApplied is set if we wrote the text, so that dropping it clears it.
	TextApplied bool `json:"textApplied,omitempty"`
}

// marker includes the name, so that only this very resource matches.
func (l Label) marker() string { return lifecycle.Hash(l.Owner, l.Name) + "-0" }

// splitMarker takes the mark of an unfinished create off a text.
// We write the mark alone, so one that follows other text is the user's.
func splitMarker(marked string) (text, marker string) {
	m := markerLine.FindStringSubmatch(marked)
	if m == nil || m[0] != marked {
		return strings.TrimSpace(marked), ""
	}
	return "", m[1]
}

// wanted returns the text that is to replace the observed one.
func (l Label) wanted(observed string, record LabelRecord) string {
	switch {
	case l.Unmanaged:
	case l.Text != nil:
		return *l.Text
	case record.TextApplied:
		return ""
	}
	return observed
}

// noteEnd notes how an operation ended.
func (r *LabelRecord) noteEnd(l Label, err error) {
	r.Unfinished = err != nil
	if err == nil && l.Text == nil && !l.Unmanaged {
		r.TextApplied = false
	}
}

// PoolRecord is what state remembers about a pool. A pool has no identity but its name and its cluster.
type PoolRecord struct {
	Cluster string `json:"cluster,omitempty"`
	LabelRecord
}

// PoolListing is one look at a pool.
type PoolListing struct {
	Comment string
	marker  string
	members []string
}

// readPool returns nil if the cluster has no such pool.
func (c *Cluster) readPool(ctx context.Context, name string) (*PoolListing, error) {
	var rows []struct {
		Comment api.Text
		Members []resourceRow
	}
	err := c.API.Get(ctx, "/pools", api.Params{"poolid": name}, &rows)
	if api.Is(err, api.PoolMissing) {
		return nil, nil
	} else if err != nil {
		return nil, err
	} else if len(rows) != 1 {
		return nil, fmt.Errorf("the cluster listed %d pools named %s", len(rows), name)
	}
	pool := &PoolListing{}
	pool.Comment, pool.marker = splitMarker(string(rows[0].Comment))
	for _, member := range rows[0].Members {
		switch entry := (&Guest{Kind: QEMU, VMID: int(member.VMID), Live: Config{"name": string(member.Name)}}).String(); member.Type {
		case "storage":
			pool.members = collections.With(pool.members, "storage "+string(member.Storage))
		case "lxc":
			pool.members = append(pool.members, "container"+strings.TrimPrefix(entry, "VM"))
		default:
			pool.members = append(pool.members, entry)
		}
	}
	return pool, nil
}

// poolNames lists the pools that we may see.
func (c *Cluster) poolNames(ctx context.Context) (names []string, err error) {
	var rows []struct{ PoolID api.Text }
	err = c.API.Get(ctx, "/pools", nil, &rows)
	for _, row := range rows {
		names = append(names, string(row.PoolID))
	}
	return names, err
}

// ReadPool returns a record's pool, or nil if it is proven to be gone. With an empty record it imports.
func (ps *Pools) ReadPool(ctx context.Context, name string, record *PoolRecord) (*PoolListing, error) {
	identity, err := ps.cluster.Identity(ctx, record.Cluster)
	if err != nil {
		return nil, err
	}
	record.Cluster = identity
	pool, err := ps.cluster.readPool(ctx, name)
	if pool == nil || (record.Marker != "" && pool.marker != record.Marker) {
		return nil, err
	}
	record.Marker, record.Unfinished = "", record.Unfinished || pool.marker != ""
	return pool, nil
}

func errPoolTaken(name string) error {
	return fmt.Errorf("pool %s already exists, and is left alone. Use another name, or adopt it: "+
		"`pulumi import virt:proxmox:Pool NAME %s`. %s", name, name, twinHint)
}

// PreviewCreatePool warns of a name that is taken, since this run may yet free it.
// If the pool replaces the one named replaced, that is an error.
func (ps *Pools) PreviewCreatePool(ctx context.Context, l Label, replaced string) error {
	pool, err := ps.cluster.readPool(ctx, l.Name)
	switch {
	case pool == nil || pool.marker == l.marker() || replaced == l.Name:
	case replaced != "":
		return errPoolTaken(l.Name)
	default:
		lifecycle.Warnf(ctx, "%v. Unless this run deletes it first, the update will stop here", errPoolTaken(l.Name))
	}
	return err
}

// ApplyPool creates a pool, or updates the record's. exists is set if one of ours may exist, whatever the error.
func (ps *Pools) ApplyPool(ctx context.Context, l Label, record *PoolRecord) (pool *PoolListing, exists bool, err error) {
	exists = record.Cluster != ""
	if !exists {
		record.Marker, record.TextApplied = l.marker(), l.Text != nil
		defer func() { ps.cluster.Program.MadeObjects.Set("pool "+l.Name, exists) }()
	}
	err = lifecycle.Converge(ctx, struct{}{}, func(ctx context.Context) (plan chores, err error) {
		pool, err = ps.ReadPool(ctx, l.Name, record)
		if err != nil {
			return plan, err
		}
		l.Unmanaged = l.Unmanaged && (pool == nil || pool.marker == "") // An ignored comment still gets its first value.
		switch {
		case pool == nil && record.Marker == "":
			return plan, fmt.Errorf("pool %s no longer exists. Run `pulumi up --refresh` to create it anew", l.Name)
		case pool == nil:
			plan.Add(chore{what: "create pool " + l.Name, do: func(ctx context.Context) error {
				err := ps.cluster.API.Send(ctx, http.MethodPost, "/pools", api.Params{"poolid": l.Name, "comment": markedDescription("", record.Marker, nil)}, nil)
				if api.Is(err, api.AlreadyExists) {
					if found, _ := ps.cluster.readPool(ctx, l.Name); found != nil && found.marker == record.Marker {
						return nil // An earlier attempt of ours arrived late.
					}
					return errPoolTaken(l.Name)
				}
				exists = exists || api.MayHaveHappened(ctx, err)
				return err
			}})
		case pool.marker != "" || pool.Comment != l.wanted(pool.Comment, record.LabelRecord):
			exists = true
			plan.Add(chore{what: "set the comment of pool " + l.Name, do: func(ctx context.Context) error {
				record.TextApplied = record.TextApplied || l.Text != nil
				return ps.cluster.API.Send(ctx, http.MethodPut, "/pools", api.Params{"poolid": l.Name, "comment": l.wanted(pool.Comment, record.LabelRecord)}, nil)
			}})
		}
		return plan, nil
	})
	record.noteEnd(l, err)
	return pool, exists, err
}

// DeletePool deletes a pool, unless it has members.
func (ps *Pools) DeletePool(ctx context.Context, name string, record PoolRecord) error {
	if ps.cluster.Program.MadeObjects.Get("pool " + name) {
		return nil
	}
	deleted := false
	return lifecycle.Converge(ctx, struct{}{}, func(ctx context.Context) (plan chores, err error) {
		pool, err := ps.ReadPool(ctx, name, &record)
		if deleted && api.IsForbidden(err) {
			return plan, nil // Our permissions on the pool went with it.
		} else if pool == nil {
			return plan, err
		}
		names, err := ps.cluster.poolNames(ctx)
		if err != nil {
			return plan, err
		}
		for _, other := range names {
			if strings.HasPrefix(other, name+"/") {
				pool.members = append(pool.members, "pool "+other)
			}
		}
		if len(pool.members) > 0 {
			return plan, fmt.Errorf("pool %s still has %s, so it was not deleted. Take them out of it first", name, strings.Join(pool.members, ", "))
		}
		plan.Add(chore{what: "delete pool " + name, do: func(ctx context.Context) error {
			err := ps.cluster.API.Send(ctx, http.MethodDelete, "/pools", api.Params{"poolid": name}, nil)
			deleted = err == nil
			return err
		}})
		return plan, nil
	})
}
