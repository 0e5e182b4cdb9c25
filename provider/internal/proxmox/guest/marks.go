package guest

import (
	"context"
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// PlanMarks deals with the marks of a killed destroy or HA change.
func (s *State) PlanMarks() (plan lifecycle.Plan[*Job]) {
	if s.Guest.Marks[cluster.MarkHA] != "" {
		plan.Add(ResumeHA{})
	}
	if s.Guest.Marks[cluster.MarkDestroy] == "" {
		return plan
	}
	if lost := s.Guest.LostToDestroy(); len(lost) > 0 {
		plan.Problems.Addf("", "%s", HalfDestroyed(s.Guest, lost))
	}
	plan.Add(callOffDestroy{})
	return plan
}

// ClearMark removes a mark whose work is done.
type ClearMark struct{ Kind string }

func (s ClearMark) String() string { return "remove the mark of an " + s.Kind }

// Routine keeps the step out of previews.
func (ClearMark) Routine() bool { return true }

// Apply removes the mark.
func (s ClearMark) Apply(ctx context.Context, j *Job) error {
	return j.guests.SetMark(ctx, j.Guest, s.Kind, "")
}

// HalfDestroyed tells the user of a guest that has lost disks to a destroy that was cut short.
func HalfDestroyed(guest *cluster.Guest, lost []string) string {
	return fmt.Sprintf("%s is half destroyed: a destroy that was cut short has deleted %s. "+
		"Finish that with `pulumi destroy --target-dependents --target URN`, and `pulumi up` then makes the %s anew", guest, strings.Join(lost, ", "), guest.Kind.Noun)
}

// callOffDestroy takes the mark off a guest whose destroy was cut short before it had deleted anything.
type callOffDestroy struct{}

func (callOffDestroy) String() string { return "keep the guest, whose destroy was cut short" }

func (callOffDestroy) Apply(ctx context.Context, j *Job) error {
	if j.ranUntilDestroy() && !j.Guest.IsRunning() && !j.Down {
		return j.OweStart(ctx)
	}
	return j.guests.SetMark(ctx, j.Guest, cluster.MarkDestroy, "")
}

// ranUntilDestroy reports whether a destroy that was cut short had found the guest running.
func (s *State) ranUntilDestroy() bool {
	return strings.HasPrefix(s.Guest.Marks[cluster.MarkDestroy], string(lifecycle.Running))
}

// unmarkToTheEnd goes on after Ctrl-C. Otherwise a later run that finds no marker could not tell whether we removed it.
func (j *Job) unmarkToTheEnd(ctx context.Context, description string) error {
	err := j.unmark(ctx, j.Guest, description)
	if err == nil || ctx.Err() == nil {
		return err
	}
	cleanup, cancel := lifecycle.Cleanup(ctx)
	defer cancel()
	return j.unmark(cleanup, nil, description)
}

// unmark is the last step of a create. It fails if another run has taken the guest over. With a nil guest it reads that first.
func (j *Job) unmark(ctx context.Context, guest *cluster.Guest, description string) error {
	return lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) (err error) {
		if guest == nil {
			guest, err = j.Find(ctx)
			if err != nil {
				return err
			}
		}
		finished := *guest
		finished.Status = j.Guest.Status
		guest = nil // Another attempt reads it again.
		if finished.Marker != "" {
			finished.Marker = ""
			err = j.guests.Write(ctx, &finished, cluster.Config{"description": description}, nil)
		}
		if err != nil {
			j.record.Unmarking = j.record.Unmarking || api.MayHaveHappened(ctx, err)
			return err
		}
		finished.Live.Set(cluster.Location{Key: "description"}, description)
		j.Guest = &finished
		j.record.Run, j.record.Unmarking = "", false
		return nil
	}})
}
