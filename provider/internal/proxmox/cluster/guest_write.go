package cluster

import (
	"context"
	"net/http"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// Write changes a VM's config; an empty value removes its key. The digest makes the write fail if the
// VM has changed since we looked, so a write and its repeat never both apply, nor any to a stranger.
func (gs *Guests) Write(ctx context.Context, vm *Guest, values Config, extra api.Params) error {
	p, method, removed := api.Params{"digest": vm.Digest}, http.MethodPut, []string{}
	for _, key := range input.SortedKeys(values) {
		value := values[key]
		switch key {
		case "description":
			value = MarkedDescription(value, vm.Marker, vm.Marks)
		case "tags":
			value = strings.Trim(value+";"+vm.RestartTag, ";")
		}
		if value == "" {
			removed = append(removed, key) // An empty value would not clear it.
		} else {
			p[key] = value
		}
		// What may allocate or free runs as a task, which does not hold one of the node's three workers.
		if IsDrive(key) || IsUnused(key) {
			method = http.MethodPost
		}
	}
	if len(removed) > 0 {
		p["delete"] = strings.Join(removed, ",")
	}
	for key, value := range extra {
		p[key] = value
	}
	err := gs.cluster.API.Run(ctx, method, vm.Path("/config"), p, api.Watch{Progress: true})
	if api.Is(err, api.HotplugFailed) && !api.Is(err, api.TimedOut) {
		// All was written, and this part stays pending. The next look decides about a restart.
		lifecycle.Warnf(ctx, "%s could not take a change while running: %v", vm, err)
		return nil
	}
	return err
}

// Rewrite makes a write that is no step of a plan: change sees the VM afresh for each attempt.
func (gs *Guests) Rewrite(ctx context.Context, vm *Guest, change func(*Guest) Config) (*Guest, error) {
	current := vm
	err := lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) (err error) {
		if current == nil {
			current, err = gs.Locate(ctx, vm.Node, vm.VMID)
			if err != nil {
				return err
			}
			if current.UUID() != vm.UUID() {
				return ErrStranger(current)
			}
			current.Status = vm.Status
			current.ReadNotes(vm.DeclaredNotes)
		}
		edited := *current
		vm, current = &edited, nil
		values := change(vm)
		if len(values) == 0 {
			return nil
		}
		return gs.Write(ctx, vm, values, nil)
	}})
	return vm, err
}

// SetMark writes a mark, or with "" removes it. A login that may not edit the notes goes without.
func (gs *Guests) SetMark(ctx context.Context, vm *Guest, kind, value string) error {
	_, err := gs.Rewrite(ctx, vm, func(vm *Guest) Config {
		if vm.Marks[kind] == value {
			return nil
		}
		vm.Marks = collections.CopyMap(vm.Marks)
		Config(vm.Marks).Set(Location{Key: kind}, value)
		return Config{"description": vm.Live["description"]}
	})
	if api.IsForbidden(err) {
		return nil
	}
	return err
}
