package proxmoxsim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/identity"
)

// disksOf lists the volumes behind a configuration's disks, with nil for a host device.
func (ops diskOps) disksOf(conf config.Settings) (disks []*volume) {
	for _, d := range conf.Drives() {
		if !d.IsCDROM() {
			disks = append(disks, ops.proc.volumes().existing(d.File()))
		}
	}
	return disks
}

func (ops diskOps) hasFeature(conf config.Settings, feature string) bool {
	ofSnapshot := conf.Has("snaptime")
	return !slices.ContainsFunc(ops.disksOf(conf), func(vol *volume) bool {
		return vol == nil || (feature == "snapshot" && !vol.canSnapshot()) ||
			(feature == "clone" && !vol.canLink(ofSnapshot)) || (feature == "copy" && !vol.canCopy(ofSnapshot))
	})
}

func showFeature(r *call) any {
	v := r.load(r.vmid)
	conf, nodes := v.conf, r.cluster.nodes.names()
	if r.args.Has("snapname") {
		conf = v.snapshot(r.args["snapname"])
	}
	if slices.ContainsFunc(r.disks().disksOf(conf), func(vol *volume) bool { return vol == nil || !vol.store.Shared }) {
		nodes = []string{r.node.Name}
	}
	if r.lxc {
		return object{"hasFeature": flag(r.disks().hasFeature(conf, r.args["feature"]))}
	}
	return object{"hasFeature": flag(r.disks().hasFeature(conf, r.args["feature"])), "nodes": nodes}
}

func listSnapshots(r *call) any {
	v := r.load(r.vmid)
	rows := []object{}
	add := func(conf config.Settings, row object) {
		if conf.Has("parent") {
			row["parent"] = conf["parent"]
		}
		rows = append(rows, row)
	}
	for _, name := range sortedKeys(v.snapshots) {
		s := v.snapshots[name]
		add(s, object{"name": name, "snaptime": s.Number("snaptime", 0), "vmstate": flag(s.Has("vmstate")), "description": s["description"]})
	}
	add(v.conf, object{"name": "current", "description": "You are here!", "running": flag(v.running()), "digest": v.digest()})
	return rows
}

func showSnapshot(r *call) any {
	v := r.load(r.vmid)
	return r.configObject(v.snapshot(r.args["snapname"]), v.digest())
}

func updateSnapshot(r *call) any {
	r.lockVM(r.vmid, func() {
		if s := r.unlocked(r.load(r.vmid)).snapshot(r.args["snapname"]); r.args.Has("description") {
			r.put(s, "description", r.args["description"])
		}
	})
	return nil
}

// saveState writes a running VM's memory to a volume.
func (ops diskOps) saveState(v *vm, storageID, name string) string {
	fallback := "local"
	if disks := ops.disksOf(v.conf); len(disks) > 0 && disks[0] != nil {
		fallback = disks[0].store.Name
	}
	st, memory := ops.cluster.storages.storeOn(ops.proc.node, cmp.Or(storageID, v.conf["vmstatestorage"], fallback)), memorySize(v.conf["memory"])
	vol := ops.proc.volumes().allocate(st, v.id, st.imageName(v.id, "state-"+name, "raw"), "raw", 2*memory+500*MiB)
	ops.proc.sleep(time.Duration(float64(memory/2) / float64(ops.cluster.timings.CopyRate) * float64(time.Second)))
	return vol.id()
}

// forkSnapshotTask takes the flock only to set the lock property. A failure of the work leaves
// that set, unless the work clears it.
func (r *call) forkSnapshotTask(action, lock string, check func(p *proc, v *vm), work func(p *proc, v *vm)) *task {
	return r.fork(r.taskType(action), r.vmid, func(p *proc) {
		var v *vm
		p.lockVM(r.vmid, func() {
			v = p.load(r.vmid)
			v.checkLock()
			check(p, v)
			v.conf["lock"] = lock
		})
		work(p, v)
		delete(v.conf, "lock")
	})
}

func createSnapshot(r *call) any {
	name := r.args["snapname"]
	dieIf(name == "current" || name == "pending" || (r.lxc && name == "vzdump"), "unable to use snapshot name '%s' (reserved name)", name)
	return r.forkSnapshotTask("snapshot", "snapshot", func(p *proc, v *vm) {
		dieIf(v.conf.On("template"), "you can't take a snapshot if it's a template")
		dieIf(v.snapshots[name] != nil, "snapshot name '%s' already used", name)
		dieIf(!p.disks().hasFeature(v.conf, "snapshot"), "snapshot feature is not available")
	}, func(p *proc, v *vm) {
		s := v.conf.Without(append(v.conf.KeysOf("unused"), "lock")...)
		r.put(s, "description", r.args["description"])
		s["snaptime"] = fmt.Sprint(time.Now().Unix())
		err := try(func() {
			p.work(p.cluster.timings.Snapshot)
			if r.args.On("vmstate") && v.running() {
				s["vmstate"] = p.disks().saveState(v, "", name)
			}
			for _, vol := range p.disks().disksOf(s) {
				p.log("snapshotting '%s'", vol.id())
				vol.snapshots[name] = vol.token
			}
		})
		delete(v.conf, "lock")
		if err != nil {
			panic(err)
		}
		v.snapshots[name], v.conf["parent"] = s, name
		v.judgedSnapshots[name] = p.actor.MakeData(referee.Snapshot)
	})
}

func deleteSnapshot(r *call) any {
	name := r.args["snapname"]
	return r.forkSnapshotTask("delsnapshot", "snapshot-delete", func(_ *proc, v *vm) { v.snapshot(name) }, func(p *proc, v *vm) {
		s := v.snapshots[name]
		p.work(p.cluster.timings.Snapshot)
		err := try(func() {
			if s.Has("vmstate") {
				p.volumes().free(p.cluster.storages.describeOn(p.node, s["vmstate"]))
			}
			for _, vol := range p.disks().disksOf(s) {
				delete(vol.snapshots, name)
			}
		})
		if err != nil && !r.args.On("force") {
			panic(err)
		}
		p.actor.Free(referee.Volume{Data: v.judgedSnapshots[name], Name: "snapshot " + name, Home: v.judged})
		delete(v.snapshots, name)
		for _, conf := range append(sortedValues(v.snapshots), v.conf) {
			if conf["parent"] == name {
				conf["parent"] = s["parent"]
				if !s.Has("parent") {
					delete(conf, "parent")
				}
			}
		}
		for _, d := range s.Drives() {
			if !d.IsCDROM() && p.disks().owned(v, d) != nil && !v.usesElsewhere(config.Drive{Key: "", Settings: d.Settings}) {
				v.addUnused(d.File())
			}
		}
	})
}

func (v *vm) hasLaterSnapshot(vol *volume, name string) bool {
	return slices.ContainsFunc(sortedKeys(vol.snapshots), func(other string) bool { return v.snapshots[other]["parent"] == name })
}

func rollbackSnapshot(r *call) any {
	name := r.args["snapname"]
	return r.forkSnapshotTask("rollback", "rollback", func(p *proc, v *vm) {
		dieIf(v.conf.On("template"), "you can't rollback if vm is a template")
		for _, vol := range p.disks().disksOf(v.snapshot(name)) {
			dieIf(vol.store.traits.LinearSnapshots && v.hasLaterSnapshot(vol, name), "can't rollback, '%s' is not most recent snapshot on '%s'", name, vol.id())
		}
		p.cluster.exit(v)
	}, func(p *proc, v *vm) {
		s, old := v.snapshots[name], v.conf
		p.work(p.cluster.timings.Snapshot)
		for _, vol := range p.disks().disksOf(s) {
			dieIf(!vol.snapshots.Has(name), "snapshot '%s' does not exist on '%s'", name, vol.id())
			vol.token = vol.snapshots[name]
		}
		v.conf, v.pending, v.deletes = s.Without("snaptime", "vmstate"), config.Settings{}, map[string]bool{}
		v.conf["parent"] = name
		p.put(v.conf, "description", old["description"])
		if len(v.conf["vmgenid"]) > 1 {
			v.conf["vmgenid"] = identity.NewUUID() // __snapshot_rollback_hook in QemuConfig.pm
		}
		for _, d := range old.Volumes() {
			if !d.IsCDROM() && p.disks().owned(v, d) != nil && !v.conf.Attaches(d.File(), "") {
				v.addUnused(d.File())
			}
		}
		if s.Has("vmstate") {
			p.power().launch(v)
		} else if r.args.On("start") {
			p.power().forkStart(v.id, false)
		}
	})
}
