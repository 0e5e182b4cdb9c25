package lifecycle_test

import (
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyTheGatesPermitALoss(t *testing.T) {
	var callers []string
	source := os.DirFS("..")
	require.NoError(t, fs.WalkDir(source, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(source, path)
		for range strings.Count(string(text), "lifecycle.Permit(") {
			callers = append(callers, path)
		}
		return err
	}))
	assert.Equal(t, []string{"opennebula/gate.go", "proxmox/cluster/gate.go"}, callers)
}
