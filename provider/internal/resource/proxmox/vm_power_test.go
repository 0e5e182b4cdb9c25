package proxmox_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestAChangeThatStaysPendingRestartsOnceAndNothingElseDoes(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, props{"memory": "4G"}))
		cold := props{"memory": "8G", "cores": 4}
		assert.Contains(t, w.up(one(debian, cold)).Said(), "restart, for: cores, memory")
		assert.Subset(t, w.vm("vm").Config, pairs("memory", "8192", "cores", "4"))
		p := one(debian, cold, props{"description": "live", "nics": props{"net0": props{"vlan": 5}}, "cloudInit": props{"user": "x"}})
		assert.NotContains(t, w.up(p).Said(), "restart")
		assert.Equal(t, 2, w.vm("vm").Boots)
		w.end(p)
	})
}

func TestWithRestartNeverChangesWaitUntilAllowedOrTakenBack(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		never := props{"restart": "never"}
		w.up(one(debian, never))
		w.up(one(debian, never, props{"sockets": 2, "memory": "8G"}))
		assert.Equal(t, []any{"memory", "sockets"}, w.Output("vm", "pendingChanges"))
		w.up(one(debian, never, props{"sockets": 1, "memory": "8G"}))
		assert.Equal(t, []any{"memory"}, w.Output("vm", "pendingChanges"))
		assert.Equal(t, 1, w.vm("vm").Boots)

		p := one(debian, props{"memory": "8G"})
		assert.Contains(t, w.up(p).Said(), "restart, for: memory")
		assert.Empty(t, w.Output("vm", "pendingChanges"))
		assert.Equal(t, 2, w.vm("vm").Boots)
		w.end(p)
	})
}

func TestSomebodyElsesPendingChangeCausesNoRestart(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, props{"cores": 3}))
		w.setByHand(100, "memory", "9000", "cores", "8")
		p := one(debian, props{"cores": 3, "description": "new"})
		w.up(p)
		assert.Equal(t, 1, w.vm("vm").Boots)
		assert.Equal(t, pairs("memory", "9000", "cores", "8"), w.vm("vm").Pending)
		assert.Equal(t, []any{"cores", "memory"}, w.Output("vm", "pendingChanges"))
		w.end(p)
	})
}

func TestAnUpdatePullsThePlugOnlyWithForceStop(t *testing.T) {
	for name, inputs := range map[string]props{"plain": {}, "under HA": {"ha": props{}}} {
		for change, inputs2 := range map[string]props{"restart": {"cores": 4}, "stop": {"powerState": "stopped"}} {
			t.Run(name+" "+change, func(t *testing.T) {
				simulate(t, sim.Options{}, func(w *world) {
					w.up(one(debian, inputs))
					require.NoError(t, w.cluster.SetGuest(100, deaf))
					pid := w.vm("vm").PID
					w.fails(w.Up(one(debian, inputs, inputs2)), "did not shut down within 1m0s and is still running", "forceStop: true")
					time.Sleep(5 * time.Minute)
					assert.Equal(t, pid, w.vm("vm").PID)
					assert.NotContains(t, w.vm("vm").Config, "tags")
					assert.Equal(t, "running", w.Output("vm", "status"))

					p := one(debian, inputs, inputs2, props{"forceStop": true})
					w.up(p)
					assert.NotEqual(t, pid, w.vm("vm").PID)
					assert.Empty(t, w.vm("vm").Pending)
					assert.Equal(t, map[string]string{"restart": "running", "stop": "stopped"}[change], w.vm("vm").Status)
					w.end(p)
				})
			})
		}
	}
}

func TestPowerIsManagedOnlyIfDeclared(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian))
		w.byHand(http.MethodPost, w.path(100, "/status/stop"))
		w.up(one(debian, props{"cores": 4}))
		assert.Equal(t, "stopped", w.Output("vm", "status"))

		p := one(debian, props{"cores": 4, "powerState": "running"})
		for _, action := range [][]string{{"stop"}, {"suspend"}, {"suspend", "todisk", "1"}} {
			w.up(p)
			assert.Equal(t, "running", w.vm("vm").Status)
			w.byHand(http.MethodPost, w.path(100, "/status/"+action[0]), action[1:]...)
			assert.Equal(t, []string{"powerState"}, w.Refresh().Paths("vm"))
		}
		w.up(p)
		boots := w.vm("vm").Boots
		p = one(debian, props{"cores": 8, "powerState": "stopped"})
		assert.NotContains(t, w.up(p).Said(), "restart")
		assert.Equal(t, boots, w.vm("vm").Boots)
		assert.Equal(t, "8", w.vm("vm").Config["cores"])
		w.end(p)
	})
}

func TestAVMThatAKilledRestartLeftDownIsStartedByTheNextUp(t *testing.T) {
	for _, refresh := range []bool{false, true} {
		simulate(t, sim.Options{}, func(w *world) {
			w.up(one(debian))
			p := one(debian, props{"cores": 4})
			w.once("POST start", sim.Fault{Refuse: true}, w.Kill)
			w.fails(w.Up(p))
			require.Equal(t, "stopped", w.vm("vm").Status)
			if refresh {
				require.NoError(t, w.Refresh().Err())
			}
			w.up(p)
			assert.Equal(t, "running", w.vm("vm").Status)
			assert.NotContains(t, w.vm("vm").Config, "tags")
			w.end(p)
		})
	}
}

func TestAGuestThatKeepsADiskGetsARestartInstead(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, disks(props{"scsi1": data()})))
		require.NoError(t, w.cluster.SetGuest(100, sim.Guest{RefusesUnplug: true}))
		assert.Contains(t, w.up(one(debian)).Said(), "could not take a change while running")
		assert.Equal(t, 2, w.vm("vm").Boots)
		assert.Contains(t, w.Output("vm", "keptVolumes"), "scsi1")
		w.end(one(debian))
	})
}

// unready counts, until stop is called, the most VMs that were down or booting at once.
func (w *world) unready(ids ...int) (stop func() int) {
	quit, most := make(chan struct{}), make(chan int)
	go func() {
		worst, upSince, pids := 0, map[int]time.Time{}, map[int]int{}
		for _, id := range ids {
			pids[id] = w.guest(id).PID
		}
		for {
			n := 0
			for _, id := range ids {
				if vm := w.guest(id); vm.PID != pids[id] || vm.Status != "running" {
					pids[id], upSince[id] = vm.PID, time.Now()
				}
				if time.Since(upSince[id]) < 6*time.Second {
					n++
				}
			}
			worst = max(worst, n)
			select {
			case <-quit:
				most <- worst
				return
			case <-time.After(200 * time.Millisecond):
			}
		}
	}()
	return func() int {
		close(quit)
		return <-most
	}
}

var etcd = props{"restartGroup": "etcd", "waitFor": "agent", "waitTimeout": "1m"}

func TestARestartGroupRollsOneMemberAtATime(t *testing.T) {
	for group, want := range map[any]int{"etcd": 1, nil: 3} {
		simulate(t, sim.Options{}, func(w *world) {
			w.up(fleet(3, debian, etcd, props{"restartGroup": group}))
			stop := w.unready(100, 101, 102)
			p := fleet(3, debian, etcd, props{"restartGroup": group, "memory": "8G"})
			w.up(p)
			assert.Equal(t, want, stop())
			w.end(p)
		})
	}
}

func TestAFailureStopsTheRollAlsoOnARerun(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		ids := []int{100, 101, 102}
		w.up(fleet(3, debian, etcd))
		restarted := func() (n int) {
			for _, id := range ids {
				n += w.guest(id).Boots - 1
			}
			return n
		}
		behave := func(guest sim.Guest) {
			for _, id := range ids {
				require.NoError(t, w.cluster.SetGuest(id, guest))
			}
		}
		behave(sim.Guest{NoAgent: true})
		p := fleet(3, debian, etcd, props{"memory": "8G"})
		for range 2 {
			w.fails(w.Up(p), "to be ready", `restart group "etcd" goes no further`)
			assert.Equal(t, 1, restarted())
		}
		behave(sim.Guest{})
		stop := w.unready(ids...)
		w.up(p)
		assert.Equal(t, 1, stop())
		assert.Equal(t, 3, restarted())
		w.end(p)
	})
}

func TestTimeInAGroupsQueueDoesNotCountAgainstTheDefaultDeadline(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		slow := props{"restartGroup": "slow", "shutdownTimeout": "20m"}
		w.up(fleet(3, debian, slow))
		for id := 100; id < 103; id++ {
			require.NoError(t, w.cluster.SetGuest(id, sim.Guest{Shutdown: 16 * time.Minute}))
		}
		p := fleet(3, debian, slow, props{"cores": 4})
		assert.Greater(t, timed(func() { w.MustUp(p) }), 45*time.Minute)
		w.end(p)
	})
}

func TestCtrlCInARestartSaysThatTheVMMayStayDown(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian))
		p := one(debian, props{"cores": 4})
		w.once("POST shutdown", sim.Fault{}, after(100*time.Millisecond, w.Interrupt))
		result := w.Up(p)
		time.Sleep(time.Minute)
		require.Equal(t, "stopped", w.vm("vm").Status)
		assert.Contains(t, result.Said(), "may be left stopped, until the next `pulumi up` starts it")
		w.up(p)
		assert.Equal(t, "running", w.vm("vm").Status)
		w.end(p)
	})
}

func TestAVMIsNotTakenDownWhileAMissingISOWouldStopItsStart(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		const iso = "nas1:iso/installer.iso"
		require.NoError(t, w.cluster.AddVolume(sim.VolumeSpec{ID: iso}))
		w.up(one(debian, props{"cdroms": props{"sata0": props{}}}))
		w.setByHand(100, "sata0", iso+",media=cdrom")
		w.byHand(http.MethodDelete, "/nodes/pve1/storage/nas1/content/"+iso)
		p := one(debian, props{"cdroms": props{"sata0": props{}}, "cores": 4})
		assert.Contains(t, w.Preview(p).Said(), iso+" is not on node pve1")
		assert.Empty(t, routes(w.writes(func() { w.fails(w.Up(p), "sata0", iso+" is not on node pve1") })))
		p = one(debian, props{"cdroms": props{"sata0": props{"iso": "none"}}, "cores": 4})
		w.up(p)
		w.end(p)
	})
}

func TestHATakesAVMBackAfterAKilledShutdown(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, props{"ha": props{}}))
		p := one(debian, props{"ha": props{}, "powerState": "stopped"})
		w.once("POST shutdown", sim.Fault{}, w.Kill)
		require.Error(t, w.Up(p).Err())
		require.Equal(t, "ignored", w.vm("vm").HAState)
		w.up(p)
		assert.Equal(t, "stopped", w.vm("vm").HAState)
		w.end(p)
	})
}
