package proxmoxsim

import (
	"strconv"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

func (r *call) isRunning() bool { return r.local(r.vmid) != nil && r.local(r.vmid).running() }

func startContainer(r *call) any {
	r.rootOnly("skiplock")
	dieIf(r.isRunning(), "CT %d already running", r.vmid)
	if r.cluster.ha.manages(r.vmid) {
		return r.requestStart(r.vmid)
	}
	return r.power().forkStart(r.vmid, r.args.On("skiplock"))
}

func (ops containerOps) start(v *vm) {
	dieIf(v.conf.On("template"), "you can't start a CT if it's a template")
	dieIf(v.running(), "CT %d already running", v.id)
	ops.applyPending(v, nil)
	ops.proc.power().checkHookScript(v)
	for _, d := range v.conf.Drives() {
		ops.proc.volumes().existing(d.File())
	}
	err := try(func() {
		for _, key := range v.conf.KeysOf("net") {
			ops.proc.node.checkBridge(config.ParseAs("ct-net", v.conf[key]))
		}
		for _, d := range v.conf.Drives() {
			dieIf(d.On("quota") && v.conf.On("unprivileged"), "quotas are not supported by unprivileged containers")
		}
	})
	if err != nil {
		ops.proc.log("%s", err)
		die("startup for container '%d' failed", v.id)
	}
	// It counts as running once its monitor listens (list_active_containers in LXC.pm), which is well before the task ends.
	untilMonitor := ops.cluster.timings.Start / 4
	ops.proc.work(untilMonitor)
	program, _, _ := strings.Cut(v.conf["entrypoint"], " ")
	dieIf(program != "" && program == v.guest.MissingProgram, "unable to get PID for CT %d (not running?)", v.id)
	ops.warnWithoutNesting(v)
	ops.cluster.boot(v)
	v.process.hostname = v.conf["hostname"]
	ops.proc.work(ops.cluster.timings.Start - untilMonitor)
}

func stopContainer(r *call) any {
	r.rootOnly("skiplock")
	dieIf(!r.isRunning(), "CT %d not running", r.vmid)
	if r.cluster.ha.manages(r.vmid) {
		badParamIf(r.args.On("overrule-shutdown"), "overrule-shutdown", "Not applicable for HA resources.")
		return r.requestStop(r.vmid, 0)
	}
	return r.fork("vzstop", r.vmid, func(p *proc) {
		if r.args.On("overrule-shutdown") {
			p.power().overruleShutdowns(r.vmid)
		}
		p.lockVM(r.vmid, func() { p.containers().stop(r.unlocked(p.load(r.vmid)), 0, true) })
	})
}

func shutdownContainer(r *call) any {
	dieIf(!r.isRunning(), "CT %d not running", r.vmid)
	timeout := r.args.Number("timeout", 60)
	if r.cluster.ha.manages(r.vmid) {
		return r.requestStop(r.vmid, timeout)
	}
	return r.containers().forkStop(r.vmid, timeout, r.args.On("forceStop"))
}

// forkStop shuts a container down, or with no timeout kills it.
func (ops containerOps) forkStop(id, timeout int, force bool) *task {
	kind := "vzshutdown"
	if timeout == 0 {
		kind, force = "vzstop", true
	}
	return ops.proc.forkLocked(kind, id, func(p *proc) {
		v := p.load(id)
		v.checkLock()
		if err := try(func() { p.containers().stop(v, timeout, force) }); err != nil && err.Message == "received interrupt" {
			panic(killed{}) // The task goes on waiting for the container, until it is killed.
		} else if err != nil {
			panic(err)
		}
	})
}

// stop signals the container's first process, and waits for so many seconds.
func (ops containerOps) stop(v *vm, timeout int, force bool) {
	if !v.running() {
		return
	}
	ops.proc.work(0)
	if timeout > 0 {
		ops.cluster.guests.askToPowerOff(v)
	}
	patience := timeout
	if !force {
		patience = 2*timeout + 5 // lxc-stop gets 5 s more than the timeout, and then the task waits for as long again.
	}
	for waited := 0; v.running() && waited < 5*patience; waited++ {
		ops.proc.sleep(time.Second / 5)
	}
	if v.running() {
		dieIf(!force, "container did not stop")
		ops.proc.sleep(ops.cluster.timings.Stop)
		ops.cluster.exit(v)
	}
}

// rebootContainer always kills when the time is up, and looks at the lock only before its start.
func rebootContainer(r *call) any {
	dieIf(!r.isRunning(), "VM %d not running", r.vmid)
	return r.forkLocked("vzreboot", r.vmid, func(p *proc) {
		v := p.load(r.vmid)
		p.containers().stop(v, r.args.Number("timeout", 60), true)
		v.checkLock()
		p.containers().start(v)
	})
}

// listInterfaces needs no agent. Its inet and inet6 have only the last address of each family, and ip-addresses came with 8.4.
func listInterfaces(r *call) any {
	if !r.isRunning() {
		return nil
	}
	v := r.load(r.vmid)
	all := append([]Interface{{"lo", "00:00:00:00:00:00", []string{"127.0.0.1/8", "::1/128"}}}, v.guest.Interfaces...)
	for _, key := range v.conf.KeysOf("net") {
		all = append(all, r.cluster.guests.containerNIC(v, config.ParseAs("ct-net", v.conf[key])))
	}
	var rows []object
	for _, nic := range all {
		row, addresses := object{"name": nic.Name, "hwaddr": strings.ToLower(nic.MAC)}, []object{}
		for _, prefix := range prefixes(nic.Addresses...) {
			family := []string{"inet", "inet6"}[flag(prefix.Addr().Is6())]
			row[family] = prefix.String()
			addresses = append(addresses, object{"ip-address": prefix.Addr().String(), "ip-address-type": family, "prefix": strconv.Itoa(prefix.Bits())})
		}
		if r.cluster.version >= 804 {
			row["hardware-address"], row["ip-addresses"] = row["hwaddr"], addresses
		}
		rows = append(rows, row)
	}
	return rows
}

// containerNIC is a NIC as the container's system, or the host for it, has set it up.
func (g *guestSystems) containerNIC(v *vm, nic config.Settings) Interface {
	result := Interface{Name: nic["name"], MAC: strings.ToLower(nic["hwaddr"])}
	isSetUp := nic.On("host-managed") || (v.conf["ostype"] != "unmanaged" && v.guest.Entrypoint == "" && g.upFor(v, 0))
	if !isSetUp || nic.On("link_down") {
		return result
	}
	setup := cloudinit.Addressing{DHCP4: nic["ip"] == "dhcp", DHCP6: nic["ip6"] == "dhcp" || nic["ip6"] == "auto"}
	for _, prefix := range prefixes(nic["ip"], nic["ip6"]) {
		setup.Static = append(setup.Static, prefix.String())
	}
	result.Addresses = g.addresses(v, result.MAC, setup)
	return result
}
