package proxmoxsim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/identity"
)

const macPrefix = "BC:24:11"

type vm struct {
	id        int
	node      *node
	container bool
	conf      config.Settings
	// pending holds values that wait for a restart, and deletes the keys that do, with their force flag.
	pending   config.Settings
	deletes   map[string]bool
	snapshots map[string]config.Settings
	firewall  firewall
	guest     Guest
	// system is where guest and cloudInit are kept while the VM boots from another disk.
	system  *system
	process *process
	// seeded is the configuration from which the cloud-init image was last built.
	seeded config.Settings
	// cloudInit is what the guest has on its disk from earlier boots.
	cloudInit cloudinit.Instance
	// login is what a container's create has set up for root.
	login Login
	// rebooting asks the cleanup that follows QEMU's exit to start the VM again.
	rebooting bool
	// prelaunch is set while the backup of a stopped VM has a QEMU of its own.
	prelaunch    bool
	destroyTried bool
	boots        int
	downtime     time.Duration
	stopped      time.Time
	// judged is the guest, and judgedSnapshots its snapshots, as a referee knows them.
	judged          *referee.Guest
	judgedSnapshots map[string]*referee.Data
}

func (v *vm) running() bool { return v.process != nil }

func (v *vm) kind() string {
	if v.container {
		return "lxc"
	}
	return "qemu"
}

func (v *vm) digest() string { return config.DigestOf(v.conf, v.pending, v.deletes, v.snapshots) }

// noun is what the server's messages call the guest.
func (v *vm) noun() string { return config.Settings{"qemu": "VM", "lxc": "CT"}[v.kind()] }

func (v *vm) checkLock() { dieIf(v.conf.Has("lock"), "%s is locked (%s)", v.noun(), v.conf["lock"]) }

func (v *vm) checkProtection(action string) {
	dieIf(v.conf.On("protection"), "%s - protection mode enabled", action)
}

func (c *Cluster) checkUnused(id int) {
	if other := c.vms[id]; other != nil {
		die("%s %d already exists on node '%s'", other.noun(), id, other.node.Name)
	}
}

// claim takes a VMID on this node.
func (p *proc) claim(id int, conf config.Settings) *vm {
	p.cluster.checkUnused(id)
	p.cluster.vms[id] = &vm{
		id: id, node: p.node, container: p.lxc, conf: conf, guest: p.cluster.guest, system: &system{guest: p.cluster.guest},
		pending: config.Settings{}, deletes: map[string]bool{}, snapshots: map[string]config.Settings{},
		judged: p.actor.MakeGuest(id), judgedSnapshots: map[string]*referee.Data{},
	}
	return p.cluster.vms[id]
}

// local returns the VM if this node has it. One on another node counts as missing.
func (p *proc) local(id int) *vm {
	if v := p.cluster.vms[id]; v != nil && v.node == p.node && v.container == p.lxc {
		return v
	}
	return nil
}

// load and locate are the server's two ways to find a VM, which differ in their complaint.
func (p *proc) load(id int) *vm {
	folder := "qemu-server"
	if p.lxc {
		folder = "lxc"
	}
	dieIf(p.local(id) == nil, "Configuration file 'nodes/%s/%s/%d.conf' does not exist", p.node.Name, folder, id)
	return p.cluster.vms[id]
}

func (p *proc) locate(id int) *vm {
	dieIf(p.local(id) == nil, "unable to find configuration file for VM %d on node '%s'", id, p.node.Name)
	return p.cluster.vms[id]
}

// unlocked applies the lock property, unless root has asked to skip it.
func (r *call) unlocked(v *vm) *vm {
	if !r.args.On("skiplock") {
		v.checkLock()
	}
	return v
}

// putOption stores a value as it would read back from the configuration file.
func putOption(s config.Settings, key, value string) {
	trimmed := strings.TrimSpace(value)
	switch {
	case key == "description" && (trimmed == "" || value == "0"): // Perl takes 0 for no text.
		delete(s, key)
	case key == "description":
		s[key] = strings.TrimRightFunc(value, unicode.IsSpace)
	default:
		dieIf(strings.ContainsAny(value, "\r\n"), "unable to parse value of '%s' - property contains a line feed", key)
		s[key] = cmp.Or(trimmed, " ")
	}
}

// put is putOption for the process's kind of guest. A container's notes read back with one line end.
func (p *proc) put(s config.Settings, key, value string) {
	if text := strings.TrimRight(value, "\n"); p.lxc && key == "description" && text != "" && value != "0" {
		s[key] = text + "\n"
		return
	}
	putOption(s, key, value)
}

// onVolume returns the drive with its options kept, on another volume.
func onVolume(d config.Drive, vol *volume) config.Drive {
	moved := config.Drive{Key: d.Key, Settings: d.Without("format", "import-from")}
	moved.Settings["file"] = vol.id()
	if !d.IsUnused() {
		moved.Settings["size"] = vol.sizeOption()
	}
	return moved
}

// usesElsewhere reports whether another slot or any snapshot refers to a drive's volume.
func (v *vm) usesElsewhere(d config.Drive) bool {
	for _, snapshot := range v.snapshots {
		if snapshot.Attaches(d.File(), "") {
			return true
		}
	}
	return v.conf.Attaches(d.File(), d.Key)
}

func (v *vm) addUnused(volid string) {
	if slices.ContainsFunc(v.conf.KeysOf("unused"), func(key string) bool { return v.conf[key] == volid }) {
		return
	}
	keys := config.Numbered("unused", 256)
	free := slices.IndexFunc(keys, func(key string) bool { return !v.conf.Has(key) })
	dieIf(free < 0, "Too many unused volumes - please delete them first.")
	v.conf[keys[free]] = volid
}

// tidy does what every write of the file does: a volume that is attached is no longer unused.
func (v *vm) tidy() {
	for _, key := range v.conf.KeysOf("unused") {
		if v.conf.Attaches(v.conf[key], "") || (!v.container && v.pending.Attaches(v.conf[key], "")) {
			delete(v.conf, key)
		}
	}
}

// printNIC gives a NIC a new MAC address if it has none.
func printNIC(nic config.Settings) string {
	return config.PrintProperties(nic["model"]+"="+cmp.Or(nic["macaddr"], randomMAC()), nic, "model", "macaddr")
}

func randomMAC() string {
	return macPrefix + ":" + strings.ReplaceAll(fmt.Sprintf("% X", identity.RandomBytes(3)), " ", ":")
}

func (v *vm) status() string {
	switch {
	case !v.running():
		return "stopped"
	case v.process.paused:
		return "paused"
	}
	return "running"
}

// withPending is the configuration as it will be after a restart.
func (v *vm) withPending() config.Settings {
	return v.conf.Updated(v.pending).Without(sortedKeys(v.deletes)...)
}

func memorySize(value string) Size {
	return Size(config.ParseAs("memory", value).Number("current", 512)) * MiB
}

func (v *vm) drive(key string) config.Drive {
	dieIf(!v.conf.Has(key), "disk '%s' does not exist", key)
	return config.ParseDrive(key, v.conf[key])
}

func (v *vm) snapshot(name string) config.Settings {
	dieIf(v.snapshots[name] == nil, "snapshot '%s' does not exist", name)
	return v.snapshots[name]
}

// devices sorts a VM's host devices into raw ones and mappings by key.
func (v *vm) devices() (raw []string, mapped config.Settings) {
	raw, mapped = []string{}, config.Settings{}
	for _, key := range sortedKeys(v.conf) {
		if mapping := config.MappingOf(key, v.conf[key]); mapping != "" {
			mapped[key] = mapping
		} else if config.IsRawDevice(key, v.conf[key]) || key == "ivshmem" {
			raw = append(raw, key)
		}
	}
	return raw, mapped
}

func vmIndex(*call) any {
	var rows []object
	for name := range strings.FieldsSeq("config cloudinit pending status unlink migrate resize move agent snapshot firewall") {
		rows = append(rows, object{"subdir": name})
	}
	return rows
}

func listVMs(r *call) any {
	rows := []object{}
	for _, id := range sortedKeys(r.cluster.vms) {
		if v := r.cluster.vms[id]; v.node == r.node && strings.HasSuffix(r.route.path, v.kind()) && r.can(vmPath(id), "VM.Audit") {
			rows = append(rows, r.cluster.stats.statusRow(v))
		}
	}
	return rows
}

func showStatus(r *call) any {
	v := r.load(r.vmid)
	row := r.cluster.stats.statusRow(v)
	row["qmpstatus"], row["ha"] = v.status(), object{"managed": 0}
	if v.prelaunch {
		row["status"], row["qmpstatus"] = "running", "prelaunch"
	}
	if r.cluster.ha.manages(v.id) {
		row["ha"] = object{"managed": 1, "state": r.cluster.ha.statusOf(v.id)}
	}
	if v.container {
		delete(row, "qmpstatus")
		return row
	}
	if v.running() {
		row["running-machine"], row["running-qemu"] = r.cluster.runningMachine(v), r.cluster.version.QEMUVersion()+".0"
	}
	if v.agentEnabled() {
		row["agent"] = 1
	}
	return row
}

func (r *call) optionValue(key, value string) any {
	if r.lxc {
		return config.ContainerValue(key, value)
	}
	return config.OptionValue(key, value)
}

// hiddenKeys lists what the caller may not see of a guest's configuration.
func (r *call) hiddenKeys() []string {
	if r.lxc && !r.can(vmPath(r.vmid), "VM.Config.Options") {
		return []string{"env"}
	}
	return nil
}

func (r *call) configObject(conf config.Settings, digest string) object {
	row := object{"digest": digest}
	for key, value := range conf.Without(r.hiddenKeys()...) {
		row[key] = r.optionValue(key, value)
	}
	return row
}

func showConfig(r *call) any {
	v := r.load(r.vmid)
	switch {
	case r.args.Has("snapshot"):
		badParamIf(r.args.On("current"), "snapshot", "cannot use 'snapshot' parameter with 'current'")
		return r.configObject(v.snapshot(r.args["snapshot"]), v.digest())
	case r.args.On("current"):
		return r.configObject(v.conf, v.digest())
	}
	return r.configObject(v.withPending(), v.digest())
}

func showPending(r *call) any {
	v := r.load(r.vmid)
	rows := []object{{"key": "digest", "value": v.digest()}}
	for _, key := range sortedKeys(v.conf.Updated(v.pending).Without(append(r.hiddenKeys(), "lxc")...)) {
		row := object{"key": key}
		if v.conf.Has(key) {
			row["value"] = r.optionValue(key, v.conf[key])
		}
		if v.pending.Has(key) {
			row["pending"] = r.optionValue(key, v.pending[key])
		}
		if force, deleted := v.deletes[key]; deleted {
			row["delete"] = 1 + flag(force)
		}
		rows = append(rows, row)
	}
	return rows
}
