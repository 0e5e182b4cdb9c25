package lifecycle

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"
)

// A Limiter bounds concurrent work by key, first come first served. The zero value is ready.
type Limiter struct {
	mu    sync.Mutex
	slots map[string]*semaphore.Weighted
}

func (l *Limiter) of(key string, size int) *semaphore.Weighted {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.slots == nil {
		l.slots = map[string]*semaphore.Weighted{}
	}
	if l.slots[key] == nil {
		l.slots[key] = semaphore.NewWeighted(int64(size))
	}
	return l.slots[key]
}

// Acquire takes one of the key's size slots. It is for short work, such as a request.
func (l *Limiter) Acquire(ctx context.Context, key string, size int) (release func(), err error) {
	slots := l.of(key, size)
	if slots.Acquire(ctx, 1) != nil {
		return nil, Ended(ctx)
	}
	return sync.OnceFunc(func() { slots.Release(1) }), nil
}

// Queue is Acquire for long work: the user sees what is awaited, and the time
// counts only against a deadline that the user set.
func (l *Limiter) Queue(ctx context.Context, key string, size int, what string) (release func(), err error) {
	if slots := l.of(key, size); slots.TryAcquire(1) {
		return sync.OnceFunc(func() { slots.Release(1) }), nil
	}
	Statusf(ctx, "waiting for %s", what)
	defer OffTheClock(ctx)()
	release, err = l.Acquire(ctx, key, size)
	if err != nil {
		return nil, fmt.Errorf("while waiting for %s: %w", what, err)
	}
	return release, nil
}
