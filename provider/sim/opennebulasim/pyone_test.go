package opennebulasim

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPyoneDrivesAVMsWholeLife(t *testing.T) {
	const python = "../../../.cache/venv/bin/python"
	if _, err := os.Stat(python); err != nil {
		t.Skip("there is no Python with pyone: run make test, which installs it")
	}
	c, err := New(Options{Speed: 200})
	require.NoError(t, err)
	defer c.Close()
	endpoint, err := c.Listen("")
	require.NoError(t, err)
	before := c.Inventory()

	// The script gets no other variable, so that no proxy setting can divert it.
	script := exec.CommandContext(t.Context(), python, "testdata/pyone_life.py")
	for name, value := range endpoint.Env {
		script.Env = append(script.Env, name+"="+value)
	}
	output, err := script.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Equal(t, `version 7.4.0
hosts host0 host1
datastores default fast files system system2
networks private
groups default ssh web
templates debian-12
user oneadmin zone OpenNebula
created web 10.0.0.10 a
grown 128
resized 2048
refused [one.vm.action] Error performing action "resume": This action is not available for state RUNNING
gone
`, string(output))
	require.Equal(t, before, c.Inventory())
}
