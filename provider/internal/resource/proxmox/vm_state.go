package proxmox

import (
	"net/netip"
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

// stateAfter is the state after a create or update. A new password goes into it only once it is written.
func stateAfter(outcome qemu.Outcome, spec *qemu.Spec, args VMArgs, previous VMState) VMState {
	given := args.VMSettings
	if given.CloudInit != nil && given.CloudInit.Password != nil && !outcome.PasswordWritten && outcome.Record.Unfinished {
		ci := *given.CloudInit
		ci.Password = kit.Value(previous.CloudInit).Password
		given.CloudInit = &ci
	}
	return newVMState(outcome, spec, given, previous)
}

// withExtraKeysOf adds the keys of extraConfig that the program has come to declare without an update, so that they are read too.
func (s VMSettings) withExtraKeysOf(args VMArgs) VMSettings {
	for key, value := range args.ExtraConfig {
		if _, ok := s.ExtraConfig[key]; !ok {
			kit.SetLeaf(&s, input.JoinPath("extraConfig", key), reflect.ValueOf(value))
		}
	}
	return s
}

// newVMState turns an outcome into outputs. given has the spellings to keep, and what only state knows.
func newVMState(outcome qemu.Outcome, spec *qemu.Spec, given VMSettings, previous VMState) VMState {
	record, vm := outcome.Record, outcome.VM
	state := previous
	state.VMID, state.CurrentNode, state.Private = record.VMID, record.Node, kit.Remember(record)
	if vm == nil {
		// Destroy still needs to know how to go about it.
		state.Lifecycle, state.Status = given.Lifecycle, string(lifecycle.Stopped)
		return state
	}
	state.VMSettings = observedSettings(outcome, spec, given)
	state.Status, state.MACAddresses, state.Volumes = string(vm.Power), vm.MACs(), vm.Volumes()
	state.PendingChanges, state.KeptVolumes = input.SortedKeys(vm.Pending), map[string]string{}
	for slot, kept := range record.Kept {
		state.KeptVolumes[slot] = kept.Volume
	}
	state.setAddresses(outcome.Static, outcome.Reported, previous)
	return state
}

// observedSettings describes the VM as settings. A pending change of ours counts as made, and anybody else's as not.
func observedSettings(outcome qemu.Outcome, spec *qemu.Spec, given VMSettings) VMSettings {
	vm, record := outcome.VM, outcome.Record
	config := vm.View(func(key string) bool { return slices.Contains(record.Pending, key) })
	ciSlot, ciVolume := outcome.CloudInitDrive(spec)
	s := attribute.Read[VMSettings](config, func(field, key string) bool {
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

func haInputs(h *guest.HA) *VMHA {
	if h == nil {
		return nil
	}
	return &VMHA{
		State: kit.Optional(VMHAState(h.State)), MaxRestart: h.MaxRestart, MaxRelocate: h.MaxRelocate,
		Nodes: h.Nodes, Strict: kit.Optional(h.Strict), Group: kit.Optional(h.Group),
	}
}

// setAddresses gives each NIC its static addresses and those that the guest reports. While
// the guest is silent a NIC keeps what it had, unless its place on the network has changed.
func (s *VMState) setAddresses(static, reported lifecycle.Addresses, previous VMState) {
	s.Addresses = lifecycle.Addresses{}
	formerStatic := previous.staticAddresses()
	for slot, nic := range s.NICs {
		heard := reported[slot]
		if len(heard) == 0 && nic.sameNetwork(previous.NICs[slot]) {
			heard = previous.Addresses[slot]
		}
		for _, address := range static[slot] {
			s.Addresses.Add(slot, address)
		}
		for _, address := range heard {
			// The guest has its former static address until its next boot.
			if !slices.Contains(formerStatic[slot], address) || nic.sameAddressing(previous.NICs[slot]) {
				s.Addresses.Add(slot, address)
			}
		}
	}
	primary := func(ipv6 bool, before string) string {
		if now := static.Primary(ipv6, before); now != "" && now != formerStatic.Primary(ipv6, before) {
			before = "" // A static address that is new to the VM was asked for, so it is no jump.
		}
		return s.Addresses.Primary(ipv6, before)
	}
	s.IPv4Address, s.IPv6Address = primary(false, previous.IPv4Address), primary(true, previous.IPv6Address)
}

func (s VMSettings) staticAddresses() lifecycle.Addresses {
	static := lifecycle.Addresses{}
	for slot, nic := range s.NICs {
		for _, address := range []*string{nic.IPv4, nic.IPv6} {
			if prefix, err := netip.ParsePrefix(strings.ReplaceAll(kit.Value(address), " ", "")); err == nil {
				static.Add(slot, prefix.String())
			}
		}
	}
	return static
}

func (n VMNIC) sameAddressing(other VMNIC) bool {
	return strings.EqualFold(kit.Value(n.IPv4), kit.Value(other.IPv4)) && strings.EqualFold(kit.Value(n.IPv6), kit.Value(other.IPv6))
}

func (n VMNIC) sameNetwork(other VMNIC) bool {
	mac, _ := attribute.EncodeMAC(kit.Value(n.MAC))
	otherMAC, _ := attribute.EncodeMAC(kit.Value(other.MAC))
	return kit.Value(n.Bridge) == kit.Value(other.Bridge) && kit.Value(n.VLAN) == kit.Value(other.VLAN) && mac == otherMAC &&
		strings.EqualFold(kit.Value(n.IPv4), kit.Value(other.IPv4))
}

// newerDefaults are the inputs for which a new VM gets something else than Proxmox's default.
var newerDefaults = []string{"cpuType", "osType", "scsiController", "onBoot", "efiDisk.type", "tpm.version"}

// spellOutOlderDefaults declares what a VM has by Proxmox's default where a replacement would not get that.
func (s *VMSettings) spellOutOlderDefaults() {
	older := attribute.All(attribute.Read[VMSettings](cluster.Config{
		"cpu": "kvm64", "ostype": "other", "scsihw": "lsi", "onboot": "0", "efidisk0": "new,efitype=2m", "tpmstate0": "new,version=v1.2",
	}, func(string, string) bool { return true }), nil)
	has := attribute.All(*s, nil)
	for _, path := range newerDefaults {
		if a := older[path]; !has[path].Value.IsValid() && (a.Device == "" || has[kit.Parent(path)].Value.IsValid()) {
			kit.SetLeaf(s, path, a.Value)
		}
	}
}

// importedInputs is the least program that describes an imported VM, and would make it again.
func (s VMState) importedInputs() VMArgs {
	args := VMArgs{VMID: &s.VMID, VMSettings: s.VMSettings}
	drop := func(path string) { kit.SetLeaf(&args, path, reflect.Value{}) }
	noise := input.Paths{"smbios.uuid", "cloudInit.slot", "cloudInit.storage", "disks.*.format", "efiDisk.format"}
	for path, a := range attribute.All(s.VMSettings, nil) {
		isDefault := !a.IsObject() && a.Field.Tag.Get("default") != "" && a.SameAs(attribute.Attribute{}, true)
		if isDefault || noise.Covers(path) || (strings.HasPrefix(path, "ha.max") && a.Value.Int() == 1) ||
			(path == "nics."+a.Slot+".model" && a.Value.String() == "virtio") || !kit.Allows(a.Leaf) {
			drop(path)
		}
	}
	args.spellOutOlderDefaults()
	if s.HA != nil {
		drop("node") // The HA manager decides.
	}
	if kit.Value(s.CloudInit).Slot == nil {
		// Without a drive these settings have no effect, and declaring them would add one.
		drop("cloudInit")
		for slot := range s.NICs {
			for _, name := range []string{"ipv4", "ipv6", "gateway4", "gateway6"} {
				drop(input.JoinPath("nics", slot, name))
			}
		}
	}
	// Proxmox accepts some things that we would not, such as an SSH key that no guest could use.
	var problems input.Problems
	args.validate(&kit.Call{}, &problems)
	for _, problem := range problems {
		if strings.HasPrefix(problem.Path, guest.PathFirewallRules) {
			problem.Path = guest.PathFirewallRules // The list is managed whole or not at all.
		}
		drop(problem.Path)
	}
	for path, a := range attribute.All(args.VMSettings, nil) {
		if a.IsObject() && !a.IsDevice() && path != "ha" && a.Value.IsZero() {
			drop(path)
		}
	}
	return args
}
