package opennebula_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

// A story is one run that gets disturbed, between a start and a check.
type story struct {
	version       string
	before, after program
	prepare       func(*world)
	check         func(*testing.T, *world)
}

func stories() map[string]story {
	rich := props{"vdc": props{"image": "debian-12"}, "vdd": props{"size": "1G"}}
	write := func(target string) func(*world) {
		return func(w *world) { require.NoError(w.t, w.cloud.WriteDisk(w.vm("web").ID, target, "precious")) }
	}
	return map[string]story{
		"create": {after: withDisk(web("disks", rich, "owner", "alice", "cloudInit", props{"password": "hunter2hunter2"})), check: func(t *testing.T, w *world) {
			assert.Equal(t, map[int]string{w.vm("web").ID: "web"}, w.cloud.Inventory().VMs)
			assert.Len(t, w.cloud.Inventory().Images, 2)
			assert.Equal(t, "RUNNING", w.vm("web").State)
		}},
		"update": {
			version: "5.12", before: web("disks", rich, "tags", props{"a": "1"}), prepare: write("vdc"),
			after: web("memory", "2G", "os", props{"machine": "q35"}, "disks", props{"vdd": props{"size": "2G"}},
				"nics", props{"eth0": props{"securityGroups": []string{"web"}}}),
			check: func(t *testing.T, w *world) {
				vm := w.vm("web")
				assert.Equal(t, []any{"RUNNING", 2048, "10.0.0.10"}, []any{vm.State, vm.MemoryMiB, onlyNIC(vm).IP})
				assert.Equal(t, map[string]string{"LOGO": "images/logos/debian.png"}, vm.UserTemplate)
				w.MustUp(web("disks", props{"vdc": rich["vdc"], "vdd": props{"size": "2G"}}))
				assert.Equal(t, "precious", w.vm("web").Disks["vdc"].Content)
			},
		},
		"move": {
			before: dataDisk("name", "data"), after: dataDisk("name", "data", "datastore", "fast"),
			prepare: func(w *world) { require.NoError(w.t, w.cloud.WriteImage(w.image("data").ID, "precious")) },
			check: func(t *testing.T, w *world) {
				image := w.image("data")
				assert.Equal(t, []string{"data", "fast", "precious"}, []string{image.Name, image.Datastore, image.Content})
				assert.Len(t, w.cloud.Inventory().Images, 2)
			},
		},
		"destroy": {
			before: withDisk(web("disks", rich)), prepare: func(w *world) { w.MustUp(withDisk(web())) }, after: program{},
			check: func(t *testing.T, w *world) { assert.Equal(t, w.found, w.cloud.Inventory()) },
		},
	}
}

// atEveryWrite plays each story once for each of its writes, which disturb gets to strike.
func atEveryWrite(t *testing.T, disturb func(*world) sim.Fault, after func(*testing.T, *world, providertest.Result)) {
	for name, s := range stories() {
		for n, struck := int32(1), true; struck; n++ {
			t.Run(fmt.Sprint(name, " at write ", n), func(t *testing.T) {
				var writes atomic.Int32
				defer func() { struck = writes.Load() >= n }()
				simulate(t, sim.Options{Version: s.version}, func(t *testing.T, w *world) {
					require.NoError(t, w.Up(s.before).Err())
					if s.prepare != nil {
						s.prepare(w)
					}
					w.cloud.Intercept(func(r sim.Request) sim.Fault {
						if isWrite(r) && writes.Add(1) == n {
							return disturb(w)
						}
						return sim.Fault{}
					})
					result := w.Up(s.after)
					w.cloud.Intercept(nil)
					if writes.Load() >= n {
						after(t, w, result)
					}
					w.settle(s.after)
					s.check(t, w)
				})
			})
		}
	}
}

func TestTheNextUpFinishesAfterCtrlCAtAnyWrite(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	for _, delay := range []time.Duration{0, 10 * time.Millisecond} {
		var at atomic.Pointer[time.Time]
		atEveryWrite(t, func(w *world) sim.Fault {
			at.Store(new(time.Now()))
			time.AfterFunc(delay, func() {
				if at.Load() != nil {
					w.Interrupt()
				}
			})
			return sim.Fault{}
		}, func(t *testing.T, _ *world, _ providertest.Result) {
			assert.Less(t, time.Since(*at.Swap(nil)), 5*time.Second)
			time.Sleep(delay)
		})
	}
}

func TestTheNextUpFinishesAfterAKillAtAnyWrite(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	for _, fault := range []sim.Fault{{Hang: true}, {Hang: true, Apply: true}} {
		atEveryWrite(t, func(w *world) sim.Fault {
			// The very last write of a create is the one that Pulumi's checkpoint must follow.
			last := w.cloud.Requests()[len(w.cloud.Requests())-1]
			if fault.Apply && isCreatesLastWrite(w, last) {
				return sim.Fault{}
			}
			time.AfterFunc(5*time.Millisecond, w.Kill)
			return fault
		}, func(*testing.T, *world, providertest.Result) {})
	}
}

func isCreatesLastWrite(w *world, r sim.Request) bool {
	return (r.Method == "one.vm.update" && w.Get("web") == nil) || (r.Method == "one.image.update" && w.Get("data") == nil)
}

func TestOneRunSurvivesALostReplyOrARefusalAtAnyWrite(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	for _, fault := range []sim.Fault{{LoseReply: true}, {Status: 503}} {
		atEveryWrite(t, func(*world) sim.Fault { return fault },
			func(t *testing.T, _ *world, result providertest.Result) { assert.NoError(t, result.Err()) })
	}
}

func TestACreateThatArrivesLateLeavesNoTwin(t *testing.T) {
	for _, delay := range []time.Duration{65 * time.Second, 95 * time.Second, 105 * time.Second} {
		simulate(t, sim.Options{Speed: 1}, func(t *testing.T, w *world) {
			var sent atomic.Int32
			w.cloud.Intercept(func(r sim.Request) sim.Fault {
				if r.Method == "one.template.instantiate" && sent.Add(1) == 1 {
					return sim.Fault{Delay: delay}
				}
				return sim.Fault{}
			})
			w.settle(web())
			// The request has a minute, and its effect 40 s more, before it is sent again.
			assert.Equal(t, delay > 100*time.Second, sent.Load() == 2)
			assert.Len(t, w.cloud.Inventory().VMs, 1)
		})
	}
}

func TestAReplacementNeverAdoptsTheVMThatItReplaces(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(web())
		old, vm := w.vm("web").ID, web()["web"]
		vm.Replace = true
		assert.Contains(t, w.MustUp(program{"web": vm}).Said(), `VM 0 is named "web" too`)
		assert.NotEqual(t, old, w.vm("web").ID)
		assert.Len(t, w.cloud.Inventory().VMs, 1)
	})
}

func group(memory string) program {
	vm := web("restartGroup", "etcd", "waitFor", "agent", "memory", memory)["web"]
	return program{"a": vm, "b": vm, "c": vm}
}

// watchGroup fails the test if a member is shut down while another is down, or has not been seen ready.
func watchGroup(t *testing.T, w *world, then func(sim.Request)) {
	w.cloud.Intercept(func(r sim.Request) sim.Fault {
		if r.Method == "one.vm.action" && r.Params[0] == "poweroff" {
			for id := range w.cloud.Inventory().VMs {
				if vm, _ := w.cloud.VM(id); id != r.Params[1] {
					assert.Equal(t, "RUNNING", vm.State)
					assert.NotContains(t, vm.UserTemplate, "PULUMI_VIRT_RESTARTING")
				}
			}
		}
		then(r)
		return sim.Fault{}
	})
}

func TestARestartGroupRollsOneAtATimeAlsoAfterAKill(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(group("1G"))
		kill := sync.OnceFunc(w.Kill)
		watchGroup(t, w, func(r sim.Request) {
			if r.Method == "one.vm.resize" {
				kill()
			}
		})
		require.Error(t, w.Up(group("2G")).Err())
		w.settle(group("2G"))
		for name := range group("") {
			assert.Equal(t, []any{"RUNNING", 2, 2048}, []any{w.vm(name).State, w.vm(name).Boots, w.vm(name).MemoryMiB})
		}
	})
}

func TestAMemberThatDoesNotComeBackStopsTheRollAlsoOnARerun(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(group("1G"))
		w.cloud.SetGuest("*", sim.Guest{NoAgent: true})
		watchGroup(t, w, func(sim.Request) {})
		for range 2 {
			require.ErrorContains(t, w.Up(group("2G")).Err(), "goes no further")
			assert.Equal(t, 4, w.vm("a").Boots+w.vm("b").Boots+w.vm("c").Boots)
		}
		w.cloud.SetGuest("*", sim.Guest{})
		w.settle(group("2G"))
	})
}
