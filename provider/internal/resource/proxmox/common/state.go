package common

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// State points into the state of a guest of any kind, so that it can be written to.
type State struct {
	*Inputs
	*Outputs
	// Settings points to the struct that has the Inputs, and View reads that as it is now.
	Settings any
	View     func() View
}

// Stored is the state of a guest as it was before an operation.
type Stored struct {
	View
	Outputs
}

// ConfigInState is the config that state describes. A pending change of ours counts as made, and anybody else's as not.
func ConfigInState(g *cluster.Guest, record *guest.Record) cluster.Config {
	return g.View(func(key string) bool { return slices.Contains(record.Pending, key) })
}

// ObserveNothing is for an operation that could not read its guest. It keeps what a destroy needs.
func (s State) ObserveNothing(record *guest.Record, given Inputs) {
	s.VMID, s.CurrentNode, s.Status = record.VMID, record.Node, string(lifecycle.Stopped)
	s.Lifecycle, s.SafetyBackup = given.Lifecycle, given.SafetyBackup
}

// ObserveSettings completes the settings that were read from a guest's config. given has the spellings to keep, and what only state knows.
func (s State) ObserveSettings(outcome guest.Outcome, record *guest.Record, given View) {
	g := outcome.Guest
	s.Node, s.Nodes = &g.Node, given.Nodes
	s.Pool, s.HA, s.IsTemplate = kit.Optional(outcome.Pool), haInputs(outcome.HA), new(g.IsTemplate())
	s.observeFirewall(outcome.Firewall, given.Firewall)
	s.keepGiven(given, ConfigInState(g, record), record.TagCase)
	if s.PowerState != nil {
		s.PowerState = powerStateInput(g.Power)
	}
}

// ObserveOutputs sets the outputs, once the settings are those of the outcome.
func (s State) ObserveOutputs(outcome guest.Outcome, record *guest.Record, previous Stored) {
	g := outcome.Guest
	s.VMID, s.CurrentNode, s.Status = record.VMID, record.Node, string(g.Power)
	s.MACAddresses, s.Volumes, s.PendingChanges = g.MACs(), g.Volumes(), input.SortedKeys(g.Pending)
	s.KeptVolumes = map[string]string{}
	for slot, kept := range record.Kept {
		s.KeptVolumes[slot] = kept.Volume
	}
	s.setAddresses(addressFacts{outcome.Static, outcome.Reported, g.IsRunning() && !outcome.Started}, previous)
}

// AddMapKeys adds the keys of extraConfig and the like that the program has come to declare without an update, so that they are read too.
func (s State) AddMapKeys(args View) {
	has := s.View().All
	for path, a := range args.All {
		if a.IsMapEntry() && !has[path].Exists() {
			kit.SetLeaf(s.Settings, path, a.Value)
		}
	}
}

// keepGiven adds the given values that only state knows, and takes the given spelling of those that the config has.
func (s State) keepGiven(given View, config cluster.Config, tagCase bool) {
	present := s.View().All
	for path, a := range given.All {
		// A value in a device that the guest does not have would make it look as if it had.
		if a.Device != "" && !a.IsMapEntry() && !present[kit.Parent(path)].Exists() {
			continue
		}
		if value := keptValue(a, config, tagCase); value.IsValid() {
			kit.SetLeaf(s.Settings, path, value)
		}
	}
}

// keptValue returns what state is to have for a given attribute. It is invalid if what was read from the config stands.
func keptValue(given attribute.Attribute, config cluster.Config, tagCase bool) reflect.Value {
	if given.IsLocal() {
		return given.Value
	}
	if !given.InConfig() {
		return reflect.Value{}
	}
	setting, err := given.Setting(tagCase)
	observed, isSet := config.Get(setting.Location)
	switch {
	case given.Field.Secret && !given.IsMapEntry():
		if isSet {
			return given.Value // The server shows only that there is one.
		}
	case err == nil && setting.Matches(config):
		return given.Value
	case isSet && given.IsRawKey():
		return reflect.ValueOf(config[setting.Key])
	case isSet && given.IsMapEntry():
		return reflect.ValueOf(strings.TrimPrefix(observed, "="))
	}
	return reflect.Value{}
}

// powerStateInput is nil for a state that no program can ask for, such as paused.
func powerStateInput(power lifecycle.Power) *kit.PowerState[platform.Proxmox] {
	if power != lifecycle.Running && power != lifecycle.Stopped {
		return nil
	}
	return new(kit.PowerState[platform.Proxmox](power))
}

// Mirrors returns the [kit.Mirrorer] of a struct of settings, which lists the typed outputs that are read from a key of extraConfig.
func Mirrors[Settings any]() func(path string) input.Paths {
	byKey := sync.OnceValue(attribute.PathsByKey[Settings])
	return func(path string) input.Paths {
		switch keys := input.SplitPath(path); {
		case keys[0] != "extraConfig":
			return nil
		case len(keys) == 1:
			return input.Paths{"pendingChanges"} // The keys of a secret map are secret too.
		default:
			return byKey()[keys[1]]
		}
	}
}
