package proxmox_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestPreviewSaysWhenFirstBootSetupWillRunAgain(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		plain, custom := props{"cloudInit": props{"user": "admin"}}, props{"cloudInit": props{"user": "admin", "userData": "#cloud-config\n{}"}}
		named := props{"name": "renamed"}
		assert.NotContains(t, w.up(one(debian, plain)).Said(), "SSH host keys")
		for _, p := range []program{one(debian, plain, named), one(debian, custom, named), one(debian, plain, named)} {
			assert.Contains(t, w.Preview(p).Said(), "first-boot setup runs again then, SSH host keys included")
			w.up(p)
		}
		w.destroy()
	})
}

func TestANewUUIDLeavesNoSeedBehind(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		custom := props{"cloudInit": props{"userData": "#cloud-config\n{}"}}
		w.up(one(debian, custom))
		p := one(debian, custom, props{"smbios": props{"uuid": "11111111-2222-3333-4444-555555555555"}})
		w.up(p)
		w.end(p)
	})
}

func TestAnUpdatePutsBackASeedThatWasDeletedByHand(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		custom := props{"cloudInit": props{"userData": "#cloud-config\n{}"}}
		w.up(one(debian, custom))
		w.byHand(http.MethodDelete, "/nodes/pve1/storage/nas1/content/"+w.vm("vm").Volumes["ide0"].ID)
		p := one(debian, custom, props{"cores": 4})
		w.up(p)
		assert.Equal(t, []any{"running", 2}, []any{w.vm("vm").Status, w.vm("vm").Boots})
		w.end(p)
	})
}
