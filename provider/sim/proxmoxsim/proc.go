package proxmoxsim

import (
	"cmp"
	"fmt"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/flock"
)

// proc is a process on a node: an API worker, a task or a daemon. Its methods run with the
// cluster's mutex held.
type proc struct {
	cluster *Cluster
	node    *node
	user    string
	task    *task
	fault   Fault
	// actor is who sent the request, in a test that has a referee.
	actor *referee.Actor
	// lxc is set if the process runs the code for containers, to which a VM is missing.
	lxc bool
	// instant processes stage the cluster: they take no time and leave no task behind.
	instant bool
	// signals holds a pending SIGTERM (false) or SIGKILL (true).
	signals     chan bool
	onInterrupt string
}

const (
	rootUser    = "root@pam"
	lockTimeout = 10 * time.Second
	forever     = time.Duration(-1)
)

// background runs fn as a process of its own.
func (c *Cluster) background(fn func()) {
	if c.closed {
		return
	}
	c.procs.Go(func() {
		c.enter()
		defer c.leave()
		_, _ = outermost(fn)
	})
}

func (c *Cluster) daemon(n *node, fn func(p *proc)) {
	c.background(func() { fn(&proc{cluster: c, node: n, user: rootUser}) })
}

// stage runs fn at once, as root, on behalf of the Go API.
func (c *Cluster) stage(fn func(p *proc)) error {
	c.enter()
	defer c.leave()
	err, wasKilled := outermost(func() { fn(&proc{cluster: c, user: rootUser, instant: true}) })
	if wasKilled {
		return errClosed
	} else if err != nil {
		return err
	}
	return nil
}

// wait blocks until ready is closed, which it reports, or until d has passed. Signals arrive here.
func (p *proc) wait(ready <-chan struct{}, d time.Duration) (isReady bool) {
	var expired <-chan time.Time
	if d != forever {
		timer := time.NewTimer(p.cluster.onClock(d))
		defer timer.Stop()
		expired = timer.C
	}
	var signalled, kill bool
	p.cluster.leave()
	select {
	case <-ready:
		isReady = true
	case <-expired:
	case kill = <-p.signals:
		signalled = true
	case <-p.cluster.done:
	}
	p.cluster.enter()
	if kill || p.cluster.closed {
		panic(killed{})
	}
	dieIf(signalled, "%s", cmp.Or(p.onInterrupt, "received interrupt"))
	return isReady
}

func (p *proc) sleep(d time.Duration) {
	if d > 0 && !p.instant {
		p.wait(nil, d)
	}
}

// work is the main effort of a task, and the point at which an injected failure strikes.
func (p *proc) work(d time.Duration) {
	p.sleep(d)
	if p.task == nil {
		return
	}
	if p.fault.KillTask {
		panic(killed{})
	}
	text := p.fault.FailTask
	p.fault.FailTask = ""
	dieIf(text != "", "%s", text)
}

// lockFile runs fn holding l, which the server knows by a file name.
func (p *proc) lockFile(l *flock.Lock, file string, shared bool, timeout time.Duration, fn func()) {
	if p.fault.LockTimeout {
		p.fault.LockTimeout, l = false, flock.HeldElsewhere()
	}
	w, release := l.Request(shared)
	defer release()
	if !w.Granted {
		p.log("trying to acquire lock...")
		err := try(func() { p.wait(w.Ready, timeout) })
		dieIf(err != nil, "can't lock file '%s' - %s", file, err)
		dieIf(!w.Granted, "can't lock file '%s' - got timeout", file)
		p.log(" OK")
	}
	fn()
}

func (c *Cluster) vmFlock(n *node, id int) *flock.Lock {
	key := fmt.Sprintf("%s/%d", n.Name, id)
	if c.flocks[key] == nil {
		c.flocks[key] = &flock.Lock{}
	}
	return c.flocks[key]
}

func (p *proc) lockVMFor(id int, shared bool, timeout time.Duration, fn func()) {
	file := fmt.Sprintf("/var/lock/qemu-server/lock-%d.conf", id)
	if p.lxc {
		file = fmt.Sprintf("/run/lock/lxc/pve-config-%d.lock", id)
	}
	p.lockFile(p.cluster.vmFlock(p.node, id), file, shared, timeout, fn)
}

func (p *proc) lockVM(id int, fn func()) { p.lockVMFor(id, false, lockTimeout, fn) }
