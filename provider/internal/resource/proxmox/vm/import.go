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
		if a := older[path]; !has[path].Value.IsValid() && (a.Device == "" || has[kit.Parent(path)].Value.IsValid()) {
			kit.SetLeaf(s, path, a.Value)
		}
	}
}

// importedInputs is the least program that describes an imported VM, and would make it again.
func (s State) importedInputs() Args {
	args := Args{VMID: &s.VMID, Settings: s.Settings}
	drop := func(path string) { kit.SetLeaf(&args, path, reflect.Value{}) }
	noise := input.Paths{"smbios.uuid", "cloudInit.slot", "cloudInit.storage", "disks.*.format", "efiDisk.format"}
	for path, a := range attribute.All(s.Settings, nil) {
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
	for path, a := range attribute.All(args.Settings, nil) {
		if a.IsObject() && !a.IsDevice() && path != "ha" && a.Value.IsZero() {
			drop(path)
		}
	}
	return args
}
