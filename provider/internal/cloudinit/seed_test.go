package cloudinit

import (
	"os"
	"strings"
	"testing"

	"github.com/GehirnInc/crypt/sha512_crypt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	keyAlice = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIDJNE8nRBhIuQ9lCMJ+cVQMlc9xPlkIjv43L8wEReBSa alice@laptop"
	keyBob   = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAnC7SttOFQAk9QvL6sn4HlXyLm/btXG2gAPlmB1c85F cardno:000000000001"
)

func fullSeed() Seed {
	return Seed{
		InstanceID: "i-1", Hostname: "web-1", User: "admin", Password: "hunter2",
		SSHKeys: []string{keyAlice}, DNSServers: []string{"10.0.0.53"}, SearchDomains: []string{"lan"},
		UpgradePackages: new(false),
		NICs: []NIC{{
			MAC: "52:54:00:12:34:56", IPv4: "10.0.0.5/24", Gateway4: "10.0.0.1", IPv6: "2001:db8::5/64", Gateway6: "2001:db8::1",
		}},
		UserData: "#cloud-config\ntimezone: UTC\n",
	}
}

func assertHashOf(t *testing.T, password string, hash any) {
	t.Helper()
	require.IsType(t, "", hash)
	assert.NoError(t, sha512_crypt.New().Verify(hash.(string), []byte(password)))
}

// Digests name files on servers. A change here would orphan those of every existing stack.
func TestDigestNeverChanges(t *testing.T) {
	assert.Equal(t, "ce77c3ab6d98685f", fullSeed().Digest())
	assert.Equal(t, "4e85097215963698", Seed{}.Digest())
}

func TestDigestIgnoresSpelling(t *testing.T) {
	clean, typed := fullSeed(), fullSeed()
	clean.SSHKeys = []string{keyAlice, keyBob}
	typed.SSHKeys = []string{keyBob + "\r\n" + keyAlice + "\n"}
	typed.UserData = "\ufeff\r\n#cloud-config\r\ntimezone: UTC\r\n"
	typed.SearchDomains = []string{" LAN ", "lan"}
	typed.NICs[0].MAC, typed.NICs[0].IPv6 = "52-54-00-12-34-56", "2001:DB8:0::5/64"
	typed.NICs = append(typed.NICs, NIC{MAC: "bc:24:11:00:00:02"})

	assert.Equal(t, clean.Digest(), typed.Digest())
	assert.Equal(t, "52-54-00-12-34-56", typed.NICs[0].MAC, "the caller's slice is left alone")
}

func TestDigestFollowsEveryField(t *testing.T) {
	seen := map[string]bool{fullSeed().Digest(): true}
	for i, edit := range []func(*Seed){
		func(s *Seed) { s.InstanceID = "x" },
		func(s *Seed) { s.Hostname = "x" },
		func(s *Seed) { s.User = "x" },
		func(s *Seed) { s.Password = "x" },
		func(s *Seed) { s.SSHKeys = []string{keyBob} },
		func(s *Seed) { s.DNSServers = nil },
		func(s *Seed) { s.SearchDomains = nil },
		func(s *Seed) { s.UpgradePackages = nil },
		func(s *Seed) { s.UpgradePackages = new(true) },
		func(s *Seed) { s.NICs[0].MAC = "52:54:00:12:34:57" },
		func(s *Seed) { s.NICs[0].IPv4 = "dhcp" },
		func(s *Seed) { s.NICs[0].Gateway4 = "" },
		func(s *Seed) { s.NICs[0].IPv6 = "auto" },
		func(s *Seed) { s.NICs[0].Gateway6 = "" },
		func(s *Seed) { s.UserData, s.VendorData = "", s.UserData },
		func(s *Seed) { s.UserData = "" },
		func(s *Seed) { s.NetworkConfig = "version: 2\n" },
	} {
		seed := fullSeed()
		edit(&seed)
		digest := seed.Digest()
		assert.False(t, seen[digest], "edit %d", i)
		seen[digest] = true
	}
}

func TestTalosGetsItsBareConfigAndAVersion1Network(t *testing.T) {
	seed := fullSeed()
	seed.UserData = talosSample
	files, err := seed.documents()
	require.NoError(t, err)

	assert.Equal(t, talosSample, files["user-data"])
	assert.Contains(t, files["meta-data"], "\nhostname: \"web-1\"\n")
	assert.YAMLEq(t, `
version: 1
config:
  - type: physical
    name: eth0
    mac_address: "52:54:00:12:34:56"
    subnets:
      - {type: static, address: 10.0.0.5/24, gateway: 10.0.0.1}
      - {type: static6, address: "2001:db8::5/64", gateway: "2001:db8::1"}
  - {type: nameserver, address: [10.0.0.53], search: [lan]}
`, files["network-config"])
}

func TestNetworkIsLeftToTheGuestUnlessSomethingIsDeclared(t *testing.T) {
	seed := Seed{NICs: []NIC{{MAC: "bc:24:11:00:00:01"}}}
	files, err := seed.documents()
	require.NoError(t, err)
	assert.NotContains(t, files, "network-config")

	seed.DNSServers = []string{"10.0.0.53"}
	files, err = seed.documents()
	require.NoError(t, err)
	assert.Contains(t, files["network-config"], "dhcp4: true", "DNS alone must not take the guest off the network")

	seed.NetworkConfig = "version: 2\r\n"
	files, err = seed.documents()
	require.NoError(t, err)
	assert.Equal(t, "version: 2\n", files["network-config"])
}

func TestISORefusesWhatTheGuestWouldMisread(t *testing.T) {
	const mac = "bc:24:11:00:00:01"
	for want, seed := range map[string]Seed{
		"not a MAC":             {NICs: []NIC{{IPv4: "dhcp"}}},
		"prefix length":         {NICs: []NIC{{MAC: mac, IPv4: "10.0.0.5"}}},
		"cannot be the gateway": {NICs: []NIC{{MAC: mac, IPv4: "10.0.0.5/24", Gateway4: "::1"}}},
		"not an SSH public key": {SSHKeys: []string{"nonsense"}},
		"only for a named user": {Password: yescryptHash},
	} {
		_, err := seed.ISO()
		assert.ErrorContains(t, err, want)
	}
}

func TestISOHoldsNoClearPasswordAndLeavesNoFiles(t *testing.T) {
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	image, err := fullSeed().ISO()
	require.NoError(t, err)

	assert.NotContains(t, string(image), "hunter2")
	left, err := os.ReadDir(scratch)
	require.NoError(t, err)
	assert.Empty(t, left)
}

var yescryptHash = "$y$j9T$abcdefgh$" + strings.Repeat("a", 43)

func TestHashPassword(t *testing.T) {
	for _, password := range []string{"hunter2", " grüß: dich ", "$6$not$ahash"} {
		hash, err := HashPassword(password)
		require.NoError(t, err)
		assertHashOf(t, password, hash)

		again, err := HashPassword(hash + "\n")
		require.NoError(t, err)
		assert.Equal(t, hash, again)
	}
	kept, err := HashPassword(yescryptHash)
	require.NoError(t, err)
	assert.Equal(t, yescryptHash, kept)

	_, err = HashPassword("hunter2\n")
	assert.ErrorContains(t, err, "line break")
	_, err = HashPassword(strings.Repeat("a", 512))
	assert.ErrorContains(t, err, "511 bytes")
}
