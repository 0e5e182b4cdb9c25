package guest

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A container's config cannot let go of its root volume. But its destroy task, unlike a VM's,
// fails if a free does (destroy_lxc_container in LXC.pm). So that task frees all that the config names.

// planContainerVolumes frees what the task would miss: the volumes that only a snapshot or the record has.
func (in *destroyInput) planContainerVolumes(plan *destroyPlan) {
	if unlisted := in.unlistedVolumes(); len(unlisted) > 0 && !in.unlistedFreed {
		plan.Add(destroyStep("free "+strings.Join(unlisted, ", "), (*teardown).freeBesideConfig))
	}
}

func (in *destroyInput) unlistedVolumes() []string {
	return slices.DeleteFunc(slices.Clone(in.toFree), func(volume string) bool { return cluster.HasVolume(in.Guest.OwnVolumes(), volume) })
}

func (t *teardown) freeBesideConfig(ctx context.Context) error {
	err := t.freeByName(ctx, t.unlistedVolumes())
	t.unlistedFreed = err == nil
	return err
}

// afterContainerTask follows a destroy task that has ended with err. One that fails leaves the config naming volumes
// that are gone, and LVM and Ceph then fail every later one at those. So each gets an empty volume in its place.
func (t *teardown) afterContainerTask(ctx context.Context, err error) error {
	if err == nil {
		t.volumesGone = true
		return nil
	}
	if t.refilled || !api.IsFromServer(err) || lifecycle.ClassOf(err) != lifecycle.Permanent {
		return err
	}
	guest := t.Guest
	missing := t.job.guests.MissingVolumes(ctx, guest, guest.OwnVolumes()...)
	if len(missing) == 0 {
		return err
	}
	t.refilled = true
	for _, volume := range missing {
		p := api.Params{"vmid": guest.VMID, "filename": volume[strings.LastIndexAny(volume, ":/")+1:], "size": "4M"}
		// Where this is refused, a missing volume is no obstacle, or the next task says that it is.
		_ = t.cluster.API.Send(ctx, http.MethodPost, api.Pathf("/nodes/%s/storage/%s/content", guest.Node, cluster.StorageOf(volume)), p, nil)
	}
	return lifecycle.Classify(lifecycle.Busy, err)
}

// placeholderRecord is that of the VM which holds a container's VMID while its volumes are freed. A container would need a template.
func (t *teardown) placeholderRecord() Record {
	record := t.record
	return Record{Cluster: record.Cluster, VMID: record.VMID, Node: record.Node, Marker: cluster.MarkerFor(record.Cluster, record.VMID), ToFree: t.orphans}
}

// hasPlaceholder reports whether a killed destroy has left that VM.
func (t *teardown) hasPlaceholder(ctx context.Context) bool {
	if !t.job.guests.Kind.IsContainer {
		return false
	}
	_, err := t.job.manager.vms.plainJob(t.placeholderRecord()).Find(ctx)
	return err == nil
}

func (t *teardown) reclaimAsVM(ctx context.Context) error {
	cleanup := t.job.manager.vms.plainJob(t.placeholderRecord())
	if err := cleanup.newTeardown(NoExtras{}).run(ctx); err != nil {
		return err
	}
	t.volumesGone = true
	return nil
}
