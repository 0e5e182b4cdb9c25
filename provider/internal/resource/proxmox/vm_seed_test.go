package proxmox_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestPreviewSaysWhenFirstBootSetupWillRunAgain(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		plain, custom := props{"cloudInit": props{"user": "admin"}}, props{"cloudInit": props{"user": "admin", "userData": "#cloud-config\n{}"}}
		named := props{"name": "renamed"}
		assert.NotContains(t, w.up(one(debian, plain)).Said(), "SSH host keys")
		identified := func(id string) program { return one(debian, named, props{"cloudInit": props{"instanceId": id}}) }
		for _, p := range []program{one(debian, plain, named), one(debian, custom, named), one(debian, plain, named), identified("a"), identified("b")} {
			assert.Contains(t, fmt.Sprint(w.Preview(p).Warnings), "first-boot setup runs again then, SSH host keys included")
			w.up(p)
		}
		w.destroy()
	})
}

func TestThePasswordThatAnImportedVMHasIsNotWrittenAgain(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.byHand(http.MethodPost, "/nodes/pve1/qemu", "vmid", "500", "ide2", "cephpool:cloudinit", "cipassword", "as it was")
		imported, err := w.Import("web", "virt:proxmox:Vm", "500")
		require.NoError(t, err)
		with := func(password string) program {
			return program{"web": vm(imported.Inputs, props{"cloudInit": props{"password": password}})}
		}
		assert.Contains(t, fmt.Sprint(w.Preview(with("another")).Warnings), "SSH host keys")
		assert.Empty(t, w.Preview(with("as it was")).Warnings)
		assert.Empty(t, routes(w.writes(func() { w.up(with("as it was")) })))
		assert.NotEmpty(t, routes(w.writes(func() { w.up(with("another")) })))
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
