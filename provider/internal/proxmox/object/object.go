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
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A Kind describes one sort of object.
type Kind struct {
	// Noun is its name in messages, and Token its Pulumi type.
	Noun, Token string
	// Path takes the requests that create, change and delete one.
	Path string
	// NameKey is the parameter that names it, and TextKey that of its free text.
	NameKey, TextKey string
	// Read returns nil if the cluster has no such object.
	Read func(ctx context.Context, c *cluster.Cluster, name string) (*Object, error)
	// Children, if set, lists the members that Read does not show. Only a delete asks.
	Children func(ctx context.Context, c *cluster.Cluster, name string) ([]string, error)
	// Expect, if set, tells the later previews of a run that the object would be made.
	Expect func(program *cluster.Program, name string)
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
	// Settings are the managed inputs beside the name and the text. Each is a whole key, never an option in one.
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
	// Applied has, by input path, the key of each setting that we wrote. Dropping such an input resets the key.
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
		r.Applied[setting.Path] = setting.Key
	}
}

// noteEnd notes how a create or update ended.
func (r *Record) noteEnd(spec Spec, err error) {
	r.NoteEnd(spec.Label, err)
	if err == nil {
		maps.DeleteFunc(r.Applied, func(path, _ string) bool { return spec.drops(path) })
	}
}
