package tests

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

func configuration(cluster *sim.Cluster) string { return strings.Join(cluster.Configuration(), "\n") }

func TestTheClusterExampleMakesItsGuestsWithTheTokenThatItMade(t *testing.T) {
	t.Parallel()
	cluster, env := defaultCluster(t)
	stack := exampleStack(t, "yaml/cluster", env)
	assert.NotContains(t, stack.Preview().Output, "warning")
	assert.NotContains(t, stack.Run("up", "--yes").Output, "warning")
	stack.RequireSettled()
	for name, slot := range map[string]string{"web": "scsi0", "proxy": "rootfs"} {
		guest := simulatedVM(t, cluster, stack, name)
		assert.Equal(t, "running", guest.Status)
		assert.Regexp(t, "^guests:", guest.Config[slot])
		assert.Contains(t, guest.Config["net0"], "bridge=apps")
	}
	assert.True(t, slices.ContainsFunc(cluster.Tasks(), func(task sim.Task) bool { return strings.Contains(task.UPID, ":deploy@pve!pulumi:") }))
	assert.Contains(t, configuration(cluster), "enable:1")
	stack.Destroy()
}

func TestTheManualsStepsGiveTheStockStorageAContentType(t *testing.T) {
	t.Parallel()
	spec := sim.DefaultSpec()
	spec.Storages[0].Content = []string{"iso", "vztmpl", "backup"}
	cluster, env := pulumitest.Proxmox(t, sim.Options{Spec: spec})
	requireLeftAsFound(t, cluster.Configuration)
	stack := pulumitest.NewStack(t, env)
	stack.Program("")
	stack.Run("import", "--yes", "--protect=false", "virt:proxmox:Storage", "local", "local")
	page, err := os.ReadFile(pulumitest.Path("docs/storage-definitions.md"))
	require.NoError(t, err)
	program := regexp.MustCompile("(?s)```yaml\n(resources:\n  local:.*?)```").FindSubmatch(page)
	require.NotNil(t, program)
	stack.Program("%s", program[1])
	assert.NotContains(t, stack.Run("up", "--yes").Output, "warning")
	stack.RequireSettled()
	assert.Contains(t, configuration(cluster), "content:backup,import,iso,vztmpl")
	stack.Destroy()
}

func TestFortyConfigurationObjectsAreMadeChangedAndDeletedTogether(t *testing.T) {
	t.Parallel()
	cluster, env := defaultCluster(t)
	program := func(round int) string {
		text := `
resources:
  ci: {type: "virt:proxmox:User", properties: {name: ci@pve}}
  zone: {type: "virt:proxmox:SdnZone", properties: {simple: {}}}`
		for i := range 5 {
			text += fmt.Sprintf(`
  role%[1]d: {type: "virt:proxmox:Role", properties: {privileges: [VM.Audit, %[3]s]}}
  grant%[1]d: {type: "virt:proxmox:Acl", properties: {path: /vms/%[2]d0%[1]d, user: "${ci.name}", role: "${role%[1]d.name}"}}
  token%[1]d: {type: "virt:proxmox:ApiToken", properties: {user: "${ci.name}", comment: round %[2]d}}
  group%[1]d: {type: "virt:proxmox:SecurityGroup", properties: {rules: [{action: ACCEPT, protocol: tcp, destinationPort: "8%[2]d"}]}}
  set%[1]d: {type: "virt:proxmox:IpSet", properties: {entries: [{address: 10.0.0.%[2]d}]}}
  store%[1]d: {type: "virt:proxmox:Storage", properties: {directory: {path: /srv/%[1]d}, nodes: [pve%[2]d]}}
  net%[1]d: {type: "virt:proxmox:SdnVnet", properties: {zone: "${zone.name}", alias: round %[2]d}}
  usb%[1]d: {type: "virt:proxmox:UsbMapping", properties: {devices: {pve%[2]d: {port: 1-2}}}}`, i, round, []string{"VM.Clone", "VM.Backup"}[round-1])
		}
		return text + "\noutputs: {token: '${token0.token}'}"
	}
	stack := pulumitest.NewStack(t, env)
	stack.Program("%s", program(1))
	stack.Up("--parallel", "50")
	token := stack.Outputs()["token"]
	require.Regexp(t, `^ci@pve!token0=`, token)

	stack.Program("%s", program(2))
	stack.Up("--parallel", "50").Says("35 updated", "5 replaced")
	stack.RequireSettled()
	assert.Equal(t, token, stack.Outputs()["token"])
	assert.NotContains(t, stack.State(), token)
	stack.Destroy("--parallel", "50")
	for _, r := range cluster.Requests() {
		if r.Method != http.MethodGet {
			assert.Equal(t, http.StatusOK, r.Status, "%s %s", r.Method, r.Path)
		}
	}
}

func TestAProgramCannotLockItsOwnerOut(t *testing.T) {
	t.Parallel()
	spec := sim.DefaultSpec()
	spec.ClientAddress = "198.51.100.7"
	cluster, env := pulumitest.Proxmox(t, sim.Options{Spec: spec})
	requireLeftAsFound(t, cluster.Configuration)
	stack := pulumitest.NewStack(t, env)
	user, _, _ := strings.Cut(cluster.Token(), "!")
	stack.Program(`
resources:
  grant:
    type: virt:proxmox:Acl
    properties: {path: /vms, user: %s, role: NoAccess}`, user)
	stack.Try("up", "--yes").MustFail("this run is logged in as", "Make the change with another login")

	stack.Program(`
resources:
  firewall:
    type: virt:proxmox:ClusterFirewall
    properties: {enabled: true}`)
	stack.TryUp().MustFail("did not get through, so it stays off")
	stack.Destroy()
}

func TestAStrangersStagedZoneAndABackupServersKeyStopARun(t *testing.T) {
	t.Parallel()
	cluster, env := pulumitest.Proxmox(t, sim.Options{})
	const program = `
resources:
  pbs:
    type: virt:proxmox:Storage
    properties:
      pbs: {server: pbs.example.com, datastore: %s, password: the secret, encrypt: true}
  %s
outputs: {key: "${pbs.encryptionKey}"}`
	stack := pulumitest.NewStack(t, env)
	stack.Program(program, "first", "")
	stack.Up()
	assert.Equal(t, cluster.StorageSecret("pbs", "encryption-key"), stack.Outputs()["key"])
	stack.Program(program, "second", "")
	stack.Try("up", "--yes").MustFail("would delete its encryption key")

	_, err := cluster.Do(http.MethodPost, "/cluster/sdn/zones", map[string]string{"zone": "theirs", "type": "simple"})
	require.NoError(t, err)
	stack.Program(program, "first", `ours: {type: "virt:proxmox:SdnZone", properties: {simple: {}}}`)
	stack.TryUp().MustFail("staged changes to SDN zone theirs")
	assert.NotContains(t, configuration(cluster), "running zone")
}
