package guest

import (
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// DroppedLocations lists where the inputs are that we applied to the config, and that the program no longer has.
func (s *Spec) DroppedLocations(record *Record) (dropped []cluster.Location) {
	for _, path := range input.SortedKeys(record.Applied) {
		l := cluster.ParseLocation(record.Applied[path])
		_, declared := s.Setting(l.Key, l.Option)
		device, present := s.Devices[l.Key]
		isDevice := present && l.Option == "" && device.Path == path
		if l.Key != "" && !declared && !isDevice && !s.Unmanaged.Touches(path) {
			dropped = append(dropped, l)
		}
	}
	return dropped
}

// Inherited returns what a location would have in a guest made afresh without its input. newDevice is what a new device
// at its key begins as, if that is a device's. resets is false if the location is to keep its value all the same.
func Inherited(c cluster.Config, l cluster.Location, baseline cluster.Config, newDevice string) (value string, resets bool) {
	// Without the device there is nothing to go back to.
	if l.Option != "" && newDevice != "" && !c.Has(l.Key) {
		return "", false
	}
	if l.Option != "" && !baseline.Has(l.Key) {
		baseline = cluster.Config{l.Key: newDevice}
	}
	value, ok := baseline.Get(l)
	isVolume := cluster.IsDrive(l.Key) && l.Option == "file" && !c.IsCD(l.Key)
	return value, (ok || l.Option != "bridge") && !isVolume
}

// SetDeclared gives a config the declared values that it lacks. It leaves out
// what skip accepts, and what takes a step of its own: a volume's storage, format and size.
func (s *Spec) SetDeclared(want cluster.Config, skip func(cluster.Setting) bool) {
	for _, setting := range s.Settings {
		if setting.Physical() || setting.Matches(want) || skip(setting) {
			continue
		}
		value := setting.Value
		// The server compares text, so spelling out a default would cost a restart.
		if setting.Option != "" && setting.Option != cluster.BareOption(setting.Key) && setting.Means(setting.Default) {
			value = ""
		}
		want.Set(setting.Location, value)
	}
}

// SettingsWithTags returns the declared settings, which compare and write tags as this cluster keeps them.
func (s *State) SettingsWithTags() []cluster.Setting {
	settings := slices.Clone(s.Spec.Settings)
	for i, setting := range settings {
		if setting.Key == "tags" {
			settings[i].Value = cluster.CanonicalTags(setting.Value, s.record.TagCase)
			settings[i].Same = func(declared, observed string) bool {
				return declared == cluster.CanonicalTags(observed, s.record.TagCase)
			}
		}
	}
	return settings
}

// A Declarer returns a config with the dropped inputs reset and the declared ones set, but for those that skip accepts. skip may be nil.
type Declarer func(base cluster.Config, skip func(cluster.Setting) bool) cluster.Config

// Wanted returns the config that the program asks for, starting from the one that the guest will have.
func (s *State) Wanted(base cluster.Config, declare Declarer) cluster.Config {
	guest := s.Guest
	// Somebody else's pending change to a value that is as declared for now is theirs to finish.
	want := declare(base, func(setting cluster.Setting) bool {
		isTheirs := guest.IsPending(setting.Key) && !slices.Contains(s.record.Pending, setting.Key)
		return isTheirs && setting.Matches(guest.Live) && !s.Spec.Changed.Covers(setting.Path)
	})
	// A change of ours that the program has taken back must get the live text again, or it stays pending.
	fromLive := declare(guest.Live, nil)
	for _, key := range s.record.Pending {
		takenBack := !cluster.SameValue(key, want[key], base[key]) && cluster.SameValue(key, fromLive[key], guest.Live[key])
		if takenBack && !cluster.IsDrive(key) && !cluster.IsNIC(key) {
			want.Set(cluster.Location{Key: key}, guest.Live[key])
		}
	}
	return want
}

// OwnPending lists the changes of ours that a running guest does not take. Those of anybody else cause no restart.
func (s *State) OwnPending(want cluster.Config, declare Declarer, needsRestart func(key string, live, want cluster.Config) bool) []string {
	guest := s.Guest
	fromLive := declare(guest.Live, nil)
	return slices.DeleteFunc(cluster.ChangedKeys(guest.Live, want), func(key string) bool {
		ours := slices.Contains(s.record.Pending, key) || !cluster.SameValue(key, fromLive[key], guest.Live[key])
		isPending := guest.IsPending(key) && cluster.SameValue(key, guest.Effective()[key], want[key])
		return !ours || (!isPending && !needsRestart(key, guest.Live, want))
	})
}

// NoteWriting records the inputs that a write of some values gives their first or a new value.
func (s *State) NoteWriting(values cluster.Config) {
	before := s.Guest.Effective()
	for _, setting := range s.Spec.Settings {
		if _, ok := values[setting.Key]; ok && !setting.Matches(before) {
			s.Written[setting.Path] = true
		}
	}
	for key := range values {
		if device, ok := s.Spec.Devices[key]; ok && !before.Has(key) {
			s.Written[device.Path] = true
		}
	}
}

// FinalDescription is what the guest's notes are to be once the marker of its create is gone.
func (s *State) FinalDescription(declare Declarer) string {
	description := declare(s.Guest.Live, nil)["description"]
	if _, declared := s.Spec.Setting("description", ""); !declared && description == "" {
		return s.record.Baseline["description"] // It may have left no room for the marker.
	}
	return description
}

// Inheritance is what a clone or a restored guest gets of its source's config, without what is the source's alone.
func Inheritance(source *cluster.Guest) cluster.Config {
	c := collections.CopyMap(source.Live)
	for key := range c {
		if cluster.IsUnused(key) || slices.Contains([]string{"template", "parent", "lock", source.Kind.NameKey}, key) {
			delete(c, key)
		}
		if cluster.IsNIC(key) {
			c.Set(cluster.Location{Key: key, Option: "macaddr"}, "")
		}
	}
	return c
}

// WithVolumeOf returns a drive's value with the volume that c has in that slot.
func WithVolumeOf(c cluster.Config, key, value string) string {
	o, current := cluster.ParseOptions(key, value), c.Options(key)
	o["file"], o["format"], o[cluster.OptionSize] = current["file"], current["format"], current[cluster.OptionSize]
	return o.Print(key)
}
