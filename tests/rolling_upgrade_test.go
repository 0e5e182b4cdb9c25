package tests

import (
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

func TestTheRollingUpgradeExampleTakesDownOneVMAtATimeAndKeepsItsData(t *testing.T) {
	t.Parallel()
	const broken, good = "https://images.example.com/broken.qcow2", "https://images.example.com/debian-13.qcow2"
	cluster, env := defaultCluster(t)
	cluster.SetDownload(broken, proxmoxsim.Download{Guest: &proxmoxsim.Guest{CloudInitError: "Failed to mount /srv"}})
	stack := exampleStack(t, "typescript/rolling-upgrade", env)
	stack.Up()
	requireTheDemoHasTheSameProgram(t, stack)

	var members []int
	before := map[int]proxmoxsim.VM{}
	for _, vm := range cluster.VMs() {
		if vm.Status == "running" {
			members, before[vm.ID] = append(members, vm.ID), vm
			require.NoError(t, cluster.Write(vm.ID, "scsi0", "the old system"))
			require.NoError(t, cluster.Write(vm.ID, "virtio1", fmt.Sprint("the data of ", vm.ID)))
		}
	}
	require.Len(t, members, 3)
	requireAllRunOn := func(system string) {
		t.Helper()
		require.Empty(t, cluster.Unready(members...))
		for _, id := range members {
			vm, _ := cluster.VM(id)
			require.Equal(t, system, vm.Volumes["scsi0"].Token)
			require.Equal(t, fmt.Sprint("the data of ", id), vm.Volumes["virtio1"].Token)
			require.Equal(t, before[id].Config["net0"], vm.Config["net0"])
			require.NotContains(t, fmt.Sprint(vm.Config), "unused")
		}
	}

	outages := watchOutages(cluster, members)
	stack.TryUp("--config", "image="+broken).MustFail("Failed to mount /srv", "The old disks are back", "goes no further")
	requireAllRunOn("the old system")
	assert.Len(t, outages(), 1, "only the first VM has tried the image")

	stack.Run("config", "rm", "image")
	assert.NotContains(t, stack.Preview().Output, "rebuilt", "going back to the old image")

	outages = watchOutages(cluster, members)
	stack.Up("--config", "image="+good)
	image, found := cluster.Volume("", stack.Resources()["debian-13"].Outputs["volume"].(string))
	require.True(t, found)
	requireAllRunOn(image.Token)
	assert.ElementsMatch(t, []string{fmt.Sprint(members[0:1]), fmt.Sprint(members[1:2]), fmt.Sprint(members[2:3])}, outages(),
		"each VM has been down or unready, and never with another")
	stack.RequireSettled()
	stack.Destroy()
}

// watchOutages looks at the VMs whenever a request arrives. It returns each set of them that was down or unready at once, like "[100 102]".
func watchOutages(cluster *proxmoxsim.Cluster, ids []int) func() []string {
	var seen sync.Map
	cluster.Intercept(func(proxmoxsim.Request) proxmoxsim.Fault {
		if unready := cluster.Unready(ids...); len(unready) > 0 {
			seen.Store(fmt.Sprint(unready), true)
		}
		return proxmoxsim.Fault{}
	})
	return func() (sets []string) {
		for set := range seen.Range {
			sets = append(sets, set.(string))
		}
		return sets
	}
}

// requireTheDemoHasTheSameProgram previews the demo's YAML on a stack that the example has made.
func requireTheDemoHasTheSameProgram(t *testing.T, stack *pulumitest.Stack) {
	program, err := os.ReadFile(pulumitest.Path("provider/cmd/virt-demo/rolling-upgrade.yaml"))
	require.NoError(t, err)
	project := stack.Read("Pulumi.yaml")
	stack.Write("Pulumi.yaml", "name: rolling-upgrade\nruntime: yaml\n"+string(program))
	stack.Preview("--expect-no-changes")
	stack.Write("Pulumi.yaml", project)
}
