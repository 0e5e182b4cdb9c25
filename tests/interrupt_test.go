package tests

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

const interruptedProgram = `
resources:
  web:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
      node: pve1
      disks:
        scsi0: {storage: %s, size: 6G}
`

// interruption is a stack whose commands are stopped by a real signal.
type interruption struct {
	*pulumitest.Stack
	t       *testing.T
	cluster *proxmoxsim.Cluster
	found   proxmoxsim.Inventory
	kill    bool
}

func underEachSignal(t *testing.T, test func(*testing.T, interruption)) {
	t.Parallel()
	for _, signal := range []string{"SIGINT", "SIGKILL"} {
		t.Run(signal, func(t *testing.T) {
			t.Parallel()
			cluster, env := pulumitest.Proxmox(t, proxmoxsim.Options{})
			s := interruption{pulumitest.NewStack(t, env), t, cluster, cluster.Inventory(), signal == "SIGKILL"}
			s.Program(interruptedProgram, "cephpool")
			test(t, s)
			s.Destroy()
			require.Equal(t, s.found, cluster.Inventory())
		})
	}
}

// stopAt runs a command until a write takes effect whose reply never comes, and sends the signal then.
func (s interruption) stopAt(route, command string) {
	var reached atomic.Bool
	s.cluster.Intercept(func(r proxmoxsim.Request) proxmoxsim.Fault {
		hold := r.Method != http.MethodGet && strings.HasSuffix(r.Route, route) && reached.CompareAndSwap(false, true)
		return proxmoxsim.Fault{Hang: hold, Apply: hold}
	})
	p := s.Start(command, "--yes", "--skip-preview")
	p.Until(reached.Load)
	if s.kill {
		p.Kill().MustFail()
		s.Unlock()
	} else {
		// This is the provider's word for a cancelled request, so it did not wait for the request's timeout.
		p.Interrupt().MustFail("interrupted")
	}
}

// onlyVM returns the one VM beside the template, and checks that the cluster holds no volume but theirs.
func (s interruption) onlyVM() proxmoxsim.VM {
	vms := s.cluster.VMs()
	require.Len(s.t, vms, 2)
	require.Equal(s.t, "running", vms[0].Status)
	require.Empty(s.t, vms[0].Config["description"])
	require.Len(s.t, s.cluster.Volumes(), 5, "a disk and a cloud-init drive each, and the containers' template")
	return vms[0]
}

func TestAnInterruptedCreateIsFinishedByTheNextUp(t *testing.T) {
	underEachSignal(t, func(t *testing.T, s interruption) {
		s.stopAt("/clone", "up")
		s.Up()
		require.Equal(t, 6*proxmoxsim.GiB, s.onlyVM().Volumes["scsi0"].Size)
		s.RequireSettled()
	})
}

func TestAnInterruptedDiskMoveKeepsTheDataAndTheGuest(t *testing.T) {
	underEachSignal(t, func(t *testing.T, s interruption) {
		s.Up()
		before := s.onlyVM()
		require.NoError(t, s.cluster.Write(before.ID, "scsi0", "precious"))
		s.Program(interruptedProgram, "nas1")
		s.stopAt("/move_disk", "up")
		s.Up()
		after := s.onlyVM()
		require.Equal(t, "nas1 precious", fmt.Sprint(after.Volumes["scsi0"].Storage, " ", after.Volumes["scsi0"].Token))
		require.Equal(t, before.PID, after.PID)
		s.RequireSettled()
	})
}

func TestAnInterruptedDestroyIsFinishedByTheNext(t *testing.T) {
	underEachSignal(t, func(t *testing.T, s interruption) {
		s.Up()
		s.stopAt("/config", "destroy")
		require.Len(t, s.cluster.VMs(), 2, "the VM holds its VMID while its volumes are freed")
	})
}
