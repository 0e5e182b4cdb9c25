package vm

import (
	"cmp"
	"reflect"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/common"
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

// withMapKeysOf adds the keys of extraConfig that the program has come to declare without an update.
func (s Settings) withMapKeysOf(args Args) Settings {
	s.editable().AddMapKeys(args.view(nil))
	return s
}

// newState turns an outcome into outputs. given has the spellings to keep, and what only state knows.
func newState(outcome qemu.Outcome, spec *qemu.Spec, given Settings, previous State) State {
	record, state := &outcome.Record.Record, previous
	state.Private = kit.Remember(outcome.Record)
	if outcome.Guest == nil {
		state.shared().ObserveNothing(record, given.Inputs)
		return state
	}
	state.Settings = observedSettings(outcome, spec, given)
	state.shared().ObserveOutputs(outcome.Outcome, record, previous.stored())
	for slot, disk := range state.Disks {
		if disk.Volume != nil {
			state.Volumes[slot] = cmp.Or(state.Volumes[slot], *disk.Volume)
		}
	}
	return state
}

// observeSlots sets the outputs that compare the VM's devices with the program's.
func (s *State) observeSlots(outcome qemu.Outcome, declared Settings) {
	view := declared.view(nil)
	view.CloudInitSlot = kit.Value(kit.Value(s.CloudInit).Slot)
	s.shared().ObserveSlots(outcome.Outcome, view)
}

// observedSettings describes the VM as settings.
func observedSettings(outcome qemu.Outcome, spec *qemu.Spec, given Settings) Settings {
	vm := outcome.Guest
	record := outcome.Record
	config := common.ConfigInState(vm, &record.Record)
	ciSlot, ciVolume := outcome.CloudInitDrive(spec)
	s := attribute.Read[Settings](config, func(field, key string) bool {
		return key != ciSlot && (field == "cdroms") == config.IsCD(key)
	})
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

	s.editable().ObserveSettings(outcome.Outcome, &record.Record, given.view(nil))
	if s.CloudInit != nil {
		s.CloudInit.observeSeed(ciVolume, record.Seed)
	}
	return s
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
