package tests

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/internal/version"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

var release = flag.Bool("release", false, "record this version's schema and state under testdata/released")

const releasedDir = "testdata/released"

// surface lists all that a program can rely on in a schema, one fact a line.
func surface(t *testing.T) (facts []string) {
	var spec schema.PackageSpec
	readJSON(t, pulumitest.Path("schema.json"), &spec)
	describe := func(owner string, properties map[string]schema.PropertySpec, required []string) {
		facts = append(facts, owner)
		for name, property := range properties {
			typ, err := json.Marshal(property.TypeSpec)
			require.NoError(t, err)
			facts = append(facts, fmt.Sprintf("%s %s %s required=%t secret=%t", owner, name, typ, slices.Contains(required, name), property.Secret))
		}
	}
	describe("config in", spec.Config.Variables, spec.Config.Required)
	for token, r := range spec.Resources {
		describe(token+" in", r.InputProperties, r.RequiredInputs)
		describe(token+" out", r.Properties, r.Required)
	}
	for token, f := range spec.Functions {
		if f.Inputs != nil {
			describe(token+" in", f.Inputs.Properties, f.Inputs.Required)
		}
		describe(token+" out", f.ReturnType.ObjectTypeSpec.Properties, f.ReturnType.ObjectTypeSpec.Required)
	}
	for token, typ := range spec.Types {
		describe(token+" type", typ.Properties, typ.Required)
		for _, value := range typ.Enum {
			facts = append(facts, fmt.Sprintf("%s value %v %s", token, value.Value, value.Name))
		}
	}
	for i, fact := range facts {
		facts[i] = strings.TrimSpace(fact)
	}
	slices.Sort(facts)
	return facts
}

// breaks lists what a later surface has lost, and what it newly demands of a program.
func breaks(released, now []string) (broken []string) {
	for _, fact := range released {
		if !slices.Contains(now, fact) {
			broken = append(broken, "gone or changed: "+fact)
		}
	}
	for _, fact := range now {
		words := strings.Fields(fact)
		if strings.Contains(fact, "required=true") && words[1] != "out" && !slices.Contains(released, fact) && slices.Contains(released, words[0]+" "+words[1]) {
			broken = append(broken, "newly required: "+fact)
		}
	}
	return broken
}

func TestTheSchemaCheckNoticesABreak(t *testing.T) {
	released := []string{"Vm in", "Vm in cores integer required=false"}
	assert.Empty(t, breaks(released, append([]string{"Vm in tags array required=false", "New in", "New in a string required=true"}, released...)))
	assert.Len(t, breaks(released, []string{"Vm in", "Vm in cores string required=false"}), 1)
	assert.Len(t, breaks(released, append([]string{"Vm in node string required=true"}, released...)), 1)
}

func readJSON(t *testing.T, path string, v any) {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, v))
}

// stored is what a release left on the Proxmox cluster.
type stored struct {
	VMs     []sim.VMSpec
	Volumes []storedVolume
}

type storedVolume struct {
	ID, Node string
	Size     int64
}

// sourcePosition matches the parts of state that name paths of the machine that made it.
var sourcePosition = regexp.MustCompile(`,\s*"(sourcePosition": "[^"]*"|stackTrace": \[[^\]]*\])`)

// releasedStack has the same URNs in every run, since marks on the server are made from them.
func releasedStack(t *testing.T, program string, env ...map[string]string) *pulumitest.Stack {
	stack := pulumitest.NewStack(t, env...)
	stack.Name = "released"
	stack.Program(program)
	return stack
}

// The stored program has this disk dropped, and its data kept.
const keptDisk = "        scsi2: {storage: nas1, size: 1G}\n"

func withKeptDisk(program string) string {
	return strings.Replace(program, "        scsi1: {diskId", keptDisk+"        scsi1: {diskId", 1)
}

func record(t *testing.T) {
	dir := filepath.Join(releasedDir, version.Version)
	require.NoError(t, os.MkdirAll(dir, 0o755))
	program, err := os.ReadFile(filepath.Join(releasedDir, "program.yaml"))
	require.NoError(t, err)
	cluster, clusterEnv := pulumitest.Proxmox(t, sim.Options{})
	_, cloudEnv := pulumitest.OpenNebula(t, opennebulasim.Options{})
	stack := releasedStack(t, withKeptDisk(string(program)), clusterEnv, cloudEnv)
	stack.Up()
	stack.Program(string(program))
	stack.Up()

	var server stored
	leftOut := []int{9000}
	for _, vm := range cluster.VMs() {
		if vm.Container {
			leftOut = append(leftOut, vm.ID)
		} else if vm.ID != 9000 && !strings.HasPrefix(vm.Config["name"], "state-only") {
			config := maps.Clone(vm.Config)
			maps.DeleteFunc(config, func(key, _ string) bool { return slices.Contains([]string{"meta", "parent", "vmgenid"}, key) })
			server.VMs = append(server.VMs, sim.VMSpec{ID: vm.ID, Node: vm.Node, Config: config, Running: vm.Status == "running"})
		}
	}
	for _, volume := range cluster.Volumes() {
		if !slices.Contains(leftOut, volume.Owner) && !strings.Contains(volume.ID, ":vztmpl/") {
			server.Volumes = append(server.Volumes, storedVolume{volume.ID, volume.Node, int64(volume.Size)})
		}
	}
	serverText, err := json.MarshalIndent(server, "", "  ")
	require.NoError(t, err)
	for name, text := range map[string]string{
		"schema.txt": strings.Join(surface(t), "\n") + "\n", "program.yaml": string(program), "cluster.json": string(serverText) + "\n",
		"state.json": sourcePosition.ReplaceAllString(stack.Run("stack", "export", "--show-secrets").Stdout, ""),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
}

func TestEveryReleasesProgramsAndStateStillWork(t *testing.T) {
	t.Parallel()
	if *release {
		record(t)
	}
	states, err := filepath.Glob(pulumitest.Path("tests", releasedDir, "*", "state.json"))
	require.NoError(t, err)
	require.NotEmpty(t, states)
	for _, state := range states {
		dir := filepath.Dir(state)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			facts, err := os.ReadFile(filepath.Join(dir, "schema.txt"))
			require.NoError(t, err)
			assert.Empty(t, breaks(strings.Split(strings.TrimSpace(string(facts)), "\n"), surface(t)))
			reopen(t, dir)
		})
	}
}

// reopen loads a release's stack on a cluster that has what that release left there.
func reopen(t *testing.T, dir string) {
	program, err := os.ReadFile(filepath.Join(dir, "program.yaml"))
	require.NoError(t, err)
	cluster, env := pulumitest.Proxmox(t, sim.Options{})
	requireLeftAsFound(t, cluster.Inventory)
	var server stored
	readJSON(t, filepath.Join(dir, "cluster.json"), &server)
	for _, volume := range server.Volumes {
		require.NoError(t, cluster.AddVolume(sim.VolumeSpec{ID: volume.ID, Node: volume.Node, Size: sim.Size(volume.Size)}))
	}
	for _, vm := range server.VMs {
		require.NoError(t, cluster.AddVM(vm))
	}
	stack := releasedStack(t, string(program), env)
	stack.Run("stack", "import", "--file", filepath.Join(dir, "state.json"))
	assert.NotRegexp(t, `virt:\w+:\w+ \S+ +(create|update|replace|delete)`, stack.Preview().Output, "every resource's state opens, and means what it did")

	// The simulated cluster is a new one, and has only the guests and volumes again.
	var targets []string
	for name, token := range map[string]string{"vm": "Vm", "data": "Disk", "image": "Image", "seed": "CloudInit"} {
		targets = append(targets, "--target", stack.URN("virt:proxmox:"+token, name))
	}
	stack.Env["VIRT_TRUST_IDENTITY"] = "true"
	stack.Refresh(append(targets, "--expect-no-changes")...)
	delete(stack.Env, "VIRT_TRUST_IDENTITY")

	before, _ := cluster.VM(200)
	stack.Program(withKeptDisk(strings.Replace(string(program), "      cores: 4\n", "", 1)))
	stack.Up(targets...)
	after, _ := cluster.VM(200)
	assert.Equal(t, "2", after.Config["cores"], "a dropped input goes back to the template's value")
	assert.Equal(t, before.Volumes["unused0"], after.Volumes["scsi2"], "a kept disk comes back")
	assert.Equal(t, before.Config["ide0"], after.Config["ide0"], "the seed keeps its name")
	stack.Destroy(targets...)
}
