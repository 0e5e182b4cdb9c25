package opennebula_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

func TestAVMsWholeLifeOnEveryVersion(t *testing.T) {
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			simulate(t, sim.Options{Version: version}, func(t *testing.T, w *world) {
				w.actAsAlice()
				first := scratch("cpu", 1, "vcpu", 2, "memory", "2048M",
					"context", props{"NETWORK": "YES", "SET_HOSTNAME": "$NAME", "ROLE": "web"},
					"graphics", props{"type": "vnc", "listen": "0.0.0.0", "keymap": "fr"},
					"os", props{"arch": "x86_64", "boot": "disk0"}, "tags", props{"team": "a", "tier": "1"})
				w.settle(first)
				before := w.vm("web")
				assert.Equal(t, "RUNNING", before.State)
				assert.Equal(t, before.NICs[0].IP, w.Output("web", "ipv4Address"))

				w.settle(program{"web": {Type: vmType, Inputs: with(first["web"].Inputs, "memory", "4G",
					"context", props{"NETWORK": "YES", "SET_HOSTNAME": "$NAME"}, "tags", props{"team": "b"},
					"os", props{"arch": "x86_64", "boot": "disk0", "machine": "q35"},
					"disks", props{"vda": props{"image": "debian-12", "size": "10G"}, "vdb": props{"size": "1G"}},
					"nics", props{"eth0": props{"network": "private", "securityGroups": []string{"web"}}, "eth1": props{"network": "public"}})}})
				after := w.vm("web")
				assert.Equal(t, before.Boots+1, after.Boots)
				assert.Equal(t, 4096, after.MemoryMiB)
				assert.Equal(t, map[string]string{"TEAM": "b"}, after.UserTemplate)
				assert.Equal(t, "web", after.GuestContext["SET_HOSTNAME"])
				assert.NotContains(t, after.GuestContext, "ROLE")
				assert.Equal(t, "fr", after.Sections["GRAPHICS"]["KEYMAP"])
				assert.Equal(t, before.Sections["OS"]["UUID"], after.Sections["OS"]["UUID"])
				assert.Equal(t, before.Disks["vda"].Content, after.Disks["vda"].Content)
				assert.Equal(t, 10240, after.Disks["vda"].SizeMiB)
				assert.Equal(t, before.NICs[0].IP, w.Output("web", "ipv4Address"))
				assert.Len(t, after.NICs, 2)
			})
		})
	}
}
