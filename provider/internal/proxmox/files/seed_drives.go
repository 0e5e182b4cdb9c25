package files

import (
	"context"
	"fmt"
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

// changeSeedDrive puts another ISO in a drive. A running VM takes that at once.
type changeSeedDrive struct {
	seedDrive
	to string
}

func (listed changeSeedDrive) String() string {
	return fmt.Sprintf("swap the seed in %s of VM %d", listed.slot, listed.vm.VMID)
}

func (listed changeSeedDrive) Apply(ctx context.Context, j *seedJob) error {
	release, err := j.cluster.InFlight.TakeGuest(ctx, listed.vm.VMID)
	if err != nil {
		return err
	}
	defer release()
	config := listed.vm.Effective()
	options := slices.DeleteFunc(strings.Split(config[listed.slot], ","), func(option string) bool {
		return strings.HasSuffix(option, config.Volume(listed.slot)) || strings.HasPrefix(option, "size=")
	})
	err = listed.configure(ctx, j.cluster, api.Params{listed.slot: strings.Join(append([]string{listed.to}, options...), ","), "digest": listed.vm.Digest})
	if err == nil || ctx.Err() != nil || lifecycle.ClassOf(err) == lifecycle.Uncertain {
		listed.restoreBootOrder(ctx, j.cluster)
	}
	if api.IsNotOnNode(err) {
		return lifecycle.Classify(lifecycle.Unavailable, err)
	}
	return err
}

func (d seedDrive) configure(ctx context.Context, c *cluster.Cluster, p api.Params) error {
	return c.API.Run(ctx, http.MethodPost, d.vm.Path("/config"), p, api.Watch{})
}

// restoreBootOrder undoes the server's habit of appending every CD drive that is written to
// the boot order. It takes a second request, since the keys of one are handled in any order.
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
