package proxmoxsim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// TestRecordedContainersReplay replays the container recordings. Each begins with what the one before it has left,
// so those before it are played first, and not compared.
func TestRecordedContainersReplay(t *testing.T) {
	replayAll(t, "recorded-9.2/ct-*.jsonl", "9.2", recordedContainerCluster, containerScripts)
	replayAll(t, "recorded-9.2/backup-container.jsonl", "9.2", recordedContainerCluster, containerScripts)
}

func recordedContainerCluster(name string) *proxmoxsim.Spec {
	spec := recordedCluster92(name)
	disks := []string{"images", "rootdir"}
	spec.Storages[0].Content = append(spec.Storages[0].Content, disks...)
	spec.Storages[1].Content = disks
	spec.Storages = append(spec.Storages, proxmoxsim.StorageSpec{Name: "nas1", Type: "dir", Path: "/srv/nas1", Shared: true, Content: append(disks, "backup")})
	busyBox := &proxmoxsim.Guest{NoSystemd: true, NoDHCP4: true, Boot: 500 * ms, Shutdown: 500 * ms, MissingProgram: "/nope"}
	spec.Volumes = []proxmoxsim.VolumeSpec{
		{ID: "local:vztmpl/tiny.tar.zst", Size: 1101527, Guest: busyBox},
		{ID: "local:vztmpl/junk.tar.zst", Size: 248, Guest: &proxmoxsim.Guest{Unmanaged: true}},
		{ID: "local:import/acpi.raw", Size: proxmoxsim.MiB},
		{ID: "local:import/deb.qcow2", Size: 372506624},
	}
	spec.VMs = []proxmoxsim.VMSpec{{ID: 100}}
	spec.Timings.Allocate, spec.Timings.Backup = 150*ms, 600*ms
	if name == "ct-running" {
		spec.Timings.Allocate, spec.Timings.Start = 900*ms, 1500*ms
	}
	return spec
}

// unlock stands for pct unlock.
func unlock(r *replay, _ *exchange) {
	require.NoError(r.t, r.HoldLock(520, "backup", ms))
	time.Sleep(2 * ms)
}

var containerScripts = map[string]script{
	"ct-create":        {strangers: []float64{550, 551, 9000}},
	"ct-normalisation": {follows: []string{"ct-create"}},
	"ct-volumes":       {follows: []string{"ct-create", "ct-normalisation"}},
	"ct-clone-template-destroy": {
		follows: []string{"ct-create", "ct-normalisation", "ct-volumes"},
		skip:    because("the server copies the volumes, and so numbers them, in a random order", 32),
	},
	"ct-privileges": {follows: []string{"ct-create"}, before: map[int]staging{21: unlock, 53: unlock, 85: unlock, 89: func(r *replay, _ *exchange) {
		_, err := r.DoAs("root@pam", "PUT", "/nodes/pve1/lxc/501/config", params{"features": "keyctl=1,nesting=1"})
		require.NoError(r.t, err)
	}}},
	"backup-container": {skip: because("the simulator has no vzdump.conf, and backs up to storages only", 14, 74)},
	"ct-running": {skip: because("the recorded BusyBox configures no network", 7), before: map[int]staging{77: func(r *replay, _ *exchange) {
		require.NoError(r.t, r.SetGuest(530, proxmoxsim.Guest{NoSystemd: true, IgnoresACPI: true, MissingProgram: "/nope"}))
	}}},
}
