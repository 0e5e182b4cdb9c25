package proxmoxsim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

const agentPingTimeout = 3 * time.Second

// Guest is how the operating system in a VM behaves. Clones inherit it. The zero value boots,
// runs an agent and obeys the power button. It sets up its NICs as cloud-init would, or by DHCP if it has no drive or seed.
type Guest struct {
	NoAgent     bool `yaml:"noAgent"`
	IgnoresACPI bool `yaml:"ignoresAcpi"`
	// RefusesUnplug keeps hold of every disk and NIC.
	RefusesUnplug bool `yaml:"refusesUnplug"`
	// Boot, 6.7s by default and 1.2s for a container, passes before the agent answers. Until then the power button is missed.
	Boot time.Duration `yaml:"boot"`
	// Shutdown is 2.4s by default.
	Shutdown time.Duration `yaml:"shutdown"`
	// DHCP4, 1.3s by default, passes between the boot and the lease. NoDHCP4 withholds it.
	DHCP4   time.Duration `yaml:"dhcp4"`
	NoDHCP4 bool          `yaml:"noDhcp4"`
	// DHCP6 gives every NIC a global IPv6 address that long after the boot. If it is zero, only
	// NICs that cloud-init sets to auto or dhcp get one.
	DHCP6 time.Duration `yaml:"dhcp6"`
	// CloudInit, 5.2s by default, passes between the boot and the end of cloud-init.
	CloudInit time.Duration `yaml:"cloudInit"`
	// CloudInitError makes cloud-init finish with this error.
	CloudInitError string `yaml:"cloudInitError"`
	// CloudInitErrorIf limits that error to boots at which the user data has this text.
	CloudInitErrorIf string `yaml:"cloudInitErrorIf"`
	// NoExec forbids the agent to run commands and read files, as some distributions do.
	NoExec bool `yaml:"noExec"`
	// Unmanaged is a container's system that Proxmox does not know. It gets no password, keys or addresses.
	Unmanaged bool `yaml:"unmanaged"`
	// NoSystemd is a container's system that does not want the feature nesting.
	NoSystemd bool `yaml:"noSystemd"`
	// MissingProgram keeps a container from starting if it is its entrypoint.
	MissingProgram string `yaml:"missingProgram"`
	// Entrypoint and Environment, whose entries are like KEY=value, are those of an OCI image.
	Entrypoint  string   `yaml:"entrypoint"`
	Environment []string `yaml:"environment"`
	// Interfaces are listed before the NICs. One with the MAC of a NIC adds addresses to it.
	Interfaces []Interface `yaml:"interfaces"`
}

// Interface is a network interface inside a guest, such as docker0.
type Interface struct {
	Name string `yaml:"name"`
	MAC  string `yaml:"mac"`
	// Addresses are like 172.17.0.1/16.
	Addresses []string `yaml:"addresses"`
}

func (g Guest) check() {
	refuseNegative(g)
	for _, nic := range g.Interfaces {
		dieIf(len(prefixes(nic.Addresses...)) < len(nic.Addresses), "the addresses of interface %q must be like 172.17.0.1/16", nic.Name)
	}
}

func (v *vm) agentEnabled() bool { return config.ParseAs("agent", v.conf["agent"]).On("enabled") }

// guestSystems plays the operating systems inside the VMs, and the DHCP server that they ask.
type guestSystems struct {
	cluster *Cluster
	// leases holds the number of each MAC address's lease.
	leases map[string]int
}

// upFor reports whether the guest finished booting at least d ago.
func (g *guestSystems) upFor(v *vm, d time.Duration) bool {
	return v.status() == "running" && g.cluster.since(v.process.booted) >= v.bootTime()+d
}

func (v *vm) bootTime() time.Duration {
	if v.container {
		return cmp.Or(v.guest.Boot, 1200*time.Millisecond)
	}
	return cmp.Or(v.guest.Boot, 6700*time.Millisecond)
}

func (g *guestSystems) isReady(v *vm) bool {
	if !g.upFor(v, 0) || v.process.poweringOff {
		return false
	}
	status, _ := g.cloudInitStatus(v)
	return status == "done" || status == "disabled"
}

func (g *guestSystems) agentAnswers(v *vm) bool {
	return v.agentEnabled() && g.upFor(v, 0) && !v.process.poweringOff && !v.guest.NoAgent && !g.cluster.faults[SilentAgent]
}

func (g *guestSystems) askToPowerOff(v *vm) {
	button := g.upFor(v, 0) && !v.guest.IgnoresACPI && v.conf["acpi"] != "0" && !g.cluster.faults[SilentAgent]
	if !button && !g.agentAnswers(v) {
		return
	}
	asked := v.process
	asked.poweringOff = true
	g.cluster.daemon(v.node, func(p *proc) {
		p.sleep(cmp.Or(v.guest.Shutdown, 2400*time.Millisecond))
		if v.process == asked {
			p.cluster.exit(v)
		}
	})
}

// agent checks the privilege, of which release 8 has only one, and pings.
func (r *call) agent(privileges ...string) *vm {
	privileges = append(privileges, "VM.GuestAgent.Unrestricted")
	if r.cluster.version < 900 {
		privileges = []string{"VM.Monitor"}
	}
	r.need(vmPath(r.vmid), privileges...)
	v := r.load(r.vmid)
	dieIf(!v.conf.Has("agent"), "No QEMU guest agent configured")
	dieIf(!v.running(), "VM %d is not running", v.id)
	if !r.cluster.guests.agentAnswers(v) {
		r.sleep(agentPingTimeout)
		dieIf(!r.cluster.guests.agentAnswers(v), "QEMU guest agent is not running")
	}
	return v
}

func agentPing(r *call) any {
	r.agent("VM.GuestAgent.Audit")
	return object{"result": object{}}
}

func agentInterfaces(r *call) any {
	v := r.agent("VM.GuestAgent.Audit")
	all := append([]Interface{{"lo", "00:00:00:00:00:00", []string{"127.0.0.1/8", "::1/128"}}}, v.guest.Interfaces...)
	for i, key := range v.conf.KeysOf("net") {
		nic := r.cluster.guests.guestNIC(v, i, config.ParseAs("net", v.conf[key]))
		if at := slices.IndexFunc(all, func(other Interface) bool { return strings.EqualFold(other.MAC, nic.MAC) }); at >= 0 {
			nic.Addresses = slices.Concat(all[at].Addresses, nic.Addresses)
			all = slices.Delete(all, at, at+1)
		}
		all = append(all, nic)
	}
	var rows []object
	for _, nic := range all {
		row := object{"name": nic.Name, "hardware-address": strings.ToLower(nic.MAC), "statistics": idleStatistics()}
		var addresses []object
		for _, prefix := range prefixes(nic.Addresses...) {
			kind := []string{"ipv4", "ipv6"}[flag(prefix.Addr().Is6())]
			addresses = append(addresses, object{"ip-address": prefix.Addr().String(), "ip-address-type": kind, "prefix": prefix.Bits()})
			row["ip-addresses"] = addresses
		}
		rows = append(rows, row)
	}
	return object{"result": rows}
}

func idleStatistics() object {
	counters := object{}
	for _, counter := range []string{"bytes", "packets", "errs", "dropped"} {
		counters["rx-"+counter], counters["tx-"+counter] = 0, 0
	}
	return counters
}

func prefixes(texts ...string) (parsed []netip.Prefix) {
	for _, text := range texts {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			parsed = append(parsed, prefix)
		}
	}
	return parsed
}

// guestNIC is a NIC as the guest sees it. Leases come from the benchmarking and documentation ranges.
func (g *guestSystems) guestNIC(v *vm, index int, nic config.Settings) Interface {
	mac := strings.ToLower(nic["macaddr"])
	result := Interface{Name: fmt.Sprint("eth", index), MAC: mac}
	setup, configured := v.process.network[mac]
	if !configured && (v.process.network == nil || cloudinit.IsWindows(v.conf)) {
		setup.DHCP4, configured = true, true
	}
	if !nic.On("link_down") && configured {
		result.Addresses = g.addresses(v, mac, setup)
	}
	return result
}

// addresses lists what a NIC that is set up in some way has by now.
func (g *guestSystems) addresses(v *vm, mac string, setup cloudinit.Addressing) []string {
	if g.leases[mac] == 0 {
		g.leases[mac] = 10 + len(g.leases)
	}
	lease := g.leases[mac]
	addresses := slices.Clone(setup.Static)
	if setup.DHCP4 && !v.guest.NoDHCP4 && g.upFor(v, cmp.Or(v.guest.DHCP4, 1300*time.Millisecond)) {
		addresses = append(addresses, fmt.Sprintf("198.18.%d.%d/16", lease/250%250, 1+lease%250))
	}
	if (setup.DHCP6 || v.guest.DHCP6 > 0) && g.upFor(v, cmp.Or(v.guest.DHCP6, 900*time.Millisecond)) {
		addresses = append(addresses, fmt.Sprintf("2001:db8::%x/64", lease))
	}
	return append(addresses, fmt.Sprintf("fe80::be24:11ff:fe00:%x/64", lease))
}

// cloudInitStatus is disabled, running, error or done.
func (g *guestSystems) cloudInitStatus(v *vm) (status string, failures []string) {
	switch {
	case v.process.network == nil:
		return "disabled", []string{}
	case !g.upFor(v, cmp.Or(v.guest.CloudInit, 5200*time.Millisecond)):
		return "running", []string{}
	case v.guest.CloudInitError != "" && strings.Contains(v.cloudInit.UserData, v.guest.CloudInitErrorIf):
		return "error", []string{v.guest.CloudInitError}
	}
	return "done", []string{}
}

// command is a run of "cloud-init status", the only program that a simulated guest has.
type command struct{ wait, json, long bool }

func agentExec(r *call) any {
	v, line := r.agent(), strings.Join(r.params["command"], " ")
	dieIf(v.guest.NoExec, "Agent error: Command guest-exec has been disabled")
	dieIf(!strings.Contains(line, "cloud-init status"),
		"Agent error: Guest agent command failed, error was 'Failed to execute child process “%s” (No such file or directory)'", r.params.Get("command"))
	pid := r.cluster.nextPID()
	v.process.commands[pid] = command{strings.Contains(line, "--wait"), strings.Contains(line, "json"), strings.Contains(line, "--long")}
	return object{"pid": pid}
}

func agentExecStatus(r *call) any {
	v, pid := r.agent(), r.args.Number("pid", 0)
	run, started := v.process.commands[pid]
	dieIf(!started, "Agent error: PID %d does not exist", pid)
	status, failures := r.cluster.guests.cloudInitStatus(v)
	if run.wait && status == "running" {
		return object{"exited": 0}
	}
	// The agent reports an exit only once.
	delete(v.process.commands, pid)
	output := "status: " + status + "\n"
	if run.json {
		output = asJSON(object{"status": status, "extended_status": status, "errors": failures, "recoverable_errors": object{}})
	} else if run.long && len(failures) > 0 {
		output += "errors:\n\t- " + failures[0] + "\n"
	}
	return object{"exited": 1, "exitcode": len(failures), "out-data": output}
}

func agentFileRead(r *call) any {
	v := r.agent("VM.GuestAgent.FileRead")
	dieIf(v.guest.NoExec, "Agent error: Command guest-file-open has been disabled")
	files := config.Settings{"/etc/hostname": v.conf["name"] + "\n"}
	if status, failures := r.cluster.guests.cloudInitStatus(v); status == "done" || status == "error" {
		files["/run/cloud-init/result.json"] = asJSON(object{"v1": object{"datasource": "DataSourceNoCloud [seed=/dev/sr0]", "errors": failures}})
		files["/var/lib/cloud/data/result.json"] = files["/run/cloud-init/result.json"]
		files["/var/lib/cloud/instance/boot-finished"] = "finished\n"
	}
	if v.process.network != nil {
		files["/var/lib/cloud/data/instance-id"] = v.cloudInit.ID + "\n"
	}
	for name := range files {
		dieIf(strings.HasPrefix(name, strings.TrimSuffix(r.args["file"], "/")+"/"), "Agent error: failed to read file: Is a directory")
	}
	dieIf(!files.Has(r.args["file"]), "Agent error: failed to open file '%s' (mode: 'r'): No such file or directory", r.args["file"])
	return object{"content": files[r.args["file"]], "bytes-read": len(files[r.args["file"]])}
}

func asJSON(value any) string {
	text, _ := json.MarshalIndent(value, "", " ")
	return string(text) + "\n"
}
