package tests

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

func TestDroppingANodeMovesOnlyItsMembers(t *testing.T) {
	t.Parallel()
	_, env := defaultCluster(t)
	stack := pulumitest.NewStack(t, env)
	const program = `
resources:
  web:
    type: virt:proxmox:VmGroup
    properties: {count: 5, nodes: [%s], vm: {clone: {name: debian-12}, absent: [ide0]}}
outputs:
  nodes: ${web.currentNodes}
`
	stack.Program(program, "pve1, pve2, pve3")
	stack.Up()
	assert.Equal(t, []any{"pve1", "pve2", "pve3", "pve1", "pve2"}, stack.Outputs()["nodes"])
	assert.Equal(t, []any{"net0", "scsi0"}, stack.Resources()["web-1"].Outputs["undeclared"])
	stack.Program(program, "pve3, pve1, pve2")
	stack.Preview("--expect-no-changes")
	stack.Program(program, "pve1, pve3")
	stack.Up().Says("2 updated")
	stack.RequireSettled()
	assert.Equal(t, []any{"pve1", "pve3", "pve3", "pve1", "pve1"}, stack.Outputs()["nodes"])
	stack.Program(program, "pve1, pve2, pve3")
	stack.Up().Says("2 updated")
	assert.Equal(t, []any{"pve1", "pve2", "pve3", "pve1", "pve2"}, stack.Outputs()["nodes"])
	stack.Destroy()
}

const guardedGroup = `
resources:
  k8s:
    type: virt:proxmox:VmGroup
    properties:
      count: %d
      namePattern: "%s"
      dataDisks: {count: %d, storage: cephpool, size: 1G, protect: %t}
      vm: {clone: %s}
    options: {replaceOnChanges: [vm]}
outputs:
  names: ${k8s.names}
  ids: ${k8s.vmIds}
  disks: ${k8s.diskIds}
`

func TestANamePatternRenamesMembersAndReplacesNone(t *testing.T) {
	t.Parallel()
	cluster, env := defaultCluster(t)
	stack := pulumitest.NewStack(t, env)
	const debian = "{name: debian-12}"
	stack.Program(guardedGroup, 2, "", 2, false, debian)
	stack.Up()
	before, uuid := stack.Outputs(), simulatedVM(t, cluster, stack, "k8s-2").Config["smbios1"]
	for pattern, names := range map[string][]any{"k8s-%02d": {"k8s-01", "k8s-02"}, "w%d.lan": {"w1.lan", "w2.lan"}} {
		stack.Program(guardedGroup, 2, pattern, 2, false, debian)
		stack.Up().Says("2 updated")
		before["names"] = names
		assert.Equal(t, before, stack.Outputs())
		second := simulatedVM(t, cluster, stack, "k8s-2")
		assert.Equal(t, []any{names[1], uuid, 1}, []any{second.Config["name"], second.Config["smbios1"], second.Boots})
	}
	for pattern, says := range map[string]string{"k8s": "Put the member's number in once", "k8s_%d": "namePattern: gives no DNS name"} {
		stack.Program(guardedGroup, 2, pattern, 2, false, debian)
		stack.TryUp().MustFail(says)
	}
	stack.Program(guardedGroup, 2, "k8s-%02d", 2, false, "{vmId: 9000}")
	stack.Preview().Says("2 to replace", "go down together", "set vm.rebuild: auto")
	stack.Destroy()
}

func TestAGroupsDataDisksCanBeProtectedAlone(t *testing.T) {
	t.Parallel()
	cluster, env := defaultCluster(t)
	stack := pulumitest.NewStack(t, env)
	declare := func(members, disks int, protect bool) {
		stack.Program(guardedGroup, members, "", disks, protect, "{name: debian-12}")
	}
	declare(2, 2, false)
	stack.Up()
	declare(1, 2, true)
	stack.Up().Says("1 deleted")
	guests := fmt.Sprint(cluster.Inventory())
	declare(1, 1, true)
	stack.TryUp().MustFail("k8s-2-data", "protected")
	stack.Try("destroy", "--yes").MustFail("protected")
	assert.Equal(t, guests, fmt.Sprint(cluster.Inventory()))

	stack.Destroy("--exclude-protected")
	assert.NotContains(t, stack.Resources(), "k8s-1")
	assert.Contains(t, stack.Resources(), "k8s-1-data")
	declare(0, 2, false)
	stack.Up()
	stack.Destroy()
}
