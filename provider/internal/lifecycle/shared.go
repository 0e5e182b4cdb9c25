package lifecycle

import (
	"context"
	"sync"
	"time"
)

// Shared lets concurrent operations share the answers to a question, by key.
// Callers must not change an answer. The zero value is ready.
type Shared[T any] struct {
	mu      sync.Mutex
	answers map[string]*answer[T]
}

type answer[T any] struct {
	asked time.Time
	ready chan struct{}
	value T
	err   error
	// abandoned is set if the asker's context ended, which says nothing to the others.
	abandoned bool
}

// Once returns any earlier answer, and asks only if there is none. Failures are not kept.
func (s *Shared[T]) Once(ctx context.Context, key string, ask func(context.Context) (T, error)) (T, error) {
	return s.Since(ctx, key, time.Time{}, ask)
}

// Since returns an answer to a question that was asked after the given time.
func (s *Shared[T]) Since(ctx context.Context, key string, since time.Time, ask func(context.Context) (T, error)) (T, error) {
	for {
		a, mine := s.join(key, since)
		if mine {
			a.value, a.err = ask(ctx)
			if a.err != nil {
				a.abandoned = ctx.Err() != nil
				s.drop(key, a)
			}
			close(a.ready)
			return a.value, a.err
		}
		select {
		case <-ctx.Done():
			var none T
			return none, Ended(ctx)
		case <-a.ready:
			if !a.abandoned {
				return a.value, a.err
			}
		}
	}
}

func (s *Shared[T]) join(key string, since time.Time) (a *answer[T], mine bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := s.answers[key]; a != nil && a.asked.After(since) {
		return a, false
	}
	if s.answers == nil {
		s.answers = map[string]*answer[T]{}
	}
	s.answers[key] = &answer[T]{asked: time.Now(), ready: make(chan struct{})}
	return s.answers[key], true
}

func (s *Shared[T]) drop(key string, a *answer[T]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.answers[key] == a {
		delete(s.answers, key)
	}
}
