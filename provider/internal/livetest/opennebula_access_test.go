package livetest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

func TestOpenNebulaAnOrdinaryUserRunsAVMsWholeLife(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		w.needs(w.ordinary.name, "ORDINARY_USERNAME")
		w.actAs(w.ordinary)
		first := pt.Props{"disks": pt.Props{"vdc": pt.Props{"image": w.mark + "-image"}}, "context": pt.Props{"a": "b"}, "graphics": pt.Props{"type": "vnc"}}
		w.up(w.withData(nil, first))
		changed := w.withData(pt.Props{"size": "96M"}, pt.Props{
			"memory": "384M", "permissions": "660", "tags": pt.Props{"a": "b"}, "nics": pt.Props{"eth0": pt.Props{"model": "e1000"}},
		})
		w.up(changed)
		vm := w.vm("vm")
		assert.Equal(t, []string{w.ordinary.name, "384", "96", "e1000"},
			[]string{vm.text("UNAME"), vm.text("TEMPLATE/MEMORY"), vm.disk("vdb").text("SIZE"), vm.text("TEMPLATE/NIC/MODEL")})

		// Another user of the same cloud is no change.
		w.actAs(w.admin)
		assert.Empty(t, w.writesDuring(func() { w.up(changed) }))
		w.actAs(w.ordinary)
		w.up(pt.Program{"data": w.disk(pt.Props{"size": "96M"})})
		assert.Equal(t, 96, w.imageOf("data").number("SIZE"))
	})
}

func TestOpenNebulaAnOrdinaryUserKeepsTheRestrictedAttributesOfATemplate(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		w.needs(w.ordinary.name, "ORDINARY_USERNAME")
		w.actAs(w.ordinary)
		template := w.template(`CONTEXT=[NETWORK=YES,FILES="/dev/null"]`, "INBOUND_AVG_BW=1000")
		w.byHand("template.chmod", w.leftovers("template")[0].id, 1, 1, 0, 0, 0, 0, 1, 0, 0)
		for _, context := range []pt.Props{{"a": "1"}, {"a": "2", "b": "1"}, {"b": "1"}} {
			w.up(w.fromTemplate(template, pt.Props{"context": context, "nics": pt.Props{"eth0": pt.Props{"network": w.network}}}))
			vm := w.vm("vm")
			assert.Equal(t, []string{"/dev/null", "1000"}, []string{vm.text("TEMPLATE/CONTEXT/FILES"), vm.text("TEMPLATE/NIC/INBOUND_AVG_BW")})
		}
		w.refuses(w.fromTemplate(template, pt.Props{"nics": pt.Props{"eth0": pt.Props{"model": "e1000"}}}), "would drop its INBOUND_AVG_BW")
	})
}

func TestOpenNebulaAVMIsGivenToAnotherOwnerAndTakenBack(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		w.needs(w.ordinary.name, "ORDINARY_USERNAME")
		group := w.read("userpool.info").where("USER", "NAME", w.ordinary.name).text("GNAME")
		w.up(w.booting(pt.Props{"owner": w.ordinary.name, "group": group, "permissions": "640"}))
		vm := w.vm("vm")
		assert.Equal(t, []string{w.ordinary.name, group, "1"}, []string{vm.text("UNAME"), vm.text("GNAME"), vm.text("PERMISSIONS/GROUP_U")})
		w.upLive(w.booting())
		assert.Equal(t, w.admin.name, w.vm("vm").text("UNAME"))

		// An object that the user may not see must not be taken for deleted.
		w.actAs(w.ordinary)
		assert.Len(t, w.Refresh().Errors, 2)
		w.actAs(oneAccount{w.ordinary.name, "not-the-password"})
		require.ErrorContains(t, w.Refresh().Err(), "Check the password")
		w.actAs(w.admin)
	})
}

func TestOpenNebulaEverythingImportsCleanAndIsFoundByName(t *testing.T) {
	onOpenNebula(t, func(t *testing.T, w *one) {
		template := w.template("")
		w.up(w.withData(nil, pt.Props{"tags": pt.Props{"team": "web"}, "graphics": pt.Props{"type": "vnc"}}))
		other, imported := w.stack("imported"), pt.Program{}
		assert.Empty(t, w.writesDuring(func() {
			for name, id := range map[string]string{"vm": w.mark, "image": w.Get("image").ID, "data": w.mark + "-data"} {
				var err error
				imported[name], err = other.Import(name, w.Get(name).Type, id)
				require.NoError(t, err)
			}
			other.RequireSettled(imported)
		}))
		assert.Equal(t, w.Output("vm", "ipv4Address"), other.Output("vm", "ipv4Address"))
		assert.Equal(t, []any{"256M", "64M", w.imageURL}, []any{imported["vm"].Inputs["memory"], imported["data"].Inputs["size"], imported["image"].Inputs["url"]})

		for _, c := range []struct {
			function, name, output string
			value                  any
		}{
			{"getVm", w.mark, "vmId", w.id("vm")},
			{"getTemplate", template, "memory", "256M"},
			{"getImage", w.mark + "-data", "persistent", true},
			{"getNetwork", w.network, "bridge", w.vm("vm").nic(w.network).text("BRIDGE")},
			{"getDatastore", w.datastore, "type", "image"},
		} {
			found, err := w.Invoke("virt:opennebula:"+c.function, pt.Props{"name": c.name})
			require.NoError(t, err)
			assert.Equal(t, c.value, found[c.output], c.function)
			_, err = w.Invoke("virt:opennebula:"+c.function, pt.Props{"name": w.mark + "-absent"})
			require.ErrorContains(t, err, fmt.Sprintf("%q", w.mark+"-absent"))
		}
	})
}
