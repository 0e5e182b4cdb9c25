package proxmox_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// withListedTags runs a test with a token that may use no tag but web.
func withListedTags(t *testing.T, test func(*world)) {
	spec := sim.DefaultSpec()
	spec.TagAccess = sim.TagAccess{Allow: "list", List: []string{"web"}}
	simulate(t, sim.Options{Spec: spec, Version: "9.2"}, func(w *world) {
		w.setEnv("PROXMOX_VE_API_TOKEN", w.token(sim.Grant{Path: "/", Role: "Administrator", Except: []string{"Sys.Modify"}}))
		test(w)
	})
}

func movableDisk(storage string) pt.Resource {
	return pt.Resource{Type: diskToken, Inputs: props{"storage": storage, "size": "1G", "node": "pve1", "restart": "auto"}}
}

func TestAPoolScopedTokenCreatesAVMWithTags(t *testing.T) {
	spec := sim.DefaultSpec()
	spec.Pools = []string{"dev"}
	simulate(t, sim.Options{Spec: spec, Version: "9.2"}, func(w *world) {
		w.setEnv("PROXMOX_VE_API_TOKEN", w.token(sim.Grant{Path: "/pool/dev", Role: "PVEVMAdmin"},
			sim.Grant{Path: "/storage", Role: "PVEDatastoreUser"}, sim.Grant{Path: "/sdn", Privileges: []string{"SDN.Use"}}))
		p := one(blank, props{"pool": "dev", "tags": []string{"web"}})
		w.up(p)
		assert.Equal(t, "web", w.vm("vm").Config["tags"])
		w.end(p)
	})
}

func TestDisksAreMadeAndMovedWhereTagsAreRestricted(t *testing.T) {
	withListedTags(t, func(w *world) {
		on := func(storage string) program {
			return program{"a": movableDisk(storage), "b": movableDisk(storage), "vm": vm(debian, props{"tags": []string{"web"}},
				disks(props{"scsi1": props{"diskId": outputOf("a", "id")}, "scsi2": props{"diskId": outputOf("b", "id")}}))}
		}
		w.up(on("cephpool"))
		assert.NotContains(t, w.guest(100).Config, "tags")
		w.up(on("nas1"))
		assert.Equal(t, 2, w.vm("vm").Boots)
		assert.Equal(t, "web", w.vm("vm").Config["tags"])
		assert.NotContains(t, w.vm("vm").Config["description"], "pulumi")
		w.end(on("nas1"))
	})
}

func TestAHolderWithoutItsTagIsKnownWhenItsNotesAreLost(t *testing.T) {
	withListedTags(t, func(w *world) {
		w.up(program{"data": standalone()})
		w.setByHand(100, "description", "mine")
		w.fails(w.Up(program{"data": standalone(), "vm": user("scsi1")}), "add this to its notes")
	})
}

func TestAVMThatAKilledRunLeftDownIsStartedWhereTagsAreRestricted(t *testing.T) {
	withListedTags(t, func(w *world) {
		w.up(one(debian))
		p := one(debian, props{"cores": 4, "forceStop": true, "shutdownTimeout": "0s"})
		w.killAt("POST stop", p)
		require.Equal(t, "stopped", w.vm("vm").Status)
		require.Contains(t, w.vm("vm").Config["description"], "pulumi-virt: unfinished restart")
		w.up(p)
		assert.Equal(t, 2, w.vm("vm").Boots)
		assert.NotContains(t, w.vm("vm").Config["description"], "pulumi")
		w.end(p)
	})
}

func TestAHolderStaysOutOfBackupsAfterAMoveThroughItsUser(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(program{"data": movableDisk("cephpool"), "vm": user("scsi1")})
		moved := program{"data": movableDisk("nas1"), "vm": user("scsi1")}
		w.up(moved)
		assert.Regexp(t, "^nas1:.*backup=0", w.guest(100).Config["scsi1"])
		assert.NotContains(t, w.vm("vm").Config["scsi1"], "backup")
		assert.Equal(t, "pulumi-disk", w.guest(100).Config["tags"])
		w.end(moved)
	})
}
