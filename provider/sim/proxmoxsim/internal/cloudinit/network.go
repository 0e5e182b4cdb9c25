package cloudinit

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// Addressing is how a guest sets up one NIC.
type Addressing struct {
	Static       []string
	DHCP4, DHCP6 bool
}

// networkConfig covers what matters here of both versions of cloud-init's network configuration.
type networkConfig struct {
	Network *networkConfig
	Config  []struct {
		Type, Name string
		MAC        string `yaml:"mac_address"`
		Subnets    []subnet
	}
	Ethernets map[string]struct {
		Match        struct{ Macaddress string }
		Dhcp4, Dhcp6 bool
		AcceptRA     bool `yaml:"accept-ra"`
		Addresses    []string
	}
}

type subnet struct{ Type, Address, Netmask string }

// readNetwork returns, by MAC address, how a network config sets up the NICs. It returns nil if the text is none.
func readNetwork(text string, conf config.Settings) map[string]Addressing {
	var document networkConfig
	if text == "" || yaml.Unmarshal([]byte(text), &document) != nil {
		return nil
	}
	macs := config.Settings{}
	for i, key := range conf.KeysOf("net") {
		macs[fmt.Sprint("eth", i)] = config.ParseAs("net", conf[key])["macaddr"]
	}
	network := map[string]Addressing{}
	section := cmp.Or(document.Network, &document)
	for name, nic := range section.Ethernets {
		network[strings.ToLower(cmp.Or(nic.Match.Macaddress, macs[name]))] = Addressing{nic.Addresses, nic.Dhcp4, nic.Dhcp6 || nic.AcceptRA}
	}
	for _, item := range section.Config {
		if item.Type == "physical" {
			network[strings.ToLower(cmp.Or(item.MAC, macs[item.Name]))] = addressingOf(item.Subnets)
		}
	}
	return network
}

func addressingOf(subnets []subnet) (setup Addressing) {
	for _, s := range subnets {
		if s.Address != "" {
			setup.Static = append(setup.Static, withMask(s.Address, s.Netmask))
		}
		setup.DHCP4 = setup.DHCP4 || s.Type == "dhcp" || s.Type == "dhcp4"
		setup.DHCP6 = setup.DHCP6 || s.Type == "dhcp6" || strings.HasPrefix(s.Type, "ipv6_")
	}
	return setup
}

func withMask(address, netmask string) string {
	mask, err := netip.ParseAddr(netmask)
	if err != nil {
		return address
	}
	bits, _ := net.IPMask(mask.AsSlice()).Size()
	return fmt.Sprint(address, "/", bits)
}

// readOpenStackNetwork reads the static addresses of a network_data.json. cloudbase-init skips the other kinds.
func readOpenStackNetwork(text string) map[string]Addressing {
	var document struct {
		Links []struct {
			ID  string
			MAC string `yaml:"ethernet_mac_address"`
		}
		Networks []struct {
			Link, Type, Netmask string
			Address             string `yaml:"ip_address"`
		}
	}
	if yaml.Unmarshal([]byte(text), &document) != nil {
		return nil
	}
	network := map[string]Addressing{}
	for _, link := range document.Links {
		setup := Addressing{DHCP4: true}
		for _, n := range document.Networks {
			if n.Link == link.ID && (n.Type == "ipv4" || n.Type == "ipv6") {
				setup.Static = append(setup.Static, withMask(n.Address, n.Netmask))
				setup.DHCP4 = setup.DHCP4 && n.Type != "ipv4"
			}
		}
		network[strings.ToLower(link.MAC)] = setup
	}
	return network
}
