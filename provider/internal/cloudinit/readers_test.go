package cloudinit

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"
)

const ignitionConfig = `{"ignition": {"version": "3.4.0"}}`

// Afterburn's proxmoxve/cloudconfig.rs opens all four files, and fails on a missing key.
func TestAfterburnFindsAllThatItInsistsOn(t *testing.T) {
	leased := []NIC{{MAC: "52:54:00:12:34:56", IPv4: "dhcp"}}
	for name, seed := range map[string]Seed{
		"no NIC":             {UserData: ignitionConfig},
		"DNS beside a lease": {UserData: ignitionConfig, VendorData: "#!/bin/sh\n", NICs: leased, DNSServers: []string{"10.0.0.53"}},
		"in the vendor data": {VendorData: ignitionConfig, Hostname: "web-1", SSHKeys: []string{keyAlice}},
		"only plain fields":  {Hostname: "web-1", SSHKeys: []string{keyAlice}, NICs: leased},
	} {
		t.Run(name, func(t *testing.T) {
			seed.InstanceID = "i-1"
			files, err := seed.documents()
			require.NoError(t, err)
			parsed := map[string]map[string]any{}
			for _, file := range []string{"meta-data", "user-data", "vendor-data", "network-config"} {
				var document map[string]any
				require.NoError(t, yaml.Unmarshal([]byte(files[file]), &document))
				require.NotNil(t, document, file)
				parsed[file] = document
			}
			assert.Equal(t, "i-1", parsed["meta-data"]["instance-id"])
			assert.Equal(t, 1, parsed["network-config"]["version"])
			assert.IsType(t, []any{}, parsed["network-config"]["config"])
			if seed.UserData != "" {
				assert.Equal(t, ignitionConfig, files["user-data"])
				return
			}
			assert.Contains(t, files["vendor-data"], seed.VendorData)
			assert.Subset(t, parsed["user-data"], map[string]any{
				"hostname": "web-1", "fqdn": "web-1", "manage_etc_hosts": true, "package_upgrade": false,
				"chpasswd": map[string]any{"expire": false}, "users": []any{"default"}, "ssh_authorized_keys": []any{keyAlice},
			})
		})
	}
}

// Talos prefers the Joliet label (go-blockdevice's iso9660 prober).
func TestBothLabelsArePaddedWithSpaces(t *testing.T) {
	image, err := fullSeed().ISO()
	require.NoError(t, err)
	assert.Equal(t, "cidata"+strings.Repeat(" ", 26), string(image[16*sectorSize+40:][:32]))
	assert.Equal(t, "\x00c\x00i\x00d\x00a\x00t\x00a"+strings.Repeat("\x00 ", 10), string(image[17*sectorSize+40:][:32]))
}

// The label, paths and keys are those of cloudbase-init's configdrive.py and baseopenstackservice.py. Windows goes by the Joliet names.
func TestCloudbaseInitFindsItsConfigDrive(t *testing.T) {
	seed := fullSeed()
	seed.ConfigDrive, seed.UserData = true, "rem cmd\necho hi\n"
	assert.NotEqual(t, fullSeed().Digest(), seed.Digest())
	iso := writeISO(t, seed)
	read := func(name string) string {
		return run(t, "bin/isoinfo", "-J", "-x", "/openstack/latest/"+name, "-i", iso)
	}

	assert.Contains(t, strings.Fields(run(t, "bin/blkid", "-p", "-o", "export", iso)), "LABEL=config-2")
	assert.Equal(t, seed.UserData, read("user_data"))
	assert.JSONEq(t, `{"uuid": "i-1", "hostname": "web-1", "admin_pass": "hunter2", "meta": {"admin_username": "admin"},
		"public_keys": {"key-0": "`+keyAlice+`"}}`, read("meta_data.json"))
	assert.JSONEq(t, `{
		"links": [{"id": "eth0", "type": "phy", "ethernet_mac_address": "52:54:00:12:34:56"}],
		"networks": [
			{"id": "eth0-ipv4", "link": "eth0", "type": "ipv4", "ip_address": "10.0.0.5", "netmask": "255.255.255.0",
				"routes": [{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": "10.0.0.1"}]},
			{"id": "eth0-ipv6", "link": "eth0", "type": "ipv6", "ip_address": "2001:db8::5", "netmask": "ffff:ffff:ffff:ffff::",
				"routes": [{"network": "::", "netmask": "::", "gateway": "2001:db8::1"}]}],
		"services": [{"type": "dns", "address": "10.0.0.53"}]}`, read("network_data.json"))
}

func TestTheScriptsOfCloudbaseInitAreAccepted(t *testing.T) {
	for text, runs := range map[string]bool{
		"rem cmd\r\necho hi\r\n":                  true,
		"<powershell>\nGet-Date\n</powershell>\n": true,
		"<script>echo hi</script>":                true,
		"<powershell>\nGet-Date\n":                false,
		"REM CMD\necho hi\n":                      false,
	} {
		assert.Equal(t, runs, CheckUserData(text) == nil, "%q", text)
	}
}

func TestUnreadNamesWhatEachReaderIgnores(t *testing.T) {
	for name, c := range map[string]struct {
		edit    func(*Seed)
		windows bool
		want    []string
	}{
		"cloud-init":   {func(s *Seed) { s.VendorData = "#!/bin/sh\n" }, false, nil},
		"config drive": {func(s *Seed) { s.ConfigDrive, s.VendorData = true, "#ps1\n" }, true, []string{"vendorData", "searchDomains"}},
		"NoCloud":      {func(*Seed) {}, true, []string{"user", "password"}},
		"Talos":        {func(s *Seed) { s.UserData = talosSample }, false, []string{"user", "password", "sshKeys"}},
		"Ignition": {func(s *Seed) { s.UserData, s.VendorData, s.NetworkConfig = "", ignitionConfig, "version: 2\n" },
			false, []string{"user", "password", "networkConfig"}},
	} {
		seed := fullSeed()
		c.edit(&seed)
		_, fields := seed.Unread(c.windows)
		assert.Equal(t, c.want, fields, name)
	}
}
