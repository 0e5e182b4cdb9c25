package proxmox_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// futureMachine is accepted by the server, and fails only the start.
var futureMachine = props{"machine": "pc-q35-99.0"}

const (
	machineRefused = "is too old to run machine type 'pc-q35-99.0'"
	takenBack      = "runs again without"
)

func TestChangesThatAVMWillNotStartWithAreTakenBack(t *testing.T) {
	for name, inputs := range map[string]props{"plain": {}, "under HA": {"ha": props{}}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{Version: "9.2"}, func(w *world) {
				w.up(one(debian, inputs, props{"memory": "4G", "sockets": 2}))
				before := w.vm("vm").Config
				bad := one(debian, inputs, futureMachine, props{"memory": "8G"})
				for range 2 {
					w.fails(w.Up(bad), machineRefused, takenBack, "machine, memory, sockets")
					assert.Equal(t, "running", w.vm("vm").Status)
					assert.Equal(t, before, w.vm("vm").Config)
					assert.Empty(t, w.vm("vm").Pending)
					assert.Equal(t, "running", w.Output("vm", "status"))
					assert.ElementsMatch(t, []string{"machine", "memory", "sockets"}, w.Preview(bad).Paths("vm"))
					time.Sleep(booted)
				}
				mended := one(debian, inputs, props{"memory": "8G"})
				w.up(mended)
				assert.Equal(t, "8192", w.vm("vm").Config["memory"])
				assert.NotContains(t, w.vm("vm").Config, "sockets")
				w.end(mended)
			})
		})
	}
}

func TestAStartThatFailsOnceKeepsItsChanges(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian))
		w.once("POST start", sim.Fault{FailTask: "timeout waiting on systemd"})
		p := one(debian, props{"cores": 4})
		assert.Contains(t, w.up(p).Said(), "timeout waiting on systemd")
		assert.Equal(t, "4", w.vm("vm").Config["cores"])
		w.end(p)
	})
}

func TestTakingBackLosesNoData(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, disks(props{"sata0": data(), "scsi1": data()})))
		require.NoError(t, w.cluster.Write(100, "sata0", "dropped"))
		require.NoError(t, w.cluster.Write(100, "scsi1", "moved"))
		before := w.vm("vm").Config
		changed := disks(props{"sata1": data(), "scsi1": props{"storage": "nas1", "size": "20G", "discard": true}})
		w.fails(w.Up(one(debian, changed, futureMachine)), takenBack)
		now := w.vm("vm").Config
		assert.Equal(t, before["sata0"], now["sata0"], "the dropped disk is back")
		assert.Regexp(t, `^nas1:.*size=20G`, now["scsi1"], "a move and a resize stay")
		assert.NotContains(t, now["scsi1"], "discard")
		assert.NotContains(t, now, "sata1")
		added := w.Output("vm", "keptVolumes.sata1")
		require.NotEmpty(t, added)

		time.Sleep(booted)
		w.up(one(debian, changed))
		assert.Equal(t, added, w.Output("vm", "volumes.sata1"))
		var contents []string
		for _, volume := range w.cluster.Volumes() {
			contents = append(contents, volume.Token)
		}
		assert.Subset(t, contents, []string{"dropped", "moved"})
		w.end(one(debian, changed))
	})
}

func TestSomebodyElsesPendingChangeIsNeverTakenBack(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, props{"cpuType": "kvm64"}))
		w.setByHand(100, "cores", "3", "cpu", "kvm64,hidden=1")
		w.fails(w.Up(one(debian, futureMachine, props{"cpuType": "host"})), takenBack)
		assert.Subset(t, w.vm("vm").Config, pairs("cores", "3", "cpu", "kvm64,hidden=1"))

		time.Sleep(booted)
		w.setByHand(100, "machine", "pc-q35-99.0")
		p := one(debian, props{"cpuType": "host"})
		w.fails(w.Up(p), machineRefused, "does not start without them either")
		assert.Equal(t, "pc-q35-99.0", w.vm("vm").Config["machine"])
		assert.Equal(t, "stopped", w.Output("vm", "status"))

		w.setByHand(100, "delete", "machine")
		w.up(p)
		assert.Equal(t, "running", w.vm("vm").Status)
		w.end(p)
	})
}

func TestTheRunAfterAKilledOneTakesBackItsChanges(t *testing.T) {
	for nth := range int32(3) {
		simulate(t, sim.Options{}, func(w *world) {
			w.up(one(debian, props{"memory": "4G"}))
			before := w.vm("vm").Config
			var starts atomic.Int32
			w.cluster.Intercept(func(r sim.Request) sim.Fault {
				kills := route(r) == "POST start" && starts.Add(1) == nth+1
				if kills {
					w.Kill()
				}
				return sim.Fault{Refuse: kills}
			})
			bad := one(debian, futureMachine, props{"memory": "8G"})
			w.fails(w.Up(bad))
			require.Equal(t, "stopped", w.vm("vm").Status)
			w.fails(w.Up(bad), machineRefused, takenBack)
			assert.Equal(t, before, w.vm("vm").Config)
			assert.Equal(t, "running", w.vm("vm").Status)
			w.destroy()
		})
	}
}

func TestAProgramThatIsMendedAfterAKillNeedsOneUp(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian))
		w.once("POST start", sim.Fault{Refuse: true}, w.Kill)
		w.fails(w.Up(one(debian, futureMachine, props{"memory": "8G"})))
		mended := one(debian, props{"memory": "8G"})
		w.up(mended)
		assert.Equal(t, "running", w.vm("vm").Status)
		assert.Equal(t, "8192", w.vm("vm").Config["memory"])
		assert.NotContains(t, w.vm("vm").Config, "machine")
		w.end(mended)
	})
}

func TestAnEditedMarkWritesNothingThatTheProgramDoesNotManage(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian))
		w.byHand(http.MethodPost, w.path(100, "/status/stop"))
		w.setByHand(100, "tags", "pulumi-restarting", "description", "pulumi-virt: restart fallback keyboard=de&machine=")
		w.fails(w.Up(one(debian, futureMachine)), takenBack)
		assert.NotContains(t, w.vm("vm").Config, "keyboard")
		w.destroy()
	})
}

func TestAChangeThatIsTakenBackStopsTheRoll(t *testing.T) {
	group := func(more ...props) program {
		member := vm(append(more, debian, props{"restartGroup": "web", "waitFor": "agent"})...)
		return program{"a": member, "b": member, "c": member}
	}
	simulate(t, sim.Options{}, func(w *world) {
		w.up(group())
		stop := w.unready(100, 101, 102)
		w.fails(w.Up(group(futureMachine)), takenBack, "goes no further")
		boots := 0
		for _, id := range []int{100, 101, 102} {
			assert.Equal(t, "running", w.guest(id).Status)
			boots += w.guest(id).Boots
		}
		assert.Equal(t, 4, boots)
		w.up(group(props{"cores": 3}))
		assert.Equal(t, 1, stop())
		w.end(group(props{"cores": 3}))
	})
}

func TestASwapOrDropOfAnExistingVolumeIsTakenBack(t *testing.T) {
	cold := props{"hotplug": []string{"network"}}
	lun, readOnly := props{"scsi1": props{"volume": firstLUN}}, props{"scsi1": props{"volume": secondLUN, "readOnly": true}}
	for name, c := range map[string]struct{ from, to props }{
		"for another":    {lun, readOnly},
		"of an own disk": {props{"scsi1": data()}, readOnly},
		"dropped":        {lun, props{}},
		"to a new slot":  {lun, props{"scsi2": props{"volume": firstLUN}}},
	} {
		t.Run(name, func(t *testing.T) {
			withVolumes(t, func(w *world) {
				w.up(one(debian, cold, disks(c.from)))
				before := w.vm("vm").Config
				w.fails(w.Up(one(debian, cold, disks(c.to), futureMachine)), takenBack)
				assert.Equal(t, before, w.vm("vm").Config)
				time.Sleep(booted)
				w.up(one(debian, cold, disks(c.to)))
				w.end(one(debian, cold, disks(c.to)))
			})
		})
	}
}

func TestASwapThatCannotBeTakenBackKeepsItsOptions(t *testing.T) {
	withVolumes(t, func(w *world) {
		cold := props{"hotplug": []string{"network"}, "removedDisks": "delete"}
		w.up(one(debian, cold, disks(props{"scsi1": data()})))
		w.fails(w.Up(one(debian, cold, futureMachine, disks(props{"scsi1": props{"volume": secondLUN, "readOnly": true}}))), takenBack)
		assert.Equal(t, secondLUN+",ro=1,size=2G", w.vm("vm").Config["scsi1"])
		w.destroy()
	})
}

func TestAVolumeThatAnotherVMIsToGetIsNotTakenBack(t *testing.T) {
	withVolumes(t, func(w *world) {
		has := vm(debian, attaching("sata1", firstLUN))
		w.up(program{"a": has, "b": vm(debian)})
		w.fails(w.Up(program{"a": vm(debian, futureMachine), "b": has}), takenBack)
		assert.NotContains(t, w.vm("a").Config, "sata1")
		assert.Equal(t, "running", w.vm("a").Status)
	})
}

func TestADroppedInputThatWaitedForARestartIsTakenBack(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, props{"sockets": 2}))
		w.up(one(debian, props{"restart": "never"}))
		w.cluster.Intercept(func(r sim.Request) (fault sim.Fault) {
			if route(r) == "POST start" && w.guest(100).Config["sockets"] == "" {
				fault.FailTask = "start failed: QEMU exited with code 1"
			}
			return fault
		})
		w.fails(w.Up(one(debian)), takenBack)
		assert.Equal(t, "running", w.vm("vm").Status)

		mended := one(debian, props{"sockets": 2})
		assert.Empty(t, routes(w.writes(func() { w.up(mended) })))
		w.end(mended)
	})
}

func TestADroppedInputIsStillAChangeOnceItIsTakenBack(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, props{"sockets": 2}))
		w.once("POST start", sim.Fault{Refuse: true}, w.Kill)
		w.fails(w.Up(one(debian, futureMachine)))
		w.fails(w.Up(one(debian, futureMachine)), takenBack)
		time.Sleep(booted)
		w.up(one(debian))
		assert.NotContains(t, w.vm("vm").Config, "sockets")
		w.end(one(debian))
	})
}

func TestABootVolumeIsTakenBackWithItsPlaceInTheBootOrder(t *testing.T) {
	for name, inputs := range map[string]props{"plain": {}, "under HA": {"ha": props{}}, "forced under HA": {"ha": props{}, "forceStop": true}} {
		t.Run(name, func(t *testing.T) {
			withVolumes(t, func(w *world) {
				w.up(one(blank, inputs, attaching("scsi0", firstLUN)))
				before := w.vm("vm").Config
				w.fails(w.Up(one(blank, inputs, futureMachine, attaching("scsi0", secondLUN))), takenBack)
				assert.Equal(t, before, w.vm("vm").Config)
				time.Sleep(booted)
				w.up(one(blank, inputs, attaching("scsi0", secondLUN)))
				assert.Equal(t, before["boot"], w.vm("vm").Config["boot"])
				w.destroy()
			})
		})
	}
}

func TestADiskThatHasTakenAnOwnDisksSlotStaysThere(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		with := func(disk props, more ...props) program {
			return program{"data": standalone(), "vm": vm(append(more, debian, disks(props{"sata1": disk}))...)}
		}
		w.up(with(data()))
		disk := props{"diskId": outputOf("data", "id"), "serial": "data"}
		w.fails(w.Up(with(disk, futureMachine)), takenBack)
		assert.Regexp(t, "^"+w.volume("data")+".*serial=data", w.vm("vm").Config["sata1"])
		time.Sleep(booted)
		w.up(with(disk))
		w.end(with(disk))
	})
}

func TestAKillAtAnyWriteOfATakenBackSwapLosesNothing(t *testing.T) {
	for name, from := range map[string]props{"own": data(), "existing": {"volume": firstLUN}} {
		for nth, killed := int32(1), true; killed; nth++ {
			t.Run(fmt.Sprint(name, " ", nth), func(t *testing.T) {
				killed = false
				withVolumes(t, func(w *world) {
					w.up(one(debian, disks(props{"sata1": from})))
					former := w.Output("vm", "volumes.sata1").(string)
					var writes atomic.Int32
					w.cluster.Intercept(func(r sim.Request) sim.Fault {
						kills := r.Method != http.MethodGet && writes.Add(1) == nth
						if kills {
							time.AfterFunc(time.Second, w.Kill)
						}
						return sim.Fault{Apply: kills, Hang: kills}
					})
					w.fails(w.Up(one(debian, futureMachine, attaching("sata1", secondLUN))))
					killed = writes.Load() >= nth
					w.cluster.Intercept(nil)
					time.Sleep(time.Minute)

					mended := one(debian, props{"machine": "pc"}, attaching("sata1", secondLUN))
					w.up(mended)
					assert.Equal(t, "running", w.vm("vm").Status)
					assert.Contains(t, w.vm("vm").Config["sata1"], secondLUN)
					assert.True(t, w.exists("pve1", former))
					w.end(mended)
				})
			})
		}
	}
}

func TestADestroyFollowsACtrlCThatCameAsASwapWasTakenBack(t *testing.T) {
	withVolumes(t, func(w *world) {
		w.up(one(debian, disks(props{"sata1": data()})))
		former := w.Output("vm", "volumes.sata1").(string)
		var takingBack atomic.Bool
		w.cluster.Intercept(func(r sim.Request) sim.Fault {
			if takingBack.Swap(strings.HasPrefix(r.Params.Get("sata1"), former)) {
				w.Interrupt()
			}
			return sim.Fault{}
		})
		w.fails(w.Up(one(debian, futureMachine, attaching("sata1", sharedOrphan))), "could not take back")
		w.cluster.Intercept(nil)
		time.Sleep(time.Minute)
		require.Equal(t, former, w.vm("vm").Volumes["sata1"].ID)

		require.NoError(t, w.Destroy().Err())
		assert.False(t, w.exists("pve1", former))
		assert.True(t, w.exists("pve1", sharedOrphan))
	})
}

func TestAFailedStartWithNothingToTakeBackSaysWhatToDo(t *testing.T) {
	for name, p := range map[string]program{"VM": one(debian), "container": {"vm": container(small)}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.once("POST start", sim.Fault{FailTask: "hookscript error"})
				w.fails(w.Up(p), "hookscript error. Mend that, and run `pulumi up` again")
				w.up(p)
				assert.Equal(t, "running", w.vm("vm").Status)
				w.end(p)
			})
		})
	}
}
