package vm

import (
	"reflect"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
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
	return newState(outcome, spec, given, previous)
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
	record, vm := outcome.Record, outcome.VM
	state := previous
	state.VMID, state.CurrentNode, state.Private = record.VMID, record.Node, kit.Remember(record)
	if vm == nil {
		// Destroy still needs to know how to go about it.
		state.Lifecycle, state.Status = given.Lifecycle, string(lifecycle.Stopped)
		return state
	}
	state.Settings = observedSettings(outcome, spec, given)
	state.Status, state.MACAddresses, state.Volumes = string(vm.Power), vm.MACs(), vm.Volumes()
	state.PendingChanges, state.KeptVolumes = input.SortedKeys(vm.Pending), map[string]string{}
	for slot, kept := range record.Kept {
		state.KeptVolumes[slot] = kept.Volume
	}
	state.setAddresses(outcome.Static, outcome.Reported, previous)
	return state
}

// observedSettings describes the VM as settings. A pending change of ours counts as made, and anybody else's as not.
func observedSettings(outcome qemu.Outcome, spec *qemu.Spec, given Settings) Settings {
	vm, record := outcome.VM, outcome.Record
	config := vm.View(func(key string) bool { return slices.Contains(record.Pending, key) })
	ciSlot, ciVolume := outcome.CloudInitDrive(spec)
	s := attribute.Read[Settings](config, func(field, key string) bool {
		return key != ciSlot && (field == "cdroms") == config.IsCD(key)
	})
	s.Node, s.Nodes, s.Pool, s.HA = &vm.Node, given.Nodes, kit.Optional(outcome.Pool), haInputs(outcome.HA)
	s.IsTemplate = new(vm.IsTemplate())
	s.observeFirewall(outcome.Firewall, given.Firewall)
	for slot, disk := range s.Disks {
		disk.DiskID = kit.Optional(outcome.Disks[slot])
		if disk.DiskID != nil || disk.HostPath != nil {
			disk.Storage, disk.Size, disk.Format = nil, nil, nil
		}
		s.Disks[slot] = disk
	}
	if ciSlot != "" && ciVolume != "none" {
		storage, _, _ := strings.Cut(ciVolume, ":")
		kit.SetLeaf(&s, "cloudInit.slot", reflect.ValueOf(ciSlot))
		kit.SetLeaf(&s, "cloudInit.storage", reflect.ValueOf(storage))
	}

	present := attribute.All(s, nil)
	for path, a := range attribute.All(given, nil) {
		keep := a.IsLocal()
		if a.InConfig() {
			setting, err := a.Setting(record.TagCase)
			_, isSet := config.Get(setting.Location)
			keep = err == nil && setting.Matches(config)
			if a.Field.Secret {
				keep = isSet // The server shows only that there is one.
			} else if !keep && isSet && a.Tag() == "*" {
				a.Value, keep = reflect.ValueOf(config[setting.Key]), true
			}
		}
		// A value in a device that the VM does not have would make it look as if it had.
		if keep && (a.Device == "" || a.Tag() == "*" || present[kit.Parent(path)].Value.IsValid()) {
			kit.SetLeaf(&s, path, a.Value)
		}
	}
	if s.PowerState != nil {
		s.PowerState = kit.Optional(map[lifecycle.Power]kit.PowerState[platform.Proxmox]{lifecycle.Running: "running", lifecycle.Stopped: "stopped"}[vm.Power])
	}
	if ci := s.CloudInit; ci != nil {
		if ciVolume != record.Seed {
			ci.UserData, ci.VendorData, ci.NetworkConfig, ci.Hostname, ci.InstanceID = nil, nil, nil, nil, nil
		}
		if ci.Seed != nil {
			ci.Seed = map[bool]*string{true: &ciVolume}[strings.Contains(ciVolume, ":iso/")]
		}
	}
	return s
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
