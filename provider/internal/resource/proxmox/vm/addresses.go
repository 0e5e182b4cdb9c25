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

// addressFacts is what an operation knows of a guest's addresses.
type addressFacts struct {
	// static is what cloud-init is told to set, and reported what the agent said of the NICs that it spoke of.
	static, reported lifecycle.Addresses
	// sameBoot is set if the guest runs, and the operation has not booted it.
	sameBoot bool
}

// setAddresses gives each NIC the addresses that the guest reports, or else those that it can be expected to have.
func (s *State) setAddresses(facts addressFacts, previous State) {
	s.Addresses = lifecycle.Addresses{}
	static, formerStatic := facts.static, previous.staticAddresses()
	for slot, nic := range s.NICs {
		addresses, answered := facts.reported[slot]
		if !answered {
			addresses = facts.presumed(slot, nic, previous)
		}
		// A static address comes first, if the guest has it.
		for _, address := range slices.Concat(static[slot], addresses) {
			if slices.Contains(addresses, address) {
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

// presumed returns the addresses of a NIC whose guest is silent: its static ones, and
// what it had unless its place on the network has changed.
func (f addressFacts) presumed(slot string, nic NIC, previous State) []string {
	static, before := f.static[slot], previous.Addresses[slot]
	switch {
	case !nic.sameNetwork(previous.NICs[slot]):
		return static
	case !nic.sameAddressing(previous.NICs[slot]):
		formerStatic := previous.staticAddresses()[slot]
		return slices.Concat(static, slices.DeleteFunc(slices.Clone(before), func(a string) bool { return slices.Contains(formerStatic, a) }))
	case containsAll(before, static), f.sameBoot && len(before) > 0:
		return before
	}
	return static // The guest last said that it lacked these, and takes them when it boots.
}

func containsAll(addresses, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(address string) bool { return !slices.Contains(addresses, address) })
}

// lagsBehind reports whether the guest last said that it lacks a static address.
func (s State) lagsBehind() bool {
	for slot, static := range s.staticAddresses() {
		if !containsAll(s.Addresses[slot], static) {
			return true
		}
	}
	return false
}

// staticAddresses is empty if the guest takes its network from a document that we did not write.
func (s Settings) staticAddresses() lifecycle.Addresses {
	static := lifecycle.Addresses{}
	if ci := kit.Value(s.CloudInit); kit.Value(ci.NetworkConfig)+kit.Value(ci.Seed)+kit.Value(kit.Value(ci.Snippets).NetworkConfig) != "" {
		return static
	}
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
	placing := input.Paths{"nics.*.bridge", "nics.*.vlan", "nics.*.mac", "nics.*.ipv4", "nics.*.ipv6", "nics.*.linkDown"}
	static := s.staticAddresses()
	s.setAddresses(addressFacts{static: static, sameBoot: forecast.Power == lifecycle.Running && !forecast.Starts}, old)
	listening := forecast.Power == lifecycle.Running && (kit.Value(s.Agent) || call.Unknown.Covers("agent"))
	for output, address := range map[string]string{"ipv4Address": s.IPv4Address, "ipv6Address": s.IPv6Address} {
		slot := "*"
		for candidate, addresses := range s.Addresses {
			if slices.Contains(addresses, address) {
				slot = candidate
			}
		}
		affected := slices.ContainsFunc(changes.Paths(), func(path string) bool {
			// An agent will say whether the guest has taken the address.
			settled := !listening && changes[path] != p.Delete && !call.Unknown.Touches(path) && slices.Contains(static[slot], address)
			return placing.Touches(path) && input.Paths{"nics." + slot}.Touches(path) && !settled
		})
		// The guest may yet tell us an address that it has not before.
		awaited := address == "" && listening && (output == "ipv4Address" || s.expectsIPv6())
		if affected || awaited || (listening && old.lagsBehind()) {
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
