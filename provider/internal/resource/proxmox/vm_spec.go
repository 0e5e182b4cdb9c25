package proxmox

import (
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// spec translates checked inputs for the driver.
func (a VMArgs) spec(call *kit.Call) *qemu.Spec {
	unmanaged := call.Unmanaged()
	spec := &qemu.Spec{CloudInit: a.cloudInit(), Spec: guest.Spec{
		Owner: string(call.URN), VMID: kit.Value(a.VMID), Policy: a.Policy(), Devices: map[string]guest.Device{},
		Unmanaged: unmanaged, Unknown: call.Unknown, HA: a.HA.spec(),
	}}
	if call.URN.IsValid() {
		spec.Scope, spec.DefaultName = string(call.URN.Project())+"/"+string(call.URN.Stack()), platform.DNSName(call.URN.Name())
	}
	if !unmanaged.Covers("node") && !unmanaged.Covers("nodes") {
		spec.Node, spec.Nodes = kit.Value(a.Node), a.Nodes
	}
	if unmanaged.Covers("powerState") {
		spec.Policy.Power = ""
	}
	if !unmanaged.Covers("isTemplate") {
		spec.Template = a.IsTemplate
	}
	spec.Pool = kit.Value(a.Pool)
	if a.Clone != nil || call.Unknown.Covers("clone") {
		clone := kit.Value(a.Clone)
		spec.Clone = &guest.Clone{Name: kit.Value(clone.Name), VMID: kit.Value(clone.VMID), Linked: kit.Value(clone.Linked)}
	}
	all := attribute.All(a.VMSettings, call.Empty)
	spec.Firewall = firewallSpec(all, unmanaged)
	for _, path := range input.SortedKeys(all) {
		switch attr := all[path]; {
		case unmanaged.Covers(path):
		case attr.IsDevice():
			disk, isDisk := attr.Value.Interface().(VMDisk)
			_, isCD := attr.Value.Interface().(VMCDROM)
			device := guest.Device{Path: path, CD: isCD}
			if isDisk {
				device.Image, device.DiskID = kit.Value(disk.Image), kit.Value(disk.DiskID)
				device.OnCopy = guest.CopyChoice(kit.Value(disk.OnDiskCopy))
			}
			spec.Devices[attr.Device] = device
		case attr.InConfig():
			setting, _ := attr.Setting(false) // Check has seen to that.
			spec.Settings = append(spec.Settings, setting)
		}
	}
	return spec
}

func (s VMSettings) cloudInit() qemu.CloudInit {
	c := kit.Value(s.CloudInit)
	ci := qemu.CloudInit{
		Wanted: s.CloudInit != nil, Slot: kit.Value(c.Slot), Storage: kit.Value(c.Storage), Seed: kit.Value(c.Seed),
		Password: strings.TrimRight(kit.Value(c.Password), "\r\n"), UpgradePackages: c.UpgradePackages,
		UserData: cloudinit.CleanText(kit.Value(c.UserData)), VendorData: cloudinit.CleanText(kit.Value(c.VendorData)),
		NetworkConfig: cloudinit.CleanText(kit.Value(c.NetworkConfig)), Hostname: kit.Value(c.Hostname), InstanceID: kit.Value(c.InstanceID),
	}
	for _, nic := range s.NICs {
		ci.Wanted = ci.Wanted || nic.addressed()
	}
	return ci
}

func (n VMNIC) addressed() bool { return n.IPv4 != nil || n.IPv6 != nil }

func (h *VMHA) spec() *guest.HA {
	if h == nil {
		return nil
	}
	return &guest.HA{
		State: string(kit.Value(h.State)), MaxRestart: h.MaxRestart, MaxRelocate: h.MaxRelocate,
		Nodes: h.Nodes, Strict: kit.Value(h.Strict), Group: kit.Value(h.Group),
	}
}
