package proxmoxsim_test

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// script is what a recording needs beyond its requests. Its keys are line numbers.
type script struct {
	// follows names the recordings whose guests this one goes on with.
	follows []string
	// before stages what was done to the real server outside its API.
	before map[int]staging
	// skip says why a reply cannot be compared.
	skip map[int]string
	// strangers are VMs of other recordings that show in lists.
	strangers []float64
	// sampled names fields of a list that lag behind, where the lag is what was recorded.
	sampled map[int][]string
}

type staging func(r *replay, e *exchange)

const ms = time.Millisecond

func qcow2(length int) []byte {
	image := append([]byte("QFI\xfb"), make([]byte, length-4)...)
	binary.BigEndian.PutUint64(image[24:], 64<<20)
	return image
}

// recordedFile stands in for an uploaded file, of which a recording gives only the length.
func recordedFile(note string) []byte {
	var length int
	_, _ = fmt.Sscanf(note, "multipart, file of %d bytes", &length)
	if length == 393216 {
		return qcow2(length)
	}
	return make([]byte, length)
}

// recordedCluster is the one-node server of the recordings, with its nearly empty disks.
func recordedCluster(name string) *proxmoxsim.Spec {
	obeys := proxmoxsim.Guest{NoAgent: true, Boot: 4 * time.Second, Shutdown: 50 * ms}
	deaf := proxmoxsim.Guest{NoAgent: true, IgnoresACPI: true}
	spec := &proxmoxsim.Spec{
		Nodes: []proxmoxsim.NodeSpec{{Name: "pve1"}},
		Storages: []proxmoxsim.StorageSpec{
			{Name: "local", Type: "dir", Content: []string{"vztmpl", "snippets", "import", "iso"}},
			{Name: "sa", Type: "dir", Path: "/srv/a"}, {Name: "sb", Type: "dir", Path: "/srv/b"}, {Name: "sc", Type: "dir", Path: "/srv/c"},
		},
		Pools: []string{"p1"},
		Volumes: []proxmoxsim.VolumeSpec{
			{ID: "local:import/acpi.qcow2", Data: qcow2(393216), Size: 64 * proxmoxsim.MiB, Guest: &obeys},
			{ID: "local:import/deaf.qcow2", Data: qcow2(393216), Size: 64 * proxmoxsim.MiB, Guest: &deaf},
			{ID: "local:import/big.qcow2", Data: qcow2(66453504), Size: 64 * proxmoxsim.MiB, Guest: &obeys},
		},
		VMs: []proxmoxsim.VMSpec{{ID: 9000, Template: true, Config: params{
			"name": "tpl", "description": "template text", "memory": "64", "onboot": "0", "tags": "base", "scsihw": "virtio-scsi-pci",
			"scsi0": "sa:0,import-from=local:import/big.qcow2", "ide2": "sa:cloudinit", "net0": "virtio,bridge=vmbr0",
		}}},
		Users: []proxmoxsim.User{
			{ID: "iac@pve", Password: "secret", Grants: []proxmoxsim.Grant{{Path: "/", Role: "Administrator"}}},
			{ID: "pooled@pve", Grants: []proxmoxsim.Grant{{Path: "/pool/p1", Role: "PVEVMAdmin"}, {Path: "/storage", Role: "PVEDatastoreUser"}}},
		},
		Downloads: map[string]proxmoxsim.Download{
			"http://127.0.0.1:8099/acpi.qcow2": {Data: qcow2(393216)},
			"http://127.0.0.1:8099/none":       {Status: http.StatusNotFound},
		},
		Timings: proxmoxsim.Timings{
			Request: 5 * ms, Create: 20 * ms, Clone: 60 * ms, Destroy: 20 * ms, Config: 5 * ms, Resize: 50 * ms, Start: 60 * ms,
			Stop: 40 * ms, Allocate: 70 * ms, Free: 10 * ms, Snapshot: 50 * ms, RestartGap: 200 * ms, CopyRate: 20 * proxmoxsim.GiB,
		},
	}
	switch name {
	case "destroy-interrupted":
		spec.Storages = append(spec.Storages, proxmoxsim.StorageSpec{Name: "off", Type: "dir", Path: "/srv/off"})
	case "destroy-stalled-storage":
		spec.Storages = append(spec.Storages, proxmoxsim.StorageSpec{Name: "slow", Type: "lvm"})
	}
	return spec
}

func recordedTokens(w world, version string) params {
	tokens := params{"bad": "iac@pve!tk=wrong"}
	ids := params{"": "iac@pve!tk", "root": "root@pam!tk", "pooled": "pooled@pve!tk"}
	if version == "9.2" {
		ids = params{"": proxmoxsim.AdminUser + "!tok", "limited": "limited@pve!rec", "root": "root@pam!rec"}
	}
	for as, id := range ids {
		var err error
		tokens[as], err = w.AddToken(proxmoxsim.Token{ID: id})
		require.NoError(w.t, err)
	}
	return tokens
}

func storageIs(states map[string]proxmoxsim.StorageState) staging {
	return func(r *replay, _ *exchange) {
		for name, state := range states {
			require.NoError(r.t, r.SetStorage("", name, state))
		}
	}
}

func storageLocked(d time.Duration) staging {
	return func(r *replay, _ *exchange) { require.NoError(r.t, r.HoldStorageLock("pve1", "sb", d)) }
}

func killed(_ *replay, e *exchange) { e.fault.KillTask = true }
func late(_ *replay, e *exchange)   { e.fault.Delay = 20 * ms }

// polled allows for a recorded poll that saw a change a moment before it happens here.
func polled(_ *replay, e *exchange) { e.fault.Delay = 150 * ms }

// slowed passes the bandwidth limit that the real server had in its configuration.
func slowed(_ *replay, e *exchange) { e.Params["bwlimit"] = "12000" }

// sameFile pairs the checksum in a request with that of the file standing in for the recorded one.
func sameFile(file []byte) staging {
	return func(r *replay, e *exchange) {
		r.same.Store(strings.ToLower(e.Params["checksum"].(string)), fmt.Sprintf("%x", sha256.Sum256(file)))
	}
}

func destroyed(ids ...string) staging {
	return func(r *replay, _ *exchange) {
		for _, id := range ids {
			r.must("DELETE", "/nodes/pve1/qemu/"+id, nil)
		}
	}
}

func because(reason string, lines ...int) map[int]string {
	skipped := map[int]string{}
	for _, line := range lines {
		skipped[line] = reason
	}
	return skipped
}

var scripts = map[string]script{
	"aborts-and-repairs": {
		before: map[int]staging{
			16: func(r *replay, _ *exchange) { require.NoError(r.t, r.PowerOff(115)) },
			70: killed,
		},
		sampled:   map[int][]string{23: {"name", "status"}, 35: {"name", "status"}},
		strangers: []float64{9001},
	},
	"blocked-workers": {
		before: map[int]staging{12: func(r *replay, _ *exchange) { require.NoError(r.t, r.HoldLock(190, "", 45*time.Second)) }},
		skip:   because("real workers do not take queued requests in order, so others time out", 25, 26, 27, 28, 31, 32),
	},
	"clone-in-progress": {before: map[int]staging{19: polled, 40: killed}, strangers: []float64{122}},
	"clone-races": {
		before: map[int]staging{19: destroyed("156"), 30: func(r *replay, e *exchange) { destroyed("156")(r, e); late(r, e) }, 31: late, 37: destroyed("156")},
		skip:   because("six copies at once were slowed by the real node's two cores", 52, 55),
	},
	"create-in-progress": {
		before: map[int]staging{1: slowed, 15: slowed, 22: slowed, 29: slowed, 36: slowed, 42: func(r *replay, e *exchange) { slowed(r, e); killed(r, e) }},
		skip:   because("the list holds a task that is not in the recording", 56, 59, 60),
	},
	"destroy-interrupted": {before: map[int]staging{
		5:  storageIs(map[string]proxmoxsim.StorageState{"sc": {Stalled: true}}),
		24: storageIs(map[string]proxmoxsim.StorageState{"sc": {}, "off": {Inactive: true}}),
	}},
	"destroy-orphans":         {before: map[int]staging{5: storageLocked(20100 * ms), 19: storageLocked(3 * time.Second)}},
	"destroy-stalled-storage": {before: map[int]staging{5: storageIs(map[string]proxmoxsim.StorageState{"slow": {Stalled: true}})}},
	"lifecycle":               {strangers: []float64{9001}},
	"reboot-races":            {before: map[int]staging{23: polled}},
	"not-found-and-wire": {before: map[int]staging{
		62: func(_ *replay, e *exchange) { e.rawBody = "purge=1" },
		63: func(_ *replay, e *exchange) { e.rawBody = "description=a=b" },
	}},
	"upload-and-import": {before: map[int]staging{5: sameFile(make([]byte, 374784)), 66: sameFile(qcow2(393216))}},
}
