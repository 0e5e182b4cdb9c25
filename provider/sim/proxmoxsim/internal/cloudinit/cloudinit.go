// Package cloudinit writes the cloud-init documents that Proxmox VE generates, and reads a seed's
// network configuration as a guest would.
package cloudinit

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/form"
)

// UserData is the user-data document for a VM.
func UserData(id int, conf config.Settings) string {
	fqdn := cmp.Or(conf["name"], fmt.Sprint("VM", id))
	host, _, qualified := strings.Cut(fqdn, ".")
	if domains := config.SplitList(conf["searchdomain"]); !qualified && len(domains) > 0 {
		fqdn += "." + domains[0]
	}
	text := "#cloud-config\nhostname: " + host + "\nmanage_etc_hosts: true\nfqdn: " + fqdn + "\n"
	if conf.Has("ciuser") {
		text += "user: " + conf["ciuser"] + "\n"
	}
	if conf.Has("cipassword") {
		text += "password: " + conf["cipassword"] + "\n"
	}
	if conf.Has("sshkeys") {
		text += "ssh_authorized_keys:\n"
	}
	for line := range strings.Lines(form.Unescape(conf["sshkeys"])) {
		line = strings.TrimSpace(line)
		if line != "" {
			text += "  - " + line + "\n"
		}
	}
	text += "chpasswd:\n  expire: False\nusers:\n  - default\n"
	if conf["ciupgrade"] != "0" {
		text += "package_upgrade: true\n"
	}
	return text
}

// networkConfig covers what matters here of both versions of cloud-init's network configuration.
type networkConfig struct {
	Network   *networkConfig `yaml:"network,omitempty"`
	Version   int            `yaml:"version"`
	Config    []networkItem  `yaml:"config"`
	Ethernets map[string]struct {
		Match        struct{ Macaddress string }
		Dhcp4, Dhcp6 bool
		AcceptRA     bool `yaml:"accept-ra"`
		Addresses    []string
	} `yaml:"ethernets,omitempty"`
}

type networkItem struct {
	Type    string           `yaml:"type"`
	Name    string           `yaml:"name,omitempty"`
	MAC     string           `yaml:"mac_address,omitempty"`
	Subnets []map[string]any `yaml:"subnets,omitempty"`
	Address []string         `yaml:"address,omitempty"`
	Search  []string         `yaml:"search,omitempty"`
}

// NetworkData is the network-config document for a VM.
func NetworkData(conf config.Settings) string {
	document := networkConfig{Version: 1}
	for _, key := range conf.KeysOf("net") {
		index := strings.TrimPrefix(key, "net")
		if !conf.Has("ipconfig" + index) {
			continue
		}
		ip := config.ParseAs("ipconfig", conf["ipconfig"+index])
		item := networkItem{Type: "physical", Name: "eth" + index, MAC: strings.ToLower(config.ParseAs("net", conf[key])["macaddr"])}
		for _, suffix := range []string{"", "6"} {
			address := ip["ip"+suffix]
			if kind := (config.Settings{"dhcp": "dhcp" + cmp.Or(suffix, "4"), "auto": "ipv6_slaac"})[address]; kind != "" {
				item.Subnets = append(item.Subnets, map[string]any{"type": kind})
			} else if strings.Contains(address, "/") {
				item.Subnets = append(item.Subnets, map[string]any{"type": "static" + suffix, "address": address, "gateway": ip["gw"+suffix]})
			}
		}
		document.Config = append(document.Config, item)
	}
	document.Config = append(document.Config, networkItem{Type: "nameserver", Address: config.SplitList(conf["nameserver"]), Search: config.SplitList(conf["searchdomain"])})
	text, _ := yaml.Marshal(document)
	return string(text)
}

// Addressing is how a guest sets up one NIC.
type Addressing struct {
	Static       []string
	DHCP4, DHCP6 bool
}

// ReadNetwork returns, by MAC address, how the documents set up the NICs of a configuration. It skips what is not YAML.
func ReadNetwork(conf config.Settings, documents [][]byte) map[string]Addressing {
	macs := config.Settings{}
	for i, key := range conf.KeysOf("net") {
		macs[fmt.Sprint("eth", i)] = config.ParseAs("net", conf[key])["macaddr"]
	}
	network := map[string]Addressing{}
	for _, text := range documents {
		var document networkConfig
		if yaml.Unmarshal(text, &document) != nil {
			continue
		}
		section := cmp.Or(document.Network, &document)
		for name, nic := range section.Ethernets {
			network[strings.ToLower(cmp.Or(nic.Match.Macaddress, macs[name]))] = Addressing{nic.Addresses, nic.Dhcp4, nic.Dhcp6 || nic.AcceptRA}
		}
		for _, item := range section.Config {
			network[strings.ToLower(cmp.Or(item.MAC, macs[item.Name]))] = item.addressing()
		}
	}
	return network
}

func (item networkItem) addressing() (setup Addressing) {
	for _, subnet := range item.Subnets {
		kind, address := fmt.Sprint(subnet["type"]), fmt.Sprint(subnet["address"])
		if mask := net.ParseIP(fmt.Sprint(subnet["netmask"])).To4(); mask != nil {
			bits, _ := net.IPMask(mask).Size()
			address += fmt.Sprint("/", bits)
		}
		setup.Static = append(setup.Static, address)
		setup.DHCP4 = setup.DHCP4 || kind == "dhcp" || kind == "dhcp4"
		setup.DHCP6 = setup.DHCP6 || kind == "dhcp6" || strings.HasPrefix(kind, "ipv6_")
	}
	return setup
}

// SeedFiles returns the files at the top of an ISO 9660 image, if it is labelled cidata.
func SeedFiles(image []byte) (files [][]byte) {
	const sector, descriptor, recordHead = 2048, 16 * 2048, 34
	if len(image) < descriptor+sector || !bytes.EqualFold(bytes.Trim(image[descriptor+40:descriptor+72], " \x00"), []byte("cidata")) {
		return nil
	}
	extent := func(record []byte) []byte {
		start := min(int64(binary.LittleEndian.Uint32(record[2:]))*sector, int64(len(image)))
		return image[start:min(start+int64(binary.LittleEndian.Uint32(record[10:])), int64(len(image)))]
	}
	for records := range slices.Chunk(extent(image[descriptor+156:]), sector) {
		for len(records) >= recordHead && records[0] >= recordHead && int(records[0]) <= len(records) {
			if isDirectory := records[25]&2 != 0; !isDirectory {
				files = append(files, extent(records))
			}
			records = records[records[0]:]
		}
	}
	return files
}
