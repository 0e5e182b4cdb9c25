package cluster

import (
	"context"
	"fmt"
	"sync"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// InFlight is the work that this run has under way on guests. The zero value is ready.
type InFlight struct {
	turns lifecycle.Limiter

	mu sync.Mutex
	// destroys counts the destroys under way, by VMID.
	destroys map[int]int
	// waits holds, by VMID, the guests that it cannot go on without.
	waits map[int][]int
}

// TakeGuest waits until no other operation of this run is changing a guest.
func (f *InFlight) TakeGuest(ctx context.Context, vmid int) (release func(), err error) {
	return f.turns.Queue(ctx, fmt.Sprint(vmid), 1, fmt.Sprintf("other work on guest %d", vmid))
}

// BeginDestroy notes a destroy until end is called.
func (f *InFlight) BeginDestroy(vmid int) (end func()) {
	f.countDestroys(vmid, 1)
	return func() { f.countDestroys(vmid, -1) }
}

// IsDestroying reports whether this run is destroying a guest.
func (f *InFlight) IsDestroying(vmid int) bool { return f.countDestroys(vmid, 0) > 0 }

// IsDestroyingAny reports whether this run is destroying any guest.
func (f *InFlight) IsDestroyingAny() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, count := range f.destroys {
		if count > 0 {
			return true
		}
	}
	return false
}

func (f *InFlight) countDestroys(vmid, more int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.destroys == nil {
		f.destroys = map[int]int{}
	}
	f.destroys[vmid] += more
	return f.destroys[vmid]
}

// NoteWait records that one guest cannot go on until another has.
func (f *InFlight) NoteWait(vmid, other int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.waits == nil {
		f.waits = map[int][]int{}
	}
	f.waits[vmid] = collections.With(f.waits[vmid], other)
}

// WaitsFor reports whether one guest waits for another, directly or through others.
func (f *InFlight) WaitsFor(vmid, other int) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	reached := []int{vmid}
	for i := 0; i < len(reached); i++ {
		for _, next := range f.waits[reached[i]] {
			if next == other {
				return true
			}
			reached = collections.With(reached, next)
		}
	}
	return false
}

// mayAwaitDestroy reports whether it is worth waiting for a user of the guest's volumes, because this run is destroying it.
func (f *InFlight) mayAwaitDestroy(guest, user *Guest) bool {
	if guest == nil || !f.IsDestroying(user.VMID) {
		return false
	}
	f.NoteWait(guest.VMID, user.VMID)
	return !f.WaitsFor(user.VMID, guest.VMID)
}
