package tests

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider"
	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

const releases = "github://api.github.com/pulumivirt/pulumi-virt"

// mirror serves the plugin's archive, as any web server of a team could.
func mirror(t *testing.T) string {
	shell := pulumitest.NewStackWithoutPlugin(t)
	archive := filepath.Join(shell.Dir, archiveName("pulumi-resource-virt", hostPlatform))
	shell.Exec("make", "-C", pulumitest.Path(), archive, "DIST="+shell.Dir, "RELEASE_BUILD=$(GO_BUILD)")
	server := httptest.NewServer(http.FileServer(http.Dir(shell.Dir)))
	t.Cleanup(server.Close)
	return server.URL
}

// newMachine has Pulumi and nothing of ours. The language hosts that `make tools` builds cannot link a package,
// so only YAML does without an installed Pulumi.
func newMachine(t *testing.T, language string, env map[string]string) *pulumitest.Stack {
	stack := pulumitest.NewStackWithoutPlugin(t, env, map[string]string{"npm_config_audit": "false", "npm_config_prefer_offline": "true"})
	delete(stack.Env, "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION")
	if language != "yaml" {
		if _, err := exec.LookPath("pulumi-language-go"); err != nil {
			t.Skip("Pulumi's own language hosts are not on PATH")
		}
		delete(stack.Env, "PULUMI_IGNORE_AMBIENT_PLUGINS")
	}
	return stack
}

// checkOut copies what a repository would hold of a project.
func checkOut(t *testing.T, from, to *pulumitest.Stack) {
	entries, err := os.ReadDir(from.Dir)
	require.NoError(t, err)
	for _, entry := range entries {
		if !entry.IsDir() {
			to.Write(entry.Name(), from.Read(entry.Name()))
		}
	}
}

func TestATeammatesCheckoutGetsThePluginAndTheSDKFromAMirror(t *testing.T) {
	t.Parallel()
	url := mirror(t)
	for language, dependencies := range map[string]map[string]string{
		"yaml":       nil,
		"typescript": {"package.json": `{"name": "first-vm", "main": "index.ts", "dependencies": {"@pulumi/pulumi": "^3", "typescript": "^5"}}`},
		"python":     {"requirements.txt": "pulumi>=3,<4\n"},
		"go":         {"go.mod": "module first-vm\n\ngo 1.26\n\nrequire github.com/pulumi/pulumi/sdk/v3 v3.277.0\n"},
	} {
		t.Run(language, func(t *testing.T) {
			_, env := defaultCluster(t)
			author := newMachine(t, language, env)
			author.Copy("examples/" + language + "/first-vm")
			for name, text := range dependencies {
				author.Write(name, text)
			}
			author.Exec(author.Tool("pulumi"), "package", "add", "virt@"+provider.Version, "--server", url)
			assert.Contains(t, author.Read("Pulumi.yaml"), "pluginDownloadURL: "+url)

			teammate := newMachine(t, language, env)
			checkOut(t, author, teammate)
			teammate.Exec(teammate.Tool("pulumi"), "install")
			teammate.Up()
			assert.Regexp(t, ipv4Pattern, teammate.Outputs()["address"])
			teammate.Destroy()
		})
	}
}

func TestAMirrorCanStandInForTheReleases(t *testing.T) {
	t.Parallel()
	_, env := defaultCluster(t)
	stack := newMachine(t, "yaml", env)
	stack.Env["PULUMI_PLUGIN_DOWNLOAD_URL_OVERRIDES"] = "^" + releases + "=" + mirror(t)
	stack.Copy("examples/yaml/first-vm")
	packages := "packages:\n  virt:\n    source: virt\n    version: " + provider.Version + "\n    pluginDownloadURL: " + releases + "\n"
	page, err := os.ReadFile(pulumitest.Path("docs/teams.md"))
	require.NoError(t, err)
	assert.Contains(t, string(page), packages)
	stack.Write("Pulumi.yaml", stack.Read("Pulumi.yaml")+packages)
	stack.Exec(stack.Tool("pulumi"), "install")
	requireUpAndDestroy(t, stack)
}
