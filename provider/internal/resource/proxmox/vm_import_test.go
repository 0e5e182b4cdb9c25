package proxmox_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// handMade stages VM 100 with settings that no program of ours would write.
func (w *world) handMade() {
	require.NoError(w.t, w.cluster.AddVM(sim.VMSpec{ID: 100, Node: "pve2", Running: true, Config: pairs(
		"name", "legacy", "cores", "4", "sockets", "1", "memory", "current=8192", "cpu", "host", "tags", "prod", "agent", "enabled=1",
		"scsi0", "local-lvm:32,discard=on,ssd=0", "scsi1", "nas1:8,format=qcow2", "ide2", "none,media=cdrom",
		"net0", "virtio=BC:24:11:00:00:01,bridge=vmbr0,tag=20", "tdf", "1", "ciuser", "nobody",
	)}))
}

func TestAnImportGeneratesALeastProgramThatPreviewsClean(t *testing.T) {
	for _, id := range []string{"100", "pve2/100", "pve1/qemu/100", " PVE2/Qemu/100\n"} {
		t.Run(id, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.handMade()
				assert.Empty(t, w.writes(func() {
					generated, err := w.Import("vm", vmToken, id)
					require.NoError(t, err)
					assert.Equal(t, props{
						"vmId": 100, "name": "legacy", "node": "pve2", "cores": 4, "memory": "8G", "cpuType": "host", "tags": []any{"prod"}, "agent": true,
						"disks":  props{"scsi0": props{"storage": "local-lvm", "size": "32G", "discard": true}, "scsi1": props{"storage": "nas1", "size": "8G"}},
						"cdroms": props{"ide2": props{}}, "bootOrder": []any{"scsi0", "ide2", "net0"},
						"onBoot": false, "osType": "other", "scsiController": "lsi",
						"nics": props{"net0": props{"bridge": "vmbr0", "vlan": 20, "mac": "BC:24:11:00:00:01"}},
					}, generated.Inputs)
					assert.Equal(t, "100", w.Get("vm").ID)
					w.RequireSettled(program{"vm": generated})
				}))
				w.destroy()
			})
		})
	}
}

func TestImportIDsThatNameNoVMAreRefused(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 101, Container: true}))
		for id, want := range map[string]string{"web": "Write its VMID", "99": "Write its VMID", "555": "does not exist", "101": "is a container"} {
			_, err := w.Import("vm", vmToken, id)
			assert.ErrorContains(t, err, want)
		}
	})
}

func TestAnUpAfterAnImportWritesNothingAndReplacesNothing(t *testing.T) {
	for name, inputs := range map[string]props{
		"nothing":   {},
		"a few":     {"cores": 4, "sockets": 1, "disks": props{"scsi1": props{"size": "8192M"}}},
		"a clone":   {"clone": props{"vmId": 9000, "linked": true}},
		"an image":  {"disks": props{"scsi0": props{"image": "local:import/debian.qcow2", "storage": "local-lvm"}}},
		"lifecycle": {"destroyMode": "shutdown", "removedDisks": "delete", "powerState": "running", "extraConfig": props{"tdf": "1"}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.handMade()
				w.setByHand(100, "cores", "16")
				_, err := w.Import("vm", vmToken, "100")
				require.NoError(t, err)
				op := ""
				if name == "lifecycle" {
					op = "update"
				}
				assert.Empty(t, w.writes(func() {
					assert.Equal(t, op, w.up(one(inputs)).Ops["vm"])
				}))
				w.end(one(inputs))
			})
		})
	}
}

func TestDroppingAnImportedInputResetsOnlyWhatWeApplied(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.handMade()
		generated, err := w.Import("vm", vmToken, "100")
		require.NoError(t, err)
		before := w.vm("vm").Config
		w.up(one(generated.Inputs, props{"description": "ours", "removedDisks": "delete"}))
		w.up(one(props{"removedDisks": "delete"}))
		assert.Equal(t, before, w.vm("vm").Config)
		w.end(one(props{"removedDisks": "delete"}))
	})
}

func TestAnImportKeepsHAPoolAndCloudInit(t *testing.T) {
	spec := sim.DefaultSpec()
	spec.Pools = []string{"prod"}
	simulate(t, sim.Options{Spec: spec}, func(w *world) {
		p := one(debian, props{"ha": props{"maxRestart": 4, "nodes": []string{"pve1"}}, "pool": "prod", "nics": props{"net0": props{"ipv4": "10.0.0.5/24", "gateway4": "10.0.0.1"}}},
			cloudInit(props{"user": "admin", "password": "correct horse", "sshKeys": []string{aliceKey, bobKey}}))
		w.up(p)
		other := w.stack("other", w.cluster.Token())
		generated, err := other.Import("vm", vmToken, "100")
		require.NoError(t, err)
		assert.Subset(t, generated.Inputs, props{
			"pool": "prod", "ha": props{"state": "started", "maxRestart": 4, "nodes": []any{"pve1"}},
			"cloudInit": props{"user": "admin", "sshKeys": []any{aliceKey, bobKey}},
		})
		assert.Equal(t, "10.0.0.5", other.Output("vm", "ipv4Address"))
		assert.Empty(t, w.writes(func() { other.RequireSettled(program{"vm": generated}) }))
		w.end(p)
	})
}

func TestAnImportedVMKeepsADiskThatItsProgramDoesNotName(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(program{"data": standalone(), "vm": user("scsi1")})
		other := w.stack("other", w.cluster.Token())
		_, err := other.Import("vm", vmToken, strconv.Itoa(w.id("vm")))
		require.NoError(t, err)
		p := one(disks(props{"scsi1": props{"discard": true}}))
		assert.Empty(t, routes(w.writes(func() { other.MustUp(p) })))
		other.RequireSettled(p)
	})
}
