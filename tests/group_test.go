package tests

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

const etcdGroup = `
resources:
  etcd:
    type: virt:proxmox:VmGroup
    properties:
      count: %d
      nodes: [pve1, pve2]
      ipv4Addresses: [10.0.0.5/24, 10.0.0.11-10.0.0.19/24]
      dataDisks: {count: %d, storage: local-lvm, size: 2G}
      vm:
        clone: {name: debian-12}
        memory: %s
        agent: true
        waitFor: agent
        disks:
          scsi1: {serial: data}
        nics:
          net0: {gateway4: 10.0.0.1}
outputs:
  names: ${etcd.names}
  nodes: ${etcd.currentNodes}
  addresses: ${etcd.ipv4Addresses}
  disks: ${etcd.diskIds}
`

func TestAGroupScalesDownAndUpWithoutLosingData(t *testing.T) {
	t.Parallel()
	cluster, env := defaultCluster(t)
	stack := pulumitest.NewStack(t, env)
	stack.Program(etcdGroup, 3, 3, "1G")
	outputs := upAndSettle(stack)
	assert.Equal(t, []any{"etcd-1", "etcd-2", "etcd-3"}, outputs["names"])
	assert.Equal(t, []any{"pve1", "pve2", "pve1"}, outputs["nodes"])
	assert.Equal(t, []any{"10.0.0.5", "10.0.0.11", "10.0.0.12"}, outputs["addresses"])
	first, third := simulatedVM(t, cluster, stack, "etcd-1"), simulatedVM(t, cluster, stack, "etcd-3")
	assert.Equal(t, "gw=10.0.0.1,ip=10.0.0.12/24", third.Config["ipconfig0"])
	assert.Contains(t, third.Config["scsi1"], "serial=data")
	require.NoError(t, cluster.Write(third.ID, "scsi1", "the third member's data"))

	stack.Program(etcdGroup, 2, 3, "1G")
	stack.Up().Says("1 deleted", "7 unchanged")
	assert.Equal(t, outputs["disks"], stack.Outputs()["disks"])

	stack.Program(etcdGroup, 4, 3, "1G")
	stack.TryUp().MustFail("dataDisks.count: is 3, but each of the 4 members needs a Disk")
	stack.Program(etcdGroup, 3, 3, "1G")
	stack.Up().Says("1 created", "7 unchanged")
	assert.Equal(t, "the third member's data", simulatedVM(t, cluster, stack, "etcd-3").Volumes["scsi1"].Token)
	assert.Equal(t, first, simulatedVM(t, cluster, stack, "etcd-1"))

	stack.Program(etcdGroup, 0, 1, "1G")
	stack.Up().Says("5 deleted")
	assert.Equal(t, []any{}, stack.Outputs()["names"])
	stack.Destroy()
}

func TestAGroupRestartsOneMemberAtATime(t *testing.T) {
	t.Parallel()
	cluster, env := defaultCluster(t)
	stack := pulumitest.NewStack(t, env)
	stack.Program(etcdGroup, 3, 3, "1G")
	stack.Up()
	before := len(cluster.Tasks())
	stack.Program(etcdGroup, 3, 3, "2G")
	stack.Up().Says("3 updated")

	var members []string
	for _, task := range cluster.Tasks()[before:] {
		if task.Type != "qmconfig" && (len(members) == 0 || members[len(members)-1] != task.ID) {
			members = append(members, task.ID)
		}
	}
	assert.Len(t, members, 3, "the tasks of one member never lie between those of another")
	for i := range 3 {
		assert.Equal(t, 2, simulatedVM(t, cluster, stack, fmt.Sprint("etcd-", i+1)).Boots)
	}
	stack.Destroy()
}

func TestAGroupTakesUnknownAndSecretInputsAndPassesOnItsOptions(t *testing.T) {
	t.Parallel()
	cluster, env := defaultCluster(t)
	stack := pulumitest.NewStack(t, env)
	const program = `
variables:
  cluster:
    fn::invoke: {function: "virt:proxmox:getNodes"}
resources:
  other:
    type: pulumi:providers:virt
  dev:
    type: virt:proxmox:Pool
  gate:
    type: virt:proxmox:Vm
    properties: {clone: {name: debian-12}, nodes: "${cluster.names}"}
  web:
    type: virt:proxmox:VmGroup
    properties:
      count: 2
      firstVmId: 700
      nodes: ["${gate.currentNode}"]
      ipv4Addresses:
        - fn::secret: 10.77.0.1-10.77.0.2/24
      vm:
        name: www.example.com
        clone: {name: debian-12}
        pool: ${dev.id}
        cores: %d
        description: behind ${gate.vmId}
        cloudInit: {password: correct horse}
    options:
      provider: ${other}
      ignoreChanges: [vm.cores]
outputs:
  ids: ${web.vmIds}
  addresses: ${web.ipv4Addresses}
`
	stack.Program(program, 2)
	assert.Contains(t, stack.Preview().Output, "debian-12", "what is known of a member shows beside what is not")
	assert.Equal(t, []any{700.0, 701.0}, upAndSettle(stack)["ids"])
	gate, second := simulatedVM(t, cluster, stack, "gate"), simulatedVM(t, cluster, stack, "web-2")
	assert.Subset(t, second.Config, map[string]string{"name": "www-2.example.com", "ipconfig0": "ip=10.77.0.2/24"})
	assert.Contains(t, second.Config["description"], fmt.Sprint("behind ", gate.ID))
	assert.Equal(t, []string{gate.Node, "dev"}, []string{second.Node, second.Pool})
	assert.NotContains(t, stack.State(), "10.77.0")
	assert.NotContains(t, stack.State(), "correct horse")
	member := stack.Resources()["web-2"]
	assert.Contains(t, member.Provider, "::other::")
	assert.Contains(t, fmt.Sprint(member.Dependencies), stack.URN("virt:proxmox:Pool", "dev"))

	stack.Program(program, 4)
	stack.Preview("--expect-no-changes")
	stack.Destroy()
}

func TestAGroupsDisksLeaveTheVMIDsOfItsMembersFree(t *testing.T) {
	t.Parallel()
	_, env := defaultCluster(t)
	stack := pulumitest.NewStack(t, env)
	stack.Program(`
resources:
  web:
    type: virt:proxmox:VmGroup
    properties:
      count: 2
      firstVmId: 100
      dataDisks: {count: 2, storage: cephpool, size: 1G}
      vm: {clone: {name: debian-12}}
outputs:
  ids: ${web.vmIds}
`)
	assert.Equal(t, []any{100.0, 101.0}, upAndSettle(stack)["ids"])
	stack.Destroy()
}

func TestAGroupsMistakesFailOnceBeforeAnyChild(t *testing.T) {
	t.Parallel()
	_, env := defaultCluster(t)
	stack := pulumitest.NewStack(t, env)
	const program = "resources:\n  web: {type: 'virt:proxmox:VmGroup', properties: {count: 3, dataDisks: {count: 3, storage: nas1, size: 1G}, %s}}"
	stack.Program(program, "ipv4Addresses: [10.0.0.1-10.0.0.2/24], ipv6Addresses: ['fd00::9-fd00::1/64'], nodes: [pve1], "+
		"vm: {node: pve1, nics: {net1: {mac: '02:00:00:00:00:01', ipv4: 10.1.0.1/24}}}")
	stack.TryUp().MustFail("ipv4Addresses: has 2 addresses for 3 members", "must count upwards", "vm.node: cannot be combined",
		"vm.nics.net1.mac: would be the same", "vm.nics.net1.ipv4: would give every member the same address")
	stack.Program(program, "vm: {memory: 1M, disks: {scsi1: {size: 2G}}}")
	stack.TryUp().MustFail("vm.memory: must be at least 16M", "vm.disks.scsi1.size: cannot be combined with diskId")
	assert.Empty(t, stack.Resources())
}
