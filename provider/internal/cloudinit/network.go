package cloudinit

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"

	"gopkg.in/yaml.v3"
)

const dhcp = "dhcp"

// networkConfig returns the seed's network config, or "" to leave the network to the guest.
// It writes version 1, which every cloud-init renderer and Talos understand.
func (s Seed) networkConfig() (string, error) {
	if s.NetworkConfig != "" {
		return s.NetworkConfig, nil
	}
	var entries []*yaml.Node
	for i, nic := range s.NICs {
		if !nic.addressed() {
			continue
		}
		name := "eth" + strconv.Itoa(i)
		if _, err := net.ParseMAC(nic.MAC); err != nil {
			return "", fmt.Errorf("%s: %q is not a MAC address", name, nic.MAC)
		}
		subnets, err := nic.subnets()
		if err != nil {
			return "", fmt.Errorf("%s: %w", name, err)
		}
		// The netplan renderer gives the global servers only to static interfaces.
		setList(subnets[0], "dns_nameservers", s.DNSServers)
		setList(subnets[0], "dns_search", s.SearchDomains)

		entry := typed("physical")
		setText(entry, "name", name)
		setText(entry, "mac_address", nic.MAC)
		set(entry, "subnets", sequence(subnets))
		entries = append(entries, entry)
	}
	if len(entries) == 0 {
		return "", nil
	}
	if len(s.DNSServers) > 0 {
		// Talos reads only this entry.
		entry := typed("nameserver")
		setList(entry, "address", s.DNSServers)
		setList(entry, "search", s.SearchDomains)
		entries = append(entries, entry)
	}
	config := mapping()
	set(config, "version", &yaml.Node{Kind: yaml.ScalarNode, Value: "1"})
	set(config, "config", sequence(entries))
	return render(config)
}

func (n NIC) subnets() ([]*yaml.Node, error) {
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
