// Package object is the one loop for plain configuration objects, such as pools: those that have
// a name and some keys, and that one request creates, changes or deletes. A [Kind] says what is particular to each.
//
// An object has no identity but its name and its cluster. So a create first puts a marker of ours
// in the object's free text, and takes it out last. A namesake without that marker is never adopted.
package object

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A Kind describes one sort of object.
type Kind struct {
	// Noun is its name in messages, and Token its Pulumi type.
	Noun, Token string
	// Path takes the requests that create, change and delete one. With NameInPath, the last two go to Path/name.
	Path       string
	NameInPath bool
	// NameKey is the parameter that names it, and TextKey that of its free text.
	NameKey, TextKey string
	// Defaults has the values that a new object gets unless it declares others, and that a dropped input goes back to.
	Defaults cluster.Config
	// Requires has, by key, another that the server wants in every request that sets the first.
	Requires map[string]string
	// Read returns nil if the cluster has no such object.
	Read func(ctx context.Context, c *cluster.Cluster, name string) (*Object, error)
	// Children, if set, lists the members that Read does not show. Only a delete asks.
	Children func(ctx context.Context, c *cluster.Cluster, name string) ([]string, error)
	// Expect, if set, tells the later previews of a run that the object would be made.
	Expect func(program *cluster.Program, name string)
	// Reconcile, if set, takes out of the wanted config what cannot stand beside the declared settings.
	Reconcile func(want cluster.Config, spec Spec)
	// Check, if set, is asked about a change in its preview and before its first write. It may warn, and writes nothing.
	Check func(ctx context.Context, c *cluster.Cluster, change Change) error
}

// A Change is what a create or update would do to an object's config.
type Change struct {
	Spec
	// Before is nil for a create.
	Before, After cluster.Config
	Preview       bool
}

// Changes reports whether one of the keys is set, changed or reset.
func (c Change) Changes(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return c.Before[key] != c.After[key] })
}

// Sets reports whether one of the keys gets a new value.
func (c Change) Sets(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return c.Changes(key) && c.After.Has(key) })
}

// pathOf returns where the requests go that change or delete an object, and the parameters that name it there.
func (k *Kind) pathOf(name string) (string, api.Params) {
	if k.NameInPath {
		return k.Path + api.Pathf("/%s", name), api.Params{}
	}
	return k.Path, api.Params{k.NameKey: name}
}

// describe names an object in messages: "pool dev".
func (k *Kind) describe(name string) string { return k.Noun + " " + name }

func (k *Kind) errTaken(name string) error {
	return fmt.Errorf("%s already exists, and is left alone. Use another name, or adopt it: "+
		"`pulumi import %s NAME %s`. %s", k.describe(name), k.Token, name, cluster.TwinHint)
}

// An Object is what the server has.
type Object struct {
	// Text and Marker are the free text, as [cluster.SplitMarker] splits it.
	Text, Marker string
	// Config has the other keys.
	Config cluster.Config
	// Members names what is in the object. While there are any, it is not deleted.
	Members []string
}

// A Spec is what a program declares.
type Spec struct {
	cluster.Label
	// Settings are the managed inputs beside the name and the text. Each is a key, or an option in one. An empty value resets it.
	Settings []cluster.Setting
	// UnmanagedPaths are the inputs that are neither written nor reset.
	UnmanagedPaths input.Paths
}

// drops reports whether the program no longer has the setting at path.
func (s Spec) drops(path string) bool {
	declared := slices.ContainsFunc(s.Settings, func(setting cluster.Setting) bool { return setting.Path == path })
	return !declared && !s.UnmanagedPaths.Covers(path)
}

// Record is what state remembers about an object. It is stored as JSON.
type Record struct {
	TextRecord
	// Applied has, by input path, the location of each setting that we wrote. Dropping such an input resets it.
	Applied map[string]string `json:"applied,omitempty"`
}

// TextRecord is all that is ever stored for an object that has only a name and a text.
type TextRecord struct {
	Cluster string `json:"cluster,omitempty"`
	cluster.LabelRecord
}

// noteApplied is called before the write, which may take effect even if it fails.
func (r *Record) noteApplied(settings []cluster.Setting) {
	for _, setting := range settings {
		r.Applied = collections.CopyMap(r.Applied)
		r.Applied[setting.Path] = setting.String()
	}
}

// noteEnd notes how a create or update ended.
func (r *Record) noteEnd(spec Spec, err error) {
	r.NoteEnd(spec.Label, err)
	if err == nil {
		maps.DeleteFunc(r.Applied, func(path, _ string) bool { return spec.drops(path) })
	}
}
