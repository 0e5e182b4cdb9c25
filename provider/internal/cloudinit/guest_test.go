package cloudinit

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The tests in this file hand our output to programs that we did not write.

func testDependency(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("../../../.cache", name))
	require.NoError(t, err)
	if _, err := os.Stat(path); err != nil {
		t.Skipf(".cache/%s is missing; tools/testdeps.sh fetches it on Debian and Ubuntu", name)
	}
	return path
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), testDependency(t, program), args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return string(out)
}

func writeISO(t *testing.T, seed Seed) string {
	t.Helper()
	image, err := seed.ISO()
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "seed.iso")
	require.NoError(t, os.WriteFile(path, image, 0o600))
	return path
}

type guestPart struct{ Type, Text string }

type guestView struct {
	InstanceID, Hostname, SchemaErrors string
	FQDN                               string
	NetworkAtEveryBoot                 bool
	Keys                               []string
	Users                              map[string]map[string]any
	Config                             map[string]any
	Parts                              []guestPart
	Network                            json.RawMessage
}

// readAsGuest unpacks the ISO with isoinfo and reads the files with cloud-init.
func readAsGuest(t *testing.T, seed Seed) guestView {
	t.Helper()
	iso, dir := writeISO(t, seed), t.TempDir()
	for _, name := range strings.Fields(run(t, "bin/isoinfo", "-R", "-f", "-i", iso)) {
		content := run(t, "bin/isoinfo", "-R", "-x", name, "-i", iso)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	var view guestView
	out := run(t, "venv/bin/python", "testdata/read_seed.py", testDependency(t, "cloud-init"), dir)
	require.NoError(t, json.Unmarshal([]byte(out), &view))
	return view
}

func TestBlkidSeesTheLabel(t *testing.T) {
	out := run(t, "bin/blkid", "-p", "-o", "export", writeISO(t, fullSeed()))
	assert.Subset(t, strings.Fields(out), []string{"LABEL=cidata", "TYPE=iso9660"})
}

func TestIsoinfoSeesTheLongNames(t *testing.T) {
	seed := fullSeed()
	seed.UserData = "#!/bin/sh\n" + strings.Repeat("true\n", 2000)
	iso := writeISO(t, seed)
	for _, extension := range []string{"-R", "-J"} {
		names := strings.Fields(run(t, "bin/isoinfo", extension, "-f", "-i", iso))
		assert.ElementsMatch(t, []string{"/meta-data", "/network-config", "/user-data", "/vendor-data"}, names)
		assert.Equal(t, seed.UserData, run(t, "bin/isoinfo", extension, "-x", "/user-data", "-i", iso))
	}
}

func TestPlainFieldsApplyBesideEveryKindOfUserData(t *testing.T) {
	for name, sample := range map[string]struct {
		text     string
		timezone any
		parts    []guestPart
	}{
		"none":         {},
		"cloud-config": {text: "#cloud-config\ntimezone: UTC\nusers: [alice]\n", timezone: "UTC"},
		"from Windows": {text: "\ufeff\r\n#cloud-config\r\ntimezone: UTC\r\n", timezone: "UTC"},
		"script":       {text: "#!/bin/sh\r\necho é\r\n", parts: []guestPart{{"text/x-shellscript", "#!/bin/sh\necho é\n"}}},
		"jinja":        {text: "## template: jinja\n#cloud-config\ntimezone: {{ ds.meta_data.hostname }}\n", timezone: "web-1"},
		"multipart":    {text: multipartSample, timezone: "UTC", parts: []guestPart{{"text/x-shellscript", "#!/bin/sh\necho hi\n"}}},
	} {
		t.Run(name, func(t *testing.T) {
			seed := fullSeed()
			seed.UserData = sample.text
			guest := readAsGuest(t, seed)

			assert.Equal(t, sample.timezone, guest.Config["timezone"])
			assert.ElementsMatch(t, sample.parts, guest.Parts)
			assert.Equal(t, "i-1", guest.InstanceID)
			assert.Equal(t, "web-1", guest.Hostname)
			assert.Equal(t, []string{keyAlice}, guest.Keys)
			assert.Equal(t, true, guest.Users["admin"]["default"])
			assert.Equal(t, false, guest.Users["admin"]["lock_passwd"])
			assertHashOf(t, "hunter2", guest.Users["admin"]["hashed_passwd"])
			assert.Equal(t, false, guest.Config["package_upgrade"])
			assert.Empty(t, guest.SchemaErrors)
		})
	}
}

func TestUserDataWinsOverPlainFieldsAndThoseOverVendorData(t *testing.T) {
	seed := fullSeed()
	seed.UserData = `#cloud-config
hostname: theirs
ssh_authorized_keys: ["` + keyBob + `"]
users:
  - {name: other, shell: &shell /bin/zsh}
  - {name: admin, shell: *shell, lock_passwd: no, plain_text_passwd: theirs}
`
	seed.VendorData = "#cloud-config\npackage_upgrade: true\nfinal_message: grüß dich\n"
	guest := readAsGuest(t, seed)

	assert.Equal(t, "theirs", guest.Hostname)
	assert.Equal(t, []string{keyAlice, keyBob}, guest.Keys)
	assert.Equal(t, "/bin/zsh", guest.Users["admin"]["shell"])
	assert.Equal(t, false, guest.Users["admin"]["lock_passwd"])
	assert.NotContains(t, guest.Users["admin"], "hashed_passwd")
	assert.Equal(t, false, guest.Config["package_upgrade"])
	assert.Equal(t, "grüß dich", guest.Config["final_message"])
}

func TestMultipartVendorDataKeepsItsParts(t *testing.T) {
	seed := fullSeed()
	seed.UserData, seed.VendorData = "#cloud-config\nuser: {name: bob}\n", multipartSample
	guest := readAsGuest(t, seed)

	assert.Equal(t, "UTC", guest.Config["timezone"])
	assert.Equal(t, []guestPart{{"text/x-shellscript", "#!/bin/sh\necho hi\n"}}, guest.Parts)
	assert.Equal(t, true, guest.Users["bob"]["default"])
	assertHashOf(t, "hunter2", guest.Config["password"])
	assert.Equal(t, map[string]any{"expire": false}, guest.Config["chpasswd"])
}

func TestASingleDocumentRanksItsPartsLikeASeed(t *testing.T) {
	seed := fullSeed()
	seed.UserData, seed.VendorData = multipartSample, "#cloud-config\ntimezone: CET\npackage_upgrade: true\nlocale: C\n"
	document, err := seed.SingleDocument()
	require.NoError(t, err)
	guest := readAsGuest(t, Seed{InstanceID: "i-1", Hostname: "web-1", UserData: document})

	assert.Equal(t, "UTC", guest.Config["timezone"])
	assert.Equal(t, false, guest.Config["package_upgrade"])
	assert.Equal(t, "C", guest.Config["locale"])
	assertHashOf(t, "hunter2", guest.Users["admin"]["hashed_passwd"])
	assert.Len(t, guest.Parts, 1)

	for want, seed := range map[string]Seed{
		"":            {Hostname: "web-1"},
		"#!/bin/sh\n": {VendorData: "#!/bin/sh\r\n"},
		talosSample:   {User: "admin", UserData: talosSample},
	} {
		document, err := seed.SingleDocument()
		require.NoError(t, err)
		assert.Equal(t, want, document)
	}
}

func TestTextThatLooksLikeYAMLStaysText(t *testing.T) {
	key := strings.Replace(keyAlice, "alice@laptop", `a: "b" #c \n {d} 🔑`, 1)
	guest := readAsGuest(t, Seed{InstanceID: "12:30", Hostname: "1_000", User: "no", SSHKeys: []string{key}})

	assert.Equal(t, "12:30", guest.InstanceID)
	assert.Equal(t, "1_000", guest.Hostname)
	assert.Contains(t, guest.Users, "no")
	assert.Equal(t, []string{key}, guest.Keys)
}

func TestCloudInitRendersTheNetworkByMAC(t *testing.T) {
	seed := fullSeed()
	seed.NICs = append(seed.NICs, NIC{MAC: "BC:24:11:00:00:02"}, NIC{MAC: "BC:24:11:00:00:03", IPv4: "DHCP", IPv6: "dhcp"})
	var network struct {
		Ethernets map[string]struct {
			Match        struct{ MACAddress string }
			Addresses    []string
			DHCP4, DHCP6 bool
			Nameservers  struct{ Addresses, Search []string }
		}
	}
	raw := readAsGuest(t, seed).Network
	require.NoError(t, json.Unmarshal(raw, &network))

	require.Len(t, network.Ethernets, 2)
	static, dynamic := network.Ethernets["eth0"], network.Ethernets["eth2"]
	assert.Equal(t, "52:54:00:12:34:56", static.Match.MACAddress)
	assert.Equal(t, []string{"10.0.0.5/24", "2001:db8::5/64"}, static.Addresses)
	assert.Regexp(t, `"(gateway4|via)": "10.0.0.1"`, string(raw))
	assert.Regexp(t, `"(gateway6|via)": "2001:db8::1"`, string(raw))
	assert.Equal(t, "bc:24:11:00:00:03", dynamic.Match.MACAddress)
	assert.True(t, dynamic.DHCP4 && dynamic.DHCP6)
	assert.Equal(t, []string{"10.0.0.53"}, static.Nameservers.Addresses)
	assert.Equal(t, []string{"lan"}, static.Nameservers.Search)
}

func TestDNSAppliesBesideDHCP(t *testing.T) {
	seed := fullSeed()
	seed.NICs = []NIC{{MAC: "52:54:00:12:34:56", IPv4: "dhcp", IPv6: "auto"}}
	assert.JSONEq(t, `{"version": 2, "ethernets": {"eth0": {
		"match": {"macaddress": "52:54:00:12:34:56"}, "set-name": "eth0",
		"dhcp4": true, "dhcp6": false, "accept-ra": true,
		"nameservers": {"addresses": ["10.0.0.53"], "search": ["lan"]}
	}}}`, string(readAsGuest(t, seed).Network))
}

func TestWeRefuseExactlyTheYAMLThatTheGuestsParserRefuses(t *testing.T) {
	samples := []string{
		"a:\tb\n", "a: b\t\n", "a: b\tc\n", "a: b\t# c\n", "a: b\n\t\nc: d\n", "a:\n  -\tb\n",
		"a: \"b\tc\"\n", "a: |\n  b\n  \tc\n", "a: b # c\td\n", "a: !b\n", "a: !!binary YQ==\n", "a: *b\n",
		"a: b\n---\n", "---\na: b\n", "a: {{ b }}\n", "a: &x {b: c}\nd:\n  <<: *x\n", "a: b: c\n", "a: @b\n",
	}
	encoded, err := json.Marshal(samples)
	require.NoError(t, err)
	verdicts := strings.Fields(run(t, "venv/bin/python", "-c", `
import json, sys, yaml
for sample in json.loads(sys.argv[1]):
    try:
        yaml.load(sample, Loader=yaml.SafeLoader)
        print("accepted")
    except yaml.YAMLError:
        print("refused")
`, string(encoded)))
	for i, sample := range samples {
		err := CheckUserData("#cloud-config\n" + sample)
		assert.Equal(t, verdicts[i] == "accepted", err == nil, "%q: %v", sample, err)
	}
}
