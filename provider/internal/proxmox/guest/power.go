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

const (
	// bootTime is how long after its start a guest may still miss the power button, which a request presses only once.
	bootTime = 10 * time.Minute
	// quickShutdown is the least time that a request gives, so that its task does not fail on a guest that has heard it.
	quickShutdown = 5 * time.Second
)

// machine is a guest on the power ladder.
type machine struct {
	cluster *cluster.Cluster
	guests  *cluster.Guests
	ha      *HAManager
	exits   *exits
	guest   *cluster.Guest
	// force is set if the plug may be pulled.
	force bool
	// abortsShutdowns is set if somebody else's shutdown or reboot may be aborted.
	abortsShutdowns bool
	// statusIsCurrent is set while guest's status is as good as a new reading.
	statusIsCurrent bool
	// startAsked is set once the server has accepted a start.
	startAsked bool
	// requestFailed is set if the last shutdown or reboot is known to have failed, whatever the guest has done since.
	requestFailed bool
	// readFailed is set while the last reading of the status has failed.
	readFailed bool
}

func (m *Manager) machine(guest *cluster.Guest, force bool) *machine {
	own := *guest
	return &machine{cluster: m.cluster, guests: m.guests, ha: m.HA, exits: &m.exits, guest: &own, force: force, statusIsCurrent: true}
}

func (m *machine) String() string { return m.guest.String() }

func (m *machine) Power(ctx context.Context) (lifecycle.PowerReading, error) {
	var err error
	ran := m.guest.IsRunning()
	if !m.statusIsCurrent {
		err = m.guests.ReadStatus(ctx, m.guest)
	}
	m.statusIsCurrent = false
	if api.IsNotOnNode(err) {
		// The HA manager may start a guest on another node.
		var moved *cluster.Guest
		moved, err = m.guests.Locate(ctx, "", m.guest.VMID)
		if err == nil && moved.UUID() != m.guest.UUID() {
			err = cluster.ErrStranger(moved)
		}
		if err == nil {
			m.guest = moved
			err = m.guests.ReadStatus(ctx, m.guest)
		}
	}
	m.readFailed = err != nil
	if err != nil {
		return lifecycle.PowerReading{}, err
	}
	if ran && !m.guest.IsRunning() {
		m.exits.note(m.guest.VMID)
	}
	reading := lifecycle.PowerReading{Power: m.guest.Power, Detail: string(m.guest.Power)}
	if m.guest.HAManaged {
		reading.Detail += ", HA state " + m.guest.HAState
		if m.guest.HAState == cluster.HAError {
			reading.Setback = m.errHAGaveUp()
		}
	}
	return reading, nil
}

func (m *machine) errHAGaveUp() error {
	return fmt.Errorf("the HA manager has put it in the error state. Look at its tasks on %s", m.guest.Node)
}

// request sends a power call. For an HA guest its task only files a request, so the ladder reads the status to see the effect.
func (m *machine) request(ctx context.Context, action string, p api.Params) error {
	if err := m.ha.ClearError(ctx, m.guest); err != nil {
		return err
	}
	if action == "shutdown" && !m.guest.HeedsHACommands() {
		if err := m.awaitHAAtRest(ctx); err != nil {
			return err
		}
	}
	err := m.cluster.API.Run(ctx, http.MethodPost, m.guest.Path("/status/"+action), p, api.Watch{})
	if m.abortsShutdowns && lifecycle.ClassOf(err) == lifecycle.Busy {
		// overrule-shutdown never reaches a reboot. If we cannot either, the next attempt waits for it again.
		tasks, _ := m.guests.TasksOn(ctx, m.guest.Node, m.guest.VMID)
		for _, task := range tasks {
			if m.guest.Kind.Does(task, "reboot", "shutdown") {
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
		return lifecycle.Seen{Done: m.guest.HeedsHACommands(), State: now.Detail}, err
	})
}

func (m *machine) Start(ctx context.Context) error {
	if m.guest.Power == lifecycle.Paused {
		return m.request(ctx, "resume", nil)
	}
	if m.startAsked && m.guest.HAState == cluster.HAError {
		return m.errHAGaveUp() // It has tried as often as the guest's settings allow.
	}
	err := m.request(ctx, "start", nil)
	m.startAsked = err == nil
	if api.Is(err, api.AlreadyRunning) {
		return nil
	}
	return err
}

func (m *machine) Shutdown(ctx context.Context, grace time.Duration) error {
	if m.guest.Power == lifecycle.Paused {
		if err := m.Start(ctx); err != nil { // A paused guest cannot hear us.
			return err
		}
	}
	// When the time is up the HA manager always pulls a VM's plug, and gives a container up. A destroy has left HA if it may.
	if m.guest.HAManaged && (!m.force || (m.guest.Kind.IsContainer && !m.abortsShutdowns)) {
		return m.withoutHA(ctx, func() error { return m.shutdown(ctx, grace) })
	}
	return m.shutdown(ctx, grace)
}

func (m *machine) shutdown(ctx context.Context, grace time.Duration) error {
	if m.guest.HAManaged {
		// The request is only filed, and its timeout is when the manager pulls the plug.
		return m.request(ctx, "shutdown", api.Params{"timeout": Seconds(grace)})
	}
	if err := m.keepAsking(ctx, "shutdown", grace); !api.Is(err, api.ShutdownIgnored, api.TaskInterrupted) && !m.wasStoppedBefore(err) {
		return err
	}
	return nil
}

// keepAsking sends a shutdown or a reboot until the guest obeys or its time is over. A guest that
// has long been up is asked once, since each request leaves a failed task and runs the hook script.
func (m *machine) keepAsking(ctx context.Context, action string, grace time.Duration) error {
	end, pid := time.Now().Add(grace), m.guest.PID
	for {
		timeout := time.Until(end)
		if m.guest.Uptime < bootTime && timeout > quickShutdown {
			timeout = min(max(timeout/2, quickShutdown), lifecycle.AskAgainAfter)
		}
		// Without a timeout, a guest with a dead agent can hold its lock for ten minutes.
		sent := time.Now()
		err := m.request(ctx, action, api.Params{"timeout": m.timeoutFor(timeout)})
		m.requestFailed = !api.MayHaveHappened(ctx, err)
		if !api.Is(err, api.ShutdownIgnored) {
			return err
		}
		// A request can fail before its time is up.
		if !lifecycle.Sleep(ctx, timeout-time.Since(sent)) {
			return lifecycle.Ended(ctx)
		}
		m.statusIsCurrent = false
		if _, readErr := m.Power(ctx); readErr == nil && (!m.guest.IsRunning() || m.guest.PID != pid) {
			return nil
		}
		if time.Until(end) < time.Second {
			return err
		}
	}
}

// timeoutFor returns the parameter that makes a request wait for so long. A container gets twice that, and 5 s more (vm_stop in LXC.pm).
func (m *machine) timeoutFor(wait time.Duration) int {
	if m.guest.Kind.IsContainer {
		return Seconds((wait - 5*time.Second) / 2)
	}
	return Seconds(wait)
}

// wasStoppedBefore reports the refusal to stop a container that does not run.
func (m *machine) wasStoppedBefore(err error) bool {
	return m.guest.Kind.IsContainer && api.Is(err, api.NotRunning)
}

// Seconds rounds a duration up to whole seconds, and to at least one.
func Seconds(d time.Duration) int { return max(1, int(math.Ceil(d.Seconds()))) }

func (m *machine) Stop(ctx context.Context) error {
	p := api.Params{"overrule-shutdown": 1}
	if m.guest.HAManaged {
		p = nil
	}
	if err := m.request(ctx, "stop", p); !m.wasStoppedBefore(err) {
		return err
	}
	return nil
}

// PowerOff shuts the guest down to stay down.
type PowerOff struct{}

func (PowerOff) String() string { return "shut down" }

// Disruptive makes the step a warning in previews.
func (PowerOff) Disruptive() bool { return true }

// Apply shuts the guest down as its policy allows.
func (PowerOff) Apply(ctx context.Context, j *Job) error {
	return lifecycle.PowerOff(ctx, j.manager.machine(j.Guest, j.Spec.Policy.ForceStop), j.Spec.Policy.UpdateLadder())
}

// AwaitLock waits for a backup, a migration or a snapshot. We never abort those.
type AwaitLock struct{ Lock string }

func (s AwaitLock) String() string { return "wait for the guest's " + s.Lock + " lock to clear" }

// Waiting lets the step be planned any number of times.
func (AwaitLock) Waiting() bool { return true }

// Apply waits until the lock is gone.
func (AwaitLock) Apply(ctx context.Context, j *Job) error {
	_, err := j.guests.AwaitUnlocked(ctx, j.Guest)
	return err
}
