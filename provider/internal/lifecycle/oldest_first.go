package lifecycle

import (
	"context"
	"slices"
	"sync"
)

// OldestFirst bounds concurrent requests by key. A free slot goes to the operation that began first.
//
// Served in turn, many like operations would advance in step, and all reach their slow work late and at once.
// This way the first reaches it almost as early as it would alone. The zero value is ready.
type OldestFirst struct {
	mu      sync.Mutex
	taken   map[string]int
	waiting map[string][]*waiter
}

type waiter struct {
	rank    int64
	granted chan struct{}
}

// Acquire takes one of the key's size slots.
func (o *OldestFirst) Acquire(ctx context.Context, key string, size int) (release func(), err error) {
	if ctx.Err() != nil {
		return nil, Ended(ctx)
	}
	w := &waiter{rank: rankOf(ctx), granted: make(chan struct{})}
	o.join(key, size, w)
	release = sync.OnceFunc(func() { o.leave(key, w) })
	select {
	case <-w.granted:
		return release, nil
	case <-ctx.Done():
		release()
		return nil, Ended(ctx)
	}
}

func (o *OldestFirst) join(key string, size int, w *waiter) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.taken == nil {
		o.taken = map[string]int{}
		o.waiting = map[string][]*waiter{}
	}
	if o.taken[key] < size {
		o.taken[key]++
		close(w.granted)
		return
	}
	queue := o.waiting[key]
	place := len(queue)
	for place > 0 && queue[place-1].rank > w.rank {
		place--
	}
	o.waiting[key] = slices.Insert(queue, place, w)
}

// leave takes a waiter out of the queue, or passes its slot on.
func (o *OldestFirst) leave(key string, w *waiter) {
	o.mu.Lock()
	defer o.mu.Unlock()
	queue := o.waiting[key]
	switch place := slices.Index(queue, w); {
	case place >= 0:
		o.waiting[key] = slices.Delete(queue, place, place+1)
	case len(queue) > 0:
		close(queue[0].granted)
		o.waiting[key] = queue[1:]
	default:
		o.taken[key]--
	}
}
