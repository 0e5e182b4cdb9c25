package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

const (
	// pollEvery is the shortest pause between two polls of a task. Each takes one of the node's three API workers.
	pollEvery = 150 * time.Millisecond
	// logEvery is how often a running task's log is read for progress, and
	// earlyLogEvery how often while other tasks may be waiting for it to begin copying.
	logEvery      = 3 * time.Second
	earlyLogEvery = time.Second
	// distrustListAfter bounds how long a task is believed to run because the node lists it. That list can lag.
	distrustListAfter = 10 * time.Second
	// sharedPollAge is how long the waits on one node share a list of its running tasks, at the least.
	sharedPollAge = 60 * time.Millisecond
	// quietPatience is enough to copy some terabytes.
	quietPatience = 6 * time.Hour
	// failureLogLines is how much of a failed task's log its error quotes.
	failureLogLines = 6
)

// Watch says how to follow a task.
type Watch struct {
	// Progress reads the task's log while it runs, and lets a copy outlast a default deadline.
	Progress bool
	// Quiet counts a task as making progress while it runs, up to quietPatience. It is for one that logs nothing while it copies.
	Quiet bool
	// Abort stops the task if the operation is interrupted or runs out of time.
	Abort bool
	// Silence, if set, ends the wait with ErrTaskSilent when the log has not grown for so long.
	Silence time.Duration
	// Copying, if set, is called once the log shows the task in mid-copy.
	Copying func()
}

func (w Watch) logIsDue(sinceLastRead time.Duration) bool {
	if w.Copying != nil {
		return sinceLastRead >= earlyLogEvery
	}
	return (w.Progress || w.Silence > 0) && sinceLastRead >= logEvery
}

// ErrTaskSilent ends a wait whose [Watch.Silence] has passed.
var ErrTaskSilent = errors.New("the task has gone silent")

// Submit sends a request that answers with a task, or with nothing if the work is already done.
func (c *Client) Submit(ctx context.Context, method, path string, p Params) (task UPID, err error) {
	if err := c.Send(ctx, method, path, p, &task); err != nil {
		return "", err
	}
	if task != "" && task.Node() == "" {
		return "", lifecycle.Classify(lifecycle.Uncertain, fmt.Errorf("%s %s answered %q, which is no task id", method, path, string(task)))
	}
	return task, nil
}

// Run submits a request and follows its task to the end.
func (c *Client) Run(ctx context.Context, method, path string, p Params, w Watch) error {
	task, err := c.Submit(ctx, method, path, p)
	if err != nil {
		return err
	}
	return c.Follow(ctx, task, w)
}

// Follow waits for a task, and returns its failure with a class. Warnings go to the user.
func (c *Client) Follow(ctx context.Context, task UPID, w Watch) error {
	if task == "" {
		return nil
	}
	exit, err := c.Await(ctx, task, w)
	if err != nil && w.Abort && ctx.Err() != nil {
		cleanup, cancel := lifecycle.Cleanup(ctx)
		defer cancel()
		if abortErr := c.Abort(cleanup, task); abortErr != nil {
			lifecycle.Warnf(ctx, "%s may still be running: %v", task, abortErr)
		}
	}
	if StatusOf(err) != 0 {
		return lifecycle.Classify(lifecycle.Uncertain, err) // We could not ask about the task, which may still succeed.
	}
	if err != nil || exit == "OK" {
		return err
	}
	log, _ := c.TaskLog(ctx, task, 0) // The log only adds detail to the exit status.
	if strings.HasPrefix(exit, "WARNINGS:") {
		lifecycle.Warnf(ctx, "%s ended with %s. %s", task, exit, strings.Join(log.warnings(), "; "))
		return nil
	}
	causes := log.causes(task)
	detail := strings.Join(append([]string{strings.TrimSpace(exit)}, causes[max(0, len(causes)-failureLogLines):]...), "; ")
	return c.classify(&Error{message: fmt.Sprintf("%s failed: %s", task, detail)})
}

// Await waits until a task has ended, however, and returns its exit status.
func (c *Client) Await(ctx context.Context, task UPID, w Watch) (exit string, err error) {
	unlisted, leave := c.watchers.join(task)
	defer leave()
	start := time.Now()
	asked, logRead, grew := start, start, start
	lines, state := 0, "running"
	awaited := lifecycle.Awaited{
		What: task.String(), Every: pollEvery, Nudge: unlisted, Soon: func() bool { return c.watchers.isNextInLine(task.Node()) },
	}
	err = lifecycle.Wait(ctx, awaited, func(ctx context.Context) (lifecycle.Seen, error) {
		if time.Since(asked) > distrustListAfter || !c.listedAsRunning(ctx, task, start) {
			asked = time.Now()
			var status struct{ Status, ExitStatus string }
			if err := c.Send(ctx, http.MethodGet, Pathf("/nodes/%s/tasks/%s/status", task.Node(), string(task)), nil, &status); err != nil {
				return lifecycle.Seen{}, pollFailure(err)
			}
			exit = status.ExitStatus
			if status.Status == "stopped" {
				return lifecycle.Done()
			}
		}
		if w.Quiet && time.Since(start) < quietPatience {
			lifecycle.Progress(ctx)
		}
		if w.logIsDue(time.Since(logRead)) {
			logRead = time.Now()
			if log, _ := c.TaskLog(ctx, task, lines); len(log) > 0 {
				lines += len(log)
				state = log[len(log)-1]
				grew = logRead
				if w.Progress {
					lifecycle.Progress(ctx)
				}
				if w.Copying != nil && showsCopying(state) {
					w.Copying()
					w.Copying = nil
				}
			}
			if w.Silence > 0 && time.Since(grew) >= w.Silence {
				return lifecycle.Seen{}, fmt.Errorf("%w for %s after %q", ErrTaskSilent, w.Silence, state)
			}
		}
		return lifecycle.NotYet("%s", state)
	})
	return exit, err
}

// pollFailure keeps a failure to ask about a task from passing for the failure of the task, which runs on.
func pollFailure(err error) error {
	if StatusOf(err) == http.StatusInternalServerError {
		return lifecycle.Classify(lifecycle.Unavailable, err)
	}
	return err
}

// listedAsRunning lets the waits on one node share a poll. A lone wait asks about its own task.
func (c *Client) listedAsRunning(ctx context.Context, task UPID, started time.Time) bool {
	if c.watchers.count(task.Node()) < 2 {
		return false
	}
	waited := time.Since(started)
	if waited < sharedPollAge {
		return true // Nothing ends so soon, and a list this young is not worth a request.
	}
	age := min(waited, max(sharedPollAge, lifecycle.PollInterval(waited)))
	active, err := c.ActiveTasks(ctx, task.Node(), time.Now().Add(-age))
	return err == nil && slices.Contains(active, task)
}

// ActiveTasks lists the running tasks of a node that we may see, as of some time after since.
func (c *Client) ActiveTasks(ctx context.Context, node string, since time.Time) ([]UPID, error) {
	return c.active.Since(ctx, node, since, func(ctx context.Context) (active []UPID, err error) {
		asked := time.Now()
		var rows []struct {
			UPID    UPID
			EndTime Number
		}
		err = c.Get(ctx, Pathf("/nodes/%s/tasks", node), Params{"source": "active", "limit": 1000}, &rows)
		for _, row := range rows {
			if row.EndTime == 0 {
				active = append(active, row.UPID)
			}
		}
		if err == nil {
			c.watchers.nudge(node, active, asked)
		}
		return active, err
	})
}

// TaskLog returns a task's log, without its first from lines.
func (c *Client) TaskLog(ctx context.Context, task UPID, from int) (lines TaskLog, err error) {
	var rows []struct{ T Text }
	err = c.Send(ctx, http.MethodGet, Pathf("/nodes/%s/tasks/%s/log", task.Node(), string(task)), Params{"start": from, "limit": 0}, &rows)
	for _, row := range rows {
		if row.T != "no content" {
			lines = append(lines, string(row.T))
		}
	}
	return lines, err
}

// Abort stops a task and waits until it has ended. It may still end well.
func (c *Client) Abort(ctx context.Context, task UPID) error {
	err := lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		return c.Send(ctx, http.MethodDelete, Pathf("/nodes/%s/tasks/%s", task.Node(), string(task)), nil, nil)
	}})
	if err == nil {
		_, err = c.Await(ctx, task, Watch{})
	}
	return err
}
