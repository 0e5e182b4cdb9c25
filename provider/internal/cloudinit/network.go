package cloudinit

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

const dhcp = "dhcp"

// networkConfig returns the seed's network config, or "" to leave the network to the guest.
//
// Version 1 is the one whose gateways every cloud-init and Talos version reads
// without a warning. But on guests with netplan, cloud-init applies its DNS
// settings only to static addresses, so DNS without any takes version 2.
func (s Seed) networkConfig() (string, error) {
	switch {
	case s.NetworkConfig != "":
		return s.NetworkConfig, nil
	case s.isForAfterburn():
		return s.networkVersion1() // It drops a drive that has no network config, or one of version 2.
	case !slices.ContainsFunc(s.NICs, NIC.addressed):
		return "", nil
	case s.hasDNS() && !slices.ContainsFunc(s.NICs, NIC.static):
		return s.networkVersion2()
	}
	return s.networkVersion1()
}

func (s Seed) networkVersion1() (string, error) {
	var entries []*yaml.Node
	for i, nic := range s.NICs {
		if !nic.addressed() {
			continue
		}
		subnets, err := nic.subnets()
		if err != nil {
			return "", fmt.Errorf("%s: %w", interfaceName(i), err)
		}
		// Afterburn knows DHCPv6 only by this name, and lets it take the place of DHCPv4.
		if s.isForAfterburn() && nic.IPv6 == dhcp && nic.IPv4 != dhcp {
			subnets[len(subnets)-1] = typed("dhcp6")
		}
		entry := typed("physical")
		setText(entry, "name", interfaceName(i))
		setText(entry, "mac_address", nic.MAC)
		set(entry, "subnets", sequence(subnets))
		entries = append(entries, entry)
	}
	if s.hasDNS() {
		entry := typed("nameserver")
		set(entry, "address", list(s.DNSServers))
		setList(entry, "search", s.SearchDomains)
		entries = append(entries, entry)
	}
	return renderNetwork("1", "config", sequence(entries))
}

func (s Seed) networkVersion2() (string, error) {
	ethernets := mapping()
	for i, nic := range s.NICs {
		if !nic.addressed() {
			continue
		}
		if _, err := nic.subnets(); err != nil {
			return "", fmt.Errorf("%s: %w", interfaceName(i), err)
		}
		entry := mapping()
		match := mapping()
		dns := mapping()
		setText(match, "macaddress", nic.MAC)
		set(entry, "match", match)
		setText(entry, "set-name", interfaceName(i))
		set(entry, "dhcp4", boolean(nic.IPv4 == dhcp))
		set(entry, "dhcp6", boolean(nic.IPv6 == dhcp))
		if nic.IPv6 != "" {
			set(entry, "accept-ra", boolean(true))
		}
		setList(dns, "addresses", s.DNSServers)
		setList(dns, "search", s.SearchDomains)
		set(entry, "nameservers", dns)
		set(ethernets, interfaceName(i), entry)
	}
	return renderNetwork("2", "ethernets", ethernets)
}

func renderNetwork(version, key string, interfaces *yaml.Node) (string, error) {
	config := mapping()
	set(config, "version", &yaml.Node{Kind: yaml.ScalarNode, Value: version})
	set(config, key, interfaces)
	return render(config)
}

func interfaceName(index int) string { return "eth" + strconv.Itoa(index) }

func (n NIC) static() bool { return strings.Contains(n.IPv4+n.IPv6, "/") }

// subnets checks the NIC and returns its addresses as version 1 has them.
func (n NIC) subnets() ([]*yaml.Node, error) {
	if _, err := net.ParseMAC(n.MAC); err != nil {
		return nil, fmt.Errorf("%q is not a MAC address", n.MAC)
	}
	families := []struct {
		address, gateway, static string
		bits                     int
		dynamic                  map[string]string
	}{
		{n.IPv4, n.Gateway4, "static", 32, map[string]string{dhcp: "dhcp4"}},
		// Talos does not know the shorter name, dhcp6.
		{n.IPv6, n.Gateway6, "static6", 128, map[string]string{dhcp: "ipv6_dhcpv6-stateful", "auto": "ipv6_slaac"}},
	}
	var subnets []*yaml.Node
	for _, family := range families {
		if family.address == "" {
			continue
		}
		if kind, ok := family.dynamic[family.address]; ok {
			subnets = append(subnets, typed(kind))
			continue
		}
		if prefix, err := netip.ParsePrefix(family.address); err != nil || prefix.Addr().BitLen() != family.bits {
			return nil, fmt.Errorf("%q is not an address of its family with a prefix length", family.address)
		}
		if gateway, _ := netip.ParseAddr(family.gateway); family.gateway != "" && gateway.BitLen() != family.bits {
			return nil, fmt.Errorf("%q cannot be the gateway of %s", family.gateway, family.address)
		}
		subnet := typed(family.static)
		setText(subnet, "address", family.address)
		setText(subnet, "gateway", family.gateway)
		subnets = append(subnets, subnet)
	}
	return subnets, nil
}

func typed(kind string) *yaml.Node {
	node := mapping()
	setText(node, "type", kind)
	return node
}

// sexagesimalMAC matches the MAC addresses that YAML 1.1 reads as a number in base 60.
var sexagesimalMAC = regexp.MustCompile(`^[1-9][0-9](:[0-5][0-9]){5}$`)

// CheckNetworkConfig says why a guest could not use s as its network config.
// Empty text passes. The error never quotes s.
func CheckNetworkConfig(s string) error {
	text, err := checkText(s)
	if err != nil || text == "" {
		return err
	}
	config, err := parseForGuest(withLineNumbersOf(s, text))
	if err != nil {
		return err
	}
	if inner := lookup(config, "network"); inner != nil {
		config = inner
	}
	entries := lookup(config, "config")
	switch version := lookup(config, "version"); {
	case entries != nil && entries.Value == "disabled":
		return nil
	case version == nil:
		return errors.New(`a network config needs "version: 1" or "version: 2"`)
	case version.Tag != "!!int" || version.Value != "1" && version.Value != "2":
		return fmt.Errorf("line %d: the version must be 1 or 2, without quotes", version.Line)
	case version.Value == "1" && (entries == nil || entries.Kind != yaml.SequenceNode):
		return errors.New(`a version 1 network config lists its interfaces under "config"; "ethernets" belongs to version 2`)
	case version.Value == "2" && entries != nil:
		return fmt.Errorf(`line %d: "config" belongs to version 1; version 2 lists its interfaces under "ethernets"`, entries.Line)
	}
	return walk(config, func(node *yaml.Node) error {
		if isPlain(node) && sexagesimalMAC.MatchString(node.Value) {
			return fmt.Errorf("line %d: cloud-init would read this MAC address as a number; put it in quotes", node.Line)
		}
		return nil
	})
}
