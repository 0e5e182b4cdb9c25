//go:build unix

// Command virt-demo is `make demo`: the real Pulumi CLI creates, changes and destroys VMs on
// the simulators. It runs in the repository's root, and writes only to a directory that it removes.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// interruptedStatus is what a shell reports for a command that Ctrl-C ended.
const interruptedStatus = 130

func main() {
	// Catching SIGPIPE lets `make demo | head` clean up too.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	switch err := run(ctx); {
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "\nInterrupted. The simulators have stopped, and the demo's files are removed.")
		os.Exit(interruptedStatus)
	case err != nil:
		fmt.Fprintln(os.Stderr, "\nThe demo failed:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "virt-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	cli, err := findPulumi(ctx, dir)
	if err != nil {
		return err
	}
	return tellStory(ctx, cli)
}
