package object

import (
	"maps"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// An Object is what the server has.
type Object struct {
	// Text and Marker are the free text, as [cluster.SplitMarker] splits it.
	Text, Marker string
	// Config has the other keys.
	Config cluster.Config
	// Digest is that of its list of rules.
	Digest string
	// Members names what is in the object. While there are any, it is not deleted.
	Members []string
	// NeedsUpdate is set if it has work left that its keys do not show.
	NeedsUpdate bool
}

// A Spec is what a program declares.
type Spec struct {
	cluster.Label
	// Settings are the managed inputs beside the name and the text. Each is a key, or an option in one. An empty value resets it.
	Settings []cluster.Setting
	// Former is the config as state has it. A setting that differs from that is ours even if it is found written, as by a killed run.
	Former cluster.Config
	// Fixed lists the keys that an update may not change.
	Fixed []string
	// Secrets has the values that the server never shows. NewSecrets has those that are yet to be written, with "" for a dropped one.
	Secrets, NewSecrets cluster.Config
	// UnmanagedPaths are the inputs that are neither written nor reset.
	UnmanagedPaths input.Paths
}

// drops reports whether the program no longer has the setting at path.
func (s Spec) drops(path string) bool {
	declared := slices.ContainsFunc(s.Settings, func(setting cluster.Setting) bool { return setting.Path == path })
	return !declared && !s.UnmanagedPaths.Touches(path)
}

// PathOf returns the input that declares a key, or "".
func (s Spec) PathOf(key string) string {
	for _, setting := range s.Settings {
		if setting.Key == key {
			return setting.Path
		}
	}
	return ""
}

// Record is what state remembers about an object. It is stored as JSON.
type Record struct {
	TextRecord
	// Applied has, by input path, the location of each setting that we wrote. Dropping such an input resets it.
	Applied map[string]string `json:"applied,omitempty"`
	// Baseline has, for an object that cannot be deleted, the values that their keys had before.
	Baseline cluster.Config `json:"baseline,omitempty"`
	// Sent is set beside Marker once the create of an object with no free text may have reached the server.
	Sent bool `json:"sent,omitempty"`
	// Issued is the secret that the server has shown once. IssueOrdered is set while we have asked for one, and not got it.
	Issued       string `json:"issued,omitempty"`
	IssueOrdered bool   `json:"issueOrdered,omitempty"`
}

// TextRecord is all that is ever stored for an object that has only a name and a text.
type TextRecord struct {
	Cluster string `json:"cluster,omitempty"`
	cluster.LabelRecord
}

// owns reports whether an object that was found under the record's name is ours.
func (r *Record) owns(found *Object) bool {
	return r.Marker == "" || r.Marker == found.Marker || r.Sent
}

// claim returns what was found if that is ours, and notes that we have seen it.
func (r *Record) claim(found *Object) *Object {
	if found == nil || !r.owns(found) {
		return nil
	}
	r.Marker = ""
	r.Sent = false
	r.Unfinished = r.Unfinished || found.Marker != "" || found.NeedsUpdate
	return found
}

// noteApplied is called before the write, which may take effect even if it fails.
func (r *Record) noteApplied(settings []cluster.Setting) {
	for _, setting := range settings {
		r.Applied = collections.CopyMap(r.Applied)
		r.Applied[setting.Path] = setting.String()
	}
}

// noteBaseline is called before noteApplied.
func (r *Record) noteBaseline(settings []cluster.Setting, found cluster.Config) {
	for _, setting := range settings {
		if found.Has(setting.Key) && !r.HasApplied(setting.Key) {
			r.Baseline = collections.CopyMap(r.Baseline)
			r.Baseline[setting.Key] = found[setting.Key]
		}
	}
}

// noteEnd notes how a create or update ended.
func (r *Record) noteEnd(spec Spec, err error) {
	r.NoteEnd(spec.Label, err)
	if err == nil {
		maps.DeleteFunc(r.Applied, func(path, _ string) bool { return spec.drops(path) })
		maps.DeleteFunc(r.Baseline, func(key, _ string) bool { return !r.HasApplied(key) })
	}
}

// HasApplied reports whether we have written a key, or an option in it.
func (r Record) HasApplied(key string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.Applied)), func(text string) bool { return cluster.ParseLocation(text).Key == key })
}
