package proxmoxsim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

func migrateContainer(r *call) any {
	badParamIf(r.args["target"] == r.node.Name, "target", "target is local node.")
	target := r.cluster.nodes.get(r.args["target"])
	v := r.load(r.vmid)
	dieIf(v.running() && !r.args.On("online") && !r.args.On("restart"), "can't migrate running container without --online or --restart")
	for _, entry := range config.SplitList(r.args["target-storage"]) {
		r.need(vmPath(v.id), "VM.Config.Disk")
		st := r.cluster.storages.storeOn(target, entry[strings.Index(entry, ":")+1:])
		r.need(st.aclPath(), "Datastore.AllocateSpace")
		dieIf(!st.holds("rootdir"), "storage '%s' does not support CT rootdirs", st.Name)
	}
	if r.cluster.ha.manages(v.id) {
		return r.fork("hamigrate", v.id, func(p *proc) {
			p.log("Requesting HA migration for CT %d to node %s", v.id, target.Name)
			p.haCommand(v.id, fmt.Sprintf("migrate ct:%d %s", v.id, target.Name)).moveAsked = target
		})
	}
	return r.containers().forkMigration(v.id, target, r.args)
}

// forkMigration shuts a running container down before most of its checks, and starts it again if they fail.
func (ops containerOps) forkMigration(id int, target *node, args config.Settings) *task {
	return ops.proc.forkLocked("vzmigrate", id, func(p *proc) {
		p.onInterrupt = "interrupted by signal"
		v := p.load(id)
		ran := v.running()
		err := p.volumes().allOrNothing(func(made *[]*volume) {
			p.containers().prepareMigration(v, target, args)
			v.conf["lock"] = "migrate"
			err := try(func() { p.containers().send(v, target, args["target-storage"], made) })
			delete(v.conf, "lock")
			if err != nil {
				panic(err)
			}
		})
		if ran && !v.running() {
			starter := &proc{cluster: p.cluster, node: v.node, user: rootUser, lxc: true}
			p.bestEffort(func() { p.await(starter.fork("vzstart", id, func(p *proc) { p.containers().start(v) })) })
		}
		if err != nil {
			p.migration().note("ERROR: migration aborted (duration 00:00:00): %s", err)
			die("migration aborted")
		}
		p.migration().note("migration finished successfully")
	})
}

func (ops containerOps) prepareMigration(v *vm, target *node, args config.Settings) {
	v.checkLock()
	dieIf(v.running() && args.On("online"), "lxc live migration is currently not implemented")
	dieIf(v.running() && !args.On("restart"), "running container can only be migrated in restart mode")
	for _, d := range v.conf.Volumes() {
		dieIf(d.IsBind() && !d.On("shared"), "cannot migrate local %s mount point '%s'", d.MountType(), d.Key)
		if !d.IsBind() {
			ops.destination(d, target, args["target-storage"])
		}
	}
	dieIf(target.down, "Can't connect to destination address using public key")
	ops.stop(v, args.Number("timeout", 180), false)
}

func (ops containerOps) destination(d config.Drive, target *node, mapping string) *store {
	from := ops.cluster.storages.describeOn(ops.proc.node, d.File()).store
	name := from.Name
	if !from.Shared {
		name = targetStorage(mapping, name)
	}
	to := ops.cluster.storages.storeOn(target, name)
	dieIf(!to.holds("rootdir"), "%s: content type 'rootdir' is not available on storage '%s'", d.File(), name)
	return to
}

func (ops containerOps) send(v *vm, target *node, mapping string, made *[]*volume) {
	migration := ops.proc.migration()
	var (
		passages   []*passage
		replicated []*volume
	)
	if ops.cluster.jobTo(v.id, target) != nil {
		replicated = ops.cluster.replicable(v, false)
	}
	for _, use := range v.volumeUses() {
		if use.IsBind() || config.NewDisk.MatchString(use.File()) || !ops.cluster.isLocal(v, use.Drive) {
			continue
		}
		way := &passage{volumeUse: use, to: ops.destination(use.Drive, target, mapping), source: ops.proc.volumes().existing(use.File())}
		way.replicated = slices.Contains(replicated, way.source)
		if cause := way.containerObstacle(v); cause != "" {
			migration.note("can't migrate local volume '%s': %s", use.File(), cause)
			die("can't migrate CT - check log")
		}
		passages = append(passages, way)
	}
	migration.sendOffline(v, target, passages, 0, made)
	migration.handOver(v, target, passages, made)
}

func (way *passage) containerObstacle(v *vm) string {
	switch vol := way.source; {
	case vol.owner != v.id:
		return fmt.Sprintf("owned by other guest (owner = %d)", vol.owner)
	case way.snapshotted() && !vol.store.traits.MigratesSnapshots:
		return "non-migratable snapshot exists"
	case vol.base != nil:
		return fmt.Sprintf("clone of '%s'", vol.base.name)
	}
	return ""
}
