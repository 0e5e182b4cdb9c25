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

// requireNoLockTimeouts fails if any request so far has waited in vain for a VM's lock, or if one would now.
func (w *world) requireNoLockTimeouts() {
	for _, r := range w.cluster.Requests() {
		require.False(w.t, route(r) == "PUT config" && r.Status != http.StatusOK, "%s %v", r.Path, r.Params)
	}
	time.Sleep(2 * time.Second)
	task, err := w.cluster.Submit(http.MethodPost, w.path(w.id("vm"), "/status/reset"), nil)
	require.NoError(w.t, err)
	require.NoError(w.t, w.cluster.Wait(task))
}

func TestNoStartGetsAheadOfTheServersCleanup(t *testing.T) {
	withDisk := func(storage string) program {
		return program{
			"data": {Type: diskToken, Inputs: props{"storage": storage, "size": "1G", "node": "pve1", "restart": "auto"}},
			"vm":   vm(debian, disks(props{"scsi1": props{"diskId": pt.Ref{Resource: "data", Output: "id"}}})),
		}
	}
	for name, change := range map[string]func(*world){
		"restart": func(w *world) { w.MustUp(one(debian, props{"memory": "8G"})) },
		"pulled plug": func(w *world) {
			require.NoError(w.t, w.cluster.SetGuest(w.id("vm"), deaf))
			w.MustUp(one(debian, props{"memory": "8G", "forceStop": true, "shutdownTimeout": "5s"}))
		},
		"Disk move": func(w *world) {
			w.up(withDisk("cephpool"))
			w.MustUp(withDisk("nas1"))
		},
		"rerun": func(w *world) {
			w.once("POST reboot", sim.Fault{}, after(time.Second, w.Kill))
			w.fails(w.Up(one(debian, props{"memory": "8G"})))
			w.MustUp(one(debian, props{"memory": "8G"}))
		},
		"stopped by hand": func(w *world) {
			w.byHand(http.MethodPost, w.path(w.id("vm"), "/status/stop"))
			w.MustUp(one(debian, props{"powerState": "running"}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{Version: "9.2"}, func(w *world) {
				w.up(one(debian))
				change(w)
				assert.Equal(t, 2, w.vm("vm").Boots)
				w.requireNoLockTimeouts()
				w.destroy()
			})
		})
	}
}

func TestABootingGuestIsAskedUntilItHears(t *testing.T) {
	for name, inputs := range map[string]props{"plain": {}, "under HA": {"ha": props{}}} {
		for change, more := range map[string]props{"restart": {"cores": 4}, "stop": {"powerState": "stopped"}} {
			t.Run(name+" "+change, func(t *testing.T) {
				simulate(t, sim.Options{}, func(w *world) {
					w.MustUp(one(debian, inputs))
					require.NoError(t, w.cluster.SetGuest(100, sim.Guest{Boot: time.Minute}))
					pid := w.vm("vm").PID
					p := one(debian, inputs, more, props{"shutdownTimeout": "90s"})
					assert.NotContains(t, routes(w.writes(func() { w.up(p) })), "POST stop")
					assert.NotEqual(t, pid, w.vm("vm").PID)
					w.end(p)
				})
			})
		}
	}
}

func TestTheHAManagerGivesABootingGuestAllItsTime(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.MustUp(one(debian, props{"ha": props{}}))
		p := one(debian, props{"ha": props{}, "powerState": "stopped", "forceStop": true})
		var timeouts []string
		for _, r := range w.writes(func() { w.up(p) }) {
			if route(r) == "POST shutdown" {
				timeouts = append(timeouts, r.Params.Get("timeout"))
			}
		}
		assert.Equal(t, []string{"60"}, timeouts, "it pulls the plug when the request's time is up")
		w.end(p)
	})
}
