package opennebula

import (
	"context"
	"fmt"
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

// ask sends an action that was chosen for the last look.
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
	report := lifecycle.GuestReport{Addresses: lifecycle.Addresses{}}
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
