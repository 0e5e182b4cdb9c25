// Package config is the provider's configuration, and the connections made from it.
package config

import (
	"context"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/opennebula"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// Config is one provider instance's configuration. A platform is connected to when a
// resource first needs it, with the environment of this run: nothing from there reaches state.
type Config struct {
	Proxmox    *Proxmox    `pulumi:"proxmox,optional" doc:"How to reach Proxmox VE. Whatever is left out comes from the environment."`
	OpenNebula *OpenNebula `pulumi:"opennebula,optional" doc:"How to reach OpenNebula. Whatever is left out comes from the environment."`

	host     httpclient.Host
	clusters *lifecycle.Shared[*proxmox.Drivers]
	clouds   *lifecycle.Shared[*opennebula.Cloud]
}

// New returns the configuration of a provider that runs on host.
func New(host httpclient.Host) *Config {
	return &Config{host: host, clusters: new(lifecycle.Shared[*proxmox.Drivers]), clouds: new(lifecycle.Shared[*opennebula.Cloud])}
}

// Annotate documents the configuration.
func (c *Config) Annotate(a infer.Annotator) {
	a.Describe(c, "Connects to Proxmox VE or OpenNebula. Changing its configuration replaces nothing.")
	kit.Describe(a, c)
}

func of(ctx context.Context) *Config { return infer.GetConfig[*Config](ctx) }
