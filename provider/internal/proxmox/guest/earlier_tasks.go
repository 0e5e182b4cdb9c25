package guest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A create or clone goes on after its run was killed, and until it is nearly done its guest has a lock and no config.
// This file waits for those that may be ours.

// vmidClaimPatience is how long a clone that the server has accepted may take to claim its VMID.
const vmidClaimPatience = 5 * time.Second

// runningAllocations lists the creates and clones that our user has running. A rotated token is still that user's.
func (m *Manager) runningAllocations(ctx context.Context) (found []api.UPID, err error) {
	var mu sync.Mutex
	user, _, _ := strings.Cut(m.cluster.API.Login, "!")
	err = m.cluster.EachNode(ctx, func(ctx context.Context, node string) error {
		tasks, err := m.cluster.API.ActiveTasks(ctx, node, time.Now())
		mu.Lock()
		defer mu.Unlock()
		for _, task := range tasks {
			owner, _, _ := strings.Cut(task.User(), "!")
			if owner == user && m.guests.Kind.Does(task, "create", "clone", "restore") {
				found = append(found, task)
			}
		}
		return err
	})
	return found, err
}

// earlierAllocations is runningAllocations as of the first time that this run asked, which was before any of its own.
func (m *Manager) earlierAllocations(ctx context.Context) ([]api.UPID, error) {
	return m.allocating.Once(ctx, "", m.runningAllocations)
}

// awaitAllocations lets the creates and clones that began before this run, and that wanted accepts, come to their end.
func (m *Manager) awaitAllocations(ctx context.Context, wanted func(api.UPID) bool) error {
	tasks, err := m.earlierAllocations(ctx)
	if err != nil {
		return err
	}
	defer lifecycle.OffTheClock(ctx)()
	for _, task := range tasks {
		if !wanted(task) {
			continue
		}
		_, err := m.awaited.Once(ctx, string(task), func(ctx context.Context) (string, error) {
			ctx, cancel := lifecycle.WithDeadline(ctx, 0, lifecycle.DefaultWriteDeadline)
			defer cancel()
			return m.cluster.API.Await(ctx, task, api.Watch{Progress: true})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitClaim gives a running clone of ours the moment that it needs to claim a VMID, if that is the one it was sent for.
func (m *Manager) awaitClaim(ctx context.Context, vmid int) error {
	awaited := lifecycle.Awaited{What: fmt.Sprintf("a clone to claim VMID %d", vmid), Timeout: vmidClaimPatience, Every: 250 * time.Millisecond}
	err := lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		tasks, err := m.runningAllocations(ctx)
		if err != nil || len(tasks) == 0 {
			return lifecycle.Seen{Done: err == nil}, err
		}
		free, err := m.cluster.VMIDs.IsFree(ctx, vmid)
		return lifecycle.Seen{Done: !free, State: "free"}, err
	})
	if lifecycle.TimedOut(err) {
		return nil
	}
	return err
}

// mayBeOursUnfinished reports whether a create or clone that was running when this run began may be making this resource's guest.
func (t takenVMID) mayBeOursUnfinished(ctx context.Context, vmid int) bool {
	j := t.job
	if running, err := j.manager.earlierAllocations(ctx); err != nil || len(running) == 0 {
		return false
	}
	guest, err := j.guests.Locate(ctx, "", vmid)
	return err == nil && (guest.IsBeingMade() || guest.Marker == cluster.MarkerFor(j.Spec.Owner, vmid))
}

// beingMadeByOthers lists the guests that are locked for a create or clone which this run has not sent.
func (m *Manager) beingMadeByOthers(guests []cluster.ListedGuest) []cluster.ListedGuest {
	return slices.DeleteFunc(slices.Clone(guests), func(g cluster.ListedGuest) bool {
		return (g.Lock != "create" && g.Lock != "clone") || m.cluster.VMIDs.IsReserved(g.VMID)
	})
}

// awaitClaims gives the creates and clones that began before this run the moment that they need to claim their VMIDs.
func (m *Manager) awaitClaims(ctx context.Context) error {
	earlier, err := m.earlierAllocations(ctx)
	if err != nil {
		return err
	}
	awaited := lifecycle.Awaited{What: "a clone to claim its VMID", Timeout: vmidClaimPatience, Every: 250 * time.Millisecond}
	err = lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		running, err := m.runningAllocations(ctx)
		if err != nil {
			return lifecycle.Seen{}, err
		}
		running = slices.DeleteFunc(running, func(task api.UPID) bool { return !slices.Contains(earlier, task) })
		guests, err := m.guests.List(ctx, time.Now())
		return lifecycle.Seen{Done: len(m.beingMadeByOthers(guests)) >= len(running)}, err
	})
	if lifecycle.TimedOut(err) {
		return nil
	}
	return err
}

// awaitDestroyOf gives the task of a killed destroy a moment to free its VMID.
func (m *Manager) awaitDestroyOf(ctx context.Context, entry cluster.ListedGuest) {
	if entry.Node == "" {
		return
	}
	brief, cancel := context.WithTimeout(ctx, stalledAfter)
	defer cancel()
	tasks, _ := m.guests.TasksOn(brief, entry.Node, entry.VMID) // What cannot be asked is not waited for.
	for _, task := range tasks {
		if m.guests.Kind.Does(task, "destroy") {
			_, _ = m.cluster.API.Await(brief, task, api.Watch{})
		}
	}
}
