package vm

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Observe describes a VM that no program declares.
func Observe(outcome qemu.Outcome) State {
	return newState(outcome, &qemu.Spec{}, Settings{}, State{})
}

// stateAfter is the state after a create or update. A new password goes into it only once it is written.
func stateAfter(outcome qemu.Outcome, spec *qemu.Spec, args Args, previous State) State {
	given := args.Settings
	if given.CloudInit != nil && given.CloudInit.Password != nil && !outcome.PasswordWritten && outcome.Record.Unfinished {
		ci := *given.CloudInit
		ci.Password = kit.Value(previous.CloudInit).Password
		given.CloudInit = &ci
	}
	state := newState(outcome, spec, given, previous)
	state.observeSlots(outcome, args.Settings)
	return state
}

// withExtraKeysOf adds the keys of extraConfig that the program has come to declare without an update, so that they are read too.
func (s Settings) withExtraKeysOf(args Args) Settings {
	for key, value := range args.ExtraConfig {
		if _, ok := s.ExtraConfig[key]; !ok {
			kit.SetLeaf(&s, input.JoinPath("extraConfig", key), reflect.ValueOf(value))
		}
	}
	return s
}

// newState turns an outcome into outputs. given has the spellings to keep, and what only state knows.
func newState(outcome qemu.Outcome, spec *qemu.Spec, given Settings, previous State) State {
	record := outcome.Record
	vm := outcome.VM
	state := previous
	state.VMID = record.VMID
	state.CurrentNode = record.Node
	state.Private = kit.Remember(record)
	if vm == nil {
		state.Lifecycle, state.SafetyBackup = given.Lifecycle, given.SafetyBackup // A destroy needs these.
		state.Status = string(lifecycle.Stopped)
		return state
	}
	state.Settings = observedSettings(outcome, spec, given)
	state.Status = string(vm.Power)
	state.MACAddresses = vm.MACs()
	state.Volumes = vm.Volumes()
	for slot, disk := range state.Disks {
		if disk.Volume != nil {
			state.Volumes[slot] = cmp.Or(state.Volumes[slot], *disk.Volume)
		}
	}
	state.PendingChanges = input.SortedKeys(vm.Pending)
	state.KeptVolumes = map[string]string{}
	for slot, kept := range record.Kept {
		state.KeptVolumes[slot] = kept.Volume
	}
	sameBoot := vm.IsRunning() && !outcome.Started
	state.setAddresses(addressFacts{outcome.Static, outcome.Reported, sameBoot}, previous)
	return state
}

// observedSettings describes the VM as settings. A pending change of ours counts as made, and anybody else's as not.
func observedSettings(outcome qemu.Outcome, spec *qemu.Spec, given Settings) Settings {
	vm := outcome.VM
	record := outcome.Record
	config := vm.View(func(key string) bool { return slices.Contains(record.Pending, key) })
	ciSlot, ciVolume := outcome.CloudInitDrive(spec)
	s := attribute.Read[Settings](config, func(field, key string) bool {
		return key != ciSlot && (field == "cdroms") == config.IsCD(key)
	})
	s.Node = &vm.Node
	s.Nodes = given.Nodes
	s.Pool = kit.Optional(outcome.Pool)
	s.HA = haInputs(outcome.HA)
	s.IsTemplate = new(vm.IsTemplate())
	s.observeFirewall(outcome.Firewall, given.Firewall)
	for slot, disk := range s.Disks {
		disk.DiskID = kit.Optional(outcome.Disks[slot])
		if disk.DiskID != nil || disk.HostPath != nil {
			disk.Storage, disk.Size, disk.Format = nil, nil, nil
		}
		// Its storage and size stay beside it, since that is how an import by 0.1.0 declared it.
		if volume := config.Volume(slot); disk.DiskID == nil && qemu.IsExistingVolume(vm, volume) {
			disk.Volume = &volume
			if cluster.SameVolume(volume, spec.Devices[slot].Volume) {
				disk.Volume = new(spec.Devices[slot].Volume)
			}
		}
		s.Disks[slot] = disk
	}
	if ciSlot != "" && ciVolume != "none" {
		storage, _, _ := strings.Cut(ciVolume, ":")
		kit.SetLeaf(&s, "cloudInit.slot", reflect.ValueOf(ciSlot))
		kit.SetLeaf(&s, "cloudInit.storage", reflect.ValueOf(storage))
	}

	s.keepGiven(given, config, record.TagCase)
	if s.PowerState != nil {
		s.PowerState = powerStateInput(vm.Power)
	}
	if s.CloudInit != nil {
		s.CloudInit.observeSeed(ciVolume, record.Seed)
	}
	return s
}

// keepGiven adds the given values that only state knows, and takes the given spelling of those that the config has.
func (s *Settings) keepGiven(given Settings, config cluster.Config, tagCase bool) {
	present := attribute.All(*s, nil)
	for path, a := range attribute.All(given, nil) {
		// A value in a device that the VM does not have would make it look as if it had.
		if a.Device != "" && !a.IsRawKey() && !present[kit.Parent(path)].Exists() {
			continue
		}
		if value := keptValue(a, config, tagCase); value.IsValid() {
			kit.SetLeaf(s, path, value)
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
	_, isSet := config.Get(setting.Location)
	switch {
	case given.Field.Secret:
		if isSet {
			return given.Value // The server shows only that there is one.
		}
	case err == nil && setting.Matches(config):
		return given.Value
	case isSet && given.IsRawKey():
		return reflect.ValueOf(config[setting.Key])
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

// observeSeed drops the inputs that went into our own seed if the drive holds another volume, and reads the seed input from the drive.
func (c *CloudInit) observeSeed(inDrive, ours string) {
	if inDrive != ours {
		c.UserData, c.VendorData, c.NetworkConfig, c.Hostname, c.InstanceID = nil, nil, nil, nil, nil
	}
	if strings.Contains(inDrive, ":iso/") {
		c.Snippets = nil // Only Proxmox's own drive has them.
	}
	if c.Seed != nil && strings.Contains(inDrive, ":iso/") {
		c.Seed = &inDrive
	} else {
		c.Seed = nil
	}
}

func haInputs(h *guest.HA) *HA {
	if h == nil {
		return nil
	}
	return &HA{
		State: kit.Optional(HAState(h.State)), MaxRestart: h.MaxRestart, MaxRelocate: h.MaxRelocate,
		Nodes: h.Nodes, Strict: kit.Optional(h.Strict), Group: kit.Optional(h.Group),
	}
}
