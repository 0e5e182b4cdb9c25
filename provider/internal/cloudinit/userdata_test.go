package cloudinit

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const multipartSample = `Content-Type: multipart/mixed; boundary="//"
MIME-Version: 1.0

--//
Content-Type: text/cloud-config; charset="us-ascii"

#cloud-config
timezone: UTC

--//
Content-Type: text/x-shellscript
Content-Transfer-Encoding: base64

IyEvYmluL3NoCmVjaG8gaGkK
--//--
`

const talosSample = `version: v1alpha1
machine:
  type: worker
  token: hunter2
---
apiVersion: v1alpha1
kind: HostnameConfig
auto: stable
`

func TestCleanText(t *testing.T) {
	for typed, want := range map[string]string{
		"\ufeff#cloud-config\r\na: b\r\n":    "#cloud-config\na: b\n",
		"\n \t\n  #!/bin/sh\n  true\n":       "#!/bin/sh\n  true\n",
		"---\r\n#cloud-config\r\na: b\r\n":   "#cloud-config\n---\na: b\n",
		"#cloud-config\ra: b\r":              "#cloud-config\na: b\n",
		"#!/bin/sh\ntrue\r\n":                "#!/bin/sh\ntrue\n",
		"#!/bin/sh\ncat <<E\ndos\r\nE\n":     "#!/bin/sh\ncat <<E\ndos\r\nE\n",
		"#!/bin/sh\r\ncat <<E\r\na\r\nE\r\n": "#!/bin/sh\ncat <<E\na\nE\n",
		"\n  version: 2\n  ethernets: {}\n":  "  version: 2\n  ethernets: {}\n",
		"\ufeff \r\n":                        "",
	} {
		assert.Equal(t, want, CleanText(typed), "%q", typed)
		assert.Equal(t, want, CleanText(want), "cleaning twice changes nothing")
	}
}

func TestEveryKindOfUserDataIsAcceptedAsPeopleSaveIt(t *testing.T) {
	for _, text := range []string{
		"",
		"#cloud-config\n",
		"#Cloud-Config \n---\npackages: [htop]\n",
		"  #cloud-config\n  packages: [htop]\n  timezone: UTC\n",
		"#cloud-config\n{\"packages\": [\"htop\"]}",
		"#cloud-config-archive\n- {type: text/cloud-config, content: 'a: b'}\n",
		"#cloud-config-jsonp\n[{\"op\": \"remove\", \"path\": \"/a\"}]\n",
		"#!/bin/sh\n\techo: {\n",
		"#cloud-boothook\necho hi\n",
		"#include\nfile:///etc/site.yaml\n",
		"## template: jinja\n#cloud-config\n{% if v1.distro == 'debian' %}\nhostname: {{ v1.id }}\n{% endif %}\n",
		"## template: jinja\n{% set a = 1 %}\n#cloud-config\n",
		"#ps1_sysnative\nWrite-Host hi\n",
		`{"ignition": {"version": "3.4.0"}}`,
		multipartSample,
		strings.Replace(multipartSample, "--//--\n", "--//\n", 1),
		strings.Replace(multipartSample, "--//--\n", "", 1),
		strings.Replace(multipartSample, `"//"`, "//", 1),
		"From nobody Thu Jan  1 00:00:00 1970\n" + multipartSample,
		talosSample,
		"# worker\n---\n" + talosSample,
	} {
		assert.NoError(t, CheckUserData(text), "%q", text)
		assert.NoError(t, CheckUserData("\ufeff\r\n"+strings.ReplaceAll(text, "\n", "\r\n")), "%q from Windows", text)
	}
}

func TestBadUserDataIsRefusedWithItsCauseAndWithoutItsContent(t *testing.T) {
	inPart := func(text string) string {
		return strings.Replace(multipartSample, "timezone: UTC", text, 1)
	}
	for text, want := range map[string]string{
		"#cloud-config\na:\n  b: 1\n  c: 2\n d: hunter2\ne: f\n": "line 5 is not valid YAML",
		"\n\n#cloud-config\na: b\npassword: hunter2: x\n":        "line 5 is not valid YAML",
		"#cloud-config\na: b\npassword: \"hunter2\nc: d\n":       "line 3 is not valid YAML",
		"#cloud-config\na: b\npassword: *hunter2\nc: d\n":        `line 3 is not valid YAML: a value that starts with "*"`,
		"#cloud-config\npassword: !hunter2\n":                    `line 2: a value that starts with "!"`,
		"#cloud-config\na:\n\t- hunter2\n":                       "line 3 is not valid YAML: it is indented with a tab",
		"#cloud-config\na: b\npassword:\thunter2\nc: d\n":        "line 3: cloud-init does not accept a tab",
		"#cloud-config\na:\n\u00a0\u00a0b: hunter2\n":            "line 3: a no-break space",
		"#cloud-config\nhunter2: 1\na: b\nhunter2: 2\n":          "line 4 repeats the key of line 2",
		"#cloud-config\na: hunter2\n---\nc: d\n":                 "line 3: a second YAML document",
		"#cloud-config\na:\u00a0hunter2\nb: c\n":                 "the line before holds a no-break space",
		"#cloud-config\n- hunter2\n":                             `line 2: a cloud-config must consist of "key: value"`,
		"#cloud-config\nhostname: {{ hunter2 }}\n":               "Jinja template needs",
		"## template: jinja\npassword: hunter2\n":                "the line after",
		"## template: jinja\n#cloud-config\na: b: hunter2\n":     "line 3 is not valid YAML",
		"## template:jinja\n#cloud-config\n":                     "spelt exactly",
		"# cloud-config\npassword: hunter2\n":                    "spelt exactly",
		"# web\n#cloud-config\npassword: hunter2\n":              "the header on line 2 must be the first line",
		"password: hunter2\n":                                    `it must start with "#cloud-config"`,
		"apiVersion: v1\nkind: Secret\n":                         "would ignore",
		"I2Nsb3VkLWNvbmZpZwo=":                                   "base64",
		"\xff\xfe#\x00c\x00":                                     "UTF-16",
		"#cloud-config\na: gr\xfc\xdf hunter2\n":                 "line 2 is not valid UTF-8",
		"version: v1alpha1\nmachine:\n  a: b: hunter2\n":         "line 3 is not valid YAML",
		"#!/bin/sh\n" + strings.Repeat("a", 1<<20):               "the limit is 1 MiB",

		inPart("a: b: hunter2"): "MIME part 1: line 2 is not valid YAML",
		strings.Replace(multipartSample, "MIME-Version: 1.0\n", "", 1):                  "MIME-Version",
		strings.Replace(multipartSample, `"//"`, "other", 1):                            "has no parts",
		strings.Replace(multipartSample, "IyEvYmluL3NoCmVjaG8gaGkK", "aHVudGVyMg==", 1): "MIME part 2: cloud-init would not use it",
		strings.Replace(multipartSample, "1.0\n", "1.0\nhunter2\n", 1):                  "headers are malformed",
	} {
		err := CheckUserData(text)
		require.ErrorContains(t, err, want, "%.80q", text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestCheckNetworkConfig(t *testing.T) {
	for _, text := range []string{
		"",
		"\ufeffversion: 2\r\nethernets: {eth0: {dhcp4: true}}\r\n",
		"network:\n  version: 1\n  config: [{type: physical, mac_address: '52:54:00:12:34:56'}]\n",
		"network: {config: disabled}\n",
		"version: 2\nethernets:\n  a:\n    match:\n      macaddress: bc:24:11:00:00:01\n",
	} {
		assert.NoError(t, CheckNetworkConfig(text), "%q", text)
	}
	for text, want := range map[string]string{
		"ethernets: {}\n":             `needs "version: 1" or "version: 2"`,
		"version: '2'\n":              "without quotes",
		"version: 1\nethernets: {}\n": "belongs to version 2",
		"version: 2\nconfig: []\n":    "belongs to version 1",
		"\nversion: 2\na: b: c\n":     "line 3 is not valid YAML",
		"version: 2\nethernets:\n  a:\n    match:\n      macaddress: 52:54:00:12:34:56\n": "line 5: cloud-init would read this MAC address as a number",
	} {
		assert.ErrorContains(t, CheckNetworkConfig(text), want, "%q", text)
	}
}
