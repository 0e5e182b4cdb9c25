package proxmox_test

import (
	"net/http"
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
