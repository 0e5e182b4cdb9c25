package tests

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

func TestAMistakeIsShownWithItsPathAndNoEmptyValue(t *testing.T) {
	t.Parallel()
	_, cluster := defaultCluster(t)
	_, cloud := defaultCloud(t)
	stack := pulumitest.NewStack(t, cluster, cloud)
	for path, resource := range map[string]string{
		"disks.scsi0.size: ": `{type: "virt:proxmox:Vm", properties: {disks: {scsi0: {storage: nas1, size: "20"}}}}`,
		"disks.vda.size: ":   `{type: "virt:opennebula:Vm", properties: {disks: {vda: {image: debian-12, size: "20"}}}}`,
		"user: ":             `{type: "virt:proxmox:Acl", properties: {path: /, role: PVEAuditor}}`,
	} {
		stack.Program("resources: {it: %s}", resource)
		assert.NotContains(t, stack.Try("preview").MustFail(path).Output, "<nil>")
	}
}

func TestTheErrorAfterATokenIsRotatedNamesTheCure(t *testing.T) {
	t.Parallel()
	cluster, env := pulumitest.Proxmox(t, sim.Options{})
	require.NoError(t, cluster.AddUser(sim.User{ID: "ci@pve", Grants: []sim.Grant{{Path: "/", Role: "Administrator"}}}))
	for _, name := range []string{"old", "new"} {
		_, err := cluster.AddToken(sim.Token{ID: "ci@pve!" + name, Secret: "the-secret"})
		require.NoError(t, err)
	}
	delete(env, "PROXMOX_VE_API_TOKEN")
	stack := pulumitest.NewStack(t, env)
	stack.Program(`resources: {dev: {type: "virt:proxmox:Pool"}}`)
	stack.Run("config", "set", "--secret", "--path", "virt:proxmox.apiToken", "ci@pve!old=the-secret")
	stack.Up()

	_, err := cluster.Do(http.MethodDelete, "/access/users/ci@pve/token/old", nil)
	require.NoError(t, err)
	stack.Run("config", "set", "--secret", "--path", "virt:proxmox.apiToken", "ci@pve!new=the-secret")
	stack.Try("refresh", "--yes").MustFail("pulumi refresh --run-program")
	stack.Refresh("--run-program")
	stack.Destroy()
	assert.Empty(t, cluster.Inventory().Pools)
}

func TestEveryGuestOfAClusterIsImportedAtOnce(t *testing.T) {
	t.Parallel()
	spec := sim.DefaultSpec()
	spec.VMs = append(spec.VMs,
		sim.VMSpec{ID: 100, Running: true, Config: map[string]string{"name": "web", "scsi0": "cephpool:8", "net0": "virtio,bridge=vmbr0"}},
		sim.VMSpec{ID: 101, Node: "pve2", Config: map[string]string{"name": "web"}},
		sim.VMSpec{ID: 102},
		sim.VMSpec{ID: 200, Container: true, Config: map[string]string{
			"hostname": "dns", "ostemplate": "nas1:vztmpl/debian-12-standard.tar.zst", "rootfs": "cephpool:2", "net0": "name=eth0,bridge=vmbr0",
		}},
	)
	cluster, env := pulumitest.Proxmox(t, sim.Options{Spec: spec})
	stack := pulumitest.NewStack(t, env)
	stack.Copy("examples/yaml/import-all")
	stack.Up()
	stack.Write("guests.json", stack.Run("stack", "output", "--json").Stdout)
	stack.Run("import", "--yes", "--file", "guests.json", "--out", "guests.yaml")
	for _, name := range []string{"web-100", "web-101", "VM 102", "debian-12", "dns"} {
		assert.Contains(t, stack.Resources(), name)
	}
	stack.Write("Pulumi.yaml", "name: import-all\nruntime: yaml\n"+stack.Read("guests.yaml"))
	stack.RequireSettled()
	for _, r := range cluster.Requests() {
		assert.Equal(t, http.MethodGet, r.Method, r.Path)
	}
}

func TestImportingWhatDoesNotExistFails(t *testing.T) {
	t.Parallel()
	_, cluster := defaultCluster(t)
	_, cloud := defaultCloud(t)
	stack := pulumitest.NewStack(t, cluster, cloud)
	stack.Program("")
	for token, id := range map[string]string{"proxmox:Vm": "998", "proxmox:IpSet": "nosuch", "opennebula:Vm": "998"} {
		stack.Try("import", "--yes", "virt:"+token, "it", id).MustFail(id, "does not exist")
		assert.NotContains(t, stack.Resources(), "it")
	}
}

func TestDroppingOneOfTwoResourcesForAGuestKeepsTheGuest(t *testing.T) {
	t.Parallel()
	cluster, env := defaultCluster(t)
	stack := pulumitest.NewStack(t, env)
	const program = `
resources:
  %s:
    type: virt:proxmox:Vm
    properties: {vmId: 300, clone: {name: debian-12}, description: %s}
    options: {%s}`
	stack.Program(program, "db", "first", "")
	stack.Up()
	require.NoError(t, cluster.Write(300, "scsi0", "the orders"))
	stack.Program(program, "renamed", "first", "")
	stack.Try("up", "--yes").MustFail("aliases")
	stack.Run("import", "--yes", "--protect=false", "virt:proxmox:Vm", "renamed", "300")
	stack.Run("up", "--yes").Says("only taken out of state")
	assert.Equal(t, "the orders", simulatedVM(t, cluster, stack, "renamed").Volumes["scsi0"].Token)

	// A replacement under an alias deletes what it had under its former name.
	stack.Program(program, "again", "second", "aliases: [{name: renamed}], replaceOnChanges: [description], deleteBeforeReplace: true")
	stack.Up()
	assert.NotEqual(t, "the orders", simulatedVM(t, cluster, stack, "again").Volumes["scsi0"].Token)
	stack.Destroy()
}
