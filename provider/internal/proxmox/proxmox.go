// Package proxmox puts the drivers of Proxmox VE together. Each is a package below this one.
package proxmox

import (
	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/backup"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/files"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/lxc"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
)

// Drivers is all that one provider instance needs to work on one cluster. It lives for one run.
type Drivers struct {
	Cluster *cluster.Cluster
	// Files keeps Images and seeds.
	Files *files.Store
	// Guests does what VMs share with other guests, such as snapshots, and VMs the rest.
	Guests *guest.Manager
	VMs    *qemu.Driver
	// ContainerGuests and Containers are the same for containers.
	ContainerGuests *guest.Manager
	Containers      *lxc.Driver
	// Backups takes and lists single backups.
	Backups *backup.Driver
	// Objects keeps plain configuration objects, such as pools.
	Objects *object.Driver
}

// Connect checks the settings and returns the drivers. It sends nothing yet.
func Connect(conn api.Connection, vmids cluster.VMIDRange, host httpclient.Host) (*Drivers, error) {
	c, err := cluster.NewCluster(conn, vmids, host)
	if err != nil {
		return nil, err
	}
	store := files.NewStore(c, httpclient.Web(host))
	guests, containerGuests := guest.NewManagers(c)
	return &Drivers{
		Cluster: c, Files: store, Guests: guests, VMs: qemu.NewDriver(c, guests, store), Objects: object.NewDriver(c),
		Backups: backup.NewDriver(c), ContainerGuests: containerGuests, Containers: lxc.NewDriver(c, containerGuests),
	}, nil
}
