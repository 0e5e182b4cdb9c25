package opennebula_test

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

type (
	props   = providertest.Props
	program = providertest.Program
	ref     = providertest.Ref
)

const (
	vmType    = "virt:opennebula:Vm"
	diskType  = "virt:opennebula:Disk"
	imageType = "virt:opennebula:Image"

	sshKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl ops@example.com"
)

var versions = []string{"5.12.0.3", "6.0.0", "6.2.0", "6.4.0", "6.10.0", "7.0.0", "7.4.0"}

// brisk is the simulator's speed unless a test is about durations. Simulated time is free, but polls are not.
const brisk = 50

// world is a simulated cloud and one stack on it.
type world struct {
	*providertest.Stack
	t     require.TestingT
	cloud *sim.Cloud
	env   map[string]string
	found sim.Inventory
}

// cloudSpec is the default cloud with a second network and an ordinary user.
func cloudSpec() *sim.Spec {
	spec := sim.DefaultSpec()
	spec.Networks = append(spec.Networks, sim.NetworkSpec{Name: "public", FirstIP: "198.51.100.10"})
	spec.Users = append(spec.Users, sim.User{Name: "alice", Password: "wonderland"})
	return spec
}

func newWorld(t require.TestingT, opts sim.Options) *world {
	if opts.Spec == nil {
		opts.Spec = cloudSpec()
	}
	opts.Speed = cmp.Or(opts.Speed, brisk)
	cloud, err := sim.New(opts)
	require.NoError(t, err)
	user, password := cloud.Credentials()
	env := map[string]string{"OPENNEBULA_ENDPOINT": sim.TransportURL, "OPENNEBULA_USERNAME": user, "OPENNEBULA_PASSWORD": password}
	stack := providertest.NewStack(t, httpclient.Host{Transport: cloud.Transport()}, env)
	return &world{Stack: stack, t: t, cloud: cloud, env: env, found: cloud.Inventory()}
}

// simulate runs a test in simulated time, and ends it with a destroy that must leave the cloud as found.
func simulate(t *testing.T, opts sim.Options, test func(*testing.T, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, opts)
		test(t, w)
		w.destroyAll()
	})
}

func (w *world) destroyAll() {
	w.cloud.Intercept(nil)
	require.NoError(w.t, w.Destroy().Err(), "destroy")
	require.Equal(w.t, w.found, w.cloud.Inventory(), "the cloud is not as it was found")
}

func (w *world) actAsAlice() {
	w.env["OPENNEBULA_USERNAME"], w.env["OPENNEBULA_PASSWORD"] = "alice", "wonderland"
}

// settle applies a program and proves that nothing is left to do.
func (w *world) settle(p program) providertest.Result {
	result := w.MustUp(p)
	w.RequireSettled(p)
	return result
}

func (w *world) vm(name string) sim.VM {
	vm, ok := w.cloud.VM(w.Output(name, "vmId").(int))
	require.True(w.t, ok)
	return vm
}

func (w *world) image(name string) sim.Image {
	image, ok := w.cloud.Image(w.Output(name, "imageId").(int))
	require.True(w.t, ok)
	return image
}

// byHand makes a call as the administrator, and lets the cloud finish it.
func (w *world) byHand(method string, params ...any) any {
	result, err := w.cloud.Call("one."+method, params...)
	require.NoError(w.t, err)
	time.Sleep(2 * time.Minute)
	return result
}

func isWrite(r sim.Request) bool {
	return !strings.Contains(r.Method, ".info") && r.Method != "one.system.version"
}

// writesDuring lists the methods of the writes that f causes.
func (w *world) writesDuring(f func()) (methods []string) {
	before := len(w.cloud.Requests())
	f()
	for _, r := range w.cloud.Requests()[before:] {
		if isWrite(r) {
			methods = append(methods, r.Method)
		}
	}
	return methods
}

// refuses proves that preview and up both fail with the texts, and write nothing.
func (w *world) refuses(p program, texts ...string) {
	require.Empty(w.t, w.writesDuring(func() {
		for _, result := range []providertest.Result{w.Preview(p), w.Up(p)} {
			for _, text := range texts {
				require.ErrorContains(w.t, result.Err(), text)
			}
		}
	}))
}

// killAt runs an up, and kills it when it sends a request that matches. That request has no effect.
func (w *world) killAt(p program, matches func(sim.Request) bool) {
	w.cloud.Intercept(func(r sim.Request) sim.Fault {
		if !matches(r) {
			return sim.Fault{}
		}
		w.Kill()
		return sim.Fault{Refuse: true}
	})
	require.Error(w.t, w.Up(p).Err())
	w.cloud.Intercept(nil)
	time.Sleep(2 * time.Minute)
}

// calls matches the requests of a method or, for vm.action, of an action.
func calls(name string) func(sim.Request) bool {
	return func(r sim.Request) bool {
		return r.Method == "one."+name || (r.Method == "one.vm.action" && r.Params[0] == name)
	}
}

// withOptions returns a program in which one resource has other options.
func withOptions(p program, name string, set func(*providertest.Resource)) program {
	r := p[name]
	set(&r)
	p = maps.Clone(p)
	p[name] = r
	return p
}

// with returns inputs with pairs of key and value set. A nil value drops the key.
func with(inputs props, pairs ...any) props {
	out := props{}
	maps.Copy(out, inputs)
	for i := 0; i < len(pairs); i += 2 {
		out[fmt.Sprint(pairs[i])] = pairs[i+1]
		if pairs[i+1] == nil {
			delete(out, fmt.Sprint(pairs[i]))
		}
	}
	return out
}

// web is a program of one VM from the default template.
func web(pairs ...any) program {
	return program{"web": {Type: vmType, Inputs: with(props{"template": "debian-12"}, pairs...)}}
}

// scratch is a program of one VM without a template.
func scratch(pairs ...any) program {
	base := props{"disks": props{"vda": props{"image": "debian-12"}}, "nics": props{"eth0": props{"network": "private"}}}
	return program{"web": {Type: vmType, Inputs: with(base, pairs...)}}
}
