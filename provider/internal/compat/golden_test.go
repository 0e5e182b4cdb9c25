package compat

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// readGolden returns the lines of a golden file, without comments and blank lines.
func readGolden(t *testing.T, name string) (lines []string) {
	text, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "#") {
			lines = append(lines, line)
		}
	}
	return lines
}

// without returns the lines of all that are not in others, sorted and each once.
func without(all, others []string) []string {
	rest := slices.DeleteFunc(slices.Clone(all), func(line string) bool { return slices.Contains(others, line) })
	slices.Sort(rest)
	return slices.Compact(rest)
}

// checkGolden fails the test unless a golden file has exactly these lines.
func checkGolden(t *testing.T, name string, lines []string) {
	t.Helper()
	golden := readGolden(t, name)
	if lost := without(golden, lines); len(lost) > 0 {
		t.Errorf("These lines of testdata/%s no longer hold, and what a release has stored depends on them:\n%s", name, strings.Join(lost, "\n"))
	}
	if added := without(lines, golden); len(added) > 0 {
		t.Errorf("These are new. If every later release is to read them, add them to testdata/%s:\n%s", name, strings.Join(added, "\n"))
	}
}

// releasedHash is the hash that 0.1.0 made its marks from. It shares no code with the provider's.
func releasedHash(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:16] }
