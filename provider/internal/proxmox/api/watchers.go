package api

import (
	"slices"
	"sync"
	"time"
)

// watchers holds the waits for tasks, by node. The zero value is ready.
type watchers struct {
	mu    sync.Mutex
	nodes map[string][]*watcher
}

type watcher struct {
	task     UPID
	since    time.Time
	unlisted chan struct{}
	// aloneSince is when the last other wait on its node ended.
	aloneSince time.Time
}

// nextInLine is how long the last of several tasks counts as about to end. They have often queued for one lock.
const nextInLine = time.Second

func (one *watcher) wake() {
	select {
	case one.unlisted <- struct{}{}:
	default:
	}
}

// join adds a wait. Its channel gets a value when a list of the node's running tasks lacks the task, or when it is left alone.
func (w *watchers) join(task UPID) (unlisted <-chan struct{}, leave func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.nodes == nil {
		w.nodes = map[string][]*watcher{}
	}
	node := task.Node()
	joined := &watcher{task: task, since: time.Now(), unlisted: make(chan struct{}, 1)}
	w.nodes[node] = append(w.nodes[node], joined)
	return joined.unlisted, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.nodes[node] = slices.DeleteFunc(w.nodes[node], func(other *watcher) bool { return other == joined })
		if left := w.nodes[node]; len(left) == 1 {
			left[0].aloneSince = time.Now()
			left[0].wake()
		}
	}
}

// isNextInLine reports whether a node's only wait has just seen all others end.
func (w *watchers) isNextInLine(node string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	left := w.nodes[node]
	return len(left) == 1 && time.Since(left[0].aloneSince) < nextInLine
}

func (w *watchers) count(node string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.nodes[node])
}

// nudge passes on a list of running tasks, whoever asked for it, to the waits that are older than the question.
func (w *watchers) nudge(node string, running []UPID, asked time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, one := range w.nodes[node] {
		if one.since.Before(asked) && !slices.Contains(running, one.task) {
			one.wake()
		}
	}
}
