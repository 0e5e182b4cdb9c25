package proxmoxsim_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

type params = map[string]string

const vm100 = "/nodes/pve1/qemu/100"

// world is a cluster in a test.
type world struct {
	*proxmoxsim.Cluster
	t *testing.T
}

// simulate runs a test on a cluster with a clock of its own.
func simulate(t *testing.T, opts proxmoxsim.Options, test func(t *testing.T, w world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		cluster, err := proxmoxsim.New(opts)
		require.NoError(t, err)
		defer cluster.Close()
		test(t, world{cluster, t})
	})
}

func (w world) must(method, path string, args params) any {
	w.t.Helper()
	data, err := w.Do(method, path, args)
	require.NoError(w.t, err)
	return data
}

func (w world) fails(text, method, path string, args params) {
	w.t.Helper()
	_, err := w.Do(method, path, args)
	require.ErrorContains(w.t, err, text)
}

func (w world) vm(id int) proxmoxsim.VM {
	w.t.Helper()
	vm, found := w.VM(id)
	require.True(w.t, found, "VM %d exists", id)
	return vm
}

// running adds VM 100 on pve1.
func (w world) running(config params) {
	w.t.Helper()
	require.NoError(w.t, w.AddVM(proxmoxsim.VMSpec{ID: 100, Running: true, Config: config}))
}
