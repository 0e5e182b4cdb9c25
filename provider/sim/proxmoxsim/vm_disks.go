package proxmoxsim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// diskOps is what a process does to a VM's drives and to the volumes behind them.
type diskOps struct {
	proc    *proc
	cluster *Cluster
}

func (p *proc) disks() diskOps { return diskOps{p, p.cluster} }

func resize(r *call) any {
	r.rootOnly("skiplock")
	return r.forkLocked("resize", r.vmid, func(p *proc) {
		v := p.load(r.vmid)
		r.checkConfigDigest(v)
		d := r.unlocked(v).drive(r.args["disk"])
		dieIf(d.IsCDROM(), "you can't resize a cdrom")
		vol := p.volumes().existing(d.File())
		dieIf(vol == nil, "unable to parse volume ID '%s'", d.File())
		p.need(vol.store.aclPath(), "Datastore.AllocateSpace")
		vol.activeOn = p.node
		amount, relative := strings.CutPrefix(r.args["size"], "+")
		size := parseSize(amount) + Size(flag(relative))*vol.size
		dieIf(size < vol.size, "shrinking disks is not supported")
		if size == vol.size {
			return
		}
		dieIf(vol.format == "vmdk", "can't resize this image format")
		dieIf(vol.store.hasLUNs(), "volume resize is not possible on iscsi device")
		p.actor.Alter(p.describeToReferee(vol), v.judged)
		p.work(p.cluster.timings.Resize)
		// The storage rounds up, but the configuration records what was asked for.
		vol.grow(size)
		d.Settings["size"] = size.String()
		v.conf[d.Key] = d.String()
	})
}

// copyDrive makes a full copy for a clone or a move. The copy of a cloud-init drive is blank.
func (ops diskOps) copyDrive(v *vm, d config.Drive, owner int, to *store, args config.Settings, made *[]*volume) *volume {
	ops.proc.log("create full clone of drive %s (%s)", d.Key, d.File())
	format := to.formatFor(cmp.Or(args["format"], ops.cluster.storages.describeOn(ops.proc.node, d.File()).format))
	if d.IsCloudInit() {
		*made = append(*made, ops.copyCloudInit(owner, to, format))
		return (*made)[len(*made)-1]
	}
	live := v.running() && !d.IsUnused() && !args.Has("snapname")
	if d.Key == "tpmstate0" {
		dieIf(live && owner == v.id, "cannot move TPM state while VM is running")
		live, format = false, "raw"
	}
	source := ops.proc.volumes().existing(d.File())
	dieIf(live && ops.clashesWithIOURing(v, d, source.store, to), "target storage is known to cause issues with aio=io_uring (used by current drive)")
	vol := ops.proc.volumes().allocate(to, owner, "", format, copySize(d, source))
	*made = append(*made, vol)
	if live {
		// Only from machine version 10 is the target of an EFI disk opened with its size (blockdev_mirror in BlockJob.pm).
		dieIf(d.Key == "efidisk0" && vol.size != copySize(d, source) && ops.cluster.machineVersion(v) < 1000,
			"block job (mirror) error: drive-efidisk0: Source and target image have different sizes (io-status: ok)")
		ops.proc.volumes().mirror(d.Key, source, vol, args.Number("bwlimit", 0))
	} else {
		ops.proc.volumes().copyOffline(source, vol, args.Number("bwlimit", 0))
	}
	return vol
}

// copyCloudInit gives the copy's name an extension only on files (clone_disk in QemuServer.pm).
// From 9.2, LVM refuses that name for a qcow2 volume. Before, the volume passes for a raw one.
func (ops diskOps) copyCloudInit(owner int, to *store, format string) *volume {
	named := format
	if !to.traits.Files {
		named = "raw"
	}
	if ops.cluster.version < 902 {
		format = named
	}
	return ops.proc.volumes().allocate(to, owner, to.imageName(owner, "cloudinit", named), format, 4*MiB)
}

// copySize is the size to ask for a drive's copy. EFI variables and TPM state lose what their storage had added.
func copySize(d config.Drive, source *volume) Size {
	if d.Key == "efidisk0" || d.Key == "tpmstate0" {
		return newDiskSize(d, "")
	}
	return source.size
}

// clashesWithIOURing is clone_disk_check_io_uring in QemuServer.pm. From machine version 10, a mirror changes a default aio.
func (ops diskOps) clashesWithIOURing(v *vm, d config.Drive, from, to *store) bool {
	byDefault := !d.Has("aio") && !from.traits.UnsafeWithIOURing && ops.cluster.machineVersion(v) < 1000
	return (byDefault || d.Settings["aio"] == "io_uring") && to.traits.UnsafeWithIOURing && from != to && d.Key != "efidisk0"
}

func moveDisk(r *call) any {
	if both := r.args.Has("storage"); both == r.args.Has("target-vmid") {
		text := "both 'storage' and 'target-vmid' missing, either needs to be set"
		if both {
			text = "either set 'storage' or 'target-vmid', but not both"
		}
		badParams(config.Settings{"storage": text, "target-vmid": text})
	}
	if r.args.Has("target-vmid") {
		return reassignDisk(r)
	}
	r.need("/storage/"+r.args["storage"], "Datastore.AllocateSpace")
	r.checkMove()
	return r.forkLocked("qmmove", r.vmid, func(p *proc) {
		v, d, source := r.checkMove()
		p.onInterrupt = "interrupted by signal"
		var vol *volume
		err := p.volumes().allOrNothing(func(made *[]*volume) {
			vol = p.disks().copyDrive(v, d, v.id, p.cluster.storages.storeOn(p.node, r.args["storage"]), r.args, made)
			p.work(0)
			p.volumes().existing(d.File())
		})
		dieIf(err != nil, "storage migration failed: %s", err)
		p.actor.Alter(p.describeToReferee(source.actual()), v.judged)
		source.actual().judged, vol.judged = p.actor.Move(source.actual().judged, source.actual().owner != v.id)
		vol.activeOn = nil
		// A pending string for the slot still names the old volume.
		v.conf[d.Key] = onVolume(d, vol).String()
		if v.conf.On("template") {
			p.disks().convertToBase(v, d.Key)
		}
		if r.args.On("delete") || d.IsCloudInit() {
			p.bestEffort(func() { p.volumes().free(source) })
		} else {
			v.addUnused(d.File())
			v.tidy()
		}
	})
}

func (r *call) checkMove() (*vm, config.Drive, *volume) {
	v := r.load(r.vmid)
	v.checkLock()
	checkDigest(r.args["digest"], v.digest())
	d := v.drive(r.args["disk"])
	dieIf(d.IsMedium(), "you can't move a cdrom")
	source := r.cluster.storages.describeOn(r.node, d.File())
	dieIf(source == nil, "unable to parse volume ID '%s'", d.File())
	sameFormat := cmp.Or(r.args["format"], source.format) == source.format || (r.cluster.version < 803 && !source.store.traits.Files)
	dieIf(source.store.Name == r.args["storage"] && sameFormat, "you can't move to the same storage with same format")
	r.cluster.storages.imageStoreOn(r.node, r.args["storage"])
	dieIf(r.args.On("delete") && v.usesElsewhere(d), "you can't move a disk with snapshots and delete the source")
	return v, d, source
}

func reassignDisk(r *call) any {
	targetID, key := r.args.Number("target-vmid", 0), cmp.Or(r.args["target-disk"], r.args["disk"])
	r.need(vmPath(targetID), "VM.Config.Disk")
	badParamIf(targetID == r.vmid, "target-vmid", "must be different than source VMID to reassign disk")
	_, _, d := r.checkReassign(targetID, key)
	r.need(r.cluster.storages.describeOn(r.node, d.File()).store.aclPath(), "Datastore.AllocateSpace")
	return r.fork("qmmove", fmt.Sprintf("%d-%s>%d-%s", r.vmid, d.Key, targetID, key), func(p *proc) {
		p.lockVM(r.vmid, func() {
			p.lockVM(targetID, func() {
				source, target, d := r.checkReassign(targetID, key)
				p.disks().reassign(source, target, d, key)
			})
		})
	})
}

func (ops diskOps) reassign(source, target *vm, d config.Drive, key string) {
	ops.proc.log("moving disk '%s' from VM '%d' to '%d'", d.Key, source.id, target.id)
	ops.proc.work(ops.cluster.timings.Config)
	vol := ops.proc.volumes().existing(d.File())
	ops.proc.actor.Alter(ops.proc.describeToReferee(vol), source.judged)
	ops.proc.volumes().lockStorage(vol.store, &vol.store.lock, func() {
		ops.proc.sleep(ops.cluster.timings.Allocate)
		dieIf(vol.inChain() && len(vol.snapshots) > 0, "can't rename volume '%s' - external snapshot exists", vol.name)
		vol.rename(vol.nameUnder(target.id))
		vol.lineage = nil
	})
	if order := config.BootOrder(source.conf["boot"]); slices.Contains(order, d.Key) {
		source.conf["boot"] = config.PrintBootOrder(slices.DeleteFunc(order, func(device string) bool { return device == d.Key }))
	}
	ops.proc.log("removing disk '%s' from VM '%d' config", d.Key, source.id)
	delete(source.conf, d.Key)
	if config.Family(key) == "unused" {
		target.conf[key] = vol.id()
		return
	}
	(&update{values: config.Settings{key: onVolume(d, vol).String()}}).apply(ops.proc, target)
}

func (r *call) checkReassign(targetID int, key string) (source, target *vm, d config.Drive) {
	dieIf(r.cluster.vms[r.vmid] == nil, "could not find VM %d", r.vmid)
	dieIf(r.cluster.vms[targetID] == nil, "could not find target VM %d", targetID)
	from, to := r.cluster.vms[r.vmid].node, r.cluster.vms[targetID].node
	dieIf(from != to, "Both VMs need to be on the same node (%s != %s)", from.Name, to.Name)
	source, target = r.load(r.vmid), r.load(targetID)
	source.checkLock()
	target.checkLock()
	dieIf(source.conf.On("template") || target.conf.On("template"), "Can't move disks from or to template VMs")
	for name, v := range map[string]*vm{"digest": source, "target-digest": target} {
		err := try(func() { checkDigest(r.args[name], v.digest()) })
		dieIf(err != nil, "VM %d: %s", v.id, err)
	}
	dieIf(!source.conf.Has(r.args["disk"]), "Disk '%s' for VM '%d' does not exist", r.args["disk"], source.id)
	dieIf(target.conf.Has(key), "Target disk key '%s' is already in use for VM '%d'", key, target.id)
	d = source.drive(r.args["disk"])
	dieIf(d.IsMedium(), "CD drive contents can't be moved to another VM")
	vol := r.cluster.storages.describeOn(r.node, d.File())
	dieIf(vol == nil, "Volume '%s' not managed by PVE", d.File())
	dieIf(source.usesElsewhere(d), "Can't move disk used by a snapshot to another VM")
	dieIf(vol.store.hasLUNs() || vol.isBase(), "Storage does not support moving of this disk to another VM")
	dieIf(source.running() && !d.IsUnused(), "Cannot move disk to another VM while the source VM is running - detach first")
	if config.Family(key) != "unused" {
		err := config.Formats[config.Family(key)](d.String())
		dieIf(err != nil, "failed to parse source disk for target disk format - %v", err)
	}
	dieIf(len(r.cluster.jobsOf(target.id)) > 0 && !vol.store.traits.Replicates, "Cannot move disk to a replicated VM. Storage does not support replication!")
	return source, target, d
}

// owned returns the drive's volume if it is named for the VM.
func (ops diskOps) owned(v *vm, d config.Drive) *volume {
	if vol := ops.cluster.storages.describeOn(ops.proc.node, d.File()); vol != nil && vol.owner == v.id && !d.IsMedium() {
		return vol
	}
	return nil
}

// setAside lists a drive that has left its slot as unused. The cloud-init drive is freed instead,
// and a failure to do so is swallowed.
func (ops diskOps) setAside(v *vm, d config.Drive) {
	if d.IsCloudInit() {
		ops.proc.bestEffort(func() { ops.proc.volumes().free(ops.cluster.storages.describeOn(ops.proc.node, d.File())) })
		v.seeded = nil
	} else if !d.IsCDROM() && ops.owned(v, d) != nil {
		v.addUnused(d.File())
	}
}

// deallocate frees a drive's volume, unless it belongs to another VMID.
func (ops diskOps) deallocate(v *vm, d config.Drive) {
	if vol := ops.owned(v, d); vol != nil {
		ops.proc.need(vol.store.aclPath(), "Datastore.AllocateSpace")
		dieIf(v.usesElsewhere(d), "unable to delete '%s' - volume is still in use (snapshot?)", d.File())
		ops.proc.volumes().free(vol)
	}
}

// provide allocates, imports or finds the volume that a drive asks for, and returns the string to store.
func (ops diskOps) provide(v *vm, d config.Drive, request config.Settings, limit int, made *[]*volume) string {
	if d.IsCloudInit() {
		for _, other := range slices.Concat(v.conf.Drives(), v.pending.Drives(), request.Drives()) {
			dieIf(other.Key != d.Key && other.IsCloudInit(), "%s - cloud-init drive is already attached at '%s'", d.Key, other.Key)
		}
	}
	storageID, name, _ := strings.Cut(d.File(), ":")
	switch {
	case name == "cloudinit":
		st := ops.cluster.storages.storeOn(ops.proc.node, storageID)
		format := newFormat(d, st)
		vol := ops.proc.volumes().allocate(st, v.id, st.imageName(v.id, "cloudinit", format), format, 4*MiB)
		*made = append(*made, vol)
		d = config.Drive{Key: d.Key, Settings: onVolume(d, vol).Updated(config.Settings{"media": "cdrom", "delete": "size"})}
	case d.Has("import-from"):
		d = onVolume(d, ops.importDisk(v, d, ops.cluster.storages.storeOn(ops.proc.node, storageID), limit, made))
	case config.NewDisk.MatchString(d.File()) && !d.IsCDROM():
		st := ops.cluster.storages.storeOn(ops.proc.node, storageID)
		vol := ops.proc.volumes().allocate(st, v.id, "", newFormat(d, st), newDiskSize(d, name))
		*made = append(*made, vol)
		d = onVolume(d, vol)
	default:
		if vol := ops.proc.volumes().existing(d.File()); vol != nil {
			dieIf(vol.size == 0, "volume %s does not exist", d.File())
			ops.proc.actor.Attach(ops.proc.describeToReferee(vol), v.judged)
			d.Settings["size"], vol.activeOn = vol.size.String(), ops.proc.node
		}
		return d.String()
	}
	ops.proc.log("%s: successfully created disk '%s'", d.Key, d)
	return d.String()
}

func newFormat(d config.Drive, st *store) string {
	switch {
	case d.Has("format"):
		return d.Settings["format"]
	case d.IsCloudInit() && st.traits.Files:
		return "qcow2"
	case d.Key == "tpmstate0":
		return "raw"
	}
	return st.defaultFormat()
}

func newDiskSize(d config.Drive, gibibytes string) Size {
	switch {
	case d.Key == "tpmstate0":
		return 4 * MiB
	case d.Settings["efitype"] == "4m":
		return 528 * KiB
	case d.Key == "efidisk0":
		return 128 * KiB
	}
	return parseSize(gibibytes + "G")
}

func (ops diskOps) importDisk(v *vm, d config.Drive, st *store, limit int, made *[]*volume) (vol *volume) {
	named := ops.cluster.storages.describeOn(ops.proc.node, d.Settings["import-from"])
	ops.proc.volumes().activate(named.store)
	source := named.actual()
	dieIf(source == nil, "failed to stat '%s'", named.path())
	err := try(func() {
		ops.proc.log("create full clone of drive (%s)", source.id())
		vol = ops.proc.volumes().allocate(st, v.id, "", st.formatFor(cmp.Or(d.Settings["format"], source.format)), source.logicalSize())
		*made = append(*made, vol)
		ops.proc.volumes().copyOffline(source, vol, limit)
	})
	dieIf(err != nil, "cannot import from '%s' - %s", source.id(), err)
	ops.proc.actor.Fill(vol.judged, source.id())
	vol.system = &system{guest: *cmp.Or(source.guest, &ops.cluster.guest)}
	if v.boots == 0 {
		vol.system = v.system
		v.guest = *cmp.Or(source.guest, &v.guest)
		v.system.guest = v.guest
	}
	return vol
}
