// Package tests drives the provider through the real Pulumi CLI.
package tests

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

func TestAProviderWithoutResourcesNeedsNoCluster(t *testing.T) {
	t.Parallel()
	stack := pulumitest.NewStack(t)
	stack.Program(`
resources:
  virt:
    type: pulumi:providers:virt
    properties: {proxmox: {apiToken: "ci@pve!token=%s"}}
outputs: {done: true}`, "hunter2-hunter2")
	assert.NotContains(t, stack.Up().Output, "warning")
	stack.RequireSettled()
	assert.Equal(t, map[string]any{"done": true}, stack.Outputs())
	assert.NotContains(t, stack.State(), "hunter2")
	stack.Destroy()
}
