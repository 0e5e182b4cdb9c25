package qemu

import (
	"context"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// mobility is what the plan of a migration needs besides the VM's config. Each part is read only if it can matter.
type mobility struct {
	replications []cluster.Replication
	// liveKeys lists the keys that would rule out a live migration, but that the server says it can take along.
	liveKeys []string
	// storages has the options of each storage.
	storages map[string]cluster.StorageOptions
}

// replicationTo returns the job that replicates the VM to a node, and whether there is one.
func (m mobility) replicationTo(node string) (cluster.Replication, bool) {
	if i := slices.IndexFunc(m.replications, func(job cluster.Replication) bool { return job.Target == node }); i >= 0 {
		return m.replications[i], true
	}
	return cluster.Replication{}, false
}

func (j *job) readMobility(ctx context.Context) (err error) {
	j.mobility = mobility{}
	if j.Target == j.Guest.Node || j.Guest.Predicted {
		return nil
	}
	if len(j.Inventory.ReplicableVolumes(j.Guest.Node, j.Guest.OwnVolumes())) > 0 {
		j.mobility.replications, err = j.cluster.Replications(ctx, j.Guest.VMID)
		if err != nil {
			return err
		}
	}
	isQCOW2 := func(volume string) bool { return cluster.FormatOf(volume) == "qcow2" }
	if j.Version9 && slices.ContainsFunc(input.SortedKeys(j.Snapshots), isQCOW2) {
		j.mobility.storages, err = j.cluster.StorageOptions(ctx)
		if err != nil {
			return err
		}
	}
	return j.readLiveKeys(ctx)
}

// readLiveKeys asks the server about mapped PCI devices and the VNC clipboard. The answer
// depends on the mapping, on the machine version that the VM runs with, and on the server's release.
func (j *job) readLiveKeys(ctx context.Context) error {
	vm := j.Guest
	mapped := vm.Live.Keys(func(key string) bool { return cluster.BusOf(key) == "hostpci" && vm.Live.Options(key)["mapping"] != "" })
	clipboard := j.Version9 && hasVNCClipboard(vm.Live)
	// The server does not answer for a locked VM. The plan waits for the lock, and this is asked again.
	if !vm.IsRunning() || vm.Lock() != "" || (len(mapped) == 0 && !clipboard) {
		return nil
	}
	var reply struct {
		Blocking []string `json:"local_resources"`
		Mapped   map[string]struct {
			Live api.Number `json:"live-migration"`
		} `json:"mapped-resource-info"`
	}
	if err := j.cluster.API.Get(ctx, vm.Path("/migrate"), api.Params{"target": j.Target}, &reply); err != nil {
		return api.BusyIfMigrated(err)
	}
	j.mobility.liveKeys = slices.DeleteFunc(mapped, func(key string) bool { return reply.Mapped[key].Live == 0 })
	if clipboard && !slices.Contains(reply.Blocking, "clipboard=vnc") {
		j.mobility.liveKeys = collections.With(j.mobility.liveKeys, "vga")
	}
	return nil
}

func hasVNCClipboard(c cluster.Config) bool { return c.Options("vga")["clipboard"] == "vnc" }

// keepsConnections reports whether a live migration can and must take the firewall's connection table along.
// Without it the target's firewall knows none of the VM's connections, and may drop them. Both nodes need release 9.
func (driver *Driver) keepsConnections(ctx context.Context, vm *cluster.Guest, s migrate) bool {
	firewalled := func(key string) bool {
		return cluster.IsNIC(key) && cluster.Config(vm.Live.Options(key)).IsOn("firewall")
	}
	// The HA manager takes no options.
	if !s.live || vm.HAManaged || len(vm.Live.Keys(firewalled)) == 0 {
		return false
	}
	return driver.cluster.NodeRuns(ctx, s.from, 9) && driver.cluster.NodeRuns(ctx, s.to, 9)
}
