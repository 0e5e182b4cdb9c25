package proxmox_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const backupToken = "virt:proxmox:Backup"

func backupOf(vmid any, storage string, inputs ...props) pt.Resource {
	return pt.Resource{Type: backupToken, Inputs: vm(append(inputs, props{"vmId": vmid, "storage": storage})...).Inputs}
}

// backUpByHand returns the volume of an operator's backup.
func (w *world) backUpByHand(vmid int, storage string, parameters ...string) string {
	time.Sleep(time.Minute)
	w.byHand(http.MethodPost, "/nodes/"+w.guest(vmid).Node+"/vzdump", append(parameters, "vmid", fmt.Sprint(vmid), "storage", storage)...)
	return column(w.backupsListed(props{"vmId": vmid, "storage": storage}), "volume")[0]
}

func (w *world) backupsListed(args props) any {
	result, err := w.Invoke("virt:proxmox:getBackups", args)
	require.NoError(w.t, err)
	return result["backups"]
}

func onEachBackupStorage(t *testing.T, test func(t *testing.T, w *world, storage string)) {
	for _, storage := range []string{"nas1", "local", "pbs"} {
		t.Run(storage, func(t *testing.T) { simulate(t, withBackupServer(), func(w *world) { test(t, w, storage) }) })
	}
}

func TestBackupsPruneNothingAndEachDeletesOnlyItsOwn(t *testing.T) {
	onEachBackupStorage(t, func(t *testing.T, w *world, storage string) {
		w.addBystander()
		for range 3 {
			w.backUpByHand(bystander, storage)
		}
		w.keep()
		require.NoError(t, w.cluster.Write(bystander, "scsi0", "now"))
		p := program{"a": backupOf(bystander, storage, props{"notes": "A\nmore"}), "b": backupOf(bystander, storage)}
		assert.Empty(t, w.Preview(p).Warnings)
		assert.Empty(t, w.up(p).Warnings)
		require.Len(t, w.cluster.Backups(), 5)
		for _, backup := range w.cluster.Backups()[3:] {
			assert.True(t, backup.Protected)
			assert.Equal(t, "now", backup.Disks["scsi0"].Token)
			assert.Equal(t, map[any]string{w.Output("a", "volume"): "A\nmore", w.Output("b", "volume"): ""}[backup.ID], backup.Notes)
		}
		delete(p, "a")
		w.up(p)
		assert.Equal(t, w.Output("b", "volume"), w.cluster.Backups()[3].ID)
		w.end(p)
	})
}

func TestABackupOutlivesItsGuestAndIsDeletedWithoutIt(t *testing.T) {
	onEachBackupStorage(t, func(t *testing.T, w *world, storage string) {
		w.addBystander()
		p := program{"b": backupOf(bystander, storage)}
		w.up(p)
		w.byHand(http.MethodPost, w.path(bystander, "/migrate"), "target", "pve2", "online", "1")
		w.RequireSettled(p)
		w.byHand(http.MethodPost, w.path(bystander, "/status/stop"))
		w.byHand(http.MethodDelete, w.path(bystander, ""))
		w.RequireSettled(p)

		require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: bystander, Config: pairs("scsi0", "cephpool:1")}))
		theirs := w.backUpByHand(bystander, storage)
		w.RequireSettled(p)
		require.NoError(t, w.Destroy().Err())
		assert.Equal(t, []string{theirs}, column(w.backupsListed(props{}), "volume"))
	})
}

func TestPreviewWarnsOfTheBackupThatAReplacementDeletes(t *testing.T) {
	simulate(t, withBackupServer(), func(w *world) {
		vmid := pt.Ref{Resource: "vm", Output: "vmId"}
		p := program{"vm": vm(blank), "b": backupOf(vmid, "nas1")}
		assert.Empty(t, w.Preview(p).Warnings)
		w.up(p)
		for _, edit := range []func(){
			func() { p["b"] = backupOf(vmid, "pbs") },
			func() { p["vm"] = vm(blank, props{"vmId": 300}) },
			func() { p["b"].Inputs["storage"] = pt.Unknown{Value: "nas1"} },
		} {
			old := w.Output("b", "volume").(string)
			edit()
			assert.Contains(t, fmt.Sprint(w.Preview(p).Warnings["b"]), "delete the backup "+old)
			require.NoError(t, w.Up(p).Err())
			require.Len(t, w.cluster.Backups(), 1)
			assert.NotEqual(t, old, w.cluster.Backups()[0].ID)
		}
		p["b"] = backupOf(vmid, "cephpool")
		w.refused(p, "nothing was deleted", "does not take content")
		w.destroy()
	})
}

func TestABackupThatCannotBeTakenSaysWhy(t *testing.T) {
	simulate(t, withBackupServer(), func(w *world) {
		w.addBystander()
		w.byHand(http.MethodPost, "/cluster/ha/resources", "sid", "vm:200")
		w.backUpByHand(bystander, "tight")
		w.backUpByHand(bystander, "tight", "protected", "1")
		w.backUpByHand(bystander, "tight", "protected", "1")
		for want, backup := range map[string]pt.Resource{
			"there is no VM 300":         backupOf(300, "nas1"),
			`Did you mean "nas1"`:        backupOf(bystander, "nas"),
			"allows 2 protected backups": backupOf(bystander, "tight"),
			"HA manager keeps it":        backupOf(bystander, "nas1", props{"mode": "stop"}),
		} {
			assert.Contains(t, w.Preview(program{"b": backup}).Said(), want)
			assert.Empty(t, w.writes(func() { w.fails(w.Up(program{"b": backup}), want) }))
		}
		w.fails(w.Up(program{"b": backupOf(bystander, "tight", props{"protected": false})}), "max backup limit of 1", "Nothing was pruned")
		assert.Empty(t, w.Names())
		assert.Len(t, w.cluster.Backups(), 3)
	})
}

func TestABackupFollowsAGuestThatHasJustMovedAndWaitsForAnotherBackup(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.addBystander()
		require.NoError(t, w.cluster.HoldLock(bystander, "backup", 5*time.Minute))
		w.once("POST vzdump", sim.Fault{}, func() { assert.NoError(t, w.cluster.FailOver(bystander, "pve2")) })
		w.up(program{"b": backupOf(bystander, "local")})
		assert.Equal(t, "pve2", w.Output("b", "node"))
		assert.Len(t, w.cluster.Backups(), 1)
	})
}

func TestALongBackupShowsItsProgressAndOutlastsTheDeadline(t *testing.T) {
	options := withBackupServer()
	options.Spec.Timings.CopyRate = sim.MiB
	simulate(t, options, func(w *world) {
		w.addBystander()
		p := program{"b": backupOf(bystander, "pbs", props{"mode": "stop"})}
		assert.Contains(t, fmt.Sprint(w.Preview(p).Warnings), "restarts the guest")
		time.AfterFunc(time.Minute, func() { assert.Empty(t, w.backupsListed(props{}), "an unfinished backup") })
		var result pt.Result
		assert.Greater(t, timed(func() { result = w.MustUp(p) }), time.Hour)
		assert.Regexp(t, `b: .*\d+%`, strings.Join(result.Statuses, "\n"))
	})
}

func TestABackupIsImportedRefreshedAndNeverGoneBecauseItCannotBeSeen(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.addBystander()
		volume := w.backUpByHand(bystander, "local", "notes-template", `by\nhand`)
		_, err := w.Import("b", backupToken, "200")
		require.ErrorContains(t, err, "as getBackups lists it")
		imported, err := w.Import("b", backupToken, " pve1/"+volume+"\r\n")
		require.NoError(t, err)
		assert.Equal(t, props{"vmId": bystander, "storage": "local", "notes": "by\nhand", "protected": false}, imported.Inputs)
		assert.Empty(t, w.writes(func() { w.up(program{"b": backupOf(bystander, "local", props{"mode": "stop"})}) }))

		p := program{"b": backupOf(bystander, "local", props{"protected": true})}
		w.up(p)
		path := "/nodes/pve1/storage/local/content/" + volume
		w.byHand(http.MethodPut, path, "protected", "0")
		require.NoError(t, w.Refresh().Err())
		assert.Equal(t, []string{"protected"}, w.Preview(p).Paths("b"))

		require.NoError(t, w.cluster.SetNodeDown("pve1", true))
		w.fails(w.Refresh(), "node pve1 is offline")
		w.fails(w.Destroy(), "node pve1 is offline", "pulumi state delete")
		require.NoError(t, w.cluster.SetNodeDown("pve1", false))
		w.byHand(http.MethodDelete, path)
		require.NoError(t, w.Refresh().Err())
		assert.Empty(t, w.Names())
	})
}

func TestABackupNeedsTwoPrivilegesAndIsNotGoneWithoutThem(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.addBystander()
		require.NoError(t, w.cluster.AddUser(sim.User{ID: "ann@pve", Grants: []sim.Grant{{Path: "/vms/200", Role: "PVEVMUser"}, {Path: "/storage", Role: "PVEDatastoreUser"}}}))
		token, err := w.cluster.AddToken(sim.Token{ID: "ann@pve!t"})
		require.NoError(t, err)
		w.Stack = w.stack("ann", token)
		w.up(program{"a": backupOf(bystander, "nas1"), "b": backupOf(bystander, "nas1")})
		w.up(program{"b": backupOf(bystander, "nas1")})

		// The grant goes with the guest, and the listing then hides its backups.
		w.byHand(http.MethodPost, w.path(bystander, "/status/stop"))
		w.byHand(http.MethodDelete, w.path(bystander, ""))
		w.fails(w.Refresh(), "VM.Backup on /vms/200")
		w.fails(w.Destroy(), "VM.Backup on /vms/200")
		_, err = w.Invoke("virt:proxmox:getBackups", props{"vmId": bystander, "storage": "nas1"})
		require.ErrorContains(t, err, "VM.Backup on /vms/200")
		require.Len(t, w.cluster.Backups(), 1)
		assert.True(t, w.cluster.Backups()[0].Protected)
	})
}

func TestABackupThatCannotBeDeletedStaysProtected(t *testing.T) {
	simulate(t, withBackupServer(), func(w *world) {
		w.addBystander()
		w.up(program{"b": backupOf(bystander, "pbs")})
		w.once("DELETE {volume}", sim.Fault{FailTask: "proxmox-backup-client failed: Error: missing permissions 'Datastore.Modify|Datastore.Prune'"})
		w.fails(w.Destroy(), "Datastore.Prune")
		assert.True(t, w.cluster.Backups()[0].Protected)
		w.destroy()
	})
}

func TestABackupsCreateCanBeStoppedAnywhere(t *testing.T) {
	prepare := func(w *world) program {
		w.addBystander()
		return program{"b": backupOf(bystander, "nas1", props{"notes": "ours"})}
	}
	finish := func(w *world, p program, _ bool) {
		w.up(p)
		require.Len(t, w.cluster.Backups(), 1)
		assert.Equal(t, "ours", w.cluster.Backups()[0].Notes)
		w.destroy()
	}
	stopAtEachRequest(t, (*world).Interrupt, prepare, finish)
	stopAtEachRequest(t, (*world).Interrupt, prepare, func(w *world, _ program, _ bool) { w.destroy() })
	stopAtEachRequest(t, (*world).Kill, prepare, func(w *world, p program, finished bool) {
		if !finished {
			finish(w, p, false)
			return
		}
		twin := w.cluster.Backups()[0].ID
		assert.Contains(t, fmt.Sprint(w.up(p).Warnings), twin)
	})
	for _, faults := range [][]string{nil, {sim.LostBackupNotes}} {
		simulate(t, sim.Options{Faults: faults}, func(w *world) {
			w.once("POST vzdump", sim.Fault{LoseReply: true})
			finish(w, prepare(w), false)
		})
	}
}

func TestAKilledRunsBackupOfAFormerGuestIsNamedAndNotTakenForOurs(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.addBystander()
		p := program{"b": backupOf(bystander, "nas1")}
		w.once("POST vzdump", sim.Fault{}, after(time.Second, w.Kill))
		require.Error(t, w.Up(p).Err())
		time.Sleep(time.Minute)
		w.byHand(http.MethodPost, w.path(bystander, "/status/stop"))
		w.byHand(http.MethodDelete, w.path(bystander, ""))
		w.addBystander()
		assert.Contains(t, fmt.Sprint(w.up(p).Warnings), w.cluster.Backups()[0].ID)
		assert.Equal(t, w.cluster.Backups()[1].ID, w.Output("b", "volume"))
		w.end(p)
	})
}

func TestAKilledRunsBackupIsNamedWhenTheProgramHasChangedSince(t *testing.T) {
	for _, edited := range []pt.Resource{backupOf(bystander, "local"), backupOf(9000, "nas1")} {
		simulate(t, sim.Options{}, func(w *world) {
			w.addBystander()
			w.once("POST vzdump", sim.Fault{}, after(time.Second, w.Kill))
			require.Error(t, w.Up(program{"b": backupOf(bystander, "nas1")}).Err())
			assert.Contains(t, fmt.Sprint(w.up(program{"b": edited}).Warnings), "nas1:backup/vzdump-qemu-200-")
		})
	}
}

func TestTheReplacementOfAnUnfinishedBackupKeepsWhatItHasFinished(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.addBystander()
		backup := backupOf(bystander, "nas1")
		w.once("PUT {volume}", sim.Fault{Status: http.StatusInternalServerError, Text: "unable to open file"})
		require.Error(t, w.Up(program{"b": backup}).Err())
		backup.Replace = true
		require.NoError(t, w.Up(program{"b": backup}).Err())
		require.Len(t, w.cluster.Backups(), 1)
		w.end(program{"b": backupOf(bystander, "nas1")})
	})
}

func TestGetBackupsListsTheNewestFirstWhereverTheyAre(t *testing.T) {
	simulate(t, withBackupServer(), func(w *world) {
		w.addBystander()
		require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 201, Node: "pve2", Container: true}))
		first, second := w.backUpByHand(bystander, "pbs", "notes-template", `one\ntwo`), w.backUpByHand(bystander, "local")
		third := w.backUpByHand(bystander, "nas1", "protected", "1")
		w.up(program{"b": backupOf(201, "local")})

		listed := w.backupsListed(props{"vmId": bystander})
		assert.Equal(t, []string{third, second, first}, column(listed, "volume"))
		assert.Equal(t, []string{"", "pve1", ""}, column(listed, "node"))
		assert.Equal(t, []string{"", "", "one"}, column(listed, "notes"))
		assert.Equal(t, []string{"true", "false", "false"}, column(listed, "protected"))
		assert.Equal(t, []string{"true", "false"}, column(w.backupsListed(props{"storage": " local "}), "isContainer"))
		_, err := w.Invoke("virt:proxmox:getBackups", props{"storage": "cephpool"})
		require.ErrorContains(t, err, "Valid choices: local, nas1, pbs, tight")

		require.NoError(t, w.cluster.SetNodeDown("pve1", true))
		assert.Equal(t, []string{third, first}, column(w.backupsListed(props{"vmId": bystander}), "volume"))
	})
}
