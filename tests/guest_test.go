package tests

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

func TestALUNIsAttachedAndOutlivesItsVM(t *testing.T) {
	t.Parallel()
	const lun = "san:0.0.1.scsi-36001405aaaa"
	spec := sim.DefaultSpec()
	spec.Storages = append(spec.Storages, sim.StorageSpec{Name: "san", Type: "iscsi"})
	spec.Volumes = append(spec.Volumes, sim.VolumeSpec{ID: lun, Size: sim.GiB})
	cluster, stack := proxmoxStack(t, sim.Options{Spec: spec})
	stack.Program(`
resources:
  db:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
      removedDisks: delete
      disks:
        scsi1: {volume: "%s"}`, lun)
	assert.NotContains(t, stack.Run("up", "--yes").Output, "warning")
	stack.RequireSettled()
	assert.Equal(t, lun, simulatedVM(t, cluster, stack, "db").Volumes["scsi1"].ID)
	stack.Destroy()
	assert.Contains(t, cluster.Inventory().Volumes, lun)
}

func TestEachReaderGetsItsSeed(t *testing.T) {
	t.Parallel()
	cluster, stack := proxmoxStack(t, sim.Options{})
	stack.Program(`
resources:
  windows:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
      osType: win11
      nics: {net0: {ipv4: 10.0.0.5/24}}
      cloudInit: {user: Administrator, password: Only-a-test-1, userData: "<powershell>Get-Date</powershell>"}
  flatcar:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
      cloudInit: {userData: '{"ignition": {"version": "3.4.0"}}'}
  talos:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
      nics: {net0: {ipv4: 10.0.0.7/24}}
      cloudInit: {userData: "version: v1alpha1\nmachine:\n  type: worker\n"}`)
	stack.Run("up", "--yes").Says("password in the clear")
	stack.RequireSettled()
	assert.NotContains(t, stack.State(), "Only-a-test-1")
	for name, texts := range map[string][]string{
		"windows": {"config-2", `"admin_pass":"Only-a-test-1"`, "10.0.0.5"},
		"flatcar": {`{"ignition"`, "meta-data", "vendor-data", "network-config"},
		"talos":   {"version: v1alpha1\nmachine:", "10.0.0.7"},
	} {
		seed := string(simulatedVM(t, cluster, stack, name).Volumes["ide0"].Data)
		require.NotEmpty(t, seed, name)
		for _, text := range texts {
			assert.Contains(t, seed, text, name)
		}
	}
	stack.Destroy()
}

func TestAGuestWithOneContextGetsItsUserAndCommands(t *testing.T) {
	t.Parallel()
	cloud, env := defaultCloud(t)
	stack := pulumitest.NewStack(t, env)
	stack.Program(`
resources:
  web:
    type: virt:opennebula:Vm
    properties:
      template: debian-12
      cloudInit: {oneContext: true, user: admin, password: correct horse, userData: "#cloud-config\nruncmd: [uptime]\n"}`)
	assert.NotContains(t, stack.Run("up", "--yes").Output, "warning")
	stack.RequireSettled()
	vm, _ := cloud.VM(0)
	guest := vm.OneContext()
	assert.Equal(t, []any{"admin", []string{"uptime"}}, []any{guest.User, guest.Commands})
	assert.NotEmpty(t, guest.PasswordHash)
	stack.Destroy()
}

func TestWhatWasAddedByHandIsShownAndAbsentTakesItOff(t *testing.T) {
	t.Parallel()
	cluster, stack := proxmoxStack(t, sim.Options{})
	const program = `
resources:
  web:
    type: virt:proxmox:Vm
    properties: {vmId: 100, node: pve1, clone: {name: debian-12}, absent: [%s]}
outputs:
  undeclared: ${web.undeclared}`
	stack.Program(program, "")
	stack.Up()
	require.NoError(t, naively(cluster, "POST", firstVM+"/config", "net1", "virtio,bridge=vmbr0"))
	stack.Refresh().Says("net1")
	stack.Up()
	assert.Contains(t, stack.Outputs()["undeclared"], "net1")

	stack.Program(program, "net1")
	stack.Run("up", "--yes")
	stack.RequireSettled()
	assert.NotContains(t, simulatedVM(t, cluster, stack, "web").Config, "net1")
	assert.NotContains(t, stack.Outputs()["undeclared"], "net1")
	stack.Destroy()
}
