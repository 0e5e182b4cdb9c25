package proxmox

import (
	"context"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// restartVM takes the VM down; the plans that follow do their offline work and start it.
// A shutdown and a start, unlike Proxmox's reboot, report a start that fails and leave no gap to race in.
type restartVM struct {
	reasons     []string
	offlineWork bool
}

func (s restartVM) String() string { return "restart, for: " + strings.Join(s.reasons, ", ") }
func (restartVM) Disruptive() bool { return true }

func (s restartVM) Apply(ctx context.Context, j *job) error {
	j.awaitEarlierStart(ctx)
	return j.common.TakeDown(ctx, s.offlineWork)
}

// awaitEarlierStart lets a guest that this run has started for the move of a Disk get ready, since one that boots misses a shutdown.
func (j *job) awaitEarlierStart(ctx context.Context) {
	if !j.driver.holders.restarted.Has(j.Guest.VMID) {
		return
	}
	policy := j.spec.Policy
	if !policy.Waits() && j.Guest.Live.AgentEnabled() {
		policy.WaitFor, policy.WaitTimeout = lifecycle.ReadyAgent, agentPatience
	}
	// The shutdown that follows reports a guest that is really stuck.
	_ = lifecycle.WaitReady(ctx, agent{j.driver, j.Guest}, policy, staticAddresses(j.Guest.Live))
}

// agentPatience bounds the wait for an agent that the program does not ask for, and that the guest may lack.
const agentPatience = 2 * time.Minute
