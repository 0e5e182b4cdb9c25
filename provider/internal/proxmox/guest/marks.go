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
func (ClearMark) Routine() bool    { return true }

func (s ClearMark) Apply(ctx context.Context, j *Job) error {
	return j.guests.SetMark(ctx, j.Guest, s.Kind, "")
}

func HalfDestroyed(vm *cluster.Guest, lost []string) string {
	return fmt.Sprintf("%s is half destroyed: a destroy that was cut short has deleted %s. "+
		"Finish that with `pulumi destroy --target-dependents --target URN`, and `pulumi up` then makes the VM anew", vm, strings.Join(lost, ", "))
}

// callOffDestroy takes the mark off a guest whose destroy was cut short before it had deleted anything.
type callOffDestroy struct{}

func (callOffDestroy) String() string { return "keep the VM, whose destroy was cut short" }

func (callOffDestroy) Apply(ctx context.Context, j *Job) error {
	wasRunning := strings.HasPrefix(j.Guest.Marks[cluster.MarkDestroy], string(lifecycle.Running))
	if wasRunning && !j.Guest.IsRunning() && !j.Down {
		return j.OweStart(ctx)
	}
	return j.guests.SetMark(ctx, j.Guest, cluster.MarkDestroy, "")
}

// unmarkToTheEnd goes on after Ctrl-C. A marker that is found gone later does not tell who removed it.
func (j *Job) unmarkToTheEnd(ctx context.Context, description string) error {
	err := j.unmark(ctx, j.Guest, description)
	if err == nil || ctx.Err() == nil {
		return err
	}
	cleanup, cancel := lifecycle.Cleanup(ctx)
	defer cancel()
	return j.unmark(cleanup, nil, description)
}

// unmark is the last step of a create. It fails if another run has taken the VM over. With a nil vm it reads that first.
func (j *Job) unmark(ctx context.Context, vm *cluster.Guest, description string) error {
	return lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) (err error) {
		if vm == nil {
			vm, err = j.Find(ctx)
			if err != nil {
				return err
			}
		}
		finished := *vm
		finished.Status, vm = j.Guest.Status, nil
		if finished.Marker != "" {
			finished.Marker = ""
			err = j.guests.Write(ctx, &finished, cluster.Config{"description": description}, nil)
		}
		if err != nil {
			j.record.Unmarking = j.record.Unmarking || api.MayHaveHappened(ctx, err)
			return err
		}
		finished.Live.Set(cluster.Location{Key: "description"}, description)
		j.Guest, j.record.Run, j.record.Unmarking = &finished, "", false
		return nil
	}})
}
