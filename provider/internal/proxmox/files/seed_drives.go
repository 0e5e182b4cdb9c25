package files

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// seedDrive is a CD drive with a seed in it.
type seedDrive struct {
	vm   *cluster.Guest
	slot string
}

// insert puts another ISO in the drive, and keeps the drive's options. A running VM sees the change at once.
func (d seedDrive) insert(ctx context.Context, c *cluster.Cluster, volid string) error {
	release, err := c.InFlight.TakeGuest(ctx, d.vm.VMID)
	if err != nil {
		return err
	}
	defer release()
	config := d.vm.Effective()
	options := slices.DeleteFunc(strings.Split(config[d.slot], ","), func(option string) bool {
		return strings.HasSuffix(option, config.Volume(d.slot)) || strings.HasPrefix(option, "size=")
	})
	value := strings.Join(append([]string{volid}, options...), ",")
	err = d.configure(ctx, c, api.Params{d.slot: value, "digest": d.vm.Digest})
	if err == nil || ctx.Err() != nil || lifecycle.ClassOf(err) == lifecycle.Uncertain {
		d.restoreBootOrder(ctx, c)
	}
	if api.IsNotOnNode(err) {
		return lifecycle.Classify(lifecycle.Unavailable, err) // The VM has migrated, and the next inspection finds it.
	}
	return err
}

func (d seedDrive) configure(ctx context.Context, c *cluster.Cluster, p api.Params) error {
	return c.API.Run(ctx, http.MethodPost, d.vm.Path("/config"), p, api.Watch{})
}

// restoreBootOrder takes the drive out of the boot order again, since the server appends every CD drive that is changed.
// That needs a request of its own, because the server handles the keys of one request in any order.
func (d seedDrive) restoreBootOrder(ctx context.Context, c *cluster.Cluster) {
	boot := d.vm.Effective()["boot"]
	_, order, ordered := strings.Cut(boot, "order=")
	if !ordered || slices.Contains(api.SplitList(order), d.slot) {
		return
	}
	cleanup, cancel := lifecycle.Cleanup(ctx)
	defer cancel()
	restore := func(ctx context.Context) error { return d.configure(ctx, c, api.Params{"boot": boot}) }
	if err := lifecycle.Retry(cleanup, lifecycle.Attempt{Repeatable: true, Do: restore}); err != nil {
		lifecycle.Warnf(ctx, "Proxmox may have added %s to the end of the boot order of VM %d, and it could not be taken out: %v", d.slot, d.vm.VMID, err)
	}
}
