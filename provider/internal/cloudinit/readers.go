package cloudinit

import (
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// windowsScript matches the scripts without a "#" header that cloudbase-init runs (its plugins/common/userdatautils.py).
var windowsScript = regexp.MustCompile(`^rem\s+cmd\s|^\s*<powershell>[\s\S]+</powershell>|^\s*<script>[\s\S]+</script>`)

func isWindowsScript(text string) bool { return windowsScript.MatchString(text) }

// machineConfigIn returns the Talos or Ignition config that text is, or nil.
func machineConfigIn(text string) *yaml.Node {
	if headerOf(text) != "" {
		return nil
	}
	documents, _ := parseYAML(text)
	if i := slices.IndexFunc(documents, isMachineConfig); i >= 0 {
		return documents[i].Content[0]
	}
	return nil
}

func isIgnition(text string) bool { return lookup(machineConfigIn(text), "ignition") != nil }

// isForAfterburn reports whether the guest is Fedora CoreOS, Flatcar or another that leaves its network to Afterburn.
func (s Seed) isForAfterburn() bool { return isIgnition(s.UserData) || isIgnition(s.VendorData) }

// Unread returns the program that will read the seed, and the fields that are set but that it
// does not read, by the names of their inputs. The list is empty for cloud-init.
func (s Seed) Unread(windows bool) (reader string, fields []string) {
	s = s.canonical()
	values := map[string]string{
		"user": s.User, "password": s.Password, "sshKeys": strings.Join(s.SSHKeys, ""), "hostname": s.Hostname, "vendorData": s.VendorData,
		"dnsServers": strings.Join(s.DNSServers, ""), "searchDomains": strings.Join(s.SearchDomains, ""),
	}
	switch {
	case s.ConfigDrive && slices.ContainsFunc(s.NICs, NIC.static):
		reader, fields = "cloudbase-init", []string{"vendorData", "searchDomains"}
	case s.ConfigDrive:
		reader, fields = "cloudbase-init without a static address", []string{"vendorData", "dnsServers", "searchDomains"}
	case windows:
		reader, fields = "cloudbase-init with a NoCloud seed", []string{"user", "password", "vendorData"}
	case isIgnition(s.UserData):
		reader, fields = "Afterburn beside an Ignition config", []string{"user", "password", "sshKeys", "hostname", "vendorData"}
	case s.isForAfterburn():
		reader, fields = "Afterburn", []string{"user", "password"}
	case machineConfigIn(s.UserData) != nil:
		reader, fields = "Talos", []string{"user", "password", "sshKeys", "vendorData"}
	}
	fields = slices.DeleteFunc(fields, func(field string) bool { return values[field] == "" })
	if reader != "" && s.UpgradePackages != nil && *s.UpgradePackages {
		fields = append(fields, "upgradePackages")
	}
	if s.isForAfterburn() && s.NetworkConfig != "" {
		if config, err := parseForGuest(s.NetworkConfig); err != nil || lookup(config, "config") == nil {
			fields = append(fields, "networkConfig") // It takes only version 1, with no "network" key around it.
		}
	}
	return reader, fields
}

// IsPasswordHash reports whether a password is a crypt hash, which Windows would take for the password itself.
func IsPasswordHash(password string) bool { return cryptHash.MatchString(strings.TrimSpace(password)) }
