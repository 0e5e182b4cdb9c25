package opennebula

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

type start struct {
	// again marks the second half of a restart.
	again bool
}

func (start) String() string  { return "start the VM" }
func (s start) Routine() bool { return s.again }

func (start) Apply(ctx context.Context, o *operation) error {
	o.record.Unready = true
	return lifecycle.PowerOn(ctx, o.machine())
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

type hold struct{}

func (hold) String() string { return "keep the VM from being scheduled" }

func (hold) Apply(ctx context.Context, o *operation) error {
	return o.cloud.client.send(ctx, "vm.action", "hold", o.id)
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
	return o.cloud.vms.setMarks(ctx, o.vm, map[string]string{markRestarting: o.groupMark()})
}

type awaitReady struct{}

func (awaitReady) String() string { return "wait for the guest" }
func (awaitReady) Routine() bool  { return true }
func (awaitReady) Waiting() bool  { return true }

func (awaitReady) Apply(ctx context.Context, o *operation) error {
	err := lifecycle.WaitReady(ctx, o.machine(), o.spec.Policy, o.vm.leases())
	o.record.Unready = err != nil
	return err
}

// retryFailed has the server repeat the step that a VM is stuck in.
type retryFailed struct{ state state }

func (s retryFailed) String() string { return fmt.Sprintf("retry the step that ended in %s", s.state) }

// The server enters the repeated step before it answers, so the next look shows how it went.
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

func (o *operation) groupMark() string {
	return lifecycle.Hash(o.spec.Stack, cmp.Or(o.spec.Policy.RestartGroup, o.spec.Marker))
}

// takeTurn waits until no other member of the VM's restart group is down.
func (o *operation) takeTurn(ctx context.Context) error {
	return o.turn.Take(ctx, o.vm.String(), func(ctx context.Context) (*lifecycle.Straggler, error) {
		if o.vm.mark(markRestarting) == o.groupMark() {
			return nil, nil // It is the one that the others wait for.
		}
		id, err := o.memberLeftDown(ctx)
		if err != nil || id == none {
			return nil, err
		}
		return o.straggler(id), nil
	})
}

// memberLeftDown returns a member of the group whose restart an earlier run did not finish, or none.
func (o *operation) memberLeftDown(ctx context.Context) (int, error) {
	listed, err := o.cloud.inventory.list(ctx, wholeMachines, time.Time{})
	for _, member := range listed.objects {
		if (vm{member}).mark(markRestarting) != o.groupMark() {
			continue
		}
		if now, err := o.cloud.vms.inspect(ctx, member.id()); err != nil || (!now.gone() && now.mark(markRestarting) != "") {
			return member.id(), err
		}
	}
	return none, err
}

func (o *operation) straggler(id int) *lifecycle.Straggler {
	policy := o.spec.Policy
	awaited := lifecycle.Awaited{
		What:    fmt.Sprintf("VM %d of restart group %q to finish an earlier restart", id, policy.RestartGroup),
		Timeout: policy.ShutdownTimeout + policy.WaitTimeout + lifecycle.DefaultWaitTimeout,
		Remedy: fmt.Sprintf("Bring that VM back first, with `pulumi up --refresh --target` and its URN. "+
			"If the program no longer has it, remove its attribute %s with `onevm update %d`", markRestarting, id),
	}
	return &lifecycle.Straggler{Awaited: awaited, IsBack: func(ctx context.Context) (lifecycle.Seen, error) {
		v, err := o.cloud.vms.inspect(ctx, id)
		return lifecycle.Seen{Done: v.gone() || v.mark(markRestarting) == "", State: v.detail()}, err
	}}
}

// changesPower reports whether the steps leave the VM with another status.
func changesPower(steps []step) bool {
	return slices.ContainsFunc(steps, func(s step) bool {
		switch s := s.(type) {
		case start:
			return !s.again
		case stop:
			return s.restartFor == nil
		case deploy, retryFailed:
			return true
		}
		return false
	})
}
