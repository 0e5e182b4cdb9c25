// Command preview-environment gives each branch a VM of its own. It carries the provider
// inside itself, so the machine that runs it needs the Pulumi CLI and no plugin.
//
//	preview-environment up pr-42
//	preview-environment destroy pr-42
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/events"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optdestroy"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optup"
	"github.com/pulumi/pulumi/sdk/v3/go/common/diag/colors"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/pulumivirt/pulumi-virt/provider"
	"github.com/pulumivirt/pulumi-virt/sdk/go/virt/proxmox"
)

func main() {
	actions := map[string]func(context.Context, auto.Stack, io.Writer) error{"up": up, "destroy": destroy}
	if len(os.Args) != 3 || actions[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: preview-environment up|destroy BRANCH")
		os.Exit(2)
	}
	// Ctrl-C ends the operation cleanly, and the next one carries on.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	stack, err := open(ctx, os.Args[2])
	if err == nil {
		err = actions[os.Args[1]](ctx, stack, os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func program(ctx *pulumi.Context) error {
	vm, err := proxmox.NewVm(ctx, "preview-"+ctx.Stack(), &proxmox.VmArgs{
		Clone:   proxmox.VmCloneArgs{Name: pulumi.String("debian-12"), Linked: pulumi.Bool(true)},
		Tags:    pulumi.ToStringArray([]string{"preview"}),
		Nics:    proxmox.VmNicMap{"net0": proxmox.VmNicArgs{Bridge: pulumi.String("vmbr0"), Ipv4: pulumi.String("dhcp")}},
		Agent:   pulumi.Bool(true),
		WaitFor: proxmox.VmWaitForIpv4,
	})
	if err != nil {
		return err
	}
	ctx.Export("address", vm.Ipv4Address)
	return nil
}

func open(ctx context.Context, branch string) (auto.Stack, error) {
	cli, err := auto.NewPulumiCommand(nil)
	if err != nil {
		return auto.Stack{}, err
	}
	return auto.UpsertStackInlineSource(ctx, branch, "previews", program, auto.Pulumi(provider.Embed(cli)))
}

func up(ctx context.Context, stack auto.Stack, out io.Writer) error {
	stream, printed := progress(out)
	result, err := stack.Up(ctx, optup.EventStreams(stream))
	if err != nil {
		return err
	}
	<-printed
	_, err = fmt.Fprintf(out, "%s is ready at %s\n", stack.Name(), result.Outputs["address"].Value)
	return err
}

func destroy(ctx context.Context, stack auto.Stack, out io.Writer) error {
	stream, printed := progress(out)
	if _, err := stack.Destroy(ctx, optdestroy.EventStreams(stream)); err != nil {
		return err
	}
	<-printed
	return stack.Workspace().RemoveStack(ctx, stack.Name())
}

// progress prints each step that the provider reports. Pulumi closes the stream when its operation ends.
func progress(out io.Writer) (chan<- events.EngineEvent, <-chan struct{}) {
	stream, printed := make(chan events.EngineEvent), make(chan struct{})
	go func() {
		defer close(printed)
		for event := range stream {
			if d := event.DiagnosticEvent; d != nil && d.URN != "" && d.Severity != "debug" {
				fmt.Fprintf(out, "%s: %s\n", resource.URN(d.URN).Name(), strings.TrimSpace(colors.Never.Colorize(d.Message)))
			}
		}
	}()
	return stream, printed
}
