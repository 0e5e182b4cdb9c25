package proxmox_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// killAt kills an up once the server has had a request, and lets that request's task end.
func (w *world) killAt(route string, p program) {
	w.once(route, sim.Fault{Apply: true, Hang: true}, after(time.Second, w.Kill))
	require.Error(w.t, w.Up(p).Err())
	w.cluster.Intercept(nil)
	time.Sleep(booted)
}

func TestResumingACreateKeepsADiskThatWasDetachedByHand(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(debian, props{"vmId": 200})
		w.killAt("POST start", p)
		w.setByHand(200, "scsi5", "nas1:33")
		w.setByHand(200, "delete", "scsi5")
		volume := w.guest(200).Config["unused0"]
		w.MustUp(p)
		assert.True(t, w.exists("pve1", volume))
	})
}

func TestAKilledCreateIsNotResumedFromAnotherTemplate(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		corrected := one(w.withTemplate("scsi0", "cephpool:6"))
		w.killAt("POST start", one(debian))
		assert.Contains(t, w.MustUp(corrected).Said(), "VM 100 (vm) on pve1 was left unfinished by an earlier run that declared another")
		assert.Equal(t, 6*sim.GiB, w.vm("vm").Volumes["scsi0"].Size)
	})
}

func TestAKilledCreateIsResumedUnderAnotherName(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.killAt("POST start", one(debian, props{"name": "first"}))
		p := one(debian, props{"name": "second"})
		w.up(p)
		assert.Equal(t, 100, w.id("vm"))
		w.end(p)
	})
}

func TestPreviewWarnsOfTheRestartOfAnUnfinishedVM(t *testing.T) {
	for name, inState := range map[string]bool{"that state lacks": false, "that state knows only by its marker": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				if inState {
					w.once("POST clone", sim.Fault{Apply: true, Hang: true}, after(time.Second, w.Interrupt))
					require.Error(t, w.Up(one(debian)).Err())
					require.NotEmpty(t, w.Names())
				}
				w.killAt("POST start", one(debian))
				assert.Empty(t, w.Preview(one(debian)).Warnings)

				p := one(debian, props{"memory": "3G"})
				assert.Contains(t, strings.Join(w.Preview(p).Warnings["vm"], " "), "restart")
				w.up(p)
				assert.Equal(t, 2, w.vm("vm").Boots)
				w.end(p)
			})
		})
	}
}

func TestAKilledCreateOnANodeThatIsDownIsNamed(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(debian, props{"node": nil, "nodes": []any{"pve2", "pve3"}})
		w.killAt("POST start", p)
		node := w.guest(100).Node
		require.NoError(t, w.cluster.SetNodeDown(node, true))
		assert.Contains(t, strings.Join(w.MustUp(p).Warnings["vm"], " "), "cannot ask whether VM 100 on "+node+" was left by a killed create")
	})
}

func TestAKilledCreateIsNamedThoughItsNodeWentDownBeforeItHadAName(t *testing.T) {
	elsewhere := props{"node": nil, "nodes": []any{"pve2", "pve3"}}
	for route, p := range map[string]program{"POST qemu": one(blank, elsewhere), "POST lxc": {"vm": container(small, elsewhere)}} {
		t.Run(route, func(t *testing.T) {
			// The create is so slow that the node's statistics see the guest without its config.
			spec := sim.DefaultSpec()
			spec.Timings.Allocate = time.Minute
			simulate(t, sim.Options{Spec: spec}, func(w *world) {
				w.once(route, sim.Fault{Apply: true, Hang: true}, after(time.Second, w.Kill))
				require.Error(t, w.Up(p).Err())
				time.Sleep(10 * time.Second)
				node := w.guest(100).Node
				require.NoError(t, w.cluster.SetNodeDown(node, true))
				time.Sleep(time.Minute)
				assert.Regexp(t, "cannot ask whether .* 100 on "+node+" was left by a killed create", w.MustUp(p).Said())
			})
		})
	}
}

func TestADestroyNamesTheGuestOfAKilledRunThatBeganAnInterruptedCreateAnew(t *testing.T) {
	for route, p := range map[string]program{"POST clone": one(debian), "POST lxc": {"vm": container(small)}} {
		t.Run(route, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.once(route, sim.Fault{Hang: true}, after(time.Second, w.Interrupt))
				require.Error(t, w.Up(p).Err())
				require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: w.id("vm"), Config: pairs("name", "stranger")}))
				w.killAt("POST start", p)

				result := w.Destroy()
				require.NoError(t, result.Err())
				assert.Regexp(t, `101 \(vm\) on pve1 was left unfinished by a killed run .* delete it by hand`, result.Said())
			})
		})
	}
}

func TestDestroyDeletesTheSeedOfAKilledUpdate(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian))
		w.killAt("POST upload", one(debian, cloudInit(props{"userData": "#cloud-config\npassword: hunter2\n"})))
		require.Len(t, w.seeds(), 1)
		w.destroy()
	})
}

func TestAVMThatAnInterruptedDestroyHasLeftWithoutDisksIsNoMatchForItsProgram(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(debian)
		w.up(p)
		w.once("DELETE {vmid}", sim.Fault{Refuse: true}, w.Interrupt)
		require.Error(t, w.Destroy().Err())
		require.Empty(t, w.tokens("vm"))

		assert.Contains(t, w.Refresh().Said(), "half destroyed")
		w.refused(p, "a destroy that was cut short has deleted scsi0", "pulumi destroy --target-dependents")
		w.destroy()
	})
}

func TestAVMThatAKilledDestroyHasOnlyStoppedIsStartedAgain(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(debian)
		w.up(p)
		w.killAt("POST stop", nil)
		require.Equal(t, "stopped", w.vm("vm").Status)

		require.NoError(t, w.Refresh().Err())
		w.up(p)
		assert.Equal(t, "running", w.vm("vm").Status)
		w.end(p)
	})
}

func TestAKilledShutdownGivesTheVMBackToHA(t *testing.T) {
	t.Run("put under HA by hand", func(t *testing.T) {
		simulate(t, sim.Options{}, func(w *world) {
			w.up(one(debian, props{"vmId": 200, "memory": "2G"}))
			w.byHand(http.MethodPost, "/cluster/ha/resources", "sid", "vm:200", "state", "started")
			time.Sleep(time.Minute)
			p := one(debian, props{"vmId": 200, "memory": "2G", "powerState": "stopped"})
			w.killAt("POST shutdown", p)
			require.Equal(t, "ignored", w.guest(200).HAState)
			w.MustUp(p)
			time.Sleep(time.Minute)
			assert.Equal(t, "stopped", w.guest(200).HAState)
		})
	})
	t.Run("in the move of a Disk", func(t *testing.T) {
		simulate(t, sim.Options{}, func(w *world) {
			underHA := props{"ha": props{"nodes": []any{"pve1", "pve2"}}}
			w.up(withDisks(program{}, "vm", 1, "cephpool", underHA))
			p := withDisks(program{}, "vm", 1, "nas1", underHA)
			w.killAt("POST shutdown", p)
			require.Equal(t, "ignored", w.vm("vm").HAState)
			w.MustUp(p)
			time.Sleep(time.Minute)
			assert.Equal(t, "started", w.vm("vm").HAState)
			assert.Equal(t, "running", w.vm("vm").Status)
		})
	})
}

func TestARunEndsWellThoughTheReplyToEveryWriteIsLost(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.cluster.Intercept(func(r sim.Request) sim.Fault {
			if r.Method == http.MethodGet {
				return sim.Fault{}
			}
			return sim.Fault{Status: 596, Apply: true}
		})
		p := one(debian, props{"vmId": 200}, disks(props{"scsi1": data(props{"storage": "nas1"})}))
		w.up(p)
		assert.NotContains(t, w.guest(200).Config, "unused0")
		assert.Equal(t, "running", w.guest(200).Status)
		w.end(p)
	})
}

func TestKeepingADiskTakesBackTheFreeThatADeleteHasLeftPending(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := program{"data": standalone()}
		w.up(p)
		content := w.content()
		// The first free fails on the storage's lock, and the run is killed before it tries again.
		require.NoError(t, w.cluster.SetFault(sim.FlakyFree, true))
		w.once("POST config", sim.Fault{Apply: true, Hang: true}, after(time.Second, w.Kill))
		require.Error(t, w.Destroy().Err())
		w.cluster.Intercept(nil)
		time.Sleep(booted)
		require.Contains(t, w.holder().Pending, "scsi0")

		require.NoError(t, w.Refresh().Err())
		w.up(p)
		assert.Equal(t, content, w.content())
		w.end(p)
	})
}

func TestAResumedCreateThatFailsDoesNotTakeAnothersDiskForItsOwn(t *testing.T) {
	for name, declared := range map[string]props{
		"a Disk":     disks(props{"sata1": props{"diskId": pt.Ref{Resource: "data", Output: "id"}}}),
		"a CD drive": {"cdroms": props{"sata1": props{}}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				inputs := props{"vmId": 200, "removedDisks": "delete"}
				p := program{"data": standalone()}
				w.up(p)
				p["vm"] = vm(debian, inputs)
				w.killAt("POST clone", p)
				w.setByHand(200, "sata1", "nas1:1")
				volume := w.guest(200).Volumes["sata1"].ID

				p["vm"] = vm(debian, inputs, declared)
				for range 2 {
					w.fails(w.Up(p), "this program did not add")
				}
				w.setByHand(200, "delete", "sata1")
				require.NoError(t, w.Refresh().Err())
				w.MustUp(p)
				assert.True(t, w.exists("pve1", volume))
			})
		})
	}
}

func TestACopyOfTheDiskThatAKilledCreateAttachedSurvivesARefreshAndADestroy(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(program{"data": standalone()})
		w.killAt("POST start", program{"data": standalone(), "vm": user("scsi1")})
		require.NoError(t, w.cluster.SetFault(sim.SilentAgent, true))
		neverReady := props{"waitFor": "agent", "waitTimeout": "5s"}
		require.Error(t, w.Up(program{"data": standalone(), "vm": vm(debian, neverReady)}).Err())
		w.byHand(http.MethodPost, w.path(w.id("vm"), "/status/stop"))
		w.setByHand(w.id("vm"), "scsi1", "cephpool:1")
		copied := w.vm("vm").Volumes["scsi1"]

		require.NoError(t, w.Refresh().Err())
		w.fails(w.DestroyTargets("vm"), "as after a restore. That was kept")
		assert.Equal(t, copied, w.vm("vm").Volumes["scsi1"])
	})
}

func TestTheRefusalOfAResumedCreateNamesTheVMThatStateLacks(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.killAt("POST start", program{"data": standalone(), "vm": user("scsi1")})
		p := program{"data": standalone(), "vm": vm(debian, disks(props{"scsi1": props{"storage": "nas1", "size": "2G"}}))}
		w.fails(w.Preview(p), "of VM 101 (vm) belongs to VMID 100", "or detach scsi1")
	})
}
