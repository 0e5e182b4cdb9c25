package proxmoxsim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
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
	for _, d := range v.allVolumes() {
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
	raw, mapped := v.devices()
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
	for _, d := range v.allVolumes() {
		if vol := r.cluster.storages.describeOn(r.node, d.File()); vol != nil && !vol.store.Shared {
			disks = append(disks, object{
				"volid": d.File(), "drivename": d.Key, "size": parseSize(d.Settings["size"]), "shared": 0,
				"cdrom": flag(d.IsCDROM()), "is_unused": flag(d.IsUnused()),
			})
		}
	}
	result := object{
		"running": flag(v.running()), "local_disks": disks, "local_resources": raw,
		"mapped-resources": append([]string{}, sortedKeys(mapped)...),
	}
	// Older servers work out the possible targets only for a stopped VM.
	if !v.running() || r.cluster.version >= 804 {
		result["allowed_nodes"], result["not_allowed_nodes"] = allowed, refused
	}
	return result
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
			v.conf["lock"], sending = "migrate", v.running()
			err := try(func() { p.migration().run(v, target, args, made) })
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
	raw, mapped := v.devices()
	dieIf(len(raw) > 0 && (v.running() || !args.On("force")), "can't migrate VM which uses local devices: %s", strings.Join(raw, ", "))
	_, missing := ops.cluster.missingOn(v, target)
	dieIf(missing != nil, "can't migrate to '%s': missing mapped devices %s", target.Name, strings.Join(missing, ", "))
	dieIf(len(mapped) > 0 && v.running(), "can't live migrate running VM which uses following mapped devices: %s", strings.Join(sortedKeys(mapped), ", "))
	dieIf(v.running() && strings.Contains(v.conf["vga"], "clipboard=vnc"), "VMs with 'clipboard' set to 'vnc' are not live migratable!")
	blocked := false
	for _, d := range v.allVolumes() {
		if cause := ops.obstacle(v, d, args); cause != "" {
			ops.note("can't migrate local disk '%s': %s", d.File(), cause)
			blocked = true
		}
	}
	dieIf(blocked, "Problem found while scanning volumes - can't migrate VM - check log")
	for _, d := range v.allVolumes() {
		if vol := ops.cluster.storages.describeOn(ops.proc.node, d.File()); vol != nil && !vol.store.Shared && vol.actual().base != nil {
			die("Problem found while scanning volumes - can't migrate '%s' as it's a clone of '%s'", d.File(), vol.actual().base.name)
		}
	}
}

// obstacle says why a volume cannot be migrated. It is empty if it can.
func (ops migrationOps) obstacle(v *vm, d config.Drive, args config.Settings) string {
	vol := ops.cluster.storages.describeOn(ops.proc.node, d.File())
	switch {
	case d.File() == "none" || (vol == nil && d.On("shared")) || (vol != nil && vol.store.Shared):
		return ""
	case vol == nil:
		return "local file/device"
	case d.IsMedium():
		return "local cdrom image"
	case vol.owner != v.id:
		return fmt.Sprintf("owned by other VM (owner = VM %d)", vol.owner)
	case vol.actual() == nil:
		return "volume does not exist"
	case vol.actual().hasLinkedClones():
		return "referenced by linked clone(s)"
	case v.inSnapshot(d.File()) && v.running():
		return "online storage migration not possible if non-replicated snapshot exists"
	case v.inSnapshot(d.File()) && !vol.store.traits.MigratesSnapshots && vol.format != "qcow2":
		return "non-migratable snapshot exists"
	case v.running() && !d.IsUnused() && !d.IsCloudInit() && !args.On("with-local-disks"):
		return "can't live migrate attached local disks without with-local-disks option"
	}
	return ""
}

func (ops migrationOps) run(v *vm, target *node, args config.Settings, made *[]*volume) {
	ops.note("starting migration of VM %d to node '%s' (%s)", v.id, target.Name, target.address)
	var sources []*volume
	copies := map[string]*volume{}
	for _, d := range v.allVolumes() {
		named := ops.cluster.storages.describeOn(ops.proc.node, d.File())
		if named != nil && named.store.Shared {
			ops.cluster.storages.storeOn(target, named.store.Name)
		} else if named != nil {
			sources = append(sources, ops.proc.volumes().existing(d.File()))
			copies[d.File()] = ops.copyVolume(v, d, ops.cluster.storages.storeOn(target, targetStorage(args["targetstorage"], named.store.Name)), args, made)
		}
	}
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
	for file, vol := range copies {
		if source := ops.cluster.storages.lookUp(ops.proc.node, file); source != nil {
			ops.proc.actor.Alter(ops.proc.describeToReferee(source), v.judged)
			source.judged, vol.judged = referee.Carry(source.judged)
		}
	}
	for _, conf := range append([]config.Settings{v.conf, v.pending}, sortedValues(v.snapshots)...) {
		for _, d := range conf.Volumes() {
			if vol := copies[d.File()]; vol != nil {
				d.Settings["file"] = vol.id()
				conf[d.Key] = d.String()
			}
		}
	}
	v.node, *made = target, nil
	if v.running() {
		v.process.pid = ops.cluster.nextPID()
	}
	for _, vol := range sources {
		ops.proc.bestEffort(func() { ops.proc.volumes().free(vol) })
	}
	// The VM shows on its new node, still locked, a moment before the task ends.
	ops.proc.bestEffort(func() { ops.proc.sleep(ops.cluster.timings.Migrate / 4) })
}

func (ops migrationOps) copyVolume(v *vm, d config.Drive, to *store, args config.Settings, made *[]*volume) *volume {
	source := ops.proc.volumes().existing(d.File())
	ops.note("found local disk '%s' (attached)", d.File())
	live := v.running() && config.IsDrive(d.Key) && !d.IsCloudInit() && d.Key != "tpmstate0"
	format, name := to.formatFor(source.format), ""
	dieIf(!live && !d.IsCloudInit() && format != source.format,
		"storage migration for '%s' to storage '%s' failed - cannot migrate from storage type '%s' to '%s'", d.File(), to.Name, source.store.Type, to.Type)
	if d.IsCloudInit() {
		name = to.imageName(v.id, "cloudinit", format)
	} else if !live && source.store.traits.Files == to.traits.Files && to.volumes[source.name] == nil {
		name = source.name
	}
	vol := ops.proc.volumes().allocate(to, v.id, name, format, source.size)
	*made = append(*made, vol)
	vol.snapshots = source.snapshots
	if live {
		ops.proc.volumes().mirror(d.Key, source, vol, args.Number("bwlimit", 0))
	} else {
		ops.proc.volumes().copyOffline(source, vol, args.Number("bwlimit", 0))
	}
	return vol
}
