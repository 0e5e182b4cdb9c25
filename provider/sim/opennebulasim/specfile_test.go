package opennebulasim

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// manualExample is the cluster file that the manual shows.
func manualExample(t *testing.T) string {
	page, err := os.ReadFile("../../../docs/simulator-opennebula.md")
	require.NoError(t, err)
	_, rest, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ := strings.Cut(rest, "```")
	return example
}

func TestManualsClusterFileWorks(t *testing.T) {
	spec, err := ParseSpec([]byte(manualExample(t)))
	require.NoError(t, err)
	require.Equal(t, 64*GiB, spec.Hosts[0].Memory)
	inWorld(t, Options{Spec: spec}, func(w world) {
		v := w.vm(w.running("NIC=[NETWORK=lan]"))
		require.Equal(w.t, []any{"kvm1", 10240, "192.168.1.10", "2001:db8::c0ff:fea8:10a"},
			[]any{v.Host, v.Disks["vda"].SizeMiB, v.NICs[0].IP, v.NICs[0].Attributes["IP6_GLOBAL"]})
		require.Equal(w.t, 42330*time.Millisecond, v.Since.Sub(w.started))
		_, err := w.CallAs("alice:wonderland", "one.system.version")
		require.NoError(w.t, err)
	})
}

func TestClusterFileMayBeTypedAndSavedInManyWays(t *testing.T) {
	clean := manualExample(t)
	want, err := ParseSpec([]byte(clean))
	require.NoError(t, err)
	for _, variant := range []string{
		"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"---\n" + clean + "---\n",
		strings.NewReplacer("firstIp", "firstIP", "hosts:", "Hosts:", "64G", "64 GiB", "cpus: 16", `cpus: "16"`, "kvm1", `" kvm1 "`).Replace(clean),
	} {
		got, err := ParseSpec([]byte(variant))
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func TestClusterFileMistakesNameTheirLine(t *testing.T) {
	for text, words := range map[string]string{
		"hosts:\n- name: a\n  cores: 4":             `line 3: unknown key "cores": use one of name, cpus, memory`,
		"hosts:\n- name: a\n  memory: 4096":         `line 3: "4096" is not a size with a unit`,
		"hosts:\n- name: a\n  cpus: 1.5":            `line 3: "1.5" is not a whole number`,
		"hosts:\n- name: a\n- name: a":              `line 3: hosts[1]: the name "a" is taken`,
		"password:\u00a0x # y\nhosts: []":           "line 1: a no-break space",
		"hosts: [a]":                                "line 1: expected keys and values",
		"hosts: []\nhosts: []":                      "line 2: mapping key",
		"hosts:\n\t- name: a":                       "line 2: indented with a tab",
		"```yaml\nhosts: []":                        "line 1: a Markdown fence",
		"password:\u00a0x\nhosts: []":               "line 1: a no-break space",
		"images:\n- {name: a, datastore: nas}":      `line 2: images[0]: unknown image datastore "nas"`,
		"networks:\n- {name: a, firstIp: 10.0.0}":   "line 2: networks[0]: firstIp",
		"durations:\n  boot: 1s\n  warp: 1s":        `line 3: durations[warp]: unknown step "warp"`,
		"durations:\n  boot: 5":                     `line 2: "5" is not a duration`,
		"templates:\n- {name: a, body: \"A=[B=1\"}": "line 2: templates[0]: body: Parse error",
		"hosts: []\n---\nusers: []":                 "line 2: a second document",
	} {
		_, err := ParseSpec([]byte(text))
		require.ErrorContains(t, err, words)
	}
}
