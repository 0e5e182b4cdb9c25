package proxmoxsim_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// TestRecordedExchangesOf92Replay is [TestRecordedExchangesReplay] for VMs on Proxmox VE 9.2, with Ceph and LVM.
func TestRecordedExchangesOf92Replay(t *testing.T) {
	replayAll(t, "recorded-9.2/vm-*.jsonl", "9.2", recordedCluster92, scripts92)
}

func recordedCluster92(name string) *proxmoxsim.Spec {
	spec := recordedCluster(name)
	spec.Nodes[0].CPUs = 2
	spec.Storages = []proxmoxsim.StorageSpec{
		spec.Storages[0],
		{Name: "sa", Type: "dir", Path: "/srv/sa"},
		{Name: "cephpool", Type: "rbd"},
		{Name: "local-lvm", Type: "lvm"},
		{Name: "thick", Type: "lvm", SnapshotAsVolumeChain: true},
	}
	spec.Timings.Free, spec.Timings.RestartGap = 100*ms, 600*ms
	spec.VMs = nil
	spec.Users = append(spec.Users, proxmoxsim.User{ID: "limited@pve", Grants: []proxmoxsim.Grant{{Path: "/", Privileges: strings.Fields(`VM.Allocate
		VM.Audit VM.Clone VM.PowerMgmt VM.Config.CPU VM.Config.Disk VM.Config.Memory VM.Config.Network VM.Config.Options
		Datastore.AllocateSpace Datastore.Audit SDN.Use`)}}})
	small := proxmoxsim.VMSpec{
		ID: 610, Running: true, Config: params{"memory": "64", "scsi0": "sa:0.0625,format=qcow2"},
		Guest: &proxmoxsim.Guest{NoAgent: true, RefusesUnplug: true, Boot: time.Second, Shutdown: 900 * ms},
	}
	switch name {
	case "vm-start-after-shutdown":
		spec.VMs = append(spec.VMs, small)
	case "vm-unplug-refused":
		small.Config["tags"] = "c"
		spec.VMs = append(spec.VMs, small)
	case "vm-guest-agent":
		spec.VMs = append(spec.VMs, proxmoxsim.VMSpec{
			ID: 900, Guest: &proxmoxsim.Guest{Boot: 55 * time.Second, CloudInit: 6 * time.Second, Interfaces: []proxmoxsim.Interface{
				{Name: "eth0", MAC: "bc:24:11:07:b1:cd", Addresses: []string{"fd77::be24:11ff:fe07:b1cd/64"}},
			}},
			Config: params{
				"name": "e", "agent": "1", "scsi0": "sa:2", "ide2": "sa:cloudinit", "net0": "virtio=BC:24:11:07:B1:CD,bridge=vmbr0",
				"ciuser": "admin", "ipconfig0": "ip=10.77.0.20/24",
				"sshkeys": "ssh-ed25519%20AAAAC3NzaC1lZDI1NTE5AAAAIGuKblii3ecs866wajtN%2FhRzlYjdMxIKnYZxv%2F6Bbs63%20me%40laptop%20%2Bx%3Dy",
			},
		})
	}
	return spec
}

// whileFreeing has a request meet the removal of another VM's image.
func whileFreeing(r *replay, _ *exchange) {
	const id = "cephpool:vm-700-disk-0"
	require.NoError(r.t, r.SetFault(proxmoxsim.RBDListingRace, true))
	require.NoError(r.t, r.AddVolume(proxmoxsim.VolumeSpec{ID: id}))
	_, err := r.Submit("DELETE", "/nodes/pve1/storage/cephpool/content/"+id, nil)
	require.NoError(r.t, err)
}

// withTheNodesDNS gives the VM the settings that the real one took from its node.
func withTheNodesDNS(r *replay, _ *exchange) {
	r.must("PUT", "/nodes/pve1/qemu/900/config", params{"nameserver": "10.77.0.1", "searchdomain": "lab"})
}

var scripts92 = map[string]script{
	"vm-ceph": {before: map[int]staging{
		31: func(r *replay, _ *exchange) { require.NoError(r.t, r.Kill(613)) },
		48: whileFreeing, 49: whileFreeing,
	}},
	"vm-guest-agent": {
		before: map[int]staging{19: withTheNodesDNS},
		skip:   because("the simulator's agent does not describe a guest's system, name or file systems", 12, 13, 14),
	},
}
