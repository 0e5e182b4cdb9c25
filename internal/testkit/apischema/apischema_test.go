package apischema

import (
	"errors"
	"io/fs"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestRequestsAreJudgedByTheSchema(t *testing.T) {
	endpoints, err := load("")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("../shared/proxmox/api-schema.json is absent")
	}
	require.NoError(t, err)
	const config = "PUT /nodes/pve1/qemu/100/config "
	for line, complaint := range map[string]string{
		"GET /version": "",
		"DELETE /nodes/pve1/storage/local/content/local:iso/a.iso":        "",
		"POST /nodes/pve1/qemu/100/agent/exec command=a command=b":        "",
		config + "net0=virtio=BC:24:11:00:00:01,bridge=vmbr0,firewall=on": "",
		config + "scsi12=local:4,vendor=abc,wwn=0x5000c50015ea71ad":       "",
		"GET /nothing":                    "no such endpoint",
		"GET /nodes/pve1/qemu/99/config":  "vmid: 99 is outside",
		"POST /nodes/pve1/qemu/100/clone": "newid is missing",
		config + "colour=red":             "colour is not defined",
		config + "onboot=true":            "no boolean",
		config + "cores=1.5":              "no integer",
		config + "bios=uefi":              "not one of",
		config + "force=1":                "force requires delete",
		config + "serial0=com1":           "does not match",
		config + "virtio0=local:4,ssd=1":  "ssd is not defined",
		config + "net0=virtio,tag=5000":   "tag: 5000 is outside",
		config + "net0=bridge=vmbr0":      "model is missing",
		config + "net0=virtio,bridge=":    "no key=value pair",
	} {
		words := strings.Fields(line)
		request := proxmoxsim.Request{Method: words[0], Path: words[1], Params: url.Values{}}
		for _, word := range words[2:] {
			name, value, _ := strings.Cut(word, "=")
			request.Params.Add(name, value)
		}
		if complaint == "" {
			assert.NoError(t, validate(endpoints, request), line)
		} else {
			assert.ErrorContains(t, validate(endpoints, request), complaint, line)
		}
	}
}

func TestEachReleaseHasItsOwnSchema(t *testing.T) {
	for version, want := range map[string][2]bool{"8.2": {false, false}, "8.4": {true, false}, "9.1": {true, true}} {
		endpoints, err := load(version)
		if errors.Is(err, fs.ErrNotExist) {
			t.Skip("../shared/proxmox/api-schema*.json is absent")
		}
		require.NoError(t, err)
		has := func(path string) bool {
			return validate(endpoints, proxmoxsim.Request{Method: "GET", Path: path}) == nil
		}
		assert.Equal(t, want, [2]bool{has("/cluster/mapping/dir"), has("/cluster/ha/rules")}, version)
	}
}

func TestWithoutTheSchemaATestRunsOnAndIsSkipped(t *testing.T) {
	present := load
	defer func() { load = present }()
	load = func(string) (map[string]endpoint, error) { return nil, fs.ErrNotExist }

	var caller *testing.T
	ranOn := false
	t.Run("caller", func(t *testing.T) {
		caller = t
		Check(t, nil)
		ranOn = true
	})
	assert.True(t, ranOn)
	assert.True(t, caller.Skipped())
}
