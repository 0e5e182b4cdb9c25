package proxmoxsim

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// allocate is alloc_disk: a dataset on ZFS, a directory for no size on files, and otherwise a raw volume with a file system.
func (ops containerOps) allocate(storage string, owner int, size Size, made *[]*volume) *volume {
	st := ops.cluster.storages.storeOn(ops.proc.node, storage)
	dieIf(!st.holds("rootdir"), "content type 'rootdir' is not available or configured on storage '%s'", st.Name)
	format := "raw"
	if st.makes("subvol") && (size == 0 || !st.traits.Files) {
		format = "subvol"
	}
	dieIf(size == 0 && format == "raw", "unable to create a volume without a size on storage '%s'", st.Name)
	vol := ops.proc.volumes().allocate(st, owner, "", format, size/KiB*KiB)
	*made = append(*made, vol)
	return vol
}

// provide allocates or finds the volume that a mount asks for.
func (ops containerOps) provide(v *vm, d config.Drive, made *[]*volume) config.Drive {
	if d.IsBind() {
		return d
	}
	if fresh := config.NewDisk.FindStringSubmatch(d.File()); fresh != nil {
		size := parseSize(fresh[2]+"G") / MiB * MiB
		d = onVolume(d, ops.allocate(fresh[1], v.id, size, made))
		if size > 0 {
			d.Settings["size"] = size.String() // The storage may have rounded it up.
		}
		return d
	}
	vol := ops.proc.volumes().existing(d.File())
	ops.proc.actor.Attach(ops.proc.describeToReferee(vol), v.judged)
	d.Settings["size"] = vol.sizeOption()
	return d
}

func (ops containerOps) freeIfOwned(v *vm, d config.Drive) {
	if vol := ops.cluster.storages.describeOn(ops.proc.node, d.File()); vol != nil && vol.owner == v.id {
		ops.proc.volumes().free(vol)
	} else if vol != nil {
		ops.proc.log("ignore deletion of '%s', CT %d isn't the owner!", d.File(), v.id)
	}
}

// copyMount copies the files of a mount into a new volume of the size that the configuration has.
func (ops containerOps) copyMount(d config.Drive, owner int, storage string, made *[]*volume) *volume {
	source := ops.proc.volumes().existing(d.File())
	vol := ops.allocate(storage, owner, parseSize(d.Settings["size"]), made)
	err := try(func() {
		ops.proc.volumes().transfer(cmp.Or(source.written, vol.size/8), ops.cluster.timings.CopyRate, 0, func(Size, time.Duration) {})
		vol.receive(source)
	})
	dieIf(err != nil, "command 'rsync --stats -X -A --numeric-ids -aH --whole-file --sparse --one-file-system' failed: %s", err)
	return vol
}

// mount fails as the server's parser does for a slot that is empty.
func (v *vm) mount(key string) config.Drive {
	if !v.conf.Has(key) {
		const missing = "property is missing and it is not optional"
		panic(&Error{Status: http.StatusInternalServerError, Message: "format error", Params: map[string]string{"volume": missing, "mp": missing}})
	}
	return v.drive(key)
}

func resizeMount(r *call) any {
	check := func(p *proc) (*vm, config.Drive, *volume, Size) {
		v := p.load(r.vmid)
		v.checkLock()
		checkDigest(r.args["digest"], v.digest())
		d := v.mount(r.args["disk"])
		vol := p.volumes().existing(d.File())
		dieIf(vol == nil, "unable to parse volume ID '%s'", d.File())
		dieIf(vol.owner != v.id, "can't resize mount point owned by another container (%d)", vol.owner)
		p.need(vol.store.aclPath(), "Datastore.AllocateSpace")
		amount, relative := strings.CutPrefix(r.args["size"], "+")
		size := parseSize(amount) + Size(flag(relative))*vol.size
		dieIf(size < vol.size, "unable to shrink disk size")
		dieIf(size == vol.size, "disk is already at specified size")
		return v, d, vol, size
	}
	check(r.proc)
	return r.forkLocked("resize", r.vmid, func(p *proc) {
		v, d, vol, size := check(p)
		dieIf(vol.format == "subvol" && vol.store.traits.Files, "can't resize this image format")
		dieIf(vol.isBase() && vol.store.traits.Files,
			"command '/usr/bin/qemu-img resize '--preallocation=off' -f raw %s %d' failed: exit code 1", vol.path(), int64(size))
		p.actor.Alter(p.describeToReferee(vol), v.judged)
		p.work(p.cluster.timings.Resize)
		vol.grow(size)
		d.Settings["size"] = size.String()
		v.conf[d.Key] = d.String()
		if p.cluster.faults[StuckFileSystem] {
			p.log("Failed to update the container's filesystem: command 'resize2fs %s' failed: exit code 1", vol.path())
		}
	})
}

// moveMount sets the lock before its task begins, and a task that is killed leaves it.
func moveMount(r *call) any {
	dieIf(r.args.Has("storage") && r.args.Has("target-vmid"), "either set storage or target-vmid, but not both")
	if r.args.Has("target-vmid") {
		return reassignMount(r)
	}
	r.need("/storage/"+r.args["storage"], "Datastore.AllocateSpace")
	var (
		v *vm
		d config.Drive
	)
	r.lockVM(r.vmid, func() {
		v = r.load(r.vmid)
		v.checkLock()
		dieIf(v.running(), "cannot move volumes of a running container")
		dieIf(config.Family(r.args["volume"]) == "unused", "cannot move volume '%s', only configured volumes can be moved to another storage", r.args["volume"])
		d = v.mount(r.args["volume"])
		dieIf(r.args.On("delete") && v.usesElsewhere(d), "you can't move a volume with snapshots and delete the source")
		checkDigest(r.args["digest"], v.digest())
		v.conf["lock"] = "disk"
	})
	return r.fork("move_volume", v.id, func(p *proc) {
		err := try(func() { p.containers().move(v, d, r.args["storage"], r.args.On("delete")) })
		delete(v.conf, "lock")
		if err != nil {
			panic(err)
		}
	})
}

func (ops containerOps) move(v *vm, d config.Drive, storage string, deleteSource bool) {
	p := ops.proc
	var vol *volume
	if err := p.volumes().allOrNothing(func(made *[]*volume) { vol = ops.copyMount(d, v.id, storage, made) }); err != nil {
		panic(err)
	}
	source := p.volumes().existing(d.File())
	p.actor.Alter(p.describeToReferee(source), v.judged)
	source.judged, vol.judged = p.actor.Move(source.judged, source.owner != v.id)
	v.conf[d.Key] = onCopy(d, vol).String()
	if !deleteSource || try(func() { p.volumes().free(source) }) != nil {
		v.addUnused(d.File())
	}
}

// onCopy returns a mount on its copy. Its size stays what it was, in whole KiB, whatever the storage has made of that.
func onCopy(d config.Drive, vol *volume) config.Drive {
	moved := onVolume(d, vol)
	if size := parseSize(d.Settings["size"]); size > 0 {
		moved.Settings["size"] = (size / KiB * KiB).String()
	}
	return moved
}

func reassignMount(r *call) any {
	targetID, key := r.args.Number("target-vmid", 0), cmp.Or(r.args["target-volume"], r.args["volume"])
	r.need(vmPath(targetID), "VM.Config.Disk")
	source, target := r.load(r.vmid), r.load(targetID)
	source.checkLock()
	target.checkLock()
	d := source.mount(r.args["volume"])
	dieIf(d.Key == "rootfs" || key == "rootfs", "Cannot move to/from 'rootfs'")
	dieIf(d.IsUnused() && config.Family(key) != "unused", "Moving an unused volume to a used one is not possible")
	dieIf(target.conf.Has(key), "Target volume key '%s' is already in use for container '%d'", key, targetID)
	dieIf(source.running() && !d.IsUnused(), "Cannot move in-use volume while the source CT is running - detach or shutdown first")
	dieIf(source.usesElsewhere(d), "Cannot move volume used by a snapshot to another container")
	return r.fork("move_volume", fmt.Sprintf("%d-%s>%d-%s", source.id, d.Key, targetID, key), func(p *proc) {
		vol := p.volumes().existing(d.File())
		p.actor.Alter(p.describeToReferee(vol), source.judged)
		p.work(p.cluster.timings.Allocate)
		vol.rename(vol.nameUnder(targetID))
		delete(source.conf, d.Key)
		target.conf[key] = onVolume(config.Drive{Key: key, Settings: d.Settings}, vol).String()
	})
}
