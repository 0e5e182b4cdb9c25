package common

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	p "github.com/pulumi/pulumi-go-provider"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
)

// addressFacts is what an operation knows of a guest's addresses.
type addressFacts struct {
	// static is what the guest is told to take, and reported what it said of the NICs that it spoke of.
	static, reported lifecycle.Addresses
	// sameBoot is set if the guest runs, and the operation has not booted it.
	sameBoot bool
}

// setAddresses gives each NIC the addresses that the guest reports, or else those that it can be expected to have.
func (s State) setAddresses(facts addressFacts, previous Stored) {
	s.Addresses = lifecycle.Addresses{}
	now, static, formerStatic := s.View(), facts.static, previous.staticAddresses()
	for _, slot := range now.nics() {
		addresses, answered := facts.reported[slot]
		if !answered {
			addresses = facts.presumed(slot, now, previous)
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
			before = "" // A static address that is new to the guest was asked for, so the output may change to it.
		}
		return s.Addresses.Primary(ipv6, before)
	}
	s.IPv4Address = primary(false, previous.IPv4Address)
	s.IPv6Address = primary(true, previous.IPv6Address)
}

// presumed returns the addresses of a NIC whose guest is silent: its static ones, and
// what it had unless its place on the network has changed.
func (f addressFacts) presumed(slot string, now View, previous Stored) []string {
	static, before := f.static[slot], previous.Addresses[slot]
	switch {
	case now.networkOf(slot) != previous.networkOf(slot):
		return static
	case !strings.EqualFold(now.text("nics", slot, "ipv6"), previous.text("nics", slot, "ipv6")):
		formerStatic := previous.staticAddresses()[slot]
		return slices.Concat(static, slices.DeleteFunc(slices.Clone(before), func(a string) bool { return slices.Contains(formerStatic, a) }))
	case containsAll(before, static), f.sameBoot && len(before) > 0:
		return before
	}
	return static // The guest last said that it lacked these, and takes them when it boots.
}

// networkOf returns what says where a NIC is on the network.
func (v View) networkOf(slot string) [4]string {
	mac, _ := attribute.EncodeMAC(v.text("nics", slot, "mac"))
	return [4]string{v.text("nics", slot, "bridge"), cmp.Or(v.text("nics", slot, "vlan"), "0"), mac, strings.ToLower(v.text("nics", slot, "ipv4"))}
}

func containsAll(addresses, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(address string) bool { return !slices.Contains(addresses, address) })
}

// lagsBehind reports whether the guest last said that it lacks a static address.
func (s Stored) lagsBehind() bool {
	for slot, static := range s.staticAddresses() {
		if !containsAll(s.Addresses[slot], static) {
			return true
		}
	}
	return false
}

func (v View) staticAddresses() lifecycle.Addresses {
	static := lifecycle.Addresses{}
	for _, slot := range v.nics() {
		for _, family := range []string{"ipv4", "ipv6"} {
			if prefix, err := netip.ParsePrefix(strings.ReplaceAll(v.text("nics", slot, family), " ", "")); err == nil && !v.OwnNetwork {
				static.Add(slot, prefix.String())
			}
		}
	}
	return static
}

// previewAddresses marks an address output as unknown if the update may change it.
func (s State) previewAddresses(call *kit.Call, old Stored, changes kit.Changes, forecast *guest.Forecast) {
	placing := input.Paths{"nics.*.bridge", "nics.*.vlan", "nics.*.mac", "nics.*.ipv4", "nics.*.ipv6", "nics.*.linkDown", "nics.*.name", "nics.*.hostManaged"}
	now := s.View()
	static := now.staticAddresses()
	s.setAddresses(addressFacts{static: static, sameBoot: forecast.Power == lifecycle.Running && !forecast.Starts}, old)
	listening := forecast.Power == lifecycle.Running && (now.Kind.IsContainer || now.text("agent") == "1" || call.Unknown.Covers("agent"))
	for output, address := range map[string]string{"ipv4Address": s.IPv4Address, "ipv6Address": s.IPv6Address} {
		slot := "*"
		for candidate, addresses := range s.Addresses {
			if slices.Contains(addresses, address) {
				slot = candidate
			}
		}
		affected := slices.ContainsFunc(changes.Paths(), func(path string) bool {
			// The guest will say whether it has taken the address.
			settled := !listening && changes[path] != p.Delete && !call.Unknown.Touches(path) && slices.Contains(static[slot], address)
			return placing.Touches(path) && input.Paths{"nics." + slot}.Touches(path) && !settled
		})
		// The guest may yet tell us an address that it has not before.
		awaited := address == "" && listening && (output == "ipv4Address" || now.expectsIPv6())
		if affected || awaited || (listening && old.lagsBehind()) {
			call.OutputsUnknown(output, "addresses")
		}
	}
}

func (v View) expectsIPv6() bool {
	return kit.Value(v.WaitFor) == "ipv6" || slices.ContainsFunc(v.nics(), func(slot string) bool { return v.text("nics", slot, "ipv6") != "" })
}
