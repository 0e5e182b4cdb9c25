package proxmoxsim

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/flock"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/storagetype"
)

// storageSet holds the cluster's storages, and finds stores and volumes in them.
type storageSet struct {
	cluster *Cluster
	all     []*storage
}

// storage is an entry of the cluster's storage configuration.
type storage struct {
	StorageSpec
	traits storagetype.Traits
	// stores holds what each node sees. On shared storage that is one and the same.
	stores map[string]*store
}

// store is the content of a storage as one node sees it.
type store struct {
	*storage
	node    string
	volumes map[string]*volume
	lock    flock.Lock
	state   StorageState
	changed chan struct{}
	// lastFreed is the volume that went at freedAt.
	lastFreed *volume
	freedAt   time.Time
}

type volume struct {
	store *store
	// name is the volume id without its storage and its base.
	name, content, format string
	owner                 int
	// size is what the volume takes, diskSize that of the disk inside an image to import.
	size, diskSize Size
	base           *volume
	token          string
	data           []byte
	sums           config.Settings
	guest          *Guest
	created        time.Time
	freeAttempted  bool
	// snapshots holds content tokens by snapshot name.
	snapshots config.Settings
	judged    *referee.Data
}

func (s *storage) aclPath() string           { return "/storage/" + s.Name }
func (s *storage) holds(content string) bool { return slices.Contains(s.Content, content) }

func (s *storage) formats() []string {
	if s.traits.Files {
		return []string{"raw", "qcow2", "vmdk"}
	}
	return []string{"raw"}
}

// formatFor silently falls back to raw, as the server does for copies.
func (s *storage) formatFor(wanted string) string {
	if slices.Contains(s.formats(), wanted) {
		return wanted
	}
	return "raw"
}

func (set *storageSet) find(id string) *storage {
	for _, s := range set.all {
		if s.Name == id {
			return s
		}
	}
	return nil
}

func (set *storageSet) get(id string) *storage {
	s := set.find(id)
	dieIf(s == nil, "storage '%s' does not exist", id)
	return s
}

func (set *storageSet) storeOn(n *node, id string) *store {
	st := set.get(id).stores[n.Name]
	dieIf(st == nil, "storage '%s' is not available on node '%s'", id, n.Name)
	return st
}

// imageStoreOn is storeOn for a storage that is to get a new disk.
func (set *storageSet) imageStoreOn(n *node, id string) *store {
	st := set.storeOn(n, id)
	badParamIf(!st.holds("images"), "storage", "storage '%s' does not support vm images", id)
	return st
}

var (
	fileImageName  = regexp.MustCompile(`^(?:\d+/[^/\s]+/)?((\d+)/[^/\s]+\.(raw|qcow2|vmdk))$`)
	blockImageName = regexp.MustCompile(`^(?:base-\d+-[^/\s]+/)?((?:vm|base)-(\d+)-[^/\s]+)$`)
	plainFileName  = regexp.MustCompile(`^(iso|import|vztmpl|snippets)/[^/]+$`)
)

// describe returns what a name says about a volume, whether or not it exists.
func (st *store) describe(name string) *volume {
	vol := &volume{store: st, name: name, content: "images", format: "raw"}
	if m := plainFileName.FindStringSubmatch(name); m != nil && st.traits.Files {
		vol.content = m[1]
		vol.format = cmp.Or(config.Settings{"iso": "iso", "snippets": "snippet", "vztmpl": "tgz"}[m[1]], strings.TrimPrefix(path.Ext(name), "."))
		return vol
	}
	pattern, kind := blockImageName, st.Type
	if st.traits.Files {
		pattern, kind = fileImageName, "directory"
	}
	m := pattern.FindStringSubmatch(name)
	dieIf(m == nil, "unable to parse %s volume name '%s'", kind, name)
	vol.name = m[1]
	vol.owner, _ = strconv.Atoi(m[2])
	if st.traits.Files {
		vol.format = m[3]
	}
	return vol
}

// describeOn is describe for a whole volume id. It returns nil for a path, "none" and the like.
func (set *storageSet) describeOn(n *node, volid string) *volume {
	id, name, managed := strings.Cut(volid, ":")
	if !managed || volid[0] == '/' {
		return nil
	}
	return set.storeOn(n, id).describe(name)
}

// lookUp returns the volume that a node finds under an id, or nil, and never fails.
func (set *storageSet) lookUp(n *node, volid string) (vol *volume) {
	_ = try(func() { vol = set.describeOn(n, volid).actual() })
	return vol
}

// actual returns the existing volume of that name, or nil.
func (vol *volume) actual() *volume {
	if vol == nil {
		return nil
	}
	return vol.store.volumes[vol.name]
}

func (vol *volume) id() string {
	if vol.base != nil {
		return vol.base.id() + "/" + vol.name
	}
	return vol.store.Name + ":" + vol.name
}

func (vol *volume) path() string {
	if !vol.store.traits.Files {
		return "/dev/" + vol.store.Name + "/" + vol.name
	}
	return vol.store.Path + cmp.Or(config.Settings{"images": "/images/", "iso": "/template/", "vztmpl": "/template/"}[vol.content], "/") + vol.name
}

func (vol *volume) isBase() bool { return strings.HasPrefix(path.Base(vol.name), "base-") }

func (vol *volume) hasLinkedClones() bool {
	if vol.isBase() {
		for _, other := range vol.store.volumes {
			if other.base == vol {
				return true
			}
		}
	}
	return false
}

func (vol *volume) canSnapshot() bool {
	return vol.format == "qcow2" || vol.store.traits.Snapshots
}

func (st *store) add(vol *volume, by *referee.Actor) {
	vol.judged = by.MakeData(vol.kind())
	vol.token, vol.created, vol.snapshots = rand.Text(), time.Now(), config.Settings{}
	st.volumes[vol.name] = vol
}

func (vol *volume) rename(name string) {
	delete(vol.store.volumes, vol.name)
	vol.name, vol.owner = name, vol.store.describe(name).owner
	vol.store.volumes[name] = vol
}

func (st *store) used() (total Size) {
	if st.state.Full {
		return st.Capacity
	}
	for _, vol := range st.volumes {
		total += vol.size
	}
	return min(total, st.Capacity)
}

// needSpace fails unless the volume's store has that much room left.
func (vol *volume) needSpace(size Size) {
	st := vol.store
	dieIf(size > st.Capacity-st.used(), "%s", vol.fillIn(st.traits.Texts.Full))
}

// fillIn completes one of the [storagetype.Texts] that is about a volume.
func (vol *volume) fillIn(text string) string {
	return vol.store.fillIn(text, "{name}", vol.name, "{volid}", vol.id(), "{path}", vol.path())
}

// fillIn completes one of the [storagetype.Texts], given further pairs of a placeholder and its value.
func (s *storage) fillIn(text string, pairs ...string) string {
	return strings.NewReplacer(append(pairs, "{storage}", s.Name, "{directory}", s.Path)...).Replace(text)
}

func (st *store) roundUp(size Size) Size {
	step := Size(st.traits.SizeStep)
	return (size + step - 1) / step * step
}

// imageName spells the name of a VM's volume, such as disk-0 or cloudinit, for this storage.
func (st *store) imageName(owner int, stem, format string) string {
	if st.traits.Files {
		return fmt.Sprintf("%d/vm-%[1]d-%s.%s", owner, stem, format)
	}
	return fmt.Sprintf("vm-%d-%s", owner, stem)
}

func baseName(name string) string { return strings.Replace(name, "vm-", "base-", 1) }

func (st *store) freeDiskName(owner int, format string) string {
	for i := 0; ; i++ {
		stem := fmt.Sprintf("disk-%d", i)
		taken := slices.ContainsFunc(st.formats(), func(other string) bool {
			name := st.imageName(owner, stem, other)
			return st.volumes[name] != nil || st.volumes[baseName(name)] != nil
		})
		if !taken {
			return st.imageName(owner, stem, format)
		}
	}
}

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
	dieIf(!slices.Contains(st.formats(), format), "unsupported format '%s'", format)
	ops.lockStorage(st, &st.lock, func() {
		ops.proc.sleep(ops.cluster.timings.Allocate)
		vol = st.describe(cmp.Or(name, st.freeDiskName(owner, format)))
		dieIf(vol.actual() != nil, "%s", vol.fillIn(st.traits.Texts.Exists))
		vol.size = st.roundUp(size)
		vol.needSpace(vol.size)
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
	lock := &st.lock
	if vol := named.actual(); vol != nil && ops.cluster.faults[FlakyFree] && !vol.freeAttempted && !ops.proc.instant {
		vol.freeAttempted, lock = true, flock.HeldElsewhere()
	}
	ops.lockStorage(st, lock, func() {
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
		ops.proc.actor.Free(ops.proc.describeToReferee(vol))
		delete(st.volumes, vol.name)
		st.lastFreed, st.freedAt = vol, time.Now()
		if line := st.traits.Texts.Freed; line != "" {
			ops.proc.log("%s", vol.fillIn(line))
		}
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

func progress(done, size Size) string {
	return fmt.Sprintf("transferred %s of %s (%.2f%%)", done.rounded(), size.rounded(), 100*float64(done)/float64(max(size, 1)))
}

// copyOffline copies a volume that no guest is writing to.
func (ops volumeOps) copyOffline(from, to *volume, limit int) {
	err := try(func() {
		ops.transfer(to.size, ops.cluster.timings.CopyRate, limit, func(done Size, _ time.Duration) { ops.proc.log("%s", progress(done, to.size)) })
	})
	rate := ""
	if limit > 0 {
		rate = fmt.Sprintf(" -r %dK", limit)
	}
	dieIf(err != nil, "copy failed: command '/usr/bin/qemu-img convert -p -n%s -f %s -O %s %s zeroinit:%s' failed: %s",
		rate, from.format, to.format, from.path(), to.path(), err)
	to.token = from.token
}

// mirror copies a drive of a running VM.
func (ops volumeOps) mirror(key string, from, to *volume, limit int) {
	ops.proc.log("drive mirror is starting for drive-%s", key)
	err := try(func() {
		ops.transfer(to.size, ops.cluster.timings.CopyRate, limit, func(done Size, elapsed time.Duration) {
			ops.proc.log("drive-%s: %s in %s", key, progress(done, to.size), elapsed.Truncate(time.Second))
		})
		ops.proc.log("all 'mirror' jobs are ready")
		ops.proc.sleep(ops.cluster.timings.Mirror)
	})
	if err != nil {
		ops.proc.log("drive-%s: Cancelling block job", key)
		die("block job (mirror) error: %s", err)
	}
	ops.proc.log("drive-%s: Completed successfully.", key)
	to.token = from.token
}
