package proxmox

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

const (
	// logEvery is how often a running task's log is read for progress, and
	// earlyLogEvery how often while other tasks may be waiting for it to begin copying.
	logEvery      = 3 * time.Second
	earlyLogEvery = time.Second
	// distrustListAfter bounds how long a task is believed to run on the word of
	// the node's task list, which can lag.
	distrustListAfter = 10 * time.Second
	// lockersPerStorage keeps our own tasks from timing out on a storage's lock.
	lockersPerStorage = 8
	// clonesPerStorage also counts the clones that are past the lock, and copying.
	clonesPerStorage = 24
	failureLogLines  = 6
)

// upid identifies a task: UPID:node:pid:pstart:starttime:type:id:user:
type upid string

func (u upid) field(i int) string {
	if fields := strings.Split(string(u), ":"); len(fields) >= 9 && fields[0] == "UPID" {
		return fields[i]
	}
	return ""
}

func (u upid) node() string { return u.field(1) }
func (u upid) pid() string  { return u.field(2) }
func (u upid) kind() string { return u.field(5) }

// subject is what the task works on, such as a VMID or the name of a file.
func (u upid) subject() string { return u.field(6) }

// user is the login or token that began the task.
func (u upid) user() string { return u.field(7) }

// about reports whether the task works on a VM. A reassign's id is "100-scsi1>101-scsi1".
func (u upid) about(vmid int) bool {
	return slices.ContainsFunc(strings.Split(u.subject(), ">"), func(id string) bool {
		id, _, _ = strings.Cut(id, "-")
		return id == fmt.Sprint(vmid)
	})
}

func (u upid) String() string {
	return fmt.Sprintf("task %s on %s", strings.TrimSpace(u.kind()+" "+u.subject()), u.node())
}

// watch says how to follow a task.
type watch struct {
	// progress reads the task's log while it runs, and lets a copy outlast a default deadline.
	progress bool
	// abort stops the task if the operation is interrupted or runs out of time.
	abort bool
	// silence, if set, ends the wait with errTaskSilent when the log has not grown for so long.
	silence time.Duration
	// copying, if set, is called once the log shows the task in mid-copy.
	copying func()
}

func (w watch) logIsDue(sinceLastRead time.Duration) bool {
	if w.copying != nil {
		return sinceLastRead >= earlyLogEvery
	}
	return (w.progress || w.silence > 0) && sinceLastRead >= logEvery
}

var errTaskSilent = fmt.Errorf("the task has gone silent")

// submit sends a request that answers with a task, or with nothing if the work is already done.
func (c *client) submit(ctx context.Context, method, path string, p params) (task upid, err error) {
	if err := c.send(ctx, method, path, p, &task); err != nil {
		return "", err
	}
	if task != "" && task.node() == "" {
		return "", lifecycle.Classify(lifecycle.Uncertain, fmt.Errorf("%s %s answered %q, which is no task id", method, path, string(task)))
	}
	return task, nil
}

// run submits a request and follows its task to the end.
func (c *client) run(ctx context.Context, method, path string, p params, w watch) error {
	task, err := c.submit(ctx, method, path, p)
	if err != nil {
		return err
	}
	return c.follow(ctx, task, w)
}

// follow waits for a task, and returns its failure with a class. Warnings go to the user.
func (c *client) follow(ctx context.Context, task upid, w watch) error {
	if task == "" {
		return nil
	}
	exit, err := c.await(ctx, task, w)
	if err != nil && w.abort && ctx.Err() != nil {
		cleanup, cancel := lifecycle.Cleanup(ctx)
		defer cancel()
		if abortErr := c.abort(cleanup, task); abortErr != nil {
			lifecycle.Warnf(ctx, "%s may still be running: %v", task, abortErr)
		}
	}
	if statusOf(err) != 0 {
		return lifecycle.Classify(lifecycle.Uncertain, err) // Only the question was refused.
	}
	if err != nil || exit == "OK" {
		return err
	}
	log, _ := c.taskLog(ctx, task, 0) // The log only adds detail to the exit status.
	if strings.HasPrefix(exit, "WARNINGS:") {
		lifecycle.Warnf(ctx, "%s ended with %s. %s", task, exit, strings.Join(log.warnings(), "; "))
		return nil
	}
	causes := log.causes()
	detail := strings.Join(append([]string{strings.TrimSpace(exit)}, causes[max(0, len(causes)-failureLogLines):]...), "; ")
	return c.classify(&Error{message: fmt.Sprintf("%s failed: %s", task, detail)})
}

// await waits until a task has ended, however, and returns its exit status.
func (c *client) await(ctx context.Context, task upid, w watch) (exit string, err error) {
	unlisted, leave := c.watchers.join(task)
	defer leave()
	start := time.Now()
	asked, logRead, grew, lines, state := start, start, start, 0, "running"
	err = lifecycle.Wait(ctx, lifecycle.Awaited{What: task.String(), Nudge: unlisted}, func(ctx context.Context) (lifecycle.Seen, error) {
		if time.Since(asked) > distrustListAfter || !c.listedAsRunning(ctx, task, start) {
			asked = time.Now()
			var status struct{ Status, ExitStatus string }
			if err := c.send(ctx, http.MethodGet, pathf("/nodes/%s/tasks/%s/status", task.node(), string(task)), nil, &status); err != nil {
				return lifecycle.Seen{}, pollFailure(err)
			}
			exit = status.ExitStatus
			if status.Status == "stopped" {
				return lifecycle.Done()
			}
		}
		if w.logIsDue(time.Since(logRead)) {
			logRead = time.Now()
			if log, _ := c.taskLog(ctx, task, lines); len(log) > 0 {
				lines, state, grew = lines+len(log), log[len(log)-1], logRead
				if w.progress {
					lifecycle.Progress(ctx)
				}
				if w.copying != nil && showsCopying(state) {
					w.copying()
					w.copying = nil
				}
			}
			if w.silence > 0 && time.Since(grew) >= w.silence {
				return lifecycle.Seen{}, fmt.Errorf("%w for %s after %q", errTaskSilent, w.silence, state)
			}
		}
		return lifecycle.NotYet("%s", state)
	})
	return exit, err
}

// pollFailure keeps a failure to ask about a task from passing for the failure of the task, which runs on.
func pollFailure(err error) error {
	if statusOf(err) == http.StatusInternalServerError {
		return lifecycle.Classify(lifecycle.Unavailable, err)
	}
	return err
}

// listedAsRunning lets the waits on one node share a poll. A lone wait asks about its own task.
func (c *client) listedAsRunning(ctx context.Context, task upid, started time.Time) bool {
	if c.watchers.count(task.node()) < 2 {
		return false
	}
	waited := time.Since(started)
	if waited < sharedPollAge {
		return true // Nothing ends so soon, and a list this young is not worth a request.
	}
	age := min(waited, max(sharedPollAge, lifecycle.PollInterval(waited)))
	active, err := c.activeTasks(ctx, task.node(), time.Now().Add(-age))
	return err == nil && slices.Contains(active, task)
}

const sharedPollAge = 60 * time.Millisecond

// activeTasks lists the running tasks of a node that we may see, as of some time after since.
func (c *client) activeTasks(ctx context.Context, node string, since time.Time) ([]upid, error) {
	return c.active.Since(ctx, node, since, func(ctx context.Context) (active []upid, err error) {
		asked := time.Now()
		var rows []struct {
			UPID    upid
			EndTime number
		}
		err = c.get(ctx, pathf("/nodes/%s/tasks", node), params{"source": "active", "limit": 1000}, &rows)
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

func (c *client) taskLog(ctx context.Context, task upid, from int) (lines TaskLog, err error) {
	var rows []struct{ T text }
	err = c.send(ctx, http.MethodGet, pathf("/nodes/%s/tasks/%s/log", task.node(), string(task)), params{"start": from, "limit": 0}, &rows)
	for _, row := range rows {
		if row.T != "no content" {
			lines = append(lines, string(row.T))
		}
	}
	return lines, err
}

// abort stops a task and waits until it has ended. It may still end well.
func (c *client) abort(ctx context.Context, task upid) error {
	err := lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		return c.send(ctx, http.MethodDelete, pathf("/nodes/%s/tasks/%s", task.node(), string(task)), nil, nil)
	}})
	if err == nil {
		_, err = c.await(ctx, task, watch{})
	}
	return err
}

// onStorage waits for a turn at work that takes a storage's lock: a clone, a copy, an allocation or a free.
func (c *Cluster) onStorage(ctx context.Context, node, storage string) (release func(), err error) {
	return c.heavy.Queue(ctx, c.storageKey(ctx, node, storage), lockersPerStorage, "other work on storage "+storage)
}

// onStorageToClone is onStorage for a clone, which needs the lock only to allocate.
// Under the returned watch it passes its turn on as soon as it is seen copying.
func (c *Cluster) onStorageToClone(ctx context.Context, node, storage string) (w watch, release func(), err error) {
	endClone, err := c.heavy.Queue(ctx, "clones "+c.storageKey(ctx, node, storage), clonesPerStorage, "other clones on storage "+storage)
	if err != nil {
		return w, nil, err
	}
	endTurn, err := c.onStorage(ctx, node, storage)
	if err != nil {
		endClone()
		return w, nil, err
	}
	return watch{progress: true, copying: endTurn}, func() { endTurn(); endClone() }, nil
}

// storageKey names a storage's lock, which a shared storage has once for all nodes.
func (c *Cluster) storageKey(ctx context.Context, node, storage string) string {
	if inv, err := c.inventory(ctx); err == nil && inv.storages[node][storage].Shared {
		return storage
	}
	return node + "/" + storage
}
