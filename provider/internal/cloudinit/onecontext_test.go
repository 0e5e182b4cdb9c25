package cloudinit

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCloudConfigsAreMergedOnlyWhereNoValueChanges(t *testing.T) {
	const lower = "#cloud-config\nlocale: C\nruncmd: [lower]\n"
	for name, c := range map[string]struct{ vendor, user, want string }{
		"later keys win":                   {lower, "#cloud-config\n# why\nruncmd:\n- upper", "#cloud-config\n# why\nlocale: C\nruncmd:\n- upper"},
		"a document marker":                {lower, "#cloud-config\n---\nruncmd: []\n", "#cloud-config\n---\nlocale: C\nruncmd: []\n"},
		"no keys":                          {lower, "#cloud-config", lower},
		"a later anchor":                   {lower, "#cloud-config\nruncmd: &a [x]\nb: *a\n", "#cloud-config\nlocale: C\nruncmd: &a [x]\nb: *a\n"},
		"an earlier anchor":                {"#cloud-config\na: &a 1\n", "#cloud-config\nb: &a 2\n", ""},
		"a text would gain an end of line": {"#cloud-config\na: |\n  text", lower, ""},
		"an end marker":                    {lower + "...\n", "#cloud-config\nb: 1\n", ""},
		"flow style":                       {lower, "#cloud-config\n{a: 1}\n", ""},
		"indented":                         {lower, "#cloud-config\n  a: 1\n", ""},
		"rules for merging":                {lower, "#cloud-config\nmerge_how: list(append)\n", ""},
		"a script":                         {lower, "#!/bin/sh\n", ""},
	} {
		t.Run(name, func(t *testing.T) {
			seed := Seed{VendorData: c.vendor, UserData: c.user}
			if c.want == "" {
				c.want = multipartOf(c.vendor, c.user)
			}
			plain, err := seed.PlainDocument()
			require.NoError(t, err)
			assert.Equal(t, c.want, plain)
		})
	}
}

func TestCloudInitReadsAPlainDocumentAsItReadsTheMessage(t *testing.T) {
	hash, err := HashPassword("hunter2")
	require.NoError(t, err)
	seed := Seed{
		User: "admin", Password: hash, UpgradePackages: new(false),
		VendorData: "#cloud-config\ntimezone: CET\npackage_upgrade: true\nntp: {enabled: yes, pools: [a]}\nlocale: C\n",
		UserData:   "#cloud-config\ntimezone: UTC\nntp: {servers: [b]}\nwrite_files:\n- path: /a\n  permissions: '0600'\n  content: |\n    Grüße\n",
	}
	message, err := seed.SingleDocument()
	require.NoError(t, err)
	plain, err := seed.PlainDocument()
	require.NoError(t, err)
	require.False(t, isMIME(plain))

	want := readAsGuest(t, Seed{InstanceID: "i-1", UserData: message})
	got := readAsGuest(t, Seed{InstanceID: "i-1", UserData: plain})
	assert.Equal(t, want.Config, got.Config)
	assertHashOf(t, "hunter2", got.Users["admin"]["hashed_passwd"])
}

func TestWhatOneContextLoses(t *testing.T) {
	const commands, script = "#cloud-config\nruncmd: [a]\n", "#!/bin/sh\n"
	for name, c := range map[string]struct {
		seed Seed
		lost string
	}{
		"commands and an account": {Seed{User: "admin", UserData: commands}, ""},
		"two scripts":             {Seed{User: "admin", UserData: script, VendorData: script}, ""},
		"no upgrade":              {Seed{UpgradePackages: new(false)}, ""},
		"another system":          {Seed{UpgradePackages: new(true), UserData: talosSample}, ""},
		"an upgrade":              {Seed{UpgradePackages: new(true)}, "upgradePackages"},
		"packages":                {Seed{VendorData: "#cloud-config\npackages: [git]\n", UserData: commands}, "vendorData"},
		"an alias":                {Seed{UserData: "#cloud-config\nruncmd: [&a x, *a]\n"}, "userData"},
		"a message":               {Seed{UserData: multipartSample}, "userData"},
		"a template":              {Seed{UserData: headerJinja + "\n" + commands}, "userData"},
		"commands and a script":   {Seed{VendorData: commands, UserData: script}, "vendorData"},
	} {
		assert.Equal(t, c.lost, strings.Join(slices.Sorted(maps.Keys(c.seed.OneContext().Lost)), " "), name)
	}
}

func TestAStartScriptRunsEachScriptOnceAsItWasWritten(t *testing.T) {
	if _, err := os.Stat("/bin/sh"); err != nil {
		t.Skip("there is no /bin/sh")
	}
	directory := filepath.Join(t.TempDir(), "scripts")
	scripts := []string{"#!/bin/sh\necho first\nexit 3\n", "#!/bin/sh\ncat <<'END'\nit's $HOME `id` \\n %s 🔑\nEND"}
	start := runOnce(directory, scripts)

	out, err := exec.Command("/bin/sh", "-c", start).CombinedOutput()
	assert.EqualError(t, err, "exit status 3")
	assert.Equal(t, "first\nit's $HOME `id` \\n %s 🔑\n", string(out))

	out, err = exec.Command("/bin/sh", "-c", start).CombinedOutput()
	assert.NoError(t, err)
	assert.Empty(t, string(out))
}
