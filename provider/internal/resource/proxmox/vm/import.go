package vm

import (
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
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
	program := args.editable()
	program.DropObvious(goesWithoutSaying)
	for slot, disk := range s.Disks {
		if disk.Volume != nil {
			program.Drop(input.JoinPath("disks", slot, "storage"))
			program.Drop(input.JoinPath("disks", slot, "size"))
		}
	}
	args.spellOutOlderDefaults()
	if kit.Value(s.CloudInit).Slot == nil {
		// Without a drive these settings have no effect, and declaring them would add one.
		program.Drop("cloudInit")
		for slot := range s.NICs {
			for _, name := range []string{"ipv4", "ipv6", "gateway4", "gateway6"} {
				program.Drop(input.JoinPath("nics", slot, name))
			}
		}
	}
	program.DropInvalid(args.validate)
	return args
}

// chosenByServer are the inputs that every VM has a value for, and that few programs declare.
var chosenByServer = input.Paths{"smbios.uuid", "cloudInit.slot", "cloudInit.storage", "disks.*.format", "efiDisk.format"}

// goesWithoutSaying reports a value that an imported program need not declare.
func goesWithoutSaying(a attribute.Attribute) bool {
	return chosenByServer.Covers(a.Path) || (a.Path == "nics."+a.Slot+".model" && a.Value.String() == "virtio")
}
