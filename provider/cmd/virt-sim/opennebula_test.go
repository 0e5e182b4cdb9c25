package main

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOpenNebulaPrintsItsEnvironmentThenReady(t *testing.T) {
	file := filepath.Join(t.TempDir(), "cloud.yaml")
	require.NoError(t, os.WriteFile(file, []byte("\ufeffpassword: it's\r\n"), 0o600))
	assert.Regexp(t, `^export OPENNEBULA_ENDPOINT='http://127\.0\.0\.1:\d+/RPC2'
export OPENNEBULA_PASSWORD='it'\\''s'
export OPENNEBULA_USERNAME='oneadmin'
# ready
$`, output(t, "opennebula", "--version", "5.12", "--fault", "slow-terminate", "--cluster", file))
}

func TestOpenNebulaRefusesWhatOnlyProxmoxHas(t *testing.T) {
	file := filepath.Join(t.TempDir(), "lab.yaml")
	require.NoError(t, os.WriteFile(file, []byte("\nnodes: []\n"), 0o600))
	for complaint, args := range map[string][]string{
		"from 5.12 to 7.x":                      {"opennebula", "--version", "9.1"},
		"use one of slow-terminate":             {"opennebula", "--fault", "flaky-free"},
		`lab.yaml: line 2: unknown key "nodes"`: {"opennebula", "--cluster", file},
	} {
		assert.ErrorContains(t, run(t.Context(), args, io.Discard), complaint)
	}
}
