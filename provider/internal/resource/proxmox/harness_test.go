package proxmox_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/internal/testkit/apischema"
	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const (
	vmToken   = "virt:proxmox:Vm"
	diskToken = "virt:proxmox:Disk"

	aliceKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl first@example.com"
	bobKey   = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAfuCHKVTjquxvt6CM6tdG4SLp1Btn/nOeHHE5UOzRdf cardno:000000000001"

	// booted outlasts a simulated guest's boot, before which it misses the power button.
	booted = 20 * time.Second
)

type (
	props   = pt.Props
	program = pt.Program
)

// world is a simulated cluster and a stack on it, in virtual time.
type world struct {
	*pt.Stack
	t       require.TestingT
	cluster *sim.Cluster
	// found is what a destroy must leave.
	found sim.Inventory
	// configuration, if set, is what it must leave of users, storages and the like.
	configuration []string
	// web serves webHost to the provider.
	web http.RoundTripper
}

const webHost = "images.example"

func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Host == webHost {
		return w.web.RoundTrip(r)
	}
	return w.cluster.Transport().RoundTrip(r)
}

// simulate runs a test in a world, then holds every request that it sent to the API's schema.
func simulate(t *testing.T, options sim.Options, test func(*world)) {
	t.Helper()
	var requests []sim.Request
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, options)
		defer w.cluster.Close()
		defer func() {
			if t.Failed() {
				t.Log(w.transcript())
			}
		}()
		test(w)
		requests = w.cluster.Requests()
	})
	apischema.Subtest(t, requests)
}

func newWorld(t require.TestingT, options sim.Options) *world {
	cluster, err := sim.New(options)
	require.NoError(t, err)
	w := &world{t: t, cluster: cluster, found: cluster.Inventory()}
	w.Stack = w.stack("test", cluster.Token())
	return w
}

// stack returns another stack on the same cluster.
func (w *world) stack(name, token string) *pt.Stack {
	s := pt.NewStack(w.t, httpclient.Host{Transport: w},
		map[string]string{"PROXMOX_VE_ENDPOINT": "cluster.test", "PROXMOX_VE_API_TOKEN": token})
	s.Name = name
	return s
}

// vm declares a Vm. Later sets of inputs override earlier ones, and nil drops an input.
func vm(inputs ...props) pt.Resource {
	merged := props{}
	for _, more := range inputs {
		maps.Copy(merged, more)
	}
	return pt.Resource{Type: vmToken, Inputs: merged}
}

// debian clones the default template on its node.
var debian = props{"clone": props{"name": "debian-12"}, "node": "pve1"}

// blank is a VM with one disk and one NIC.
var blank = props{
	"node": "pve1", "disks": props{"scsi0": props{"storage": "cephpool", "size": "4G"}}, "nics": props{"net0": props{"bridge": "vmbr0"}},
}

func one(inputs ...props) program { return program{"vm": vm(inputs...)} }

// up applies a program, sees it settled, and lets its guests boot.
func (w *world) up(p program) pt.Result {
	result := w.MustUp(p)
	w.RequireSettled(p)
	time.Sleep(booted)
	return result
}

// end is how every lifecycle test ends: nothing is left to do, and destroy leaves the cluster as it was found.
func (w *world) end(p program) {
	w.RequireSettled(p)
	w.destroy()
}

func (w *world) destroy() pt.Result {
	result := w.Destroy()
	require.NoError(w.t, result.Err(), "destroy")
	require.Empty(w.t, w.Names())
	require.Equal(w.t, w.found, w.cluster.Inventory())
	if w.configuration != nil {
		require.Equal(w.t, w.configuration, w.cluster.Configuration())
	}
	return result
}

// keep makes what was staged so far part of what a destroy must leave.
func (w *world) keep() {
	w.found = w.cluster.Inventory()
	if w.configuration != nil {
		w.configuration = w.cluster.Configuration()
	}
}

func (w *world) id(name string) int { return w.Output(name, "vmId").(int) }

// vm returns the truth about a resource's VM.
func (w *world) vm(name string) sim.VM { return w.guest(w.id(name)) }

func (w *world) guest(vmid int) sim.VM {
	vm, ok := w.cluster.VM(vmid)
	require.True(w.t, ok, "VM %d does not exist", vmid)
	return vm
}

func (w *world) path(vmid int, below string) string {
	kind := map[bool]string{false: "qemu", true: "lxc"}[w.guest(vmid).Container]
	return fmt.Sprintf("/nodes/%s/%s/%d%s", w.guest(vmid).Node, kind, vmid, below)
}

// byHand makes a call as an operator would. The parameters are names and values in turn.
func (w *world) byHand(method, path string, parameters ...string) {
	_, err := w.cluster.Do(method, path, pairs(parameters...))
	require.NoError(w.t, err)
}

func (w *world) setByHand(vmid int, parameters ...string) {
	method := map[bool]string{false: http.MethodPost, true: http.MethodPut}[w.guest(vmid).Container]
	w.byHand(method, w.path(vmid, "/config"), parameters...)
}

func pairs(list ...string) map[string]string {
	m := map[string]string{}
	for pair := range slices.Chunk(list, 2) {
		m[pair[0]] = pair[1]
	}
	return m
}

// writes returns the requests other than reads that were sent while run ran.
func (w *world) writes(run func()) []sim.Request {
	before := len(w.cluster.Requests())
	run()
	return slices.DeleteFunc(w.cluster.Requests()[before:], func(r sim.Request) bool { return r.Method == http.MethodGet })
}

// routes names requests by their method and the end of their route, such as "POST move_disk".
func routes(requests []sim.Request) []string {
	names := []string{}
	for _, r := range requests {
		names = append(names, route(r))
	}
	return names
}

func route(r sim.Request) string { return r.Method + " " + r.Route[strings.LastIndex(r.Route, "/")+1:] }

// refused requires that both preview and up fail with all the phrases, and that neither writes.
func (w *world) refused(p program, phrases ...string) {
	require.Empty(w.t, routes(w.writes(func() {
		for _, result := range []pt.Result{w.Preview(p), w.Up(p)} {
			w.fails(result, phrases...)
		}
	})))
}

func (w *world) fails(result pt.Result, phrases ...string) {
	require.Error(w.t, result.Err())
	for _, phrase := range phrases {
		require.ErrorContains(w.t, result.Err(), phrase)
	}
}

// once gives the first request with that route a fault, and then calls then, if given.
func (w *world) once(name string, fault sim.Fault, then ...func()) {
	var first sync.Once
	w.cluster.Intercept(func(r sim.Request) (f sim.Fault) {
		if route(r) == name {
			first.Do(func() {
				f = fault
				for _, do := range then {
					do()
				}
			})
		}
		return f
	})
}

// after returns a function that calls do a while later.
func after(d time.Duration, do func()) func() { return func() { time.AfterFunc(d, do) } }

func timed(run func()) time.Duration {
	start := time.Now()
	run()
	return time.Since(start)
}

// transcript lists the last writes and their tasks, for a test that failed.
func (w *world) transcript() string {
	var lines []string
	for _, r := range w.cluster.Requests() {
		r.Params.Del("digest")
		if r.Method != http.MethodGet {
			lines = append(lines, fmt.Sprintf("%s %s %s %.300v -> %d", r.Time.Format("15:04:05.000"), r.Method, r.Path, r.Params, r.Status))
		}
	}
	for _, task := range w.cluster.Tasks() {
		if task.ExitStatus != "OK" {
			lines = append(lines, fmt.Sprintf("%s task %s %s: %s", task.End.Format("15:04:05.000"), task.Type, task.ID, task.ExitStatus))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines[max(0, len(lines)-40):], "\n")
}
