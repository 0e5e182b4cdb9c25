// Package provider is pulumi-virt: a Pulumi provider for virtual machines on Proxmox VE and OpenNebula.
//
// Pulumi programs use the SDK, github.com/pulumivirt/pulumi-virt/sdk/go/virt. This package
// is for programs on the Automation API that carry the provider inside themselves: see [Embed].
package provider

import (
	p "github.com/pulumi/pulumi-go-provider"

	"github.com/pulumivirt/pulumi-virt/internal/version"
	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource"
)

const (
	// Name is the Pulumi package's name.
	Name = resource.Name
	// Version is the provider's version.
	Version = version.Version
)

// New returns one provider instance. It serves one configuration for one run.
func New() p.Provider { return resource.Provider(httpclient.Host{}) }
