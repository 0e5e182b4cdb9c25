package tests

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider"
	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

const hostPlatform = runtime.GOOS + "-" + runtime.GOARCH

func archiveName(program, platform string) string {
	return fmt.Sprintf("%s-v%s-%s.tar.gz", program, provider.Version, platform)
}

// freshProject is the first-VM example on a machine that has Pulumi, and neither our plugin nor an SDK.
func freshProject(t *testing.T, language string, env map[string]string) *pulumitest.Stack {
	stack := pulumitest.NewStackWithoutPlugin(t, env, map[string]string{
		"npm_config_prefer_offline": "true", "npm_config_audit": "false", "npm_config_fund": "false",
	})
	stack.UseLanguageHosts()
	stack.Copy("examples/" + language + "/first-vm")
	return stack
}

func requireUpAndDestroy(t *testing.T, stack *pulumitest.Stack) {
	// The Go host, if there is one, is not beside the tests' Pulumi, which says so.
	output := strings.ReplaceAll(stack.Up().Output, "warning: using pulumi-language-go from $PATH", "")
	assert.NotContains(t, output, "warning:")
	assert.Regexp(t, ipv4Pattern, stack.Outputs()["address"])
	stack.Destroy()
}

func pipInstall(stack *pulumitest.Stack, what string) {
	stack.Exec("python3", "-m", "venv", "venv")
	stack.Exec("venv/bin/pip", "install", what)
}

func TestBothProgramsAnswerVersionAndHelp(t *testing.T) {
	t.Parallel()
	shell := pulumitest.NewStackWithoutPlugin(t)
	for _, name := range []string{"pulumi-resource-virt", "virt-sim"} {
		program := pulumitest.Make(t, "bin/"+name)
		assert.Contains(t, shell.Exec(program, "--version").Stdout, provider.Version)
		shell.Exec(program, "--help").Says(name, "--version")
	}
}

func TestDistHasAnArchiveWithPulumisNameForEachPlatform(t *testing.T) {
	t.Parallel()
	plan := pulumitest.NewStackWithoutPlugin(t).Exec("make", "-C", pulumitest.Path(), "--dry-run", "dist")
	for _, system := range []string{"linux", "darwin", "windows"} {
		plan.Says(archiveName("pulumi-resource-virt", system+"-amd64"), archiveName("pulumi-resource-virt", system+"-arm64"))
	}
}

func TestInstallFromPackages(t *testing.T) {
	t.Parallel()
	shell := pulumitest.NewStackWithoutPlugin(t)
	dist := func(name string) string { return filepath.Join(shell.Dir, name) }
	pulumitest.Make(t, ".cache/node/stamp")
	pulumitest.Make(t, ".cache/python/stamp")
	// The release flags would compile every dependency once more.
	shell.Exec("make", "-C", pulumitest.Path(), "dist", "DIST="+shell.Dir, "PLATFORMS="+hostPlatform, "RELEASE_BUILD=$(GO_BUILD)")

	plugin, sim := archiveName("pulumi-resource-virt", hostPlatform), archiveName("virt-sim", hostPlatform)
	tarball, wheel := "pulumi-virt-"+provider.Version+".tgz", "pulumi_virt-"+provider.Version+"-py3-none-any.whl"
	var sums strings.Builder
	for _, name := range []string{plugin, sim, tarball, wheel} {
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256([]byte(shell.Read(name))), name)
	}
	assert.Equal(t, sums.String(), shell.Read("pulumi-virt_"+provider.Version+"_checksums.txt"))

	shell.Exec("tar", "-xzf", sim)
	simulator := shell.StartProgram(dist("virt-sim"), "proxmox", "--speed", "50")
	simulator.UntilSays("# ready")
	env := map[string]string{}
	for _, export := range regexp.MustCompile(`(?m)^export (\w+)='(.*)'$`).FindAllStringSubmatch(simulator.Output(), -1) {
		env[export[1]] = export[2]
	}
	for language, installSDK := range map[string]func(*pulumitest.Stack){
		"typescript": func(stack *pulumitest.Stack) { stack.Exec("npm", "install", "pulumi-virt@file:"+dist(tarball)) },
		"python":     func(stack *pulumitest.Stack) { pipInstall(stack, dist(wheel)) },
	} {
		t.Run(language, func(t *testing.T) {
			stack := freshProject(t, language, env)
			stack.Exec(stack.Tool("pulumi"), "plugin", "install", "resource", "virt", provider.Version, "--file", dist(plugin))
			installSDK(stack)
			requireUpAndDestroy(t, stack)
		})
	}
}

// publish commits the working tree, with its uncommitted changes, to a new repository, and returns its URL.
func publish(t *testing.T, shell *pulumitest.Stack) string {
	repository := filepath.Join(t.TempDir(), "pulumi-virt.git")
	shell.Exec("git", "init", "--bare", repository)
	git := []string{"--git-dir", repository, "--work-tree", pulumitest.Path(), "-c", "user.name=test", "-c", "user.email=test@example.com"}
	shell.Exec("git", append(git, "add", "--all")...)
	shell.Exec("git", append(git, "commit", "--no-gpg-sign", "--no-verify", "--message", "Snapshot")...)
	return "file://" + repository
}

func TestInstallFromAGitURL(t *testing.T) {
	t.Parallel()
	shell := pulumitest.NewStackWithoutPlugin(t)
	url, checkout := publish(t, shell), filepath.Join(shell.Dir, "pulumi-virt")
	shell.Exec("git", "clone", url, checkout)
	for language, installSDK := range map[string]func(*pulumitest.Stack){
		"typescript": func(stack *pulumitest.Stack) {
			stack.Exec("npm", "install", "pulumi-virt@file:"+checkout+"/sdk/nodejs")
		},
		"python": func(stack *pulumitest.Stack) { pipInstall(stack, "git+"+url+"#subdirectory=sdk/python") },
		"go": func(stack *pulumitest.Stack) {
			stack.Exec("go", "mod", "init", "first-vm")
			stack.Exec("go", "mod", "edit", "-require", modulePath+"/sdk@v0.0.0", "-replace", modulePath+"/sdk="+checkout+"/sdk")
			stack.Exec("go", "get", ".")
			stack.UseGo()
		},
	} {
		t.Run(language, func(t *testing.T) {
			_, env := defaultCluster(t)
			stack := freshProject(t, language, env)
			stack.Exec("make", "-C", checkout, "install")
			installSDK(stack)
			requireUpAndDestroy(t, stack)
		})
	}
	_, err := os.Stat(filepath.Join(checkout, ".cache"))
	require.ErrorIs(t, err, os.ErrNotExist, "installing needs none of the tools of the tests")
}
