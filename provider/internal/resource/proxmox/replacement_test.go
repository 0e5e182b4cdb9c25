package proxmox_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func replacedOn(path string, inputs ...props) program {
	r := vm(inputs...)
	r.ReplaceOnChanges = []string{path}
	return program{"vm": r}
}

func TestAReplacementThatWouldFailDeletesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		edit  props
		error string
	}{
		"template": {props{"clone": props{"name": "debain-13"}}, "debain-13"},
		"storage":  {disks(props{"scsi1": data(props{"storage": "nas9"})}), `no storage "nas9"`},
		"bridge":   {props{"nics": props{"net0": props{"bridge": "vmbr9"}}}, `no bridge "vmbr9"`},
		"ISO":      {props{"cdroms": props{"ide3": props{"iso": "local:iso/gone.iso"}}}, "gone.iso is not on node"},
		"cores":    {props{"cores": 500}, "starts none with more than"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				good := replacedOn("*", debian, props{"vmId": 200})
				w.up(good)
				before := w.vm("vm")

				bad := replacedOn("*", debian, props{"vmId": 200}, c.edit)
				w.refused(bad, c.error)
				forced := vm(debian, props{"vmId": 200}, c.edit)
				forced.Replace, forced.DeleteBeforeReplace = true, true
				assert.Empty(t, w.writes(func() { w.fails(w.Up(program{"vm": forced}), c.error) }))

				assert.Equal(t, before, w.vm("vm"))
				w.end(good)
			})
		})
	}
}

func TestAnImageKeepsItsFileIfItsReplacementCannotBeFetched(t *testing.T) {
	dead := imageSite + "gone.qcow2"
	for _, reply := range []sim.Download{
		{Status: 404}, {Status: 404, Reason: "File not found"}, {Status: 410, Reason: "GONE"},
		{Status: 500, Reason: "Can't connect to images.test:443 (Connection refused)"},
	} {
		t.Run(fmt.Sprint(reply.Status, " ", reply.Reason), func(t *testing.T) {
			simulate(t, imageDownloads(map[string]sim.Download{dead: reply}), func(w *world) {
				good := imageProgram(props{"fileName": "base.qcow2"})
				w.up(good)
				w.refused(imageProgram(props{"fileName": "base.qcow2", "url": dead}), "url: node pve1 cannot fetch", fmt.Sprint(reply.Status))
				w.end(good)
			})
		})
	}
}

func TestWhatTheSameRunMakesDrawsNoWarning(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := program{
			"image": cloudImage(props{"url": imageURL}),
			"iso":   cloudImage(props{"url": installerURL}),
			"pool":  poolOf(props{"name": "web"}),
			"seed":  standaloneSeed(props{"node": "pve1"})["seed"],
			"base":  vm(debian, props{"name": "base", "isTemplate": true}),
			"vm": vm(blank, props{"pool": outputOf("pool", "name")},
				disks(props{"scsi0": data(props{"size": "8G", "image": outputOf("image", "volume")})}),
				props{"cdroms": props{"ide3": props{"iso": outputOf("iso", "volume")}}},
				cloudInit(props{"seed": outputOf("seed", "volume")})),
			"copy": vm(props{"clone": props{"name": outputOf("base", "name")}}),
		}
		assert.Empty(t, w.Preview(p).Warnings)
		assert.Empty(t, w.up(p).Warnings)
		w.end(p)
	})
}

func TestAProtectedVMIsNotReplaced(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, props{"vmId": 200, "protection": true}))
		w.refused(one(debian, props{"vmId": 201, "protection": true}), "is protected", "Set protection: false and run `pulumi up` first")

		w.up(one(debian, props{"vmId": 200, "protection": false}))
		p := one(debian, props{"vmId": 201})
		assert.Equal(t, "replace", w.up(p).Ops["vm"])
		w.end(p)
	})
}

func TestAForcedReplacementDoesNotCallTheOriginalATwinAlone(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(debian)
		w.up(p)
		result := w.Up(forcedReplacement(p))
		require.NoError(t, result.Err())
		assert.Contains(t, result.Said(), "If it is being replaced, Pulumi deletes it next")
		w.end(p)
	})
}

func TestAForcedReplacementThatWouldCollideNamesDeleteBeforeReplace(t *testing.T) {
	for name, inputs := range map[string]props{
		"vmId":    {"vmId": 200},
		"MAC":     {"nics": props{"net0": props{"mac": "BC:24:11:00:00:01"}}},
		"address": {"nics": props{"net0": props{"ipv4": "10.0.0.5/24"}}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				p := one(debian, inputs)
				w.up(p)
				assert.Empty(t, w.writes(func() { w.fails(w.Up(forcedReplacement(p)), "deleteBeforeReplace") }))

				remedied := p["vm"]
				remedied.Replace, remedied.DeleteBeforeReplace = true, true
				require.NoError(t, w.Up(program{"vm": remedied}).Err())
				w.end(p)
			})
		})
	}
}

func TestASnapshotIsTakenAgainOfAVMThatIsRebuiltUnderItsVMID(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		described := func(text string) program {
			p := replacedOn("description", debian, props{"vmId": 200, "description": text})
			p["snapshot"] = snapshotOf(pt.Ref{Resource: "vm", Output: "vmId"}, props{"name": "base"})
			return p
		}
		w.up(described("first"))
		assert.Equal(t, "replace", w.up(described("second")).Ops["vm"])
		assert.Equal(t, []string{"base"}, w.guest(200).Snapshots)
		w.end(described("second"))
	})
}

func TestAReplacementThatFinishesTheOriginalIsNotDeletedWithIt(t *testing.T) {
	for name, c := range map[string]struct {
		resource  pt.Resource
		lastWrite string
	}{
		"Vm": {vm(debian), "PUT config"}, "Disk": {standalone(), "PUT config"},
		"Pool": {poolOf(props{"name": "team"}), "PUT pools"}, "Snapshot": {snapshotOf(bystander, props{"name": "base"}), "PUT config"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.addBystander()
				p := program{"it": c.resource}
				w.cluster.Intercept(func(r sim.Request) sim.Fault {
					if route(r) == c.lastWrite {
						return sim.Fault{Status: 596}
					}
					return sim.Fault{}
				})
				require.Error(t, w.Up(p).Err())
				w.cluster.Intercept(nil)
				require.NoError(t, w.Up(forcedReplacement(p)).Err())
				w.end(p)
			})
		})
	}
}

func TestPreviewWarnsThatANewVMIDDeletesTheData(t *testing.T) {
	for slots, declare := range map[string]func(props) program{
		"scsi0, scsi1 of VM 300":       func(id props) program { return one(blank, withSecondDisk(), id) },
		"mp0, rootfs of container 300": func(id props) program { return program{"vm": container(small, mount("mp0", dataMount), id)} },
	} {
		t.Run(slots, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.up(declare(props{"vmId": 300}))
				warnings := w.Preview(declare(props{"vmId": 301})).Warnings["vm"]
				require.Len(t, warnings, 1)
				assert.Contains(t, warnings[0], "delete the data of "+slots)
				w.destroy()
			})
		})
	}
}
