package guest

import (
	"context"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Proxmox's reboot is a shutdown whose task ends while the guest is down. The node's cleanup then
// starts the guest, in a task of root's, which is the only place where a failed start shows.

const (
	// rebootGap bounds the time in which a rebooting guest under HA reads stopped.
	rebootGap = 3 * time.Minute
	// startTaskPatience is how long after a reboot the node may take to begin its start.
	startTaskPatience = 30 * time.Second
	// startPollEvery is the shortest pause between two looks for that start, and startsListed how many of a node's newest a look covers.
	startPollEvery = 200 * time.Millisecond
	startsListed   = 50
)

// prefersReboot reports whether a start of ours would have to wait for the cleanup (see letCleanupPass),
// and we can see the start that follows a reboot. That takes Sys.Audit, without which a node shows no CPUs.
func (j *Job) prefersReboot(ctx context.Context) (bool, error) {
	inv, err := j.cluster.Inventory(ctx)
	if err != nil || inv.Nodes[j.Guest.Node].CPUs == 0 {
		return false, err
	}
	return j.cluster.AtLeast(ctx, 9, 2)
}

// reboot takes the guest down, and follows the node's start. If the node begins none, as after a pulled plug, the guest is left down.
func (j *Job) reboot(ctx context.Context, m *machine, ladder lifecycle.Ladder) error {
	earlier, _, err := m.lastStart(ctx)
	if err != nil {
		return err
	}
	r := &rebooting{machine: m, pid: m.guest.PID}
	j.Down = true
	err = lifecycle.PowerOff(ctx, r, ladder)
	j.Restarted, j.Started = err == nil, r.startMayFollow
	if err != nil || !r.startMayFollow {
		return err
	}
	task, err := j.manager.awaitStartAfter(ctx, m.guest, earlier)
	if lifecycle.TimedOut(err) {
		j.Started = false
		return nil
	}
	if err == nil {
		err = j.cluster.API.Follow(ctx, task, api.Watch{})
	}
	j.Down = err != nil
	m.guest.Power = lifecycle.Stopped // A process that was seen during a failed start is gone.
	return m.startFailure(ctx, err)
}

// rebooting is a guest on the power ladder whose shutdown is a reboot.
type rebooting struct {
	*machine
	// pid is the process that is to end.
	pid int
	// startMayFollow is set if the node may start the guest by itself.
	startMayFollow bool
}

// Power reads a guest that already runs again as stopped, so that it is not taken down twice.
func (r *rebooting) Power(ctx context.Context) (lifecycle.PowerReading, error) {
	now, err := r.machine.Power(ctx)
	if err == nil && r.guest.PID != r.pid {
		now.Power = lifecycle.Stopped
	}
	return now, err
}

func (r *rebooting) Shutdown(ctx context.Context, grace time.Duration) error {
	err := r.keepAsking(ctx, "reboot", grace)
	r.startMayFollow = !r.requestFailed
	if lifecycle.ClassOf(err) == lifecycle.Uncertain {
		// A repeat that queued behind this one could reach the guest once it runs again.
		_, _ = r.guests.AwaitTasks(ctx, r.guest)
	}
	if api.Is(err, api.ShutdownIgnored, api.TaskInterrupted, api.NotRunning) {
		return nil
	}
	return err
}

// awaitStartAfter returns a guest's next start task. The waits on one node share each look, which a busy node is slow to answer.
func (m *Manager) awaitStartAfter(ctx context.Context, guest *cluster.Guest, earlier api.UPID) (task api.UPID, err error) {
	began := time.Now()
	awaited := lifecycle.Awaited{What: guest.Node + " to start " + guest.String(), Timeout: startTaskPatience, Every: startPollEvery}
	err = lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		age := max(startPollEvery, lifecycle.PollInterval(time.Since(began))) / 2
		starts, err := m.starts.Since(ctx, guest.Node, time.Now().Add(-age), func(ctx context.Context) ([]startTask, error) {
			return listStarts(ctx, m.cluster, guest, api.Params{"limit": startsListed})
		})
		if i := slices.IndexFunc(starts, func(start startTask) bool { return start.UPID.About(guest.VMID) }); i >= 0 {
			task = starts[i].UPID
		}
		return lifecycle.Seen{Done: task != earlier && task != ""}, err
	})
	return task, err
}

// startTask is a start, and how it has ended.
type startTask struct {
	UPID   api.UPID
	Status api.Text
}

// listStarts lists start tasks on a guest's node, the newest first. Only a login with Sys.Audit on the node sees root's.
func listStarts(ctx context.Context, c *cluster.Cluster, guest *cluster.Guest, filter api.Params) (tasks []startTask, err error) {
	filter["typefilter"], filter["source"] = guest.Kind.TaskPrefix+"start", "all"
	err = c.API.Get(ctx, api.Pathf("/nodes/%s/tasks", guest.Node), filter, &tasks)
	return tasks, err
}

// lastStart returns the guest's newest start task, if there is one, and how it has ended.
func (m *machine) lastStart(ctx context.Context) (task api.UPID, status string, err error) {
	tasks, err := listStarts(ctx, m.cluster, m.guest, api.Params{"vmid": m.guest.VMID, "limit": 1})
	if err != nil || len(tasks) == 0 {
		return "", "", err
	}
	return tasks[0].UPID, string(tasks[0].Status), nil
}

// rebootUnderHA restarts a guest without the HA manager taking part. Proxmox starts it again by itself,
// some time after the task has ended, and a start of ours would race that. So we only wait.
func (m *machine) rebootUnderHA(ctx context.Context, grace time.Duration) (obeyed bool, err error) {
	pid := m.guest.PID
	err = m.keepAsking(ctx, "reboot", grace)
	if api.Is(err, api.ShutdownIgnored) {
		return false, nil
	}
	if err != nil && lifecycle.ClassOf(err) != lifecycle.Uncertain {
		return false, err
	}
	awaited := lifecycle.Awaited{
		What: m.String() + " to come back from its reboot", Timeout: grace + rebootGap,
		Remedy: "Look at its last start task on " + m.guest.Node,
	}
	m.statusIsCurrent, m.startAsked = false, true
	err = lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		now, err := m.Power(ctx)
		if now.Power == lifecycle.Stopped && now.Setback != nil {
			return lifecycle.Seen{}, now.Setback
		}
		return lifecycle.Seen{Done: now.Power == lifecycle.Running && m.guest.PID != pid, State: now.Detail}, err
	})
	return true, m.startFailure(ctx, err)
}
