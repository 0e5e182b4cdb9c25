package tests

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optpreview"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optrefresh"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/pulumivirt/pulumi-virt/provider"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

// embeddedCLI puts the test on a machine with no plugin, whose process has the given environment.
func embeddedCLI(t *testing.T, env ...map[string]string) auto.PulumiCommand {
	pulumitest.NewStackWithoutPlugin(t, env...).Enter()
	cli, err := auto.NewPulumiCommand(nil)
	require.NoError(t, err)
	return provider.Embed(cli)
}

func inlineStack(t *testing.T, cli auto.PulumiCommand, name string, env map[string]string, program pulumi.RunFunc) auto.Stack {
	stack, err := auto.NewStackInlineSource(t.Context(), name, "embedded", program,
		auto.Pulumi(cli), auto.WorkDir(t.TempDir()), auto.EnvVars(env))
	require.NoError(t, err)
	return stack
}

// inlineVM declares a VM as the SDK would, which is in a module that this one does not depend on.
func inlineVM(ctx *pulumi.Context, id int, description string, options ...pulumi.ResourceOption) error {
	inputs := pulumi.ToMap(map[string]any{"vmId": id, "description": description, "clone": map[string]any{"name": "debian-12"}})
	return ctx.RegisterResource("virt:proxmox:Vm", fmt.Sprint("vm-", id), inputs, &pulumi.CustomResourceState{},
		append(options, pulumi.Version(provider.Version))...)
}

func requireDescription(t *testing.T, cluster *proxmoxsim.Cluster, id int, description string) {
	vm, _ := cluster.VM(id)
	require.Equal(t, description, strings.TrimSpace(vm.Config["description"]))
}

func TestAnEmbeddedProviderSurvivesManyOperationsAndLeaksNothing(t *testing.T) {
	cluster, env := defaultCluster(t)
	var description string
	stack := inlineStack(t, embeddedCLI(t, env), "dev", nil, func(ctx *pulumi.Context) error {
		return inlineVM(ctx, 500, description)
	})
	round := func(n int) {
		description = fmt.Sprint("round ", n)
		_, err := stack.Up(t.Context())
		require.NoError(t, err)
		requireDescription(t, cluster, 500, description)
		_, err = stack.Refresh(t.Context(), optrefresh.ExpectNoChanges())
		require.NoError(t, err)
		_, err = stack.Preview(t.Context(), optpreview.ExpectNoChanges())
		require.NoError(t, err)
	}
	round(0)
	before := runtime.NumGoroutine()
	const rounds = 4
	for n := 1; n <= rounds; n++ {
		round(n)
	}
	_, err := stack.Destroy(t.Context())
	require.NoError(t, err)
	// Idle HTTP connections take a few seconds to close. A leak would be at least one goroutine for each operation.
	assert.Eventually(t, func() bool { return runtime.NumGoroutine() < before+rounds }, time.Minute, 50*time.Millisecond)
}

func TestEmbeddedStacksRunAtOnceEachWithItsOwnCredentials(t *testing.T) {
	unused, processEnv := defaultCluster(t)
	cli := embeddedCLI(t, processEnv)
	clusters, stacks := map[string]*proxmoxsim.Cluster{}, map[string]auto.Stack{}
	for _, name := range []string{"east", "west", "north"} {
		cluster, env := defaultCluster(t)
		clusters[name] = cluster
		stacks[name] = inlineStack(t, cli, name, env, func(ctx *pulumi.Context) error { return inlineVM(ctx, 500, name) })
	}
	atOnce := func(operation func(auto.Stack) error) {
		var group errgroup.Group
		for _, stack := range stacks {
			group.Go(func() error { return operation(stack) })
		}
		require.NoError(t, group.Wait())
	}
	atOnce(func(stack auto.Stack) error {
		_, err := stack.Up(t.Context())
		return err
	})
	for name, cluster := range clusters {
		requireDescription(t, cluster, 500, name)
	}
	atOnce(func(stack auto.Stack) error {
		_, err := stack.Destroy(t.Context())
		return err
	})
	assert.Empty(t, unused.Requests(), "a workspace's environment beats the process's")
}

func TestEachProviderOfAnEmbeddedStackKeepsItsOwnConfiguration(t *testing.T) {
	home, homeEnv := defaultCluster(t)
	away, awayEnv := defaultCluster(t)
	stack := inlineStack(t, embeddedCLI(t, homeEnv), "dev", nil, func(ctx *pulumi.Context) error {
		var explicit pulumi.ProviderResourceState
		config := pulumi.Map{"proxmox": pulumi.ToStringMap(map[string]string{
			"endpoint":    awayEnv["PROXMOX_VE_ENDPOINT"],
			"apiToken":    awayEnv["PROXMOX_VE_API_TOKEN"],
			"fingerprint": awayEnv["PROXMOX_VE_FINGERPRINT"],
		})}
		if err := ctx.RegisterResource("pulumi:providers:virt", "away", config, &explicit); err != nil {
			return err
		}
		if err := inlineVM(ctx, 501, "away", pulumi.Provider(&explicit)); err != nil {
			return err
		}
		return inlineVM(ctx, 500, "home")
	})
	_, err := stack.Up(t.Context())
	require.NoError(t, err)
	requireDescription(t, home, 500, "home")
	requireDescription(t, away, 501, "away")
	_, err = stack.Destroy(t.Context())
	require.NoError(t, err)
}

func TestAnEmbeddedStackCarriesOnAfterItsContextIsCancelled(t *testing.T) {
	cluster, env := defaultCluster(t)
	stack := inlineStack(t, embeddedCLI(t), "dev", env, func(ctx *pulumi.Context) error { return inlineVM(ctx, 500, "resumed") })
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cluster.Intercept(func(request proxmoxsim.Request) (none proxmoxsim.Fault) {
		if strings.HasSuffix(request.Path, "/clone") {
			cancel()
		}
		return none
	})
	_, err := stack.Up(ctx)
	require.Error(t, err)

	_, err = stack.Up(t.Context())
	require.NoError(t, err)
	requireDescription(t, cluster, 500, "resumed")
	_, err = stack.Destroy(t.Context())
	require.NoError(t, err)
}

func TestAnEmbeddedProviderConstructsComponents(t *testing.T) {
	cluster, env := defaultCluster(t)
	stack := inlineStack(t, embeddedCLI(t), "dev", env, func(ctx *pulumi.Context) error {
		vm := map[string]any{"description": "member", "clone": map[string]any{"name": "debian-12"}}
		inputs := pulumi.ToMap(map[string]any{"count": 2, "firstVmId": 500, "vm": vm})
		return ctx.RegisterRemoteComponentResource("virt:proxmox:VmGroup", "web", inputs, &pulumi.ResourceState{})
	})
	_, err := stack.Up(t.Context())
	require.NoError(t, err)
	requireDescription(t, cluster, 500, "member")
	requireDescription(t, cluster, 501, "member")
	_, err = stack.Destroy(t.Context())
	require.NoError(t, err)
}
