package qemu

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// seedCopyPatience is ample for a seed that a killed run has uploaded, and keeps a large image's copy from holding up a destroy.
const seedCopyPatience = 30 * time.Second

// Destroy removes a VM from any state, and succeeds only after confirming that it and its volumes are gone.
func (driver *Driver) Destroy(ctx context.Context, spec *Spec, record Record) error {
	j := driver.newJob(spec, record)
	err := j.common.Destroy(ctx, j.extras())
	if err == nil {
		j.warnOfStrayStagingVM(ctx)
	}
	return err
}

// vmExtras is what a VM has besides its own volumes: Disks, seeds, and the staging VM of a rebuild.
type vmExtras struct {
	job *job
	// leftByCreate has each slot's volume as an unfinished create or update last saw it. It is nil for any other VM.
	leftByCreate map[string]string
}

// extras must be called before the VM is read.
func (j *job) extras() vmExtras {
	if !j.record.Creating && !j.record.Unfinished {
		return vmExtras{job: j}
	}
	return vmExtras{job: j, leftByCreate: maps.Clone(j.record.Volumes)}
}

// CheckData refuses to destroy a copy that stands in the place of a Disk or an existing volume, or a moved Disk that could not be handed back.
func (e vmExtras) CheckData(ctx context.Context, problems *input.Problems) error {
	j := e.job
	if err := j.readHoldersOfCopies(ctx); err != nil {
		return err
	}
	for _, slot := range input.SortedKeys(j.record.Disks) {
		if j.isCopy(slot) {
			problems.Addf(input.JoinPath("disks", slot), "%s", j.describeCopy(slot))
		}
	}
	for _, slot := range input.SortedKeys(e.leftByCreate) {
		if j.isUnrecordedCopy(slot, e.leftByCreate[slot]) && !j.hasFormerVolume(slot) {
			problems.Addf(input.JoinPath("disks", slot), "had %s, and now holds %s, a volume of the VM's own, as after a restore. That was kept. "+
				"To do without its data, take %s off %s", e.leftByCreate[slot], j.Guest.Live.Volume(slot), slot, j.Guest)
		}
	}
	for _, slot := range j.copiesOfVolumes() {
		problems.Addf(input.JoinPath("disks", slot), "%s", j.describeCopyOfVolume(slot))
	}
	if err := j.checkStartsForBackup(ctx, problems); err != nil {
		return err
	}
	ids, err := e.OpenLoans(ctx)
	if err != nil || len(ids) == 0 {
		return err
	}
	snapshots, err := j.cluster.VMs.SnapshotVolumes(ctx, j.Guest)
	if err != nil {
		return api.BusyIfMigrated(err)
	}
	for _, id := range ids {
		h, err := j.driver.holders.readHolder(ctx, id)
		if err != nil {
			return err
		}
		if h.isLent(j.Guest) {
			problems.Check("", checkLentNotInSnapshot(j.Guest, h.note.Loan.Slot, snapshots))
		}
	}
	return nil
}

func (e vmExtras) OpenLoans(ctx context.Context) ([]string, error) {
	return e.job.driver.holders.openLoans(ctx, e.job.Guest, e.job.record.Disks)
}

func (e vmExtras) CloseLoan(ctx context.Context, id string) error {
	return e.job.driver.holders.closeLoan(ctx, id)
}

func (e vmExtras) FilesToDelete() string {
	if e.job.hasStagingVM() {
		return dropStagingVM{}.String()
	}
	if len(e.job.record.SeedPlaces) == 0 || e.job.seedsSwept {
		return ""
	}
	return "delete the cloud-init seed"
}

func (e vmExtras) DeleteFiles(ctx context.Context) error {
	j := e.job
	if j.hasStagingVM() {
		return dropStagingVM{}.Apply(ctx, j)
	}
	bounded, cancel := context.WithTimeout(ctx, seedCopyPatience)
	defer cancel()
	j.store.AwaitUploads(bounded)
	// A killed migration may have put a copy on the VM's new node, and not yet attached it.
	for _, place := range slices.Clone(j.record.SeedPlaces) {
		_, storage, _ := strings.Cut(place, "/")
		j.record.SeedPlaces = collections.With(j.record.SeedPlaces, j.record.Node+"/"+storage)
	}
	err := j.deleteSeeds(ctx, lifecycle.AskedByDelete, func(string, string) bool { return false })
	j.seedsSwept = err == nil
	return err
}
