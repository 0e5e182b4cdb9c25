package tests

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

// slowCloudVM is the VM of a report in which the first destroy always failed after ten seconds.
const slowCloudVM = `
resources:
  demo:
    type: virt:opennebula:Vm
    properties:
      cpu: 1
      vcpu: 2
      memory: 2048M
      context: {NETWORK: "YES", SET_HOSTNAME: $NAME}
      graphics: {type: vnc, listen: 0.0.0.0, keymap: fr}
      os: {arch: x86_64, boot: disk0}
      disks:
        vda: {image: debian-12, size: 10000M}
      nics:
        eth0: {network: private, securityGroups: [web]}
      tags: {environment: dev, role: demo, owner: platform}`

// terminateFaults holds, by fault, the state ten seconds after a lone terminate, and how many it takes.
var terminateFaults = map[string]struct {
	state      string
	terminates int
}{
	opennebulasim.SlowTerminate:   {"RUNNING", 1},
	opennebulasim.FailedTerminate: {"RUNNING", 2},
	opennebulasim.EpilogFailure:   {"EPILOG_FAILURE", 2},
}

func TestOneDestroyEndsAnOpenNebulaVMWhoseTerminateGoesWrong(t *testing.T) {
	t.Parallel()
	for fault, want := range terminateFaults {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			cloud, env := pulumitest.OpenNebula(t, opennebulasim.Options{Version: "5.12.0.3", Faults: []string{fault}, Speed: 10})
			found := cloud.Inventory()
			stack := pulumitest.NewStack(t, env)
			stack.Program(slowCloudVM)
			stack.Up()
			stack.RequireSettled()
			vm, _ := cloud.VM(0)
			assert.Equal(t, []any{"RUNNING", "demo", 10000}, []any{vm.State, vm.GuestContext["SET_HOSTNAME"], vm.Disks["vda"].SizeMiB})

			stack.Destroy()
			vm, _ = cloud.VM(0)
			assert.Equal(t, "DONE", vm.State)
			assert.Equal(t, found, cloud.Inventory())
			assert.Len(t, slices.DeleteFunc(cloud.Requests(), func(r opennebulasim.Request) bool {
				return r.Method != "one.vm.action" || !strings.HasPrefix(fmt.Sprint(r.Params[0]), "terminate")
			}), want.terminates)
		})
	}
}

// This is the control: the reported client terminated, slept ten seconds and expected DONE.
func TestTerminatingAndLookingOnceFailsUnderEachFault(t *testing.T) {
	stateAfterTenSeconds := func(t *testing.T, faults ...string) (state string) {
		synctest.Test(t, func(t *testing.T) {
			cloud, err := opennebulasim.New(opennebulasim.Options{Version: "5.12.0.3", Faults: faults})
			require.NoError(t, err)
			id, err := cloud.Call("one.template.instantiate", 0, "demo", false, "", false)
			require.NoError(t, err)
			time.Sleep(5 * time.Minute)
			_, err = cloud.Call("one.vm.action", "terminate-hard", id)
			require.NoError(t, err)
			time.Sleep(10 * time.Second)
			vm, _ := cloud.VM(id.(int))
			state = vm.State
		})
		return state
	}
	assert.Equal(t, "DONE", stateAfterTenSeconds(t), "without a fault")
	for fault, want := range terminateFaults {
		assert.Equal(t, want.state, stateAfterTenSeconds(t, fault), fault)
	}
}

func TestAnOpenNebulaVMImportsCleanAndThenUpdates(t *testing.T) {
	t.Parallel()
	cloud, env := pulumitest.OpenNebula(t, opennebulasim.Options{})
	_, err := cloud.Call("one.template.instantiate", 0, "legacy", false, "", false)
	require.NoError(t, err)
	stack := pulumitest.NewStack(t, env)
	const program = `
resources:
  legacy:
    type: virt:opennebula:Vm
    properties: {template: debian-12, memory: %s, cloudInit: %s}
    options: {import: legacy}`
	stack.Program(program, "1G", "null")
	stack.Up()
	stack.RequireSettled()
	for _, r := range cloud.Requests() {
		assert.Regexp(t, `\.(info|version)$`, r.Method)
	}

	stack.Program(program, "2G", "{password: hunter2-hunter2}")
	stack.Up().Says("restart the VM, once, for memory")
	stack.RequireSettled()
	assert.NotContains(t, stack.State(), "hunter2")
	assert.Equal(t, map[int]string{0: "legacy"}, cloud.Inventory().VMs)
	stack.Destroy()
	assert.Empty(t, cloud.Inventory().VMs)
}

func TestTheNextUpStartsAnOpenNebulaVMThatAKillLeftOff(t *testing.T) {
	t.Parallel()
	cloud, env := pulumitest.OpenNebula(t, opennebulasim.Options{})
	stack := pulumitest.NewStack(t, env)
	const program = `
resources:
  web:
    type: virt:opennebula:Vm
    properties: {template: debian-12, memory: %s}`
	stack.Program(program, "1G")
	stack.Up()

	cloud.Intercept(func(r opennebulasim.Request) opennebulasim.Fault {
		return opennebulasim.Fault{Hang: r.Method == "one.vm.resize", Apply: true}
	})
	stack.Program(program, "2G")
	up := stack.Start("up", "--yes", "--skip-preview")
	up.Until(func() bool {
		vm, _ := cloud.VM(0)
		return vm.MemoryMiB == 2048
	})
	up.Kill()
	stack.Unlock()
	cloud.Intercept(nil)

	stack.Up()
	vm, _ := cloud.VM(0)
	assert.Equal(t, []any{"RUNNING", 2}, []any{vm.State, vm.Boots})
	stack.RequireSettled()
	stack.Destroy()
}
