package tests

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const gitContainer = `
resources:
  git:
    type: virt:proxmox:Container
    properties:
      vmId: 300
      image: nas1:vztmpl/debian-12-standard.tar.zst
      tags: [scm]
      nics:
        net0: {bridge: vmbr0}
      %s
`

func TestAContainersDataSurvivesAMoveAMigrationAndADrop(t *testing.T) {
	t.Parallel()
	cluster, stack := proxmoxStack(t, sim.Options{})
	declare := func(node, mount string) {
		stack.Program(gitContainer, fmt.Sprintf("node: %s\n      disks: {rootfs: {storage: local-lvm, size: 2G}, %s}", node, mount))
	}
	declare("pve1", "mp0: {storage: local-lvm, size: 1G, path: /data}")
	stack.Up()
	require.NoError(t, cluster.Write(300, "mp0", "the repositories"))

	const moved = "mp0: {storage: cephpool, size: 1G, path: /data}"
	declare("pve1", moved)
	stack.Run("up", "--yes").Says("move mp0", "restart")
	git := simulatedVM(t, cluster, stack, "git")
	assert.Equal(t, []any{"cephpool", 2}, []any{git.Volumes["mp0"].Storage, git.Boots})

	declare("pve2", moved)
	stack.Run("up", "--yes").Says("migrate")
	stack.RequireSettled()
	git = simulatedVM(t, cluster, stack, "git")
	assert.Equal(t, []any{"pve2", "running", 3}, []any{git.Node, git.Status, git.Boots})

	declare("pve2", "")
	stack.Run("up", "--yes")
	assert.NotContains(t, simulatedVM(t, cluster, stack, "git").Config, "mp0")
	declare("pve2", moved)
	stack.Up()
	stack.RequireSettled()
	assert.Equal(t, "the repositories", simulatedVM(t, cluster, stack, "git").Volumes["mp0"].Token)
	stack.Destroy()
}

func TestContainersComeFromACloneABackupAndAnOCIImage(t *testing.T) {
	t.Parallel()
	cluster, stack := proxmoxStack(t, sim.Options{})
	const stopped = "powerState: stopped\n      disks: {rootfs: {storage: cephpool, size: 2G}}"
	stack.Program(gitContainer, stopped)
	stack.Up()
	require.NoError(t, cluster.Write(300, "rootfs", "the system"))

	stack.Program(gitContainer+`
  backup:
    type: virt:proxmox:Backup
    properties: {vmId: "${git.vmId}", storage: nas1}
  cloned:
    type: virt:proxmox:Container
    properties: {clone: {vmId: "${git.vmId}"}}
  restored:
    type: virt:proxmox:Container
    properties: {restore: {backup: "${backup.volume}"}}
  oci:
    type: virt:proxmox:Image
    properties: {storage: nas1, oci: "example.com/app:1"}
  app:
    type: virt:proxmox:Container
    properties:
      image: ${oci.volume}
      disks: {rootfs: {storage: cephpool, size: 1G}}
      environment: {TOKEN: only-a-test}
outputs:
  found:
    fn::invoke: {function: "virt:proxmox:getContainer", arguments: {name: git}, return: vmId}
  tagged:
    fn::invoke: {function: "virt:proxmox:getContainers", arguments: {name: git, tags: [scm]}, return: containers}`, stopped)
	stack.Run("up", "--yes")
	stack.RequireSettled()
	for _, name := range []string{"cloned", "restored"} {
		made := simulatedVM(t, cluster, stack, name)
		assert.Equal(t, []string{"running", "the system"}, []string{made.Status, made.Volumes["rootfs"].Token}, name)
	}
	assert.Contains(t, simulatedVM(t, cluster, stack, "app").Config["env"], "TOKEN=only-a-test")
	assert.NotContains(t, stack.State(), "only-a-test")
	outputs := stack.Outputs()
	assert.EqualValues(t, 300, outputs["found"])
	assert.Len(t, outputs["tagged"], 1)
	stack.Destroy()
}

func TestAnImportedContainersProgramPreviewsClean(t *testing.T) {
	t.Parallel()
	cluster, stack := proxmoxStack(t, sim.Options{})
	require.NoError(t, naively(cluster, "POST", "/nodes/pve1/lxc", "vmid", "300", "ostemplate", "nas1:vztmpl/debian-12-standard.tar.zst",
		"unprivileged", "1", "rootfs", "cephpool:2", "mp0", "cephpool:1,mp=/data", "net0", "name=eth0,bridge=vmbr0,ip=dhcp"))
	before, _ := cluster.VM(300)
	stack.Program("resources: {}")
	stack.Program("%s", stack.Import("virt:proxmox:Container", "git", "pve1/lxc/300"))
	stack.RequireSettled()
	assert.Equal(t, before, simulatedVM(t, cluster, stack, "git"))
	stack.Destroy()
}
