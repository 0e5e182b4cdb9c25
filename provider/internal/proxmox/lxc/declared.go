package lxc

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

const (
	// unallocated stands for the volume of a mount that is yet to be made.
	unallocated = "new"
	// defaultMiB is what the server gives a new container of memory, and of swap.
	defaultMiB = "512"
	// unmanagedSystem is the ostype for which Proxmox writes nothing into the container.
	unmanagedSystem   = "unmanaged"
	optionHostManaged = "host-managed"

	keyEntrypoint   = "entrypoint"
	keyFeatures     = "features"
	keyProtection   = "protection"
	keySwap         = "swap"
	keyUnprivileged = "unprivileged"
)

// imageKeys are those that an OCI image sets, whatever the create call has said.
var imageKeys = []string{cluster.Environment, keyEntrypoint, "cmode"}

// imageDefaults is the config of a container that is made from an image, before its declared settings.
func imageDefaults(spec *Spec) cluster.Config {
	defaults := cluster.Config{"memory": defaultMiB, keySwap: defaultMiB, "onboot": "1"}
	if spec.Value(keyUnprivileged, "") != "0" {
		// Today's systemd needs nesting, which only root may give a privileged container.
		defaults[keyUnprivileged], defaults[keyFeatures] = "1", "nesting=1"
	}
	return defaults
}

// newDevice is a device before its declared options, or "" for a key that is none.
func (s *planInput) newDevice(key string) string {
	switch bus, number := input.SplitSlot(key); {
	case key == cluster.RootFS:
		return unallocated
	case bus == "mp" && s.spec.Devices[key].Volume != "":
		return s.spec.Devices[key].Volume
	case bus == "mp":
		return unallocated + ",backup=1"
	case bus == "dev":
		return s.spec.Value(key, "path")
	case bus == "net":
		nic := cluster.Options{"name": fmt.Sprint("eth", number)}
		if s.spec.Value(key, "ip6") == "" {
			nic["ip"] = "dhcp"
		}
		if s.record.Baseline.Has(keyEntrypoint) {
			nic[optionHostManaged] = "1" // An application's image has nothing that would set the NIC up.
		}
		return nic.Print(key)
	}
	return ""
}

// keepsValueWhenDropped reports whether a location keeps its value when its input is dropped,
// because going back would lose data, change who the container is, or leave it unable to start.
func keepsValueWhenDropped(l cluster.Location) bool {
	return l.Physical() || slices.Contains([]string{"hostname", "ostype", "arch", keyUnprivileged}, l.Key) ||
		(l.Key != cluster.Environment && slices.Contains([]string{"macaddr", "mp"}, l.Option))
}

// declare is the container's [guest.Declarer].
func (s *planInput) declare(base cluster.Config, skip func(cluster.Setting) bool) cluster.Config {
	want := collections.CopyMap(base)
	for _, l := range s.spec.DroppedLocations(&s.record.Record) {
		s.reset(want, l)
	}
	want = s.spec.WithoutAbsent(want)
	for key := range s.spec.Devices {
		if !want.Has(key) {
			want.Set(cluster.Location{Key: key}, s.newDevice(key))
		}
	}
	// Protection that a new container inherits is lifted while it gets its mounts.
	if _, declared := s.spec.Setting(keyProtection, ""); s.record.Creating && !declared && s.record.Baseline.IsOn(keyProtection) {
		want[keyProtection] = "1"
	}
	spec := s.spec.Spec
	spec.Settings = s.SettingsWithTags()
	spec.SetDeclared(want, func(setting cluster.Setting) bool { return skip != nil && skip(setting) })
	// This default is spelled out, since a safety backup does without a mount point only if somebody has said so.
	for _, setting := range spec.Settings {
		if setting.Option == "backup" && setting.Value == "0" && (base.Options(setting.Key)["backup"] != "" || !base.Has(setting.Key)) {
			want.Set(setting.Location, setting.Value)
		}
	}
	return want
}

// reset gives a location what it would have in a container made afresh without that input.
func (s *planInput) reset(c cluster.Config, l cluster.Location) {
	isDevice := cluster.IsDrive(l.Key) || cluster.IsNIC(l.Key) || cluster.BusOf(l.Key) == "dev"
	isPath := l.Option == "path" && isDevice
	if keepsValueWhenDropped(l) || l == (cluster.Location{Key: cluster.RootFS}) || isPath || (isDevice && !c.Has(l.Key)) {
		return
	}
	value, resets := guest.Inherited(c, l, s.record.Baseline, s.newDevice(l.Key))
	switch {
	case !resets:
	case l.Key == "memory" || l.Key == keySwap:
		c.Set(l, cmp.Or(value, defaultMiB)) // The one cannot be removed, and removing the other takes all swap from a running container.
	default:
		c.Set(l, value)
	}
}

// liveKeys are those whose changes a running container does not leave pending.
var liveKeys = []string{
	"description", "onboot", "startup", keyProtection, "hostname", "hookscript", "cores", "tags", "memory", keySwap, "cpulimit", "cpuunits",
}

// needsRestart reports whether a running container would leave the change of a key pending (vmconfig_hotplug_pending in LXC/Config.pm).
func (s *planInput) needsRestart(key string, live, want cluster.Config) bool {
	switch bus, number := input.SplitSlot(key); bus {
	case "net":
		return !want.Has(key) && number > 9
	case "mp":
		return live.Has(key)
	case "dev":
		return live.Has(key) || !s.Version9
	}
	return !slices.Contains(liveKeys, key)
}

func isBind(c cluster.Config, slot string) bool { return strings.HasPrefix(c.Volume(slot), "/") }

// rootOnly says what about a change of a key takes the login root@pam, or returns "" (check_ct_modify_config_perm in LXC.pm).
func rootOnly(key string, before, after cluster.Config) string {
	switch {
	case cluster.IsDrive(key) && isBind(after, key):
		return "a directory or device of the host"
	case cluster.BusOf(key) == "dev":
		return "a device of the host"
	case key == "hookscript":
		return "a hook script"
	case key == keyFeatures && !after.IsOn(keyUnprivileged):
		return "any feature of a privileged container"
	case key == keyFeatures:
		old, next := before.Options(key), after.Options(key)
		delete(old, "nesting")
		delete(next, "nesting")
		if !maps.Equal(old, next) {
			return "any feature but nesting"
		}
	}
	return ""
}
