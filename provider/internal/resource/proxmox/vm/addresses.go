package vm

import (
	"net/netip"
	"slices"
	"strings"

	p "github.com/pulumi/pulumi-go-provider"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
)

// setAddresses gives each NIC its static addresses and those that the guest reports. While
// the guest is silent a NIC keeps what it had, unless its place on the network has changed.
func (s *State) setAddresses(static, reported lifecycle.Addresses, previous State) {
	s.Addresses = lifecycle.Addresses{}
	formerStatic := previous.staticAddresses()
	for slot, nic := range s.NICs {
		fromGuest := reported[slot]
		if len(fromGuest) == 0 && nic.sameNetwork(previous.NICs[slot]) {
			fromGuest = previous.Addresses[slot]
		}
		for _, address := range static[slot] {
			s.Addresses.Add(slot, address)
		}
		for _, address := range fromGuest {
			// The guest has its former static address until its next boot.
			if !slices.Contains(formerStatic[slot], address) || nic.sameAddressing(previous.NICs[slot]) {
				s.Addresses.Add(slot, address)
			}
		}
	}
	primary := func(ipv6 bool, before string) string {
		if now := static.Primary(ipv6, before); now != "" && now != formerStatic.Primary(ipv6, before) {
			before = "" // A static address that is new to the VM was asked for, so the output may change to it.
		}
		return s.Addresses.Primary(ipv6, before)
	}
	s.IPv4Address = primary(false, previous.IPv4Address)
	s.IPv6Address = primary(true, previous.IPv6Address)
}

func (s Settings) staticAddresses() lifecycle.Addresses {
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

func (n NIC) sameAddressing(other NIC) bool {
	return strings.EqualFold(kit.Value(n.IPv4), kit.Value(other.IPv4)) && strings.EqualFold(kit.Value(n.IPv6), kit.Value(other.IPv6))
}

func (n NIC) sameNetwork(other NIC) bool {
	mac, _ := attribute.EncodeMAC(kit.Value(n.MAC))
	otherMAC, _ := attribute.EncodeMAC(kit.Value(other.MAC))
	return kit.Value(n.Bridge) == kit.Value(other.Bridge) && kit.Value(n.VLAN) == kit.Value(other.VLAN) && mac == otherMAC &&
		strings.EqualFold(kit.Value(n.IPv4), kit.Value(other.IPv4))
}

// previewAddresses marks an address output as unknown if the update may change it.
func (s *State) previewAddresses(call *kit.Call, old State, changes kit.Changes, forecast *qemu.Forecast) {
	placing := input.Paths{"nics.*.bridge", "nics.*.vlan", "nics.*.mac", "nics.*.ipv4", "nics.*.ipv6"}
	static := s.staticAddresses()
	s.setAddresses(static, nil, old)
	listening := forecast.Power == lifecycle.Running && (kit.Value(s.Agent) || call.Unknown.Covers("agent"))
	for output, address := range map[string]string{"ipv4Address": s.IPv4Address, "ipv6Address": s.IPv6Address} {
		slot := "*"
		for candidate, addresses := range s.Addresses {
			if slices.Contains(addresses, address) {
				slot = candidate
			}
		}
		affected := slices.ContainsFunc(changes.Paths(), func(path string) bool {
			settled := changes[path] != p.Delete && !call.Unknown.Touches(path) && slices.Contains(static[slot], address)
			return placing.Touches(path) && input.Paths{"nics." + slot}.Touches(path) && !settled
		})
		// The guest may yet tell us an address that it has not before.
		awaited := address == "" && listening && (output == "ipv4Address" || s.expectsIPv6())
		if affected || awaited {
			call.OutputsUnknown(output, "addresses")
		}
	}
}

func (s Settings) expectsIPv6() bool {
	for _, nic := range s.NICs {
		if nic.IPv6 != nil {
			return true
		}
	}
	return kit.Value(s.WaitFor) == "ipv6"
}
