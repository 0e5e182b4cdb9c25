package proxmox_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

var resting = props{"powerState": "stopped"}

// theirJobsWith makes one job of each shape that names a VMID.
func (w *world) theirJobsWith(vmid int) {
	w.theirJob("alone", "vmid", strconv.Itoa(vmid), "comment", "theirs")
	w.theirJob("among", "vmid", fmt.Sprint("9000,", vmid))
	w.theirJob("except", "all", "1", "exclude", strconv.Itoa(vmid))
}

func (w *world) requireTheirJobsWith(vmid int) {
	job := w.cluster.BackupJob
	require.Equal(w.t,
		[]string{strconv.Itoa(vmid), fmt.Sprint("9000,", vmid), strconv.Itoa(vmid), "theirs", "", ""},
		[]string{job("alone")["vmid"], job("among")["vmid"], job("except")["exclude"], job("alone")["comment"], job("among")["comment"], job("except")["comment"]})
}

// useTokenWith has the stack go on with a token that can manage VMs, and has some more privileges.
func (w *world) useTokenWith(more string) {
	privileges := strings.Fields(`VM.Allocate VM.Audit VM.Clone VM.PowerMgmt VM.Config.CDROM VM.Config.CPU VM.Config.Cloudinit VM.Config.Disk
		VM.Config.HWType VM.Config.Memory VM.Config.Network VM.Config.Options Datastore.AllocateSpace Datastore.Audit SDN.Use ` + more)
	w.setEnv("PROXMOX_VE_API_TOKEN", w.token(sim.Grant{Path: "/", Privileges: privileges}))
}

// replacements are the ways in which a VM is replaced, as its declaration before and after.
func replacements() map[string][2]pt.Resource {
	declare := func(deleteFirst bool, inputs props) pt.Resource {
		r := vm(blank, resting, inputs)
		r.ReplaceOnChanges, r.DeleteBeforeReplace = []string{"cores"}, deleteFirst
		return r
	}
	return map[string][2]pt.Resource{
		"the same VMID":               {declare(true, props{"vmId": 120}), declare(true, props{"vmId": 120, "cores": 2})},
		"another VMID, create first":  {declare(false, props{"vmId": 120}), declare(false, props{"vmId": 121})},
		"another VMID, delete first":  {declare(true, props{"vmId": 120}), declare(true, props{"vmId": 121})},
		"a chosen VMID, create first": {declare(false, nil), declare(false, props{"cores": 2})},
		"a chosen VMID, delete first": {declare(true, nil), declare(true, props{"cores": 2})},
	}
}

func TestAReplacedVMIsInEveryJobThatItWasIn(t *testing.T) {
	for name, steps := range replacements() {
		t.Run(name, func(t *testing.T) {
			for n, reached := int32(1), true; reached; n++ {
				simulate(t, sim.Options{}, func(w *world) {
					p := program{"vm": steps[0], "ours": nightly(props{"vmIds": list{pt.Ref{Resource: "vm", Output: "vmId"}}})}
					w.MustUp(p)
					w.theirJobsWith(w.id("vm"))
					p["vm"] = steps[1]
					var writes atomic.Int32
					w.cluster.Intercept(func(r sim.Request) sim.Fault {
						// A kill at the write that ends a create leaves a twin.
						unmarks := r.Params.Get("delete") == "description"
						if r.Method != http.MethodGet && !unmarks && writes.Add(1) == n {
							w.Kill()
						}
						return sim.Fault{}
					})
					result := w.Up(p)
					reached = writes.Load() >= n
					w.cluster.Intercept(nil)
					if reached {
						time.Sleep(time.Second)
						w.MustUp(p)
					} else {
						require.NoError(t, result.Err())
						assert.Empty(t, result.Warnings)
					}
					w.requireTheirJobsWith(w.id("vm"))
					assert.Equal(t, strconv.Itoa(w.id("vm")), w.cluster.BackupJob("ours")["vmid"], "killed at write %d", n)
					w.end(p)
				})
			}
		})
	}
}

func TestAForcedReplacementOfAVMOrADiskKeepsItsJobs(t *testing.T) {
	for _, declared := range []pt.Resource{vm(blank, resting), {Type: diskToken, Inputs: props{"storage": "cephpool", "size": "1G"}}} {
		for _, deleteFirst := range []bool{false, true} {
			simulate(t, sim.Options{}, func(w *world) {
				w.MustUp(program{"it": declared})
				w.theirJobsWith(100)
				again := declared
				again.Replace, again.DeleteBeforeReplace = true, deleteFirst
				assert.NotContains(t, w.MustUp(program{"it": again}).Said(), "backup job")
				w.requireTheirJobsWith(w.cluster.VMs()[0].ID)
			})
		}
	}
}

func TestAVMThatWasDestroyedByHandStillHandsOnItsJobs(t *testing.T) {
	for name, steps := range replacements() {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.MustUp(program{"vm": steps[0]})
				w.theirJobsWith(w.id("vm"))
				w.byHand(http.MethodDelete, w.path(w.id("vm"), ""))
				w.MustUp(program{"vm": steps[1]})
				w.requireTheirJobsWith(w.id("vm"))
			})
		})
	}
}

func TestADestroyTakesItsVMIDsOutAndDeletesNoJob(t *testing.T) {
	for _, privileges := range []string{"Sys.Audit Sys.Modify Datastore.Allocate", "Sys.Audit"} {
		simulate(t, sim.Options{}, func(w *world) {
			w.useTokenWith(privileges)
			w.MustUp(program{"a": vm(blank, resting), "b": vm(blank, resting), "c": vm(blank, resting)})
			w.theirJob("both", "vmid", fmt.Sprint(w.id("a"), ",", w.id("b")))
			w.theirJob("among", "vmid", fmt.Sprint("9000,", w.id("c")))
			w.theirJob("except", "all", "1", "exclude", strconv.Itoa(w.id("c")))
			result := w.destroy()
			assert.Equal(t, "9000", w.cluster.BackupJob("among")["vmid"])
			assert.NotContains(t, w.cluster.BackupJob("except"), "exclude")
			assert.Contains(t, result.Said(), "backup job both still names "+w.cluster.BackupJob("both")["vmid"]+". ")
			assert.Len(t, result.Warnings, 1)
		})
	}
}

func TestADeclaredVMIDOrJobKeepsItsPlaceThroughADestroy(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := program{"vm": vm(blank, resting, props{"vmId": 120}), "auto": vm(blank, resting), "ours": nightly(props{"vmIds": list{100, 120, 9000}})}
		w.up(p)
		w.theirJobsWith(120)
		assert.Contains(t, w.DestroyTargets("vm").Said(), "backup job except still excludes 120")
		w.up(p)
		w.requireTheirJobsWith(120)

		delete(p, "auto")
		assert.Contains(t, w.up(p).Said(), "backup job ours still names 100")
		assert.Equal(t, "100,120,9000", w.cluster.BackupJob("ours")["vmid"])

		p["vm"] = vm(blank, resting, props{"vmId": 121})
		assert.Contains(t, w.up(p).Said(), "Its replacement is 121: name it in the BackupJob")
		w.end(p)
	})
}

func TestATokenThatMayNotEditJobsLeavesThemWhole(t *testing.T) {
	for name, steps := range replacements() {
		for _, privileges := range []string{"", "Sys.Audit"} {
			t.Run(name+" "+privileges, func(t *testing.T) {
				simulate(t, sim.Options{}, func(w *world) {
					w.useTokenWith(privileges)
					w.MustUp(program{"vm": steps[0]})
					former := w.id("vm")
					w.theirJobsWith(former)
					result := w.MustUp(program{"vm": steps[1]})
					w.requireTheirJobsWith(former)
					if privileges == "" || name == "the same VMID" {
						assert.Empty(t, result.Warnings)
					} else {
						assert.Regexp(t, "backup job alone still names .* by hand: .*Sys.Modify", result.Said())
					}
				})
			})
		}
	}
}

func TestAPurgeThatTheServerInsistsOnIsUndoneOrNamed(t *testing.T) {
	steps := replacements()["the same VMID"]
	for privileges, warning := range map[string]string{
		"Sys.Audit Sys.Modify Datastore.Allocate Sys.Console": "", "Sys.Audit Sys.Modify Datastore.Allocate": "",
		"Sys.Audit": `deleted backup job alone. Put it back by hand: comment "theirs"`, "": "Check the jobs, which could not be read",
	} {
		simulate(t, sim.Options{}, func(w *world) {
			w.useTokenWith(privileges)
			w.MustUp(program{"vm": steps[0]})
			w.theirJobsWith(120)
			w.byHand(http.MethodPost, "/cluster/ha/resources", "sid", "vm:120", "state", "ignored")
			before := w.cluster.BackupJob("alone")
			result := w.MustUp(program{"vm": steps[1]})
			assert.Empty(t, w.cluster.Inventory().HA)
			if warning != "" {
				assert.Contains(t, strings.Join(result.Warnings["vm"], "\n"), warning)
				return
			}
			assert.Empty(t, result.Warnings)
			assert.Equal(t, before, w.cluster.BackupJob("alone"))
			w.requireTheirJobsWith(120)
		})
	}
}

func TestPreviewWarnsOfAJobThatAReplacementLeavesWithItsPool(t *testing.T) {
	simulate(t, sim.Options{Spec: &sim.Spec{Pools: []string{"prod"}}}, func(w *world) {
		w.MustUp(one(blank, resting, props{"vmId": 120}))
		w.byHand(http.MethodPut, "/pools", "poolid", "prod", "vms", "120")
		w.theirJob("prod", "pool", "prod")
		assert.Contains(t, w.Preview(one(blank, resting, props{"vmId": 121})).Said(), "backup job prod backs up VM 120")
		warnings := w.Preview(one(blank, resting, props{"vmId": 121, "pool": "prod"})).Warnings["vm"]
		require.Len(t, warnings, 1)
		assert.Contains(t, warnings[0], "vmId: delete the data of scsi0")
	})
}

func TestARunListsTheBackupJobsOnceIfNoneNamesItsGuests(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.theirJob("theirs", "vmid", "9000")
		w.MustUp(fleet(5, blank))
		w.destroy()
		assert.Equal(t, 2, w.sent("GET backup"))
		assert.False(t, slices.ContainsFunc(w.cluster.Requests(), func(r sim.Request) bool { return r.Params.Get("purge") == "1" }))
	})
}
