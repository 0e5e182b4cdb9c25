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
}

// join adds a wait. Its channel gets a value when a list of the node's running tasks lacks the task.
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
	}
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
			select {
			case one.unlisted <- struct{}{}:
			default:
			}
		}
	}
}
