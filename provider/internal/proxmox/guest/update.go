package guest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// EndUpdate brings the record up to date once the guest has all that was declared.
// An input whose location keeps its value when it is dropped needs no record.
func (s *State) EndUpdate(keepsValue func(cluster.Location) bool) {
	s.RememberApplied(true, keepsValue)
	s.ForgetDropped()
	s.RememberAbsent()
	s.CloseVolumeRecords()
	s.EndSafetyRound()
	s.record.Creating = false
}

// EndRestart takes the marks of a restart off a guest that is ready, and tells of the changes that wait for another.
func (j *Job) EndRestart(ctx context.Context, notReady error) error {
	if pending := j.record.Pending; len(pending) > 0 && j.Guest.IsRunning() {
		lifecycle.Infof(ctx, "waiting for the %s's next restart: %s", j.manager.noun(), strings.Join(pending, ", "))
	}
	if notReady == nil && j.HasRestartMarks() {
		return j.SetRestartTag(ctx, "")
	}
	return notReady
}

// StartWithout ends an update whose changes to some keys kept the guest from starting. undo takes them back, start
// starts it, and ready waits for it. It always fails, with the cause.
func (j *Job) StartWithout(ctx context.Context, cause error, keys []string, undo, start, ready func() error) error {
	j.StopRoll()
	list := strings.Join(keys, ", ")
	if err := undo(); err != nil {
		return fmt.Errorf("%w. %s is stopped, and the next `pulumi up` tries again: %w", cause, j.Guest, err)
	}
	err := start()
	if errors.As(err, new(StartError)) {
		return fmt.Errorf("%w. We took back our changes to %s, but %s does not start without them either: %w. "+
			"Mend that, and `pulumi up` starts it", cause, list, j.Guest, err)
	}
	if err == nil {
		err = ready()
	}
	if err == nil {
		err = j.SetRestartTag(ctx, "")
		j.stale = true
	}
	if err != nil {
		return fmt.Errorf("%w. We took back our changes to %s, and then: %w", cause, list, err)
	}
	return fmt.Errorf("%w. %s runs again without our changes to %s. Mend the program, and run `pulumi up` again", cause, j.Guest, list)
}
