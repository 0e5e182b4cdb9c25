// Command pulumi-resource-virt is the plugin that Pulumi starts.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/pulumivirt/pulumi-virt/provider"
)

func main() {
	if err := provider.New().Run(context.Background(), provider.Name, provider.Version); err != nil {
		fmt.Fprintln(os.Stderr, "pulumi-resource-virt:", err)
		os.Exit(1)
	}
}
