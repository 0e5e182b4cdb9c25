package proxmoxsim

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
)

const macPrefix = "BC:24:11"

type vm struct {
	id        int
	node      *node
	container bool
	conf      settings
	// pending holds values that wait for a restart, and deletes the keys that do, with their force flag.
	pending   settings
	deletes   map[string]bool
	snapshots map[string]settings
	firewall  firewall
	guest     Guest
	process   *process
	// seeded is the configuration from which the cloud-init image was last built.
	seeded settings
	// rebooting asks the cleanup that follows QEMU's exit to start the VM again.
	rebooting    bool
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

func (v *vm) digest() string { return digestOf(v.conf, v.pending, v.deletes, v.snapshots) }

func (v *vm) checkLock() { dieIf(v.conf.has("lock"), "VM is locked (%s)", v.conf["lock"]) }

func (v *vm) checkProtection(action string) {
	dieIf(v.conf.on("protection"), "%s - protection mode enabled", action)
}

func (c *Cluster) checkUnused(id int) {
	if other := c.vms[id]; other != nil {
		die("%s %d already exists on node '%s'", settings{"qemu": "VM", "lxc": "CT"}[other.kind()], id, other.node.Name)
	}
}

// claim takes a VMID on this node.
func (p *proc) claim(id int, conf settings) *vm {
	p.checkUnused(id)
	p.vms[id] = &vm{
		id: id, node: p.node, conf: conf, guest: p.guest,
		pending: settings{}, deletes: map[string]bool{}, snapshots: map[string]settings{},
		judged: p.actor.MakeGuest(id), judgedSnapshots: map[string]*referee.Data{},
	}
	return p.vms[id]
}

// local returns the VM if this node has it. One on another node is as good as missing.
func (p *proc) local(id int) *vm {
	if v := p.vms[id]; v != nil && v.node == p.node && !v.container {
		return v
	}
	return nil
}

// load and locate are the server's two ways to find a VM, which differ in their complaint.
func (p *proc) load(id int) *vm {
	dieIf(p.local(id) == nil, "Configuration file 'nodes/%s/qemu-server/%d.conf' does not exist", p.node.Name, id)
	return p.vms[id]
}

// anyGuest is load for the endpoints that containers have too.
func (r *call) anyGuest() *vm {
	if !strings.Contains(r.route.path, "/lxc/") {
		return r.load(r.vmid)
	}
	v := r.vms[r.vmid]
	dieIf(v == nil || v.node != r.node || !v.container, "Configuration file 'nodes/%s/lxc/%d.conf' does not exist", r.node.Name, r.vmid)
	return v
}

func (p *proc) locate(id int) *vm {
	dieIf(p.local(id) == nil, "unable to find configuration file for VM %d on node '%s'", id, p.node.Name)
	return p.vms[id]
}

// unlocked applies the lock property, unless root has asked to skip it.
func (r *call) unlocked(v *vm) *vm {
	if !r.args.on("skiplock") {
		v.checkLock()
	}
	return v
}

// putOption stores a value as it would read back from the configuration file.
func putOption(s settings, key, value string) {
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

// drive is a parsed drive string.
type drive struct {
	key string
	settings
}

var (
	cloudInitVolume = regexp.MustCompile(`[:/](vm-\d+-)?cloudinit(\.(raw|qcow2|vmdk))?$`)
	newDisk         = regexp.MustCompile(`^([^/:\s]+):(\d+(\.\d+)?)$`)
)

func parseDrive(key, value string) drive {
	if key == "vmstate" {
		return drive{key, settings{"file": value}}
	}
	return drive{key, parseAs(family(key), value)}
}

func (d drive) file() string      { return d.settings["file"] }
func (d drive) isCloudInit() bool { return cloudInitVolume.MatchString(d.file()) }
func (d drive) isCDROM() bool     { return d.settings["media"] == "cdrom" }
func (d drive) isUnused() bool    { return family(d.key) == "unused" }

// isMedium is true of a CD drive that is not the cloud-init drive.
func (d drive) isMedium() bool { return d.isCDROM() && !d.isCloudInit() }

func (d drive) String() string { return printProperties(d.file(), d.settings, "file") }

// onVolume returns the drive with its options kept, on another volume.
func onVolume(d drive, vol *volume) drive {
	moved := drive{d.key, d.without("format", "import-from")}
	moved.settings["file"] = vol.id()
	if !d.isUnused() {
		moved.settings["size"] = vol.size.String()
	}
	return moved
}

// drives lists the attached drives of a configuration, in the server's order.
func (s settings) drives() (found []drive) {
	for _, key := range driveKeys {
		if s.has(key) {
			found = append(found, parseDrive(key, s[key]))
		}
	}
	return found
}

// volumes is drives, followed by the unused disks and the saved state.
func (s settings) volumes() []drive {
	found := s.drives()
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if family(key) == "unused" || key == "vmstate" {
			found = append(found, parseDrive(key, s[key]))
		}
	}
	return found
}

func (s settings) keysOf(families ...string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(key string) bool { return !slices.Contains(families, family(key)) })
}

func (s settings) attaches(volid, exceptKey string) bool {
	return slices.ContainsFunc(s.drives(), func(d drive) bool { return d.file() == volid && d.key != exceptKey })
}

// usesElsewhere reports whether another slot or any snapshot refers to a drive's volume.
func (v *vm) usesElsewhere(d drive) bool {
	for _, snapshot := range v.snapshots {
		if snapshot.attaches(d.file(), "") {
			return true
		}
	}
	return v.conf.attaches(d.file(), d.key)
}

func (v *vm) addUnused(volid string) {
	if slices.ContainsFunc(v.conf.keysOf("unused"), func(key string) bool { return v.conf[key] == volid }) {
		return
	}
	keys := numbered("unused", 256)
	free := slices.IndexFunc(keys, func(key string) bool { return !v.conf.has(key) })
	dieIf(free < 0, "Too many unused volumes - please delete them first.")
	v.conf[keys[free]] = volid
}

// tidy does what every write of the file does: a volume that is attached is no longer unused.
func (v *vm) tidy() {
	for _, key := range v.conf.keysOf("unused") {
		if v.conf.attaches(v.conf[key], "") || v.pending.attaches(v.conf[key], "") {
			delete(v.conf, key)
		}
	}
}

// owned returns the drive's volume if it is named for the VM.
func (p *proc) owned(v *vm, d drive) *volume {
	if vol := p.describeOn(p.node, d.file()); vol != nil && vol.owner == v.id && !d.isMedium() {
		return vol
	}
	return nil
}

// printNIC gives a NIC a new MAC address if it has none.
func printNIC(nic settings) string {
	mac := cmp.Or(nic["macaddr"], macPrefix+":"+strings.ReplaceAll(fmt.Sprintf("% X", randomBytes(3)), " ", ":"))
	return printProperties(nic["model"]+"="+mac, nic, "model", "macaddr")
}

func bootOrder(value string) []string { return splitList(parseAs("boot", value)["order"]) }

func printBootOrder(devices []string) string {
	if len(devices) == 0 {
		return " "
	}
	return "order=" + strings.Join(devices, ";")
}

// uniqueTags drops repeated tags, and applies the case and the order that the tag style asks for.
func uniqueTags(tagStyle, text string) string {
	style := parseAs("tag-style", tagStyle)
	if !style.on("case-sensitive") {
		text = strings.ToLower(text)
	}
	var tags []string
	for _, tag := range splitList(text) {
		if !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	if style["ordering"] != "config" {
		slices.Sort(tags)
	}
	return strings.Join(tags, ";")
}

func vmIndex(*call) any {
	var rows []object
	for name := range strings.FieldsSeq("config cloudinit pending status unlink migrate resize move agent snapshot firewall") {
		rows = append(rows, object{"subdir": name})
	}
	return rows
}

func (c *Cluster) statusOf(v *vm) object {
	s := c.sampleOf(v)
	row := s.fill(object{"vmid": v.id, "cpus": s.cpus()})
	for _, key := range []string{"lock", "tags", "template"} {
		if v.conf.has(key) {
			row[key] = optionValue(key, v.conf[key])
		}
	}
	if v.running() {
		row["pid"] = v.process.pid
	}
	return row
}

func listVMs(r *call) any {
	rows := []object{}
	for _, id := range sortedKeys(r.vms) {
		if v := r.vms[id]; v.node == r.node && strings.HasSuffix(r.route.path, v.kind()) && r.can(vmPath(id), "VM.Audit") {
			rows = append(rows, r.statusOf(v))
		}
	}
	return rows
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

func showStatus(r *call) any {
	v := r.load(r.vmid)
	row := r.statusOf(v)
	row["qmpstatus"], row["ha"] = v.status(), object{"managed": 0}
	if r.ha.manages(v.id) {
		row["ha"] = object{"managed": 1, "state": r.ha.statusOf(v.id)}
	}
	if v.agentEnabled() {
		row["agent"] = 1
	}
	return row
}

func configObject(conf settings, digest string) object {
	row := object{"digest": digest}
	for key, value := range conf {
		row[key] = optionValue(key, value)
	}
	return row
}

// withPending is the configuration as it will be after a restart.
func (v *vm) withPending() settings {
	return v.conf.updated(v.pending).without(sortedKeys(v.deletes)...)
}

func showConfig(r *call) any {
	v := r.load(r.vmid)
	switch {
	case r.args.has("snapshot"):
		badParamIf(r.args.on("current"), "snapshot", "cannot use 'snapshot' parameter with 'current'")
		return configObject(v.snapshot(r.args["snapshot"]), v.digest())
	case r.args.on("current"):
		return configObject(v.conf, v.digest())
	}
	return configObject(v.withPending(), v.digest())
}

func showPending(r *call) any {
	v := r.anyGuest()
	rows := []object{{"key": "digest", "value": v.digest()}}
	for _, key := range sortedKeys(v.conf.updated(v.pending)) {
		row := object{"key": key}
		if v.conf.has(key) {
			row["value"] = optionValue(key, v.conf[key])
		}
		if v.pending.has(key) {
			row["pending"] = optionValue(key, v.pending[key])
		}
		if force, deleted := v.deletes[key]; deleted {
			row["delete"] = 1 + flag(force)
		}
		rows = append(rows, row)
	}
	return rows
}
