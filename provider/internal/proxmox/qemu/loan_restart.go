package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// restartRules is the part of a VM's policy that the move of one of its Disks must follow. A holder's note has it.
type restartRules struct {
	// Group is the [guest.Spec.GroupKey].
	Group           string              `json:"group,omitempty"`
	ShutdownSeconds int                 `json:"shutdownSeconds,omitempty"`
	WaitFor         lifecycle.Readiness `json:"waitFor,omitempty"`
	WaitPort        int                 `json:"waitPort,omitempty"`
	WaitSeconds     int                 `json:"waitSeconds,omitempty"`
}

// loanShutdownTimeout is the least that a guest gets, because a Disk never pulls its user's plug.
const loanShutdownTimeout = 3 * lifecycle.DefaultShutdownTimeout

// restartRules returns nil for a VM whose policy needs no rules.
func (s *planInput) restartRules() *restartRules {
	policy, rules := s.spec.Policy, restartRules{Group: s.spec.GroupKey()}
	if policy.ShutdownTimeout > loanShutdownTimeout {
		rules.ShutdownSeconds = guest.Seconds(policy.ShutdownTimeout)
	}
	if policy.Waits() {
		rules.WaitFor, rules.WaitPort, rules.WaitSeconds = policy.WaitFor, policy.WaitPort, guest.Seconds(policy.WaitTimeout)
	}
	if rules == (restartRules{}) {
		return nil
	}
	return &rules
}

// hash is empty for no rules, and for a VM without Disks.
func (r *restartRules) hash(hasDisks bool) string {
	if r == nil || !hasDisks {
		return ""
	}
	return lifecycle.Hash(fmt.Sprint(*r))
}

// spec declares nothing of a VM but how it restarts.
func (r *restartRules) spec() *Spec {
	r = cmp.Or(r, &restartRules{})
	return &Spec{Spec: guest.Spec{KnownGroupKey: r.Group, Policy: lifecycle.Policy{
		ShutdownTimeout: max(loanShutdownTimeout, time.Duration(r.ShutdownSeconds)*time.Second),
		WaitFor:         r.WaitFor, WaitPort: r.WaitPort, WaitTimeout: cmp.Or(time.Duration(r.WaitSeconds)*time.Second, lifecycle.DefaultWaitTimeout),
	}}}
}

// finishMoves closes the loan of a Disk, and with the same restart those of the user's other Disks. The caller has the user's turn.
func (driver *Driver) finishMoves(ctx context.Context, h *holder, user *cluster.Guest) error {
	if user == nil {
		return driver.holders.closeLoan(ctx, h.id())
	}
	if refusal, refused := driver.holders.stuck.Lookup(user.VMID); refused {
		return refusal
	}
	ids, err := driver.holders.openLoans(ctx, user, nil)
	if err != nil {
		return err
	}
	lentByThisRun := driver.holders.lent.Get(user.VMID)
	for _, id := range append(slices.Clone(lentByThisRun), h.id()) {
		ids = collections.With(ids, id)
	}
	record := Record{}.editable()
	record.Identify("", user)
	j := driver.jobOn(h.note.Restart.spec(), *record)
	err = j.restartForDisks(ctx, ids)
	j.common.MarkStale()
	err = j.common.Ending(nil).Run(ctx, err)
	if errors.Is(err, lifecycle.ErrGuestRefused) {
		err = fmt.Errorf("%s did not shut down within %s. It runs on the moved Disk, which is not safe from a destroy by hand "+
			"until it is handed back. Shut it down from inside, and run `pulumi up` again", user, j.spec.Policy.ShutdownTimeout)
		driver.holders.stuck.Set(user.VMID, err)
	}
	// The originals go, and the loans close, only now. Until then, the run after a killed one knows that there is work left.
	for _, id := range ids {
		if err == nil {
			err = driver.holders.closeLoan(ctx, id)
		}
	}
	return err
}

// restartForDisks has the VM hand its lent Disks back, and waits until it is ready again.
func (j *job) restartForDisks(ctx context.Context, ids []string) error {
	err := lifecycle.Converge(ctx, j, func(ctx context.Context) (plan lifecycle.Plan[*job], err error) {
		if err := j.common.InspectAfterTasks(ctx); err != nil {
			return plan, err
		}
		j.holders = map[string]*holder{}
		for _, id := range ids {
			h, _, err := j.driver.holders.readLoan(ctx, id)
			if err != nil {
				return plan, err
			}
			if h.note.Loan != nil && h.claimedBy(j.Guest) {
				j.holders[id] = h
			}
		}
		j.Snapshots, err = j.cluster.VMs.SnapshotVolumes(ctx, j.Guest)
		if err != nil {
			return plan, api.BusyIfMigrated(err)
		}
		return j.planRestartForDisks(), nil
	})
	if err != nil || !j.Guest.IsRunning() || (!j.Started && j.Guest.RestartTag == "") {
		return err
	}
	if !j.spec.Policy.Waits() {
		j.driver.holders.restarted.Add(j.Guest.VMID)
	}
	if err := lifecycle.WaitReady(ctx, agent{j.driver, j.Guest}, j.spec.Policy, staticAddresses(j.Guest.Live)); err != nil {
		return fmt.Errorf("%w. A Disk waits as its Vm's last update has said. To go on without waiting, remove the VM's %s", err, j.Guest.DescribeRestartTag(j.GroupTag()))
	}
	return j.common.SetRestartTag(ctx, "")
}

// planRestartForDisks takes the VM down, has it hand its lent Disks back, and starts it.
func (s *planInput) planRestartForDisks() (plan lifecycle.Plan[*job]) {
	var lent []string
	start := s.Down || s.Guest.RestartTag != ""
	for _, id := range input.SortedKeys(s.holders) {
		h := s.holders[id]
		start = start || h.owesStart(s.Guest)
		if len(planReturn(h, s.Guest).Steps) > 0 {
			plan.Add(returnDisk{id})
		}
		if h.isLent(s.Guest) {
			lent = append(lent, h.note.Loan.Slot)
		}
	}
	for _, slot := range lent {
		plan.Problems.Check("storage", checkLentNotInSnapshot(s.Guest, slot, s.Snapshots))
	}
	if len(lent) > 0 && s.Guest.IsRunning() {
		for _, key := range s.Guest.StalePending() {
			plan.Problems.Addf("storage", "%s", s.Guest.StaleRemedy(key))
		}
		plan.AddFirst(restart{reasons: lent, offlineWork: true})
	}
	if start && !s.Guest.IsRunning() {
		plan.Add(powerOn{afterRestart: true})
	}
	if s.Guest.Marks[cluster.MarkHA] != "" {
		plan.AddFirst(commonStep(guest.ResumeHA{}))
	}
	if len(plan.Steps) > 0 && s.Guest.IsBusy() {
		plan.AddFirst(commonStep(guest.AwaitLock{Lock: s.Guest.Lock()}))
	}
	return plan
}

// checkLentNotInSnapshot fails if the server would refuse to hand a moved Disk back.
func checkLentNotInSnapshot(user *cluster.Guest, slot string, snapshots map[string]string) error {
	if name := cluster.SnapshotOf(snapshots, user.Live.Volume(slot)); name != "" {
		return fmt.Errorf("the moved Disk at %s of %s cannot go back to its holder, because snapshot %q uses it. Delete that snapshot first", slot, user, name)
	}
	return nil
}

// returnDisk hands a moved Disk to its holder, and attaches it again.
type returnDisk struct{ id string }

func (s returnDisk) String() string { return "hand Disk " + s.id + " back to its holder" }

func (s returnDisk) Apply(ctx context.Context, j *job) error {
	// A VM that lacks the Disk is better left down after a failure.
	l := j.holders[s.id].note.Loan
	j.SetAside[l.Slot] = l.Drive
	return j.driver.holders.advanceLoan(ctx, s.id, planReturn)
}
