package guest

import (
	"context"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

// Proxmox's reboot is a shutdown whose task ends while the guest is down. The node's cleanup then
// starts the guest, in a task of root's, which is the only place where a failed start shows.

const (
	// rebootGap bounds the time in which a rebooting guest under HA reads stopped.
	rebootGap = 3 * time.Minute
	// startTaskPatience is how long after a reboot the node may take to begin its start.
	startTaskPatience = 30 * time.Second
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
	task, err := m.awaitStartAfter(ctx, earlier)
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

// awaitStartAfter returns the guest's next start task.
func (m *machine) awaitStartAfter(ctx context.Context, earlier api.UPID) (task api.UPID, err error) {
	awaited := lifecycle.Awaited{What: m.guest.Node + " to start " + m.String(), Timeout: startTaskPatience, Every: 200 * time.Millisecond}
	err = lifecycle.Wait(ctx, awaited, func(ctx context.Context) (_ lifecycle.Seen, err error) {
		task, _, err = m.lastStart(ctx)
		return lifecycle.Seen{Done: task != earlier && task != ""}, err
	})
	return task, err
}

// lastStart returns the guest's newest start task, if there is one, and how it has ended. Only a login with Sys.Audit on the node sees root's.
func (m *machine) lastStart(ctx context.Context) (task api.UPID, status string, err error) {
	var tasks []struct {
		UPID   api.UPID
		Status api.Text
	}
	query := api.Params{"vmid": m.guest.VMID, "typefilter": m.guest.Kind.TaskPrefix + "start", "source": "all", "limit": 1}
	if err := m.cluster.API.Get(ctx, api.Pathf("/nodes/%s/tasks", m.guest.Node), query, &tasks); err != nil || len(tasks) == 0 {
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
