package proxmox_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const (
	snapshotToken = "virt:proxmox:Snapshot"
	// bystander is a VM that no stack has.
	bystander = 200
)

func snapshotOf(vmid any, inputs ...props) pt.Resource {
	return pt.Resource{Type: snapshotToken, Inputs: vm(append(inputs, props{"vmId": vmid})...).Inputs}
}

func (w *world) addBystander(config ...string) {
	require.NoError(w.t, w.cluster.AddVM(sim.VMSpec{ID: bystander, Running: true, Config: pairs(append([]string{"name", "bystander", "scsi0", "cephpool:4"}, config...)...)}))
	w.keep()
}

func (w *world) snapshotRow(vmid int, name string) map[string]string {
	for _, row := range w.ask(w.path(vmid, "/snapshot")).([]any) {
		if texts := textsOf(row); texts["name"] == name {
			return texts
		}
	}
	return nil
}

func TestSnapshotsOfOneVMTakeTurnsAndFollowIt(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		vmid := pt.Ref{Resource: "vm", Output: "vmId"}
		p := program{"vm": vm(debian), "current": snapshotOf(vmid), "warm": snapshotOf(vmid, props{"includeMemory": true})}
		for _, name := range []string{"a1", "a2", "a3", "a4"} {
			p[name] = snapshotOf(vmid)
		}
		w.up(p)
		assert.ElementsMatch(t, []string{"snapshot-current", "warm", "a1", "a2", "a3", "a4"}, w.vm("vm").Snapshots)
		assert.Equal(t, true, w.Output("warm", "hasMemory"))
		assert.Equal(t, false, w.Output("current", "hasMemory"))
		assert.Empty(t, w.snapshotRow(w.id("vm"), "warm")["description"], "the crash marker is gone")

		p["vm"] = vm(debian, props{"node": "pve2"})
		assert.Equal(t, map[string]string{"vm": "update"}, w.up(p).Ops)
		delete(p, "warm")
		w.up(p)
		assert.Len(t, w.vm("vm").Snapshots, 5)
		assert.Equal(t, 1, w.vm("vm").Boots)
		w.end(p)
	})
}

func TestAStrangersSnapshotIsNeverOurs(t *testing.T) {
	for name, swap := range map[string]func(*world){
		"same VM": func(w *world) { w.byHand(http.MethodDelete, w.path(bystander, "/snapshot/base")) },
		"same VMID": func(w *world) {
			w.byHand(http.MethodPost, w.path(bystander, "/status/stop"))
			w.byHand(http.MethodDelete, w.path(bystander, ""))
			w.addBystander()
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.addBystander()
				p := program{"base": snapshotOf(bystander)}
				w.up(p)
				swap(w)
				w.byHand(http.MethodPost, w.path(bystander, "/snapshot"), "snapname", "base")
				assert.Empty(t, w.writes(func() {
					assert.Contains(t, w.destroy().Said(), "left alone")
					assert.Contains(t, w.Preview(p).Said(), "already has a snapshot base")
					w.fails(w.Up(p), "already has a snapshot base", "pulumi import virt:proxmox:Snapshot NAME 200/base")
				}))
				assert.Empty(t, w.Names())
			})
		})
	}
}

func TestASnapshotThatCannotBeTakenSaysWhy(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.addBystander("scsi1", "nas1:1,format=raw")
		for vmid, want := range map[int]string{bystander: "scsi1 is nas1:200/", 9000: "is a template", 300: "there is no VM 300"} {
			p := program{"base": snapshotOf(vmid)}
			assert.Contains(t, w.Preview(p).Said(), want)
			assert.Empty(t, w.writes(func() { w.fails(w.Up(p), want) }))
			assert.Empty(t, w.Names())
		}
		w.refused(program{"base": snapshotOf(bystander, props{"name": "current"})}, "name: Proxmox keeps")
	})
}

func TestASnapshotIsImportedRefreshedAndNeverGoneBecauseItsNodeIsDown(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.addBystander()
		w.byHand(http.MethodPost, w.path(bystander, "/snapshot"), "snapname", "base", "description", "by hand", "vmstate", "1")
		_, err := w.Import("base", snapshotToken, "base")
		require.ErrorContains(t, err, "such as 120/before-upgrade")
		imported, err := w.Import("base", snapshotToken, "pve1/200/base")
		require.NoError(t, err)
		assert.Equal(t, props{"vmId": bystander, "name": "base", "description": "by hand", "includeMemory": true}, imported.Inputs)
		assert.Empty(t, w.writes(func() { w.up(program{"base": imported}) }))

		require.NoError(t, w.cluster.SetNodeDown("pve1", true))
		require.Error(t, w.Refresh().Err())
		require.Error(t, w.Destroy().Err())
		require.NoError(t, w.cluster.SetNodeDown("pve1", false))
		w.byHand(http.MethodDelete, w.path(bystander, "/snapshot/base"))
		require.NoError(t, w.Refresh().Err())
		assert.Empty(t, w.Names())
	})
}

func TestASnapshotWaitsForABackup(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.addBystander()
		p := program{"base": snapshotOf(bystander)}
		require.NoError(t, w.cluster.HoldLock(bystander, "backup", 5*time.Minute))
		assert.Greater(t, timed(func() { w.up(p) }), 5*time.Minute)
		require.NoError(t, w.cluster.HoldLock(bystander, "backup", 5*time.Minute))
		w.destroy()
		assert.Empty(t, w.guest(bystander).Snapshots)
	})
}

func TestASnapshotsCreateCanBeStoppedAnywhere(t *testing.T) {
	prepare := func(w *world) program {
		w.addBystander()
		return program{"base": snapshotOf(bystander, props{"description": "ours", "includeMemory": true})}
	}
	destroy := func(w *world, _ program, _ bool) {
		w.destroy()
		assert.Empty(t, w.guest(bystander).Snapshots)
	}
	finish := func(w *world, p program, _ bool) {
		w.up(p)
		assert.Subset(t, w.snapshotRow(bystander, "base"), pairs("description", "ours", "vmstate", "1"))
		destroy(w, p, true)
	}
	stopAtEachRequest(t, (*world).Interrupt, prepare, finish)
	stopAtEachRequest(t, (*world).Interrupt, prepare, destroy)
	stopAtEachRequest(t, (*world).Kill, prepare, func(w *world, p program, finished bool) {
		if finished {
			w.fails(w.Up(p), "pulumi import")
		} else {
			finish(w, p, false)
		}
	})
	simulate(t, sim.Options{}, func(w *world) {
		w.once("POST snapshot", sim.Fault{LoseReply: true})
		finish(w, prepare(w), false)
	})
}

func TestASnapshotIsDeletedThoughOneOfItsVolumesIsGone(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.addBystander("scsi1", "local-lvm:1")
		w.up(program{"base": snapshotOf(bystander)})
		volume := w.guest(bystander).Volumes["scsi1"].ID
		w.byHand(http.MethodPost, w.path(bystander, "/status/stop"))
		w.byHand(http.MethodDelete, "/nodes/pve1/storage/local-lvm/content/"+volume)

		result := w.Destroy()
		require.NoError(t, result.Err())
		assert.Contains(t, result.Said(), volume)
		assert.Empty(t, w.guest(bystander).Snapshots)
		assert.NotContains(t, w.guest(bystander).Config, "lock")
	})
}

func TestASnapshotIsNotJudgedByADiskThatTheRestartTakesOff(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, disks(props{"sata1": props{"storage": "nas1", "size": "1G", "format": "raw"}})))
		w.up(one(debian, props{"restart": "never"}))
		p := program{"vm": vm(debian), "snapshot": {Type: "virt:proxmox:Snapshot", Inputs: props{"vmId": pt.Ref{Resource: "vm", Output: "vmId"}}}}
		assert.Empty(t, w.Preview(p).Warnings["snapshot"])
		w.up(p)
		w.end(p)
	})
}
