package qemu

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

const ipConfigDHCP = "ip=dhcp"

// planDefaultAddresses gives DHCP to the NICs that have no address, because Proxmox's drive leaves those down
// (nocloud_network in PVE/QemuServer/Cloudinit.pm). An existing VM gets it only with an edit that would take a NIC's network away.
func (p cloudInitPlanner) planDefaultAddresses(wanted, present drive) {
	for _, nic := range p.now.Keys(cluster.IsNIC) {
		if key := ipConfigKey(nic); !p.want.Has(nic) && p.want[key] == ipConfigDHCP && !p.record.Baseline.Has(key) {
			delete(p.want, key)
		}
	}
	if wanted == driveUntouched {
		wanted = present
	}
	if !p.addressesReachGuest(wanted) || p.spec.Staging {
		return
	}
	isNew := p.record.Creating && !p.Guest.IsRunning()
	atRisk := p.nicsLosingNetwork(wanted, p.formerDrive(present))
	defaults := cluster.Config{}
	for _, nic := range p.want.Keys(cluster.IsNIC) {
		if key := ipConfigKey(nic); !p.want.Has(key) && (isNew || slices.Contains(atRisk, nic) || p.now.Has(key)) {
			defaults[key] = ipConfigDHCP
		}
	}
	declaresNetwork := p.spec.CloudInit.Wanted || slices.ContainsFunc(input.SortedKeys(p.spec.Devices), cluster.IsNIC)
	switch {
	case declaresNetwork || !isNew:
		maps.Copy(p.want, defaults)
	case len(defaults) > 0 && !p.dhcpRefused:
		p.Add(offerDHCP{defaults})
	}
}

// nicsLosingNetwork lists the NICs that may have a network without an address, and would have none after this edit.
func (p cloudInitPlanner) nicsLosingNetwork(wanted, former drive) []string {
	hasAddress := func(c cluster.Config) bool {
		return slices.ContainsFunc(c.Keys(cluster.IsNIC), func(nic string) bool { return c.Has(ipConfigKey(nic)) })
	}
	switch {
	case former == driveNative:
	case wanted == driveNative && !hasAddress(p.want):
		return p.want.Keys(cluster.IsNIC)
	case former != driveNone && hasAddress(p.want) && !hasAddress(p.now):
		// A seed without any address has no network config, and then the guest asks for DHCP on its first NIC.
		nics := p.now.Keys(cluster.IsNIC)
		return nics[:min(1, len(nics))]
	}
	return nil
}

// formerDrive is what the guest has read so far, also while the slot is empty for a move.
func (p cloudInitPlanner) formerDrive(present drive) drive {
	switch {
	case present != driveNone:
		return present
	case p.record.Seed != "":
		return driveOwnSeed
	case p.spec.Changed.Covers("cloudInit.seed"):
		return driveStandalone
	case p.record.CloudInitSlot != "" || p.inheritsDrive():
		return driveNative
	}
	return driveNone
}

// addressesReachGuest reports whether a guest with this kind of drive gets its network from the ipconfig keys.
func (p cloudInitPlanner) addressesReachGuest(kind drive) bool {
	switch {
	case p.spec.WantsTemplate() || p.Guest.IsTemplate():
		return false
	case kind == driveNative:
		return p.want.Options("cicustom")["network"] == ""
	}
	return kind == driveOwnSeed && p.spec.CloudInit.NetworkConfig == ""
}

// offerDHCP writes the default addresses of a clone whose program says nothing of its network, and so needs no privilege for that.
type offerDHCP struct{ values cluster.Config }

func (s offerDHCP) String() string {
	return "set " + strings.Join(input.SortedKeys(s.values), ", ") + " to DHCP"
}

func (s offerDHCP) Apply(ctx context.Context, j *job) error {
	err := j.cluster.VMs.Write(ctx, j.Guest, s.values, nil)
	if api.IsForbidden(err) {
		j.dhcpRefused = true
		lifecycle.Warnf(ctx, "%s may have no network: its template gives cloud-init no address, and the token may not %s. "+
			"Grant it VM.Config.Network, or give the template an ipconfig", j.Guest, s)
		return nil
	}
	return err
}
