// Package provider is pulumi-virt: a Pulumi provider for virtual machines on Proxmox VE and OpenNebula.
package provider

import (
	p "github.com/pulumi/pulumi-go-provider"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource"
)

// Name is the Pulumi package's name.
const Name = resource.Name

// Version is the provider's version. A release build sets it with the linker.
var Version = "0.1.0"

// New returns one provider instance. It serves one configuration for one run.
func New() p.Provider { return resource.Provider(httpclient.Host{}) }
