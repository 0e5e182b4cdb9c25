package opennebula

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// machine is a VM on the engine's power ladder. The server queues every request, shows the
// old state meanwhile, and on failure silently returns to it. So a machine remembers
// the VM as it was at the request, and whether it has been seen to move since.
type machine struct {
	cloud   *Cloud
	session session
	id      int

	now, asked vm
	moved      bool
}

func (m *machine) String() string { return fmt.Sprintf("VM %d", m.id) }

// inspect reads the VM, and returns why the last request came to nothing, if it is known to be over.
func (m *machine) inspect(ctx context.Context) (setback, err error) {
	now, err := m.cloud.vms.inspect(ctx, m.id)
	if err != nil {
		return nil, err
	}
	m.now = now
	m.moved = m.moved || now.state() != m.asked.state() || now.lastError() != m.asked.lastError() ||
		len(now.histories()) != len(m.asked.histories())
	if m.asked.element == nil || !m.moved || now.state().transient() {
		return nil, nil
	}
	return fmt.Errorf("OpenNebula left it in %s: %s", now.state(), now.complaintSince(m.asked)), nil
}

// ask sends an action that was chosen for the VM as it was last seen.
func (m *machine) ask(ctx context.Context, action string) error {
	m.asked, m.moved = m.now, false
	return m.cloud.client.send(ctx, "vm.action", action, m.id)
}

// Power implements [lifecycle.Machine].
func (m *machine) Power(ctx context.Context) (reading lifecycle.PowerReading, err error) {
	setback, err := m.inspect(ctx)
	switch s := m.now.state(); {
	case err != nil:
		return reading, err
	case s.failed() || s == stateDone:
		return reading, errStuck(m.id, m.now)
	case s.transient() || s.queued():
		return lifecycle.PowerReading{Power: lifecycle.Changing, Detail: m.now.detail()}, nil
	}
	return lifecycle.PowerReading{Power: m.now.state().status(), Detail: m.now.detail(), Setback: setback}, nil
}

func errStuck(id int, v vm) error {
	if v.gone() {
		return fmt.Errorf("VM %d has been terminated. Run `pulumi refresh`, and the next `pulumi up` creates it anew", id)
	}
	return fmt.Errorf("%s is in %s. Mend the cause, then run the command again, or have an administrator "+
		"run `onevm recover --retry %d`. Destroy works from this state", v, v.detail(), id)
}

// Start implements [lifecycle.Machine].
func (m *machine) Start(ctx context.Context) error {
	if m.now.state() == stateHold {
		return m.ask(ctx, "release")
	}
	return m.ask(ctx, "resume")
}

// Shutdown implements [lifecycle.Machine]. The request takes no timeout: the host has its own.
func (m *machine) Shutdown(ctx context.Context, _ time.Duration) error { return m.ask(ctx, "poweroff") }

// Stop implements [lifecycle.Machine]. Before 6.0 a shutdown cannot be cut short, and has to run out.
func (m *machine) Stop(ctx context.Context) (err error) {
	m.now, err = m.cloud.vms.waitUntil(ctx, m.id, "accept a power-off", func(v vm) bool {
		return !v.state().transient() || (v.state() == stateShutdownPoweroff && m.session.atLeast(6, 0))
	})
	if s := m.now.state(); err != nil || (s != stateShutdownPoweroff && s.status() == lifecycle.Stopped) {
		return err
	}
	return m.ask(ctx, "poweroff-hard")
}

// Report implements [lifecycle.Guest] with what the host's monitoring last heard from the agent.
func (m *machine) Report(ctx context.Context) (lifecycle.GuestReport, error) {
	v, err := m.cloud.vms.inspect(ctx, m.id)
	report := lifecycle.GuestReport{Addresses: lifecycle.Addresses{}, Expected: v.leases()}
	for _, address := range v.guestAddresses() {
		report.Addresses.Add("guest", address)
	}
	if len(v.guestAddresses()) == 0 {
		report.Silence = fmt.Sprintf("the VM is in %s, and monitoring has no address from its guest agent "+
			"(hosts ask for it only if guestagent.conf is enabled)", v.detail())
	}
	return report, err
}

// ErrCloudInitUnobservable is why waitFor: cloudInit is refused.
var ErrCloudInitUnobservable = fmt.Errorf("OpenNebula cannot tell when cloud-init has finished. " +
	"Use waitFor: port with a port that opens last, or waitFor: ipv4")

// CloudInit implements [lifecycle.Guest].
func (*machine) CloudInit(context.Context) (lifecycle.Seen, error) {
	return lifecycle.Seen{}, ErrCloudInitUnobservable
}

type start struct {
	// again marks the second half of a restart.
	again bool
}

func (start) String() string  { return "start the VM" }
func (s start) Routine() bool { return s.again }

func (start) Apply(ctx context.Context, o *operation) error {
	o.record.Unready = true
	m := o.machine()
	err := lifecycle.PowerOn(ctx, m)
	// A start that fails returns to POWEROFF.
	if err != nil && ctx.Err() == nil && lifecycle.ClassOf(err) == lifecycle.Permanent && m.moved && m.now.state() == statePoweroff {
		return startError{err}
	}
	return err
}

// deploy starts a VM on a chosen host, past the scheduler.
type deploy struct{ host, datastore *element }

func (s deploy) String() string { return "start the VM on host " + s.host.text("NAME") }

func (s deploy) Apply(ctx context.Context, o *operation) error {
	if err := o.cloud.client.send(ctx, "vm.deploy", o.id, s.host.id(), true, s.datastore.id()); err != nil {
		return err
	}
	if _, err := o.cloud.vms.waitUntil(ctx, o.id, "reach its host", func(v vm) bool { return !v.state().parked() }); err != nil {
		return err
	}
	return start{}.Apply(ctx, o)
}

func hold() step {
	return lifecycle.Action[*operation]{
		What: "keep the VM from being scheduled",
		Do: func(ctx context.Context, o *operation) error {
			return o.cloud.client.send(ctx, "vm.action", "hold", o.id)
		},
	}
}

type stop struct {
	// restartFor is empty if the VM stays off.
	restartFor []string
}

func (stop) Disruptive() bool { return true }

func (s stop) String() string {
	if s.restartFor == nil {
		return "shut the VM down"
	}
	return "restart the VM, once, for " + strings.Join(s.restartFor, ", ")
}

func (s stop) Apply(ctx context.Context, o *operation) error {
	if s.restartFor != nil {
		if err := o.takeTurn(ctx); err != nil {
			return err
		}
		if err := o.markRestart(ctx); err != nil {
			return err
		}
		o.record.Unready = true
	}
	m := o.machine()
	err := lifecycle.PowerOff(ctx, m, o.spec.Policy.UpdateLadder())
	if err != nil && m.now.state() == stateShutdownPoweroff {
		lifecycle.Warnf(ctx, "OpenNebula cannot withdraw a shutdown, and from 6.0 on its hosts pull the plug by themselves "+
			"after 3 minutes. If %s goes off, the next `pulumi up` carries on from there", o.vm)
	}
	if errors.Is(err, lifecycle.ErrGuestRefused) && m.now.lastError() != m.asked.lastError() {
		return fmt.Errorf("%w. Look at its host, %s, first: OpenNebula reports %s", err, m.now.value(addressHost), m.now.lastError())
	}
	return err
}

// markRestart marks the VM as it is after the wait for its turn.
func (o *operation) markRestart(ctx context.Context) error {
	if o.spec.Policy.RestartGroup != "" {
		now, err := o.cloud.vms.inspect(ctx, o.id)
		if err != nil {
			return err
		}
		if now.state() != o.vm.state() {
			return errChanged(o.vm)
		}
		o.vm = now
	}
	return o.cloud.vms.setMarks(ctx, o.vm, map[string]string{markRestarting: o.spec.groupMark(), markFallback: o.fallbackMark()})
}

func awaitReady() step {
	return lifecycle.Action[*operation]{
		What:      "wait for the guest",
		Hidden:    true,
		OnlyWaits: true,
		Do: func(ctx context.Context, o *operation) error {
			err := lifecycle.WaitReady(ctx, o.machine(), o.spec.Policy, o.vm.leases())
			o.record.Unready = err != nil
			return err
		},
	}
}

// retryFailed has the server repeat the step that a VM is stuck in.
type retryFailed struct{ state state }

func (s retryFailed) String() string { return fmt.Sprintf("retry the step that ended in %s", s.state) }

// The server enters the repeated step before it answers, so the next inspection shows how it went.
func (retryFailed) Apply(ctx context.Context, o *operation) error {
	o.retried, o.record.Unready = true, true
	err := o.cloud.client.send(ctx, "vm.recover", o.id, recoverRetry)
	if hasCode(err, codeAuthorization) {
		return errStuck(o.id, o.vm)
	}
	return err
}

// recoverRetry is the operation of vm.recover that repeats a failed step. It takes an administrator.
const recoverRetry = 2

func (o *operation) machine() *machine {
	return &machine{cloud: o.cloud, session: o.catalog.session, id: o.id}
}

// groupMark is the value of markRestarting. A VM that is in no restart group has one of its own.
func (s Spec) groupMark() string {
	return lifecycle.Hash(s.Stack, cmp.Or(s.Policy.RestartGroup, s.Marker))
}

// takeTurn waits until no other member of the VM's restart group is down.
func (o *operation) takeTurn(ctx context.Context) error {
	return o.turn.Take(ctx, o.vm.String(), func(ctx context.Context) (*lifecycle.Straggler, error) {
		if o.vm.mark(markRestarting) == o.spec.groupMark() {
			return nil, nil // This VM is the member that was left down.
		}
		id, err := o.cloud.memberLeftDown(ctx, o.spec.groupMark())
		if err != nil || id == none {
			return nil, err
		}
		return o.cloud.straggler(id, o.spec.Policy), nil
	})
}

// memberLeftDown returns a member of the group whose restart an earlier run did not finish, or none.
func (c *Cloud) memberLeftDown(ctx context.Context, groupMark string) (int, error) {
	listed, err := c.inventory.list(ctx, wholeMachines, anyTimeInRun)
	for _, member := range listed.objects {
		if (vm{member}).mark(markRestarting) != groupMark {
			continue
		}
		if now, err := c.vms.inspect(ctx, member.id()); err != nil || (!now.gone() && now.mark(markRestarting) != "") {
			return member.id(), err
		}
	}
	return none, err
}

// straggler describes the wait for such a member.
func (c *Cloud) straggler(id int, policy lifecycle.Policy) *lifecycle.Straggler {
	awaited := lifecycle.Awaited{
		What:    fmt.Sprintf("VM %d of restart group %q to finish an earlier restart", id, policy.RestartGroup),
		Timeout: policy.ShutdownTimeout + policy.WaitTimeout + lifecycle.DefaultWaitTimeout,
		Remedy: fmt.Sprintf("Bring that VM back first, with `pulumi up --refresh --target` and its URN. "+
			"If the program no longer has it, remove its attribute %s with `onevm update %d`", markRestarting, id),
	}
	return &lifecycle.Straggler{Awaited: awaited, IsBack: func(ctx context.Context) (lifecycle.Seen, error) {
		v, err := c.vms.inspect(ctx, id)
		return lifecycle.Seen{Done: v.gone() || v.mark(markRestarting) == "", State: v.detail()}, err
	}}
}
