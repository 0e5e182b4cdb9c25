package proxmoxsim

import (
	"fmt"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/storagetype"
)

// volumeUse is a volume with all the ways in which a VM refers to it (foreach_volid in QemuServer.pm).
type volumeUse struct {
	// Drive is the first reference.
	config.Drive
	attached, pending, replicate bool
	snapshots                    []string
}

// volumeUses lists each volume once that a VM, its pending changes or its snapshots refer to.
func (v *vm) volumeUses() (uses []*volumeUse) {
	useOf := func(d config.Drive) *volumeUse {
		i := slices.IndexFunc(uses, func(use *volumeUse) bool { return use.File() == d.File() })
		if i < 0 {
			i, uses = len(uses), append(uses, &volumeUse{Drive: d})
		}
		uses[i].replicate = uses[i].replicate || wantsReplication(d)
		return uses[i]
	}
	for _, d := range v.conf.Volumes() {
		use := useOf(d)
		use.attached = use.attached || !d.IsUnused()
	}
	for _, d := range v.pending.Drives() {
		useOf(d).pending = true
	}
	for _, name := range sortedKeys(v.snapshots) {
		for _, d := range v.snapshots[name].Volumes() {
			use := useOf(d)
			use.snapshots = append(use.snapshots, name)
		}
	}
	return uses
}

// mirrored reports whether QEMU copies the volume in a live migration. All others go offline even then.
func (use *volumeUse) mirrored() bool {
	return use.attached && !use.IsCloudInit() && use.Key != "tpmstate0"
}

// snapshotted reports whether the volume holds snapshots. The server goes by the configs, and does not ask the storage.
func (use *volumeUse) snapshotted() bool {
	return len(use.snapshots) > 0 && !use.IsCDROM() && use.Key != "vmstate"
}

func (use *volumeUse) row() object {
	row := object{
		"volid": use.File(), "shared": 0, "cdrom": flag(use.IsCDROM()), "replicate": flag(use.replicate),
		"is_attached": flag(use.attached), "is_unused": flag(use.IsUnused()), "is_cloudinit": flag(use.IsCloudInit()),
		"is_vmstate": flag(use.Key == "vmstate"), "is_tpmstate": flag(use.Key == "tpmstate0"),
	}
	if config.IsDrive(use.Key) {
		row["drivename"] = use.Key
	}
	if use.Has("size") {
		row["size"] = parseSize(use.Settings["size"])
	}
	if use.pending {
		row["referenced_in_pending"] = 1
	}
	if len(use.snapshots) > 0 {
		names := object{}
		for _, name := range use.snapshots {
			names[name] = 1
		}
		row["referenced_in_snapshot"] = names
	}
	return row
}

// isLocal reports whether only the VM's own node has what a drive names.
func (c *Cluster) isLocal(v *vm, d config.Drive) bool {
	if vol := c.storages.describeOn(v.node, d.File()); vol != nil {
		return !vol.store.Shared
	}
	return d.File() != "none" && !d.On("shared")
}

// passage is the way of one local volume to the target node.
type passage struct {
	*volumeUse
	source, copy       *volume
	to                 *store
	online, replicated bool
}

// scan decides how each local volume travels, or fails (scan_local_volumes in QemuMigrate.pm).
func (ops migrationOps) scan(v *vm, target *node, args config.Settings) (passages []*passage) {
	var replicated []*volume
	if ops.cluster.jobTo(v.id, target) != nil {
		replicated = ops.cluster.replicable(v, false)
	}
	blocked := false
	for _, use := range v.volumeUses() {
		to := ops.destination(use, target, args)
		if !ops.cluster.isLocal(v, use.Drive) {
			continue
		}
		way := &passage{volumeUse: use, to: to, source: ops.cluster.storages.lookUp(v.node, use.File()), online: v.running() && use.mirrored()}
		way.replicated = slices.Contains(replicated, way.source)
		if cause := way.obstacle(v, args); cause != "" {
			ops.note("can't migrate local disk '%s': %s", use.File(), cause)
			blocked = true
		}
		passages = append(passages, way)
	}
	dieIf(blocked, "Problem found while scanning volumes - can't migrate VM - check log")
	for _, way := range passages {
		if base := way.source.base; base != nil {
			die("Problem found while scanning volumes - can't migrate '%s' as it's a clone of '%s'", way.File(), base.name)
		}
		ops.note("found local disk '%s'", way.File())
	}
	return passages
}

// destination returns where the target node is to have a volume, or nil if it is on no storage.
func (ops migrationOps) destination(use *volumeUse, target *node, args config.Settings) *store {
	vol := ops.cluster.storages.describeOn(ops.proc.node, use.File())
	if vol == nil {
		return nil
	}
	id := vol.store.Name
	if !vol.store.Shared {
		id = targetStorage(args["targetstorage"], id)
	}
	to := ops.cluster.storages.storeOn(target, id)
	dieIf(!to.holds(vol.content), "%s: content type '%s' is not available on storage '%s'", use.File(), vol.content, id)
	return to
}

// obstacle says why a volume cannot be migrated. It is empty if it can.
func (way *passage) obstacle(v *vm, args config.Settings) string {
	vol := way.source
	switch {
	case way.to == nil:
		return "local file/device"
	case way.IsMedium():
		return "local cdrom image"
	case vol == nil:
		return "volume does not exist"
	case way.IsCloudInit():
		return ""
	case way.online && !args.On("with-local-disks"):
		return "can't live migrate attached local disks without with-local-disks option"
	case vol.owner != v.id:
		return fmt.Sprintf("owned by other VM (owner = VM %d)", vol.owner)
	case way.snapshotted() && v.running() && !way.replicated:
		return "online storage migration not possible if non-replicated snapshot exists"
	case way.snapshotted() && !vol.takesSnapshotsAlong():
		return "non-migratable snapshot exists"
	case vol.hasLinkedClones():
		return "referenced by linked clone(s)"
	}
	return ""
}

func (vol *volume) takesSnapshotsAlong() bool {
	if vol.format == "qcow2" {
		return !vol.store.SnapshotAsVolumeChain
	}
	return vol.store.traits.MigratesSnapshots
}

// sendOffline makes the copies that need no running QEMU: replicas, and streams between storages.
func (ops migrationOps) sendOffline(v *vm, target *node, passages []*passage, limit int, made *[]*volume) {
	if job := ops.cluster.jobTo(v.id, target); job != nil {
		ops.note("replicating disk images")
		ops.proc.replicate(job)
	}
	for _, way := range passages {
		ops.proc.volumes().activate(way.source.store)
		if way.replicated {
			way.copy = way.source.store.stores[target.Name].volumes[way.source.name]
		} else if !way.online {
			err := try(func() { ops.stream(way, limit, made) })
			dieIf(err != nil, "storage migration for '%s' to storage '%s' failed - %s", way.File(), way.to.Name, err)
		}
	}
}

// stream exports a volume and imports it on the target, in the same format (storage_migrate in Storage.pm).
func (ops migrationOps) stream(way *passage, limit int, made *[]*volume) {
	source, to := way.source, way.to
	name := source.nameOn(to)
	dieIf(!storagetype.CanStream(source.store.traits.Streams, to.traits.Streams, source.format, way.snapshotted() || source.format != "raw"),
		"cannot migrate from storage type '%s' to '%s'", source.store.Type, to.Type)
	if to.volumes[name] != nil && !way.IsCloudInit() && way.Key != "vmstate" {
		name = ""
	}
	way.copy = ops.proc.volumes().allocate(to, source.owner, name, source.format, source.size)
	*made = append(*made, way.copy)
	way.copy.snapshots = source.snapshots.Clone()
	ops.proc.volumes().copyOffline(source, way.copy, limit)
}

// sendOnline mirrors the drives of a running VM, each in a format that its new storage has.
func (ops migrationOps) sendOnline(passages []*passage, limit int, made *[]*volume) {
	for _, way := range passages {
		if !way.online {
			continue
		}
		if !way.replicated {
			way.copy = ops.proc.volumes().allocate(way.to, way.source.owner, "", way.to.formatFor(way.source.format), copySize(way.Drive, way.source))
			*made = append(*made, way.copy)
		}
		ops.proc.volumes().mirror(way.Key, way.source, way.copy, limit)
	}
}

// switchOver points a VM and its snapshots at the copies.
func (ops migrationOps) switchOver(v *vm, passages []*passage) {
	copies := map[string]*volume{}
	for _, way := range passages {
		copies[way.File()] = way.copy
		if source := way.source.actual(); source != nil {
			ops.proc.actor.Alter(ops.proc.describeToReferee(source), v.judged)
			source.judged, way.copy.judged = referee.Carry(source.judged)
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
}
