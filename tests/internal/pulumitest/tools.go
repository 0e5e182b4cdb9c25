// Package pulumitest runs the real Pulumi CLI and the real plugin against a simulator.
// A run needs no account and no network, and sees nothing of the user's own Pulumi or cluster.
//
//	stack := pulumitest.NewStack(t, env)
//	stack.Program(`
//	resources:
//	  web: {type: "virt:proxmox:Vm", properties: {clone: {name: debian-12}}}`)
//	stack.Up()
//	stack.RequireSettled()
//	stack.Destroy()
package pulumitest

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// Path returns the absolute path of a file of the repository.
func Path(elem ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{filepath.Dir(file), "..", "..", ".."}, elem...)...)
}

var (
	making sync.Mutex
	made   = map[string]error{}
)

// Make brings a target of the Makefile up to date, once for each test process, and returns its path.
func Make(t testing.TB, target string) string {
	t.Helper()
	making.Lock()
	defer making.Unlock()
	if _, done := made[target]; !done {
		out, err := exec.Command("make", "--silent", "-C", Path(), target).CombinedOutput()
		if err != nil {
			err = fmt.Errorf("make %s: %w\n%s", target, err, out)
		}
		made[target] = err
	}
	require.NoError(t, made[target])
	return Path(target)
}
