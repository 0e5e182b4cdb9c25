package main

import (
	"context"
	"io"

	"github.com/pulumivirt/pulumi-virt/provider/internal/capture"
	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// printCapture prints a cluster file of the cluster that the provider's environment variables name.
func printCapture(ctx context.Context, host httpclient.Host, out io.Writer) error {
	conn, _, err := api.Connection{}.WithEnvironment(host)
	if err != nil {
		return err
	}
	c, err := cluster.NewCluster(conn, cluster.VMIDRange{}, host)
	if err != nil {
		return err
	}
	text, err := capture.File(ctx, c)
	if err != nil {
		return err
	}
	_, err = out.Write(text)
	return err
}
