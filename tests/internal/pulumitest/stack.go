package pulumitest

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/internal/sandbox"
	"github.com/pulumivirt/pulumi-virt/provider"
)

// Project is the name of the project that [Stack.Program] writes.
const Project = "test"

// Stack is a project directory with one stack, a Pulumi home and a file backend, all its own.
type Stack struct {
	// Name differs from that of every other stack of the test process.
	Name string
	// Dir is where commands run.
	Dir string
	// Env is the whole environment of each command. It may be changed between commands.
	Env map[string]string

	t           testing.TB
	initialized bool
	// client is the address of a language host that runs the program in place of Pulumi's own.
	client string
}

var stacks atomic.Int64

// NewStack returns a stack with the plugin installed, whose commands also see env.
// It needs a program before its first command: see [Stack.Program] and [Stack.Copy].
func NewStack(t testing.TB, env ...map[string]string) *Stack {
	t.Helper()
	s := NewStackWithoutPlugin(t, env...)
	require.NoError(t, sandbox.InstallPlugin(s.Env, Make(t, "bin/pulumi-resource-virt"), provider.Version))
	return s
}

// NewStackWithoutPlugin is [NewStack] on a machine that has Pulumi but no pulumi-virt.
func NewStackWithoutPlugin(t testing.TB, env ...map[string]string) *Stack {
	t.Helper()
	root := t.TempDir()
	s := &Stack{Name: fmt.Sprint("s", stacks.Add(1)), Dir: filepath.Join(root, "project"), t: t}
	require.NoError(t, os.Mkdir(s.Dir, 0o700))
	var err error
	s.Env, err = sandbox.Env(root)
	require.NoError(t, err)
	tools := filepath.Join(root, "bin")
	require.NoError(t, os.Mkdir(tools, 0o700))
	s.Env["PATH"] = tools + string(os.PathListSeparator) + s.Env["PATH"]
	s.Use("pulumi", "pulumi-language-yaml")
	for _, more := range env {
		maps.Copy(s.Env, more)
	}
	return s
}

// Use builds programs of the repository's bin directory and puts them on the stack's PATH.
func (s *Stack) Use(programs ...string) {
	s.t.Helper()
	for _, name := range programs {
		require.NoError(s.t, os.Symlink(Make(s.t, "bin/"+name), s.Tool(name)))
	}
}

// Tool returns the path of a program that [Stack.Use] was given, or of "pulumi".
func (s *Stack) Tool(name string) string { return filepath.Join(filepath.Dir(s.Dir), "bin", name) }

// Program replaces the program with YAML text that starts at "resources:" or another top-level key.
// With arguments, the text is a format for fmt.Sprintf.
func (s *Stack) Program(yaml string, args ...any) {
	s.t.Helper()
	if len(args) > 0 {
		yaml = fmt.Sprintf(yaml, args...)
	}
	s.Write("Pulumi.yaml", "name: "+Project+"\nruntime: yaml\n"+yaml+"\n")
}

// Write writes a file of the project.
func (s *Stack) Write(name, text string) {
	s.t.Helper()
	require.NoError(s.t, os.WriteFile(filepath.Join(s.Dir, name), []byte(text), 0o600))
}

// Read returns a file of the project.
func (s *Stack) Read(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(filepath.Join(s.Dir, name))
	require.NoError(s.t, err)
	return string(text)
}

// Copy makes a directory of the repository, such as "examples/yaml/first-vm", the project.
func (s *Stack) Copy(dir string) {
	s.t.Helper()
	require.NoError(s.t, os.CopyFS(s.Dir, os.DirFS(Path(dir))))
}

// Up runs `pulumi up` with no preview, and fails the test if that fails. So do its siblings below.
func (s *Stack) Up(args ...string) Result {
	s.t.Helper()
	return s.TryUp(args...).Must()
}

// TryUp runs `pulumi up` with no preview, and returns its failure.
func (s *Stack) TryUp(args ...string) Result {
	s.t.Helper()
	return s.Try(append([]string{"up", "--yes", "--skip-preview"}, args...)...)
}

// Preview runs `pulumi preview --diff`.
func (s *Stack) Preview(args ...string) Result {
	s.t.Helper()
	return s.Run(append([]string{"preview", "--diff"}, args...)...)
}

// Refresh runs `pulumi refresh --diff` with no preview.
func (s *Stack) Refresh(args ...string) Result {
	s.t.Helper()
	return s.Run(append([]string{"refresh", "--yes", "--skip-preview", "--diff"}, args...)...)
}

// Destroy runs `pulumi destroy` with no preview.
func (s *Stack) Destroy(args ...string) Result {
	s.t.Helper()
	return s.Run(append([]string{"destroy", "--yes", "--skip-preview"}, args...)...)
}

// Import runs `pulumi import`, and returns the code that it generated, which suits [Stack.Program].
func (s *Stack) Import(token, name, id string) string {
	s.t.Helper()
	s.Run("import", "--yes", "--skip-preview", "--protect=false", "--out", "imported.txt", token, name, id)
	return s.Read("imported.txt")
}

// RequireSettled fails the test unless neither a refresh nor the preview after it shows a change.
func (s *Stack) RequireSettled() {
	s.t.Helper()
	s.Refresh("--expect-no-changes")
	s.Preview("--expect-no-changes")
}

// Outputs returns the stack's outputs, secrets included. Numbers are float64.
func (s *Stack) Outputs() (outputs map[string]any) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.Run("stack", "output", "--json", "--show-secrets").Stdout), &outputs))
	return outputs
}

// State returns the stack's state as it is stored, with its secrets encrypted.
func (s *Stack) State() string {
	s.t.Helper()
	return s.Run("stack", "export").Stdout
}

// Resources returns the state's resources of our package, by name.
func (s *Stack) Resources() map[string]apitype.ResourceV3 {
	s.t.Helper()
	var state struct{ Deployment apitype.DeploymentV3 }
	require.NoError(s.t, json.Unmarshal([]byte(s.State()), &state))
	resources := map[string]apitype.ResourceV3{}
	for _, r := range state.Deployment.Resources {
		if strings.HasPrefix(string(r.Type), provider.Name+":") {
			resources[r.URN.Name()] = r
		}
	}
	return resources
}

// URN returns the URN of a top-level resource of a [Stack.Program], as --replace and --target want it.
func (s *Stack) URN(token, name string) string {
	return fmt.Sprintf("urn:pulumi:%s::%s::%s::%s", s.Name, Project, token, name)
}
