package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/internal/version"
)

// output runs the command as if it were interrupted as soon as it is ready.
func output(t *testing.T, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var out strings.Builder
	require.NoError(t, run(ctx, args, &out))
	return out.String()
}

func TestProxmoxPrintsItsEnvironmentThenReady(t *testing.T) {
	assert.Regexp(t, `^export PROXMOX_VE_API_TOKEN='pulumi@pve!sim=[0-9a-f-]{36}'
export PROXMOX_VE_ENDPOINT='https://127\.0\.0\.1:\d+'
export PROXMOX_VE_FINGERPRINT='[0-9A-F:]{95}'
# ready
$`, output(t, "proxmox", "--version", "8.2", "--fault", "flaky-free", "--fault", "silent-agent"))
}

func TestHelpAndVersionNeedNoPlatform(t *testing.T) {
	assert.Contains(t, output(t, "--help"), "stalled-destroy")
	assert.Equal(t, output(t, "--help"), output(t, "proxmox", "-h"))
	assert.Equal(t, "virt-sim "+version.Version+"\n", output(t, "--version"))
}

func TestMistakesNameTheirRemedy(t *testing.T) {
	file := filepath.Join(t.TempDir(), "lab.yaml")
	require.NoError(t, os.WriteFile(file, []byte("name: lab\nnodez: []\n"), 0o600))
	for complaint, args := range map[string][]string{
		"name a platform":            nil,
		`unknown platform "vmware"`:  {"vmware"},
		"above 0":                    {"proxmox", "--speed", "0"},
		`unexpected argument "fast"`: {"proxmox", "fast"},
		"use one of 8.2":             {"proxmox", "--version", "7.4"},
		"use one of stalled-destroy": {"proxmox", "--fault", "gremlins"},
		"reading the cluster file":   {"proxmox", "--cluster", file + ".missing"},
		"lab.yaml: line 2":           {"proxmox", "--cluster", file},
	} {
		assert.ErrorContains(t, run(t.Context(), args, io.Discard), complaint)
	}
}
