package proxmoxsim

import (
	"fmt"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/flock"
)

// volumeOps is what a process does to volumes: it allocates, copies and frees them, which takes time and locks.
type volumeOps struct {
	proc    *proc
	cluster *Cluster
}

func (p *proc) volumes() volumeOps { return volumeOps{p, p.cluster} }

// stall blocks as a storage tool that never returns does, until ready is closed.
func (ops volumeOps) stall(ready <-chan struct{}) {
	err := try(func() { ops.proc.wait(ready, forever) })
	dieIf(err != nil, "command '/sbin/lvs --separator : --noheadings --units b --unbuffered --nosuffix "+
		`--config 'report/time_format="%%s"' --options vg_name,lv_name,lv_size,lv_attr,pool_lv,data_percent,`+
		"metadata_percent,snap_percent,uuid,tags,metadata_size,time' failed: %s", err)
}

// activate fails on an inactive storage, and blocks on a stalled one.
func (ops volumeOps) activate(st *store) {
	for st.state.Stalled && !ops.proc.instant {
		ops.stall(st.changed)
	}
	if st.state.Inactive {
		die("%s", st.fillIn(st.traits.Texts.Inactive))
	}
}

// existing returns the volume behind an id, or nil if the id names none.
func (ops volumeOps) existing(volid string) *volume {
	named := ops.cluster.storages.describeOn(ops.proc.node, volid)
	if named != nil {
		ops.activate(named.store)
		dieIf(named.actual() == nil, "volume '%s' does not exist", volid)
	}
	return named.actual()
}

func (ops volumeOps) lockStorage(st *store, l *flock.Lock, fn func()) {
	if !st.Shared {
		ops.proc.lockFile(l, "/var/lock/pve-manager/pve-storage-"+st.Name, false, lockTimeout, fn)
		return
	}
	if ops.proc.fault.LockTimeout {
		ops.proc.fault.LockTimeout, l = false, flock.HeldElsewhere()
	}
	w, release := l.Request(false)
	defer release()
	if !w.Granted {
		ops.proc.log("trying to acquire cfs lock 'storage-%s' ...", st.Name)
		ops.proc.wait(w.Ready, lockTimeout)
		dieIf(!w.Granted, "cfs-lock 'storage-%s' error: got lock request timeout", st.Name)
	}
	fn()
}

// allocate makes a blank volume. An empty name stands for the owner's next free disk name.
func (ops volumeOps) allocate(st *store, owner int, name, format string, size Size) (vol *volume) {
	ops.activate(st)
	dieIf(st.hasLUNs(), "can't allocate space in iscsi storage")
	dieIf(!st.makes(format), "unsupported format '%s'", format)
	ops.lockStorage(st, &st.lock, func() {
		ops.proc.sleep(ops.cluster.timings.Allocate)
		if name == "" {
			name = st.freeDiskName(owner, format)
		}
		vol = st.describe(name)
		dieIf(vol.format != format, "volume name '%s' does not match requested format '%s' (did you mean '%s'?)",
			name, format, st.spell(owner, strings.TrimSuffix(name, ".qcow2"), format))
		dieIf(vol.actual() != nil, "%s", vol.fillIn(st.traits.Texts.Exists))
		vol.grow(size)
		vol.activeOn = ops.proc.node
		st.add(vol, ops.proc.actor)
	})
	if st.traits.Files {
		ops.proc.log("Formatting '%s', fmt=%s size=%d", vol.path(), format, vol.size)
	} else if line := st.traits.Texts.Created; line != "" {
		ops.proc.log("%s", vol.fillIn(line))
	}
	return vol
}

// free deletes whatever has that name by the time the storage's lock is ours.
func (ops volumeOps) free(named *volume) {
	st := named.store
	ops.activate(st)
	dieIf(st.hasLUNs(), "can't free space in iscsi storage")
	lock := &st.lock
	if vol := named.actual(); vol != nil && ops.cluster.faults[FlakyFree] && !vol.freeAttempted && !ops.proc.instant {
		vol.freeAttempted, lock = true, flock.HeldElsewhere()
	}
	ops.lockStorage(st, lock, func() {
		st.freeing = named.actual() != nil
		defer func() { st.freeing = false }()
		ops.proc.sleep(ops.cluster.timings.Free)
		vol := named.actual()
		if vol == nil {
			failure := st.traits.Texts.FreeOfMissing
			dieIf(failure != "", "%s", named.fillIn(failure))
			if st.traits.Files {
				ops.proc.log("disk image '%s' does not exist", named.path())
			}
			return
		}
		dieIf(vol.hasLinkedClones(), "base volume '%s' is still in use by linked clones", vol.name)
		ops.checkWatchers(vol)
		vol.checkRemovable()
		ops.proc.actor.Free(ops.proc.describeToReferee(vol))
		delete(st.volumes, vol.name)
		st.lastFreed, st.freedAt = vol, time.Now()
		if line := st.traits.Texts.Freed; line != "" {
			ops.proc.log("%s", vol.fillIn(line))
		}
	})
}

// Ceph counts a client that died as a watcher for watchTimeout, and a removal waits watchPatience for it.
const (
	watchTimeout  = 30 * time.Second
	watchPatience = 10 * time.Second
)

func (ops volumeOps) checkWatchers(vol *volume) {
	if vol.store.traits.Watched && !vol.abandoned.IsZero() && ops.cluster.since(vol.abandoned) < watchTimeout {
		ops.proc.sleep(watchPatience)
		die("rbd rm '%s' error: rbd: error: image still has watchers", vol.name)
	}
}

// Kill ends a VM's QEMU as SIGKILL does. For half a minute its volumes on Ceph cannot be freed.
func (c *Cluster) Kill(id int) error {
	return c.stageVM(id, func(_ *proc, v *vm) {
		dieIf(!v.running(), "VM %d not running", id)
		for _, d := range v.conf.Drives() {
			if vol := c.storages.lookUp(v.node, d.File()); vol != nil {
				vol.abandoned = time.Now()
			}
		}
		c.exit(v)
	})
}

// allOrNothing runs fn, and frees the volumes that it has noted if it fails.
func (ops volumeOps) allOrNothing(fn func(made *[]*volume)) *Error {
	var made []*volume
	err := try(func() { fn(&made) })
	if err != nil {
		for _, vol := range made {
			ops.proc.bestEffort(func() { ops.free(vol) })
		}
	}
	return err
}

// transfer spends the time that size bytes take, and reports progress about once a second.
// The limit is in KiB per second.
func (ops volumeOps) transfer(size, rate Size, limit int, report func(done Size, elapsed time.Duration)) {
	if limit > 0 {
		rate = min(rate, Size(min(limit, 1<<40))*KiB)
	}
	total := time.Duration(min(float64(size)/float64(rate)*float64(time.Second), 1<<60))
	// At a high speed, steps shorter than a timer's precision would only slow the copy down.
	steps := max(1, min(total/time.Second, ops.cluster.onClock(total)/(5*time.Millisecond), 10000))
	report(0, 0)
	for step := time.Duration(1); step <= steps; step++ {
		ops.proc.work(total / steps)
		report(Size(float64(size)*float64(step)/float64(steps)), total/steps*step)
	}
}

// copyOffline copies a volume that no guest is writing to.
func (ops volumeOps) copyOffline(from, to *volume, limit int) {
	err := try(func() {
		ops.transfer(to.size, ops.cluster.timings.CopyRate, limit, func(done Size, _ time.Duration) { ops.proc.log("%s", progress(done, to.size)) })
		to.receive(from)
	})
	rate := ""
	if limit > 0 {
		rate = fmt.Sprintf(" -r %dK", limit)
	}
	dieIf(err != nil, "copy failed: command '/usr/bin/qemu-img convert -p -n%s -f %s -O %s %s zeroinit:%s' failed: %s",
		rate, from.format, to.format, from.path(), to.path(), err)
}

// mirror copies a drive of a running VM.
func (ops volumeOps) mirror(key string, from, to *volume, limit int) {
	ops.proc.log("drive mirror is starting for drive-%s", key)
	err := try(func() {
		// QEMU is told the size of an EFI disk, and sees no more of the volume.
		dieIf(from.size != to.size && key != "efidisk0", "mirror-%s: Source and target image have different sizes (io-status: ok)", key)
		ops.transfer(to.size, ops.cluster.timings.CopyRate, limit, func(done Size, elapsed time.Duration) {
			ops.proc.log("drive-%s: %s in %s", key, progress(done, to.size), elapsed.Truncate(time.Second))
		})
		ops.proc.log("all 'mirror' jobs are ready")
		ops.proc.sleep(ops.cluster.timings.Mirror)
		to.receive(from)
	})
	if err != nil {
		ops.proc.log("drive-%s: Cancelling block job", key)
		die("block job (mirror) error: %s", err)
	}
	ops.proc.log("drive-%s: Completed successfully.", key)
}

func progress(done, size Size) string {
	return fmt.Sprintf("transferred %s of %s (%.2f%%)", done.rounded(), size.rounded(), 100*float64(done)/float64(max(size, 1)))
}
