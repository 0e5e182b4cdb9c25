package tests

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

// writeListings saves one language's examples from the reference, under names that file makes of each page's.
func writeListings(t *testing.T, stack *pulumitest.Stack, language string, file func(page string) string) {
	pages, err := filepath.Glob(pulumitest.Path("docs/reference/*/*.md"))
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	for _, page := range pages {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		code := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(text)
		require.NotNil(t, code, page)
		name := file(filepath.Base(filepath.Dir(page)) + "_" + strings.TrimSuffix(filepath.Base(page), ".md"))
		require.NoError(t, os.MkdirAll(filepath.Join(stack.Dir, filepath.Dir(name)), 0o700))
		stack.Write(name, string(code[1]))
	}
}

func TestTheReferencesTypeScriptCompiles(t *testing.T) {
	t.Parallel()
	stack := exampleStack(t, "typescript/first-vm", nil)
	writeListings(t, stack, "typescript", func(page string) string { return page + ".ts" })
	stack.Write("all.json", `{"extends": "./tsconfig.json", "include": ["*.ts"]}`)
	stack.Exec("node_modules/.bin/tsc", "--noEmit", "--project", "all.json")
}

func TestTheReferencesPythonPassesMypy(t *testing.T) {
	t.Parallel()
	stack := exampleStack(t, "python/first-vm", nil)
	writeListings(t, stack, "python", func(page string) string { return "listings/" + page + ".py" })
	stack.Exec(pulumitest.Path(".cache/venv/bin/mypy"), "--strict", "--python-executable", "venv/bin/python", "listings")
}

func TestTheReferencesGoCompiles(t *testing.T) {
	t.Parallel()
	stack := pulumitest.NewStackWithoutPlugin(t)
	writeGoModule(t, stack)
	writeListings(t, stack, "go", func(page string) string { return page + "/main.go" })
	stack.Exec("go", "vet", "./...")
}
