// Package platform has what all Proxmox resources share: their module, their connection, and default names.
package platform

import (
	"context"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/config"
)

// Module is the middle part of every token: virt:proxmox:Vm.
const Module = "proxmox"

// Proxmox puts the enums that kit declares in this module.
type Proxmox struct{}

// Module returns [Module].
func (Proxmox) Module() string { return Module }

// Connector is embedded by every resource.
type Connector struct{}

// Connect returns the drivers of the provider's cluster.
func (Connector) Connect(ctx context.Context) (*proxmox.Drivers, error) {
	return config.ProxmoxDrivers(ctx)
}

// IfConnected is how Validate and Diff, which must work without a usable configuration, reach the cluster's
// Program. They send no request. Without a configuration use is not called, and no later call can run either.
func IfConnected(ctx context.Context, use func(*proxmox.Drivers)) {
	if pve, err := config.ProxmoxDrivers(ctx); err == nil {
		use(pve)
	}
}
