package opennebula_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

// withDisk adds the Disk "data" to a program, attached to its VM "web" as vdb.
func withDisk(p program, pairs ...any) program {
	vm := p["web"]
	disks, _ := vm.Inputs["disks"].(props)
	vm.Inputs = with(vm.Inputs, "disks", with(disks, "vdb", props{"diskId": ref{Resource: "data", Output: "id"}}))
	return program{"web": vm, "data": dataDisk(pairs...)["data"]}
}

func dataDisk(pairs ...any) program {
	return program{"data": {Type: diskType, Inputs: with(props{"datastore": "default", "size": "1G"}, pairs...)}}
}

func TestDestroyWorksFromEveryStateAndKeepsADisksData(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	for _, version := range []string{"5.12", "7.4"} {
		cloud, err := sim.New(sim.Options{Version: version})
		require.NoError(t, err)
		for _, state := range cloud.States() {
			t.Run(version+" "+state, func(t *testing.T) {
				simulate(t, sim.Options{Version: version}, func(t *testing.T, w *world) {
					w.actAsAlice()
					p := withDisk(web())
					p["plain"] = web()["web"]
					require.NoError(t, w.Up(p).Err())
					require.NoError(t, w.cloud.WriteDisk(w.vm("web").ID, "vdb", "precious"))
					for _, name := range []string{"web", "plain"} {
						require.NoError(t, w.cloud.SetState(w.vm(name).ID, state))
					}
					require.NoError(t, w.Up(dataDisk()).Err())
					assert.Empty(t, w.cloud.Inventory().VMs)
					assert.Equal(t, []string{"READY", "precious"}, []string{w.image("data").State, w.image("data").Content})
				})
			})
		}
	}
}

// lagOfDestroy returns how long after the VM was DONE the destroy returned, and how long it took.
func lagOfDestroy(w *world) (lag, took time.Duration) {
	id, start := w.vm("web").ID, time.Now()
	require.NoError(w.t, w.Destroy().Err())
	vm, _ := w.cloud.VM(id)
	require.Equal(w.t, "DONE", vm.State)
	return time.Since(vm.Since), time.Since(start)
}

func TestOneDestroyOutlastsEveryFault(t *testing.T) {
	for _, version := range []string{"5.12", "7.4"} {
		for _, faults := range [][]string{{"slow-terminate"}, {"failed-terminate"}, {"epilog-failure"}, sim.FaultNames()} {
			t.Run(fmt.Sprint(version, faults), func(t *testing.T) {
				simulate(t, sim.Options{Version: version, Faults: faults, Speed: 1}, func(t *testing.T, w *world) {
					w.actAsAlice()
					w.MustUp(web())
					lag, took := lagOfDestroy(w)
					assert.Less(t, lag, time.Second)
					assert.Less(t, took, 45*time.Second)
				})
			})
		}
	}
}

func TestDestroyAsksTheGuestOnlyIfDataOutlivesItAndThenPullsThePlug(t *testing.T) {
	for name, c := range map[string]struct {
		p    program
		asks bool
	}{
		"nothing outlives": {web(), false},
		"a Disk outlives":  {withDisk(web()), true},
		"mode stop":        {withDisk(web("destroyMode", "stop")), false},
		"mode shutdown":    {web("destroyMode", "shutdown"), true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{Speed: 1}, func(t *testing.T, w *world) {
				w.cloud.SetGuest("*", sim.Guest{IgnoresACPI: true})
				w.MustUp(c.p)
				_, took := lagOfDestroy(w)
				assert.Equal(t, c.asks, took > time.Minute)
				assert.Less(t, took, 100*time.Second)
			})
		})
	}
}

func TestDestroyThatCannotFinishSaysWhyAndTheNextOneCarriesOn(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.MustUp(web())
		for range 3 {
			w.cloud.FailNext(sim.StepCancel, "host is unreachable")
		}
		require.ErrorContains(t, w.Destroy().Err(), "host is unreachable")
		assert.Equal(t, []string{"web"}, w.Names())
	})
}

func unsharedCloud() sim.Options {
	spec := cloudSpec()
	for i := range spec.Datastores {
		spec.Datastores[i].Driver = "ssh"
	}
	return sim.Options{Spec: spec}
}

func TestDestroyNeverSkipsTheCopyBackOfADisk(t *testing.T) {
	simulate(t, unsharedCloud(), func(t *testing.T, w *world) {
		w.MustUp(withDisk(web()))
		require.NoError(t, w.cloud.WriteDisk(w.vm("web").ID, "vdb", "precious"))
		w.cloud.FailNext(sim.StepEpilog, "disk full")
		w.cloud.FailNext(sim.StepEpilog, "disk still full")
		err := w.Up(dataDisk()).Err()
		require.ErrorContains(t, err, "disk still full")
		require.ErrorContains(t, err, "only on its host")

		w.settle(dataDisk())
		assert.Equal(t, []string{"READY", "precious"}, []string{w.image("data").State, w.image("data").Content})
	})
}

func TestDestroyKeepsAVMThatCannotGiveItsDiskBackForWantOfAHost(t *testing.T) {
	simulate(t, unsharedCloud(), func(t *testing.T, w *world) {
		w.actAsAlice()
		w.MustUp(withDisk(web()))
		id := w.vm("web").ID
		require.NoError(t, w.cloud.WriteDisk(id, "vdb", "precious"))
		w.byHand("vm.action", "undeploy", id)
		w.byHand("vm.update", id, `SCHED_REQUIREMENTS="ID < 0"`, 1)
		w.byHand("vm.action", "resume", id)
		err := w.Up(dataDisk()).Err()
		require.ErrorContains(t, err, "Cannot dispatch VM")
		require.ErrorContains(t, err, "To give that data up")

		w.byHand("vm.action", "hold", id)
		w.byHand("vm.update", id, `SCHED_REQUIREMENTS="ID > -1"`, 1)
		w.settle(dataDisk())
		assert.Equal(t, []string{"READY", "precious"}, []string{w.image("data").State, w.image("data").Content})
	})
}

func TestAVMThatIsGoneIsForgotten(t *testing.T) {
	for _, purged := range []bool{false, true} {
		simulate(t, sim.Options{}, func(t *testing.T, w *world) {
			p := program{"web": web()["web"], "other": web()["web"]}
			w.MustUp(p)
			for name := range p {
				id := w.vm(name).ID
				w.byHand("vm.action", "terminate-hard", id)
				if purged {
					require.NoError(t, w.cloud.Purge(id))
				}
			}
			require.ErrorContains(t, w.Up(web("memory", "2G")).Err(), "pulumi refresh")
			require.NoError(t, w.Up(web()).Err())
			assert.Equal(t, map[string]string{"web": "delete"}, w.Refresh().Ops)
		})
	}
}

func TestAnotherCloudIsNeverTouchedNorTakenForAbsence(t *testing.T) {
	for _, crowded := range []bool{false, true} {
		simulate(t, sim.Options{}, func(t *testing.T, w *world) {
			p := withDisk(web())
			w.MustUp(p)
			other := newWorld(t, sim.Options{})
			if crowded {
				other.MustUp(p)
			}
			home, password := w.Host.Transport, w.env["OPENNEBULA_PASSWORD"]
			w.Host.Transport, w.env["OPENNEBULA_PASSWORD"] = other.cloud.Transport(), other.env["OPENNEBULA_PASSWORD"]
			assert.Empty(t, other.writesDuring(func() {
				refresh := w.Refresh()
				for _, err := range []error{refresh.Errors["web"], refresh.Errors["data"], w.Destroy().Err(), w.Up(withDisk(web("memory", "2G"))).Err()} {
					assert.ErrorContains(t, err, "is not the cluster")
				}
			}))
			w.Host.Transport, w.env["OPENNEBULA_PASSWORD"] = home, password
			w.RequireSettled(p)
		})
	}
}

func TestCouldNotAskIsNeverGone(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.MustUp(withDisk(web()))
		for _, fault := range []sim.Fault{{Refuse: true}, {Status: 503}, {Hang: true, Apply: true}, {NoLeader: true}} {
			w.cloud.Intercept(func(sim.Request) sim.Fault { return fault })
			assert.Len(t, w.Refresh().Errors, 2)
			require.Error(t, w.Destroy().Err())
		}
		w.cloud.Intercept(nil)

		user, password := w.cloud.Credentials()
		w.actAsAlice()
		assert.Len(t, w.Refresh().Errors, 2)
		w.env["OPENNEBULA_PASSWORD"] = "not-her-password"
		err := w.Refresh().Err()
		require.ErrorContains(t, err, "Check the password")
		assert.NotContains(t, err.Error(), "not-her-password")
		assert.Equal(t, []string{"data", "web"}, w.Names())
		w.env["OPENNEBULA_USERNAME"], w.env["OPENNEBULA_PASSWORD"] = user, password
	})
}

// BenchmarkLag reports, in real time against the simulator at its own speed, how
// long after the cloud had got there a create and a destroy returned.
func BenchmarkLag(b *testing.B) {
	var create, destroy time.Duration
	for b.Loop() {
		w := newWorld(b, sim.Options{Speed: 1})
		require.NoError(b, w.Up(web()).Err())
		create = max(create, time.Since(w.vm("web").Since))
		lag, _ := lagOfDestroy(w)
		destroy = max(destroy, lag)
	}
	b.ReportMetric(create.Seconds(), "s-create-lag")
	b.ReportMetric(destroy.Seconds(), "s-destroy-lag")
}
