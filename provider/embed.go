package provider

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi/sdk/v3/go/auto"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource"
)

// attachVariable lists the providers that the CLI connects to, where it would start a plugin.
const attachVariable = "PULUMI_DEBUG_PROVIDERS"

// Embed returns a Pulumi CLI that uses the provider in this process, so that no plugin needs installing.
//
//	cli, err := auto.NewPulumiCommand(nil)
//	...
//	stack, err := auto.UpsertStackInlineSource(ctx, "dev", "project", program, auto.Pulumi(provider.Embed(cli)))
//
// Any number of stacks may share the result, also at once. Each command gets new provider instances,
// which see the environment that a plugin would: the workspace's variables over the process's.
// Nothing outlives a command, so there is nothing to close.
func Embed(cli auto.PulumiCommand) auto.PulumiCommand { return embedded{cli} }

type embedded struct{ auto.PulumiCommand }

func (e embedded) Run(
	ctx context.Context, dir string, stdin io.Reader, stdout, stderr []io.Writer, env []string, args ...string,
) (string, string, int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", "", -1, fmt.Errorf("serving the embedded provider: %w", err)
	}
	host := httpclient.Host{Getenv: overProcessEnv(env)}
	defer serve(listener, func() p.Provider { return resource.Provider(host) }).stop()

	attach := fmt.Sprintf("%s=%s:%d", attachVariable, Name, listener.Addr().(*net.TCPAddr).Port)
	if others := host.Getenv(attachVariable); others != "" {
		attach += "," + others
	}
	return e.PulumiCommand.Run(ctx, dir, stdin, stdout, stderr, append(slices.Clip(env), attach), args...)
}

// overProcessEnv reads the environment as a child would that was started with these NAME=value pairs added.
func overProcessEnv(pairs []string) func(string) string {
	return func(name string) string {
		for _, pair := range slices.Backward(pairs) {
			if value, found := strings.CutPrefix(pair, name+"="); found {
				return value
			}
		}
		return os.Getenv(name)
	}
}
