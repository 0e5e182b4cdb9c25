package object

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A Row is an object as the server sends it.
type Row map[string]api.Text

// Config returns some of the row's keys. A list of names becomes a text with commas.
func (r Row) Config(keys ...string) cluster.Config {
	config := cluster.Config{}
	for _, key := range keys {
		value := string(r[key])
		var list []string
		if strings.HasPrefix(value, "[") && json.Unmarshal([]byte(value), &list) == nil {
			value = strings.Join(list, ",")
		}
		config.Set(cluster.Location{Key: key}, value)
	}
	return config
}

// Object returns the row as an object with a free text, if textKey is set, and some other keys. A nil row gives nil.
func (r Row) Object(textKey string, keys ...string) *Object {
	if r == nil {
		return nil
	}
	found := &Object{Config: r.Config(keys...)}
	found.Text, found.Marker = cluster.SplitMarker(string(r[textKey]))
	return found
}

// ReadRow returns nil if the server says that there is no such object.
func ReadRow(ctx context.Context, c *cluster.Cluster, path string) (Row, error) {
	row := Row{}
	err := c.API.Get(ctx, path, nil, &row)
	switch {
	case api.Is(err, api.ObjectMissing):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return row, nil
}

// RequireRelease fails on a cluster that is too old to have some objects at all.
func RequireRelease(ctx context.Context, c *cluster.Cluster, objects string, major, minor int) error {
	recent, err := c.AtLeast(ctx, major, minor)
	if err == nil && !recent {
		return fmt.Errorf("%s need Proxmox VE %d.%d or later. Upgrade the cluster, or drop the resource", objects, major, minor)
	}
	return err
}

// FindRow returns the row of a list that has a name at a key, in any letter case, or nil.
func FindRow(ctx context.Context, c *cluster.Cluster, path, key, name string) (Row, error) {
	var rows []Row
	err := c.API.Get(ctx, path, nil, &rows)
	for _, row := range rows {
		if strings.EqualFold(string(row[key]), name) {
			return row, nil
		}
	}
	return nil, err
}

// Encode returns a list or a map as the value of one key. An empty one is no value.
func Encode(value any) string {
	text, _ := json.Marshal(value) // It holds only texts, numbers and booleans.
	if slices.Contains([]string{"null", "[]", "{}"}, string(text)) {
		return ""
	}
	return string(text)
}

// Decode is the reverse of Encode.
func Decode[T any](text string) (value T) {
	_ = json.Unmarshal([]byte(text), &value) // No value gives the zero one.
	return value
}

// GuestsThat names the guests of some nodes, or of all, that have something. It fails unless it can ask every one.
func GuestsThat(ctx context.Context, c *cluster.Cluster, since time.Time, nodes []string,
	has func(context.Context, cluster.ListedGuest) (bool, error),
) ([]string, error) {
	if !c.Holds(ctx, "/vms", "VM.Audit") {
		return nil, c.API.ErrHidden("not all guests can be seen", "VM.Audit", "/vms")
	}
	inv, err := c.InventorySince(ctx, since)
	if err != nil {
		return nil, err
	}
	vmids := slices.Sorted(maps.Keys(inv.Guests))
	names := make([]string, len(vmids))
	var group errgroup.Group
	group.SetLimit(api.RequestsPerNode)
	for i, vmid := range vmids {
		entry := inv.Guests[vmid]
		if len(nodes) > 0 && !slices.Contains(nodes, entry.Node) {
			continue
		}
		name := cluster.KindOf(entry.Container).Name(vmid)
		group.Go(func() error {
			if !inv.Nodes[entry.Node].Online {
				return fmt.Errorf("%s is on node %s, which is offline. Bring that back first", name, entry.Node)
			}
			found, err := has(ctx, entry)
			if found {
				names[i] = name
			}
			if errors.Is(err, cluster.ErrGone) || api.IsNotOnNode(err) {
				return nil
			}
			return err
		})
	}
	err = group.Wait()
	return collections.Without(names, ""), err
}

// ReadGuest returns a listed guest as of some time after since, or [cluster.ErrGone]. The operations of a run share the request.
func ReadGuest(ctx context.Context, c *cluster.Cluster, entry cluster.ListedGuest, since time.Time) (*cluster.Guest, error) {
	return cluster.Ask(ctx, c, fmt.Sprint("guest ", entry.VMID), since, func(ctx context.Context) (*cluster.Guest, error) {
		guest, err := c.Guests(cluster.KindOf(entry.Container)).ReadListed(ctx, entry)
		if guest == nil && err == nil {
			return nil, cluster.ErrGone
		}
		return guest, err
	})
}

// GuestsWithDevice names the guests that have, or will have after a restart, a device on a bus with a value at an option.
func GuestsWithDevice(ctx context.Context, c *cluster.Cluster, since time.Time, nodes []string, bus, option, value string) ([]string, error) {
	return GuestsThat(ctx, c, since, nodes, func(ctx context.Context, entry cluster.ListedGuest) (bool, error) {
		guest, err := ReadGuest(ctx, c, entry, since)
		if err != nil {
			return false, err
		}
		return slices.ContainsFunc([]cluster.Config{guest.Live, guest.Pending}, func(config cluster.Config) bool {
			return len(config.Keys(func(key string) bool { return cluster.BusOf(key) == bus && config.Options(key)[option] == value })) > 0
		}), nil
	})
}

// Listed joins the first few of some names for a message.
func Listed(names []string) string {
	const most = 8
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
