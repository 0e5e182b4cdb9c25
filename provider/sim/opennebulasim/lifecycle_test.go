package opennebulasim

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/requirement"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

func TestVMLivesAndLeavesTheCloudAsFound(t *testing.T) {
	for _, version := range []string{"5.12.0.3", "6.0", "6.4", "6.10", "7.4"} {
		t.Run(version, func(t *testing.T) {
			inWorld(t, Options{Version: version}, func(w world) {
				before := w.Inventory()
				id := w.do("template.instantiate", 0, "web", false, "", false)
				require.Equal(w.t, []string{"PENDING", "LCM_INIT", "PROLOG", "BOOT", "RUNNING"}, w.states(id, time.Minute))
				require.Equal(w.t, "image:debian-12", w.vm(id).Disks["vda"].Content)
				require.Equal(w.t, map[string]int{"private/10.0.0.10": id}, w.Inventory().Leases)
				w.do("vm.action", "terminate", id)
				require.Equal(w.t, []string{"RUNNING", "SHUTDOWN", "EPILOG", "DONE"}, w.states(id, time.Minute))
				require.Equal(w.t, before, w.Inventory())
				require.NoError(w.t, w.Purge(id))
				w.refuses("Error getting virtual machine [0].", "vm.info", id)
			})
		})
	}
}

func TestEveryStateCanBeStagedAndLeft(t *testing.T) {
	inWorld(t, Options{}, func(w world) {
		before := w.Inventory()
		for _, state := range w.States() {
			for _, hold := range []bool{true, false} {
				id := w.settled("template.instantiate", 0, "web", hold, "", false)
				require.NoError(w.t, w.SetState(id, state))
				require.Equal(w.t, state, w.vm(id).State)
				time.Sleep(time.Minute)
				after := w.vm(id).State
				require.NotContains(w.t, legs, after, "from %s", state)
				if strings.HasSuffix(state, "_FAILURE") {
					require.Equal(w.t, state, after)
				}
				w.settled("vm.action", "terminate-hard", id)
				require.Equal(w.t, before, w.Inventory(), "from %s", state)
			}
		}
	})
}

func TestStateNumbersAreTheServers(t *testing.T) {
	for name, want := range map[string][2]int{
		"POWEROFF": {8, 0}, "CLONING_FAILURE": {11, 0}, "LCM_INIT": {3, 0}, "UNKNOWN": {3, 16}, "SHUTDOWN_UNDEPLOY": {3, 29},
		"PROLOG_UNDEPLOY_FAILURE": {3, 50}, "DISK_SNAPSHOT": {3, 57}, "HOTPLUG_NIC_POWEROFF": {3, 65}, "RESTORE": {3, 71},
	} {
		state, lcm := stateNumbers(name)
		require.Equal(t, want, [2]int{state, lcm}, name)
	}
}

func TestSlowTerminateHoldsBackRepeatsToo(t *testing.T) {
	inWorld(t, Options{Version: "5.12", Faults: []string{"slow-terminate"}}, func(w world) {
		id := w.running("")
		w.do("vm.action", "terminate-hard", id)
		time.Sleep(10 * time.Second)
		w.do("vm.action", "terminate-hard", id)
		require.Equal(w.t, []string{"RUNNING"}, w.states(id, 5*time.Second))
		require.Equal(w.t, []string{"SHUTDOWN", "EPILOG", "DONE"}, w.states(id, time.Minute))
	})
}

func TestFailedTerminateReturnsSilentlyOnce(t *testing.T) {
	inWorld(t, Options{Faults: []string{"failed-terminate"}}, func(w world) {
		id := w.running("")
		w.do("vm.action", "terminate-hard", id)
		require.Equal(w.t, []string{"RUNNING", "SHUTDOWN", "RUNNING"}, w.states(id, time.Minute))
		require.NotContains(w.t, w.vm(id).UserTemplate, "ERROR")
		w.settled("vm.action", "terminate-hard", id)
		require.Equal(w.t, "DONE", w.vm(id).State)
	})
}

func TestEpilogFailureWaitsForARetry(t *testing.T) {
	inWorld(t, Options{Faults: []string{"epilog-failure"}}, func(w world) {
		id := w.running("")
		w.settled("vm.action", "terminate", id)
		require.Equal(w.t, "EPILOG_FAILURE", w.vm(id).State)
		w.settled("vm.recover", id, 2)
		require.Equal(w.t, "DONE", w.vm(id).State)
	})
}

func TestGuestThatIgnoresACPIDependsOnTheVersion(t *testing.T) {
	spec := &Spec{Guests: map[string]Guest{"*": {IgnoresACPI: true}}}
	inWorld(t, Options{Version: "5.12", Spec: spec}, func(w world) {
		id := w.running("")
		w.settled("vm.action", "terminate", id)
		w.refuses("wrong state SHUTDOWN", "vm.action", "terminate-hard", id)
		require.Equal(w.t, []string{"SHUTDOWN", "RUNNING"}, w.states(id, 5*time.Minute))
		require.Contains(w.t, w.vm(id).UserTemplate["ERROR"], "Timed out shutting down one-0")
	})
	inWorld(t, Options{Version: "6.0", Spec: spec}, func(w world) {
		id := w.running("")
		w.settled("vm.action", "poweroff", id)
		w.refuses("wrong state SHUTDOWN_POWEROFF", "vm.action", "terminate-hard", id)
		require.Equal(w.t, []string{"SHUTDOWN_POWEROFF", "POWEROFF"}, w.states(id, 3*time.Minute))
	})
}

func TestBootsCountOnlyRealStarts(t *testing.T) {
	inWorld(t, Options{}, func(w world) {
		id := w.running("")
		for _, step := range []struct {
			action string
			boots  int
		}{{"suspend", 1}, {"stop", 1}, {"poweroff", 2}, {"undeploy", 3}} {
			w.settled("vm.action", step.action, id)
			w.settled("vm.action", "resume", id)
			require.Equal(w.t, "RUNNING", w.vm(id).State)
			require.Equal(w.t, step.boots, w.vm(id).Boots, step.action)
		}
		w.settled("vm.action", "reboot", id)
		require.Equal(w.t, 4, w.vm(id).Boots)
	})
}

func TestGuestSpeaksOnlyAfterADelay(t *testing.T) {
	inWorld(t, Options{}, func(w world) {
		id := w.do("template.instantiate", 0, "web", false, "CONTEXT=[TOKEN=YES,REPORT_READY=YES]", false)
		time.Sleep(20 * time.Second)
		require.Equal(w.t, "RUNNING", w.vm(id).State)
		require.NotRegexp(w.t, "GUEST_IP|<READY>", w.read("vm.info", id))
		time.Sleep(time.Minute)
		require.Contains(w.t, w.read("vm.info", id), "<GUEST_IP_ADDRESSES><![CDATA[10.0.0.10,fe80::aff:fe00:a]]>")
		require.Equal(w.t, "YES", w.vm(id).UserTemplate["READY"])

		w.SetGuest("web", Guest{NoAgent: true, NeverReady: true})
		silent := w.running("CONTEXT=[TOKEN=YES,REPORT_READY=YES]")
		time.Sleep(time.Hour)
		require.NotRegexp(w.t, "GUEST_IP|<READY>", w.read("vm.info", silent))
	})
}

func TestOlderServersReportOnlyAddressesThatAreStaged(t *testing.T) {
	inWorld(t, Options{Version: "7.2"}, func(w world) {
		id := w.running("")
		require.NotContains(w.t, w.read("vm.info", id), "GUEST_IP")
		w.SetGuest("*", Guest{Addresses: []string{"192.0.2.7"}})
		require.Contains(w.t, w.read("vm.info", id), "<GUEST_IP_ADDRESSES><![CDATA[192.0.2.7]]>")
	})
}

func TestSchedulerExplainsAndRetries(t *testing.T) {
	inWorld(t, Options{}, func(w world) {
		w.SetSchedulable(false)
		id := w.settled("vm.allocate", "CPU=1\nMEMORY=64\nSCHED_REQUIREMENTS=\"ID=1\"\nSCHED_DS_REQUIREMENTS=\"NAME=\\\"*2\\\"\"")
		require.Contains(w.t, w.vm(id).UserTemplate["SCHED_MESSAGE"], "Cannot dispatch VM")
		w.SetSchedulable(true)
		time.Sleep(time.Minute)
		v := w.vm(id)
		require.Equal(w.t, []string{"RUNNING", "host1", "system2", ""}, []string{v.State, v.Host, v.Datastore, v.UserTemplate["SCHED_MESSAGE"]})

		huge := w.settled("vm.allocate", "CPU=1\nMEMORY=99999999")
		require.Contains(w.t, w.vm(huge).UserTemplate["SCHED_MESSAGE"], "Not enough memory")
	})
}

func TestSevenVMsCutTheSchedulersWaitShort(t *testing.T) {
	inWorld(t, Options{}, func(w world) {
		for range 7 {
			w.do("vm.allocate", "CPU=1\nMEMORY=64")
		}
		time.Sleep(5 * time.Second)
		require.NotEqual(w.t, "PENDING", w.vm(0).State)
	})
}

func TestRequirements(t *testing.T) {
	facts := tmpl.Vector{"ID": "1", "NAME": "host1"}
	for expression, want := range map[string][2]bool{
		``: {true, true}, `ID="1"`: {true, true}, `ID=0 | NAME="host*"`: {true, true}, `!(ID>0)`: {false, true},
		`ID!=1 & ID<5`: {false, true}, `RACK=1`: {false, true}, `ID=`: {false, false}, `(ID=1`: {false, false},
	} {
		matches, valid := requirement.Satisfies(facts, expression)
		require.Equal(t, want, [2]bool{matches, valid}, expression)
	}
}

func TestSpeedDividesDurations(t *testing.T) {
	inWorld(t, Options{Speed: 100}, func(w world) {
		id := w.do("vm.allocate", "CPU=1\nMEMORY=64")
		time.Sleep(time.Second)
		require.Equal(w.t, 173300*time.Microsecond, w.vm(id).Since.Sub(w.started))
	})
}

func TestMigrationShowsItsGoalBeforeItHappens(t *testing.T) {
	inWorld(t, Options{}, func(w world) {
		id := w.running("")
		require.NoError(w.t, w.WriteDisk(id, "vda", "mine"))
		w.refuses("at the same time", "vm.migrate", id, 1, true, false, 101)
		w.refuses("already running on host", "vm.migrate", id, 0, true)

		w.FailNext(StepMigrate, "")
		w.do("vm.migrate", id, 1, true)
		require.Equal(w.t, "host1", w.vm(id).Host)
		require.Equal(w.t, []string{"RUNNING", "MIGRATE", "RUNNING"}, w.states(id, time.Minute))
		require.Equal(w.t, "host0", w.vm(id).Host)

		w.do("vm.migrate", id, 1, false, false, 101, 1)
		require.Equal(w.t, []string{"RUNNING", "SAVE_MIGRATE", "PROLOG_MIGRATE", "BOOT_MIGRATE", "RUNNING"}, w.states(id, time.Minute))
		v := w.vm(id)
		require.Equal(w.t, []any{"host1", "system2", "mine", 2}, []any{v.Host, v.Datastore, v.Disks["vda"].Content, v.Boots})

		w.settled("vm.action", "poweroff", id)
		w.do("vm.migrate", id, 0, false)
		require.Equal(w.t, []string{"POWEROFF", "PROLOG_MIGRATE_POWEROFF", "POWEROFF"}, w.states(id, time.Minute))
	})
}
