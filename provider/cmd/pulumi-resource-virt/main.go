// Command pulumi-resource-virt is the plugin that Pulumi starts.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/pulumivirt/pulumi-virt/provider"
)

const usage = `pulumi-resource-virt is the Pulumi plugin for virtual machines on Proxmox VE and OpenNebula.
Pulumi starts it for you once it is installed:

  pulumi plugin install resource virt %s --file PATH-OF-THIS-FILE

Options:
  --version  print the version
  --help     print this text

With no argument it prints a port and serves on it, for PULUMI_DEBUG_PROVIDERS=virt:PORT.
`

func main() {
	// The provider library parses all other arguments, which are the engine's.
	if len(os.Args) > 1 {
		switch os.Args[1] {
		case "--version", "-version", "version":
			fmt.Println(provider.Version)
			return
		case "--help", "-help", "-h", "help":
			fmt.Printf(usage, provider.Version)
			return
		}
	}
	if err := provider.New().Run(context.Background(), provider.Name, provider.Version); err != nil {
		fmt.Fprintln(os.Stderr, "pulumi-resource-virt:", err)
		os.Exit(1)
	}
}
