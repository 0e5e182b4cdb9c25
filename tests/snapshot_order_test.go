package tests

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

func TestTheExamplesSnapshotHoldsTheVMFromBeforeItsUpgrade(t *testing.T) {
	t.Parallel()
	example, err := os.ReadFile(pulumitest.Path("provider/internal/resource/examples/proxmox/Snapshot.yaml"))
	require.NoError(t, err)
	page, err := os.ReadFile(pulumitest.Path("docs/snapshots.md"))
	require.NoError(t, err)
	assert.Contains(t, string(page), "```yaml\n"+string(example)+"```")

	cluster, env := defaultCluster(t)
	stack := pulumitest.NewStack(t, env)
	stack.Program("%s", example)
	assert.NotContains(t, stack.Run("up", "--yes").Output, "warning")
	stack.RequireSettled()
	assert.Empty(t, simulatedVM(t, cluster, stack, "web").Snapshots)

	machine := "pc-q35-8.2"
	for _, next := range []struct{ name, machine string }{{"before-v2", "pc-q35-9.0"}, {"before-v3", "pc-q35-9.1"}} {
		stack.Program("%s", strings.NewReplacer("before-v1", next.name, "pc-q35-8.2", next.machine).Replace(string(example)))
		stack.Up()
		web := simulatedVM(t, cluster, stack, "web")
		assert.Equal(t, next.machine, web.Config["machine"])
		assert.Equal(t, []string{next.name}, web.Snapshots)
		held, err := cluster.Do(http.MethodGet, "/nodes/"+web.Node+"/qemu/120/config", map[string]string{"snapshot": next.name})
		require.NoError(t, err)
		assert.Subset(t, held, map[string]any{"machine": machine})
		machine = next.machine
	}
	stack.RequireSettled()
	stack.Destroy()
}
