// Package cloudinit writes the cloud-init documents that Proxmox VE generates, and reads a drive
// or a seed as a guest would.
package cloudinit

import (
	"cmp"
	"fmt"
	"iter"
	"net"
	"strings"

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
	if conf["ciuser"] == "root" {
		text += "disable_root: False\n"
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
	text += "chpasswd:\n  expire: False\n"
	if conf["ciuser"] != "root" {
		text += "users:\n  - default\n"
	}
	if conf["ciupgrade"] != "0" {
		text += "package_upgrade: true\n"
	}
	return text
}

// The resolver and search domain of every node, from the documentation ranges.
const (
	nodeResolver = "192.0.2.53"
	nodeDomain   = "sim.test"
)

// IsWindows reports whether a configuration's ostype is one of Windows.
func IsWindows(conf config.Settings) bool { return strings.HasPrefix(conf["ostype"], "w") }

// dns falls back to the node's settings, each list by itself (get_dns_conf in PVE/QemuServer/Cloudinit.pm).
func dns(conf config.Settings) (servers, domains []string) {
	return config.SplitList(cmp.Or(conf["nameserver"], nodeResolver)), config.SplitList(cmp.Or(conf["searchdomain"], nodeDomain))
}

// addressedNICs yields the number and ipconfig of each NIC that has one. Proxmox tells the guest of no other.
func addressedNICs(conf config.Settings) iter.Seq2[string, config.Settings] {
	return func(yield func(string, config.Settings) bool) {
		for _, key := range conf.KeysOf("net") {
			index := strings.TrimPrefix(key, "net")
			if conf.Has("ipconfig"+index) && !yield(index, config.ParseAs("ipconfig", conf["ipconfig"+index])) {
				return
			}
		}
	}
}

func splitIPv4(cidr string) (address, mask string) {
	ip, network, err := net.ParseCIDR(cidr)
	if err != nil {
		return cidr, ""
	}
	return ip.String(), net.IP(network.Mask).String()
}

// NetworkData is the network document for a VM, in the format of its drive.
func NetworkData(conf config.Settings) string {
	if conf["citype"] == "nocloud" || (!conf.Has("citype") && !IsWindows(conf)) {
		return noCloudNetwork(conf)
	}
	servers, domains := dns(conf)
	text := "auto lo\niface lo inet loopback\n\n"
	text += "        dns_nameservers " + strings.Join(servers, " ") + "\n        dns_search " + strings.Join(domains, " ") + "\n"
	for index, ip := range addressedNICs(conf) {
		text += "auto eth" + index + "\n" + interfacesStanza(index, "inet", ip["ip"], ip["gw"]) + interfacesStanza(index, "inet6", ip["ip6"], ip["gw6"])
	}
	return text
}

func interfacesStanza(index, family, value, gateway string) string {
	head := "iface eth" + index + " " + family + " "
	address, mask, static := strings.Cut(value, "/")
	switch {
	case value == "":
		return ""
	case !static:
		return head + value + "\n"
	case family == "inet":
		address, mask = splitIPv4(value)
	}
	text := head + "static\n        address " + address + "\n        netmask " + mask + "\n"
	if gateway != "" {
		text += "        gateway " + gateway + "\n"
	}
	return text
}

func noCloudNetwork(conf config.Settings) string {
	text := "version: 1\nconfig:\n"
	field := func(name, value string) {
		if value != "" {
			text += "        " + name + ": '" + value + "'\n"
		}
	}
	for index, ip := range addressedNICs(conf) {
		mac := strings.ToLower(config.ParseAs("net", conf["net"+index])["macaddr"])
		text += "    - type: physical\n      name: eth" + index + "\n      mac_address: '" + mac + "'\n      subnets:\n"
		for _, suffix := range []string{"", "6"} {
			switch address, mask := ip["ip"+suffix], ""; address {
			case "":
			case "dhcp":
				text += "      - type: dhcp" + cmp.Or(suffix, "4") + "\n"
			case "auto":
				text += "      - type: ipv6_slaac\n"
			default:
				if suffix == "" {
					address, mask = splitIPv4(address)
				}
				text += "      - type: static" + suffix + "\n"
				field("address", address)
				field("netmask", mask)
				field("gateway", ip["gw"+suffix])
			}
		}
	}
	servers, domains := dns(conf)
	list := func(name string, items []string) string {
		return "      " + name + ":\n      - '" + strings.Join(items, "'\n      - '") + "'\n"
	}
	return text + "    - type: nameserver\n" + list("address", servers) + list("search", domains)
}

// InstanceID is that of Proxmox's drive, which changes with the user data and the network.
func InstanceID(id int, conf config.Settings) string {
	return config.DigestOf(UserData(id, conf), NetworkData(conf))
}
