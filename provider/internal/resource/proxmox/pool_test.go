package proxmox_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const poolToken = "virt:proxmox:Pool"

func poolOf(inputs props) pt.Resource { return pt.Resource{Type: poolToken, Inputs: inputs} }

func (w *world) poolComment(name string) string {
	return textsOf(w.ask("/pools", "poolid", name).([]any)[0])["comment"]
}

// stopAtEachRequest runs a scenario once for each request of its first up, which is stopped there.
// The scenario learns whether that request was the last write, after which only Pulumi's checkpoint is missing.
func stopAtEachRequest(t *testing.T, stop func(*world), prepare func(*world) program, then func(w *world, p program, finished bool)) {
	for n, reached := int32(1), true; reached; n++ {
		simulate(t, sim.Options{}, func(w *world) {
			p := prepare(w)
			var count atomic.Int32
			var finished atomic.Bool
			w.cluster.Intercept(func(r sim.Request) sim.Fault {
				if at := count.Add(1); at == n {
					stop(w)
				} else if at > n {
					return sim.Fault{}
				}
				finished.CompareAndSwap(false, r.Method == http.MethodPut)
				return sim.Fault{}
			})
			w.Up(p)
			w.cluster.Intercept(nil)
			reached = count.Load() >= n
			if reached {
				then(w, p, finished.Load())
			}
		})
	}
}

func TestARenamedPoolTakesItsVMsAlong(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p := program{"1st team": poolOf(nil), "vm": vm(debian, props{"pool": pt.Ref{Resource: "1st team", Output: "name"}})}
		w.up(p)
		assert.Equal(t, "pool-1st-team", w.vm("vm").Pool)
		assert.Empty(t, w.poolComment("pool-1st-team"), "the crash marker is gone")

		p["1st team"] = poolOf(props{"name": "web"})
		assert.Equal(t, map[string]string{"1st team": "replace", "vm": "update"}, w.up(p).Ops)
		assert.Equal(t, []string{"web"}, w.cluster.Inventory().Pools)
		assert.Equal(t, "web", w.vm("vm").Pool)
		assert.Equal(t, "update", w.Preview(program{"1st team": poolOf(props{"name": pt.Unknown{Value: "web"}})}).Ops["1st team"])
		w.end(p)
	})
}

func TestAPoolWithMembersIsRefusedWithTheirNames(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(program{"dev": poolOf(nil)})
		w.byHand(http.MethodPut, "/pools", "poolid", "dev", "vms", "9000", "storage", "nas1")
		w.byHand(http.MethodPost, "/pools", "poolid", "dev/inner")
		assert.Empty(t, w.writes(func() { w.fails(w.Destroy(), "still has VM 9000 (debian-12), storage nas1, pool dev/inner") }))
		w.byHand(http.MethodPut, "/pools", "poolid", "dev", "vms", "9000", "storage", "nas1", "delete", "1")
		w.byHand(http.MethodDelete, "/pools", "poolid", "dev/inner")
		w.destroy()
	})
}

func TestSomebodyElsesPoolIsImportedButNeverAdopted(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.byHand(http.MethodPost, "/pools", "poolid", "dev", "comment", "theirs")
		p := program{"dev": poolOf(nil)}
		assert.Contains(t, w.Preview(p).Said(), "pool dev already exists")
		w.fails(w.Up(p), "pool dev already exists", "pulumi import")
		assert.Empty(t, w.Names())

		imported, err := w.Import("dev", poolToken, " dev\n")
		require.NoError(t, err)
		assert.Equal(t, props{"name": "dev", "comment": "theirs"}, imported.Inputs)
		assert.Empty(t, w.writes(func() {
			w.up(program{"dev": imported})
			w.up(p)
		}), "a comment that we never wrote is not ours to clear")
		w.end(p)
	})
}

func TestAPoolIsGoneOnlyOnItsOwnClustersWord(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(program{"dev": poolOf(nil)})
		other := newWorld(t, sim.Options{Spec: &sim.Spec{Pools: []string{"dev"}}})
		defer other.cluster.Close()
		w.Host.Transport = other.cluster.Transport()
		w.fails(w.Destroy(), "cluster")
		assert.Equal(t, []string{"dev"}, other.cluster.Inventory().Pools)

		w.Host.Transport = w.cluster.Transport()
		w.byHand(http.MethodDelete, "/pools", "poolid", "dev")
		w.fails(w.Up(program{"dev": poolOf(props{"comment": "new"})}), "no longer exists")
		require.NoError(t, w.Refresh().Err())
		assert.Empty(t, w.Names())
	})
}

func TestAVMInAPoolThatDoesNotExistStopsBeforeAnyChange(t *testing.T) {
	simulate(t, sim.Options{Spec: &sim.Spec{Pools: []string{"dev"}}}, func(w *world) {
		w.up(one(debian))
		p := one(debian, props{"pool": "dve", "cores": 2})
		assert.Contains(t, w.Preview(p).Said(), `no pool "dve"`)
		assert.Empty(t, w.writes(func() { w.fails(w.Up(p), `no pool "dve"`, "dev") }))
		w.destroy()
	})
}

func TestAPoolsCreateCanBeStoppedAnywhere(t *testing.T) {
	prepare := func(*world) program { return program{"dev": poolOf(props{"comment": "ours"})} }
	finish := func(w *world, p program) {
		w.up(p)
		assert.Equal(t, "ours", w.poolComment("dev"))
		w.end(p)
	}
	stopAtEachRequest(t, (*world).Interrupt, prepare, func(w *world, p program, _ bool) { finish(w, p) })
	stopAtEachRequest(t, (*world).Interrupt, prepare, func(w *world, _ program, _ bool) {
		time.Sleep(time.Second)
		w.destroy()
	})
	stopAtEachRequest(t, (*world).Kill, prepare, func(w *world, p program, finished bool) {
		if finished {
			w.fails(w.Up(p), "pulumi import virt:proxmox:Pool NAME dev")
		} else {
			finish(w, p)
		}
	})
	simulate(t, sim.Options{}, func(w *world) {
		w.once("POST pools", sim.Fault{LoseReply: true})
		finish(w, prepare(w))
	})
}
