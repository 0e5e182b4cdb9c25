package guest

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// machine is a VM on the power ladder.
type machine struct {
	cluster *cluster.Cluster
	guests  *cluster.Guests
	ha      *HAManager
	vm      *cluster.Guest
	// force is set if the plug may be pulled.
	force bool
	// abortsShutdowns is set if somebody else's shutdown or reboot may be aborted.
	abortsShutdowns bool
	// statusIsCurrent is set while vm's status is as good as a new reading.
	statusIsCurrent bool
}

func (m *Manager) machine(vm *cluster.Guest, force bool) *machine {
	own := *vm
	return &machine{cluster: m.cluster, guests: m.guests, ha: m.HA, vm: &own, force: force, statusIsCurrent: true}
}

func (m *machine) String() string { return m.vm.String() }

func (m *machine) Power(ctx context.Context) (lifecycle.PowerReading, error) {
	var err error
	if !m.statusIsCurrent {
		err = m.guests.ReadStatus(ctx, m.vm)
	}
	m.statusIsCurrent = false
	if api.IsNotOnNode(err) {
		// The HA manager may start a VM on another node.
		var moved *cluster.Guest
		moved, err = m.guests.Locate(ctx, "", m.vm.VMID)
		if err == nil && moved.UUID() != m.vm.UUID() {
			err = cluster.ErrStranger(moved)
		}
		if err == nil {
			m.vm = moved
			err = m.guests.ReadStatus(ctx, m.vm)
		}
	}
	if err != nil {
		return lifecycle.PowerReading{}, err
	}
	reading := lifecycle.PowerReading{Power: m.vm.Power, Detail: string(m.vm.Power)}
	if m.vm.HAManaged {
		reading.Detail += ", HA state " + m.vm.HAState
		if m.vm.HAState == cluster.HAError {
			reading.Setback = fmt.Errorf("the HA manager has put it in the error state. Look at its tasks on %s", m.vm.Node)
		}
	}
	return reading, nil
}

// request sends a power call. For an HA VM its task only files a request, which is why the ladder looks for itself.
func (m *machine) request(ctx context.Context, action string, p api.Params) error {
	if err := m.ha.ClearError(ctx, m.vm); err != nil {
		return err
	}
	if action == "shutdown" && !m.vm.HeedsHACommands() {
		if err := m.awaitHAAtRest(ctx); err != nil {
			return err
		}
	}
	err := m.cluster.API.Run(ctx, http.MethodPost, m.vm.Path("/status/"+action), p, api.Watch{})
	if m.abortsShutdowns && lifecycle.ClassOf(err) == lifecycle.Busy {
		// overrule-shutdown never reaches a reboot. If we cannot either, the next attempt waits for it again.
		tasks, _ := m.guests.TasksOn(ctx, m.vm.Node, m.vm.VMID)
		for _, task := range tasks {
			if m.vm.Kind.Does(task, "reboot", "shutdown") {
				_ = m.cluster.API.Abort(ctx, task)
			}
		}
	}
	return err
}

// awaitHAAtRest keeps a shutdown from being dropped. A stop needs no such care, since the ladder repeats it.
func (m *machine) awaitHAAtRest(ctx context.Context) error {
	awaited := lifecycle.Awaited{What: "the HA manager to take requests for " + m.String(), Timeout: HAPatience, Every: 500 * time.Millisecond}
	return lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		now, err := m.Power(ctx)
		return lifecycle.Seen{Done: m.vm.HeedsHACommands(), State: now.Detail}, err
	})
}

func (m *machine) Start(ctx context.Context) error {
	if m.vm.Power == lifecycle.Paused {
		return m.request(ctx, "resume", nil)
	}
	if err := m.request(ctx, "start", nil); !api.Is(err, api.AlreadyRunning) {
		return err
	}
	return nil
}

func (m *machine) Shutdown(ctx context.Context, grace time.Duration) error {
	if m.vm.Power == lifecycle.Paused {
		if err := m.Start(ctx); err != nil { // A paused guest cannot hear us.
			return err
		}
	}
	if m.vm.HAManaged && !m.force {
		// The HA manager always pulls the plug when the time is up.
		return m.withoutHA(ctx, func() error { return m.shutdown(ctx, grace) })
	}
	return m.shutdown(ctx, grace)
}

// bootTime is how long a guest is taken to be deaf to the power button, which the server presses only once.
const bootTime = 20 * time.Second

// quickShutdown is the least time that a first request gives, so that its task does not fail on a guest that has heard it.
const quickShutdown = 5 * time.Second

func (m *machine) shutdown(ctx context.Context, grace time.Duration) error {
	// A run that follows a failed one can meet the guest that it started, still booting. So that one is asked twice.
	first := min(max(bootTime-m.vm.Uptime, quickShutdown), grace/2)
	if m.vm.Uptime < bootTime && first >= time.Second {
		if err := m.request(ctx, "shutdown", api.Params{"timeout": Seconds(first)}); !api.Is(err, api.ShutdownIgnored, api.TaskInterrupted) {
			return err
		}
		grace -= first
	}
	// Without a timeout, a guest with a dead agent can hold the VM's lock for ten minutes.
	if err := m.request(ctx, "shutdown", api.Params{"timeout": Seconds(grace)}); !api.Is(err, api.ShutdownIgnored, api.TaskInterrupted) {
		return err
	}
	return nil
}

func Seconds(d time.Duration) int { return max(1, int(math.Ceil(d.Seconds()))) }

func (m *machine) Stop(ctx context.Context) error {
	if m.vm.HAManaged {
		return m.request(ctx, "stop", nil)
	}
	return m.request(ctx, "stop", api.Params{"overrule-shutdown": 1})
}

// reboot restarts a VM without the HA manager taking part. Proxmox starts it again by itself,
// some time after the task has ended, and a start of ours would race that. So we only wait.
func (m *machine) reboot(ctx context.Context, grace time.Duration) (obeyed bool, err error) {
	pid := m.vm.PID
	err = m.request(ctx, "reboot", api.Params{"timeout": Seconds(grace)})
	if api.Is(err, api.ShutdownIgnored) {
		return false, nil
	}
	if err != nil && lifecycle.ClassOf(err) != lifecycle.Uncertain {
		return false, err
	}
	awaited := lifecycle.Awaited{
		What: m.String() + " to come back from its reboot", Timeout: grace + rebootGap,
		Remedy: "Look at its last start task on " + m.vm.Node,
	}
	m.statusIsCurrent = false
	return true, lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		now, err := m.Power(ctx)
		return lifecycle.Seen{Done: now.Power == lifecycle.Running && m.vm.PID != pid, State: now.Detail}, err
	})
}

// rebootGap bounds the time in which a rebooting VM reads stopped.
const rebootGap = 3 * time.Minute

// Start starts or resumes the guest.
func (j *Job) Start(ctx context.Context) error {
	j.Started = true
	err := lifecycle.PowerOn(ctx, j.manager.machine(j.Guest, false))
	if err == nil {
		j.Down = false
	}
	return err
}

// PowerOff shuts the VM down to stay down.
type PowerOff struct{}

func (PowerOff) String() string   { return "shut down" }
func (PowerOff) Disruptive() bool { return true }

func (PowerOff) Apply(ctx context.Context, j *Job) error {
	return lifecycle.PowerOff(ctx, j.manager.machine(j.Guest, j.Spec.Policy.ForceStop), j.Spec.Policy.UpdateLadder())
}

// AwaitLock waits for a backup, a migration or a snapshot. We never abort those.
type AwaitLock struct{ Lock string }

func (s AwaitLock) String() string { return "wait for the VM's " + s.Lock + " lock to clear" }
func (AwaitLock) Waiting() bool    { return true }

func (AwaitLock) Apply(ctx context.Context, j *Job) error {
	_, err := j.guests.AwaitUnlocked(ctx, j.Guest)
	return err
}
