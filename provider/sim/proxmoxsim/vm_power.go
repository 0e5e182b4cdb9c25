package proxmoxsim

import (
	"cmp"
	"fmt"
	"regexp"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

const (
	slowRestart = 4600 * time.Millisecond
	// cleanupLoading is how long `qm cleanup` takes to load, before it asks for the VM's lock.
	cleanupLoading = 1200 * time.Millisecond
)

// process is a running QEMU.
type process struct {
	pid int
	// started is when QEMU started, and booted when the guest last began to boot, which a reset changes.
	started, booted time.Time
	paused          bool
	poweringOff     bool
	// network is what cloud-init found at boot, by MAC address. It is nil without a seed.
	network  map[string]cloudinit.Addressing
	commands map[int]command
	// hostname is the one that a container was started with.
	hostname string
}

// powerOps is how a process starts and stops VMs.
type powerOps struct {
	proc    *proc
	cluster *Cluster
}

func (p *proc) power() powerOps { return powerOps{p, p.cluster} }

func (ops powerOps) forkStart(id int, skipLock bool) *task {
	return ops.proc.forkLocked(ops.proc.taskType("start"), id, func(p *proc) {
		v := p.load(id)
		if !skipLock && v.conf["lock"] != "suspended" {
			v.checkLock()
		}
		p.power().launch(v)
	})
}

func startVM(r *call) any {
	r.rootOnly("skiplock")
	if r.cluster.ha.manages(r.vmid) {
		return r.requestStart(r.vmid)
	}
	return r.power().forkStart(r.vmid, r.args.On("skiplock"))
}

func (ops powerOps) launch(v *vm) {
	if v.container {
		ops.proc.containers().start(v)
		return
	}
	dieIf(v.conf.On("template"), "you can't start a vm if it's a template")
	dieIf(v.running(), "VM %d already running", v.id)
	v.rebooting = false
	resuming := v.conf["lock"] == "suspended"
	if !resuming {
		ops.proc.pending().apply(v)
	}
	ops.proc.disks().buildSeed(v, v.conf)
	ops.checkHookScript(v)
	ops.checkMachine(v)
	ops.checkRunnable(v)
	ops.proc.work(ops.cluster.timings.Start)
	if resuming {
		ops.proc.bestEffort(func() {
			ops.proc.volumes().free(ops.cluster.storages.describeOn(ops.proc.node, v.conf["vmstate"]))
		})
		v.conf = v.conf.Without("lock", "vmstate")
	}
	ops.cluster.loadSystem(v)
	ops.cluster.boot(v)
	v.process.network = ops.cluster.guests.seedNetwork(v)
}

// boot gives a guest its process.
func (c *Cluster) boot(v *vm) {
	referee.Boot(v.judged, c.slotsOf(v))
	now := time.Now()
	v.boots++
	if !v.stopped.IsZero() {
		v.downtime += now.Sub(v.stopped)
	}
	v.process = &process{pid: c.nextPID(), started: now, booted: now, commands: map[int]command{}}
}

// checkHookScript fails as the pre-start phase does without its script.
func (ops powerOps) checkHookScript(v *vm) {
	script := v.conf["hookscript"]
	dieIf(script != "" && ops.cluster.storages.lookUp(ops.proc.node, script) == nil,
		"hookscript error for %d on pre-start: script '%s' does not exist", v.id, script)
}

var machineVersion = regexp.MustCompile(`-(\d+)\.(\d+)`)

// checkMachine refuses a machine version that is newer than the node's QEMU.
func (ops powerOps) checkMachine(v *vm) {
	machine, installed := config.ParseAs("machine", v.conf["machine"])["type"], ops.cluster.version.QEMUVersion()
	rank := func(text string) (rank float64) {
		if m := machineVersion.FindStringSubmatch(text); m != nil {
			rank = 100*config.ToFloat(m[1]) + config.ToFloat(m[2])
		}
		return rank
	}
	dieIf(rank(machine) > rank("-"+installed),
		"Installed QEMU version '%s.0' is too old to run machine type '%s', please upgrade node '%s'", installed, machine, ops.proc.node.Name)
}

// checkRunnable fails as QEMU's launch on this node would.
func (ops powerOps) checkRunnable(v *vm) {
	cpus := ops.cluster.stats.sampleOf(v).cpus()
	dieIf(cpus > ops.proc.node.CPUs, "MAX %d vcpus allowed per VM on this node", ops.proc.node.CPUs)
	dieIf(v.conf.Number("vcpus", 0) > cpus, "start failed: QEMU exited with code 1")
	if v.hotplugs("memory") {
		dieIf(!v.conf.On("numa"), "NUMA needs to be enabled for memory hotplug")
		checkPluggable(memorySize(v.conf["memory"]))
	}
	for _, key := range sortedKeys(v.conf) {
		if mapping := config.MappingOf(key, v.conf[key]); mapping != "" {
			dieIf(!ops.cluster.mappings[mapping].on(ops.proc.node), "device mapping '%s' not found for node %s", mapping, ops.proc.node.Name)
			ops.cluster.mappings[mapping].checkPCI(ops.proc.node)
		}
	}
	for _, d := range v.conf.Drives() {
		ops.proc.volumes().existing(d.File())
	}
	checkBridges := func() {
		for _, key := range v.conf.KeysOf("net") {
			ops.proc.node.checkBridge(config.ParseAs("net", v.conf[key]))
		}
	}
	if ops.cluster.version >= 902 {
		checkBridges() // Earlier releases were seen to leave that to QEMU.
	}
	err := try(func() {
		checkBridges()
		dieIf(memorySize(v.conf["memory"]) > ops.proc.node.Memory, "kvm: cannot set up guest memory 'pc.ram': Cannot allocate memory")
	})
	if err != nil {
		ops.proc.log("%s", err)
		die("start failed: QEMU exited with code 1")
	}
}

// exit ends the QEMU process, however that came about.
func (c *Cluster) exit(v *vm) {
	if !v.running() {
		return
	}
	v.process, v.stopped = nil, time.Now()
	c.deactivateVolumes(v)
	c.ha.wake()
	if v.container {
		// This is lxc-pve-poststop-hook, which runs before the container counts as stopped.
		(&proc{cluster: c, node: v.node, user: rootUser, lxc: true, instant: true}).containers().applyPending(v, nil)
		return
	}
	c.daemon(v.node, func(p *proc) { p.power().cleanUp(v) })
}

// cleanUp follows every exit of QEMU. It is no task, and it is what finishes a reboot. On 9.2 it takes
// a VM that was started ahead of it for the old one, and waits for that to exit (cleanup in CLI/qm.pm).
func (ops powerOps) cleanUp(v *vm) {
	slow := ops.cluster.faults[SlowRestart]
	if ops.cluster.version >= 902 {
		ops.proc.sleep(cleanupLoading)
	} else if !slow {
		ops.proc.lockVMFor(v.id, false, time.Minute, func() {})
		ops.proc.sleep(ops.cluster.timings.RestartGap)
	}
	ops.proc.lockVMFor(v.id, false, time.Minute, func() {
		for waited := 0; ops.cluster.version >= 902 && v.running() && waited < 30; waited++ {
			ops.proc.sleep(time.Second)
		}
		if !v.rebooting || v.running() || ops.proc.local(v.id) != v {
			return
		}
		v.rebooting = false
		switch {
		case ops.cluster.ha.manages(v.id):
			ops.proc.requestStart(v.id)
		case slow:
			ops.proc.forkLocked("qmstart", v.id, func(p *proc) {
				p.sleep(slowRestart)
				p.power().launch(p.load(v.id))
			})
		default:
			ops.forkStart(v.id, false)
		}
	})
}

func (ops powerOps) halt(v *vm) {
	ops.proc.work(ops.cluster.timings.Stop)
	ops.cluster.exit(v)
	ops.proc.pending().apply(v)
}

func stopVM(r *call) any {
	r.rootOnly("skiplock", "keepActive")
	if r.cluster.ha.manages(r.vmid) {
		badParamIf(r.args.On("overrule-shutdown"), "overrule-shutdown", "Not applicable for HA resources.")
		return r.requestStop(r.vmid, 0)
	}
	return r.fork("qmstop", r.vmid, func(p *proc) {
		if r.args.On("overrule-shutdown") {
			p.power().overruleShutdowns(r.vmid)
		}
		p.lockVM(r.vmid, func() {
			if v := p.locate(r.vmid); v.running() {
				p.power().halt(r.unlocked(v))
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
	if r.cluster.ha.manages(r.vmid) {
		return r.requestStop(r.vmid, r.args.Number("timeout", 60))
	}
	return r.forkLocked("qmshutdown", r.vmid, func(p *proc) {
		if v := p.locate(r.vmid); v.running() {
			p.power().shutDown(r.unlocked(v), timeout, force)
		}
	})
}

// shutDown asks the guest once, and polls each second. A negative timeout means the default.
func (ops powerOps) shutDown(v *vm, timeout int, force bool) {
	if timeout < 0 {
		timeout = config.ParseAs("startup", v.conf["startup"]).Number("down", -1)
	}
	ops.proc.work(0)
	if v.agentEnabled() && !ops.cluster.guests.agentAnswers(v) {
		if ops.cluster.version < 804 {
			ops.proc.sleep(time.Duration(cmp.Or(max(timeout, 0), 600)) * time.Second)
			ops.proc.log("VM %d qmp command 'guest-shutdown' failed - got timeout", v.id)
			dieIf(!force, "VM quit/powerdown failed")
			ops.halt(v)
			return
		}
		ops.proc.sleep(agentPingTimeout)
		ops.proc.log("QEMU Guest Agent is not running - VM %d qmp command 'guest-ping' failed - got timeout", v.id)
	}
	ops.cluster.guests.askToPowerOff(v)
	if timeout < 0 {
		timeout = 60
	}
	for waited := 0; v.running() && waited < timeout; waited++ {
		ops.proc.sleep(time.Second)
	}
	if v.running() {
		dieIf(!force, "VM quit/powerdown failed - got timeout")
		ops.proc.log("VM still running - terminating now with SIGTERM")
		ops.proc.sleep(time.Second)
		ops.cluster.exit(v)
	}
	ops.proc.pending().apply(v)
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
		if err := try(func() { p.power().shutDown(v, r.args.Number("timeout", -1), false) }); err != nil {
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
		p.work(p.cluster.timings.Config)
		fn(p, r.unlocked(check()))
	})
}

func resetVM(r *call) any {
	return r.whileRunning("qmreset", func(p *proc, v *vm) {
		v.process.booted = time.Now()
		v.process.network = p.cluster.guests.seedNetwork(v)
		v.boots++
	})
}

func suspendVM(r *call) any {
	if !r.args.On("todisk") {
		return r.whileRunning("qmpause", func(_ *proc, v *vm) { v.process.paused = true })
	}
	dieIf(r.cluster.ha.manages(r.vmid), "Cannot suspend HA managed VM to disk")
	return r.whileRunning("qmsuspend", func(p *proc, v *vm) {
		v.conf["vmstate"] = p.disks().saveState(v, r.args["statestorage"], fmt.Sprint("suspend-", time.Now().Format(time.DateOnly)))
		v.conf["lock"] = "suspended"
		p.cluster.exit(v)
	})
}

func resumeVM(r *call) any {
	if v := r.local(r.vmid); v != nil && v.conf["lock"] == "suspended" {
		return r.forkLocked("qmresume", v.id, func(p *proc) { p.power().launch(p.load(v.id)) })
	}
	return r.whileRunning("qmresume", func(_ *proc, v *vm) { v.process.paused = false })
}
