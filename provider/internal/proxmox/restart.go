package proxmox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// restart takes the VM down; the plans that follow do their offline work and start it.
// A shutdown and a start, unlike Proxmox's reboot, report a start that fails and leave no gap to race in.
type restart struct {
	reasons     []string
	offlineWork bool
}

func (s restart) String() string { return "restart, for: " + strings.Join(s.reasons, ", ") }
func (restart) Disruptive() bool { return true }

func (s restart) Apply(ctx context.Context, j *job) error {
	j.awaitEarlierStart(ctx)
	return j.common.takeDown(ctx, s.offlineWork)
}

// takeDown is the first half of a restart, in the guest's turn. One under HA is rebooted instead, unless there is offline work.
func (j *guestJob) takeDown(ctx context.Context, offlineWork bool) error {
	policy := j.spec.Policy
	// A VM that is still marked from an earlier run is the one that its group waits for.
	if j.vm.RestartTag == "" {
		if err := j.turn.Take(ctx, j.vm.String(), j.findStraggler); err != nil {
			return err
		}
		if err := j.setRestartTag(ctx, j.groupTag()); err != nil {
			return err
		}
		if err := j.cluster.VMs.ReadStatus(ctx, j.vm); err != nil || !j.vm.IsRunning() {
			return err
		}
	}
	m, ladder := j.manager.machine(j.vm, policy.ForceStop), policy.UpdateLadder()
	if j.vm.HAManaged && !offlineWork && ladder.Grace > 0 {
		obeyed, err := m.reboot(ctx, ladder.Grace)
		j.restarted, j.started = obeyed, obeyed
		if obeyed || err != nil {
			return err
		}
		if !ladder.Force {
			return lifecycle.ErrStillRunning(m, ladder.Grace)
		}
		ladder.Grace = 0
	}
	j.down = true
	if err := lifecycle.PowerOff(ctx, m, ladder); err != nil {
		return err
	}
	j.restarted = true
	return nil
}

// awaitEarlierStart lets a guest that this run has started for the move of a Disk get ready, since one that boots misses a shutdown.
func (j *job) awaitEarlierStart(ctx context.Context) {
	if !j.driver.holders.restarted.Has(j.vm.VMID) {
		return
	}
	policy := j.spec.Policy
	if !policy.Waits() && j.vm.Live.AgentEnabled() {
		policy.WaitFor, policy.WaitTimeout = lifecycle.ReadyAgent, agentPatience
	}
	// The shutdown that follows reports a guest that is really stuck.
	_ = lifecycle.WaitReady(ctx, agent{j.driver, j.vm}, policy, staticAddresses(j.vm.Live))
}

// agentPatience bounds the wait for an agent that the program does not ask for, and that the guest may lack.
const agentPatience = 2 * time.Minute

// groupKey stands for the VM's restart group, whose name may be a secret. It is empty if there is none.
func (s *GuestSpec) groupKey() string {
	if s.Policy.RestartGroup == "" {
		return s.knownGroupKey
	}
	return lifecycle.Hash(s.Scope, s.Policy.RestartGroup)[:8]
}

// groupTag is the tag that the guest has while it is down.
func (j *state) groupTag() string {
	return strings.TrimSuffix(cluster.RestartTag+"."+j.spec.groupKey(), ".")
}

// findStraggler looks for another member of the restart group that an earlier run has left down.
func (j *guestJob) findStraggler(ctx context.Context) (*lifecycle.Straggler, error) {
	othersAreBack := func(ctx context.Context) (lifecycle.Seen, error) {
		inv, err := j.cluster.InventorySince(ctx, time.Now())
		if err != nil {
			return lifecycle.Seen{}, err
		}
		for _, other := range inv.Guests {
			if other.VMID != j.vm.VMID && slices.Contains(other.Tags, j.groupTag()) {
				return lifecycle.NotYet("VM %d (%s) has not come back from an earlier restart", other.VMID, other.Name)
			}
		}
		return lifecycle.Done()
	}
	// The wait outlasts a failure to ask that may pass.
	if seen, err := othersAreBack(ctx); seen.Done || (err != nil && lifecycle.ClassOf(err) == lifecycle.Permanent) {
		return nil, err
	}
	awaited := lifecycle.Awaited{
		What:    fmt.Sprintf("the other members of restart group %q to be ready", j.turn.GroupName()),
		Timeout: j.spec.Policy.ShutdownTimeout + j.spec.Policy.WaitTimeout + time.Minute,
		Every:   500 * time.Millisecond,
		Remedy:  fmt.Sprintf("Finish that VM first with `pulumi up --target`, or remove its tag %s if it is ready", j.groupTag()),
	}
	return &lifecycle.Straggler{Awaited: awaited, IsBack: othersAreBack}, nil
}

// setRestartTag marks the VM as taken down by us, or with "" as back. The mark lets a run that
// follows a killed one start the VM again, and hold back the rest of its group until then.
func (j *guestJob) setRestartTag(ctx context.Context, tag string) error {
	vm, err := j.cluster.VMs.Rewrite(ctx, j.vm, func(vm *cluster.Guest) cluster.Config {
		if vm.RestartTag == tag {
			return nil
		}
		vm.RestartTag = tag
		return cluster.Config{"tags": vm.Live["tags"]}
	})
	if api.IsForbidden(err) {
		lifecycle.Warnf(ctx, "cannot tag %s while it restarts, so a run that is killed now leaves it stopped: %v", vm, err)
		vm.RestartTag, err = "", nil
	}
	if err != nil {
		j.stale = true
		return err
	}
	j.vm = vm
	return nil
}

// recoverRestart does what it can, after a failure, not to leave the VM down or marked because of us.
func (j *guestJob) recoverRestart(ctx context.Context, cause error) {
	// A VM that lacks a Disk which we took off for a migration is better left down.
	whole := !slices.ContainsFunc(input.SortedKeys(j.setAside), func(key string) bool { return !j.vm.Live.Has(key) })
	var err error
	switch {
	case j.down && !j.vm.IsRunning() && !j.started && whole:
		err = j.start(ctx)
		if err == nil {
			err = j.inspect(ctx)
		}
	case j.vm.RestartTag != "" && j.vm.IsRunning() && errors.Is(cause, lifecycle.ErrGuestRefused):
		err = j.setRestartTag(ctx, "")
	case j.down && !j.started && !errors.Is(cause, lifecycle.ErrGuestRefused):
		err = cause // A shutdown that the guest has heard goes on without us.
	}
	if err != nil {
		lifecycle.Warnf(ctx, "%s may be left stopped, until the next `pulumi up` starts it: %v", j.vm, err)
	}
}

// ending returns the end of an operation that may have taken the VM down.
func (j *guestJob) ending() lifecycle.Ending {
	return lifecycle.Ending{Inspect: j.inspectAfterFailure, Recover: j.recoverRestart, Turn: j.turn}
}

// inspectAfterFailure reads the VM again if we have written to it, and reports whether it is known as it is now.
func (j *guestJob) inspectAfterFailure(ctx context.Context) bool {
	if j.vm == nil {
		return false // A create or clone that is still running has nothing to show yet.
	}
	j.tasksMayRun = false
	known := !j.stale || j.inspect(ctx) == nil
	if j.vm.RestartTag != "" {
		j.turn.NoteDown(j.vm.String())
	}
	return known
}

// oweStart marks a stopped guest as taken down by us, so that a plan starts it, also after a kill.
func (j *guestJob) oweStart(ctx context.Context) error {
	j.down = true
	return j.setRestartTag(ctx, j.groupTag())
}
