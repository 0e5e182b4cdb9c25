package cloudinit

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCloudInitGetsWhatProxmoxsDriveGives(t *testing.T) {
	const hosts = "#!/bin/sh\necho 10.0.0.9 db >> /etc/hosts\n"
	for name, c := range map[string]struct {
		user, vendor, fqdn string
		manageHosts        any
		everyBoot          bool
	}{
		"no documents":       {"", "", "web-1.lan", true, true},
		"only vendor data":   {"", "#cloud-config\nmanage_etc_hosts: false\n", "web-1.lan", false, true},
		"both":               {hosts, multipartSample, "web-1.lan", "localhost", true},
		"their host name":    {"#cloud-config\nhostname: theirs\n", "", "theirs.lan", true, true},
		"a rendered name":    {"## template: jinja\n#cloud-config\nhostname: {{ 'a.b' }}\n", "", "a.b", true, true},
		"their own settings": {"#cloud-config\nfqdn: a.b\nupdates: {network: {when: [boot-new-instance]}}\n", "", "a.b", true, false},
	} {
		t.Run(name, func(t *testing.T) {
			seed := fullSeed()
			seed.User, seed.UserData, seed.VendorData = "root", c.user, c.vendor
			guest := readAsGuest(t, seed)

			assert.Equal(t, c.fqdn, guest.FQDN)
			assert.Equal(t, c.manageHosts, guest.Config["manage_etc_hosts"])
			assert.Equal(t, c.everyBoot, guest.NetworkAtEveryBoot)
			assert.Equal(t, false, guest.Config["disable_root"])
			assert.Empty(t, guest.SchemaErrors)
		})
	}
}

func TestTheFallbackFillsOnlyWhatIsEmptyAndRenamesNoSeed(t *testing.T) {
	seed := fullSeed()
	seed.Password, seed.SearchDomains = "", nil
	digest := seed.Digest()
	seed.Fallback = Fallback{DNSServers: []string{"192.0.2.53"}, SearchDomains: []string{"node.test"}, Password: yescryptHash}
	assert.Equal(t, digest, seed.Digest())

	files, err := seed.documents()
	require.NoError(t, err)
	assert.Contains(t, files["network-config"], "node.test")
	assert.NotContains(t, files["network-config"], "192.0.2.53")
	assert.Contains(t, files["vendor-data"], yescryptHash)
	assert.Contains(t, files["vendor-data"], `fqdn: "web-1"`)

	seed.DNSServers = nil
	files, err = seed.documents()
	require.NoError(t, err)
	assert.Contains(t, files["network-config"], "192.0.2.53")

	seed.NICs = []NIC{{MAC: "52:54:00:12:34:56", IPv4: "dhcp"}}
	files, err = seed.documents()
	require.NoError(t, err)
	assert.NotContains(t, files["network-config"], "192.0.2.53", "a lease brings its own")
}
