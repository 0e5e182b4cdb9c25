package vm

import (
	"reflect"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
)

// newerDefaults are the inputs for which a new VM gets something else than Proxmox's default.
var newerDefaults = []string{"cpuType", "osType", "scsiController", "onBoot", "efiDisk.type", "tpm.version"}

// spellOutOlderDefaults declares what a VM has by Proxmox's default where a replacement would not get that.
func (s *Settings) spellOutOlderDefaults() {
	older := attribute.All(attribute.Read[Settings](cluster.Config{
		"cpu": "kvm64", "ostype": "other", "scsihw": "lsi", "onboot": "0", "efidisk0": "new,efitype=2m", "tpmstate0": "new,version=v1.2",
	}, func(string, string) bool { return true }), nil)
	has := attribute.All(*s, nil)
	for _, path := range newerDefaults {
		if a := older[path]; !has[path].Exists() && (a.Device == "" || has[kit.Parent(path)].Exists()) {
			kit.SetLeaf(s, path, a.Value)
		}
	}
}

// importedInputs is the least program that describes an imported VM, and would make it again.
func (s State) importedInputs() Args {
	args := Args{VMID: &s.VMID, Settings: s.Settings}
	for path, a := range attribute.All(s.Settings, nil) {
		if goesWithoutSaying(a) || !kit.Allows(a.Leaf) {
			args.drop(path)
		}
	}
	for slot, disk := range s.Disks {
		if disk.Volume != nil {
			args.drop(input.JoinPath("disks", slot, "storage"))
			args.drop(input.JoinPath("disks", slot, "size"))
		}
	}
	args.spellOutOlderDefaults()
	if s.HA != nil {
		args.drop("node") // The HA manager decides.
	}
	if kit.Value(s.CloudInit).Slot == nil {
		// Without a drive these settings have no effect, and declaring them would add one.
		args.drop("cloudInit")
		for slot := range s.NICs {
			for _, name := range []string{"ipv4", "ipv6", "gateway4", "gateway6"} {
				args.drop(input.JoinPath("nics", slot, name))
			}
		}
	}
	args.dropInvalid()
	for path, a := range attribute.All(args.Settings, nil) {
		if a.IsObject() && !a.IsDevice() && path != "ha" && a.Value.IsZero() {
			args.drop(path)
		}
	}
	return args
}

// chosenByServer are the inputs that every VM has a value for, and that few programs declare.
var chosenByServer = input.Paths{"smbios.uuid", "cloudInit.slot", "cloudInit.storage", "disks.*.format", "efiDisk.format"}

// goesWithoutSaying reports a value that an imported program need not declare.
func goesWithoutSaying(a attribute.Attribute) bool {
	switch {
	case chosenByServer.Covers(a.Path):
		return true
	case strings.HasPrefix(a.Path, "ha.max"):
		return a.Value.Int() == 1
	case a.Path == "nics."+a.Slot+".model":
		return a.Value.String() == "virtio"
	}
	return !a.IsObject() && a.Field.Tag.Get("default") != "" && a.IsDefault(true)
}

// dropInvalid drops what Proxmox accepts and we would not, such as an SSH key that no guest could use.
func (a *Args) dropInvalid() {
	var problems input.Problems
	a.validate(&kit.Call{}, &problems)
	for _, problem := range problems {
		if strings.HasPrefix(problem.Path, guest.PathFirewallRules) {
			problem.Path = guest.PathFirewallRules // The list is managed whole or not at all.
		}
		a.drop(problem.Path)
	}
}

func (a *Args) drop(path string) { kit.SetLeaf(a, path, reflect.Value{}) }
