package tests

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

func TestADestroyedVMComesBackFromItsSafetyBackup(t *testing.T) {
	t.Parallel()
	cluster, env := pulumitest.Proxmox(t, sim.Options{})
	stack := pulumitest.NewStack(t, env)
	stack.Program(`
resources:
  db:
    type: virt:proxmox:Vm
    properties:
      vmId: 120
      clone: {name: debian-12}
      cloudInit: {userData: "#cloud-config\npackages: [postgresql]\n"}
      safetyBackup: {storage: nas1}`)
	stack.Up()
	require.NoError(t, cluster.Write(120, "scsi0", "the orders"))
	destroyed := stack.Destroy()
	require.Len(t, cluster.Backups(), 1)
	backup := cluster.Backups()[0]
	destroyed.Says(backup.ID)
	assert.True(t, backup.Protected)

	stack.Program(`
variables:
  found:
    fn::invoke: {function: "virt:proxmox:getBackups", arguments: {vmId: 120}, return: backups}
resources:
  db:
    type: virt:proxmox:Vm
    properties:
      vmId: 120
      restore: {backup: "${found[0].volume}"}
      cloudInit: {userData: "#cloud-config\npackages: [postgresql]\n"}
      waitFor: agent`)
	stack.Run("up", "--yes")
	stack.RequireSettled()
	restored := simulatedVM(t, cluster, stack, "db")
	assert.Equal(t, []string{"running", "the orders"}, []string{restored.Status, restored.Volumes["scsi0"].Token})
	assert.Contains(t, string(restored.Volumes["ide0"].Data), "postgresql")
	stack.Destroy()
	assert.Equal(t, []sim.Backup{backup}, cluster.Backups())
}
