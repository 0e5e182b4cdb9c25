package proxmoxsim

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// Task is a background job of a node.
type Task struct {
	UPID, Node, Type, ID, User string
	// End is zero while the task runs.
	Start, End time.Time
	// ExitStatus is "OK", "WARNINGS: n" or the error, and empty while the task runs.
	ExitStatus string
	Log        []string
}

// Failed reports whether the task has ended without success.
func (t Task) Failed() bool {
	return t.ExitStatus != "" && t.ExitStatus != "OK" && !strings.HasPrefix(t.ExitStatus, "WARNINGS: ")
}

type task struct {
	Task
	pid, pstart int
	warnings    int
	signals     chan bool
	ended       chan struct{}
}

func (t *task) running() bool { return t.ExitStatus == "" }

// signal replaces a signal that has not been delivered yet.
func (t *task) signal(kill bool) {
	select {
	case pending := <-t.signals:
		kill = kill || pending
	default:
	}
	t.signals <- kill
}

func (c *Cluster) nextPID() int {
	c.lastPID += 3
	return c.lastPID
}

// fork starts a task, which takes over the fault injected into the request.
func (p *proc) fork(kind string, id any, fn func(p *proc)) *task {
	t := &task{
		Task: Task{Node: p.node.Name, Type: kind, ID: fmt.Sprint(id), User: p.user, Start: time.Now()},
		pid:  p.cluster.nextPID(), pstart: 100000 + int(time.Since(p.cluster.born)/(10*time.Millisecond)),
		signals: make(chan bool, 1), ended: make(chan struct{}),
	}
	if p.instant {
		fn(p)
		return t
	}
	t.UPID = fmt.Sprintf("UPID:%s:%08X:%08X:%08X:%s:%s:%s:", t.Node, t.pid, t.pstart, t.Start.Unix(), kind, t.ID, t.User)
	p.cluster.tasks = append(p.cluster.tasks, t)
	p.cluster.tasksByID[t.UPID] = t
	worker := &proc{cluster: p.cluster, node: p.node, user: p.user, actor: p.actor, lxc: p.lxc, task: t, signals: t.signals}
	if p.task == nil {
		worker.fault, p.fault = p.fault, Fault{}
	}
	p.cluster.background(func() { worker.runTask(fn) })
	return t
}

// taskType names the task that does something, such as start, to the process's kind of guest.
func (p *proc) taskType(action string) string {
	if p.lxc {
		return "vz" + action
	}
	return "qm" + action
}

// forkLocked starts a task that holds a VM's flock throughout.
func (p *proc) forkLocked(kind string, id int, fn func(p *proc)) *task {
	return p.fork(kind, id, func(p *proc) { p.lockVM(id, func() { fn(p) }) })
}

func (p *proc) runTask(fn func(p *proc)) {
	t := p.task
	err, wasKilled := outermost(func() {
		fn(p)
		p.work(0)
		if p.fault.WarnTask != "" {
			p.warn("%s", p.fault.WarnTask)
		}
	})
	switch {
	case wasKilled:
		t.ExitStatus = "unexpected status"
	case err != nil:
		t.ExitStatus = strings.ReplaceAll(err.Error(), "\n", " ")
		p.log("TASK ERROR: %s", t.ExitStatus)
	case t.warnings > 0:
		t.ExitStatus = fmt.Sprintf("WARNINGS: %d", t.warnings)
		p.log("TASK %s", t.ExitStatus)
	default:
		t.ExitStatus = "OK"
		p.log("TASK OK")
	}
	t.End = time.Now()
	close(t.ended)
}

func (p *proc) log(format string, args ...any) {
	if p.task != nil {
		p.task.Log = append(p.task.Log, fmt.Sprintf(format, args...))
	}
}

func (p *proc) warn(format string, args ...any) {
	if p.task != nil {
		p.task.warnings++
		p.log("WARN: %s", fmt.Sprintf(format, args...))
	}
}

// bestEffort logs a failure and carries on, which also swallows an interrupt.
func (p *proc) bestEffort(fn func()) {
	if err := try(fn); err != nil {
		p.log("%s", err)
	}
}

// awaitOrDetach implements the delay parameters: null if the task succeeds in time.
func (p *proc) awaitOrDetach(t *task, seconds int, failure string) any {
	if seconds == 0 || !p.wait(t.ended, time.Duration(seconds)*time.Second) {
		return t
	}
	dieIf(t.Failed(), "%s%s", failure, t.ExitStatus)
	return nil
}

func (p *proc) abort(t *task) {
	if !t.running() {
		return
	}
	t.signal(false)
	for range 5 {
		p.sleep(time.Second)
		if !t.running() {
			return
		}
	}
	t.signal(true)
}

// ownsTask reports whether the caller started the task. A user also owns the tasks of its tokens.
func (p *proc) ownsTask(t *task) bool {
	owner, _, _ := strings.Cut(t.User, "!")
	return p.user == t.User || p.user == owner
}

var upidPattern = regexp.MustCompile(`^UPID:[a-zA-Z0-9-]+(:[0-9A-Fa-f]{8,9}){3}:[^:\s/]+:[^:\s/]*:[^:\s/]+:$`)

// findTask returns nil for a task that this node does not know.
func (r *call) findTask(privilege string) *task {
	t := r.cluster.tasksByID[r.args["upid"]]
	if t == nil || t.Node != r.node.Name {
		badParamIf(!upidPattern.MatchString(r.args["upid"]), "upid", "unable to parse worker upid")
		return nil
	}
	if !r.ownsTask(t) {
		r.need("/nodes/"+t.Node, privilege)
	}
	return t
}

func (t *task) row() object {
	row := object{
		"upid": t.UPID, "node": t.Node, "pid": t.pid, "pstart": t.pstart, "starttime": t.Start.Unix(),
		"type": t.Type, "id": t.ID, "user": t.User,
	}
	if user, token, ok := strings.Cut(t.User, "!"); ok {
		row["user"], row["tokenid"] = user, token
	}
	return row
}

func taskStatus(r *call) any {
	t := r.findTask("Sys.Audit")
	badParamIf(t == nil, "upid", "no such task")
	row := t.row()
	row["status"] = "running"
	if !t.running() {
		row["status"], row["exitstatus"] = "stopped", t.ExitStatus
	}
	return row
}

func taskLog(r *call) any {
	t := r.findTask("Sys.Audit")
	if t == nil {
		return paged{object{"n": 1, "t": "unable to open file - No such file or directory"}, 0}
	}
	rows := []object{}
	for i, line := range t.Log {
		rows = append(rows, object{"n": i + 1, "t": line})
	}
	if len(rows) == 0 {
		return paged{[]object{{"n": 1, "t": "no content"}}, 1}
	}
	return r.page(rows)
}

func (r *call) page(rows []object) paged {
	start := min(r.args.Number("start", 0), len(rows))
	count := min(cmp.Or(r.args.Number("limit", 50), len(rows)), len(rows)-start)
	return paged{rows[start : start+count], len(rows)}
}

func stopTask(r *call) any {
	if t := r.findTask("Sys.Modify"); t != nil {
		r.abort(t)
	}
	return nil
}

func listTasks(r *call) any {
	source := cmp.Or(r.args["source"], "archive")
	auditor := r.can("/nodes/"+r.node.Name, "Sys.Audit")
	active, finished := []object{}, []object{}
	for _, t := range slices.Backward(r.cluster.tasks) {
		if t.Node != r.node.Name || (source == "active" && !t.running()) || (source == "archive" && t.running()) ||
			(!auditor && !r.ownsTask(t)) || !t.matches(r.args) {
			continue
		}
		row := t.row()
		if t.running() {
			delete(row, "tokenid")
			row["user"], row["status"], row["saved"] = t.User, "RUNNING", "0"
			active = append(active, row)
		} else {
			row["status"], row["endtime"] = t.ExitStatus, t.End.Unix()
			finished = append(finished, row)
		}
	}
	return r.page(append(active, finished...))
}

func (t *task) matches(filter config.Settings) bool {
	outcome := "ok"
	if t.Failed() {
		outcome = "error"
	} else if t.warnings > 0 {
		outcome = "warning"
	}
	started := int(t.Start.Unix())
	return cmp.Or(filter["vmid"], t.ID) == t.ID && cmp.Or(filter["typefilter"], t.Type) == t.Type &&
		strings.Contains(t.User, filter["userfilter"]) && (!filter.On("errors") || outcome != "ok") &&
		slices.Contains(config.SplitList(cmp.Or(filter["statusfilter"], outcome)), outcome) &&
		started >= filter.Number("since", 0) && started <= filter.Number("until", started)
}

// overruleShutdowns aborts the shutdown tasks of a VM that the caller may stop.
func (ops powerOps) overruleShutdowns(id int) {
	for _, t := range ops.cluster.tasks {
		if t.running() && t.Type == ops.proc.taskType("shutdown") && t.Node == ops.proc.node.Name && t.ID == strconv.Itoa(id) &&
			(ops.proc.ownsTask(t) || ops.proc.can("/nodes/"+t.Node, "Sys.Modify")) {
			ops.proc.abort(t)
			ops.proc.log("overruled %s tasks: %s", t.Type, t.UPID)
		}
	}
}

func (p *proc) await(t *task) {
	p.wait(t.ended, forever)
	dieIf(t.Failed(), "%s", t.ExitStatus)
}
