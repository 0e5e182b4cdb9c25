package lxc

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// configure sets and removes keys.
type configure struct {
	values cluster.Config
	// routine is set if it changes nothing by meaning, and takesBack if the values are the former ones.
	routine, takesBack bool
}

func (s configure) String() string { return s.values.DescribeChange() }
func (s configure) Routine() bool  { return s.routine }

func (s configure) Apply(ctx context.Context, j *job) error {
	if !s.takesBack {
		j.NoteWriting(s.values)
	}
	for key := range s.values {
		j.Written[key] = j.Written[key] || cluster.IsNIC(key)
	}
	return j.cluster.Containers.Write(ctx, j.Guest, s.values, nil)
}

// revert takes back the pending removal of a mount point.
type revert struct{ slot string }

func (s revert) String() string { return "take back the pending removal of " + s.slot }

func (s revert) Apply(ctx context.Context, j *job) error {
	return j.cluster.Containers.Write(ctx, j.Guest, nil, api.Params{"revert": s.slot})
}

// powerOn returns the step that starts the container.
func powerOn(afterRestart bool) lifecycle.Step[*job] {
	return lifecycle.Action[*job]{What: "start", Hidden: afterRestart, Do: func(ctx context.Context, j *job) error { return j.common.Start(ctx) }}
}

// makeTemplate turns the container into a template.
type makeTemplate struct{ isNew bool }

func (makeTemplate) String() string {
	return "make it a template, for good: it will never run again, and its volumes can neither move nor grow"
}

func (s makeTemplate) Disruptive() bool { return !s.isNew }

// Destruction covers the renaming of the volumes, which whoever else uses one would lose.
func (s makeTemplate) Destruction(state *guest.State) cluster.Destruction {
	return state.Destruction(lifecycle.Loss{What: s.String(), AskedBy: "isTemplate"}, state.Guest.OwnVolumes()...)
}

// Apply finds the task in the node's list, since the server answers nothing.
func (s makeTemplate) Apply(ctx context.Context, j *job) error {
	defer j.driver.manager.NoteTemplateChange()
	j.record.Volumes = map[string]string{} // They are about to be renamed, not to leave.
	err := j.cluster.Gate.Send(ctx, s.Destruction(j.State), func(ctx context.Context) error {
		return j.cluster.API.Send(ctx, http.MethodPost, j.Guest.Path("/template"), nil, nil)
	})
	if err != nil && !api.Is(err, api.AlreadyTemplate) { // A killed run's request may have got there first.
		return err
	}
	tasks, err := j.cluster.TasksOf(ctx, j.Guest.Node, j.Guest.VMID)
	if i := slices.IndexFunc(tasks, func(task cluster.PastTask) bool { return cluster.LXC.Does(task.UPID, "template") }); i >= 0 {
		return j.cluster.API.Follow(ctx, tasks[i].UPID, api.Watch{})
	}
	return lifecycle.Classify(lifecycle.Uncertain, cmp.Or(err, fmt.Errorf("node %s lists no task that makes %s a template", j.Guest.Node, j.Guest)))
}
