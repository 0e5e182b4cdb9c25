package qemu

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// safetyBackup backs the VM up as it is, running or not, before an update deletes the data in some slots.
type safetyBackup struct {
	// storage is empty in a preview that does not know it.
	storage string
	slots   []string
}

func (s safetyBackup) String() string {
	return fmt.Sprintf("take a safety backup to %s, for the data of %s", cmp.Or(s.storage, "a storage that is not known yet"), strings.Join(s.slots, ", "))
}

func (s safetyBackup) Apply(ctx context.Context, j *job) error {
	return j.common.TakeSafetyBackup(ctx, s.slots)
}

func (s *planInput) wantsSafetyBackups() bool {
	return !s.Guest.Predicted && (s.spec.SafetyBackup != "" || s.spec.Unknown.Touches(guest.PathSafetyBackup))
}

// planSafetyBackup is for a plan that will delete the data which some slots hold now. If the program asks for safety
// backups, it puts one before all other steps, once in an operation. Call it while that data is still in those slots.
func (p *planner) planSafetyBackup(slots ...string) {
	if !p.wantsSafetyBackups() {
		return
	}
	for _, slot := range slots {
		switch {
		case p.BackedUp[slot] || !p.Guest.Live.IsDisk(slot):
		case guest.IsInBackups(p.Guest.Live, slot):
			p.addToSafetyBackup(slot)
		default:
			// An EFI disk is left out only if the VM does not use it.
			optedOut := guest.IsLeftOutOfBackups(p.Guest.Live, slot)
			p.Add(lifecycle.Action[*job]{What: guest.LeftOutOfSafetyBackup(slot), Disrupts: optedOut, Hidden: !optedOut, Do: func(_ context.Context, j *job) error {
				j.BackedUp[slot] = true
				return nil
			}})
		}
	}
}

func (p *planner) addToSafetyBackup(slot string) {
	for i, step := range p.Steps {
		if backup, ok := step.(safetyBackup); ok {
			backup.slots = collections.With(backup.slots, slot)
			p.Steps[i] = backup
			return
		}
	}
	p.AddFirst(safetyBackup{p.spec.SafetyBackup, []string{slot}})
}

// planSafetyOfDetached comes before the free of a volume that had left its slot when this operation began. The step keeps the volume if no backup holds it.
func (p *planner) planSafetyOfDetached(slot string) {
	if p.wantsSafetyBackups() && !p.BackedUp[slot] {
		p.Add(lifecycle.Action[*job]{
			What: fmt.Sprintf("see that a safety backup holds the data of %s, or else keep that", slot),
			Do:   func(ctx context.Context, j *job) error { return j.common.FindSafetyBackupOfDetached(ctx, slot) },
		})
	}
}

// noteKeptWithoutBackup tells what keeping a dropped disk means for the VM's destroy.
func (p *planner) noteKeptWithoutBackup(slot string) {
	if p.wantsSafetyBackups() {
		p.Notef("no safety backup can hold the kept data of %s, so a destroy refuses while the VM has it", slot)
	}
}

// checkSafetyBackup checks the declared storage, and the backup if the plan has one.
func (j *job) checkSafetyBackup(ctx context.Context, p *planner) error {
	if j.spec.SafetyBackup == "" {
		return nil
	}
	for _, step := range p.Steps {
		if backup, ok := step.(safetyBackup); ok {
			if err := j.common.CheckSafetyBackup(ctx, backup.slots, &p.Problems); err != nil {
				return err
			}
		}
	}
	return j.common.CheckSafetyStorage(ctx, &p.Problems)
}

// checkStartsForBackup refuses to shut a VM down for a safety backup that would then fail: the backup of a stopped VM starts QEMU.
func (j *job) checkStartsForBackup(ctx context.Context, problems *input.Problems) error {
	vm, config := j.Guest, j.Guest.Effective()
	hasData := slices.ContainsFunc(config.Keys(config.IsDisk), func(slot string) bool { return guest.IsInBackups(config, slot) && vm.Owns(config.Volume(slot)) })
	if j.spec.SafetyBackup == "" || !vm.IsRunning() || !hasData {
		return nil
	}
	found, err := whyNotStartAgain(ctx, j.cluster, vm)
	for _, problem := range found {
		problems.Addf(guest.PathSafetyBackup, "Proxmox backs a stopped VM up only if it could start, and %s could not. %s: %s", vm, problem.Path, problem.Reason)
	}
	return err
}
