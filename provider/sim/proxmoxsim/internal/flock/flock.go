// Package flock models a file lock and its queue. It never blocks and is not safe for concurrent
// use: the caller holds the cluster's mutex, and does the waiting.
package flock

import "slices"

// Lock serves its waiters in order.
type Lock struct {
	// Slots limits the number of shared holders, if it is not zero.
	Slots     int
	holders   int
	exclusive bool
	queue     []*Waiter
}

// Waiter is a place in a lock's queue. Ready is closed when the lock is granted.
type Waiter struct {
	shared  bool
	Granted bool
	Ready   chan struct{}
}

// HeldElsewhere is a lock that nobody will release.
func HeldElsewhere() *Lock { return &Lock{holders: 1, exclusive: true} }

func (l *Lock) grant() {
	for len(l.queue) > 0 {
		next := l.queue[0]
		if l.holders > 0 && (l.exclusive || !next.shared || l.holders == l.Slots) {
			return
		}
		l.queue, l.exclusive, next.Granted = l.queue[1:], !next.shared, true
		l.holders++
		close(next.Ready)
	}
}

// Request joins the queue. The function it returns leaves it, or releases the lock.
func (l *Lock) Request(shared bool) (*Waiter, func()) {
	w := &Waiter{shared: shared, Ready: make(chan struct{})}
	l.queue = append(l.queue, w)
	l.grant()
	return w, func() {
		if w.Granted {
			l.holders--
		} else {
			l.queue = slices.DeleteFunc(l.queue, func(other *Waiter) bool { return other == w })
		}
		l.grant()
	}
}
