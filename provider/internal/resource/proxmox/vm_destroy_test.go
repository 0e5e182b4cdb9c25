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

var deaf = sim.Guest{IgnoresACPI: true, NoAgent: true}

func TestDestroyStopsAtOnceUnlessToldToAskTheGuest(t *testing.T) {
	for mode, want := range map[string]string{"auto": "POST stop", "stop": "POST stop", "shutdown": "POST shutdown"} {
		t.Run(mode, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.up(one(debian, props{"destroyMode": mode}))
				const mark, free = "PUT config", "POST config"
				assert.Equal(t, []string{mark, want, free, "DELETE {vmid}"}, routes(w.writes(func() { w.destroy() })))
			})
		})
	}
}

func TestAGuestThatIgnoresTheShutdownIsStoppedAfterItsTimeout(t *testing.T) {
	for _, version := range []string{"8.2", "9.1"} {
		t.Run(version, func(t *testing.T) {
			simulate(t, sim.Options{Version: version}, func(w *world) {
				w.up(one(debian, props{"destroyMode": "shutdown", "shutdownTimeout": "30s"}))
				require.NoError(t, w.cluster.SetGuest(w.id("vm"), deaf))
				var result pt.Result
				assert.InDelta(t, 36, timed(func() { result = w.destroy() }).Seconds(), 6)
				assert.Contains(t, result.Said(), "did not shut down within 30s")
			})
		})
	}
}

func TestDestroyDoesNotQueueBehindSomebodysShutdownOrReboot(t *testing.T) {
	for _, action := range []string{"shutdown", "reboot"} {
		for _, when := range []string{"before", "during"} {
			t.Run(action+" "+when, func(t *testing.T) {
				simulate(t, sim.Options{Version: "8.2", Faults: []string{sim.SilentAgent}}, func(w *world) {
					w.up(one(debian))
					block := func() {
						_, err := w.cluster.Submit(http.MethodPost, w.path(100, "/status/"+action), nil)
						assert.NoError(t, err)
						time.Sleep(time.Second)
					}
					if when == "before" {
						block()
					} else {
						w.once("POST stop", sim.Fault{}, block)
					}
					assert.Less(t, timed(func() { w.destroy() }), 20*time.Second)
				})
			})
		}
	}
}

func TestDestroyInTheGapOfARebootStillEnds(t *testing.T) {
	simulate(t, sim.Options{Faults: []string{sim.SlowRestart}}, func(w *world) {
		for gap := time.Duration(0); gap < 8*time.Second; gap += 700 * time.Millisecond {
			w.up(one(debian))
			w.byHand(http.MethodPost, w.path(100, "/status/reboot"))
			time.Sleep(gap)
			require.NoError(t, w.Destroy().Err())
			time.Sleep(time.Minute)
			require.Equal(t, w.found, w.cluster.Inventory())
		}
	})
}

func TestDestroyWorksFromEveryState(t *testing.T) {
	call := func(below string, parameters ...string) func(*world) {
		return func(w *world) { w.byHand(http.MethodPost, w.path(100, below), parameters...) }
	}
	for name, stage := range map[string]func(*world){
		"stopped":         call("/status/stop"),
		"paused":          call("/status/suspend"),
		"hibernated":      call("/status/suspend", "todisk", "1"),
		"with a snapshot": call("/snapshot", "snapname", "before", "vmstate", "1"),
		"pending changes": call("/config", "sata0", "nas1:1", "cores", "8", "delete", "ide0"),
		"migrated":        call("/migrate", "target", "pve2", "online", "1"),
		"disk only in a snapshot": func(w *world) {
			call("/config", "scsi1", "cephpool:1")(w)
			call("/snapshot", "snapname", "before")(w)
			call("/config", "delete", "scsi1")(w)
		},
		"under HA by hand": func(w *world) { w.byHand(http.MethodPost, "/cluster/ha/resources", "sid", "vm:100") },
		"in the HA error state": func(w *world) {
			w.byHand(http.MethodPost, "/cluster/ha/resources", "sid", "vm:100")
			time.Sleep(time.Minute)
			require.NoError(w.t, w.cluster.SetHAError(100))
		},
		"being backed up": func(w *world) { require.NoError(w.t, w.cluster.HoldLock(100, "backup", 3*time.Minute)) },
		"migrating": func(w *world) {
			_, err := w.cluster.Submit(http.MethodPost, w.path(100, "/migrate"), pairs("target", "pve3", "online", "1"))
			require.NoError(w.t, err)
		},
	} {
		for _, mode := range []string{"auto", "shutdown"} {
			t.Run(name+" "+mode, func(t *testing.T) {
				simulate(t, sim.Options{}, func(w *world) {
					w.up(one(debian, props{"destroyMode": mode}))
					stage(w)
					assert.NotContains(t, routes(w.writes(func() { w.destroy() })), "DELETE {upid}", "nothing but a shutdown is ever aborted")
				})
			})
		}
	}
}

func TestDestroyTouchesOnlyTheStoragesThatTheVMUses(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian))
		require.NoError(t, w.cluster.SetStorage("", "local-lvm", sim.StorageState{Inactive: true}))
		require.NoError(t, w.cluster.SetStorage("", "nas1", sim.StorageState{Stalled: true}))
		assert.Less(t, timed(func() { w.destroy() }), 5*time.Second)
	})
}

func TestAStalledDestroyTaskIsStoppedAndRepeated(t *testing.T) {
	simulate(t, sim.Options{Version: "8.2", Faults: []string{sim.StalledDestroy}}, func(w *world) {
		w.up(one(debian))
		var result pt.Result
		assert.InDelta(t, 45, timed(func() { result = w.destroy() }).Seconds(), 15)
		assert.Contains(t, result.Said(), "task qmdestroy 100 on pve1 stalled")
	})
}

func TestParallelDestroysUnderAFlakyStorageLockLeaveNoVolume(t *testing.T) {
	simulate(t, sim.Options{Faults: []string{sim.FlakyFree}}, func(w *world) {
		for range 2 {
			w.up(fleet(6, props{"clone": props{"vmId": 9000}}))
			w.destroy()
		}
	})
}

func TestAVolumeThatCannotBeFreedIsNamedAndTheNextRunCarriesOn(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, props{"disks": props{"scsi1": props{"storage": "nas1", "size": "1G"}}}))
		require.NoError(t, w.cluster.SetStorage("", "nas1", sim.StorageState{Inactive: true}))
		w.fails(w.Destroy(), "nas1:100/vm-100-disk-0.raw", "Run the command again")
		w.guest(100)
		require.NoError(t, w.cluster.SetStorage("", "nas1", sim.StorageState{}))
		w.destroy()
	})
}

func TestADestroyNeverFreesAVolumeOfTheVMThatInheritsItsVMID(t *testing.T) {
	for name, stage := range map[string]func(*world){
		"plain":           func(*world) {},
		"with a snapshot": func(w *world) { w.byHand(http.MethodPost, w.path(100, "/snapshot"), "snapname", "before") },
		"reply lost":      func(w *world) { w.once("DELETE {vmid}", sim.Fault{LoseReply: true}) },
		"no reply":        func(w *world) { w.once("DELETE {vmid}", sim.Fault{Hang: true, Apply: true}) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.up(one(debian))
				stage(w)
				other, p, inherited := w.stack("other", w.cluster.Token()), one(debian, props{"vmId": 100}), make(chan error)
				go func() {
					for _, exists := w.cluster.VM(100); exists; _, exists = w.cluster.VM(100) {
						time.Sleep(time.Millisecond)
					}
					inherited <- other.Up(p).Err()
				}()
				assert.NoError(t, w.Destroy().Err())
				require.NoError(t, <-inherited)
				assert.Len(t, w.guest(100).Volumes, 2)
				assert.Equal(t, "running", w.guest(100).Status)
				other.RequireSettled(p)
				require.NoError(t, other.Destroy().Err())
				w.destroy()
			})
		})
	}
}

func (w *world) destroyByHand(vmid int) {
	w.byHand(http.MethodPost, w.path(vmid, "/status/stop"))
	w.byHand(http.MethodDelete, w.path(vmid, ""), "purge", "1")
}

func TestAVMDeletedByHandIsDroppedMadeAgainOrDestroyed(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := one(debian)
		w.up(p)
		w.destroyByHand(100)
		w.fails(w.Up(one(debian, props{"cores": 3})), "no longer exists", "pulumi up --refresh")
		assert.Equal(t, map[string]string{"vm": "delete"}, w.Refresh().Ops)
		w.up(p)
		w.destroyByHand(w.id("vm"))
		assert.Empty(t, w.writes(func() { w.destroy() }))
	})
}

func TestVolumesThatADestroyByHandLeftAreFreedUnderTheirOwnVMID(t *testing.T) {
	simulate(t, sim.Options{Faults: []string{sim.FlakyFree}}, func(w *world) {
		w.up(one(debian))
		w.destroyByHand(100)
		require.Len(t, w.cluster.Volumes(), len(w.found.Volumes)+2)
		writes := routes(w.writes(func() { w.destroy() }))
		assert.Equal(t, "POST qemu", writes[0])
		assert.Equal(t, "DELETE {vmid}", writes[len(writes)-1])
	})
}

func TestAStrangerInOurVMIDIsNeverTouched(t *testing.T) {
	for _, command := range []string{"refresh", "destroy", "up"} {
		t.Run(command, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.up(one(debian))
				w.destroyByHand(100)
				w.byHand(http.MethodPost, w.path(9000, "/clone"), "newid", "100", "name", "vm", "full", "1")
				assert.Empty(t, w.writes(func() {
					if command == "up" {
						w.fails(w.Up(one(debian, props{"cores": 3})), "another guest")
						return
					}
					result := map[string]func() pt.Result{"refresh": w.Refresh, "destroy": w.Destroy}[command]()
					require.NoError(t, result.Err())
					assert.Contains(t, result.Said(), "its VMID now belongs to another guest")
					assert.Empty(t, w.Names())
				}))
			})
		})
	}
}

func TestAVMIsStillOursByItsMACAfterItsUUIDChanged(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian))
		w.setByHand(100, "smbios1", "uuid=11111111-2222-3333-4444-555555555555")
		w.byHand(http.MethodPost, w.path(100, "/status/stop"))
		w.end(one(debian))
	})
}

func TestAVMWithNothingToCompareIsNotTouchedUntilTrusted(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(props{"powerState": "stopped"}))
		w.setByHand(100, "delete", "smbios1")
		assert.Empty(t, w.writes(func() { w.fails(w.Destroy(), "no SMBIOS UUID or MAC", "VIRT_TRUST_IDENTITY=true") }))
		w.setEnv("VIRT_TRUST_IDENTITY", "true")
		w.destroy()
	})
}

func (w *world) setEnv(name, value string) {
	getenv := w.Host.Getenv
	w.Host.Getenv = func(asked string) string {
		if asked == name {
			return value
		}
		return getenv(asked)
	}
}

func TestAnotherClusterIsNeverTakenAsProofOfAbsence(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian))
		home, elsewhere := w.Host, newWorld(t, sim.Options{})
		defer elsewhere.cluster.Close()
		w.Host = elsewhere.Host
		for _, result := range []pt.Result{w.Refresh(), w.Destroy(), w.Up(one(debian, props{"cores": 3}))} {
			w.fails(result, "is not the cluster that this resource is on", "VIRT_TRUST_IDENTITY")
		}
		w.Host = home
		w.end(one(debian))
	})
}

func TestAVMThatCannotBeAskedAboutStaysInState(t *testing.T) {
	for name, c := range map[string]struct {
		stage func(*world)
		want  string
	}{
		"node down": {func(w *world) { require.NoError(w.t, w.cluster.SetNodeDown("pve2", true)) }, "could not reach node pve2"},
		"hidden": {func(w *world) {
			w.setEnv("PROXMOX_VE_API_TOKEN", w.token(sim.Grant{Path: "/", Role: "Administrator"}, sim.Grant{Path: "/vms/200", Role: "NoAccess"}))
		}, "VM.Audit"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				p := program{"healthy": vm(debian), "far": vm(debian, props{"node": "pve2", "vmId": 200})}
				w.up(p)
				c.stage(w)
				for _, result := range []pt.Result{w.Refresh(), w.Destroy()} {
					w.fails(result, c.want)
					assert.Len(t, result.Errors, 1)
				}
				assert.Equal(t, []string{"far"}, w.Names())
			})
		})
	}
}

// token makes a token with just these grants.
func (w *world) token(grants ...sim.Grant) string {
	token, err := w.cluster.AddToken(sim.Token{ID: sim.AdminUser + "!limited", Separated: true, Grants: grants})
	require.NoError(w.t, err)
	return token
}

func TestAProtectedVMFailsItsDestroyBeforeItIsStopped(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian, props{"protection": true}))
		assert.Empty(t, w.writes(func() { w.fails(w.Destroy(), "is protected", "protection: false") }))
		w.up(one(debian))
		w.end(one(debian))
	})
}

func TestALockThatNeverClearsEndsAtTheDeadlineWithTheRemedy(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(one(debian))
		require.NoError(t, w.cluster.HoldLock(100, "backup", 0))
		took := timed(func() {
			w.fails(w.Destroy(), "the backup lock of VM 100", "after 10m0s", "last seen: lock: backup", "qm unlock 100")
		})
		assert.InDelta(t, 600, took.Seconds(), 1)
	})
}

func TestAContainerInOurVMIDKeepsItsVolumeOfTheSameName(t *testing.T) {
	for name, command := range map[string]func(*pt.Stack) pt.Result{"refresh": (*pt.Stack).Refresh, "destroy": (*pt.Stack).Destroy} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.up(one(blank))
				volume := w.vm("vm").Volumes["scsi0"].ID
				w.destroyByHand(100)
				require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 100, Container: true}))
				require.NoError(t, w.cluster.AddVolume(sim.VolumeSpec{ID: volume}))
				assert.Empty(t, routes(w.writes(func() {
					result := command(w.Stack)
					assert.NoError(t, result.Err())
					assert.Contains(t, result.Said(), "its VMID now belongs to another guest, a container on pve1")
					assert.NotContains(t, result.Said(), "pvesm free")
				})))
				assert.Empty(t, w.Names())
			})
		})
	}
}

func TestALongShutdownTimeoutOutlastsTheDefaultDeadline(t *testing.T) {
	simulate(t, sim.Options{Faults: []string{sim.SilentAgent}}, func(w *world) {
		w.up(one(debian, props{"destroyMode": "shutdown", "shutdownTimeout": "20m"}))
		assert.InDelta(t, 20, timed(func() { w.destroy() }).Minutes(), 1)
	})
}
