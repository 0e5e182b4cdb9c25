package tests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

const (
	modulePath  = "github.com/pulumivirt/pulumi-virt"
	ipv4Pattern = `\d+\.\d+\.\d+\.\d+`
)

// defaultCluster starts the default Proxmox simulator, which must end the test as it began.
func defaultCluster(t *testing.T) (*proxmoxsim.Cluster, map[string]string) {
	cluster, env := pulumitest.Proxmox(t, proxmoxsim.Options{})
	requireLeftAsFound(t, cluster.Inventory)
	requireLeftAsFound(t, cluster.Configuration)
	return cluster, env
}

// defaultCloud is defaultCluster for OpenNebula.
func defaultCloud(t *testing.T) (*opennebulasim.Cloud, map[string]string) {
	cloud, env := pulumitest.OpenNebula(t, opennebulasim.Options{})
	requireLeftAsFound(t, cloud.Inventory)
	return cloud, env
}

func requireLeftAsFound[T any](t *testing.T, inventory func() T) {
	found := inventory()
	t.Cleanup(func() {
		if !t.Failed() {
			assert.Equal(t, found, inventory(), "the simulator was not left as it was found")
		}
	})
}

// exampleStack copies an example, such as "python/first-vm", and gives it the SDK.
func exampleStack(t *testing.T, name string, env map[string]string) *pulumitest.Stack {
	stack := pulumitest.NewStack(t, env)
	stack.Copy("examples/" + name)
	switch filepath.Dir(name) {
	case "typescript":
		pulumitest.Make(t, ".cache/node/stamp")
		stack.UseLanguageHosts()
		stack.Link("node_modules", ".cache/node/node_modules")
	case "python":
		pulumitest.Make(t, ".cache/python/stamp")
		stack.UseLanguageHosts()
		stack.Link("venv", ".cache/python")
	case "go":
		writeGoModule(t, stack)
		stack.UseGo()
	}
	return stack
}

// writeGoModule gives a copied Go example the examples' module, with our packages taken from this checkout.
func writeGoModule(t *testing.T, stack *pulumitest.Stack) {
	checkout := pulumitest.Path()
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join(checkout, "examples/go", name))
		require.NoError(t, err)
		stack.Write(name, string(text))
	}
	stack.Exec("go", "mod", "edit", "-replace", modulePath+"="+checkout, "-replace", modulePath+"/sdk="+checkout+"/sdk")
}

// upAndSettle creates the stack as a user does, with a preview first, and returns its outputs.
func upAndSettle(stack *pulumitest.Stack) map[string]any {
	stack.Run("up", "--yes")
	stack.RequireSettled()
	return stack.Outputs()
}

// simulatedVM returns the Proxmox VM of a stack's resource.
func simulatedVM(t *testing.T, cluster *proxmoxsim.Cluster, stack *pulumitest.Stack, name string) proxmoxsim.VM {
	id, _ := stack.Resources()[name].Outputs["vmId"].(float64)
	vm, found := cluster.VM(int(id))
	require.True(t, found, "%s has no VM", name)
	return vm
}

func TestTheFirstVMExampleIsTheSameVMInEveryLanguage(t *testing.T) {
	t.Parallel()
	for _, language := range []string{"yaml", "typescript", "python", "go"} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			cluster, env := defaultCluster(t)
			stack := exampleStack(t, language+"/first-vm", env)
			assert.Regexp(t, ipv4Pattern, upAndSettle(stack)["address"])
			vm := simulatedVM(t, cluster, stack, "web")
			assert.Equal(t, "running", vm.Status)
			assert.Subset(t, vm.Config, map[string]string{"cores": "2", "memory": "2048", "ciuser": "admin", "ipconfig0": "ip=dhcp"})
			assert.Regexp(t, `^local-lvm:.*size=20G`, vm.Config["scsi0"])
			stack.Destroy()
		})
	}
}

func TestTheK3sExampleSpreadsThreeServersAndKeepsItsTokenSecret(t *testing.T) {
	t.Parallel()
	const token = "join-token-0123456789"
	cluster, env := defaultCluster(t)
	stack := exampleStack(t, "typescript/k3s", env)
	stack.Run("config", "set", "--secret", "token", token)
	assert.Equal(t, []any{"192.168.1.51", "192.168.1.52", "192.168.1.53"}, upAndSettle(stack)["addresses"])
	for _, n := range []string{"1", "2", "3"} {
		assert.Equal(t, "pve"+n, simulatedVM(t, cluster, stack, "k3s-"+n).Node)
	}
	assert.NotContains(t, stack.State(), token)
	stack.Destroy()
}

func TestTheTemplateExampleClonesOntoEveryNode(t *testing.T) {
	t.Parallel()
	cluster, env := defaultCluster(t)
	stack := exampleStack(t, "go/template-clones", env)
	assert.Equal(t, map[string]any{"worker-1": "pve1", "worker-2": "pve2", "worker-3": "pve3"}, upAndSettle(stack)["nodes"])
	assert.Equal(t, "1", simulatedVM(t, cluster, stack, "debian-base").Config["template"])
	assert.Contains(t, simulatedVM(t, cluster, stack, "worker-3").Config["scsi0"], "cephpool:base-", "the clone is linked")
	stack.Destroy()
}

func TestTheDatabaseExampleKeepsItsDataThroughARebuild(t *testing.T) {
	t.Parallel()
	cluster, env := defaultCluster(t)
	stack := exampleStack(t, "python/database", env)
	volume := upAndSettle(stack)["volume"].(string)
	before := simulatedVM(t, cluster, stack, "db")
	require.NoError(t, cluster.WriteVolume(before.Node, volume, "orders"))

	stack.Run("config", "set", "generation", "2")
	assert.Equal(t, volume, upAndSettle(stack)["volume"])
	after := simulatedVM(t, cluster, stack, "db")
	assert.NotEqual(t, before.Config["smbios1"], after.Config["smbios1"], "the VM is a new one")
	assert.Equal(t, "orders", after.Volumes["virtio1"].Token)
	stack.Destroy()
}

func TestTheContainersExampleGrowsAMountPointLive(t *testing.T) {
	t.Parallel()
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f admin@example.com"
	cluster, env := defaultCluster(t)
	stack := exampleStack(t, "python/containers", env)
	stack.Run("config", "set", "--plaintext", "sshKey", key)
	assert.Equal(t, map[string]any{"dns": "192.168.1.61", "git": "192.168.1.62", "media": "192.168.1.63"}, upAndSettle(stack)["addresses"])
	before := simulatedVM(t, cluster, stack, "media")
	assert.Contains(t, before.Login.SSHKeys, key)
	require.NoError(t, cluster.WriteVolume(before.Node, before.Volumes["mp1"].ID, "films"))

	stack.Run("config", "set", "mediaSize", "200G")
	upAndSettle(stack)
	after := simulatedVM(t, cluster, stack, "media")
	assert.Contains(t, after.Config["mp1"], "size=200G")
	assert.Equal(t, before.Boots, after.Boots)
	assert.Equal(t, "films", after.Volumes["mp1"].Token)
	stack.Destroy()
}

func TestTheDiskMoveExampleNeverRestarts(t *testing.T) {
	t.Parallel()
	cluster, env := defaultCluster(t)
	stack := exampleStack(t, "yaml/disk-move", env)
	volume := upAndSettle(stack)["volume"].(string)
	before := simulatedVM(t, cluster, stack, "files")
	require.NoError(t, cluster.WriteVolume(before.Node, volume, "photos"))

	stack.Run("config", "set-all", "--plaintext", "storage=nas1", "--plaintext", "format=qcow2")
	assert.Regexp(t, `^nas1:.*\.qcow2$`, upAndSettle(stack)["volume"])
	after := simulatedVM(t, cluster, stack, "files")
	assert.Equal(t, before.Boots, after.Boots)
	assert.Equal(t, "photos", after.Volumes["scsi1"].Token)
	stack.Destroy()
}

func TestTheOpenNebulaExampleAttachesItsDisk(t *testing.T) {
	t.Parallel()
	cloud, env := defaultCloud(t)
	stack := exampleStack(t, "yaml/opennebula", env)
	assert.Regexp(t, ipv4Pattern, upAndSettle(stack)["address"])
	vm, _ := cloud.VM(int(stack.Resources()["app"].Outputs["vmId"].(float64)))
	assert.Equal(t, "RUNNING", vm.State)
	assert.Contains(t, vm.Disks, "vdb")
	stack.Destroy()
}

func TestTheAutomationExamplesCleanUpAfterTheirJob(t *testing.T) {
	t.Parallel()
	for language, command := range map[string]string{"typescript": "npm start", "python": "venv/bin/python main.py"} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			_, env := defaultCluster(t)
			result := exampleStack(t, language+"/automation", env).Exec("sh", "-c", command)
			assert.Regexp(t, "The runner is ready at "+ipv4Pattern, result.Output)
		})
	}
}

func TestThePreviewEnvironmentExampleStreamsProgressWithNoPluginInstalled(t *testing.T) {
	t.Parallel()
	_, env := defaultCluster(t)
	stack := pulumitest.NewStackWithoutPlugin(t, env)
	stack.Copy("examples/go/preview-environment")
	writeGoModule(t, stack)

	first := stack.Exec("go", "run", ".", "up", "pr-42").Stdout
	assert.Regexp(t, `(?is)preview-pr-42: [^\n]*clon.*\npr-42 is ready at `+ipv4Pattern, first)
	again := stack.Exec("go", "run", ".", "up", "pr-42").Stdout
	assert.Regexp(t, `^pr-42 is ready at `+ipv4Pattern+`\n$`, again, "a second up has nothing to do")
	stack.Exec("go", "run", ".", "destroy", "pr-42")
}

func TestEveryExampleInTheSchemaRuns(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob(pulumitest.Path("provider/internal/resource/examples/*/*.yaml"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		platform, name := filepath.Base(filepath.Dir(path)), strings.TrimSuffix(filepath.Base(path), ".yaml")
		t.Run(platform+"-"+name, func(t *testing.T) {
			t.Parallel()
			spec := proxmoxsim.DefaultSpec()
			spec.VMs = append(spec.VMs, proxmoxsim.VMSpec{ID: 8000, Container: true, Config: map[string]string{"hostname": "dns"}})
			simulated, cluster := pulumitest.Proxmox(t, proxmoxsim.Options{Spec: spec})
			requireLeftAsFound(t, simulated.Inventory)
			requireLeftAsFound(t, simulated.Configuration)
			one, cloud := pulumitest.OpenNebula(t, opennebulasim.Options{})
			_, err := one.Call("one.vm.allocate", "NAME=dns CPU=1 MEMORY=64", true)
			require.NoError(t, err)
			requireLeftAsFound(t, one.Inventory)
			program, err := os.ReadFile(path)
			require.NoError(t, err)
			stack := pulumitest.NewStack(t, cluster, cloud)
			stack.Program("%s", program)
			result := stack.Run("up", "--yes")
			if strings.HasPrefix(name, "get") {
				assert.NotEmpty(t, stack.Outputs())
				return
			}
			result.Says("virt:"+platform+":"+name, "created")
			stack.RequireSettled()
			stack.Destroy()
		})
	}
}
