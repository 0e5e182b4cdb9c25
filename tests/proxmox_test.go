package tests

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/internal/sandbox"
	"github.com/pulumivirt/pulumi-virt/internal/testkit/apischema"
	"github.com/pulumivirt/pulumi-virt/internal/version"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

const firstVM = "/nodes/pve1/qemu/100"

// proxmoxStack returns a stack on a cluster that must end as it began, and see only requests that the API's schema allows.
func proxmoxStack(t *testing.T, options sim.Options) (*sim.Cluster, *pulumitest.Stack) {
	t.Helper()
	cluster, env := pulumitest.Proxmox(t, options)
	requireLeftAsFound(t, cluster.Inventory)
	t.Run("API schema", func(t *testing.T) {
		t.Parallel() // It goes on when the calling test has returned.
		apischema.Check(t, cluster.Requests())
	})
	return cluster, pulumitest.NewStack(t, env)
}

// control runs the call sequence of another tool against the simulator, in virtual time, with VM 100 cloned and booted.
func control(t *testing.T, options sim.Options, naive func(*testing.T, *sim.Cluster)) {
	t.Run("control", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			cluster, err := sim.New(options)
			require.NoError(t, err)
			defer cluster.Close()
			require.NoError(t, naively(cluster, http.MethodPost, "/nodes/pve1/qemu/9000/clone", "newid", "100", "full", "1"))
			require.NoError(t, naively(cluster, http.MethodPost, firstVM+"/status/start"))
			time.Sleep(time.Minute)
			naive(t, cluster)
		})
	})
}

func naively(cluster *sim.Cluster, method, path string, namesAndValues ...string) error {
	params := map[string]string{}
	for pair := range slices.Chunk(namesAndValues, 2) {
		params[pair[0]] = pair[1]
	}
	_, err := cluster.Do(method, path, params)
	return err
}

func requestsTo(cluster *sim.Cluster, suffix string) []sim.Request {
	return slices.DeleteFunc(cluster.Requests(), func(r sim.Request) bool { return !strings.HasSuffix(r.Method+" "+r.Route, suffix) })
}

const stalledVM = `
  vm:
    type: virt:proxmox:Vm
    properties:
      node: pve1
      cloudInit: {user: ubuntu, password: correct horse}
      %s
      disks:
        virtio0: {storage: local-lvm, size: 20G, iothread: true, discard: true%s}`

func TestOneDestroyEndsAVMWhoseDestroyTaskStalls(t *testing.T) {
	t.Parallel()
	control(t, sim.Options{Version: "8.2", Faults: []string{sim.StalledDestroy}}, func(t *testing.T, cluster *sim.Cluster) {
		require.NoError(t, naively(cluster, http.MethodPost, firstVM+"/status/stop"))
		_, err := cluster.Submit(http.MethodDelete, firstVM, map[string]string{"purge": "1", "destroy-unreferenced-disks": "1"})
		require.NoError(t, err)
		time.Sleep(30 * time.Minute)
		assert.Equal(t, []string{"qmdestroy 100"}, cluster.Inventory().RunningTasks)
		assert.Len(t, cluster.Volumes(), 3, "only the template's two and the containers' template are left")
	})
	// No API call of 8.2 makes a disk of a downloaded image, so there the VM is a clone.
	for version, program := range map[string]string{
		"8.2": "resources:" + fmt.Sprintf(stalledVM, "clone: {name: debian-12}", ""),
		"8.4": `resources:
  image:
    type: virt:proxmox:Image
    properties: {storage: local, node: pve1, url: "https://images.example/jammy-server-cloudimg-amd64.img"}` +
			fmt.Sprintf(stalledVM, "", `, image: "${image.volume}"`),
	} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			cluster, stack := proxmoxStack(t, sim.Options{Version: version, Faults: []string{sim.StalledDestroy}})
			stack.Program("%s", program)
			stack.Up()
			stack.RequireSettled()
			assert.NotContains(t, stack.State(), "correct horse")
			stack.Destroy().Says("task qmdestroy 100 on pve1 stalled")
			deletes := requestsTo(cluster, "DELETE /nodes/{node}/qemu/{vmid}")
			require.Len(t, deletes, 2)
			assert.False(t, deletes[0].Params.Has("destroy-unreferenced-disks"))
		})
	}
}

func TestDestroyNeverWaitsForAGuestThatNeverAnswers(t *testing.T) {
	t.Parallel()
	options := sim.Options{Version: "8.2", Faults: []string{sim.SilentAgent}}
	control(t, options, func(t *testing.T, cluster *sim.Cluster) {
		assert.ErrorContains(t, naively(cluster, http.MethodGet, firstVM+"/agent/network-get-interfaces"), "guest agent is not running")
		_, err := cluster.Submit(http.MethodPost, firstVM+"/status/shutdown", nil)
		require.NoError(t, err)
		time.Sleep(6 * time.Minute)
		assert.ErrorContains(t, naively(cluster, http.MethodPost, firstVM+"/status/stop"), "can't lock file")
	})
	for _, blocker := range []string{"shutdown", "reboot"} {
		t.Run(blocker, func(t *testing.T) {
			t.Parallel()
			cluster, stack := proxmoxStack(t, options)
			stack.Program(`
resources:
  vm:
    type: virt:proxmox:Vm
    properties:
      node: pve1
      clone: {name: debian-12}
      agent: true
      cores: 4
      cpuType: host
      memory: 4096 MiB
      disks:
        scsi0: {storage: local-lvm, size: 40G}
      nics:
        net0: {model: virtio, bridge: V10, ipv4: 10.0.10.5/24, gateway4: 10.0.10.1}
      cloudInit:
        sshKeys: ["    ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl ops@example.com\n"]
outputs:
  address: ${vm.ipv4Address}`)
			stack.Up()
			assert.Empty(t, requestsTo(cluster, "/agent/network-get-interfaces"))
			// A refresh asks once, so that the output does not contradict an agent that answers.
			stack.RequireSettled()
			assert.Len(t, requestsTo(cluster, "/agent/network-get-interfaces"), 1)
			assert.Equal(t, "10.0.10.5", stack.Outputs()["address"])

			task, err := cluster.Submit(http.MethodPost, firstVM+"/status/"+blocker, map[string]string{"timeout": "86400"})
			require.NoError(t, err)
			stack.Destroy()
			assert.ErrorContains(t, cluster.Wait(task), "interrupt")
			assert.Len(t, requestsTo(cluster, "/agent/network-get-interfaces"), 1)
		})
	}
}

func TestRoundsOfUpAndDestroyLeaveAFlakyStorageAsFound(t *testing.T) {
	t.Parallel()
	options := sim.Options{Faults: []string{sim.FlakyFree}}
	control(t, options, func(t *testing.T, cluster *sim.Cluster) {
		require.NoError(t, naively(cluster, http.MethodPost, firstVM+"/status/stop"))
		require.NoError(t, naively(cluster, http.MethodDelete, firstVM))
		assert.ErrorContains(t, naively(cluster, http.MethodPost, "/nodes/pve1/qemu/9000/clone", "newid", "100", "full", "1"), "vm-100-cloudinit already exists")
		require.NoError(t, naively(cluster, http.MethodPost, "/nodes/pve1/qemu/9000/clone", "newid", "101", "full", "1"))
		assert.ErrorContains(t, naively(cluster, http.MethodPost, "/nodes/pve1/qemu/101/config", "scsi0", "cephpool:vm-101-cloudinit"),
			"cloud-init drive is already attached at 'ide0'")
	})

	cluster, stack := proxmoxStack(t, options)
	found := cluster.Inventory()
	stack.Program("%s", clones(4))
	for range 2 {
		stack.Up()
		stack.RequireSettled()
		stack.Destroy()
		require.Equal(t, found, cluster.Inventory())
	}

	const leftover = "cephpool:vm-100-cloudinit"
	require.NoError(t, cluster.AddVolume(sim.VolumeSpec{ID: leftover}))
	stack.Program("%s\n      vmId: 100", clones(1))
	stack.TryUp().MustFail("pvesm free " + leftover)
	stack.Program("%s", clones(1))
	stack.Up()
	_, taken := cluster.VM(100)
	assert.False(t, taken)
	stack.Destroy()
	require.NoError(t, cluster.SetFault(sim.FlakyFree, false))
	require.NoError(t, naively(cluster, http.MethodDelete, "/nodes/pve1/storage/cephpool/content/"+leftover), "it is not ours to remove")
}

func clones(n int) string {
	program := "resources:"
	for i := range n {
		program += fmt.Sprintf(`
  vm%d:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
      cloudInit: {user: debian}`, i)
	}
	return program
}

func TestADiskMovesLiveAndItsOptionsCostOneRestart(t *testing.T) {
	t.Parallel()
	options := sim.Options{Faults: []string{sim.SlowRestart}}
	control(t, options, func(t *testing.T, cluster *sim.Cluster) {
		require.NoError(t, naively(cluster, http.MethodPost, firstVM+"/move_disk", "disk", "scsi0", "storage", "nas1", "format", "qcow2", "delete", "1"))
		require.NoError(t, naively(cluster, http.MethodPost, firstVM+"/config", "scsi0", "nas1:100/vm-100-disk-0.qcow2,discard=on"))
		require.NoError(t, naively(cluster, http.MethodPost, firstVM+"/status/reboot"))
		time.Sleep(time.Second) // The client's next poll.
		vm, _ := cluster.VM(100)
		require.Equal(t, "stopped", vm.Status)
		assert.ErrorContains(t, naively(cluster, http.MethodPost, firstVM+"/status/start"), "VM 100 already running")
	})

	cluster, stack := proxmoxStack(t, options)
	const program = `
resources:
  vm:
    type: virt:proxmox:Vm
    properties:
      node: pve1
      clone: {name: debian-12}
      tags: [ha, terraform]
      waitFor: agent
      disks:
        scsi1: {size: 40G, %s}`
	stack.Program(program, "storage: cephpool, format: raw, discard: true, ssd: true")
	stack.Up()
	before, _ := cluster.VM(100)

	stack.Program(program, "storage: nas1, format: qcow2, discard: false, ssd: false")
	stack.Preview().Says("move scsi1 from cephpool to nas1 (live, 40G)", "restart, for: scsi1")
	stack.Up()
	stack.RequireSettled()
	after, _ := cluster.VM(100)
	assert.Equal(t, "nas1:100/vm-100-disk-0.qcow2,size=40G", after.Config["scsi1"])
	assert.Equal(t, before.Volumes["scsi1"].Token, after.Volumes["scsi1"].Token)
	assert.Equal(t, before.Volumes["scsi0"], after.Volumes["scsi0"])
	assert.Equal(t, []any{"running", 2}, []any{after.Status, after.Boots})
	assert.NotContains(t, cluster.Inventory().Volumes, before.Volumes["scsi1"].ID)
	assert.Empty(t, requestsTo(cluster, "/status/reboot"), "so no start can follow one")

	stack.Program(program, "storage: local, format: qcow2")
	assert.NotContains(t, stack.Up().Output, "restart, for")
	moved, _ := cluster.VM(100)
	assert.Equal(t, after.PID, moved.PID)
	stack.Destroy()
}

func TestTwoStacksAtOnceGiveEveryVMItsOwnVMID(t *testing.T) {
	t.Parallel()
	cluster, env := pulumitest.Proxmox(t, sim.Options{Speed: 10})
	requireLeftAsFound(t, cluster.Inventory)
	stacks := []*pulumitest.Stack{pulumitest.NewStack(t, env), pulumitest.NewStack(t, env)}
	var processes []*pulumitest.Process
	for _, stack := range stacks {
		stack.Program("%s", clones(20))
		processes = append(processes, stack.Start("up", "--yes", "--skip-preview", "--parallel", "20"))
	}
	ids := map[any]bool{}
	for i, process := range processes {
		process.Wait().Must()
		stacks[i].RequireSettled()
		for _, resource := range stacks[i].Resources() {
			if resource.Type == "virt:proxmox:Vm" {
				ids[resource.Outputs["vmId"]] = true
			}
		}
	}
	assert.Len(t, ids, 40)
	assert.Len(t, cluster.VMs(), 41)
	var destroys sync.WaitGroup
	for _, stack := range stacks {
		process := stack.Start("destroy", "--yes", "--skip-preview")
		destroys.Go(func() { assert.NoError(t, process.Wait().Err) })
	}
	destroys.Wait()
}

func TestMistakesFailInPreviewWithTheValidChoices(t *testing.T) {
	t.Parallel()
	cluster, stack := proxmoxStack(t, sim.Options{})
	for properties, want := range map[string]string{
		"node: pve9":                           "Valid choices: pve1, pve2, pve3",
		"disks: {scsi0: {storage: ceph}}":      "Valid choices: cephpool, local, local-lvm, nas1",
		"nics: {net0: {bridge: vmbr1}}":        "Valid choices: V10, vmbr0",
		"disks: {sda: {}}":                     "Valid choices: scsi0 to scsi30",
		"disks: {scsi0: {format: qcow2}}":      "Valid choices: raw",
		"disks: {scsi0: {size: 2G}}":           "is 2G, but scsi0 already has 4G",
		"memory: 2048":                         "has no unit",
		"cloudInit: {sshKeys: [not-a-key] }":   "cloudInit.sshKeys",
		"nics: {net0: {ipv4: '10.0.0.5/33' }}": "like 10.0.0.5/24",
	} {
		stack.Program("resources: {vm: {type: 'virt:proxmox:Vm', properties: {clone: {vmId: 9000}, %s}}}", properties)
		stack.Try("preview").MustFail(want)
	}
	stack.Program("resources: {vm: {type: 'virt:proxmox:Vm', properties: {clone: {name: debian12}}}}")
	stack.Preview().Says("warning", `Did you mean "debian-12"?`)
	stack.TryUp().MustFail(`there is no VM or template "debian12"`)
	assert.Empty(t, slices.DeleteFunc(cluster.Requests(), func(r sim.Request) bool { return r.Method == http.MethodGet }))
}

func TestAChangedTokenOrProviderVersionReplacesNothing(t *testing.T) {
	t.Parallel()
	cluster, stack := proxmoxStack(t, sim.Options{})
	const program = `
resources:
  other:
    type: pulumi:providers:virt
    properties:
      proxmox: {apiToken: "%s"}
  explicit:
    type: virt:proxmox:Vm
    properties: {powerState: stopped}
    options: {provider: "${other}"}
  default:
    type: virt:proxmox:Vm
    properties: {powerState: stopped}
    options: {version: %s}`
	stack.Program(program, cluster.Token(), version.Version)
	stack.Up()
	_, secret, _ := strings.Cut(cluster.Token(), "=")
	assert.NotContains(t, stack.State(), secret, "neither from the program nor from the environment")
	before := cluster.VMs()

	rotated, err := cluster.AddToken(sim.Token{ID: sim.AdminUser + "!rotated"})
	require.NoError(t, err)
	stack.Run("config", "set", "--secret", "--path", "virt:proxmox.apiToken", rotated)
	stack.Run("config", "set", "--path", "virt:proxmox.vmIdRange.min", "500")
	require.NoError(t, sandbox.InstallPlugin(stack.Env, pulumitest.Path("bin", "pulumi-resource-virt"), "99.0.0"))
	stack.Program(program, rotated, "99.0.0")
	assert.NotContains(t, stack.Up().Output, "replace")
	assert.Equal(t, before, cluster.VMs())
	stack.RequireSettled()
	stack.Destroy()
	assert.Equal(t, sim.AdminUser+"!rotated", requestsTo(cluster, "DELETE /nodes/{node}/qemu/{vmid}")[0].User)
}

func TestAnUntrustedCertificateNamesItsFingerprintAndTheWaysToTrustIt(t *testing.T) {
	t.Parallel()
	cluster, stack := proxmoxStack(t, sim.Options{})
	stack.Program("%s", clones(1))
	fingerprint := stack.Env["PROXMOX_VE_FINGERPRINT"]
	delete(stack.Env, "PROXMOX_VE_FINGERPRINT")
	stack.Try("preview").MustFail("is not trusted", fingerprint, "proxmox.caCertificate")
	stack.Write("ca.pem", strings.ReplaceAll(cluster.CACertificate(), "\n", "\r\n"))
	stack.Run("config", "set", "--path", "virt:proxmox.caCertificate", "ca.pem")
	stack.Preview()
}

func TestAVMIsImportedByCommandAndByOption(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"command", "option"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			cluster, stack := proxmoxStack(t, sim.Options{})
			require.NoError(t, naively(cluster, http.MethodPost, "/nodes/pve1/qemu/9000/clone", "newid", "100", "name", "legacy"))
			require.NoError(t, naively(cluster, http.MethodPost, firstVM+"/config", "cores", "6", "ipconfig0", "ip=10.0.0.5/24", "description", "two\nlines"))
			if how == "command" {
				stack.Program("resources: {}")
				generated := stack.Import("virt:proxmox:Vm", "legacy", "pve1/qemu/100")
				assert.Contains(t, generated, "cores: 6")
				stack.Program("%s", strings.Replace(generated, "protect: true", "protect: false", 1))
			} else {
				stack.Program(`
resources:
  legacy:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12, linked: true}
      cores: 6
    options: {import: pve1/100}`)
			}
			stack.Up()
			stack.RequireSettled()
			stack.Up()
			assert.Empty(t, slices.DeleteFunc(cluster.Requests(), func(r sim.Request) bool { return r.Method == http.MethodGet }))
			stack.Destroy()
		})
	}
}
