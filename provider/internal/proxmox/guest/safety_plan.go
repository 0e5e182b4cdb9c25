package guest

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// safetyStep backs the guest up as it is, running or not, before an update deletes the data in some slots.
type safetyStep[E Operation] struct {
	// storage is empty in a preview that does not know it.
	storage string
	slots   []string
}

func (s safetyStep[E]) String() string {
	return fmt.Sprintf("take a safety backup to %s, for the data of %s", cmp.Or(s.storage, "a storage that is not known yet"), strings.Join(s.slots, ", "))
}

func (s safetyStep[E]) Apply(ctx context.Context, env E) error {
	return env.Common().TakeSafetyBackup(ctx, s.slots)
}

func (s *State) wantsSafetyBackups() bool {
	return !s.Guest.Predicted && (s.Spec.SafetyBackup != "" || s.Spec.Unknown.Touches(PathSafetyBackup))
}

// BackUpFirst is for a plan that will delete the data which some slots hold now. If the program asks for safety
// backups, it puts one before all other steps, once in an operation. Call it while that data is still in those slots.
func (p LossPlanner[E]) BackUpFirst(slots ...string) {
	if !p.wantsSafetyBackups() {
		return
	}
	for _, slot := range slots {
		switch {
		case p.BackedUp[slot] || !p.Guest.Live.IsDisk(slot):
		case IsInBackups(p.Guest.Live, slot):
			p.addToSafetyBackup(slot)
		default:
			p.Problems.Check(PathSafetyBackup, p.checkNotLeftOutByDefault(slot))
			// An EFI disk is left out only if the VM does not use it.
			optedOut := IsLeftOutOfBackups(p.Guest.Live, slot)
			p.Add(lifecycle.Action[E]{What: LeftOutOfSafetyBackup(slot), Disrupts: optedOut, Hidden: !optedOut, Do: func(_ context.Context, env E) error {
				env.Common().BackedUp[slot] = true
				return nil
			}})
		}
	}
}

func (p LossPlanner[E]) addToSafetyBackup(slot string) {
	for i, step := range p.Steps {
		if backup, ok := step.(safetyStep[E]); ok {
			backup.slots = collections.With(backup.slots, slot)
			p.Steps[i] = backup
			return
		}
	}
	p.AddFirst(safetyStep[E]{p.Spec.SafetyBackup, []string{slot}})
}

// planSafetyOfDetached comes before the free of a volume that had left its slot when this operation began. The step keeps the volume if no backup holds it.
func (p LossPlanner[E]) planSafetyOfDetached(slot string) {
	if p.wantsSafetyBackups() && !p.BackedUp[slot] {
		p.Add(lifecycle.Action[E]{
			What: fmt.Sprintf("see that a safety backup holds the data of %s, or else keep that", slot),
			Do:   func(ctx context.Context, env E) error { return env.Common().FindSafetyBackupOfDetached(ctx, slot) },
		})
	}
}

// NoteKeptWithoutBackup tells what keeping a dropped disk means for the guest's destroy.
func (p LossPlanner[E]) NoteKeptWithoutBackup(slot string) {
	if p.wantsSafetyBackups() {
		p.Notef("no safety backup can hold the kept data of %s, so a destroy refuses while the %s has it", slot, p.Guest.Kind.Noun)
	}
}

// CheckSafety checks the declared storage, and the backup if the plan has one.
func (p LossPlanner[E]) CheckSafety(ctx context.Context, j *Job) error {
	if j.Spec.SafetyBackup == "" {
		return nil
	}
	for _, step := range p.Steps {
		if backup, ok := step.(safetyStep[E]); ok {
			if err := j.CheckSafetyBackup(ctx, backup.slots, &p.Problems); err != nil {
				return err
			}
		}
	}
	return j.CheckSafetyStorage(ctx, &p.Problems)
}
