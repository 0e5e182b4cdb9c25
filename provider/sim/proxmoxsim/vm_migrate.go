package proxmoxsim

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// migrationOps is how a process moves a VM to another node.
type migrationOps struct {
	proc    *proc
	cluster *Cluster
}

func (p *proc) migration() migrationOps { return migrationOps{p, p.cluster} }

// missingOn lists what a node lacks of a VM's storages and mapped devices.
func (c *Cluster) missingOn(v *vm, n *node) (storages, devices []string) {
	for _, d := range v.conf.Drives() {
		if vol := c.storages.describeOn(v.node, d.File()); vol != nil && vol.store.stores[n.Name] == nil && !slices.Contains(storages, vol.store.Name) {
			storages = append(storages, vol.store.Name)
		}
	}
	_, mapped := v.devices()
	for _, key := range sortedKeys(mapped) {
		if !c.mappings[mapped[key]].on(n) {
			devices = append(devices, key)
		}
	}
	return storages, devices
}

func migrationPreconditions(r *call) any {
	v := r.load(r.vmid)
	v.checkLock()
	_, mapped := v.devices()
	allowed, refused, disks := []string{}, object{}, []object{}
	for _, n := range r.cluster.nodes {
		reasons := object{}
		storages, devices := r.cluster.missingOn(v, n)
		if storages != nil {
			reasons["unavailable_storages"] = storages
		}
		if devices != nil {
			reasons["unavailable-resources"] = devices
		}
		if n != v.node {
			refused[n.Name] = reasons
			if len(reasons) == 0 {
				allowed = append(allowed, n.Name)
			}
		}
	}
	for _, use := range v.volumeUses() {
		if r.cluster.isLocal(v, use.Drive) {
			disks = append(disks, use.row())
		}
	}
	result := object{
		"running": flag(v.running()), "local_disks": disks, "local_resources": r.cluster.localResources(v),
		"mapped-resources": append([]string{}, sortedKeys(mapped)...),
	}
	if r.cluster.version >= 804 {
		result["mapped-resource-info"] = r.cluster.mappingInfo(mapped)
	}
	if r.cluster.version >= 900 {
		result["has-dbus-vmstate"] = 1
	}
	// Older servers work out the possible targets only for a stopped VM.
	if !v.running() || r.cluster.version >= 804 {
		result["allowed_nodes"], result["not_allowed_nodes"] = allowed, refused
	}
	return result
}

// localResources lists the raw devices, and also mapped ones that need not keep a stopped VM from
// moving (check_local_resources in QemuMigrate/Helpers.pm).
func (c *Cluster) localResources(v *vm) []string {
	found, mapped := v.devices()
	for _, key := range sortedKeys(mapped) {
		if config.Family(key) != "hostpci" || (v.running() && !c.migratesLive(mapped[key])) {
			found = append(found, key)
		}
	}
	if c.clipboardBlocks(v) {
		found = append(found, "clipboard=vnc")
	}
	return found
}

func (c *Cluster) migratesLive(mappingPath string) bool {
	m := c.mappings[mappingPath]
	return m != nil && m.conf.On("live-migration-capable") && c.version >= 804
}

func (c *Cluster) mappingInfo(mapped config.Settings) object {
	all := object{}
	for key, mappingPath := range mapped {
		info := object{"name": path.Base(mappingPath)}
		if c.migratesLive(mappingPath) {
			info["live-migration"] = 1
		}
		all[key] = info
	}
	return all
}

func (c *Cluster) clipboardBlocks(v *vm) bool {
	return v.running() && strings.Contains(v.conf["vga"], "clipboard=vnc") && c.machineVersion(v) < 1001
}

func (c *Cluster) checkReplicationTarget(v *vm, target *node, args config.Settings) {
	dieIf(v.running() && len(c.jobsOf(v.id)) > 0 && c.jobTo(v.id, target) == nil && !args.On("force"),
		"Cannot live-migrate replicated VM to node '%s' - not a replication target. Use 'force' to override.", target.Name)
}

// targetStorage applies the targetstorage parameter: one storage, 1, or source:target pairs.
func targetStorage(mapping, source string) string {
	target := source
	for _, entry := range config.SplitList(mapping) {
		if from, to, isPair := strings.Cut(entry, ":"); isPair && from == source {
			return to
		} else if !isPair && entry != "1" {
			target = entry
		}
	}
	return target
}

func migrateVM(r *call) any {
	badParamIf(r.args["target"] == r.node.Name, "target", "target is local node.")
	target := r.cluster.nodes.get(r.args["target"])
	r.rootOnly("force", "migration_type", "migration_network")
	v := r.load(r.vmid)
	v.checkLock()
	dieIf(v.running() && !r.args.On("online"), "can't migrate running VM without --online")
	r.cluster.checkReplicationTarget(v, target, r.args)
	if mapping := cmp.Or(r.args["targetstorage"], "1"); mapping == "1" {
		for _, d := range v.conf.Drives() {
			r.cluster.storages.describeOn(target, d.File())
		}
	} else {
		r.need(vmPath(v.id), "VM.Config.Disk")
		for _, entry := range config.SplitList(mapping) {
			st := r.cluster.storages.storeOn(target, entry[strings.Index(entry, ":")+1:])
			r.need(st.aclPath(), "Datastore.AllocateSpace")
			dieIf(!st.holds("images"), "storage '%s' does not support vm images", st.Name)
		}
	}
	if r.cluster.ha.manages(v.id) {
		return r.fork("hamigrate", v.id, func(p *proc) {
			p.log("Requesting HA migration for VM %d to node %s", v.id, target.Name)
			p.haCommand(v.id, fmt.Sprintf("migrate vm:%d %s", v.id, target.Name)).moveAsked = target
		})
	}
	return r.migration().fork(v.id, target, r.args)
}

// fork leaves the cause of a failure to the log. Its exit status is "migration aborted", or
// "migration problems" once a running VM is being sent, although that one too stays where it was.
func (ops migrationOps) fork(id int, target *node, args config.Settings) *task {
	return ops.proc.forkLocked("qmigrate", id, func(p *proc) {
		p.onInterrupt = "interrupted by signal"
		sending := false
		err := p.volumes().allOrNothing(func(made *[]*volume) {
			v := p.load(id)
			v.checkLock()
			p.migration().check(v, target, args)
			passages := p.migration().scan(v, target, args)
			v.conf["lock"] = "migrate"
			err := try(func() {
				p.migration().note("starting migration of VM %d to node '%s' (%s)", v.id, target.Name, target.address)
				p.migration().sendOffline(v, target, passages, args.Number("bwlimit", 0), made)
				sending = v.running()
				p.migration().sendOnline(passages, args.Number("bwlimit", 0), made)
				p.migration().handOver(v, target, passages, made)
			})
			delete(v.conf, "lock")
			if err != nil {
				panic(err)
			}
		})
		if err != nil && sending {
			p.migration().note("ERROR: online migrate failure - %s", err)
			p.migration().note("ERROR: migration finished with problems (duration 00:00:00)")
			die("migration problems")
		} else if err != nil {
			p.migration().note("ERROR: migration aborted (duration 00:00:00): %s", err)
			die("migration aborted")
		}
		p.migration().note("migration finished successfully")
	})
}

func (ops migrationOps) note(format string, args ...any) {
	ops.proc.log("%s %s", time.Now().Format(time.DateTime), fmt.Sprintf(format, args...))
}

func (ops migrationOps) check(v *vm, target *node, args config.Settings) {
	dieIf(target.down, "Can't connect to destination address using public key")
	ops.cluster.checkReplicationTarget(v, target, args)
	raw, mapped := v.devices()
	dieIf(len(raw) > 0 && (v.running() || !args.On("force")), "can't migrate VM which uses local devices: %s", strings.Join(raw, ", "))
	_, missing := ops.cluster.missingOn(v, target)
	dieIf(missing != nil, "can't migrate to '%s': missing mapped devices %s", target.Name, strings.Join(missing, ", "))
	var stuck []string
	for _, key := range sortedKeys(mapped) {
		if !ops.cluster.migratesLive(mapped[key]) {
			stuck = append(stuck, key+":"+path.Base(mapped[key]))
		}
	}
	dieIf(len(stuck) > 0 && v.running(), "can't live migrate running VM which uses following mapped devices: %s", strings.Join(stuck, ", "))
	if ops.cluster.clipboardBlocks(v) {
		dieIf(ops.cluster.version < 901, "VMs with 'clipboard' set to 'vnc' are not live migratable!")
		die("VMs with 'clipboard' set to 'vnc' are not live migratable with QEMU/machine versions older than 10.1!")
	}
}

// handOver sends the memory, moves the VM and frees what it has left behind, but for replicas.
func (ops migrationOps) handOver(v *vm, target *node, passages []*passage, made *[]*volume) {
	if v.running() {
		for _, key := range v.conf.KeysOf("net") {
			target.checkBridge(config.ParseAs("net", v.conf[key]))
		}
		memory := memorySize(v.conf["memory"])
		ops.proc.volumes().transfer(memory/2, ops.cluster.timings.CopyRate, 0, func(done Size, _ time.Duration) {
			ops.note("migration active, transferred %s of %s VM-state", (2 * done).rounded(), memory.rounded())
		})
	}
	ops.proc.work(ops.cluster.timings.Migrate)
	dieIf(target.down, "Can't connect to destination address using public key")
	ops.switchOver(v, passages)
	v.node, *made = target, nil
	ops.cluster.redirectJobs(v)
	if v.running() {
		v.process.pid = ops.cluster.nextPID()
	}
	for _, way := range passages {
		if !way.replicated {
			ops.proc.bestEffort(func() { ops.proc.volumes().free(way.source) })
		}
	}
	// The VM shows on its new node, still locked, a moment before the task ends.
	ops.proc.bestEffort(func() { ops.proc.sleep(ops.cluster.timings.Migrate / 4) })
}
