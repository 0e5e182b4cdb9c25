package proxmox_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// powerCalls lists the requests that start or stop a guest.
func powerCalls(requests []sim.Request) []string {
	calls := []string{}
	for _, name := range routes(requests) {
		switch name {
		case "POST shutdown", "POST reboot", "POST stop", "POST start":
			calls = append(calls, name)
		}
	}
	return calls
}

func TestARestartOn92IsOneReboot(t *testing.T) {
	moreMemory := one(debian, props{"memory": "8G"})
	for name, fault := range map[string]sim.Fault{"answered": {}, "with a lost reply": {LoseReply: true}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{Version: "9.2"}, func(w *world) {
				w.up(one(debian))
				w.once("POST reboot", fault)
				assert.Equal(t, []string{"POST reboot"}, powerCalls(w.writes(func() { w.MustUp(moreMemory) })))
				assert.Equal(t, "running", w.vm("vm").Status)
				assert.Equal(t, 2, w.vm("vm").Boots)
				w.end(moreMemory)
			})
		})
	}
}

func TestAGuestThatPowersOffAfterItsRebootHasFailedIsStarted(t *testing.T) {
	simulate(t, sim.Options{Version: "9.2"}, func(w *world) {
		w.up(one(debian))
		w.once("POST reboot", sim.Fault{FailTask: "VM quit/powerdown failed"}, after(time.Second, func() {
			w.byHand(http.MethodPost, w.path(100, "/status/stop"))
		}))
		p := one(debian, props{"memory": "8G"})
		took := timed(func() {
			assert.Equal(t, []string{"POST reboot", "POST start"}, powerCalls(w.writes(func() { w.MustUp(p) })))
		})
		assert.Less(t, took, 20*time.Second, "no start of the server's is awaited")
		w.end(p)
	})
}

func TestAGuestThatIgnoresItsRebootKeepsRunning(t *testing.T) {
	simulate(t, sim.Options{Version: "9.2"}, func(w *world) {
		w.up(one(debian))
		require.NoError(t, w.cluster.SetGuest(100, deaf))
		w.fails(w.Up(one(debian, props{"memory": "8G"})), "did not shut down within 1m0s")
		assert.Equal(t, 1, w.vm("vm").Boots)
		assert.Equal(t, "running", w.vm("vm").Status)
		assert.NotContains(t, w.vm("vm").Config, "tags")
	})
}

func TestALoginThatCannotSeeTheServersStartDoesNotReboot(t *testing.T) {
	simulate(t, sim.Options{Version: "9.2"}, func(w *world) {
		w.setEnv("PROXMOX_VE_API_TOKEN", w.token(sim.Grant{Path: "/", Role: "Administrator", Except: []string{"Sys.Audit"}}))
		w.up(one(debian))
		p := one(debian, props{"memory": "8G"})
		assert.Equal(t, []string{"POST shutdown", "POST start"}, powerCalls(w.writes(func() { w.MustUp(p) })))
		w.requireNoLockTimeouts()
		w.end(p)
	})
}

func TestTheRebootsOnOneNodeShareTheirLooksForTheStart(t *testing.T) {
	looks := map[int]int{}
	for _, count := range []int{1, 8} {
		simulate(t, sim.Options{Version: "9.2"}, func(w *world) {
			with := func(memory string) program {
				p := program{}
				for i := range count {
					p[fmt.Sprint("vm", i)] = vm(debian, props{"memory": memory})
				}
				return p
			}
			w.up(with("1G"))
			w.MustUp(with("2G"))
			for _, r := range w.cluster.Requests() {
				if r.Params.Get("typefilter") == "qmstart" {
					looks[count]++
				}
			}
			for name := range with("2G") {
				assert.Equal(t, []any{"running", 2}, []any{w.vm(name).Status, w.vm(name).Boots})
			}
		})
	}
	assert.Less(t, looks[8]-8, 2*looks[1], "besides one look for each VM's earlier start")
}
