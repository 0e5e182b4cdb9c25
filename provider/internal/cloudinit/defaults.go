package cloudinit

import (
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// defaults returns what the guest gets unless the user's documents say otherwise. But for "updates",
// it is what Proxmox's own drive sets (cloudinit_userdata in PVE/QemuServer/Cloudinit.pm).
func (s Seed) defaults(fqdn string) *yaml.Node {
	config := mapping()
	setText(config, "fqdn", fqdn)
	switch {
	case s.Hostname == "":
	case strings.Contains(s.UserData+s.VendorData, "/etc/hosts"):
		// With true, cloud-init would write the whole file anew at each boot. This keeps only the host's own line.
		setText(config, "manage_etc_hosts", "localhost")
	default:
		set(config, "manage_etc_hosts", boolean(true))
	}
	if s.User == "root" {
		set(config, "disable_root", boolean(false))
	}
	// NoCloud reads a CD at every boot, but applies its network config only to a new instance unless it is told this.
	// It goes by the cloud-config that it stored at the boot before (apply_network_config in cloudinit/stages.py).
	network := mapping()
	setList(network, "when", []string{"boot-new-instance", "boot"})
	updates := mapping()
	set(updates, "network", network)
	set(config, "updates", updates)
	return config
}

var hostnameKey = regexp.MustCompile(`(?m)^hostname:`)

// fqdn returns the guest's full name, or "" to leave that to cloud-init. Some distributions make
// it the host name, so it has to follow a host name in the user data.
func (s Seed) fqdn() string {
	name := s.Hostname
	if hostnameKey.MatchString(s.UserData) {
		name = "" // If it is not found below, only the guest can work it out.
	}
	for _, config := range cloudConfigsIn(s.UserData) {
		if theirs := lookup(config, "hostname"); theirs != nil {
			name = theirs.Value
		}
	}
	if name == "" || strings.Contains(name, ".") || len(s.SearchDomains) == 0 {
		return name
	}
	return name + "." + s.SearchDomains[0]
}

// wholeCloudConfig is the user data of a seed that has none of the user's. Afterburn takes the host name and keys from here
// alone, and only if every key of Proxmox's own document is there (ProxmoxVECloudUserData in its proxmoxve/cloudconfig.rs).
func (s Seed) wholeCloudConfig(defaults, plain *yaml.Node) *yaml.Node {
	config := mapping()
	config.Content = slices.Concat(defaults.Content, plain.Content)
	if s.Hostname == "" {
		return config
	}
	host, _, _ := strings.Cut(s.Hostname, ".")
	setText(config, "hostname", host)
	setList(config, "ssh_authorized_keys", s.SSHKeys)
	setList(config, "users", []string{"default"})
	if lookup(config, "chpasswd") == nil {
		set(config, "chpasswd", neverExpire())
	}
	if s.UpgradePackages == nil {
		set(config, "package_upgrade", boolean(false))
	}
	return config
}

func neverExpire() *yaml.Node {
	chpasswd := mapping()
	set(chpasswd, "expire", boolean(false))
	return chpasswd
}
