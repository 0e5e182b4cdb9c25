package cluster

import (
	"context"
	"maps"
	"net/http"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// Write changes a guest's config; an empty value removes its key. The digest makes the write fail if the
// guest has changed since we looked, so a write and its repeat never both apply, and neither reaches a later guest with the same VMID.
func (g *Guests) Write(ctx context.Context, guest *Guest, values Config, extra api.Params) error {
	p := api.Params{"digest": guest.Digest}
	method := http.MethodPut
	var removed []string
	for _, key := range input.SortedKeys(values) {
		value := values[key]
		switch key {
		case "description":
			value = MarkedDescription(value, guest.Marker, guest.Marks)
		case "tags":
			if guest.Marks[MarkRestart] == "" {
				value += ";" + guest.RestartTag
			}
			value = strings.Trim(value, ";")
		}
		if value == "" {
			removed = append(removed, key) // An empty value would not clear it.
		} else {
			p[key] = value
		}
		// What may allocate or free runs as a task, which does not hold one of the node's three workers.
		// A container has no such task.
		if (IsDrive(key) || IsUnused(key)) && !g.Kind.IsContainer {
			method = http.MethodPost
		}
	}
	if len(removed) > 0 {
		p["delete"] = strings.Join(removed, ",")
	}
	for key, value := range extra {
		p[key] = value
	}
	err := g.cluster.API.Run(ctx, method, guest.Path("/config"), p, api.Watch{Progress: true})
	if api.Is(err, api.HotplugFailed) && !api.Is(err, api.TimedOut) {
		// All was written, and this part stays pending. The next plan decides about a restart.
		lifecycle.Warnf(ctx, "%s could not take a change while running: %v", guest, err)
		return nil
	}
	return err
}

// Rewrite makes a write that is no step of a plan: change sees the guest afresh for each attempt.
func (g *Guests) Rewrite(ctx context.Context, guest *Guest, change func(*Guest) Config) (*Guest, error) {
	current := guest
	err := lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) (err error) {
		if current == nil {
			current, err = g.Locate(ctx, guest.Node, guest.VMID)
			if err != nil {
				return err
			}
			if current.UUID() != guest.UUID() {
				return ErrStranger(current)
			}
			current.Status = guest.Status
			current.ReadNotes(guest.DeclaredNotes)
		}
		edited := *current
		guest, current = &edited, nil
		values := change(guest)
		if len(values) == 0 {
			return nil
		}
		return g.Write(ctx, guest, values, nil)
	}})
	return guest, err
}

// SetRestartTag gives a guest its [RestartTag], or with "" removes it. Where the datacenter restricts tags, it goes in the notes.
// The same write sets the [MarkFallback].
func (g *Guests) SetRestartTag(ctx context.Context, guest *Guest, tag, fallback string) (*Guest, error) {
	inNotes := guest.Marks[MarkRestart] != ""
	change := func(guest *Guest) Config {
		values, marks := Config{}, collections.CopyMap(guest.Marks)
		Config(marks).Set(Location{Key: MarkFallback}, fallback)
		if inNotes {
			Config(marks).Set(Location{Key: MarkRestart}, tag)
		} else if guest.RestartTag != tag {
			values["tags"] = guest.Live["tags"]
		}
		if !maps.Equal(marks, guest.Marks) {
			values["description"] = guest.Live["description"]
		}
		guest.RestartTag, guest.Marks = tag, marks
		return values
	}
	changed, err := g.Rewrite(ctx, guest, change)
	if api.IsForbidden(err) && !inNotes && tag != "" {
		inNotes = true
		return g.Rewrite(ctx, guest, change)
	}
	return changed, err
}

// SetMark writes a mark, or with "" removes it. A login that may not edit the notes goes without.
func (g *Guests) SetMark(ctx context.Context, guest *Guest, kind, value string) error {
	_, err := g.Rewrite(ctx, guest, func(guest *Guest) Config {
		if guest.Marks[kind] == value {
			return nil
		}
		guest.Marks = collections.CopyMap(guest.Marks)
		Config(guest.Marks).Set(Location{Key: kind}, value)
		return Config{"description": guest.Live["description"]}
	})
	if api.IsForbidden(err) {
		return nil
	}
	return err
}
