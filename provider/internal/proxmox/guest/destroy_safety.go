package guest

import (
	"context"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A destroy takes its safety backup once the guest is shut down, so that it has the last write too.

// owesSafetyBackup reports whether a safety backup must come before anything is freed.
func (in *destroyInput) owesSafetyBackup() bool {
	return in.Spec.SafetyBackup != "" && !in.safetySettled
}

// checkSafetyBackup refuses a destroy whose safety backup is known to fail, or to miss data that the program has not opted out.
func (t *teardown) checkSafetyBackup(ctx context.Context, problems *input.Problems) error {
	if !t.owesSafetyBackup() {
		return nil
	}
	guest, config := t.Guest, t.Guest.Effective()
	// Once the volumes are being freed, the backup has been seen, and this has been checked.
	if len(guest.LostToDestroy()) == 0 {
		if err := t.checkDetachedData(ctx, problems); err != nil {
			return err
		}
	}
	for _, slot := range config.Keys(func(slot string) bool { return guest.Owns(config.Volume(slot)) }) {
		problems.Check(PathSafetyBackup, t.checkNotLeftOutByDefault(slot))
	}
	slots := slotsToBackUp(guest, config)
	if len(slots) == 0 {
		return nil
	}
	if guest.Lock() == "suspended" {
		problems.Addf(PathSafetyBackup, "%s is hibernated, and Proxmox cannot back it up. Resume it first", guest)
	}
	return t.job.CheckSafetyBackup(ctx, slots, problems)
}

// checkDetachedData refuses to lose a volume that no backup can hold, unless an update that was cut short has backed it up.
func (t *teardown) checkDetachedData(ctx context.Context, problems *input.Problems) error {
	detached := t.detachedData()
	for _, slot := range input.SortedKeys(t.record.Kept) {
		if kept := t.record.Kept[slot]; kept.Leaving {
			b, err := t.job.backupOfDetached(ctx, slot)
			if err != nil {
				return err
			}
			if b != nil && b.Protected {
				lifecycle.Infof(ctx, "the safety backup %s of an earlier run has %s of %s", b, slot, t.Guest)
				detached = collections.Without(detached, kept.Volume)
			}
		}
	}
	for _, volume := range detached {
		problems.Addf(PathSafetyBackup, "%s would take %s with it, which is detached, so no backup can hold it. Declare its slot again or drop %s, "+
			"in an update of its own. Or remove that unused disk in the web interface, after any snapshot that uses it", t.Guest, volume, PathSafetyBackup)
	}
	return nil
}

// detachedData lists the guest's own volumes that will be in no drive once it is stopped, less those that a move has superseded.
func (in *destroyInput) detachedData() []string {
	config := in.Guest.Effective()
	return slices.DeleteFunc(in.Guest.OwnVolumes(), func(volume string) bool {
		_, isLeft := in.record.Left[volume]
		superseded := isLeft || cluster.HasVolume(in.record.ToFree, volume) || cluster.IsCloudInitVolume(volume)
		return superseded || config.DriveOf(volume) != "" || config.SlotOf(volume) == "vmstate"
	})
}

// takeSafetyBackup backs up what is left of the guest's own data. If a destroy that was cut short has freed some, it names that run's backup.
func (t *teardown) takeSafetyBackup(ctx context.Context) error {
	guest := t.Guest
	slots := slotsToBackUp(guest, guest.Live)
	var volumes []string
	for _, slot := range slots {
		volumes = append(volumes, guest.Live.Volume(slot))
	}
	// A destroy task frees the volumes, and leaves them in the config until it ends.
	hasData := len(t.job.guests.MissingVolumes(ctx, guest, volumes...)) < len(volumes)
	if !hasData || len(guest.LostToDestroy()) > 0 {
		t.nameEarlierBackups(ctx)
	}
	if hasData {
		if err := t.job.TakeSafetyBackup(ctx, slots); err != nil {
			return err
		}
	}
	for _, slot := range guest.Live.Keys(guest.Live.IsDisk) {
		if IsLeftOutOfBackups(guest.Live, slot) && guest.Owns(guest.Live.Volume(slot)) {
			lifecycle.Warnf(ctx, "%s", LeftOutOfSafetyBackup(slot))
		}
	}
	t.safetySettled, t.marked = true, false
	return nil
}

// LeftOutOfSafetyBackup is the warning for a disk that goes without a backup.
func LeftOutOfSafetyBackup(slot string) string {
	return "the data of " + slot + " goes without a safety backup, since that disk has backup: false"
}

func (t *teardown) nameEarlierBackups(ctx context.Context) {
	backups, err := t.job.safetyBackups(ctx, toDestroy)
	for _, b := range backups {
		lifecycle.Infof(ctx, "the safety backup %s of an earlier run has %s of %s", b, strings.Join(b.slots, ", "), t.Guest)
	}
	if lost := t.Guest.LostToDestroy(); len(backups) == 0 && len(lost) > 0 && err == nil {
		lifecycle.Warnf(ctx, "an earlier run has deleted %s of %s, and storage %s has no safety backup of that", strings.Join(lost, ", "), t.Guest, t.Spec.SafetyBackup)
	} else if len(backups) == 0 && err == nil {
		lifecycle.Infof(ctx, "%s has no data of its own for a safety backup", t.Guest)
	}
}

// hasStayedStopped reports whether the tasks since a destroy's backup leave no doubt that the guest has not run.
// Without Sys.Audit we would not see another's start, so the backup must then be recent, or the freeing have begun.
func (j *Job) hasStayedStopped(ctx context.Context, since []cluster.PastTask, recent bool) bool {
	freeing := len(j.Guest.LostToDestroy()) > 0
	for _, task := range since {
		if task.Kind() != cluster.BackupTask && !j.Guest.Kind.Does(task.UPID, "config", "destroy") {
			return false
		}
		freeing = freeing || j.Guest.Kind.Does(task.UPID, "destroy")
	}
	return j.Guest.Power != lifecycle.Running && (recent || freeing || j.cluster.Holds(ctx, "/nodes/"+j.Guest.Node, "Sys.Audit"))
}

// announceSafetyBackup tells the preview of a replacement what becomes of the old guest's data.
func (t *teardown) announceSafetyBackup(ctx context.Context) {
	if config := t.Guest.Effective(); t.owesSafetyBackup() && len(slotsToBackUp(t.Guest, config)) > 0 {
		lifecycle.Infof(ctx, "take a safety backup of %s to %s before it is deleted", t.Guest, t.Spec.SafetyBackup)
	}
}
