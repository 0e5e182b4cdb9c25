package proxmoxsim

import (
	"cmp"
	"fmt"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

const slowRestart = 4600 * time.Millisecond

// process is a running QEMU.
type process struct {
	pid int
	// booted is when the guest last began to boot; a migration or a reset parts it from started.
	started, booted time.Time
	paused          bool
	poweringOff     bool
	// network is what cloud-init found at boot, by MAC address. It is nil without a seed.
	network  map[string]cloudinit.Addressing
	commands map[int]command
}

func (p *proc) forkStart(id int, skipLock bool) *task {
	return p.forkLocked("qmstart", id, func(p *proc) {
		v := p.load(id)
		if !skipLock && v.conf["lock"] != "suspended" {
			v.checkLock()
		}
		p.launch(v)
	})
}

func startVM(r *call) any {
	r.rootOnly("skiplock")
	if r.ha.manages(r.vmid) {
		return r.requestStart(r.vmid)
	}
	return r.forkStart(r.vmid, r.args.On("skiplock"))
}

func (p *proc) launch(v *vm) {
	dieIf(v.conf.On("template"), "you can't start a vm if it's a template")
	dieIf(v.running(), "VM %d already running", v.id)
	v.rebooting = false
	resuming := v.conf["lock"] == "suspended"
	if !resuming {
		p.applyPending(v)
	}
	p.buildSeed(v, v.conf)
	p.checkRunnable(v)
	p.work(p.timings.Start)
	if resuming {
		p.bestEffort(func() { p.free(p.describeOn(p.node, v.conf["vmstate"])) })
		v.conf = v.conf.Without("lock", "vmstate")
	}
	now := time.Now()
	v.boots++
	if !v.stopped.IsZero() {
		v.downtime += now.Sub(v.stopped)
	}
	v.process = &process{pid: p.nextPID(), started: now, booted: now, network: p.seedNetwork(v), commands: map[int]command{}}
}

// checkRunnable fails as QEMU's launch on this node would.
func (p *proc) checkRunnable(v *vm) {
	cpus := p.sampleOf(v).cpus()
	dieIf(cpus > p.node.CPUs, "MAX %d vcpus allowed per VM on this node", p.node.CPUs)
	dieIf(v.conf.Number("vcpus", 0) > cpus, "start failed: QEMU exited with code 1")
	if v.hotplugs("memory") {
		dieIf(!v.conf.On("numa"), "NUMA needs to be enabled for memory hotplug")
		checkPluggable(memorySize(v.conf["memory"]))
	}
	for _, key := range sortedKeys(v.conf) {
		if mapping := config.MappingOf(key, v.conf[key]); mapping != "" {
			dieIf(!p.mappings[mapping].on(p.node), "device mapping '%s' not found for node %s", mapping, p.node.Name)
		}
	}
	for _, d := range v.conf.Drives() {
		p.existing(d.File())
	}
	err := try(func() {
		for _, key := range v.conf.KeysOf("net") {
			p.node.checkBridge(config.ParseAs("net", v.conf[key]))
		}
		dieIf(memorySize(v.conf["memory"]) > p.node.Memory, "kvm: cannot set up guest memory 'pc.ram': Cannot allocate memory")
	})
	if err != nil {
		p.log("%s", err)
		die("start failed: QEMU exited with code 1")
	}
}

// exit ends the QEMU process, however that came about.
func (c *Cluster) exit(v *vm) {
	if !v.running() {
		return
	}
	v.process, v.stopped = nil, time.Now()
	c.wakeHA()
	c.daemon(v.node, func(p *proc) { p.cleanUp(v) })
}

// cleanUp follows every exit of QEMU. It is no task, and it is what finishes a reboot.
func (p *proc) cleanUp(v *vm) {
	slow := p.faults[SlowRestart]
	if !slow {
		p.lockVMFor(v.id, false, time.Minute, func() {})
		p.sleep(p.timings.RestartGap)
	}
	p.lockVMFor(v.id, false, time.Minute, func() {
		for waited := 0; p.version >= 902 && v.running() && waited < 30; waited++ {
			p.sleep(time.Second)
		}
		if !v.rebooting || v.running() || p.local(v.id) != v {
			return
		}
		v.rebooting = false
		switch {
		case p.ha.manages(v.id):
			p.requestStart(v.id)
		case slow:
			p.forkLocked("qmstart", v.id, func(p *proc) {
				p.sleep(slowRestart)
				p.launch(p.load(v.id))
			})
		default:
			p.forkStart(v.id, false)
		}
	})
}

func (p *proc) halt(v *vm) {
	p.work(p.timings.Stop)
	p.exit(v)
	p.applyPending(v)
}

func stopVM(r *call) any {
	r.rootOnly("skiplock", "keepActive")
	if r.ha.manages(r.vmid) {
		badParamIf(r.args.On("overrule-shutdown"), "overrule-shutdown", "Not applicable for HA resources.")
		return r.requestStop(r.vmid, 0)
	}
	return r.fork("qmstop", r.vmid, func(p *proc) {
		if r.args.On("overrule-shutdown") {
			p.overruleShutdowns(r.vmid)
		}
		p.lockVM(r.vmid, func() {
			if v := p.locate(r.vmid); v.running() {
				p.halt(r.unlocked(v))
			}
		})
	})
}

func shutdownVM(r *call) any {
	r.rootOnly("skiplock", "keepActive")
	force, timeout := r.args.On("forceStop"), r.args.Number("timeout", -1)
	if v := r.local(r.vmid); v != nil && v.status() == "paused" {
		dieIf(!force, "VM is paused - cannot shutdown")
		timeout = 0
	}
	if r.ha.manages(r.vmid) {
		return r.requestStop(r.vmid, r.args.Number("timeout", 60))
	}
	return r.forkLocked("qmshutdown", r.vmid, func(p *proc) {
		if v := p.locate(r.vmid); v.running() {
			p.shutDown(r.unlocked(v), timeout, force)
		}
	})
}

// shutDown asks the guest once, and polls each second. A negative timeout means the default.
func (p *proc) shutDown(v *vm, timeout int, force bool) {
	if timeout < 0 {
		timeout = config.ParseAs("startup", v.conf["startup"]).Number("down", -1)
	}
	p.work(0)
	if v.agentEnabled() && !p.agentAnswers(v) {
		if p.version < 804 {
			p.sleep(time.Duration(cmp.Or(max(timeout, 0), 600)) * time.Second)
			p.log("VM %d qmp command 'guest-shutdown' failed - got timeout", v.id)
			dieIf(!force, "VM quit/powerdown failed")
			p.halt(v)
			return
		}
		p.sleep(agentPingTimeout)
		p.log("QEMU Guest Agent is not running - VM %d qmp command 'guest-ping' failed - got timeout", v.id)
	}
	p.askToPowerOff(v)
	if timeout < 0 {
		timeout = 60
	}
	for waited := 0; v.running() && waited < timeout; waited++ {
		p.sleep(time.Second)
	}
	if v.running() {
		dieIf(!force, "VM quit/powerdown failed - got timeout")
		p.log("VM still running - terminating now with SIGTERM")
		p.sleep(time.Second)
		p.exit(v)
	}
	p.applyPending(v)
}

func rebootVM(r *call) any {
	v := r.locate(r.vmid)
	dieIf(v.status() == "paused", "VM is paused - cannot shutdown")
	dieIf(!v.running(), "VM %d not running", v.id)
	return r.forkLocked("qmreboot", v.id, func(p *proc) {
		if !p.locate(v.id).running() {
			return
		}
		v.checkLock()
		v.rebooting = true
		if err := try(func() { p.shutDown(v, r.args.Number("timeout", -1), false) }); err != nil {
			v.rebooting = false
			panic(err)
		}
	})
}

// whileRunning is the task of a call that needs a running VM.
func (r *call) whileRunning(kind string, fn func(p *proc, v *vm)) *task {
	r.rootOnly("skiplock")
	check := func() *vm {
		v := r.locate(r.vmid)
		dieIf(!v.running(), "VM %d not running", v.id)
		return v
	}
	check()
	return r.forkLocked(kind, r.vmid, func(p *proc) {
		p.work(p.timings.Config)
		fn(p, r.unlocked(check()))
	})
}

func resetVM(r *call) any {
	return r.whileRunning("qmreset", func(_ *proc, v *vm) {
		v.process.booted = time.Now()
		v.boots++
	})
}

func suspendVM(r *call) any {
	if !r.args.On("todisk") {
		return r.whileRunning("qmpause", func(_ *proc, v *vm) { v.process.paused = true })
	}
	dieIf(r.ha.manages(r.vmid), "Cannot suspend HA managed VM to disk")
	return r.whileRunning("qmsuspend", func(p *proc, v *vm) {
		v.conf["vmstate"] = p.saveState(v, r.args["statestorage"], fmt.Sprint("suspend-", time.Now().Format(time.DateOnly)))
		v.conf["lock"] = "suspended"
		p.exit(v)
	})
}

func resumeVM(r *call) any {
	if v := r.local(r.vmid); v != nil && v.conf["lock"] == "suspended" {
		return r.forkLocked("qmresume", v.id, func(p *proc) { p.launch(p.load(v.id)) })
	}
	return r.whileRunning("qmresume", func(_ *proc, v *vm) { v.process.paused = false })
}
