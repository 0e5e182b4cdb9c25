package tests

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

// demoUser is somebody with a Pulumi on PATH, whose environment names their own home, backend and clusters.
// The test fails if the demo touches any of those, or leaves a file.
func demoUser(t *testing.T) *pulumitest.Stack {
	pulumitest.Make(t, "bin/pulumi-resource-virt")
	pulumitest.Make(t, "bin/virt-demo")
	cluster, clusterEnv := defaultCluster(t)
	cloud, cloudEnv := defaultCloud(t)
	home, state, tmp := t.TempDir(), t.TempDir(), t.TempDir()
	user := pulumitest.NewStackWithoutPlugin(t, clusterEnv, cloudEnv, map[string]string{
		"PULUMI_HOME": home, "PULUMI_BACKEND_URL": "file://" + state, "PULUMI_STACK": "production", "TMPDIR": tmp,
	})
	t.Cleanup(func() {
		assert.Empty(t, cluster.Requests())
		assert.Empty(t, cloud.Requests())
		for _, dir := range []string{home, state, tmp} {
			files, err := os.ReadDir(dir)
			require.NoError(t, err)
			assert.Empty(t, files, dir)
		}
	})
	return user
}

func startDemo(user *pulumitest.Stack) *pulumitest.Process {
	return user.StartProgram("make", "-C", pulumitest.Path(), "demo")
}

func TestTheDemoTellsItsWholeStoryWithThePulumiOnPath(t *testing.T) {
	t.Parallel()
	user := demoUser(t)
	startDemo(user).Wait().Must().Says(
		"("+user.Tool("pulumi")+")",
		"db is running after 1 restart",
		"3 of 3 run on the disks that they had. At most 1 was down or not ready at a time. 3 of 3 Disks hold their data.",
		"3 of 3 run on the new image. At most 1 was down or not ready at a time. 3 of 3 Disks hold their data.",
		"Proxmox VE is exactly as it was found",
		"OpenNebula is exactly as it was found",
	)
}

func TestTheDemoCleansUpAfterCtrlC(t *testing.T) {
	t.Parallel()
	demo := startDemo(demoUser(t))
	demo.UntilSays("virt:proxmox:Vm web creating")
	processes := demo.Descendants()
	require.GreaterOrEqual(t, len(processes), 3, "the demo, Pulumi and the plugin are running")
	demo.Interrupt().MustFail("Interrupted")
	for _, process := range processes {
		assert.Eventually(t, func() bool { return process.Signal(syscall.Signal(0)) != nil },
			time.Minute, 10*time.Millisecond, "process %d is still there", process.Pid)
	}
}

func TestTheDemoPassesOverAPulumiThatCannotRunIt(t *testing.T) {
	t.Parallel()
	for reason, script := range map[string]string{
		`its version is "v3.100.0"`: `echo v3.100.0`,
		"no YAML host":              `case "$*" in *version) echo v3.277.0 ;; *preview) echo no YAML host; exit 1 ;; esac`,
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			user, dir := demoUser(t), t.TempDir()
			require.NoError(t, os.WriteFile(filepath.Join(dir, "pulumi"), []byte("#!/bin/sh\n"+script+"\n"), 0o700))
			user.Env["PATH"] = dir + ":" + user.Env["PATH"]
			demo := startDemo(user)
			demo.UntilSays("1. Create")
			demo.Interrupt().Says("cannot run the demo", reason, "("+pulumitest.Path("bin/pulumi")+")")
		})
	}
}
