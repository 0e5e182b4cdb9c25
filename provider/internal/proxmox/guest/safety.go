package guest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A safety backup is taken before a destroy or an update deletes data of the guest's own. It is never deleted.
//
// Its notes say what it is for and which slots it holds, so that the rerun of a killed operation finds it.
// They have a hash of the record's SafetyRound, so that no operation after a finished one does.

// PathSafetyBackup is the input that asks for safety backups.
const PathSafetyBackup = "safetyBackup"

const (
	pathSafetyStorage = PathSafetyBackup + ".storage"
	// A killed run's backup counts for recentFor if the disk may have been written to since, and for detachedFor if it is detached.
	recentFor   = 5 * time.Minute
	detachedFor = 24 * time.Hour
)

// IsInBackups reports whether a backup holds the disk in a slot (get_backup_volumes in QemuConfig.pm).
func IsInBackups(config cluster.Config, slot string) bool {
	return config.IsDisk(slot) && !IsLeftOutOfBackups(config, slot) && (slot != "efidisk0" || config["bios"] == "ovmf")
}

// IsLeftOutOfBackups reports whether a slot has a disk that is set to stay out of backups. A container's mount point is unless it is set not to.
func IsLeftOutOfBackups(config cluster.Config, slot string) bool {
	option := cluster.Config{"backup": config.Options(slot)["backup"]}
	if cluster.BusOf(slot) == "mp" {
		return config.Has(slot) && (!option.IsOn("backup") || cluster.StorageOf(config.Volume(slot)) == "")
	}
	return config.IsDisk(slot) && option["backup"] != "" && !option.IsOn("backup")
}

// checkNotLeftOutByDefault fails for a mount point that a safety backup would miss, though nobody has said so.
func (s *State) checkNotLeftOutByDefault(slot string) error {
	config := s.Guest.Effective()
	if !config.Has(slot) {
		config = s.Guest.Live
	}
	if !IsLeftOutOfBackups(config, slot) || config.Options(slot)["backup"] != "" || s.Spec.Value(slot, "backup") == "0" {
		return nil
	}
	return fmt.Errorf("no backup would hold %s of %s, since Proxmox leaves a mount point out by default. "+
		"Set disks.%[1]s.backup to true, or to false to let its data go, in an update of its own", slot, s.Guest)
}

// slotsToBackUp lists the slots in which a backup of the guest would hold data of its own.
func slotsToBackUp(guest *cluster.Guest, config cluster.Config) []string {
	return config.Keys(func(slot string) bool { return IsInBackups(config, slot) && guest.Owns(config.Volume(slot)) })
}

// safetyPrefix is how the notes of a safety backup begin. A restore or a rollback changes the generation.
func (s *State) safetyPrefix(purpose Purpose) string {
	operation := "an update"
	if purpose == toDestroy {
		operation = "a destroy"
	}
	id := lifecycle.Hash(s.record.Cluster, s.Guest.UUID(), generationOf(s.Guest), fmt.Sprint(s.record.SafetyRound))
	return fmt.Sprintf("pulumi-virt: safety backup %s before %s, of ", id, operation)
}

func (s *State) safetyOrder() cluster.BackupOrder {
	return cluster.BackupOrder{
		Node: s.Guest.Node, VMID: s.Guest.VMID, Storage: s.Spec.SafetyBackup, Protected: true,
		Notes: s.safetyPrefix(s.Purpose) + strings.Join(slotsToBackUp(s.Guest, s.Guest.Live), " "),
	}
}

// safetyBackup is a safety backup with the slots that it holds.
type safetyBackup struct {
	cluster.Backup
	slots []string
}

// safetyBackups lists those that have been taken for a purpose since the last finished update. The newest comes first.
func (j *Job) safetyBackups(ctx context.Context, purpose Purpose) (found []safetyBackup, err error) {
	backups, err := j.cluster.Backups(ctx, j.Guest.Node, j.Spec.SafetyBackup, j.Guest.VMID)
	for _, b := range backups {
		if slots, isOurs := strings.CutPrefix(b.FirstLine, j.safetyPrefix(purpose)); isOurs {
			found = append(found, safetyBackup{b, strings.Fields(slots)})
		}
	}
	return found, err
}

// newestHolding returns the newest of those that holds all the slots, or nil.
func (j *Job) newestHolding(ctx context.Context, purpose Purpose, slots ...string) (*safetyBackup, error) {
	backups, err := j.safetyBackups(ctx, purpose)
	for _, b := range backups {
		if !slices.ContainsFunc(slots, func(slot string) bool { return !slices.Contains(b.slots, slot) }) {
			return &b, nil
		}
	}
	return nil, err
}

// currentSafetyBackup returns the backup of an earlier attempt that still stands for the data in some slots, or nil.
func (j *Job) currentSafetyBackup(ctx context.Context, slots []string) (*safetyBackup, error) {
	b, err := j.newestHolding(ctx, j.Purpose, slots...)
	if b == nil {
		return nil, err
	}
	tasks, err := j.cluster.TasksOf(ctx, j.Guest.Node, j.Guest.VMID)
	own := slices.IndexFunc(tasks, func(task cluster.PastTask) bool {
		return task.Kind() == cluster.BackupTask && !task.Began.After(b.Taken)
	})
	if own < 0 {
		return nil, err
	}
	current := time.Since(tasks[own].Ended).Abs() < recentFor
	if j.Purpose == toDestroy {
		current = j.hasStayedStopped(ctx, tasks[:own], current)
	}
	if !current {
		return nil, nil
	}
	return b, nil
}

// CheckSafetyBackup adds a problem for what is known to keep the data in some slots from being backed up now.
func (j *Job) CheckSafetyBackup(ctx context.Context, slots []string, problems *input.Problems) error {
	var found input.Problems
	if err := j.cluster.CheckBackupOrder(ctx, j.safetyOrder(), pathSafetyStorage, &found); err != nil {
		return err
	}
	j.checkVolumesToBackUp(ctx, &found)
	if len(found) == 0 {
		return nil
	}
	// The last of the room may have gone to the backup of a killed run.
	if b, _ := j.currentSafetyBackup(ctx, slots); b == nil {
		*problems = append(*problems, found...)
	}
	return nil
}

// checkVolumesToBackUp adds a problem for each volume that is gone, on which vzdump fails. A guest that has none left needs no backup.
func (j *Job) checkVolumesToBackUp(ctx context.Context, problems *input.Problems) {
	slots := slotsToBackUp(j.Guest, j.Guest.Live)
	missing := slices.DeleteFunc(j.MissingDisks(ctx), func(slot string) bool { return !slices.Contains(slots, slot) })
	if j.Purpose == toDestroy && len(missing) == len(slots) {
		return
	}
	for _, slot := range missing {
		problems.Addf(PathSafetyBackup, "%s, so Proxmox cannot back the %s up. Bring that volume back. %s",
			j.DescribeMissing(j.Guest.Live.Volume(slot)), j.manager.noun(), j.adviseNoBackup())
	}
}

// adviseNoBackup says how to do without a safety backup. No update reaches a guest that has been replaced.
func (s *State) adviseNoBackup() string {
	advice := "To go on without a backup, drop " + PathSafetyBackup + " in an update of its own"
	if s.Purpose == toDestroy {
		advice += fmt.Sprintf(". If the program has already replaced %s, save what you need from it, and delete it by hand", s.Guest)
	}
	return advice
}

// CheckSafetyStorage checks the declared storage on the target when either is new, long before a backup needs it.
func (j *Job) CheckSafetyStorage(ctx context.Context, problems *input.Problems) error {
	isNew := j.record.Creating || j.Spec.Changed.Touches(PathSafetyBackup) || j.Target != j.Guest.Node
	if j.Spec.SafetyBackup == "" || !isNew {
		return nil
	}
	order := cluster.BackupOrder{Node: j.Target, Storage: j.Spec.SafetyBackup}
	if !j.Guest.Predicted {
		order.VMID = j.Guest.VMID
	}
	return j.cluster.CheckBackupStorage(ctx, order, pathSafetyStorage, problems)
}

// TakeSafetyBackup makes sure of a protected backup that holds some slots, and then counts its slots as backed up.
// Each call sends one order at most, and looks for the outcome of an earlier one first.
func (j *Job) TakeSafetyBackup(ctx context.Context, slots []string) error {
	order := j.safetyOrder()
	if err := j.cluster.AwaitBackups(ctx, order); err != nil {
		return err
	}
	b, err := j.findSafetyBackup(ctx, slots)
	if b == nil && err == nil {
		b, err = j.takeNewSafetyBackup(ctx, order, slots)
	}
	if err != nil {
		return err
	}
	return j.relyOn(ctx, b.Backup, b.slots)
}

// findSafetyBackup returns the backup that this operation has ordered or, before it has, a current one of an earlier run.
func (j *Job) findSafetyBackup(ctx context.Context, slots []string) (*safetyBackup, error) {
	b, err := j.newestHolding(ctx, j.Purpose, slots...)
	switch {
	case b == nil:
		return nil, err
	case j.orderedAfter != nil && b.Taken.After(*j.orderedAfter):
		return b, nil
	case j.orderedAfter != nil:
		return nil, nil
	}
	current, err := j.currentSafetyBackup(ctx, slots)
	if current == nil && err == nil {
		lifecycle.Infof(ctx, "the safety backup %s of an earlier run stays, but may be out of date, so a new one is taken", b)
		j.orderedAfter = &b.Taken
	}
	return current, err
}

func (j *Job) takeNewSafetyBackup(ctx context.Context, order cluster.BackupOrder, slots []string) (*safetyBackup, error) {
	if j.orderedAfter == nil {
		j.orderedAfter = new(time.Time{})
	}
	if err := j.cluster.TakeBackup(ctx, order); err != nil {
		return nil, fmt.Errorf("%w\nNo data was deleted. %s", err, j.adviseNoBackup())
	}
	b, err := j.findSafetyBackup(ctx, slots)
	if b == nil && err == nil {
		err = fmt.Errorf("its task ended well, but storage %s does not list it, so no data was deleted. Look at the task's log and at the storage", order.Storage)
	}
	return b, err
}

// relyOn names a backup to the user, and lets the data in some of its slots go.
func (j *Job) relyOn(ctx context.Context, b cluster.Backup, slots []string) error {
	// vzdump protects a backup last, so one whose task failed can be without.
	if !b.Protected {
		if err := j.cluster.ProtectBackup(ctx, b, true); err != nil {
			return fmt.Errorf("protecting %s: %w", b, err)
		}
	}
	lifecycle.Infof(ctx, "the safety backup of %s is %s. It is protected, and stays until you delete it", j.Guest, b)
	for _, slot := range slots {
		j.BackedUp[slot] = true
	}
	return nil
}

// FindSafetyBackupOfDetached is for a volume that has left its slot, so that no new backup can hold it. It counts
// the slot as backed up if a killed run has seen to that. Otherwise the volume is kept.
func (j *Job) FindSafetyBackupOfDetached(ctx context.Context, slot string) error {
	b, err := j.backupOfDetached(ctx, slot)
	if err != nil {
		return err
	}
	if b != nil {
		return j.relyOn(ctx, b.Backup, []string{slot})
	}
	kept := j.record.Kept[slot]
	kept.Leaving = false
	j.record.Kept[slot] = kept
	lifecycle.Warnf(ctx, "the data of %s (%s) is kept, since it is detached and no safety backup is known to hold it as it is now. "+
		"To have it backed up and deleted, declare the slot again and then drop it", slot, kept.Volume)
	return nil
}

// backupOfDetached returns the backup that an unfinished update took before it detached a slot's disk, or nil.
func (j *Job) backupOfDetached(ctx context.Context, slot string) (*safetyBackup, error) {
	b, err := j.newestHolding(ctx, toChange, slot)
	if b == nil || time.Since(b.Taken) > detachedFor {
		return nil, err
	}
	return b, nil
}

// EndSafetyRound is called at the end of an update, after which none of the backups so far stands for the guest's data.
func (s *State) EndSafetyRound() {
	if s.Spec.SafetyBackup != "" || s.record.SafetyRound > 0 {
		s.record.SafetyRound++
	}
}
