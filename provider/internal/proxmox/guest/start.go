package guest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// The node runs `qm cleanup` after every exit of QEMU. From qemu-server 9.1.13 on, a cleanup that finds the VM
// running again holds its lock for 30 s (cleanup in CLI/qm.pm). No call shows that process, so a start lets it go first.
const (
	// cleanupWork is the CPU time that the cleanup takes to load.
	cleanupWork = 1500 * time.Millisecond
	// These bound the pause between an exit and a start.
	leastCleanupPause = 2 * time.Second
	mostCleanupPause  = 15 * time.Second
)

// exits holds when this run last saw each guest's process end. The zero value is ready.
type exits struct {
	times collections.Table[int, time.Time]
}

func (e *exits) note(vmid int) { e.times.Set(vmid, time.Now()) }

// cleanupPause is the time to allow the cleanup on a node that has so many running processes for each CPU.
func cleanupPause(load float64) time.Duration {
	return min(max(time.Duration(load*float64(cleanupWork)), leastCleanupPause), mostCleanupPause)
}

// letCleanupPass waits until the cleanup after the guest's last exit should be over.
func (j *Job) letCleanupPass(ctx context.Context) error {
	exited, seen := j.manager.exits.times.Lookup(j.Guest.VMID)
	if !seen && !j.record.Creating {
		exited = time.Now() // A killed run or somebody else has stopped it, perhaps just now.
	}
	// The HA manager starts a guest only in its next round.
	if j.Guest.IsRunning() || j.Guest.HAManaged || j.Guest.Kind.IsContainer || time.Since(exited) >= mostCleanupPause {
		return nil
	}
	// A late 9.1 has that package too.
	if affected, err := j.cluster.AtLeast(ctx, 9, 1); !affected {
		return err
	}
	ask, cancel := context.WithTimeout(ctx, leastCleanupPause)
	defer cancel()
	node, _ := j.cluster.NodeStatus(ask, j.Guest.Node) // A node that we may not audit counts as idle.
	if !lifecycle.Sleep(ctx, cleanupPause(node.Load)-time.Since(exited)) {
		return lifecycle.Ended(ctx)
	}
	return nil
}

// Start starts or resumes the guest. If the server tries that and fails, the error is a [StartError].
func (j *Job) Start(ctx context.Context) error {
	if err := j.letCleanupPass(ctx); err != nil {
		return err
	}
	return j.startAtOnce(ctx)
}

func (j *Job) startAtOnce(ctx context.Context) error {
	j.Started = true
	m := j.manager.machine(j.Guest, false)
	err := lifecycle.PowerOn(ctx, m)
	if err == nil {
		j.Down = false
	}
	return m.startFailure(ctx, err)
}

// StartError is a start that the server has tried, and that has failed.
type StartError struct{ Err error }

func (e StartError) Error() string { return e.Err.Error() }

// Unwrap returns the server's error.
func (e StartError) Unwrap() error { return e.Err }

// WithStartRemedy adds what to do to a failed start that leaves us nothing to take back. It returns any other error as it is.
func WithStartRemedy(err error) error {
	if errors.As(err, new(StartError)) {
		return fmt.Errorf("%w. Mend that, and run `pulumi up` again", err)
	}
	return err
}

// startFailure makes a [StartError] of the end of a start, if it is one.
func (m *machine) startFailure(ctx context.Context, err error) error {
	// A guest whose status we could not read may not have been asked at all, or may still be about to start.
	if err == nil || ctx.Err() != nil || m.guest.IsRunning() || m.readFailed || lifecycle.ClassOf(err) != lifecycle.Permanent || api.IsForbidden(err) {
		return err
	}
	m.exits.note(m.guest.VMID) // QEMU may have run for a moment.
	if m.guest.HAManaged {
		if !m.startAsked {
			return err
		}
		if _, words, _ := m.lastStart(ctx); words != "" && words != "OK" {
			err = fmt.Errorf("its start failed: %s; %w", words, err)
		}
	}
	return StartError{err}
}

// HasRestartMarks reports whether the guest is marked as taken down by us.
func (s *State) HasRestartMarks() bool {
	return s.Guest.RestartTag != "" || s.Guest.Marks[cluster.MarkFallback] != ""
}
