package vm

import (
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

func (s Settings) cloudInit() qemu.CloudInit {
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

func (n NIC) addressed() bool { return n.IPv4 != nil || n.IPv6 != nil }

func (h *HA) spec() *guest.HA {
	if h == nil {
		return nil
	}
	return &guest.HA{
		State: string(kit.Value(h.State)), MaxRestart: h.MaxRestart, MaxRelocate: h.MaxRelocate,
		Nodes: h.Nodes, Strict: kit.Value(h.Strict), Group: kit.Value(h.Group),
	}
}
